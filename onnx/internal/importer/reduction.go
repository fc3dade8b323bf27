package importer

import (
	"github.com/gradc/gradc/ir"
)

// A reducer combines the elements along axes, of which there is at least one.
type reducer func(x tensor, axes ...int) tensor

var reductionOps = map[string]op{
	"ReduceSum":       reduction(tensor.Sum),
	"ReduceProd":      reduction(tensor.Prod),
	"ReduceMean":      reduction(mean),
	"ReduceMax":       reduction(extreme(tensor.Amax, tensor.Any, -1)),
	"ReduceMin":       reduction(extreme(tensor.Amin, tensor.All, 1)),
	"ReduceL1":        reduction(func(x tensor, axes ...int) tensor { return x.Abs().Sum(axes...) }),
	"ReduceSumSquare": reduction(func(x tensor, axes ...int) tensor { return x.Square().Sum(axes...) }),
	"ReduceL2":        reduction(ofFloats(func(x tensor, axes ...int) tensor { return x.Norm(2, axes...) })),
	"ReduceLogSum":    reduction(ofFloats(func(x tensor, axes ...int) tensor { return x.Sum(axes...).Log() })),
	"ReduceLogSumExp": reduction(ofFloats(tensor.LogSumExp)),

	"ArgMax":       argExtreme(tensor.ArgMax),
	"ArgMin":       argExtreme(tensor.ArgMin),
	"CumSum":       running(tensor.CumSum, 0),
	"CumProd":      running(tensor.CumProd, 1),
	"LogCumSumExp": one(func(c *call) tensor { return c.in(0).LogCumSumExp(c.axis(c.in(0), 0)) }),
	"TopK":         many(topK).fixing(1),
}

func reduction(f reducer) op {
	return one(func(c *call) tensor {
		x, given, keep := c.in(0), attr(c, "axes", c.ints(1)), c.unless("keepdims")
		if none := c.flag("noop_with_empty_axes"); len(given) == 0 && none || x.Rank() == 0 {
			return f(x.Unsqueeze(0), 0).To(x.DType())
		}
		axes := axesOf(given, x.Rank())
		y := f(x, axes...).To(x.DType())
		if keep {
			return y.Unsqueeze(axes...)
		}
		return y
	}).fixing(1)
}

func ofFloats(f reducer) reducer {
	return func(x tensor, axes ...int) tensor { return inFloats(x, func(x tensor) tensor { return f(x, axes...) }) }
}

func mean(x tensor, axes ...int) tensor {
	if x.DType().IsFloat() {
		return x.Mean(axes...)
	}
	wide := x.To(ir.I64) // the sum may not fit the type that the mean does
	return wide.Sum(axes...).TruncDiv(wide.Count(axes...))
}

// extreme is a reducer that gives, of no floats, the infinity of the given sign.
func extreme(numbers, bools reducer, sign float64) reducer {
	return func(x tensor, axes ...int) tensor {
		switch {
		case x.DType() == ir.Bool:
			return bools(x, axes...)
		case x.DType().IsFloat() && count(x.Shape()) == 0:
			return x.Sum(axes...).FullLike(sign).Div(0)
		}
		return numbers(x, axes...)
	}
}

func argExtreme(f func(x tensor, axis int) tensor) op {
	return one(func(c *call) (index tensor) {
		x := c.in(0)
		axis := c.axis(x, 0)
		if c.flag("select_last_index") {
			index = f(x.Flip(axis), axis).Neg().Add(x.Dim(axis) - 1)
		} else {
			index = f(x, axis)
		}
		if c.unless("keepdims") {
			return index.Unsqueeze(axis)
		}
		return index
	})
}

// running is an op that combines each element with those before it, starting from first.
func running(f func(x tensor, axis int) tensor, first float64) op {
	return one(func(c *call) tensor {
		x, reverse := c.in(0), c.flag("reverse")
		axis := axisOf(c.int(1), x.Rank())
		if reverse {
			x = x.Flip(axis)
		}
		if c.flag("exclusive") {
			counts := make([]int, 2*(x.Rank()-axis))
			counts[len(counts)-2] = 1
			x = x.Pad(first, counts...).Narrow(axis, 0, x.Dim(axis))
		}
		if x = f(x, axis); reverse {
			return x.Flip(axis)
		}
		return x
	}).fixing(1)
}

func topK(c *call) []tensor {
	c.ignore("sorted")
	x, k, choose := c.in(0), 0, tensor.BottomK
	if c.since(10) {
		k = c.int(1)
	} else {
		k = required[int](c, "k")
	}
	if c.unless("largest") {
		choose = tensor.TopK
	}
	values, indices := choose(x, k, c.axis(x, -1))
	return []tensor{values, indices}
}
