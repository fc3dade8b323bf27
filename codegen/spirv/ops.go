package spirv

import (
	"math"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// registerOf returns the type in which a thread holds an element. A U8 or an I8 is held
// as the I32 that equals it. A BF16 or an F16 is held as its bits, so that moving one is free.
func registerOf(t ir.DType) asm.Type {
	switch t {
	case ir.Bool:
		return asm.Bool
	case ir.F32:
		return asm.F32
	case ir.F64:
		return asm.F64
	case ir.I64:
		return asm.I64
	}
	return asm.I32
}

// fromBits returns the element whose bits in memory are the low ones given. The others are zero.
func (w *writer) fromBits(t ir.DType, bits asm.Value) asm.Value {
	switch t {
	case ir.Bool:
		return w.Do(asm.INotEqual, bits, w.word(0))
	case ir.I8:
		return w.wrap(bits, t)
	}
	return w.Cast(registerOf(t), bits)
}

// toBits is the inverse of fromBits.
func (w *writer) toBits(t ir.DType, x asm.Value) asm.Value {
	switch t {
	case ir.Bool:
		return w.Do(asm.Select, x, w.word(1), w.word(0))
	case ir.I8:
		return w.wrap(x, ir.U8)
	}
	return w.bitsOf(x)
}

func (w *writer) bitsOf(x asm.Value) asm.Value { return w.Cast(asm.Int(x.Type.Bits), x) }

// wrap cuts an integer to the bits of its type, which may be fewer than its register's.
func (w *writer) wrap(x asm.Value, t ir.DType) asm.Value {
	switch t {
	case ir.U8:
		return w.Do(asm.BitwiseAnd, x, w.word(math.MaxUint8))
	case ir.I8:
		return w.Do(asm.BitFieldSExtract, x, w.word(0), w.word(8))
	}
	return x
}

// resize converts x to t by op, unless it is a t.
func (w *writer) resize(op asm.Op, x asm.Value, t asm.Type) asm.Value {
	if x.Type == t {
		return x
	}
	return w.To(op, t, x)
}

func (w *writer) shift(op asm.Op, x asm.Value, n int) asm.Value {
	if n == 0 {
		return x
	}
	return w.To(op, x.Type, x, w.word(uint32(n)))
}

// The ops that are one instruction.
var (
	floatOps = map[ir.Op]asm.Op{
		ir.Neg: asm.FNegate, ir.Abs: asm.FAbs, ir.Add: asm.FAdd, ir.Sub: asm.FSub, ir.Mul: asm.FMul,
		ir.Eq: asm.FOrdEqual, ir.Ne: asm.FUnordNotEqual, ir.Lt: asm.FOrdLessThan, ir.Le: asm.FOrdLessThanEqual,
	}
	integerOps = map[ir.Op]asm.Op{
		ir.Neg: asm.SNegate, ir.Abs: asm.SAbs, ir.Add: asm.IAdd, ir.Sub: asm.ISub, ir.Mul: asm.IMul,
		ir.Max: asm.SMax, ir.Min: asm.SMin,
		ir.Not: asm.Not, ir.And: asm.BitwiseAnd, ir.Or: asm.BitwiseOr, ir.Xor: asm.BitwiseXor,
		ir.Eq: asm.IEqual, ir.Ne: asm.INotEqual, ir.Lt: asm.SLessThan, ir.Le: asm.SLessThanEqual,
	}
	boolOps = map[ir.Op]asm.Op{
		ir.Not: asm.LogicalNot, ir.And: asm.LogicalAnd, ir.Or: asm.LogicalOr, ir.Xor: asm.LogicalNotEqual,
		ir.Eq: asm.LogicalEqual, ir.Ne: asm.LogicalNotEqual,
	}
)

// compute returns the result of an elementwise node. A check is made elsewhere.
func (w *writer) compute(n *ir.Node, args ...vector) vector {
	from, to := n.Args[0].DType, n.Results[0].DType
	if n.Op == ir.Copy || n.Op.Is(ir.Effect) {
		return args[0]
	}
	return each(func(x ...asm.Value) asm.Value {
		if n.Op == ir.Select {
			return w.Do(asm.Select, x...)
		}
		for i := range x {
			x[i] = w.widen(x[i], from)
		}
		switch n.Op {
		case ir.Convert:
			return w.narrow(w.convert(x[0], to.Widened()), to)
		case ir.Shr:
			return w.shift(asm.ShiftRightLogical, x[0], n.Attrs.Count)
		}
		return w.narrow(w.apply(n.Op, from.Widened(), x...), to)
	}, args...)
}

// apply returns an op that has no attributes, of operands of the type t.
func (w *writer) apply(op ir.Op, t ir.DType, x ...asm.Value) asm.Value {
	switch {
	case t.IsFloat():
		return w.applyToFloats(op, x...)
	case t == ir.Bool && (op == ir.Lt || op == ir.Le):
		return w.Do(integerOps[op], w.toBits(t, x[0]), w.toBits(t, x[1]))
	case t == ir.Bool:
		return w.Do(boolOps[op], x...)
	case op == ir.Div || op == ir.Rem:
		return w.wrap(w.divideIntegers(op, x[0], x[1]), t)
	}
	result := w.Do(integerOps[op], x...)
	if result.Type == asm.Bool {
		return result
	}
	return w.wrap(result, t)
}

func (w *writer) applyToFloats(op ir.Op, x ...asm.Value) asm.Value {
	if instruction, ok := floatOps[op]; ok {
		return w.Do(instruction, x...)
	}
	switch op {
	case ir.Max, ir.Min: // SPIR-V's own may drop a NaN
		low, high := x[1], x[0]
		if op == ir.Min {
			low, high = high, low
		}
		first := w.Do(asm.LogicalOr, w.Do(asm.FOrdLessThan, low, high), w.Do(asm.IsNan, x[0]))
		return w.Do(asm.Select, first, x[0], x[1])
	case ir.Floor:
		return w.whole(down, x[0])
	case ir.Round:
		return w.whole(toEven, x[0])
	case ir.Div:
		return w.quotient(x[0], x[1])
	case ir.Sqrt:
		return w.root(x[0])
	}
	return w.elementary(op, x...)
}

// divideIntegers returns a Div or a Rem. SPIR-V does not define a division by 0 or one that
// overflows, and Vulkan no remainder of negative numbers, so none of these is asked for.
func (w *writer) divideIntegers(op ir.Op, x, y asm.Value) asm.Value {
	zero, one := w.Const(y.Type, 0), w.Const(y.Type, 1)
	isSpecial := w.Do(asm.ULessThanEqual, w.Do(asm.IAdd, y, one), one) // 0 or -1, for which x·y is the quotient
	usual := w.Do(asm.SDiv, x, w.Do(asm.Select, isSpecial, one, y))
	quotient := w.Do(asm.Select, isSpecial, w.Do(asm.IMul, x, y), usual)
	if op == ir.Div {
		return quotient
	}
	return w.Do(asm.Select, isSpecial, zero, w.Do(asm.ISub, x, w.Do(asm.IMul, quotient, y)))
}

// convert changes x to a type that is not a half.
func (w *writer) convert(x asm.Value, to ir.DType) asm.Value {
	t := registerOf(to)
	switch from := x.Type; {
	case from == asm.Bool:
		return w.Do(asm.Select, x, w.scalar(to, 1), w.scalar(to, 0))
	case to == ir.Bool && from.IsFloat():
		// A comparison would take a subnormal number for zero, on a device that flushes them.
		bits := w.bitsOf(x)
		return w.Do(asm.INotEqual, w.Do(asm.IAdd, bits, bits), w.Const(bits.Type, 0)) // doubling drops the sign
	case to == ir.Bool:
		return w.Do(asm.INotEqual, x, w.Const(from, 0))
	case from.IsFloat() && t.IsFloat():
		return w.resize(asm.FConvert, x, t)
	case t.IsFloat():
		return w.To(asm.ConvertSToF, t, x)
	case from.IsFloat():
		return w.wrap(w.To(asm.ConvertFToS, t, x), to)
	}
	return w.wrap(w.resize(asm.SConvert, x, t), to)
}

func (w *writer) float(t asm.Type, x float64) asm.Value {
	if t == asm.F32 {
		return w.scalar(ir.F32, x)
	}
	return w.scalar(ir.F64, x)
}

// isFinite looks at the bits, which no driver can assume anything of.
func (w *writer) isFinite(x asm.Value) asm.Value {
	exponent := w.bitsOf(w.float(x.Type, math.Inf(1)))
	return w.Do(asm.INotEqual, w.Do(asm.BitwiseAnd, w.bitsOf(x), exponent), exponent)
}
