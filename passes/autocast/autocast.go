// Package autocast carries out mixed precision. It rounds both factors of each F32 matmul and
// convolution that has the mark [ir.Origin.Autocast], and leaves the sums and the result in F32:
//
//	                                        %x16: bf16[64,32] = convert %x
//	%y = dot %x, %w autocast=bf16     →     %w16: bf16[32,10] = convert %w
//	                                        %y = dot (convert %x16), (convert %w16)
//
// It runs after autodiff, so the matmuls of the backward pass, which inherit the mark, round
// their factors too, and no gradient is itself rounded. Each value is rounded once for all its
// uses, so an activation that only matmuls read is kept for the backward pass in 16 bits. The
// rounding fuses with the kernel that makes the value, and the widening with the matmul.
//
// This package is gradc's own, and may change in any release.
package autocast

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// Run rewrites f, which has only primitives.
func Run(f *ir.Func) {
	for n := range f.Body.All() {
		if isMarked(n) {
			f.Body = rewrite.Apply(f.Body, rounder{}.rule)
			return
		}
	}
}

func isMarked(n *ir.Node) bool {
	return n.Autocast != 0 && n.Op.Autocasts() && n.Results[0].DType == ir.F32
}

// A rounder holds the values that have been rounded.
type rounder map[rounding]*ir.Value

type rounding struct {
	of *ir.Value
	to ir.DType
}

func (r rounder) rule(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if !isMarked(n) {
		return nil
	}
	args := make([]*ir.Value, len(n.Args))
	for i, x := range n.Args {
		args[i] = b.Convert(r.round(b, x, n.Autocast), ir.F32)
	}
	return b.Keep(rewrite.Like(n, args))
}

// round returns x in the 16-bit type t.
func (r rounder) round(b *rewrite.Builder, x *ir.Value, t ir.DType) *ir.Value {
	key := rounding{x, t}
	if r[key] != nil {
		return r[key]
	}
	switch n := x.Def; {
	case x.Op() == ir.Convert && n.Args[0].DType == t:
		r[key] = n.Args[0]
	case x.Op().Is(ir.View) && x.Elements() >= n.Args[0].Elements():
		// A matrix and its transpose share one rounding. A part of a tensor is rounded alone.
		attrs := *n.Attrs
		if attrs.To.DType != 0 {
			attrs.To.DType = t
		}
		r[key] = b.Emit(n.Op, attrs, r.round(b, n.Args[0], t))
	default:
		r[key] = b.Convert(x, t)
	}
	return r[key]
}
