package builder

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// This file turns what users pass into what nodes take: Go numbers into
// constants, negative axes into positive ones, and broadcasting into nodes.

// elementwise is the op called name that broadcasts its operands and applies one node to them.
func elementwise(name string, code ir.Op, operands ...Operand) Tensor {
	return op(name, func(b *build) Tensor {
		return b.emit(code, ir.Attrs{}, b.broadcast(b.tensors(operands...)...)...)
	}, operands...)
}

// tensors returns the operands as tensors of one element type. Go numbers take
// that of the Values; with none, they are Bool, I64 or F32, as in PyTorch.
func (b *build) tensors(operands ...Operand) []Tensor {
	ts := make([]Tensor, len(operands))
	var first Tensor
	var implied ir.DType
	for i, x := range operands {
		if v, ok := x.(Value); ok {
			ts[i] = TensorOf(v)
			if b.admit(ts[i]); !first.Valid() {
				first = ts[i]
			}
			if first.DType() != ts[i].DType() {
				b.fail(b.mixedTypes(first, ts[i]))
			}
			continue
		}
		switch v := reflect.ValueOf(x); {
		case v.CanFloat():
			implied = ir.F32
		case implied == 0 && v.Kind() == reflect.Bool:
			implied = ir.Bool
		case implied == 0:
			implied = ir.I64
		}
	}
	for i, x := range operands {
		if ts[i].in == nil {
			ts[i] = b.scalar(cmp.Or(first.DType(), implied), x)
		}
	}
	return ts
}

// mixedTypes advises the conversion that PyTorch would make: to a float, or else to the wider type.
func (b *build) mixedTypes(x, y Tensor) diag.Diagnostic {
	order := []ir.DType{ir.Bool, ir.U8, ir.I8, ir.I32, ir.I64, ir.BF16, ir.F16, ir.F32, ir.F64}
	from, to := y, x.DType()
	if slices.Index(order, x.DType()) < slices.Index(order, y.DType()) {
		from, to = x, y.DType()
	}
	if to == ir.F64 && from.DType() == ir.F32 { // but a slice of Go's usual floats seldom means that the model is to be in F64
		for _, t := range []Tensor{x, y} {
			if t.DType() == ir.F64 && t.val.Op() == ir.Const {
				from, to = t, ir.F32
			}
		}
	}
	which := "the " + from.String()
	if from.DType().Size() == to.Size() && (from.DType() == ir.U8 || from.DType().IsHalf()) { // neither holds the other
		which = "both"
		to = map[ir.DType]ir.DType{ir.I8: ir.I32, ir.F16: ir.F32}[to]
	}
	return diag.Diagnostic{
		Code:    diag.Shape,
		Message: fmt.Sprintf("%s: the element types of %v and %v differ", b.call, x, y),
		Related: b.origins(x, y),
		Fixes:   []string{fmt.Sprintf("call To(ir.%s) on %s; nothing converts silently", strings.ToUpper(to.String()), which)},
	}
}

// scalar returns a Go number as a constant of the type t, which must be able to hold it.
func (b *build) scalar(t ir.DType, number any) Tensor {
	var f float64
	switch v := reflect.ValueOf(number); {
	case v.Kind() == reflect.Bool && t == ir.Bool:
		return b.constant(ir.ArrayOf([]bool{v.Bool()}))
	case v.CanInt() && t == ir.I64:
		return b.constant(ir.ArrayOf([]int64{v.Int()}))
	case v.CanUint() && t == ir.I64 && v.Uint() <= math.MaxInt64:
		return b.constant(ir.ArrayOf([]int64{int64(v.Uint())}))
	case v.CanInt():
		f = float64(v.Int())
	case v.CanUint():
		f = float64(v.Uint())
	case v.CanFloat():
		f = v.Float()
	default:
		b.failf("an operand must be a tensor or a number of its type, %v, not %T", t, number)
	}
	if !holds(t, f) {
		b.failf("%v cannot hold %v; convert the tensor with To", t, number)
	}
	return b.constant(ir.Scalar(t, f))
}

// holds reports whether v is a value of the type t, up to rounding if t is a float.
// A 16-bit float is so short of range that an overflow is refused too.
func holds(t ir.DType, v float64) bool {
	if t.IsHalf() {
		return !dtype.Overflows(t, v)
	}
	return t.IsFloat() || t.IsValid() && math.Abs(v) < 1<<63 && ir.Scalar(t, v).At(0) == v
}

func (b *build) constant(a *ir.Array) Tensor { return b.emit(ir.Const, ir.Attrs{Data: a}) }

// axis returns an axis of t, counted from the start.
func (b *build) axis(t Tensor, axis int) int {
	if axis < -t.Rank() || axis >= t.Rank() {
		b.failf("%v has no axis %d", t, axis)
	}
	return (axis + t.Rank()) % t.Rank()
}

// axes returns distinct axes of t in ascending order: all of them, if none is given.
func (b *build) axes(t Tensor, axes []int) []int {
	var list []int
	for _, axis := range axes {
		if axis = b.axis(t, axis); slices.Contains(list, axis) {
			b.failf("axis %d of %v is given twice", axis, t)
		}
		list = append(list, axis)
	}
	for axis := 0; len(axes) == 0 && axis < t.Rank(); axis++ {
		list = append(list, axis)
	}
	slices.Sort(list)
	return list
}

// reshape returns t with another shape.
func (b *build) reshape(t Tensor, shape []int) Tensor {
	if slices.Equal(t.val.Shape, shape) {
		return t
	}
	return b.emit(ir.Reshape, ir.Attrs{To: ir.Type{DType: t.DType(), Shape: slices.Clone(shape)}}, t)
}

// expand repeats t to fill shape, by NumPy's rule.
func (b *build) expand(t Tensor, shape []int) Tensor {
	var kept, axes []int
	for i, size := range t.val.Shape {
		switch axis := len(shape) - t.Rank() + i; {
		case axis >= 0 && size == shape[axis]:
			kept, axes = append(kept, size), append(axes, axis)
		case axis < 0 || size != 1:
			b.failf("%v does not broadcast to %v", t, ir.Type{DType: t.DType(), Shape: shape})
		}
	}
	if len(axes) == len(shape) {
		return t
	}
	to := ir.Type{DType: t.DType(), Shape: slices.Clone(shape)}
	return b.emit(ir.Broadcast, ir.Attrs{To: to, Axes: axes}, b.reshape(t, kept))
}

// broadcast returns the tensors expanded to one shape, by NumPy's rule.
func (b *build) broadcast(ts ...Tensor) []Tensor {
	var shape []int
	for i, t := range ts {
		for _, u := range ts[:i] {
			both, ok := broadcastShape(u.val.Shape, t.val.Shape)
			if !ok {
				b.fail(diag.Diagnostic{
					Code:    diag.Shape,
					Message: fmt.Sprintf("%s: the shapes of %v and %v do not broadcast", b.call, u, t),
					Related: b.origins(u, t),
				})
			}
			b.suspectOuter(u, t, both)
		}
		shape, _ = broadcastShape(shape, t.val.Shape)
	}
	expanded := make([]Tensor, len(ts))
	for i, t := range ts {
		expanded[i] = b.expand(t, shape)
	}
	return expanded
}

func (b *build) origins(x, y Tensor) []diag.Related {
	return []diag.Related{b.origin(x, "the first"), b.origin(y, "the second")}
}

func broadcastShape(x, y []int) (shape []int, ok bool) {
	if len(x) < len(y) {
		x, y = y, x
	}
	shape = slices.Clone(x)
	for i, size := range y {
		switch at := &shape[len(x)-len(y)+i]; {
		case *at == 1:
			*at = size
		case size != 1 && size != *at:
			return nil, false
		}
	}
	return shape, true
}
