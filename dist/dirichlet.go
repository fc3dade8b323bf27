package dist

import "github.com/gradc/gradc/builder"

// Dirichlet is the Dirichlet distribution, over probabilities that lie along the last axis.
type Dirichlet struct{ concentration tensor }

// NewDirichlet returns the Dirichlet distribution with the concentrations [..., classes].
func NewDirichlet(concentration builder.Value) Dirichlet {
	const name = "NewDirichlet"
	a := parameters(name, parameter{"concentration", concentration, positive})[0]
	return Dirichlet{vectors(name, a)}
}

// RSample draws outcomes that pass gradients to the concentrations. No element is 0 or 1.
func (d Dirichlet) RSample(dims ...int) builder.Tensor {
	return wideOp("Dirichlet.RSample", func() tensor {
		edges := limitsOf(d.concentration)
		return logGammaSample(repeated(wide(d.concentration), dims)).Softmax(-1).Clamp(edges.leastNormal, edges.belowOne)
	}, d.concentration)
}

// Sample draws outcomes that pass no gradient.
func (d Dirichlet) Sample(dims ...int) builder.Tensor {
	return detached("Dirichlet.Sample", d.RSample, dims, d.concentration)
}

// logBeta returns the logarithm of the multivariate beta function, by which the density is divided.
func logBeta(a tensor) tensor { return a.Lgamma().Sum(-1).Sub(a.Sum(-1).Lgamma()) }

// meanLog returns the mean of the logarithm of each element of an outcome.
func meanLog(a tensor) tensor { return a.Digamma().Sub(a.Sum(-1).Digamma().Unsqueeze(-1)) }

// LogProb returns the log-density at x, whose last axis must add up to 1.
func (d Dirichlet) LogProb(x builder.Value) builder.Tensor {
	const (
		name  = "Dirichlet.LogProb"
		slack = 1e-4 // for the rounding of whatever made x
	)
	return wideOp(name, func() tensor {
		x := unit.check(name, "each element of an outcome", outcomes(name, builder.TensorOf(x), d.concentration))
		x = x.Expect(name, builder.Satisfies("each outcome must add up to 1", func(x tensor) tensor {
			return x.Sum(-1).Sub(1).Abs().Le(slack).Unsqueeze(-1).Expand(x.Shape()...)
		}))
		a := wide(d.concentration)
		return weighted(a.Sub(1), wide(x).Log()).Sum(-1).Sub(logBeta(a))
	}, d.concentration, x)
}

// Entropy returns the entropy.
func (d Dirichlet) Entropy() builder.Tensor {
	return wideOp("Dirichlet.Entropy", func() tensor {
		a := wide(d.concentration)
		return logBeta(a).Sub(a.Sub(1).Mul(meanLog(a)).Sum(-1))
	}, d.concentration)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Dirichlet) KL(q Dirichlet) builder.Tensor {
	const name = "Dirichlet.KL"
	return wideOp(name, func() tensor {
		a, b := wide(d.concentration), wide(outcomes(name, q.concentration, d.concentration))
		return a.Sub(b).Mul(meanLog(a)).Sum(-1).Add(logBeta(b).Sub(logBeta(a)))
	}, d.concentration, q.concentration)
}

// Mean returns the mean.
func (d Dirichlet) Mean() builder.Tensor {
	return d.concentration.Div(d.concentration.Sum(-1).Unsqueeze(-1))
}

// Variance returns the variance of each element.
func (d Dirichlet) Variance() builder.Tensor {
	return wideOp("Dirichlet.Variance", func() tensor {
		a := wide(d.concentration)
		total := a.Sum(-1).Unsqueeze(-1)
		return a.Mul(total.Sub(a)).Div(total.Square().Mul(total.Add(1)))
	}, d.concentration)
}

// Beta is the beta distribution: the first element of a [Dirichlet] with two.
type Beta struct{ a, b tensor }

// NewBeta returns the beta distribution whose mean is a/(a+b). PyTorch calls them concentration1 and concentration0.
func NewBeta(a builder.Value, b builder.Operand) Beta {
	p := parameters("NewBeta", parameter{"first concentration", a, positive}, parameter{"second concentration", b, positive})
	return Beta{p[0], p[1]}
}

func (d Beta) dirichlet() Dirichlet { return Dirichlet{builder.Stack(-1, d.a, d.b)} }

// RSample draws outcomes that pass gradients to the concentrations. None is 0 or 1.
func (d Beta) RSample(dims ...int) builder.Tensor {
	return wideOp("Beta.RSample", func() tensor {
		logs := logGammaSample(builder.Stack(0, repeated(wide(d.a), dims), repeated(wide(d.b), dims)))
		edges := limitsOf(d.a)
		return logs.Index(0, 0).Sub(logs.Index(0, 1)).Sigmoid().Clamp(edges.leastNormal, edges.belowOne)
	}, d.a, d.b)
}

// Sample draws outcomes that pass no gradient.
func (d Beta) Sample(dims ...int) builder.Tensor {
	return detached("Beta.Sample", d.RSample, dims, d.a)
}

// LogProb returns the log-density at x.
func (d Beta) LogProb(x builder.Value) builder.Tensor {
	const name = "Beta.LogProb"
	return wideOp(name, func() tensor {
		a, b := wide(d.a), wide(d.b)
		x := wide(unit.check(name, "each outcome", builder.TensorOf(x)))
		normalizer := a.Lgamma().Add(b.Lgamma()).Sub(a.Add(b).Lgamma())
		return weighted(a.Sub(1), x.Log()).Add(weighted(b.Sub(1), x.Neg().Log1p())).Sub(normalizer)
	}, d.a, d.b, x)
}

// Entropy returns the entropy.
func (d Beta) Entropy() builder.Tensor {
	return op("Beta.Entropy", func() tensor { return d.dirichlet().Entropy() }, d.a, d.b)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Beta) KL(q Beta) builder.Tensor {
	return op("Beta.KL", func() tensor { return d.dirichlet().KL(q.dirichlet()) }, d.a, d.b, q.a, q.b)
}

// Mean returns the mean.
func (d Beta) Mean() builder.Tensor { return d.a.Div(d.a.Add(d.b)) }

// Variance returns the variance.
func (d Beta) Variance() builder.Tensor { return d.dirichlet().Variance().Index(-1, 0) }
