package realistic

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// gnn classifies nodes, with layers like GraphSAGE's and a weight on each edge.
func gnn(g *builder.Graph) {
	const nodes, edges, width = 20_000, 200_000, 64
	encode := nn.NewLinear(g.Scope("encode"), width, width)
	var own, neighbours []nn.Layer
	for i := range 2 {
		own = append(own, nn.NewLinear(nth(g, "own", i), width, width))
		neighbours = append(neighbours, nn.NewLinear(nth(g, "neighbours", i), width, width, nn.NoBias()))
	}
	head := nn.NewLinear(g.Scope("head"), width, 16)

	train(g, optim.NewAdam(g.Scope("opt"), g.Params(), optim.LR(0.01)), func(f *builder.Func) builder.Tensor {
		h := encode.Apply(f.Input("x", ir.F32, nodes, width)).ReLU()
		src, dst, weight := f.Input("src", ir.I64, edges), f.Input("dst", ir.I64, edges), f.Input("weight", ir.F32, edges, 1)
		for i := range own {
			sum := h.FullLike(0).IndexAdd(0, dst, h.IndexSelect(0, src).Mul(weight))
			h = own[i].Apply(h).Add(neighbours[i].Apply(sum)).ReLU()
		}
		return loss.CrossEntropy(head.Apply(h), f.Input("y", ir.I64, nodes))
	})
}
