package importer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// A call is what an op sees of its node.
type call struct {
	*run
	node *node

	// An attribute that the op does not read might change the answer, so it is refused.
	unread map[string]any

	// So is such an input outside the standard's domain, where ops gain inputs without a new version.
	read map[int]bool

	standIns map[int]tensor // for some inputs, as [call.with] sets them
}

// with returns the call in which t takes the place of the i-th input.
func (c *call) with(i int, t tensor) *call {
	changed := *c
	changed.standIns = map[int]tensor{}
	maps.Copy(changed.standIns, c.standIns)
	changed.standIns[i] = t
	return &changed
}

// without refuses the node if it has the i-th input, which its specification calls name.
func (c *call) without(i int, name string) {
	if c.has(i) {
		refuse("its input %s is not supported", name)
	}
}

// requireAllRead refuses the node if the op has passed over some of it.
func (c *call) requireAllRead() {
	if len(c.unread) > 0 {
		refuse("the attribute %s is not supported", slices.Min(slices.Collect(maps.Keys(c.unread))))
	}
	for i, v := range c.node.in {
		if v != nil && !c.read[i] && c.node.domain != "" {
			refuse("its input number %d, %q, is not supported", i+1, v.name)
		}
	}
}

func (c *call) since(opset int) bool { return c.node.opset >= opset }

// has reports whether the i-th input is given.
func (c *call) has(i int) bool { return at(c.node.in, i) != nil }

// wants reports whether the i-th output is used.
func (c *call) wants(i int) bool { return at(c.node.out, i) != nil }

func (c *call) in(i int) tensor {
	c.read[i] = true
	if t, ok := c.standIns[i]; ok {
		return t
	}
	if !c.has(i) {
		refuse("it lacks its input number %d", i+1)
	}
	t := c.tensor(c.node.in[i])
	if v, _, _ := builder.Definition(t); v.Bound != nil && c.node.kind != "Identity" {
		refuse("the length of %q is known only when a loop ends, so it can only be an output", c.node.in[i].name)
	}
	return t
}

// plus adds the i-th input to y, if it is given.
func (c *call) plus(y tensor, i int) tensor {
	if !c.has(i) {
		return y
	}
	return y.Add(c.in(i).Expand(y.Shape()...))
}

// from returns the inputs from the i-th on.
func (c *call) from(i int) []tensor {
	var list []tensor
	for ; i < len(c.node.in); i++ {
		list = append(list, c.in(i))
	}
	return list
}

// array returns the value of an input that the op's row lists as fixed.
func (c *call) array(i int) *ir.Array {
	c.read[i] = true
	if v := at(c.node.in, i); v != nil && c.values[v] == nil && v.packed == nil && !v.transposed { // data, which needs no node
		return v.data
	}
	t := c.in(i)
	return c.need(t, fmt.Sprintf("%q", c.node.in[i].name))
}

// ints is [call.array] as a list, which is nil if the input is omitted.
func (c *call) ints(i int) []int {
	if !c.has(i) {
		return nil
	}
	a := c.array(i)
	return generate(a.Elements(), func(k int) int {
		if a.DType == ir.I64 {
			return onnxpb.Int(ir.Elems[int64](a)[k])
		}
		return int(a.At(k))
	})
}

// floats is like [call.ints].
func (c *call) floats(i int) []float64 {
	if !c.has(i) {
		return nil
	}
	a := c.array(i)
	return generate(a.Elements(), a.At)
}

// intOr is [call.array] as one number, or absent if the input is omitted.
func (c *call) intOr(i, absent int) int { return only(c, i, c.ints(i), absent) }

func (c *call) floatOr(i int, absent float64) float64 { return only(c, i, c.floats(i), absent) }

// int is [call.intOr] for an input that must be given.
func (c *call) int(i int) int {
	c.array(i)
	return c.intOr(i, 0)
}

func only[T any](c *call, i int, list []T, absent T) T {
	if !c.has(i) {
		return absent
	}
	if len(list) != 1 {
		refuse("%q must be one number, not %v", c.node.in[i].name, c.in(i))
	}
	return list[0]
}

// moved returns a list that was the attribute name until an opset made it the i-th input.
func (c *call) moved(name string, opset, i int) []int {
	if c.since(opset) {
		return c.ints(i)
	}
	return c.list(name)
}

// attr returns an attribute, or absent.
func attr[T any](c *call, name string, absent T) T {
	given, ok := c.node.attrs[name]
	if delete(c.unread, name); !ok {
		return absent
	}
	v, ok := given.(T)
	if !ok {
		refuse("the attribute %s is of the wrong kind", name)
	}
	return v
}

func required[T any](c *call, name string) (v T) {
	if !c.given(name) {
		refuse("it lacks the attribute %s", name)
	}
	return attr(c, name, v)
}

// requireDefault refuses the node if an attribute has any value but its default.
func requireDefault[T comparable](c *call, name string, absent T) {
	if v := attr(c, name, absent); v != absent {
		refuse("the attribute %s is supported only as %v, not as %v", name, absent, v)
	}
}

// choice returns an attribute that is among some words, of which the first is the default.
func (c *call) choice(name string, words ...string) string {
	word := attr(c, name, words[0])
	if !slices.Contains(words, word) {
		refuse("the %s %q is not supported", name, word)
	}
	return word
}

func (c *call) given(name string) bool {
	_, ok := c.node.attrs[name]
	return ok
}

func (c *call) flag(name string) bool   { return attr(c, name, 0) != 0 }
func (c *call) unless(name string) bool { return attr(c, name, 1) != 0 }
func (c *call) list(name string) []int  { return attr[[]int](c, name, nil) }

// each returns a list attribute that has n entries, all of them absent by default.
func (c *call) each(name string, n, absent int) []int {
	list := c.list(name)
	if len(list) == 0 {
		return slices.Repeat([]int{absent}, n)
	}
	if len(list) != n {
		refuse("the attribute %s needs %d entries, not %v", name, n, list)
	}
	return slices.Clone(list)
}

// ignore accepts attributes that do not change the answer.
func (c *call) ignore(names ...string) {
	for _, name := range names {
		delete(c.unread, name)
	}
}

// dtype returns the type in which the element type that an attribute names is computed.
func (c *call) dtype(name string, absent ir.DType) ir.DType {
	return c.storedType(name, absent).Widened()
}

// storedType returns the element type that an attribute names.
func (c *call) storedType(name string, absent ir.DType) ir.DType {
	t, err := onnxpb.ElemType(attr(c, name, int(onnxpb.ElemTypeOf(absent)))).DType()
	if err != nil {
		refuse("%w", err)
	}
	return t
}

// axis returns the attribute axis as an axis of x, counted from the start.
func (c *call) axis(x tensor, absent int) int { return axisOf(attr(c, "axis", absent), x.Rank()) }

// full returns a tensor with v in each element.
func (c *call) full(t ir.DType, v float64, shape ...int) tensor {
	return c.constant(ir.Scalar(t, v)).Expand(shape...)
}

// table returns a constant of the type t with f(i) at the flat index i.
func (c *call) table(t ir.DType, shape []int, f func(i int) float64) tensor {
	typ := ir.Type{DType: t, Shape: shape}
	if err := c.spend(float64(count(shape)) * float64(t.Size())); err != nil {
		refuse("it needs a table of %v, and %w", typ, err)
	}
	a := ir.NewArray(typ)
	for i := range a.Elements() {
		arrays.Set(a, i, f(i))
	}
	return c.constant(a)
}

// places returns 0 to n-1 along an axis of a tensor of some rank.
func (c *call) places(t ir.DType, n, axis, rank int) tensor {
	return along(c.g.Arange(t, n), axis, rank)
}

// along lays the vector v along an axis of a tensor of some rank.
func along(v tensor, axis, rank int) tensor {
	shape := slices.Repeat([]int{1}, rank)
	shape[axis] = count(v.Shape())
	return v.Reshape(shape...)
}

func axisOf(axis, rank int) int {
	if axis < -rank || axis >= rank {
		refuse("a tensor of rank %d has no axis %d", rank, axis)
	}
	return (axis + rank) % rank
}

// axesOf counts axes from the start. With none, it returns all.
func axesOf(axes []int, rank int) []int {
	if len(axes) == 0 {
		return span(0, rank)
	}
	list := generate(len(axes), func(i int) int { return axisOf(axes[i], rank) })
	if len(slices.Compact(slices.Sorted(slices.Values(list)))) < len(list) {
		refuse("the axes %v repeat", axes)
	}
	return list
}

// span returns the integers from first up to end.
func span(first, end int) []int {
	return generate(max(end-first, 0), func(i int) int { return first + i })
}

func generate[T any](n int, f func(i int) T) []T {
	if n < 0 || n > limits.ONNXList {
		refuse("it needs a list of %d entries, and the limit is %d", n, limits.ONNXList)
	}
	list := make([]T, n)
	for i := range list {
		list[i] = f(i)
	}
	return list
}

// count returns the number of elements in a shape.
func count(shape []int) int {
	t := ir.Type{DType: ir.U8, Shape: shape}
	if err := t.Validate(); err != nil {
		refuse("the shape %v has a negative size, or is past the limit of %d axes, %d along one, or 2^40 elements (2^31 on a 32-bit system)", shape[:min(len(shape), limits.Rank+1)], limits.Rank, limits.Size)
	}
	return t.Elements()
}

// unrolled returns n, the number of things that each get nodes of their own.
func unrolled(n int, what string) int {
	if n < 0 || n > limits.ONNXUnrolled {
		refuse("%s are built one by one, and there are more than the limit of %d", what, limits.ONNXUnrolled)
	}
	return n
}

// ranked returns x, which must have one of the ranks.
func ranked(x tensor, ranks ...int) tensor {
	if !slices.Contains(ranks, x.Rank()) {
		refuse("%v should have a rank among %v", x, ranks)
	}
	return x
}
