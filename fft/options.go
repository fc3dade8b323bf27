package fft

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/option"
)

// An Option adjusts a function of this package. One that does not apply to it is an error.
// The zero Option changes nothing.
type Option struct {
	name string
	set  func(*config)
}

type config struct {
	axes, sizes []int
	norm        Normalization
	bins        *int

	hop, length *int
	window      builder.Value
	uncentered  bool
	zeroPadded  bool

	symmetric bool

	band   *[2]float64
	slaney bool
}

func configure(g *builder.Graph, name string, opts []Option, accepted ...string) config {
	var c config
	option.Apply(g, name, &c, opts, func(o Option) (string, func(*config)) { return o.name, o.set }, accepted...)
	if c.norm > Ortho {
		g.Errorf("%s: Norm takes Backward, Forward or Ortho, not %d", name, c.norm)
	}
	return c
}

// Axes chooses the axes of a transform, which may be any number. It is PyTorch's dim.
func Axes(axis int, more ...int) Option {
	return Option{"Axes", func(c *config) { c.axes = slices.Concat([]int{axis}, more) }}
}

// Size gives the signal's length along each of a transform's axes. The operand is cut, or
// padded with zeros, to suit it. It is PyTorch's n or s.
func Size(n int, more ...int) Option {
	return Option{"Size", func(c *config) { c.sizes = slices.Concat([]int{n}, more) }}
}

// Bins makes [RFFT] or [RFFT2] return only the first n bins of the axis that it halves.
// A few bins take less time than a whole transform that is then sliced.
func Bins(n int) Option { return Option{"Bins", func(c *config) { c.bins = &n }} }

// Norm chooses the normalization. The default is [Backward].
func Norm(norm Normalization) Option { return Option{"Norm", func(c *config) { c.norm = norm }} }

// Hop sets how many samples lie between the starts of two frames. The default is a quarter of a frame.
func Hop(samples int) Option { return Option{"Hop", func(c *config) { c.hop = &samples }} }

// Window multiplies each frame by the vector w. One that is shorter than a frame lies in its middle.
func Window(w builder.Value) Option {
	return Option{"Window", func(c *config) { c.window = builder.TensorOf(w) }}
}

// Uncentered makes frame t start at sample t·hop, with no padding. It is PyTorch's center=False.
func Uncentered() Option { return Option{"Uncentered", func(c *config) { c.uncentered = true }} }

// ZeroPadded makes [STFT] continue the signal with zeros, and not with its reflection.
func ZeroPadded() Option { return Option{"ZeroPadded", func(c *config) { c.zeroPadded = true }} }

// Length gives the number of samples that [ISTFT] returns.
func Length(samples int) Option { return Option{"Length", func(c *config) { c.length = &samples }} }

// Symmetric makes a window end as it starts, for designing filters. It is PyTorch's periodic=False.
func Symmetric() Option { return Option{"Symmetric", func(c *config) { c.symmetric = true }} }

// Band sets the frequencies, in hertz, that [MelFilters] covers. The default is from 0 to half the sample rate.
func Band(lo, hi float64) Option {
	return Option{"Band", func(c *config) { c.band = &[2]float64{lo, hi} }}
}

// Slaney gives [MelFilters] Slaney's scale and filters of equal area, which librosa and Whisper use.
func Slaney() Option { return Option{"Slaney", func(c *config) { c.slaney = true }} }
