package dist

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// Bernoulli is the distribution of one trial, whose outcome is 0 or 1 in the parameter's type.
type Bernoulli struct{ p, logP, logNotP tensor }

// NewBernoulli returns the distribution that gives 1 with the probability p.
func NewBernoulli(p builder.Value) Bernoulli {
	const name = "NewBernoulli"
	checked := parameters(name, parameter{"probability", p, unit})[0]

	// The logarithms are of p itself, so that the compiler sees a Sigmoid that made it, and does not let that
	// saturate. They must read the checked value too: outside a function, an expression that nothing reads is not computed.
	logarithm := func(log func(tensor) tensor) tensor {
		return op(name, func() tensor { return builder.Where(checked.IsNaN(), checked, log(builder.TensorOf(p))) }, checked)
	}
	return Bernoulli{checked, logarithm(tensor.Log), logarithm(func(p tensor) tensor { return p.Neg().Log1p() })}
}

// NewBernoulliLogits returns the distribution that gives 1 with the probability logits.Sigmoid(). A logit may be infinite.
func NewBernoulliLogits(logits builder.Value) Bernoulli {
	const name = "NewBernoulliLogits"
	z := parameters(name, parameter{"logit", logits, number})[0].Expect(name, builder.Logits())
	return Bernoulli{
		p:       op(name, z.Sigmoid, z),
		logP:    op(name, z.LogSigmoid, z),
		logNotP: op(name, func() tensor { return z.Neg().LogSigmoid() }, z),
	}
}

// Sample draws outcomes.
func (d Bernoulli) Sample(dims ...int) builder.Tensor {
	return wideOp("Bernoulli.Sample", func() tensor {
		p := repeated(wide(d.p), dims) // an F32's uniform numbers are too coarse for a rare outcome
		return p.RandLike().Lt(p)
	}, d.p)
}

// LogProb returns the log-probability of x, which may also be bools or integers. For an x between
// 0 and 1, such as a grey pixel, it is the negative of the binary cross-entropy.
func (d Bernoulli) LogProb(x builder.Value) builder.Tensor {
	const name = "Bernoulli.LogProb"
	return op(name, func() tensor {
		x := unit.check(name, "each outcome", counts(x, d.p))
		return weighted(x, d.logP).Add(weighted(x.Neg().Add(1), d.logNotP))
	}, d.p, x)
}

// Entropy returns the entropy.
func (d Bernoulli) Entropy() builder.Tensor {
	return op("Bernoulli.Entropy", func() tensor { return surprise(d.logP).Add(surprise(d.logNotP)) }, d.p)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Bernoulli) KL(q Bernoulli) builder.Tensor {
	return op("Bernoulli.KL", func() tensor {
		return divergence(d.logP, q.logP).Add(divergence(d.logNotP, q.logNotP))
	}, d.p, q.p)
}

// Mean returns the probability of 1.
func (d Bernoulli) Mean() builder.Tensor { return d.p }

// Variance returns the variance.
func (d Bernoulli) Variance() builder.Tensor { return d.p.Mul(d.logNotP.Exp()) }

// Categorical is a distribution over the classes that lie along the last axis. An outcome is an I64 index.
type Categorical struct{ logP tensor }

// NewCategorical returns the distribution with the probabilities p [..., classes], which it divides by their sum.
func NewCategorical(p builder.Value) Categorical {
	const name = "NewCategorical"
	weights := vectors(name, parameters(name, parameter{"probability", p, nonNegative})[0])
	return Categorical{op(name, func() tensor {
		total := positive.check(name, "the sum of the probabilities", weights.Sum(-1))
		// The Where keeps a class that has no chance from getting a gradient of 0/0.
		return builder.Where(weights.Gt(0), weights.Log(), math.Inf(-1)).Sub(total.Log().Unsqueeze(-1))
	}, weights)}
}

// NewCategoricalLogits returns the distribution with the probabilities logits.Softmax(-1). A logit of -Inf rules its class out.
func NewCategoricalLogits(logits builder.Value) Categorical {
	const name = "NewCategoricalLogits"
	z := vectors(name, parameters(name, parameter{"logit", logits, number})[0])
	return Categorical{op(name, func() tensor {
		z := z.Expect(name, builder.Logits(), builder.Satisfies("the greatest logit must be finite", func(z tensor) tensor {
			return z.Amax(-1).IsFinite().Unsqueeze(-1).Expand(z.Shape()...)
		}))
		return z.LogSoftmax(-1)
	}, z)}
}

// Sample draws classes. The result lacks the axis of the classes.
func (d Categorical) Sample(dims ...int) builder.Tensor {
	return op("Categorical.Sample", func() tensor { return repeated(d.logP, dims).Categorical(-1) }, d.logP)
}

// LogProb returns the log-probability of each class in the integers x.
func (d Categorical) LogProb(x builder.Value) builder.Tensor {
	const name = "Categorical.LogProb"
	return op(name, func() tensor {
		x, batch := builder.TensorOf(x), d.logP.Shape()[:d.logP.Rank()-1]
		switch {
		case !x.DType().IsInt():
			return x.Graph().Errorf("%s: a class must be an integer, not %v", name, x)
		case len(batch) == 0:
			return d.logP.IndexSelect(0, x)
		}
		x = x.To(ir.I64).Add(x.Graph().Const(0, batch...)) // which broadcasts
		return d.logP.Expand(append(x.Shape(), -1)...).Gather(-1, x.Unsqueeze(-1)).Squeeze(-1)
	}, d.logP, x)
}

// Entropy returns the entropy.
func (d Categorical) Entropy() builder.Tensor {
	return op("Categorical.Entropy", func() tensor { return surprise(d.logP).Sum(-1) }, d.logP)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Categorical) KL(q Categorical) builder.Tensor {
	const name = "Categorical.KL"
	return op(name, func() tensor { return divergence(d.logP, outcomes(name, q.logP, d.logP)).Sum(-1) }, d.logP, q.logP)
}

// Probs returns the probability of each class.
func (d Categorical) Probs() builder.Tensor { return d.logP.Exp() }
