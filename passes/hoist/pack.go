package hoist

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/passes/unpack"
)

// A matmul reads its second operand fastest in blocks of columns, each of them dense:
//
//	y [k, blocks*width]  becomes  [blocks, k, width]
//
// This packed form depends on the weight alone, never on the number of rows,
// so that one copy serves all sizes of all functions.
//
// It is a second copy, though: the variable stays, for Get and Save and for the kernels that
// read it as it is. So a function packs only its first few megabytes of weights, which
// is all of a small model's. The other matmuls pack a block at a time, as they go.

type packer struct {
	target  target.Target
	fewRows int // a matmul with fewer has its weight packed whether or not there is room
}

// withPackedOperands gives a packed second operand to each matmul of r in which only
// that operand is invariant. The packing is then invariant work like any other.
func (p packer) withPackedOperands(r *ir.Region, fixed []int) *ir.Region {
	invariant := invariants(r, fixed, anyNode)
	packs := p.choose(r, invariant)
	if len(packs) == 0 {
		return r
	}
	b, m := rewrite.Begin(r)
	b.Share()
	for _, old := range r.Nodes {
		n := rewrite.Like(old, m.Get(old.Args))
		b.Origin = n.Origin
		if packs[old] {
			m[old.Results[0]] = p.packedDot(b, n)
		} else {
			m.Set(old.Results, b.Keep(n))
		}
	}
	return prune.Region(b.Return(m.Get(r.Results)...))
}

// choose returns the matmuls of r whose second operand is to be packed. A weight takes its
// share of the room even where the rows are too many to gain, so that all sizes choose alike.
func (p packer) choose(r *ir.Region, invariant set) map[*ir.Node]bool {
	type form struct {
		weight  *ir.Value
		spacing int // of the columns, which tells the weight from its transpose
	}
	room, admitted := p.target.PackedBytes, map[form]bool{}
	packs := map[*ir.Node]bool{}
	unpacked := unpack.Trees{}
	for _, n := range r.Nodes {
		if n.Op != ir.Dot || invariant[n.Args[0]] || !invariant[n.Args[1]] || unpacked.Unpacks(n.Args[1]) {
			continue
		}
		if y := n.Args[1]; packsInRuns(n) && rowsOf(n) >= p.fewRows {
			f := form{view.Base(y), view.Spacing(y)[columnAxis(n)]}
			if !admitted[f] && f.weight.Bytes() > room {
				continue
			}
			if !admitted[f] {
				admitted[f] = true
				room -= f.weight.Bytes()
			}
		}
		if p.gainsByPacking(n) {
			packs[n] = true
		}
	}
	return packs
}

// packsInRuns reports whether a matmul can read its second operand in whole vectors,
// along the columns or along the sum. Otherwise, as for most convolutions, the kernel's own
// packing would fetch single elements, which costs too much to do in every call.
func packsInRuns(dot *ir.Node) bool {
	if view.Spacing(dot.Args[1])[columnAxis(dot)] == 1 {
		return true
	}
	summed, ok := kernel.SummedAxes(dot)
	return ok && len(summed) > 0 && summed[len(summed)-1].Strides[1] == 1
}

// gainsByPacking reports whether a matmul is better off with a packed second operand.
func (p packer) gainsByPacking(dot *ir.Node) bool {
	y, out, axis := dot.Args[1], dot.Results[0], columnAxis(dot)
	base, columns := view.Base(y), y.Shape[axis]
	switch {
	case len(p.target.PanelWidths) == 0:
		return false
	case max(y.Rank(), out.Rank()) == limits.Rank:
		return false // there is no axis left for the blocks
	case view.Spacing(y)[axis] > 1 || base.Op() == ir.Iota:
		return true // the kernel would copy y each time that it ran
	case p.blocksOf(columns) == 1:
		return false
	}
	// With many rows the kernel's own copy costs little, so a stored y is read where it
	// is. A computed y has to be kept in some form, and that had better be the usual one.
	return rowsOf(dot) < p.target.RowsThatHidePacking || base.Def != nil && base.Op() != ir.Const
}

func rowsOf(dot *ir.Node) int {
	out := dot.Results[0]
	return rewrite.Count(out.Shape, rewrite.OtherAxes(out.Rank()-1, nil))
}

// columnAxis returns the axis of a matmul's second operand along which vectors run.
func columnAxis(dot *ir.Node) int {
	f := dot.Attrs.Formula
	return strings.IndexByte(f.Y, f.Out[len(f.Out)-1])
}

// blocksOf returns into how many blocks to cut so many columns.
func (p packer) blocksOf(columns int) int {
	for _, width := range p.target.PanelWidths {
		if columns%width == 0 {
			return columns / width
		}
	}
	return 1
}

// packedDot emits a matmul like dot, whose second operand is packed.
func (p packer) packedDot(b *rewrite.Builder, dot *ir.Node) *ir.Value {
	f, axis := dot.Attrs.Formula, columnAxis(dot)
	y, column := p.packed(b, dot.Args[1], axis), f.Y[axis:axis+1]
	block := rewrite.SpareLetter(f.X + f.Y)
	if y.Shape[0] == 1 {
		block, y = "", b.Reshape(y, y.Shape[1:]...) // a matmul has no axis of size 1
	}
	f.Y = block + strings.Replace(f.Y, column, "", 1) + column
	f.Out = strings.Replace(f.Out, column, block+column, 1)
	return b.Reshape(b.Dot(f, dot.Args[0], y), dot.Results[0].Shape...)
}

// packed returns y, whose columns lie along axis, as [blocks, its other axes..., width].
// Views that leave the columns whole are taken after the packing and not before it,
// since they differ from size to size.
func (p packer) packed(b *rewrite.Builder, y *ir.Value, axis int) *ir.Value {
	blocks := p.blocksOf(y.Shape[axis])
	width := y.Shape[axis] / blocks
	// arranged puts a list with an entry for each axis of y in the packed order.
	arranged := func(list []int, block, column int) []int {
		return slices.Concat([]int{block}, list[:axis], list[axis+1:], []int{column})
	}
	shape := arranged(y.Shape, blocks, width)

	if inner := columnsInOperand(y, axis); inner >= 0 {
		whole, a := p.packed(b, y.Def.Args[0], inner), *y.Def.Attrs
		switch y.Op() {
		case ir.Slice:
			return b.Emit(ir.Slice, ir.Attrs{Start: arranged(a.Start, 0, 0), Size: shape, Step: arranged(a.Step, 1, 1)}, whole)
		case ir.Broadcast:
			var axes []int // of the result, that come from the operand
			for i, source := range arranged(rewrite.OtherAxes(y.Rank(), nil), axis, axis) {
				if slices.Contains(a.Axes, source) {
					axes = append(axes, i)
				}
			}
			return b.Broadcast(whole, shape, axes)
		}
		return b.Reshape(whole, shape...)
	}

	split := b.Reshape(y, slices.Replace(slices.Clone(y.Shape), axis, axis+1, blocks, width)...)
	order := slices.Concat([]int{axis}, rewrite.OtherAxes(split.Rank(), []int{axis, axis + 1}), []int{axis + 1})
	return b.Op(ir.Copy, b.Transpose(split, order...))
}

// columnsInOperand returns the axis of y's operand that becomes the given axis of y,
// whole and in order, by an op that keeps the order of the other axes too. If there is
// none, it returns -1.
func columnsInOperand(y *ir.Value, axis int) int {
	if y.Def == nil || len(y.Def.Args) != 1 || y.Def.Args[0].Rank() == limits.Rank {
		return -1
	}
	x, a := y.Def.Args[0], y.Def.Attrs
	switch y.Op() {
	case ir.Copy:
		return axis // one copy will do
	case ir.Broadcast:
		return slices.Index(a.Axes, axis)
	case ir.Slice:
		if x.Shape[axis] == y.Shape[axis] && a.Step[axis] == 1 {
			return axis
		}
	case ir.Reshape:
		before := ir.Type{Shape: y.Shape[:axis]}.Elements()
		for i, size := range x.Shape {
			if size == y.Shape[axis] && (ir.Type{Shape: x.Shape[:i]}).Elements() == before {
				return i
			}
		}
	}
	return -1
}
