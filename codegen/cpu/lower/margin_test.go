package lower

import (
	"math"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestTheMicroKernelSkipsPadding(t *testing.T) {
	const channels = 32
	forward, gradient := ir.Formula{X: "nyxcij", Y: "cijf", Out: "nyxf"}, ir.Formula{X: "nyxcij", Y: "nyxf", Out: "cijf"}
	for name, c := range map[string]struct {
		formula           ir.Formula
		batch, side, edge int
		want              float64
	}{
		"on all sides of a batch":           {forward, 8, 4, 1, 10.0 / 12 * 10 / 12},
		"above and below one image":         {forward, 1, 4, 1, 10.0 / 12},
		"for the weight's gradient":         {gradient, 1, 4, 1, 10.0 / 12 * 10 / 12},
		"but not for a large image":         {forward, 8, 64, 1, 1},
		"nor where no zeros are guaranteed": {forward, 8, 4, 0, 1},
	} {
		edges := []int{c.edge, c.edge}
		windows := ir.Attrs{Axes: []int{1, 2}, Size: []int{3, 3}, Step: []int{1, 1}, Dilate: []int{1, 1}, Low: edges, High: edges}
		other := f32(channels, 3, 3, channels)
		if c.formula == gradient {
			other = f32(c.batch, c.side, c.side, channels)
		}
		k := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			return b.Dot(c.formula, b.Emit(ir.Window, windows, xs[0]), xs[1])
		}).on(f32(c.batch, c.side+2, c.side+2, channels), other)

		plan := newMatmulWriter(fusedGraph(k), loop.AVX2, 1).plan
		if got := plan.usefulPart(len(plan.rows) - 1); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s: %.3f of the work is done, want %.3f", name, got, c.want)
		}
		if branches := count(stagesOf(k)[0].Body, loop.Le) > 0; branches != (c.want < 1) {
			t.Errorf("%s: testing for padding is %v", name, branches)
		}
	}
}
