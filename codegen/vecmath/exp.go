package vecmath

import (
	"math"

	"github.com/gradc/gradc/codegen/loop"
)

// eˣ = 2ⁿ·eʳ, where n = round(x / log 2) and r = x - n·log 2, so |r| ≤ log(2)/2.
//
// Adding a large constant, the shifter, rounds x / log 2 to a whole number and leaves that in
// the sum's low bits. Shifted into the exponent field, those bits are 2ⁿ. log 2 is subtracted
// in two terms, as Cody and Waite do, so that r loses nothing to cancellation.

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
func (w writer) reduce(x reg, shift int) (r, power reg) { return w.reduceWith(x, w.shifter(shift)) }

// shifter returns the number that, added to n, leaves the exponent field of 2ⁿ⁺ˢʰⁱᶠᵗ in the low bits.
func (w writer) shifter(shift int) reg { return w.num(w.rounder() + float64(w.bias+shift)) }

func (w writer) reduceWith(x, shifter reg) (r, power reg) {
	t := w.fma(x, w.num(math.Log2E), shifter)
	n := w.sub(t, shifter)
	hi, lo := w.ln2()
	return w.fma(n, w.num(-lo), w.fma(n, w.num(-hi), x)), w.shl(t, w.fraction)
}

// clampExponent keeps x between the logarithm of 2ˡᵒʷᵉˢᵗ and a little past where eˣ overflows.
func (w writer) clampExponent(x reg, lowest int) reg {
	return w.atMost(w.atLeast(x, float64(lowest)*math.Ln2), (float64(w.bias)+1.25)*math.Ln2)
}

// exponential returns eˣ. If correct is not nil, it may add a small amount to the reduced x.
//
// No one float can hold 2ⁿ for all n: it overflows a little before eˣ does, and is
// subnormal at the other end. So it is applied as two factors. For a very low x the
// first is exactly 0, which spares a mask's -Inf the slow path of an underflow.
func (w writer) exponential(x reg, correct func(r reg) reg) reg {
	x = w.clampExponent(x, 1-w.bias-w.headroom())
	negative := w.lt(x, w.num(0))
	r, power := w.reduceWith(x, w.choose(negative, w.shifter(w.headroom()-1), w.shifter(-1)))
	if correct != nil {
		r = correct(r)
	}
	return w.mul(w.mul(w.twiceExp(r), power), w.choose(negative, w.pow2(-w.headroom()), w.num(1)))
}

// twiceExp returns 2eʳ for a reduced r.
func (w writer) twiceExp(r reg) reg {
	doubled := series(len(w.exp), func(i int) float64 { return 2 * w.exp[i] })
	return w.poly(r, append([]float64{2, 2}, doubled...))
}

// expm1 returns eʳ-1 for a reduced r.
func (w writer) expm1(r reg) reg { return w.fma(w.mul(r, r), w.poly(r, w.exp), r) }

// Exp returns eˣ within 1.5ε.
func Exp(b *loop.Builder, x loop.Reg) loop.Reg { return newWriter(b, x).exponential(x, nil) }

// Expm1 returns eˣ-1 within 2ε.
func Expm1(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	r, halfPower := w.reduce(w.clampExponent(x, 1-w.bias), -1)
	half := w.fma(halfPower, w.expm1(r), w.sub(halfPower, w.num(0.5)))
	return w.choose(w.lt(w.abs(x), w.pow2(-w.fraction-2)), x, w.add(half, half))
}

// Tanh returns the hyperbolic tangent of x within 2.5ε. It never exceeds 1.
func Tanh(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	const saturated = 40 // from this 2|x| on, the result rounds to 1 even as an F64
	// tanh |x| = e / (e + 2), where e = exp(2|x|) - 1.
	r, power := w.reduce(w.atMost(w.abs(w.add(x, x)), saturated), 0)
	e := w.fma(power, w.expm1(r), w.sub(power, w.num(1)))
	return w.or(w.div(e, w.add(e, w.num(2))), w.sign(x))
}

// Erf returns the error function of x within 2ε.
func Erf(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	a := w.atMost(w.abs(x), w.erfIsOne)
	one := w.num(1)
	// Below 1 it is a polynomial. Above, it is 1 - erfc, whose logarithm is one.
	near := w.fma(a, w.poly(w.mul(a, a), w.erf), a)
	r, halfPower := w.reduce(w.poly(w.sub(a, one), w.logErfc), -1)
	far := w.sub(one, w.mul(w.twiceExp(r), halfPower))
	return w.or(w.choose(w.lt(a, one), near, far), w.sign(x))
}
