package nn

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/option"
	"github.com/gradc/gradc/nn/functional"
)

// An Option changes a layer or a function from PyTorch's default. Giving one to
// something that does not take it is an error. The zero Option changes nothing.
type Option struct {
	name string
	set  func(*config)
}

func (o Option) parts() (string, func(*config)) { return o.name, o.set }

type config struct {
	noBias, transposed   bool
	weightInit, biasInit *builder.Init
	tied                 *builder.Variable
	paddingIndex         *int

	stride, padding, dilation, outputPadding []int
	groups                                   int
	same, ceil, excludePadding               bool

	size         []int
	scaleFactor  []float64
	alignCorners bool
	outside      functional.Padding

	eps, momentum, p float64
	affine           bool
	noRunningStats   bool

	layers                    int
	bidirectional, batchFirst bool
	lengths                   builder.Value
	dropRate                  float64
	dropout                   *Dropout

	causal, normFirst, interleaved bool
	mask, keyPadding               builder.Value
	memoryMask, memoryPadding      builder.Value
	cache                          *KVCache
	start                          builder.Value
	window                         *int
	scale                          *float64
	rotary                         float64
	rates                          []float64
	activation                     Func
}

// with returns c changed by the options of the function what.
func (c config) with(g *builder.Graph, what string, opts []Option, accepted ...string) config {
	option.Apply(g, what, &c, opts, Option.parts, accepted...)
	return c
}

// NoBias leaves out a layer's bias.
func NoBias() Option { return Option{"NoBias", func(c *config) { c.noBias = true }} }

// WeightInit sets the first value of a layer's weight.
func WeightInit(init builder.Init) Option {
	return Option{"WeightInit", func(c *config) { c.weightInit = &init }}
}

// BiasInit sets the first value of a layer's bias.
func BiasInit(init builder.Init) Option {
	return Option{"BiasInit", func(c *config) { c.biasInit = &init }}
}

// Tied makes a layer use another's weight instead of declaring its own.
func Tied(weight *builder.Variable) Option {
	return Option{"Tied", func(c *config) { c.tied = weight }}
}

// Transposed stores a linear layer's weight as [in, out], as GPT-2's checkpoints do.
func Transposed() Option { return Option{"Transposed", func(c *config) { c.transposed = true }} }

// PaddingIndex names a row of an embedding that gets no gradient and, unless its
// first values are given, starts as zeros. A negative index counts from the end.
func PaddingIndex(row int) Option {
	return Option{"PaddingIndex", func(c *config) { c.paddingIndex = &row }}
}

// Stride sets how far a window moves: one size for all spatial axes, or one for each.
func Stride(sizes ...int) Option {
	return Option{"Stride", func(c *config) { c.stride = slices.Clone(sizes) }}
}

// Padding adds elements at both ends of the spatial axes.
func Padding(sizes ...int) Option {
	return Option{"Padding", func(c *config) { c.padding = slices.Clone(sizes) }}
}

// SamePadding pads a convolution of stride 1 so that it keeps its input's size.
func SamePadding() Option { return Option{"SamePadding", func(c *config) { c.same = true }} }

// Dilation sets the distance between a window's elements.
func Dilation(sizes ...int) Option {
	return Option{"Dilation", func(c *config) { c.dilation = slices.Clone(sizes) }}
}

// OutputPadding lengthens the result of a transposed convolution.
func OutputPadding(sizes ...int) Option {
	return Option{"OutputPadding", func(c *config) { c.outputPadding = slices.Clone(sizes) }}
}

// Groups splits a convolution's channels into n groups that do not mix.
func Groups(n int) Option { return Option{"Groups", func(c *config) { c.groups = n }} }

// CeilMode keeps a last pooling window that hangs over the edge.
func CeilMode() Option { return Option{"CeilMode", func(c *config) { c.ceil = true }} }

// ExcludePadding leaves the padding out of an average pool's counts.
func ExcludePadding() Option {
	return Option{"ExcludePadding", func(c *config) { c.excludePadding = true }}
}

// Size sets the spatial sizes of an interpolation's result.
func Size(sizes ...int) Option {
	return Option{"Size", func(c *config) { c.size = slices.Clone(sizes) }}
}

// ScaleFactor sets by how much an interpolation multiplies the spatial sizes.
func ScaleFactor(factors ...float64) Option {
	return Option{"ScaleFactor", func(c *config) { c.scaleFactor = slices.Clone(factors) }}
}

// AlignCorners makes a linear interpolation keep the corner elements' values. In a
// grid, it puts -1 and 1 at their centres.
func AlignCorners() Option {
	return Option{"AlignCorners", func(c *config) { c.alignCorners = true }}
}

// BorderPadding makes [GridSample] read the nearest element at a place outside the image.
func BorderPadding() Option {
	return Option{"BorderPadding", func(c *config) { c.outside = functional.Border }}
}

// ReflectionPadding makes [GridSample] mirror the image at its ends.
func ReflectionPadding() Option {
	return Option{"ReflectionPadding", func(c *config) { c.outside = functional.Reflection }}
}

// Eps sets the small number that keeps a norm or a distance away from zero.
func Eps(eps float64) Option { return Option{"Eps", func(c *config) { c.eps = eps }} }

// P chooses the p-norm. The default is 2.
func P(p float64) Option { return Option{"P", func(c *config) { c.p = p }} }

// Momentum sets the share that a batch has in batch norm's running statistics.
func Momentum(m float64) Option { return Option{"Momentum", func(c *config) { c.momentum = m }} }

// NoRunningStats makes a batch norm keep no statistics, and use the batch's own in evaluation too.
func NoRunningStats() Option {
	return Option{"NoRunningStats", func(c *config) { c.noRunningStats = true }}
}

// Affine says whether a norm learns a weight and a bias.
func Affine(on bool) Option { return Option{"Affine", func(c *config) { c.affine = on }} }

// Layers stacks n recurrent layers.
func Layers(n int) Option { return Option{"Layers", func(c *config) { c.layers = n }} }

// Bidirectional adds to each recurrent layer one that reads the sequence backwards.
func Bidirectional() Option {
	return Option{"Bidirectional", func(c *config) { c.bidirectional = true }}
}

// BatchFirst makes sequences [batch, time, width] instead of [time, batch, width].
func BatchFirst() Option { return Option{"BatchFirst", func(c *config) { c.batchFirst = true }} }

// Lengths gives a recurrent layer the length of each sequence, as integers [batch].
// What follows a sequence is not read, and its outputs there are zeros. The last
// states are those at its own end, and the reverse direction starts there.
func Lengths(lengths builder.Value) Option {
	return Option{"Lengths", func(c *config) { c.lengths = lengths }}
}

// DropRate sets the probability of a layer's dropout.
func DropRate(p float64) Option { return Option{"DropRate", func(c *config) { c.dropRate = p }} }

// DropWith makes [Attention] drop its weights with d, in place of a [DropRate]. A layer of
// your own should use it: d follows the mode of its scope, so it stops if that is frozen.
func DropWith(d *Dropout) Option { return Option{"DropWith", func(c *config) { c.dropout = d }} }

// Causal lets query i attend only to the keys up to i.
func Causal() Option { return Option{"Causal", func(c *config) { c.causal = true }} }

// Window lets a query attend only to the n latest keys, of which its own is one. It implies [Causal].
func Window(n int) Option { return Option{"Window", func(c *config) { c.window = &n }} }

// Cached continues a sequence whose first start positions are in cache. The keys and
// values are written to the cache from there on, and query i attends to the positions up
// to start+i. start is one integer, or one for each sequence of the batch. A call that
// would write outside the cache fails. A [Mask] or [KeyPadding] covers the cache's whole room.
func Cached(cache *KVCache, start builder.Value) Option {
	return Option{"Cached", func(c *config) {
		c.cache = cmp.Or(cache, &KVCache{}) // whose variables are reported as missing
		c.start = builder.TensorOf(start)
	}}
}

// Mask says which keys each query attends to. It broadcasts to [batch, heads,
// queries, keys]. A bool mask is true where attention is allowed; a float mask
// is added to the scores. So it is in PyTorch's scaled_dot_product_attention, but its
// MultiheadAttention and Transformer layers hide what is true: pass mask.Not() for those.
func Mask(mask builder.Value) Option { return Option{"Mask", func(c *config) { c.mask = mask }} }

// KeyPadding hides the keys where padding, a bool [batch, keys], is true.
func KeyPadding(padding builder.Value) Option {
	return Option{"KeyPadding", func(c *config) { c.keyPadding = padding }}
}

// MemoryMask is [Mask] for a decoder's attention to its memory.
func MemoryMask(mask builder.Value) Option {
	return Option{"MemoryMask", func(c *config) { c.memoryMask = mask }}
}

// MemoryPadding is [KeyPadding] for a decoder's attention to its memory.
func MemoryPadding(padding builder.Value) Option {
	return Option{"MemoryPadding", func(c *config) { c.memoryPadding = padding }}
}

// Scale multiplies attention's scores by s instead of by 1/sqrt(width).
func Scale(s float64) Option { return Option{"Scale", func(c *config) { c.scale = &s }} }

// RotaryBase gives attention rotary positions with this base, usually 10000.
func RotaryBase(base float64) Option {
	return Option{"RotaryBase", func(c *config) { c.rotary = base }}
}

// RotaryRates gives each pair its own angle for one position, in place of the powers of
// a base. Models that are stretched to longer texts have such rates.
func RotaryRates(rates []float64) Option {
	return Option{"RotaryRates", func(c *config) { c.rates = slices.Clone(rates) }}
}

// Interleaved makes rotary positions pair neighbours instead of the two halves.
func Interleaved() Option {
	return Option{"Interleaved", func(c *config) { c.interleaved = true }}
}

// NormFirst puts a transformer layer's norms before its two parts, not after.
func NormFirst() Option { return Option{"NormFirst", func(c *config) { c.normFirst = true }} }

// Activation replaces a transformer layer's ReLU, or a plain RNN's Tanh.
func Activation(f Func) Option {
	return Option{"Activation", func(c *config) { c.activation = f }}
}
