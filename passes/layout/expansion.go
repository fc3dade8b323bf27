package layout

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// An expansion is a few elementwise ops whose operands are all broadcasts, such as the gradient
// of a pool's windows. It has no order of its own in memory, so it can take the one that its user wants.

// reshapeOperands moves a reshape of a transpose inside an expansion. Under its
// final shape, that can follow its operands' order.
//
//	before:  reshape (transpose (mul (broadcast %a), (broadcast %b)))
//	after:   mul (reshape (transpose (broadcast %a))), (reshape (transpose (broadcast %b)))
func reshapeOperands(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Reshape || n.Args[0].Op() != ir.Transpose {
		return nil
	}
	transpose := n.Args[0].Def
	if !expands(transpose.Args[0], maxExpansionDepth) {
		return nil
	}
	return viewInside(b, transpose.Args[0], func(v *ir.Value) *ir.Value {
		return b.Reshape(b.Transpose(v, transpose.Attrs.Axes...), n.Results[0].Shape...)
	})
}

// expandInOrder moves a transpose inside an expansion that is unwindowed. The unwindow then
// reads each element at the point where it is computed, so the two fuse, and the windows never reach memory.
func expandInOrder(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Unwindow || n.Args[0].Op() != ir.Transpose {
		return nil
	}
	transpose := n.Args[0].Def
	windows := transpose.Args[0]
	expansion := windows
	if expansion.Op() == ir.Reshape {
		expansion = expansion.Def.Args[0]
	}
	if !expands(expansion, maxExpansionDepth) {
		return nil
	}
	return b.Emit(ir.Unwindow, *n.Attrs, viewInside(b, expansion, func(v *ir.Value) *ir.Value {
		return b.Transpose(b.Reshape(v, windows.Shape...), transpose.Attrs.Axes...)
	}))
}

// viewInside returns an expansion with a view taken of each of its broadcasts.
func viewInside(b *rewrite.Builder, v *ir.Value, take func(*ir.Value) *ir.Value) *ir.Value {
	if v.Op() == ir.Broadcast {
		return take(v)
	}
	args := make([]*ir.Value, len(v.Def.Args))
	for i, arg := range v.Def.Args {
		args[i] = viewInside(b, arg, take)
	}
	if v.Op() == ir.Convert { // whose attributes hold the shape
		return b.Convert(args[0], v.DType)
	}
	return b.Copy(v.Def, args...)[0]
}

// maxExpansionDepth is enough for a max-pool's gradient: a comparison, a conversion and a multiplication.
const maxExpansionDepth = 3

// expands reports whether v is at most depth elementwise ops on broadcasts.
func expands(v *ir.Value, depth int) bool {
	return depth > 0 && v.Op().Is(ir.Elementwise) && v.Op() != ir.Copy && !v.Op().Is(ir.Effect) &&
		!slices.ContainsFunc(v.Def.Args, func(arg *ir.Value) bool { return arg.Op() != ir.Broadcast && !expands(arg, depth-1) })
}

// orderOfWindows returns an order for windows that are a broadcast or an expansion, or nil. It is that of
// the first broadcast with an element for each window, which are counted by the first rank axes.
func orderOfWindows(windows *ir.Value, rank int) []int {
	if windows.Op() == ir.Broadcast {
		order := orderOf(windows.Shape[:rank], view.Spacing(windows))
		if order == nil {
			return nil
		}
		return append(order, rewrite.OtherAxes(windows.Rank(), order)...)
	}
	if expands(windows, maxExpansionDepth) {
		for _, arg := range windows.Def.Args {
			if order := orderOfWindows(arg, rank); order != nil {
				return order
			}
		}
	}
	return nil
}
