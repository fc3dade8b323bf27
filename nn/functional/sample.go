package functional

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// This file reads images at places that are known only at run time. Both tensors
// of a [Tap] are floats here, of the shape [batch, samples].

// LinearTaps returns the two elements around each place.
func LinearTaps(place tensor) []Tap {
	below := place.Floor()
	past := place.Sub(below)
	return []Tap{{below, past.Neg().Add(1)}, {below.Add(1), past}}
}

// cubicTaps returns the four elements around each place, with the weights of Keys' cubic convolution.
func cubicTaps(place tensor) []Tap {
	const a = -0.75
	near := func(d tensor) tensor { return d.Mul(a + 2).Sub(a + 3).Mul(d.Square()).Add(1) }
	far := func(d tensor) tensor { return d.Sub(5).Mul(d).Add(8).Mul(d).Sub(4).Mul(a) }
	below := place.Floor()
	past := place.Sub(below)
	rest := past.Neg().Add(1)
	return []Tap{{below.Sub(1), far(past.Add(1))}, {below, near(past)}, {below.Add(1), near(rest)}, {below.Add(2), far(rest.Add(1))}}
}

// A corner is one tap along each of some axes.
type corner struct {
	index           tensor // into those axes, flattened
	weight, outside tensor
}

// Sample returns [batch, channels, samples] of x [batch, channels, spatial...],
// given the taps along each spatial axis. One outside the axis reads 0.
func Sample(x tensor, axes [][]Tap) tensor {
	var corners []corner
	for i, taps := range axes {
		size := x.Dim(2 + i)
		var next []corner
		for _, t := range taps {
			outside := t.Index.Lt(0).Or(t.Index.Ge(size))
			index := builder.Where(t.Index.Gt(0), t.Index, 0).ClampMax(size - 1).To(ir.I32) // a NaN becomes 0
			weight := builder.Where(outside, 0, t.Weight)                                   // which is NaN at an infinite place
			if i == 0 {
				next = append(next, corner{index, weight, outside})
			}
			for _, c := range corners {
				next = append(next, corner{c.index.Mul(size).Add(index), c.weight.Mul(weight), c.outside.Or(outside)})
			}
		}
		corners = next
	}
	pixels := x.Flatten(2)
	term := func(c corner) tensor {
		read := pixels.Gather(2, c.index.Unsqueeze(1).Expand(-1, x.Dim(1), -1))
		return builder.Where(c.outside.Unsqueeze(1), 0, read).Mul(c.weight.Unsqueeze(1))
	}
	sum := term(corners[0])
	for _, c := range corners[1:] {
		sum = sum.Add(term(c))
	}
	return sum
}

// A Kernel says which elements around a place are read.
type Kernel int

// The kernels.
const (
	NearestKernel Kernel = iota
	LinearKernel
	CubicKernel
)

// A Padding says what lies outside an image.
type Padding int

// The paddings.
const (
	Zeros Padding = iota
	Border
	Reflection
)

// A Sampler reads an image at coordinates that run from -1 to 1 across it.
type Sampler struct {
	Kernel       Kernel
	Padding      Padding
	AlignCorners bool // whether -1 and 1 are the centres of the outermost elements, and not their edges
}

// Grid returns [batch, channels, out...] of x [batch, channels, spatial...], read at
// grid [batch, out..., coordinates]. The first coordinate is for x's last axis.
func (s Sampler) Grid(x, grid tensor) tensor {
	axes := make([][]Tap, x.Rank()-2)
	for i := range axes {
		axes[i] = s.taps(grid.Index(-1, len(axes)-1-i).Flatten(1), x.Dim(2+i))
	}
	return Sample(x, axes).Unflatten(2, grid.Shape()[1:grid.Rank()-1]...)
}

// taps returns the taps along an axis of n elements.
func (s Sampler) taps(coordinate tensor, n int) []Tap {
	low, length := -0.5, float64(n)
	if s.AlignCorners {
		low, length = 0, float64(n-1)
	}
	confine := func(place tensor) tensor {
		if s.Padding == Zeros {
			return place
		}
		if s.Padding == Reflection && length > 0 {
			place = place.Sub(low).Remainder(2 * length).Sub(length).Abs().Neg().Add(length + low)
		}
		// A Clamp would pass the gradient at its bounds, and PyTorch does not here.
		return builder.Where(place.Le(0), 0, builder.Where(place.Ge(n-1), n-1, place))
	}
	place := coordinate.Add(1).Mul(length / 2).Add(low)
	switch s.Kernel {
	case NearestKernel:
		return []Tap{{confine(place).Round(), place.FullLike(1)}}
	case LinearKernel:
		return LinearTaps(confine(place))
	}
	taps := cubicTaps(place)
	for i := range taps {
		taps[i].Index = confine(taps[i].Index).Round()
	}
	return taps
}

// AffineGrid returns a grid for [Sampler.Grid]: theta [batch, n, n+1] applied to each
// point of a lattice. axes has the lattice's coordinates along each of n spatial axes.
func AffineGrid(theta tensor, axes []tensor) tensor {
	sizes := make([]int, len(axes))
	for i, places := range axes {
		sizes[i] = places.Dim(0)
	}
	var coordinates []tensor
	for i, places := range slices.Backward(axes) {
		shape := slices.Repeat([]int{1}, len(axes))
		shape[i] = sizes[i]
		coordinates = append(coordinates, places.Reshape(shape...).Expand(sizes...))
	}
	points := builder.Stack(-1, append(coordinates, coordinates[0].FullLike(1))...).Flatten(0, -2)
	var grid tensor
	theta.Graph().WithoutAutocast(func() { grid = points.MatMul(theta.T()) })
	return grid.Unflatten(1, sizes...)
}
