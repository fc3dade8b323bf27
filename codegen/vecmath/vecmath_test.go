package vecmath

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/cpu/amd64"
	"github.com/gradc/gradc/codegen/cpu/arm64"
	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/codegen/cpu/looptest"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

type function struct {
	name  string
	write func(b *loop.Builder, x, y reg) reg
	want  func(x, y float64) float64
	bound float64 // the documented error, in ε
}

func unary(name string, write func(*loop.Builder, reg) reg, want func(float64) float64, bound float64) function {
	return function{name,
		func(b *loop.Builder, x, _ reg) reg { return write(b, x) },
		func(x, _ float64) float64 { return want(x) }, bound}
}

var functions = []function{
	unary("Exp", Exp, exp, 1.5),
	unary("Expm1", Expm1, math.Expm1, 2),
	unary("Tanh", Tanh, math.Tanh, 2.5),
	unary("Erf", Erf, math.Erf, 2),
	unary("Log", Log, log, 1.5),
	unary("Log1p", Log1p, math.Log1p, 2),
	unary("Sin", Sin, func(x float64) float64 { return sine(x, 0, math.Sin) }, 2),
	unary("Cos", Cos, func(x float64) float64 { return sine(x, 1, math.Cos) }, 2),
	{"Pow", Pow, pow, 2},
	{"Atan2", Atan2, atan2, 2.5},
	{"Fmod", Fmod, math.Mod, 0},
}

// exp avoids math.Exp's early overflow on amd64.
func exp(x float64) float64 {
	if x > 700 {
		return math.Expm1(x)
	}
	if x < -700 { // and its rounding twice below the normal range
		half := math.Exp(x / 2)
		return half * half
	}
	return math.Exp(x)
}

// log avoids math.Log's wrong results for subnormal numbers on amd64.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}

// atan2 keeps the sign that math.Atan2 loses when the quotient underflows.
func atan2(x, y float64) float64 { return math.Copysign(math.Atan2(x, y), x) }

// pow is more accurate than math.Pow, whose error grows with y. It takes 64
// square roots of x, and multiplies the squares that y's bits name.
func pow(x, y float64) float64 {
	rough := math.Pow(x, y)
	if size := math.Abs(rough); !(0 < size && size <= math.MaxFloat64) || size == 1 {
		return rough
	}
	power, product := new(big.Float).SetPrec(160).SetFloat64(math.Abs(x)), new(big.Float).SetPrec(160).SetInt64(1)
	whole, fraction := math.Modf(math.Abs(y))
	for square := new(big.Float).Set(power); whole > 0; whole = math.Floor(whole / 2) {
		if math.Mod(whole, 2) == 1 {
			product.Mul(product, square)
		}
		square.Mul(square, square)
	}
	for fraction > 0 {
		power.Sqrt(power)
		if whole, fraction = math.Modf(2 * fraction); whole == 1 {
			product.Mul(product, power)
		}
	}
	if y < 0 {
		product.Quo(big.NewFloat(1), product)
	}
	p, _ := product.Float64()
	return math.Copysign(p, rough)
}

// halfPi comes from the Gauss-Legendre iteration.
var halfPi = func() *big.Float {
	num := func(v float64) *big.Float { return new(big.Float).SetPrec(1300).SetFloat64(v) }
	a, b, t := num(1), num(0).Sqrt(num(0.5)), num(0.25)
	for i := range 11 {
		mean := num(0).Mul(num(0).Add(a, b), num(0.5))
		step := num(0).Sub(a, mean)
		t.Sub(t, step.SetMantExp(step.Mul(step, step), i))
		a, b = mean, num(0).Sqrt(num(0).Mul(a, b))
	}
	return a.Quo(a.Mul(a, a), t.Add(t, t))
}()

// sine reduces x exactly, which package math does not near the zeros.
func sine(x float64, quarters int64, plain func(float64) float64) float64 {
	if !(math.Abs(x) > 0.7) || math.IsInf(x, 0) {
		return plain(x)
	}
	q := new(big.Float).Quo(big.NewFloat(x), halfPi)
	n, _ := new(big.Float).Add(q, big.NewFloat(math.Copysign(0.5, x))).Int(nil)
	r, _ := q.Mul(q.Sub(q, new(big.Float).SetInt(n)), halfPi).Float64()
	sin, cos := math.Sincos(r)
	return [...]float64{sin, cos, -sin, -cos}[n.Mod(n.Add(n, big.NewInt(quarters)), big.NewInt(4)).Int64()]
}

// arguments returns all pairs of special values, and random pairs of many sizes.
func arguments(k loop.Kind, count int) (xs, ys []float64) {
	w := newWriter(nil, reg{Kind: k})
	overflow := float64(w.bias+1) * math.Ln2
	var special []float64
	for _, v := range []float64{0, 0.5, 1, 2, 3, 1e-20, 1e30, math.Pi, math.Pi / 2, 100 * math.Pi, 22, 355, 1<<24 - 1,
		overflow - 0.01, overflow + 0.01, math.Ldexp(1.75, w.bias), math.Inf(1),
		math.Ldexp(1, 1-w.bias), math.Ldexp(1.3, -9-w.bias), math.Ldexp(1, 1-w.bias-w.fraction)} {
		special = append(special, v, -v)
	}
	special = append(special, math.NaN())
	add := func(x, y float64) {
		xs, ys = append(xs, looptest.Float(k, looptest.Bits(k, x))), append(ys, looptest.Float(k, looptest.Bits(k, y)))
	}
	for _, x := range special {
		for _, y := range special {
			add(x, y)
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	random := func() float64 {
		u, widest := 2*r.Float64()-1, w.bias-2*w.fraction
		return [...]float64{u, 1 + u/4, 6 * u, overflow * u, math.Round(8 * u),
			math.Ldexp(u, r.IntN(70)-35), math.Ldexp(u, r.IntN(widest+w.bias)-widest),
			math.Ldexp(u, w.fraction*r.IntN(2)-w.bias-r.IntN(w.fraction)), // subnormal, or nearly
			-overflow + 20*(u-1), // its exponential is
		}[r.IntN(9)]
	}
	for len(xs) < count {
		add(random(), random())
	}
	return xs, ys
}

// apply runs f on each pair.
func apply(t *testing.T, f function, target loop.Target, k loop.Kind, xs, ys []float64) []float64 {
	elem, size, lanes := map[loop.Kind]dtype.DType{loop.F32: dtype.F32, loop.F64: dtype.F64}[k], k.Size(), target.Lanes(k)
	b := loop.NewBuilder(target, 3)
	at := func(operand int) loop.Addr { return loop.Addr{Operand: operand}.Indexed(b.Tile(), size*lanes) }
	b.Store(elem, at(3), f.write(b, b.Load(k, elem, at(1), lanes), b.Load(k, elem, at(2), lanes)), lanes)

	operands := [][]byte{nil, nil, nil, make([]byte, size*len(xs)+8)}
	for i := range xs {
		operands[1] = binary.LittleEndian.AppendUint64(operands[1][:i*size], looptest.Bits(k, xs[i]))
		operands[2] = binary.LittleEndian.AppendUint64(operands[2][:i*size], looptest.Bits(k, ys[i]))
	}
	switch target.Name {
	case loop.Go.Name:
		looptest.Eval(b.Kernel(), target, operands, 0, len(xs))
	case loop.NEON.Name:
		looptest.Native(t, arm64.Emit, b.Kernel(), target)(operands, 0, len(xs)/lanes)
	default:
		looptest.Native(t, amd64.Emit, b.Kernel(), target)(operands, 0, len(xs)/lanes)
	}
	results := make([]float64, len(xs))
	for i := range results {
		results[i] = looptest.Float(k, binary.LittleEndian.Uint64(operands[3][i*size:]))
	}
	return results
}

func TestAccuracy(t *testing.T) {
	for _, k := range []loop.Kind{loop.F32, loop.F64} {
		xs, ys := arguments(k, 1<<14)
		for _, f := range functions {
			want := make([]float64, len(xs))
			for i := range want {
				want[i] = f.want(xs[i], ys[i])
			}
			for _, target := range []loop.Target{loop.Go, loop.AVX2, loop.AVX512, loop.NEON} {
				t.Run(f.name+"/"+k.String()+"/"+target.Name, func(t *testing.T) {
					worst := 0.0
					for i, got := range apply(t, f, target, k, xs, ys) {
						err, bound := relativeError(k, got, want[i]), f.bound
						if growth := math.Abs(ys[i]*log(math.Abs(xs[i]))) / 32; f.name == "Pow" && growth < 24 {
							bound += growth
						}
						if !(err <= bound) {
							t.Fatalf("at (%g, %g): got %g, want %g, an error of %.2fε", xs[i], ys[i], got, want[i], err)
						}
						worst = max(worst, err)
					}
					t.Logf("worst error %.2fε", worst)
				})
			}
		}
	}
}

// These floats lie closer to a multiple of π/2 than any others of their kind.
func TestCosAtItsHardest(t *testing.T) {
	for k, x := range map[loop.Kind]float64{loop.F32: 16367173 * 0x1p72, loop.F64: 6381956970095103 * 0x1p797} {
		cos := functions[slices.IndexFunc(functions, func(f function) bool { return f.name == "Cos" })]
		xs, want := slices.Repeat([]float64{x}, 16), cos.want(x, 0)
		epsilon := math.Ldexp(1, -newWriter(nil, reg{Kind: k}).fraction)
		for _, target := range append(exec.Targets(), loop.Go) {
			if got := apply(t, cos, target, k, xs, xs)[0]; !(math.Abs(got-want) <= 2*epsilon*math.Abs(want)+16*epsilon*epsilon) {
				t.Errorf("%s: cos(%g) is %g, want %g", target.Name, x, got, want)
			}
		}
	}
}

// relativeError counts in ε. A special value has to be met exactly.
func relativeError(k loop.Kind, got, want float64) float64 {
	w := newWriter(nil, reg{Kind: k})
	rounded, leastNormal := looptest.Float(k, looptest.Bits(k, want)), math.Ldexp(1, 1-w.bias)
	switch {
	case math.IsNaN(want) && math.IsNaN(got):
		return 0
	case math.Signbit(got) != math.Signbit(want):
		return math.Inf(1)
	case got == rounded:
		return 0
	case want == 0:
		return math.Inf(1)
	}
	return math.Ldexp(math.Abs(got-want)/max(math.Abs(want), leastNormal), w.fraction)
}
