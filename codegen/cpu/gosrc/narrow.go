package gosrc

import (
	"strings"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// widen returns the element x as a value of kind k.
func widen(k loop.Kind, elem dtype.DType, x string) string {
	switch {
	case k == loop.F32 && elem == dtype.BF16:
		return fromBits(k, "uint32("+x+") << 16")
	case k == loop.F32 && elem == dtype.F16:
		return "fromF16(" + x + ")"
	}
	return convert(kindTypes[k], elemTypes[elem], x)
}

// narrow returns x, of kind k, as an element.
func narrow(k loop.Kind, elem dtype.DType, x string) string {
	switch {
	case k == loop.F32 && elem == dtype.BF16:
		return "uint16(" + toBits(k, x) + " >> 16)"
	case k == loop.F32 && elem == dtype.F16:
		return "toF16(" + x + ")"
	}
	return convert(elemTypes[elem], kindTypes[k], x)
}

// halfFunctions declares the conversions that body calls. They are those of
// [dtype.Float16], which a generated package cannot import.
func halfFunctions(body string) (declarations string) {
	if strings.Contains(body, "fromF16(") {
		declarations += fromF16
	}
	if strings.Contains(body, "toF16(") {
		declarations += toF16
	}
	return declarations
}

const fromF16 = `fromF16 := func(h uint16) float32 {
	bits := uint32(h&0x8000)<<16 | uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 {
		return math.Float32frombits(bits | 0x7f800000)
	}
	return float32(math.Float32frombits(bits) * 0x1p112)
}
`

const toF16 = `toF16 := func(x float32) uint16 {
	sign, bits := uint16(math.Float32bits(x)>>16&0x8000), math.Float32bits(x)&0x7fffffff
	switch size := math.Float32frombits(bits); {
	case bits > 0x7f800000:
		return sign | 0x7e00 | uint16(bits>>13&0x3ff)
	case size >= 65520:
		return sign | 0x7c00
	case size < 0x1p-14:
		return sign | uint16(math.Float32bits(size+0.5))
	}
	return sign | uint16((bits-112<<23+0xfff+bits>>13&1)>>13)
}
`
