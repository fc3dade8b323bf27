package randgraph

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// maxDepth is how deeply regions nest.
const maxDepth = 2

// holders are the smooth ops that hold regions.
var holders = []ir.Op{ir.Scan, ir.Cond, ir.Vmap, ir.Checkpoint, ir.Custom}

// region returns a generator that has added a few ops to a region with these parameters.
func (g *generator) region(params ...ir.Type) *generator {
	inner := &generator{Builder: g.Nested(params...), style: g.style, rng: g.rng, exact: g.exact, depth: g.depth + 1}
	inner.input = inner.Const
	for _, p := range inner.Region.Params {
		inner.keep(p)
	}
	if !g.smooth {
		inner.grow(len(inner.pool) + g.between(0, 3))
		return inner
	}
	inner.apply(Draw(g.rng, 1)[0])
	if g.chance(2) { // far more often than by a fair draw, since the rules of regions meet each other
		inner.apply(pick(g, holders...))
	}
	return inner
}

// result returns a value of the type t for a region to return. It cannot grow from iteration to iteration.
func (g *generator) result(t ir.Type) *ir.Value {
	if g.smooth {
		return g.mix(t.Shape)
	}
	v := g.of(t.DType, t.Shape...)
	if v.Def == nil || !t.DType.IsFloat() || t.DType.IsHalf() {
		return v
	}
	return g.Op(ir.Tanh, v)
}

// anyResult returns a value of any type that depends on the region's latest op.
func (g *generator) anyResult() *ir.Value {
	if g.smooth {
		return g.mix(g.shape(g.between(0, 2)))
	}
	return g.latest()
}

// loop makes a scan or a vmap. Its operands are the carries, the rows, and last the captures:
// any value and, if the body is a recurrent cell, a weight and a bias.
func loop(g *generator, op ir.Op) []*ir.Value {
	state := g.some(g.floats, 0).Shape
	isCell := g.smooth || g.chance(3)
	if isCell {
		state = []int{g.between(1, 3), pick(g, g.sizes[:len(g.sizes)-2]...)}
	}
	if g.depth == maxDepth || elements(state) > g.maxElements/8 {
		return nil
	}
	a := ir.Attrs{Count: g.between(0, 3), Scanned: 1}
	if op == ir.Scan {
		a.Carries = pick(g, 0, 1, 2, 2)
		a.Reverse = g.chance(2)
	}
	var args []*ir.Value
	for range a.Carries {
		args = append(args, g.of(g.floats, state...))
	}
	args = append(args, g.of(g.floats, append([]int{a.Count}, state...)...), g.some(g.floats, 0))
	if isCell {
		args = append(args, g.of(g.floats, state[1], state[1]), g.of(g.floats, state[1]))
	}
	params := rewrite.Types(args)
	params[a.Carries].Shape = state

	body := g.region(params...)
	p := body.Region.Params
	h := body.result(p[0].Type)
	if isCell {
		h = body.Add(h, body.cell(p[0], p[len(p)-2], p[len(p)-1]))
	}
	var results []*ir.Value
	if a.Carries > 0 {
		results = append(results, h)
	}
	if a.Carries > 1 { // the other carry of the iteration before, itself, or something new
		results = append(results, pick(g, p[0], p[1], body.result(h.Type)))
	}
	results = append(results, h)
	if g.chance(2) {
		results = append(results, body.anyResult())
	}
	return g.EmitNode(op, a, []*ir.Region{body.Return(results...)}, args...)
}

// cell returns the next state of a recurrent layer, whose weight the passes treat specially.
func (g *generator) cell(h, w, bias *ir.Value) *ir.Value {
	matmul := func(a, b *ir.Value) *ir.Value { return g.Dot(ir.Formula{X: "mk", Y: "kn", Out: "mn"}, a, b) }
	width := w.Shape[0]
	w = g.Transpose(w, 1, 0)
	if g.chance(2) { // a weight that is computed, but the same in every iteration
		squares := g.Mul(w, w)
		w = g.Div(g.scaled(matmul(w, squares), width), g.Shift(squares, 2))
	}
	if g.smooth && g.chance(2) { // a bias that is not the same in every iteration
		bias = g.Op(ir.Gather, bias, g.Emit(ir.ArgSort, ir.Attrs{}, g.Sum(h, 0)))
	}
	return g.Op(ir.Tanh, g.Add(matmul(h, w), g.Unreduce(bias, h.Shape, 0)))
}

// while works on integers, since it has no gradient.
func while(g *generator, op ir.Op) []*ir.Value {
	if g.depth == maxDepth {
		return nil
	}
	x := g.some(ir.I32, 0)
	count := ir.Type{DType: ir.I32}
	body := g.region(ir.Type{DType: ir.Bool}, count, x.Type)
	left := body.Sub(body.Region.Params[1], body.Full(count, 1))
	again := body.Op(ir.Lt, body.Full(count, 0), left)
	r := body.Return(again, left, body.result(x.Type))
	return g.EmitNode(op, ir.Attrs{Carries: 3}, []*ir.Region{r}, g.of(ir.Bool), g.Full(count, 3), x)[2:]
}

// call makes a cond or a checkpoint. One operand comes twice, and one result is only an operand or a constant.
func call(g *generator, op ir.Op) []*ir.Value {
	if g.depth == maxDepth {
		return nil
	}
	x := g.some(g.anyType(), 0)
	args := values(x, g.some(g.floats, 0), x)
	finish := func(body *generator, first *ir.Value) *ir.Region {
		if g.chance(2) {
			return body.Return(first, body.Region.Params[0])
		}
		return body.Return(first, body.Const(g.array(x.Type)))
	}
	then := g.region(rewrite.Types(args)...)
	y := then.anyResult()
	regions := []*ir.Region{finish(then, y)}
	if op == ir.Cond {
		otherwise := g.region(rewrite.Types(args)...)
		regions = append(regions, finish(otherwise, otherwise.result(y.Type)))
		predicate := g.of(ir.Bool)
		if g.chance(4) {
			predicate = g.Const(g.array(predicate.Type))
		}
		args = slices.Insert(args, 0, predicate)
	}
	return g.EmitNode(op, ir.Attrs{}, regions, args...)
}

// custom gives exp its own derivative.
func custom(g *generator, op ir.Op) []*ir.Value {
	x := g.positive(g.some(g.floats, 0))
	grad := g.Nested(x.Type, x.Type, x.Type)
	grad.Return(grad.Mul(grad.Region.Params[0], grad.Region.Params[1]))
	return g.EmitNode(op, ir.Attrs{}, []*ir.Region{grad.Region}, g.Op(ir.Detach, g.Op(ir.Exp, x)), x)
}
