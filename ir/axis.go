package ir

import (
	"slices"
	"strings"
)

// ResultAxis returns the axis of n's first result that an axis of its operand
// arg becomes, perhaps with another size. It returns -1 if there is none: the op
// sums over the axis, indexes it, merges it with another, or holds a region.
func (n *Node) ResultAxis(arg, axis int) int {
	a, x := n.Attrs, n.Args[arg]
	switch n.Op {
	case Reshape:
		return reshapedAxis(x.Shape, a.To.Shape, axis)
	case Broadcast:
		return a.Axes[axis]
	case Transpose:
		return slices.Index(a.Axes, axis)
	case ArgMax, ArgMin:
		return remainingAxis(axis, a.Axis)
	case Dot:
		return strings.IndexByte(a.Formula.Out, []string{a.Formula.X, a.Formula.Y}[arg][axis])
	case Conv, ConvInput:
		return convolvedAxis(n.Op, arg, axis)
	case Gather:
		return gatheredAxis(n, arg, axis)
	case ScatterAdd, ScatterSet, ScatterMax, ScatterMin, ScatterDrop:
		return scatteredAxis(n, arg, axis)
	case Grad, Slice, Window, Pad, Concat, CumSum, ArgSort, Softmax, LogSoftmax, Standardize, Limit, Padded:
		return axis
	}
	switch {
	case n.Op.Is(Elementwise):
		return axis
	case n.Op.Is(Reduction):
		return remainingAxis(axis, a.Axes...)
	}
	return -1
}

func remainingAxis(axis int, removed ...int) int {
	before, gone := slices.BinarySearch(removed, axis)
	if gone {
		return -1
	}
	return axis - before
}

// reshapedAxis finds the axis of the same size that has as many elements before it.
func reshapedAxis(from, to []int, axis int) int {
	before := Type{Shape: from[:axis]}.Elements()
	for i, size := range to {
		if size == from[axis] && (Type{Shape: to[:i]}).Elements() == before {
			return i
		}
	}
	return -1
}

func convolvedAxis(op Op, arg, axis int) int {
	switch {
	case arg == 0 && axis != 1:
		return axis
	case arg == 1 && (op == Conv && axis == 0 || op == ConvInput && axis == 1):
		return 1
	}
	return -1
}

func gatheredAxis(n *Node, arg, axis int) int {
	at, batch := n.Attrs.Axis, n.Attrs.Batch
	switch {
	case axis < batch || arg == 0 && axis < at:
		return axis
	case arg == 1:
		return at + axis - batch
	case axis > at:
		return axis - 1 + n.Args[1].Rank() - batch
	}
	return -1
}

func scatteredAxis(n *Node, arg, axis int) int {
	at, indexed := n.Attrs.Axis, n.Args[1].Rank()-n.Attrs.Batch
	switch {
	case arg == 0 || axis < n.Attrs.Batch || arg == 2 && axis < at:
		return axis
	case arg == 2 && axis >= at+indexed:
		return axis + 1 - indexed
	}
	return -1
}
