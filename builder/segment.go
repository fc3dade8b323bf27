package builder

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
)

// This file has the ops on segments. A segment is all the elements that have one
// index, such as the edges that end at one node of a graph.

// A Reduction says how a scatter combines the elements that go to one place.
type Reduction int

// The reductions.
const (
	ReduceSum  Reduction = iota + 1
	ReduceMean           // of integers, rounded down
	ReduceMax            // NaN if any element is; ties share the gradient
	ReduceMin            // likewise
)

// A ReduceOption adjusts [Tensor.ScatterReduce] and [Tensor.IndexReduce].
type ReduceOption struct{ excludeSelf bool }

// ExcludeSelf leaves a place's own value out of its reduction, as include_self=False
// does in PyTorch. A place that no index names keeps its value.
func ExcludeSelf() ReduceOption { return ReduceOption{excludeSelf: true} }

// IndexReduce returns t with src combined into the places that [Tensor.IndexSelect] would read.
func (t Tensor) IndexReduce(axis int, index, src Value, how Reduction, opts ...ReduceOption) Tensor {
	i, update := TensorOf(index), TensorOf(src)
	return op("IndexReduce", func(b *build) Tensor {
		axis := b.axis(t, axis)
		before, after := t.val.Shape[:axis], t.val.Shape[axis+1:]
		if want := slices.Concat(before, i.val.Shape, after); !slices.Equal(update.val.Shape, want) {
			b.failf("for %v and the index %v, the source needs the shape %v, but is %v", t, i, want, update)
		}
		flat := []int{i.val.Elements()}
		s := segments{b, b.reshape(b.index(i, t.Dim(axis), "index"), flat), axis}
		return s.reduce(t, b.reshape(update, slices.Concat(before, flat, after)), how, opts)
	}, t, i, update)
}

// ScatterReduce returns t with src combined into the places that [Tensor.Gather] would read.
// Where whole rows share an index, [Tensor.IndexReduce] is faster.
func (t Tensor) ScatterReduce(axis int, index Value, src Operand, how Reduction, opts ...ReduceOption) Tensor {
	i := TensorOf(index)
	return op("ScatterReduce", func(b *build) Tensor {
		axis := b.axis(t, axis)
		return b.scatterInCorner(t, axis, i, src, func(part, update Tensor) Tensor {
			if n := i.val.Def; i.val.Op() == ir.Broadcast && slices.Equal(n.Attrs.Axes, []int{axis}) {
				// PyTorch's users expand a vector of indices. Whole rows can then move at once.
				return part.IndexReduce(axis, Tensor{n.Args[0], i.in}, update, how, opts...)
			}
			last := t.Rank() - 1
			s := segments{b, b.index(i, t.Dim(axis), "index").MoveAxis(axis, last), last}
			return s.reduce(part.MoveAxis(axis, last), update.MoveAxis(axis, last), how, opts).MoveAxis(last, axis)
		})
	}, t, i, src)
}

// SegmentSoftmax is [Tensor.Softmax] among the elements along axis that have the same index, as
// in graph attention. index is a vector as long as the axis, of integers from 0 to count-1 in any order.
func (t Tensor) SegmentSoftmax(axis int, index Value, count int) Tensor {
	i := TensorOf(index)
	return op("SegmentSoftmax", func(b *build) Tensor {
		axis := b.axis(t, axis)
		if !t.DType().IsFloat() {
			b.failf("takes floats, not %v", t)
		}
		if i.Rank() != 1 || i.Dim(0) != t.Dim(axis) {
			b.mismatch(t, i, "needs one index for each element along axis %d of %v, not %v", axis, t, i)
		}
		shape := t.Shape()
		shape[axis] = count
		shape = b.validType(t.DType(), shape).Shape
		s := segments{b, b.index(i, count, "index"), axis}
		return inWideFloats(t, func(t Tensor) Tensor {
			filled := func(v float64) Tensor { return b.expand(b.scalar(t.DType(), v), shape) }
			peak := s.scatter(ir.ScatterMax, filled(math.Inf(-1)), t.Detach())
			weights := t.Sub(s.gather(peak)).Exp()
			return weights.Div(s.gather(s.scatter(ir.ScatterAdd, filled(0), weights)))
		})
	}, t, i)
}

// segments says to which place each element along an axis belongs.
type segments struct {
	b     *build
	index Tensor // I32s in range. Its last axis runs along axis, and any others are the operands' first.
	axis  int
}

func (s segments) attrs() ir.Attrs { return ir.Attrs{Axis: s.axis, Batch: s.index.Rank() - 1} }

func (s segments) gather(t Tensor) Tensor { return s.b.emit(ir.Gather, s.attrs(), t, s.index) }

func (s segments) scatter(code ir.Op, t, src Tensor) Tensor {
	return s.b.emit(code, s.attrs(), t, s.index, src)
}

// spread broadcasts v, which has the axes of the index, to the shape of like.
func (s segments) spread(v, like Tensor) Tensor {
	if v.Rank() == like.Rank() {
		return v
	}
	axes := s.b.axes(v, nil)
	axes[len(axes)-1] = s.axis
	return s.b.emit(ir.Broadcast, ir.Attrs{To: ir.Type{DType: v.DType(), Shape: like.val.Shape}, Axes: axes}, v)
}

// sizes returns how many elements each place of t gets, as I32s of t's shape.
func (s segments) sizes(t Tensor) Tensor {
	last := s.index.Rank() - 1
	zeros := s.b.expand(s.b.scalar(ir.I32, 0), append(s.index.Shape()[:last], t.Dim(s.axis)))
	return s.spread(segments{s.b, s.index, last}.scatter(ir.ScatterAdd, zeros, s.index.FullLike(1)), t)
}

func (s segments) reduce(t, src Tensor, how Reduction, opts []ReduceOption) Tensor {
	b := s.b
	b.tensors(t, src) // which must have one type
	switch {
	case how < ReduceSum || how > ReduceMin:
		b.misusef("the reduction must be ReduceSum, ReduceMean, ReduceMax or ReduceMin")
	case t.DType() == ir.Bool:
		b.failf("takes numbers, not %v", t)
	case t.DType().IsHalf():
		return s.reduce(t.To(ir.F32), src.To(ir.F32), how, opts).To(t.DType())
	}
	lowest, highest := rangeOf(t.DType())
	code, identity := ir.ScatterAdd, Operand(0)
	switch how {
	case ReduceMax:
		code, identity = ir.ScatterMax, lowest
	case ReduceMin:
		code, identity = ir.ScatterMin, highest
	}
	excludeSelf := slices.Contains(opts, ExcludeSelf())
	if excludeSelf {
		t = Where(s.sizes(t).Eq(0), t, identity)
	}
	if how != ReduceMean {
		return s.scatter(code, t, src)
	}
	count := s.sizes(t).Add(1)
	if excludeSelf {
		count = s.sizes(t).Maximum(1)
	}
	if t.DType().IsFloat() {
		return s.scatter(ir.ScatterAdd, t, src).Div(count.To(t.DType()))
	}
	sum := s.scatter(ir.ScatterAdd, widened(t), widened(src))
	return sum.FloorDiv(count.To(sum.DType())).To(t.DType())
}

// rangeOf returns the lowest and the highest value of a type of numbers.
func rangeOf(t ir.DType) (lowest, highest Operand) {
	switch {
	case t.IsFloat():
		return math.Inf(-1), math.Inf(1)
	case t == ir.U8:
		return 0, math.MaxUint8
	}
	most := int64(math.MaxInt64) >> (64 - 8*t.Size())
	return ^most, most
}
