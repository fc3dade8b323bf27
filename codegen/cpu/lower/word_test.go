package lower

import (
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// narrowMatmul is [matmulOf] for operands that are widened from the types given. A limit above 0 clamps B.
func narrowMatmul(layouts string, m, k, n int, x, y ir.DType, limit float64) *kernel.Kernel {
	a, b, _ := strings.Cut(layouts, ",")
	size := map[byte]int{'m': m, 'k': k, 'n': n}
	sums := ir.F32
	if x.IsInt() {
		sums = ir.I32
	}
	return body(func(w *rewrite.Builder, xs []*ir.Value) *ir.Value {
		y := xs[1]
		if limit > 0 {
			y = w.Op(ir.Min, w.Op(ir.Max, y, w.Like(y, -limit)), w.Like(y, limit))
		}
		return w.Dot(ir.Formula{X: a, Y: b, Out: "mn"}, w.Convert(xs[0], sums), w.Convert(y, sums))
	}).on(ir.Type{DType: x, Shape: []int{size[a[0]], size[a[1]]}}, ir.Type{DType: y, Shape: []int{size[b[0]], size[b[1]]}})
}

func TestEachTargetUsesItsDotProducts(t *testing.T) {
	for _, c := range []struct {
		target loop.Target
		a, b   ir.DType
		limit  float64
		want   loop.Op
	}{
		{loop.AVX512BF16, ir.BF16, ir.BF16, 0, loop.DotBF16},
		{loop.AVX512BF16, ir.F32, ir.BF16, 0, loop.FMA}, // A must not be rounded
		{loop.AVX512BF16, ir.F16, ir.F16, 0, loop.FMA},
		{loop.AVX512BF16, ir.I8, ir.I8, 64, loop.DotU8I8},
		{loop.AVX512, ir.BF16, ir.BF16, 0, loop.FMA},
		{loop.AVX512, ir.U8, ir.I8, 0, loop.DotI16},
		{loop.AVX2VNNI, ir.I8, ir.U8, 0, loop.DotU8I8},
		{loop.AVX2, ir.U8, ir.I8, 0, loop.DotI16},
		{loop.AVX2, ir.U8, ir.I8, 64, loop.DotU8I7},
		{loop.AVX2, ir.U8, ir.I8, 65, loop.Mul}, // 2·255·65 needs 17 bits
		{loop.NEONBF16, ir.BF16, ir.BF16, 0, loop.DotBF16},
		{loop.NEONDot, ir.U8, ir.I8, 0, loop.DotI8},
		{loop.NEONDot, ir.U8, ir.U8, 0, loop.DotU8},
		{loop.NEON, ir.I8, ir.I8, 0, loop.Mul},
	} {
		body := Kernel(narrowMatmul("mk,nk", 64, 64, 64, c.a, c.b, c.limit), c.target, false)[0].Body
		if count(body, c.want) < fmasPerIteration {
			t.Errorf("%s, %v by %v within ±%v: there are %d of %v", c.target.FullName(), c.a, c.b, c.limit, count(body, c.want), c.want)
		}
	}
}

func TestWordsCostTheKLoopNothing(t *testing.T) {
	for _, layouts := range []string{"mk,nk", "mk,kn", "km,kn", "km,nk"} {
		for _, in := range flat(Kernel(narrowMatmul(layouts, 200, 301, 200, ir.BF16, ir.BF16, 0), loop.AVX512BF16, false)[0].Body) {
			if in.Op == loop.Gather || in.Op == loop.Load && in.Dst.Kind == loop.Int {
				t.Fatalf("%s: packing takes single elements", layouts)
			}
			dots := count(in.Body, loop.DotBF16)
			if dots == 0 || count(in.Body, loop.For) > 0 {
				continue
			}
			if others := len(in.Body) - dots - count(in.Body, loop.Load) - count(in.Body, loop.Broadcast); others > 0 {
				t.Errorf("%s: the K loop has %d other instructions", layouts, others)
			}
		}
	}
}

func TestNarrowOperandsArePackedOnlyIfThatPays(t *testing.T) {
	for name, c := range map[string]struct {
		k      *kernel.Kernel
		target loop.Target
		a, b   bool
	}{
		"A is words already":       {narrowMatmul("mk,kn", 64, 64, 64, ir.BF16, ir.BF16, 0), loop.AVX512BF16, false, true},
		"unless the last is short": {narrowMatmul("mk,kn", 64, 63, 64, ir.BF16, ir.BF16, 0), loop.AVX512BF16, true, true},
		"or the target has none":   {narrowMatmul("mk,kn", 64, 64, 64, ir.BF16, ir.BF16, 0), loop.AVX2, true, true},
		"B is read once":           {narrowMatmul("mk,kn", 4, 64, 64, ir.F32, ir.I8, 0), loop.AVX2, false, false},
		"few rows take dots":       {narrowMatmul("mk,nk", 8, 576, 64, ir.F32, ir.BF16, 0), loop.AVX2, false, false},
	} {
		if got := blockingOf(c.k, c.target); got.copiesA() != c.a || got.packsB != c.b {
			t.Errorf("%s: packs A %v and B %v, want %v and %v", name, got.copiesA(), got.packsB, c.a, c.b)
		}
	}
}
