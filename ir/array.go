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
	switch t {
	case F32:
		return ArrayOf([]float32{float32(v)})
	case F64:
		return ArrayOf([]float64{v})
	case I32:
		return ArrayOf([]int32{int32(v)})
	case I64:
		return ArrayOf([]int64{int64(v)})
	case U8:
		return ArrayOf([]uint8{uint8(v)})
	case Bool:
		return ArrayOf([]bool{v != 0})
	case BF16:
		return ArrayOf([]dtype.BFloat16{dtype.NewBFloat16(float32(v))})
	case F16:
		return ArrayOf([]dtype.Float16{dtype.NewFloat16(float32(v))})
	case I8:
		return ArrayOf([]int8{int8(v)})
	}
	panic("ir: no scalar has the type " + t.String())
}

// Elems returns a's memory as a slice of T, which must be its element type.
func Elems[T Elem](a *Array) []T {
	var elem T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.Data))), len(a.Data)/int(unsafe.Sizeof(elem)))
}

// At returns the element at the flat index i as a float64.
func (a *Array) At(i int) float64 {
	switch a.DType {
	case F32:
		return float64(Elems[float32](a)[i])
	case F64:
		return Elems[float64](a)[i]
	case I32:
		return float64(Elems[int32](a)[i])
	case I64:
		return float64(Elems[int64](a)[i])
	case U8, Bool:
		return float64(a.Data[i])
	case BF16:
		return float64(Elems[dtype.BFloat16](a)[i].Float32())
	case F16:
		return float64(Elems[dtype.Float16](a)[i].Float32())
	case I8:
		return float64(int8(a.Data[i]))
	}
	panic("ir: no element has the type " + a.DType.String())
}
