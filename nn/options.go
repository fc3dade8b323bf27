package nn

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/option"
)

// An Option changes a layer or a function from PyTorch's default. Giving one to
// something that does not take it is an error.
type Option func(*config) (name string)

type config struct {
	noBias               bool
	weightInit, biasInit *builder.Init
	tied                 *builder.Variable
	paddingIndex         *int

	stride, padding, dilation, outputPadding []int
	groups                                   int
	same, ceil, excludePadding               bool

	size         []int
	scaleFactor  []float64
	alignCorners bool

	eps, momentum, p float64
	affine           bool

	layers                    int
	bidirectional, batchFirst bool
	dropRate                  float64

	causal, normFirst, interleaved bool
	mask, keyPadding               builder.Value
	scale                          *float64
	rotary                         float64
	activation                     Func
}

// with returns c changed by the options of the function what.
func (c config) with(g *builder.Graph, what string, opts []Option, accepted ...string) config {
	option.Apply(g, what, &c, opts, accepted...)
	return c
}

// NoBias leaves out a layer's bias.
func NoBias() Option { return func(c *config) string { c.noBias = true; return "NoBias" } }

// WeightInit sets the first value of a layer's weight.
func WeightInit(init builder.Init) Option {
	return func(c *config) string { c.weightInit = &init; return "WeightInit" }
}

// BiasInit sets the first value of a layer's bias.
func BiasInit(init builder.Init) Option {
	return func(c *config) string { c.biasInit = &init; return "BiasInit" }
}

// Tied makes a layer use another's weight instead of declaring its own.
func Tied(weight *builder.Variable) Option {
	return func(c *config) string { c.tied = weight; return "Tied" }
}

// PaddingIndex names a row of an embedding that gets no gradient and, unless its
// first values are given, starts as zeros. A negative index counts from the end.
func PaddingIndex(row int) Option {
	return func(c *config) string { c.paddingIndex = &row; return "PaddingIndex" }
}

// Stride sets how far a window moves: one size for all spatial axes, or one for each.
func Stride(sizes ...int) Option {
	return func(c *config) string { c.stride = slices.Clone(sizes); return "Stride" }
}

// Padding adds elements at both ends of the spatial axes.
func Padding(sizes ...int) Option {
	return func(c *config) string { c.padding = slices.Clone(sizes); return "Padding" }
}

// SamePadding pads a convolution of stride 1 so that it keeps its input's size.
func SamePadding() Option { return func(c *config) string { c.same = true; return "SamePadding" } }

// Dilation sets the distance between a window's elements.
func Dilation(sizes ...int) Option {
	return func(c *config) string { c.dilation = slices.Clone(sizes); return "Dilation" }
}

// OutputPadding lengthens the result of a transposed convolution.
func OutputPadding(sizes ...int) Option {
	return func(c *config) string { c.outputPadding = slices.Clone(sizes); return "OutputPadding" }
}

// Groups splits a convolution's channels into n groups that do not mix.
func Groups(n int) Option { return func(c *config) string { c.groups = n; return "Groups" } }

// CeilMode keeps a last pooling window that hangs over the edge.
func CeilMode() Option { return func(c *config) string { c.ceil = true; return "CeilMode" } }

// ExcludePadding leaves the padding out of an average pool's counts.
func ExcludePadding() Option {
	return func(c *config) string { c.excludePadding = true; return "ExcludePadding" }
}

// Size sets the spatial sizes of an interpolation's result.
func Size(sizes ...int) Option {
	return func(c *config) string { c.size = slices.Clone(sizes); return "Size" }
}

// ScaleFactor sets by how much an interpolation multiplies the spatial sizes.
func ScaleFactor(factors ...float64) Option {
	return func(c *config) string { c.scaleFactor = slices.Clone(factors); return "ScaleFactor" }
}

// AlignCorners makes a linear interpolation keep the corner elements' values.
func AlignCorners() Option {
	return func(c *config) string { c.alignCorners = true; return "AlignCorners" }
}

// Eps sets the small number that keeps a norm or a distance away from zero.
func Eps(eps float64) Option { return func(c *config) string { c.eps = eps; return "Eps" } }

// P chooses the p-norm. The default is 2.
func P(p float64) Option { return func(c *config) string { c.p = p; return "P" } }

// Momentum sets the share that a batch has in batch norm's running statistics.
func Momentum(m float64) Option { return func(c *config) string { c.momentum = m; return "Momentum" } }

// Affine says whether a norm learns a weight and a bias.
func Affine(on bool) Option { return func(c *config) string { c.affine = on; return "Affine" } }

// Layers stacks n recurrent layers.
func Layers(n int) Option { return func(c *config) string { c.layers = n; return "Layers" } }

// Bidirectional adds to each recurrent layer one that reads the sequence backwards.
func Bidirectional() Option {
	return func(c *config) string { c.bidirectional = true; return "Bidirectional" }
}

// BatchFirst makes sequences [batch, time, width] instead of [time, batch, width].
func BatchFirst() Option { return func(c *config) string { c.batchFirst = true; return "BatchFirst" } }

// DropRate sets the probability of a layer's dropout.
func DropRate(p float64) Option { return func(c *config) string { c.dropRate = p; return "DropRate" } }

// Causal lets query i attend only to the keys up to i.
func Causal() Option { return func(c *config) string { c.causal = true; return "Causal" } }

// Mask says which keys each query attends to. It broadcasts to [batch, heads,
// queries, keys]. A bool mask is true where attention is allowed; a float mask
// is added to the scores.
func Mask(mask builder.Value) Option { return func(c *config) string { c.mask = mask; return "Mask" } }

// KeyPadding hides the keys where padding, a bool [batch, keys], is true.
func KeyPadding(padding builder.Value) Option {
	return func(c *config) string { c.keyPadding = padding; return "KeyPadding" }
}

// Scale multiplies attention's scores by s instead of by 1/sqrt(width).
func Scale(s float64) Option { return func(c *config) string { c.scale = &s; return "Scale" } }

// RotaryBase gives attention rotary positions with this base, usually 10000.
func RotaryBase(base float64) Option {
	return func(c *config) string { c.rotary = base; return "RotaryBase" }
}

// Interleaved makes rotary positions pair neighbours instead of the two halves.
func Interleaved() Option {
	return func(c *config) string { c.interleaved = true; return "Interleaved" }
}

// NormFirst puts a transformer layer's norms before its two parts, not after.
func NormFirst() Option { return func(c *config) string { c.normFirst = true; return "NormFirst" } }

// Activation replaces a transformer layer's ReLU.
func Activation(f Func) Option {
	return func(c *config) string { c.activation = f; return "Activation" }
}
