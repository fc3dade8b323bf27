package arrays

import (
	"fmt"
	"math"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/format/npy"
	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
)

// numpyCodes gives NumPy's name for each type of safetensors that it has too.
var numpyCodes = map[string]string{
	"BOOL": "b1", "C64": "c8",
	"F16": "f2", "F32": "f4", "F64": "f8",
	"I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8",
	"U8": "u1", "U16": "u2", "U32": "u4", "U64": "u8",
}

// float8s gives the value of a byte in each 8-bit float type.
var float8s = map[string]func(uint8) float32{"F8_E4M3": e4m3, "F8_E5M2": e5m2, "F8_E8M0": e8m0}

// FromEntry returns the tensor of a safetensors file whose bytes are data, which it may share.
// A type that gradc lacks is widened as in an NPY file, and an 8-bit float to F32.
func FromEntry(e *safetensors.Entry, data []byte) (*ir.Array, error) {
	if code, ok := numpyCodes[e.Type]; ok {
		return npy.Layout{Code: code}.Array(data, e.Shape)
	}
	t := ir.Type{DType: ir.BF16, Shape: e.Shape}
	if err := t.Validate(); err != nil {
		return nil, err
	}
	if e.Type == "BF16" {
		return &ir.Array{Type: t, Data: data}, nil
	}
	widen, ok := float8s[e.Type]
	if !ok {
		return nil, fmt.Errorf("the type %q is not supported", e.Type)
	}
	t.DType = ir.F32
	if err := memory.Check(t.Bytes()); err != nil {
		return nil, err
	}
	a := ir.NewArray(t)
	wide := ir.Elems[float32](a)
	for i, b := range data {
		wide[i] = widen(b)
	}
	return a, nil
}

// e5m2 is the upper half of an F16.
func e5m2(b uint8) float32 { return dtype.Float16{Bits: uint16(b) << 8}.Float32() }

// e4m3 has no infinities, and is NaN only if all bits but the sign are set. Otherwise its bits
// fit an F16, whose exponent has a bias of 15 in place of 7.
func e4m3(b uint8) float32 {
	if b&0x7f == 0x7f {
		return float32(math.NaN())
	}
	return dtype.Float16{Bits: uint16(b&0x80)<<8 | uint16(b&0x7f)<<7}.Float32() * (1 << (15 - 7))
}

// e8m0 is an exponent alone.
func e8m0(b uint8) float32 {
	if b == 0xff {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, int(b)-127))
}
