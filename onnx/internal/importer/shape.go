package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var shapeOps = map[string]op{
	"Reshape":       one(reshape).fixing(1),
	"Flatten":       one(flatten),
	"Squeeze":       one(squeeze).fixing(1),
	"Unsqueeze":     one(unsqueeze).fixing(1),
	"Transpose":     one(transpose),
	"Expand":        one(expand).fixing(1),
	"Tile":          one(tile).fixing(1),
	"Concat":        one(concat),
	"Split":         many(split).fixing(1),
	"Slice":         one(slice).fixing(1, 2, 3, 4),
	"Pad":           one(pad).fixing(1, 3).setBy(2),
	"CenterCropPad": one(centerCropPad).fixing(1),
	"DepthToSpace":  one(depthToSpace),
	"SpaceToDepth":  one(spaceToDepth),
	"Trilu":         one(trilu),
}

func reshape(c *call) tensor {
	x, zeros := c.in(0), c.flag("allowzero")
	if to := c.array(1); to.Rank() > 1 {
		refuse("the shape must be a list, not %v", to.Type)
	}
	shape := c.ints(1)
	for i, size := range shape {
		if size == 0 && !zeros {
			shape[i] = x.Dim(i)
		}
	}
	return x.Reshape(shape...)
}

func flatten(c *call) tensor {
	x := c.in(0)
	axis := attr(c, "axis", 1)
	if axis != x.Rank() {
		axis = axisOf(axis, x.Rank())
	}
	return x.Reshape(count(x.Shape()[:axis]), count(x.Shape()[axis:]))
}

func squeeze(c *call) tensor {
	x, given := c.in(0), c.moved("axes", 13, 1)
	axes := axesOf(given, x.Rank())
	var shape []int
	for axis, size := range x.Shape() {
		if chosen := slices.Contains(axes, axis); size != 1 && chosen && len(given) > 0 {
			refuse("axis %d of %v does not have size 1", axis, x)
		} else if size != 1 || !chosen {
			shape = append(shape, size)
		}
	}
	return x.Reshape(shape...)
}

func unsqueeze(c *call) tensor { return c.in(0).Unsqueeze(c.moved("axes", 13, 1)...) }

func transpose(c *call) tensor {
	x := c.in(0)
	return x.Permute(attr(c, "perm", generate(x.Rank(), func(i int) int { return x.Rank() - 1 - i }))...)
}

func expand(c *call) tensor {
	x, shape := c.in(0), c.sizes(1)
	shape = append(slices.Repeat([]int{1}, max(x.Rank()-len(shape), 0)), shape...)
	for i, size := range x.Shape() {
		if axis := len(shape) - x.Rank() + i; shape[axis] == 1 {
			shape[axis] = size
		}
	}
	return x.Expand(shape...)
}

func tile(c *call) tensor {
	counts := c.sizes(1)
	return ranked(c.in(0), len(counts)).Repeat(counts...)
}

func concat(c *call) tensor {
	first, axis := c.in(0), required[int](c, "axis")
	parts := slices.DeleteFunc(c.from(0), func(x tensor) bool { return count(x.Shape()) == 0 })
	switch len(parts) {
	case 0:
		return builder.Cat(axis, c.from(0)...)
	case 1:
		axisOf(axis, first.Rank())
		return parts[0]
	}
	return builder.Cat(axis, parts...)
}

func split(c *call) []tensor {
	x, sizes := c.in(0), c.moved("split", 13, 1)
	axis, n := c.axis(x, 0), attr(c, "num_outputs", len(c.node.out))
	if len(sizes) == 0 {
		if n < 1 {
			refuse("num_outputs must be positive, not %d", n)
		}
		whole := x.Dim(axis)
		part := (whole + n - 1) / n
		sizes = generate(len(c.node.out), func(i int) int { return max(min(part, whole-i*part), 0) })
	}
	return x.SplitSizes(axis, sizes...)
}

func slice(c *call) tensor {
	x, starts, ends, axes, steps := c.in(0), c.moved("starts", 10, 1), c.moved("ends", 10, 2), c.moved("axes", 10, 3), c.ints(4)
	if len(axes) == 0 {
		axes = span(0, len(starts))
	}
	if len(steps) == 0 {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	if n := len(starts); len(ends) != n || len(axes) != n || len(steps) != n {
		refuse("the starts %v, ends %v, axes %v and steps %v differ in length", starts, ends, axes, steps)
	}
	for i, axis := range axesOf(axes, x.Rank())[:len(axes)] {
		if n := x.Dim(axis); steps[i] >= 0 {
			x = x.SliceStep(axis, starts[i], ends[i], steps[i])
		} else if n > 0 {
			start, end := max(clampIndex(starts[i], n, -1), 0), clampIndex(ends[i], n, -1)
			x = x.Flip(axis).SliceStep(axis, n-1-start, n-1-end, -max(steps[i], -n))
		}
	}
	return x
}

// padCounts lists counts for the last axes in the order of [builder.Tensor.Pad].
func padCounts(before, after []int) (counts []int) {
	for i := range slices.Backward(before) {
		counts = append(counts, before[i], after[i])
	}
	return counts
}

func pad(c *call) tensor {
	x, pads := c.in(0), c.moved("pads", 11, 1)
	axes := axesOf(c.ints(3), x.Rank())
	if len(pads) != 2*len(axes) {
		refuse("the pads %v need two entries for each of %d axes", pads, len(axes))
	}
	before, after := make([]int, x.Rank()), make([]int, x.Rank())
	for i, axis := range axes {
		before[axis], after[axis] = pads[i], pads[len(axes)+i]
	}
	counts := padCounts(before, after)
	switch c.choice("mode", "constant", "reflect", "edge", "wrap") {
	case "reflect":
		return reflect(c, x, before, after)
	case "edge":
		return x.PadReplicate(counts...)
	case "wrap":
		return x.PadCircular(counts...)
	}
	if !c.has(2) || count(c.in(2).Shape()) == 0 {
		return x.Pad(attr(c, "value", 0.0), counts...)
	}
	return c.padWith(x, c.in(2).Reshape(), counts)
}

// padWith is [builder.Tensor.Pad] with a value that need not be known.
func (c *call) padWith(x, fill tensor, counts []int) tensor {
	if a, err := c.evaluate(fill); err == nil && (a.DType != ir.I64 || a.At(0) == 0) {
		return x.Pad(a.At(0), counts...)
	}
	return builder.Where(c.full(ir.Bool, 1, x.Shape()...).Pad(0, counts...), x.Pad(0, counts...), fill)
}

// reflect mirrors x as often as it takes, where [builder.Tensor.PadReflect] does so once.
func reflect(c *call, x tensor, before, after []int) tensor {
	for axis := range before {
		x = x.Narrow(axis, max(-before[axis], 0), x.Dim(axis)+min(before[axis], 0)+min(after[axis], 0))
		n, low, high := x.Dim(axis), max(before[axis], 0), max(after[axis], 0)
		if period := max(2*n-2, 1); low > 0 || high > 0 {
			x = x.IndexSelect(axis, c.table(ir.I32, []int{low + n + high}, func(i int) float64 {
				place := ((i-low)%period + period) % period
				return float64(min(place, period-place))
			}))
		}
	}
	return x
}

func centerCropPad(c *call) tensor {
	x, sizes := c.in(0), c.sizes(1)
	before, after := make([]int, x.Rank()), make([]int, x.Rank())
	axes := axesOf(c.list("axes"), x.Rank())
	if len(sizes) != len(axes) {
		refuse("the shape %v needs an entry for each of %d axes", sizes, len(axes))
	}
	for i, axis := range axes {
		growth := sizes[i] - x.Dim(axis)
		before[axis], after[axis] = growth/2, growth-growth/2
	}
	return x.Pad(0, padCounts(before, after)...)
}

func depthToSpace(c *call) tensor {
	x, b := ranked(c.in(0), 4), required[int](c, "blocksize")
	n, h, w := x.Dim(0), x.Dim(2), x.Dim(3)
	if c.choice("mode", "DCR", "CRD") == "DCR" {
		x = x.Unflatten(1, b, b, -1).Permute(0, 3, 4, 1, 5, 2)
	} else {
		x = x.Unflatten(1, -1, b, b).Permute(0, 1, 4, 2, 5, 3)
	}
	return x.Reshape(n, x.Dim(1), h*b, w*b)
}

func spaceToDepth(c *call) tensor {
	x, b := ranked(c.in(0), 4), required[int](c, "blocksize")
	x = x.Unflatten(3, -1, b).Unflatten(2, -1, b)
	if c.choice("mode", "DCR", "CRD") == "DCR" {
		return x.Permute(0, 3, 5, 1, 2, 4).Flatten(1, 3)
	}
	return x.Permute(0, 1, 3, 5, 2, 4).Flatten(1, 3)
}

func trilu(c *call) tensor {
	x, k := c.in(0), c.g.Const(0)
	if c.has(1) {
		k = c.in(1).Reshape()
	}
	diagonal, keeps := c.places(ir.I64, x.Dim(-1), 1, 2).Sub(c.places(ir.I64, x.Dim(-2), 0, 2)), tensor.Le
	if c.unless("upper") {
		keeps = tensor.Ge
	}
	return builder.Where(keeps(diagonal, k), x, c.full(x.DType(), 0))
}
