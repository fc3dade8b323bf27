package decompose

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file defines the logarithm of the gamma function, and its derivatives. Each has an
// asymptotic series for large x, which Γ(x+1) = x·Γ(x) extends to small x, and
// Γ(x)·Γ(1-x) = π/sin(πx) to negative x.

// bernoulli holds the Bernoulli numbers B₂, B₄, and so on.
var bernoulli = []float64{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510}

// asymptoticFrom returns the argument from which [stirling] is exact in x's type, for lgamma.
// Each derivative needs one more.
func asymptoticFrom(x *ir.Value) int { return ByPrecision(x, 4, 9) }

// stirling emits the sum of B₂ₖ·(2k+n-1)!/(2k)!·r^(2k-2), from k = 1. With r = 1/x, that is the
// series in the nth derivative of digamma. n is -1 for lgamma.
func stirling(b *rewrite.Builder, r *ir.Value, n int) *ir.Value {
	c := make([]float64, ByPrecision(r, 4, len(bernoulli)))
	for i := range c {
		k := i + 1
		c[i] = bernoulli[i] * factorial(2*k+n-1) / factorial(2*k)
	}
	return polynomial(b, b.Mul(r, r), c)
}

func factorial(n int) float64 { return math.Gamma(float64(n + 1)) }

// fraction emits x less the nearest whole number, which is exact.
func fraction(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Sub(x, b.Op(ir.Round, x)) }

func sinPi(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Op(ir.Sin, b.Scale(x, math.Pi)) }

// isPole emits whether x is 0, a negative whole number, or -Inf.
func isPole(b *rewrite.Builder, x *ir.Value) *ir.Value {
	return b.Op(ir.And, b.Op(ir.Le, x, b.Like(x, 0)), b.Op(ir.Eq, x, b.Op(ir.Round, x)))
}

func lgamma(b *rewrite.Builder, x *ir.Value, _ *ir.Attrs) *ir.Value {
	reflected := Below(b, x, -0.5)
	y := lgammaRight(b, b.Select(reflected, b.Neg(x), x))
	sine := b.Op(ir.Abs, b.Mul(x, sinPi(b, fraction(b, x))))
	mirror := b.Sub(from(b, math.Log(math.Pi), b.Op(ir.Log, sine)), y)
	return b.Select(isPole(b, x), b.Like(x, math.Inf(1)), b.Select(reflected, mirror, y))
}

// lgammaRight is lgamma from -1/2 up. A small x is k + z, for a whole k, and is moved to 2 + z:
//
//	Γ(z)   = Γ(2+z) / (x·(1+x))
//	Γ(1+z) = Γ(2+z) / x
//	Γ(k+z) = Γ(2+z) · (2+z)···(k-1+z)
//
// Nothing cancels at the zeros, 1 and 2, because both terms of the logarithm vanish there.
func lgammaRight(b *rewrite.Builder, x *ir.Value) *ir.Value {
	last := asymptoticFrom(x)
	k, z := b.Op(ir.Round, x), fraction(b, x)
	product := b.Like(x, 1)
	for j := 2.0; j < float64(last); j++ {
		product = b.Select(Below(b, k, j+1), product, b.Mul(product, b.Shift(z, j)))
	}
	divisor := b.Select(Below(b, k, 1), b.Op(ir.Abs, b.Mul(x, b.Shift(x, 1))), x)
	divides, small := Below(b, k, 2), Below(b, x, float64(last))

	// One logarithm serves all cases.
	log := b.Op(ir.Log, b.Select(divides, divisor, b.Select(small, product, x)))
	near := b.Add(b.Mul(z, lgammaFit.at(b, z)), b.Select(divides, b.Neg(log), log))

	r := Reciprocal(b, x)
	rest := b.Shift(b.Mul(r, stirling(b, r, -1)), (math.Log(2*math.Pi)-1)/2)
	far := b.Add(b.Mul(b.Shift(x, -0.5), b.Shift(log, -1)), rest)
	return b.Select(small, near, far)
}

// polygamma reflects by ψ⁽ⁿ⁾(x) = (-1)ⁿ·ψ⁽ⁿ⁾(1-x) - πⁿ⁺¹·cot⁽ⁿ⁾(πx). As in PyTorch, 0 is approached
// from the side of its sign, and a negative pole whose sides differ gives NaN.
func polygamma(b *rewrite.Builder, x *ir.Value, a *ir.Attrs) *ir.Value {
	n := a.Count
	reflected := Below(b, x, 0)
	y := polygammaRight(b, b.Select(reflected, from(b, 1, x), x), n)
	poles := b.Scale(cotangentDerivative(b, fraction(b, x), n), math.Pow(math.Pi, float64(n+1)))
	if n%2 == 1 {
		return b.Select(reflected, b.Neg(b.Add(y, poles)), y)
	}
	mirror := b.Select(isPole(b, x), b.Like(x, math.NaN()), b.Sub(y, poles))
	return b.Select(reflected, mirror, y)
}

// polygammaRight is polygamma from 0 up. With y = x + steps, and r = 1/y,
//
//	(-1)ⁿ⁺¹·ψ⁽ⁿ⁾(x) = n!·Σ 1/(x+j)ⁿ⁺¹ + rⁿ⁺¹·(n!/2 + r·stirling) + (n-1)!·rⁿ
//
// in which the last term is -log(y) if n is 0.
func polygammaRight(b *rewrite.Builder, x *ir.Value, n int) *ir.Value {
	steps := asymptoticFrom(x) + n + 1
	y := b.Shift(x, float64(steps))
	r := Reciprocal(b, y)
	sum := b.Mul(power(b, r, n+1), b.Shift(b.Mul(r, stirling(b, r, n)), factorial(n)/2))
	for j := steps - 1; j >= 0; j-- {
		shifted := x // adding 0 would lose the sign of -0
		if j > 0 {
			shifted = b.Shift(x, float64(j))
		}
		sum = b.Add(sum, b.Scale(power(b, Reciprocal(b, shifted), n+1), factorial(n)))
	}
	if n == 0 {
		return b.Sub(b.Op(ir.Log, y), sum)
	}
	sum = b.Add(sum, b.Scale(power(b, r, n), factorial(n-1)))
	if n%2 == 0 {
		return b.Neg(sum)
	}
	return sum
}

// power emits xⁿ, for n from 1 up.
func power(b *rewrite.Builder, x *ir.Value, n int) *ir.Value {
	if n == 1 {
		return x
	}
	return b.Mul(power(b, x, n-1), x)
}

// cotangentDerivative emits the nth derivative of cot at πz, for z from -1/2 to 1/2.
// Since cot' = -(1 + cot²), it is a polynomial in cot, which is either even or odd.
func cotangentDerivative(b *rewrite.Builder, z *ir.Value, n int) *ir.Value {
	c := []float64{0, 1}
	for range n {
		next := make([]float64, len(c)+1)
		for i := 1; i < len(c); i++ {
			next[i-1] -= float64(i) * c[i]
			next[i+1] -= float64(i) * c[i]
		}
		c = next
	}
	var ofSquare []float64
	for i := (n + 1) % 2; i < len(c); i += 2 {
		ofSquare = append(ofSquare, c[i])
	}
	cosine := sinPi(b, from(b, 0.5, b.Op(ir.Abs, z))) // exactly 0 at ±1/2
	cot := b.Div(cosine, sinPi(b, z))
	even := polynomial(b, b.Mul(cot, cot), ofSquare)
	if n%2 == 0 {
		return b.Mul(even, cot)
	}
	return even
}
