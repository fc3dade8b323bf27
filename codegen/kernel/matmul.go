package kernel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// An operand of a matmul may have a prologue: elementwise ops that compute it from
// narrower memory as the matmul reads it.
//
//	%y = dot %x, (mul (convert %q), (broadcast %scale))
//
// These ops all have the operand's shape, and only their leaves, here %q and the broadcast,
// are views. They run at each point of the domain and each K index, and so they are no
// members. The leaves are the matmul's Reads. The first two are each operand's largest
// leaf, which without a prologue is the operand itself.

// A leaf is a value that one of a matmul's operands reads.
type leaf struct {
	operand int
	*ir.Value
}

// Leaf returns how a matmul reads v for one of its operands. It fails if the prologue computes v.
func (m *Member) Leaf(operand int, v *ir.Value) (Read, bool) {
	i := slices.Index(m.leaves, leaf{operand, v})
	if i < 0 {
		return Read{}, false
	}
	return m.Reads[i], true
}

func newMatmul(n *ir.Node, inPrologue func(*ir.Value) bool) (*Member, bool) {
	x, y := leavesOf(n, 0, inPrologue), leavesOf(n, 1, inPrologue)
	m := &Member{Node: n, Points: n.Results[0].Elements(), leaves: slices.Concat(x[:1], y[:1], x[1:], y[1:])}
	axes := make([][][]view.Run, len(m.leaves)) // of each leaf
	for i, l := range m.leaves {
		runs, offset, ok := view.Axes(l.Value)
		if !ok {
			return nil, false
		}
		axes[i] = runs
		m.Reads = append(m.Reads, Read{Base: view.Base(l.Value), Layout: overResult(n, l.operand, runs, offset), Ranges: true})
	}
	loops, ok := m.summedLoops(axes)
	for _, l := range loops {
		m.Summed = append(m.Summed, SummedAxis{l.size, [2]int(l.strides)})
		for i, stride := range l.strides {
			m.Reads[i].Along = append(m.Reads[i].Along, stride)
		}
	}
	// An iota or a scalar constant is not in memory, so there is nothing to range over.
	return m, ok && !IsRematerializable(m.Reads[0].Base) && !IsRematerializable(m.Reads[1].Base)
}

// leavesOf returns the leaves of one of a dot's operands, the largest first.
func leavesOf(dot *ir.Node, operand int, inPrologue func(*ir.Value) bool) (leaves []leaf) {
	var visit func(v *ir.Value)
	visit = func(v *ir.Value) {
		if inPrologue(v) {
			for _, arg := range v.Def.Args {
				visit(arg)
			}
		} else if l := (leaf{operand, v}); !slices.Contains(leaves, l) {
			leaves = append(leaves, l)
		}
	}
	visit(dot.Args[operand])
	bytes := func(l leaf) int {
		if base := view.Base(l.Value); !IsRematerializable(base) {
			return base.Bytes()
		}
		return 0
	}
	slices.SortStableFunc(leaves, func(a, b leaf) int { return cmp.Compare(bytes(b), bytes(a)) })
	return leaves
}

// inPrologue tells a prologue's values from its leaves, among what a matmul reads within a kernel.
func inPrologue(v *ir.Value) bool { return v.Op().Is(ir.Elementwise) }

// onlyInPrologues returns the nodes of a kernel that nothing needs but a matmul's operands.
func onlyInPrologues(r *ir.Region) map[*ir.Node]bool {
	hasPrologue := func(n *ir.Node) bool { return n.Op == ir.Dot && slices.ContainsFunc(n.Args, inPrologue) }
	if !slices.ContainsFunc(r.Nodes, hasPrologue) {
		return nil
	}
	needed := map[*ir.Node]bool{} // by the results and the checks, other than through the matmul
	for _, v := range r.Results {
		needed[v.Def] = true
	}
	only := map[*ir.Node]bool{}
	for _, n := range slices.Backward(r.Nodes) {
		switch {
		case n.Op == ir.Dot:
		case needed[n] || n.HasEffect():
			for _, arg := range n.Args {
				needed[arg.Def] = true
			}
		default:
			only[n] = true
		}
	}
	return only
}

func letters(dot *ir.Node, operand int) string {
	return [...]string{dot.Attrs.Formula.X, dot.Attrs.Formula.Y}[operand]
}

// overResult returns the first element of a leaf, which has the axes and the offset given, that each element of a dot's result needs.
func overResult(dot *ir.Node, operand int, axes [][]view.Run, offset int) view.Layout {
	result := repeated(dot.Results[0].Shape)
	for i, letter := range dot.Attrs.Formula.Out {
		if axis := strings.IndexRune(letters(dot, operand), letter); axis >= 0 {
			result[i] = axes[axis]
		}
	}
	return view.Join(offset, result...)
}

// A SummedAxis is a K axis of a matmul, with the stride of each operand's largest leaf.
type SummedAxis struct {
	Size    int
	Strides [2]int
}

// SummedAxes returns the loops of the sum of a dot without prologues, outermost first, as few as can be.
func SummedAxes(dot *ir.Node) ([]SummedAxis, bool) {
	m, ok := NewMember(dot)
	if !ok {
		return nil, false
	}
	return m.Summed, true
}

// A summedLoop is a K axis with the stride of each leaf.
type summedLoop struct {
	size    int
	strides []int
}

// summedLoops returns the loops of a matmul's sum, given the axes of each leaf.
func (m *Member) summedLoops(axes [][][]view.Run) (loops []summedLoop, ok bool) {
	f := m.Attrs.Formula
	for i, letter := range f.X {
		if strings.ContainsRune(f.Out, letter) {
			continue
		}
		layouts := make([]view.Layout, len(m.leaves))
		for j, l := range m.leaves {
			layouts[j] = view.Join(0, axes[j][strings.IndexRune(letters(m.Node, l.operand), letter)])
		}
		d, ok := Over([]Axis{{Size: m.Args[0].Shape[i]}}, layouts...)
		if !ok {
			return nil, false
		}
		for j, axis := range d {
			loop := summedLoop{size: axis.Size}
			for _, l := range layouts {
				loop.strides = append(loop.strides, d.Strides(l)[j])
			}
			loops = append(loops, loop)
		}
	}
	return mergeNeighbours(loops), true
}

// nearest returns the least distance by which a step of l moves an operand that it moves at all.
func (l summedLoop) nearest() int {
	x, y := max(l.strides[0], -l.strides[0]), max(l.strides[1], -l.strides[1])
	return min(cmp.Or(x, y), cmp.Or(y, x))
}

// mergeNeighbours puts innermost the axis along which an operand's elements lie closest,
// and then makes one axis of each two that all leaves cross with a single stride.
func mergeNeighbours(loops []summedLoop) []summedLoop {
	slices.SortStableFunc(loops, func(a, b summedLoop) int { return cmp.Compare(b.nearest(), a.nearest()) })
	for i := len(loops) - 1; i > 0; i-- {
		outer, inner := loops[i-1], loops[i]
		spans := func(outerStride, innerStride int) bool { return outerStride == inner.size*innerStride }
		if slices.EqualFunc(outer.strides, inner.strides, spans) {
			loops = slices.Replace(loops, i-1, i+1, summedLoop{outer.size * inner.size, inner.strides})
		}
	}
	return loops
}
