package layout

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// lowerConv turns each of the three convolution ops into one matmul with the
// channels last. This is im2col, but the windows are a view, so nothing is unfolded in memory:
//
//	before:  %y = conv %x, %w                     x [n,c,h,w]   w [f,c,kh,kw]
//	after:   %p = pad (transpose %x)              [n,h,w,c], in memory
//	         %v = window %p                       [n,h,w,c,kh,kw], a view
//	         %u = copy (transpose %w)             [kh,kw,c,f]
//	         %y = transpose (dot %v, %u)          summed over kh, kw and c
//
// The two adjoints are matmuls over the same kind of view.
func lowerConv(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if !isConv(n.Op) {
		return nil
	}
	c := conv{b, *n.Attrs, n.Args[0].Rank() - 2}
	x, y, shape := n.Args[0], n.Args[1], n.Results[0].Shape
	switch n.Op {
	case ir.Conv:
		if turned, ok := c.turned(y.Shape); ok {
			return turned.spreadWindows(x, c.arrange("gfcK->gcfK", c.flipped(c.grouped(y, 0))), shape)
		}
		return c.forward(x, c.filters(c.grouped(y, 0)))
	case ir.ConvWeight:
		// The copy gives the gradient its weight's order, in which the optimizer works.
		if turned, ok := c.turned(shape); ok {
			dw := c.arrange("gcfK->gfcK", turned.weightGradient(y, x, shape[2:]))
			return b.Op(ir.Copy, b.Reshape(c.flipped(dw), shape...))
		}
		return b.Op(ir.Copy, b.Reshape(c.weightGradient(x, y, shape[2:]), shape...))
	}
	if slices.Max(c.Step) == 1 {
		return c.fullCorrelation(x, y, shape)
	}
	return c.spreadWindows(x, c.grouped(y, 0), shape)
}

func isConv(op ir.Op) bool { return op == ir.Conv || op == ir.ConvInput || op == ir.ConvWeight }

// A conv writes the parts of a convolution. In its formulas, n is the batch, g
// the group, c and f the channels in and out, and P and K stand for all the
// axes of the positions and of the kernel.
type conv struct {
	b *rewrite.Builder
	ir.Attrs
	spatial int
}

func (c conv) spell(formula string) string {
	return strings.NewReplacer("P", "opqrstuvwxyzab"[:c.spatial], "K", "ABCDEFGHIJKLMN"[:c.spatial]).Replace(formula)
}

func (c conv) dot(formula string, x, y *ir.Value) *ir.Value {
	terms := strings.Split(strings.Replace(c.spell(formula), "->", ",", 1), ",")
	return c.b.Dot(ir.Formula{X: terms[0], Y: terms[1], Out: terms[2]}, x, y)
}

func (c conv) arrange(formula string, x *ir.Value) *ir.Value {
	from, to, _ := strings.Cut(c.spell(formula), "->")
	return operand{x, from}.in(c.b, to)
}

// grouped splits an axis of x into the group and the channel within it.
func (c conv) grouped(x *ir.Value, axis int) *ir.Value {
	return splitAxis(c.b, x, axis, c.Groups)
}

// channelsLast takes [n, channels, P] to [n, P, g, c], in that order in memory.
func (c conv) channelsLast(x *ir.Value) *ir.Value {
	return c.grouped(inMemory(c.b, c.arrange("ncP->nPc", x)), 1+c.spatial)
}

// channelsFirst takes [n, P, g, c] to [n, channels, P].
func (c conv) channelsFirst(x *ir.Value) *ir.Value {
	return c.arrange("nPc->ncP", c.b.Reshape(x, append(slices.Clone(x.Shape[:1+c.spatial]), c.Groups*x.Shape[x.Rank()-1])...))
}

// window returns the attributes that take [n, P, g, c] to [n, P, g, c, K].
func (c conv) window(kernel []int) ir.Attrs {
	return ir.Attrs{Axes: rewrite.OtherAxes(1+c.spatial, []int{0}), Size: kernel, Step: c.Step, Dilate: c.Dilate}
}

// windows returns the windows of x, padded, as [n, P, g, c, K].
func (c conv) windows(x *ir.Value, kernel []int) *ir.Value {
	x = c.grouped(c.arrange("ncP->nPc", x), 1+c.spatial)
	a := c.window(kernel)
	for i := range c.spatial { // the zeros that a matmul may skip
		a.Low = append(a.Low, max(c.Low[i], 0))
		a.High = append(a.High, max(c.High[i], 0))
	}
	return c.b.Emit(ir.Window, a, inMemory(c.b, c.extend(x, c.Low, c.High)))
}

// extend pads the positions of x, an [n, P, g, c], or crops them by a negative amount.
func (c conv) extend(x *ir.Value, low, high []int) *ir.Value {
	pad := ir.Attrs{Low: make([]int, x.Rank()), High: make([]int, x.Rank()), Step: rewrite.Ones(x.Rank())}
	crop := ir.Attrs{Start: make([]int, x.Rank()), Size: slices.Clone(x.Shape), Step: pad.Step}
	for i := range c.spatial {
		pad.Low[1+i], pad.High[1+i] = max(low[i], 0), max(high[i], 0)
		crop.Start[1+i] = max(-low[i], 0)
		crop.Size[1+i] += low[i] + high[i]
	}
	if slices.Max(pad.Low)+slices.Max(pad.High) > 0 {
		if !slices.IsSorted(memoryOrder(x)) {
			x = inMemory(c.b, x) // or the pad would keep x's order
		}
		x = c.b.Emit(ir.Pad, pad, x, c.b.Const(ir.Scalar(x.DType, 0)))
	}
	return c.b.Emit(ir.Slice, crop, x)
}

// manyChannels is the number of channels that fill a cache line.
const manyChannels = 16

// summedOrder returns the order in memory of a filter's channels and kernel, for so many channels
// out and in. With the weight's own order, the copy is the transpose of a matrix, which is fast.
// But few channels go inside the kernel, where they run on from tap to tap as the image's do.
func summedOrder(out, in int) string {
	if min(out, in) < manyChannels {
		return "Kc"
	}
	return "cK"
}

// filters returns w, a [g, f, c, K], as a view of a copy with the filters last.
// Vectors run along those or, where a group has one, along the groups.
func (c conv) filters(w *ir.Value) *ir.Value {
	order := summedOrder(w.Shape[1], w.Shape[2]) + "gf"
	return c.arrange(order+"->gfcK", inMemory(c.b, c.arrange("gfcK->"+order, w)))
}

// forward convolves x with w, a [g, f, c, K].
func (c conv) forward(x, w *ir.Value) *ir.Value {
	// The order of the filters' axes is that in which hoist packs fixed ones.
	return c.channelsFirst(c.dot("nPgcK,Kcgf->nPgf", c.windows(x, w.Shape[3:]), c.arrange("gfcK->Kcgf", w)))
}

// weightGradient returns a [g, f, c, K].
func (c conv) weightGradient(x, dy *ir.Value, kernel []int) *ir.Value {
	order := "g" + summedOrder(dy.Shape[1]/c.Groups, x.Shape[1]/c.Groups) + "f"
	return c.arrange(order+"->gfcK", c.dot("nPgcK,nPgf->"+order, c.windows(x, kernel), c.channelsLast(dy)))
}

// fewFilters fill at most half a vector.
const fewFilters = 4

// turned returns the convolution from the output back to the input, if a weight of this shape is
// better applied as the adjoint of that. It is with few filters, as in the last layer of a
// decoder: the matmul's columns are then the filters times the taps, or else the channels.
func (c conv) turned(weight []int) (turned conv, ok bool) {
	turned = c
	turned.Low, turned.High = nil, nil
	for i, size := range weight[2:] {
		reach := (size - 1) * c.Dilate[i]
		turned.Low = append(turned.Low, reach-c.Low[i])
		turned.High = append(turned.High, reach-c.High[i])
	}
	thin := c.Groups == 1 && 1 < weight[0] && weight[0] <= fewFilters && weight[1] >= manyChannels
	return turned, thin && slices.Max(weight[2:]) > 1 && slices.Max(c.Step) == 1 && min(slices.Min(turned.Low), slices.Min(turned.High)) >= 0
}

// fullCorrelation is the input's gradient for a stride of 1: dy convolved with the flipped filter.
func (c conv) fullCorrelation(dy, w *ir.Value, shape []int) *ir.Value {
	low, high := make([]int, c.spatial), make([]int, c.spatial)
	for i, size := range w.Shape[2:] {
		low[i] = (size-1)*c.Dilate[i] - c.Low[i]
		high[i] = shape[2+i] + c.Low[i] - dy.Shape[2+i]
	}
	c.Low, c.High = low, high
	turn := func(w *ir.Value) *ir.Value { return c.arrange("gfcK->gcfK", c.flipped(w)) }
	w = c.grouped(w, 0)
	if min(w.Shape[1], w.Shape[2]) < manyChannels {
		return c.forward(dy, c.filters(turn(w)))
	}
	// The matmul transposes so many channels well as it packs them, so the forward pass's copy will do.
	return c.forward(dy, turn(c.filters(w)))
}

// flipped reverses the kernel of w, a [g, f, c, K].
func (c conv) flipped(w *ir.Value) *ir.Value {
	for i, size := range w.Shape[3:] {
		w = c.b.SliceAxis(w, 3+i, size-1, size, -1)
	}
	return w
}

// spreadWindows is the input's gradient for a larger stride: each window's
// gradient, added back to its place. No multiplication is spent on inserted zeros.
func (c conv) spreadWindows(dy, w *ir.Value, shape []int) *ir.Value {
	filters := inMemory(c.b, c.arrange("gfcK->fKgc", w))
	windows := c.arrange("nPKgc->nPgcK", c.dot("nPgf,fKgc->nPKgc", c.channelsLast(dy), filters))
	a := c.window(w.Shape[3:])
	a.To = ir.Type{DType: dy.DType, Shape: slices.Concat(shape[:1], shape[2:], []int{c.Groups, w.Shape[2]})}
	low, high := make([]int, c.spatial), make([]int, c.spatial)
	for i := range c.spatial {
		a.To.Shape[1+i] += c.Low[i] + c.High[i]
		low[i], high[i] = -c.Low[i], -c.High[i]
	}
	return c.channelsFirst(c.extend(c.b.Emit(ir.Unwindow, a, windows), low, high))
}

// inMemory returns x with its elements in row-major order in memory.
func inMemory(b *rewrite.Builder, x *ir.Value) *ir.Value {
	if view.IsAlias(x) {
		return x
	}
	return b.Op(ir.Copy, x)
}

// splitAxis reshapes an axis into two, the first of the size given.
func splitAxis(b *rewrite.Builder, x *ir.Value, axis, parts int) *ir.Value {
	return b.Reshape(x, slices.Replace(slices.Clone(x.Shape), axis, axis+1, parts, x.Shape[axis]/parts)...)
}
