// Package optim has PyTorch's optimizers, gradient clipping and learning-rate
// schedules. It is written on the builder's public API, as a user's would be.
//
// An optimizer declares its states in its own scope: "adam.lr", and for each
// parameter "adam.fc1.weight.exp_avg" and so on, with PyTorch's names.
//
// A parameter of 16 bits is updated in F32, and its states are F32. One more state,
// "residual", keeps what rounding takes from its value, so that small updates add up.
package optim

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/option"
	"github.com/gradc/gradc/ir"
)

// An Optimizer trains a list of parameters.
type Optimizer struct {
	g      *builder.Graph
	config config
	lr     *builder.Variable
	steps  *builder.Variable // nil without a schedule
	params []trained
	watch  *watcher // nil without Watch
}

// A trained is a parameter, with its own rule.
type trained struct {
	*builder.Variable
	rule
	residual *builder.Variable // nil unless the parameter has 16 bits
}

// value returns the parameter's value, with the digits that its own type lacks. A residual
// that does not round away belongs to a value that has since been replaced, and is dropped.
func (p trained) value() builder.Tensor {
	if p.residual == nil {
		return p.Tensor
	}
	rounded := p.To(ir.F32)
	exact := rounded.Add(p.residual)
	return builder.Where(exact.To(p.DType()).Eq(p), exact, rounded)
}

// assign is the inverse of value.
func (p trained) assign(value builder.Tensor) {
	rounded := value.To(p.DType())
	p.Assign(rounded)
	if p.residual != nil {
		p.residual.Assign(value.Sub(rounded.To(ir.F32)))
	}
}

// A rule returns the new value of a parameter p, and assigns its own states.
type rule func(p, grad, lr builder.Tensor) builder.Tensor

// An algorithm declares the states for one parameter, and returns its rule.
type algorithm func(c config, s states) rule

// states declares the states that an optimizer keeps for one parameter.
type states struct {
	g     *builder.Graph
	shape []int
}

// tensor declares a state like the parameter.
func (s states) tensor(name string, first float64) *builder.Variable {
	return s.g.State(name, builder.Fill(first), s.shape...)
}

// counter declares the count of the parameter's steps. It returns a function
// that counts one more, and gives the number of this one, from 1, as a float.
func (s states) counter() func() builder.Tensor {
	step := s.g.WithType(ir.I64).State("step", builder.Fill(0))
	return func() builder.Tensor {
		step.Assign(step.Add(1))
		return step.To(s.g.DType())
	}
}

func newOptimizer(g *builder.Graph, name string, params []*builder.Variable, a algorithm, c config, opts []Option, accepted ...string) *Optimizer {
	option.Apply(g, name, &c, opts, Option.parts, append(accepted, "LR", "Scheduled", "WeightDecay", "Maximize", "Watch")...)
	if problem := c.problem(); problem != "" {
		g.Errorf("%s: %s", name, problem)
	}
	g = g.Optimizer(params)
	o := &Optimizer{g: g, config: c, lr: g.WithType(g.DType().Widened()).State("lr", builder.Fill(c.lr))}
	if c.schedule != nil {
		o.steps = g.WithType(ir.I64).State("last_epoch", builder.Fill(0))
	}
	for _, p := range distinct(params) {
		// What is wrong with the list is for the checks to say.
		if p.Name() != "" {
			s := states{g.Scope(p.Name()).WithType(p.DType().Widened()), p.Shape()}
			t := trained{Variable: p, rule: a(c, s)}
			if p.DType().IsHalf() {
				t.residual = s.tensor("residual", 0)
			}
			o.params = append(o.params, t)
		}
	}
	if c.watch {
		o.watch = newWatcher(g, o.params)
	}
	return o
}

// distinct returns params without repeats, which tied weights cause.
func distinct(params []*builder.Variable) []*builder.Variable {
	seen := make(map[*builder.Variable]bool, len(params))
	return slices.DeleteFunc(slices.Clone(params), func(p *builder.Variable) bool {
		repeated := seen[p]
		seen[p] = true
		return repeated
	})
}

// LR returns the state "lr", which holds the learning rate. A function may assign
// it, and so may the host between calls. A [Schedule] takes it as its base rate.
func (o *Optimizer) LR() *builder.Variable { return o.lr }

// Rate returns the learning rate that the next Step uses.
func (o *Optimizer) Rate() builder.Tensor {
	if o.steps == nil {
		return o.lr.Tensor
	}
	return o.config.schedule(o.lr.To(ir.F64), o.steps.To(ir.F64)).To(o.lr.DType())
}

// Step updates each parameter that has a gradient. The others, and their states,
// are left as they are.
func (o *Optimizer) Step(grads *builder.Grads) {
	o.g.Op("Step", func() builder.Tensor {
		lr := o.Rate()
		var updates []update
		for _, p := range o.params {
			grad, ok := grads.Lookup(p.Variable)
			if !ok {
				continue
			}
			value := p.value()
			grad = grad.To(value.DType())
			u := update{param: p.Name(), grad: grad, before: value}
			if o.config.maximize {
				grad = grad.Neg()
			}
			if decay := o.config.weightDecay; decay != 0 && !o.config.decoupled {
				grad = grad.Add(value.Mul(decay))
			}
			u.after = p.rule(value, grad, lr.To(value.DType()))
			p.assign(u.after)
			updates = append(updates, u)
		}
		if o.watch != nil {
			o.watch.record(updates)
		}
		if o.steps != nil {
			o.steps.Assign(o.steps.Add(1))
		}
		return lr
	})
}
