// Package kernel says which nodes can run as one piece of code, and over what
// loops. The fuse pass asks it what may be merged, the planner what may be
// overwritten, and the code generator how to address each operand.
//
// A kernel's [Domain] is its iteration space: the fewest nested loops along which every
// operand has a constant stride. It starts as one loop over all the points, split only
// where reduced axes begin and end. Each operand's layout then splits it further:
//
//	%y: f32[4,6] = add %x, (broadcast %b)     %x: f32[4,6], %b: f32[6]
//
//	                domain    strides of %x    strides of %b
//	at first        24        1
//	with %b         4, 6      6, 1             0, 1
//
// Nodes can share a kernel if such loops exist for all their operands, and if each reads
// of another only what that one computes at the same point. The nodes that compute are the
// kernel's members. Views are none: they only shape the members' reads. Nor is a matmul's prologue (matmul.go).
//
// This package is gradc's own, and may change in any release.
package kernel

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/view"
)

// A Kernel is the region of an [ir.Kernel] node, analysed.
type Kernel struct {
	*ir.Region
	Solitary *ir.Node // its last node, if that is not fusable; Domain is then empty, and only a scatter has Members
	Members  []*Member
	Domain   Domain

	paramIndex map[*ir.Value]int // made when it is first needed
}

// ParamIndex returns the place of v among the parameters, or -1.
func (k *Kernel) ParamIndex(v *ir.Value) int {
	if k.paramIndex == nil {
		k.paramIndex = make(map[*ir.Value]int, len(k.Params))
		for i, p := range k.Params {
			k.paramIndex[p] = 1 + i
		}
	}
	return k.paramIndex[v] - 1
}

// Of analyses a region that the fuse pass made.
func Of(r *ir.Region) *Kernel {
	k := &Kernel{Region: r}
	prologues := onlyInPrologues(r)
	for _, n := range r.Nodes {
		switch {
		case prologues[n]:
		case IsFusable(n.Op):
			m, _ := NewMemberWith(n, inPrologue)
			k.Members = append(k.Members, m)
		case !IsSolitary(n.Op):
		case len(k.Members) > 0 && !n.Op.IsScatter(): // they compute its operand
			m, _ := NewPlacement(n)
			k.Members = append(k.Members, m)
		default:
			k.Solitary = n
			return k
		}
	}
	k.Domain, _ = DomainOf(k.Members)
	return k
}

// CanOverwrite reports whether a result may be written over a parameter. The
// code generator does its part: it stores an element only after its last load.
func (k *Kernel) CanOverwrite(result, param int) bool {
	out, in := k.Results[result], k.Params[param]
	if out.Elements() != in.Elements() || out.DType.Size() != in.DType.Size() {
		return false
	}
	if k.Solitary != nil {
		args := k.Solitary.Args
		if k.Solitary.Op == ir.ScatterDrop && k.Solitary.Attrs.Name == attr.Disjoint {
			args = args[:2] // it writes none of the rows that it reads as updates
		}
		readsIn := func(v *ir.Value) bool { return view.Base(v) == in }
		others := slices.Clone(args[1:])
		for _, m := range k.Members {
			others = append(others, m.Args...)
		}
		return k.IsScatter() && readsIn(args[0]) && view.IsAlias(args[0]) && !slices.ContainsFunc(others, readsIn)
	}
	if p := k.Placement(); p != nil && out.Def == p.Node {
		return false // it is filled before anything is read
	}
	for _, m := range k.Members {
		for _, r := range m.Reads {
			if r.Base == in && !k.Domain.readsInStep(r) {
				return false
			}
		}
	}
	return true
}

// Accepts reports whether a node other than a view can read its operands as they
// are. If not, it can once they are copied to memory.
func Accepts(n *ir.Node) bool {
	if IsFusable(n.Op) {
		m, ok := NewMember(n)
		if ok {
			_, ok = DomainOf([]*Member{m})
		}
		return ok
	}
	for _, arg := range n.Args {
		if !accepts(n.Op, arg) {
			return false
		}
	}
	return true
}

// accepts is [Accepts] for one operand of an op that is not fusable.
func accepts(op ir.Op, arg *ir.Value) bool {
	if !IsSolitary(op) || op == ir.ArgSort {
		return view.IsAlias(arg)
	}
	l, ok := view.Of(arg)
	switch {
	case !ok:
	case op == ir.Pad || op == ir.Concat:
		_, ok = l.Split(arg.Shape)
	default:
		_, ok = l.Strides(arg.Shape)
	}
	return ok
}
