// Package factor moves nearly all the arithmetic of large factorizations and triangular
// solves into matmuls.
//
// A routine is plain Go, on one thread for each matrix, and a matmul is several times faster
// on each of many. So the matrix is halved again and again. The halves are tied together by
// matmuls, and routines are left only with the leaves along the diagonal:
//
//	⎡A₁₁    ⎤ ⎡X₁⎤ = ⎡B₁⎤        X₁ = triangular_solve A₁₁, B₁
//	⎣A₂₁ A₂₂⎦ ⎣X₂⎦   ⎣B₂⎦        X₂ = triangular_solve A₂₂, B₂ - A₂₁·X₁
//
// That only reorders the sums, so it is as stable as the whole routine. Multiplying by the
// leaves' inverses would be a little faster, but loses digits where a leaf is ill-conditioned.
//
// A QR, Eigh or SVD is not split. But if nothing reads its vectors, which take most of its
// time, it becomes the form that has none.
//
// The pass runs after autodiff, whose rules for the whole ops are cheaper than the parts' would be.
//
// This package is gradc's own, and may change in any release.
package factor

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

const (
	// leafSide is the side of a leaf. Matmuls of less gain nothing over a routine.
	leafSide = 32
	// maxLeaves bounds the nodes of one op. With so many, the leaves hold a hundredth of the arithmetic.
	maxLeaves = 128
	// fewColumns is the most columns of a solve that stays whole: its time goes to reading the triangle.
	fewColumns = 8
)

// Run rewrites f.
func Run(f *ir.Func) {
	if f.Body.Has(ir.QR, ir.Eigh, ir.SVD) {
		f.Body = dropVectors(f.Body)
	}
	if f.Body.Has(ir.Cholesky, ir.TriangularSolve, ir.LU) {
		f.Body = rewrite.Apply(f.Body, split)
	}
}

func split(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if !n.Op.Is(ir.Routine) {
		return nil
	}
	a := n.Args[0]
	_, side := rewrite.Sides(a)
	s := splitter{b, max(leafSide, side/maxLeaves)}
	b.Rule = nil // what is emitted here is split as far as it should be
	defer func() { b.Rule = split }()
	switch n.Op {
	case ir.Cholesky:
		return []*ir.Value{s.cholesky(a)}
	case ir.TriangularSolve:
		return []*ir.Value{s.solve(a, n.Args[1], n.Attrs.Reverse)}
	case ir.LU:
		factors, order := s.lu(a)
		return []*ir.Value{factors, order}
	}
	return nil
}

// A splitter emits the parts of one op.
type splitter struct {
	*rewrite.Builder
	leaf int
}

// half returns where to split n rows: after a whole number of leaves. So all leaves but
// the last have one size, and share their kernels.
func (s splitter) half(n int) int {
	leaves := (n + s.leaf - 1) / s.leaf
	return leaves / 2 * s.leaf
}

// quarters splits x's rows and columns at h.
func (s splitter) quarters(x *ir.Value, h int) (x11, x12, x21, x22 *ir.Value) {
	rows, columns := rewrite.Sides(x)
	top, bottom := s.Rows(x, 0, h), s.Rows(x, h, rows)
	return s.Columns(top, 0, h), s.Columns(top, h, columns), s.Columns(bottom, 0, h), s.Columns(bottom, h, columns)
}

func (s splitter) solve(a, y *ir.Value, upper bool) *ir.Value {
	n, columns := rewrite.Sides(y)
	if n <= s.leaf || columns <= fewColumns {
		return s.SolveTriangle(a, y, upper)
	}
	h := s.half(n)
	a11, a12, a21, a22 := s.quarters(a, h)
	y1, y2 := s.Rows(y, 0, h), s.Rows(y, h, n)
	if upper {
		x2 := s.solve(a22, y2, upper)
		return s.Above(s.solve(a11, s.Sub(y1, s.MatMul(a12, x2)), upper), x2)
	}
	x1 := s.solve(a11, y1, upper)
	return s.Above(x1, s.solve(a22, s.Sub(y2, s.MatMul(a21, x1)), upper))
}

// cholesky factors the first half, and then its Schur complement:
//
//	L₁₁ = cholesky A₁₁      L₂₁ᵀ = L₁₁⁻¹·A₂₁ᵀ      L₂₂ = cholesky (A₂₂ - L₂₁·L₂₁ᵀ)
func (s splitter) cholesky(a *ir.Value) *ir.Value {
	n, _ := rewrite.Sides(a)
	if n <= s.leaf {
		return s.Op(ir.Cholesky, a)
	}
	a11, a12, a21, a22 := s.quarters(a, s.half(n))
	l11 := s.cholesky(a11)
	l21T := s.solve(l11, s.T(a21), false)
	l21 := s.T(l21T)
	l22 := s.cholesky(s.Sub(a22, s.MatMul(l21, l21T)))
	return s.Above(s.Beside(l11, s.Like(a12, 0)), s.Beside(l21, l22))
}

// lu splits only the columns, since a pivot may lie in any row. It factors the left half,
// puts the right half's rows in the same order, and factors the Schur complement, whose
// order then applies to the left half's lower rows too.
func (s splitter) lu(a *ir.Value) (factors, order *ir.Value) {
	m, n := rewrite.Sides(a)
	if n <= s.leaf {
		leaf := s.EmitNode(ir.LU, ir.Attrs{}, nil, a)
		return leaf[0], leaf[1]
	}
	h := s.half(n)
	left, first := s.lu(s.Columns(a, 0, h))
	f11, l21 := s.Rows(left, 0, h), s.Rows(left, h, m)
	above, below := s.Columns(first, 0, h), s.Columns(first, h, m)
	right := s.Columns(a, h, n)
	u12 := s.solve(s.UnitDiagonal(f11), s.PickRows(right, above), false)
	f22, second := s.lu(s.Sub(s.PickRows(right, below), s.MatMul(l21, u12)))
	factors = s.Above(s.Beside(f11, u12), s.Beside(s.PickRows(l21, second), f22))
	return factors, s.Beside(above, s.PickRows(below, second))
}
