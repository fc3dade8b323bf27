package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// This file has the ops that take indices at run time. An index is an integer
// of any type, and never counts from the end. One out of range fails the call.

// require returns x, and fails the call unless ok is true of every element. If
// x is a constant, holds says the same of one element, and decides at once.
func (b *build) require(x Tensor, holds func(float64) bool, ok func() Tensor, code diag.Code, message string) Tensor {
	v := x.val
	for v.Op().Is(ir.Marker) || v.Op() == ir.Reshape || v.Op() == ir.Broadcast || v.Op() == ir.Transpose {
		v = v.Def.Args[0]
	}
	if v.Op() != ir.Const || x.val.Elements() == 0 {
		return b.check(x, ok(), code, "%s", message)
	}
	for i := range v.Elements() {
		if e := v.Def.Attrs.Data.At(i); !holds(e) {
			b.fail(diag.Diagnostic{Code: code, Message: fmt.Sprintf("%s, but one is %v", message, e)})
		}
	}
	return x
}

// index returns i as an I32, checked to lie below n.
func (b *build) index(i Tensor, n int, what string) Tensor {
	if !i.DType().IsInt() {
		b.failf("the %s must be an integer, not %v", what, i)
	}
	inRange := func() Tensor {
		i := i
		if i.DType().Size() == 1 { // a byte may not hold n
			i = i.To(ir.I32)
		}
		return i.Ge(0).And(i.Lt(n))
	}
	message := fmt.Sprintf("%s: each %s must be from 0 to %d", b.call, what, n-1)
	if n == 0 {
		message = fmt.Sprintf("%s: the axis is empty, so no %s is in range", b.call, what)
	}
	return b.require(i, func(v float64) bool { return 0 <= v && v < float64(n) }, inRange, diag.IndexRange, message).To(ir.I32)
}

// IndexSelect picks t's elements along axis, which it replaces by the axes of index.
func (t Tensor) IndexSelect(axis int, index Value) Tensor {
	return op("IndexSelect", func(b *build) Tensor {
		return b.emit(ir.Gather, ir.Attrs{Axis: b.axis(t, axis)}, t, b.index(TensorOf(index), t.Dim(axis), "index"))
	}, t, TensorOf(index))
}

// IndexAdd returns t with src added to the places that [Tensor.IndexSelect] would read.
func (t Tensor) IndexAdd(axis int, index, src Value) Tensor {
	return t.indexPut("IndexAdd", ir.ScatterAdd, axis, TensorOf(index), TensorOf(src))
}

// IndexCopy returns t with src written to the places that [Tensor.IndexSelect] would read.
func (t Tensor) IndexCopy(axis int, index, src Value) Tensor {
	return t.indexPut("IndexCopy", ir.ScatterSet, axis, TensorOf(index), TensorOf(src))
}

func (t Tensor) indexPut(name string, code ir.Op, axis int, index, src Tensor) Tensor {
	return op(name, func(b *build) Tensor {
		return b.emit(code, ir.Attrs{Axis: b.axis(t, axis)}, t, b.index(index, t.Dim(axis), "index"), src)
	}, t, index, src)
}

// Gather returns a tensor of index's shape, in which each element comes from the
// same place in t, except that along axis its place is the index.
func (t Tensor) Gather(axis int, index Value) Tensor {
	return op("Gather", func(b *build) Tensor {
		i := b.index(TensorOf(index), t.Dim(axis), "index")
		return b.alongLines(ir.Gather, axis, b.corner(t, i, b.axis(t, axis)), i)
	}, t, TensorOf(index))
}

// corner returns the first part of t that has index's size on every axis but one.
func (b *build) corner(t, index Tensor, whole int) Tensor {
	part := t
	for axis, size := range t.val.Shape {
		if index.Rank() != t.Rank() || axis != whole && index.Dim(axis) > size {
			b.failf("the index %v needs as many axes as %v, and must fit inside it", index, t)
		}
		if axis != whole {
			part = part.Narrow(axis, 0, index.Dim(axis))
		}
	}
	return part
}

// alongLines applies a gather or a scatter to each line along an axis.
func (b *build) alongLines(code ir.Op, axis int, args ...Tensor) Tensor {
	last := args[0].Rank() - 1
	for i, t := range args {
		args[i] = t.MoveAxis(axis, last)
	}
	return b.emit(code, ir.Attrs{Axis: last, Batch: last}, args...).MoveAxis(last, axis)
}

// Scatter returns t with src written to the places that [Tensor.Gather] would read.
// Of several elements for one place, the last stays.
func (t Tensor) Scatter(axis int, index Value, src Operand) Tensor {
	return t.scatter("Scatter", ir.ScatterSet, axis, TensorOf(index), src)
}

// ScatterAdd returns t with src added to the places that [Tensor.Gather] would read.
func (t Tensor) ScatterAdd(axis int, index Value, src Operand) Tensor {
	return t.scatter("ScatterAdd", ir.ScatterAdd, axis, TensorOf(index), src)
}

func (t Tensor) scatter(name string, code ir.Op, axis int, index Tensor, src Operand) Tensor {
	return op(name, func(b *build) Tensor {
		axis, i := b.axis(t, axis), b.index(index, t.Dim(axis), "index")
		return b.scatterInCorner(t, axis, i, src, func(part, update Tensor) Tensor {
			return b.alongLines(code, axis, part, i, update)
		})
	}, t, index, src)
}

// scatterInCorner returns t with the part that index spans replaced by what scatter makes
// of it. scatter also gets the part of src that has the index's shape.
func (b *build) scatterInCorner(t Tensor, axis int, index Tensor, src Operand, scatter func(part, update Tensor) Tensor) Tensor {
	update := b.tensors(t, src)[1]
	if update.Rank() == 0 {
		update = b.expand(update, index.val.Shape)
	}
	part := b.corner(t, index, axis)
	changed := scatter(part, b.corner(update, index, -1))
	if part == t {
		return changed
	}
	return t.SliceAssign(changed, b.expand(b.scalar(ir.I32, 0), []int{t.Rank()}))
}

// OneHot adds a last axis of n I64s, which are 1 at the index that t holds and 0 elsewhere.
func (t Tensor) OneHot(n int) Tensor {
	return op("OneHot", func(b *build) Tensor {
		i := repeated(b.index(t, max(n, 0), "class"), t.Rank(), n)
		return i.Eq(b.iota(i.val.Shape, t.Rank())).To(ir.I64)
	}, t)
}

// NonZero returns the I64 indices of the elements that are true, or not 0, one
// row for each. It is a selection, as [Tensor.Select] makes.
func (t Tensor) NonZero() Tensor {
	return op("NonZero", func(b *build) Tensor {
		if t.Rank() == 0 {
			b.failf("%v has no axes to index", t)
		}
		places := make([]Tensor, t.Rank())
		for axis := range places {
			places[axis] = b.iota(t.val.Shape, axis)
		}
		return Stack(-1, places...).Select(t.To(ir.Bool)).To(ir.I64)
	}, t)
}

// DynamicSlice returns the block of the given sizes that starts at offsets. Both
// are for t's last axes. If offsets is a matrix, each t[i] has its own row of it.
func (t Tensor) DynamicSlice(offsets Value, sizes ...int) Tensor {
	return op("DynamicSlice", func(b *build) Tensor {
		k := b.locate(t, TensorOf(offsets), sizes)
		return b.reshape(b.emit(ir.Gather, k.attrs, k.flat, k.index), k.shape)
	}, t, TensorOf(offsets))
}

// SliceAssign returns t with src written to the block that starts at offsets, as
// in [Tensor.DynamicSlice]. src broadcasts along the axes that have no offset.
func (t Tensor) SliceAssign(src, offsets Value) Tensor {
	s, at := TensorOf(src), TensorOf(offsets)
	return op("SliceAssign", func(b *build) Tensor {
		if at.Rank() == 0 || at.Dim(-1) > s.Rank() {
			b.failf("the offsets %v need a last axis with one for each of the last axes of %v", at, s)
		}
		k := b.locate(t, at, s.val.Shape[s.Rank()-at.Dim(-1):])
		return b.reshape(b.emit(ir.ScatterSet, k.attrs, k.flat, k.index, b.expand(s, k.shape)), t.val.Shape)
	}, t, s, at)
}

// A block is a part of a tensor, as a gather reads it.
type block struct {
	shape []int
	flat  Tensor // the tensor, with the axes that the block cuts merged into one
	index Tensor // into that axis
	attrs ir.Attrs
}

func (b *build) locate(t, offsets Tensor, sizes []int) block {
	batch, first := offsets.Rank()-1, t.Rank()-len(sizes)
	if batch < 0 || batch > 1 || len(sizes) == 0 || first < batch || offsets.Dim(-1) != len(sizes) ||
		batch == 1 && offsets.Dim(0) != t.Dim(0) {
		b.failf("a block of %v in %v needs %d offsets, or a row of these for each index of axis 0, not %v",
			sizes, t, len(sizes), offsets)
	}
	k := block{shape: b.validType(t.DType(), slices.Concat(t.val.Shape[:first], sizes)).Shape}
	starts, last := make([]Tensor, t.Rank()), first
	for axis := first; axis < t.Rank(); axis++ {
		room := t.Dim(axis) - k.shape[axis]
		if room < 0 {
			b.failf("a block of %v does not fit in %v", sizes, t)
		}
		starts[axis] = b.index(offsets.Index(-1, axis-first), room+1, fmt.Sprintf("offset along axis %d", axis))
		if room > 0 {
			last = axis
		}
	}
	for first < last && t.Dim(first) == k.shape[first] {
		first++
	}

	places := slices.Concat(t.val.Shape[:batch], k.shape[first:last+1])
	k.index = b.scalar(ir.I32, 0)
	for axis := first; axis <= last; axis++ {
		start := b.emit(ir.Broadcast, ir.Attrs{To: b.validType(ir.I32, places), Axes: make([]int, batch)}, starts[axis])
		k.index = k.index.Mul(t.Dim(axis)).Add(start.Add(b.iota(places, batch+axis-first)))
	}
	k.flat, k.attrs = t.Flatten(first, last), ir.Attrs{Axis: first, Batch: batch}
	return k
}

// Sort returns t in ascending order along axis, and the I64 places that its
// elements came from. Equal elements keep their order, and NaN is the greatest.
func (t Tensor) Sort(axis int) (values, indices Tensor) { return t.sorted("Sort", axis, nil, false) }

// SortDescending is [Tensor.Sort] from the greatest to the least.
func (t Tensor) SortDescending(axis int) (values, indices Tensor) {
	return t.sorted("SortDescending", axis, nil, true)
}

// TopK returns the first k of [Tensor.SortDescending].
func (t Tensor) TopK(k, axis int) (values, indices Tensor) { return t.sorted("TopK", axis, &k, true) }

// BottomK returns the first k of [Tensor.Sort].
func (t Tensor) BottomK(k, axis int) (values, indices Tensor) {
	return t.sorted("BottomK", axis, &k, false)
}

func (t Tensor) sorted(name string, axis int, k *int, descending bool) (values, indices Tensor) {
	both := several(name, 2, func(b *build) []Tensor {
		order := b.emit(ir.ArgSort, ir.Attrs{Axis: b.axis(t, axis), Reverse: descending}, t)
		if k != nil {
			order = order.Narrow(axis, 0, *k)
		}
		return []Tensor{b.alongLines(ir.Gather, axis, t, order), order.To(ir.I64)}
	}, t)
	return both[0], both[1]
}
