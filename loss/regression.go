package loss

import (
	"math"

	"github.com/gradc/gradc/builder"
)

// MSE is the squared error. With [Weight], its mean divides by the sum of the weights.
func MSE(p, y builder.Value, opts ...Option) builder.Tensor {
	return ofError("MSE", p, y, opts, builder.Tensor.Square)
}

// L1 is the absolute error. With [Weight], its mean divides by the sum of the weights.
func L1(p, y builder.Value, opts ...Option) builder.Tensor {
	return ofError("L1", p, y, opts, builder.Tensor.Abs)
}

func ofError(name string, p, y builder.Value, opts []Option, f func(builder.Tensor) builder.Tensor) builder.Tensor {
	return define(name, "Weight").run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		losses := c.weighted(f(xs[0].Sub(c.target(xs[1], xs[0]))))
		if c.weight == nil {
			return c.reduce(losses)
		}
		return c.reduceOver(losses, func() builder.Tensor { return c.weighted(losses.FullLike(1)) })
	}, p, y)
}

// Huber is half the squared error up to [Delta], 1 by default, and goes on from
// there in a line. It also takes [Weight].
func Huber(p, y builder.Value, opts ...Option) builder.Tensor {
	return define("Huber", "Delta", "Weight").with(config{corner: 1}).elementwise(p, y, opts, call.huber)
}

// SmoothL1 is [Huber] divided by its corner, [Beta], so that its line has a slope of 1.
func SmoothL1(p, y builder.Value, opts ...Option) builder.Tensor {
	return define("SmoothL1", "Beta").with(config{corner: 1}).elementwise(p, y, opts,
		func(c call, p, y builder.Tensor) builder.Tensor {
			if c.corner == 0 {
				return p.Sub(y).Abs()
			}
			return c.huber(p, y).Div(c.corner)
		})
}

func (c call) huber(p, y builder.Tensor) builder.Tensor {
	if !(c.corner > 0) {
		return c.g.Errorf("%s: the corner must be positive, not %v", c.name, c.corner)
	}
	err := p.Sub(y)
	size := err.Abs()
	return builder.Where(size.Lt(c.corner), err.Square().Mul(0.5), size.Sub(c.corner/2).Mul(c.corner))
}

// PoissonNLL is the negative log-likelihood of the counts y, given the
// logarithms of their rates. It takes [Rates], [Eps] and [Full].
func PoissonNLL(logRates, y builder.Value, opts ...Option) builder.Tensor {
	return define("PoissonNLL", "Rates", "Eps", "Full").with(config{eps: 1e-8}).elementwise(logRates, y, opts,
		func(c call, p, y builder.Tensor) builder.Tensor {
			var losses builder.Tensor
			if c.rates {
				losses = p.Sub(y.Mul(p.Add(c.eps).Log()))
			} else {
				losses = p.Exp().Sub(y.Mul(p))
			}
			if !c.full {
				return losses
			}
			n := y.ClampMin(1)
			stirling := n.Mul(n.Log()).Sub(n).Add(n.Mul(2 * math.Pi).Log().Mul(0.5))
			return losses.Add(builder.Where(y.Gt(1), stirling, 0))
		})
}

// GaussianNLL is the negative log-likelihood of y under normal distributions.
// variance broadcasts to mean, or lacks its last axis. One below [Eps], 1e-6 by
// default, counts as Eps but keeps its gradient. It also takes [Full].
func GaussianNLL(mean, y, variance builder.Value, opts ...Option) builder.Tensor {
	return define("GaussianNLL", "Eps", "Full").with(config{eps: 1e-6}).run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		mean, y, v := xs[0], c.target(xs[1], xs[0]), xs[2].Expect(c.name, builder.Within("variance", 0, math.Inf(1)))
		if v.Rank() > 0 && v.Rank() == mean.Rank()-1 {
			v = v.Unsqueeze(-1)
		}
		v = builder.Where(v.Lt(c.eps), v.Sub(v.Detach()).Add(c.eps), v).Expand(mean.Shape()...)
		losses := v.Log().Add(mean.Sub(y).Square().Div(v))
		if c.full {
			losses = losses.Add(math.Log(2 * math.Pi))
		}
		return c.reduce(losses.Mul(0.5))
	}, mean, y, variance)
}
