package lower

import (
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// unary returns the body that is f of the first operand.
func unary(f func(b *rewrite.Builder, x *ir.Value) *ir.Value) body {
	return func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return f(b, xs[0]) }
}

// Most of these kernels are one vector long, so that each instruction is written once.
func TestInstructionCounts(t *testing.T) {
	var (
		square        = unary(func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Mul(x, x) })
		relu          = unary(func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Op(ir.Max, x, b.Like(x, 0)) })
		plusOne       = unary(func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Shift(x, 1) })
		plusIota      = unary(func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Add(x, b.Iota(x.Shape, 0)) })
		expTransposed = unary(func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Op(ir.Exp, b.Transpose(x, 1, 0)) })
		twoRoots      = unary(func(b *rewrite.Builder, x *ir.Value) *ir.Value {
			root := b.Op(ir.Sqrt, x)
			return b.Add(root, root)
		})
		scalarTwice = body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			n := b.Broadcast(xs[1], xs[0].Shape, nil)
			return b.Mul(b.Add(xs[0], n), n)
		})
		longRows = sum(1).on(f32(64, 4096))
	)
	for _, c := range []struct {
		name string
		k    *kernel.Kernel
		op   loop.Op
		want int
	}{
		{"an element that is read twice is loaded once", square.on(f32(8)), loop.Load, 1},
		{"a value with two users is computed once", twoRoots.on(f32(8)), loop.Sqrt, 1},
		{"a scalar with two users is broadcast once", scalarTwice.on(i32(8), i32()), loop.Broadcast, 1},
		{"a constant is not splatted", plusOne.on(i32(8)), loop.Splat, 0},
		{"a dense iota is not scaled", plusIota.on(i32(8)), loop.Mul, 0},

		{"neighbours are not gathered", square.on(f32(8)), loop.Gather, 0},
		{"a column is gathered, but for its one last element", expTransposed.on(f32(9, 2)), loop.Gather, 1},
		{"a table is gathered", op(ir.Gather, ir.Attrs{}).on(f32(100), i32(64)), loop.Gather, 4},

		{"a ReLU does not test for NaN", relu.on(f32(8)), loop.Ne, 0},
		{"nor does a maximum of integers", op(ir.Max, ir.Attrs{}).on(i32(8), i32(8)), loop.Ne, 0},
		{"a check of a whole vector is not masked", op(ir.CheckFinite, ir.Attrs{}).on(f32(8)), loop.And, 0},
		{"a short sum has one accumulator to fold", sum(0).on(f32(8)), loop.Add, 1 + 3},
		{"a step of a merge in one block compares once", op(ir.ArgSort, ir.Attrs{}).on(f32(100)), loop.Le, 1},

		{"tiles along one axis need no division", longRows, loop.Div, 0},
		{"equal tiles have a constant trip count", longRows, loop.Min, 0},
		{"a single K block needs no branch", matmulOf("mk,kn", 6, 64, 16), loop.If, 0},
		{"equal tiles have a constant number of K blocks", matmulOf("mk,kn", 6, 1024, 16), loop.Min, 0},
	} {
		if got := count(only(t, c.k), c.op); got != c.want {
			t.Errorf("%s: %v occurs %d times, want %d", c.name, c.op, got, c.want)
		}
	}
}
