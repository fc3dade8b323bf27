package asm

// Apple's GPUs and most of Intel's have no F64, yet an ordinary training step has a little of it, as
// in a schedule of the learning rate. For them a module holds each F64 as the I64 of its bits, and each
// op on it calls a function of this file. Those give what IEEE 754 does, but for a NaN's payload, and
// for Fma, which rounds twice, as Vulkan allows.
//
// Each function takes its operands apart into an integer and a power of two, works out the result with
// a few bits to spare, and rounds it. The lowest of those bits is sticky: it is set if any were lost
// below it, which is all that rounding needs to know of them. Infinities and NaNs go through the same
// arithmetic, and what that makes of them is replaced at the end.

// EmulateF64 makes m do without the capability Float64. It must come before any code.
func (m *Module) EmulateF64() { m.emulatesF64 = true }

func (m *Module) isEmulated(t Type) bool { return m.emulatesF64 && t == F64 }

// emulate is [Module.To] for arithmetic whose result or first operand is an F64.
func (m *Module) emulate(op Op, t Type, args []Value) Value {
	s := softFloat{m}
	x := args[0]
	switch op {
	case FNegate:
		return m.Cast(t, s.Do(BitwiseXor, s.bits(x), s.n(signBit)))
	case FAbs:
		return m.Cast(t, s.magnitude(x))
	case IsNan:
		return s.isNaN(x)
	case FSub:
		return m.Do(FAdd, x, m.Do(FNegate, args[1]))
	case Fma:
		return m.Do(FAdd, m.Do(FMul, x, args[1]), args[2])
	case FUnordNotEqual:
		return m.Do(LogicalNot, m.Do(FOrdEqual, args...))
	case FOrdEqual:
		return s.compare(IEqual, x, args[1])
	case FOrdLessThan:
		return s.compare(SLessThan, x, args[1])
	case FOrdLessThanEqual:
		return s.compare(SLessThanEqual, x, args[1])
	case ConvertFToS:
		return s.resize(UConvert, t, s.truncate(x))
	case ConvertSToF:
		return m.Call("soft float", s.fromInteger, s.resize(SConvert, I64, x))
	case FConvert:
		return m.Call("soft convert", func(p []Value) Value { return s.convert(t, p[0]) }, x)
	case FAdd:
		return m.Call("soft add", s.add, args...)
	case FMul:
		return m.Call("soft mul", s.multiply, args...)
	case FDiv:
		return m.Call("soft div", s.divide, args...)
	case Sqrt:
		return m.Call("soft sqrt", s.root, args...)
	}
	panic("gradc: internal error: an op on F64 has no emulation")
}

// softFloat writes arithmetic on floats as arithmetic on I64s.
type softFloat struct{ *Module }

const signBit = -1 << 63

// A format is the layout of F32 or F64.
type format struct{ fractionBits, bias int64 }

var formats = map[Type]format{F32: {23, 127}, F64: {52, 1023}}

// infinity returns the bits of +Inf. Any greater magnitude is a NaN.
func (f format) infinity() int64 { return (2*f.bias + 1) << f.fractionBits }

// A number is ±significand·2^exponent. Its sign is 0 or signBit.
type number struct{ sign, significand, exponent Value }

func (s softFloat) n(x int64) Value { return s.Const(I64, uint64(x)) }

func (s softFloat) plus(x Value, n int64) Value  { return s.Do(IAdd, x, s.n(n)) }
func (s softFloat) mask(x Value, n int64) Value  { return s.Do(BitwiseAnd, x, s.n(n)) }
func (s softFloat) left(x Value, n int64) Value  { return s.Do(ShiftLeftLogical, x, s.n(n)) }
func (s softFloat) right(x Value, n int64) Value { return s.Do(ShiftRightLogical, x, s.n(n)) }
func (s softFloat) isZero(x Value) Value         { return s.Do(IEqual, x, s.n(0)) }
func (s softFloat) either(a, b Value) Value      { return s.Do(LogicalOr, a, b) }
func (s softFloat) bit(cond Value) Value         { return s.Do(Select, cond, s.n(1), s.n(0)) }

func (s softFloat) resize(op Op, t Type, x Value) Value {
	if x.Type == t {
		return x
	}
	return s.To(op, t, x)
}

func (s softFloat) bits(x Value) Value { return s.resize(UConvert, I64, s.Cast(Int(x.Type.Bits), x)) }
func (s softFloat) sign(x Value) Value {
	return s.mask(s.left(s.bits(x), int64(64-x.Type.Bits)), signBit)
}
func (s softFloat) magnitude(x Value) Value { return s.mask(s.bits(x), 1<<(x.Type.Bits-1)-1) }

// float is the inverse of sign and magnitude.
func (s softFloat) float(t Type, sign, magnitude Value) Value {
	bits := s.Do(BitwiseOr, s.right(sign, int64(64-t.Bits)), magnitude)
	return s.Cast(t, s.resize(UConvert, Int(t.Bits), bits))
}

func (s softFloat) isNaN(x Value) Value {
	return s.Do(ULessThan, s.n(formats[x.Type].infinity()), s.magnitude(x))
}

func (s softFloat) isInfOrNaN(x Value) Value {
	return s.Do(ULessThanEqual, s.n(formats[x.Type].infinity()), s.magnitude(x))
}

// result returns x rounded to the type t, unless it is to be an infinity, or before that a NaN.
func (s softFloat) result(t Type, x number, isInf, isNaN Value) Value {
	f := formats[t]
	magnitude := s.Do(Select, isInf, s.n(f.infinity()), s.round(f, x))
	quietNaN := f.infinity() | 1<<(f.fractionBits-1)
	return s.float(t, x.sign, s.Do(Select, isNaN, s.n(quietNaN), magnitude))
}

func (s softFloat) unpack(x Value) number {
	f := formats[x.Type]
	magnitude := s.magnitude(x)
	// A subnormal number has the exponent of the least normal one, and lacks its leading 1.
	steps := s.Do(SMax, s.plus(s.right(magnitude, f.fractionBits), -1), s.n(0))
	return number{
		sign:        s.sign(x),
		significand: s.Do(ISub, magnitude, s.left(steps, f.fractionBits)),
		exponent:    s.plus(steps, 1-f.bias-f.fractionBits),
	}
}

// normalize moves the leading 1 of a significand up to the bit given.
func (s softFloat) normalize(x number, top int64) number {
	highestBit := func(word Value) Value { return s.To(UConvert, I64, s.Do(findUMsb, s.To(UConvert, I32, word))) }
	upper := s.right(x.significand, 32)
	leading := s.Do(Select, s.isZero(upper), highestBit(s.Do(BitwiseOr, x.significand, s.n(1))), s.plus(highestBit(upper), 32))
	by := s.Do(ISub, s.n(top), leading)
	return number{x.sign, s.Do(ShiftLeftLogical, x.significand, by), s.Do(ISub, x.exponent, by)}
}

// sticky sets the lowest bit of x, unless what was lost is zero.
func (s softFloat) sticky(x, lost Value) Value { return s.Do(BitwiseOr, x, s.Do(UMin, lost, s.n(1))) }

// shiftSticky shifts x right by any count.
func (s softFloat) shiftSticky(x, count Value) Value {
	count = s.Do(UMin, count, s.n(63))
	kept := s.Do(ShiftRightLogical, x, count)
	return s.sticky(kept, s.Do(ISub, x, s.Do(ShiftLeftLogical, kept, count)))
}

// round returns the magnitude of the float nearest to x, and of the even one in a tie.
func (s softFloat) round(f format, x number) Value {
	x = s.normalize(x, 63)
	steps := s.plus(x.exponent, 63+f.bias-1) // above the exponent of the least normal number
	underflow := s.Do(SMax, s.Do(SNegate, steps), s.n(0))
	wide := s.shiftSticky(x.significand, s.plus(underflow, 1)) // one bit more makes room for a carry
	spare := 62 - f.fractionBits
	odd := s.mask(s.right(wide, spare), 1)
	rounded := s.right(s.Do(IAdd, s.plus(wide, 1<<(spare-1)-1), odd), spare)

	// The leading 1 adds one to the exponent, and so does a carry out of the fraction.
	steps = s.Do(SClamp, steps, s.n(0), s.n(2*f.bias))
	magnitude := s.Do(UMin, s.Do(IAdd, s.left(steps, f.fractionBits), rounded), s.n(f.infinity()))
	return s.Do(Select, s.isZero(x.significand), s.n(0), magnitude)
}

func (s softFloat) signed(sign, magnitude Value) Value {
	return s.Do(Select, s.isZero(sign), magnitude, s.Do(SNegate, magnitude))
}

func (s softFloat) compare(test Op, x, y Value) Value {
	key := func(v Value) Value { return s.signed(s.sign(v), s.magnitude(v)) }
	return s.Do(LogicalAnd, s.Do(test, key(x), key(y)), s.Do(LogicalNot, s.either(s.isNaN(x), s.isNaN(y))))
}

func (s softFloat) truncate(v Value) Value {
	x := s.unpack(v)
	count := s.Do(UMin, s.Do(SAbs, x.exponent), s.n(63))
	hasFraction := s.Do(SLessThan, x.exponent, s.n(0))
	whole := s.Do(Select, hasFraction, s.Do(ShiftRightLogical, x.significand, count), s.Do(ShiftLeftLogical, x.significand, count))
	return s.signed(x.sign, whole)
}

func (s softFloat) fromInteger(p []Value) Value {
	x := number{s.mask(p[0], signBit), s.Do(SAbs, p[0]), s.n(0)}
	return s.float(F64, x.sign, s.round(formats[F64], x))
}

func (s softFloat) convert(t Type, x Value) Value {
	return s.result(t, s.unpack(x), s.isInfOrNaN(x), s.isNaN(x))
}

func (s softFloat) add(p []Value) Value {
	const spare = 9
	swaps := s.Do(ULessThan, s.magnitude(p[0]), s.magnitude(p[1]))
	larger, smaller := s.Do(Select, swaps, p[1], p[0]), s.Do(Select, swaps, p[0], p[1])
	x, y := s.unpack(larger), s.unpack(smaller)
	opposed := s.Do(BitwiseXor, x.sign, y.sign)
	aligned := s.shiftSticky(s.left(y.significand, spare), s.Do(ISub, x.exponent, y.exponent))
	sum := s.Do(IAdd, s.left(x.significand, spare), s.signed(opposed, aligned))

	cancels := s.isZero(sum) // to +0, unless both are -0; or else, if they are infinite, to a NaN
	sign := s.Do(Select, cancels, s.Do(BitwiseAnd, x.sign, y.sign), x.sign)
	isNaN := s.either(s.isNaN(larger), s.Do(LogicalAnd, cancels, s.isInfOrNaN(larger)))
	return s.result(F64, number{sign, sum, s.plus(x.exponent, -spare)}, s.isInfOrNaN(larger), isNaN)
}

// operand returns an F64 with a significand of 53 bits, or of 0.
func (s softFloat) operand(x Value) number { return s.normalize(s.unpack(x), 52) }

func (s softFloat) multiply(p []Value) Value {
	const lowWord = 1<<32 - 1
	x, y := s.operand(p[0]), s.operand(p[1])
	x0, x1 := s.mask(x.significand, lowWord), s.right(x.significand, 32)
	y0, y1 := s.mask(y.significand, lowWord), s.right(y.significand, 32)
	low := s.Do(IMul, x0, y0)
	middle := s.Do(IAdd, s.Do(IAdd, s.Do(IMul, x0, y1), s.Do(IMul, x1, y0)), s.right(low, 32))

	const dropped = 2*53 - 64
	top := s.Do(IAdd, s.left(s.Do(IMul, x1, y1), 64-dropped), s.right(middle, dropped-32))
	lost := s.Do(BitwiseOr, s.mask(middle, 1<<(dropped-32)-1), s.mask(low, lowWord))
	product := number{s.Do(BitwiseXor, x.sign, y.sign), s.sticky(top, lost), s.plus(s.Do(IAdd, x.exponent, y.exponent), dropped)}

	isInf := s.either(s.isInfOrNaN(p[0]), s.isInfOrNaN(p[1]))
	isNaN := s.either(s.either(s.isNaN(p[0]), s.isNaN(p[1])), s.Do(LogicalAnd, isInf, s.isZero(top)))
	return s.result(F64, product, isInf, isNaN)
}

// longDigits is how many bits of a quotient or a root are found. The first may be 0, and rounding needs two after the 53.
const longDigits = 56

// longDivision finds a result one bit at a time, as on paper. next is given the bits so far and their
// remainder. It returns the remainder with the next digits brought down, and what a 1 would take from that.
func (s softFloat) longDivision(first Value, next func(found, remainder Value) (widened, cost Value)) Value {
	found, remainder := s.Var(s.n(0)), s.Var(first)
	s.For(DoNotUnroll, s.Const(I32, 0), s.Const(I32, longDigits), func(Value) {
		widened, cost := next(s.Load(found), s.Load(remainder))
		fits := s.Do(ULessThanEqual, cost, widened)
		s.Store(found, s.Do(BitwiseOr, s.left(s.Load(found), 1), s.bit(fits)))
		s.Store(remainder, s.Do(Select, fits, s.Do(ISub, widened, cost), widened))
	})
	return s.sticky(s.Load(found), s.Load(remainder))
}

func (s softFloat) divide(p []Value) Value {
	x, y := s.operand(p[0]), s.operand(p[1])
	divisor := s.left(y.significand, 1) // which puts the quotient below 1
	digits := s.longDivision(x.significand, func(_, remainder Value) (Value, Value) { return s.left(remainder, 1), divisor })
	quotient := number{
		sign:        s.Do(BitwiseXor, x.sign, y.sign),
		significand: s.Do(Select, s.isInfOrNaN(p[1]), s.n(0), digits),
		exponent:    s.plus(s.Do(ISub, x.exponent, y.exponent), 1-longDigits),
	}
	isInf := s.either(s.isInfOrNaN(p[0]), s.isZero(y.significand))
	isZero := s.either(s.isZero(x.significand), s.isInfOrNaN(p[1]))
	isNaN := s.either(s.either(s.isNaN(p[0]), s.isNaN(p[1])), s.Do(LogicalAnd, isInf, isZero))
	return s.result(F64, quotient, isInf, isNaN)
}

func (s softFloat) root(p []Value) Value {
	// The digits come down in pairs from the top of a word, and the exponent must be even.
	x := s.normalize(s.unpack(p[0]), 62)
	odd := s.mask(x.exponent, 1)
	digits := s.Var(s.Do(ShiftLeftLogical, x.significand, odd))
	half := s.Do(ShiftRightArithmetic, x.exponent, s.n(1))
	found := s.longDivision(s.n(0), func(found, remainder Value) (Value, Value) {
		rest := s.Load(digits)
		s.Store(digits, s.left(rest, 2))
		return s.Do(BitwiseOr, s.left(remainder, 2), s.right(rest, 62)), s.plus(s.left(found, 2), 1)
	})
	isNegative := s.Do(ULessThan, s.n(signBit), s.bits(p[0]))
	return s.result(F64, number{x.sign, found, s.plus(half, 32-longDigits)}, s.isInfOrNaN(p[0]), s.either(s.isNaN(p[0]), isNegative))
}
