package dist

import (
	"math"

	"github.com/gradc/gradc/builder"
)

// StudentT is Student's t distribution. The divergence between two of them has no closed form.
type StudentT struct{ df, loc, scale tensor }

// NewStudentT returns the t distribution with df degrees of freedom, moved to loc and stretched by scale.
func NewStudentT(df builder.Value, loc, scale builder.Operand) StudentT {
	p := parameters("NewStudentT", parameter{"number of degrees of freedom", df, positive},
		parameter{"location", loc, finite}, parameter{"scale", scale, positive})
	return StudentT{p[0], p[1], p[2]}
}

// RSample draws outcomes that pass gradients to the parameters, df included. With df far
// below 1 an outcome can be too large for its type, and is then the greatest that fits.
func (d StudentT) RSample(dims ...int) builder.Tensor {
	return wideOp("StudentT.RSample", func() tensor {
		half := repeated(wide(d.df), dims).Mul(0.5)
		greatest := limitsOf(d.df).greatest
		stretch := half.Log().Sub(logGammaSample(half)).Mul(0.5).ClampMax(math.Log(greatest) - 1).Exp()
		return half.RandnLike().Mul(stretch).Mul(wide(d.scale)).Add(wide(d.loc)).Clamp(-greatest, greatest)
	}, d.df, d.loc, d.scale)
}

// Sample draws outcomes that pass no gradient.
func (d StudentT) Sample(dims ...int) builder.Tensor {
	return detached("StudentT.Sample", d.RSample, dims, d.df)
}

// logNormalizer returns the logarithm of what the density is divided by.
func (d StudentT) logNormalizer() tensor {
	df := wide(d.df)
	half := df.Mul(0.5)
	return half.Lgamma().Sub(half.Add(0.5).Lgamma()).Add(df.Mul(math.Pi).Log().Mul(0.5)).Add(wide(d.scale).Log())
}

// LogProb returns the log-density at x.
func (d StudentT) LogProb(x builder.Value) builder.Tensor {
	return wideOp("StudentT.LogProb", func() tensor {
		const far = 1e8 // from where 1 is lost beside z², which may overflow
		df := wide(d.df)
		offset, width := wide(builder.TensorOf(x)).Sub(wide(d.loc)), wide(d.scale).Mul(df.Sqrt())
		z := offset.Div(width)
		log := builder.Where(z.Abs().Gt(far), offset.Abs().Log().Sub(width.Log()), z.Square().Log1p().Mul(0.5))
		return log.Mul(df.Add(1)).Add(d.logNormalizer()).Neg()
	}, d.df, d.loc, d.scale, x)
}

// Entropy returns the entropy.
func (d StudentT) Entropy() builder.Tensor {
	return wideOp("StudentT.Entropy", func() tensor {
		half := wide(d.df).Mul(0.5)
		next := half.Add(0.5)
		return next.Mul(next.Digamma().Sub(half.Digamma())).Add(d.logNormalizer())
	}, d.df, d.scale)
}

// Mean returns the mean, which is NaN unless df is above 1.
func (d StudentT) Mean() builder.Tensor { return builder.Where(d.df.Gt(1), d.loc, math.NaN()) }

// Variance returns the variance, which is infinite unless df is above 2, and NaN where the mean is.
func (d StudentT) Variance() builder.Tensor {
	variance := builder.Where(d.df.Gt(2), d.scale.Square().Mul(d.df).Div(d.df.Sub(2)), math.Inf(1))
	return builder.Where(d.df.Gt(1), variance, math.NaN())
}
