package lower

import (
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestAStencilLoadsEachVectorOnce(t *testing.T) {
	const channels = 16
	for name, c := range map[string]struct{ rows, terms, loads int }{
		"a depthwise convolution": {rows: 4, terms: 3, loads: 6 + 3},
		"its filter's gradient":   {rows: 3, terms: 5, loads: 7 + 5},
	} {
		k := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			windows := b.Emit(ir.Window, ir.Attrs{Axes: []int{0}, Size: []int{c.terms}, Step: []int{1}, Dilate: []int{1}}, xs[0])
			return b.Sum(b.Mul(windows, b.Unreduce(b.Transpose(xs[1], 1, 0), windows.Shape, 0)), 2)
		}).on(f32(c.rows+c.terms-1, channels), f32(c.terms, channels))
		body := only(t, k)
		if loads, fmas := count(body, loop.Load), count(body, loop.FMA); loads != 2*c.loads || fmas != 2*c.rows*c.terms {
			t.Errorf("%s: %d loads and %d FMAs, want %d and %d", name, loads, fmas, 2*c.loads, 2*c.rows*c.terms)
		}
	}
}
