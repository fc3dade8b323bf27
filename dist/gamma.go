package dist

import "github.com/gradc/gradc/builder"

// Gamma is the gamma distribution.
type Gamma struct{ concentration, rate tensor }

// NewGamma returns the gamma distribution whose mean is concentration/rate.
func NewGamma(concentration builder.Value, rate builder.Operand) Gamma {
	p := parameters("NewGamma", parameter{"concentration", concentration, positive}, parameter{"rate", rate, positive})
	return Gamma{p[0], p[1]}
}

// RSample draws outcomes that pass gradients to the parameters. At a small concentration
// many are too small for their type, and become its least normal number, as in PyTorch.
func (d Gamma) RSample(dims ...int) builder.Tensor {
	return wideOp("Gamma.RSample", func() tensor {
		log := logGammaSample(repeated(wide(d.concentration), dims)).Sub(wide(d.rate).Log())
		return log.Exp().ClampMin(limitsOf(d.rate).leastNormal)
	}, d.concentration, d.rate)
}

// Sample draws outcomes that pass no gradient.
func (d Gamma) Sample(dims ...int) builder.Tensor {
	return detached("Gamma.Sample", d.RSample, dims, d.concentration)
}

// LogProb returns the log-density at x.
func (d Gamma) LogProb(x builder.Value) builder.Tensor {
	const name = "Gamma.LogProb"
	return wideOp(name, func() tensor {
		a, rate := wide(d.concentration), wide(d.rate)
		x := wide(nonNegative.check(name, "each outcome", builder.TensorOf(x)))
		return weighted(a.Sub(1), x.Log()).Sub(rate.Mul(x)).Add(a.Mul(rate.Log()).Sub(a.Lgamma()))
	}, d.concentration, d.rate, x)
}

// Entropy returns the entropy.
func (d Gamma) Entropy() builder.Tensor {
	return wideOp("Gamma.Entropy", func() tensor {
		a := wide(d.concentration)
		return a.Add(a.Lgamma()).Sub(a.Sub(1).Mul(a.Digamma())).Sub(wide(d.rate).Log())
	}, d.concentration, d.rate)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Gamma) KL(q Gamma) builder.Tensor {
	return wideOp("Gamma.KL", func() tensor {
		a, b := wide(d.concentration), wide(q.concentration)
		ratio := wide(q.rate).Div(wide(d.rate))
		shapes := a.Sub(b).Mul(a.Digamma()).Add(b.Lgamma().Sub(a.Lgamma()))
		return shapes.Add(a.Mul(ratio.Sub(1))).Sub(b.Mul(ratio.Log()))
	}, d.concentration, d.rate, q.concentration, q.rate)
}

// Mean returns the mean.
func (d Gamma) Mean() builder.Tensor { return d.concentration.Div(d.rate) }

// Variance returns the variance.
func (d Gamma) Variance() builder.Tensor { return d.Mean().Div(d.rate) }
