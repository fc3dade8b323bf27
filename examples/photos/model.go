package main

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	batch = 32
	side  = 32 // of a picture, once it is resized
)

// A Config holds what the model needs to know before it is built.
type Config struct{ Classes int }

// Model is the model for ten classes.
func Model(g *builder.Graph) { Config{Classes: 10}.Model(g) }

// Model declares the network, and the functions Step and Score.
func (c Config) Model(g *builder.Graph) {
	conv1 := nn.NewConv2d(g.Scope("conv1"), 3, 16, 3, nn.Padding(1))
	conv2 := nn.NewConv2d(g.Scope("conv2"), 16, 32, 3, nn.Padding(1))
	head := nn.NewLinear(g.Scope("head"), 32*(side/4)*(side/4), c.Classes)
	opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.Watch())

	meanLoss := func(f *builder.Func) builder.Tensor {
		pictures := f.Input("pictures", ir.U8, batch, 3, side, side).Vary(0, "batch")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "batch")
		x := pictures.To(ir.F32).Div(255).Sub(0.5)
		x = nn.MaxPool2d(conv1.Apply(x).ReLU(), 2)
		x = nn.MaxPool2d(conv2.Apply(x).ReLU(), 2)
		return loss.CrossEntropy(head.Apply(x.Reshape(x.Dim(0), -1)), labels)
	}
	g.TrainFunc("Step", func(f *builder.Func) {
		l := meanLoss(f)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Score", func(f *builder.Func) { f.Output("loss", meanLoss(f)) })
}
