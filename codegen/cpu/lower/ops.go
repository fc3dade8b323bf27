package lower

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/codegen/vecmath"
	"github.com/gradc/gradc/ir"
)

// The ops that are one instruction, or one function of vecmath.
var (
	instructions = map[ir.Op]loop.Op{
		ir.Add: loop.Add, ir.Sub: loop.Sub, ir.Mul: loop.Mul, ir.Div: loop.Div, ir.Rem: loop.Rem,
		ir.Sqrt: loop.Sqrt, ir.Floor: loop.Floor, ir.Round: loop.Round,
		ir.And: loop.And, ir.Or: loop.Or, ir.Xor: loop.Xor,
	}
	comparisons    = map[ir.Op]loop.Op{ir.Eq: loop.Eq, ir.Ne: loop.Ne, ir.Lt: loop.Lt, ir.Le: loop.Le}
	unaryFunctions = map[ir.Op]func(*loop.Builder, loop.Reg) loop.Reg{
		ir.Exp: vecmath.Exp, ir.Expm1: vecmath.Expm1, ir.Log: vecmath.Log, ir.Log1p: vecmath.Log1p,
		ir.Tanh: vecmath.Tanh, ir.Erf: vecmath.Erf, ir.Sin: vecmath.Sin, ir.Cos: vecmath.Cos,
	}
	binaryFunctions = map[ir.Op]func(*loop.Builder, loop.Reg, loop.Reg) loop.Reg{
		ir.Pow: vecmath.Pow, ir.Atan2: vecmath.Atan2, ir.Rem: vecmath.Fmod,
	}
)

// evaluate writes the code of x for one slot.
func (w *writer) evaluate(x *expr, s slot) loop.Reg {
	varying := w.varies(x)
	k := w.kind(x.dtype, varying)
	arg := func(of *expr, i int) loop.Reg { return w.operand(of.args[i], s, varying) }
	switch x.op {
	case ir.Const:
		return w.constant(k, x.bits)
	case opLoad:
		return w.read(x.mem, x.dtype, s, varying)
	case opIota:
		return w.iota(x, s)
	case ir.Add:
		// A multiplication that changes along fewer axes is better hoisted than fused.
		for i, term := range x.args {
			if term.isLoneMul() && term.axes == x.axes {
				return w.Do(loop.FMA, arg(term, 0), arg(term, 1), arg(x, 1-i))
			}
		}
	}
	a := arg(x, 0)
	b := arg(x, len(x.args)-1) // a again, if there is only one
	switch x.op {
	case ir.Copy:
		return a
	case ir.Check:
		w.fail(x, w.not(b), s)
		return a
	case ir.CheckFinite:
		zeroOrNaN := w.Do(loop.Sub, a, a)
		w.fail(x, w.Do(loop.Ne, zeroOrNaN, zeroOrNaN), s)
		return a
	case ir.Max, ir.Min:
		if x.args[1].op == ir.Const { // as in a ReLU, which then needs no test for NaN
			return w.extreme(x.op, b, a, x.args[1].mayBeNaN())
		}
		return w.extreme(x.op, a, b, x.args[0].mayBeNaN())
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		if x.args[0].dtype == ir.Bool {
			return w.compareBools(x.op, a, b)
		}
		return w.compare(comparisons[x.op], a, b, varying)
	case ir.Select:
		return w.choose(a, arg(x, 1), b)
	case ir.Convert:
		return w.convert(a, x.args[0].dtype, x.dtype, varying)
	case ir.Shr:
		if k == loop.Int && x.dtype == ir.I32 {
			a = w.Do(loop.And, a, w.Const(k, math.MaxUint32))
		}
		return w.wrap(w.DoImm(loop.Shr, a, x.node.Attrs.Count), x.dtype)
	case ir.Not, ir.Neg, ir.Abs:
		return w.wrap(w.changeSign(x.op, a, x.dtype), x.dtype)
	}
	if x.dtype == ir.U8 && (x.op == ir.And || x.op == ir.Or || x.op == ir.Xor) {
		return w.Do(instructions[x.op], a, b) // which sets no higher bit
	}
	if f := unaryFunctions[x.op]; f != nil {
		return f(w.Builder, a)
	}
	if f := binaryFunctions[x.op]; f != nil && k.IsFloat() {
		return f(w.Builder, a, b)
	}
	return w.wrap(w.Do(instructions[x.op], []loop.Reg{a, b}[:len(x.args)]...), x.dtype)
}

// isLoneMul reports whether x is a multiplication of floats that its one user may absorb in an FMA.
func (x *expr) isLoneMul() bool { return x.op == ir.Mul && x.uses == 1 && x.dtype.IsFloat() }

func (x *expr) mayBeNaN() bool {
	switch {
	case x.op != ir.Const:
		return x.dtype.IsFloat()
	case x.dtype.Widened() == ir.F32:
		return math.IsNaN(float64(math.Float32frombits(uint32(x.bits))))
	}
	return x.dtype == ir.F64 && math.IsNaN(math.Float64frombits(uint64(x.bits)))
}

// constant returns bits in every lane. For a mask they are 0 or 1.
func (w *writer) constant(k loop.Kind, bits int64) loop.Reg {
	if k.IsMask() {
		bits *= int64(w.Target.Lanes(k))
	}
	return w.Const(k, bits)
}

// wrap cuts an integer to the bits of its type, which may be fewer than its register's.
func (w *writer) wrap(r loop.Reg, t ir.DType) loop.Reg {
	switch {
	case t == ir.U8:
		return w.Do(loop.And, r, w.Const(r.Kind, math.MaxUint8))
	case t == ir.I8, t == ir.I32 && r.Kind == loop.Int:
		spare := 8 * (r.Kind.Size() - t.Size())
		return w.DoImm(loop.Sar, w.DoImm(loop.Shl, r, spare), spare)
	}
	return r
}

// roundToBF16 rounds an F32 to its high half, and a tie to the even one. The
// instructions that some processors have for this take subnormal numbers for zero.
func (w *writer) roundToBF16(x loop.Reg) loop.Reg {
	const (
		low   = 1<<16 - 1
		quiet = 1 << 22
	)
	number := func(v int64) loop.Reg { return w.Const(loop.I32, v) }
	bits := w.To(loop.Bitcast, loop.I32, x)
	odd := w.Do(loop.And, w.DoImm(loop.Shr, bits, 16), number(1))
	rounded := w.Do(loop.Add, w.Do(loop.Add, bits, number(low/2)), odd)
	// A NaN could carry into the sign, or lose all the bits that tell it from an infinity.
	rounded = w.Do(loop.Select, w.Do(loop.Ne, x, x), w.Do(loop.Or, bits, number(quiet)), rounded)
	return w.To(loop.Bitcast, loop.F32, w.Do(loop.And, rounded, number(^low)))
}

func (w *writer) not(truth loop.Reg) loop.Reg {
	return w.Do(loop.Xor, truth, w.constant(truth.Kind, 1))
}

// changeSign returns a Not, a Neg or an Abs.
func (w *writer) changeSign(op ir.Op, a loop.Reg, t ir.DType) loop.Reg {
	switch k := a.Kind; {
	case t == ir.Bool:
		return w.not(a)
	case op == ir.Not:
		return w.Do(loop.Xor, a, w.Const(k, -1))
	case t.IsFloat() && op == ir.Neg:
		return w.Do(loop.Xor, a, w.Float(k, math.Copysign(0, -1)))
	case t.IsFloat():
		return w.Do(loop.AndNot, a, w.Float(k, math.Copysign(0, -1)))
	}
	negated := w.Do(loop.Sub, w.Const(a.Kind, 0), a)
	if op == ir.Neg {
		return negated
	}
	return w.Do(loop.Max, a, negated)
}

// extreme returns a maximum or a minimum that keeps NaNs. The instruction keeps only b's.
func (w *writer) extreme(op ir.Op, a, b loop.Reg, aMayBeNaN bool) loop.Reg {
	instruction := loop.Min
	if op == ir.Max || op == ir.Amax {
		instruction = loop.Max
	}
	r := w.Do(instruction, a, b)
	if aMayBeNaN {
		r = w.Do(loop.Select, w.Do(loop.Ne, a, a), a, r)
	}
	return r
}

// mask returns the Int truth in every lane of a mask for vectors of the kind given.
func (w *writer) mask(truth loop.Reg, k loop.Kind) loop.Reg {
	return w.Do(loop.Ne, w.To(loop.Splat, k.Bits(), truth), w.Const(k.Bits(), 0))
}

// compare returns a mask if the comparison is varying, and otherwise an Int.
func (w *writer) compare(op loop.Op, a, b loop.Reg, varying bool) loop.Reg {
	r := w.Do(op, a, b)
	if varying || r.Kind == loop.Int {
		return r
	}
	// Uniform floats fill vectors, so the truth is in any lane of the mask.
	return w.Do(loop.First, w.Do(loop.Select, r, w.Const(a.Kind.Bits(), 1), w.Const(a.Kind.Bits(), 0)))
}

func (w *writer) compareBools(op ir.Op, a, b loop.Reg) loop.Reg {
	switch op {
	case ir.Eq:
		return w.not(w.Do(loop.Xor, a, b))
	case ir.Ne:
		return w.Do(loop.Xor, a, b)
	case ir.Lt:
		return w.Do(loop.AndNot, b, a)
	}
	return w.not(w.Do(loop.AndNot, a, b))
}

// choose returns cond ? a : b.
func (w *writer) choose(cond, a, b loop.Reg) loop.Reg {
	if a.Kind.IsMask() {
		return w.Do(loop.Or, w.Do(loop.And, cond, a), w.Do(loop.AndNot, b, cond))
	}
	if cond.Kind != a.Kind.Mask() {
		cond = w.mask(cond, a.Kind)
	}
	return w.Do(loop.Select, cond, a, b)
}

func (w *writer) convert(a loop.Reg, from, to ir.DType, varying bool) loop.Reg {
	switch k := w.kind(to, varying); {
	case from == to:
		return a
	case to == ir.Bool:
		return w.compare(loop.Ne, a, w.Const(a.Kind, 0), varying)
	case from == ir.Bool && k != loop.Int:
		return w.choose(a, w.Const(k, bitsOf(ir.Scalar(to, 1))), w.Const(k, 0))
	case k != a.Kind:
		a = w.To(loop.Convert, k, a)
	}
	switch to {
	case ir.BF16:
		return w.roundToBF16(a)
	case ir.F16:
		return w.Do(loop.RoundF16, a)
	}
	return w.wrap(a, to)
}

// fail ends the kernel with a check's status if bad holds in a lane that counts.
func (w *writer) fail(check *expr, bad loop.Reg, s slot) {
	if w.varies(check) && s.lanes < w.vec.lanes {
		bad = w.Do(loop.And, bad, w.Const(bad.Kind, int64(s.lanes)))
	}
	w.Fail(bad, 1+slices.Index(w.graph.checks, check))
}
