package main

import (
	"cmp"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/examples/internal/schedule"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	batch         = 96
	defaultEpochs = 5
)

// A Config holds what the model needs to know before it is built.
type Config struct {
	Steps     int      // over which the learning rate rises and falls
	Precision ir.DType // BF16 for mixed precision
}

// Model is the model for a default run on 60,000 images.
func Model(g *builder.Graph) { Config{Steps: defaultEpochs * 60000 / batch}.Model(g) }

// Model declares the network, and the functions Step and Predict.
func (c Config) Model(g *builder.Graph) {
	g.Autocast(cmp.Or(c.Precision, ir.F32))
	net := network(g)
	opt := optim.NewAdamW(g.Scope("adam"), g.Params(),
		optim.LR(4e-3), optim.WeightDecay(0.05), optim.Scheduled(schedule.WarmCosine(c.Steps)))

	// Batch norm and dropout train in a TrainFunc, and evaluate in a Func.
	// There is no mode to switch, or to forget.
	g.TrainFunc("Step", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "batch")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "batch")
		l := loss.CrossEntropy(net.Apply(images), labels, loss.LabelSmoothing(0.05))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Predict", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "batch")
		f.Output("classes", net.Apply(images).ArgMax(-1))
	})
}

// network turns rows of bytes into the logits of their classes.
func network(g *builder.Graph) nn.Layer {
	const side = digits.Side / 4 // after two pools
	relu := nn.Func(builder.Tensor.ReLU)
	pool := nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x, 2) })
	// A bias before a batch norm would be cancelled by it.
	conv := func(g *builder.Graph, in, out int) nn.Layer {
		return nn.Sequential{
			nn.NewConv2d(g.Scope("conv"), in, out, 3, nn.Padding(1), nn.NoBias()),
			nn.NewBatchNorm(g.Scope("norm"), out),
		}
	}
	return nn.Sequential{
		nn.Func(func(x builder.Tensor) builder.Tensor {
			return x.To(ir.F32).Div(255).Reshape(-1, 1, digits.Side, digits.Side)
		}),
		conv(g.Scope("block1"), 1, 16), pool, relu,
		conv(g.Scope("block2"), 16, 32), pool, relu,
		conv(g.Scope("block3"), 32, 64), relu,
		nn.Func(func(x builder.Tensor) builder.Tensor { return x.Flatten(1) }),
		nn.NewLinear(g.Scope("fc1"), 64*side*side, 128), relu,
		nn.NewDropout(g.Scope("dropout"), 0.2),
		nn.NewLinear(g.Scope("fc2"), 128, digits.Classes),
	}
}
