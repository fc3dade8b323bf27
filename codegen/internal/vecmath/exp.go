package vecmath

import (
	"math"

	"github.com/gradc/gradc/codegen/internal/loop"
)

// ln2 returns two terms that sum to log(2). An exponent times the first is exact.
func (w writer) ln2() (hi, lo float64) {
	const short, long = 0x1.62e4p-1, 0x1.62e42feep-1
	if w.kind == loop.F32 {
		return short, math.Ln2 - short
	}
	return long, math.Ln2 - long
}

// reduce returns r and 2ⁿ⁺ˢʰⁱᶠᵗ, where x = n·log(2) + r and r is small.
// The power is 0 if its exponent is one too low for a normal number.
func (w writer) reduce(x reg, shift int) (r, power reg) {
	rounder := w.num(w.rounder() + float64(w.bias+shift))
	t := w.fma(x, w.num(math.Log2E), rounder)
	n := w.sub(t, rounder)
	hi, lo := w.ln2()
	return w.fma(n, w.num(-lo), w.fma(n, w.num(-hi), x)), w.shl(t, w.fraction)
}

// reduceAny returns r and half of 2ⁿ, since 2ⁿ itself may overflow where eˣ does not.
func (w writer) reduceAny(x reg) (r, halfPower reg) {
	return w.reduce(w.atMost(w.atLeast(x, float64(1-w.bias)*math.Ln2), (float64(w.bias)+1.25)*math.Ln2), -1)
}

// twiceExp returns 2eʳ for a reduced r.
func (w writer) twiceExp(r reg) reg {
	doubled := series(len(w.exp), func(i int) float64 { return 2 * w.exp[i] })
	return w.poly(r, append([]float64{2, 2}, doubled...))
}

// expm1 returns eʳ-1 for a reduced r.
func (w writer) expm1(r reg) reg { return w.fma(w.mul(r, r), w.poly(r, w.exp), r) }

// Exp returns eˣ within 1.5ε. Results below 1.5 times the least normal number may be 0.
func Exp(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	r, halfPower := w.reduceAny(x)
	return w.mul(w.twiceExp(r), halfPower)
}

// Expm1 returns eˣ-1 within 2ε.
func Expm1(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	r, halfPower := w.reduceAny(x)
	half := w.fma(halfPower, w.expm1(r), w.sub(halfPower, w.num(0.5)))
	return w.choose(w.lt(w.abs(x), w.pow2(-w.fraction-2)), x, w.add(half, half))
}

// Tanh returns the hyperbolic tangent of x within 2.5ε. It never exceeds 1.
func Tanh(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	r, power := w.reduce(w.atMost(w.abs(w.add(x, x)), 40), 0)
	e := w.fma(power, w.expm1(r), w.sub(power, w.num(1)))
	return w.or(w.div(e, w.add(e, w.num(2))), w.sign(x))
}

// Erf returns the error function of x within 2ε.
func Erf(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	a, one := w.atMost(w.abs(x), w.erfIsOne), w.num(1)
	near := w.fma(a, w.poly(w.mul(a, a), w.erf), a)
	r, halfPower := w.reduce(w.poly(w.sub(a, one), w.logErfc), -1)
	far := w.sub(one, w.mul(w.twiceExp(r), halfPower))
	return w.or(w.choose(w.lt(a, one), near, far), w.sign(x))
}
