package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/check/prose"
)

// futileTraining reports training that runs and cannot work, and work that cancels.
// It comes after the other checks, and leaves alone what they have explained.
func (c *checker) futileTraining() {
	c.neverStepped()
	c.sameOperands()
	if !c.complete || c.findings.Err() != nil {
		return
	}
	objectives := c.objectives()
	steps := c.gradientSteps(objectives)
	for _, s := range steps {
		s.zeroRate()
	}
	for _, o := range objectives {
		o.zeroLoss()
		o.uphill(steps)
		o.onesidedCritic()
		o.droppedPredictions()
		o.ignoredTargets()
		o.reducedLosses()
		o.fixedNoise()
		o.shrunkCosines()
	}
	c.reversedUpdates(objectives)
	c.layerMismatches(objectives)
	c.regularizedOnly(objectives)
	c.unusedBlocks(objectives)
	c.maskedParams(objectives)
}

// objectives returns the losses that train parameters.
func (c *checker) objectives() (all []*objective) {
	for _, f := range c.funcs {
		for _, p := range f.passes {
			if o := p.newObjective(); o != nil {
				all = append(all, o)
			}
		}
	}
	return all
}

// neverStepped reports the optimizers that a training function leaves idle. A model
// that only predicts may declare one, so that a training run's checkpoint fits it.
func (c *checker) neverStepped() {
	for i := range c.Optimizers {
		opt := &c.Optimizers[i]
		f, read := c.neglects(opt)
		if f == nil {
			continue
		}
		d := diag.Diagnostic{
			Code:     diag.NeverStepped,
			Severity: diag.Warning,
			Pos:      opt.Pos,
			Message:  fmt.Sprintf("never stepped: %s holds %s, but no function calls its Step", optimizerName(opt), names(read)),
			Related:  []diag.Related{note(f.Pos, "%s reads %s, and leaves %[2]s unchanged", f.Name, prose.Them(len(read)))},
			Fixes: []string{fmt.Sprintf("in %s, pass the loss's Backward to the optimizer's Step", f.Name),
				"remove the optimizer, if nothing is to be trained"},
		}
		if c.learning()[read[0]] {
			d.Related = []diag.Related{note(f.Pos, "%s trains %s without it", f.Name, prose.Them(len(read)))}
			d.Fixes = []string{"remove the optimizer", "call its Step in place of the update that is made now"}
		}
		c.report(d, append(f.versionsOf(read), f.Body.Results...)...)
	}
}

// neglects returns a function that trains and the parameters of opt that it reads,
// if nothing steps opt and no finding says why. Otherwise it returns nils.
func (c *checker) neglects(opt *ir.Optimizer) (*function, []*ir.Variable) {
	if !c.complete || c.isStepped(opt) || slices.ContainsFunc(opt.Params, func(v *ir.Variable) bool { return c.explained[v] }) {
		return nil, nil
	}
	for _, f := range c.funcs {
		if !f.Train && len(f.passes) == 0 {
			continue
		}
		read := f.variables(f.graph.Depends(f.roots()...), func(v *ir.Variable) bool {
			return f.trainable(v) && slices.Contains(c.holders[v], opt)
		})
		if len(read) > 0 {
			return f, read
		}
	}
	return nil, nil
}

// isStepped reports whether opt updates any of its parameters. If another optimizer
// holds them too, the update is opt's only if a function also uses its states, such as its rate.
func (c *checker) isStepped(opt *ir.Optimizer) bool {
	updated := filter(opt.Params, func(v *ir.Variable) bool { return c.updated[v] })
	if len(updated) == 0 {
		return false
	}
	isState := func(v *ir.Variable) bool { return isStateOf(opt, v) }
	if len(c.holders[updated[0]]) == 1 || !slices.ContainsFunc(c.Variables, isState) {
		return true
	}
	return slices.ContainsFunc(c.funcs, func(f *function) bool {
		return slices.ContainsFunc(slices.Concat(f.Params, f.Results), func(port ir.Port) bool { return isState(port.Var) })
	})
}

// isStateOf reports whether v, which may be nil, is one of opt's states.
func isStateOf(opt *ir.Optimizer, v *ir.Variable) bool {
	return v != nil && v.Kind == ir.OptimizerState && strings.HasPrefix(v.Name, opt.Scope+".")
}

// versionsOf returns the values that are versions of vs, in no order.
func (f *function) versionsOf(vs []*ir.Variable) (values []*ir.Value) {
	wanted := map[*ir.Variable]bool{}
	for _, v := range vs {
		wanted[v] = true
	}
	for value, v := range f.version {
		if wanted[v] {
			values = append(values, value)
		}
	}
	return values
}
