package viewer_test

import (
	"strconv"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

func digits(g *builder.Graph) {
	fc1 := nn.NewLinear(g.Scope("fc1"), 784, 256)
	fc2 := nn.NewLinear(g.Scope("fc2"), 256, 10)
	opt := optim.NewAdam(g.Scope("adam"), g.Params())

	g.TrainFunc("Step", func(f *builder.Func) {
		x := f.Input("x", ir.F32, 128, 784)
		y := f.Input("y", ir.I64, 128)
		h := fc1.Apply(x).ReLU()
		logits := fc2.Apply(h)
		fit := loss.CrossEntropy(logits, y)
		sparsity := h.Mean()
		opt.Step(fit.Add(sparsity.Mul(0.01)).Backward())
		logits.ArgMax(-1) // dropped, so it is pruned
		f.Output("loss", fit)
	})
}

func transformer(g *builder.Graph) {
	net := nn.Sequential{nn.NewEmbedding(g.Scope("embed"), 256, 64), nn.NewLSTM(g.Scope("lstm"), 64, 64)}
	for i := range 9 {
		net = append(net, nn.NewTransformerEncoderLayer(g.Scope("blocks").Scope(strconv.Itoa(i)), 64, 4, 256))
	}
	net = append(net, nn.NewLinear(g.Scope("head"), 64, 256))
	opt := optim.NewAdam(g.Scope("adam"), g.Params())

	g.TrainFunc("Step", func(f *builder.Func) {
		tokens, next := f.Input("tokens", ir.I64, 16, 64), f.Input("next", ir.I64, 16, 64)
		opt.Step(loss.CrossEntropy(net.Apply(tokens), next, loss.ClassAxis(-1)).Backward())
	})
}

// unscoped is a long chain with nothing to fold by.
func unscoped(g *builder.Graph) {
	g.Func("Chain", func(f *builder.Func) {
		x := f.Input("x", ir.F32, 8)
		for range 1000 {
			x = x.Sin().Cos()
		}
		f.Output("y", x)
	})
}

const markup = `</script><img src=x onerror="alert(1)"><!--`

// faulty has an error, and names that would be markup if they were not escaped.
func faulty(g *builder.Graph) {
	fc := nn.NewLinear(g.Scope(markup), 4, 4)
	opt := optim.NewSGD(g.Scope("sgd"), g.Params())
	g.TrainFunc(markup, func(f *builder.Func) {
		h := fc.Apply(f.Input(markup, ir.F32, 2, 4)).Detach()
		opt.Step(h.Sum().Backward())
	})
}
