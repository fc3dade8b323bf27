package kernel

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A Domain is the loops of a kernel, outermost first. A member is computed at
// each point of the domain, or else once for each row: each point of the axes
// that are not reduced.
type Domain []Axis

// An Axis is one loop of a [Domain].
type Axis struct {
	Size    int
	Reduced bool // the points along it meet in one result, so one thread takes them in order
}

// Points returns the number of points.
func (d Domain) Points() int {
	n := 1
	for _, axis := range d {
		n *= axis.Size
	}
	return n
}

// Rows returns the number of rows.
func (d Domain) Rows() int {
	n := 1
	for _, axis := range d {
		if !axis.Reduced {
			n *= axis.Size
		}
	}
	return n
}

// Shaped returns the axes of shape, with those listed reduced.
func Shaped(shape []int, reduced ...int) []Axis {
	axes := make([]Axis, len(shape))
	for i, size := range shape {
		axes[i] = Axis{size, slices.Contains(reduced, i)}
	}
	return axes
}

// Over returns the fewest loops over axes along which each layout has strides.
func Over(axes []Axis, layouts ...view.Layout) (Domain, bool) {
	var d Domain
	for _, axis := range axes {
		switch last := len(d) - 1; {
		case axis.Size == 1:
		case last >= 0 && d[last].Reduced == axis.Reduced:
			d[last].Size *= axis.Size
		default:
			d = append(d, axis)
		}
	}
	for _, l := range layouts {
		if !d.refine(l) {
			return nil, false
		}
	}
	return d, true
}

// coversRows reports whether l has an element for each row, and not for each point.
func (d Domain) coversRows(l view.Layout) bool {
	n := 1
	for _, r := range l.Runs {
		n *= r.Size
	}
	return n != d.Points()
}

// refine splits axes until each lies within one of l's runs. It matches runs to axes from
// the innermost out, and fails if their sizes do not divide, as with 2, 3 and 3, 2.
func (d *Domain) refine(l view.Layout) bool {
	perRow := d.coversRows(l)
	i := len(*d) - 1 // the innermost axis that has no run yet
	for _, run := range slices.Backward(l.Runs) {
		for left := run.Size; left > 1; {
			axis := (*d)[i]
			switch {
			case perRow && axis.Reduced: // l does not move along it
				i--
			case left%axis.Size == 0: // the run covers the axis
				left /= axis.Size
				i--
			case axis.Size%left == 0: // the run ends within the axis, whose outer part stays at i
				outer := Axis{axis.Size / left, axis.Reduced}
				inner := Axis{left, axis.Reduced}
				*d = slices.Replace(*d, i, i+1, outer, inner)
				left = 1
			default:
				return false
			}
		}
	}
	return true
}

// Strides returns l's stride along each axis. d must have been refined for l.
func (d Domain) Strides(l view.Layout) []int {
	strides := make([]int, len(d))
	perRow := d.coversRows(l)
	i := len(d) - 1
	for _, run := range slices.Backward(l.Runs) {
		for covered := 1; covered < run.Size; i-- {
			if !perRow || !d[i].Reduced {
				strides[i] = run.Stride * covered
				covered *= d[i].Size
			}
		}
	}
	return strides
}

// DomainOf returns the loops over which the members can be computed together,
// if there are any. What one member reads of another must be the element that
// the other computes at the same point.
func DomainOf(members []*Member) (Domain, bool) {
	d, ok := coarsestDomain(members)
	if !ok {
		return nil, false
	}
	inside := make(map[*ir.Node]bool, len(members))
	for _, m := range members {
		inside[m.Node] = true
		if m.Points != d.Points() && m.Points != d.Rows() {
			return nil, false
		}
		for _, r := range m.Reads {
			if !d.refine(r.Layout) {
				return nil, false
			}
		}
	}
	if !d.admit(members) {
		return nil, false
	}
	for _, m := range members {
		for _, r := range m.Reads {
			if inside[r.Base.Def] && !d.readsInStep(r) {
				return nil, false
			}
		}
	}
	return d, true
}

// readsInStep reports whether r reads, at each point, the element of its base
// that belongs to that point.
func (d Domain) readsInStep(r Read) bool {
	n := r.Base.Elements()
	return !r.Ranges && r.Offset == 0 && (n == d.Points() || n == d.Rows()) &&
		slices.Equal(d.Strides(r.Layout), d.Strides(view.Dense(n)))
}

// coarsestDomain returns the loops that the members' reductions ask for, before any operand
// splits them. Reductions must agree, and a matmul admits no reduction and no other matmul.
func coarsestDomain(members []*Member) (Domain, bool) {
	var asked []Domain
	matmuls := 0
	for _, m := range members {
		if m.Op == ir.Dot {
			matmuls++
		} else if m.Op.Is(ir.Reduction) {
			d, _ := Over(Shaped(m.Args[0].Shape, m.Attrs.Axes...))
			asked = append(asked, d)
		} else if m.Op == ir.Unwindow {
			d, _ := Over(WindowAxes(m.Node))
			asked = append(asked, d)
		}
	}
	if len(asked) == 0 {
		d, _ := Over([]Axis{{Size: members[0].Points}})
		return d, matmuls <= 1
	}
	differs := func(d Domain) bool { return !slices.Equal(d, asked[0]) }
	return asked[0], matmuls == 0 && !slices.ContainsFunc(asked, differs)
}
