package dist

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// Poisson is the Poisson distribution. An outcome is a whole number in the rate's type.
type Poisson struct{ rate tensor }

// NewPoisson returns the Poisson distribution whose mean is rate, which may be 0.
func NewPoisson(rate builder.Value) Poisson {
	return Poisson{parameters("NewPoisson", parameter{"rate", rate, nonNegative})[0]}
}

// Sample draws outcomes, in a time that does not grow with the rate.
func (d Poisson) Sample(dims ...int) builder.Tensor {
	return wideOp("Poisson.Sample", func() tensor {
		const limit = 10 // from which the rejection method holds
		rate := repeated(wide(d.rate).Detach(), dims)
		return builder.Where(rate.Lt(limit), poissonByInversion(rate.ClampMax(limit)), poissonByRejection(rate.ClampMin(limit)))
	}, d.rate)
}

// poissonByInversion counts how many probabilities a uniform number outlasts.
func poissonByInversion(rate tensor) tensor {
	const terms = 48 // more has a probability below 1e-17, at a rate of 10
	first := []tensor{rate.FullLike(0), rate.RandLike(), rate.Neg().Exp()}
	last, _ := builder.Scan(first, rate.Graph().Arange(ir.F64, terms), func(c []tensor, k tensor) ([]tensor, []tensor) {
		count, left, p := c[0], c[1].Sub(c[2]), c[2]
		return []tensor{builder.Where(left.Ge(0), count.Add(1), count), left, p.Mul(rate).Div(k.Add(1))}, nil
	})
	return last[0]
}

// poissonByRejection is Hörmann's transformed rejection with a squeeze (PTRS), with his names and constants.
func poissonByRejection(rate tensor) tensor {
	b := rate.Sqrt().Mul(2.53).Add(0.931)
	a := b.Mul(0.02483).Sub(0.059)
	inverseAlpha := b.Sub(3.4).Reciprocal().Mul(1.1328).Add(1.1239)
	vr := b.Sub(2).Reciprocal().Mul(-3.6224).Add(0.9277)
	return untilAccepted(rate, func() (candidate, rejected tensor) {
		u, v := rate.RandLike().Sub(0.5), rate.RandLike()
		us := u.Abs().Neg().Add(0.5)
		k := a.Mul(2).Div(us).Add(b).Mul(u).Add(rate).Add(0.43).Floor()
		squeezed := us.Ge(0.07).And(v.Le(vr))
		outside := k.Lt(0).Or(us.Lt(0.013).And(v.Gt(us)))
		above := v.Mul(inverseAlpha).Div(a.Div(us.Square()).Add(b)).Log().Gt(poissonLogProb(rate, k))
		return k, outside.Or(above).And(squeezed.Not())
	})
}

func poissonLogProb(rate, k tensor) tensor {
	return weighted(k, rate.Log()).Sub(rate).Sub(k.Add(1).Lgamma())
}

// LogProb returns the log-probability of the counts x, which may also be integers.
func (d Poisson) LogProb(x builder.Value) builder.Tensor {
	const name = "Poisson.LogProb"
	return op(name, func() tensor {
		rate := wide(d.rate)
		k := count.check(name, "each outcome", counts(x, rate))
		return poissonLogProb(rate, wide(k)).To(d.rate.DType())
	}, d.rate, x)
}

// entropySeries holds the factors of 1/rate, 1/rate² and so on, by which the entropy falls
// short of a normal distribution's of the same variance.
var entropySeries = []float64{1.0 / 12, 1.0 / 24, 19.0 / 360, 9.0 / 80, 863.0 / 2520, 1375.0 / 1008, 33953.0 / 5040}

// Entropy returns the entropy, which PyTorch lacks.
func (d Poisson) Entropy() builder.Tensor {
	return wideOp("Poisson.Entropy", func() tensor {
		const (
			limit = 50  // from which the series is within about 1e-12
			terms = 128 // of the definition, which cover the rates below that
		)
		rate := wide(d.rate)
		small, large := rate.ClampMax(limit), rate.ClampMin(limit)
		sum, _ := builder.Scan(rate.FullLike(0), rate.Graph().Arange(ir.F64, terms), func(sum, k tensor) (tensor, []tensor) {
			return sum.Add(surprise(poissonLogProb(small, k))), nil
		})
		shortfall := rate.FullLike(0)
		for _, factor := range slices.Backward(entropySeries) {
			shortfall = shortfall.Add(factor).Div(large)
		}
		return builder.Where(rate.Lt(limit), sum, large.Mul(2*math.Pi*math.E).Log().Mul(0.5).Sub(shortfall))
	}, d.rate)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Poisson) KL(q Poisson) builder.Tensor {
	return wideOp("Poisson.KL", func() tensor {
		a, b := wide(d.rate), wide(q.rate)
		return weighted(a, a.Log()).Sub(weighted(a, b.Log())).Add(b.Sub(a))
	}, d.rate, q.rate)
}

// Mean returns the mean.
func (d Poisson) Mean() builder.Tensor { return d.rate }

// Variance returns the variance.
func (d Poisson) Variance() builder.Tensor { return d.rate }
