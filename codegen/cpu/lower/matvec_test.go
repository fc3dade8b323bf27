package lower

import (
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// timesVector multiplies the matrix xs[0] by the vector xs[1].
func timesVector(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
	return b.Sum(b.Mul(xs[0], b.Broadcast(xs[1], xs[0].Shape, []int{1})), 1)
}

func TestAMatvecReadsFourDistantRowsAtOnce(t *testing.T) {
	const rows, columns = 400, 128
	var offsets []int
	step := innermost(only(t, body(timesVector).on(f32(rows, columns), f32(columns))))
	for _, in := range step {
		if in.Op == loop.Load && in.Addr.Offset%(columns*4) == 0 && in.Addr.Offset > 0 {
			offsets = append(offsets, in.Addr.Offset/(columns*4))
		}
	}
	if !slices.Equal(offsets, []int{100, 200, 300}) {
		t.Errorf("beside the first row, a step reads the rows %v", offsets)
	}
	if loads, sums := count(step, loop.Load), count(step, loop.FMA); sums != 8 || loads != 8+2 {
		t.Errorf("a step has %d loads for %d sums, so the rows do not share the vector", loads, sums)
	}
}

func TestVectorsThatMeetOneMatrixShareItsLoads(t *testing.T) {
	shape := []int{3, 128, 256}
	grouped := func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		return b.Sum(b.Mul(b.Broadcast(xs[0], shape, []int{1, 2}), b.Broadcast(xs[1], shape, []int{0, 2})), 2)
	}
	step := innermost(only(t, body(grouped).on(f32(128, 256), f32(3, 256))))
	if loads, sums := count(step, loop.Load), count(step, loop.FMA); sums != 12 || loads != 12+4 {
		t.Errorf("a step has %d loads for %d sums", loads, sums)
	}
}

func TestTheStagesOfAMatvec(t *testing.T) {
	activated := func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Op(ir.Tanh, timesVector(b, xs)) }
	for _, c := range []struct {
		name          string
		f             body
		rows, columns int
		want          int
	}{
		{"rows that are left over", timesVector, 403, 128, 2},
		{"a small matrix", timesVector, 7, 128, 1},
		{"an activation of many rows", activated, 400, 128, 2},
		{"an activation of a few", activated, 32, 256, 1},
	} {
		if got := len(stagesOf(c.f.on(f32(c.rows, c.columns), f32(c.columns)))); got != c.want {
			t.Errorf("%s: %d stages, want %d", c.name, got, c.want)
		}
	}
}
