package decompose

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file defines the inverse hyperbolic functions. Each is log1p of something that
// is computed without cancelling, so it is accurate near its zero.

// Far is a size of x beside whose square 1 is lost, even in F64.
const Far = 1e8

// log1pOrFar emits log1p(near), or log(2x) if x is Far or more. There near may have overflowed.
func log1pOrFar(b *rewrite.Builder, x, near *ir.Value) *ir.Value {
	return b.Select(Below(b, x, Far), b.Op(ir.Log1p, near), b.Shift(b.Op(ir.Log, x), math.Ln2))
}

// withSignOf emits y, negated where x is negative.
func withSignOf(b *rewrite.Builder, x, y *ir.Value) *ir.Value {
	return b.Select(Below(b, x, 0), b.Neg(y), y)
}

func asinh(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	size, square := b.Op(ir.Abs, x), b.Mul(x, x)
	excess := b.Div(square, b.Shift(b.Op(ir.Sqrt, b.Shift(square, 1)), 1)) // sqrt(1+x²) - 1
	return withSignOf(b, x, log1pOrFar(b, size, b.Add(size, excess)))
}

// acosh takes two roots, so that every x below 1 gives NaN.
func acosh(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	excess := b.Shift(x, -1)
	return log1pOrFar(b, x, b.Add(excess, b.Mul(b.Op(ir.Sqrt, excess), b.Op(ir.Sqrt, b.Shift(x, 1)))))
}

func atanh(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	size := b.Op(ir.Abs, x)
	odds := b.Scale(b.Div(size, from(b, 1, size)), 2)
	return withSignOf(b, x, b.Scale(b.Op(ir.Log1p, odds), 0.5))
}
