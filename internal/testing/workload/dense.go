package workload

import (
	"strconv"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// perceptron returns linear layers of the given widths, with an activation between them.
func (t *tensors) perceptron(activation nn.Func, widths ...int) layer {
	var layers []layer
	for i := range widths[1:] {
		layers = append(layers, t.linear(widths[i], widths[i+1]))
	}
	return func(g *builder.Graph) nn.Layer {
		var net nn.Sequential
		for i, declare := range layers {
			net = append(net, declare(g.Scope("fc"+strconv.Itoa(i+1))), activation)
		}
		return net[:len(net)-1]
	}
}

// train declares the function Step, which updates the parameters by the loss that body returns.
func (t *tensors) train(g *builder.Graph, opt *optim.Optimizer, body func(f *builder.Func) builder.Tensor) {
	g.TrainFunc("Step", func(f *builder.Func) {
		l := body(f)
		grads := l.Backward()
		if t.parallel {
			grads = grads.MeanOverRanks(g.Params(), 1) // every rank has a whole batch
		}
		opt.Step(grads)
		f.Output("loss", l)
	})
}

func adam(g *builder.Graph, rate float64) *optim.Optimizer {
	return optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(rate))
}

func tiny(t *tensors, _ Resize) Workload {
	declare := t.perceptron(builder.Tensor.Tanh, 16, 32, 32, 1)
	return Workload{Round: 200, Batch: []any{t.uniform(1, 32*16), t.uniform(1, 32)}, Model: func(g *builder.Graph) {
		net := declare(g)
		t.train(g, adam(g, 0.01), func(f *builder.Func) builder.Tensor {
			return loss.MSE(net.Apply(f.Input("x", ir.F32, 32, 16)), f.Input("y", ir.F32, 32, 1))
		})
	}}
}

func mlp(t *tensors, resize Resize) Workload {
	batch, in := resize(128), resize(784)
	declare := t.perceptron(builder.Tensor.ReLU, in, resize(512), resize(256), 10)
	return Workload{Round: 30, Batch: []any{t.uniform(1, batch*in), t.integers(10, batch)}, Model: func(g *builder.Graph) {
		net := declare(g)
		t.train(g, adam(g, 0.001), func(f *builder.Func) builder.Tensor {
			return loss.CrossEntropy(net.Apply(f.Input("x", ir.F32, batch, in)), f.Input("y", ir.I64, batch))
		})
	}}
}

func infer1(t *tensors, _ Resize) Workload {
	declare := t.perceptron(builder.Tensor.ReLU, 784, 512, 256, 10)
	return Workload{
		Round: 1000, Batch: []any{t.uniform(1, 784)},
		Model: func(g *builder.Graph) {
			net := declare(g)
			g.Func("Step", func(f *builder.Func) { f.Output("p", net.Apply(f.Input("x", ir.F32, 1, 784)).Softmax(-1)) })
		},
		Score: func(_ int, p []float32) (sum float64) {
			for k, v := range p {
				sum += float64(k+1) * float64(v)
			}
			return sum
		},
	}
}

func gemm(t *tensors, _ Resize) Workload {
	const n = 1024
	return Workload{
		Round: 5, Batch: []any{t.uniform(1, n*n), t.uniform(1, n*n)},
		Model: func(g *builder.Graph) {
			g.Func("Step", func(f *builder.Func) { f.Output("c", f.Input("a", ir.F32, n, n).MatMul(f.Input("b", ir.F32, n, n))) })
		},
		Score: func(_ int, c []float32) (sum float64) {
			for i, v := range c {
				sum += float64(i/n+1) * float64(v) * float64(v)
			}
			return sum / (n * n)
		},
	}
}

func cosine(t *tensors, _ Resize) Workload {
	const rows, width, pairs = 10000, 64, 512
	table := builder.Data(t.uniform(0.1, rows*width))
	batch := []any{t.integers(rows, pairs), t.integers(rows, pairs), t.integers(2, pairs)}
	return Workload{Round: 100, Batch: batch, Model: func(g *builder.Graph) {
		embed := nn.NewEmbedding(g.Scope("embed"), rows, width, nn.WeightInit(table))
		t.train(g, optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(1)), func(f *builder.Func) builder.Tensor {
			u, v := embed.Apply(f.Input("a", ir.I64, pairs)), embed.Apply(f.Input("b", ir.I64, pairs))
			return loss.CosineEmbedding(u, v, f.Input("same", ir.I64, pairs).To(ir.F32).Mul(2).Sub(1))
		})
	}}
}

func partial(t *tensors, _ Resize) Workload {
	const batch, classes = 256, 10
	relu := builder.Tensor.ReLU
	declareG, declareH := t.perceptron(relu, 64, 256, 128), t.perceptron(relu, 128, 128, 64)
	declareF, declareT := t.perceptron(relu, 128, 64, classes), t.perceptron(relu, classes, 64, classes*classes)
	firstPrototypes := builder.Data(t.uniform(0.2, classes*64))
	x, labels, extra := t.uniform(1, batch*64), t.integers(classes, batch), t.integers(10, batch*classes)
	candidates := make([]float32, batch*classes)
	for i := range candidates {
		if labels[i/classes] == int64(i%classes) || extra[i] < 3 {
			candidates[i] = 1
		}
	}

	unit := func(a builder.Tensor) builder.Tensor {
		return a.Div(a.Square().Sum(-1).Add(1e-12).Sqrt().Unsqueeze(-1))
	}
	share := func(a builder.Tensor) builder.Tensor { return a.Div(a.Sum(-1).Unsqueeze(-1)) }
	return Workload{Round: 50, Batch: []any{x, candidates}, Model: func(g *builder.Graph) {
		trunk, project := declareG(g.Scope("trunk")), declareH(g.Scope("project"))
		classify, confuse := declareF(g.Scope("classify")), declareT(g.Scope("confuse"))
		prototypes, transition := g.State("prototypes", firstPrototypes, classes, 64), g.State("transition", builder.Fill(0.1), classes, classes)
		t.train(g, adam(g, 0.003), func(f *builder.Func) builder.Tensor {
			x, y := f.Input("x", ir.F32, batch, 64), f.Input("y", ir.F32, batch, classes)
			v := trunk.Apply(x).ReLU()
			z, pred := unit(project.Apply(v)), classify.Apply(v).Softmax(-1)
			near := z.MatMul(prototypes.T()).Div(0.5).Softmax(-1)
			soft := share(y.Mul(pred.Mul(0.5).Add(near.Mul(0.5)))).Detach()
			r := transition.Mul(0.9).Add(confuse.Apply(y).Reshape(batch, classes, classes).Softmax(-1).Mean(0).Mul(0.1))
			given, implied := share(y), pred.MatMul(r)

			class, mutual := soft.Mul(pred.Log()).Sum().Div(-batch), pred.Mul(near.Log()).Sum().Div(-batch)
			consistency := given.Sub(implied).Mul(given.Add(1e-10).Log().Sub(implied.Add(1e-10).Log())).Sum().Div(batch)
			transition.Assign(r.Detach())
			prototypes.Assign(unit(prototypes.Mul(0.9).Add(unit(soft.T().MatMul(z)).Mul(0.1))).Detach())
			return class.Add(mutual.Mul(0.5)).Add(consistency.Mul(0.1))
		})
	}}
}
