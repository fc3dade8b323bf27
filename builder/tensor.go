// Package builder is what models are written in. A model is a Go function that
// declares variables and functions on a [Graph], and computes with [Tensor]s.
//
// No op returns an error or panics. A bad op records a diagnostic and returns a
// poisoned tensor, which raises no more, so one run reports every cause.
//
// Ops have PyTorch's names, broadcasting and numerics, and its order of arguments,
// except that a list comes last: t.Split(size, axis), but t.SplitSizes(axis, sizes...).
// A negative axis counts from the end.
package builder

import (
	"slices"

	"github.com/gradc/gradc/ir"
)

// A Tensor is a value in a graph. It never changes.
type Tensor struct {
	val *ir.Value // nil if the tensor is poisoned or zero
	in  *frame    // where val is defined; nil if the tensor is zero
}

// A Value is a [Tensor] or a *[Variable].
type Value interface{ tensor() Tensor }

// An Operand is what an elementwise op takes: a [Value], or a Go number, which
// takes the tensor's type.
type Operand = any

func (t Tensor) tensor() Tensor { return t }

// TensorOf returns what v reads as now, or the zero Tensor if v is nil. It is for
// layers that take a [Value].
func TensorOf(v Value) Tensor {
	if p, ok := v.(*Tensor); v == nil || ok && p == nil {
		return Tensor{}
	}
	return v.tensor()
}

// Valid reports whether t is neither poisoned nor the zero Tensor.
func (t Tensor) Valid() bool { return t.val != nil }

func (t Tensor) typ() ir.Type {
	if t.val == nil {
		return ir.Type{}
	}
	return t.val.Type
}

// DType returns the type of t's elements.
func (t Tensor) DType() ir.DType { return t.typ().DType }

// Shape returns the sizes of t's axes. For a selection, that is the room it has.
func (t Tensor) Shape() []int { return slices.Clone(t.typ().Shape) }

// Rank returns the number of t's axes.
func (t Tensor) Rank() int { return t.typ().Rank() }

// Dim returns the size of an axis, which counts from the end if it is negative.
// After an error it returns 1.
func (t Tensor) Dim(axis int) int {
	size := 1
	op("Dim", func(b *build) Tensor {
		size = t.val.Shape[b.axis(t, axis)]
		return t
	}, t)
	return size
}

// Graph returns the outermost scope of the graph that t belongs to.
func (t Tensor) Graph() *Graph {
	if t.in == nil {
		return orphan()
	}
	return t.in.b.root()
}

// String returns t's type, such as "f32[64,10]".
func (t Tensor) String() string {
	if t.val == nil {
		return "invalid"
	}
	return t.val.Type.String()
}
