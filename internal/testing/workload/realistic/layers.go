package realistic

import (
	"strconv"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

var (
	relu     nn.Layer = nn.Func(builder.Tensor.ReLU)
	identity nn.Layer = nn.Func(func(x builder.Tensor) builder.Tensor { return x })
)

// nth is the scope of a ModuleList's element.
func nth(g *builder.Graph, list string, i int) *builder.Graph {
	return g.Scope(list).Scope(strconv.Itoa(i))
}

// train declares the function "Step", which lowers a loss and returns it.
func train(g *builder.Graph, opt *optim.Optimizer, lossOf func(*builder.Func) builder.Tensor) {
	g.TrainFunc("Step", func(f *builder.Func) {
		l := lossOf(f)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}
