package rewrite

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// This file has shorthands for the matrices in a value's last two axes.

// Sides returns the numbers of rows and columns of x's matrices.
func Sides(x *ir.Value) (rows, columns int) { return x.Shape[x.Rank()-2], x.Shape[x.Rank()-1] }

// T returns the transposes of x's matrices.
func (b *Builder) T(x *ir.Value) *ir.Value {
	order := OtherAxes(x.Rank(), nil)
	slices.Reverse(order[x.Rank()-2:])
	return b.Transpose(x, order...)
}

// MatMul emits the products of matrices that have the same batch axes.
func (b *Builder) MatMul(x, y *ir.Value) *ir.Value {
	batch := attr.Letters[len(attr.Letters)-(x.Rank()-2):]
	return b.Dot(ir.Formula{X: batch + "mk", Y: batch + "kn", Out: batch + "mn"}, x, y)
}

// Rows returns the rows of x from start up to end.
func (b *Builder) Rows(x *ir.Value, start, end int) *ir.Value {
	return b.SliceAxis(x, x.Rank()-2, start, end-start, 1)
}

// Columns returns the columns of x from start up to end.
func (b *Builder) Columns(x *ir.Value, start, end int) *ir.Value {
	return b.SliceAxis(x, x.Rank()-1, start, end-start, 1)
}

// PickRows returns the rows of each matrix that its own vector of indices names.
func (b *Builder) PickRows(x, index *ir.Value) *ir.Value {
	batch := index.Rank() - 1
	return b.Emit(ir.Gather, ir.Attrs{Axis: batch, Batch: batch}, x, index)
}

// Above returns top's rows, and then bottom's.
func (b *Builder) Above(top, bottom *ir.Value) *ir.Value {
	return b.Emit(ir.Concat, ir.Attrs{Axis: top.Rank() - 2}, top, bottom)
}

// Beside returns left's columns, and then right's.
func (b *Builder) Beside(left, right *ir.Value) *ir.Value {
	return b.Emit(ir.Concat, ir.Attrs{Axis: left.Rank() - 1}, left, right)
}

// ByPlace returns x where comparison holds between an element's row and its column, and y
// elsewhere. [ir.Eq] chooses the diagonal, and [ir.Lt] what lies above it.
func (b *Builder) ByPlace(comparison ir.Op, x, y *ir.Value) *ir.Value {
	return b.Select(b.Op(comparison, b.Iota(x.Shape, x.Rank()-2), b.Iota(x.Shape, x.Rank()-1)), x, y)
}

// Triangle returns x's upper or lower triangle, with the diagonal, and zeros elsewhere.
func (b *Builder) Triangle(x *ir.Value, upper bool) *ir.Value {
	if upper {
		return b.ByPlace(ir.Le, x, b.Like(x, 0))
	}
	return b.ByPlace(ir.Lt, b.Like(x, 0), x)
}

// UnitDiagonal returns x with ones on its diagonal.
func (b *Builder) UnitDiagonal(x *ir.Value) *ir.Value { return b.ByPlace(ir.Eq, b.Like(x, 1), x) }

// SolveTriangle emits the x with a·x = y, where a counts as its upper or lower triangle.
func (b *Builder) SolveTriangle(a, y *ir.Value, upper bool) *ir.Value {
	return b.Emit(ir.TriangularSolve, ir.Attrs{Reverse: upper}, a, y)
}
