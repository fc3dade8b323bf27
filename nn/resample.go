package nn

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
)

// An Interpolation is a way to find values between a tensor's elements.
type Interpolation int

// The interpolations.
const (
	Nearest      Interpolation = iota // the element at or before the place
	NearestExact                      // the element whose centre is nearest
	Bilinear                          // linear along each spatial axis, however many there are
)

// Interpolate resizes the spatial axes of x [batch, channels, spatial...]. It
// needs [Size] or [ScaleFactor], and Bilinear takes [AlignCorners].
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
		repeats := make([]int, spatial)
		for i := spatial - 1; i >= 0; i-- { // the last axis, the dearest to gather along, while the tensor is small
			r := resampling{axis: 2 + i, from: t.Dim(2 + i), to: sizes[i], alignCorners: c.alignCorners}
			r.step = float64(r.from) / float64(r.to)
			if len(c.size) == 0 {
				r.to, r.step = int(float64(r.from)*factors[i]), 1/factors[i]
			}
			if r.from < 1 || r.to < 1 || r.to > math.MaxInt32 {
				return t.Graph().Errorf("Interpolate cannot resize axis %d of %v to %d elements", r.axis, t, r.to)
			}
			if mode == Bilinear {
				t, repeats[i] = r.linear(t), 1
			} else {
				t, repeats[i] = r.nearest(t, mode == NearestExact)
			}
		}
		return repeatEach(t, repeats)
	})
}

// A resampling resizes one axis.
type resampling struct {
	axis, from, to int
	step           float64 // how many old elements one new one spans
	alignCorners   bool
}

// repeatEach repeats each element along the spatial axes. As one broadcast, its gradient is one sum.
func repeatEach(x builder.Tensor, repeats []int) builder.Tensor {
	shape := x.Shape()
	for i, n := range slices.Backward(repeats) {
		if n > 1 {
			x = x.Unsqueeze(3 + i)
		}
	}
	expanded, resized := slices.Clone(shape[:2]), slices.Clone(shape)
	for i, n := range repeats {
		if expanded = append(expanded, shape[2+i]); n > 1 {
			expanded, resized[2+i] = append(expanded, n), n*shape[2+i]
		}
	}
	if len(expanded) == len(shape) {
		return x
	}
	return x.Expand(expanded...).Reshape(resized...)
}

// nearest resizes x, or returns it with how often each element is still to be repeated.
func (r resampling) nearest(x builder.Tensor, exact bool) (builder.Tensor, int) {
	index, repeats := make([]int32, r.to), r.to%r.from == 0
	for i := range index {
		place := float32(i) // PyTorch rounds these places to float32
		if exact {
			place += 0.5
		}
		index[i] = int32(min(int(place*float32(r.step)), r.from-1))
		repeats = repeats && int(index[i]) == i/(r.to/r.from)
	}
	if repeats {
		return x, r.to / r.from
	}
	return x.IndexSelect(r.axis, x.Graph().Const(index, r.to)), 1
}

func (r resampling) linear(x builder.Tensor) builder.Tensor {
	if r.to == r.from {
		return x
	}
	below, above, weight := make([]int32, r.to), make([]int32, r.to), make([]float64, r.to)
	for i := range weight {
		place := max((float64(i)+0.5)*r.step-0.5, 0)
		if r.alignCorners {
			place = float64(i*(r.from-1)) / float64(max(r.to-1, 1))
		}
		below[i] = int32(min(int(place), r.from-1))
		above[i], weight[i] = min(below[i]+1, int32(r.from-1)), place-float64(below[i])
	}
	g := x.Graph()
	pick := func(index []int32) builder.Tensor { return x.IndexSelect(r.axis, g.Const(index, r.to)) }
	w := along(g.Const(weight, r.to).To(x.DType()), x, r.axis)
	return pick(below).Mul(w.Neg().Add(1)).Add(pick(above).Mul(w))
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
