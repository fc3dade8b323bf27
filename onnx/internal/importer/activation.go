package importer

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var activationOps = map[string]op{
	"Relu":      unary(tensor.ReLU),
	"Sigmoid":   unary(tensor.Sigmoid),
	"Tanh":      unary(tensor.Tanh),
	"Softplus":  unary(tensor.Softplus),
	"Softsign":  unary(tensor.Softsign),
	"Mish":      unary(tensor.Mish),
	"HardSwish": unary(tensor.Hardswish),

	"LeakyRelu":       withAlpha(0.01, tensor.LeakyReLU),
	"Elu":             withAlpha(1, tensor.ELU),
	"Celu":            withAlpha(1, tensor.CELU),
	"ThresholdedRelu": withAlpha(1, thresholded),
	"Swish":           withAlpha(1, swish),

	"HardSigmoid": one(func(c *call) tensor { return hardSigmoid(c.in(0), attr(c, "alpha", 0.2), attr(c, "beta", 0.5)) }),
	"Selu": one(func(c *call) tensor {
		return c.in(0).ELU(attr(c, "alpha", 1.6732632423543772)).Mul(attr(c, "gamma", 1.0507009873554805))
	}),
	"PRelu": one(func(c *call) tensor {
		x := c.in(0)
		return builder.Where(x.Gt(0), x, x.Mul(c.in(1).Expand(x.Shape()...)))
	}),
	"Gelu":   one(gelu),
	"GeGLU":  one(func(c *call) tensor { return gelu(c).Mul(c.in(1)) }),
	"SwiGLU": one(func(c *call) tensor { return swish(c.in(0), attr(c, "alpha", 1.0)).Mul(c.in(1)) }),
	"Shrink": one(shrink),

	"Softmax":    overAxis(tensor.Softmax),
	"LogSoftmax": overAxis(tensor.LogSoftmax),
	"Hardmax":    overAxis(hardmax),
}

func withAlpha(absent float64, f func(x tensor, alpha float64) tensor) op {
	return one(func(c *call) tensor { return f(c.in(0), attr(c, "alpha", absent)) })
}

func swish(x tensor, alpha float64) tensor { return x.Mul(scaled(x, alpha).Sigmoid()) }

func thresholded(x tensor, alpha float64) tensor { return builder.Where(x.Gt(alpha), x, 0) }

func hardSigmoid(x tensor, alpha, beta float64) tensor { return x.Mul(alpha).Add(beta).Hardtanh(0, 1) }

func gelu(c *call) tensor {
	if c.choice("approximate", "none", "tanh") == "tanh" {
		return c.in(0).GELUTanh()
	}
	return c.in(0).GELU()
}

func shrink(c *call) tensor {
	bias, limit := attr(c, "bias", 0.0), attr(c, "lambd", 0.5)
	return inFloats(c.in(0), func(x tensor) tensor {
		return builder.Where(x.Lt(-limit), x.Add(bias), builder.Where(x.Gt(limit), x.Sub(bias), 0))
	})
}

// overAxis is an op along one axis. Before opset 13, the axes after it counted as part of it.
func overAxis(f func(x tensor, axis int) tensor) op {
	return one(func(c *call) tensor {
		x := c.in(0)
		if c.since(13) {
			return f(x, c.axis(x, -1))
		}
		axis := c.axis(x, 1)
		return f(x.Flatten(axis), axis).Reshape(x.Shape()...)
	})
}

func hardmax(x tensor, axis int) tensor {
	if x.Dim(axis) == 0 {
		return x
	}
	places := along(x.Graph().Arange(ir.I64, x.Dim(axis)), axis, x.Rank())
	return places.Eq(x.ArgMax(axis).Unsqueeze(axis)).To(x.DType())
}
