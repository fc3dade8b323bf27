package linalg

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// Solve returns the x for which a·x is b. The call fails if a is singular.
//
// b is [..., n, k]. It may also be one vector [n], or one for each matrix, with a's shape less
// the last axis. x then lacks its last axis too.
func Solve(a, b builder.Value) builder.Tensor {
	return single("Solve", square, a, func(a builder.Tensor) builder.Tensor {
		return system("Solve", a, builder.TensorOf(b), isVectors, func(a, b builder.Tensor) builder.Tensor {
			return factorLU(a).invertible("Solve").solve(b)
		})
	}, b)
}

// A Triangle says which part of a matrix counts. The rest is not read, and gets no gradient.
type Triangle uint8

// The triangles. In those called Unit, the diagonal counts as ones.
const (
	Lower Triangle = iota
	Upper
	UnitLower
	UnitUpper
)

// SolveTriangular returns the x for which a triangle of a, times x, is b. b is [..., n, k], or
// one vector [n]. The call fails if the diagonal holds a zero.
func SolveTriangular(a, b builder.Value, triangle Triangle) builder.Tensor {
	const name = "SolveTriangular"
	return single(name, square, a, func(a builder.Tensor) builder.Tensor {
		switch triangle {
		case Lower, Upper:
			a = invertibleTriangle(name, a)
		case UnitLower, UnitUpper:
			a = a.MaskedFill(onDiagonal(a), 1)
		default:
			return a.Graph().Errorf("%s: there is no triangle numbered %d", name, triangle)
		}
		return system(name, a, builder.TensorOf(b), isOneVector, func(a, b builder.Tensor) builder.Tensor {
			return emit(ir.TriangularSolve, ir.Attrs{Reverse: triangle == Upper || triangle == UnitUpper}, a, b)
		})
	}, b)
}

// CholeskySolve returns the x for which l·lᵀ·x is b, given the l that [Cholesky] returns. As in
// PyTorch, b comes first. It is [..., n, k], or one vector [n].
func CholeskySolve(b, l builder.Value) builder.Tensor {
	const name = "CholeskySolve"
	return single(name, square, l, func(l builder.Tensor) builder.Tensor {
		l = invertibleTriangle(name, l)
		return system(name, l, builder.TensorOf(b), isOneVector, func(l, b builder.Tensor) builder.Tensor {
			halfway := emit(ir.TriangularSolve, ir.Attrs{}, l, b)
			return emit(ir.TriangularSolve, ir.Attrs{Reverse: true}, l.T(), halfway)
		})
	}, b)
}

func invertibleTriangle(name string, a builder.Tensor) builder.Tensor {
	return checked(a, diagonal(a).Ne(0), name+": the triangle must not be singular, but its diagonal holds a zero")
}

func isOneVector(_, b builder.Tensor) bool { return b.Rank() == 1 }

// isVectors is PyTorch's rule for Solve and Lstsq.
func isVectors(a, b builder.Tensor) bool {
	return b.Rank() == 1 || slices.Equal(b.Shape(), a.Shape()[:a.Rank()-1])
}

// system applies solve to matrices a and right-hand sides b that it has given the same batch axes.
// Along an axis where only b varies, a is not repeated: the right-hand sides become more columns.
func system(name string, a, b builder.Tensor, lacksColumns func(a, b builder.Tensor) bool, solve func(a, b builder.Tensor) builder.Tensor) builder.Tensor {
	g, given := a.Graph(), b
	vectors := lacksColumns(a, b)
	if vectors {
		b = b.Unsqueeze(-1)
	}
	switch {
	case b.DType() != a.DType():
		return g.Errorf("%s: the element types of %v and %v differ", name, a, given)
	case !vectors && isVectors(a, b) && b.Dim(-2) != a.Dim(-2):
		return g.Errorf("%s: the right-hand side %v needs a row for each of the %d rows of %v; "+
			"if it holds a vector for each matrix, call Unsqueeze(-1) on it", name, given, a.Dim(-2), a)
	case b.Rank() < 2 || b.Dim(-2) != a.Dim(-2):
		return g.Errorf("%s: the right-hand side %v needs a row for each of the %d rows of %v", name, given, a.Dim(-2), a)
	}

	rank := max(a.Rank(), b.Rank())
	aShape, bShape := withRank(a.Shape(), rank), withRank(b.Shape(), rank)
	var own, shared []int // the batch axes along which a varies, and those along which it does not
	for axis := range rank - 2 {
		switch {
		case aShape[axis] == 1:
			shared = append(shared, axis)
		case bShape[axis] == 1 || bShape[axis] == aShape[axis]:
			own = append(own, axis)
			bShape[axis] = aShape[axis]
		default:
			return g.Errorf("%s: the batch axes of %v and %v do not broadcast", name, a, given)
		}
	}
	order := slices.Concat(own, []int{rank - 2}, shared, []int{rank - 1})
	b = b.Expand(bShape...).Permute(order...)
	if !b.Valid() {
		return b
	}
	batch, columns := b.Shape()[:len(own)], b.Shape()[len(own)+1:]
	x := solve(a.Reshape(slices.Concat(batch, aShape[rank-2:])...), b.Flatten(len(own)+1))

	back := make([]int, rank)
	for i, axis := range order {
		back[axis] = i
	}
	x = x.Reshape(slices.Concat(batch, aShape[rank-1:], columns)...).Permute(back...)
	if vectors {
		return x.Squeeze(-1)
	}
	return x
}

// withRank puts axes of size 1 before a shape.
func withRank(shape []int, rank int) []int {
	return append(slices.Repeat([]int{1}, rank-len(shape)), shape...)
}
