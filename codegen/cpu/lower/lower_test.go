package lower

import (
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// The tests of this package show what the lowering chooses. That the loops compute the
// right values is tested in package codegen.

// prime is a long length that no number of parts divides.
const prime = 10_000_019

func f32(shape ...int) ir.Type { return ir.Type{DType: ir.F32, Shape: shape} }

func i32(shape ...int) ir.Type { return ir.Type{DType: ir.I32, Shape: shape} }

// oneThread is a target for which nothing is cut only to be shared.
func oneThread() loop.Target {
	t := loop.AVX2
	t.Threads = 1
	return t
}

// A body is the ops of a kernel.
type body func(b *rewrite.Builder, xs []*ir.Value) *ir.Value

func (f body) on(params ...ir.Type) *kernel.Kernel {
	b := rewrite.New(params...)
	return kernel.Of(b.Return(f(b, b.Region.Params)))
}

// op returns the body that is one node.
func op(op ir.Op, a ir.Attrs) body {
	return func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Emit(op, a, xs...) }
}

func sum(axes ...int) body { return op(ir.Sum, ir.Attrs{Axes: axes}) }

func stagesOf(k *kernel.Kernel) []Stage { return Kernel(k, loop.AVX2, false) }

// only returns the instructions of a kernel that has one stage.
func only(t *testing.T, k *kernel.Kernel) []loop.Instr {
	t.Helper()
	stages := stagesOf(k)
	if len(stages) != 1 {
		t.Fatalf("there are %d stages, want 1", len(stages))
	}
	return stages[0].Body
}

// flat returns the instructions of a body and of those within it, in the order of the text.
func flat(body []loop.Instr) (all []loop.Instr) {
	for _, in := range body {
		all = append(append(all, in), flat(in.Body)...)
	}
	return all
}

func count(body []loop.Instr, op loop.Op) int {
	return len(slices.DeleteFunc(flat(body), func(in loop.Instr) bool { return in.Op != op }))
}

// touches counts the memory ops of one kind on an operand.
func touches(body []loop.Instr, op loop.Op, operand int) int {
	return len(slices.DeleteFunc(flat(body), func(in loop.Instr) bool { return in.Op != op || in.Addr.Operand != operand }))
}

// innermost returns the body of the first loop that holds no other.
func innermost(body []loop.Instr) []loop.Instr {
	for _, in := range flat(body) {
		if in.Op == loop.For && count(in.Body, loop.For) == 0 {
			return in.Body
		}
	}
	return nil
}

func TestNoTileIsMuchLongerThanItsLimit(t *testing.T) {
	const (
		mapReduceNanos = 2 * (1 << 21) / cyclesPerNano
		matmulNanos    = 20e6
	)
	for _, c := range []struct {
		name  string
		k     *kernel.Kernel
		limit float64
	}{
		{"map", op(ir.Exp, ir.Attrs{}).on(f32(prime)), mapReduceNanos},
		{"sum of one row", sum(0).on(f32(prime)), mapReduceNanos},
		{"sums of many long rows", sum(1).on(f32(11, 5*prime)), mapReduceNanos},
		{"sums of columns", sum(0).on(f32(prime, 3)), mapReduceNanos},
		{"running sum", op(ir.CumSum, ir.Attrs{}).on(f32(prime)), mapReduceNanos},
		{"scatter", scatter(prime), mapReduceNanos},
		{"sort", op(ir.ArgSort, ir.Attrs{}).on(f32(1_000_003)), 3e6},
		{"square matmul", matmulOf("mk,kn", 8191, 8191, 8191), matmulNanos},
		{"long matmul", matmulOf("mk,kn", 16, prime, 16), matmulNanos},
	} {
		for i, s := range Kernel(c.k, oneThread(), false) {
			if nanos := float64(s.Nanos) / float64(s.Tiles*s.Waves); nanos > c.limit {
				t.Errorf("%s: a tile of stage %d takes %.0f ns, more than %.0f", c.name, i, nanos, c.limit)
			}
		}
	}
}
