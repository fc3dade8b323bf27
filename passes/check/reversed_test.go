package check_test

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

// learnValues declares Q-learning with the networks "online" and "target", and nothing that updates the second.
func learnValues(g graph, misfit func(q, target builder.Value, opts ...loss.Option) tensor) {
	online, target, opt := mlp(g, "online", 4, 3), mlp(g, "target", 4, 3), adam(g, "online")
	step(g, func(b batch) {
		next := b.Input("next", ir.F32, 8, 4).Vary(0, "batch")
		q := online.Apply(b.x).Gather(1, b.class.Unsqueeze(1)).Squeeze(1)
		opt.Step(misfit(q, b.y.Add(target.Apply(next).Amax(1).Mul(0.9)).Detach()).Backward())
	})
}

// distil trains the network "student" on a blend of the labels and the outputs of "teacher". after runs in the same step.
func distil(g graph, after func()) {
	student, teacher, opt := mlp(g, "student", 4, 1), mlp(g, "teacher", 4, 1), adam(g, "student")
	step(g, func(b batch) {
		opt.Step(mse(student.Apply(b.x), b.y.Add(teacher.Apply(b.x).Squeeze(1)).Div(2).Detach()).Backward())
		after()
	})
}

// overwrite copies the variables of one scope to those of another.
func overwrite(g graph, to, from string) {
	for i, w := range g.Scope(to).Variables() {
		w.Assign(g.Scope(from).Variables()[i])
	}
}

func TestReversedUpdate(t *testing.T) {
	models{
		"a soft update": func(g graph) {
			learnValues(g, loss.MSE)
			g.Func("Sync", func(fn) {
				follow(g, "online", "target") // WARNING not-updated "goes the other way"
			})
		},
		"a copy from a frozen target, with a loss by hand": func(g graph) {
			learnValues(g, func(q, target builder.Value, _ ...loss.Option) tensor {
				return builder.TensorOf(q).Sub(target).Square().Mean()
			})
			g.Scope("target").Freeze()
			g.Func("Sync", func(fn) {
				overwrite(g, "online", "target") // WARNING not-updated
			})
		},
		"a copy now and then": func(g graph) {
			learnValues(g, loss.Huber)
			g.Func("Sync", func(f fn) {
				due := f.Input("due", ir.Bool)
				for i, w := range g.Scope("online").Variables() {
					w.Assign(builder.Where(due, g.Scope("target").Variables()[i], w)) // WARNING not-updated
				}
			})
		},
		"BYOL": func(g graph) {
			online, target, predictor := mlp(g, "learner.online", 4, 4), mlp(g, "target", 4, 4), mlp(g, "learner.predictor", 4, 4)
			opt := adam(g, "learner")
			step(g, func(b batch) {
				p := predictor.Apply(online.Apply(noisy(b.x)))
				opt.Step(nn.CosineSimilarity(p, target.Apply(noisy(b.x)).Detach(), 1).Mean().Neg().Backward())
				follow(g, "learner.online", "target") // WARNING not-updated
			})
		},
		"twin: accepted": func(g graph) {
			learnValues(g, func(q, target builder.Value, _ ...loss.Option) tensor {
				return loss.MSE(q, target).Allow(diag.NotUpdated)
			})
			g.Func("Sync", func(fn) { follow(g, "online", "target") })
		},
		"twin: a target that follows, and can be restored from": func(g graph) {
			learnValues(g, loss.MSE)
			g.Func("Sync", func(fn) { follow(g, "target", "online") })
			g.Func("Restore", func(fn) { overwrite(g, "online", "target") })
		},
		"twin: shrink and perturb, towards a third network": func(g graph) {
			learnValues(g, loss.MSE)
			mlp(g, "first", 4, 3)
			g.Func("Reset", func(fn) { follow(g, "online", "first") })
		},
		"twin: a student that starts as its teacher": func(g graph) {
			distil(g, func() {})
			g.Func("Start", func(fn) { overwrite(g, "student", "teacher") })
		},
		"twin: a student that is merged with its teacher afterwards": func(g graph) {
			distil(g, func() {})
			g.Func("Merge", func(fn) { follow(g, "student", "teacher") })
		},
		"twin: a student that each step pulls back to a frozen teacher": func(g graph) {
			distil(g, func() {
				for i, w := range g.Scope("student").Variables() {
					w.Assign(w.Lerp(g.Scope("teacher").Variables()[i], 0.01))
				}
			})
			g.Scope("teacher").Freeze()
		},
		"twin: a trained copy of a fixed block, which reads that block's residual": func(g graph) {
			fixed, control, opt := mlp(g, "fixed", 4, 4), mlp(g, "control", 4, 4), adam(g, "control")
			step(g, func(b batch) {
				hint := b.Input("hint", ir.F32, 8, 4).Vary(0, "batch")
				h := b.x.Add(fixed.Apply(b.x)).Detach()
				opt.Step(mse(h.Add(control.Apply(hint)), b.y).Backward())
			})
			g.Func("Start", func(fn) { overwrite(g, "control", "fixed") })
		},
	}.check(t)
}
