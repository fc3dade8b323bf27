package codegen

import (
	"testing"
	"unsafe"

	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// BenchmarkPeak measures one core's rate of independent FMAs, the ceiling for any matmul.
func BenchmarkPeak(b *testing.B) {
	const sums, iterations = 12, 10_000
	for _, target := range runnable() {
		w, lanes := loop.NewBuilder(target, 0), target.Lanes(loop.F32)
		at := w.Reserve(target.VectorBytes)
		x := w.Load(loop.F32, ir.F32, at, lanes)
		var totals []loop.Reg
		for range sums {
			totals = append(totals, w.Var(x))
		}
		w.For(iterations, func(loop.Reg) {
			for _, total := range totals {
				w.Update(total, loop.FMA, x, x, total)
			}
		})
		for _, total := range totals {
			w.Store(ir.F32, at, total, lanes)
		}
		u := newUnit(new(ir.Module), target)
		u.intern(w.Kernel())
		kernels, err := exec.Map(u.emit())
		if err != nil {
			b.Fatal(err)
		}
		table := []unsafe.Pointer{unsafe.Pointer(new([4096]byte))}
		b.Run(target.Name, func(b *testing.B) {
			for b.Loop() {
				kernels[0](&table[0], 0, 1)
			}
			b.ReportMetric(float64(2*lanes*sums*iterations*b.N)/float64(b.Elapsed()), "GFLOP/s")
		})
	}
}
