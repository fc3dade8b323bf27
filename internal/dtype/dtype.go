// Package dtype defines the element types that the compiler and the runtime
// share, so that neither has to import the other.
package dtype

import (
	"slices"
	"strconv"
)

// A DType is the type of a tensor's elements. The zero value is no type.
type DType uint8

// The element types. A Bool takes one byte, which is 0 or 1.
const (
	F32 DType = iota + 1
	F64
	I32
	I64
	U8
	Bool
)

var (
	names = [...]string{F32: "f32", F64: "f64", I32: "i32", I64: "i64", U8: "u8", Bool: "bool"}
	sizes = [...]int{F32: 4, F64: 8, I32: 4, I64: 8, U8: 1, Bool: 1}
)

// Parse is the inverse of [DType.String].
func Parse(name string) (DType, bool) {
	t := DType(max(slices.Index(names[:], name), 0))
	return t, t.IsValid()
}

// IsValid reports whether t is one of the element types.
func (t DType) IsValid() bool { return F32 <= t && t <= Bool }

// IsFloat reports whether t is F32 or F64, the types that carry gradients.
func (t DType) IsFloat() bool { return t == F32 || t == F64 }

// IsInt reports whether t is I32, I64 or U8.
func (t DType) IsInt() bool { return t == I32 || t == I64 || t == U8 }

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
	float32 | float64 | int32 | int64 | uint8 | bool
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
	}
	return Bool
}
