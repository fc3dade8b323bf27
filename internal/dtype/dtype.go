// Package dtype defines the element types that the compiler and the runtime
// share, so that neither has to import the other.
package dtype

import (
	"slices"
	"strconv"
)

// A DType is the type of a tensor's elements. The zero value is no type.
type DType uint8

// The element types. A Bool takes one byte, which is 0 or 1. Generated
// packages hold these numbers, so a new type goes at the end.
const (
	F32 DType = iota + 1
	F64
	I32
	I64
	U8
	Bool
	BF16
	F16
	I8
)

var (
	names = [...]string{F32: "f32", F64: "f64", I32: "i32", I64: "i64", U8: "u8", Bool: "bool", BF16: "bf16", F16: "f16", I8: "i8"}
	sizes = [...]int{F32: 4, F64: 8, I32: 4, I64: 8, U8: 1, Bool: 1, BF16: 2, F16: 2, I8: 1}
)

// Parse is the inverse of [DType.String].
func Parse(name string) (DType, bool) {
	t := DType(max(slices.Index(names[:], name), 0))
	return t, t.IsValid()
}

// IsValid reports whether t is one of the element types.
func (t DType) IsValid() bool { return F32 <= t && int(t) < len(names) }

// IsFloat reports whether t is F32, F64, BF16 or F16, the types that carry gradients.
func (t DType) IsFloat() bool { return t == F32 || t == F64 || t.IsHalf() }

// IsHalf reports whether t is BF16 or F16. These are storage types: an op on them
// computes in F32, and rounds its result.
func (t DType) IsHalf() bool { return t == BF16 || t == F16 }

// Widened returns the type in which ops on t compute: F32 for BF16 and F16, and otherwise t.
func (t DType) Widened() DType {
	if t.IsHalf() {
		return F32
	}
	return t
}

// IsInt reports whether t is I32, I64, U8 or I8.
func (t DType) IsInt() bool { return t == I32 || t == I64 || t == U8 || t == I8 }

// Size returns the bytes that one element takes.
func (t DType) Size() int { return sizes[t] }

func (t DType) String() string {
	if !t.IsValid() {
		return "dtype(" + strconv.Itoa(int(t)) + ")"
	}
	return names[t]
}

// Elem is the set of Go types that hold elements.
type Elem interface {
	float32 | float64 | int32 | int64 | uint8 | bool | BFloat16 | Float16 | int8
}

// Of returns the element type that the Go type T holds.
func Of[T Elem]() DType {
	switch any(*new(T)).(type) {
	case float32:
		return F32
	case float64:
		return F64
	case int32:
		return I32
	case int64:
		return I64
	case uint8:
		return U8
	case bool:
		return Bool
	case BFloat16:
		return BF16
	case Float16:
		return F16
	case int8:
		return I8
	}
	panic("unreachable")
}
