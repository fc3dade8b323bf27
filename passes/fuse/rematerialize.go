package fuse

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/target"
)

// rematerialize gives each user of a cheap value its own copy of the nodes that
// compute it, which can then join the user's kernel. One instruction costs less
// than a trip through memory. A norm's centred input is the usual case:
//
//	%c = sub %x, %mean      is computed in the kernel that sums its squares,
//	                        and again in the one that scales it
func rematerialize(r *ir.Region, t target.Target) *ir.Region {
	cheap := cheapValues(r, t)
	if len(cheap) == 0 {
		return r
	}
	b, m := rewrite.Begin(r)
	var recompute func(n *ir.Node) []*ir.Value
	recompute = func(n *ir.Node) []*ir.Value {
		args := m.Get(n.Args)
		for i, arg := range n.Args {
			if cheap[view.Base(arg)].ops > 0 {
				args[i] = recompute(arg.Def)[0]
			}
		}
		return b.Keep(rewrite.Like(n, args))
	}
	for _, n := range r.Nodes {
		m.Set(n.Results, recompute(n))
	}
	return prune.Region(b.Return(m.Get(r.Results)...))
}

// maxRecomputed is the most ops that are computed again for each user: about what a core does while
// it waits for one vector from L3. It covers a norm with its gain, its bias, a clamp and a comparison.
const maxRecomputed = 8

// A recipe says how a cheap value is computed again.
type recipe struct {
	ops    int
	source *ir.Value // the one large tensor that it reads, if any, which is stored anyway
}

// cheapValues returns the values that are better computed again than stored.
func cheapValues(r *ir.Region, t target.Target) map[*ir.Value]recipe {
	isCandidate := func(n *ir.Node) bool { return isOneInstruction(n.Op) && n.Results[0].Elements() > t.CachedElements }
	if !slices.ContainsFunc(r.Nodes, isCandidate) {
		return nil
	}
	uses, stored := usesOf(r, t)
	cheap := map[*ir.Value]recipe{}
	for _, n := range r.Nodes {
		if !isCandidate(n) || stored[n.Results[0]] {
			continue
		}
		if how, ok := recipeOf(n, cheap, uses); ok && how.ops <= maxRecomputed {
			cheap[n.Results[0]] = how
		}
	}
	return cheap
}

// usesOf counts the uses of each value, seen through views, and finds those that must
// be in memory whatever fuses: the results, and what is read other than point by point.
func usesOf(r *ir.Region, t target.Target) (uses map[*ir.Value]int, stored map[*ir.Value]bool) {
	uses, stored = map[*ir.Value]int{}, map[*ir.Value]bool{}
	for _, v := range r.Results {
		stored[view.Base(v)] = true
	}
	for _, n := range r.Nodes {
		if n.Op.Is(ir.View) {
			continue
		}
		pointwise := n.Op.Is(ir.Elementwise|ir.Reduction) || n.Op == ir.Pad && t.FusesPlacements
		for _, arg := range n.Args {
			base := view.Base(arg)
			uses[base]++
			if !pointwise || !view.IsAlias(arg) {
				stored[base] = true
			}
		}
	}
	return uses, stored
}

// recipeOf returns how to make n's result again from what is in memory anyway.
// It fails if that would read more memory than the result itself takes.
func recipeOf(n *ir.Node, cheap map[*ir.Value]recipe, uses map[*ir.Value]int) (how recipe, ok bool) {
	how.ops = 1
	for _, arg := range n.Args {
		base := view.Base(arg)
		of, isCheap := cheap[base]
		switch {
		case kernel.IsRematerializable(base) || base.Elements() < arg.Elements():
			continue // a constant, or a broadcast of something smaller
		case isCheap && base.Op() == ir.Mul && n.Op == ir.Add && uses[base] > 1:
			return recipe{}, false // one kernel might fuse the two into an FMA and another not, and their results would differ
		case isCheap:
			how.ops += of.ops
		case uses[base] == 1 && base.Def != nil:
			return recipe{}, false // it would be stored only for this
		default:
			of.source = arg
		}
		if how.source != nil && of.source != nil && how.source != of.source {
			return recipe{}, false
		}
		how.source = cmp.Or(how.source, of.source)
	}
	return how, true
}

func isOneInstruction(op ir.Op) bool {
	switch op {
	case ir.Neg, ir.Abs, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min, ir.Not, ir.Eq, ir.Ne, ir.Lt, ir.Le:
		return true
	}
	return false
}
