package randgraph

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	_ "github.com/gradc/gradc/runtime/host/matrix" // which computes these ops
)

// This file has the recipes of linear algebra. Their matrices are a known diagonal with a
// little noise, which keeps them far from singular, and their eigenvalues apart.

func ofMatrix(g *generator, op ir.Op) []*ir.Value {
	switch op {
	case ir.Cholesky, ir.Eigh:
		return symmetric(g, op)
	case ir.QR, ir.SVD:
		return rectangular(g, op)
	case ir.MatrixExp:
		return exponential(g, op)
	}
	return linearSystem(g, op)
}

// WithoutRoutines is like [New], for the exporters and whatever else runs nothing on the host.
func WithoutRoutines(seed uint64, floats ir.DType) Case {
	for ; ; seed += 7 << 32 {
		c := New(seed, floats)
		if !c.Module.Funcs[0].Body.Has(ir.Cholesky, ir.Eigh, ir.QR, ir.SVD, ir.TriangularSolve, ir.LU) {
			return c
		}
	}
}

// side returns a number of rows or columns, up to most.
func (g *generator) side(most int) int { return min(g.size(), most) }

// nearDiagonal returns a small batch of matrices, whose diagonals are about 1, 1+step, 1+2·step and so on.
func (g *generator) nearDiagonal(rows, columns int, step float64) *ir.Value {
	shape := append(g.list(g.between(0, 1), 1, 2), rows, columns)
	noise := g.Scale(g.Op(ir.Tanh, g.of(g.floats, shape...)), 0.4/float64(1+max(rows, columns)))
	index := g.Convert(g.Iota(shape, len(shape)-1), g.floats)
	return g.ByPlace(ir.Eq, g.Add(noise, g.Shift(g.Scale(index, step), 1)), noise)
}

// Beyond 32 rows, a factorization is split.
const largestSide, smallSide = 70, 4

func symmetric(g *generator, op ir.Op) []*ir.Value {
	n, step := g.side(largestSide), 0.0
	var attrs ir.Attrs
	if op == ir.Eigh {
		attrs = g.someForm()
		n, step = g.side(smallSide), 1
	}
	a := g.nearDiagonal(n, n, step)
	return g.EmitNode(op, attrs, nil, g.Scale(g.Add(a, g.T(a)), 0.5))
}

// someForm returns the attributes of a QR, Eigh or SVD.
func (g *generator) someForm() ir.Attrs { return ir.Attrs{Name: pick(g, "", "", "", attr.NoVectors)} }

func rectangular(g *generator, op ir.Op) []*ir.Value {
	return g.EmitNode(op, g.someForm(), nil, g.nearDiagonal(g.side(smallSide), g.side(smallSide), 1))
}

func exponential(g *generator, op ir.Op) []*ir.Value {
	n := g.side(smallSide)
	return values(g.Emit(op, ir.Attrs{Count: n}, g.Neg(g.nearDiagonal(n, n, pick(g, 0.0, 1)))))
}

func linearSystem(g *generator, op ir.Op) []*ir.Value {
	n := g.side(largestSide)
	a := g.nearDiagonal(n, n, 0)
	b := g.of(g.floats, slices.Concat(a.Shape[:a.Rank()-1], []int{g.side(largestSide)})...)
	if op == ir.TriangularSolve {
		return values(g.SolveTriangle(a, b, g.chance(2)))
	}
	// Shuffled rows need pivoting.
	order := make([]int32, n)
	for i, row := range g.rng.Perm(n) {
		order[i] = int32(row)
	}
	a = g.Emit(ir.Gather, ir.Attrs{Axis: a.Rank() - 2}, a, g.Const(ir.ArrayOf(order, n)))
	lu := g.EmitNode(ir.LU, ir.Attrs{}, nil, a)
	return values(g.Emit(ir.Solve, ir.Attrs{Name: pick(g, "", attr.Transposed)}, a, b, lu[0], lu[1]))
}
