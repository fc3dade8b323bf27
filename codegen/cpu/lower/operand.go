package lower

import (
	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// An operand is A or B of a matmul. It is in memory, or else its prologue computes it from
// narrower memory. A prologue runs where the operand is packed or, if each element is needed
// only once, in the micro-kernel. Either way the same writer writes it as writes any map.
type operand struct {
	access          // of its largest leaf, with strides for the domain's axes and then for the K axes
	elem   ir.DType // of that leaf
	value  *expr    // the prologue's result, or else the load of that leaf
	leaves int      // that are in memory
}

// operandOf returns one of m's operands. Its exprs are in a graph of their own, apart from the epilogue's.
func (g *graph) operandOf(m *kernel.Member, which int) operand {
	accessOf := func(r kernel.Read) access {
		a := g.param(r.Base, r.Layout)
		a.strides = append(a.strides, r.Along...)
		return a
	}
	prologue := newGraph(g.kernel, g.domain)
	made := map[*ir.Value]*expr{}
	var exprOf func(v *ir.Value) *expr
	exprOf = func(v *ir.Value) *expr {
		if made[v] != nil {
			return made[v]
		}
		if r, ok := m.Leaf(which, v); ok {
			made[v] = prologue.readAt(r.Base, accessOf(r))
			return made[v]
		}
		args := make([]*expr, len(v.Def.Args))
		for i, arg := range v.Def.Args {
			args[i] = exprOf(arg)
		}
		made[v] = prologue.compute(v.Def, args...)
		return made[v]
	}
	largest := m.Reads[which]
	o := operand{access: accessOf(largest), elem: largest.Base.DType, value: exprOf(m.Args[which])}
	for _, x := range prologue.exprs {
		if x.op == opLoad {
			o.leaves++
		}
	}
	return o
}

func (o *operand) hasPrologue() bool { return o.value.op != opLoad }

// isConversion reports whether the prologue is one conversion, which takes a zero to a zero.
func (o *operand) isConversion() bool {
	return o.value.op == ir.Convert && o.value.args[0].op == opLoad
}

// place returns where an operand's largest leaf has the current point.
func (m *matmulWriter) place(o *operand) loop.Addr { return m.address(o.access, o.elem.Size()) }

// innermostK returns the number of the innermost K axis.
func (m *matmulWriter) innermostK() int { return len(m.at) - 1 }

// along runs body, which reads operands, with vectors along an axis in place of the epilogue's.
func (m *matmulWriter) along(axis int, body func()) {
	epilogue := m.vec
	m.vec = vectorization{axis: axis, lanes: m.plan.lanes, integers: loop.I32}
	m.moved(axis, 0, nil, body)
	m.vec = epilogue
}

// hoisting returns what has [matmulWriter.eachK] compute the parts of a prologue, such as a group's scale,
// as far out as they can be. The loops' body takes the slots given, and may move along some axes.
func (m *matmulWriter) hoisting(o *operand, slots []slot, moving ...int) func() {
	return func() {
		if !o.hasPrologue() || m.plan.depth > 1 {
			return
		}
		bound := m.bound
		for _, axis := range moving {
			m.bound &^= 1 << axis
		}
		m.hoist([]*expr{o.value}, 0, slots)
		m.bound = bound
	}
}

// across returns an operand's words at the current K index, for a slot of the rows or columns along
// which vectors run. Each word has count K indices, which is fewer than the depth only at the end of an axis.
func (m *matmulWriter) across(o *operand, s slot, count int) loop.Reg {
	if m.plan.depth == 1 {
		return m.operand(o.value, s, true)
	}
	return m.asWords(o, m.interleave(o, m.locate(o.access, o.elem, s), o.strides[m.vec.axis], s.lanes, count))
}

// alongK returns a vector of an operand's words, for a slot of the K indices, along
// which vectors run. What lies past the slot's end counts as zero.
func (m *matmulWriter) alongK(o *operand, s slot) loop.Reg {
	p := m.plan
	if p.depth > 1 {
		return m.asWords(o, m.loadWords(o, m.locate(o.access, o.elem, s), s.lanes))
	}
	v := m.operand(o.value, s, true)
	if s.lanes < p.lanes && (o.hasPrologue() && !o.isConversion() || !m.varies(o.value)) {
		v = m.Do(loop.Select, m.Const(v.Kind.Mask(), int64(s.lanes)), v, m.Const(v.Kind, 0))
	}
	return v
}
