package autodiff

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file has the derivatives of linear algebra. Each is written in matmuls, triangular
// solves and the op's own results, so it has derivatives in turn. In the comments, dX is the
// cotangent of X.

// A matrixRule emits the cotangents of n's first operands. In dys, nil stands for zero,
// and at least one is not.
type matrixRule func(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value

var matrixRules = map[ir.Op]matrixRule{
	ir.Cholesky:        choleskyGrad,
	ir.TriangularSolve: triangularSolveGrad,
	ir.Solve:           solveGrad,
	ir.QR:              qrGrad,
	ir.Eigh:            eighGrad,
	ir.SVD:             svdGrad,
	ir.MatrixExp:       matrixExpGrad,
}

// matrix returns the cotangents of n's operands. Pruning removes those that nobody needs.
func (p *backwardPass) matrix(derive matrixRule, n *ir.Node, dys []cotangent) (dxs []cotangent) {
	if n.Attrs.Name == attr.NoVectors { // which the gradient needs after all
		return p.through(n, n.Args, dys, func() []*ir.Value {
			all := p.b.EmitNode(n.Op, ir.Attrs{}, nil, n.Args...)
			return []*ir.Value{all[attr.ValuesAt[string(n.Op)]]}
		})
	}
	given := make([]*ir.Value, len(dys))
	for i, dy := range dys {
		if !dy.isZero() {
			given[i] = dy.exact(p.b)
		}
	}
	for _, dx := range derive(p.b, n, given) {
		dxs = append(dxs, cotangent{value: dx})
	}
	return dxs
}

// choleskyGrad: dA = L⁻ᵀ·S·L⁻¹/2, where the symmetric S has the lower triangle of Lᵀ·dL.
func choleskyGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	lT := b.T(n.Results[0])
	s := mirrored(b, b.MatMul(lT, b.Triangle(dys[0], false)))
	x := b.SolveTriangle(lT, b.T(b.SolveTriangle(lT, s, true)), true)
	return []*ir.Value{b.Scale(b.Add(x, b.T(x)), 0.25)} // x is symmetric but for rounding
}

// triangularSolveGrad: dB = A⁻ᵀ·dX, and dA is the triangle of -dB·Xᵀ.
func triangularSolveGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	upper := n.Attrs.Reverse
	db := b.SolveTriangle(b.T(n.Args[0]), dys[0], !upper)
	return []*ir.Value{b.Triangle(b.Neg(b.MatMul(db, b.T(n.Results[0]))), upper), db}
}

// solveGrad: dB = A⁻ᵀ·dX, from the same factors, and dA = -dB·Xᵀ.
func solveGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	x := n.Results[0]
	solve := func(name string) *ir.Value {
		return b.Emit(ir.Solve, ir.Attrs{Name: name}, n.Args[0], dys[0], n.Args[2], n.Args[3])
	}
	if n.Attrs.Name == attr.Transposed {
		db := solve("")
		return []*ir.Value{b.Neg(b.MatMul(x, b.T(db))), db}
	}
	db := solve(attr.Transposed)
	return []*ir.Value{b.Neg(b.MatMul(db, b.T(x))), db}
}

// qrGrad: dA = (dQ + Q·S)·R⁻ᵀ, where the symmetric S has the lower triangle of R·dRᵀ - dQᵀ·Q.
// If A is wide, that serves for its first, square part, and the rest of R is just Qᵀ times the rest of A.
func qrGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	a, q, r := n.Args[0], n.Results[0], n.Results[1]
	dq := cotangent{value: dys[0]}.orZeros(b, q)
	dr := b.Triangle(cotangent{value: dys[1]}.orZeros(b, r), true)
	firstPart := func(dq, r, dr *ir.Value) *ir.Value {
		s := mirrored(b, b.Sub(b.MatMul(r, b.T(dr)), b.MatMul(b.T(dq), q)))
		return b.T(b.SolveTriangle(r, b.T(b.Add(dq, b.MatMul(q, s))), true))
	}
	k, columns := rewrite.Sides(r)
	if k == columns {
		return []*ir.Value{firstPart(dq, r, dr)}
	}
	dRest := b.Columns(dr, k, columns)
	dq = b.Add(dq, b.MatMul(b.Columns(a, k, columns), b.T(dRest)))
	return []*ir.Value{b.Beside(firstPart(dq, b.Columns(r, 0, k), b.Columns(dr, 0, k)), b.MatMul(q, dRest))}
}

// eighGrad: dA = V·C·Vᵀ. C has dw on its diagonal, and elsewhere the skew part of Vᵀ·dV over
// the gaps between the eigenvalues. Those are left out if dV is zero, so the eigenvalues
// alone have a gradient even where they repeat.
func eighGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	w, v := n.Results[0], n.Results[1]
	dw := inEachRow(b, cotangent{value: dys[0]}.orZeros(b, w), v)
	if dys[1] == nil {
		return []*ir.Value{b.MatMul(b.Mul(v, dw), b.T(v))}
	}
	ws := inEachRow(b, w, v)
	turns := b.Scale(lessTranspose(b, b.MatMul(b.T(v), dys[1])), 0.5)
	gaps := usedVectors(dys[1]).divisors(b, b.UnitDiagonal(lessTranspose(b, ws)), -2, -1)
	c := b.ByPlace(ir.Eq, dw, b.Div(turns, gaps))
	return []*ir.Value{b.MatMul(b.MatMul(v, c), b.T(v))}
}

// svdGrad: dA = U·C·Vᵀ, where C has ds on its diagonal, and elsewhere
//
//	Cᵢⱼ = (J + K)ᵢⱼ / 2(sⱼ - sᵢ) + (J - K)ᵢⱼ / 2(sⱼ + sᵢ)     J = Uᵀ·dU - dUᵀ·U,  K = Vᵀ·dV - dVᵀ·V
//
// The longer of U and V can also move out of its own span, which adds a term.
func svdGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	u, s, vT := n.Results[0], n.Results[1], n.Results[2]
	ds := cotangent{value: dys[1]}.orZeros(b, s)
	if dys[0] == nil && dys[2] == nil {
		return []*ir.Value{b.MatMul(b.Mul(u, inEachRow(b, ds, u)), vT)}
	}
	v := b.T(vT)
	du := cotangent{value: dys[0]}.orZeros(b, u)
	dv := b.T(cotangent{value: dys[2]}.orZeros(b, vT))
	alongU, alongV := b.MatMul(b.T(u), du), b.MatMul(vT, dv)
	j, k := lessTranspose(b, alongU), lessTranspose(b, alongV)
	ss := inEachRow(b, s, j)
	used := usedVectors(du, dv)
	gaps := used.divisors(b, b.UnitDiagonal(lessTranspose(b, ss)), -2, -1)
	sums := used.divisors(b, b.UnitDiagonal(b.Add(ss, b.T(ss))), -2, -1)
	c := b.Scale(b.Add(b.Div(b.Add(j, k), gaps), b.Div(b.Sub(j, k), sums)), 0.5)
	da := b.MatMul(b.MatMul(u, b.ByPlace(ir.Eq, inEachRow(b, ds, c), c)), vT)

	// outside returns (I - X·Xᵀ)·dX·S⁻¹.
	outside := func(x, dx, along *ir.Value) *ir.Value {
		return b.Div(b.Sub(dx, b.MatMul(x, along)), used.divisors(b, inEachRow(b, s, x), -1))
	}
	switch rows, columns := rewrite.Sides(da); {
	case rows > columns && dys[0] != nil:
		da = b.Add(da, b.MatMul(outside(u, du, alongU), vT))
	case rows < columns && dys[2] != nil:
		da = b.Add(da, b.MatMul(u, b.T(outside(v, dv, alongV))))
	}
	return []*ir.Value{da}
}

// matrixExpGrad takes dA from the corner of a larger exponential, and so saves none of the squarings:
//
//	exp ⎡Aᵀ dY⎤ = ⎡Yᵀ dA⎤
//	    ⎣0  Aᵀ⎦   ⎣0  Yᵀ⎦
func matrixExpGrad(b *rewrite.Builder, n *ir.Node, dys []*ir.Value) []*ir.Value {
	aT := b.T(n.Args[0])
	size, _ := rewrite.Sides(aT)
	whole := b.Emit(ir.MatrixExp, *n.Attrs, b.Above(b.Beside(aT, dys[0]), b.Beside(b.Like(aT, 0), aT)))
	return []*ir.Value{b.Rows(b.Columns(whole, size, 2*size), 0, size)}
}

// mirrored returns the symmetric matrix that has x's lower triangle.
func mirrored(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.ByPlace(ir.Lt, b.T(x), x) }

func lessTranspose(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Sub(x, b.T(x)) }

// inEachRow returns matrices of like's shape, whose rows all equal vector.
func inEachRow(b *rewrite.Builder, vector, like *ir.Value) *ir.Value {
	return b.Unreduce(vector, like.Shape, like.Rank()-2)
}
