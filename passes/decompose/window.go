package decompose

import (
	"slices"

	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/ir"
)

// unwindow folds the windows back one axis at a time, the last first.
func unwindow(b *rewrite.Builder, x *ir.Value, a *ir.Attrs) *ir.Value {
	for i, axis := range slices.Backward(a.Axes) {
		w := window{axis: axis, length: a.To.Shape[axis], size: a.Size[i], step: a.Step[i], dilate: a.Dilate[i]}
		if x.Shape[axis] == 1 {
			w.step = (w.size-1)*w.dilate + 1 // one window overlaps nothing
		}
		x = w.fold(b, x)
	}
	return x
}

// A window slides along one axis, of the given length.
type window struct{ axis, length, size, step, dilate int }

// fold adds x's last axis, which holds the windows' elements, back into w.axis.
// It cuts the windows into parts too short to overlap, and sums the parts.
func (w window) fold(b *rewrite.Builder, x *ir.Value) *ir.Value {
	last := x.Rank() - 1
	part := (w.step-1)/w.dilate + 1
	var total *ir.Value
	for start := 0; start < w.size; start += part {
		piece := x
		if part < w.size {
			piece = b.SliceAxis(x, last, start, min(part, w.size-start), 1)
		}
		if placed := w.place(b, piece, start*w.dilate); total == nil {
			total = placed
		} else {
			total = b.Add(total, placed)
		}
	}
	return total
}

// place lays windows that do not overlap end to end along w.axis, from offset.
func (w window) place(b *rewrite.Builder, x *ir.Value, offset int) *ir.Value {
	last := x.Rank() - 1
	shape := slices.Clone(x.Shape[:last])
	if x.Shape[last] == 1 {
		x = b.Reshape(x, shape...)
		return spread(b, x, w.axis, offset, w.length, w.step)
	}
	x = spread(b, x, last, 0, w.step, w.dilate)
	order := slices.Insert(rewrite.OtherAxes(last, nil), w.axis+1, last)
	shape[w.axis] *= w.step
	x = b.Reshape(b.Transpose(x, order...), shape...)
	if room := w.length - offset; shape[w.axis] > room {
		x = b.SliceAxis(x, w.axis, 0, room, 1) // only the last window's padding is cut
	}
	return spread(b, x, w.axis, offset, w.length, 1)
}

// spread puts x's elements step apart from offset, in an axis of the given length.
func spread(b *rewrite.Builder, x *ir.Value, axis, offset, length, step int) *ir.Value {
	if x.Shape[axis] == length {
		return x
	}
	return b.PadAxis(x, axis, offset, length-offset-(x.Shape[axis]-1)*step-1, step)
}
