package hoist

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/kernel"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/internal/view"
	"github.com/gradc/gradc/ir"
)

// gainsByPacking reports whether a product would copy its second operand each
// time that it ran, to read it in order.
func gainsByPacking(dot *ir.Node) bool {
	y := dot.Args[1]
	return view.Spacing(y)[columnAxis(dot)] > 1 || kernel.IsFree(view.Base(y)) || blocksOf(dot) > 1
}

// columnAxis returns the axis of a product's second operand along which vectors run.
func columnAxis(dot *ir.Node) int {
	f := dot.Attrs.Formula
	return strings.IndexByte(f.Y, f.Out[len(f.Out)-1])
}

// blocksOf returns into how many blocks to cut a product's columns, so that a
// block's terms lie close together. With many rows a copy each time costs little,
// and whole rows of the result are written faster.
func blocksOf(dot *ir.Node) int {
	const manyRows = 512
	y, out := dot.Args[1], dot.Results[0]
	columns := y.Shape[columnAxis(dot)]
	if out.Elements()/columns >= manyRows || max(y.Rank(), out.Rank()) == limits.Rank {
		return 1
	}
	for _, width := range []int{64, 48, 32} {
		if columns%width == 0 {
			return columns / width
		}
	}
	return 1
}

// withPackedOperand returns a product that finds its fixed second operand in
// blocks of columns, each with its columns last.
func (s *splitter) withPackedOperand(dot *ir.Node) *ir.Value {
	s.early.Origin, s.late.Origin = dot.Origin, dot.Origin
	f, axis := dot.Attrs.Formula, columnAxis(dot)
	y, column := s.inEarly[dot.Args[1]], f.Y[axis:axis+1]
	if y.Op() == ir.Copy {
		y = y.Def.Args[0] // one copy will do
	}
	letters := strings.Replace(f.Y, column, "", 1) + column
	if blocks := blocksOf(dot); blocks > 1 {
		block := rewrite.SpareLetter(f.X + f.Y)
		y = s.early.Reshape(y, slices.Replace(slices.Clone(y.Shape), axis, axis+1, blocks, y.Shape[axis]/blocks)...)
		f.Y, f.Out = strings.Replace(f.Y, column, block+column, 1), strings.Replace(f.Out, column, block+column, 1)
		letters = block + letters
	}
	packed := s.early.Op(ir.Copy, s.early.Transpose(y, rewrite.Places([]byte(f.Y), []byte(letters))...))
	f.Y = letters
	return s.late.Reshape(s.late.Dot(f, s.fetch(dot.Args[0])[0], s.pass(packed)), dot.Results[0].Shape...)
}
