package autodiff

import (
	"slices"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// This file has the rules of the ops that combine elements.

// unreduce repeats v, which is like a result of the reduction n, to the shape of n's operand.
func unreduce(b *rewrite.Builder, n *ir.Node, v *ir.Value) *ir.Value {
	return b.Unreduce(v, n.Args[0].Shape, n.Attrs.Axes...)
}

func sumGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return unreduce(b, n, dy)
}

func meanGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return unreduce(b, n, b.Scale(dy, 1/float64(max(1, rewrite.Count(n.Args[0].Shape, n.Attrs.Axes)))))
}

// amaxGrad shares the gradient evenly among ties, unless it goes to the first.
func amaxGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	if n.Attrs.Name == attr.FirstOfTies {
		return b.Select(firstHit(b, n), unreduce(b, n, dy), b.Like(n.Args[0], 0))
	}
	hit := b.Convert(b.Op(ir.Eq, n.Args[0], unreduce(b, n, n.Results[0])), dy.DType)
	// Nothing equals a NaN. Dividing by that NaN, and not by 0, lets a failed call trace it to its cause.
	y := b.Op(ir.Detach, n.Results[0])
	hits := b.Select(b.Op(ir.Ne, y, y), y, b.Sum(hit, n.Attrs.Axes...))
	return b.Mul(hit, unreduce(b, n, b.Div(dy, hits)))
}

// scatterMaxGrad is [amaxGrad] for each place of a scatter.
func scatterMaxGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	x, index, update, a := n.Args[0], n.Args[1], n.Args[2], *n.Attrs
	y := b.Op(ir.Detach, n.Results[0])
	kept := b.Convert(b.Op(ir.Eq, x, y), dy.DType)
	hit := b.Convert(b.Op(ir.Eq, update, b.Emit(ir.Gather, a, y, index)), dy.DType)
	share := b.Div(dy, b.Select(b.Op(ir.Ne, y, y), y, b.Emit(ir.ScatterAdd, a, kept, index, hit)))
	if i == 0 {
		return b.Mul(kept, share)
	}
	return b.Mul(hit, b.Emit(ir.Gather, a, share, index))
}

// firstHit emits where the first element lies that is n's result, or is NaN.
func firstHit(b *rewrite.Builder, n *ir.Node) *ir.Value {
	x := n.Args[0]
	hit := b.Op(ir.Or, b.Op(ir.Eq, x, unreduce(b, n, n.Results[0])), b.Op(ir.Ne, x, x))
	place := b.Full(ir.Type{DType: ir.I32, Shape: x.Shape}, 0)
	for _, axis := range n.Attrs.Axes {
		place = b.Add(b.Scale(place, float64(x.Shape[axis])), b.Iota(x.Shape, axis))
	}
	first := b.Reduce(ir.Amin, b.Select(hit, place, b.Like(place, limits.Size)), n.Attrs.Axes...)
	return b.Op(ir.Eq, place, unreduce(b, n, first))
}

// pairwiseProduct emits the Prod n as a tree of products. Its derivatives
// divide by nothing, so they are right at zeros, to every order.
func pairwiseProduct(b *rewrite.Builder, n *ir.Node) *ir.Value {
	x := n.Args[0]
	if x.Elements() == 0 {
		return b.Like(n.Results[0], 1)
	}
	for _, axis := range n.Attrs.Axes {
		for x.Shape[axis] > 1 {
			half := (x.Shape[axis] + 1) / 2
			left := b.SliceAxis(x, axis, 0, half, 1)
			right := b.SliceAxis(x, axis, half, x.Shape[axis]-half, 1)
			if right.Shape[axis] < half {
				one := slices.Clone(x.Shape)
				one[axis] = 1
				right = b.Emit(ir.Concat, ir.Attrs{Axis: axis}, right, b.Full(ir.Type{DType: x.DType, Shape: one}, 1))
			}
			x = b.Mul(left, right)
		}
	}
	return b.Reshape(x, n.Results[0].Shape...)
}

func cumSumGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Emit(ir.CumSum, ir.Attrs{Axis: n.Attrs.Axis, Reverse: !n.Attrs.Reverse}, dy)
}

// rowSum emits the sum of x along axis, in each of the places summed.
func rowSum(b *rewrite.Builder, x *ir.Value, axis int) *ir.Value {
	return b.Unreduce(b.Sum(x, axis), x.Shape, axis)
}

func softmaxGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	y := n.Results[0]
	return b.Mul(y, b.Sub(dy, rowSum(b, b.Mul(dy, y), n.Attrs.Axis)))
}

func logSoftmaxGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Sub(dy, b.Mul(b.Op(ir.Exp, n.Results[0]), rowSum(b, dy, n.Attrs.Axis)))
}

func logSumExpGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, _ int) *ir.Value {
	return b.Mul(unreduce(b, n, dy), b.Op(ir.Exp, b.Sub(n.Args[0], unreduce(b, n, n.Results[0]))))
}

// standardizeGrad needs only the standardized values and the variance, unless
// the variance has a cotangent of its own. For the standardized values y,
//
//	dx = (dy - mean(dy) - y*mean(dy*y)) / sqrt(variance + eps)
func standardizeGrad(b *rewrite.Builder, n *ir.Node, dys []cotangent) *ir.Value {
	x, y, mean, variance := n.Args[0], n.Results[0], n.Results[1], n.Results[2]
	average := func(v *ir.Value) *ir.Value { return unreduce(b, n, b.Reduce(ir.Mean, v, n.Attrs.Axes...)) }
	var dx cotangent
	if !dys[0].isZero() {
		dy := dys[0].exact(b)
		across := b.Sub(b.Sub(dy, average(dy)), b.Mul(y, average(b.Mul(dy, y))))
		dx.value = b.Mul(across, unreduce(b, n, decompose.InverseStd(b, variance, n.Attrs.Number)))
	}
	if !dys[1].isZero() {
		dx = dx.plus(b, cotangent{value: meanGrad(b, n, dys[1].exact(b), 0)})
	}
	if !dys[2].isZero() {
		share := meanGrad(b, n, b.Scale(dys[2].exact(b), 2), 0)
		dx = dx.plus(b, cotangent{value: b.Mul(share, b.Sub(x, unreduce(b, n, mean)))})
	}
	return dx.value
}

func dotGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	f := n.Attrs.Formula
	if i == 0 {
		return b.Dot(ir.Formula{X: f.Out, Y: f.Y, Out: f.X}, dy, n.Args[1])
	}
	return b.Dot(ir.Formula{X: f.X, Y: f.Out, Out: f.Y}, n.Args[0], dy)
}

// convGrad serves all three convolutions. Each computes one of an input, a
// weight and an output from the other two, and its adjoints are the other two ops.
func convGrad(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value {
	// Each of the three tensors is named by the op that computes it.
	operands := map[ir.Op][2]ir.Op{
		ir.Conv:       {ir.ConvInput, ir.ConvWeight},
		ir.ConvInput:  {ir.Conv, ir.ConvWeight},
		ir.ConvWeight: {ir.ConvInput, ir.Conv},
	}
	op, other := operands[n.Op][i], operands[n.Op][1-i]
	known := map[ir.Op]*ir.Value{n.Op: dy, other: n.Args[1-i]}
	a := *n.Attrs
	a.To = n.Args[i].Type
	if op == ir.Conv {
		a.To = ir.Type{}
	}
	return b.Emit(op, a, known[operands[op][0]], known[operands[op][1]])
}
