package lower

import (
	"math"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// limits holds the lowest and the highest value of each type, as a register's bits.
var limits = map[ir.DType][2]int64{
	ir.F32: {bitsOf(ir.Scalar(ir.F32, math.Inf(-1))), bitsOf(ir.Scalar(ir.F32, math.Inf(1)))},
	ir.F64: {bitsOf(ir.Scalar(ir.F64, math.Inf(-1))), bitsOf(ir.Scalar(ir.F64, math.Inf(1)))},
	ir.I32: {math.MinInt32, math.MaxInt32},
	ir.I64: {math.MinInt64, math.MaxInt64},
	ir.U8:  {0, math.MaxUint8},
	ir.I8:  {math.MinInt8, math.MaxInt8},
}

// identity returns what the reduction r gives for no elements.
func (w *writer) identity(r *expr) loop.Reg {
	var bits int64
	switch r.op {
	case ir.Prod:
		bits = bitsOf(ir.Scalar(r.dtype, 1))
	case ir.Amax:
		bits = limits[r.dtype][0]
	case ir.Amin:
		bits = limits[r.dtype][1]
	}
	return w.Const(w.kind(r.dtype, w.vec.isVector()), bits)
}

// combine returns the reduction r of two values.
func (w *writer) combine(r *expr, a, b loop.Reg) loop.Reg {
	switch r.op {
	case ir.Prod:
		return w.Do(loop.Mul, a, b)
	case ir.Amax, ir.Amin:
		return w.extreme(r.op, a, b, r.dtype.IsFloat())
	}
	return w.Do(loop.Add, a, b)
}

// accumulate takes one slot of r's operand into total.
func (w *writer) accumulate(r *expr, total loop.Reg, s slot) {
	x := r.args[0]
	// Lanes past the end of a row would be folded in with the rest.
	ragged := w.alongRows() && s.lanes < w.vec.lanes
	if r.op == ir.Sum && x.isLoneMul() && !ragged {
		w.Update(total, loop.FMA, w.value(x.args[0], s), w.value(x.args[1], s), total)
		return
	}
	v := w.operand(x, s, w.vec.isVector())
	if ragged {
		v = w.Do(loop.Select, w.Const(v.Kind.Mask(), int64(s.lanes)), v, w.identity(r))
	}
	if r.op == ir.Sum {
		w.Update(total, loop.Add, total, v)
	} else {
		w.Update(total, loop.Move, w.combine(r, v, total))
	}
}

// fold reduces vectors of partial results to one uniform value.
func (w *writer) fold(r *expr, totals []loop.Reg) loop.Reg {
	for len(totals) > 1 {
		totals = append(totals[2:], w.combine(r, totals[0], totals[1]))
	}
	// A butterfly, which leaves the result in every lane.
	v := totals[0]
	for distance := w.vec.lanes / 2; distance > 0; distance /= 2 {
		v = w.combine(r, v, w.DoImm(loop.Swap, v, distance))
	}
	if v.Kind.IsFloat() {
		return v
	}
	return w.Do(loop.First, v)
}
