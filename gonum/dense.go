// Package gonum joins gradc to gonum.org/v1/gonum. Matrices go into and come out of
// calls, and a compiled function with its gradient is an [optimize.Problem], for
// L-BFGS and the other methods. Nothing in gradc's core depends on this package.
package gonum

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/ir"
)

// Tensor copies m into a tensor whose type is F32 or F64, as T says. A [mat.Vector]
// that is a column makes a vector, and anything else a matrix.
func Tensor[T float32 | float64](m mat.Matrix) *gradc.Tensor {
	rows, columns := m.Dims()
	data := make([]T, 0, rows*columns)
	for i := range rows {
		for j := range columns {
			data = append(data, T(m.At(i, j)))
		}
	}
	if _, ok := m.(mat.Vector); ok && columns == 1 {
		return gradc.NewTensor(data, rows)
	}
	return gradc.NewTensor(data, rows, columns)
}

// Dense copies a tensor of floats, with at most two axes, into a matrix. A vector
// makes a column. A tensor with no elements makes the empty matrix.
func Dense(t *gradc.Tensor) (*mat.Dense, error) {
	if t == nil {
		return nil, fmt.Errorf("gonum: the tensor is nil")
	}
	shape := t.Shape()
	if !t.DType().IsFloat() || len(shape) > 2 {
		return nil, fmt.Errorf("gonum: a matrix holds floats along at most two axes, not %v%v", t.DType(), shape)
	}
	dims := [2]int{1, 1}
	copy(dims[:], shape)
	data := appendFloats(nil, t)
	switch {
	case dims[0] < 0 || dims[1] < 0 || dims[0]*dims[1] != len(data):
		return nil, fmt.Errorf("gonum: the tensor's %d elements do not fit its shape %v", len(data), shape)
	case len(data) == 0:
		return new(mat.Dense), nil
	}
	return mat.NewDense(dims[0], dims[1], data), nil
}

// appendFloats appends the elements of t, which are floats.
func appendFloats(dst []float64, t *gradc.Tensor) []float64 {
	for _, v := range gradc.Values[float32](t) {
		dst = append(dst, float64(v))
	}
	for _, v := range gradc.Values[gradc.BFloat16](t) {
		dst = append(dst, float64(v.Float32()))
	}
	for _, v := range gradc.Values[gradc.Float16](t) {
		dst = append(dst, float64(v.Float32()))
	}
	return append(dst, gradc.Values[float64](t)...)
}

// tensorFor returns data as a value of s, which holds floats. It may share data's memory.
func tensorFor(s gradc.Spec, data []float64) *gradc.Tensor {
	if s.DType == ir.F64 {
		return gradc.NewTensor(data, s.Shape...)
	}
	rounded := ir.NewArray(ir.Type{DType: s.DType, Shape: []int{len(data)}})
	for i, v := range data {
		arrays.Set(rounded, i, v)
	}
	rounded.Shape = s.Shape
	return arrays.Tensor(rounded)
}
