package kernel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// IsFusable reports whether a node of this op can share a kernel with others.
func IsFusable(op ir.Op) bool {
	return op.Is(ir.Elementwise|ir.Reduction) || op == ir.Gather || op == ir.Dot
}

// IsSolitary reports whether a node of this op takes a kernel to itself, unless it is a placement.
func IsSolitary(op ir.Op) bool {
	switch op {
	case ir.Pad, ir.Concat, ir.ScatterAdd, ir.ScatterSet, ir.ScatterDrop, ir.Unwindow, ir.CumSum, ir.ArgSort, ir.LastOccurrence:
		return true
	}
	return false
}

// IsRematerializable reports whether v needs no memory, because each kernel that uses it
// can make it again at no cost: a view, an iota or a constant of one element.
func IsRematerializable(v *ir.Value) bool {
	op := v.Op()
	return op.Is(ir.View) || op == ir.Iota || op == ir.Const && v.Elements() == 1
}

// A Member is a fusable node, with the way that it reads its operands.
type Member struct {
	*ir.Node
	Points int    // how many times it is computed: a reduction once for each element of its operand
	Reads  []Read // one for each operand
}

// A Read says which element of Base a member reads at each of its points.
type Read struct {
	Base *ir.Value
	view.Layout
	// Ranges is set if the member also reads other elements, reached from that
	// one: a gather along its axis, and a matmul along its K axes.
	Ranges bool
}

// NewMember describes n. It fails if an operand must first be copied to memory.
func NewMember(n *ir.Node) (*Member, bool) {
	m := &Member{Node: n, Points: n.Results[0].Elements(), Reads: make([]Read, len(n.Args))}
	if n.Op.Is(ir.Reduction) {
		m.Points = n.Args[0].Elements()
	}
	for i, arg := range n.Args {
		l, ok := view.Of(arg)
		if !ok {
			return nil, false
		}
		m.Reads[i] = Read{Base: view.Base(arg), Layout: l}
	}
	switch n.Op {
	case ir.Gather:
		table, index := &m.Reads[0], &m.Reads[1]
		at, ok := IndexingOf(n, table.Layout)
		if !ok {
			return m, false
		}
		table.Layout = at.Table
		table.Ranges = true
		index.Layout = at.Index
	case ir.Dot:
		if _, ok := SummedAxes(n); !ok {
			return m, false
		}
		for i := range m.Reads {
			m.Reads[i].Layout = overResult(n, i)
			m.Reads[i].Ranges = true
		}
	}
	// An iota or a scalar constant is not in memory, so there is nothing to range over.
	needsMemory := func(r Read) bool { return r.Ranges && IsRematerializable(r.Base) }
	return m, !slices.ContainsFunc(m.Reads, needsMemory)
}

// An Indexing says where a gather reads or a scatter writes, for each element
// of the gather's result or the scatter's update.
type Indexing struct {
	Table  view.Layout // the place for an index of 0
	Index  view.Layout // where the index lies
	Stride int         // what each 1 of the index adds to the place
}

// IndexingOf describes a gather or scatter whose first operand has the given layout.
func IndexingOf(n *ir.Node, table view.Layout) (Indexing, bool) {
	x, index := n.Args[0], n.Args[1]
	axis, batch := n.Attrs.Axis, n.Attrs.Batch
	xAxes, ok := table.Split(x.Shape)
	indexAxes, offset, indexOK := view.Axes(index)
	if !ok || !indexOK {
		return Indexing{}, false
	}
	stride, ok := view.Stride(xAxes[axis])
	return Indexing{
		Table: view.Join(table.Offset, slices.Concat(xAxes[:axis], repeated(index.Shape[batch:]), xAxes[axis+1:])...),
		Index: view.Join(offset, slices.Concat(
			indexAxes[:batch], repeated(x.Shape[batch:axis]), indexAxes[batch:], repeated(x.Shape[axis+1:]))...),
		Stride: stride,
	}, ok
}

// repeated returns axes along which one element repeats.
func repeated(shape []int) [][]view.Run {
	axes := make([][]view.Run, len(shape))
	for i, size := range shape {
		axes[i] = []view.Run{{Size: size}}
	}
	return axes
}

func letters(dot *ir.Node, operand int) string {
	return [...]string{dot.Attrs.Formula.X, dot.Attrs.Formula.Y}[operand]
}

// overResult returns the first element of a dot's operand that each element of its result needs.
func overResult(dot *ir.Node, operand int) view.Layout {
	axes, offset, _ := view.Axes(dot.Args[operand])
	result := repeated(dot.Results[0].Shape)
	for i, letter := range dot.Attrs.Formula.Out {
		if axis := strings.IndexRune(letters(dot, operand), letter); axis >= 0 {
			result[i] = axes[axis]
		}
	}
	return view.Join(offset, result...)
}

// A SummedAxis is a K axis of a matmul, with each operand's stride.
type SummedAxis struct {
	Size    int
	Strides [2]int
}

// SummedAxes returns the loops of a dot's sum, outermost first, as few as can be.
func SummedAxes(dot *ir.Node) ([]SummedAxis, bool) {
	x, _, xOK := view.Axes(dot.Args[0])
	y, _, yOK := view.Axes(dot.Args[1])
	if !xOK || !yOK {
		return nil, false
	}
	var summed []SummedAxis
	f := dot.Attrs.Formula
	for i, letter := range f.X {
		if strings.ContainsRune(f.Out, letter) {
			continue
		}
		layouts := [2]view.Layout{view.Join(0, x[i]), view.Join(0, y[strings.IndexRune(f.Y, letter)])}
		d, ok := Over([]Axis{{Size: dot.Args[0].Shape[i]}}, layouts[:]...)
		if !ok {
			return nil, false
		}
		xStrides, yStrides := d.Strides(layouts[0]), d.Strides(layouts[1])
		for j, axis := range d {
			summed = append(summed, SummedAxis{axis.Size, [2]int{xStrides[j], yStrides[j]}})
		}
	}
	return mergeNeighbours(summed), true
}

// mergeNeighbours puts innermost the axis along which an operand's elements lie closest,
// and then makes one axis of each two that both operands cross with a single stride.
func mergeNeighbours(summed []SummedAxis) []SummedAxis {
	nearest := func(a SummedAxis) int {
		return min(max(a.Strides[0], -a.Strides[0]), max(a.Strides[1], -a.Strides[1]))
	}
	slices.SortStableFunc(summed, func(a, b SummedAxis) int { return cmp.Compare(nearest(b), nearest(a)) })
	for i := len(summed) - 1; i > 0; i-- {
		outer, inner := summed[i-1], summed[i]
		if outer.Strides == [2]int{inner.Size * inner.Strides[0], inner.Size * inner.Strides[1]} {
			summed = slices.Replace(summed, i-1, i+1, SummedAxis{outer.Size * inner.Size, inner.Strides})
		}
	}
	return summed
}
