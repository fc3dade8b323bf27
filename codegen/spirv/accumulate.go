package spirv

import (
	"math"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// A reduction is Sum, Prod, Amax or Amin, of a type.
type reduction struct {
	op    ir.Op
	dtype ir.DType
}

var combiningOps = map[ir.Op]ir.Op{ir.Sum: ir.Add, ir.Prod: ir.Mul, ir.Amax: ir.Max, ir.Amin: ir.Min}

// identity returns what r gives for no elements.
func (w *writer) identity(r reduction) asm.Value {
	t := r.dtype
	switch {
	case r.op == ir.Sum:
		return w.scalar(t, 0)
	case r.op == ir.Prod:
		return w.scalar(t, 1)
	case t.IsFloat() && r.op == ir.Amax:
		return w.scalar(t, math.Inf(-1))
	case t.IsFloat():
		return w.scalar(t, math.Inf(1))
	}
	highest := uint64(1)<<(8*t.Size()-1) - 1
	lowest := ^highest
	if t == ir.U8 {
		lowest, highest = 0, math.MaxUint8
	}
	if r.op == ir.Amax {
		return w.Const(registerOf(t), lowest)
	}
	return w.Const(registerOf(t), highest)
}

// combine reduces some terms pairwise, lane by lane.
func (w *writer) combine(r reduction, terms ...vector) vector {
	if len(terms) == 1 {
		return terms[0]
	}
	half := len(terms) / 2
	pair := func(x ...asm.Value) asm.Value { return w.apply(combiningOps[r.op], r.dtype, x...) }
	return each(pair, w.combine(r, terms[:half]...), w.combine(r, terms[half:]...))
}

// A variables is a vector that can change.
type variables []asm.Pointer

func (w *writer) newVariables(lanes int, first vector) variables {
	v := make(variables, lanes)
	for lane := range v {
		v[lane] = w.Var(first.lane(lane))
	}
	return v
}

func (w *writer) get(v variables) vector {
	x := make(vector, len(v))
	for lane, p := range v {
		x[lane] = w.Load(p)
	}
	return x
}

func (w *writer) set(v variables, x vector) {
	for lane, p := range v {
		w.Store(p, x.lane(lane))
	}
}

// An accumulator takes the terms of a reduction one after another.
type accumulator struct {
	reduction
	total variables

	// dropped is what rounding took from a long sum of floats. As in Kahan's
	// method the next term gets it, so that the error does not grow with the length.
	dropped variables
}

// plainTerms is the most terms that are summed without compensation. Equal terms, which are the worst case, then drift by about ε.
const plainTerms = 8

// newAccumulator returns an accumulator for so many terms.
func (w *writer) newAccumulator(r reduction, lanes, terms int) accumulator {
	identity := vector{w.identity(r)}
	a := accumulator{reduction: r, total: w.newVariables(lanes, identity)}
	if r.op == ir.Sum && r.dtype.IsFloat() && terms > plainTerms {
		a.dropped = w.newVariables(lanes, identity)
	}
	return a
}

func (w *writer) accumulate(a accumulator, term vector) {
	before := w.get(a.total)
	if a.dropped == nil {
		w.set(a.total, w.combine(a.reduction, before, term))
		return
	}
	for lane, dropped := range a.dropped {
		x := w.Do(asm.FAdd, term.lane(lane), w.Load(dropped))
		after := w.Do(asm.FAdd, before[lane], x)
		lost := w.Do(asm.FSub, x, w.Do(asm.FSub, after, before[lane]))
		w.Store(a.total[lane], after)
		w.Store(dropped, w.Do(asm.Select, w.isFinite(lost), lost, w.identity(a.reduction))) // or an infinite sum would become a NaN
	}
}
