package train

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/optim"
)

// climber returns a model whose weight rises by 1 with each call of Step, from 1.
func climber(opts ...optim.Option) *gradc.Program {
	return must(gradc.Compile(func(g *builder.Graph) {
		w := g.Scope("fc").Param("w", builder.Fill(1))
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), append(opts, optim.LR(0.5))...)
		g.TrainFunc("Step", func(*builder.Func) { opt.Step(w.Mul(-2).Backward()) })
	}))
}

func TestEarlyStopping(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	prog := climber()
	for _, c := range []struct {
		rule    StopRule
		metrics []float64 // up to the epoch that stops
		best    int
	}{
		{StopRule{Patience: 2}, []float64{3, 4, 1, 1, 2}, 2},
		{StopRule{Patience: 2, Maximize: true}, []float64{-3, -2, inf, -4}, 1},
		{StopRule{Patience: 3}, []float64{nan, nan, 5, nan, -inf, 6}, 2},
	} {
		for killedAt := range c.metrics {
			path := filepath.Join(t.TempDir(), "best")
			e := must(NewEarlyStopping(prog.Module, path, c.rule))
			for epoch, metric := range c.metrics {
				if epoch == killedAt {
					resumed := c.rule
					resumed.Resume = true
					e = must(NewEarlyStopping(prog.Module, path, resumed))
				}
				must(0, prog.Set(map[string]any{"fc.w": float32(epoch)}))
				if stop := must(e.Observe(epoch, metric)); stop != (epoch == len(c.metrics)-1) {
					t.Errorf("%v: in epoch %d, stop is %v", c, epoch, stop)
				}
			}
			epoch, metric, err := e.Restore()
			var w float32
			must(0, prog.Get("fc.w", &w))
			if err != nil || epoch != c.best || metric != c.metrics[c.best] || w != float32(c.best) {
				t.Errorf("%v: restored epoch %d with the metric %v and the weight %v: %v", c, epoch, metric, w, err)
			}
		}
	}
}

func TestEarlyStoppingLosesNoFile(t *testing.T) {
	prog := climber()
	path := filepath.Join(t.TempDir(), "best")
	e := must(NewEarlyStopping(prog.Module, path, StopRule{Patience: 1}))
	if !must(e.Observe(7, math.NaN())) {
		t.Error("a run of NaNs goes on")
	}
	_, _, err := e.Restore()
	wantError(t, err, "none has had a finite metric")

	must(e.Observe(8, 1))
	_, err = NewEarlyStopping(prog.Module, path, StopRule{Patience: 1})
	wantError(t, err, "an earlier run")
	_, err = NewEarlyStopping(prog.Module, path, StopRule{Patience: 1, Resume: true, Maximize: true})
	wantError(t, err, "Maximize was false")

	must(0, prog.Save(path))
	_, err = NewEarlyStopping(prog.Module, path, StopRule{Patience: 1, Resume: true})
	wantError(t, err, "early stopping did not write")
	_, _, err = e.Restore()
	wantError(t, err, "early stopping did not write")
	_, err = NewEarlyStopping(prog.Module, filepath.Join(path+"s", "best"), StopRule{Patience: 1})
	wantError(t, err, "could not be written")
}

func TestAnInterruptKeepsTheBestEpoch(t *testing.T) {
	prog := climber()
	dir := t.TempDir()
	path := filepath.Join(dir, "m.safetensors")
	e := must(NewEarlyStopping(prog.Module, path, StopRule{Patience: 1}))
	must(e.Observe(0, 1))
	last := filepath.Join(dir, "m.last.safetensors")
	wantError(t, Run(prog.Module, path, interrupted(t)), "the checkpoint is in "+last)
	if _, _, err := e.Restore(); err != nil {
		t.Error(err)
	}
	must(0, prog.Load(last))
}
