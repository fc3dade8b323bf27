// Package axes works out where each axis of a value comes from. The checks and
// the builder's messages use it.
//
// An axis is a product of factors, the slowest first, and each factor runs along
// an axis of an input or of a variable. A reshape only regroups the factors:
//
//	x          [batch, time, features]
//	Unflatten  [batch, time, features/hi, features/lo]
//	Transpose  [batch, features/hi, time, features/lo]
//	Flatten    [batch·features/hi, time, features/lo]
//
// Where an op lines up the axes of two inputs, as a loss does those of the features
// and the labels, they are unified, as in type inference. Layouts are computed on
// demand, and once, so the cost is linear in what the queried values depend on.
//
// This package is gradc's own, and may change in any release.
package axes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
)

// A Kind says what a factor runs along. Where two factors meet, the greater kind describes the result.
type Kind uint8

// The kinds.
const (
	Blank   Kind = iota // nothing: the elements repeat, or follow a fixed pattern
	Unknown             // something that the analysis has lost track of
	Learned             // an axis of a parameter, such as a layer's outputs
	Data                // an axis of an input
)

// An Origin is an axis of an input or of a variable.
type Origin struct {
	Kind  Kind
	Name  string    // from Named or Vary, or ""
	Input *ir.Value // for Data
	Axis  int       // of Input

	parent   *Origin // in the union-find forest
	siblings Layout  // that of Input
}

var (
	blank   = &Origin{Kind: Blank}
	unknown = &Origin{Kind: Unknown}
)

// Root returns the origin that stands for all those that were unified with o.
func (o *Origin) Root() *Origin {
	for o.parent != nil {
		o.parent = cmp.Or(o.parent.parent, o.parent)
		o = o.parent
	}
	return o
}

// unify records that two axes of inputs run side by side, unless they are known to differ.
func unify(a, b *Origin) {
	if a.beside(b.Root()) || b.beside(a.Root()) {
		return
	}
	a, b = a.Root(), b.Root()
	switch {
	case a.Input == b.Input, a.Name != "" && b.Name != "":
	case a.Name == "" && b.Name != "":
		a.parent = b
	default:
		b.parent = a
	}
}

// beside reports whether root is an axis of o's input.
func (o *Origin) beside(root *Origin) bool {
	return slices.ContainsFunc(o.siblings, func(a Axis) bool { return a.Whole() == root })
}

// A Factor is a run of Size places along an origin. A slice or a stride changes its size, but not its origin.
type Factor struct {
	*Origin
	Size int

	// Cut is the reshape that split the origin, if this is only a piece of it.
	Cut   *ir.Node
	whole int // for a piece, the size of the factor that was split
}

// An Axis is a product of factors, the slowest first. One of size 1 has none.
type Axis []Factor

// Size returns the number of places along a.
func (a Axis) Size() int {
	size := 1
	for _, f := range a {
		size *= f.Size
	}
	return size
}

// Kind returns the greatest kind of a's factors.
func (a Axis) Kind() Kind {
	kind := Blank
	for _, f := range a {
		kind = max(kind, f.Kind)
	}
	return kind
}

// Whole returns the origin that a runs along, or nil if it has several or only a piece of one.
func (a Axis) Whole() *Origin {
	if len(a) != 1 || a[0].Cut != nil {
		return nil
	}
	return a[0].Root()
}

// String returns the names of a's factors, with "_" for one that has none.
func (a Axis) String() string {
	if len(a) == 0 {
		return "1"
	}
	words := make([]string, len(a))
	for i, f := range a {
		words[i] = cmp.Or(f.Root().Name, "_")
		if f.Cut != nil && words[i] != "_" {
			words[i] = "part of " + words[i]
		}
	}
	return strings.Join(words, "·")
}

// A Layout has an Axis for each axis of a value. Values share layouts, which must not be changed.
type Layout []Axis

// String returns the layout as in "[batch·time, _]".
func (l Layout) String() string {
	words := make([]string, len(l))
	for i, a := range l {
		words[i] = a.String()
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// Factors returns the factors of all axes, the slowest first.
func (l Layout) Factors() Axis { return slices.Concat(l...) }

// Named reports whether any factor has a name.
func (l Layout) Named() bool {
	return slices.ContainsFunc(l.Factors(), func(f Factor) bool { return f.Root().Name != "" })
}

// A Source is a set of the things that a value is computed from.
type Source uint8

// The sources.
const (
	Inputs Source = 1 << iota
	Params
	States
	Noise  // a random draw, other than one that only drops elements
	Layers // a product or a convolution of data with parameters
)

// Has reports whether s has all of t.
func (s Source) Has(t Source) bool { return s&t == t }

type entry struct {
	layout Layout
	source Source
}

// An Analysis holds the layouts of one function's values.
type Analysis struct {
	entries map[*ir.Value]entry
	byName  map[string]*Origin
}

// New returns an analysis that knows no value yet.
func New() *Analysis {
	return &Analysis{entries: map[*ir.Value]entry{}, byName: map[string]*Origin{}}
}

// Declare says that v is the parameter of a function that port describes.
func (a *Analysis) Declare(v *ir.Value, port *ir.Port) {
	e := entry{layout: filled(unknown, v.Shape)}
	switch {
	case port.Role == ir.RoleArgument:
		e.source = Inputs
		for axis, size := range v.Shape {
			o := a.inputAxis(v, axis, port.AxisName(axis))
			o.siblings = e.layout
			e.layout[axis] = single(o, size)
		}
	case port.Var != nil && (port.Var.Kind == ir.Param || port.Var.Kind == ir.FrozenParam):
		e.source = Params
		for axis, size := range v.Shape {
			e.layout[axis] = single(&Origin{Kind: Learned}, size)
		}
	case port.Var != nil:
		e.source = States
	}
	a.entries[v] = e
}

func (a *Analysis) inputAxis(v *ir.Value, axis int, name string) *Origin {
	o := &Origin{Kind: Data, Name: name, Input: v, Axis: axis}
	if name != "" {
		o.parent = a.byName[name]
		a.byName[name] = o.Root()
	}
	return o
}

// Capture says that the parameter of a region that is still being built stands for outer.
func (a *Analysis) Capture(param, outer *ir.Value) { a.entries[param] = a.entry(outer) }

// Of returns v's layout.
func (a *Analysis) Of(v *ir.Value) Layout { return a.entry(v).layout }

// Source returns what v is computed from.
func (a *Analysis) Source(v *ir.Value) Source { return a.entry(v).source }

// Visited reports whether v, or a value that depends on it, has been asked about.
func (a *Analysis) Visited(v *ir.Value) bool {
	_, ok := a.entries[v]
	return ok
}

func (a *Analysis) entry(v *ir.Value) entry {
	if e, ok := a.entries[v]; ok {
		return e
	}
	switch n := v.Def; {
	case n == nil:
		return entry{layout: filled(unknown, v.Shape)}
	case n.Op == ir.Custom:
		a.entries[v] = a.entry(n.Args[0])
	case len(n.Regions) > 0:
		a.control(n)
	default:
		a.entries[v] = entry{source: a.source(n), layout: a.layout(v)}
	}
	return a.entries[v]
}

func (a *Analysis) source(n *ir.Node) Source {
	switch {
	case n.Op == ir.Update:
		return Params // a new leaf, so the optimizer's ops are never visited
	case n.Op == ir.Grad:
		return Inputs | Params | Layers
	case n.Op == ir.Random:
		return Noise
	case n.Op == ir.Select && n.Results[0].DType.IsFloat() && a.Source(n.Args[0]) == Noise && a.Source(n.Args[2]) == 0:
		return a.Source(n.Args[1]) // dropout
	}
	var s Source
	for _, arg := range n.Args {
		s |= a.Source(arg)
	}
	if (n.Op == ir.Dot || n.Op == ir.Conv || n.Op == ir.ConvInput) && s.Has(Inputs|Params) {
		s |= Layers
	}
	return s
}

// control finds the layouts inside n's regions, and of its results.
func (a *Analysis) control(n *ir.Node) {
	carries, scanned := n.Attrs.Carries, n.Attrs.Scanned
	args := make([]entry, len(n.Regions[0].Params))
	for i, arg := range n.Args[len(n.Args)-len(args):] {
		args[i] = a.entry(arg)
	}
	iterations := single(blank, n.Attrs.Count)
	for i := carries; i < carries+scanned; i++ {
		iterations = meet(iterations, args[i].layout[0])
		args[i].layout = args[i].layout[1:]
	}
	results := a.region(n.Regions[0], args)
	if carries > 0 {
		// A carry often starts as zeros, and gets its axes from the first iteration.
		for i := range carries {
			args[i] = args[i].meet(results[i])
		}
		results = a.region(n.Regions[0], args)
	}
	for _, r := range n.Regions[1:] {
		for i, other := range a.region(r, args) {
			results[i] = results[i].meet(other)
		}
	}
	for i, v := range n.Results {
		if len(results[i].layout) < v.Rank() {
			results[i].layout = slices.Concat(Layout{iterations}, results[i].layout)
		}
		a.entries[v] = results[i]
	}
}

// region returns the entries of r's results, and forgets those from any earlier arguments.
func (a *Analysis) region(r *ir.Region, args []entry) []entry {
	for _, n := range r.Nodes {
		for _, v := range n.Results {
			delete(a.entries, v)
		}
	}
	for i, p := range r.Params {
		a.entries[p] = args[i]
	}
	results := make([]entry, len(r.Results))
	for i, v := range r.Results {
		results[i] = a.entry(v)
	}
	return results
}

func (e entry) meet(other entry) entry {
	return entry{meetAll(e.layout, other.layout), e.source | other.source}
}
