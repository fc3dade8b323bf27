package simplify

import (
	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/internal/view"
	"github.com/gradc/gradc/ir"
)

// keepSparse avoids building the gradient of a gather, which is mostly zeros.
// It moves sums, scales and checks inside the scatter that would build it, so
// that p - lr*scatter(0, i, u) becomes scatter(p, i, -lr*u).
func keepSparse(r *ir.Region) *ir.Region {
	s := sparse{Builder: rewrite.New(rewrite.Types(r.Params)...), alone: map[*ir.Value]bool{}}
	uses := rewrite.Uses(r)
	m := rewrite.Mapping{}
	m.Set(r.Params, s.Region.Params)
	for _, n := range r.Nodes {
		s.Origin = n.Origin
		args := m.Get(n.Args)
		if v := s.rewrite(n, args); v != nil {
			m[n.Results[0]] = v
		} else {
			m.Set(n.Results, s.Copy(n, args...))
		}
		if len(n.Results) == 1 && m[n.Results[0]].Op() == ir.ScatterAdd {
			v := m[n.Results[0]]
			s.alone[v] = uses[n.Results[0]] == 1 && s.startsFromZeros(v.Def.Args[0])
		}
	}
	return s.Return(m.Get(r.Results)...)
}

type sparse struct {
	*rewrite.Builder
	// alone holds the scatters into zeros that have one use. One with more, as
	// under Adam, is better built once.
	alone map[*ir.Value]bool
}

func (s sparse) startsFromZeros(v *ir.Value) bool { return is(v, 0) || s.alone[v] }

func (s sparse) rewrite(n *ir.Node, args []*ir.Value) *ir.Value {
	if len(args) == 0 || !n.Op.Is(ir.Elementwise) {
		return nil
	}
	x, y := args[0], args[len(args)-1]
	if (n.Op == ir.Add || n.Op == ir.Mul) && !s.alone[y] {
		x, y = y, x
	}
	if !s.alone[y] {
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
	s.alone[v] = s.startsFromZeros(into)
	return v
}
