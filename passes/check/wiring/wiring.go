// Package wiring finds data that goes to the wrong place although every shape fits:
// samples that mix, reshapes that scramble, layers along the wrong axis, and labels
// that a prediction can see.
//
// The first three are read from the layouts of package axes. Many models mix samples
// or regroup axes on purpose, in more ways than could be listed, so each rule
// describes an accident, and all else is left alone. The last rests on package reads.
//
// This package is gradc's own, and may change in any release.
package wiring

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/axes"
	"github.com/gradc/gradc/ir/flow"
)

// A Reporter takes a finding, and the values on which an Allow would accept it.
type Reporter func(d diag.Diagnostic, sites ...*ir.Value)

// A function holds what is known of one function's forward pass.
type function struct {
	*axes.Analysis
	graph  *flow.Graph
	report Reporter
	ports  map[*ir.Value]*ir.Port
	nodes  []*ir.Node // that lead from an input to a loss or an output, in program order
	asks   []*ir.Node // the Grads
	losses []*ir.Value
	trace  func() flow.Trace // of those nodes, for following a value forwards

	comparisons []comparison
	predictions []*ir.Value
	targets     []*ir.Value // those that the model computes itself

	batch    *axes.Origin   // nil if it is not known
	declared bool           // whether the user has named the batch
	shared   []*axes.Origin // the inputs' axes that predictions and labels both have

	torn      func() map[*ir.Node]int      // see [function.findTorn]
	traversed func() map[*axes.Origin]bool // see [function.traversedAxes]

	warned map[*ir.Node]bool
}

// Check reports the findings in fn, whose graph is given. It leaves alone the nodes
// that are blamed for an earlier finding.
func Check(fn *ir.Func, graph *flow.Graph, blamed map[*ir.Node]bool, report Reporter) {
	// Nodes are known by their origins, which are the same at all sizes.
	explained := map[ir.Origin]bool{}
	for n, is := range blamed {
		explained[callOf(n)] = explained[callOf(n)] || is
	}
	f := &function{Analysis: axes.New(), graph: graph, report: report, ports: map[*ir.Value]*ir.Port{}, warned: map[*ir.Node]bool{}}
	if fn.Larger != nil {
		fn = fn.Larger
		f.graph = flow.Of(fn.Body)
		f.report = func(d diag.Diagnostic, sites ...*ir.Value) {
			d.Related = append(d.Related, diag.Related{Pos: fn.Pos, Message: fn.Name + " declares a varying axis with size 1, so it was checked at larger sizes"})
			report(d, sites...)
		}
	}
	for i, p := range fn.Body.Params {
		f.ports[p] = &fn.Params[i]
		f.Declare(p, f.ports[p])
	}
	var outputs []*ir.Value
	for i, port := range fn.Results {
		if port.Role == ir.RoleArgument {
			outputs = append(outputs, fn.Body.Results[i])
		}
	}
	for _, n := range fn.Body.Nodes {
		switch n.Op {
		case ir.Backward:
			f.losses = append(f.losses, n.Args[0])
		case ir.Grad:
			f.asks = append(f.asks, n)
		}
	}
	roots := slices.Concat(f.losses, outputs)
	for _, v := range roots {
		f.Of(v)
	}
	for n := range fn.Body.All() {
		if len(n.Results) > 0 && f.Visited(n.Results[0]) && f.fromData(n.Results[0]) && !n.Imported && !explained[callOf(n)] {
			f.nodes = append(f.nodes, n)
		}
	}
	f.trace = sync.OnceValue(func() flow.Trace { return f.graph.Trace(forward, roots...) })
	f.torn = sync.OnceValue(f.findTorn)
	f.traversed = sync.OnceValue(f.traversedAxes)
	f.findComparisons(roots)
	if len(f.losses) == 0 && len(f.comparisons) == 0 {
		f.predictions = outputs
	}
	f.findBatch(fn)

	// A scrambled tensor upsets all that follows, so it is the one cause to report.
	if !f.scrambles() && !f.misalignments() {
		f.mixedSamples()
		f.wrongAxes()
		f.visibleLabels()
	}
}

// forward keeps a walk within the forward pass.
func forward(e flow.Edge) bool { return e.Node.Op != ir.Grad && e.Node.Op != ir.Update }

func (f *function) fromData(v *ir.Value) bool { return f.Source(v).Has(axes.Inputs) }
func (f *function) learned(v *ir.Value) bool  { return f.Source(v).Has(axes.Inputs | axes.Params) }

// isLayer reports whether n multiplies data by weights.
func (f *function) isLayer(n *ir.Node) bool {
	if n.Op != ir.Dot && n.Op != ir.Conv && n.Op != ir.ConvInput {
		return false
	}
	return f.learned(n.Results[0]) && f.fromData(n.Args[0]) != f.fromData(n.Args[1])
}

// A role is what an axis's name says that it holds.
type role uint8

const (
	unnamed role = iota
	samples
	steps
	places
	features
)

var roles = map[string]role{
	"batch": samples, "batches": samples, "batch_size": samples,
	"time": steps, "t": steps, "seq": steps, "seq_len": steps, "sequence": steps, "step": steps, "steps": steps, "length": steps, "tokens": steps, "frames": steps,
	"height": places, "width": places, "nodes": places, "edges": places, "points": places,
	"feature": features, "features": features, "channel": features, "channels": features, "classes": features,
}

func (f *function) role(o *axes.Origin) role {
	if o == nil {
		return unnamed
	}
	o = o.Root()
	name := strings.ToLower(o.Name)
	if name == "width" && !slices.Contains(f.ports[o.Input].Names, "height") {
		return unnamed // alone, it may as well count features
	}
	return roles[name]
}

// findBatch takes for the batch the axis that is named so, or else the only one
// that predictions and labels share.
func (f *function) findBatch(fn *ir.Func) {
	for _, c := range f.comparisons {
		for _, factor := range f.Of(c.label).Factors() {
			o := factor.Root()
			if o.Kind != axes.Data || count(f.Of(c.prediction), o) == 0 || slices.Contains(f.shared, o) {
				continue
			}
			if len(f.shared) > 0 || f.leads(factor.Origin) {
				f.shared = append(f.shared, o)
			}
		}
	}
	for _, p := range fn.Body.Params {
		for _, a := range f.Of(p) {
			if o := a.Whole(); f.batch == nil && f.role(o) == samples {
				f.batch, f.declared = o, true
			}
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(f.shared), func(o *axes.Origin) bool { return f.role(o) != unnamed })
	if f.batch == nil && len(candidates) == 1 {
		f.batch = candidates[0]
	}
}

// leads reports whether only axes that are named as something other than the batch come before o
// in its input. Otherwise the batch may be one of those, which has one sample or has been lost track of.
func (f *function) leads(o *axes.Origin) bool {
	for axis := range o.Axis {
		if r := roles[strings.ToLower(f.ports[o.Input].AxisName(axis))]; r == unnamed || r == samples {
			return false
		}
	}
	return true
}

// count returns how many factors of l run along o.
func count(l axes.Layout, o *axes.Origin) int {
	n := 0
	for _, a := range l {
		for _, factor := range a {
			if factor.Root() == o {
				n++
			}
		}
	}
	return n
}

func (f *function) isBatch(a axes.Axis) bool { return f.batch != nil && a.Whole() == f.batch }

// describe returns what to call a factor's origin in a message.
func (f *function) describe(o *axes.Origin) string {
	switch root := o.Root(); {
	case root == f.batch:
		return "the batch"
	case root.Name != "":
		return fmt.Sprintf("the axis %q", root.Name)
	case o.Kind == axes.Data:
		return fmt.Sprintf("axis %d of %s", o.Axis, f.ports[o.Input].Name)
	case o.Kind == axes.Learned:
		return "a layer's outputs"
	}
	return "another axis"
}

// called returns n's op as the user wrote it.
func called(n *ir.Node) string { return cmp.Or(n.Call, string(n.Op)) }

func warning(code diag.Code, n *ir.Node, format string, args ...any) diag.Diagnostic {
	return diag.Diagnostic{Code: code, Severity: diag.Warning, Pos: n.Pos, Message: fmt.Sprintf(format, args...)}
}

// constants has the name that each code has in package diag.
var constants = map[diag.Code]string{
	diag.MixedSamples:  "MixedSamples",
	diag.ScrambledAxes: "ScrambledAxes",
	diag.WrongAxis:     "WrongAxis",
	diag.VisibleLabel:  "VisibleLabel",
}

// warn reports d about n's result with the given fixes, and an Allow as the last one.
// A node gets one warning.
func (f *function) warn(d diag.Diagnostic, n *ir.Node, fixes ...string) {
	if f.warned[n] {
		return
	}
	f.warned[n] = true
	d.Fixes = append(fixes, "if this is meant, call Allow(diag."+constants[d.Code]+") on the result")
	f.report(d, n.Results...)
}

// nearby is how many values a search around a node may visit. It keeps the checks linear.
const nearby = 64

// uses returns the edges by which v's elements, or what has been made of each, first
// enter an op that does more than map or move them.
func (f *function) uses(v *ir.Value) []flow.Edge {
	var found []flow.Edge
	queue := []*ir.Value{v}
	for i := 0; i < min(len(queue), nearby); i++ {
		for _, e := range f.trace().Out(queue[i]) {
			if !e.Node.Op.Is(ir.Elementwise|ir.View) && e.Node.Op != ir.Concat && e.Node.Op != ir.Pad {
				found = append(found, e)
			} else if !slices.Contains(queue, e.To) {
				queue = append(queue, e.To)
			}
		}
	}
	return found
}

// summed returns the axes of a Dot's operand that it sums over.
func summed(n *ir.Node, operand *ir.Value) []int {
	var list []int
	for axis := range operand.Rank() {
		if n.ResultAxis(slices.Index(n.Args, operand), axis) < 0 {
			list = append(list, axis)
		}
	}
	return list
}

// callOf returns what all the nodes of one of the user's calls have in common.
func callOf(n *ir.Node) ir.Origin {
	call := n.Origin
	call.Autocast = 0
	return call
}
