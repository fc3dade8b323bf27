package spirv

import (
	"math"

	"github.com/gradc/gradc/codegen/spirv/asm"
)

// An index is an integer that counts threads or elements: a variable part, which may be
// missing, plus a constant. What is known of the variable part decides, while the code is
// written, which bounds need a check and which loads can be wide. The constant stays apart
// so that a driver can make it the offset of a load. The zero index is 0.
type index struct {
	variable    asm.Value
	least, most int // bound the variable part
	factor      int // divides it
	constant    int
}

func fixed(n int) index { return index{constant: n} }

func (i index) isFixed() bool { return i.variable == asm.Value{} }

func (i index) plus(n int) index {
	i.constant += n
	return i
}

// divisor returns a number that divides i, which is 0 only if i is.
func (i index) divisor() int { return gcd(i.factor, i.constant) }

// isBelow reports whether i is sure to lie from 0 up to n.
func (i index) isBelow(n int) bool { return i.least+i.constant >= 0 && i.most+i.constant < n }

// number returns a constant of the type that indices have.
func (w *writer) number(n int) asm.Value { return w.Const(registerOf(w.indexType), uint64(n)) }

// bounded returns the index for an integer that lies from 0 up to n.
func (w *writer) bounded(x asm.Value, n int) index {
	if n == 1 {
		return index{}
	}
	return index{variable: w.resize(asm.UConvert, x, registerOf(w.indexType)), most: n - 1, factor: 1}
}

// valueOf returns all of i.
func (w *writer) valueOf(i index) asm.Value {
	switch {
	case i.isFixed():
		return w.number(i.constant)
	case i.constant == 0:
		return i.variable
	}
	return w.Do(asm.IAdd, i.variable, w.number(i.constant))
}

func (w *writer) add(a, b index) index {
	switch {
	case a.isFixed():
		return b.plus(a.constant)
	case b.isFixed():
		return a.plus(b.constant)
	}
	return index{
		variable: w.Do(asm.IAdd, a.variable, b.variable),
		least:    a.least + b.least,
		most:     a.most + b.most,
		factor:   gcd(a.factor, b.factor),
		constant: a.constant + b.constant,
	}
}

func (w *writer) scale(i index, n int) index {
	switch {
	case i.isFixed() || n == 0:
		return fixed(i.constant * n)
	case n == 1:
		return i
	}
	return index{
		variable: w.Do(asm.IMul, i.variable, w.number(n)),
		least:    min(i.least*n, i.most*n),
		most:     max(i.least*n, i.most*n),
		factor:   i.factor * abs(n),
		constant: i.constant * n,
	}
}

// divide returns the quotient and the remainder of an i that is not negative.
func (w *writer) divide(i index, n int) (quotient, remainder index) {
	switch {
	case n == 1:
		return i, index{}
	case i.most+i.constant < n:
		return index{}, i
	case i.isFixed():
		return fixed(i.constant / n), fixed(i.constant % n)
	case i.least >= 0 && i.constant >= n: // so that indices that differ by a constant share the division
		quotient, remainder = w.divide(i.plus(-i.constant/n*n), n)
		return quotient.plus(i.constant / n), remainder
	}
	x, most := w.valueOf(i), i.most+i.constant
	if int64(most) <= math.MaxUint32 { // a GPU divides I64s many times more slowly
		x = w.resize(asm.UConvert, x, asm.I32)
	}
	divisor := w.Const(x.Type, uint64(n))
	quotient = w.bounded(w.Do(asm.UDiv, x, divisor), most/n+1)
	if i.factor%n == 0 {
		return quotient, fixed((i.constant%n + n) % n)
	}
	factor := gcd(i.divisor(), n)
	remainder = w.bounded(w.Do(asm.UMod, x, divisor), n)
	remainder.most = n - factor
	remainder.factor = factor
	return quotient, remainder
}

// digits returns the coordinates of the i'th element of a shape, in row-major order.
func (w *writer) digits(i index, shape ...int) []index {
	at := make([]index, len(shape))
	for axis := len(shape) - 1; axis > 0; axis-- {
		i, at[axis] = w.divide(i, shape[axis])
	}
	if len(at) > 0 {
		at[0] = i
	}
	return at
}

// below returns the condition that i lies from 0 up to n.
func (w *writer) below(i index, n int) asm.Value {
	if i.isBelow(n) {
		return always
	}
	return w.Do(asm.ULessThan, w.valueOf(i), w.number(n))
}

// atMost returns i if that lies from 0 to most, and otherwise most. A thread that is past an
// edge reads there, and drops what it has read. Unlike a branch, that lets its loads overlap.
func (w *writer) atMost(i index, most int) index {
	switch {
	case i.isBelow(most + 1):
		return i
	case i.isFixed() || most == 0:
		return fixed(most)
	}
	return index{variable: w.Do(asm.UMin, w.valueOf(i), w.number(most)), most: most, factor: gcd(i.divisor(), most)}
}

// loop runs body for each index up to n.
func (w *writer) loop(hint asm.Hint, n int, body func(i index)) {
	if w.device.Software {
		hint = asm.DoNotUnroll
	}
	switch {
	case n == 1:
		body(index{})
	case n > 1:
		w.For(hint, w.number(0), w.number(n), func(i asm.Value) { body(w.bounded(i, n)) })
	}
}
