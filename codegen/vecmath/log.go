package vecmath

import (
	"math"

	"github.com/gradc/gradc/codegen/loop"
)

// log x = n·log 2 + log(1+f), where x = 2ⁿ(1+f). With s = f/(2+f),
//
//	log(1+f) = 2·atanh s = 2s + 2s³/3 + 2s⁵/5 + ...
//
// and |s| < 0.172, so a few terms are enough. Pow is exp(y·log x), in which y magnifies the
// logarithm's error. It therefore carries the logarithm as the sum of two floats.

// split returns n and f such that a positive, normal x is 2ⁿ(1+f), with 1+f between √½ and √2.
func (w writer) split(x reg) (n, f reg) {
	low := w.bits(w.num(math.Sqrt2 / 2))
	shifted := w.fromBits(w.add(w.bits(x), w.sub(w.bits(w.num(1)), low)))
	return w.exponent(shifted), w.sub(w.fromBits(w.add(w.bits(w.significand(shifted)), low)), w.num(1))
}

// splitAny is split for an x that may be subnormal.
func (w writer) splitAny(x reg) (n, f reg) {
	normal, shift := w.normalized(x)
	n, f = w.split(normal)
	return w.add(n, shift), f
}

// logTail returns (log(1+f) - 2s) / s, where s = f/(2+f) and z = s².
func (w writer) logTail(z reg, terms int) reg {
	return w.mul(z, w.poly(z, series(terms, func(i int) float64 { return 2 / float64(2*i+3) })))
}

// log returns the logarithm of 2ⁿ(1+f).
func (w writer) log(n, f reg) reg {
	s := w.div(f, w.add(f, w.num(2)))
	hi, lo := w.ln2()
	// 2s is f - sf, and only f has to be exact.
	small := w.fma(s, w.sub(w.logTail(w.mul(s, s), w.pick(4, 10)), f), w.mul(n, w.num(lo)))
	return w.fma(n, w.num(hi), w.add(f, small))
}

// logLimits returns y where x is positive and finite, and log(x) elsewhere.
func (w writer) logLimits(x, y reg) reg {
	y = w.choose(w.lt(x, w.inf()), y, x)
	y = w.choose(w.eq(x, w.num(0)), w.num(math.Inf(-1)), y)
	return w.choose(w.lt(x, w.num(0)), w.nan(), y)
}

// Log returns the natural logarithm of x within 1.5ε.
func Log(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	return w.logLimits(x, w.log(w.splitAny(x)))
}

// Log1p returns log(1+x) within 2ε.
func Log1p(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	one := w.num(1)
	u := w.add(x, one)
	lost := w.sub(x, w.sub(u, one))
	return w.choose(w.eq(u, one), x, w.logLimits(u, w.add(w.log(w.split(u)), w.div(lost, u))))
}

// longLog returns the logarithm of a positive, finite x as the sum of two floats.
func (w writer) longLog(x reg) (hi, lo reg) {
	n, f := w.splitAny(x)
	d, dErr := w.twoSum(w.num(2), f)
	s := w.div(f, d)
	sErr := w.div(w.fma(w.neg(s), dErr, w.cancel(w.neg(s), d, f)), d)
	z := w.mul(s, s)
	ln2Hi, ln2Lo := w.ln2()
	hi, lo = w.twoSum(w.mul(n, w.num(ln2Hi)), w.add(s, s))
	lo = w.fma(w.add(sErr, sErr), w.add(z, w.num(1)), w.fma(n, w.num(ln2Lo), lo))
	return w.twoSum(hi, w.fma(s, w.logTail(z, w.pick(5, 11)), lo))
}

// Pow returns xʸ within (2 + |y·log(x)|/32)ε.
func Pow(b *loop.Builder, x, y loop.Reg) loop.Reg {
	w := newWriter(b, x)
	a, zero, one := w.abs(x), w.num(0), w.num(1)
	hi, lo := w.longLog(a)
	t, tErr := w.twoProduct(y, w.logLimits(a, hi))
	inRange := w.lt(w.abs(t), w.num(float64(w.bias)))
	p := w.exponential(t, func(r reg) reg { return w.add(r, w.choose(inRange, w.fma(y, lo, tErr), zero)) })
	p = w.choose(w.or(w.eq(a, one), w.eq(y, zero)), one, p)
	fractional := w.ne(b.Do(loop.Trunc, y), y)
	half := w.mul(y, w.num(0.5))
	odd := b.Do(loop.AndNot, w.ne(b.Do(loop.Trunc, half), half), fractional)
	p = w.choose(odd, w.or(p, w.sign(x)), p)
	return w.choose(w.and(fractional, w.and(w.lt(x, zero), w.lt(a, w.inf()))), w.nan(), p)
}
