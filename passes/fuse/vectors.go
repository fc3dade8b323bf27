package fuse

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A merge saves one trip through memory. This file refuses those that would cost far more,
// because a large map would lose its vectors in the merged kernel:
//
//   - A map that transposes goes by blocks. Beside a matmul or a reduction it cannot, and then
//     each lane of each load comes from another cache line.
//   - An operand whose rows are two or three elements long, as pairs that are interleaved, cuts the
//     kernel's rows as short. A costly op, or a transposition, would then fill few lanes of each vector.

// costlyCycles is the least that a costly op takes: an exponential, say, but not a division.
const costlyCycles = 16

// keepsVectors reports whether two groups would keep their vectors in one kernel, which has the domain d.
func (g *graph) keepsVectors(d kernel.Domain, early, late *group) bool {
	if d.Points() <= g.target.CachedElements || !g.target.TransposesByBlocks {
		return true
	}
	isMap := early.isMap() && late.isMap()
	if isMap && !g.hasShortRows(d) {
		return true
	}
	for _, grp := range []*group{early, late} {
		if !grp.isMap() {
			continue
		}
		members := membersOf(grp.items)
		if slices.ContainsFunc(members, g.transposes) {
			return false
		}
		if isMap && slices.ContainsFunc(members, isCostly) {
			if own, ok := kernel.DomainOf(members); ok && !g.hasShortRows(own) {
				return false
			}
		}
	}
	return true
}

// isMap reports whether the group has neither a matmul nor a reduction.
func (grp *group) isMap() bool {
	op := grp.costliest().Op
	return op != ir.Dot && !op.Is(ir.Reduction)
}

func (g *graph) hasShortRows(d kernel.Domain) bool {
	return len(d) > 1 && 2*d[len(d)-1].Size < g.target.Lanes
}

func isCostly(m *kernel.Member) bool { return kernel.Cycles(m.Op) >= costlyCycles }

// transposes reports whether m reads a large operand across the order in which that lies in
// memory, with whole vectors along both. A broadcast does not count, since it is read many times.
func (g *graph) transposes(m *kernel.Member) bool {
	if !m.Op.Is(ir.Elementwise) || m.Points <= g.target.CachedElements {
		return false
	}
	return slices.ContainsFunc(m.Reads, func(r kernel.Read) bool {
		if r.Base.Elements() < m.Points || kernel.IsRematerializable(r.Base) {
			return false
		}
		isAdjacent := func(run view.Run) bool { return run.Stride == 1 && run.Size >= g.target.Lanes }
		last := r.Runs[len(r.Runs)-1]
		return last.Stride > 1 && last.Size >= g.target.Lanes && slices.ContainsFunc(r.Runs, isAdjacent)
	})
}
