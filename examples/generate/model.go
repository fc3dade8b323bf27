package main

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// Generated code knows only the sizes that it was generated for. In batches of 128,
// MNIST's 60,000 training images end in a batch of 96, and its 10,000 test images in one of 16.
//
//go:generate go tool gradc gen -o digits -size batch=96,16

const batch = 128

// Model reads handwritten digits. Only gradc gen and the tests call it.
func Model(g *builder.Graph) {
	fc1 := nn.NewLinear(g.Scope("fc1"), 28*28, 128)
	fc2 := nn.NewLinear(g.Scope("fc2"), 128, 10)
	logits := func(images builder.Tensor) builder.Tensor {
		hidden := fc1.Apply(images.To(ir.F32).Div(255)).ReLU()
		return fc2.Apply(hidden)
	}
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(2e-3))

	g.TrainFunc("Step", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, 28*28).Vary(0, "batch")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "batch")
		l := loss.CrossEntropy(logits(images), labels)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Predict", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, 28*28).Vary(0, "batch")
		f.Output("classes", logits(images).ArgMax(-1))
	})
}
