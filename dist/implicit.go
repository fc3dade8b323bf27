package dist

import (
	"math"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// This file draws from the gamma distribution of rate 1, on which Gamma, Beta, Dirichlet and
// StudentT are built. It works with logarithms, in F64. At a concentration a of 1e-3, half of
// all draws are below 1e-300, and a Beta made of their quotient would be 0/0.
//
// A rejection sampler has no derivative, so the gradient is implicit: a draw x moves with a in
// the way that keeps its quantile P(a, x) fixed. With p for the density,
//
//	dx/da = -(∂P/∂a) / p(x)
//
// That is computed by loops of a fixed length, which can be differentiated again.

// logGammaSample draws log(x) for each concentration in a.
func logGammaSample(a tensor) tensor {
	return builder.CustomGradient(marsagliaTsang(a.Detach()), a, func(dy, logX tensor) tensor {
		return dy.Mul(logQuantileSlope(a, logX))
	})
}

// marsagliaTsang draws log(x) by Marsaglia and Tsang's method, which cubes a normal variable.
// It needs a concentration of 1 or more. A draw for a+1, times u^(1/a), is one for any a.
func marsagliaTsang(a tensor) tensor {
	small := a.Lt(1)
	d := builder.Where(small, a.Add(1), a).Sub(1.0 / 3)
	logV := untilAccepted(a, func() (candidate, rejected tensor) {
		z := a.RandnLike()
		logV := z.Div(d.Mul(9).Sqrt()).ClampMin(-1).Log1p().Mul(3)
		bound := z.Square().Mul(0.5).Add(d.Mul(logV.Sub(logV.Expm1())))
		return logV, logUniform(a).Gt(bound)
	})
	return d.Log().Add(logV).Add(builder.Where(small, logUniform(a).Div(a), 0))
}

// logUniform draws the logarithm of a uniform number in (0, 1], for each element of like.
func logUniform(like tensor) tensor { return like.RandLike().Neg().Log1p() }

// untilAccepted returns, for each element of like, the first candidate that propose does not reject.
// A comparison with NaN is false, so a proposal that rejects by one cannot loop for ever.
func untilAccepted(like tensor, propose func() (candidate, rejected tensor)) tensor {
	zeros := like.FullLike(0)
	anyPending := func(c []tensor) tensor { return c[1].Any() }
	return builder.While([]tensor{zeros, zeros.Eq(0)}, anyPending, func(c []tensor) []tensor {
		draws, pending := c[0], c[1]
		candidate, rejected := propose()
		return []tensor{builder.Where(pending, candidate, draws), pending.And(rejected)}
	})[0]
}

// The slope is a series for draws below seriesLimit, and an integral for the others.
// With these counts, each is within about 1e-11 of the truth, relative to its size.
const (
	seriesLimit   = 8
	seriesTerms   = 48
	integralNodes = 32
)

// logQuantileSlope returns d log(x)/da, at a fixed quantile. Each method gets a harmless
// x where it is not the one chosen, since a NaN in a loop would reach the next derivative.
func logQuantileSlope(a, logX tensor) tensor {
	limit := math.Log(seriesLimit)
	small := logX.Lt(limit)
	return builder.Where(small, slopeBySeries(a, logX.ClampMax(limit)), slopeByIntegral(a, logX.ClampMin(limit)))
}

// slopeBySeries differentiates P's power series, which gives
//
//	Σ xᵏ / (a·(a+1)···(a+k)) · (ψ(a+k+1) - log x)
func slopeBySeries(a, logX tensor) tensor {
	x := logX.Exp()
	first := []tensor{a.FullLike(0), a.Reciprocal(), a.Add(1).Digamma().Sub(logX)}
	last, _ := builder.Scan(first, a.Graph().Arange(ir.F64, seriesTerms), func(c []tensor, k tensor) ([]tensor, []tensor) {
		sum, power, gap := c[0], c[1], c[2]
		step := a.Add(k.Add(1)).Reciprocal()
		return []tensor{sum.Add(power.Mul(gap)), power.Mul(x).Mul(step), gap.Add(step)}, nil
	})
	return last[0]
}

// slopeByIntegral differentiates under P's integral, over t = x·exp(s), which gives
//
//	∫ (log x - ψ(a) + s) · exp(-decay(s)) ds,   decay(s) = x·(exp(s) - 1) - a·s
//
// from 0 to either infinity. Away from the mode nothing cancels, so it goes that way, by
// Gauss and Legendre's rule, as far as the integrand matters.
func slopeByIntegral(a, logX tensor) tensor {
	x := logX.Exp()
	gap, end := logX.Sub(a.Digamma()), integralEnd(a.Detach(), x.Detach())

	nodes, weights := make([]float64, integralNodes), make([]float64, integralNodes)
	quad.Legendre{}.FixedLocations(nodes, weights, 0, 1)
	rule := []tensor{a.Graph().Const(nodes), a.Graph().Const(weights)}
	sum, _ := builder.Scan(a.FullLike(0), rule, func(sum tensor, row []tensor) (tensor, []tensor) {
		s := end.Mul(row[0])
		return sum.Add(gap.Add(s).Mul(decay(a, x, s).Neg().Exp()).Mul(row[1])), nil
	})
	return sum.Mul(end)
}

func decay(a, x, s tensor) tensor { return x.Mul(s.Expm1()).Sub(a.Mul(s)) }

// integralEnd returns about where decay reaches the depth below. It solves
// decay's quadratic approximation, and then takes a few of Newton's steps.
func integralEnd(a, x tensor) tensor {
	const depth = 38 // exp(-38) is lost beside 1
	excess := x.Sub(a)
	root := excess.Square().Add(x.Mul(2 * depth)).Sqrt()
	s := excess.Add(builder.Where(excess.Gt(0), root, root.Neg())).Reciprocal().Mul(2 * depth)
	for range 3 {
		s = s.Sub(decay(a, x, s).Sub(depth).Div(x.Mul(s.Expm1()).Add(excess)))
	}
	return s
}
