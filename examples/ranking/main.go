// Ranking learns a metric from the pairs that a mask picks out of a distance matrix.
// With -broken it calls Backward twice on one loss.
package main

import (
	"math/rand/v2"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/tutorial"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	batch, width, classes = 32, 5, 3

	cutoff   = 2    // pairs that are further apart are left out
	boundary = 1.25 // pairs of one class belong below it, and all others above
	margin   = 0.5
)

func main() { tutorial.Main(Model, Broken, train) }

// Model is the correct form, and Broken the faulty one.
func Model(g *builder.Graph)  { model(g, false) }
func Broken(g *builder.Graph) { model(g, true) }

func model(g *builder.Graph, broken bool) {
	net := newNetwork(g)
	opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1), optim.Momentum(0.9))

	g.TrainFunc("Step", func(f *builder.Func) {
		x := f.Input("x", ir.F32, batch, width).Vary(0, "batch")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "batch")
		distances, sides := pick(net.Apply(x), labels)
		l := rank(distances, sides)

		grads := l.Backward()
		opt.Step(grads)
		if broken {
			grads = l.Backward() // once more, for the report below
		}
		_, norm := optim.ClipGradNorm(grads, g.Params(), 1)
		f.Output("loss", l)
		f.Output("count", distances.Len().To(ir.F32))
		f.Output("gradient_norm", norm)
	})
}

func newNetwork(g *builder.Graph) nn.Layer {
	return nn.Sequential{
		nn.NewLinear(g.Scope("fc1"), width, 7), nn.Func(builder.Tensor.Tanh),
		nn.NewLinear(g.Scope("fc2"), 7, 3, nn.NoBias()), // a bias would move all points alike
	}
}

// pick returns the distances of the near pairs of points, and the side of the
// boundary on which each belongs: -1 below it, or +1 above.
func pick(points, labels builder.Tensor) (distances, sides builder.Tensor) {
	all := nn.Cdist(points, points).TriuVector(1)
	alike := labels.Unsqueeze(1).Eq(labels.Unsqueeze(0)).TriuVector(1)
	near := all.Gt(0).And(all.Lt(cutoff))
	// How many are picked differs at each step. The selections have room for all,
	// share one length, and pass the gradient back to the places that they came from.
	return all.Select(near), builder.Where(alike, -1, all.FullLike(1)).Select(near)
}

func rank(distances, sides builder.Tensor) builder.Tensor {
	return loss.MarginRanking(distances, distances.FullLike(boundary), sides, loss.Margin(margin))
}

func train(prog *gradc.Program, random *rand.Rand) error {
	x, labels := make([]float32, batch*width), make([]int64, batch)
	return tutorial.Loop(200, func(_ int, l *float32) error {
		for i := range labels {
			labels[i] = random.Int64N(classes)
			tutorial.Cluster(x[i*width:][:width], int(labels[i]), random)
		}
		return prog.Func("Step").Call(x, labels, l, nil, nil)
	})
}
