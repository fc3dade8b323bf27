package nn

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

// An Interpolation is a way to find values between a tensor's elements.
type Interpolation int

// The interpolations.
const (
	Nearest      Interpolation = iota // the element at or before the place
	NearestExact                      // the element whose centre is nearest
	Bilinear                          // linear along each spatial axis, however many there are
	Bicubic                           // cubic along each spatial axis; only for [GridSample]
)

// Interpolate resizes the spatial axes of x [batch, channels, spatial...]. It
// needs [Size] or [ScaleFactor], and Bilinear takes [AlignCorners].
//
// It takes the elements that PyTorch takes on a CPU. So in an image whose new height
// and width add up to at most 128, Nearest ignores the factor of an axis that keeps
// or doubles its size.
func Interpolate(x builder.Value, mode Interpolation, opts ...Option) builder.Tensor {
	return op(nil, "Interpolate", x, func(t builder.Tensor) builder.Tensor {
		g, spatial := t.Graph(), t.Rank()-2
		c := config{}.with(g, "Interpolate", opts, "Size", "ScaleFactor", "AlignCorners")
		switch {
		case spatial < 1:
			return t.Graph().Errorf("Interpolate takes [batch, channels, spatial...], not %v", t)
		case (len(c.size) == 0) == (len(c.scaleFactor) == 0):
			return t.Graph().Errorf("Interpolate needs either Size or ScaleFactor")
		case mode < Nearest || mode > Bilinear || c.alignCorners && mode != Bilinear:
			return t.Graph().Errorf("Interpolate's mode must be Nearest, NearestExact or Bilinear, and Bilinear for AlignCorners")
		}
		sizes, factors := perAxis(g, "size", c.size, spatial, 0), perAxis(g, "scale factor", c.scaleFactor, spatial, 0)
		axes, shape := make([]resampling, spatial), t.Shape()
		for i := range axes {
			r := resampling{axis: 2 + i, from: t.Dim(2 + i), to: sizes[i], alignCorners: c.alignCorners}
			r.step = float64(r.from) / float64(r.to)
			if len(c.size) == 0 {
				r.to, r.step = int(float64(r.from)*factors[i]), 1/factors[i]
			}
			if r.from < 1 || r.to < 1 || r.to > math.MaxInt32 {
				return t.Graph().Errorf("Interpolate cannot resize axis %d of %v to %d elements", r.axis, t, r.to)
			}
			axes[i] = r
			shape[r.axis] = r.to
		}
		if mode == Bilinear {
			for _, r := range slices.Backward(axes) { // the last axis, the dearest to gather along, while the tensor is small
				t = r.linear(t)
			}
			return t
		}
		sources := make([][]int32, t.Rank())
		for _, r := range axes {
			sources[r.axis] = r.nearest(mode, t.DType(), functional.IsSmallImage(shape))
		}
		return functional.Nearest(t, sources)
	})
}

// A resampling resizes one axis.
type resampling struct {
	axis, from, to int
	step           float64 // how many old elements one new one spans
	alignCorners   bool
}

// nearest returns the old element that each new one copies. Where a place is a whole
// number, rounding decides that, so each step rounds as PyTorch's does.
func (r resampling) nearest(mode Interpolation, t ir.DType, smallImage bool) []int32 {
	step, centre := r.step, 0.0
	if mode == NearestExact {
		centre = 0.5
	} else if smallImage && functional.KeepsOrDoubles(r.from, r.to) {
		step = float64(r.from) / float64(r.to)
	}
	if smallImage || t != ir.F64 {
		step = float64(float32(step))
	}
	index := make([]int32, r.to)
	for i := range index {
		place := (float64(i) + centre) * step
		if !smallImage && t != ir.F64 { // it measures from the first centre, and adds that back
			place = float64(float32(place-centre)) + centre
		}
		index[i] = int32(min(float64(float32(place)), float64(r.from-1)))
	}
	return index
}

func (r resampling) linear(x builder.Tensor) builder.Tensor {
	if r.to == r.from {
		return x
	}
	below, above, weight := make([]int32, r.to), make([]int32, r.to), make([]float64, r.to)
	for i := range weight {
		place := max((float64(i)+0.5)*r.step-0.5, 0)
		if r.alignCorners {
			place = float64(i) * float64(r.from-1) / float64(max(r.to-1, 1))
		}
		below[i] = int32(min(int(place), r.from-1))
		above[i], weight[i] = min(below[i]+1, int32(r.from-1)), place-float64(below[i])
	}
	g := x.Graph()
	w := g.Const(weight, r.to).To(x.DType())
	return functional.Filter(x, r.axis,
		functional.Tap{Index: g.Const(below, r.to), Weight: w.Neg().Add(1)},
		functional.Tap{Index: g.Const(above, r.to), Weight: w})
}

// PixelShuffle turns [..., c·r·r, h, w] into [..., c, h·r, w·r].
func PixelShuffle(x builder.Value, r int) builder.Tensor {
	return op(nil, "PixelShuffle", x, func(t builder.Tensor) builder.Tensor {
		if t.Rank() < 3 || r < 1 || t.Dim(-3)%r != 0 || t.Dim(-3)/r%r != 0 {
			return t.Graph().Errorf("PixelShuffle by %d takes [..., channels, height, width] with channels in groups of %d, not %v", r, r*r, t)
		}
		batch, c, h, w := t.Shape()[:t.Rank()-3], t.Dim(-3)/r/r, t.Dim(-2), t.Dim(-1)
		return t.Reshape(product(batch)*c, r, r, h, w).Permute(0, 3, 1, 4, 2).Reshape(append(batch, c, h*r, w*r)...)
	})
}
