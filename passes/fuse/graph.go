package fuse

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
	"github.com/gradc/gradc/passes/target"
)

// A graph is a region's nodes, less the views and constants, in groups that grow by
// merging. The groups always have an order in which they can run.
type graph struct {
	region    *ir.Region
	target    target.Target
	prologues prologues // which belong to their matmuls, and are no items
	items     map[*ir.Node]*item
	list      []*item // in the region's order
}

// An item is a node with its neighbours, seen through views.
type item struct {
	*ir.Node
	member         *kernel.Member // nil if the node cannot be fused
	index          int
	sources, users []*item
	returned       bool
	// update is set if the node only works towards a variable's new value, element
	// by element. Such nodes keep to themselves, so that their kernel can wait for
	// the last check and then write in place.
	update bool
	// checked is the index of the first forward check that needs the node, or else the most an int holds.
	checked int
	group   *group
}

type group struct {
	items []*item
	rank  int  // less than that of every group that uses this one
	found bool // by the search that is under way
}

func (grp *group) last() *item { return grp.items[len(grp.items)-1] }

func newGraph(r *ir.Region, p prologues, assigned []int, t target.Target) *graph {
	g := &graph{region: r, target: t, prologues: p, items: make(map[*ir.Node]*item, len(r.Nodes))}
	for _, n := range r.Nodes {
		if n.Op.Is(ir.View) || n.Op == ir.Iota || n.Op == ir.Const || len(n.Results) == 1 && p[n.Results[0]] {
			continue
		}
		it := &item{Node: n, index: len(g.list)}
		it.group = &group{items: []*item{it}, rank: it.index}
		read := n.Args
		if kernel.IsFusable(n.Op) {
			it.member, _ = kernel.NewMemberWith(n, p.has)
			read = it.member.Bases()
		}
		for _, arg := range read {
			if source := g.items[view.Base(arg).Def]; source != nil {
				it.sources = append(it.sources, source)
				source.users = append(source.users, it)
			}
		}
		g.items[n] = it
		g.list = append(g.list, it)
	}
	g.markResults(assigned)
	g.markChecked()
	return g
}

func (g *graph) markResults(assigned []int) {
	isAssigned := make([]bool, len(g.region.Results))
	for _, i := range assigned {
		isAssigned[i] = true
	}
	output := map[*item]bool{}
	for i, v := range g.region.Results {
		if it := g.items[view.Base(v).Def]; it != nil {
			it.returned = true
			output[it] = output[it] || !isAssigned[i]
		}
	}
	for _, it := range slices.Backward(g.list) {
		needsItEarly := func(u *item) bool { return !u.update || u.member.Points != it.member.Points }
		it.update = it.Op.Is(ir.Elementwise) && !it.Op.Is(ir.Effect) && !output[it] && !slices.ContainsFunc(it.users, needsItEarly)
	}
}

// inOrder returns the groups in an order in which they can run.
func (g *graph) inOrder() []*group {
	var groups []*group
	for _, it := range g.list {
		if it == it.group.items[0] {
			groups = append(groups, it.group)
		}
	}
	slices.SortFunc(groups, byRank)
	return g.withChecksInOrder(groups)
}

func byRank(a, b *group) int { return cmp.Compare(a.rank, b.rank) }

// The search that proves that a merge makes no cycle gives up beyond these, and the
// merge is then refused. That keeps the pass linear in the size of the graph.
const (
	maxSearchedGroups = 256
	maxSearchedEdges  = 96 * maxSearchedGroups
)

// merge joins two groups, the first of lower rank, into the items given. It
// refuses if a path leads from one to the other through a third.
//
// The ranks are a topological order, which is mended as Pearce and Kelly do: of the groups between the two,
// those that late needs take the lowest of their ranks, and those that need
// early take the highest.
func merge(early, late *group, items []*item) bool {
	after, ok := between(early, late, func(it *item) []*item { return it.users })
	if !ok {
		return false
	}
	before, ok := between(late, early, func(it *item) []*item { return it.sources })
	if !ok {
		return false
	}
	ranks := []int{early.rank, late.rank}
	for _, grp := range slices.Concat(before, after) {
		ranks = append(ranks, grp.rank)
	}
	slices.Sort(ranks)
	for i, grp := range before {
		grp.rank = ranks[i]
	}
	for i, grp := range slices.Concat([]*group{late}, after) {
		grp.rank = ranks[1+len(before)+i]
	}
	late.items = items
	for _, it := range items {
		it.group = late
	}
	return true
}

// between returns, by rank, the groups that lie between from and to and that
// can be reached from from. It fails if one of them leads on to to.
func between(from, to *group, next func(*item) []*item) ([]*group, bool) {
	low, high := min(from.rank, to.rank), max(from.rank, to.rank)
	found, steps := []*group{from}, 0
	defer func() {
		for _, grp := range found {
			grp.found = false
		}
	}()
	for i := 0; i < len(found); i++ {
		for _, it := range found[i].items {
			for _, neighbour := range next(it) {
				grp := neighbour.group
				steps++
				closesCycle := grp == to && i > 0 // an edge straight from from is the one that is being merged
				if closesCycle || len(found) > maxSearchedGroups || steps > maxSearchedEdges {
					return nil, false
				}
				if low < grp.rank && grp.rank < high && !grp.found {
					grp.found = true
					found = append(found, grp)
				}
			}
		}
	}
	slices.SortFunc(found[1:], byRank)
	return found[1:], true
}
