package importer

import (
	"github.com/gradc/gradc/ir"
)

// These are the ops into which onnxruntime's optimizers fuse the standard's. They are taken apart again.
var fusedOps = map[string]op{
	"Gelu":      unary(tensor.GELU),
	"BiasGelu":  one(func(c *call) tensor { return c.in(0).Add(c.in(1)).GELU() }),
	"FastGelu":  one(func(c *call) tensor { return c.plus(c.in(0), 1).GELUTanh() }),
	"QuickGelu": withAlpha(1.702, swish),
	"BiasAdd":   one(func(c *call) tensor { return c.in(0).Add(c.in(1)).Add(c.in(2)) }),
	"BiasSplitGelu": one(func(c *call) tensor {
		halves := c.plus(c.in(0), 1).Unflatten(-1, 2, -1)
		return halves.Index(-2, 0).Mul(halves.Index(-2, 1).GELU())
	}),

	"FusedMatMul": one(fusedMatMul),
	"FusedGemm":   one(fusedGemm),
	"FusedConv": one(func(c *call) tensor {
		return c.activate(c.plus(conv(c), 3), attr[[]float64](c, "activation_params", nil))
	}),

	"SkipLayerNormalization":           many(skipLayerNorm),
	"SkipSimplifiedLayerNormalization": many(skipRMSNorm),
	"EmbedLayerNormalization":          many(func(c *call) []tensor { return embedLayerNormAt(c, 8) }),
}

// fusedEpsilon is the default of these norms.
const fusedEpsilon = 1e-12

func fusedMatMul(c *call) tensor {
	operand := func(i int, name string) tensor {
		x := c.in(i)
		if c.flag("transBatch" + name) {
			x = x.MoveAxis(0, -2)
		}
		if c.flag("trans"+name) && x.Rank() > 1 {
			x = transposeMatrices(x)
		}
		return x
	}
	return scaled(matMul(operand(0, "A"), operand(1, "B")), attr(c, "alpha", 1.0))
}

func fusedGemm(c *call) tensor {
	var params []float64
	for _, name := range []string{"activation_alpha", "activation_beta", "activation_gamma"} {
		if c.given(name) {
			params = append(params, attr(c, name, 0.0))
		}
	}
	return c.activate(gemm(c), params)
}

// activate applies the op that the attribute activation names. params are that op's attributes, in order.
func (c *call) activate(x tensor, params []float64) tensor {
	param := func(i int) float64 {
		if i >= len(params) {
			refuse("its activation lacks a parameter")
		}
		return params[i]
	}
	switch name := attr(c, "activation", ""); name {
	case "":
		return x
	case "Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish":
		return activationOps[name].build(c.with(0, x))[0]
	case "LeakyRelu":
		return x.LeakyReLU(param(0))
	case "Elu":
		return x.ELU(param(0))
	case "ThresholdedRelu":
		return thresholded(x, param(0))
	case "Selu":
		return x.ELU(param(0)).Mul(param(1))
	case "HardSigmoid":
		return hardSigmoid(x, param(0), param(1))
	case "Clip":
		return x.Clamp(param(0), param(1))
	default:
		panic(refusalf("the activation %q is not supported", name))
	}
}

// normalize is a layer norm over the last axis, whose gain is the i-th input and whose bias is the next.
func (c *call) normalize(x tensor, i int) tensor {
	y, _, _ := x.Standardize(attr(c, "epsilon", fusedEpsilon), -1)
	return c.plus(y.Mul(c.in(i)), i+1)
}

// The second and third outputs of these two are for onnxruntime's own training.
func skipLayerNorm(c *call) []tensor {
	sum := c.plus(c.in(0).Add(c.in(1)), 4)
	return []tensor{c.normalize(sum, 2), {}, {}, sum}
}

func skipRMSNorm(c *call) []tensor {
	sum := c.plus(c.in(0).Add(c.in(1)), 3)
	factor := sum.Square().Mean(-1).Add(attr(c, "epsilon", fusedEpsilon)).Rsqrt()
	return []tensor{sum.Mul(factor.Unsqueeze(-1)).Mul(c.in(2)), {}, {}, sum}
}

// embedLayerNormAt is BERT's first layer. positions is the number of the input that may give them.
// The second output counts each sequence's tokens.
func embedLayerNormAt(c *call, positions int) []tensor {
	const tokens, segments, tokenTable, positionTable, segmentTable, gain, mask = 0, 1, 2, 3, 4, 5, 7
	c.ignore("mask_index_type") // it says whether the second output is used
	ids := ranked(c.in(tokens), 2)
	sum := c.in(tokenTable).IndexSelect(0, ids)
	if c.has(positions) {
		sum = sum.Add(c.in(positionTable).IndexSelect(0, c.in(positions)))
	} else {
		sum = sum.Add(c.in(positionTable).Narrow(0, 0, ids.Dim(1)))
	}
	if c.has(segments) || c.has(segmentTable) {
		sum = sum.Add(c.in(segmentTable).IndexSelect(0, c.in(segments)))
	}
	lengths := c.full(ir.I32, 0, ids.Dim(0))
	if c.has(mask) {
		lengths = c.in(mask).Eq(1).Sum(1).To(ir.I32)
	}
	return []tensor{c.normalize(sum, gain), lengths, sum}
}
