package linalg

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// Cholesky returns the lower triangle l for which l·lᵀ is a. It reads only a's lower triangle,
// and its gradient is symmetric. The call fails unless a is positive definite by more than rounding error.
func Cholesky(a builder.Value) builder.Tensor {
	return single("Cholesky", square, a, func(a builder.Tensor) builder.Tensor {
		l := emit(ir.Cholesky, ir.Attrs{}, a)
		// A pivot is a's diagonal element less a sum of squares. If they cancel, only rounding is left.
		noise := diagonal(a).Detach().Sqrt().Mul(math.Sqrt(2 * epsilon(a)))
		return checked(l, diagonal(l).Gt(noise), "Cholesky: the matrix must be positive definite, but a pivot is negative, NaN or lost in rounding")
	})
}

// QR returns q [..., m, k], whose columns are orthonormal, and the upper triangle r [..., k, n],
// whose product is a [..., m, n]. k is the lesser of m and n. The gradient exists if a's first k
// columns are independent.
func QR(a builder.Value) (q, r builder.Tensor) {
	results := several("QR", anyShape, 2, a, func(a builder.Tensor) []builder.Tensor {
		return builder.Emit(ir.QR, ir.Attrs{}, 2, a)
	})
	return results[0], results[1]
}

// Eigh returns the eigenvalues of the symmetric a in ascending order, and its eigenvectors as
// columns. It reads only a's lower triangle, and its gradient is symmetric. Each vector has
// the length 1, and its element of the greatest magnitude is positive.
//
// Where eigenvalues repeat, they still have a gradient, but their vectors have none that can be trusted.
// The other vectors have theirs, if they are sliced out before any arithmetic.
func Eigh(a builder.Value) (values, vectors builder.Tensor) {
	results := several("Eigh", square, 2, a, func(a builder.Tensor) []builder.Tensor {
		return builder.Emit(ir.Eigh, ir.Attrs{}, 2, a)
	})
	return results[0], results[1]
}

// SVD returns u [..., m, k], the singular values s [..., k] in descending order, and vh [..., k, n],
// for which u·diag(s)·vh is a [..., m, n]. k is the lesser of m and n, as with PyTorch's
// full_matrices=False. In each column of u, the element of the greatest magnitude is positive.
//
// Where singular values repeat, they still have a gradient, but their vectors have none that can be
// trusted. The other vectors have theirs, if they are sliced out before any arithmetic.
func SVD(a builder.Value) (u, s, vh builder.Tensor) {
	results := several("SVD", anyShape, 3, a, func(a builder.Tensor) []builder.Tensor {
		return builder.Emit(ir.SVD, ir.Attrs{}, 3, a)
	})
	return results[0], results[1], results[2]
}

// MatrixExp returns the exponential of a: the sum of aᵏ/k! over all k.
func MatrixExp(a builder.Value) builder.Tensor {
	return single("MatrixExp", square, a, func(a builder.Tensor) builder.Tensor {
		return emit(ir.MatrixExp, ir.Attrs{Count: a.Dim(-1)}, a)
	})
}
