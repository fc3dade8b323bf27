package interp

import (
	"context"
	"iter"

	"golang.org/x/exp/constraints"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// A kernel computes a primitive's result, of the type t, which is not empty.
type kernel func(t ir.Type, a task, args []*ir.Array) *ir.Array

// A task is a node's attributes, in one run. A kernel whose work outgrows its operands
// watches ctx. Once that ends it may return anything, for the run drops the result.
type task struct {
	*ir.Attrs
	ctx context.Context
}

// until counts from 0 up to n, unless ctx ends first.
func until(ctx context.Context, n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && ctx.Err() == nil && yield(i); i++ {
		}
	}
}

// The Go types of elements. Kernels treat a bool as a uint8.
type (
	float interface {
		dtype.Elem
		constraints.Float
	}
	integer interface {
		dtype.Elem
		constraints.Integer
	}
	number interface{ float | integer }
)

// kernels has the kernel of each primitive that computes one new value.
var kernels = byOp(map[ir.DType]map[ir.Op]kernel{
	ir.F32:  floatKernels[float32](),
	ir.F64:  floatKernels[float64](),
	ir.I32:  integerKernels[int32](),
	ir.I64:  integerKernels[int64](),
	ir.U8:   integerKernels[uint8](),
	ir.Bool: boolKernels(),
	ir.BF16: halfKernels(dtype.BFloat16.Float32),
	ir.F16:  halfKernels(dtype.Float16.Float32),
	ir.I8:   integerKernels[int8](),
})

// byOp returns kernels that choose among the typed ones by their operands.
func byOp(typed map[ir.DType]map[ir.Op]kernel) map[ir.Op]kernel {
	all := map[ir.Op]kernel{ir.Const: constant, ir.Iota: indices, ir.Reshape: reshape, ir.Copy: reshape, ir.Concat: concat, ir.Gather: gather}
	all[ir.LastOccurrence] = lastOccurrence
	for _, ops := range typed {
		for op := range ops {
			all[op] = func(t ir.Type, a task, args []*ir.Array) *ir.Array {
				return typed[args[len(args)-1].DType][op](t, a, args)
			}
		}
	}
	return all
}

// numberKernels returns the kernels that every element type has.
func numberKernels[T number]() map[ir.Op]kernel {
	return map[ir.Op]kernel{
		ir.Neg: unary(func(x T) T { return -x }),
		ir.Abs: unary(func(x T) T {
			if x <= 0 {
				return 0 - x
			}
			return x
		}),
		ir.Add: binary(func(x, y T) T { return x + y }),
		ir.Sub: binary(func(x, y T) T { return x - y }),
		ir.Mul: binary(func(x, y T) T { return x * y }),
		ir.Max: binary(func(x, y T) T { return max(x, y) }),
		ir.Min: binary(func(x, y T) T { return min(x, y) }),

		ir.Eq: binary(func(x, y T) bool { return x == y }),
		ir.Ne: binary(func(x, y T) bool { return x != y }),
		ir.Lt: binary(func(x, y T) bool { return x < y }),
		ir.Le: binary(func(x, y T) bool { return x <= y }),

		ir.Select:  choose[T],
		ir.Convert: convert[T],

		ir.Broadcast:   viewing[T](broadcast),
		ir.Transpose:   viewing[T](transpose),
		ir.Slice:       viewing[T](slice),
		ir.Window:      viewing[T](window),
		ir.Unwindow:    unwindow[T],
		ir.Pad:         pad[T],
		ir.ScatterAdd:  scatter(addTo[T]),
		ir.ScatterDrop: scatterDrop[T],
		ir.ScatterMax:  scatter(maxInto[T]),
		ir.ScatterMin:  scatter(minInto[T]),
		ir.ScatterSet:  scatter(func(dst, src []T) { copy(dst, src) }),

		ir.ArgSort: argSort[T],

		ir.Dot:        dot[T],
		ir.Conv:       conv[T],
		ir.ConvInput:  convInput[T],
		ir.ConvWeight: convWeight[T],
	}
}

// Computes reports whether op is a primitive that computes a new value.
func Computes(op ir.Op) bool { return kernels[op] != nil }
