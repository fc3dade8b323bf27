package check

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/passes/check/prose"
)

// This file finds a target network whose update runs the wrong way: nothing assigns it, and
// the network that is trained is assigned from it.
//
// That alone is no mistake. A student starts as a copy of its teacher, a pruned network is rewound
// to its first weights, and a policy is pulled back to a reference. So just two forms are reported:
//
//   - The fixed network makes a bootstrapped target, r + g*Q'(s'), which must follow what is learned.
//   - It makes some target, it is not frozen, and each training step mixes it into the trained
//     one. That is a moving average, as in BYOL or a mean teacher, with its sides swapped.
//     A choice between the two, as when some weights are restored or a flag restarts them, is no average.

// A pull is an assignment to a trained parameter from a variable that never changes.
type pull struct {
	f        *function
	update   *ir.Node
	to, from *ir.Variable
	mixes    bool // whether it is an average with the parameter's own value
}

// reversedUpdates reports the pulls from the networks that make the objectives' targets.
func (c *checker) reversedUpdates(objectives []*objective) {
	pulls := c.pulls(objectives)
	if len(pulls) == 0 {
		return
	}
	for _, o := range objectives {
		bootstraps := o.bootstrapVariables()
		teachers := setOf(o.f.variables(o.f.graph.Depends(o.labels()...), o.f.trainable))
		wrong := filter(pulls, func(p pull) bool {
			return !c.explained[p.from] && (bootstraps[p.from] || teachers[p.from] && p.mixes && p.f == o.f)
		})
		if len(wrong) > 0 {
			o.reportReversed(wrong, slices.ContainsFunc(wrong, func(p pull) bool { return bootstraps[p.from] }))
		}
	}
}

func (o *objective) reportReversed(pulls []pull, bootstrapped bool) {
	pulls = each(groupBy(pulls, func(p pull) *ir.Variable { return p.from }), func(same []pull) pull { return same[0] })
	from := each(pulls, func(p pull) *ir.Variable { return p.from })
	for _, v := range from {
		o.f.c.explained[v] = true
	}
	first := pulls[0]
	accept := "call Freeze on it"
	if bootstrapped { // such a target is often frozen, and still meant to follow
		accept = "call Allow(diag.NotUpdated) on the loss"
	}
	o.f.c.report(diag.Diagnostic{
		Code:     diag.NotUpdated,
		Severity: diag.Warning,
		Pos:      first.update.Pos,
		Message: fmt.Sprintf("not updated: the loss's target is computed from %s, but no function updates %s, and this %s goes the other way, from %s to the trained %s",
			names(from), prose.Them(len(from)), called(first.update), first.from.Name, first.to.Name),
		Related: []diag.Related{note(o.node.Pos, "this Backward trains towards that target")},
		Fixes: []string{fmt.Sprintf("swap the two sides, so that %s is assigned, and follows %s", first.from.Name, first.to.Name),
			"if the target is meant to stay as it is, " + accept},
	}, o.loss, first.update.Args[0])
}

// pulls returns the pulls on the parameters that the objectives train.
func (c *checker) pulls(objectives []*objective) []pull {
	trained := map[*ir.Variable]bool{}
	for _, o := range objectives {
		for _, ask := range o.trained {
			trained[o.variable(ask)] = true
		}
	}
	var pulls []pull
	for _, f := range c.funcs {
		for _, update := range f.updates() {
			to := f.version[update.Results[0]]
			if !trained[to] {
				continue
			}
			blend, chooses := f.blendOf(update)
			others := filter(blend, func(v *ir.Variable) bool { return v != to })
			if len(others) == 1 && !c.updated[others[0]] {
				pulls = append(pulls, pull{f, update, to, others[0], len(blend) > 1 && !chooses})
			}
		}
	}
	return pulls
}

// blendOf returns the variables that update combines element by element, or nil if it applies a gradient too.
// It also reports whether a condition or a mask chooses among them.
func (f *function) blendOf(update *ir.Node) (variables []*ir.Variable, chooses bool) {
	stepped := false
	blend := f.graph.Walk(func(e flow.Edge) bool {
		stepped = stepped || e.Node.Op == ir.Grad
		chooses = chooses || isChoice(e)
		return !stepped && f.version[e.To] == nil && (e.Node.Op.Is(ir.Elementwise) || len(e.Node.Regions) > 0 && e.From.Rank() == e.To.Rank())
	}, update.Args[0])
	if stepped {
		return nil, false
	}
	return f.variables(blend, func(v *ir.Variable) bool { return slices.Equal(v.Type.Shape, update.Results[0].Shape) }), chooses
}

// isChoice reports whether a condition decides what passes along e.
func isChoice(e flow.Edge) bool {
	selects := e.Node.Op == ir.Select && e.Node.Call != "Lerp" // which starts from its nearer end, for accuracy
	isMask := e.From.DType.IsFloat() && isIndicator(e.From)
	return selects || isMask || len(e.Node.Regions) > 0
}

// labels returns the data that meets what is trained, and gets no gradient itself.
func (o *objective) labels() (labels []*ir.Value) {
	for _, n := range o.crossed {
		labels = append(labels, filter(n.Args, o.isLabel)...)
	}
	return labels
}

// bootstrapVariables returns the variables behind the targets that are a reward plus a network's discounted output.
//
// Distillation makes sums like that too, but they differ in one of three ways. A teacher reads its
// student's input. Or it is blended with labels, and then both have weights, or neither has.
// Or it takes a step from a point, as in diffusion, and then the point is what it reads.
func (o *objective) bootstrapVariables() map[*ir.Variable]bool {
	var predictions, misfits []*ir.Value
	for _, t := range o.terms {
		if t.kind == errorTerm && t.prediction != nil {
			predictions = append(predictions, t.prediction)
			misfits = append(misfits, t.value)
		}
	}
	f := o.f
	predicted := f.graph.Depends(predictions...)
	var futures, rewards []*ir.Value
	isReward := func(x *ir.Value) bool { return o.data[x] && !f.modelled()[x] && !isScaled(x) }
	f.graph.Walk(func(e flow.Edge) bool {
		if e.Node.Op == ir.Add && o.isLabel(e.To) && f.modelled()[e.From] && isDiscounted(e.From) {
			if i := slices.IndexFunc(e.Node.Args, isReward); i >= 0 {
				futures = append(futures, e.From)
				rewards = append(rewards, arranged(e.Node.Args[i]))
			}
		}
		// From the error to the sum that makes its target, there is no layer.
		return !predicted[e.From] && (o.moves[e.To] || e.Node.Op.Is(ir.Elementwise|ir.View))
	}, misfits...)

	future := f.graph.Depends(futures...)
	readsOtherInput := slices.ContainsFunc(f.Body.Params, func(v *ir.Value) bool {
		return f.isInput(v) && v.Rank() > 0 && predicted[v] && !future[v]
	})
	readsReward := slices.ContainsFunc(rewards, func(v *ir.Value) bool { return future[v] })
	if !readsOtherInput || readsReward {
		return nil
	}
	return setOf(f.variables(future, func(*ir.Variable) bool { return true }))
}

// isScaled reports whether v is a constant multiple of something.
func isScaled(v *ir.Value) bool {
	v = arranged(v)
	return (v.Op() == ir.Mul || v.Op() == ir.Div) && slices.ContainsFunc(v.Def.Args, isUniform)
}

// isDiscounted reports whether v has a factor, or is cut off where an episode ends.
func isDiscounted(v *ir.Value) bool {
	op := arranged(v).Op()
	return op == ir.Mul || op == ir.Select
}
