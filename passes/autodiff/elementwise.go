package autodiff

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// times makes the rule of y = f(x) from f's slope.
func times(slope func(b *rewrite.Builder, x, y *ir.Value) *ir.Value) rule {
	return func(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
		return b.Mul(dy, slope(b, n.Args[0], n.Results[0]))
	}
}

func oneMinus(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Sub(b.Like(x, 1), x) }

func isZero(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Op(ir.Eq, x, b.Like(x, 0)) }

// unless emits x, with zeros where cond is true.
func unless(b *rewrite.Builder, cond, x *ir.Value) *ir.Value { return b.Select(cond, b.Like(x, 0), x) }

func unchanged(_ *rewrite.Builder, _ *ir.Node, dy *ir.Value, _ int) *ir.Value { return dy }

func convertGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Convert(dy, n.Args[0].DType)
}

func negGrad(b *rewrite.Builder, _ *ir.Node, dy *ir.Value, _ int) *ir.Value { return b.Neg(dy) }

func subGrad(b *rewrite.Builder, _ *ir.Node, dy *ir.Value, i int) *ir.Value {
	if i == 0 {
		return dy
	}
	return b.Neg(dy)
}

func mulGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	return b.Mul(dy, n.Args[1-i])
}

func divGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	if i == 0 {
		return b.Div(dy, n.Args[1])
	}
	return b.Mul(b.Neg(dy), b.Div(n.Results[0], n.Args[1]))
}

// remGrad uses rem(x, y) = x - q*y, in which the whole number q is locally constant.
func remGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	if i == 0 {
		return dy
	}
	return b.Mul(dy, b.Op(ir.Round, b.Div(b.Sub(n.Results[0], n.Args[0]), n.Args[1])))
}

// extremeGrad shares the gradient at a tie, unless that goes to the first operand.
func extremeGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	x, other := n.Args[i], n.Args[1-i]
	if n.Op == ir.Min {
		x, other = other, x
	}
	if n.Attrs.Name == attr.FirstOfTies {
		wins := ir.Lt
		if i == 0 {
			wins = ir.Le
		}
		return b.Select(b.Op(wins, other, x), dy, b.Like(dy, 0))
	}
	loses := b.Op(ir.Lt, x, other)
	ties := b.Op(ir.Eq, x, other)
	return unless(b, loses, b.Select(ties, b.Scale(dy, 0.5), dy))
}

func powGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	x, e, y := n.Args[0], n.Args[1], n.Results[0]
	if i == 1 {
		// The slope is y*log(x), but 0 to any power from 0 up is taken as constant.
		flat := b.Op(ir.And, isZero(b, x), b.Op(ir.Le, b.Like(e, 0), e))
		return b.Mul(dy, unless(b, flat, b.Mul(y, b.Op(ir.Log, x))))
	}
	power, known := rewrite.Uniform(e)
	switch {
	case !known:
		// Only x = 0 is left out of the formula when e is 0, for the sake of its own derivative.
		flat := b.Op(ir.And, isZero(b, e), isZero(b, x))
		slope := b.Mul(e, b.Op(ir.Pow, x, b.Shift(e, -1)))
		return flatAtZeroNorm(b, n, unless(b, flat, b.Mul(dy, slope)))
	case power == 0:
		return nil
	case power == 1:
		return dy
	case power == 2:
		return b.Mul(dy, b.Scale(x, 2))
	}
	slope := b.Scale(b.Op(ir.Pow, x, b.Like(x, power-1)), power)
	return flatAtZeroNorm(b, n, b.Mul(dy, slope))
}

func sqrtGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return flatAtZeroNorm(b, n, b.Div(dy, b.Scale(n.Results[0], 2)))
}

// flatAtZeroNorm returns dx, the gradient for a root's operand, with zeros
// wherever that root is a norm of zero.
func flatAtZeroNorm(b *rewrite.Builder, root *ir.Node, dx *ir.Value) *ir.Value {
	if root.Attrs.Name != attr.Norm && !IsNorm(root) {
		return dx
	}
	return unless(b, isZero(b, root.Results[0]), dx)
}

func atan2Grad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	radius2 := b.Add(b.Mul(n.Args[0], n.Args[0]), b.Mul(n.Args[1], n.Args[1]))
	slope := unless(b, isZero(b, radius2), b.Div(n.Args[1-i], radius2))
	return subGrad(b, n, b.Mul(dy, slope), i)
}

func logGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Div(dy, n.Args[0])
}

func xLogYGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	x, y := n.Args[0], n.Args[1]
	if i == 1 {
		return b.Mul(dy, b.Div(x, y))
	}
	flat := b.Op(ir.And, isZero(b, x), b.Op(ir.Le, y, b.Like(y, 0)))
	return unless(b, flat, b.Mul(dy, b.Op(ir.Log, y)))
}

func log1pGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Div(dy, b.Shift(n.Args[0], 1))
}

// reluGrad reads the result, which the next layer saves anyway.
func reluGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return unless(b, b.Op(ir.Le, n.Results[0], b.Like(dy, 0)), dy)
}

func erfSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	return b.Scale(b.Op(ir.Exp, b.Neg(b.Mul(x, x))), 2/math.SqrtPi)
}

func geluSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	density := b.Scale(b.Op(ir.Exp, b.Scale(b.Mul(x, x), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
	return b.Add(decompose.NormalCDF(b, x), b.Mul(x, density))
}

// geluTanhSlope uses slope(x) = 1 - slope(-x) to stay where the gate is small.
// Near 1, 1 - gate would cancel, and spoil the second derivative.
func geluTanhSlope(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
	positive := b.Op(ir.Lt, b.Like(x, 0), x)
	x = b.Select(positive, b.Neg(x), x)
	gate := decompose.GELUGate(b, x)
	inner := b.Shift(b.Scale(b.Mul(x, x), 3*decompose.GELUCubic), decompose.GELULinear)
	// The gate multiplies x first: far out it is 0, and x * inner overflows.
	slope := b.Add(gate, b.Mul(b.Mul(b.Mul(gate, x), oneMinus(b, gate)), inner))
	return b.Select(positive, oneMinus(b, slope), slope)
}
