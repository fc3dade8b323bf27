package vecmath

import (
	"math"

	"github.com/gradc/gradc/codegen/loop"
)

// Sin returns the sine of any finite x within 2ε. From 2¹⁶ for F32 and 2³⁰ for
// F64 on it takes a slower path, which adds an absolute error of up to 16ε².
func Sin(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	return w.xor(w.sine(w.abs(x), 0), w.sign(x))
}

// Cos returns the cosine of x, as accurately as [Sin].
func Cos(b *loop.Builder, x loop.Reg) loop.Reg {
	w := newWriter(b, x)
	return w.sine(w.abs(x), 1)
}

// sine returns sin(x + quarters·π/2), for an x that is not negative.
func (w writer) sine(x reg, quarters float64) reg {
	n, r := w.quadrant(x)
	z := w.mul(r, r)
	taylor := func(first, terms int) reg {
		return w.poly(z, series(terms, func(i int) float64 {
			return float64(i%2*2-1) / math.Gamma(float64(first+2*i+1))
		}))
	}
	sin := w.fma(w.mul(r, z), taylor(3, w.pick(4, 8)), r)
	cos := w.fma(z, taylor(2, w.pick(5, 8)), w.num(1))

	// The low bits of q count quadrants. Bit 0 chooses the cosine, and bit 1 negates.
	q := w.add(n, w.num(w.rounder()+quarters))
	signBit := 8*w.kind.Size() - 1
	unsigned := w.choose(w.hasSign(w.shl(q, signBit)), cos, sin)
	return w.xor(unsigned, w.sign(w.shl(q, signBit-1)))
}

// quadrant returns r of about π/4 at most, and an integer n, such that x is
// n·π/2 + r, give or take whole turns.
func (w writer) quadrant(x reg) (n, r reg) {
	// Cody and Waite's reduction, which subtracts n·π/2 a few bits at a time.
	n = w.b.Do(loop.Round, w.mul(x, w.num(2/math.Pi)))
	r = x
	for _, term := range w.halfPi {
		r = w.cancel(n, w.num(-term), r)
	}
	n, r = w.b.Var(n), w.b.Var(r)
	huge := w.b.Do(loop.Le, w.pow2(w.pick(16, 30)), x)
	w.b.If(w.largest(w.choose(huge, w.num(1), w.num(0))), func() {
		hugeN, hugeR := w.hugeQuadrant(x)
		w.b.Update(n, loop.Select, huge, hugeN, n)
		w.b.Update(r, loop.Select, huge, hugeR, r)
	})
	return n, r
}

// hugeQuadrant is Payne and Hanek's reduction. It multiplies x by enough digits of 2/π for the
// largest float. Each partial product is exact, and sheds its whole turns before it joins the sum.
func (w writer) hugeQuadrant(x reg) (n, r reg) {
	x = w.mul(x, w.pow2(-w.twoOverPiShift-2))
	fraction := func(v reg) reg { return w.sub(v, w.b.Do(loop.Round, v)) }
	turns, turnsErr := w.num(0), w.num(0)
	for _, digits := range w.twoOverPi {
		product, productErr := w.twoProduct(x, w.num(digits))
		for _, part := range []reg{product, productErr} {
			sum, err := w.twoSum(turns, fraction(part))
			turns = fraction(sum)
			turnsErr = w.add(turnsErr, err)
		}
	}
	n = w.b.Do(loop.Round, w.mul(turns, w.num(4)))
	return n, w.mul(w.add(w.fma(n, w.num(-0.25), turns), turnsErr), w.num(2*math.Pi))
}

// Atan2 returns math.Atan2(x, y), the angle whose tangent is x/y, within 2.5ε.
func Atan2(b *loop.Builder, x, y loop.Reg) loop.Reg {
	w := newWriter(b, x)
	rise, run, zero := w.abs(x), w.abs(y), w.num(0)
	steep := w.lt(run, rise)
	t := w.div(w.choose(steep, run, rise), w.choose(steep, rise, run))
	t = w.choose(w.eq(rise, run), w.choose(w.eq(run, zero), zero, w.num(1)), t)
	z := w.mul(t, t)
	angle := w.fma(w.mul(t, z), w.poly(z, w.atan), t)
	angle = w.choose(steep, w.sub(w.num(math.Pi/2), angle), angle)
	angle = w.choose(w.hasSign(y), w.sub(w.num(math.Pi), angle), angle)
	return w.or(angle, w.sign(x))
}

// Fmod returns math.Mod(x, y), the remainder with the sign of x. It is exact.
func Fmod(b *loop.Builder, x, y loop.Reg) loop.Reg {
	w := newWriter(b, x)
	dividend, divisor, zero, one := w.abs(x), w.abs(y), w.num(0), w.num(1)

	// Long division, whose digits are short enough for a float to hold.
	digit := w.pick(16, 32)
	normal, shift := w.normalized(divisor)
	gap := w.atLeast(w.sub(w.exponent(dividend), w.add(w.exponent(normal), shift)), 0)
	unit := w.mul(w.or(w.significand(normal), one), w.pow2(-digit))
	r := b.Var(dividend)
	b.ForReg(w.largest(w.fma(gap, w.num(1/float64(digit)), one)), func(reg) {
		d := b.Do(loop.Max, w.mul(w.and(r, w.inf()), unit), divisor)
		rest := w.cancel(w.neg(b.Do(loop.Trunc, w.div(r, d))), d, r)
		b.Update(r, loop.Select, w.lt(rest, zero), w.add(rest, d), rest)
	})
	rest := w.choose(w.eq(divisor, zero), w.nan(), w.or(r, w.sign(x)))
	return w.choose(w.lt(dividend, divisor), x, rest)
}
