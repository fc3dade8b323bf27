package autodiff

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// A backward pass has two steps. First it finds the active values: those on a
// differentiable path from a value whose gradient is wanted to a result that has a
// cotangent. Then it visits the nodes from last to first. By the time it reaches a
// node it has visited all that node's users, so the cotangents of the results are
// complete, and the node's rule adds to those of its active operands.

// A backwardPass is one such pass over a list of nodes.
type backwardPass struct {
	*deriver
	b      *rewrite.Builder // takes the gradient's nodes
	active flow.Set         // the values that need a cotangent, in inner regions too

	sums    map[*ir.Value]*accumulator // of the values that a cotangent has reached
	pending int                        // how many of those come from nodes not yet visited
}

// pullback emits, through b, the cotangents of xs, given those of ys. Only what
// nodes compute is differentiated, and the search for it stops at inputs.
func (d *deriver) pullback(b *rewrite.Builder, nodes []*ir.Node, ys []*ir.Value, dys []cotangent, xs []*ir.Value, inputs flow.Set) []cotangent {
	defer func(outer ir.Origin) { b.Origin = outer }(b.Origin)
	var seeds []*ir.Value
	for i, y := range ys {
		if !dys[i].isZero() {
			seeds = append(seeds, y)
		}
	}
	differentiable := func(e flow.Edge) bool { return e.Gradient && !inputs[e.To] }
	active := new(flow.Graph).Trace(differentiable, seeds...).From(xs...)
	p := &backwardPass{deriver: d, b: b, active: active, sums: make(map[*ir.Value]*accumulator, len(active))}
	for i, y := range ys {
		p.add(y, dys[i])
	}
	for _, n := range slices.Backward(nodes) {
		if p.pending == 0 {
			break // or each of a function's many small passes would visit all the nodes before it
		}
		p.visit(n)
	}
	return p.totals(xs)
}

// visit passes the cotangents of n's results on to its operands.
func (p *backwardPass) visit(n *ir.Node) {
	reached := 0
	for _, v := range n.Results {
		if p.sums[v] != nil {
			reached++
		}
	}
	p.pending -= reached
	if reached == 0 || !p.active.Any(n.Args) {
		return
	}
	p.b.Origin = n.Origin
	p.b.Origin.Gradient = true
	dxs := p.node(n, p.totals(n.Results))
	for i, dx := range dxs {
		p.add(n.Args[i], dx)
	}
}

// add adds c to the cotangent of v, if v needs one.
func (p *backwardPass) add(v *ir.Value, c cotangent) {
	if !p.active[v] || c.isZero() {
		return
	}
	if p.sums[v] == nil {
		p.sums[v] = new(accumulator)
		if v.Def != nil {
			p.pending++
		}
	}
	p.sums[v].add(p.b, c)
}

// totals returns the cotangents that have reached values.
func (p *backwardPass) totals(values []*ir.Value) []cotangent {
	totals := make([]cotangent, len(values))
	for i, v := range values {
		if sum := p.sums[v]; sum != nil {
			totals[i] = sum.total(p.b)
		}
	}
	return totals
}

// node returns the cotangents of n's operands.
func (p *backwardPass) node(n *ir.Node, dys []cotangent) []cotangent {
	switch n.Op {
	case ir.Select:
		cond := n.Args[0]
		return []cotangent{{}, dys[0].where(p.b, cond), dys[0].where(p.b, p.b.Op(ir.Not, cond))}
	case ir.Barrier, ir.HostStart, ir.HostWait:
		return dys
	case ir.Standardize:
		return []cotangent{{value: standardizeGrad(p.b, n, dys)}}
	case ir.Prod:
		return p.through(n, n.Args, dys, func() []*ir.Value { return []*ir.Value{pairwiseProduct(p.b, n)} })
	case ir.Scan:
		return p.scan(n, dys)
	case ir.Cond:
		return p.cond(n, dys)
	case ir.While:
		if p.active.Any(n.Regions[0].Params) {
			p.refuse(n)
		}
		return nil
	case ir.Checkpoint:
		return p.checkpoint(n, dys)
	case ir.Custom:
		return p.custom(n, dys[0])
	case ir.Attention:
		return p.attention(n, dys)
	case ir.Once, ir.Kernel:
		return p.through(n, n.Args, dys, func() []*ir.Value { return p.replay(n.Regions[0], n.Args) })
	}
	if derive, ok := rules[n.Op]; ok {
		return p.byRule(derive, n, dys[0])
	}
	if derive, ok := matrixRules[n.Op]; ok {
		return p.matrix(derive, n, dys)
	}
	switch {
	case n.Op.Is(ir.Flat):
		return nil
	case n.Op.Is(ir.Marker):
		return dys
	case n.Op.Is(ir.Composite):
		return p.through(n, n.Args, dys, func() []*ir.Value { return decompose.Step(p.b, n) })
	}
	panic(fmt.Sprintf("gradc: internal error: %s has no derivative", n.Op))
}

// byRule returns the cotangents of n's active operands.
func (p *backwardPass) byRule(derive rule, n *ir.Node, dy cotangent) []cotangent {
	dxs := make([]cotangent, len(n.Args))
	for i, x := range n.Args {
		if p.active[x] && x.DType.IsFloat() {
			dxs[i] = p.apply(derive, n, i, dy)
		}
	}
	return dxs
}

// apply uses a rule on a cotangent, and keeps its mask where that is possible.
func (p *backwardPass) apply(derive rule, n *ir.Node, i int, dy cotangent) cotangent {
	adjoint := func(v *ir.Value) *ir.Value { return derive(p.b, n, v, i) }
	switch {
	case dy.mask == nil:
		return cotangent{value: adjoint(dy.value)}
	case n.Op.Is(ir.Elementwise):
		// A rule that reads a residual may make a NaN of a zero, so its result must be masked again.
		return cotangent{adjoint(dy.value), dy.mask, dy.dirty || n.Op.Is(ir.Saves)}
	case adjointCopies(n.Op, i):
		return cotangent{adjoint(dy.value), adjoint(dy.mask), dy.dirty}
	case adjointAdds(n.Op):
		// An element counts if any of those that are added into it does.
		hits := adjoint(p.b.Convert(dy.mask, dy.value.DType))
		return cotangent{adjoint(dy.exact(p.b)), p.b.Convert(hits, ir.Bool), false}
	}
	return cotangent{value: adjoint(dy.exact(p.b))}
}

// adjointCopies reports whether the rule for operand i only moves elements, so
// that it can move a mask's too.
func adjointCopies(op ir.Op, i int) bool {
	switch op {
	case ir.Reshape, ir.Transpose, ir.Slice, ir.Concat, ir.Sum, ir.Unwindow:
		return true
	}
	return op == ir.Pad && i == 0
}

// adjointAdds reports whether the rule adds elements up, with positive weights.
func adjointAdds(op ir.Op) bool {
	return op == ir.Broadcast || op == ir.Window || op == ir.Gather || op == ir.Mean
}

// through differentiates n by way of other nodes, which define emits, and which
// compute n's results from args.
func (p *backwardPass) through(n *ir.Node, args []*ir.Value, dys []cotangent, define func() []*ir.Value) []cotangent {
	start := len(p.b.Region.Nodes)
	ys := define()
	var places []int // of the active operands; one that is repeated counts once
	inputs := flow.Set{}
	for i, x := range args {
		if p.active[n.Args[i]] && !inputs[x] {
			places = append(places, i)
		}
		inputs[x] = true
	}
	dxs := make([]cotangent, len(args))
	grads := p.pullback(p.b, p.b.Region.Nodes[start:], ys, dys, rewrite.Pick(args, places), inputs)
	for i, dx := range grads {
		dxs[places[i]] = dx
	}
	return dxs
}

// checkpoint rematerialises n's residuals, by running its region again. The barrier
// keeps this run from being merged with the first as a common subexpression, and
// makes it wait for the cotangents, so that its values are not held any longer.
func (p *backwardPass) checkpoint(n *ir.Node, dys []cotangent) []cotangent {
	held := slices.Clone(n.Args)
	for _, dy := range dys {
		if !dy.isZero() {
			held = append(held, dy.value)
		}
	}
	held = p.b.EmitNode(ir.Barrier, ir.Attrs{}, nil, held...)
	args, late := held[:len(n.Args)], held[len(n.Args):]
	for i := range dys {
		if !dys[i].isZero() {
			dys[i].value = late[0]
			late = late[1:]
		}
	}
	return p.through(n, args, dys, func() []*ir.Value { return p.replay(n.Regions[0], args) })
}

// replay emits r's nodes once more, but none of its effects.
func (p *backwardPass) replay(r *ir.Region, args []*ir.Value) []*ir.Value {
	pure := rewrite.Apply(r, func(_ *rewrite.Builder, n *ir.Node) []*ir.Value {
		if n.Op.Is(ir.Effect) {
			return n.Args[:len(n.Results)]
		}
		return nil
	})
	return p.b.Inline(pure, args...)
}

// custom inlines the user's own rule. n's first operand, the forward result, gets no cotangent.
func (p *backwardPass) custom(n *ir.Node, dy cotangent) []cotangent {
	args := slices.Concat([]*ir.Value{dy.exact(p.b), n.Results[0]}, n.Args[1:])
	start := len(p.b.Region.Nodes)
	dxs := []cotangent{{}}
	for _, dx := range p.b.Inline(n.Regions[0], args...) {
		dxs = append(dxs, cotangent{value: dx})
	}
	for _, inlined := range p.b.Region.Nodes[start:] {
		inlined.Gradient = true
	}
	return dxs
}
