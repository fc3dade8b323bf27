// Package fuse gathers nodes into kernels, so that the values between them
// never reach memory. After it, every node that computes is inside an
// [ir.Kernel], and the only views outside one are reshapes.
//
//	before:  %h = dot %x, %w
//	         %b2 = broadcast %b
//	         %z = add %h, %b2
//	         %y = tanh %z
//	after:   %y = kernel %x, %w, %b { dot, broadcast, add, tanh }
//
// It works in four steps:
//
//  1. Views that their user cannot read through strides are copied (copies.go).
//  2. Cheap values are rematerialized for each of their users (rematerialize.go), and so are
//     unpacked ones, which become a matmul's prologue (prologue.go).
//  3. Each node starts as a group of its own, and groups merge greedily. Package kernel
//     says which merges are possible, graph.go which keep the graph acyclic, and
//     policy.go and vectors.go which are worth making, and in what order to try them.
//  4. Each group is outlined into a kernel, with its own copies of the views and
//     scalar constants that it uses.
//
// This package is gradc's own, and may change in any release.
package fuse

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
	"github.com/gradc/gradc/passes/target"
)

// Run fuses f.
func Run(f *ir.Func, t target.Target) {
	var assigned []int
	for i, port := range f.Results {
		if port.Role == ir.RoleVariable {
			assigned = append(assigned, i)
		}
	}
	f.Body = fuseRegion(f.Body, assigned, t)
}

// fuseRegion fuses r, whose results at the places listed are variables' new values.
func fuseRegion(r *ir.Region, assigned []int, t target.Target) *ir.Region {
	r, inPrologue := withUnpacking(rematerialize(withCopies(r), t))
	g := newGraph(r, inPrologue, assigned, t)
	g.joinFMAs()
	g.joinConsumers()
	g.joinNeighbours()
	g.joinPlacements()
	g.joinSiblings()
	return g.outline()
}

// outline returns the region with each group as one node.
func (g *graph) outline() *ir.Region {
	b, outer := rewrite.Begin(g.region)
	b.Share()
	// fetch returns values that lie in memory, under their own shapes.
	fetch := func(values ...*ir.Value) []*ir.Value {
		fetched := make([]*ir.Value, len(values))
		for i, v := range values {
			base := view.Base(v)
			if outer[base] == nil {
				outer[base] = b.Copy(base.Def)[0] // a constant
			}
			fetched[i] = b.Reshape(outer[base], v.Shape...)
		}
		return fetched
	}
	for _, grp := range g.inOrder() {
		n := grp.items[0].Node
		if !kernel.IsFusable(n.Op) && !kernel.IsSolitary(n.Op) {
			regions := make([]*ir.Region, len(n.Regions))
			for i, r := range n.Regions {
				regions[i] = fuseRegion(r, nil, g.target)
			}
			b.Origin = n.Origin
			outer.Set(n.Results, b.EmitNode(n.Op, *n.Attrs, regions, fetch(n.Args...)...))
			continue
		}
		body, args, results := g.extract(grp)
		b.Origin = grp.costliest().Origin
		outer.Set(results, b.EmitNode(ir.Kernel, ir.Attrs{}, []*ir.Region{body}, fetch(args...)...))
	}
	return b.Return(fetch(g.region.Results...)...)
}

// extract copies a group into a region of its own, with the rematerializable values that it
// uses. It also returns the values that the region takes and gives.
func (g *graph) extract(grp *group) (body *ir.Region, args, results []*ir.Value) {
	b, inner := rewrite.New().Share(), rewrite.Mapping{}
	var fetch func(values []*ir.Value) []*ir.Value
	fetch = func(values []*ir.Value) []*ir.Value {
		for _, v := range values {
			switch {
			case inner[v] != nil:
			case kernel.IsRematerializable(v) || g.prologues[v]:
				inner[v] = b.Copy(v.Def, fetch(v.Def.Args)...)[0]
			default:
				inner[v] = b.Param(v.Type)
				args = append(args, v)
			}
		}
		return inner.Get(values)
	}
	isOutside := func(user *item) bool { return user.group != grp }
	for _, it := range grp.items {
		inner.Set(it.Results, b.Copy(it.Node, fetch(it.Args)...))
		if it.returned || slices.ContainsFunc(it.users, isOutside) {
			results = append(results, it.Results[0])
		}
	}
	return b.Return(inner.Get(results)...), args, results
}

// costliest returns the node that a profile should blame for the group: its matmul,
// or its first reduction, or else its last op that is not a mere check.
func (grp *group) costliest() *ir.Node {
	var reduction *ir.Node
	last := grp.items[0].Node
	for _, it := range grp.items {
		switch {
		case it.Op == ir.Dot:
			return it.Node
		case it.Op.Is(ir.Reduction) && reduction == nil:
			reduction = it.Node
		case !it.Op.Is(ir.Effect):
			last = it.Node
		}
	}
	return cmp.Or(reduction, last)
}
