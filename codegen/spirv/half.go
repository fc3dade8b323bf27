package spirv

import (
	"math"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// Vulkan leaves the rounding of a conversion to the driver, and few devices have BF16. So halves
// are rounded by arithmetic on their bits, step for step as package dtype does, which says why.

// widen returns the F32 that equals a half, and an x of any other type as it is.
func (w *writer) widen(x asm.Value, t ir.DType) asm.Value {
	switch t {
	case ir.BF16:
		return w.Cast(asm.F32, w.shift(asm.ShiftLeftLogical, x, 16))
	case ir.F16:
		return w.Scalars(w.To(asm.UnpackHalf2x16, asm.F32.Times(2), x))[0]
	}
	return x
}

// narrow rounds an F32 if t is a half, and otherwise returns x as it is.
func (w *writer) narrow(x asm.Value, t ir.DType) asm.Value {
	if !t.IsHalf() {
		return x
	}
	return w.Call(t.String(), func(params []asm.Value) asm.Value {
		const signBit, infinity = 0x80000000, 0x7f800000
		bits := w.bitsOf(params[0])
		size := w.Do(asm.BitwiseAnd, bits, w.word(signBit-1))
		isNaN := w.Do(asm.ULessThan, w.word(infinity), size)
		upper := w.shift(asm.ShiftRightLogical, bits, 16)
		if t == ir.BF16 {
			const quiet = 0x40
			return w.Do(asm.Select, isNaN, w.Do(asm.BitwiseOr, upper, w.word(quiet)), w.shiftRounding(bits, 16))
		}
		return w.Do(asm.BitwiseOr, w.Do(asm.BitwiseAnd, upper, w.word(signBit>>16)), w.sizeInF16(size, isNaN))
	}, x)
}

// sizeInF16 returns the bits of the F16 nearest to the F32 whose bits are size, which has no sign.
func (w *writer) sizeInF16(size, isNaN asm.Value) asm.Value {
	const (
		quietNaN = 0x7e00
		infinity = 0x7c00
		rebias   = (127 - 15) << 23
	)
	normal := w.Do(asm.UMin, w.shiftRounding(w.Do(asm.ISub, size, w.word(rebias)), 13), w.word(infinity))
	half := w.float(asm.F32, 0.5)
	subnormal := w.Do(asm.ISub, w.bitsOf(w.Do(asm.FAdd, w.Cast(asm.F32, size), half)), w.bitsOf(half))
	isSubnormal := w.Do(asm.ULessThan, size, w.word(math.Float32bits(0x1p-14)))
	payload := w.Do(asm.BitwiseAnd, w.shift(asm.ShiftRightLogical, size, 13), w.word(0x3ff))
	return w.Do(asm.Select, isNaN, w.Do(asm.BitwiseOr, payload, w.word(quietNaN)), w.Do(asm.Select, isSubnormal, subnormal, normal))
}

// shiftRounding drops the last n bits, rounding to nearest even.
func (w *writer) shiftRounding(bits asm.Value, n int) asm.Value {
	odd := w.Do(asm.BitwiseAnd, w.shift(asm.ShiftRightLogical, bits, n), w.word(1))
	return w.shift(asm.ShiftRightLogical, w.Do(asm.IAdd, w.Do(asm.IAdd, bits, w.word(1<<(n-1)-1)), odd), n)
}
