package kernel

import (
	"slices"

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
	case ir.Pad, ir.Concat, ir.ScatterAdd, ir.ScatterSet, ir.ScatterMax, ir.ScatterMin, ir.ScatterDrop, ir.Unwindow, ir.CumSum, ir.ArgSort, ir.LastOccurrence:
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
	Reads  []Read // one for each operand; a matmul's prologues may add more

	// For a matmul: see matmul.go.
	Summed []SummedAxis
	leaves []leaf // what each of the Reads stands for
}

// Bases returns the base of each of m's reads.
func (m *Member) Bases() []*ir.Value {
	bases := make([]*ir.Value, len(m.Reads))
	for i, r := range m.Reads {
		bases[i] = r.Base
	}
	return bases
}

// A Read says which element of Base a member reads at each of its points.
type Read struct {
	Base *ir.Value
	view.Layout
	// Ranges is set if the member also reads other elements, reached from that
	// one: a gather along its axis, and a matmul along its K axes.
	Ranges bool
	Along  []int // for a matmul, the stride along each of its Summed axes
}

// NewMember describes n. It fails if an operand must first be copied to memory.
func NewMember(n *ir.Node) (*Member, bool) {
	return NewMemberWith(n, func(*ir.Value) bool { return false })
}

// NewMemberWith is [NewMember] for a node that may be a matmul with prologues.
// inPrologue tells their values from the leaves that they read.
func NewMemberWith(n *ir.Node, inPrologue func(*ir.Value) bool) (*Member, bool) {
	if n.Op == ir.Dot {
		return newMatmul(n, inPrologue)
	}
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
	if n.Op == ir.Gather {
		table, index := &m.Reads[0], &m.Reads[1]
		at, ok := IndexingOf(n, table.Layout)
		if !ok {
			return m, false
		}
		table.Layout = at.Table
		table.Ranges = true
		index.Layout = at.Index
		return m, !IsRematerializable(table.Base) // which is not in memory, so there is nothing to range over
	}
	return m, true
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
