package linalg

import "github.com/gradc/gradc/builder"

// Lstsq returns the x [..., n, k] that brings a·x nearest to b, for a [..., m, n] of any shape
// and rank. If several do, it returns the shortest. b is as for [Solve], with m rows.
func Lstsq(a, b builder.Value) builder.Tensor {
	return single("Lstsq", anyShape, a, func(a builder.Tensor) builder.Tensor {
		return system("Lstsq", a, builder.TensorOf(b), isVectors, func(a, b builder.Tensor) builder.Tensor {
			left, right := inverseFactors(a)
			// Applying one factor after the other leaves a smaller residual than their product does.
			x := left.MatMul(right.MatMul(b))
			byInverse := pseudoInverse("Lstsq", a, left, right).MatMul(b)
			return withGradient("Lstsq", x, byInverse, func(dx, _ builder.Tensor) builder.Tensor { return dx })
		})
	}, b)
}

// Pinv returns the pseudo-inverse [..., n, m] of a [..., m, n]. Singular values that are
// lost in the rounding of the largest count as 0. The gradient is that at a constant rank.
func Pinv(a builder.Value) builder.Tensor {
	return single("Pinv", anyShape, a, func(a builder.Tensor) builder.Tensor {
		left, right := inverseFactors(a)
		return pseudoInverse("Pinv", a, left, right)
	})
}

// inverseFactors returns V·S⁺ and Uᵀ.
func inverseFactors(a builder.Tensor) (left, right builder.Tensor) {
	u, s, vh := SVD(a)
	// The SVD is computed in float64, with an error that grows with the longer side. That of
	// rounding a itself does not, so a long F32 matrix keeps more than PyTorch would leave it.
	m, n := float64(a.Dim(-2)), float64(a.Dim(-1))
	largest := s.Narrow(-1, 0, min(s.Dim(-1), 1))
	noise := largest.Mul(max(0x1p-52*max(m, n), epsilon(a)*min(m, n)))
	inverted := s.Reciprocal().MaskedFill(s.Le(noise.Expand(s.Shape()...)), 0)
	return vh.Mul(inverted.Unsqueeze(-1)).T(), u.T()
}

// pseudoInverse returns left·right, with a gradient that goes around the SVD, which has none where singular values repeat.
func pseudoInverse(name string, a, left, right builder.Tensor) builder.Tensor {
	return withGradient(name, left.MatMul(right), a, func(dp, p builder.Tensor) builder.Tensor {
		if a.Dim(-2) < a.Dim(-1) {
			return tallGradient(a.T(), p.T(), dp.T()).T()
		}
		return tallGradient(a, p, dp)
	})
}

// tallGradient returns Golub and Pereyra's gradient for A, given that for its pseudo-inverse P:
//
//	dA = -Pᵀ·dP·Pᵀ + (I - A·P)·dPᵀ·P·Pᵀ + Pᵀ·P·dPᵀ·(I - P·A)
//
// It multiplies in an order that makes no matrix larger than a tall A.
func tallGradient(a, p, dp builder.Tensor) builder.Tensor {
	inner := dp.MatMul(p.T())
	x := dp.T().MatMul(p.MatMul(p.T()))
	y := inner.T().MatMul(p.MatMul(a))
	return x.Sub(a.MatMul(p.MatMul(x))).Add(p.T().MatMul(inner.T().Sub(y).Sub(inner)))
}
