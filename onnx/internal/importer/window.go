package importer

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

var windowOps = map[string]op{
	"Conv":          one(conv),
	"ConvTranspose": one(convTranspose),
	"DeformConv":    one(deformConv),
	"MaxPool":       many(maxPool),
	"AveragePool":   one(averagePool),
	"LpPool":        one(lpPool),
	"MaxUnpool":     one(maxUnpool).fixing(2),
	"Col2Im":        one(col2Im).fixing(1, 2),

	"GlobalAveragePool": one(func(c *call) tensor { return globalPool(c.in(0), tensor.Mean) }),
	"GlobalMaxPool":     one(func(c *call) tensor { return globalPool(c.in(0), tensor.FirstMax) }),
	"GlobalLpPool":      one(func(c *call) tensor { return globalPool(c.in(0), c.norm()) }),
}

// A window says how a kernel moves over the spatial axes.
type window struct {
	builder.ConvGeometry
	kernel   []int
	autoPad  string
	overhang []int // how far the last window reaches past the padding
}

// window reads the attributes that convolutions and pools share.
func (c *call) window(kernel []int) window {
	n := len(kernel)
	pads := c.each("pads", 2*n, 0)
	w := window{kernel: kernel, overhang: make([]int, n), autoPad: c.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")}
	w.Stride, w.Dilation, w.Before, w.After = c.each("strides", n, 1), c.each("dilations", n, 1), pads[:n:n], pads[n:]
	if n == 0 || slices.Min(slices.Concat(kernel, w.Stride, w.Dilation)) < 1 {
		refuse("it needs spatial axes, and a kernel, strides and dilations that are positive")
	}
	if w.autoPad == "VALID" {
		clear(pads)
	}
	return w
}

func (w window) reach(i int) int { return (w.kernel[i]-1)*w.Dilation[i] + 1 }

func (w window) same() bool { return w.autoPad == "SAME_UPPER" || w.autoPad == "SAME_LOWER" }

// share splits the padding of an axis between its ends.
func (w window) share(i, total int) {
	if w.Before[i], w.After[i] = total>>1, total-total>>1; w.autoPad != "SAME_UPPER" {
		w.Before[i], w.After[i] = w.After[i], w.Before[i]
	}
}

// over returns w with the padding that it needs for x.
func (w window) over(x tensor) window {
	for i, size := range ranked(x, 2+len(w.kernel)).Shape()[2:] {
		if stride := w.Stride[i]; w.same() {
			w.share(i, max((size-1)/stride*stride+w.reach(i)-size, 0))
		}
	}
	return w
}

// filter returns the window of a convolution's weight.
func (c *call) filter(weight tensor) window {
	kernel := weight.Shape()[min(2, weight.Rank()):]
	if declared := attr(c, "kernel_shape", kernel); !slices.Equal(declared, kernel) {
		refuse("the kernel_shape %v is not that of the weight %v", declared, weight)
	}
	w := c.window(kernel)
	w.Groups = attr(c, "group", 1)
	return w
}

// biased adds the i-th input, if it is given, to the channels of y.
func (c *call) biased(y tensor, i int) tensor {
	if !c.has(i) {
		return y
	}
	return y.Add(along(c.in(i), 1, y.Rank()).Expand(y.Shape()...))
}

func conv(c *call) tensor {
	x, weight := c.in(0), c.in(1)
	if a, b, ok := c.dequantizedPair(); ok && convolvesExactly(a, b) {
		return c.biased(c.scaledConv(a, b), 2)
	}
	return c.biased(x.Conv(weight, c.filter(weight).over(x).ConvGeometry), 2)
}

func convTranspose(c *call) tensor {
	weight := c.in(1)
	w, x := c.filter(weight), ranked(c.in(0), weight.Rank())
	n := len(w.kernel)
	extra, sizes := c.each("output_padding", n, 0), c.list("output_shape")
	if len(sizes) > 0 && len(sizes) < n {
		refuse("the output_shape %v needs an entry for each of %d spatial axes", sizes, n)
	}
	before, after := make([]int, n), make([]int, n) // zeros that no element reaches
	for i, size := range x.Shape()[2:] {
		if whole := (size-1)*w.Stride[i] + w.reach(i) + extra[i]; len(sizes) > 0 {
			w.share(i, whole-sizes[len(sizes)-n+i])
		} else if w.same() {
			w.share(i, whole-size*w.Stride[i])
		}
		w.After[i] -= extra[i]
		before[i], after[i] = max(-w.Before[i], 0), max(-w.After[i], 0)
		w.Before[i], w.After[i] = max(w.Before[i], 0), max(w.After[i], 0)
	}
	y := x.ConvTranspose(weight, w.ConvGeometry, make([]int, n))
	return c.biased(y.Pad(0, padCounts(before, after)...), 2)
}

// pool returns the window of a pool over x.
func (c *call) pool(x tensor) window {
	w, ceil := c.window(required[[]int](c, "kernel_shape")).over(x), c.flag("ceil_mode")
	for i, size := range x.Shape()[2:] {
		room := w.Before[i] + size + w.After[i] - w.reach(i)
		last := (room + w.Stride[i] - 1) / w.Stride[i] * w.Stride[i]
		if ceil && last < w.Before[i]+size { // a window must start before the far padding
			w.overhang[i] = max(last-room, 0)
		}
	}
	return w
}

// slide returns the windows of x, with these values in the padding and in the overhang.
func (w window) slide(x tensor, padding, overhang float64) tensor {
	x = x.Pad(padding, padCounts(w.Before, w.After)...).Pad(overhang, padCounts(make([]int, len(w.kernel)), w.overhang)...)
	return x.Windows(w.kernel, w.Stride, w.Dilation)
}

// inside returns the axes of a window's elements.
func (w window) inside() []int { return span(-len(w.kernel), 0) }

func maxPool(c *call) []tensor {
	x := c.in(0)
	w, columnMajor, lowest := c.pool(x), c.flag("storage_order"), math.Inf(-1)
	switch x.DType() {
	case ir.U8:
		lowest = 0
	case ir.I8:
		lowest = math.MinInt8
	}
	windows := w.slide(x, lowest, lowest)
	results := []tensor{windows.FirstMax(w.inside()...)}
	if !c.wants(1) {
		return results
	}
	shape, order := x.Shape(), span(0, x.Rank())
	if columnMajor {
		slices.Reverse(shape[2:])
		slices.Reverse(order[2:])
	}
	places := w.slide(c.g.Arange(ir.I64, count(shape)).Reshape(shape...).Permute(order...), -1, -1).Flatten(x.Rank())
	best := windows.Flatten(x.Rank()).Eq(results[0].Unsqueeze(-1)).And(places.Ge(0)).To(ir.I32).ArgMax(-1)
	return append(results, places.Gather(-1, best.Unsqueeze(-1)).Squeeze(-1))
}

func averagePool(c *call) tensor {
	x := c.in(0)
	w, counted := c.pool(x), float64(min(attr(c, "count_include_pad", 0), 1))
	if slices.Max(w.overhang) == 0 && (counted == 1 || slices.Max(slices.Concat(w.Before, w.After)) == 0) {
		return w.slide(x, 0, 0).Mean(w.inside()...)
	}
	counts := w.slide(c.full(x.DType(), 1, x.Shape()[2:]...), counted, 0).Sum(w.inside()...)
	return w.slide(x, 0, 0).Sum(w.inside()...).Div(counts)
}

// norm returns the reducer that the attribute p names.
func (c *call) norm() reducer {
	p := float64(attr(c, "p", 2))
	return func(x tensor, axes ...int) tensor { return x.Norm(p, axes...) }
}

func lpPool(c *call) tensor {
	w := c.pool(c.in(0))
	return c.norm()(w.slide(c.in(0), 0, 0), w.inside()...)
}

func globalPool(x tensor, f reducer) tensor {
	if x.Rank() < 3 {
		refuse("%v has no spatial axes", x)
	}
	return f(x, span(2, x.Rank())...).Unsqueeze(span(2, x.Rank())...)
}

func maxUnpool(c *call) tensor {
	w := c.window(required[[]int](c, "kernel_shape"))
	x := ranked(c.in(0), 2+len(w.kernel))
	shape, more := x.Shape(), make([]int, x.Rank())
	for i := range w.kernel {
		shape[2+i] = (shape[2+i]-1)*w.Stride[i] + w.kernel[i] - w.Before[i] - w.After[i]
	}
	sizes := c.ints(2)
	if len(sizes) > 0 && len(sizes) != x.Rank() {
		refuse("the output_shape %v needs an entry for each axis of %v", sizes, x)
	}
	for axis, size := range sizes {
		more[axis] = size - shape[axis]
	}
	y := c.full(x.DType(), 0, count(shape)).IndexCopy(0, c.in(1), x).Reshape(shape...)
	return y.Pad(0, padCounts(make([]int, len(more)), more)...)
}

// col2Im adds each block back to its place in an image.
func col2Im(c *call) tensor {
	x, image := ranked(c.in(0), 3), c.sizes(1)
	w, pixels := c.window(c.sizes(2)), count(image)
	// The padding goes to a spare pixel.
	places := w.slide(c.g.Arange(ir.I32, pixels).Reshape(image...), float64(pixels), 0).Reshape(-1, count(w.kernel)).T()
	blocks := x.Unflatten(1, -1, places.Dim(0))
	y := c.full(x.DType(), 0, x.Dim(0), blocks.Dim(1), pixels+1).IndexAdd(2, places, blocks)
	return y.Narrow(2, 0, pixels).Unflatten(2, image...)
}

// deformConv samples each group of channels at the kernel's places, moved by the offsets.
func deformConv(c *call) tensor {
	x, weight := c.in(0), c.in(1)
	offsets := ranked(c.in(2), x.Rank())
	w, groups := c.filter(weight).over(x), attr(c, "offset_group", 1)
	n, spatial, taps, outputs := x.Dim(0), len(w.kernel), count(w.kernel), offsets.Shape()[2:]
	moves := offsets.Reshape(n*groups, taps, spatial, count(outputs))
	var axes [][]functional.Tap
	for i := range spatial {
		rank := 2 * spatial
		rest := c.places(x.DType(), w.kernel[i], i, rank).Mul(w.Dilation[i]).
			Add(c.places(x.DType(), outputs[i], spatial+i, rank).Mul(w.Stride[i])).Sub(w.Before[i])
		place := moves.Index(2, i).Add(rest.Expand(slices.Concat(w.kernel, outputs)...).Reshape(taps, -1))
		axes = append(axes, functional.LinearTaps(place.Flatten(1)))
	}
	samples := sample(x.Unflatten(1, groups, -1).Flatten(0, 1), axes)
	if c.has(4) {
		samples = samples.Mul(c.in(4).Reshape(n*groups, 1, taps*count(outputs)))
	}
	y := weight.Reshape(w.Groups, weight.Dim(0)/w.Groups, -1).MatMul(samples.Reshape(n, w.Groups, weight.Dim(1)*taps, count(outputs)))
	return c.biased(y.Reshape(slices.Concat([]int{n, weight.Dim(0)}, outputs)...), 3)
}
