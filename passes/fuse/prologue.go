package fuse

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/unpack"
)

// prologues holds the values that matmuls compute as they read their operands.
type prologues map[*ir.Value]bool

func (p prologues) has(v *ir.Value) bool { return p[v] }

// withUnpacking gives each reader of an unpacked value its own copy of the tree, in the shape
// in which it reads that:
//
//	before:  %y = dot %x, (transpose (mul (convert %q), (broadcast %scale)))
//	after:   %y = dot %x, (mul (convert (transpose %q)), (transpose (broadcast %scale)))
//
// A matmul's copy is its prologue. Any other joins its reader as elementwise ops do.
func withUnpacking(r *ir.Region) (*ir.Region, prologues) {
	if !unpack.Occurs(r) {
		return r, nil
	}
	r = prune.Region(r)
	trees, inPrologue := unpack.Trees{}, prologues{}
	b, m := rewrite.Begin(r)
	find := func(leaf *ir.Value) *ir.Value { return m[leaf] }
	for _, old := range r.Nodes {
		n := rewrite.Like(old, m.Get(old.Args))
		for i, arg := range old.Args {
			if !kernel.IsFusable(n.Op) || n.Op == ir.Gather || !trees.Unpacks(arg) {
				continue
			}
			first, stored := len(b.Region.Nodes), n.Args[i]
			n.Args[i] = trees.Expand(b, arg, find)
			ops := slices.DeleteFunc(slices.Clone(b.Region.Nodes[first:]), func(n *ir.Node) bool { return n.Op.Is(ir.View) })
			if !inPrologue.admit(n, ops) {
				n.Args[i] = stored
			}
		}
		m.Set(old.Results, b.Keep(n))
	}
	// Pruning might copy the nodes, and the prologues would then name none of them.
	kept := prune.Kept(b.Return(m.Get(r.Results)...))
	b.Region.Nodes = slices.DeleteFunc(b.Region.Nodes, func(n *ir.Node) bool { return !kept[n] })
	return b.Region, inPrologue
}

// admit reports whether a reader and the ops that compute its operand have loops in common.
// If the reader is a matmul, the ops become a prologue.
func (p prologues) admit(reader *ir.Node, ops []*ir.Node) bool {
	nodes := append(ops, reader)
	if reader.Op == ir.Dot {
		nodes = []*ir.Node{reader}
		for _, n := range ops {
			p[n.Results[0]] = true // if the matmul refuses them, they are dead
		}
	}
	members := make([]*kernel.Member, len(nodes))
	for i, n := range nodes {
		m, ok := kernel.NewMemberWith(n, p.has)
		if !ok {
			return false
		}
		members[i] = m
	}
	_, ok := kernel.DomainOf(members)
	return ok
}
