package gradc_test

import (
	"fmt"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes"
)

// deep returns a training step of residual layers whose widths differ, so that few share their code.
func deep(layers int) func(*builder.Graph) {
	return func(g *builder.Graph) {
		var blocks []nn.Layer
		for i := range layers {
			scope, width := g.Scope(fmt.Sprint(i)), 8+i%50
			blocks = append(blocks, nn.Sequential{
				nn.NewLinear(scope.Scope("up"), 16, width), nn.Func(builder.Tensor.Tanh), nn.NewLinear(scope.Scope("down"), width, 16),
			})
		}
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
		g.TrainFunc("Step", func(f *builder.Func) {
			h := f.Input("x", ir.F32, 8, 16)
			for _, block := range blocks {
				h = h.Add(block.Apply(h))
			}
			opt.Step(loss.MSE(h, f.Input("y", ir.F32, 8, 16)).Backward())
		})
	}
}

// BenchmarkCompile shows how the time to compile grows with the nodes that the user builds.
func BenchmarkCompile(b *testing.B) {
	for _, layers := range []int{250, 2500} {
		model, _ := builder.Build(deep(layers))
		differentiated, err := passes.Run(model.Module, passes.Options{Until: "autodiff"})
		if err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(len(model.Module.Funcs[0].Body.Nodes), "nodes"), func(b *testing.B) {
			for b.Loop() {
				if _, err := gradc.Compile(deep(layers)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(differentiated.Funcs[0].Body.Nodes)), "nodes-with-gradients")
		})
	}
}
