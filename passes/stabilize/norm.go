package stabilize

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/autodiff"
)

// markNorms names the roots that are norms as the user wrote them. Later passes put slices
// and conversions between the ops, and autodiff could then no longer tell.
func markNorms(r *ir.Region) *ir.Region {
	return rewrite.Match(r, func(_ *ir.Region, b *rewrite.Builder, m rewrite.Mapping) rewrite.Pattern {
		return func(n *ir.Node) *ir.Value {
			if n.Op != ir.Sqrt && n.Op != ir.Pow || !autodiff.IsNorm(n) {
				return nil
			}
			return b.Emit(n.Op, ir.Attrs{Name: attr.Norm}, m.Get(n.Args)...)
		}
	})
}
