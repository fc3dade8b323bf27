package ir

import (
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
)

// An Array is a tensor's elements, known at compile time.
type Array struct {
	Type
	Data []byte // row-major and little-endian, aligned for the element type
}

// NewArray returns an array of zeros. The type must be valid.
func NewArray(t Type) *Array {
	words := make([]uint64, (t.Bytes()+7)/8)
	return &Array{t, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), t.Bytes())}
}

// ArrayOf returns an array that holds a copy of elems, which should fill the shape.
func ArrayOf[T Elem](elems []T, shape ...int) *Array {
	a := NewArray(Type{DType: dtype.Of[T](), Shape: shape})
	copy(Elems[T](a), elems)
	return a
}

// Scalar returns an array of rank 0 that holds v, converted as Go converts it.
// As a Bool, it is whether v is not 0. As a BF16 or F16, it is v's float32, rounded.
func Scalar(t DType, v float64) *Array {
	a := NewArray(Type{DType: t})
	dtype.Set(t, a.Data, 0, v)
	return a
}

// Elems returns a's memory as a slice of T, which must be its element type.
func Elems[T Elem](a *Array) []T { return dtype.View[T](a.Data) }

// At returns the element at the flat index i as a float64.
func (a *Array) At(i int) float64 { return dtype.At(a.DType, a.Data, i) }
