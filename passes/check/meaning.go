package check

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// This file finds the operands that are not what their loss takes them for.
//
// A loss marks what it expects with an Expect. What a value is comes from the op that
// made it: a softmax gives probabilities, and a layer raw scores. That meaning is kept by
// the ops that only move elements, by averaging, and by arithmetic with constants as
// long as the range still fits. Anything else makes it unknown, which is never reported.

// A meaning is what a tensor's numbers stand for, and the op that made them so.
type meaning struct {
	kind meaningKind
	from *ir.Node
}

type meaningKind uint8

const (
	unknown     meaningKind = iota
	neutral                 // a constant or a mask, which leaves a meaning as it is
	weights                 // a variable
	scores                  // a layer's raw output
	probability             // a softmax's or a sigmoid's output
	negated                 // a probability's negative, on the way to 1-p
	logProbability
)

func (f *function) meaning(v *ir.Value) meaning { return f.meanings.get(f.source(v), f.findMeaning) }

func (f *function) findMeaning(v *ir.Value) meaning {
	n := v.Def
	switch {
	case f.version[v] != nil && f.version[v].Kind != ir.State:
		return meaning{kind: weights}
	case v.DType == ir.Bool || v.Op() == ir.Const || v.Op() == ir.Random:
		return meaning{kind: neutral}
	case n == nil:
		return meaning{}
	}
	operands := copiedParts(n)
	switch n.Op {
	case ir.Cond:
		operands = each(n.Regions, func(r *ir.Region) *ir.Value { return r.Results[v.Index] })
	case ir.ScatterAdd, ir.ScatterMax, ir.ScatterMin:
		operands = []*ir.Value{n.Args[0], n.Args[2]}
	case ir.Softmax, ir.Sigmoid:
		return meaning{probability, n}
	case ir.LogSoftmax, ir.LogSigmoid:
		return meaning{logProbability, n}
	case ir.Exp:
		if f.meaning(n.Args[0]).kind == logProbability {
			return meaning{probability, n}
		}
	case ir.Dot, ir.Conv:
		if slices.ContainsFunc(n.Args, func(x *ir.Value) bool { return f.meaning(x).kind == weights }) {
			return meaning{scores, n}
		}
	case ir.Div:
		if f.isShare(n) {
			return meaning{probability, n}
		}
		if f.meaning(n.Args[1]).kind == neutral {
			operands = n.Args
		}
		if total := n.Args[0]; operands != nil && total.Op() == ir.Sum && f.span(v).hi <= 1 { // a mean
			operands = total.Def.Args
		}
	case ir.Sub:
		// Scores less other scores may be normalized by hand; 1-p is a probability.
		if slices.ContainsFunc(n.Args, func(x *ir.Value) bool { return f.meaning(x).kind == neutral }) {
			operands = n.Args
		}
	case ir.Neg:
		switch f.meaning(n.Args[0]).kind {
		case neutral, probability, negated:
			operands = n.Args
		}
	case ir.Add, ir.Mul, ir.Max, ir.Min, ir.Mean, ir.Amax, ir.Amin, ir.Convert, ir.ReLU:
		operands = n.Args
	}
	if operands == nil {
		return meaning{}
	}
	m := meaning{kind: neutral}
	for _, x := range operands {
		switch other := f.meaning(x); {
		case other.kind == neutral, other.kind == m.kind, other.kind == weights && m.kind == scores:
		case m.kind == neutral, m.kind == weights && other.kind == scores:
			m = other
		default:
			return meaning{}
		}
	}
	switch s := f.span(v); {
	case m.kind == scores && s.hi <= 0:
		return meaning{}
	case m.kind != probability && m.kind != negated, n.Op == ir.Select, n.Call == "Interpolate", len(n.Args) == 1 && n.Op != ir.Neg:
		// A mask's fill says nothing of the other elements. An interpolation stays in
		// its operand's range, and one operand has been judged already.
	case s.lo >= -1 && s.hi <= 0:
		m.kind = negated
	case s.lo < 0 && s.lo > -inf, s.hi > 2 && s.hi < inf:
		// Dropout may double a probability. Spread wider, as in 30*sigmoid(z), it is a capped score.
		return meaning{}
	case s.lo >= 0:
		m.kind = probability
	}
	return m
}

// expectations reports the operands that are not what an Expect says.
func (f *function) expectations() {
	for _, n := range f.nodes {
		if n.Op != ir.Expect || f.c.blamed[n] {
			continue
		}
		switch n.Attrs.Name {
		case attr.Logits:
			f.expectLogits(n, n.Attrs.Message)
		case attr.LogProbs:
			f.expectLogProbs(n)
		case attr.Target:
			f.expectDistribution(n)
		case attr.Signs:
			f.expectLabels(n, "-1 or +1", func(y float64) bool { return math.Abs(y) == 1 })
		case attr.Classes:
			f.expectLabels(n, fmt.Sprintf("0 to %d", n.Attrs.Count-1), func(y float64) bool {
				return y >= 0 && y < float64(n.Attrs.Count) || slices.Contains(n.Attrs.Start, int(y))
			})
		}
	}
}

// squash returns what to call the op that made a probability.
func squash(n *ir.Node) string {
	if n.Op == ir.Div {
		return "quotient of exponentials"
	}
	return called(n)
}

// expectLogits reports n, a part of the given loss, if its operand is a probability.
func (f *function) expectLogits(n *ir.Node, loss string) {
	m := f.meaning(n.Args[0])
	if m.kind != probability || n.Op != ir.Expect && f.c.blamed[m.from] {
		return
	}
	f.c.blamed[m.from] = true
	// A loss of gradc's says that it takes logits. One written by hand may be meant as it is.
	severity := diag.Error
	if n.Op != ir.Expect {
		severity = diag.Warning
	}
	f.c.report(diag.Diagnostic{
		Code:     diag.DoubleSquash,
		Severity: severity,
		Pos:      n.Pos,
		Message:  fmt.Sprintf("double squash: %s takes logits and squashes them itself, but is given probabilities", loss),
		Related:  []diag.Related{note(m.from.Pos, "they come from this %s", squash(m.from))},
		Fixes:    []string{fmt.Sprintf("give %s the scores from before the %s", loss, squash(m.from))},
	}, n.Args[0])
}

func (f *function) expectLogProbs(n *ir.Node) {
	m, loss := f.meaning(n.Args[0]), n.Attrs.Message
	d := diag.Diagnostic{Code: diag.ProbNotLog, Pos: n.Pos}
	switch m.kind {
	case probability:
		d.Message = "probabilities"
		d.Fixes = []string{"call Log on them"}
		// To replace the Softmax would also change whatever else reads it.
		if m.from.Op == ir.Softmax && f.onlyFeeds(m.from, n) {
			d.Fixes = []string{"use LogSoftmax in place of Softmax"}
		}
		d.Related = []diag.Related{note(m.from.Pos, "they come from this %s", squash(m.from))}
	case scores:
		d.Severity = diag.Warning
		d.Message = "raw scores"
		d.Related = []diag.Related{note(m.from.Pos, "they come from this %s", called(m.from))}
		d.Fixes = []string{fmt.Sprintf("call LogSoftmax(%d) on them", n.Attrs.Axis)}
	default:
		// Whatever it is, no logarithm of a probability is positive.
		s := f.span(n.Args[0])
		if s.lo < 0 || s.hi <= 0 || s.from == nil {
			return
		}
		d.Severity = diag.Warning
		d.Message = "numbers that are never negative"
		d.Related = []diag.Related{note(s.from.Pos, "their range comes from this %s", called(s.from))}
		d.Fixes = []string{"if they are probabilities, call Log on them", "if they are negated log-probabilities, remove the negation"}
	}
	d.Message = fmt.Sprintf("not log-probabilities: %s takes log-probabilities, but is given %s", loss, d.Message)
	f.c.report(d, n.Args[0])
}

// expectDistribution reports log-probabilities as the target of a loss that takes probabilities.
func (f *function) expectDistribution(n *ir.Node) {
	loss := n.Attrs.Message
	if loss != "KLDiv" && loss != "CrossEntropy" {
		return
	}
	m := f.meaning(n.Args[0])
	takesLogs := func(user *ir.Node) bool { return user.Op == ir.Expect && user.Attrs.Name == attr.LogProbs }
	if m.kind != logProbability || f.span(n.Args[0]).hi > 0 || slices.ContainsFunc(f.users[n.Results[0]], takesLogs) {
		return
	}
	f.c.report(diag.Diagnostic{
		Code:     diag.LabelDomain,
		Severity: diag.Warning,
		Pos:      n.Pos,
		Message:  fmt.Sprintf("label domain: the target of %s holds probabilities, but is given their logarithms", loss),
		Related:  []diag.Related{note(m.from.Pos, "they come from this %s", called(m.from))},
		Fixes:    []string{"call Exp on the target"},
	}, n.Args[0])
}

// onlyFeeds reports whether the result of n goes to user as it is, and nowhere else.
func (f *function) onlyFeeds(n, user *ir.Node) bool {
	v := n.Results[0]
	return user.Args[0] == v && len(f.users[v]) == 1 && !slices.Contains(f.Body.Results, v)
}

func (f *function) expectLabels(n *ir.Node, domain string, valid func(float64) bool) {
	set := f.values(n.Args[0])
	wrong := slices.IndexFunc(set.values, func(y float64) bool { return !valid(y) })
	if wrong < 0 {
		return
	}
	fix := "make the labels " + domain
	switch lo, hi := slices.Min(set.values), slices.Max(set.values); {
	case n.Attrs.Name == attr.Signs && lo == 0 && hi <= 1:
		fix = "turn 0 and 1 into -1 and +1 with y.Mul(2).Sub(1)"
	case n.Attrs.Name == attr.Classes && lo >= 1 && hi == float64(n.Attrs.Count):
		fix = "count the classes from 0, with y.Sub(1)"
	case n.Attrs.Name == attr.Classes && lo < 0:
		fix += ", or declare the other value as the index to ignore"
	}
	f.c.report(diag.Diagnostic{
		Code:    diag.LabelDomain,
		Pos:     n.Pos,
		Message: fmt.Sprintf("label domain: %s takes labels of %s, but is given %v", n.Attrs.Message, domain, set.values[wrong]),
		Related: []diag.Related{note(set.from.Pos, "the labels come from this %s", called(set.from))},
		Fixes:   []string{fix},
	}, n.Args[0])
}
