package autodiff

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// This file has the slopes of the special functions. Higher orders differentiate
// these, so each is written in a form whose own derivatives do not cancel or overflow.

func rsqrt(b *rewrite.Builder, x *ir.Value) *ir.Value {
	return decompose.Reciprocal(b, b.Op(ir.Sqrt, x))
}

func asinhSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	size := b.Op(ir.Abs, x)
	near := rsqrt(b, b.Shift(b.Mul(x, x), 1))
	return b.Select(decompose.Below(b, size, decompose.Far), near, decompose.Reciprocal(b, size))
}

func acoshSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	return b.Mul(rsqrt(b, b.Shift(x, -1)), rsqrt(b, b.Shift(x, 1)))
}

// atanhSlope factors 1 - x² only near ±1. Near 0 the derivatives of the factors would cancel.
func atanhSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	central := decompose.Below(b, b.Op(ir.Abs, x), 0.5)
	return decompose.Reciprocal(b, b.Select(central, oneMinus(b, b.Mul(x, x)), b.Mul(oneMinus(b, x), b.Shift(x, 1))))
}

// withinGaussian limits x to where a Gaussian is not 0, so that no derivative of that multiplies 0 by Inf.
func withinGaussian(b *rewrite.Builder, x *ir.Value) *ir.Value {
	return b.Op(ir.Max, b.Op(ir.Min, x, b.Like(x, decompose.GaussianReach)), b.Like(x, -decompose.GaussianReach))
}

func erfcSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	return b.Neg(erfSlope(b, withinGaussian(b, x), nil))
}

func erfInvSlope(b *rewrite.Builder, _, y *ir.Value) *ir.Value {
	return b.Scale(b.Op(ir.Exp, b.Mul(y, y)), math.SqrtPi/2)
}

// logNdtrSlope is the density over the distribution function. To the left, where both
// vanish, it is Laplace's continued fraction z + 1/(z + 2/(z + 3/(z + ...))) in z = -x.
func logNdtrSlope(b *rewrite.Builder, x, y *ir.Value) *ir.Value {
	const leftTail = -4 // from where the depths below reach each type's last bit
	z := b.Neg(x)
	fraction := z
	for k := decompose.ByPrecision(x, 12.0, 34.0); k > 0; k-- {
		fraction = b.Add(z, b.Div(b.Like(x, k), fraction))
	}
	near := withinGaussian(b, x)
	ratio := b.Op(ir.Exp, b.Sub(b.Scale(b.Mul(near, near), -0.5), y))
	return b.Select(decompose.Below(b, x, leftTail), fraction, b.Scale(ratio, 1/(math.Sqrt2*math.SqrtPi)))
}

func lgammaSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Polygamma, x) }

func polygammaGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Mul(dy, b.Emit(ir.Polygamma, ir.Attrs{Count: n.Attrs.Count + 1}, n.Args[0]))
}
