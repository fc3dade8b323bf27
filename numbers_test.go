package gradc_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// onEveryBackEnd compiles a model for each instruction set that runs here, and for the interpreter.
func onEveryBackEnd(t *testing.T, model func(*builder.Graph), test func(t *testing.T, p *gradc.Program)) {
	for _, backend := range backends.All() {
		t.Run(backend, func(t *testing.T) {
			p, err := gradc.Compile(model, gradc.Backend(backend))
			if err != nil {
				t.Fatal(err)
			}
			test(t, p)
		})
	}
}

// The wanted values are exact, or IEEE 754's, and PyTorch gives them too.
func TestNumbersAtTheirLimits(t *testing.T) {
	type tensor = builder.Tensor
	const prime = 1_000_003
	tenths, inf := slices.Repeat([]float32{0.1}, prime), float32(math.Inf(1))
	square := func(x tensor) tensor { return x.Expand(2, 2) }
	for _, c := range []struct {
		name string
		f    func(x tensor) tensor
		x    []float32
		want float64 // of the last element
	}{
		{"a long sum", func(x tensor) tensor { return x.Sum() }, tenths, 100000.3},
		{"a long running sum", func(x tensor) tensor { return x.CumSum(0) }, tenths, 100000.3},
		{"a long matmul", func(x tensor) tensor { return x.Expand(2, prime).MatMul(x.Expand(3, prime).T()) }, tenths, 10000.03},
		{"a long sum with an infinity", func(x tensor) tensor { return x.Sum() }, append([]float32{inf}, tenths...), math.Inf(1)},
		{"a long running sum that overflows", func(x tensor) tensor { return x.Mul(1e35).CumSum(0) }, tenths, math.Inf(1)},
		{"the logarithm of a subnormal", tensor.Log, []float32{1e-40}, -92.1034},
		{"a subnormal exponential", tensor.Exp, []float32{-90}, 8.194013e-40},
		{"a subnormal is positive", func(x tensor) tensor { return x.Gt(0).To(ir.F32) }, []float32{1e-40}, 1},
		{"the root of a subnormal", func(x tensor) tensor { return x.Pow(0.25) }, []float32{0x1p-140}, 0x1p-35},
		{"a gradient through a subnormal", func(x tensor) tensor { return builder.Grad(x.Exp().Log().Sum(), x)[0] }, []float32{88}, 1},
		{"a subnormal after a matmul", func(x tensor) tensor { return square(x).MatMul(square(x)).Mul(0x1p-101).Log() }, []float32{0x1p-20}, -140 * math.Ln2},
	} {
		model := func(g *builder.Graph) {
			g.Func("F", func(f *builder.Func) { f.Output("y", c.f(f.Input("x", ir.F32, len(c.x)))) })
		}
		t.Run(c.name, func(t *testing.T) {
			onEveryBackEnd(t, model, func(t *testing.T, p *gradc.Program) {
				var y []float32
				if err := p.Func("F").Call(c.x, &y); err != nil {
					t.Fatal(err)
				}
				if got := float64(y[len(y)-1]); got != c.want && !(math.Abs(got/c.want-1) < 1e-5) {
					t.Errorf("got %v, want %v", got, c.want)
				}
			})
		})
	}
}

func TestEmbeddingGradientThatOverflowsChangesNothing(t *testing.T) {
	for _, rows := range []int{2, 100} { // as many as tokens, and more
		model := func(g *builder.Graph) {
			table := nn.NewEmbedding(g.Scope("table"), rows, 1, nn.WeightInit(builder.Fill(0.25)))
			sgd := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(1))
			g.TrainFunc("Step", func(f *builder.Func) {
				sgd.Step(table.Apply(f.Input("tokens", ir.I64, 2)).Mul(3e38).Sum().Backward())
			})
		}
		onEveryBackEnd(t, model, func(t *testing.T, p *gradc.Program) {
			var weight []float32
			failure := p.Func("Step").Call([]int64{1, 1})
			if err := p.Get("table.weight", &weight); err != nil || failure == nil || weight[1] != 0.25 {
				t.Errorf("the step gives %v, and leaves %v (%v); want an error and 0.25", failure, weight[1], err)
			}
		})
	}
}

func TestMomentsDecayToZeroAndWeightsStaySubnormal(t *testing.T) {
	if len(codegen.Targets()) == 0 {
		t.Skip("no machine code runs here")
	}
	p, err := gradc.Compile(func(g *builder.Graph) {
		w := g.Param("w", builder.Fill(0), 2)
		adam := optim.NewAdam(g.Scope("adam"), g.Params())
		g.TrainFunc("Step", func(f *builder.Func) { adam.Step(w.Mul(f.Input("x", ir.F32, 2)).Sum().Backward()) })
	}, gradc.Backend(codegen.Targets()[0]))
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(p.Set(map[string]any{"w": []float32{0, 1e-40}}), p.Func("Step").Call([]float32{1, 0}))
	for range 1000 {
		err = errors.Join(err, p.Func("Step").Call([]float32{0, 0}))
	}
	var mean, w []float32
	if err := errors.Join(err, p.Get("adam.w.exp_avg", &mean), p.Get("w", &w)); err != nil {
		t.Fatal(err)
	}
	if mean[0] != 0 || w[1] != 1e-40 {
		t.Errorf("the moment is %v, want 0; the idle weight is %v, want 1e-40", mean[0], w[1])
	}
}
