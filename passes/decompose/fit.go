package decompose

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// A fit is a polynomial that approximates a function from lo to hi, to the last bit of each
// float type. Its variable runs from -1 to 1 over that range. fit.py derives the coefficients.
type fit struct {
	lo, hi   float64
	f32, f64 []float64
}

// at emits the fit's value at x.
func (f fit) at(b *rewrite.Builder, x *ir.Value) *ir.Value {
	t := b.Scale(b.Shift(x, -(f.lo+f.hi)/2), 2/(f.hi-f.lo))
	return polynomial(b, t, ByPrecision(x, f.f32, f.f64))
}

// ByPrecision returns the choice that suits x's type, such as how many terms of a series to take.
func ByPrecision[T any](x *ir.Value, f32, f64 T) T {
	if x.DType == ir.F64 {
		return f64
	}
	return f32
}

// polynomial emits c[0] + c[1]·x + c[2]·x² + ..., by Horner's rule.
func polynomial(b *rewrite.Builder, x *ir.Value, c []float64) *ir.Value {
	last := len(c) - 1
	sum := b.Like(x, c[last])
	for _, coefficient := range slices.Backward(c[:last]) {
		sum = b.Shift(b.Mul(sum, x), coefficient)
	}
	return sum
}

// Below emits x < bound.
func Below(b *rewrite.Builder, x *ir.Value, bound float64) *ir.Value {
	return b.Op(ir.Lt, x, b.Like(x, bound))
}

// Reciprocal emits 1/x.
func Reciprocal(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Div(b.Like(x, 1), x) }

// from emits c - x.
func from(b *rewrite.Builder, c float64, x *ir.Value) *ir.Value { return b.Sub(b.Like(x, c), x) }
