package lower

import (
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestWhichArgumentsArePrefetched(t *testing.T) {
	const result = 2 // of a matmul with no other operand
	const bias, residual = 2, 3
	layer := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		c := b.Dot(ir.Formula{X: "mk", Y: "kn", Out: "mn"}, xs[operandA], xs[operandB])
		return b.Add(b.Add(c, b.Unreduce(xs[bias], c.Shape, 0)), xs[residual])
	}).on(f32(512, 16), f32(16, 64), f32(64), f32(512, 64))

	filter := op(ir.Dot, ir.Attrs{Formula: ir.Formula{X: "mtc", Y: "ctn", Out: "mn"}}).on(f32(4, 3, 512), f32(512, 3, 1024))

	for _, c := range []struct {
		name string
		k    *kernel.Kernel
		want []int
	}{
		{"nothing that fits L1", matmulOf("mk,kn", 64, 64, 64), nil},
		{"a large result", matmulOf("mk,kn", 512, 16, 64), []int{result}},
		{"a large result, in the last K block", matmulOf("mk,kn", 512, 1024, 64), []int{result}},
		{"a residual, but no bias", layer, []int{residual, residual + 1}},
		{"the next K block of a large B", matmulOf("mk,kn", 4, 1024, 1024), []int{operandB}},
		{"and of a transposed one", matmulOf("mk,nk", 4, 1024, 1024), []int{operandB}},
		{"and of one whose K axes lie in another order", filter, []int{operandB}},
		{"unless many rows hide its packing", matmulOf("mk,nk", 512, 1024, 1024), []int{result}},
		{"what is being packed", matmulOf("mk,kn", 1024, 1024, 1024), []int{operandA, operandB, result}},
		{"a transposed A that is being packed", matmulOf("km,kn", 512, 256, 128), []int{operandA, operandB, result}},
	} {
		s := stagesOf(c.k)[0]
		var got []int
		for i, arg := range s.Args {
			if touches(s.Body, loop.Prefetch, 1+i) > 0 {
				got = append(got, arg.Index)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the arguments %v are prefetched, want %v", c.name, got, c.want)
		}
	}
}

func TestTheScratchIsPrefetched(t *testing.T) {
	if touches(only(t, matmulOf("mk,kn", 512, 1024, 64)), loop.Prefetch, loop.Scratch) == 0 {
		t.Error("the unfinished sums are not prefetched")
	}
	streams := func(in loop.Instr) bool {
		return in.Op == loop.For && count(in.Body, loop.For) == 0 && count(in.Body, loop.FMA) > 0 && count(in.Body, loop.Prefetch) > 0
	}
	if !slices.ContainsFunc(flat(only(t, matmulOf("mk,kn", 1024, 1024, 1024))), streams) {
		t.Error("the micro-kernel does not prefetch the packed B")
	}
}

func TestTheLastKBlockPrefetchesTheNextTile(t *testing.T) {
	const side = 1024
	m := writerOf(matmulOf("mk,kn", 4, side, side))
	m.isLastKBlock = m.Int(1)
	next := m.nextBlockOfB().start
	offset := (side - m.plan.kBlockLength()) * side * ir.F32.Size() // of the last K block
	offset += next.Offset
	for _, term := range next.Terms {
		offset += term.Scale
	}
	if want := m.plan.columns.step * ir.F32.Size(); offset != want {
		t.Errorf("it prefetches from byte %d of B, want %d", offset, want)
	}
}

func TestPrefetchesComeAFewAtATime(t *testing.T) {
	for _, in := range flat(only(t, matmulOf("mk,kn", 4, 1024, 1024))) {
		if lines := count(in.Body, loop.Prefetch); in.Op == loop.If && lines > maxLinesInFlight {
			t.Fatalf("%d lines are prefetched at once", lines)
		}
	}
}

func TestALongEpiloguePrefetchesARowAtATime(t *testing.T) {
	const tensors = 6
	c := f32(512, 64)
	k := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		y := b.Dot(ir.Formula{X: "mk", Y: "kn", Out: "mn"}, xs[operandA], xs[operandB])
		for _, x := range xs[2:] {
			y = b.Mul(y, x)
		}
		return y
	}).on(f32(512, 64), f32(64, 64), c, c, c, c, c)
	spread := false
	for _, in := range flat(only(t, k)) {
		direct := 0
		for _, inner := range in.Body {
			if inner.Op == loop.Prefetch {
				direct++
			}
		}
		if direct > tensors {
			t.Fatalf("%d lines are prefetched at once", direct)
		}
		spread = spread || direct == tensors
	}
	if !spread {
		t.Error("no loop prefetches a row")
	}
}
