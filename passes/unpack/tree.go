package unpack

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

const (
	// maxOps bounds a tree. Nibbles with a scale and a zero point take about ten.
	maxOps = 24

	// A tree that is read through a broadcast runs for each repeat of an element. Beyond
	// maxRepeats, which allows for the parts of a byte, that pays only for a single op.
	maxRepeats = 4

	// wordBits is the most fields that an I32 can hold.
	wordBits = 32
)

// Trees remembers the tree of each value that it has been asked about, or nil if there is none.
type Trees map[*ir.Value]*tree

// A tree is cheap elementwise ops, perhaps with views between them, that read less memory than they make.
type tree struct {
	ops    int
	masks  bool   // whether one of them takes some bits of an integer
	leaves []leaf // the largest first
}

// A leaf is a value in memory, with how much of it a tree reads.
type leaf struct {
	*ir.Value
	bytes int
}

func isNarrow(t ir.DType) bool { return t.Size() < ir.F32.Size() && t != ir.Bool }

// takesBits reports whether n may pick a bit field out of a word.
func takesBits(n *ir.Node) bool {
	return n.Op == ir.Shr || n.Op == ir.And && n.Results[0].DType == ir.I32
}

// isFree reports whether v, which is no view, takes no memory.
func isFree(v *ir.Value) bool { return kernel.IsRematerializable(v) }

func isCheap(n *ir.Node) bool {
	switch n.Op {
	case ir.Convert, ir.Neg, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min, ir.Not, ir.And, ir.Or, ir.Xor, ir.Shr,
		ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Select:
		return kernel.CommonLanes(kernel.LaneBytes(n), ir.F32.Size()) != kernel.NoLanes
	}
	return false
}

// Unpacks reports whether v is an unpacked value, or a view of one.
func (t Trees) Unpacks(v *ir.Value) bool {
	if v.DType != ir.F32 && v.DType != ir.I32 {
		return false
	}
	found := t.behind(v)
	if found == nil || len(found.leaves) == 0 {
		return false
	}
	largest := found.leaves[0]
	inBitFields := largest.DType == ir.I32 && found.masks && view.Base(v).Bytes()/largest.bytes <= wordBits
	return isNarrow(largest.DType) || inBitFields
}

// IsConversion reports whether the tree of the unpacked value v is just one conversion.
func (t Trees) IsConversion(v *ir.Value) bool {
	return t.behind(v).ops == 1 && view.Base(v).Op() == ir.Convert
}

// behind returns the tree that a reader of v, which may be a view, is to compute.
func (t Trees) behind(v *ir.Value) *tree {
	base := view.Base(v)
	if base.Def == nil || !isCheap(base.Def) || v.Elements() == 0 {
		return nil
	}
	found, known := t[base]
	if !known {
		found = t.grow(base)
		t[base] = found
	}
	if found != nil && found.ops > 1 && v.Elements()/maxRepeats > base.Elements() {
		return nil
	}
	return found
}

// grow returns the tree of v, which a cheap op computes, or nil if v is better stored.
func (t Trees) grow(v *ir.Value) *tree {
	grown := &tree{ops: 1, masks: takesBits(v.Def)}
	for _, arg := range v.Def.Args {
		base := view.Base(arg)
		var leaves []leaf
		if inner := t.behind(arg); inner != nil {
			grown.ops += inner.ops
			grown.masks = grown.masks || inner.masks
			leaves = inner.leaves
		} else if !isFree(base) {
			leaves = []leaf{{base, base.Bytes()}}
		}
		share := min(float64(arg.Elements())/float64(base.Elements()), 1) // a slice reads only a part
		for _, l := range leaves {
			if !slices.ContainsFunc(grown.leaves, func(other leaf) bool { return other.Value == l.Value }) {
				grown.leaves = append(grown.leaves, leaf{l.Value, max(int(float64(l.bytes)*share), 1)})
			}
		}
	}
	slices.SortStableFunc(grown.leaves, func(a, b leaf) int { return cmp.Compare(b.bytes, a.bytes) })
	read := 0
	for _, l := range grown.leaves {
		read += l.bytes
	}
	// The low nibbles of some bytes or words are no larger than those, but to store them and the high ones would double the memory.
	saves := read < v.Bytes() || read == v.Bytes() && (v.DType.IsInt() && isNarrow(v.DType) || takesBits(v.Def))
	if !saves || grown.ops > maxOps {
		return nil
	}
	return grown
}

// Inside returns the values that belong to the trees of what r's nodes read unpacked.
func (t Trees) Inside(r *ir.Region) map[*ir.Value]bool {
	inside := map[*ir.Value]bool{}
	var mark func(v *ir.Value)
	mark = func(v *ir.Value) {
		base := view.Base(v)
		if inside[base] || t.behind(v) == nil {
			return
		}
		inside[base] = true
		for _, arg := range base.Def.Args {
			mark(arg)
		}
	}
	if !Occurs(r) {
		return inside
	}
	for _, n := range r.Nodes {
		for _, arg := range n.Args {
			if !n.Op.Is(ir.View) && t.Unpacks(arg) {
				mark(arg)
			}
		}
	}
	return inside
}

// Expand emits a copy of v's tree in which every op has v's shape, and only the leaves are
// seen through views. find returns what stands for a leaf in b's region.
func (t Trees) Expand(b *rewrite.Builder, v *ir.Value, find func(leaf *ir.Value) *ir.Value) *ir.Value {
	return t.expand(b, v, nil, find, same)
}

// Move is [Trees.Expand] within one region, with move applied to each leaf in v's shape.
// That computes move(v), if move only picks and arranges elements.
func (t Trees) Move(b *rewrite.Builder, v *ir.Value, move func(*ir.Value) *ir.Value) *ir.Value {
	return t.expand(b, v, nil, same, move)
}

func same(v *ir.Value) *ir.Value { return v }

// expand emits v as seen through the views, of which the first is the outermost.
func (t Trees) expand(b *rewrite.Builder, v *ir.Value, views []*ir.Node, find, move func(*ir.Value) *ir.Value) *ir.Value {
	isLeaf := t.behind(v) == nil
	for ; v.Op().Is(ir.View); v = v.Def.Args[0] {
		views = append(slices.Clip(views), v.Def)
	}
	if isLeaf {
		v = find(v)
		for _, n := range slices.Backward(views) {
			v = b.Copy(n, v)[0]
		}
		return move(v)
	}
	args := make([]*ir.Value, len(v.Def.Args))
	for i, arg := range v.Def.Args {
		args[i] = t.expand(b, arg, views, find, move)
	}
	a := *v.Def.Attrs
	if v.Op() == ir.Convert {
		a.To.Shape = args[0].Shape
	}
	defer func(outer ir.Origin) { b.Origin = outer }(b.Origin)
	b.Origin = v.Def.Origin
	return b.Emit(v.Op(), a, args...)
}

// Leaves returns the leaves of the unpacked value v in v's shape, the largest first. They
// belong to no region, and serve to ask how v lies in memory.
func (t Trees) Leaves(v *ir.Value) (leaves []*ir.Value) {
	largest := t.behind(v).leaves[0].Value
	t.Move(rewrite.New(), v, func(leaf *ir.Value) *ir.Value {
		if view.Base(leaf) == largest {
			leaves = slices.Insert(leaves, 0, leaf)
		} else {
			leaves = append(leaves, leaf)
		}
		return leaf
	})
	return leaves
}
