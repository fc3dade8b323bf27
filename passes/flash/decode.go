package flash

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// With one query, a block's matmuls become sums, which can gather the keys and values from the
// cache as they read them. But a node fuses only with a reader that takes each element once, and
// grouped heads take each several times. The block would then be copied, which takes longer than
// the sums do. So the views that repeat the heads move to the cache's side:
//
//	broadcast (select %new, %row, (gather %cache))    →    select %new', %row', (gather (broadcast %cache))

// withViewsFirst returns the block v with its views moved before its selects and gathers.
func withViewsFirst(b *rewrite.Builder, v *ir.Value) *ir.Value {
	switch n := v.Def; v.Op() {
	case ir.Broadcast, ir.Reshape, ir.Transpose:
		return sink(b, n, withViewsFirst(b, n.Args[0]))
	case ir.Select:
		return b.Select(n.Args[0], withViewsFirst(b, n.Args[1]), withViewsFirst(b, n.Args[2]))
	}
	return v
}

// sink returns the view of x.
func sink(b *rewrite.Builder, view *ir.Node, x *ir.Value) *ir.Value {
	switch n := x.Def; {
	case x.Op() == ir.Select:
		return b.Select(sink(b, view, n.Args[0]), sink(b, view, n.Args[1]), sink(b, view, n.Args[2]))
	case x.Op() == ir.Convert:
		return b.Convert(sink(b, view, n.Args[0]), x.DType)
	case x.Op() == ir.Gather && n.Args[1].Rank() == 1 && n.Attrs.Batch == 0:
		table, index := n.Args[0], n.Args[1]
		if axis := view.ResultAxis(0, n.Attrs.Axis); axis >= 0 {
			shape := slices.Clone(view.Results[0].Shape)
			shape[axis] = table.Shape[n.Attrs.Axis]
			return b.Emit(ir.Gather, ir.Attrs{Axis: axis}, viewAs(b, view, table, shape), index)
		}
	}
	return viewAs(b, view, x, view.Results[0].Shape)
}

// viewAs emits the view for another operand and shape.
func viewAs(b *rewrite.Builder, view *ir.Node, x *ir.Value, shape []int) *ir.Value {
	switch view.Op {
	case ir.Reshape:
		return b.Reshape(x, shape...)
	case ir.Transpose:
		return b.Transpose(x, view.Attrs.Axes...)
	}
	return b.Broadcast(x, shape, view.Attrs.Axes)
}
