package optim_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

func TestWatch(t *testing.T) {
	var warnings strings.Builder
	prog, err := gradc.Compile(func(g *builder.Graph) {
		weight := g.Scope("fc").Param("weight", builder.Fill(2), 4)
		bias := g.Scope("fc").WithType(ir.BF16).Param("bias", builder.Fill(3))
		zero := g.Param("zero", builder.Fill(0))
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.5), optim.WeightDecay(1), optim.Watch())
		g.TrainFunc("Step", func(*builder.Func) {
			opt.Step(weight.Sum().Mul(6).Add(bias.To(ir.F32).Mul(5)).Add(zero.Mul(7)).Backward())
		})
	}, gradc.WarningsTo(&warnings))
	if err == nil {
		err = prog.Func("Step").Call()
	}
	if err != nil || warnings.Len() > 0 {
		t.Fatal(err, &warnings)
	}
	for name, want := range map[string]float64{
		"grad_norm.fc":      13,                    // of 6, 6, 6, 6 and 5, without the decay
		"update_ratio.fc":   math.Sqrt(5*4*4) / 5., // with it, all five change by 4
		"grad_norm.zero":    7,
		"update_ratio.zero": 3.5,
	} {
		var got float32
		if err := prog.Get("sgd.watch."+name, &got); err != nil || !(math.Abs(float64(got)-want) < 1e-6) {
			t.Errorf("%s is %v, want %v: %v", name, got, want, err)
		}
	}
}

func TestWatchChangesNoWeight(t *testing.T) {
	trained := func(opt optim.Option) (weights []float32) {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			embedding := nn.NewEmbedding(g.Scope("embedding"), 500, 8)
			head := nn.NewLinear(g.Scope("head"), 8, 3)
			adam := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.1), opt)
			g.TrainFunc("Step", func(f *builder.Func) {
				adam.Step(head.Apply(embedding.Apply(f.Input("ids", ir.I64, 3))).Square().Mean().Backward())
			})
		})
		for i := int64(0); i < 3 && err == nil; i++ {
			err = prog.Func("Step").Call([]int64{i, 7, 7})
		}
		if err == nil {
			err = prog.Get("embedding.weight", &weights)
		}
		if err != nil {
			t.Fatal(err)
		}
		return weights
	}
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 } // the kernels are fused differently
	if !slices.EqualFunc(trained(optim.Watch()), trained(optim.Option{}), near) {
		t.Error("the weights differ")
	}
}
