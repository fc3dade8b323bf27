package factor

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
)

// dropVectors returns r with the form [attr.NoVectors] for each factorization whose vectors nothing reads.
func dropVectors(r *ir.Region) *ir.Region {
	uses := rewrite.Uses(r)
	b, m := rewrite.Begin(r)
	for _, n := range r.Nodes {
		at, hasVectors := attr.ValuesAt[string(n.Op)]
		isReadVectors := func(v *ir.Value) bool { return v.Index != at && uses[v] > 0 }
		if hasVectors && n.Attrs.Name != attr.NoVectors && !slices.ContainsFunc(n.Results, isReadVectors) {
			b.Origin = n.Origin
			m[n.Results[at]] = b.Emit(n.Op, ir.Attrs{Name: attr.NoVectors}, m.Get(n.Args)...)
			continue
		}
		var regions []*ir.Region
		for _, inner := range n.Regions {
			regions = append(regions, dropVectors(inner))
		}
		m.Set(n.Results, b.CopyWith(n, regions, m.Get(n.Args)...))
	}
	return b.Return(m.Get(r.Results)...)
}
