package nn

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn/functional"
)

var gridKernels = map[Interpolation]functional.Kernel{
	Nearest:  functional.NearestKernel,
	Bilinear: functional.LinearKernel,
	Bicubic:  functional.CubicKernel,
}

// GridSample reads x [batch, channels, spatial...] at the places in grid [batch, out..., n], and returns
// [batch, channels, out...]. There may be 1 to 3 spatial axes, and n is their number. A place's first
// coordinate is for the last axis, and -1 and 1 are the ends of an axis.
//
// The mode is Bilinear, Bicubic or Nearest, which here rounds each place. It takes [AlignCorners],
// and [BorderPadding] or [ReflectionPadding]. Without those, zeros lie outside x.
func GridSample(x, grid builder.Value, mode Interpolation, opts ...Option) builder.Tensor {
	return op(nil, "GridSample", x, func(t builder.Tensor) builder.Tensor {
		g, places, spatial := t.Graph(), builder.TensorOf(grid), t.Rank()-2
		c := config{}.with(g, "GridSample", opts, "AlignCorners", "BorderPadding", "ReflectionPadding")
		kernel, known := gridKernels[mode]
		switch {
		case !known:
			return g.Errorf("GridSample's mode must be Nearest, Bilinear or Bicubic")
		case spatial < 1 || spatial > 3 || slices.Contains(t.Shape()[2:], 0):
			return g.Errorf("GridSample takes [batch, channels, spatial...] with 1 to 3 spatial axes, none empty, not %v", t)
		case places.Rank() != t.Rank() || places.Dim(0) != t.Dim(0) || places.Dim(-1) != spatial:
			return g.Errorf("GridSample: the grid for %v must be [%d, out..., %d] with as many axes, not %v", t, t.Dim(0), spatial, places)
		case !t.DType().IsFloat() || places.DType().Widened() != t.DType().Widened():
			return g.Errorf("GridSample takes floats of one type, not %v and %v", t, places)
		}
		s := functional.Sampler{Kernel: kernel, Padding: c.outside, AlignCorners: c.alignCorners}
		return s.Grid(widened(t), widened(places)).To(t.DType())
	}, grid)
}

// AffineGrid returns the grid with which [GridSample] moves each image by its own matrix in
// theta [batch, n, n+1], into a result of the given shape, [batch, channels, spatial...].
// Give [AlignCorners] to both functions, or to neither.
func AffineGrid(theta builder.Value, shape []int, opts ...Option) builder.Tensor {
	return op(nil, "AffineGrid", theta, func(t builder.Tensor) builder.Tensor {
		g, spatial := t.Graph(), len(shape)-2
		c := config{}.with(g, "AffineGrid", opts, "AlignCorners")
		if spatial < 1 || slices.Min(shape) < 0 {
			return g.Errorf("AffineGrid takes the shape [batch, channels, spatial...], not %v", shape)
		}
		if want := []int{shape[0], spatial, spatial + 1}; !t.DType().IsFloat() || !slices.Equal(t.Shape(), want) {
			return g.Errorf("AffineGrid: for the shape %v, theta must be floats of the shape %v, not %v", shape, want, t)
		}
		wide := widened(t)
		axes := make([]builder.Tensor, spatial)
		for i, n := range shape[2:] {
			length := n
			if c.alignCorners {
				length = n - 1
			}
			axes[i] = g.Arange(wide.DType(), n).Mul(2).Sub(n - 1).Div(max(length, 1))
		}
		return functional.AffineGrid(wide, axes).To(t.DType())
	})
}
