package layout

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// followMemory computes an op with its axes in the order in which its operands
// lie in memory, and transposes the result back, which is free. That is how
// channels stay last from one convolution to the next:
//
//	before:  relu (transpose %y)
//	after:   transpose (relu %y)      which cancels with the next convolution's transpose
func followMemory(b *rewrite.Builder, n *ir.Node) *ir.Value {
	tensors := n.Args
	switch {
	case n.Op == ir.Copy:
		return nil // its purpose is to change the order
	case n.Op == ir.Check:
		return nil // its error gives an element's place as the model has it
	case n.Op == ir.Pad:
		tensors = n.Args[:1]
	case n.Op != ir.Concat && n.Op != ir.Unwindow && !n.Op.Is(ir.Elementwise|ir.Reduction):
		return nil
	}
	var order []int
	if slices.ContainsFunc(tensors, func(v *ir.Value) bool { return v.Op().Is(ir.View) && v.Rank() > 1 }) {
		order = commonOrder(tensors) // but usually all lie in the order as written
	}
	if order == nil && n.Op == ir.Unwindow {
		order = orderOfWindows(n.Args[0], n.Results[0].Rank())
	}
	a, resultOrder := *n.Attrs, order
	switch {
	case order == nil:
		return nil
	case n.Op == ir.Pad:
		a.Low = rewrite.Pick(a.Low, order)
		a.High = rewrite.Pick(a.High, order)
		a.Step = rewrite.Pick(a.Step, order)
	case n.Op == ir.Concat:
		a.Axis = slices.Index(order, a.Axis)
	case n.Op == ir.Unwindow:
		order, resultOrder = reorderUnwindow(&a, order)
		if slices.IsSorted(resultOrder) {
			return nil
		}
	case n.Op.Is(ir.Reduction):
		a.Axes = slices.Sorted(slices.Values(rewrite.Places(order, a.Axes)))
		kept := rewrite.Pick(order, rewrite.OtherAxes(len(order), a.Axes))
		resultOrder = rewrite.Places(rewrite.OtherAxes(len(order), n.Attrs.Axes), kept)
	}
	args := slices.Clone(n.Args)
	for i, t := range tensors {
		args[i] = b.Transpose(t, order...)
	}
	if n.Op == ir.Convert {
		a.To.Shape = args[0].Shape
	}
	return b.Transpose(b.Emit(n.Op, a, args...), rewrite.Inverse(resultOrder)...)
}

// followIndexed is [followMemory] for a gather or a scatter with one list of indices, if it
// then moves whole rows of memory.
func followIndexed(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Gather && n.Op != ir.ScatterAdd || n.Attrs.Batch > 0 || n.Args[1].Rank() != 1 {
		return nil
	}
	tensors := []int{0}
	if n.Op == ir.ScatterAdd {
		tensors = append(tensors, 2)
	}
	moved := n.Args[tensors[len(tensors)-1]]
	if !moved.Op().Is(ir.View) {
		return nil
	}
	order, table := memoryOrder(moved), memoryOrder(n.Args[0])
	// A table that lay in another order could not be changed in place.
	if slices.IsSorted(order) || order[len(order)-1] == n.Attrs.Axis || table != nil && !slices.Equal(table, order) {
		return nil
	}
	a, args := *n.Attrs, slices.Clone(n.Args)
	a.Axis = slices.Index(order, a.Axis)
	for _, i := range tensors {
		args[i] = b.Transpose(args[i], order...)
	}
	return b.Transpose(b.Emit(n.Op, a, args...), rewrite.Inverse(order)...)
}

// reorderUnwindow changes a for an operand with the given order in memory. It
// returns the order in which to pass the operand, and that of the result.
func reorderUnwindow(a *ir.Attrs, memory []int) (operand, result []int) {
	rank := a.To.Rank()
	result = slices.DeleteFunc(slices.Clone(memory), func(axis int) bool { return axis >= rank })
	moved := rewrite.Places(result, a.Axes)
	a.Axes = slices.Sorted(slices.Values(moved))
	windows := rewrite.Places(moved, a.Axes)
	a.Size = rewrite.Pick(a.Size, windows)
	a.Step = rewrite.Pick(a.Step, windows)
	a.Dilate = rewrite.Pick(a.Dilate, windows)
	a.To.Shape = rewrite.Pick(a.To.Shape, result)
	operand = slices.Clone(result)
	for _, w := range windows {
		operand = append(operand, rank+w)
	}
	return operand, result
}

// channelsLast is the order in memory of a convolved [n, c, h, w].
var channelsLast = []int{0, 2, 3, 1}

// becomesChannelsLast reports whether a tensor would seem to have that order once its op had taken it.
// The op would then be turned again, and with three operands for ever.
func becomesChannelsLast(order []int) bool { return slices.Equal(order, rewrite.Inverse(channelsLast)) }

// commonOrder returns the order of axes that most of the tensors have in memory,
// or nil if that is the order as written. A tie goes to the tensor that was made
// with more axes, such as a convolution's result over a flattened one, and then to
// an image with its channels last, which is how the next convolution wants it.
func commonOrder(tensors []*ir.Value) []int {
	orders := make([][]int, len(tensors))
	for i, t := range tensors {
		orders[i] = memoryOrder(t)
	}
	var best, bestScore []int
	for i, order := range orders {
		votes, preference := 0, 0
		for _, other := range orders {
			if slices.Equal(order, other) {
				votes++
			}
		}
		if slices.IsSorted(order) {
			preference = 1
		} else if slices.Equal(order, channelsLast) && !slices.ContainsFunc(orders, becomesChannelsLast) {
			preference = 2
		}
		score := []int{votes, view.Base(tensors[i]).Rank(), preference}
		if order != nil && slices.Compare(score, bestScore) > 0 {
			best, bestScore = order, score
		}
	}
	if slices.IsSorted(best) {
		return nil
	}
	return best
}

// memoryOrder returns v's axes from the most widely spaced to the closest,
// leaving those of size 1 in their places. A broadcast has no order: nil.
func memoryOrder(v *ir.Value) []int { return orderOf(v.Shape, view.Spacing(v)) }

// orderOf is [memoryOrder] for the axes that shape has.
func orderOf(shape, spacing []int) []int {
	var long []int
	for axis, size := range shape {
		if size > 1 && spacing[axis] == 0 {
			return nil
		}
		if size > 1 {
			long = append(long, axis)
		}
	}
	sorted := slices.SortedStableFunc(slices.Values(long), func(a, b int) int { return cmp.Compare(spacing[b], spacing[a]) })
	order := rewrite.OtherAxes(len(shape), nil)
	for i, axis := range long {
		order[axis] = sorted[i]
	}
	return order
}
