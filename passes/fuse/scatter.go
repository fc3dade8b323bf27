package fuse

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A scatter may compute its update as it goes. Passing messages along the edges of a graph,
//
//	%rows = gather %h, %from
//	%messages = mul %rows, %weights
//	%sums = scatter_add %zeros, %to, %messages
//
// then stores nothing that has a row for each edge.

// maxFedCycles bounds the work for each vector of an update. Threads share a scatter
// only by its columns, so costly ops are better off in a kernel that all of them can share.
const maxFedCycles = 32

// tryFeed puts an item, with the rest of its FMA, in the group of a scatter, which holds all its users.
func (g *graph) tryFeed(it *item, grp *group) {
	scatter := grp.last()
	if it.member == nil || it.HasEffect() || !g.suitsFeeding(scatter.Node) {
		return
	}
	// The scatter needs these whole before it starts.
	for _, arg := range scatter.Args[:2] {
		if view.Base(arg).Def == it.Node {
			return
		}
	}
	items := inRegionOrder(it.group, grp)
	members := membersOf(items[:len(items)-1])
	cycles := 0
	for _, m := range members {
		cycles += kernel.Cycles(m.Op)
	}
	// Reading what the scatter changes would keep it from working in place.
	isTable := func(v *ir.Value) bool { return view.Base(v) == view.Base(scatter.Args[0]) }
	readsTable := slices.ContainsFunc(it.group.items, func(fed *item) bool { return slices.ContainsFunc(fed.Args, isTable) })
	d, ok := kernel.ScatterDomain(scatter.Node, members)
	if ok && !readsTable && cycles <= maxFedCycles && g.fillsVectors(d, scatter.Node, it.Node) {
		merge(it.group, grp, items)
	}
}

// suitsFeeding reports whether a scatter has an update worth keeping out of memory. One that
// changes a variable is left alone, since the commit may read only what it writes.
func (g *graph) suitsFeeding(scatter *ir.Node) bool {
	table := view.Base(scatter.Args[0])
	for table.Op().IsScatter() {
		table = view.Base(table.Def.Args[0])
	}
	return g.target.FeedsScatters && table.Def != nil && scatter.Args[2].Elements() > g.target.CachedElements
}

// fillsVectors reports whether n can work on whole vectors of a scatter's rows.
func (g *graph) fillsVectors(d kernel.Domain, scatter, n *ir.Node) bool {
	if len(d) == 0 {
		return false
	}
	row := d[len(d)-1]
	if row.Reduced || row.Size < g.target.Lanes {
		return false
	}
	return g.target.LaneBytes == nil ||
		kernel.CommonLanes(g.target.LaneBytes(n), kernel.TypeLaneBytes(scatter.Results[0].DType)) != kernel.NoLanes
}
