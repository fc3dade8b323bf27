package hoist

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/unpack"
)

// outOfLoop is the rule that moves invariant work out of a loop.
//
// A While may run zero times. Only single passes over existing data, such as the
// packing of a weight, go before it, from where they can move on to the cache. The
// rest goes under a test of the loop's first condition:
//
//	packed = copy(w)
//	cond(first condition) { costly = ...; while(carries, packed, costly) } else { carries }
func (p packer) outOfLoop(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if n.Op != ir.While && (n.Op != ir.Scan || n.Attrs.Count == 0) {
		return nil
	}
	// The nodes that are emitted here are final, and the rule must not see them again.
	defer func(rule rewrite.Rule) { b.Rule = rule }(b.Rule)
	b.Rule = nil

	first := n.Attrs.Carries + n.Attrs.Scanned
	loop := loop{n, p.withPackedOperands(n.Regions[0], captures(n.Regions[0], first)), first}
	if n.Op == ir.Scan {
		return loop.emit(b, loop.split(anyNode), n.Args)
	}

	cheap := loop.split(isOnePass)
	args := loop.emitEarly(b, cheap, n.Args)
	loop.body = cheap.late
	costly := loop.split(anyNode)
	if len(costly.early.Results) == 0 {
		return loop.emit(b, costly, args)
	}
	entered, skipped := b.Nested(rewrite.Types(args)...), b.Nested(rewrite.Types(args)...)
	entered.Return(loop.emit(entered, costly, entered.Region.Params)...)
	skipped.Return(skipped.Region.Params[:n.Attrs.Carries]...)
	return b.EmitNode(ir.Cond, ir.Attrs{}, []*ir.Region{entered.Region, skipped.Region}, slices.Concat(args[:1], args)...)
}

// isOnePass reports whether n takes time in proportion to data that is in memory anyway.
func isOnePass(n *ir.Node) bool {
	if len(n.Regions) > 0 || n.Op == ir.Dot || n.Op == ir.ArgSort || n.Op.Is(ir.Routine) {
		return false
	}
	if isRematerializable(n.Results[0]) {
		return true
	}
	stored := 0
	visited := n.Results[0].Elements()
	for _, arg := range n.Args {
		visited = max(visited, arg.Elements())
		if base := view.Base(arg); base.Op() != ir.Iota {
			stored += base.Elements()
		}
	}
	return visited <= stored
}

// A loop is a Scan or a While with a new body.
type loop struct {
	node         *ir.Node
	body         *ir.Region
	firstCapture int // among the operands
}

func captures(body *ir.Region, first int) []int {
	return rewrite.OtherAxes(len(body.Params), nil)[first:]
}

// halves is a loop's body in two parts. The early one takes the captures, and does work
// that needs nothing else. The late one takes all of the body's parameters and then
// the early one's results, and does the rest.
type halves struct{ early, late *ir.Region }

// emitEarly emits the early half, and returns the operands of the loop over the late one.
func (l loop) emitEarly(b *rewrite.Builder, h halves, args []*ir.Value) []*ir.Value {
	return slices.Concat(args, b.Inline(h.early, args[l.firstCapture:]...))
}

// emit emits both halves, and returns the loop's results.
func (l loop) emit(b *rewrite.Builder, h halves, args []*ir.Value) []*ir.Value {
	return b.EmitNode(l.node.Op, *l.node.Attrs, []*ir.Region{h.late}, l.emitEarly(b, h, args)...)
}

// split puts in the early half the invariant nodes that movable accepts.
func (l loop) split(movable func(*ir.Node) bool) halves {
	r, fixed := l.body, captures(l.body, l.firstCapture)
	s := splitter{
		early: rewrite.New(), inEarly: rewrite.Mapping{},
		late: rewrite.New(rewrite.Types(r.Params)...), inLate: rewrite.Mapping{},
		unpacked: unpack.Trees{}.Inside(r),
	}
	s.inLate.Set(r.Params, s.late.Region.Params)
	for _, p := range rewrite.Pick(r.Params, fixed) {
		s.inEarly[p] = s.early.Param(p.Type)
	}
	invariant := invariants(r, fixed, movable)
	for _, n := range r.Nodes {
		if invariant.computes(n) {
			s.inEarly.Set(n.Results, s.early.Copy(n, s.inEarly.Get(n.Args)...))
		} else {
			s.inLate.Set(n.Results, s.late.Copy(n, s.fetch(n.Args)...))
		}
	}
	s.late.Return(s.fetch(r.Results)...)
	return halves{prune.Region(s.early.Region), s.late.Region}
}

type splitter struct {
	early, late     *rewrite.Builder
	inEarly, inLate rewrite.Mapping
	unpacked        set
}

// fetch returns values as the late half has them.
func (s *splitter) fetch(values []*ir.Value) []*ir.Value {
	for _, v := range values {
		switch {
		case s.inLate[v] != nil:
		case isRematerializable(v) || s.unpacked[v]:
			s.inLate[v] = s.late.Copy(v.Def, s.fetch(v.Def.Args)...)[0]
		default:
			s.early.Region.Results = append(s.early.Region.Results, s.inEarly[v])
			s.inLate[v] = s.late.Param(v.Type)
		}
	}
	return s.inLate.Get(values)
}
