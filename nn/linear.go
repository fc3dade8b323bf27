package nn

import "github.com/gradc/gradc/builder"

// A Linear layer multiplies the last axis of its input by a matrix, and adds a bias.
type Linear struct {
	Weight *builder.Variable // [out, in]
	Bias   *builder.Variable // [out]; nil with NoBias
	g      *builder.Graph
}

var linearOptions = []string{"NoBias", "WeightInit", "BiasInit", "Tied"}

// NewLinear declares a linear layer. It takes [NoBias], [WeightInit], [BiasInit] and [Tied].
func NewLinear(g *builder.Graph, in, out int, opts ...Option) *Linear {
	c := config{}.with(g, "NewLinear", opts, linearOptions...)
	return &Linear{c.weight(g, defaultInit(in), out, in), c.bias(g, defaultInit(in), out), g}
}

// Apply turns [..., in] into [..., out].
func (l *Linear) Apply(x builder.Value) builder.Tensor {
	return op(l.g, "Linear", x, func(t builder.Tensor) builder.Tensor {
		return addBias(t.Linear(l.Weight), l.Bias)
	})
}
