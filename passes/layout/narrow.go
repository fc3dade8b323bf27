package layout

import (
	"math"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
	"github.com/gradc/gradc/passes/unpack"
)

// narrow has the rules for unpacked values, which package unpack describes.
type narrow struct{ unpack.Trees }

// moveLeaves moves the elements of an unpacked value while they are still narrow:
//
//	before:  copy (transpose (convert %q))
//	after:   convert (copy (transpose %q))
func (t narrow) moveLeaves(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Copy && n.Op != ir.Gather && n.Op != ir.Pad || !t.Unpacks(n.Args[0]) {
		return nil
	}
	if n.Op == ir.Pad && !t.padsConversionWithZeros(n) {
		return nil
	}
	return t.Move(b, n.Args[0], func(leaf *ir.Value) *ir.Value {
		switch {
		case n.Op == ir.Pad:
			return b.Emit(ir.Pad, *n.Attrs, leaf, b.Const(ir.Scalar(leaf.DType, 0)))
		case n.Op == ir.Gather:
			return gatherLike(b, n, leaf)
		case view.Base(leaf).Elements() < leaf.Elements():
			return leaf // a copy would expand it
		}
		return copyLeaf(b, leaf)
	})
}

// copyLeaf returns a leaf in row-major order. If that is a rounded parameter, as a weight is
// in mixed precision, it rounds the copy instead, and the two are one kernel.
func copyLeaf(b *rewrite.Builder, leaf *ir.Value) *ir.Value {
	rounded := view.Base(leaf)
	if view.IsAlias(leaf) || rounded.Op() != ir.Convert || view.Base(rounded.Def.Args[0]).Def != nil {
		return inMemory(b, leaf)
	}
	var unrounded func(v *ir.Value) *ir.Value
	unrounded = func(v *ir.Value) *ir.Value {
		if v == rounded {
			return v.Def.Args[0]
		}
		return b.Copy(v.Def, unrounded(v.Def.Args[0]))[0]
	}
	return b.Convert(inMemory(b, unrounded(leaf)), leaf.DType)
}

// gatherLike emits a gather like n from another table. If all the table's rows are alike, that is a view.
func gatherLike(b *rewrite.Builder, n *ir.Node, table *ir.Value) *ir.Value {
	axis, shape := n.Attrs.Axis, n.Results[0].Shape
	if view.Spacing(table)[axis] != 0 {
		return b.Emit(ir.Gather, *n.Attrs, table, n.Args[1])
	}
	row := b.Reshape(b.SliceAxis(table, axis, 0, 1, 1), slices.Delete(slices.Clone(table.Shape), axis, axis+1)...)
	axes := rewrite.OtherAxes(len(shape), nil)
	return b.Broadcast(row, shape, slices.Concat(axes[:axis], axes[len(shape)-row.Rank()+axis:]))
}

// padsConversionWithZeros reports whether a pad's fill is what its operand's tree makes of a zero.
func (t narrow) padsConversionWithZeros(pad *ir.Node) bool {
	fill, known := rewrite.Uniform(pad.Args[1])
	return known && fill == 0 && t.IsConversion(pad.Args[0])
}

// separateNibbles reorders an axis of a matmul along which neighbours share a byte, so that
// vectors can run from byte to byte:
//
//	before:  low0 high0 low1 high1 ... low15 high15
//	after:   low0 low1 ... low15 high0 high1 ... high15
//
// For the unpacked operand that is a view. The other operand follows it by a copy, and the result by a view.
func (t narrow) separateNibbles(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Dot {
		return nil
	}
	f := n.Attrs.Formula
	letters := []string{f.X, f.Y}
	for i, v := range n.Args {
		axis, bytes, parts := t.interleavedAxis(v)
		if other, _, _ := t.interleavedAxis(n.Args[1-i]); axis < 0 || other >= 0 {
			continue
		}
		letter := letters[i][axis]
		args := slices.Clone(n.Args)
		args[i] = swapRuns(b, v, axis, bytes, parts)
		if axis := strings.IndexByte(letters[1-i], letter); axis >= 0 {
			args[1-i] = b.Op(ir.Copy, swapRuns(b, args[1-i], axis, bytes, parts))
		}
		result := b.Dot(f, args[0], args[1])
		if axis := strings.IndexByte(f.Out, letter); axis >= 0 {
			result = swapRuns(b, result, axis, parts, bytes)
		}
		return result
	}
	return nil
}

// interleavedAxis returns an axis of v, or -1, that ends in a run of bytes side by side, each of which is read for some parts in a row.
func (t narrow) interleavedAxis(v *ir.Value) (axis, bytes, parts int) {
	if !t.Unpacks(v) || v.Rank()+2 > limits.Rank {
		return -1, 0, 0
	}
	axes, _, _ := view.Axes(t.Leaves(v)[0])
	for axis, runs := range axes {
		if len(runs) < 2 {
			continue
		}
		outer, inner := runs[len(runs)-2], runs[len(runs)-1]
		if outer.Stride == 1 && inner.Stride == 0 && inner.Size < outer.Size {
			return axis, outer.Size, inner.Size
		}
	}
	return -1, 0, 0
}

// swapRuns reads an axis of x as [rest, outer, inner], and returns it in the order [rest, inner, outer].
func swapRuns(b *rewrite.Builder, x *ir.Value, axis, outer, inner int) *ir.Value {
	shape := slices.Replace(slices.Clone(x.Shape), axis, axis+1, x.Shape[axis]/outer/inner, outer, inner)
	order := rewrite.OtherAxes(len(shape), nil)
	order[axis+1], order[axis+2] = axis+2, axis+1
	return b.Reshape(b.Transpose(b.Reshape(x, shape...), order...), x.Shape...)
}

// minColumnRun is the fewest columns that fill a register tile well on any processor.
const minColumnRun = 32

// weightAsRows transposes a matmul whose unpacked operand has its columns in short runs, as a
// quantized weight has in the backward pass. Each run would be a thin matmul of its own, whereas
// a register tile takes its rows one by one. A copy then gives the result its order back.
func (t narrow) weightAsRows(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if n.Op != ir.Dot {
		return nil
	}
	p := matmulOf(n)
	rows := p.own(p.x)
	columns := t.runAlong(p.y, p.out.letters[len(p.out.letters)-1])
	if columns >= minColumnRun || p.size(rows) < 2*columns || t.runAlong(p.x, rows[len(rows)-1]) < math.MaxInt {
		return nil
	}
	f := ir.Formula{X: p.y.letters, Y: p.x.letters, Out: filter(p.out.letters, p.y.has) + rows}
	return b.Op(ir.Copy, operand{b.Dot(f, p.y.Value, p.x.Value), f.Out}.in(b, p.out.letters))
}

// runAlong returns how many neighbours along an axis are evenly spaced in all the leaves of a
// quantized operand. For any other operand, it returns the most that an int holds.
func (t narrow) runAlong(x operand, letter byte) int {
	run := math.MaxInt
	if !t.Unpacks(x.Value) || t.IsConversion(x.Value) {
		return run
	}
	for _, leaf := range t.Leaves(x.Value) {
		if axes, _, ok := view.Axes(leaf); ok {
			runs := axes[strings.IndexByte(x.letters, letter)]
			run = min(run, runs[len(runs)-1].Size)
		}
	}
	return run
}
