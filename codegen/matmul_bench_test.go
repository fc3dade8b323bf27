package codegen

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// BenchmarkMatmul measures one core's rate for each encoding of the operands.
func BenchmarkMatmul(b *testing.B) {
	for _, e := range []struct {
		name string
		sums ir.DType
		x, y encoding
	}{
		{"f32", ir.F32, wide, wide},
		{"bf16", ir.F32, storedAs(ir.BF16), storedAs(ir.BF16)},
		{"f32*bf16", ir.F32, wide, storedAs(ir.BF16)},
		{"f32*i8", ir.F32, wide, storedAs(ir.I8)},
		{"f32*nibbles", ir.F32, wide, nibbles(false)},
		{"f32*words", ir.F32, wide, inWords},
		{"u8*i8", ir.I32, storedAs(ir.U8), storedAs(ir.I8)},
		{"u8*i7", ir.I32, storedAs(ir.U8), clamped(64)},
		{"i8*i7", ir.I32, storedAs(ir.I8), clamped(64)},
	} {
		for _, f := range []ir.Formula{{X: "mk", Y: "nk"}, {X: "mk", Y: "kn"}, {X: "km", Y: "kn"}} {
			for _, m := range []int{2, 4, 8, 16, 32, 128, 512, 2000} {
				for _, kn := range [][2]int{{384, 384}, {384, 1536}, {1536, 384}} {
					b.Run(fmt.Sprintf("%s/%s,%s/%d/%dx%d", e.name, f.X, f.Y, m, kn[0], kn[1]), func(b *testing.B) {
						c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(1, 1))}
						size := map[byte]int{'m': m, 'k': kn[0], 'n': kn[1]}
						f.Out = "mn"
						module, args := c.module(c.Dot(f, e.x(c, e.sums, size[f.X[0]], size[f.X[1]]), e.y(c, e.sums, size[f.Y[0]], size[f.Y[1]])))
						timeSteps(b, module, args)
						b.ReportMetric(float64(2*m*kn[0]*kn[1])*float64(b.N)/float64(b.Elapsed()), "GOP/s")
					})
				}
			}
		}
	}
}

// timeSteps runs the steps of m's function again and again, on the best target.
func timeSteps(b *testing.B, m *ir.Module, args map[string]*ir.Array) {
	if len(runnable()) == 0 {
		b.Skip("no machine code runs here")
	}
	target := runnable()[0]
	target.Threads = 1
	m = planned(b, m).Module
	r, err := newRunner(m, planOf(m), target, args, false)
	if err != nil {
		b.Fatal(err)
	}
	r.order = func(tiles int) []int { return rewrite.OtherAxes(tiles, nil) }
	for b.Loop() {
		for _, steps := range r.Steps() {
			if err := r.run(steps, nil); err != nil {
				b.Fatal(err)
			}
		}
	}
}
