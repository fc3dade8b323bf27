package mlpbench

import (
	"slices"
	"testing"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/bench/_mlp/mlp"
)

var x, y = mlpWorkload.Batch[0].([]float32), mlpWorkload.Batch[1].([]int64)

func inProcess(tb testing.TB) func([]float32, []int64) (float32, error) {
	prog, err := gradc.Compile(Model)
	if err != nil {
		tb.Fatal(err)
	}
	step := prog.Func("Step")
	return func(x []float32, y []int64) (loss float32, err error) {
		err = step.Call(x, y, &loss)
		return loss, err
	}
}

func TestSameBits(t *testing.T) {
	compiled, generated := inProcess(t), mlp.New()
	for i := range 5 {
		want, err := compiled(x, y)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := generated.Step(x, y); err != nil || got != want {
			t.Fatalf("step %d gives %v (%v), want %v", i+1, got, err, want)
		}
	}
}

func benchmark(b *testing.B, step func([]float32, []int64) (float32, error)) {
	run := func() {
		if _, err := step(x, y); err != nil {
			b.Fatal(err)
		}
	}
	run() // the first call allocates the arena
	b.ReportAllocs()
	for b.Loop() {
		run()
	}
}

func BenchmarkInProcess(b *testing.B) { benchmark(b, inProcess(b)) }
func BenchmarkGenerated(b *testing.B) { benchmark(b, mlp.New().Step) }
func BenchmarkPlainGo(b *testing.B)   { benchmark(b, mlp.New(gradc.Backend("go")).Step) }

// BenchmarkRatio times the two in turns, so that a noisy machine slows both alike.
func BenchmarkRatio(b *testing.B) {
	steps := []func([]float32, []int64) (float32, error){mlp.New().Step, inProcess(b)}
	var ratios []float64
	for b.Loop() {
		var seconds [2]float64
		for i, step := range steps {
			start := time.Now()
			if _, err := step(x, y); err != nil {
				b.Fatal(err)
			}
			seconds[i] = time.Since(start).Seconds()
		}
		ratios = append(ratios, seconds[0]/seconds[1])
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "generated/in-process")
}
