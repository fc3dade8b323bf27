package randgraph

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
)

// A recipe emits op on random operands within its domain, and returns the values that
// later ops may use. It returns nil if the operands that it drew do not suit.
type recipe func(g *generator, op ir.Op) []*ir.Value

var (
	recipeOf  = map[ir.Op]recipe{}
	smoothOps []ir.Op
	families  [][]ir.Op // the ops of each recipe, as many times as its weight
)

func init() { // the recipes of regions use the table, so it cannot be a plain initializer
	// The weight says how often New draws a recipe. Smooth leaves out the discrete
	// ops, which make no float that has a derivative.
	discrete := func(weight int, r recipe, ops ...ir.Op) {
		for _, op := range ops {
			recipeOf[op] = r
		}
		families = append(families, slices.Repeat([][]ir.Op{ops}, weight)...)
	}
	add := func(weight int, r recipe, ops ...ir.Op) {
		discrete(weight, r, ops...)
		smoothOps = append(smoothOps, ops...)
	}
	add(2, ofNumber, ir.Neg, ir.Abs, ir.ReLU)
	add(6, arithmetic, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min)
	add(2, unary, ir.Tanh, ir.Erf, ir.Sigmoid, ir.LogSigmoid, ir.GELU, ir.GELUTanh)
	add(2, unary, ir.Copy, ir.CheckFinite, ir.Assign)
	add(1, ofBounded, ir.Sin, ir.Cos, ir.Sinh, ir.Cosh)
	add(2, ofPositive, ir.Sqrt, ir.Log, ir.Log1p, ir.Exp, ir.Expm1)
	add(1, special, ir.Asinh, ir.Acosh, ir.Atanh, ir.Erfc, ir.ErfInv, ir.LogNdtr, ir.Lgamma, ir.Polygamma)
	add(1, byPositive, ir.Atan2, ir.XLogY)
	add(2, division, ir.Div, ir.Rem)
	add(1, power, ir.Pow)
	add(2, rounding, ir.Floor, ir.Round, ir.Sign)
	add(1, barrier, ir.Barrier)
	add(2, selection, ir.Select)
	add(4, reduction, ir.Sum, ir.Prod, ir.Amax, ir.Amin)
	add(2, statistic, ir.Mean, ir.LogSumExp, ir.Standardize)
	add(1, softmax, ir.Softmax, ir.LogSoftmax)
	add(1, cumSum, ir.CumSum)
	add(3, view, ir.Reshape, ir.Broadcast, ir.Transpose)
	add(2, slice, ir.Slice)
	add(2, window, ir.Window, ir.Unwindow)
	add(2, pad, ir.Pad)
	add(2, concat, ir.Concat)
	add(3, indexing, ir.Gather, ir.ScatterAdd, ir.ScatterSet, ir.ScatterDrop)
	add(1, indexing, ir.ScatterMax, ir.ScatterMin)
	add(2, ranking, ir.ArgSort, ir.ArgMax, ir.ArgMin, ir.LastOccurrence)
	add(5, dot, ir.Dot)
	add(3, conv, ir.Conv, ir.ConvInput, ir.ConvWeight)
	add(2, ofMatrix, ir.Cholesky, ir.Eigh, ir.QR, ir.SVD, ir.TriangularSolve, ir.LU, ir.Solve, ir.MatrixExp)
	add(2, loop, ir.Scan, ir.Vmap)
	add(2, call, ir.Cond, ir.Checkpoint)
	add(1, custom, ir.Custom)
	discrete(2, bitwise, ir.And, ir.Or, ir.Xor, ir.Not, ir.Shr)
	discrete(2, comparison, ir.Eq, ir.Ne, ir.Lt, ir.Le)
	discrete(2, conversion, ir.Convert)
	discrete(1, check, ir.Check)
	discrete(1, while, ir.While)
}

func values(vs ...*ir.Value) []*ir.Value { return vs }

// try emits a node if its attributes fit its operands, and its result is not too large.
func (g *generator) try(op ir.Op, a ir.Attrs, args ...*ir.Value) []*ir.Value {
	types, err := ir.Infer(&ir.Node{Op: op, Attrs: &a, Args: args})
	if err != nil || types[0].Elements() > g.maxElements || g.smooth && types[0].Elements() == 0 {
		return nil
	}
	return values(g.Emit(op, a, args...))
}

// ties chooses how an op treats ties, if it has a choice.
func (g *generator) ties(op ir.Op) (a ir.Attrs) {
	if slices.Contains([]ir.Op{ir.Max, ir.Min, ir.Amax, ir.Amin}, op) && g.chance(2) {
		a.Name = attr.FirstOfTies
	}
	return a
}

// unary serves any function of one float that is defined everywhere, and neither jumps nor grows fast.
func unary(g *generator, op ir.Op) []*ir.Value { return values(g.Op(op, g.some(g.floats, 0))) }

func ofNumber(g *generator, op ir.Op) []*ir.Value { return values(g.Op(op, g.some(g.storable(), 0))) }

// ofBounded serves functions that would magnify the rounding of a large operand without bound.
func ofBounded(g *generator, op ir.Op) []*ir.Value {
	bound := 2.0
	if op == ir.Sin || op == ir.Cos {
		bound = 2 * math.Pi
	}
	return values(g.Op(op, g.within(g.some(g.floats, 0), bound)))
}

func ofPositive(g *generator, op ir.Op) []*ir.Value {
	return values(g.Op(op, g.positive(g.some(g.floats, 0))))
}

// special keeps each special function's operand well inside its domain.
func special(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.floats, 0)
	switch op {
	case ir.Atanh, ir.ErfInv:
		x = g.within(x, 0.75)
	case ir.Acosh, ir.Lgamma, ir.Polygamma:
		x = g.Shift(g.positive(x), 2)
	default:
		x = g.within(x, 2)
	}
	return values(g.Op(op, x))
}

func arithmetic(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.storable(), 0)
	return values(g.Emit(op, g.ties(op), x, g.of(x.DType, x.Shape...)))
}

func byPositive(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.floats, 0)
	return values(g.Op(op, g.of(x.DType, x.Shape...), g.positive(x)))
}

func division(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.number(), 0)
	switch {
	case !x.DType.IsFloat():
		return values(g.Op(op, x, g.of(x.DType, x.Shape...)))
	case op == ir.Div:
		return byPositive(g, op)
	}
	divisor := g.Shift(g.Op(ir.Abs, g.exactly(x.DType, x.Shape...)), 0.375)
	return values(g.Op(op, g.Scale(g.exactly(x.DType, x.Shape...), 2), divisor))
}

// power has a second result whose exponent is a constant, which the passes simplify.
func power(g *generator, op ir.Op) []*ir.Value {
	x := g.positive(g.some(g.floats, 0))
	exponent := g.within(g.of(x.DType, x.Shape...), 2)
	return values(g.Op(op, x, exponent), g.Op(op, x, g.Like(x, float64(g.between(-1, 5))/2)))
}

func rounding(g *generator, op ir.Op) []*ir.Value {
	x := g.exactly(g.floats, g.some(g.floats, 0).Shape...)
	return values(g.Op(op, g.Scale(x, 2)))
}

func barrier(g *generator, op ir.Op) []*ir.Value {
	args := values(g.some(g.floats, 0))
	if g.chance(2) {
		args = append(args, g.of(g.floats, args[0].Shape...))
	}
	return g.EmitNode(op, ir.Attrs{}, nil, args...)
}

func selection(g *generator, _ ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 0)
	return values(g.Select(g.of(ir.Bool, x.Shape...), x, g.of(x.DType, x.Shape...)))
}

func reduction(g *generator, op ir.Op) []*ir.Value {
	const maxFactors = 64
	x := g.some(g.number(), 1)
	a := g.ties(op)
	a.Axes = g.someAxes(x.Rank())
	n := rewrite.Count(x.Shape, a.Axes)
	switch {
	case op == ir.Sum || n == 0:
		return values(g.scaled(g.Reduce(ir.Sum, x, a.Axes...), n*n))
	case op != ir.Prod || !x.DType.IsFloat():
	case n > maxFactors:
		return nil
	case g.smooth: // factors of both signs, and near zero
		x = g.Op(ir.Cos, x)
	default:
		x = g.Shift(g.scaled(g.Op(ir.Tanh, x), n*n), 1)
	}
	return values(g.Emit(op, a, x))
}

// statistic serves the reductions of floats that are not defined for no elements.
func statistic(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.floats, 1)
	if x.Elements() == 0 {
		return nil
	}
	a := ir.Attrs{Axes: g.someAxes(x.Rank())}
	if op == ir.Standardize {
		a.Number = 0.1
	}
	return g.EmitNode(op, a, nil, x)
}

func softmax(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.floats, 1)
	if x.Elements() == 0 {
		return nil
	}
	return values(g.Emit(op, ir.Attrs{Axis: g.rng.IntN(x.Rank())}, x))
}

func cumSum(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.number(), 1)
	a := ir.Attrs{Axis: g.rng.IntN(x.Rank()), Reverse: g.chance(2)}
	return values(g.scaled(g.Emit(op, a, x), x.Shape[a.Axis]))
}

func view(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 2)
	a := ir.Attrs{}
	switch op {
	case ir.Reshape:
		a.To = ir.Type{DType: x.DType, Shape: []int{x.Shape[x.Rank()-1], elements(x.Shape[:x.Rank()-1])}}
	case ir.Broadcast:
		at := g.between(0, x.Rank())
		a.To = ir.Type{DType: x.DType, Shape: slices.Insert(slices.Clone(x.Shape), at, 3)}
		a.Axes = rewrite.OtherAxes(x.Rank()+1, []int{at})
	case ir.Transpose:
		a.Axes = g.rng.Perm(x.Rank())
	}
	return values(g.viewOf(x, g.Emit(op, a, x)))
}

func slice(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 1)
	if x.Elements() == 0 {
		return nil
	}
	var a ir.Attrs
	for _, length := range x.Shape {
		start, size, step := 0, length, 1
		if g.chance(2) {
			start, step = g.rng.IntN(length), pick(g, 1, 1, 2, 3, -1, -2)
			room := (length - 1 - start) / step
			if step < 0 {
				room = start / -step
			}
			size = 1 + g.between(0, room)
		}
		a.Start = append(a.Start, start)
		a.Size = append(a.Size, size)
		a.Step = append(a.Step, step)
	}
	results := values(g.viewOf(x, g.Emit(op, a, x)))
	if g.chance(2) { // a split of a value that has no other user, whose gradient is a Concat
		whole := g.Op(ir.Copy, x)
		cut := g.between(0, x.Shape[0])
		results = append(results, g.SliceAxis(whole, 0, 0, cut, 1), g.SliceAxis(whole, 0, cut, x.Shape[0]-cut, 1))
	}
	return results
}

func window(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.number(), 1)
	if g.smooth { // long enough for windows that overlap, and for gaps
		x = g.of(x.DType, g.list(g.between(1, 2), 5, 7)...)
	}
	axes := g.someAxes(x.Rank())
	a := ir.Attrs{Axes: axes, Size: g.list(len(axes), 1, 3), Step: g.list(len(axes), 1, 4), Dilate: g.list(len(axes), 1, 2)}
	if g.chance(3) { // windows that tile the operand
		a.Step, a.Dilate = a.Size, g.list(len(axes), 1, 1)
	}
	windows := g.try(ir.Window, a, x)
	if windows == nil || op == ir.Window {
		return windows
	}
	a.To = x.Type
	return values(g.Emit(op, a, g.of(x.DType, windows[0].Shape...)))
}

func pad(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 1)
	a := ir.Attrs{Low: g.list(x.Rank(), 0, 2), High: g.list(x.Rank(), 0, 2), Step: g.list(x.Rank(), 1, g.between(1, 2))}
	return g.try(op, a, x, g.of(x.DType))
}

func concat(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 1)
	axis := g.rng.IntN(x.Rank())
	parts := values(x)
	for range pick(g, 0, 1, 1, 2) {
		shape := slices.Clone(x.Shape)
		shape[axis] = min(pick(g, 0, g.size(), g.size(), g.size()), 1+x.Shape[axis])
		parts = append(parts, g.of(x.DType, shape...))
	}
	if g.chance(3) {
		parts = append(parts, x)
	}
	return values(g.Emit(op, ir.Attrs{Axis: axis}, parts...))
}

func indexing(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 1)
	a := ir.Attrs{Axis: g.rng.IntN(x.Rank())}
	a.Batch = g.between(0, a.Axis)
	shape := slices.Concat(x.Shape[:a.Batch], g.shape(g.between(0, 2)))
	combines := op != ir.Gather && op != ir.ScatterSet
	if elements(shape) > g.maxElements || combines && (x.DType == ir.Bool || x.DType.IsHalf()) {
		return nil
	}
	index := g.indices(shape, x.Shape[a.Axis])
	if op == ir.ScatterDrop {
		if !x.DType.IsFloat() {
			return nil
		}
		index = g.Sub(g.Add(index, index), g.Like(index, 1)) // so that some are out of range
	}
	found := g.try(ir.Gather, a, x, index)
	if found == nil || op == ir.Gather {
		return found
	}
	y := g.Emit(op, a, x, index, g.of(x.DType, found[0].Shape...))
	if op == ir.ScatterAdd || op == ir.ScatterDrop {
		y = g.scaled(y, index.Elements())
	}
	return values(y)
}

// ranking makes indices that depend on the data, and gathers floats at them.
func ranking(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.number(), 1)
	keys := g.exactly(x.DType, x.Shape...)
	a := ir.Attrs{Axis: g.rng.IntN(x.Rank()), Reverse: op == ir.ArgSort && g.chance(2)}
	length := x.Shape[a.Axis]
	if op == ir.LastOccurrence {
		a = ir.Attrs{Count: 3}
		length = x.Shape[x.Rank()-1]
		if g.smooth || g.chance(2) {
			keys = g.Emit(ir.ArgSort, ir.Attrs{}, keys)
		} else {
			keys = g.of(ir.I32, x.Shape...)
		}
	}
	index := g.try(op, a, keys)
	if index == nil {
		return nil
	}
	return append(index, g.try(ir.Gather, ir.Attrs{Axis: 1}, g.weight(2, length), index[0])...)
}

// dot makes each axis of x one of the batch, of K or of the rows, and adds some columns.
func dot(g *generator, op ir.Op) []*ir.Value {
	x := g.firstFactor(pick(g, 1, 2, 2, 2))
	sizes := slices.Concat(x.Shape, g.shape(g.between(0, 2)))
	var inY, inOut []int
	k := 1
	for letter, size := range sizes {
		switch part := g.rng.IntN(5); {
		case letter >= x.Rank() || part == 0:
			inY = append(inY, letter)
			inOut = append(inOut, letter)
		case part <= 2:
			inY = append(inY, letter)
			k *= size
		default:
			inOut = append(inOut, letter)
		}
	}
	spell := func(letters []int) string {
		if g.chance(2) {
			g.rng.Shuffle(len(letters), func(i, j int) { letters[i], letters[j] = letters[j], letters[i] })
		}
		return string(rewrite.Pick([]byte(attr.Letters), letters))
	}
	f := ir.Formula{X: attr.Letters[:x.Rank()], Y: spell(inY), Out: spell(inOut)}
	if rewrite.Count(sizes, inY) > g.maxElements {
		return nil
	}
	y := g.try(op, ir.Attrs{Formula: f}, x, g.factor(x.DType, x, rewrite.Pick(sizes, inY)...))
	if y == nil {
		return nil
	}
	return values(g.scaled(y[0], k))
}

func conv(g *generator, op ir.Op) []*ir.Value {
	x := g.firstFactor(3)
	spatial, channels := x.Rank()-2, x.Shape[1]
	a := ir.Attrs{
		Step: g.list(spatial, 1, g.between(1, 3)), Dilate: g.list(spatial, 1, g.between(1, 2)),
		Low: g.list(spatial, 0, 2), High: g.list(spatial, 0, 2), Groups: pick(g, 1, 1, 2, 3, max(channels, 1)),
	}
	filter := append([]int{channels / a.Groups}, g.list(spatial, 1, 3)...)
	filters := a.Groups * pick(g, 1, 1, 2, 5, 19)
	if channels%a.Groups != 0 || filters*elements(filter) > g.maxElements {
		return nil
	}
	w := g.factor(x.DType, x, append([]int{filters}, filter...)...)
	ys := g.try(ir.Conv, a, x, w)
	if ys == nil {
		return nil
	}
	y := ys[0]
	switch op {
	case ir.ConvInput:
		a.To = x.Type
		return values(g.scaled(g.Emit(op, a, g.of(x.DType, y.Shape...), w), filters*elements(filter[1:])))
	case ir.ConvWeight:
		a.To = w.Type
		return values(g.scaled(g.Emit(op, a, x, g.of(x.DType, y.Shape...)), y.Elements()))
	}
	return values(g.scaled(y, elements(filter)))
}

func bitwise(g *generator, op ir.Op) []*ir.Value {
	if op == ir.Shr {
		return values(g.Emit(op, ir.Attrs{Count: g.between(0, 31)}, g.some(pick(g, ir.I32, ir.I64), 0)))
	}
	x := g.some(pick(g, ir.I32, ir.I64, ir.U8, ir.I8, ir.Bool), 0)
	if op == ir.Not {
		return values(g.Op(op, x))
	}
	return values(g.Op(op, x, g.of(x.DType, x.Shape...)))
}

func comparison(g *generator, op ir.Op) []*ir.Value {
	t := g.anyType()
	shape := g.some(g.floats, 0).Shape
	return values(g.Op(op, g.exactly(t, shape...), g.exactly(t, shape...)))
}

func conversion(g *generator, _ ir.Op) []*ir.Value {
	x := g.some(g.anyType(), 0)
	to := g.anyType()
	switch {
	case x.DType == ir.F32 && to == ir.F32: // there and back, with work to do in between
		x = g.Op(ir.Sin, g.Convert(g.within(x, 2*math.Pi), ir.F64))
	case x.DType.IsFloat() && to.IsHalf(): // with no gradient, whose rounding could go either way
		x = g.Op(ir.Detach, g.exactly(pick(g, ir.F32, ir.F32, ir.BF16, ir.F16), x.Shape...))
	case x.DType.IsHalf() && to.IsFloat():
	case x.DType.IsFloat(): // within the range of every integer type
		x = g.Op(ir.Abs, g.exactly(x.DType, x.Shape...))
		x = g.Scale(g.Op(ir.Min, x, g.Like(x, 2)), 4)
	case x.DType.IsInt() && to.IsFloat():
		x = g.Op(ir.And, x, g.Like(x, 3))
	}
	return values(g.Convert(x, to))
}

// check adds a check that holds.
func check(g *generator, op ir.Op) []*ir.Value {
	x := g.some(g.floats, 0)
	return values(g.Op(op, x, g.Op(ir.Lt, x, g.Like(x, 1e30))))
}
