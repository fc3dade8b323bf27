package simplify

import (
	"github.com/gradc/gradc/internal/view"
	"github.com/gradc/gradc/ir"
)

// A sparse avoids building the gradient of a gather, which is mostly zeros. It
// moves sums, scales and checks inside the scatter that would build it, so that
// p - lr*scatter(0, i, u) becomes scatter(p, i, -lr*u). A scatter with more
// than one use, as under Adam, is better built once.
type sparse struct{ absorber }

// isSparse reports whether v is a chain of scatters into zeros, each with one use.
func (s sparse) isSparse(v *ir.Value) bool {
	for range maxChain {
		if v.Op() != ir.ScatterAdd || !s.alone[v] {
			break
		}
		if v = v.Def.Args[0]; is(v, 0) {
			return true
		}
	}
	return false
}

// maxChain keeps a sum of very many scatters from taking quadratic time.
const maxChain = 64

func (s sparse) rewrite(n *ir.Node, args []*ir.Value) *ir.Value {
	if len(args) == 0 || !n.Op.Is(ir.Elementwise) {
		return nil
	}
	x, y := args[0], args[len(args)-1]
	if (n.Op == ir.Add || n.Op == ir.Mul) && !s.isSparse(y) {
		x, y = y, x
	}
	if !s.isSparse(y) {
		return nil
	}
	switch n.Op {
	case ir.Add:
		return s.again(y, x, func(u *ir.Value) *ir.Value { return u })
	case ir.Sub:
		return s.again(y, x, s.Neg)
	case ir.Neg, ir.CheckFinite:
		return s.again(y, s.Like(y, 0), func(u *ir.Value) *ir.Value { return s.Emit(n.Op, n.Attrs, u) })
	case ir.Mul:
		if scale := view.Base(x); scale.Elements() == 1 {
			return s.again(y, s.Like(y, 0), func(u *ir.Value) *ir.Value {
				return s.Mul(u, s.Broadcast(s.Reshape(scale), u.Shape, nil))
			})
		}
	}
	return nil
}

// again repeats a chain of scatters, into start in place of zeros, and with each update changed by f.
func (s sparse) again(chain, start *ir.Value, f func(*ir.Value) *ir.Value) *ir.Value {
	if chain.Op() != ir.ScatterAdd {
		return start
	}
	n := chain.Def
	into := s.again(n.Args[0], start, f)
	v := s.Emit(ir.ScatterAdd, n.Attrs, into, n.Args[1], f(n.Args[2]))
	s.alone[v] = true
	return v
}
