package kernel

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// IsScatter reports whether the kernel is a scatter, which saves a copy if it may work in place.
func (k *Kernel) IsScatter() bool { return k.Solitary != nil && k.Solitary.Op.IsScatter() }

// ScatterDomain returns the loops over the update of a scatter, which the members compute point
// by point as it goes. The index's axes count as reduced, since its entries may repeat.
func ScatterDomain(scatter *ir.Node, members []*Member) (Domain, bool) {
	index, update := scatter.Args[1], scatter.Args[2]
	axes := Shaped(update.Shape)
	for i := range index.Rank() - scatter.Attrs.Batch {
		axes[scatter.Attrs.Axis+i].Reduced = true
	}
	at, _ := IndexingOf(scatter, view.Dense(scatter.Results[0].Elements()))
	updates, _ := view.Of(update)
	reads := []Read{{Base: view.Base(update), Layout: updates}}
	layouts := []view.Layout{at.Table, at.Index}
	for _, m := range members {
		if m.Points != update.Elements() {
			return nil, false
		}
		reads = append(reads, m.Reads...)
	}
	for _, r := range reads {
		layouts = append(layouts, r.Layout)
	}
	d, ok := Over(axes, layouts...)
	outOfStep := func(r Read) bool {
		return slices.ContainsFunc(members, func(m *Member) bool { return m.Node == r.Base.Def }) && !d.readsInStep(r)
	}
	return d, ok && !slices.ContainsFunc(reads, outOfStep)
}
