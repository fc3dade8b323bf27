package kernel

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A pad fills its result, and then puts each element of its operand in a place that strides
// find. An unwindow does too, but adds it there. So the kernel that computes the operand can
// store it in those places itself, and save a trip through memory. Such a member is the
// kernel's placement. A kernel has at most one, and no other member reads it.

// NewPlacement describes n as a placement, if it can be one.
func NewPlacement(n *ir.Node) (*Member, bool) {
	if n.Op != ir.Unwindow && (n.Op != ir.Pad || !IsRematerializable(view.Base(n.Args[1]))) {
		return nil, false
	}
	x := n.Args[0]
	l, ok := view.Of(x)
	return &Member{Node: n, Points: x.Elements(), Reads: []Read{{Base: view.Base(x), Layout: l}}}, ok
}

// IsPlacement reports whether m is a pad or an unwindow.
func (m *Member) IsPlacement() bool { return m.Op == ir.Pad || m.Op == ir.Unwindow }

// Placement returns the kernel's placement, or nil.
func (k *Kernel) Placement() *Member {
	if i := slices.IndexFunc(k.Members, (*Member).IsPlacement); i >= 0 {
		return k.Members[i]
	}
	return nil
}

// Places returns where a pad or an unwindow puts each element of its operand.
func Places(n *ir.Node) view.Layout {
	x, result := n.Args[0], n.Results[0]
	if n.Op == ir.Unwindow {
		windows, _ := view.Dense(result.Elements()).Through(ir.Window, n.Attrs, result.Shape, x.Shape)
		return windows
	}
	offset, strides := 0, view.RowMajor(result.Shape)
	for axis := range strides {
		offset += n.Attrs.Low[axis] * strides[axis]
		strides[axis] *= n.Attrs.Step[axis]
	}
	return view.Strided(offset, x.Shape, strides)
}

// WindowAxes returns the axes of an unwindow's operand. Windows overlap, so the axes
// from one to the next, and those within one, are marked as reduced.
func WindowAxes(unwindow *ir.Node) []Axis {
	axes := Shaped(unwindow.Args[0].Shape, unwindow.Attrs.Axes...)
	for i := unwindow.Results[0].Rank(); i < len(axes); i++ {
		axes[i].Reduced = true
	}
	return axes
}

// admit refines d for the placement among the members, if there is one, and reports whether they suit it.
func (d *Domain) admit(members []*Member) bool {
	i := slices.IndexFunc(members, (*Member).IsPlacement)
	if i < 0 {
		return true
	}
	placement := members[i]
	readsIt := func(r Read) bool { return r.Base.Def == placement.Node }
	for _, m := range members {
		if m != placement && m.IsPlacement() || slices.ContainsFunc(m.Reads, readsIt) {
			return false
		}
		// An unwindow's rows may be taken in waves, between which nothing is carried.
		if placement.Op == ir.Unwindow && (m.Op.Is(ir.Reduction) || m.Points != placement.Points) {
			return false
		}
	}
	return d.refine(Places(placement.Node))
}
