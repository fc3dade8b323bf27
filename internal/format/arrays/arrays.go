// Package arrays converts between the compiler's arrays and the runtime's tensors,
// and between element types.
package arrays

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime"
)

// Tensor returns a tensor that shares a's memory.
func Tensor(a *ir.Array) *runtime.Tensor { return conversions[a.DType].tensor(a) }

// Of returns an array that shares t's memory, or nil if its elements do not fill its shape.
func Of(t *runtime.Tensor) *ir.Array {
	typ := ir.Type{DType: t.DType(), Shape: slices.Clone(t.Shape())}
	if typ.Validate() != nil {
		return nil
	}
	if data := conversions[typ.DType].bytes(t); len(data) == typ.Bytes() {
		return &ir.Array{Type: typ, Data: data}
	}
	return nil
}

// FromTensor is like [Of], but returns a copy.
func FromTensor(t *runtime.Tensor) *ir.Array {
	shared := Of(t)
	if shared == nil {
		return nil
	}
	a := ir.NewArray(shared.Type)
	copy(a.Data, shared.Data)
	return a
}

type conversion struct {
	tensor func(*ir.Array) *runtime.Tensor
	bytes  func(*runtime.Tensor) []byte
}

var conversions = map[ir.DType]conversion{
	ir.F32: of[float32](), ir.F64: of[float64](), ir.I32: of[int32](), ir.I64: of[int64](), ir.U8: of[uint8](), ir.Bool: of[bool](),
	ir.BF16: of[dtype.BFloat16](), ir.F16: of[dtype.Float16](), ir.I8: of[int8](),
}

func of[T dtype.Elem]() conversion {
	return conversion{
		func(a *ir.Array) *runtime.Tensor { return runtime.NewTensor(ir.Elems[T](a), a.Shape...) },
		func(t *runtime.Tensor) []byte {
			elems := runtime.Values[T](t)
			return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(elems))), len(elems)*t.DType().Size())
		},
	}
}

// Convert returns a with elements of the type t. They may be rounded to become
// floats, but must not change in any other way.
func Convert(a *ir.Array, t ir.DType) (*ir.Array, error) {
	if a.DType == t {
		return a, nil
	}
	if !t.IsValid() {
		return nil, fmt.Errorf("its element type is not supported")
	}
	to := ir.Type{DType: t, Shape: a.Shape}
	if err := memory.Check(to.Bytes()); err != nil {
		return nil, err
	}
	converted := ir.NewArray(to)
	for i := range a.Elements() {
		v := a.At(i)
		Set(converted, i, v)
		if got := converted.At(i); t.IsFloat() && math.IsInf(got, 0) && got != v || !t.IsFloat() && (got != v || v >= 1<<63) {
			return nil, fmt.Errorf("%v cannot hold its element %v", t, v)
		}
	}
	return converted, nil
}

// Set stores v at the flat index i, converted as [ir.Scalar] converts it.
func Set(a *ir.Array, i int, v float64) { dtype.Set(a.DType, a.Data, i, v) }
