package linalg

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// An lu is a square matrix with its factors: see [ir.LU]. No gradient passes through
// those. Whatever is computed from them sends its gradient straight to the matrix.
type lu struct{ a, factors, order builder.Tensor }

func factorLU(a builder.Tensor) lu {
	results := builder.Emit(ir.LU, ir.Attrs{}, 2, a)
	return lu{a, results[0], results[1]}
}

// vanishing returns which pivots are zero for all that the arithmetic can tell. A pivot is what
// remains after products are subtracted from an element. If it is less than their rounding error,
// then it is an accident whether it came out as exactly 0. The scales of rows and columns do not matter.
func (f lu) vanishing() builder.Tensor {
	noise := f.factors.Mul(f.factors.T()).Abs().Tril(-1).Sum(-1).Mul(epsilon(f.a))
	return diagonal(f.factors).Abs().Sub(noise).Le(0)
}

// invertible returns f, and fails the call if its matrix is singular.
func (f lu) invertible(name string) lu {
	f.factors = checked(f.factors, f.vanishing().Not(), name+": the matrix must not be singular, but a pivot is zero or lost in rounding")
	if f.a.Dim(-1) <= 2 {
		return f // no pivot inherits another's error
	}
	condition := f.condition()
	// The product estimates the solution's relative error. At a half, not even its first bit is sure.
	singular := condition.Mul(epsilon(f.a)).Ge(0.5).And(condition.IsFinite()) // an overflow says nothing
	f.factors = checkedBy(f.factors, condition, singular.Not(),
		name+": the matrix must not be singular, but it is within rounding of one that is, by its condition number")
	return f
}

// condition returns, for each matrix, a lower bound on the condition number that any scaling of its rows and columns has.
// It finds what the pivots hide: rounding errors grow in the elimination, and can leave a singular matrix with a fair last pivot.
//
// If A·x = y, and each |y| is at most δ times its row of |A|·|x|, then a relative change of δ in A's elements
// can make A·x zero (Oettli and Prager). The bound is 1/δ. As in Hager's estimator, one solve with the transpose
// finds the signs of a y that A⁻¹ magnifies most.
//
// That change needs every element to err in the worst direction, and rounding errors have either sign. So the terms of
// |A|·|x| are added in quadrature. Their plain sum is up to √n times more, and would refuse a kernel matrix with a usual jitter.
func (f lu) condition() builder.Tensor {
	f.a = f.a.Detach()
	magnitudes := f.a.Abs()
	// The start must be orthogonal to no null vector, so it has no pattern.
	start := make([]float64, f.a.Dim(-1))
	for i := range start {
		start[i] = math.Cos(float64(i) * float64(i))
	}
	probe := magnitudes.Sum(-2).Mul(f.a.Graph().Const(start).To(f.a.DType()))
	signs := f.solveT(probe.Unsqueeze(-1))

	sizes := magnitudes.Sum(-1).Unsqueeze(-1)
	x := f.solve(builder.Where(signs.Lt(0), sizes.Neg(), sizes))
	return magnitudes.Div(sizes).Mul(x.T()).Square().Sum(-1).Amin(-1).Sqrt()
}

func (f lu) solve(b builder.Tensor) builder.Tensor {
	return emit(ir.Solve, ir.Attrs{}, f.a, b, f.factors, f.order)
}

// solveT solves with the transpose of the matrix.
func (f lu) solveT(b builder.Tensor) builder.Tensor {
	return emit(ir.Solve, ir.Attrs{Name: attr.Transposed}, f.a, b, f.factors, f.order)
}

// inverseT returns the transpose of the inverse.
func (f lu) inverseT() builder.Tensor { return f.solveT(identityLike(f.a)) }

// parity returns the determinant of the rows' permutation, from the number of pairs that it reverses.
func (f lu) parity() builder.Tensor {
	pair := builder.Broadcast(f.order.Unsqueeze(-1), f.order.Unsqueeze(-2))
	greater := pair[0].Gt(pair[1]).Allow(diag.SameOperands) // as they are if there is one row
	reversed := greater.To(ir.I32).Triu(1).Sum(-2, -1)
	return reversed.Remainder(2).Mul(-2).Add(1).To(f.a.DType())
}

// Inv returns the inverse of a. The call fails if a is singular. To multiply by the
// inverse, [Solve] is faster and more accurate.
func Inv(a builder.Value) builder.Tensor {
	return single("Inv", square, a, func(a builder.Tensor) builder.Tensor {
		return factorLU(a).invertible("Inv").solve(identityLike(a))
	})
}

// SLogDet returns the sign of a's determinant, and the logarithm of its magnitude. Unlike
// [Det], those do not overflow. For a singular matrix they are 0 and -Inf.
func SLogDet(a builder.Value) (sign, log builder.Tensor) {
	results := several("SLogDet", square, 2, a, func(a builder.Tensor) []builder.Tensor {
		f := factorLU(a)
		pivots := diagonal(f.factors).MaskedFill(f.vanishing(), 0)
		log := withGradient("SLogDet", pivots.Abs().Log().Sum(-1), a, func(dy, _ builder.Tensor) builder.Tensor {
			return f.withPivots(pivots).inverseT().Mul(perMatrix(dy))
		})
		return []builder.Tensor{pivots.Sign().Prod(-1).Mul(f.parity()), log}
	})
	return results[0], results[1]
}

// Det returns the determinant of a. For a singular matrix it is 0, and still has its gradient.
func Det(a builder.Value) builder.Tensor {
	return single("Det", square, a, func(a builder.Tensor) builder.Tensor {
		if a.Dim(-1) == 0 {
			return a.Prod(-2, -1)
		}
		// The gradient is det(A)·A⁻ᵀ, which needs pivots that are not zero. So it is taken at two
		// neighbours of a singular matrix, with +δ and -δ for such pivots. The determinant is linear in
		// each pivot. If only one vanishes, the mean of the two is therefore exact for any δ, to any order.
		// If more do, its error is δ², and a small δ hides that in the rounding.
		f := factorLU(a)
		vanishing := f.vanishing()
		largest := f.factors.Triu(0).Abs().Amax(-2, -1)
		delta := builder.Where(largest.Gt(0), largest, 1)
		count := vanishing.To(ir.I32).Sum(-1)
		delta = builder.Where(count.Gt(1), delta.Mul(math.Sqrt(epsilon(a))), delta)

		half := func(delta builder.Tensor) builder.Tensor {
			pivots := builder.Where(vanishing, delta.Unsqueeze(-1).Expand(vanishing.Shape()...), diagonal(f.factors))
			return withGradient("Det", pivots.Prod(-1).Mul(f.parity()), a, func(dy, det builder.Tensor) builder.Tensor {
				return f.withPivots(pivots).inverseT().Mul(perMatrix(dy.Mul(det)))
			}).Mul(0.5)
		}
		mean := half(delta).Add(half(delta.Neg()))
		// The value is exactly 0 even where the neighbours' overflow.
		return withGradient("Det", mean.MaskedFill(count.Gt(0), 0), mean, func(dy, _ builder.Tensor) builder.Tensor { return dy })
	})
}

// withPivots returns the factors of a nearby matrix, which has other pivots.
func (f lu) withPivots(pivots builder.Tensor) lu {
	f.factors = builder.Where(onDiagonal(f.a), pivots.Unsqueeze(-1).Expand(f.a.Shape()...), f.factors)
	return f
}
