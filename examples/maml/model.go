package main

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	tasks    = 8 // in a step
	ways     = 3 // classes in a task
	side     = 8 // of a picture
	channels = 8

	innerSteps = 2
	innerRate  = 0.2
)

// Model declares the network, a step of meta-training, and the accuracy after adapting.
func Model(g *builder.Graph) {
	l := newLearner(g.Scope("net"))
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.01))

	g.TrainFunc("Step", func(f *builder.Func) {
		outer := l.eachTask(f, l.loss)
		opt.Step(outer.Backward())
		f.Output("loss", outer)
	})
	g.Func("Evaluate", func(f *builder.Func) { f.Output("accuracy", l.eachTask(f, l.accuracy)) })
}

// A learner is a network that adapts to each task. Its methods take one picture of each class, in order.
type learner struct {
	scope *builder.Graph
	net   nn.Layer
}

func newLearner(g *builder.Graph) learner {
	pool := nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x, 2) })
	return learner{g, nn.Sequential{
		nn.NewConv2d(g.Scope("0"), 1, channels, 3, nn.Padding(1), nn.NoBias()),
		nn.NewBatchNorm(g.Scope("1"), channels, nn.NoRunningStats()), // each task has statistics of its own
		nn.Func(builder.Tensor.ReLU),
		pool,
		nn.NewConv2d(g.Scope("4"), channels, channels, 3, nn.Padding(1), nn.NoBias()),
		nn.NewBatchNorm(g.Scope("5"), channels, nn.NoRunningStats()),
		nn.Func(builder.Tensor.ReLU),
		pool,
		nn.Func(func(x builder.Tensor) builder.Tensor { return x.Flatten(1) }),
		nn.NewLinear(g.Scope("9"), channels*side/4*side/4, ways),
	}}
}

// eachTask takes a batch of tasks as f's inputs. It adapts to each task's support
// pictures, and returns the mean of what measure then makes of its queries.
func (l learner) eachTask(f *builder.Func, measure func(weights []builder.Tensor, pictures builder.Tensor) builder.Tensor) builder.Tensor {
	support := f.Input("support", l.scope.DType(), tasks, ways, 1, side, side).Vary(0, "tasks")
	query := f.Input("query", l.scope.DType(), tasks, ways, 1, side, side).Vary(0, "tasks")
	return builder.Vmap(func(task []builder.Tensor) builder.Tensor {
		return measure(l.adapt(task[0]), task[1])
	}, []builder.Tensor{support, query}).Mean()
}

// adapt returns the weights after the inner steps. They are ordinary tensors, so gradients pass through them.
func (l learner) adapt(pictures builder.Tensor) (weights []builder.Tensor) {
	for _, p := range l.scope.Params() {
		weights = append(weights, p.Tensor)
	}
	for range innerSteps {
		for i, slope := range builder.Grad(l.loss(weights, pictures), weights...) {
			weights[i] = weights[i].Sub(slope.Mul(innerRate))
		}
	}
	return weights
}

func (l learner) logits(weights []builder.Tensor, pictures builder.Tensor) builder.Tensor {
	named := l.scope.ByName(l.scope.Params(), weights)
	return builder.FunctionalCall(l.scope, named, func() builder.Tensor { return l.net.Apply(pictures) })
}

func (l learner) loss(weights []builder.Tensor, pictures builder.Tensor) builder.Tensor {
	return loss.CrossEntropy(l.logits(weights, pictures), l.scope.Arange(ir.I64, ways))
}

func (l learner) accuracy(weights []builder.Tensor, pictures builder.Tensor) builder.Tensor {
	return l.logits(weights, pictures).ArgMax(1).Eq(l.scope.Arange(ir.I64, ways)).To(ir.F32).Mean()
}
