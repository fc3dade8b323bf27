package hlo

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// wholeAxes returns the axes of a gather's result that come from x alone.
func wholeAxes(x, index value, batch, axis int) []int {
	after := axis + index.Rank() - batch
	return slices.Concat(span(batch, axis), span(after, after+x.Rank()-axis-1))
}

func (w *writer) gather(x, index value, batch, axis int) value {
	sizes := slices.Concat(rewrite.Ones(batch), x.Shape[batch:])
	sizes[axis] = 1
	numbers := fmt.Sprintf("dimension_numbers = #stablehlo.gather<offset_dims = %s, collapsed_slice_dims = [%d], "+
		"operand_batching_dims = %s, start_indices_batching_dims = %[3]s, start_index_map = [%[2]d], index_vector_dim = %[4]d>",
		list(wholeAxes(x, index, batch, axis)), axis, list(span(0, batch)), index.Rank())
	t := reshaped(x.Type, slices.Concat(x.Shape[:axis], index.Shape[batch:], x.Shape[axis+1:]))
	return w.op("gather", t, attributes(numbers, array("slice_sizes", sizes)), x, index)
}

// scatter is StableHLO's, which drops an update whose index is out of range.
func (w *writer) scatter(combine string, x, index, update value, batch, axis int) value {
	numbers := fmt.Sprintf("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = %s, inserted_window_dims = [%d], "+
		"input_batching_dims = %s, scatter_indices_batching_dims = %[3]s, scatter_dims_to_operand_dims = [%[2]d], index_vector_dim = %[4]d>",
		list(wholeAxes(x, index, batch, axis)), axis, list(span(0, batch)), index.Rank())
	return w.nested("scatter", []ir.Type{x.Type}, numbers, []value{x, index, update}, w.combiner(combine, x.DType))[0]
}

var scatterCombiners = map[ir.Op]string{ir.ScatterAdd: "add", ir.ScatterMax: "maximum", ir.ScatterMin: "minimum"}

// update writes a scatter that clamps its indices.
func (w *writer) update(n *ir.Node, x, index, update value) value {
	if update.Elements() == 0 {
		return x
	}
	batch, axis := n.Attrs.Batch, n.Attrs.Axis
	size := x.Shape[axis]
	index = w.op("clamp", index.Type, "", w.scalar(ir.I32, 0), index, w.scalar(ir.I32, float64(size-1)))
	if combine, ok := scatterCombiners[n.Op]; ok {
		return w.scatter(combine, x, index, update, batch, axis)
	}
	// StableHLO leaves open which of two writes to one place wins, so all but the last are dropped.
	if batches := index.Shape[:batch:batch]; index.Rank() > batch {
		writes := reshaped(index.Type, index.Shape[batch:]).Elements()
		order := w.reshape(w.iota(append(batches, writes), batch), index.Shape)
		last := w.scatter("maximum", w.full(reshaped(index.Type, append(batches, size)), 0), index, order, batch, batch)
		index = w.choose(w.compare("EQ", w.gather(last, index, batch, batch), order), index, w.full(index.Type, float64(size)))
	}
	return w.scatter("", x, index, update, batch, axis)
}

// withoutWindows turns a Window into slices, and an Unwindow into pads, one axis at a time.
func withoutWindows(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if n.Op != ir.Window && n.Op != ir.Unwindow {
		return nil
	}
	a, x, t := n.Attrs, n.Args[0], n.Results[0].Type
	if x.Elements() == 0 || t.Elements() == 0 {
		return []*ir.Value{b.Full(t, 0)}
	}
	if n.Op == ir.Window {
		for i, axis := range a.Axes {
			x = window(b, x, axis, stride{t.Shape[axis], a.Step[i]}, stride{a.Size[i], a.Dilate[i]})
		}
		return []*ir.Value{x}
	}
	for i, axis := range slices.Backward(a.Axes) {
		x = unwindow(b, x, axis, t.Shape[axis], a.Step[i], a.Dilate[i])
	}
	return []*ir.Value{x}
}

// A stride is a count of places, step apart.
type stride struct{ count, step int }

// window returns the tensor whose element i along axis and j along a new last axis
// is x's at i*along.step + j*last.step. It takes one slice for each of the fewer.
func window(b *rewrite.Builder, x *ir.Value, axis int, along, last stride) *ir.Value {
	if last.count > along.count {
		return swapWithLast(b, window(b, x, axis, last, along), axis)
	}
	parts := each(span(0, last.count), func(j int) *ir.Value {
		part := b.SliceAxis(x, axis, j*last.step, along.count, along.step)
		return b.Reshape(part, slices.Concat(part.Shape, []int{1})...)
	})
	return b.Emit(ir.Concat, ir.Attrs{Axis: x.Rank()}, parts...)
}

// unwindow is the adjoint of window, for an axis of the given size.
func unwindow(b *rewrite.Builder, x *ir.Value, axis, size, alongStep, lastStep int) (sum *ir.Value) {
	last := x.Rank() - 1
	if x.Shape[last] > x.Shape[axis] {
		return unwindow(b, swapWithLast(b, x, axis), axis, size, lastStep, alongStep)
	}
	for j := range x.Shape[last] {
		part, low := b.Reshape(b.SliceAxis(x, last, j, 1, 1), x.Shape[:last]...), j*lastStep
		part = b.PadAxis(part, axis, low, size-low-(x.Shape[axis]-1)*alongStep-1, alongStep)
		if sum != nil {
			part = b.Add(sum, part)
		}
		sum = part
	}
	return sum
}

func swapWithLast(b *rewrite.Builder, x *ir.Value, axis int) *ir.Value {
	order := span(0, x.Rank())
	order[axis], order[x.Rank()-1] = x.Rank()-1, axis
	return b.Transpose(x, order...)
}
