// Package reads finds which elements of the inputs an element of a value is sure to
// read.
//
// It walks the graph backwards, with a few boxes of elements for each value. Attention
// widens a box to the keys that its mask lets through, a convolution to its taps, and
// a loop to the earlier iterations:
//
//	logits[b, 5, :]  <-  values[b, 0:6, :]  <-  embedded[b, 0:6, :]  <-  tokens[b, 0:6]
//
// The answer errs on the side of too little. A path is dropped where a mask cannot be
// evaluated, where indices are data, and where the input is corrupted before the first
// layer. Each node is visited once, and in a loop a few times.
//
// This package is gradc's own, and may change in any release.
package reads

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/axes"
	"github.com/gradc/gradc/ir/flow"
)

// mostBoxes is how many boxes are kept for one value.
const mostBoxes = 12

// A Tracer answers questions about one function.
type Tracer struct {
	layouts  *axes.Analysis
	graph    *flow.Graph
	ports    map[*ir.Value]*ir.Port
	patterns map[*ir.Value]axisSet
	fuel     int // left to the evaluation of an element
}

// New returns a tracer for the function that has these layouts, this graph and these parameters.
func New(layouts *axes.Analysis, graph *flow.Graph, ports map[*ir.Value]*ir.Port) *Tracer {
	return &Tracer{layouts: layouts, graph: graph, ports: ports, patterns: map[*ir.Value]axisSet{}}
}

func (t *Tracer) fromData(v *ir.Value) bool { return t.layouts.Source(v).Has(axes.Inputs) }
func (t *Tracer) layered(v *ir.Value) bool  { return t.layouts.Source(v).Has(axes.Layers) }

// outer returns the value that v stands for, if it is one that a region captures.
func (t *Tracer) outer(v *ir.Value) *ir.Value {
	for v.Def == nil && t.ports[v] == nil {
		edges := slices.Collect(t.graph.Into(v))
		if len(edges) != 1 || edges[0].From.Rank() != v.Rank() {
			break
		}
		v = edges[0].From
	}
	return v
}

// A Read is a box of elements, and how they are read.
type Read struct {
	Box    Box
	Ahead  *ir.Node // an op on the way that reads later places than its own, or nil
	Masked bool     // whether that op has a fixed mask
	Pooled bool     // whether the way leads through a summary of a sequence
	Joined bool     // whether they are joined with other data before the first layer
	Layers int      // on the way
}

// A Trace holds what is read of each value.
type Trace struct {
	*Tracer
	reads   map[*ir.Value][]Read
	inPlace bool   // see [Tracer.InPlace]
	always  bool   // whether to drop the paths through a fixed mask that the caller's data can change
	entries *Trace // if not nil, holds the only values from before the first layer that may be read
}

// All returns what the box b of v reads.
func (t *Tracer) All(v *ir.Value, b Box) *Trace { return (&Trace{Tracer: t}).run(v, b) }

// InPlace is like All, but no attention, convolution or loop reads any place other than
// its own. So it finds the place in the input that b stands for.
func (t *Tracer) InPlace(v *ir.Value, b Box) *Trace {
	return (&Trace{Tracer: t, inPlace: true}).run(v, b)
}

// Through is like All, but enters the network only where own does. That leaves out an
// encoder which is given what its decoder must write. Nor does it pass a mask that the caller adjusts.
func (t *Tracer) Through(own *Trace, v *ir.Value, b Box) *Trace {
	return (&Trace{Tracer: t, always: true, entries: own}).run(v, b)
}

func (t *Trace) run(v *ir.Value, b Box) *Trace {
	t.reads = map[*ir.Value][]Read{}
	t.add(v, Read{}, b)
	t.walk(v)
	return t
}

// walk hands the reads of the roots back to the parameters of their region.
func (t *Trace) walk(roots ...*ir.Value) {
	var order []*ir.Node
	seen := map[*ir.Node]bool{}
	var visit func(v *ir.Value)
	visit = func(v *ir.Value) {
		n := v.Def
		if n == nil || seen[n] || n.Op == ir.Grad || !t.fromData(v) {
			return
		}
		seen[n] = true
		for _, arg := range n.Args {
			visit(arg)
		}
		order = append(order, n)
	}
	for _, v := range roots {
		visit(v)
	}
	for _, n := range slices.Backward(order) {
		if len(n.Regions) > 0 && n.Op != ir.Custom {
			t.control(n)
			continue
		}
		for _, r := range t.reads[n.Results[0]] {
			t.node(n, r)
		}
	}
}

// add notes that the box b of v is read, in the way of r.
func (t *Trace) add(v *ir.Value, r Read, b Box) {
	if b.empty() || !t.fromData(v) || t.entries != nil && !t.layered(v) && t.entries.reads[v] == nil {
		return
	}
	r.Box = b
	for i, old := range t.reads[v] {
		alike := old.Pooled == r.Pooled && old.Joined == r.Joined
		if alike && old.Box.contains(b) && old.Layers <= r.Layers {
			return
		}
		// The shortest way to an element is kept apart, unless it covers the longer one.
		if both, ok := old.Box.union(b); ok && alike && (old.Layers == r.Layers || min(old.Layers, r.Layers) > 1 || r.Layers < old.Layers && b.contains(old.Box)) {
			if old.Ahead != nil || r.Ahead == nil {
				r.Ahead, r.Masked = old.Ahead, old.Masked
			}
			r.Box, r.Layers = both, min(old.Layers, r.Layers)
			t.reads[v][i] = r
			return
		}
	}
	if len(t.reads[v]) < mostBoxes {
		t.reads[v] = append(t.reads[v], r)
	}
}

// Find returns the shortest way in which e is read. Ways through a summary count only if pooled is true.
func (t *Trace) Find(e Element, pooled bool) (found Read, ok bool) {
	for _, r := range t.reads[e.Input] {
		if r.Box.contains(Point(e.At)) && (pooled || !r.Pooled) && (!ok || r.Layers < found.Layers) {
			found, ok = r, true
		}
	}
	return found, ok
}

// Offset returns how far e lies after the nearest elements that are read, along the one
// axis in which it differs from them. It returns 0 if e is read, or no such elements are.
func (t *Trace) Offset(e Element) (axis, offset int) {
	for _, r := range t.reads[e.Input] {
		if r.Pooled {
			continue
		}
		if r.Box.contains(Point(e.At)) {
			return 0, 0
		}
		for i, s := range r.Box {
			by := e.At[i] - min(max(e.At[i], s.Lo), s.Hi-1)
			if r.Box.contains(Point(e.Moved(i, -by).At)) && (offset == 0 || by*by < offset*offset) {
				axis, offset = i, by
			}
		}
	}
	return axis, offset
}
