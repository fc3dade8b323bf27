package fuse

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir/view"
)

// joinPlacements puts each pad and unwindow in the kernel that computes its operand, which then
// stores that in its final place. They come late, so as to take no node from a better kernel.
func (g *graph) joinPlacements() {
	if !g.target.FusesPlacements {
		return
	}
	for _, it := range g.list {
		m, ok := kernel.NewPlacement(it.Node)
		if !ok || len(it.sources) == 0 || !g.placesVectors(m) {
			continue
		}
		it.member = m
		source := it.sources[0].group
		if !keepsTiles(source, m) || !g.tryMerge(source, it.group) {
			it.member = nil
		}
	}
}

// placesVectors reports whether a placement can store whole vectors. If not, it would slow all that it joins.
func (g *graph) placesVectors(m *kernel.Member) bool {
	holdsVector := func(r view.Run) bool { return r.Stride == 1 && r.Size >= g.target.Lanes }
	return slices.ContainsFunc(kernel.Places(m.Node).Runs, holdsVector)
}

// minRowRun is the fewest evenly spaced rows that a matmul cuts into register tiles with little loss at the edge.
const minRowRun = 24

// keepsTiles reports whether a placement leaves a matmul the register tiles that it has, if the group is one.
func keepsTiles(grp *group, placement *kernel.Member) bool {
	if !grp.isMatmul() {
		return true
	}
	members := membersOf(grp.items)
	before, _ := kernel.DomainOf(members)
	after, ok := kernel.DomainOf(append(members, placement))
	if !ok || len(after) == len(before) {
		return ok
	}
	rows, columns := after[len(after)-2], after[len(after)-1]
	return columns == before[len(before)-1] && rows.Size >= minRowRun
}
