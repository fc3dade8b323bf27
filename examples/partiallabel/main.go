// Partiallabel learns classes from sets of candidate labels, with three losses, class
// prototypes and a moving average. With -broken the average keeps its history across steps.
package main

import (
	"math/rand/v2"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/examples/internal/tutorial"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	batch, width, hidden, embedded, classes = 32, 6, 9, 5, 4

	temperature     = 0.5
	blend           = 0.6 // the classifier's share of the soft targets; the prototypes have the rest
	prototypeDecay  = 0.8
	transitionDecay = 0.7
	floor           = 1e-3 // keeps the logarithm of a label that is no candidate finite
)

func main() { tutorial.Main(Model, Broken, train) }

// Model is the correct form, and Broken the faulty one.
func Model(g *builder.Graph)  { model(g, false) }
func Broken(g *builder.Graph) { model(g, true) }

func model(g *builder.Graph, broken bool) {
	m := newLearner(g)
	// How likely each label is to be a candidate, for each class.
	transition := g.State("transition", builder.Fill(1.0/classes), classes, classes)

	m.declareStep(g, func(estimate builder.Tensor) builder.Tensor {
		average := estimate.Lerp(transition, transitionDecay)
		if broken {
			transition.Assign(average)
		} else {
			// The gradient reaches this step's estimate, and stops at the average of earlier ones.
			transition.Carry(average)
		}
		return transition.Tensor
	})
}

type learner struct {
	trunk, project, classify, confuse *nn.Linear
	prototypes                        *builder.Variable
	opt                               *optim.Optimizer
}

func newLearner(g *builder.Graph) *learner {
	m := &learner{
		trunk:      nn.NewLinear(g.Scope("trunk"), width, hidden),
		project:    nn.NewLinear(g.Scope("project"), hidden, embedded),
		classify:   nn.NewLinear(g.Scope("classify"), hidden, classes),
		confuse:    nn.NewLinear(g.Scope("confuse"), classes, classes*classes),
		prototypes: g.State("prototypes", builder.Normal(0.4), classes, embedded),
	}
	m.opt = optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1), optim.Momentum(0.9))
	return m
}

// declareStep declares the training step. average takes the step's estimate of the
// transition matrix, and returns the matrix for the loss.
func (m *learner) declareStep(g *builder.Graph, average func(estimate builder.Tensor) builder.Tensor) {
	g.TrainFunc("Step", func(f *builder.Func) {
		x := f.Input("x", ir.F32, batch, width).Vary(0, "batch")
		candidates := f.Input("candidates", ir.F32, batch, classes).Vary(0, "batch") // 1 or 0

		// Two opinions of each sample's class: the classifier's, and the nearest prototype's.
		h := m.trunk.Apply(x).Tanh()
		z := nn.Normalize(m.project.Apply(h), 1)
		logPredicted := m.classify.Apply(h).LogSoftmax(1)
		logNear := z.Linear(m.prototypes).Div(temperature).LogSoftmax(1)
		predicted := logPredicted.Exp()

		// The classifier learns from both, among the candidates, and the two learn to agree.
		soft := nn.Normalize(candidates.Mul(logNear.Exp().Lerp(predicted, blend)), 1, nn.P(1)).Detach()
		classification := soft.Mul(logPredicted).Sum(1).Mean().Neg()
		mutual := predicted.Mul(logNear).Sum(1).Mean().Neg()

		// The candidates that a prediction implies should be those that were given.
		transition := average(m.confuse.Apply(candidates).Mean(0).Reshape(classes, classes).Softmax(1))
		implied, given := predicted.MatMul(transition), nn.Normalize(candidates.Add(floor), 1, nn.P(1))
		// A target that learns is usually a mistake. In the second half it is meant.
		consistency := loss.KLDiv(implied.Log(), given).Add(loss.KLDiv(given.Log(), implied.Allow(diag.TargetLeak)))

		l := classification.Add(mutual.Mul(0.5)).Add(consistency.Mul(0.25))
		m.opt.Step(l.Backward())
		m.movePrototypes(z.Detach(), predicted.Mul(candidates).ArgMax(1))

		f.Output("loss", l)
		f.Output("classification", classification)
		f.Output("mutual", mutual)
		f.Output("consistency", consistency)
	})
}

// movePrototypes turns each prototype towards the mean of the points that its class owns.
func (m *learner) movePrototypes(points, owners builder.Tensor) {
	owned := owners.OneHot(classes).To(ir.F32).T()
	centers := owned.MatMul(points).Div(owned.Sum(1).ClampMin(1).Unsqueeze(1))
	m.prototypes.Assign(nn.Normalize(centers.Lerp(m.prototypes, prototypeDecay), 1))
}

// train hides each sample's class among wrong candidates.
func train(prog *gradc.Program, random *rand.Rand) error {
	x, candidates := make([]float32, batch*width), make([]float32, batch*classes)
	return tutorial.Loop(200, func(_ int, l *float32) error {
		clear(candidates)
		for i := range batch {
			class := random.IntN(classes)
			tutorial.Cluster(x[i*width:][:width], class, random)
			candidates[i*classes+class], candidates[i*classes+random.IntN(classes)] = 1, 1
		}
		return prog.Func("Step").Call(x, candidates, l, nil, nil, nil)
	})
}
