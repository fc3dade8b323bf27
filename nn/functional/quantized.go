package functional

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// A Quantized is a matrix [Outputs, Inputs] in one of the layouts of package quant. The sizes
// of int4's blocks and groups are taken from the shapes, and scales and offsets may be any floats.
type Quantized struct {
	Codes, Scale    tensor
	Offset          tensor // for int4 alone
	Outputs, Inputs int

	// Dynamic makes a product with int8 quantize each row of its input, and multiply integers.
	Dynamic bool
	// SevenBits says that the codes lie from -64 to 63, which makes such a product a third faster with AVX2.
	SevenBits bool
}

func (q Quantized) isInt4() bool { return q.Codes.DType() == ir.I32 }

func (q Quantized) takes(x tensor) bool {
	return x.Rank() > 0 && x.Dim(-1) == q.Inputs && x.DType() == ir.F32
}

// Floats returns the matrix.
func (q Quantized) Floats() tensor {
	if q.isInt4() {
		return q.int4Floats()
	}
	return q.Codes.To(ir.F32).Mul(q.Scale.To(ir.F32).Unsqueeze(1))
}

// Linear multiplies x [..., Inputs] by the matrix's transpose.
func (q Quantized) Linear(x tensor) tensor {
	switch {
	case q.isInt4():
		return q.int4Linear(x)
	case q.Dynamic && q.Inputs <= maxExactInputs:
		return q.dynamicLinear(x)
	}
	return q.int8Linear(x)
}

func (q Quantized) int8Linear(x tensor) tensor {
	return x.Linear(q.Codes.To(ir.F32)).Mul(q.Scale.To(ir.F32))
}

// dynamicLinear multiplies integers. Its gradient takes the rounding of x for the identity.
func (q Quantized) dynamicLinear(x tensor) tensor {
	codes, scale, zero := asBytes(x.Detach())
	weights := q.Codes
	if q.SevenBits && !isOneRow(x) {
		weights = weights.Clamp(-64, 63) // which changes nothing, but tells the compiler
	}
	sums := codes.To(ir.I32).Linear(weights.To(ir.I32)).To(ir.F32)
	y := sums.Sub(zero.Mul(q.Codes.To(ir.F32).Sum(1))).Mul(scale).Mul(q.Scale.To(ir.F32))
	if isSelection(x) { // which CustomGradient does not take
		smooth := q.int8Linear(x)
		return y.Detach().Add(smooth.Sub(smooth.Detach()))
	}
	return builder.CustomGradient(y, x, func(dy, _ tensor) tensor {
		return dy.Mul(q.Scale.To(ir.F32)).MatMul(q.Codes.To(ir.F32))
	})
}

// isOneRow reports whether a product with x is a matrix times a vector.
func isOneRow(x tensor) bool {
	return x.Valid() && ir.Type{Shape: x.Shape()}.Elements() == x.Dim(-1) && !isSelection(x)
}

func isSelection(x tensor) bool {
	if !x.Valid() {
		return false
	}
	v, _, _ := builder.Definition(x)
	return v.Bound != nil
}

// tiny is the least range of a row that is rounded, so that a row of zeros has a scale too.
const tiny = 1e-30

// asBytes returns codes for which x is about (codes - zero) * scale, with a scale and a zero for each row.
// Many rows lie mostly on one side of 0, and gain a bit by that. The zero is whole, so that the many elements
// near 0 do not all round one way. A NaN or an infinity reaches what follows through its row's scale.
func asBytes(x tensor) (codes, scale, zero tensor) {
	const steps = math.MaxUint8 - 1 // rounding the zero may take one more
	least, greatest := x.Amin(-1).ClampMax(0).Unsqueeze(-1), x.Amax(-1).ClampMin(tiny).Unsqueeze(-1)
	scale = greatest.Div(steps).Sub(least.Div(steps))
	inverse := scale.Reciprocal()
	zero = least.Mul(inverse).Round().Neg()
	return x.Mul(inverse).Round().Add(zero).To(ir.U8), scale, zero
}

// maxExactInputs is the most products of two codes whose sum is sure to fit an I32.
const maxExactInputs = math.MaxInt32 / (math.MaxUint8 * -math.MinInt8)

// Rows returns the matrix's rows at the indices.
func (q Quantized) Rows(indices tensor) tensor {
	if q.isInt4() {
		return q.int4Rows(indices)
	}
	scale := q.Scale.IndexSelect(0, indices).To(ir.F32)
	return q.Codes.IndexSelect(0, indices).To(ir.F32).Mul(scale.Unsqueeze(-1))
}

// channels returns a part of the matrix that has count channels from first on, and how many others precede them there.
func (q Quantized) channels(first, count int) (part Quantized, skipped int) {
	width := 1
	if q.isInt4() {
		width = q.Codes.Dim(-1)
	}
	start, skipped := first/width, first%width
	blocks := (skipped + count + width - 1) / width
	q.Codes = q.Codes.Narrow(0, start, blocks)
	q.Scale = q.Scale.Narrow(0, start, blocks)
	if q.isInt4() {
		q.Offset = q.Offset.Narrow(0, start, blocks)
	}
	q.Outputs = skipped + count
	return q, skipped
}
