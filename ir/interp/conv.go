package interp

import (
	"slices"

	"github.com/gradc/gradc/ir"
)

// A convolution turns the three convolution ops into matmuls (im2col), one group
// of one image at a time. That part of the input is padded and then unfolded
// into columns: a row for each weight of a filter, and a column for each place.
type convolution[T number] struct {
	parts, groups int // images times groups; groups
	filters       int // in a group

	padded   []T
	interior view // of the input in padded
	windows  view // of the columns in padded
	columns  matrix[T]
}

// newConvolution prepares for an input, weight and output of the given shapes.
func newConvolution[T number](x, w, y []int, a task) *convolution[T] {
	part := slices.Concat(w[1:2], x[2:])
	shape := slices.Clone(part)
	for i := range a.Low {
		shape[1+i] += a.Low[i] + a.High[i]
	}
	padded := dense(shape)
	windows := view{0, slices.Concat(w[1:], y[2:]), slices.Clone(padded.strides)}
	for i := range a.Step {
		windows.strides[1+i] *= a.Dilate[i]
		windows.strides = append(windows.strides, padded.strides[1+i]*a.Step[i])
	}
	return &convolution[T]{
		parts: x[0] * a.Groups, groups: a.Groups, filters: w[0] / a.Groups,
		padded:   make([]T, product(shape)),
		interior: padded.slice(append([]int{0}, a.Low...), part, slices.Repeat([]int{1}, len(part))),
		windows:  windows,
		columns:  nth(make([]T, product(windows.shape)), 0, product(w[1:]), product(y[2:])),
	}
}

func (c *convolution[T]) input(x *ir.Array, part int) []T {
	n := product(c.interior.shape)
	return ir.Elems[T](x)[part*n:][:n]
}

func (c *convolution[T]) weight(w *ir.Array, part int) matrix[T] {
	return nth(ir.Elems[T](w), part%c.groups, c.filters, c.columns.rows)
}

func (c *convolution[T]) output(y *ir.Array, part int) matrix[T] {
	return nth(ir.Elems[T](y), part, c.filters, c.columns.cols)
}

func (c *convolution[T]) unfold(x *ir.Array, part int) matrix[T] {
	write(c.padded, c.input(x, part), c.interior)
	read(c.columns.elems, c.padded, c.windows)
	return c.columns
}

func conv[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	x, w, y := args[0], args[1], ir.NewArray(t)
	c := newConvolution[T](x.Shape, w.Shape, y.Shape, a)
	for part := range until(a.ctx, c.parts) {
		c.output(y, part).addMatmul(a.ctx, c.weight(w, part), c.unfold(x, part))
	}
	return y
}

func convInput[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	dy, w, dx := args[0], args[1], ir.NewArray(t)
	c := newConvolution[T](dx.Shape, w.Shape, dy.Shape, a)
	for part := range until(a.ctx, c.parts) {
		clear(c.columns.elems)
		clear(c.padded)
		c.columns.addMatmul(a.ctx, c.weight(w, part).transpose(), c.output(dy, part))
		accumulate(c.padded, c.columns.elems, c.windows)
		read(c.input(dx, part), c.padded, c.interior)
	}
	return dx
}

func convWeight[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	x, dy, dw := args[0], args[1], ir.NewArray(t)
	c := newConvolution[T](x.Shape, dw.Shape, dy.Shape, a)
	sums := make([]kahan[T], dw.Elements()) // over the images
	for part := range until(a.ctx, c.parts) {
		ofImage := c.weight(dw, part)
		clear(ofImage.elems)
		ofImage.addMatmul(a.ctx, c.output(dy, part), c.unfold(x, part).transpose())
		for i, v := range ofImage.elems {
			sums[part%c.groups*len(ofImage.elems)+i].add(v)
		}
	}
	for i, s := range sums {
		ir.Elems[T](dw)[i] = s.total
	}
	return dw
}
