package rewrite

import (
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// Retype returns a copy of r in which each element type t has become to(t). Floats must
// stay floats, and other types must stay as they are. r has no bounded axis.
func Retype(r *ir.Region, to func(ir.DType) ir.DType) *ir.Region {
	b, m := New(), Mapping{}
	for _, p := range r.Params {
		m[p] = b.Param(ir.Type{DType: to(p.DType), Shape: p.Shape})
	}
	for _, n := range r.Nodes {
		attrs := *n.Attrs
		attrs.To.DType = to(attrs.To.DType)
		if a := attrs.Data; a != nil && to(a.DType) != a.DType {
			attrs.Data = ir.NewArray(ir.Type{DType: to(a.DType), Shape: a.Shape})
			for i := range a.Elements() {
				dtype.Set(attrs.Data.DType, attrs.Data.Data, i, a.At(i))
			}
		}
		var regions []*ir.Region
		for _, inner := range n.Regions {
			regions = append(regions, Retype(inner, to))
		}
		b.Origin = n.Origin
		m.Set(n.Results, b.EmitNode(n.Op, attrs, regions, m.Get(n.Args)...))
	}
	return b.Return(m.Get(r.Results)...)
}
