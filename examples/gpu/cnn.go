package main

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/examples/internal/schedule"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	defaultSteps = 2000
	images       = 100 // in a batch
)

// Model is the convolutional network, for a default run.
func Model(g *builder.Graph) { cnn(defaultSteps)(g) }

// cnn returns a model with the functions Step and Predict.
func cnn(steps int) func(*builder.Graph) {
	return func(g *builder.Graph) {
		block := func(g *builder.Graph, in, out int) nn.Layer {
			return nn.Sequential{
				nn.NewConv2d(g.Scope("conv"), in, out, 3, nn.Padding(1), nn.NoBias()),
				nn.NewBatchNorm(g.Scope("norm"), out),
				nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x, 2).ReLU() }),
			}
		}
		const side = digits.Side / 4
		net := nn.Sequential{
			nn.Func(func(x builder.Tensor) builder.Tensor {
				return x.To(ir.F32).Div(255).Reshape(-1, 1, digits.Side, digits.Side)
			}),
			block(g.Scope("block1"), 1, 16),
			block(g.Scope("block2"), 16, 32),
			nn.Func(func(x builder.Tensor) builder.Tensor { return x.Flatten(1) }),
			nn.NewLinear(g.Scope("head"), 32*side*side, digits.Classes),
		}
		opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(4e-3), optim.Scheduled(schedule.WarmCosine(steps)))

		g.TrainFunc("Step", func(f *builder.Func) {
			l := loss.CrossEntropy(net.Apply(f.Input("images", ir.U8, images, digits.Pixels)), f.Input("labels", ir.I64, images))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
		g.Func("Predict", func(f *builder.Func) {
			f.Output("classes", net.Apply(f.Input("images", ir.U8, images, digits.Pixels)).ArgMax(-1))
		})
	}
}
