package builder_test

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/ir"
)

type number interface {
	uint8 | int32 | int64 | float32 | float64
}

// onEachBackend checks op(x, y), element by element, against want(x, y). A tolerance is relative.
func onEachBackend[T number](t *testing.T, name string, op func(x, y builder.Tensor) builder.Tensor, x, y []T, want func(x, y T) T, tolerance float64) {
	t.Helper()
	dtype := ir.ArrayOf(x, len(x)).DType
	for _, backend := range backends.All() {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("F", func(f *builder.Func) { f.Output("z", op(f.Input("x", dtype, len(x)), f.Input("y", dtype, len(y)))) })
		}, gradc.Backend(backend))
		if err != nil {
			t.Fatal(err)
		}
		var got []T
		if err := prog.Func("F").Call(x, y, &got); err != nil {
			t.Fatal(err)
		}
		for i, z := range got {
			if w := want(x[i], y[i]); z != w && !(math.Abs(float64(z)/float64(w)-1) < tolerance) {
				t.Errorf("%s of the %v %v and %v is %v on %s, want %v", name, dtype, x[i], y[i], z, backend, w)
			}
		}
	}
}

func divisionsAgree[T uint8 | int32 | int64](t *testing.T, edges ...T) {
	var x, y []T
	for _, a := range edges {
		for _, b := range edges {
			if b != 0 {
				x, y = append(x, a), append(y, b)
			}
		}
	}
	// Only the least integer over -1 has no quotient in the type. It wraps, as in Go.
	exactly := func(f func(x, y *big.Int) *big.Int) func(x, y T) T {
		return func(x, y T) T { return T(f(big.NewInt(int64(x)), big.NewInt(int64(y))).Int64()) }
	}
	floor := func(x, y *big.Int) *big.Int {
		q := new(big.Rat).SetFrac(x, y)
		return new(big.Int).Div(q.Num(), q.Denom()) // Euclidean, and the denominator is positive
	}
	remainder := func(x, y *big.Int) *big.Int { return x.Sub(x, y.Mul(y, floor(x, y))) }
	type tensor = builder.Tensor
	onEachBackend(t, "FloorDiv", func(x, y tensor) tensor { return x.FloorDiv(y) }, x, y, exactly(floor), 0)
	onEachBackend(t, "Remainder", func(x, y tensor) tensor { return x.Remainder(y) }, x, y, exactly(remainder), 0)
	onEachBackend(t, "TruncDiv", func(x, y tensor) tensor { return x.TruncDiv(y) }, x, y, func(x, y T) T { return x / y }, 0)
	onEachBackend(t, "Fmod", func(x, y tensor) tensor { return x.Fmod(y) }, x, y, func(x, y T) T { return x % y }, 0)
	for _, divisor := range slices.DeleteFunc(slices.Clone(edges), func(v T) bool { return v == 0 }) {
		byConstant := func(x, _ tensor) tensor { return x.FloorDiv(divisor) }
		onEachBackend(t, "FloorDiv", byConstant, edges, slices.Repeat([]T{divisor}, len(edges)), exactly(floor), 0)
	}
}

func TestIntegerDivisionsAtTheLimits(t *testing.T) {
	divisionsAgree[uint8](t, 0, 1, 2, 3, 127, 128, 254, 255)
	divisionsAgree[int32](t, math.MinInt32, math.MinInt32+1, -7, -2, -1, 0, 1, 2, 3, 1<<24+1, math.MaxInt32-1, math.MaxInt32)
	divisionsAgree[int64](t, math.MinInt64, math.MinInt64+1, -7, -2, -1, 0, 1, 2, 3, 1<<53+1, math.MaxInt64-1, math.MaxInt64)
}

// The quotients are PyTorch's.
func TestFloorDivOfExtremeFloats(t *testing.T) {
	inf := float32(math.Inf(1))
	want := map[[2]float32]float32{{1, 0.1}: 9, {-1, inf}: -1, {1, inf}: 0, {3e38, -2e38}: -2, {-3e38, 2e38}: -2, {-1, 0}: -inf}
	var x, y []float32
	for pair := range want {
		x, y = append(x, pair[0]), append(y, pair[1])
	}
	floorDiv := func(x, y builder.Tensor) builder.Tensor { return x.FloorDiv(y) }
	onEachBackend(t, "FloorDiv", floorDiv, x, y, func(x, y float32) float32 { return want[[2]float32{x, y}] }, 0)
}

// agrees checks a function of one operand against one in float64.
func agrees[T float32 | float64](t *testing.T, name string, f func(builder.Tensor) builder.Tensor, want func(float64) float64, tolerance float64, x ...T) {
	t.Helper()
	op := func(x, _ builder.Tensor) builder.Tensor { return f(x) }
	onEachBackend(t, name, op, x, x, func(x, _ T) T { return T(want(float64(x))) }, tolerance)
}

func slope(f func(builder.Tensor) builder.Tensor) func(builder.Tensor) builder.Tensor {
	return func(x builder.Tensor) builder.Tensor { return builder.Grad(f(x).Sum(), x)[0] }
}

func hyperbolicsAgree[T float32 | float64](t *testing.T, tolerance float64, x ...T) {
	for _, v := range x {
		x = append(x, -v)
	}
	// Package math overflows early too.
	sinh := func(x float64) float64 { return 2 * math.Sinh(x/2) * math.Cosh(x/2) }
	cosh := func(x float64) float64 { return 1 + 2*math.Sinh(x/2)*math.Sinh(x/2) }
	agrees(t, "Sinh", builder.Tensor.Sinh, sinh, tolerance, x...)
	agrees(t, "Cosh", builder.Tensor.Cosh, cosh, tolerance, x...)
	agrees(t, "Sinh's slope", slope(builder.Tensor.Sinh), cosh, tolerance, x...)
	agrees(t, "Cosh's slope", slope(builder.Tensor.Cosh), sinh, tolerance, x...)
}

func TestSinhAndCoshNeitherCancelNorOverflowEarly(t *testing.T) {
	hyperbolicsAgree[float32](t, 1e-6, 0, 1e-30, 1e-5, 0.01, 0.6, 3, 20, 88, 89, 89.4, 89.5, 200, float32(math.Inf(1)))
	hyperbolicsAgree[float64](t, 2e-15, 0, 1e-300, 1e-9, 0.01, 0.6, 3, 40, 709, 710.4, 710.5, 1500, math.Inf(1))
}

func TestLogarithmsOfPowersAreWhole(t *testing.T) {
	for base, log := range map[float64]func(builder.Tensor) builder.Tensor{2: builder.Tensor.Log2, 10: builder.Tensor.Log10} {
		narrow, wide := []float32{0, float32(math.Inf(1))}, []float64{}
		for x := 1.0; x < 1e22; x *= base {
			narrow, wide = append(narrow, float32(x)), append(wide, x)
			if base == 2 { // no float is a tenth
				narrow, wide = append(narrow, float32(1/x)), append(wide, 1/x)
			}
		}
		name := fmt.Sprint("Log", base)
		exponent := func(x float64) float64 { return math.Round(math.Log(x) / math.Log(base)) }
		agrees(t, name, log, exponent, 0, narrow...)
		agrees(t, name, log, exponent, 0, wide...)
		agrees(t, name+"'s slope", slope(log), func(x float64) float64 { return 1 / x / math.Log(base) }, 1e-6, narrow[2:]...)
	}
}

func TestSlopesFarOut(t *testing.T) {
	elu := func(x builder.Tensor) builder.Tensor { return x.ELU(1) }
	agrees[float32](t, "ELU's slope", slope(elu), math.Exp, 1e-6, -8, -20, -80)
	step := func(x float64) float64 { return max(math.Copysign(1, x), 0) }
	agrees[float32](t, "GELUTanh's slope", slope(builder.Tensor.GELUTanh), step, 0, -1e19, -1e15, 1e15, 1e19)
}

func TestLerpReachesBothEnds(t *testing.T) {
	x, y := []float32{1e10, 1, -3}, []float32{1, 1e10, 1e-9}
	for weight, want := range []func(x, y float32) float32{func(x, _ float32) float32 { return x }, func(_, y float32) float32 { return y }} {
		onEachBackend(t, "Lerp", func(x, y builder.Tensor) builder.Tensor { return x.Lerp(y, float64(weight)) }, x, y, want, 0)
		onEachBackend(t, "Lerp", func(x, y builder.Tensor) builder.Tensor { return x.Lerp(y, x.FullLike(weight)) }, x, y, want, 0)
	}
}
