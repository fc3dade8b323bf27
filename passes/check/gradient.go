package check

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/passes/check/prose"
)

// This file finds the gradients that are needed and do not arrive.
//
// A gradient is needed if Of asks for it, or if an optimizer looks it up for a
// parameter that the loss depends on. The op to blame is one that the dependence
// passes and the gradient does not.
//
// It is an error if Of gets nothing, or if the Backward gives no gradient at all.
// Otherwise the program trains something, and the cut may be meant. It is then a
// warning, and not even that if the parameter learns in some other way.

// A miss is a value that needs a gradient and gets none.
type miss struct {
	pos   diag.Pos // where it is asked for
	value *ir.Value
	name  string
	param *ir.Variable // if an optimizer asks
	cut   *ir.Node     // nil if there is no path at all
}

// cutGradients reports what Of asks for in vain, and the parameters of an
// optimizer's that the loss depends on and gives no gradient.
func (p *pass) cutGradients() {
	f := p.f
	cuts := p.cutFinder(p.depends)
	copies := sync.OnceValue(func() cutFinder { return p.cutFinder(p.everyPath()) })
	stepped := map[*ir.Optimizer]bool{}
	for _, ask := range p.taken {
		for _, opt := range f.c.holders[p.variable(ask)] {
			stepped[opt] = true
		}
	}
	var misses []miss
	for _, ask := range p.asks {
		x, v := ask.Args[1], p.variable(ask)
		if p.reach.Set[x] || ask.Attrs.Message == attr.AskOrZero {
			continue
		}
		m := miss{pos: ask.Pos, value: x, name: f.name(x), cut: cuts.after(x)}
		if m.cut != nil && !p.reach.Any(m.cut.Results) {
			// A side path, such as one through a mask, is not to blame if the value was copied into a parameter.
			if copied := copies().after(x); copied != nil && copied.Op == ir.Update && p.reach.Any(copied.Results) {
				m.cut = copied
			}
		}
		if isLookup(ask) {
			// Clipping may look up every parameter, also those that another loss trains.
			holders := f.c.holders[v]
			mine := len(stepped) == 0 || slices.ContainsFunc(holders, func(o *ir.Optimizer) bool { return stepped[o] })
			if m.cut == nil || !f.trainable(v) || !mine {
				continue
			}
			if len(p.taken) > 0 && f.c.learning()[v] {
				continue
			}
			m.param = v
		}
		misses = append(misses, m)
		f.c.explained[v] = true
		p.explained = true
	}
	p.reportMisses(misses)
}

// everyPath traces all that leads to the loss, also through assignments to parameters.
func (p *pass) everyPath() flow.Trace {
	return p.f.graph.Trace(func(flow.Edge) bool { return true }, p.loss)
}

// findLearning returns the parameters that get a gradient from some loss, or follow
// something else, as a moving average of other weights or of the data does.
func (c *checker) findLearning() map[*ir.Variable]bool {
	learning := map[*ir.Variable]bool{}
	for _, f := range c.funcs {
		for _, p := range f.passes {
			for _, ask := range p.training() {
				learning[p.variable(ask)] = true
			}
		}
	}
	for _, f := range c.funcs {
		for _, update := range f.updates() {
			v := f.version[update.Results[0]]
			learning[v] = learning[v] || f.follows(update)
		}
	}
	return learning
}

// follows reports whether update brings in another parameter or an input, and no
// gradient. One that only clips or decays its parameter does not.
func (f *function) follows(update *ir.Node) bool {
	own := f.version[update.Results[0]]
	isOther := func(x *ir.Value) bool {
		return isParameter(f.version[x]) && f.version[x] != own || f.isInput(x) && x.Rank() > 0
	}
	found, stepped := isOther(update.Args[0]), false
	f.graph.Walk(func(e flow.Edge) bool {
		stepped = stepped || e.Node.Op == ir.Grad
		found = found || withinForward(e) && isOther(e.From)
		return withinForward(e) && !found && !stepped
	}, update.Args[0])
	return found && !stepped
}

// reportMisses gives one message for each cause.
func (p *pass) reportMisses(misses []miss) {
	causes := memo[*ir.Node, string]{nil: ""}
	cause := func(m miss) string {
		return causes.get(m.cut, func(cut *ir.Node) string { return called(cut) + cut.Pos.String() })
	}
	for _, group := range groupBy(misses, cause) {
		first := group[0]
		words := each(groupBy(group, func(m miss) string { return m.name }), func(same []miss) string { return same[0].name })
		list := prose.List(words)
		d := diag.Diagnostic{Code: diag.NoGradient, Pos: first.pos}
		if first.cut == nil {
			d.Message = "no gradient: the loss does not depend on " + list
			d.Related, d.Fixes = p.disconnected(first.value, list)
			d.Fixes = append(d.Fixes, "ask with OrZero, if a gradient of zero is meant")
		} else {
			p.f.c.blamed[first.cut] = true
			d.Message = fmt.Sprintf("no gradient: every path from %s to the loss is cut by %s", list, called(first.cut))
			d.Related, d.Fixes = explainCut(first.cut)
		}
		if !slices.ContainsFunc(group, func(m miss) bool { return m.param == nil }) {
			p.adviseOptimizer(&d, first.cut, words)
		}
		sites := append(each(group, func(m miss) *ir.Value { return m.value }), p.loss)
		p.f.c.report(d, sites...)
	}
}

// adviseOptimizer completes the finding d, about parameters that only an optimizer asks for.
func (p *pass) adviseOptimizer(d *diag.Diagnostic, cut *ir.Node, params []string) {
	if len(p.taken) == 0 {
		// To accept the cut would leave nothing to train. But if the loss reaches the
		// parameters of another optimizer, the cut is right and the Step is the wrong one's.
		other := p.f.variables(p.reach.Set, func(v *ir.Variable) bool { return p.f.trainable(v) && len(p.f.c.holders[v]) > 0 })
		if len(other) > 0 {
			opt := p.f.c.holders[other[0]][0]
			d.Fixes = slices.Insert(d.Fixes, 0, fmt.Sprintf("pass this Backward to the Step of %s, whose parameters it does reach", optimizerName(opt)))
			for _, v := range other {
				p.f.c.explained[v] = true
			}
		}
		return
	}
	if cut.Op == ir.Update && slices.Contains(targets(p.taken), cut.Results[0]) {
		return // the loss trains only a copy, which the next call overwrites
	}
	d.Severity = diag.Warning
	keep := fmt.Sprintf("if this loss is not meant to train %s, leave %s out of the optimizer, or call f.Freeze on the scope that holds %s",
		prose.List(params), prose.Them(len(params)), prose.Them(len(params)))
	// A Detach is written on purpose, and so are labels that a teacher makes. The
	// fix that keeps the program as it is then comes first.
	if cut.Op == ir.Detach || p.onlyMakesTargets(cut) {
		d.Fixes = slices.Insert(d.Fixes, 0, keep)
	} else {
		d.Fixes = append(d.Fixes, keep)
	}
	d.Fixes = append(d.Fixes, "accept the cut, with Allow(diag.NoGradient) on its result")
}

// onlyMakesTargets reports whether n's results reach the loss only as targets or labels.
func (p *pass) onlyMakesTargets(n *ir.Node) bool {
	return !p.f.graph.Walk(func(e flow.Edge) bool { return !isTarget(e.To) }, p.loss).Any(n.Results)
}

// explainCut says why no gradient passes n, and how to get one past it.
func explainCut(n *ir.Node) ([]diag.Related, []string) {
	why := "has no gradient"
	fixes := []string{"take the loss of the value before this " + called(n)}
	switch {
	case isSample(n):
		why, fixes = explainSample(n)
	case n.Op == ir.Detach:
		why = "stops the gradient"
		fixes = []string{"remove this Detach, or apply it only to a copy that the loss does not read"}
	case n.Op == ir.Update:
		why = "copies the value into " + n.Attrs.Name + ", and no gradient flows through an assignment to a parameter"
		fixes = []string{"take the loss of the value itself, not of its copy in " + n.Attrs.Name}
	case n.Op.Is(ir.Flat):
		why = "has a gradient of zero everywhere"
		fixes = append(fixes, fmt.Sprintf("pass the gradient straight through: x.Add(x.%s().Sub(x).Detach())", called(n)))
	case !n.Results[0].DType.IsFloat():
		why = "gives integers, which carry no gradient"
		if n.Results[0].DType == ir.Bool {
			why = "gives bools, which carry no gradient"
		}
		fixes = append(fixes, "use a soft form, such as Softmax for ArgMax or Sigmoid for a comparison")
	}
	return []diag.Related{note(n.Pos, "this %s %s", called(n), why)}, fixes
}

// isSample reports whether n is part of the Sample of one of package dist's distributions.
func isSample(n *ir.Node) bool { return strings.HasSuffix(n.Call, ".Sample") }

// explainSample is [explainCut] for a Sample, whose own ops mean nothing to the user.
func explainSample(n *ir.Node) (why string, fixes []string) {
	const score = "weight the sample's LogProb by its detached cost, as REINFORCE does, and minimize that"
	switch strings.TrimSuffix(n.Call, ".Sample") {
	case "Bernoulli", "Categorical", "Poisson":
		return "draws whole numbers, which do not move smoothly with the parameters", []string{score}
	}
	return "draws values that pass no gradient", []string{"draw with RSample, whose values move with the parameters", score}
}

// disconnected says what the loss reads in place of x, which is called name.
func (p *pass) disconnected(x *ir.Value, name string) ([]diag.Related, []string) {
	if input, from := p.handedOver(x); input != nil {
		return []diag.Related{note(input.Pos, "the loss reads the input %s; a gradient cannot follow it back into %s", input.Name, from.Name)},
			[]string{fmt.Sprintf("compute %s from %s here in %s, in place of taking it as an input", input.Name, name, p.f.Name)}
	}
	return []diag.Related{p.leaves()}, []string{"compute the loss from " + name}
}

// handedOver returns an input that the loss reads, and another function which
// computes an output of the same type from what x is there, if there are such.
// That is the same variable, or an input of the same type.
func (p *pass) handedOver(x *ir.Value) (*ir.Port, *function) {
	for _, other := range p.f.c.funcs {
		for i, out := range other.Body.Results {
			if other == p.f || other.Results[i].Role != ir.RoleArgument {
				continue
			}
			fromX := func() bool {
				reached := other.graph.Reaches(out)
				if v := p.f.version[x]; v != nil {
					return slices.Contains(other.variables(reached, other.trainable), v)
				}
				return slices.ContainsFunc(other.Body.Params, func(in *ir.Value) bool {
					return reached[in] && other.ports[in].Role == ir.RoleArgument && in.Equal(x.Type)
				})
			}
			for _, in := range p.f.Body.Params {
				if p.f.ports[in].Role == ir.RoleArgument && p.reach.Set[in] && in.Equal(out.Type) && fromX() {
					return p.f.ports[in], other
				}
			}
		}
	}
	return nil, nil
}

// leaves returns a note that lists what the loss is computed from.
func (p *pass) leaves() diag.Related {
	var words []string
	depends := p.f.graph.Depends(p.loss)
	for _, v := range p.f.Body.Params {
		if port := p.f.ports[v]; depends[v] && port.Role != ir.RoleKey {
			word := p.f.name(v)
			switch {
			case port.Var == nil || p.f.trainable(port.Var):
			case isParameter(port.Var):
				word = "the frozen " + word
			default:
				word = "the state " + word
			}
			words = append(words, word)
		}
	}
	if len(words) == 0 {
		words = []string{"constants"}
	}
	pos := p.node.Pos
	if loss := flow.Bare(p.loss); loss.Def != nil {
		pos = loss.Def.Pos
	}
	return note(pos, "the loss reads only %s", prose.List(words))
}
