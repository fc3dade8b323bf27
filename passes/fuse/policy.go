package fuse

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
)

// This file decides which groups to merge. The rounds are greedy, so their order
// matters: a node that has joined one kernel is lost to the others.

// joinFMAs puts each large multiplication with the addition that is its only user. The two become one
// instruction, which rounds once, so all copies of a rematerialized pair must be joined alike.
func (g *graph) joinFMAs() {
	for _, it := range g.list {
		if it.Op != ir.Mul || it.returned || len(it.users) != 1 || it.Results[0].Elements() <= g.target.CachedElements {
			continue
		}
		if user := it.users[0]; user.Op == ir.Add {
			g.tryMerge(it.group, user.group)
		}
	}
}

// joinConsumers puts each elementwise node or gather with its users, if they
// are all in one group. Going first, this keeps the cheap parts of a derivative
// out of the forward kernels, which would have to store them.
func (g *graph) joinConsumers() {
	for _, it := range slices.Backward(g.list) {
		if it.returned || len(it.users) == 0 || it.Op == ir.Dot || it.Op.Is(ir.Reduction) {
			continue
		}
		users := it.users[0].group
		switch {
		case users == it.group, slices.ContainsFunc(it.users, func(u *item) bool { return u.group != users }):
		case users.last().Op.IsScatter():
			g.tryFeed(it, users)
		default:
			g.tryMerge(it.group, users)
		}
	}
}

// joinNeighbours merges groups along every edge that allows it. A merge can give
// a group the rows that a refused neighbour needed, so there is a second round.
func (g *graph) joinNeighbours() {
	for range 2 {
		refused := map[[2]*group]bool{}
		for _, it := range g.list {
			for _, source := range it.sources {
				pair := [2]*group{source.group, it.group}
				if pair[0] == pair[1] || refused[pair] {
					continue
				}
				merged := g.tryMerge(pair[0], pair[1])
				if !merged {
					refused[pair] = true
				}
			}
		}
	}
}

// joinSiblings merges map-reduce kernels that read one tensor, so that it is read once.
func (g *graph) joinSiblings() {
	const lookBack = 4 // earlier readers that are tried, so that a much-read tensor does not take quadratic time
	readers := map[*ir.Value][]*item{}
	for _, it := range g.list {
		if it.member == nil || it.update || it.group.isMatmul() {
			continue
		}
		for _, r := range it.member.Reads {
			if r.Base.Elements() != it.member.Points || kernel.IsRematerializable(r.Base) {
				continue
			}
			earlier := readers[r.Base]
			for _, other := range earlier[max(len(earlier)-lookBack, 0):] {
				if a, b := other.group, it.group; a.rank < b.rank {
					g.tryMerge(a, b)
				} else if a != b {
					g.tryMerge(b, a)
				}
			}
			readers[r.Base] = append(earlier, it)
		}
	}
}

func (grp *group) isMatmul() bool { return grp.costliest().Op == ir.Dot }

// tryMerge merges two groups, the first of lower rank, if they make a good kernel.
func (g *graph) tryMerge(early, late *group) bool {
	a, b := early.last(), late.last()
	if a.member == nil || b.member == nil || a.update != b.update || len(early.items)+len(late.items) > g.target.MaxKernelOps {
		return false
	}
	items := inRegionOrder(early, late)
	members := membersOf(items)
	d, ok := kernel.DomainOf(members)
	if !ok || overtakes(items) || !g.sharesVectors(d, members) || !g.suitsRows(d, members) || !g.keepsVectors(d, early, late) {
		return false
	}
	return merge(early, late, items)
}

// inRegionOrder returns the items of two groups.
func inRegionOrder(a, b *group) []*item {
	items := slices.Concat(a.items, b.items)
	slices.SortFunc(items, func(a, b *item) int { return cmp.Compare(a.index, b.index) })
	return items
}

func membersOf(items []*item) []*kernel.Member {
	members := make([]*kernel.Member, len(items))
	for i, it := range items {
		members[i] = it.member
	}
	return members
}

// fewPoints is a size at which a kernel's call costs more than its vectors save.
const fewPoints = 8

// sharesVectors reports whether the members' types fit vectors of one lane
// count, or none of them fits any. One that does not would slow the others.
func (g *graph) sharesVectors(d kernel.Domain, members []*kernel.Member) bool {
	if d.Points() <= fewPoints || g.target.LaneBytes == nil {
		return true
	}
	alongRows := d[len(d)-1].Reduced
	var widths []int
	for _, m := range members {
		if width := g.target.LaneBytes(m.Node); width != kernel.AnyLanes && (m.Points == d.Points() || !alongRows) {
			widths = append(widths, width)
		}
	}
	return len(slices.Compact(widths)) <= 1
}

// suitsRows reports whether the work done once for each row is small beside the
// row's own. Where vectors run along rows that work has one lane, so if rows are
// many and short it is better off in a kernel of its own.
func (g *graph) suitsRows(d kernel.Domain, members []*kernel.Member) bool {
	const (
		manyRows   = 64 // with fewer, a second kernel's call would cost more than its vectors save
		freeCycles = 12 // for each row: about what folding a vector to one number takes anyway
	)
	if d.Rows() < manyRows || !d[len(d)-1].Reduced {
		return true
	}
	once, along := 0, 0
	for _, m := range members {
		if m.Points == d.Points() {
			along += kernel.Cycles(m.Op) * d.Points() / d.Rows() / g.target.Lanes
		} else if m.Results[0].DType.IsFloat() {
			once += kernel.Cycles(m.Op)
		}
	}
	return once <= freeCycles+along/4
}
