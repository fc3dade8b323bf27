package dist

import (
	"math"

	"github.com/gradc/gradc/builder"
)

var halfLog2Pi = math.Log(2*math.Pi) / 2

// Normal is the normal distribution.
type Normal struct{ loc, scale tensor }

// NewNormal returns the normal distribution with the mean loc and the standard deviation scale.
// The standard one is NewNormal(g.Const(0.0), 1).
func NewNormal(loc builder.Value, scale builder.Operand) Normal {
	p := parameters("NewNormal", parameter{"mean", loc, finite}, parameter{"scale", scale, positive})
	return Normal{p[0], p[1]}
}

// RSample draws outcomes that pass gradients to the parameters.
func (d Normal) RSample(dims ...int) builder.Tensor {
	return op("Normal.RSample", func() tensor {
		return repeated(d.loc, dims).RandnLike().Mul(d.scale).Add(d.loc)
	}, d.loc, d.scale)
}

// Sample draws outcomes that pass no gradient.
func (d Normal) Sample(dims ...int) builder.Tensor {
	return detached("Normal.Sample", d.RSample, dims, d.loc)
}

// LogProb returns the log-density at x.
func (d Normal) LogProb(x builder.Value) builder.Tensor {
	return op("Normal.LogProb", func() tensor {
		z := builder.TensorOf(x).Sub(d.loc).Div(d.scale)
		return z.Square().Mul(-0.5).Sub(d.scale.Log().Add(halfLog2Pi))
	}, d.loc, d.scale, x)
}

// Entropy returns the entropy.
func (d Normal) Entropy() builder.Tensor {
	return op("Normal.Entropy", func() tensor { return d.scale.Log().Add(halfLog2Pi + 0.5) }, d.scale)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d Normal) KL(q Normal) builder.Tensor {
	return op("Normal.KL", func() tensor {
		ratio, distance := d.scale.Div(q.scale), d.loc.Sub(q.loc).Div(q.scale)
		return ratio.Square().Sub(1).Add(distance.Square()).Mul(0.5).Sub(ratio.Log())
	}, d.loc, d.scale, q.loc, q.scale)
}

// Mean returns the mean.
func (d Normal) Mean() builder.Tensor { return d.loc }

// Variance returns the variance.
func (d Normal) Variance() builder.Tensor { return d.scale.Square() }
