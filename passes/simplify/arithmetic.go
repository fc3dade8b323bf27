package simplify

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// identity drops an op that changes nothing, or swaps it for a cheaper one.
func identity(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if !n.Op.Is(ir.Elementwise) {
		return nil
	}
	x, y := n.Args[0], n.Args[len(n.Args)-1]
	switch n.Op {
	case ir.Add, ir.Or, ir.Xor:
		return either(x, y, 0)
	case ir.Mul:
		return either(x, y, 1)
	case ir.And:
		if x.DType == ir.Bool {
			return either(x, y, 1)
		}
	case ir.Sub:
		return only(x, is(y, 0))
	case ir.Check:
		return only(x, is(y, 1))
	case ir.Convert:
		to := n.Results[0].DType
		if to.IsHalf() && x.Op() == ir.Convert && x.DType == ir.F32 && x.Def.Args[0].DType == to {
			return x.Def.Args[0] // widening lost nothing
		}
		return only(x, x.DType == to)
	case ir.Neg, ir.Not:
		if x.Op() == n.Op {
			return x.Def.Args[0]
		}
	case ir.Div:
		// Only the reciprocal of a power of two is exact.
		c, _ := rewrite.Uniform(y)
		const widest = 100 // within which an exponent, and its negation, suit an F32
		fraction, exp := math.Frexp(c)
		if fraction == 0.5 && x.DType.IsFloat() && -widest < exp && exp < widest {
			return b.Mul(x, b.Like(x, 1/c))
		}
	case ir.Select:
		switch {
		case is(x, 1):
			return n.Args[1]
		case is(x, 0) || n.Args[1] == y:
			return y
		case x.Op() == ir.Not:
			return b.Select(x.Def.Args[0], y, n.Args[1])
		}
	}
	return nil
}

// either returns one of x and y if the other is all unit.
func either(x, y *ir.Value, unit float64) *ir.Value {
	if is(x, unit) {
		return y
	}
	return only(x, is(y, unit))
}

func only(v *ir.Value, when bool) *ir.Value {
	if when {
		return v
	}
	return nil
}

// shrinkBroadcast computes an elementwise op before a broadcast that all its
// operands share, and so computes it fewer times.
func shrinkBroadcast(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if !n.Op.Is(ir.Elementwise) {
		return nil
	}
	var axes []int
	for _, arg := range n.Args {
		if arg.Op() != ir.Broadcast {
			return nil
		}
		axes = append(axes, arg.Def.Attrs.Axes...)
	}
	slices.Sort(axes)
	axes = slices.Compact(axes)
	shape := n.Results[0].Shape
	if len(axes) == len(shape) {
		return nil
	}
	args := make([]*ir.Value, len(n.Args))
	for i, arg := range n.Args {
		args[i] = b.Broadcast(arg.Def.Args[0], rewrite.Pick(shape, axes), rewrite.Places(axes, arg.Def.Attrs.Axes))
	}
	if n.Op == ir.Check {
		return b.Broadcast(checkAtRank(b, n, args, axes), shape, axes)
	}
	return b.Broadcast(b.Emit(n.Op, *n.Attrs, args...), shape, axes)
}

// checkAtRank emits the check n on args, which have only some of its axes. The others
// are kept with a size of 1, since its error gives an element's place on each.
func checkAtRank(b *rewrite.Builder, n *ir.Node, args []*ir.Value, axes []int) *ir.Value {
	shape := rewrite.Ones(n.Results[0].Rank())
	for i, axis := range axes {
		shape[axis] = args[0].Shape[i]
	}
	x, ok := b.Reshape(args[0], shape...), b.Reshape(args[1], shape...)
	check := rewrite.Like(n, []*ir.Value{x, ok})
	check.Results[0].Type = x.Type
	return b.Reshape(b.Keep(check)[0], args[0].Shape...) // the rule would shrink it again
}

// shrinkReduction drops a reduction that has one element to combine.
func shrinkReduction(b *rewrite.Builder, n *ir.Node) *ir.Value {
	switch result := n.Results[0]; {
	case n.Op.Is(ir.Reduction) && n.Args[0].Elements() == result.Elements():
		return b.Reshape(n.Args[0], result.Shape...)
	case n.Op == ir.CumSum && result.Shape[n.Attrs.Axis] == 1:
		return n.Args[0]
	}
	return nil
}
