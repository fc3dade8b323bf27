package optim

import (
	"fmt"
	"math"
)

// An Option changes an optimizer from PyTorch's default. All take [LR],
// [Scheduled], [WeightDecay], [Maximize] and [Watch]. Giving another to an optimizer
// that does not take it is an error. The zero Option changes nothing.
type Option struct {
	name string
	set  func(*config)
}

func (o Option) parts() (string, func(*config)) { return o.name, o.set }

type config struct {
	lr, weightDecay, eps     float64
	momentum, dampening      float64
	beta1, beta2, alpha      float64
	lrDecay, firstSum, pNorm float64
	schedule                 Schedule

	maximize, decoupled, nesterov, amsgrad, centered, watch bool
}

// problem says what is wrong with the settings, if anything.
func (c config) problem() string {
	for _, s := range []struct {
		name         string
		value, limit float64
	}{
		{"LR", c.lr, math.Inf(1)}, {"WeightDecay", c.weightDecay, math.Inf(1)}, {"Eps", c.eps, math.Inf(1)},
		{"Momentum", c.momentum, math.Inf(1)}, {"Dampening", c.dampening, math.Inf(1)},
		{"LRDecay", c.lrDecay, math.Inf(1)}, {"InitialAccumulator", c.firstSum, math.Inf(1)},
		{"each of Betas", c.beta1, 1}, {"each of Betas", c.beta2, 1}, {"Alpha", c.alpha, 1},
	} {
		if !(0 <= s.value && s.value < s.limit) {
			return fmt.Sprintf("%s must be at least 0 and below %v, not %v", s.name, s.limit, s.value)
		}
	}
	if c.nesterov && (c.momentum == 0 || c.dampening != 0) {
		return "Nesterov needs Momentum, and no Dampening"
	}
	return ""
}

// LR sets the learning rate.
func LR(rate float64) Option { return Option{"LR", func(c *config) { c.lr = rate }} }

// Scheduled makes the rate follow s, which advances with each Step.
func Scheduled(s Schedule) Option {
	return Option{"Scheduled", func(c *config) { c.schedule = s }}
}

// WeightDecay adds this multiple of each parameter to its gradient. AdamW shrinks the parameter instead.
func WeightDecay(decay float64) Option {
	return Option{"WeightDecay", func(c *config) { c.weightDecay = decay }}
}

// Maximize climbs the gradient.
func Maximize() Option { return Option{"Maximize", func(c *config) { c.maximize = true }} }

// Watch makes each Step keep two numbers for each layer, which is the parameters of one scope. The
// state "watch.grad_norm.LAYER" is the 2-norm of the gradients that Step was given. The state
// "watch.update_ratio.LAYER" is the 2-norm of the change, over that of the parameters before it,
// or over 1 if they were all zero. AddLayers, of package train's Metrics, records them.
func Watch() Option { return Option{"Watch", func(c *config) { c.watch = true }} }

// Eps sets the small number that is added to a denominator.
func Eps(eps float64) Option { return Option{"Eps", func(c *config) { c.eps = eps }} }

// Momentum sets how much of the last step's velocity remains.
func Momentum(m float64) Option { return Option{"Momentum", func(c *config) { c.momentum = m }} }

// Dampening sets the share of each gradient, after the first, that SGD's velocity ignores.
func Dampening(d float64) Option {
	return Option{"Dampening", func(c *config) { c.dampening = d }}
}

// Nesterov makes SGD look ahead along its velocity.
func Nesterov() Option { return Option{"Nesterov", func(c *config) { c.nesterov = true }} }

// Betas sets how slowly Adam's averages of the gradient and of its square move.
func Betas(first, second float64) Option {
	return Option{"Betas", func(c *config) { c.beta1, c.beta2 = first, second }}
}

// AMSGrad makes Adam divide by the greatest average square so far.
func AMSGrad() Option { return Option{"AMSGrad", func(c *config) { c.amsgrad = true }} }

// Alpha sets how slowly RMSprop's averages move.
func Alpha(a float64) Option { return Option{"Alpha", func(c *config) { c.alpha = a }} }

// Centered makes RMSprop divide by the gradient's standard deviation.
func Centered() Option { return Option{"Centered", func(c *config) { c.centered = true }} }

// LRDecay divides Adagrad's rate by 1 + decay·steps.
func LRDecay(decay float64) Option {
	return Option{"LRDecay", func(c *config) { c.lrDecay = decay }}
}

// InitialAccumulator sets the first value of Adagrad's sums.
func InitialAccumulator(v float64) Option {
	return Option{"InitialAccumulator", func(c *config) { c.firstSum = v }}
}

// NormType chooses the p-norm of [ClipGradNorm]. It may be infinite.
func NormType(p float64) Option { return Option{"NormType", func(c *config) { c.pNorm = p }} }
