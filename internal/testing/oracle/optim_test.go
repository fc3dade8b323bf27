package oracle

import (
	"fmt"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/optim"
)

// An optimCase is a line of optim.jsonl.
type optimCase struct {
	tolerance
	schedule
	Name, Kind string

	Params   []*tensor
	Steps    []struct{ Grads, Params []*tensor }
	MaxNorm  *float64 `json:"max_norm"`
	Schedule *schedule

	Grads, Clipped []*tensor
	TotalNorm      *number `json:"total_norm"`

	BaseLR float64 `json:"base_lr"`
	LRs    []number
}

type schedule struct {
	Op    string
	Attrs attrs
}

func TestOracleOptim(t *testing.T) {
	cases := load[*optimCase](t, "optim")
	if len(cases) != 42 {
		t.Errorf("there are %d cases, want 42", len(cases))
	}
	for _, c := range cases {
		runCase(t, c.Name, map[string]func(*testing.T, setting){"optimizer": c.train, "clip": c.clip, "schedule": c.rates}[c.Kind])
	}
}

func scalar(v number) *tensor { return &tensor{DType: "float32", Data: []number{v}} }

// declare declares a parameter for each of xs.
func declare(g *builder.Graph, xs []*tensor) (params []*builder.Variable) {
	for i, x := range xs {
		params = append(params, g.Param(fmt.Sprint("p", i), builder.Data(convert[float64](x.Data)), x.Shape...))
	}
	return params
}

// given returns gradients for params that are inputs of f.
func given(f *builder.Func, params []*builder.Variable) *builder.Grads {
	var grads list
	for _, p := range params {
		grads = append(grads, f.Input("grad_"+p.Name(), p.DType(), p.Shape()...))
	}
	return builder.NewGrads(params, grads)
}

func (c *optimCase) train(t *testing.T, s setting) {
	constructors := map[string]func(*builder.Graph, []*builder.Variable, ...optim.Option) *optim.Optimizer{
		"SGD": optim.NewSGD, "Adam": optim.NewAdam, "AdamW": optim.NewAdamW, "RMSprop": optim.NewRMSprop, "Adagrad": optim.NewAdagrad,
	}
	prog := s.compile(t, func(g *builder.Graph) {
		params := declare(g, c.Params)
		opt := constructors[c.Op](g.Scope("opt"), params, c.options()...)
		g.Func("Run", func(f *builder.Func) {
			grads := given(f, params)
			if c.MaxNorm != nil {
				grads, _ = optim.ClipGradNorm(grads, params, *c.MaxNorm)
			}
			opt.Step(grads)
			for _, p := range params {
				f.Output(p.Name(), p)
			}
		})
	})
	for i, step := range c.Steps {
		for k, got := range s.call(t, prog, step.Grads) {
			s.compare(t, fmt.Sprintf("parameter %d after step %d", k, i), got, step.Params[k], s.scaled(c.tolerance))
		}
	}
}

func (c *optimCase) options() []optim.Option {
	a := c.Attrs
	opts := []optim.Option{
		when(a.is("nesterov"), optim.Nesterov()), when(a.is("maximize"), optim.Maximize()),
		when(a.is("amsgrad"), optim.AMSGrad()), when(a.is("centered"), optim.Centered()),
	}
	for name, option := range map[string]func(float64) optim.Option{
		"lr": optim.LR, "momentum": optim.Momentum, "dampening": optim.Dampening, "weight_decay": optim.WeightDecay,
		"eps": optim.Eps, "alpha": optim.Alpha, "lr_decay": optim.LRDecay, "initial_accumulator_value": optim.InitialAccumulator,
	} {
		opts = append(opts, when(a.has(name), option(a.float(name))))
	}
	if betas := attr[[]float64](a, "betas"); betas != nil {
		opts = append(opts, optim.Betas(betas[0], betas[1]))
	}
	if c.Schedule != nil {
		opts = append(opts, optim.Scheduled(c.Schedule.build()))
	}
	return opts
}

func (s schedule) build() optim.Schedule {
	a := s.Attrs
	switch s.Op {
	case "StepLR":
		return optim.StepLR(a.int("step_size"), a.float("gamma"))
	case "MultiStepLR":
		return optim.MultiStepLR(a.ints("milestones"), a.float("gamma"))
	case "ExponentialLR":
		return optim.ExponentialLR(a.float("gamma"))
	case "CosineAnnealingLR":
		return optim.CosineAnnealingLR(a.int("T_max"), a.float("eta_min"))
	case "LinearLR":
		return optim.LinearLR(a.float("start_factor"), a.float("end_factor"), a.int("total_iters"))
	}
	var parts []optim.Schedule
	for _, part := range attr[[]schedule](a, "schedulers") {
		parts = append(parts, part.build())
	}
	return optim.SequentialLR(parts, a.ints("milestones")...)
}

func (c *optimCase) rates(t *testing.T, s setting) {
	prog := s.compile(t, func(g *builder.Graph) {
		w := g.Param("w", builder.Fill(1))
		opt := optim.NewSGD(g.Scope("opt"), g.Params(), optim.LR(c.BaseLR), optim.Scheduled(c.schedule.build()))
		g.TrainFunc("Run", func(f *builder.Func) {
			f.Output("rate", opt.Rate())
			opt.Step(w.Square().Backward())
		})
	})
	for i, want := range c.LRs {
		s.compare(t, fmt.Sprint("rate ", i), s.call(t, prog, nil)[0], scalar(want), s.scaled(c.tolerance))
	}
}

func (c *optimCase) clip(t *testing.T, s setting) {
	prog := s.compile(t, func(g *builder.Graph) {
		params := declare(g, c.Grads)
		g.Func("Run", func(f *builder.Func) {
			grads := given(f, params)
			if c.Op == "clip_grad_value" {
				grads = optim.ClipGradValue(grads, params, c.Attrs.float("clip_value"))
			} else {
				var total T
				grads, total = optim.ClipGradNorm(grads, params, c.Attrs.float("max_norm"), optim.NormType(c.Attrs.float("norm_type")))
				f.Output("total", total)
			}
			for _, p := range params {
				f.Output(p.Name(), grads.Of(p))
			}
		})
	})
	wants := c.Clipped
	if c.TotalNorm != nil {
		wants = append([]*tensor{scalar(*c.TotalNorm)}, wants...)
	}
	for i, got := range s.call(t, prog, c.Grads) {
		s.compare(t, fmt.Sprint("output ", i), got, wants[i], s.scaled(c.tolerance))
	}
}
