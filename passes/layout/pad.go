package layout

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// mergePads makes one pad of two with the same fill. It is no rule of simplify's,
// whose concatenations are found among pads of one axis each.
func mergePads(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Pad || n.Args[0].Op() != ir.Pad {
		return nil
	}
	inner := n.Args[0].Def
	if inner.Args[1] != n.Args[1] || slices.Max(n.Attrs.Step) > 1 {
		return nil
	}
	a := ir.Attrs{Low: slices.Clone(inner.Attrs.Low), High: slices.Clone(inner.Attrs.High), Step: inner.Attrs.Step}
	for axis := range a.Low {
		a.Low[axis] += n.Attrs.Low[axis]
		a.High[axis] += n.Attrs.High[axis]
	}
	return b.Emit(ir.Pad, a, inner.Args...)
}
