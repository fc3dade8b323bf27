package loss

import "github.com/gradc/gradc/builder"

// BCEWithLogits is the cross-entropy between sigmoid(logits) and targets from 0
// to 1. It takes [Weight] and [PosWeight].
func BCEWithLogits(logits, y builder.Value, opts ...Option) builder.Tensor {
	return define("BCEWithLogits", "Weight", "PosWeight").elementwise(logits, y, opts, call.logistic)
}

func (c call) logistic(z, y builder.Tensor) builder.Tensor {
	z, y = z.Expect(c.name, builder.Logits()), y.Expect(c.name, builder.Within("target", 0, 1))
	logP := z.LogSigmoid()
	if c.posWeight != nil {
		logP = logP.Mul(builder.TensorOf(c.posWeight).Expand(z.Shape()...).Sub(1).Mul(y).Add(1))
	}
	return y.Neg().Add(1).Mul(z).Sub(logP)
}

// BCE is the cross-entropy between the probabilities p and targets from 0 to 1.
// As in PyTorch, a p of exactly 0 or 1 has a finite loss and gradient. It takes [Weight].
func BCE(p, y builder.Value, opts ...Option) builder.Tensor {
	return define("BCE", "Weight").elementwise(p, y, opts, func(c call, p, y builder.Tensor) builder.Tensor {
		// The logarithms read p itself, so that those of a sigmoid can be made stable.
		p.Expect(c.name, builder.Within("probability", 0, 1))
		y = y.Expect(c.name, builder.Within("target", 0, 1))
		logP, logQ := p.Log(), p.Neg().Log1p()
		entropy := func(logP, logQ builder.Tensor) builder.Tensor { return y.Sub(1).Mul(logQ).Sub(y.Mul(logP)) }

		const floor, slope = -100, 1e12
		fixed := p.Detach()
		atEdge := entropy(logP.Detach().ClampMin(floor), logQ.Detach().ClampMin(floor)).
			Add(p.Sub(fixed).Mul(fixed.Sub(y.Detach()).Mul(slope)))
		return builder.Where(logP.IsInf().Or(logQ.IsInf()), atEdge, entropy(logP, logQ))
	})
}

// SoftMargin is the logistic loss for labels of -1 and +1.
func SoftMargin(logits, y builder.Value, opts ...Option) builder.Tensor {
	return define("SoftMargin").elementwise(logits, y, opts, func(c call, z, y builder.Tensor) builder.Tensor {
		return z.Expect(c.name, builder.Logits()).Mul(c.signs(y, z)).LogSigmoid().Neg()
	})
}

// signs returns labels of -1 and +1 in the type of x. They may be integers.
func (c call) signs(y, x builder.Tensor) builder.Tensor {
	if y.DType().IsInt() && x.Valid() {
		y = y.To(x.DType())
	}
	return y.Expect(c.name, builder.Signs())
}

// MultiLabelSoftMargin is [BCEWithLogits], averaged over the classes along the last axis. It takes [Weight].
func MultiLabelSoftMargin(logits, y builder.Value, opts ...Option) builder.Tensor {
	return define("MultiLabelSoftMargin", "Weight").run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		return c.reduce(c.weighted(c.logistic(xs[0], c.target(xs[1], xs[0]))).Mean(-1))
	}, logits, y)
}
