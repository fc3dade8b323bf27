package onnxout

import (
	"math"
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// A rule writes a node that has one result.
type rule func(g *graph, n *ir.Node) string

var rules map[ir.Op]rule

func init() { // since the rules come back to the table
	rules = map[ir.Op]rule{
		ir.Const: func(g *graph, n *ir.Node) string { return g.constant(n.Attrs.Data) },
		ir.Iota:  counting,

		ir.Neg: each("Neg"), ir.Abs: each("Abs"), ir.Add: each("Add"), ir.Sub: each("Sub"), ir.Mul: each("Mul"),
		ir.Div: each("Div"), ir.Rem: each("Mod", set("fmod", 1)), ir.Max: each("Max"), ir.Min: each("Min"),
		ir.Sqrt: each("Sqrt"), ir.Exp: each("Exp"), ir.Log: each("Log"), ir.Tanh: each("Tanh"), ir.Erf: each("Erf"),
		ir.Sin: each("Sin"), ir.Cos: each("Cos"), ir.Floor: each("Floor"), ir.Round: each("Round"), ir.Pow: each("Pow"),
		ir.Eq: each("Equal"), ir.Lt: each("Less"), ir.Le: each("LessOrEqual"), ir.Select: each("Where"),
		ir.Not: logical("Not"), ir.And: logical("And"), ir.Or: logical("Or"), ir.Xor: logical("Xor"), ir.Shr: shift,
		ir.ReLU: each("Relu"), ir.Sigmoid: each("Sigmoid"),
		ir.Atan2:   func(g *graph, n *ir.Node) string { return g.op("Atan", nil, g.value(n.Args[0])) },
		ir.Convert: func(g *graph, n *ir.Node) string { return g.cast(g.value(n.Args[0]), n.Attrs.To.DType) },

		ir.Copy: operand, ir.Check: operand, ir.CheckFinite: operand, // ONNX cannot fail a call

		ir.Reshape:   func(g *graph, n *ir.Node) string { return g.reshape(g.value(n.Args[0]), n.Results[0].Shape...) },
		ir.Transpose: func(g *graph, n *ir.Node) string { return g.transpose(g.value(n.Args[0]), n.Attrs.Axes) },
		ir.Broadcast: func(g *graph, n *ir.Node) string {
			return g.op("Expand", nil, g.narrow(n), g.ints(n.Results[0].Shape...))
		},
		ir.Slice: slice, ir.Window: window, ir.Pad: pad, ir.Concat: alongAxis("Concat"),
		ir.Gather: gather, ir.ScatterAdd: scatter("add"), ir.ScatterSet: scatter("none"),
		ir.ScatterMax: scatter("max"), ir.ScatterMin: scatter("min"),

		ir.Sum: reduce("ReduceSum", ""), ir.Prod: reduce("ReduceProd", ""), ir.Mean: reduce("ReduceMean", "AveragePool"),
		ir.Amax: reduce("ReduceMax", "MaxPool"), ir.Amin: reduce("ReduceMin", ""),
		ir.Softmax: alongAxis("Softmax"), ir.LogSoftmax: alongAxis("LogSoftmax"),
		ir.ArgMax: argExtreme("ArgMax"), ir.ArgMin: argExtreme("ArgMin"), ir.CumSum: cumSum, ir.ArgSort: argSort,

		ir.Dot: dot, ir.Conv: conv, ir.ConvInput: convInput,
	}
}

// write writes a node, and returns the names of its results.
func (g *graph) write(n *ir.Node) []string {
	switch n.Op {
	case ir.Barrier, ir.HostStart, ir.HostWait:
		return g.all(n.Args)
	case ir.Cond:
		return g.cond(n)
	case ir.Scan:
		return g.scan(n)
	case ir.While:
		return g.while(n)
	}
	return []string{rules[n.Op](g, n)}
}

func operand(g *graph, n *ir.Node) string { return g.value(n.Args[0]) }

// narrow returns the operand of a Broadcast, shaped so that ONNX broadcasts it alike.
func (g *graph) narrow(n *ir.Node) string {
	x, axes := n.Args[0], n.Attrs.Axes
	if len(axes) == 0 || axes[0] == n.Results[0].Rank()-len(axes) {
		return g.value(x)
	}
	shape := rewrite.Ones(n.Results[0].Rank())
	for i, axis := range axes {
		shape[axis] = x.Shape[i]
	}
	return g.reshape(g.value(x), shape[axes[0]:]...)
}

// each is an elementwise op, which broadcasts to the shape of any one whole operand.
func each(op string, a ...*onnxpb.Attribute) rule {
	return func(g *graph, n *ir.Node) string {
		whole := max(slices.IndexFunc(n.Args, func(v *ir.Value) bool { return v.Op() != ir.Broadcast }), 0)
		inputs := make([]string, len(n.Args))
		for i, v := range n.Args {
			if i != whole && v.Op() == ir.Broadcast {
				inputs[i] = g.narrow(v.Def)
			} else {
				inputs[i] = g.value(v)
			}
		}
		return g.op(op, a, inputs...)
	}
}

func logical(op string) rule {
	return func(g *graph, n *ir.Node) string {
		if n.Args[0].DType == ir.Bool {
			return each(op)(g, n)
		}
		return each("Bitwise"+op)(g, n)
	}
}

// shift divides the bits that stay, exactly, and clears the copies of the sign.
func shift(g *graph, n *ir.Node) string {
	x, t, count := g.value(n.Args[0]), n.Args[0].DType, n.Attrs.Count
	if count == 0 {
		return x
	}
	bits := func(v int64) string { return g.cast(g.constant(ir.ArrayOf([]int64{v})), t) }
	quotient := g.op("Div", nil, g.op("BitwiseAnd", nil, x, bits(-1<<count)), bits(1<<count))
	return g.op("BitwiseAnd", nil, quotient, bits(1<<(8*t.Size()-count)-1))
}

func counting(g *graph, n *ir.Node) string {
	shape, axis := n.Results[0].Shape, n.Attrs.Axis
	places := g.op("Range", nil, g.number(ir.I32, 0), g.number(ir.I32, float64(shape[axis])), g.number(ir.I32, 1))
	if len(shape) == 1 {
		return places
	}
	return g.op("Expand", nil, g.reshape(places, append([]int{shape[axis]}, rewrite.Ones(len(shape)-axis-1)...)...), g.ints(shape...))
}

func slice(g *graph, n *ir.Node) string {
	a := *n.Attrs
	if len(a.Start) == 0 {
		return operand(g, n)
	}
	ends := make([]int, len(a.Start))
	for i, start := range a.Start {
		if ends[i] = start + a.Size[i]*a.Step[i]; ends[i] < 0 {
			ends[i] = math.MinInt
		}
	}
	return g.op("Slice", nil, operand(g, n), g.ints(a.Start...), g.ints(ends...), g.ints(rewrite.OtherAxes(len(ends), nil)...), g.ints(a.Step...))
}

// window gathers along each axis, and then moves the windows' elements to the end.
func window(g *graph, n *ir.Node) string {
	x, a := operand(g, n), *n.Attrs
	var order, inside []int
	for axis, places := range n.Results[0].Shape[:n.Args[0].Rank()] {
		at := axis + len(inside)
		order = append(order, at)
		if i := slices.Index(a.Axes, axis); i >= 0 {
			index := make([]int32, places*a.Size[i])
			for k := range index {
				index[k] = int32(k/a.Size[i]*a.Step[i] + k%a.Size[i]*a.Dilate[i])
			}
			x, inside = g.op("Gather", attrs{set("axis", at)}, x, g.constant(ir.ArrayOf(index, places, a.Size[i]))), append(inside, at+1)
		}
	}
	return g.transpose(x, append(order, inside...))
}

func pad(g *graph, n *ir.Node) string {
	return g.op("Pad", nil, operand(g, n), g.ints(slices.Concat(n.Attrs.Low, n.Attrs.High)...), g.value(n.Args[1]))
}

func alongAxis(op string) rule {
	return func(g *graph, n *ir.Node) string { return g.op(op, attrs{set("axis", n.Attrs.Axis)}, g.all(n.Args)...) }
}

// index returns the index of a gather or a scatter. One that gradc would have
// checked is left to the checks of whatever runs the model; any other is clamped.
func (g *graph) index(n *ir.Node) string {
	v := n.Args[1]
	for v.Op().Is(ir.View) || v.Op() == ir.Convert {
		v = v.Def.Args[0]
	}
	if v.Op() == ir.Check {
		return g.value(n.Args[1])
	}
	return g.op("Clip", nil, g.value(n.Args[1]), g.number(ir.I32, 0), g.number(ir.I32, float64(n.Args[0].Shape[n.Attrs.Axis]-1)))
}

// elements returns x and the index with four axes: the batch, those before the
// indexed one, that one, and those after it. shape is the index's.
func (g *graph) elements(n *ir.Node) (x, index string, shape []int) {
	sizes, a := n.Args[0].Shape, *n.Attrs
	count := func(shape []int) int { return ir.Type{Shape: shape}.Elements() }
	batch, before, picked, after := count(sizes[:a.Batch]), count(sizes[a.Batch:a.Axis]), count(n.Args[1].Shape[a.Batch:]), count(sizes[a.Axis+1:])
	shape = []int{batch, before, picked, after}
	return g.reshape(operand(g, n), batch, before, sizes[a.Axis], after), g.op("Expand", nil, g.reshape(g.index(n), batch, 1, picked, 1), g.ints(shape...)), shape
}

func gather(g *graph, n *ir.Node) string {
	if n.Attrs.Batch == 0 {
		return g.op("Gather", attrs{set("axis", n.Attrs.Axis)}, operand(g, n), g.index(n))
	}
	x, index, _ := g.elements(n)
	return g.reshape(g.op("GatherElements", attrs{set("axis", 2)}, x, index), n.Results[0].Shape...)
}

func scatter(reduction string) rule {
	return func(g *graph, n *ir.Node) string {
		x, index, shape := g.elements(n)
		y := g.op("ScatterElements", attrs{set("axis", 2), set("reduction", reduction)}, x, index, g.reshape(g.value(n.Args[2]), shape...))
		return g.reshape(y, n.Results[0].Shape...)
	}
}

// reduce is the op pool, if there is one, where it reduces the windows of an image.
func reduce(op, pool string) rule {
	return func(g *graph, n *ir.Node) string {
		x, axes := n.Args[0], n.Attrs.Axes
		if len(axes) == 0 {
			return g.value(x)
		}
		if rank := n.Results[0].Rank(); pool != "" && x.Op() == ir.Window && x.DType == ir.F32 && 2 < rank && rank <= 5 {
			w := *x.Def.Attrs
			if slices.Equal(w.Axes, rewrite.OtherAxes(rank, []int{0, 1})) && len(axes) == rank-2 && axes[0] == rank && slices.Max(w.Dilate) == 1 {
				return g.op(pool, attrs{set("kernel_shape", w.Size), set("strides", w.Step)}, operand(g, x.Def))
			}
		}
		return g.op(op, attrs{set("keepdims", 0)}, g.value(x), g.ints(axes...))
	}
}

func argExtreme(op string) rule {
	return func(g *graph, n *ir.Node) string {
		return g.cast(g.op(op, attrs{set("axis", n.Attrs.Axis), set("keepdims", 0)}, operand(g, n)), ir.I32)
	}
}

func flag(name string, on bool) *onnxpb.Attribute {
	if on {
		return set(name, 1)
	}
	return set(name, 0)
}

func cumSum(g *graph, n *ir.Node) string {
	return g.op("CumSum", attrs{flag("reverse", n.Attrs.Reverse)}, operand(g, n), g.number(ir.I64, float64(n.Attrs.Axis)))
}

func argSort(g *graph, n *ir.Node) string {
	a := *n.Attrs
	return g.cast(g.node("TopK", attrs{set("axis", a.Axis), flag("largest", a.Reverse)}, 2, operand(g, n), g.ints(n.Args[0].Shape[a.Axis]))[1], ir.I32)
}

// dot arranges each operand as a batch of matrices.
func dot(g *graph, n *ir.Node) string {
	f, sizes := n.Attrs.Formula, map[rune]int{}
	for i, letter := range f.X + f.Y {
		sizes[letter] = slices.Concat(n.Args[0].Shape, n.Args[1].Shape)[i]
	}
	among := func(letters, set string, in bool) string {
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(set, r) != in {
				return -1
			}
			return r
		}, letters)
	}
	batch, rows, columns, inner := among(among(f.Out, f.X, true), f.Y, true), among(f.Out, f.Y, false), among(f.Out, f.X, false), among(f.X, f.Out, false)
	shapeOf := func(groups []string) (shape []int) {
		for i, group := range groups {
			shape = append(shape, 1)
			for _, letter := range group {
				shape[i] *= sizes[letter]
			}
		}
		return shape
	}
	order := func(from, to string) (axes []int) {
		for _, letter := range to {
			axes = append(axes, strings.IndexRune(from, letter))
		}
		return axes
	}
	// regroup gives x one axis for each group of letters.
	regroup := func(x string, from, to []string) string {
		if slices.Equal(from, to) {
			return x
		}
		return g.reshape(x, shapeOf(to)...)
	}
	matrices := func(first, second string) []string { return append(strings.Split(batch, ""), first, second) }
	arrange := func(v *ir.Value, letters, first, second string) string {
		all := batch + first + second
		return regroup(g.transpose(g.value(v), order(letters, all)), strings.Split(all, ""), matrices(first, second))
	}
	y := g.op("MatMul", nil, arrange(n.Args[0], f.X, rows, inner), arrange(n.Args[1], f.Y, inner, columns))
	all := batch + rows + columns
	return g.transpose(regroup(y, matrices(rows, columns), strings.Split(all, "")), order(all, f.Out))
}

func geometry(n *ir.Node) attrs {
	a := *n.Attrs
	return attrs{set("kernel_shape", n.Args[1].Shape[2:]), set("strides", a.Step), set("dilations", a.Dilate),
		set("pads", slices.Concat(a.Low, a.High)), set("group", a.Groups)}
}

func conv(g *graph, n *ir.Node) string { return g.op("Conv", geometry(n), g.all(n.Args)...) }

func convInput(g *graph, n *ir.Node) string {
	a, extra := *n.Attrs, slices.Clone(n.Results[0].Shape[2:])
	for i := range extra {
		extra[i] -= (n.Args[0].Shape[2+i]-1)*a.Step[i] + (n.Args[1].Shape[2+i]-1)*a.Dilate[i] + 1 - a.Low[i] - a.High[i]
	}
	return g.op("ConvTranspose", append(geometry(n), set("output_padding", extra)), g.all(n.Args)...)
}
