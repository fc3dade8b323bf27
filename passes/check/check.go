// Package check finds the mistakes in a model that compile and run, but do not
// train what was meant. It reads the graph as the user built it, before any
// rewrite, and changes nothing.
//
// Every finding rests on one of three analyses: what a value depends on, where
// its gradient goes (both in package flow), and what is known of a value: its
// range, its meaning, and where its axes come from.
//
// This package is gradc's own, and may change in any release.
package check

import (
	"slices"
	"sync"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/passes/check/wiring"
	"github.com/gradc/gradc/passes/decompose"
)

// Run returns the findings in m, which must be well formed.
func Run(m *ir.Module) diag.List {
	c := newChecker(decompose.SpellOutAttention(m))
	c.optimizers()
	for _, f := range c.funcs {
		f.carriedStates()
		f.doubleUpdates()
		f.sharedForwards()
		f.firstOrderSteps()
		for _, p := range f.passes {
			p.leakedTargets() // before the operands of a swapped loss are judged one by one
		}
		f.expectations()
		for _, p := range f.passes {
			p.cutGradients()
			p.deadTerms()
			p.singularPoints()
			p.loggedSquashes()
			p.loneSoftmaxes()
		}
		f.batchSoftmaxes()
		f.invertedMasks()
		f.partwiseProducts()
		f.emptyBands()
		wiring.Check(f.Func, f.graph, c.blamed, c.report)
	}
	// The rest is about what is absent, so it comes last, and leaves alone
	// whatever a finding above has explained.
	dropped := c.droppedResults()
	c.idlePasses((*pass).readsNoParameter)
	c.notUpdated()
	c.unreached(dropped)
	c.idlePasses(func(*pass) bool { return true })
	c.reportDropped(dropped)
	c.futileTraining()
	return c.findings
}

// A checker holds what is known of a whole module.
type checker struct {
	*ir.Module
	funcs    []*function
	byName   map[string]*ir.Variable
	declared map[*ir.Variable]int // its index in Variables
	holders  map[*ir.Variable][]*ir.Optimizer
	updated  map[*ir.Variable]bool // whether any function assigns it
	allows   []*ir.Node
	imported map[diag.Pos]bool // where the nodes of a model's file are
	complete bool              // whether no function has lost gradients to an earlier error

	// These are worked out when a check first needs them.
	anchored func() map[*ir.Variable]bool // see [checker.findAnchored]
	learning func() map[*ir.Variable]bool // see [checker.findLearning]

	findings  diag.List
	explained map[*ir.Variable]bool // whether a finding says why it is not trained
	blamed    map[*ir.Node]bool     // whether a finding names it as the cause
}

// A function holds what is known of one function.
type function struct {
	*ir.Func
	c        *checker
	graph    *flow.Graph
	nodes    []*ir.Node // of all regions, in program order
	order    map[*ir.Node]int
	region   map[*ir.Node]*ir.Region
	users    map[*ir.Value][]*ir.Node
	ports    map[*ir.Value]*ir.Port
	version  map[*ir.Value]*ir.Variable // the variable of which a value is a version
	frozen   map[*ir.Variable]bool      // in this function alone
	passes   []*pass
	data     func() flow.Set        // what depends on an input
	modelled func() flow.Set        // see [function.findModelled]
	losses   func() map[string]bool // see [function.lossNames]
	facts
}

func newChecker(m *ir.Module) *checker {
	c := &checker{
		Module:    m,
		byName:    map[string]*ir.Variable{},
		declared:  map[*ir.Variable]int{},
		holders:   map[*ir.Variable][]*ir.Optimizer{},
		updated:   map[*ir.Variable]bool{},
		imported:  map[diag.Pos]bool{},
		complete:  true,
		explained: map[*ir.Variable]bool{},
		blamed:    map[*ir.Node]bool{},
	}
	c.anchored = sync.OnceValue(c.findAnchored)
	c.learning = sync.OnceValue(c.findLearning)
	for i, v := range m.Variables {
		c.byName[v.Name] = v
		c.declared[v] = i
	}
	for i, opt := range m.Optimizers {
		for _, v := range opt.Params {
			c.holders[v] = append(c.holders[v], &m.Optimizers[i])
		}
	}
	for _, f := range m.Funcs {
		c.funcs = append(c.funcs, c.newFunction(f))
		c.complete = c.complete && !f.LostGradients
	}
	return c
}

func (c *checker) newFunction(fn *ir.Func) *function {
	nodes := slices.Collect(fn.Body.All())
	f := &function{
		Func: fn, c: c, graph: flow.Of(fn.Body), nodes: nodes,
		order:   make(map[*ir.Node]int, len(nodes)),
		region:  map[*ir.Node]*ir.Region{},
		users:   make(map[*ir.Value][]*ir.Node, len(nodes)),
		ports:   map[*ir.Value]*ir.Port{},
		frozen:  map[*ir.Variable]bool{},
		version: map[*ir.Value]*ir.Variable{},
	}
	for i, p := range fn.Body.Params {
		f.ports[p] = &fn.Params[i]
		if v := fn.Params[i].Var; v != nil {
			f.version[p] = v
		}
	}
	for _, v := range fn.Frozen {
		f.frozen[v] = true
	}
	f.data = sync.OnceValue(f.findData)
	f.modelled = sync.OnceValue(f.findModelled)
	f.losses = sync.OnceValue(f.lossNames)
	for _, port := range fn.Results {
		c.updated[port.Var] = port.Var != nil
	}
	asks := map[*ir.Node][]*ir.Node{}
	for i, n := range f.nodes {
		f.order[n] = i
		if n.Imported {
			c.imported[n.Pos] = true
		}
		for _, v := range n.Args {
			f.users[v] = append(f.users[v], n)
		}
		for _, r := range n.Regions {
			for _, inner := range r.Nodes {
				f.region[inner] = r
			}
		}
		switch v := c.byName[n.Attrs.Name]; {
		case n.Op == ir.Allow:
			c.allows = append(c.allows, n)
		case n.Op == ir.Grad:
			backward := n.Args[0].Def
			asks[backward] = append(asks[backward], n)
			if v != nil {
				f.version[n.Args[1]] = v
			}
		case (n.Op == ir.Update || n.Op == ir.Assign) && v != nil:
			f.version[n.Results[0]] = v
		}
	}
	for _, n := range f.nodes {
		if n.Op == ir.Backward {
			f.passes = append(f.passes, f.newPass(n, asks[n]))
		}
	}
	return f
}

// trainable reports whether v is a parameter that is not frozen in f.
func (f *function) trainable(v *ir.Variable) bool {
	return v != nil && v.Kind == ir.Param && !f.frozen[v]
}

// isParameter reports whether v, which may be nil, is a parameter, frozen or not.
func isParameter(v *ir.Variable) bool {
	return v != nil && (v.Kind == ir.Param || v.Kind == ir.FrozenParam)
}

// isInput reports whether the caller passes v.
func (f *function) isInput(v *ir.Value) bool {
	port := f.ports[v]
	return port != nil && port.Role == ir.RoleArgument
}

// findData returns the values that are computed from an input.
func (f *function) findData() flow.Set {
	return f.graph.Trace(sinceUpdates, f.roots()...).From(filter(f.Body.Params, f.isInput)...)
}

// variables returns the variables that have a version in set, in the order of their declarations.
func (f *function) variables(set flow.Set, keep func(*ir.Variable) bool) []*ir.Variable {
	var found []*ir.Variable
	for value, in := range set {
		if v := f.version[value]; in && v != nil && keep(v) {
			found = append(found, v)
		}
	}
	slices.SortFunc(found, func(a, b *ir.Variable) int { return f.c.declared[a] - f.c.declared[b] })
	return slices.Compact(found)
}

func each[T, U any](list []T, f func(T) U) []U {
	results := make([]U, len(list))
	for i, x := range list {
		results[i] = f(x)
	}
	return results
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, x := range list {
		set[x] = true
	}
	return set
}

func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(x T) bool { return !keep(x) })
}

// report records d, unless an Allow accepts it, or it warns of what a model's file means.
func (c *checker) report(d diag.Diagnostic, sites ...*ir.Value) {
	foreign := d.Severity == diag.Warning && c.imported[d.Pos]
	if !foreign && !flow.Allowed(c.allows, d, sites...) {
		c.findings.Add(d)
	}
}
