// Package linalg factors matrices and solves linear systems, as torch.linalg does.
//
// A matrix lies in a tensor's last two axes, and is F32 or F64. The axes before those are a
// batch, and broadcast. Every function has gradients of any order, and works under
// [builder.Vmap], inside loops and branches, and in generated packages.
//
// A call fails, at the user's line, if a matrix is singular where it must be inverted, or
// indefinite where it must be positive definite. The code is [diag.SingularMatrix].
package linalg

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	_ "github.com/gradc/gradc/runtime/host/matrix" // which computes the ops
)

// A kind says which matrices a function takes.
type kind bool

const (
	anyShape kind = false
	square   kind = true
)

// several runs body as the op called name, which has count results, if a holds matrices of the right kind.
func several(name string, k kind, count int, a builder.Value, body func(a builder.Tensor) []builder.Tensor, others ...builder.Value) []builder.Tensor {
	t := builder.TensorOf(a)
	g := t.Graph()
	var results []builder.Tensor
	poison := g.Op(name, func() builder.Tensor {
		switch {
		case t.Rank() < 2:
			return g.Errorf("%s: takes a matrix or a batch of them, not %v", name, t)
		case t.DType() != ir.F32 && t.DType() != ir.F64:
			return g.Errorf("%s: takes F32 or F64, not %v", name, t)
		case k == square && t.Dim(-1) != t.Dim(-2):
			return g.Errorf("%s: takes square matrices, not %v", name, t)
		}
		g.WithoutAutocast(func() { results = body(t) })
		return builder.Tensor{}
	}, append(others, t)...)
	if results == nil {
		return slices.Repeat([]builder.Tensor{poison}, count)
	}
	return results
}

// single is [several] for an op with one result.
func single(name string, k kind, a builder.Value, body func(a builder.Tensor) builder.Tensor, others ...builder.Value) builder.Tensor {
	return several(name, k, 1, a, func(a builder.Tensor) []builder.Tensor { return []builder.Tensor{body(a)} }, others...)[0]
}

func emit(op ir.Op, attrs ir.Attrs, args ...builder.Tensor) builder.Tensor {
	return builder.Emit(op, attrs, 1, args...)[0]
}

// checked returns the triangular factors, and fails the call unless ok is true of each of
// their pivots. The error shows the first for which it is not.
func checked(factors, ok builder.Tensor, message string) builder.Tensor {
	return checkedBy(factors, diagonal(factors), ok, message)
}

// checkedBy is [checked] for a condition on other numbers than the pivots.
func checkedBy(factors, numbers, ok builder.Tensor, message string) builder.Tensor {
	numbers = emit(ir.Check, ir.Attrs{Code: diag.SingularMatrix, Message: message}, numbers, ok)
	// Of what is computed outside it, a function takes only what it depends on. The barrier brings the check along.
	return builder.Emit(ir.Barrier, ir.Attrs{}, 2, factors, numbers)[0]
}

// withGradient is [builder.CustomGradient], for a gradient whose messages name the op.
func withGradient(name string, y, a builder.Tensor, grad func(dy, y builder.Tensor) builder.Tensor) builder.Tensor {
	return builder.CustomGradient(y, a, func(dy, y builder.Tensor) builder.Tensor {
		return a.Graph().Op(name, func() builder.Tensor { return grad(dy, y) })
	})
}

// epsilon returns the gap between 1 and the next number of a's type.
func epsilon(a builder.Tensor) float64 {
	if a.DType() == ir.F32 {
		return 0x1p-23
	}
	return 0x1p-52
}

func diagonal(a builder.Tensor) builder.Tensor { return a.Diagonal(0, -2, -1) }

// onDiagonal returns a mask of the square a's shape.
func onDiagonal(a builder.Tensor) builder.Tensor {
	return a.Graph().WithType(ir.Bool).Eye(a.Dim(-1)).Expand(a.Shape()...)
}

func identityLike(a builder.Tensor) builder.Tensor { return onDiagonal(a).To(a.DType()) }

// perMatrix gives a number for each matrix the axes with which it broadcasts over that matrix.
func perMatrix(x builder.Tensor) builder.Tensor { return x.Unsqueeze(-1).Unsqueeze(-1) }
