package hlo

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// plain holds the ops that StableHLO has under another name, with no attributes.
var plain = map[ir.Op]string{
	ir.Neg: "negate", ir.Abs: "abs", ir.Add: "add", ir.Sub: "subtract", ir.Mul: "multiply", ir.Div: "divide",
	ir.Rem: "remainder", ir.Max: "maximum", ir.Min: "minimum",
	ir.Sqrt: "sqrt", ir.Exp: "exponential", ir.Expm1: "exponential_minus_one", ir.Log: "log", ir.Log1p: "log_plus_one",
	ir.Tanh: "tanh", ir.Erf: "chlo.erf", ir.Sin: "sine", ir.Cos: "cosine", ir.Floor: "floor",
	ir.Round: "round_nearest_even", ir.Pow: "power", ir.Atan2: "atan2",
	ir.Not: "not", ir.And: "and", ir.Or: "or", ir.Xor: "xor",
	ir.Select: "select", ir.Convert: "convert", ir.Reshape: "reshape",
}

var comparisons = map[ir.Op]string{ir.Eq: "EQ", ir.Ne: "NE", ir.Lt: "LT", ir.Le: "LE"}

func (w *writer) primitive(n *ir.Node, args []value) value {
	a, t := n.Attrs, n.Results[0].Type
	switch {
	case t.Elements() == 0:
		return w.constant(ir.NewArray(t))
	case n.Op == ir.Copy, n.Op == ir.Abs && t.DType == ir.U8:
		return args[0]
	case (n.Op == ir.Div || n.Op == ir.Rem) && !t.DType.IsFloat():
		zero := w.full(t, 0)
		return w.choose(w.compare("EQ", args[1], zero), zero, w.op(plain[n.Op], t, "", args...))
	case plain[n.Op] != "":
		return w.op(plain[n.Op], t, "", args...)
	case comparisons[n.Op] != "":
		return w.compare(comparisons[n.Op], args[0], args[1])
	}
	switch n.Op {
	case ir.Const:
		return w.constant(a.Data)
	case ir.Iota:
		return w.iota(t.Shape, a.Axis)
	case ir.Shr:
		return w.op("shift_right_logical", t, "", args[0], w.full(t, float64(a.Count)))
	case ir.Broadcast:
		return w.op("broadcast_in_dim", t, array("broadcast_dimensions", a.Axes), args...)
	case ir.Transpose:
		return w.transpose(args[0], a.Axes)
	case ir.Slice:
		return w.slice(args[0], a)
	case ir.Pad:
		interior := each(a.Step, func(step int) int { return step - 1 })
		return w.op("pad", t, attributes(array("edge_padding_low", a.Low), array("edge_padding_high", a.High), array("interior_padding", interior)), args...)
	case ir.Concat:
		return w.op("concatenate", t, integer("dimension", a.Axis), args...)
	case ir.Gather:
		return w.gather(args[0], args[1], a.Batch, a.Axis)
	case ir.ScatterAdd, ir.ScatterMax, ir.ScatterMin, ir.ScatterSet:
		return w.update(n, args[0], args[1], args[2])
	case ir.Sum:
		return w.reduce("add", args[0], w.scalar(t.DType, 0), a.Axes)
	case ir.Prod:
		return w.reduce("multiply", args[0], w.scalar(t.DType, 1), a.Axes)
	case ir.Amax:
		return w.reduce("maximum", args[0], w.constant(extremes[t.DType][0]), a.Axes)
	case ir.Amin:
		return w.reduce("minimum", args[0], w.constant(extremes[t.DType][1]), a.Axes)
	case ir.CumSum:
		return w.cumSum(args[0], a)
	case ir.ArgSort:
		return w.argSort(args[0], a)
	case ir.Dot, ir.Conv, ir.ConvInput, ir.ConvWeight:
		return w.product(n, args[0], args[1])
	}
	panic("gradc: internal error: " + string(n.Op) + " has no StableHLO")
}

// extremes holds the lowest and highest value of each type in which ops compute.
var extremes = map[ir.DType][2]*ir.Array{
	ir.F32: {ir.Scalar(ir.F32, math.Inf(-1)), ir.Scalar(ir.F32, math.Inf(1))},
	ir.F64: {ir.Scalar(ir.F64, math.Inf(-1)), ir.Scalar(ir.F64, math.Inf(1))},
	ir.I32: {ir.Scalar(ir.I32, math.MinInt32), ir.Scalar(ir.I32, math.MaxInt32)},
	ir.I64: {ir.ArrayOf([]int64{math.MinInt64}), ir.ArrayOf([]int64{math.MaxInt64})},
	ir.U8:  {ir.Scalar(ir.U8, 0), ir.Scalar(ir.U8, math.MaxUint8)},
	ir.I8:  {ir.Scalar(ir.I8, math.MinInt8), ir.Scalar(ir.I8, math.MaxInt8)},
}

func (w *writer) compare(direction string, x, y value) value {
	return w.op("compare", retyped(x.Type, ir.Bool), "comparison_direction = #stablehlo<comparison_direction "+direction+">", x, y)
}

func (w *writer) choose(cond, x, y value) value { return w.op("select", x.Type, "", cond, x, y) }

func (w *writer) iota(shape []int, axis int) value {
	return w.op("iota", ir.Type{DType: ir.I32, Shape: shape}, integer("iota_dimension", axis))
}

func (w *writer) reshape(x value, shape []int) value {
	return w.op("reshape", reshaped(x.Type, shape), "", x)
}

func (w *writer) transpose(x value, order []int) value {
	if slices.IsSorted(order) {
		return x
	}
	return w.op("transpose", reshaped(x.Type, rewrite.Pick(x.Shape, order)), array("permutation", order), x)
}

func (w *writer) reverse(x value, axes []int) value {
	if len(axes) == 0 {
		return x
	}
	return w.op("reverse", x.Type, array("dimensions", axes), x)
}

// slice takes the elements forwards, and then turns the axes whose step is negative.
func (w *writer) slice(x value, a *ir.Attrs) value {
	var start, limit, strides, backwards []int
	for axis, step := range a.Step {
		first, last := a.Start[axis], a.Start[axis]+(a.Size[axis]-1)*step
		start, limit, strides = append(start, min(first, last)), append(limit, max(first, last)+1), append(strides, max(step, -step))
		if step < 0 {
			backwards = append(backwards, axis)
		}
	}
	attrs := attributes(array("start_indices", start), array("limit_indices", limit), array("strides", strides))
	return w.reverse(w.op("slice", reshaped(x.Type, a.Size), attrs, x), backwards)
}

// combiner returns a region that applies an op to two scalars, or keeps the second if op is "".
func (w *writer) combiner(op string, elements ir.DType) block {
	t := ir.Type{DType: elements}
	return block{[]ir.Type{t, t}, func(xs []value) []value {
		if op == "" {
			return xs[1:]
		}
		return []value{w.op(op, t, "", xs...)}
	}}
}

func (w *writer) reduce(op string, x, identity value, axes []int) value {
	if len(axes) == 0 {
		return x
	}
	t := reshaped(x.Type, rewrite.Pick(x.Shape, rewrite.OtherAxes(x.Rank(), axes)))
	return w.nested("reduce", []ir.Type{t}, array("dimensions", axes), []value{x, identity}, w.combiner(op, x.DType))[0]
}

// cumSum sums windows as long as the axis, a form that XLA knows for a running sum.
func (w *writer) cumSum(x value, a *ir.Attrs) value {
	window, low, high := rewrite.Ones(x.Rank()), make([]int, x.Rank()), make([]int, x.Rank())
	window[a.Axis], low[a.Axis] = x.Shape[a.Axis], x.Shape[a.Axis]-1
	if a.Reverse {
		low, high = high, low
	}
	attrs := attributes(array("window_dimensions", window), padding(low, high))
	return w.nested("reduce_window", []ir.Type{x.Type}, attrs, []value{x, w.scalar(x.DType, 0)}, w.combiner("add", x.DType))[0]
}

func (w *writer) argSort(x value, a *ir.Attrs) value {
	key, index := ir.Type{DType: x.DType}, ir.Type{DType: ir.I32}
	before := block{[]ir.Type{key, key, index, index}, func(params []value) []value {
		p, q := params[0], params[1]
		if a.Reverse {
			p, q = q, p
		}
		// A NaN is the greatest: anything but a NaN comes before it.
		return []value{w.choose(w.compare("NE", q, q), w.compare("EQ", p, p), w.compare("LT", p, q))}
	}}
	args := []value{x, w.iota(x.Shape, a.Axis)}
	return w.nested("sort", typesOf(args), attributes(integer("dimension", a.Axis), "is_stable = true"), args, before)[1]
}
