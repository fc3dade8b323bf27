package spirv

import (
	"math"

	"github.com/gradc/gradc/codegen/spirv/asm"
)

// A GPU divides F32s by multiplying with a rough reciprocal, and finds roots alike. Vulkan lets
// the results be a few units off in their last place, so that x/x need not be 1, nor floor(6/3) 2.
// One step of Newton's method, from an exact residual, gives what IEEE 754 does in nearly all cases,
// and in all whose result is exact.

func (w *writer) quotient(x, y asm.Value) asm.Value {
	if x.Type == asm.F64 {
		return w.roughQuotient(x, y)
	}
	return w.Call("div", func(p []asm.Value) asm.Value {
		scale := w.intoRange(p[1])
		x, y := w.Do(asm.FMul, p[0], scale), w.Do(asm.FMul, p[1], scale)
		return w.refine(w.roughQuotient(x, y), x, y, 1)
	}, x, y)
}

// intoRange returns a power of two that takes a divisor to between 2⁻¹²⁶ and 2¹²⁶. Vulkan promises
// nothing of a quotient by any other, whose reciprocal is subnormal or infinite.
func (w *writer) intoRange(y asm.Value) asm.Value {
	f32 := func(x float64) asm.Value { return w.float(asm.F32, x) }
	size := w.Do(asm.FAbs, y)
	scale := w.Do(asm.Select, w.Do(asm.FOrdLessThan, size, f32(0x1p-126)), f32(0x1p24), f32(1))
	return w.Do(asm.Select, w.Do(asm.FOrdLessThan, f32(0x1p126), size), f32(0.25), scale)
}

// roughQuotient is the device's own, unless y is zero. Vulkan promises
// nothing then, and lavapipe gives rubbish if it knows that beforehand.
func (w *writer) roughQuotient(x, y asm.Value) asm.Value {
	bits := w.bitsOf(y)
	sign := w.Do(asm.BitwiseAnd, bits, w.Const(bits.Type, 1<<(y.Type.Bits-1)))
	infinity := w.Cast(y.Type, w.Do(asm.BitwiseOr, sign, w.bitsOf(w.float(y.Type, math.Inf(1)))))
	return w.Do(asm.Select, w.Do(asm.IEqual, bits, sign), w.Do(asm.FMul, x, infinity), w.Do(asm.FDiv, x, y))
}

func (w *writer) root(x asm.Value) asm.Value {
	if x.Type == asm.F64 {
		return w.Do(asm.Sqrt, x)
	}
	return w.Call("sqrt", func(p []asm.Value) asm.Value {
		rough := w.Do(asm.Sqrt, p[0])
		return w.refine(rough, p[0], rough, 0.5)
	}, x)
}

// refine returns q + gain·(x - q·y)/y, where q is nearly x/y.
func (w *writer) refine(q, x, y asm.Value, gain float64) asm.Value {
	// The product of two halves of significands is exact, whether or not an FMA is fused.
	halves := func(v asm.Value) []asm.Value {
		const lowerHalf = 1<<12 - 1
		upper := w.Cast(asm.F32, w.Do(asm.BitwiseAnd, w.bitsOf(v), w.word(^uint32(lowerHalf))))
		return []asm.Value{upper, w.Do(asm.FSub, v, upper)}
	}
	residual := x
	ys := halves(y)
	for _, a := range halves(w.Do(asm.FNegate, q)) {
		for _, b := range ys {
			residual = w.Do(asm.Fma, a, b, residual)
		}
	}
	step := w.Do(asm.FMul, residual, w.Do(asm.FDiv, w.float(asm.F32, gain), y))

	// The step is wrong if a term has underflowed, and a NaN if one is not finite.
	isClearOfZero := func(v asm.Value) asm.Value {
		return w.Do(asm.FOrdLessThan, w.float(asm.F32, 0x1p-76), w.Do(asm.FAbs, v))
	}
	isSound := w.both(w.both(isClearOfZero(x), isClearOfZero(q)), w.isFinite(step))
	return w.Do(asm.Select, isSound, w.Do(asm.FAdd, q, step), q)
}

// A direction is a way to round to a whole number.
type direction int

const (
	toEven direction = iota
	toZero
	down
)

// whole rounds x by additions. The instructions for that would be a little quicker, but
// lavapipe's are wrong for an F64 above 2²⁴, and in wide subgroups for halves and for -0.
func (w *writer) whole(to direction, x asm.Value) asm.Value {
	noFraction := w.float(x.Type, 0x1p23) // from which on all floats are whole
	if x.Type == asm.F64 {
		noFraction = w.float(x.Type, 0x1p52)
	}
	lowered := func(v, limit asm.Value) asm.Value {
		return w.Do(asm.Select, w.Do(asm.FOrdLessThan, limit, v), w.Do(asm.FSub, v, w.float(x.Type, 1)), v)
	}
	size := w.Do(asm.FAbs, x)
	rounded := w.Do(asm.FSub, w.Do(asm.FAdd, size, noFraction), noFraction)
	if to == toZero {
		rounded = lowered(rounded, size)
	}
	bits := w.bitsOf(x)
	sign := w.Do(asm.BitwiseAnd, bits, w.Const(bits.Type, 1<<(bits.Type.Bits-1)))
	rounded = w.Cast(x.Type, w.Do(asm.BitwiseOr, w.bitsOf(rounded), sign))
	if to == down {
		rounded = lowered(rounded, x)
	}
	return w.Do(asm.Select, w.Do(asm.FOrdLessThan, size, noFraction), rounded, x)
}
