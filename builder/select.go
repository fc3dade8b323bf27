package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// Select returns the elements of t where mask is true, in order, as a vector. A
// mask with only t's leading axes, such as one of rank 1, selects rows.
//
// The result has room for everything, and a length, [Tensor.Len], that is known
// only at run time: its type is written f32[≤n]. Elementwise ops, reductions,
// products, losses and outputs respect the length, and the gradient flows back to
// the selected places. For any other op, call [Tensor.Padded] first.
func (t Tensor) Select(mask Value) Tensor {
	m := TensorOf(mask)
	return op("Select", func(b *build) Tensor {
		rank := m.Rank()
		if m.DType() != ir.Bool {
			b.failf("the mask must be bool, not %v", m)
		}
		if rank == 0 || rank > t.Rank() || !slices.Equal(m.val.Shape, t.val.Shape[:rank]) {
			b.failf("the mask %v must have the shape of %v, or of its leading axes", m, t)
		}
		x := t
		if x.val.Bound != nil && x.val.Bound.Axis < rank || m.val.Bound != nil {
			x, m = b.unbound(x, m)
		}
		s := b.selection(m)
		rows := b.reshape(x, slices.Concat(s.index.val.Shape, x.val.Shape[rank:]))
		return b.emit(ir.Limit, ir.Attrs{}, b.emit(ir.Gather, ir.Attrs{}, rows, s.index), s.length)
	}, t, m)
}

// unbound returns a selection and its mask at their full size, with nothing
// selected from the padding. The call fails unless they have one length.
func (b *build) unbound(x, mask Tensor) (Tensor, Tensor) {
	if x.val.Bound == nil || mask.val.Bound == nil || x.val.Bound.Axis != mask.val.Bound.Axis {
		b.failf("%v and the mask %v must both be selections, or neither", x, mask)
	}
	length := x.length()
	if other := mask.length(); other != length {
		ok := b.emit(ir.Eq, ir.Attrs{}, length, other)
		b.check(ok, ok, diag.LengthMismatch, "Select: the mask and the tensor have different lengths")
	}
	return x.Padded(0), mask.Padded(false)
}

// A selection is what a mask picks: the flat places, then zeros, and how many there are.
type selection struct{ index, length Tensor }

// selection returns the same for the same mask, so that its selections share one length.
func (b *build) selection(mask Tensor) selection {
	s, ok := b.frame.selections[mask]
	if ok {
		return s
	}
	n := mask.val.Elements()
	vector := ir.Type{DType: ir.I32, Shape: []int{n}}
	picked := b.reshape(mask, vector.Shape)
	ones := b.emit(ir.Convert, ir.Attrs{To: vector}, picked)

	// Each picked place goes to the slot that counts those before it, and the
	// rest to a spare slot at the end.
	slots := elementwise("Select", ir.Sub, b.emit(ir.CumSum, ir.Attrs{}, ones), 1)
	slots = b.emit(ir.Select, ir.Attrs{}, picked, slots, b.expand(b.scalar(ir.I32, n), vector.Shape))
	places := b.emit(ir.ScatterSet, ir.Attrs{}, b.expand(b.scalar(ir.I32, 0), []int{n + 1}), slots, b.emit(ir.Iota, ir.Attrs{To: vector}))
	s.index = b.emit(ir.Slice, ir.Attrs{Start: []int{0}, Size: []int{n}, Step: []int{1}}, places)
	s.length = b.emit(ir.Sum, ir.Attrs{Axes: []int{0}}, ones)

	if b.frame.selections == nil {
		b.frame.selections = map[Tensor]selection{}
	}
	b.frame.selections[mask] = s
	return s
}

// Len returns the length of a selection as an I64 scalar. Of any other tensor it
// returns the size of the first axis.
func (t Tensor) Len() Tensor {
	return op("Len", func(b *build) Tensor {
		if t.val.Bound == nil {
			return b.scalar(ir.I64, t.Dim(0))
		}
		return b.emit(ir.Convert, ir.Attrs{To: ir.Type{DType: ir.I64}}, t.length())
	}, t)
}

// length returns the i32 length of a selection.
func (t Tensor) length() Tensor { return Tensor{t.val.Bound.Len, t.in} }

// Padded returns a selection at its full size, with fill, a number or a scalar,
// after the selected elements. It returns any other tensor as it is.
func (t Tensor) Padded(fill Operand) Tensor {
	return op("Padded", func(b *build) Tensor {
		if t.val.Bound == nil {
			return t
		}
		return b.emit(ir.Padded, ir.Attrs{}, b.tensors(t, fill)...)
	}, t, fill)
}

func (b *build) refusePadding(err error) {
	b.fail(diag.Diagnostic{
		Code:    diag.Padding,
		Message: fmt.Sprintf("%s: %v", b.call, err),
		Fixes:   []string{"call Padded(fill) on the selection first, which gives it its full size", "select afterwards"},
	})
}
