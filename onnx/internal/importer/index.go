package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

var indexOps = map[string]op{
	"Gather":          one(gather),
	"GatherElements":  one(gatherElements),
	"GatherND":        one(gatherND),
	"Scatter":         one(scatterElements),
	"ScatterElements": one(scatterElements),
	"ScatterND":       one(scatterND),
	"TensorScatter":   one(tensorScatter),
	"ReverseSequence": one(reverseSequence),
}

// wrapped counts the negative indices from the end of an axis of size n.
func (c *call) wrapped(index tensor, n int) tensor {
	// An exporter picks each size out of a shape with a constant like this.
	if v, _, _ := builder.Definition(index); v.Op() == ir.Const && v.Elements() == 1 && v.Def.Attrs.Data.At(0) >= 0 {
		return index
	}
	return c.fold(builder.Where(index.Lt(0), index.Add(n), index))
}

// checked is [call.wrapped] as an I64, and fails the call unless the indices are in range.
func (c *call) checked(index tensor, n int) tensor {
	return c.fold(c.wrapped(index.To(ir.I64), n).Expect(c.node.kind, builder.Within("index", 0, float64(n-1))))
}

func gather(c *call) tensor {
	x := c.in(0)
	axis := c.axis(x, 0)
	index := c.wrapped(c.in(1), x.Dim(axis))
	if w := c.values[c.node.in[0]]; axis == 0 && builder.NarrowOf(w) != nil {
		return functional.Rows(w, index)
	}
	if count(index.Shape()) == 1 { // as a slice, it is a view
		if a, err := c.evaluate(index); err == nil && a.At(0) >= 0 {
			return x.Index(axis, int(a.At(0))).Unsqueeze(span(axis, axis+index.Rank())...)
		}
	}
	return x.IndexSelect(axis, index)
}

func gatherElements(c *call) tensor {
	x := c.in(0)
	axis := c.axis(x, 0)
	return x.Gather(axis, c.wrapped(c.in(1), x.Dim(axis)))
}

// locate merges the axes of x that the last axis of index chooses among, after
// some that both share. It returns x's rows, and the row for each tuple of indices.
func (c *call) locate(x, index tensor, shared int) (rows, row tensor) {
	end := shared + index.Dim(-1)
	if shared < 0 || shared >= index.Rank() || end > x.Rank() || !slices.Equal(x.Shape()[:shared], index.Shape()[:shared]) {
		refuse("the indices %v do not fit %v", index, x)
	}
	row = c.full(ir.I64, 0, index.Shape()[:index.Rank()-1]...)
	for axis, size := range x.Shape()[:end] {
		if row = row.Mul(size); axis < shared {
			row = row.Add(c.places(ir.I64, size, axis, row.Rank()))
		} else {
			row = row.Add(c.checked(index.Index(-1, axis-shared), size))
		}
	}
	return x.Reshape(append([]int{count(x.Shape()[:end])}, x.Shape()[end:]...)...), c.fold(row)
}

func gatherND(c *call) tensor {
	rows, row := c.locate(c.in(0), c.in(1), attr(c, "batch_dims", 0))
	return rows.IndexSelect(0, row)
}

func scatterND(c *call) tensor {
	rows, row := c.locate(c.in(0), c.in(1), 0)
	return scatterRows(c, rows, row, c.in(2)).Reshape(c.in(0).Shape()...)
}

func scatterElements(c *call) tensor {
	x := c.in(0)
	axis, index := c.axis(x, 0), ranked(c.in(1), x.Rank())
	place := c.full(ir.I64, 0, index.Shape()...)
	for a, size := range x.Shape() {
		if place = place.Mul(size); a == axis {
			place = place.Add(c.checked(index, size))
		} else if index.Dim(a) <= size {
			place = place.Add(c.places(ir.I64, index.Dim(a), a, x.Rank()))
		} else {
			refuse("the indices %v do not fit %v", index, x)
		}
	}
	return scatterRows(c, x.Flatten(), place, c.in(2)).Reshape(x.Shape()...)
}

var scatterReductions = map[string]builder.Reduction{
	"add": builder.ReduceSum, "mean": builder.ReduceMean, "max": builder.ReduceMax, "min": builder.ReduceMin,
}

// scatterRows combines each update with the row of x that index names.
func scatterRows(c *call, x, index, updates tensor) tensor {
	reduction := c.choice("reduction", "none", "add", "mul", "max", "min", "mean")
	switch want := slices.Concat(index.Shape(), x.Shape()[1:]); {
	case !slices.Equal(updates.Shape(), want):
		refuse("the updates %v should have the shape %v", updates, want)
	case count(want) == 0:
		return x
	case reduction == "none":
		return x.IndexCopy(0, index, updates)
	case reduction != "mul":
		return x.IndexReduce(0, index, updates, scatterReductions[reduction])
	}
	// No scatter multiplies, so a loop applies the updates one by one.
	n := count(index.Shape())
	turns := []tensor{index.Reshape(n), updates.Reshape(append([]int{n}, x.Shape()[1:]...)...)}
	x, _ = builder.Scan(x, turns, func(x tensor, turn []tensor) (tensor, []tensor) {
		return x.IndexCopy(0, turn[0], x.IndexSelect(0, turn[0]).Mul(turn[1])), nil
	})
	return x
}

func tensorScatter(c *call) tensor {
	cache, update := c.in(0), c.in(1)
	axis := c.axis(cache, -2)
	index := c.places(ir.I64, update.Dim(axis), axis, cache.Rank())
	if c.has(2) {
		index = index.Add(along(c.in(2), 0, cache.Rank()))
	}
	if c.choice("mode", "linear", "circular") == "circular" {
		index = index.Remainder(cache.Dim(axis))
	}
	return cache.Scatter(axis, index.Expand(update.Shape()...), update)
}

func reverseSequence(c *call) tensor {
	x := c.in(0)
	time := axisOf(attr(c, "time_axis", 0), x.Rank())
	steps, lengths := c.places(ir.I64, x.Dim(time), time, x.Rank()), along(c.in(1), axisOf(attr(c, "batch_axis", 1), x.Rank()), x.Rank())
	return x.Gather(time, builder.Where(steps.Lt(lengths), lengths.Sub(steps).Sub(1), steps).Expand(x.Shape()...))
}
