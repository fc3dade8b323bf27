package decompose

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file defines the relatives of the error function. Their tails are far smaller than
// the rounding of 1 - erf(x), so they are a Gaussian times a function that varies slowly.

// GaussianReach is a size of x from which exp(-x²/2) is 0 in every type.
const GaussianReach = 40

// gaussian emits exp(-rate·x²), for x from 0 up and a rate of 1 or 1/2. The exponential would
// magnify the rounding of x² by x² itself, so x is split into a rest, and a head whose square is exact.
func gaussian(b *rewrite.Builder, x *ir.Value, rate float64) *ir.Value {
	const grid = 64 // a head has 12 bits at most
	x = b.Op(ir.Min, x, b.Like(x, GaussianReach))
	head := b.Scale(b.Op(ir.Round, b.Scale(x, grid)), 1.0/grid)
	rest := b.Mul(b.Sub(x, head), b.Add(x, head))
	return b.Mul(b.Op(ir.Exp, b.Scale(b.Mul(head, head), -rate)), b.Op(ir.Exp, b.Scale(rest, -rate)))
}

// erfcx emits exp(x²)·erfc(x), for x from 0 up.
func erfcx(b *rewrite.Builder, x *ir.Value) *ir.Value {
	u := b.Div(b.Like(x, 4), b.Shift(x, 4))
	return b.Mul(u, erfcxFit.at(b, u))
}

func erfc(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	size := b.Op(ir.Abs, x)
	tail := b.Mul(gaussian(b, size, 1), erfcx(b, size))

	// Near 0 the plain form is the more accurate, and makes erfc(0) exactly 1.
	return b.Select(Below(b, size, 0.5), from(b, 1, b.Op(ir.Erf, x)), b.Select(Below(b, x, 0), from(b, 2, tail), tail))
}

func logNdtr(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	size := b.Op(ir.Abs, x)
	scaled := b.Scale(erfcx(b, b.Scale(size, 1/math.Sqrt2)), 0.5)
	left := b.Sub(b.Op(ir.Log, scaled), b.Mul(b.Scale(x, 0.5), x))
	right := b.Op(ir.Log1p, b.Neg(b.Mul(gaussian(b, size, 0.5), scaled)))
	return b.Select(Below(b, x, 0), left, right)
}

// erfInv is a polynomial in w = -log(1-x²), which grows as the result's square does.
// Beyond ±1, w is NaN. At ±1 it is infinite, and is itself the factor that x needs.
func erfInv(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	w := b.Neg(b.Op(ir.Log, b.Mul(from(b, 1, x), b.Shift(x, 1))))
	tail := b.Select(Below(b, w, math.Inf(1)), erfInvTailFit.at(b, b.Op(ir.Sqrt, w)), w)
	return b.Mul(x, b.Select(Below(b, w, erfInvCentreFit.hi), erfInvCentreFit.at(b, w), tail))
}
