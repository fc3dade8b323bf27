package nn

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
)

// Sizes is one size for all spatial axes, or a size for each.
type Sizes interface{ int | []int }

func list[S Sizes](sizes S) []int {
	if many, ok := any(sizes).([]int); ok {
		return many
	}
	return []int{any(sizes).(int)}
}

// perAxis returns a value for each of n spatial axes, given none, one or n.
func perAxis[T any](g *builder.Graph, what string, values []T, n int, absent T) []T {
	switch len(values) {
	case n:
		return slices.Clone(values)
	case 1:
		absent = values[0]
	case 0:
	default:
		g.Errorf("the %s %v needs one entry, or one for each of the %d spatial axes", what, values, n)
	}
	return slices.Repeat([]T{absent}, n)
}

var (
	convOptions      = []string{"Stride", "Padding", "Dilation", "Groups", "SamePadding"}
	transposeOptions = []string{"Stride", "Padding", "Dilation", "Groups", "OutputPadding"}
)

// Conv convolves x [batch, in, spatial...] with weight [out, in/groups, kernel...].
// It takes [Stride], [Padding], [SamePadding], [Dilation] and [Groups].
func Conv(x, weight builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Conv", x, func(t builder.Tensor) builder.Tensor {
		return config{groups: 1}.with(t.Graph(), "Conv", opts, convOptions...).conv(t, builder.TensorOf(weight))
	}, weight)
}

// ConvTranspose is the adjoint of [Conv], with weight [in, out/groups, kernel...].
// It takes [Stride], [Padding], [OutputPadding], [Dilation] and [Groups].
func ConvTranspose(x, weight builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "ConvTranspose", x, func(t builder.Tensor) builder.Tensor {
		c := config{groups: 1}.with(t.Graph(), "ConvTranspose", opts, transposeOptions...)
		return c.convTranspose(t, builder.TensorOf(weight))
	}, weight)
}

// geometry returns the options for a convolution with the weight w.
func (c config) geometry(w builder.Tensor) builder.ConvGeometry {
	g, n := w.Graph(), max(w.Rank()-2, 0)
	return builder.ConvGeometry{
		Stride:   perAxis(g, "stride", c.stride, n, 1),
		Dilation: perAxis(g, "dilation", c.dilation, n, 1),
		Before:   perAxis(g, "padding", c.padding, n, 0),
		After:    perAxis(g, "padding", c.padding, n, 0),
		Groups:   c.groups,
	}
}

func (c config) conv(x, w builder.Tensor) builder.Tensor {
	geometry := c.geometry(w)
	for i := 0; c.same && i < len(geometry.Stride); i++ {
		if geometry.Stride[i] != 1 || c.padding != nil {
			return x.Graph().Errorf("SamePadding needs a stride of 1 and no other padding")
		}
		total := geometry.Dilation[i] * (w.Dim(2+i) - 1)
		geometry.Before[i], geometry.After[i] = total/2, total-total/2
	}
	return batched(x, w.Rank(), func(x builder.Tensor) builder.Tensor { return x.Conv(w, geometry) })
}

func (c config) convTranspose(x, w builder.Tensor) builder.Tensor {
	geometry := c.geometry(w)
	extra := perAxis(w.Graph(), "output padding", c.outputPadding, len(geometry.Stride), 0)
	return batched(x, w.Rank(), func(x builder.Tensor) builder.Tensor { return x.ConvTranspose(w, geometry, extra) })
}

// batched applies f, which takes tensors of some rank, to an x that may lack the batch axis.
func batched(x builder.Tensor, rank int, f Func) builder.Tensor {
	if x.Rank() == rank-1 {
		return f(x.Unsqueeze(0)).Squeeze(0)
	}
	return f(x)
}

// A Convolution is a convolution layer, plain or transposed, of any number of spatial axes.
type Convolution struct {
	Weight *builder.Variable // [out, in/groups, kernel...], or [in, out/groups, kernel...] if transposed
	Bias   *builder.Variable // [out]; nil with NoBias
	apply  func(x, weight builder.Tensor) builder.Tensor
	g      *builder.Graph
	name   string
}

// NewConv1d is [NewConv2d] for sequences, [batch, in, length].
func NewConv1d(g *builder.Graph, in, out, kernel int, opts ...Option) *Convolution {
	return newConvolution(g, "NewConv1d", 1, false, in, out, list(kernel), opts)
}

// NewConv2d declares a convolution of images. It takes the options of [Conv] and of [NewLinear].
func NewConv2d[S Sizes](g *builder.Graph, in, out int, kernel S, opts ...Option) *Convolution {
	return newConvolution(g, "NewConv2d", 2, false, in, out, list(kernel), opts)
}

// NewConv3d is [NewConv2d] for volumes.
func NewConv3d[S Sizes](g *builder.Graph, in, out int, kernel S, opts ...Option) *Convolution {
	return newConvolution(g, "NewConv3d", 3, false, in, out, list(kernel), opts)
}

// NewConvTranspose1d is [NewConvTranspose2d] for sequences.
func NewConvTranspose1d(g *builder.Graph, in, out, kernel int, opts ...Option) *Convolution {
	return newConvolution(g, "NewConvTranspose1d", 1, true, in, out, list(kernel), opts)
}

// NewConvTranspose2d declares a transposed convolution of images. It takes the
// options of [ConvTranspose] and of [NewLinear].
func NewConvTranspose2d[S Sizes](g *builder.Graph, in, out int, kernel S, opts ...Option) *Convolution {
	return newConvolution(g, "NewConvTranspose2d", 2, true, in, out, list(kernel), opts)
}

func newConvolution(g *builder.Graph, what string, spatial int, transposed bool, in, out int, kernel []int, opts []Option) *Convolution {
	accepted, apply, first, second := convOptions, config.conv, out, in
	if transposed {
		accepted, apply, first, second = transposeOptions, config.convTranspose, in, out
	}
	c := config{groups: 1}.with(g, what, opts, slices.Concat(accepted, linearOptions)...)
	if c.groups < 1 || in%c.groups != 0 || out%c.groups != 0 {
		g.Errorf("%s: %d input and %d output channels do not divide into %d groups", what, in, out, c.groups)
		c.groups = 1
	}
	dims := append([]int{first, second / c.groups}, perAxis(g, "kernel", kernel, spatial, 1)...)
	init := defaultInit(product(dims[1:]))
	return &Convolution{
		Weight: c.weight(g, init, dims...),
		Bias:   c.bias(g, init, out),
		apply:  func(x, w builder.Tensor) builder.Tensor { return apply(c, x, w) },
		g:      g,
		name:   strings.TrimPrefix(what, "New"),
	}
}

// Apply turns [batch, in, spatial...] into [batch, out, spatial...]. The batch axis may be left out.
func (c *Convolution) Apply(x builder.Value) builder.Tensor {
	return op(c.g, c.name, x, func(t builder.Tensor) builder.Tensor {
		y := c.apply(t, c.Weight.Tensor)
		if c.Bias == nil {
			return y
		}
		return y.Add(along(c.Bias, y, y.Rank()-c.Weight.Rank()+1))
	}, c.Weight)
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}
