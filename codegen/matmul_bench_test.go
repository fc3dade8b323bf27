package codegen

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// blocks is a matrix whose rows lie side by side in blocks of 32, with a scale and an offset for each 32 columns.
func blocks(c *narrowCase, t ir.DType, rows, columns int) *ir.Value {
	shape := []int{rows / 32, columns / 32, 2, 16, 32}
	forHalves := func(a *ir.Array) *ir.Value { return c.Broadcast(c.Const(a), shape, []int{2}) }
	forGroups := func() *ir.Value {
		return c.Broadcast(c.Convert(c.input(ir.BF16, shape[0], shape[1], 32), t), shape, []int{0, 1, 4})
	}
	q := c.Broadcast(c.Convert(c.input(ir.U8, shape[0], shape[1], 16, 32), ir.I32), shape, []int{0, 1, 3, 4})
	q = c.Convert(c.Op(ir.And, q, forHalves(ir.ArrayOf([]int32{15, 240}, 2))), t)
	w := c.Add(c.Mul(c.Mul(q, forHalves(ir.ArrayOf([]float32{1, 1.0 / 16}, 2))), forGroups()), forGroups())
	return c.Reshape(c.Transpose(w, 0, 4, 1, 2, 3), rows, columns)
}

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
		{"f32*blocks", ir.F32, wide, blocks},
		{"u8*i8", ir.I32, storedAs(ir.U8), storedAs(ir.I8)},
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
