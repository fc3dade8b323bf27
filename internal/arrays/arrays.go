// Package arrays converts between the compiler's arrays and the runtime's tensors,
// and between element types.
package arrays

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime"
)

// Tensor returns a tensor that shares a's memory.
func Tensor(a *ir.Array) *runtime.Tensor { return conversions[a.DType].tensor(a) }

// FromTensor returns a copy of t, or nil if its elements do not fill its shape.
func FromTensor(t *runtime.Tensor) *ir.Array {
	if typ := (ir.Type{DType: t.DType(), Shape: t.Shape()}); typ.Validate() != nil {
		return nil
	}
	return conversions[t.DType()].array(t)
}

type conversion struct {
	tensor func(*ir.Array) *runtime.Tensor
	array  func(*runtime.Tensor) *ir.Array
}

var conversions = map[ir.DType]conversion{
	ir.F32: of[float32](), ir.F64: of[float64](), ir.I32: of[int32](), ir.I64: of[int64](), ir.U8: of[uint8](), ir.Bool: of[bool](),
}

func of[T dtype.Elem]() conversion {
	return conversion{
		func(a *ir.Array) *runtime.Tensor { return runtime.NewTensor(ir.Elems[T](a), a.Shape...) },
		func(t *runtime.Tensor) *ir.Array {
			if a := ir.ArrayOf(runtime.Values[T](t), slices.Clone(t.Shape())...); a.Elements() == len(runtime.Values[T](t)) {
				return a
			}
			return nil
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
	converted := ir.NewArray(ir.Type{DType: t, Shape: a.Shape})
	for i := range a.Elements() {
		v := a.At(i)
		elem := ir.Scalar(t, v)
		if got := elem.At(0); t.IsFloat() && math.IsInf(got, 0) && got != v || !t.IsFloat() && (got != v || v >= 1<<63) {
			return nil, fmt.Errorf("%v cannot hold its element %v", t, v)
		}
		copy(converted.Data[i*t.Size():], elem.Data)
	}
	return converted, nil
}
