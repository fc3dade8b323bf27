// Package crop computes only the part of a tensor that is used. A classifier that reads an
// encoder's first token, or a sampler that reads a decoder's last, then pays for one row
// of the last layer, and so does its gradient:
//
//	before:  %h: f32[8,128,384] = dot %x, %w
//	         %y: f32[8,1,384] = slice %h
//	after:   %row: f32[8,1,384] = slice %x
//	         %y: f32[8,1,384] = dot %row, %w
//
// A walk from the results finds the box around all that is read of each value. Each node
// that can is then computed for its box alone. A marker or a check needs its operand whole, so
// every gradient that is asked for, and every failure, stays as it was.
//
// A slice that is left in the middle of a chain keeps it from fusing, and its gradient is a pad to the
// whole size. So the walk goes on through broadcasts and random draws, and unused nodes ask for nothing.
//
// This package is gradc's own, and may change in any release.
package crop

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// Run crops f.
func Run(f *ir.Func) {
	if !f.Body.Has(ir.Slice) {
		return
	}
	var inputs []*ir.Value
	for i, port := range f.Params {
		if port.Var == nil {
			inputs = append(inputs, f.Body.Params[i])
		}
	}
	f.Body = cropRegion(f.Body, inputs)
}

// dependents returns the values of r that depend on some inputs.
func dependents(r *ir.Region, inputs []*ir.Value) map[*ir.Value]bool {
	depends := map[*ir.Value]bool{}
	for _, v := range inputs {
		depends[v] = true
	}
	for _, n := range r.Nodes {
		if slices.ContainsFunc(n.Args, func(v *ir.Value) bool { return depends[v] }) {
			for _, v := range n.Results {
				depends[v] = true
			}
		}
	}
	return depends
}

// A span is the places from lo up to hi, along one axis.
type span struct{ lo, hi int }

// A box has a span for each axis of a value.
type box []span

func whole(shape []int) box {
	b := make(box, len(shape))
	for i, size := range shape {
		b[i].hi = size
	}
	return b
}

func (b box) shape() []int {
	shape := make([]int, len(b))
	for i, s := range b {
		shape[i] = s.hi - s.lo
	}
	return shape
}

// A cut is the boxes for which a node is computed. It has none if the node is unused.
type cut struct{ args, results []box }

// findCuts returns the nodes that can do with part of their work. What depends on no input
// stays whole, so that all sizes of a function can share one copy of it in the cache. A broadcast
// is never in the cache.
func findCuts(r *ir.Region, inputs []*ir.Value) map[*ir.Node]cut {
	varies := dependents(r, inputs)
	cuts := map[*ir.Node]cut{}
	usedWhole := map[*ir.Value]bool{}
	used := map[*ir.Value]box{}
	for _, v := range r.Results {
		usedWhole[v] = true
	}
	isUsed := func(v *ir.Value) bool { return usedWhole[v] || used[v] != nil }
	for _, n := range slices.Backward(r.Nodes) {
		if !slices.ContainsFunc(n.Results, isUsed) && isPlain(n) {
			cuts[n] = cut{}
			continue
		}
		c, ok := cut{}, false
		switch {
		case len(n.Results) == 0 || !varies[n.Results[0]] && n.Op != ir.Broadcast:
		case n.Op == ir.Slice:
			c, ok = cutOfSlice(n, used, usedWhole)
		case !slices.ContainsFunc(n.Results, func(v *ir.Value) bool { return usedWhole[v] }):
			c, ok = cutOf(n, used)
		}
		if ok {
			cuts[n] = c
		}
		for i, arg := range n.Args {
			if ok {
				used[arg] = hull(used[arg], c.args[i])
			} else {
				usedWhole[arg] = true
			}
		}
	}
	return cuts
}

// isPlain reports whether n only computes, and so may be left out if nothing reads its results.
func isPlain(n *ir.Node) bool {
	return n.Op.Is(ir.Elementwise|ir.Reduction|ir.View) && !n.Op.Is(ir.Marker|ir.Effect)
}

// hull returns the least box around two, of which the first may be nil.
func hull(a, b box) box {
	h := slices.Clone(b)
	for i, s := range a {
		h[i] = span{min(s.lo, b[i].lo), max(s.hi, b[i].hi)}
	}
	return h
}

func cutOfSlice(n *ir.Node, used map[*ir.Value]box, usedWhole map[*ir.Value]bool) (cut, bool) {
	y := n.Results[0]
	out := used[y]
	if out == nil || usedWhole[y] {
		out = whole(y.Shape)
	}
	in := make(box, len(out))
	for i, s := range out {
		in[i] = span{s.lo + n.Attrs.Start[i], s.hi + n.Attrs.Start[i]}
	}
	strided := slices.ContainsFunc(n.Attrs.Step, func(step int) bool { return step != 1 })
	return cut{[]box{in}, []box{out}}, !strided && y.Elements() > 0
}

// cutOf cuts n to what is used of its results, if that at least halves its work. A smaller
// gain is not worth sizes that suit vectors less, and the padding of each gradient.
func cutOf(n *ir.Node, used map[*ir.Value]box) (cut, bool) {
	l, ok := linksOf(n)
	if !ok {
		return cut{}, false
	}
	var first box
	for i, v := range n.Results {
		if used[v] != nil {
			first = hull(first, follow(used[v], l.results[i], n.Results[0].Shape))
		}
	}
	if first == nil || 2*(ir.Type{Shape: first.shape()}).Elements() > n.Results[0].Elements() {
		return cut{}, false
	}
	first = part(first, l.results[0], n.Results[0].Shape)
	if slices.Equal(first.shape(), n.Results[0].Shape) {
		return cut{}, false
	}
	var c cut
	for i, v := range n.Args {
		c.args = append(c.args, part(first, l.args[i], v.Shape))
	}
	for i, v := range n.Results {
		c.results = append(c.results, part(first, l.results[i], v.Shape))
	}
	return c, true
}

// follow returns the box of a node's first result that a box of a linked value asks for.
func follow(b box, links []int, shape []int) box {
	first := whole(shape)
	for axis, link := range links {
		if link != unlinked {
			first[link] = b[axis]
		}
	}
	return first
}

// part is the inverse of follow.
func part(first box, links []int, shape []int) box {
	b := whole(shape)
	for axis, link := range links {
		if link != unlinked {
			b[axis] = first[link]
		}
	}
	return b
}

func cropRegion(r *ir.Region, inputs []*ir.Value) *ir.Region {
	cuts := findCuts(r, inputs)
	b, m := rewrite.Begin(r)
	made := map[*ir.Value]box{} // the part that a cropped value holds
	fetch := func(v *ir.Value, want box) *ir.Value {
		if slices.Equal(want.shape(), m[v].Shape) {
			return m[v]
		}
		start := make([]int, len(want))
		for i, s := range want {
			start[i] = s.lo
			if made[v] != nil {
				start[i] -= made[v][i].lo
			}
		}
		return b.Emit(ir.Slice, ir.Attrs{Start: start, Size: want.shape(), Step: rewrite.Ones(len(want))}, m[v])
	}
	for _, n := range r.Nodes {
		b.Origin = n.Origin
		c, ok := cuts[n]
		if !ok {
			var regions []*ir.Region
			for _, inner := range n.Regions {
				regions = append(regions, cropRegion(inner, inner.Params))
			}
			m.Set(n.Results, b.CopyWith(n, regions, m.Get(n.Args)...))
			continue
		}
		if c.results == nil {
			continue
		}
		args := make([]*ir.Value, len(n.Args))
		for i, arg := range n.Args {
			args[i] = fetch(arg, c.args[i])
		}
		for i, v := range n.Results {
			made[v] = c.results[i]
		}
		if n.Op == ir.Slice {
			// A value of its own, since a gradient may be asked for it.
			m[n.Results[0]] = ownValue(b, args[0], m[n.Args[0]])
			continue
		}
		m.Set(n.Results, b.EmitNode(n.Op, attrsFor(n, c.results[0]), nil, args...))
	}
	return b.Return(m.Get(r.Results)...)
}

// attrsFor returns the attributes with which n computes a part of its first result.
func attrsFor(n *ir.Node, part box) ir.Attrs {
	a := *n.Attrs
	if n.Op == ir.Random {
		a.Size = a.To.Shape
		for _, s := range part {
			a.Start = append(a.Start, s.lo)
		}
	}
	if a.To.Shape != nil {
		a.To.Shape = part.shape()
	}
	return a
}

// ownValue returns a slice that was fetched from a source, as a value other than that source.
func ownValue(b *rewrite.Builder, fetched, source *ir.Value) *ir.Value {
	if fetched != source {
		return fetched
	}
	return b.Op(ir.Alias, source)
}
