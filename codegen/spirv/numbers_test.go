package spirv_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
)

var (
	epsilon     = map[ir.DType]float64{ir.F32: 0x1p-23, ir.F64: 0x1p-52}
	leastNormal = map[ir.DType]float64{ir.F32: 0x1p-126, ir.F64: 0x1p-1022}
)

// within checks that each result is within its number of ε of the interpreter's, and has the same
// infinities, NaNs and signs of zero. Subnormal numbers may be zero, as Vulkan allows.
func (d *draft) within(t *testing.T, how mode, errors []float64, results ...*ir.Value) {
	t.Helper()
	m := d.module(results...)
	want := reference.Interpret(t, m, d.args)
	agree(t, planOf(t, m), d.args, how, func(got []*ir.Array) error {
		for i, w := range want {
			for j := range w.Elements() {
				a, b := got[i].At(j), w.At(j)
				isRight := math.Abs(a-b) <= errors[i]*epsilon[w.DType]*math.Abs(b)+leastNormal[w.DType]
				if math.IsNaN(b) {
					isRight = math.IsNaN(a)
				} else if b == 0 || math.IsInf(b, 0) {
					isRight = math.Float64bits(a) == math.Float64bits(b)
				}
				if !isRight {
					return fmt.Errorf("element %d of the %s is %v, want %v", j, results[i].Op(), a, b)
				}
			}
		}
		return nil
	})
}

// pairs returns inputs that have each pair of the values given, and then so many that draw makes.
func (d *draft) pairs(t ir.DType, values []float64, more int, draw func() float64) (x, y *ir.Value) {
	input := func(stride int) *ir.Value {
		i := -1
		return d.filled(t, []int{len(values)*len(values) + more}, func() float64 {
			i++
			if i >= len(values)*len(values) {
				return draw()
			}
			return values[i/stride%len(values)]
		})
	}
	return input(1), input(len(values))
}

var specials = []float64{0, math.Copysign(0, -1), 1, -1, 0.5, -2.5, 2, 3, 0x1p-40, math.Inf(1), math.Inf(-1), math.NaN()}

func TestOpsOnFloats(t *testing.T) {
	// Those of vecmath, and one ε for the interpreter's own rounding.
	unary := map[ir.Op]float64{
		ir.Exp: 2.5, ir.Expm1: 3, ir.Log: 2.5, ir.Log1p: 3, ir.Tanh: 3.5, ir.Erf: 3, ir.Sin: 3, ir.Cos: 3,
		ir.Sqrt: 1, ir.Floor: 0, ir.Round: 0, ir.Neg: 0, ir.Abs: 0,
	}
	binary := map[ir.Op]float64{ir.Div: 1, ir.Rem: 0, ir.Atan2: 3.5, ir.Pow: 8, ir.Sub: 0, ir.Mul: 0}
	for _, c := range []struct {
		name string
		of   ir.DType
		how  mode
	}{{"f32", ir.F32, mode{reciprocals: true}}, {"f64", ir.F64, mode{}}, {"emulated", ir.F64, mode{soft: true}}} {
		of := c.of
		for _, op := range ir.Ops() {
			bound, isUnary := unary[op]
			if _, isBinary := binary[op]; !isUnary && !isBinary {
				continue
			}
			t.Run(fmt.Sprint(c.name, "/", op), func(t *testing.T) {
				d := newDraft(1)
				x, y := d.pairs(of, specials, 2001, func() float64 {
					switch {
					case op == ir.Pow:
						return 2 * d.NormFloat64()
					case op == ir.Floor || op == ir.Round || op == ir.Rem:
						return math.Ldexp(d.NormFloat64(), d.IntN(70)-5)
					case of == ir.F32 && (op == ir.Sin || op == ir.Cos): // Go's are not exact enough for a large F64
						return math.Ldexp(d.NormFloat64(), d.IntN(100)-20)
					}
					return math.Ldexp(d.NormFloat64(), d.IntN(25)-20)
				})
				if isUnary {
					d.within(t, c.how, []float64{bound}, d.Op(op, x))
				} else {
					d.within(t, c.how, []float64{binary[op]}, d.Op(op, x, y))
				}
			})
		}
	}
}

func TestExactQuotientsAndRootsAreExact(t *testing.T) {
	d := newDraft(1)
	x, y := d.pairs(ir.F32, nil, 20_000, func() float64 { return math.Ldexp(float64(1+d.IntN(4000)), d.IntN(40)-20) })
	products, squares := d.Op(ir.Barrier, d.Mul(x, y)), d.Op(ir.Barrier, d.Mul(x, x))
	d.exact(t, mode{}, d.Div(products, y), d.Op(ir.Sqrt, squares))
}

// byReciprocals returns a module that divides F32s as a GPU does: x/y becomes x·(1/y).
func byReciprocals(words []uint32) []uint32 {
	const header, idBound = 5, 3
	const opTypeFloat, opConstant, opFMul, opFDiv = 22, 43, 133, 136
	result := slices.Clone(words[:header])
	newID := func() uint32 {
		result[idBound]++
		return result[idBound] - 1
	}
	one := newID()
	for rest := words[header:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		switch in := rest[:rest[0]>>16]; in[0] & 0xffff {
		case opTypeFloat:
			result = append(append(result, in...), 4<<16|opConstant, in[1], one, math.Float32bits(1))
		case opFDiv:
			reciprocal := newID()
			result = append(result, in[0], in[1], reciprocal, one, in[4], 5<<16|opFMul, in[1], in[2], in[3], reciprocal)
		default:
			result = append(result, in...)
		}
	}
	return result
}

// The reciprocal of a divisor above 2¹²⁶ is subnormal, and so may be zero.
func TestQuotientsByLargeDivisors(t *testing.T) {
	d := newDraft(1)
	huge := []float64{0x1p126, 0x1.000002p126, 2e38, -math.MaxFloat32, 0x1p-126}
	x, y := d.pairs(ir.F32, append(huge, specials...), 1000, func() float64 { return math.Ldexp(1+d.Float64(), 100+d.IntN(28)) })
	d.within(t, mode{reciprocals: true}, []float64{1}, d.Div(x, y))
}

func TestEmulatedF64RoundsAsIEEE754Does(t *testing.T) {
	d := newDraft(1)
	edges := []float64{math.SmallestNonzeroFloat64, 0x1p-1022, math.MaxFloat64, -math.MaxFloat64, 1 + 0x1p-52, 0x1p-53, 0x1p-150, 0x1.ffffffp127}
	x, y := d.pairs(ir.F64, append(edges, specials...), 50_000, func() float64 {
		// Few bits make ties, near exponents make cancellation, and far ones overflow and underflow.
		significand := float64(d.Int64N(1<<54)>>oneOf(d, 0, 0, 26, 50) - d.Int64N(2))
		fraction, _ := math.Frexp(significand)
		return math.Ldexp(oneOf(d, fraction, -fraction), oneOf(d, 0, 0, 0, 53, 128, -140, 512, -530, 1020, -1022, -1070)+d.IntN(9)-4)
	})
	integers := ir.NewArray(ir.Type{DType: ir.I64, Shape: x.Shape})
	for i := range integers.Elements() {
		ir.Elems[int64](integers)[i] = int64(d.Uint64()) >> d.IntN(64) << d.IntN(64)
	}
	inRange := d.filled(ir.F64, x.Shape, func() float64 { return math.Ldexp(d.Float64()-0.5, d.IntN(100)-36) })
	singles := d.filled(ir.F32, x.Shape, func() float64 { return float64(math.Float32frombits(d.Uint32())) })
	results := []*ir.Value{
		d.Op(ir.Sqrt, x), d.Op(ir.Floor, x), d.Op(ir.Round, x), d.Convert(x, ir.F32), d.Convert(singles, ir.F64),
		d.Convert(d.given(integers), ir.F64), d.Convert(inRange, ir.I64),
		d.Op(ir.Abs, d.Op(ir.Max, x, y)), // the greater of two zeros may be either
	}
	for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Eq, ir.Ne, ir.Lt, ir.Le} {
		results = append(results, d.Op(op, x, y))
	}
	m := d.module(results...)
	want := reference.Interpret(t, m, d.args)
	agree(t, planOf(t, m), d.args, mode{soft: true}, func(got []*ir.Array) error {
		for i, w := range want {
			for j := range w.Elements() {
				a, b := got[i].At(j), w.At(j)
				if math.Float64bits(a) != math.Float64bits(b) && !(math.IsNaN(a) && math.IsNaN(b)) {
					return fmt.Errorf("element %d of result %d, a %s, is %x, want %x", j, i, results[i].Op(), a, b)
				}
			}
		}
		return nil
	})
}

// An emulated F64 passes through shuffles, shared memory and the workspace.
func TestEmulatedF64InEachShapeOfKernel(t *testing.T) {
	d := newDraft(1)
	x := d.small(ir.F64, 5, 300)
	d.exact(t, mode{soft: true, tiny: true},
		d.Sum(x, 1), d.Reduce(ir.Amax, x, 0), d.Emit(ir.CumSum, ir.Attrs{}, x), d.Emit(ir.ArgSort, ir.Attrs{}, x),
		d.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, x, x))
}

func TestNaNsAndInfinitiesSpread(t *testing.T) {
	for _, how := range []mode{{}, {tiny: true}} {
		d := newDraft(1)
		x, y := d.pairs(ir.F32, specials, 0, nil)
		results := []*ir.Value{d.Convert(x, ir.Bool)}
		for _, op := range []ir.Op{ir.Max, ir.Min, ir.Eq, ir.Ne, ir.Lt, ir.Le} {
			results = append(results, d.Op(op, x, y))
		}
		// Each row has one of the values, among ones.
		const length = 3001
		i := -1
		rows := d.filled(ir.F32, []int{3, length}, func() float64 {
			i++
			if i%length == 1234 {
				return specials[len(specials)-1-i/length]
			}
			return 1
		})
		for _, op := range []ir.Op{ir.Sum, ir.Amax, ir.Amin} {
			results = append(results, d.Reduce(op, rows, 1))
		}
		d.exact(t, how, append(results, d.Emit(ir.CumSum, ir.Attrs{Axis: 1}, rows),
			d.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, rows, rows))...)
	}
}

// What pads the last K block must be zero in both operands, or an infinity beside it would make a NaN.
func TestInfinityAtTheEndOfAMatmul(t *testing.T) {
	d := newDraft(1)
	x := d.given(ir.ArrayOf([]float32{1, 2, 3, 1, 2, float32(math.Inf(1))}, 2, 3))
	d.exact(t, mode{}, d.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, x, x))
}

func TestOpsOnIntegers(t *testing.T) {
	for of, values := range map[ir.DType][]int64{
		ir.I32: {math.MinInt32, math.MaxInt32, -7, -1, 0, 1, 2, 7},
		ir.I64: {math.MinInt64, math.MaxInt64, 1<<40 + 1, -7, -1, 0, 1, 2},
		ir.I8:  {-128, 127, -7, -1, 0, 1, 2, 7},
		ir.U8:  {255, 128, 0, 1, 2, 7},
	} {
		d := newDraft(1)
		var data []byte
		for _, v := range values {
			data = append(data, binary.LittleEndian.AppendUint64(nil, uint64(v))[:of.Size()]...)
		}
		line, square := d.given(&ir.Array{Type: ir.Type{DType: of, Shape: []int{len(values)}}, Data: data}), []int{len(values), len(values)}
		x, y := d.Broadcast(line, square, []int{0}), d.Broadcast(line, square, []int{1})
		ys := []*ir.Value{d.Op(ir.Neg, x), d.Op(ir.Abs, x), d.Op(ir.Not, x), d.Convert(x, ir.U8), d.Convert(x, ir.I8), d.Convert(x, ir.Bool)}
		for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Rem, ir.Max, ir.Min, ir.And, ir.Or, ir.Xor, ir.Lt, ir.Le} {
			ys = append(ys, d.Op(op, x, y))
		}
		if of.Size() > 1 {
			ys = append(ys, d.Emit(ir.Shr, ir.Attrs{Count: 3}, x))
		}
		for i, v := range ys {
			ys[i] = d.Convert(v, ir.I64) // which shows the bits that a store would drop
		}
		d.close(t, mode{}, append(ys, d.Convert(x, ir.F32))...)
	}
}

func TestRoundingToHalves(t *testing.T) {
	// Each high half comes with low halves at and around the ties of both types.
	var data []byte
	for high := range 1 << 16 {
		for _, low := range []int{0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff} {
			data = binary.LittleEndian.AppendUint32(data, uint32(high<<16|low))
		}
	}
	for _, half := range []ir.DType{ir.BF16, ir.F16} {
		d := newDraft(1)
		rounded := d.Convert(d.given(&ir.Array{Type: ir.Type{DType: ir.F32, Shape: []int{len(data) / 4}}, Data: data}), half)
		m := d.module(rounded, d.Convert(rounded, ir.F32))
		want := reference.Interpret(t, m, d.args)
		agree(t, planOf(t, m), d.args, mode{}, func(got []*ir.Array) error {
			if !bytes.Equal(got[0].Data, want[0].Data) || reference.FirstBeyond(got[1], want[1], 0) >= 0 {
				return fmt.Errorf("the bits of %v are not the interpreter's", half)
			}
			return nil
		})
	}
}

// The bounds are those of docs/pytorch.md. Equal terms are the worst case, since each rounds the same way.
func TestErrorsOfSumsDoNotGrow(t *testing.T) {
	const length = 1 << 20
	for _, how := range []mode{{}, {tiny: true, wide: true}} { // in which one thread has very many terms
		d := newDraft(1)
		x := d.filled(ir.F32, []int{length}, func() float64 { return 0.1 })
		results := []*ir.Value{d.Sum(x, 0), d.Sum(d.Reshape(x, length/64, 64), 0)}
		if !how.tiny {
			pair := d.filled(ir.F32, []int{2, length}, func() float64 { return 0.7 })
			results = append(results, d.Emit(ir.CumSum, ir.Attrs{}, x), d.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, pair, pair))
		}
		d.within(t, how, []float64{16, 16, 16, 256}, results...)
	}
}
