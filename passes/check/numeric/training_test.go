package numeric_test

import (
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/passes/check"
	"github.com/gradc/gradc/passes/check/numeric"
)

func TestComputedMasks(t *testing.T) {
	run(t, map[string]func(graph){
		"a triangle that lies outside": func(g graph) {
			w := g.Param("w", random, 4, 4)
			classify(g, func(x tensor) tensor { return x.Add(x.MatMul(w.Triu(4))) }) // WARNING masked-param "Triu" "on w,"
		},
		"twin: a triangle": func(g graph) {
			w := g.Param("w", random, 4, 4)
			classify(g, func(x tensor) tensor { return x.Add(x.MatMul(w.Triu(1))) })
		},
		"two masks that share no unit": func(g graph) {
			a, b := g.Param("a", random, 4, 2), g.Param("b", random, 2, 4)
			classify(g, func(x tensor) tensor {
				h := x.MatMul(a.Mul(g.Const([]float32{1, 0}))).Tanh()
				return x.Add(h.MatMul(b.Mul(g.Const([]float32{0, 1}, 2, 1)))) // WARNING masked-param "a and b"
			})
		},
		"one message, if Compile finds it too": func(g graph) {
			w := g.Param("w", random, 4)
			classify(g, func(x tensor) tensor { return x.Add(w.Mul(g.Const(make([]float32, 4)))) }) // WARNING masked-param
		},
		"twin: a term that is switched off": func(g graph) {
			w := g.Param("w", random, 4, 4)
			classify(g, func(x tensor) tensor { return x.Add(x.MatMul(w).Mul(0)) })
		},
		"twin: a mask that opens for long sequences": func(g graph) {
			far := g.Param("far", random)
			minimize(g, func(f *builder.Func, _ tensor) tensor {
				x := f.Input("sequence", ir.F32, 32).Vary(0, "time")
				return builder.Where(g.Arange(ir.I32, x.Dim(0)).Gt(16), x.Mul(far), x).Square().Sum()
			})
		},
	})
}

// byHand trains a layer with an update that body assigns.
func byHand(g graph, rows int, body func(w *builder.Variable, grad tensor)) {
	fc := nn.NewLinear(g.Scope("fc"), 4, 1, nn.NoBias())
	g.TrainFunc("Step", func(f *builder.Func) {
		l := loss.MSE(fc.Apply(f.Input("x", ir.F32, rows, 4)), f.Input("y", ir.F32, rows, 1))
		body(fc.Weight, l.Backward().Of(fc.Weight))
	})
}

// orthogonalize is a step of Newton and Schulz's iteration, whose sign no rule of signs can tell.
func orthogonalize(x tensor) tensor {
	x = x.Div(x.Norm(2))
	return x.Mul(1.5).Sub(x.MatMul(x.T()).MatMul(x).Mul(0.5))
}

func TestTrialSteps(t *testing.T) {
	models := map[string]func(graph){
		"the wrong sign": func(g graph) {
			byHand(g, 8, func(w *builder.Variable, grad tensor) {
				w.Assign(w.Add(orthogonalize(grad).Mul(0.01))) // WARNING uphill "fc.weight"
			})
		},
		"twin: the right sign": func(g graph) {
			byHand(g, 8, func(w *builder.Variable, grad tensor) { w.Assign(w.Sub(orthogonalize(grad).Mul(0.01))) })
		},
		"twin: a rate too high for random data": func(g graph) {
			byHand(g, 8, func(w *builder.Variable, grad tensor) {
				w.Assign(w.Sub(orthogonalize(grad).Mul(grad.Norm(2)).Mul(100)))
			})
		},
		"allowed": func(g graph) {
			byHand(g, 8, func(w *builder.Variable, grad tensor) { w.Assign(w.Add(orthogonalize(grad)).Allow(diag.Uphill)) })
		},
	}
	run(t, models)
	for name, model := range models {
		if built, _ := builder.Build(model); len(check.OpenSteps(built.Module)) != 1 {
			t.Errorf("%s: the graph decides it, so no step was taken", name)
		}
	}
}

func TestLargeStepsAreNotTried(t *testing.T) {
	built, _ := builder.Build(func(g graph) {
		byHand(g, 8, func(w *builder.Variable, grad tensor) {
			wide := grad.Expand(1<<20, 4)
			w.Assign(w.Add(wide.MatMul(wide.T().Narrow(1, 0, 1024)).MatMul(wide.Narrow(0, 0, 1024)).Mean(0).Unsqueeze(0)))
		})
	})
	if _, err := numeric.Check(built.Module); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v, want an error that says the step is too large", err)
	}
}

func TestStateThatIsNeverCarried(t *testing.T) {
	sequence := func(x tensor) tensor { return x.Unsqueeze(2) }
	run(t, map[string]func(graph){
		"the first output": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 1, 3, nn.BatchFirst())
			classify(g, func(x tensor) tensor { return gru.Apply(sequence(x)).Index(1, 0) }) // WARNING masked-param "gru.weight_hh_l0"
		},
		"twin: the last output": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 1, 3, nn.BatchFirst())
			classify(g, func(x tensor) tensor { return gru.Apply(sequence(x)).Index(1, -1) })
		},
		"the last output of the reverse direction": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 1, 2, nn.BatchFirst(), nn.Bidirectional())
			classify(g, func(x tensor) tensor { return gru.Apply(sequence(x)).Index(1, -1) }) // WARNING masked-param "weight_hh_l0_reverse" "as From returns it"
		},
		"twin: the last states": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 1, 2, nn.BatchFirst(), nn.Bidirectional())
			classify(g, func(x tensor) tensor {
				_, h := gru.From(sequence(x), nil)
				return h.Transpose(0, 1).Flatten(1)
			})
		},
		"a cell that is given no state": func(g graph) {
			cell := nn.NewGRUCell(g.Scope("cell"), 4, 3)
			classify(g, func(x tensor) tensor { return cell.Apply(x, nil) }) // WARNING masked-param "GRUCell"
		},
		"twin: zeros in place of a missing input": func(g graph) {
			w := g.Param("w", random, 4, 4)
			classify(g, func(x tensor) tensor { return x.Add(x.MatMul(w).Mul(0)).Add(x.Mul(0).MatMul(w)) })
		},
	})
}

func TestSymmetricUnits(t *testing.T) {
	layer := func(g graph, name string, init builder.Init) *nn.Linear {
		return nn.NewLinear(g.Scope(name), 4, 4, nn.WeightInit(init), nn.BiasInit(zero))
	}
	even := builder.Fill(0.1)
	run(t, map[string]func(graph){
		"zeros around a sigmoid": func(g graph) {
			a, b := layer(g, "a", zero), layer(g, "b", zero)
			classify(g, func(x tensor) tensor { return b.Apply(a.Apply(x).Sigmoid()) }) // WARNING dead-init "never come to differ" "start a.weight at"
		},
		"twin: after that fix": func(g graph) {
			a, b := layer(g, "a", random), layer(g, "b", zero)
			classify(g, func(x tensor) tensor { return b.Apply(a.Apply(x).Sigmoid()) })
		},
		"three layers": func(g graph) {
			a, b, c := layer(g, "a", even), layer(g, "b", even), layer(g, "c", even)
			classify(g, func(x tensor) tensor { return c.Apply(b.Apply(a.Apply(x).Tanh()).Tanh()) }) // WARNING dead-init "start a.weight and b.weight"
		},
		"twin: a random layer reads them": func(g graph) {
			a, b := layer(g, "a", even), layer(g, "b", random)
			classify(g, func(x tensor) tensor { return b.Apply(a.Apply(x).Tanh()) })
		},
		"twin: dropout tells them apart": func(g graph) {
			a, b := layer(g, "a", even), layer(g, "b", even)
			classify(g, func(x tensor) tensor { return b.Apply(nn.NewDropout(g, 0.5).Apply(a.Apply(x).Tanh())) })
		},
		"twin: so does a residual connection": func(g graph) {
			a, b := layer(g, "a", zero), layer(g, "b", zero)
			classify(g, func(x tensor) tensor { return b.Apply(x.Add(a.Apply(x))) })
		},
	})
}
