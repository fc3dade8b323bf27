package optim

import (
	"math"

	"github.com/gradc/gradc/builder"
)

// NewSGD declares stochastic gradient descent, with a rate of 0.001 by default.
// It also takes [Momentum], [Dampening] and [Nesterov].
func NewSGD(g *builder.Graph, params []*builder.Variable, opts ...Option) *Optimizer {
	return newOptimizer(g, "NewSGD", params, sgd, config{lr: 1e-3}, opts, "Momentum", "Dampening", "Nesterov")
}

func descend(p, direction, lr builder.Tensor) builder.Tensor { return p.Sub(lr.Mul(direction)) }

// withMomentum returns the rule that descends along a velocity, if c has momentum.
func withMomentum(c config, s states) rule {
	if c.momentum == 0 {
		return descend
	}
	velocity := s.tensor("momentum_buffer", 0)
	return func(p, push, lr builder.Tensor) builder.Tensor {
		velocity.Assign(velocity.Mul(c.momentum).Add(push))
		if c.nesterov {
			return descend(p, push.Add(velocity.Mul(c.momentum)), lr)
		}
		return descend(p, velocity.Tensor, lr)
	}
}

func sgd(c config, s states) rule {
	move := withMomentum(c, s)
	if c.momentum == 0 || c.dampening == 0 {
		return move
	}
	count := s.counter()
	return func(p, grad, lr builder.Tensor) builder.Tensor {
		return move(p, builder.Where(count().Eq(1), grad, grad.Mul(1-c.dampening)), lr)
	}
}

// NewAdam declares Adam, with a rate of 0.001 by default. It also takes [Betas], [Eps] and [AMSGrad].
func NewAdam(g *builder.Graph, params []*builder.Variable, opts ...Option) *Optimizer {
	return newOptimizer(g, "NewAdam", params, adam, adamDefaults, opts, "Betas", "Eps", "AMSGrad")
}

// NewAdamW is [NewAdam] with a weight decay, 0.01 by default, that does not pass through the averages.
func NewAdamW(g *builder.Graph, params []*builder.Variable, opts ...Option) *Optimizer {
	c := adamDefaults
	c.weightDecay, c.decoupled = 0.01, true
	return newOptimizer(g, "NewAdamW", params, adam, c, opts, "Betas", "Eps", "AMSGrad")
}

var adamDefaults = config{lr: 1e-3, beta1: 0.9, beta2: 0.999, eps: 1e-8}

// average moves the state v towards x, keeping this share of its old value.
func average(v *builder.Variable, x builder.Tensor, keep float64) {
	v.Assign(v.Mul(keep).Add(x.Mul(1 - keep)))
}

func adam(c config, s states) rule {
	count, mean, square := s.counter(), s.tensor("exp_avg", 0), s.tensor("exp_avg_sq", 0)
	scale := square
	if c.amsgrad {
		scale = s.tensor("max_exp_avg_sq", 0)
	}
	return func(p, grad, lr builder.Tensor) builder.Tensor {
		average(mean, grad, c.beta1)
		average(square, grad.Square(), c.beta2)
		if c.amsgrad {
			scale.Assign(scale.Maximum(square))
		}
		if c.decoupled && c.weightDecay != 0 {
			p = p.Mul(lr.Mul(-c.weightDecay).Add(1))
		}

		// The bias corrections go into two scalars, which leaves one root and one
		// division for each element. 1 - beta^step would cancel in an F32.
		step := count()
		correction := func(beta float64) builder.Tensor { return step.Mul(math.Log(beta)).Expm1().Neg() }
		root := correction(c.beta2).Sqrt()
		return descend(p, mean.Div(scale.Sqrt().Add(root.Mul(c.eps))), lr.Mul(root).Div(correction(c.beta1)))
	}
}

// NewRMSprop declares RMSprop, with a rate of 0.01 by default. It also takes
// [Alpha], [Eps], [Momentum] and [Centered].
func NewRMSprop(g *builder.Graph, params []*builder.Variable, opts ...Option) *Optimizer {
	c := config{lr: 1e-2, alpha: 0.99, eps: 1e-8}
	return newOptimizer(g, "NewRMSprop", params, rmsprop, c, opts, "Alpha", "Eps", "Momentum", "Centered")
}

func rmsprop(c config, s states) rule {
	square, move := s.tensor("square_avg", 0), withMomentum(c, s)
	var mean *builder.Variable
	if c.centered {
		mean = s.tensor("grad_avg", 0)
	}
	return func(p, grad, lr builder.Tensor) builder.Tensor {
		average(square, grad.Square(), c.alpha)
		variance := square.Tensor
		if c.centered {
			average(mean, grad, c.alpha)
			variance = variance.Sub(mean.Square()).ReLU() // rounding can take it below 0
		}
		return move(p, grad.Div(variance.Sqrt().Add(c.eps)), lr)
	}
}

// NewAdagrad declares Adagrad, with a rate of 0.01 by default. It also takes
// [LRDecay], [InitialAccumulator] and [Eps].
func NewAdagrad(g *builder.Graph, params []*builder.Variable, opts ...Option) *Optimizer {
	return newOptimizer(g, "NewAdagrad", params, adagrad, config{lr: 1e-2, eps: 1e-10}, opts, "LRDecay", "InitialAccumulator", "Eps")
}

func adagrad(c config, s states) rule {
	count, sum := s.counter(), s.tensor("sum", c.firstSum)
	return func(p, grad, lr builder.Tensor) builder.Tensor {
		sum.Assign(sum.Add(grad.Square()))
		return descend(p, grad.Div(sum.Sqrt().Add(c.eps)), lr.Div(count().Sub(1).Mul(c.lrDecay).Add(1)))
	}
}
