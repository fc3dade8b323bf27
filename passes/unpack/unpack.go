// Package unpack keeps wide copies of narrow tensors out of memory.
//
// A value is unpacked if a few instructions make each of its elements from narrow
// memory, as they do a bfloat16 weight or a quantized one:
//
//	%w: f32[n,k] = mul (convert %q), (broadcast %scale)        %q: i8[n,k]
//
// Those ops are its tree, and what they read are its leaves. An unpacked value is
// computed again wherever it is read, and so is never stored. Each pass has its part:
//
//   - [Run] has a loop capture the leaves in place of the value.
//   - layout copies, pads and gathers the leaves, with [Trees.Move].
//   - hoist leaves each tree where it is, by [Trees.Inside].
//   - fuse gives each reader its own copy of the tree, with [Trees.Expand]. For a
//     matmul, that copy is the operand's prologue.
//
// This package is gradc's own, and may change in any release.
package unpack

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/prune"
)

// Run moves into each loop the trees of the unpacked values that it captures.
func Run(f *ir.Func) {
	if body := intoLoops(f.Body); body != f.Body {
		f.Body = prune.Region(body)
	}
}

// intoLoops works from the outside in, so that a tree reaches the innermost loop that reads it.
func intoLoops(r *ir.Region) *ir.Region {
	hasRegions := func(n *ir.Node) bool { return len(n.Regions) > 0 }
	if !slices.ContainsFunc(r.Nodes, hasRegions) || !Occurs(r) {
		return r
	}
	trees := Trees{}
	b, m := rewrite.Begin(r)
	for _, old := range r.Nodes {
		n := rewrite.Like(old, m.Get(old.Args))
		if n.Op == ir.Scan || n.Op == ir.While {
			trees.captureLeaves(n)
		}
		n.Regions = slices.Clone(n.Regions)
		for i, inner := range n.Regions {
			n.Regions[i] = intoLoops(inner)
		}
		m.Set(old.Results, b.Keep(n))
	}
	return b.Return(m.Get(r.Results)...)
}

// captureLeaves gives a loop, which is in no region yet, a body that computes its unpacked
// captures. They stay among its operands, for pruning to remove.
func (t Trees) captureLeaves(loop *ir.Node) {
	body := loop.Regions[0]
	b := rewrite.New(rewrite.Types(body.Params)...)
	args := slices.Clone(b.Region.Params)
	captured := rewrite.Mapping{}
	capture := func(leaf *ir.Value) *ir.Value {
		switch {
		case captured[leaf] != nil:
		case isFree(leaf):
			captured[leaf] = b.Copy(leaf.Def)[0]
		default:
			captured[leaf] = b.Param(leaf.Type)
			loop.Args = append(loop.Args, leaf)
		}
		return captured[leaf]
	}
	for i := loop.Attrs.Carries + loop.Attrs.Scanned; i < len(args); i++ {
		if t.Unpacks(loop.Args[i]) {
			args[i] = t.Expand(b, loop.Args[i], capture)
		}
	}
	loop.Regions = []*ir.Region{b.Return(b.Inline(body, args...)...)}
}

// Occurs reports whether anything in r, or in the regions inside it, widens a narrow type or takes
// bits of a word. If not, nothing there is unpacked.
func Occurs(r *ir.Region) bool {
	for n := range r.All() {
		if n.Op == ir.Convert && isNarrow(n.Args[0].DType) || takesBits(n) {
			return true
		}
	}
	return false
}
