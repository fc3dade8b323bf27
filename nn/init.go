package nn

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn/functional"
)

// The initialisers take a weight's fans: how many inputs feed one output, and
// how many outputs one input feeds. For a convolution, both include the kernel.

// XavierUniform keeps the variance of activations and gradients about level.
func XavierUniform(fanIn, fanOut int) builder.Init { return uniform(2 / float64(fanIn+fanOut)) }

// XavierNormal is [XavierUniform] with a normal distribution.
func XavierNormal(fanIn, fanOut int) builder.Init { return normal(2 / float64(fanIn+fanOut)) }

// KaimingUniform keeps the variance level through layers with ReLU.
func KaimingUniform(fan int) builder.Init { return uniform(2 / float64(fan)) }

// KaimingNormal is [KaimingUniform] with a normal distribution.
func KaimingNormal(fan int) builder.Init { return normal(2 / float64(fan)) }

// LeCunNormal keeps the variance level through linear layers and SELU.
func LeCunNormal(fanIn int) builder.Init { return normal(1 / float64(fanIn)) }

func normal(variance float64) builder.Init { return builder.Normal(math.Sqrt(variance)) }

func uniform(variance float64) builder.Init {
	bound := math.Sqrt(3 * variance)
	return builder.Uniform(-bound, bound)
}

// defaultInit is PyTorch's choice for most layers: within 1/sqrt(fanIn) of zero.
func defaultInit(fanIn int) builder.Init { return uniform(1 / float64(3*max(fanIn, 1))) }

// weight declares a layer's weight, unless it is tied.
func (c config) weight(g *builder.Graph, init builder.Init, dims ...int) *builder.Variable {
	if c.tied != nil {
		if !slices.Equal(c.tied.Shape(), dims) {
			g.Errorf("the tied weight is %v, but this layer needs the shape %v", c.tied.Tensor, dims)
		}
		return c.tied
	}
	return g.Param("weight", *cmp.Or(c.weightInit, &init), dims...)
}

// matrix is like weight, for one that follows the scope's precision.
func (c config) matrix(g *builder.Graph, init builder.Init, outputs, inputs int) *builder.Variable {
	switch {
	case c.tied == nil:
		return functional.Weight(g, "weight", *cmp.Or(c.weightInit, &init), outputs, inputs, c.transposed)
	case c.transposed:
		return c.weight(g, init, inputs, outputs)
	}
	return c.weight(g, init, outputs, inputs)
}

// bias declares a layer's bias, or returns nil if it has none.
func (c config) bias(g *builder.Graph, init builder.Init, dims ...int) *builder.Variable {
	if c.noBias {
		return nil
	}
	if c.biasInit != nil {
		init = *c.biasInit
	}
	return g.Param("bias", init, dims...)
}

// addBias adds a bias, which may be nil, along the last axes of x.
func addBias(x builder.Tensor, bias *builder.Variable) builder.Tensor {
	if bias == nil {
		return x
	}
	return x.Add(bias)
}
