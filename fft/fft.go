// Package fft has the Fourier transforms of torch.fft, the short-time transform, windows and mel filters.
//
// A complex number is a last axis of size 2, which holds its real and imaginary parts, as in
// torch.view_as_real. Axes are counted without that one: axis -1 of a complex [batch, n, 2] has size n.
//
// A transform of any length, prime or not, takes n·log(n) time. It is made of ordinary ops,
// so it has gradients of any order, and can be generated and exported.
package fft

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
)

// FFT returns the discrete Fourier transform of the complex x, along its last axis.
// Like all the transforms, it takes the options [Axes], [Size] and [Norm].
func FFT(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "FFT", direction: forward, axes: 1}.apply(x, opts)
}

// IFFT is the inverse of [FFT].
func IFFT(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "IFFT", direction: inverse, axes: 1}.apply(x, opts)
}

// RFFT returns the first n/2+1 bins of the transform of the real x. The others are their
// complex conjugates. Of several axes, only the last is halved. It also takes [Bins].
func RFFT(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "RFFT", direction: forward, axes: 1, real: true}.apply(x, opts)
}

// IRFFT is the inverse of [RFFT]. Its result is real, and has 2·(bins-1) elements along the
// last of its axes, unless [Size] says otherwise. So an odd length must be given.
// Bins that x lacks count as zeros, and a few bins take less time than all.
func IRFFT(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "IRFFT", direction: inverse, axes: 1, real: true}.apply(x, opts)
}

// FFT2 is [FFT] along the last two axes.
func FFT2(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "FFT2", direction: forward, axes: 2}.apply(x, opts)
}

// IFFT2 is [IFFT] along the last two axes.
func IFFT2(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "IFFT2", direction: inverse, axes: 2}.apply(x, opts)
}

// RFFT2 is [RFFT] along the last two axes.
func RFFT2(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "RFFT2", direction: forward, axes: 2, real: true}.apply(x, opts)
}

// IRFFT2 is [IRFFT] along the last two axes.
func IRFFT2(x builder.Value, opts ...Option) builder.Tensor {
	return kind{name: "IRFFT2", direction: inverse, axes: 2, real: true}.apply(x, opts)
}

// A kind is one of the transforms.
type kind struct {
	name string
	direction
	axes int  // how many it takes by default
	real bool // whether the signal is: the operand of a forward transform, or the result of an inverse
}

// op runs body as the op called name, unless an operand is poisoned.
func op(name string, body func() builder.Tensor, operands ...builder.Value) builder.Tensor {
	var anyScope *builder.Graph
	return anyScope.Op(name, body, operands...)
}

func (k kind) apply(v builder.Value, opts []Option) builder.Tensor {
	x := builder.TensorOf(v)
	return op(k.name, func() builder.Tensor {
		g := x.Graph()
		fromReal, toReal := k.real && k.direction == forward, k.real && k.direction == inverse
		accepted := []string{"Axes", "Size", "Norm"}
		if fromReal {
			accepted = append(accepted, "Bins")
		}
		c := configure(g, k.name, opts, accepted...)
		rank := x.Rank()
		if fromReal {
			x = floats(k.name, x)
		} else {
			x = complexes(k.name, x)
			rank--
		}
		if !x.Valid() {
			return x
		}

		axes := c.axes
		if axes == nil {
			for axis := -max(k.axes, len(c.sizes)); axis < 0; axis++ {
				axes = append(axes, axis)
			}
		}
		if c.sizes != nil && len(c.sizes) != len(axes) {
			return g.Errorf("%s: Size must give a length for each of the axes %v, not %v", k.name, axes, c.sizes)
		}
		var steps []step
		for i, axis := range axes {
			if axis < -rank || axis >= rank {
				return g.Errorf("%s: %v has no axis %d; the parts of a complex number do not count as an axis", k.name, x, axis)
			}
			s := step{axis: (axis + rank) % rank, real: k.real && i == len(axes)-1}
			if slices.ContainsFunc(steps, func(other step) bool { return other.axis == s.axis }) {
				return g.Errorf("%s: axis %d of %v is given twice", k.name, s.axis, x)
			}
			switch {
			case c.sizes != nil:
				s.n = c.sizes[i]
			case s.real && toReal:
				s.n = 2 * (x.Dim(s.axis) - 1)
			default:
				s.n = x.Dim(s.axis)
			}
			if s.n < 1 {
				return g.Errorf("%s: the length along axis %d of %v must be positive, not %d", k.name, s.axis, x, s.n)
			}
			s.bins = s.n/2 + 1
			if s.real && fromReal && c.bins != nil {
				if *c.bins < 0 || *c.bins > s.bins {
					return g.Errorf("%s: %d samples have %d bins, so Bins cannot be %d", k.name, s.n, s.bins, *c.bins)
				}
				s.bins = *c.bins
			}
			steps = append(steps, s)
		}
		if fromReal {
			slices.Reverse(steps)
		}
		return precisely(x, func(x builder.Tensor) builder.Tensor {
			for _, s := range steps {
				x = s.apply(plan{g.WithType(x.DType()), k.direction, c.norm.scale(k.direction, s.n)}, x)
			}
			return x
		})
	}, x)
}

// precisely returns f(x), computed in F32 at least, even under mixed precision.
// A narrower type would round at every stage.
func precisely(x builder.Tensor, f func(builder.Tensor) builder.Tensor) (y builder.Tensor) {
	x.Graph().WithoutAutocast(func() { y = f(x.To(x.DType().Widened())) })
	return y.To(x.DType())
}

// A step is a transform of the length n along one axis.
type step struct {
	axis, n int
	real    bool
	bins    int // how many a real transform keeps
}

func (s step) apply(p plan, x builder.Tensor) builder.Tensor {
	fromReal, toReal := s.real && p.direction == forward, s.real && p.direction == inverse
	if fromReal {
		x = x.Unsqueeze(-1)
	}
	size := s.n
	if toReal {
		size = min(x.Dim(s.axis), s.bins)
	}
	// The algorithms take the planar form: [batch, parts, size].
	x = x.MoveAxis(s.axis, -1)
	if size != x.Dim(-1) {
		x = x.Pad(0, 0, size-x.Dim(-1))
	}
	if !x.Valid() {
		return x
	}
	batch := x.Shape()[:x.Rank()-2]
	x = x.Reshape(elements(batch), x.Dim(-2), size)
	switch {
	case toReal:
		return p.toReal(x, s.n).Reshape(append(batch, s.n)...).MoveAxis(-1, s.axis)
	case fromReal:
		x = p.fromReal(x.Squeeze(1), s.bins)
	default:
		x = p.transform(x)
	}
	return x.Reshape(append(batch, 2, x.Dim(-1))...).MoveAxis(-1, s.axis)
}

// A Normalization says which of a transform and its inverse is divided by the length.
type Normalization uint8

// The normalizations, with PyTorch's names.
const (
	Backward Normalization = iota // the inverse
	Forward                       // the forward transform
	Ortho                         // both, by the root of the length
)

func (norm Normalization) scale(d direction, n int) float64 {
	switch {
	case norm == Ortho:
		return 1 / math.Sqrt(float64(n))
	case (norm == Forward) == (d == forward):
		return 1 / float64(n)
	}
	return 1
}

// Shift moves the zero frequency to the middle of the given axes of x. It takes x for a real tensor,
// so for a complex one, count the axis of the parts too: Shift(z, -2).
func Shift(x builder.Value, axis int, more ...int) builder.Tensor {
	return roll("Shift", builder.TensorOf(x), +1, append([]int{axis}, more...))
}

// IShift undoes [Shift].
func IShift(x builder.Value, axis int, more ...int) builder.Tensor {
	return roll("IShift", builder.TensorOf(x), -1, append([]int{axis}, more...))
}

func roll(name string, x builder.Tensor, sign int, axes []int) builder.Tensor {
	return op(name, func() builder.Tensor {
		for _, axis := range axes {
			x = x.Roll(sign*(x.Dim(axis)/2), axis)
		}
		return x
	}, x)
}

// Freq returns the frequency of each bin of an [FFT] of n samples that are spacing apart, in the scope's type.
func Freq(g *builder.Graph, n int, spacing float64) builder.Tensor {
	return g.Op("Freq", func() builder.Tensor {
		k := g.Arange(g.DType(), n)
		return builder.Where(k.Lt((n+1)/2), k, k.Sub(n)).Div(float64(n) * spacing)
	})
}

// RFreq is [Freq] for the n/2+1 bins of an [RFFT].
func RFreq(g *builder.Graph, n int, spacing float64) builder.Tensor {
	return g.Op("RFreq", func() builder.Tensor {
		if n < 1 {
			return g.Errorf("RFreq: the length must be positive, not %d", n)
		}
		return g.Arange(g.DType(), n/2+1).Div(float64(n) * spacing)
	})
}
