package optim_test

import (
	"fmt"
	"log"
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/diagtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/optim"
)

// The updates that PyTorch defines are tested in internal/testing/oracle.

func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		w := g.Param("w", builder.Fill(0))
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.25), optim.Scheduled(optim.StepLR(2, 0.5)))
		g.TrainFunc("Step", func(f *builder.Func) {
			f.Output("rate", opt.Rate())
			opt.Step(w.Sub(8).Square().Backward())
			f.Output("w", w)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		var rate, w float32
		if err := prog.Func("Step").Call(&rate, &w); err != nil {
			log.Fatal(err)
		}
		fmt.Println(rate, w)
	}
	// Output:
	// 0.25 4
	// 0.25 6
	// 0.125 6.5
}

// Adam's first step for a parameter has the size of the rate, however many others have taken.
func TestStepsAreCountedForEachParameter(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		a, b := g.Param("a", builder.Fill(1)), g.Param("b", builder.Fill(1))
		opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(0.1), optim.WeightDecay(0.5))
		for _, p := range []*builder.Variable{a, b} {
			g.TrainFunc(p.Name(), func(f *builder.Func) {
				grads, _ := optim.ClipGradNorm(p.Square().Backward(), g.Params(), 1)
				opt.Step(grads)
				f.Output("b", b)
			})
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	var b float32
	for range 3 {
		if err := prog.Func("a").Call(&b); err != nil || b != 1 {
			t.Fatalf("a step for a makes b %v: %v", b, err)
		}
	}
	if err := prog.Set(map[string]any{"adam.lr": float32(0.2)}); err != nil {
		t.Fatal(err)
	}
	if err := prog.Func("b").Call(&b); err != nil || math.Abs(float64(b)-(1-0.2*0.5-0.2)) > 1e-6 {
		t.Errorf("b's first step makes it %v: %v", b, err)
	}
}

func TestAResidualDoesNotOutliveItsParameterValue(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		w := g.WithType(ir.BF16).Param("w", builder.Fill(256))
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.25))
		g.TrainFunc("Step", func(f *builder.Func) {
			opt.Step(w.To(ir.F32).Neg().Backward())
			f.Output("w", w.To(ir.F32))
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	step := func(want float32) {
		t.Helper()
		var w float32
		if err := prog.Func("Step").Call(&w); err != nil || w != want {
			t.Fatalf("w is %v (%v), want %v", w, err, want)
		}
	}
	// The number after 256 is 258, so only the fifth step shows.
	for _, want := range []float32{256, 256, 256, 256, 258} {
		step(want)
	}
	if err := prog.Set(map[string]any{"w": 0}); err != nil {
		t.Fatal(err)
	}
	step(0.25)
}

func TestClippingKeepsTheOtherGradients(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		a, b, c := g.Param("a", builder.Fill(0)), g.Param("b", builder.Fill(0)), g.Param("c", builder.Fill(0))
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(1))
		g.TrainFunc("Step", func(f *builder.Func) {
			grads, _ := optim.ClipGradNorm(a.Add(b).Add(c).Mul(-1024).Backward(), g.Params()[:1], 2)
			opt.Step(optim.ClipGradValue(grads, g.Params()[1:2], 3))
			f.Output("all", builder.Stack(0, a.Tensor, b.Tensor, c.Tensor))
		})
	})
	var got []float32
	if err == nil {
		err = prog.Func("Step").Call(&got)
	}
	if want := []float32{2, 3, 1024}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v: %v", got, want, err)
	}
}

func TestMistakesAreExplained(t *testing.T) {
	err := diagtest.Check(func(g *builder.Graph) {
		w := g.Param("w", builder.Fill(1))
		optim.NewSGD(g.Scope("a"), nil, optim.Betas(0.9, 0.9)) // ERROR shape "no option Betas"
		optim.NewSGD(g.Scope("b"), nil, optim.Nesterov())      // ERROR shape "needs Momentum"
		optim.NewAdam(g.Scope("c"), nil, optim.Betas(0.9, 1))  // ERROR shape "below 1"
		optim.NewAdam(g.Scope("d"), nil, optim.LR(math.NaN())) // ERROR shape "LR" "NaN"
		optim.NewSGD(g.Scope("e"), []*builder.Variable{nil})   // ERROR misuse "nil"
		opt := optim.NewSGD(g.Scope("f"), g.Params(), optim.Scheduled(optim.StepLR(0, 0.5)))
		g.TrainFunc("F", func(*builder.Func) {
			opt.Step(w.Square().Backward()) // ERROR shape "at least one step"
		})
	})
	if err != nil {
		t.Error(err)
	}
}
