package axes

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
)

// This file has the layout of each op's result.

func single(o *Origin, size int) Axis {
	if size == 1 {
		return nil
	}
	return Axis{{Origin: o, Size: size}}
}

func filled(o *Origin, shape []int) Layout {
	l := make(Layout, len(shape))
	for axis, size := range shape {
		l[axis] = single(o, size)
	}
	return l
}

// layout returns the layout of v, whose node holds no region.
func (a *Analysis) layout(v *ir.Value) Layout {
	n := v.Def
	switch {
	case v.Elements() == 0, n.Op == ir.Update, n.Op == ir.Grad, n.Op == ir.Unwindow, n.Op == ir.ConvWeight:
		return filled(unknown, v.Shape)
	case n.Op == ir.Barrier, n.Op == ir.HostStart, n.Op == ir.HostWait:
		return a.Of(n.Args[v.Index])
	case n.Op.IsMatrix(): // which mixes all of a matrix, and keeps those of a batch apart
		l := filled(unknown, v.Shape)
		copy(l, a.Of(n.Args[0])[:n.Args[0].Rank()-2])
		return l
	case n.Op == ir.Reshape:
		return regroup(n, a.Of(n.Args[0]).Factors())
	case n.Op == ir.Standardize && v.Index > 0:
		var kept Layout
		for axis, along := range a.Of(n.Args[0]) {
			if !slices.Contains(n.Attrs.Axes, axis) {
				kept = append(kept, along)
			}
		}
		return kept
	case n.Op.Is(ir.Elementwise):
		l := a.Of(n.Args[0])
		for _, arg := range n.Args[1:] {
			l = meetAll(l, a.Of(arg))
		}
		return l
	}

	l := filled(blank, v.Shape)
	for i, arg := range n.Args {
		for axis, along := range a.Of(arg) {
			if to := n.ResultAxis(i, axis); to >= 0 {
				l[to] = meet(l[to], resized(along, v.Shape[to]))
			}
		}
	}
	switch at := n.Attrs.Axis; n.Op {
	case ir.Concat:
		l[at] = a.joined(n)
	case ir.Dot:
		f := n.Attrs.Formula
		for i, letter := range f.X {
			if j := strings.IndexRune(f.Y, letter); j >= 0 {
				meet(a.Of(n.Args[0])[i], a.Of(n.Args[1])[j]) // unifies the axes that are summed over, too
			}
		}
	case ir.Gather:
		// A fixed list of indices only rearranges the axis.
		if v.Rank() == n.Args[0].Rank() && l[at].Kind() == Blank {
			l[at] = resized(a.Of(n.Args[0])[at], v.Shape[at])
		}
	case ir.Window:
		copy(l[n.Args[0].Rank():], filled(unknown, n.Attrs.Size))
	}
	return l
}

// resized returns what is left of an axis that is sliced, padded or strided to a new size.
func resized(a Axis, size int) Axis {
	switch {
	case a.Size() == size:
		return a
	case len(a) == 1:
		return single(a[0].Origin, size)
	case a.Kind() == Blank:
		return single(blank, size)
	}
	return single(unknown, size)
}

// joined returns the axis along which n joins its operands. Parts of one size are
// a new, slowest factor. Otherwise the longest part describes the whole, as a
// sequence does that has a token put before it.
func (a *Analysis) joined(n *ir.Node) Axis {
	at := n.Attrs.Axis
	longest, alike := a.Of(n.Args[0])[at], true
	for _, arg := range n.Args[1:] {
		part := a.Of(arg)[at]
		alike = alike && sameSizes(part, longest)
		if part.Size() > longest.Size() {
			longest = part
		}
	}
	size := n.Results[0].Shape[at]
	switch {
	case longest.Kind() == Blank:
		return single(unknown, size)
	case alike && (at == 0 || len(longest) > 1):
		return slices.Concat(single(unknown, len(n.Args)), longest)
	}
	return resized(longest, size)
}

func sameSizes(a, b Axis) bool {
	return slices.EqualFunc(a, b, func(f, g Factor) bool { return f.Size == g.Size })
}

func meetAll(x, y Layout) Layout {
	both := make(Layout, len(x))
	for axis := range both {
		both[axis] = meet(x[axis], y[axis])
	}
	return both
}

// meet returns the axis that results where an op lines up a with b.
func meet(a, b Axis) Axis {
	switch {
	case b.Kind() == Blank || slices.Equal(a, b):
		return a
	case a.Kind() == Blank:
		return b
	case !sameSizes(a, b):
		if b.Kind() > a.Kind() || b.Kind() == a.Kind() && len(b) > len(a) {
			return b
		}
		return a
	}
	both := slices.Clone(a)
	for i, f := range b {
		if f.Kind == Data && a[i].Kind == Data && f.Cut == nil && a[i].Cut == nil {
			unify(a[i].Origin, f.Origin)
		}
		if f.Kind > a[i].Kind {
			both[i] = f
		}
	}
	return both
}

// regroup deals the factors out to the axes of the reshape n, and splits those that span two.
func regroup(n *ir.Node, factors Axis) Layout {
	shape := n.Attrs.To.Shape
	l := make(Layout, len(shape))
	for axis, need := range shape {
		for need > 1 {
			f := factors[0]
			switch {
			case need%f.Size == 0:
				factors = factors[1:]
			case f.Size%need == 0:
				f, factors[0] = f.split(n, need)
			default:
				// The axis ends at no fixed place of f. All that is known is
				// lost, up to where the old and the new shape agree again.
				lost := 1
				for lost%need != 0 {
					lost *= factors[0].Size
					factors = factors[1:]
				}
				factors = slices.Concat(single(unknown, lost/need), factors)
				f = Factor{Origin: unknown, Size: need}
			}
			l[axis] = l[axis].extended(f)
			need /= f.Size
		}
	}
	return l
}

// split cuts f into a slow piece of the given size, and a fast one.
func (f Factor) split(by *ir.Node, size int) (slow, fast Factor) {
	if f.Cut == nil {
		f.Cut, f.whole = by, f.Size
	}
	slow, fast = f, f
	slow.Size, fast.Size = size, f.Size/size
	return slow, fast
}

// extended returns a with f as its fastest factor. Pieces of one origin grow together again.
func (a Axis) extended(f Factor) Axis {
	if len(a) == 0 {
		return Axis{f}
	}
	last := &a[len(a)-1]
	pieces := last.Origin == f.Origin && last.Cut != nil && f.Cut != nil
	if !pieces && (last.Kind != Learned || f.Kind != Learned) {
		return append(a, f)
	}
	last.Size *= f.Size
	if !pieces || last.Size == last.whole {
		*last = Factor{Origin: last.Origin, Size: last.Size}
	}
	return a
}
