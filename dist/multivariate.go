package dist

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/linalg"
)

// MultivariateNormal is the normal distribution of vectors, which lie along the last axis.
type MultivariateNormal struct {
	loc  tensor // [batch..., n]
	tril tensor // [..., n, n], which broadcasts to the batch: a shared matrix is not copied
}

// NewMultivariateNormal returns the normal distribution with the mean loc [..., n] and the covariance [..., n, n].
// The call fails unless the covariance is positive definite, and symmetric but for rounding.
func NewMultivariateNormal(loc, covariance builder.Value) MultivariateNormal {
	const name = "NewMultivariateNormal"
	return multivariateNormal(name, loc, op(name, func() tensor {
		return linalg.Cholesky(symmetric(name, builder.TensorOf(covariance)))
	}, covariance))
}

// maxAsymmetry is by how much the two correlations of a pair of variables may differ. It is far above
// the rounding of a BF16 matmul or of a stable recursion, and far below what a Cholesky factor has.
const maxAsymmetry = 0.05

// symmetric returns a covariance, and fails the call if its triangles disagree. Other faults are left to Cholesky.
func symmetric(name string, covariance tensor) tensor {
	if covariance.Rank() < 2 || covariance.Dim(-1) != covariance.Dim(-2) || !covariance.DType().IsFloat() {
		return covariance
	}
	const requirement = "the covariance must be symmetric (in a recursion, average it with its transpose at each step; " +
		"a Cholesky factor goes to NewMultivariateNormalTril)"
	return covariance.Expect(name, builder.Satisfies(requirement, func(c tensor) tensor {
		c = c.Detach()
		std := c.Diagonal(0, -2, -1).Sqrt()
		return c.Sub(c.T()).Abs().Gt(std.Unsqueeze(-1).Mul(std.Unsqueeze(-2)).Mul(maxAsymmetry)).Not()
	}))
}

// NewMultivariateNormalTril is [NewMultivariateNormal], given the Cholesky factor of the covariance: PyTorch's
// scale_tril. The call fails unless it has zeros above its diagonal, and a positive diagonal.
func NewMultivariateNormalTril(loc, tril builder.Value) MultivariateNormal {
	const name = "NewMultivariateNormalTril"
	return multivariateNormal(name, loc, op(name, func() tensor {
		const triangular = "the factor must be 0 above its diagonal, as after Tril(0), and a covariance goes to NewMultivariateNormal"
		l := finite.check(name, "each element of the factor", builder.TensorOf(tril))
		l = l.Expect(name, builder.Satisfies(triangular, func(l tensor) tensor { return l.Triu(1).Eq(0) })).Tril(0)
		return l.Expect(name, builder.Satisfies("the factor's diagonal must be positive", func(l tensor) tensor {
			return l.Gt(0).Or(l.FullLike(1).Tril(0).Triu(0).Eq(0))
		}))
	}, tril))
}

func multivariateNormal(name string, loc builder.Value, tril tensor) MultivariateNormal {
	mean := vectors(name, parameters(name, parameter{"element of the mean", loc, finite})[0])
	return MultivariateNormal{op(name, func() tensor {
		if n := mean.Dim(-1); tril.Dim(-2) != n || tril.Dim(-1) != n {
			return mean.Graph().Errorf("%s: the mean %v needs matrices [..., %d, %d], not %v", name, mean, n, n, tril)
		}
		return mean.Add(tril.Index(-1, 0)).FullLike(mean)
	}, mean, tril), tril}
}

// byColumns applies f, which maps the columns of matrices, to the vectors x. The first axes
// of x, which the factor lacks, become the columns, so that the factor is not repeated for them.
func (d MultivariateNormal) byColumns(x tensor, f func(columns tensor) tensor) tensor {
	extra := x.Rank() + 1 - d.tril.Rank()
	if extra < 1 {
		return f(x.Unsqueeze(-1)).Squeeze(-1)
	}
	return f(x.Flatten(0, extra-1).MoveAxis(0, -1)).MoveAxis(-1, 0).Reshape(x.Shape()...)
}

// colour gives white noise the covariance.
func (d MultivariateNormal) colour(columns tensor) (y tensor) {
	d.tril.Graph().WithoutAutocast(func() { y = d.tril.MatMul(columns) })
	return y
}

// whiten undoes colour.
func (d MultivariateNormal) whiten(columns tensor) tensor {
	return linalg.SolveTriangular(d.tril, columns, linalg.Lower)
}

// mahalanobis returns the square of the distance from the mean to x, in standard deviations.
func (d MultivariateNormal) mahalanobis(x tensor) tensor {
	return d.byColumns(x.Sub(d.loc), d.whiten).Square().Sum(-1)
}

// halfLogDet returns half the log-determinant of the covariance.
func (d MultivariateNormal) halfLogDet() tensor { return d.tril.Diagonal(0, -2, -1).Log().Sum(-1) }

// RSample draws outcomes that pass gradients to the parameters.
func (d MultivariateNormal) RSample(dims ...int) builder.Tensor {
	return op("MultivariateNormal.RSample", func() tensor {
		return d.byColumns(repeated(d.loc, dims).RandnLike(), d.colour).Add(d.loc)
	}, d.loc)
}

// Sample draws outcomes that pass no gradient.
func (d MultivariateNormal) Sample(dims ...int) builder.Tensor {
	return detached("MultivariateNormal.Sample", d.RSample, dims, d.loc)
}

// LogProb returns the log-density at each vector in x.
func (d MultivariateNormal) LogProb(x builder.Value) builder.Tensor {
	const name = "MultivariateNormal.LogProb"
	return op(name, func() tensor {
		normalizer := d.halfLogDet().Add(float64(d.loc.Dim(-1)) * halfLog2Pi)
		return d.mahalanobis(outcomes(name, builder.TensorOf(x), d.loc)).Mul(-0.5).Sub(normalizer)
	}, d.loc, x)
}

// Entropy returns the entropy.
func (d MultivariateNormal) Entropy() builder.Tensor {
	return op("MultivariateNormal.Entropy", func() tensor {
		return d.halfLogDet().Add(float64(d.loc.Dim(-1)) * (halfLog2Pi + 0.5)).Expand(d.loc.Shape()[:d.loc.Rank()-1]...)
	}, d.loc)
}

// KL returns the Kullback-Leibler divergence KL(d ‖ q).
func (d MultivariateNormal) KL(q MultivariateNormal) builder.Tensor {
	const name = "MultivariateNormal.KL"
	return op(name, func() tensor {
		distance := q.mahalanobis(outcomes(name, d.loc, q.loc))
		if !distance.Valid() {
			return distance
		}
		trace := q.whiten(d.tril).Square().Sum(-2, -1)
		return distance.Add(trace.Sub(d.loc.Dim(-1))).Mul(0.5).Add(q.halfLogDet().Sub(d.halfLogDet()))
	}, d.loc, q.loc)
}

// Mean returns the mean.
func (d MultivariateNormal) Mean() builder.Tensor { return d.loc }

// Variance returns the diagonal of the covariance.
func (d MultivariateNormal) Variance() builder.Tensor {
	return d.tril.Square().Sum(-1).Expand(d.loc.Shape()...)
}
