// Package vecmath writes elementary functions as loop IR, for F32 and F64 on
// any target, whether or not its FMA is fused.
//
// Each function has the usual three steps: it reduces its argument to a short range,
// evaluates a polynomial there, and undoes the reduction. The lanes of a vector cannot
// branch apart, so special cases are computed beside the usual one, and chosen at the end.
//
// At NaN, infinities, zeros and outside its domain, each function gives what
// its namesake in package math does. Errors are relative, in units of ε: 2⁻²³ for
// F32 and 2⁻⁵² for F64. Those of a subnormal result are relative to the least normal number.
//
// This package is gradc's own, and may change in any release.
package vecmath

import (
	"math"

	"github.com/gradc/gradc/codegen/loop"
)

type reg = loop.Reg

// tables holds the constants that differ by precision. Polynomials start with
// the constant term.
type tables struct {
	exp     []float64 // (eʳ - 1 - r) / r² for |r| ≤ ln(2)/2
	erf     []float64 // erf(x)/x - 1 in x², for x ≤ 1
	logErfc []float64 // log(erfc(1+t)), up to erfIsOne
	atan    []float64 // (atan(x)/x - 1) / x² in x², for x ≤ 1

	halfPi         []float64 // terms that sum to π/2
	twoOverPi      []float64 // terms that sum to 2/π times 2 to the twoOverPiShift
	twoOverPiShift int
	erfIsOne       float64
}

// A writer writes arithmetic on one kind of float.
type writer struct {
	*tables
	b        *loop.Builder
	kind     loop.Kind
	fraction int // bits of the significand that are stored
	bias     int // of the exponent
}

func newWriter(b *loop.Builder, x reg) writer {
	if x.Kind == loop.F32 {
		return writer{&tables32, b, x.Kind, 23, 127}
	}
	return writer{&tables64, b, x.Kind, 52, 1023}
}

// pick returns the number that suits w's precision.
func (w writer) pick(f32, f64 int) int {
	if w.kind == loop.F32 {
		return f32
	}
	return f64
}

func (w writer) num(v float64) reg { return w.b.Float(w.kind, v) }
func (w writer) pow2(n int) reg    { return w.num(math.Ldexp(1, n)) }
func (w writer) minNormal() reg    { return w.pow2(1 - w.bias) }
func (w writer) inf() reg          { return w.num(math.Inf(1)) }
func (w writer) nan() reg          { return w.num(math.NaN()) }
func (w writer) signBit() reg      { return w.num(math.Copysign(0, -1)) }

func (w writer) add(x, y reg) reg          { return w.b.Do(loop.Add, x, y) }
func (w writer) sub(x, y reg) reg          { return w.b.Do(loop.Sub, x, y) }
func (w writer) mul(x, y reg) reg          { return w.b.Do(loop.Mul, x, y) }
func (w writer) div(x, y reg) reg          { return w.b.Do(loop.Div, x, y) }
func (w writer) fma(x, y, z reg) reg       { return w.b.Do(loop.FMA, x, y, z) }
func (w writer) and(x, y reg) reg          { return w.b.Do(loop.And, x, y) }
func (w writer) or(x, y reg) reg           { return w.b.Do(loop.Or, x, y) }
func (w writer) xor(x, y reg) reg          { return w.b.Do(loop.Xor, x, y) }
func (w writer) eq(x, y reg) reg           { return w.b.Do(loop.Eq, x, y) }
func (w writer) ne(x, y reg) reg           { return w.b.Do(loop.Ne, x, y) }
func (w writer) lt(x, y reg) reg           { return w.b.Do(loop.Lt, x, y) }
func (w writer) choose(mask, x, y reg) reg { return w.b.Do(loop.Select, mask, x, y) }

func (w writer) abs(x reg) reg  { return w.b.Do(loop.AndNot, x, w.signBit()) }
func (w writer) neg(x reg) reg  { return w.xor(x, w.signBit()) }
func (w writer) sign(x reg) reg { return w.and(x, w.signBit()) }

// atMost and atLeast clamp x, and keep a NaN.
func (w writer) atMost(x reg, v float64) reg  { return w.b.Do(loop.Min, w.num(v), x) }
func (w writer) atLeast(x reg, v float64) reg { return w.b.Do(loop.Max, w.num(v), x) }

func (w writer) bits(x reg) reg       { return w.b.To(loop.Bitcast, w.kind.Bits(), x) }
func (w writer) fromBits(x reg) reg   { return w.b.To(loop.Bitcast, w.kind, x) }
func (w writer) shl(x reg, n int) reg { return w.fromBits(w.b.DoImm(loop.Shl, w.bits(x), n)) }

// hasSign reports whether the sign bit of x is set.
func (w writer) hasSign(x reg) reg { return w.lt(w.bits(x), w.b.Const(w.kind.Bits(), 0)) }

// rounder returns a number which, added to a small one, leaves the nearest
// integer in the low bits of the sum.
func (w writer) rounder() float64 { return math.Ldexp(1.5, w.fraction) }

// significand returns the fraction bits of x.
func (w writer) significand(x reg) reg { return w.and(x, w.b.Const(w.kind, 1<<w.fraction-1)) }

// exponent returns the exponent of a positive x, as a float.
func (w writer) exponent(x reg) reg {
	field := w.fromBits(w.b.DoImm(loop.Shr, w.bits(x), w.fraction))
	return w.sub(w.or(field, w.num(w.rounder())), w.num(w.rounder()+float64(w.bias)))
}

// headroom returns a power of two, as its exponent, that lifts the least
// subnormal number, and a quarter of it, into the normal range.
func (w writer) headroom() int { return w.fraction + 3 }

// normalized returns a positive x as a normal number times 2 to the power of shift.
func (w writer) normalized(x reg) (normal, shift reg) {
	subnormal := w.lt(x, w.minNormal())
	normal = w.choose(subnormal, w.mul(x, w.pow2(w.headroom())), x)
	return normal, w.choose(subnormal, w.num(float64(-w.headroom())), w.num(0))
}

// poly evaluates a polynomial by Horner's rule.
func (w writer) poly(x reg, coefficients []float64) reg {
	last := len(coefficients) - 1
	p := w.num(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		p = w.fma(p, x, w.num(coefficients[i]))
	}
	return p
}

func series(terms int, term func(i int) float64) []float64 {
	s := make([]float64, terms)
	for i := range s {
		s[i] = term(i)
	}
	return s
}

// fused reports whether FMA rounds once, as it does on every target with vectors.
func (w writer) fused() bool { return w.b.Target.VectorBytes > 0 }

// twoSum returns x+y and its rounding error.
func (w writer) twoSum(x, y reg) (sum, err reg) {
	sum = w.add(x, y)
	fromY := w.sub(sum, x)
	return sum, w.add(w.sub(x, w.sub(sum, fromY)), w.sub(y, fromY))
}

// twoProduct returns x*y and its rounding error.
func (w writer) twoProduct(x, y reg) (product, err reg) {
	product = w.mul(x, y)
	if w.fused() {
		return product, w.fma(x, y, w.neg(product))
	}
	// Products of halves are exact. Rounding x's upper half saves the bit that F64 lacks for that.
	unit := int64(1) << ((w.fraction + 2) / 2)
	upper := func(v reg) reg { return w.b.Do(loop.AndNot, v, w.b.Const(w.kind, unit-1)) }
	x1, y1 := upper(w.fromBits(w.add(w.bits(x), w.b.Const(w.kind.Bits(), unit/2)))), upper(y)
	x0, y0 := w.sub(x, x1), w.sub(y, y1)
	return product, w.fma(x0, y0, w.fma(x0, y1, w.fma(x1, y0, w.sub(w.mul(x1, y1), product))))
}

// cancel returns x*y + z, accurately even if the two nearly cancel.
func (w writer) cancel(x, y, z reg) reg {
	if w.fused() {
		return w.fma(x, y, z)
	}
	product, err := w.twoProduct(x, y)
	return w.add(w.add(z, product), err)
}

// largest returns the largest lane of x, truncated to an Int.
func (w writer) largest(x reg) reg {
	for step := w.b.Target.Lanes(w.kind) / 2; step > 0; step /= 2 {
		x = w.b.Do(loop.Max, x, w.b.DoImm(loop.Swap, x, step))
	}
	return w.b.To(loop.Convert, loop.Int, x)
}
