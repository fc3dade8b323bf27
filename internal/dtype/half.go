package dtype

import (
	"math"
	"strconv"
)

// The two floats of 16 bits are structs, not named integers, so that a conversion
// such as BFloat16(1), which would take the number for bits, does not compile.

// A BFloat16 is the upper half of a float32: it has the same range, and 8 significant bits.
type BFloat16 struct{ Bits uint16 }

// A Float16 is an IEEE 754 binary16. It has 11 significant bits, and is at most 65504.
type Float16 struct{ Bits uint16 }

// Fields of a float32.
const (
	signBit  = 0x80000000
	infinity = 0x7f800000
)

// NewBFloat16 rounds x to the nearest BFloat16, and a tie to the even one. A NaN stays a NaN.
func NewBFloat16(x float32) BFloat16 {
	bits := math.Float32bits(x)
	if bits&^signBit > infinity {
		// Rounding could carry a NaN into the sign, and truncating could leave an infinity.
		const quiet = 0x40
		return BFloat16{uint16(bits>>16) | quiet}
	}
	return BFloat16{uint16(shiftRounding(bits, 16))}
}

// NewFloat16 rounds x to the nearest Float16, and a tie to the even one. From 65520 up
// that is an infinity. A NaN stays a NaN.
func NewFloat16(x float32) Float16 {
	const (
		quietNaN = 0x7e00
		inf      = 0x7c00
		rebias   = (127 - 15) << 23
	)
	sign := uint16(math.Float32bits(x) >> 16 & 0x8000)
	bits := math.Float32bits(x) &^ signBit
	switch size := math.Float32frombits(bits); {
	case bits > infinity:
		return Float16{sign | quietNaN | uint16(bits>>13&0x3ff)}
	case size >= 65520:
		return Float16{sign | inf}
	case size < 0x1p-14:
		// A subnormal counts in units of 2^-24. So does a float32 just above 0.5,
		// and the addition therefore does the rounding.
		return Float16{sign | uint16(math.Float32bits(size+0.5))}
	}
	return Float16{sign | uint16(shiftRounding(bits-rebias, 13))}
}

// shiftRounding drops the last n bits, rounding to nearest even. A carry out of a
// float's fraction raises its exponent, which is right too.
func shiftRounding(bits uint32, n int) uint32 {
	odd := bits >> n & 1
	return (bits + 1<<(n-1) - 1 + odd) >> n
}

// Float32 returns h exactly.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h.Bits) << 16) }

// Float32 returns h exactly.
func (h Float16) Float32() float32 {
	sign, rest := uint32(h.Bits&0x8000)<<16, uint32(h.Bits&0x7fff)<<13
	if h.Bits&0x7c00 == 0x7c00 { // infinity or NaN
		return math.Float32frombits(sign | infinity | rest)
	}
	// The product corrects the exponent's bias, for subnormal numbers too.
	return math.Float32frombits(sign|rest) * 0x1p112
}

// String returns the number, as its float32 prints.
func (h BFloat16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

// String returns the number, as its float32 prints.
func (h Float16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }
