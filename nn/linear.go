package nn

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn/functional"
)

// A Linear layer multiplies the last axis of its input by a matrix, and adds a bias.
type Linear struct {
	Weight *builder.Variable // [out, in]; [in, out] with Transposed
	Bias   *builder.Variable // [out]; nil with NoBias

	transposed bool
	adapter    *adapter // nil without LoRA
	g          *builder.Graph
}

var linearOptions = []string{"NoBias", "WeightInit", "BiasInit", "Tied", "Transposed"}

// NewLinear declares a linear layer. It takes [NoBias], [WeightInit], [BiasInit], [Tied]
// and [Transposed]. In a scope from [WithLoRA], it may declare an adapter too.
// Its weight follows [builder.Graph.WithPrecision].
func NewLinear(g *builder.Graph, in, out int, opts ...Option) *Linear {
	c := config{}.with(g, "NewLinear", opts, linearOptions...)
	l := &Linear{transposed: c.transposed, g: g}
	l.Weight = c.matrix(g, defaultInit(in), out, in)
	l.Bias = c.bias(g, defaultInit(in), out)
	if choose, _ := builder.Setting[chooseLoRA](g); choose != nil {
		l.adapter = newAdapter(g, in, out, choose(l))
	}
	return l
}

// Name returns the full name of the layer's scope.
func (l *Linear) Name() string { return l.g.Name() }

// Apply turns [..., in] into [..., out].
func (l *Linear) Apply(x builder.Value) builder.Tensor {
	return op(l.g, "Linear", x, func(t builder.Tensor) builder.Tensor {
		switch {
		case l.adapter == nil:
			return l.multiply(t, l.Weight)
		case l.adapter.Merged && builder.NarrowOf(l.Weight) == nil:
			return l.multiply(t, l.MergedWeight())
		}
		return l.multiply(t, l.Weight).Add(l.adapter.apply(t))
	})
}

func (l *Linear) multiply(x builder.Tensor, weight builder.Value) builder.Tensor {
	return addBias(functional.Linear(x, weight, l.transposed), l.Bias)
}

// MergedWeight returns the weight with which a layer that has no adapter computes what this one does.
func (l *Linear) MergedWeight() builder.Tensor {
	if l.adapter == nil {
		return l.Weight.Tensor
	}
	return l.Weight.Add(l.adapter.product(l.transposed))
}
