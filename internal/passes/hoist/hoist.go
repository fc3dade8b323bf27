// Package hoist moves work out of calls and out of loops, when it gives the
// same result each time.
package hoist

import (
	"slices"

	"github.com/gradc/gradc/internal/kernel"
	"github.com/gradc/gradc/internal/passes/prune"
	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/ir"
)

// Run moves out of each loop what depends only on its captures. It then gathers
// in one [ir.Once] what depends only on constants and on variables that f does
// not assign.
func Run(f *ir.Func) {
	body := rewrite.Apply(f.Body, outOfLoop)
	assigned := map[*ir.Variable]bool{}
	for _, port := range f.Results {
		assigned[port.Var] = true
	}
	var fixed []int
	for i, port := range f.Params {
		if port.Role == ir.RoleVariable && !assigned[port.Var] {
			fixed = append(fixed, i)
		}
	}
	if early, late := split(body, fixed); early != nil {
		b := rewrite.New(rewrite.Types(body.Params)...)
		params := b.Region.Params
		once := b.EmitNode(ir.Once, ir.Attrs{}, []*ir.Region{early}, rewrite.Pick(params, fixed)...)
		body = b.Return(b.Inline(late, slices.Concat(params, once)...)...)
	}
	f.Body = prune.Region(body)
}

func outOfLoop(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if n.Op != ir.Scan && n.Op != ir.While {
		return nil
	}
	var captures []int
	for i := n.Attrs.Carries + n.Attrs.Scanned; i < len(n.Args); i++ {
		captures = append(captures, i)
	}
	early, late := split(n.Regions[0], captures)
	if early == nil {
		return nil
	}
	args := slices.Concat(n.Args, b.Inline(early, rewrite.Pick(n.Args, captures)...))
	return b.EmitNode(n.Op, n.Attrs, []*ir.Region{late}, args...)
}

// split divides r in two. The early region takes the parameters that are listed
// as fixed, and does the work that needs no others. The late one takes all of
// r's parameters and then the early one's results, and does the rest. Both are
// nil if there is no early work.
func split(r *ir.Region, fixed []int) (early, late *ir.Region) {
	s := splitter{
		early: rewrite.New(), inEarly: rewrite.Mapping{},
		late: rewrite.New(rewrite.Types(r.Params)...), inLate: rewrite.Mapping{},
	}
	s.inLate.Set(r.Params, s.late.Region.Params)
	for _, p := range rewrite.Pick(r.Params, fixed) {
		s.inEarly[p] = s.early.Param(p.Type)
	}
	for _, n := range r.Nodes {
		args := s.inEarly.Get(n.Args)
		switch {
		case !slices.Contains(args, nil) && !n.HasEffect():
			s.inEarly.Set(n.Results, s.early.Copy(n, args...))
		case n.Op == ir.Dot && args[1] != nil && gainsByPacking(n):
			s.inLate[n.Results[0]] = s.withPackedOperand(n)
		default:
			s.inLate.Set(n.Results, s.late.Copy(n, s.fetch(n.Args...)...))
		}
	}
	s.late.Return(s.fetch(r.Results...)...)
	if len(s.early.Region.Results) == 0 {
		return nil, nil
	}
	return prune.Region(s.early.Region), s.late.Region
}

type splitter struct {
	early, late     *rewrite.Builder
	inEarly, inLate rewrite.Mapping
}

// fetch returns values as the late region has them. Views and constants are
// made again there, so that only real work is passed on and kept.
func (s *splitter) fetch(values ...*ir.Value) []*ir.Value {
	for _, v := range values {
		switch {
		case s.inLate[v] != nil:
		case kernel.IsFree(v) || v.Op() == ir.Const:
			s.inLate[v] = s.late.Copy(v.Def, s.fetch(v.Def.Args...)...)[0]
		default:
			s.inLate[v] = s.pass(s.inEarly[v])
		}
	}
	return s.inLate.Get(values)
}

// pass hands a value of the early region to the late one.
func (s *splitter) pass(v *ir.Value) *ir.Value {
	s.early.Region.Results = append(s.early.Region.Results, v)
	return s.late.Param(v.Type)
}
