package check

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
)

// This file finds the terms of a loss that depend on what it trains, but give that
// no gradient, as a count of errors does.
//
// The loss is taken apart from the top, through the sums, means and scalings that the
// user wrote. What remains are its terms. Several idioms add a term with no gradient
// on purpose, and each is recognised by what else reads the term or its cut.

// A term is an operand of one of the additions that make up a loss.
type term struct {
	*ir.Value
	sum *ir.Node
}

// A termFinder takes a loss apart.
type termFinder struct {
	f       *function
	moves   flow.Set // what passes a gradient to a trained parameter
	follows flow.Set // what depends on one

	seen     flow.Set
	detached []*ir.Value // what the terms that are detached whole are copies of
	dead     []term
}

// deadTerms reports the dead terms of p's loss.
func (p *pass) deadTerms() {
	if !p.moves()[p.loss] {
		return
	}
	t := termFinder{f: p.f, moves: p.moves(), follows: p.depends.From(targets(p.training())...), seen: flow.Set{}}
	t.visit(p.loss, nil)
	// A Go loop over the parameters makes one term for each, all at one position.
	for _, same := range groupBy(t.dead, func(dead term) diag.Pos { return dead.Def.Pos }) {
		if !t.isStraightThrough(same[0]) {
			p.reportDeadTerm(same[0])
		}
	}
}

// visit descends from v. sum is the addition of the user's that v is a term of.
func (t *termFinder) visit(v *ir.Value, sum *ir.Node) {
	n := v.Def
	if n == nil || t.seen[v] || !t.follows[v] {
		return
	}
	t.seen[v] = true
	scale := slices.IndexFunc(n.Args, func(arg *ir.Value) bool { return !t.follows[arg] })
	adds := (n.Op == ir.Add || n.Op == ir.Sub) && (n.Call == "Add" || n.Call == "Sub")
	listsLosses := n.Op == ir.Concat && n.Call == "Stack" && len(n.Args) == v.Elements()
	reduces := n.Op == ir.Sum || n.Op == ir.Mean || n.Op == ir.Convert
	switch {
	case n.Op == ir.Detach:
		t.detached = append(t.detached, n.Args[0])
	case adds, listsLosses:
		for _, arg := range n.Args {
			t.visit(arg, n)
		}
	case n.Op == ir.Mul && scale >= 0, n.Op == ir.Div && scale == 1:
		if k, known := t.f.uniform(n.Args[scale]); !known || k != 0 {
			t.visit(n.Args[1-scale], sum)
		}
	case n.Op.Is(ir.View), n.Op == ir.Allow, n.Op == ir.Neg,
		reduces && (t.moves[v] || flow.Bare(n.Args[0]).Op() == ir.Detach):
		t.visit(n.Args[0], sum)
	case sum != nil && !t.moves[v]:
		t.dead = append(t.dead, term{v, sum})
	}
}

// isStraightThrough reports whether hard is as in hard - Detach(soft) + soft, where
// soft's gradient stands in for its own.
func (t *termFinder) isStraightThrough(hard term) bool {
	return slices.ContainsFunc(t.detached, func(soft *ir.Value) bool {
		return t.seen[soft] && t.moves[soft] && soft.Equal(hard.Type)
	})
}

func (p *pass) reportDeadTerm(t term) {
	depends := p.f.graph.Trace(sinceUpdates, t.Value)
	asks := filter(p.training(), func(ask *ir.Node) bool { return depends.Set[ask.Args[1]] })
	if len(asks) == 0 {
		return
	}
	cut := p.cutFinder(depends).after(asks[0].Args[1])
	if cut == nil || p.f.c.blamed[cut] || cut.Op == ir.Detach && p.isOffset(t, cut) {
		return
	}
	related, fixes := explainCut(cut)
	train := "to train on it, " + fixes[0]
	if cut.Op != ir.Detach && !isSample(cut) {
		train = "to train on it, use a smooth surrogate, such as a cross-entropy for a count of errors"
	}
	p.f.c.report(diag.Diagnostic{
		Code:     diag.DeadTerm,
		Severity: diag.Warning,
		Pos:      t.Def.Pos,
		Message: fmt.Sprintf("dead term: this %s is added to the loss and depends on %s, but trains nothing",
			called(t.Def), names(each(asks, p.variable))),
		Related: append(related, note(t.sum.Pos, "the term is added here")),
		Fixes:   []string{"if it is only to be watched, leave it out of the loss, and output it as a metric", train},
	}, t.Value, p.loss)
}

// isOffset reports whether t, which detach cuts, is a constant that belongs to a live term.
func (p *pass) isOffset(t term, detach *ir.Node) bool {
	// Inside a reduction it is a baseline or a target. Used twice, it is a shift that the loss takes back.
	if t.sum.Results[0].Elements() > 1 || len(p.depends.Out(t.Value)) > 1 {
		return true
	}
	// If the detached value is also the target of a live term, this is the rest of
	// that formula, as a teacher's entropy is of a divergence.
	rest := p.f.graph.Walk(func(e flow.Edge) bool { return e.From != t.Value && p.depends.Set[e.From] }, p.loss)
	return rest[detach.Results[0]]
}
