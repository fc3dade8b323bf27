package builder

import (
	"math"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// unary is the op called name that f composes of others.
func (t Tensor) unary(name string, f func() Tensor) Tensor {
	return op(name, func(*build) Tensor { return f() }, t)
}

// binary is the op called name that f composes of others, on t and u broadcast together.
func (t Tensor) binary(name string, u Operand, f func(b *build, x, y Tensor) Tensor) Tensor {
	return op(name, func(b *build) Tensor {
		both := b.broadcast(b.tensors(t, u)...)
		return f(b, both[0], both[1])
	}, t, u)
}

// several is like [op], for an op with n results.
func several(name string, n int, body func(b *build) []Tensor, operands ...Operand) []Tensor {
	var results []Tensor
	poison := op(name, func(b *build) Tensor {
		results = body(b)
		return Tensor{}
	}, operands...)
	if results == nil {
		return slices.Repeat([]Tensor{poison}, n)
	}
	return results
}

// To converts t's elements to another type. A float is truncated to become an
// integer, and anything but 0 becomes true.
func (t Tensor) To(to ir.DType) Tensor {
	return op("To", func(b *build) Tensor {
		if t.DType() == to {
			return t
		}
		return b.emit(ir.Convert, ir.Attrs{To: ir.Type{DType: to, Shape: t.val.Shape}}, t)
	}, t)
}

// Neg returns -t.
func (t Tensor) Neg() Tensor { return elementwise("Neg", ir.Neg, t) }

// Abs returns |t|. Its gradient at 0 is 0.
func (t Tensor) Abs() Tensor { return elementwise("Abs", ir.Abs, t) }

// Sign returns -1, 0 or 1.
func (t Tensor) Sign() Tensor { return elementwise("Sign", ir.Sign, t) }

// Add returns t + u.
func (t Tensor) Add(u Operand) Tensor { return elementwise("Add", ir.Add, t, u) }

// Sub returns t - u.
func (t Tensor) Sub(u Operand) Tensor { return elementwise("Sub", ir.Sub, t, u) }

// Mul returns t * u, element by element.
func (t Tensor) Mul(u Operand) Tensor { return elementwise("Mul", ir.Mul, t, u) }

// Square returns t * t.
func (t Tensor) Square() Tensor { return elementwise("Square", ir.Mul, t, t) }

// Reciprocal returns 1 / t.
func (t Tensor) Reciprocal() Tensor {
	return t.unary("Reciprocal", func() Tensor { return t.FullLike(1).Div(t) })
}

// Div returns t / u, for floats.
func (t Tensor) Div(u Operand) Tensor {
	return t.binary("Div", u, func(b *build, x, y Tensor) Tensor {
		if x.DType().IsInt() {
			b.failf("takes floats, not %v; convert it with To, or use FloorDiv or TruncDiv", x)
		}
		return b.emit(ir.Div, ir.Attrs{}, x, y)
	})
}

// TruncDiv returns t / u, rounded towards zero. An integer divided by 0 fails the call.
func (t Tensor) TruncDiv(u Operand) Tensor {
	return t.binary("TruncDiv", u, func(b *build, x, y Tensor) Tensor {
		return b.emit(ir.Div, ir.Attrs{}, x, b.divisor(y)).Trunc()
	})
}

// FloorDiv returns t / u, rounded down. An integer divided by 0 fails the call.
func (t Tensor) FloorDiv(u Operand) Tensor {
	return t.binary("FloorDiv", u, func(b *build, x, y Tensor) Tensor {
		// The multiple of y that truncation gives lies between 0 and x. The one that
		// rounding down gives may lie beyond x, and so beyond the type's range.
		r := x.Fmod(y)
		multiple := x.Sub(r)
		q := b.emit(ir.Div, ir.Attrs{}, Where(y.Eq(0), x, multiple), y).Round()
		return Where(roundedUp(r, y), q.Sub(1), q)
	})
}

// roundedUp reports where a division by y that truncates, and leaves r, has rounded up.
func roundedUp(r, y Tensor) Tensor { return r.Ne(0).And(r.Lt(0).Xor(y.Lt(0))) }

// Fmod returns the remainder of [Tensor.TruncDiv], which has t's sign.
func (t Tensor) Fmod(u Operand) Tensor {
	return t.binary("Fmod", u, func(b *build, x, y Tensor) Tensor { return b.emit(ir.Rem, ir.Attrs{}, x, b.divisor(y)) })
}

// Remainder returns the remainder of [Tensor.FloorDiv], which has u's sign.
func (t Tensor) Remainder(u Operand) Tensor {
	return t.binary("Remainder", u, func(_ *build, x, y Tensor) Tensor {
		r := x.Fmod(y)
		return Where(roundedUp(r, y), r.Add(y), r)
	})
}

// divisor returns y, checked not to be an integer 0.
func (b *build) divisor(y Tensor) Tensor {
	if !y.DType().IsInt() {
		return y
	}
	return b.require(y, func(v float64) bool { return v != 0 }, func() Tensor { return y.Ne(0) },
		diag.CheckFailed, b.call+": an integer divisor must not be 0")
}

// Pow returns t to the power u. For integers, u is a Go int that is not negative.
func (t Tensor) Pow(u Operand) Tensor {
	return t.unary("Pow", func() Tensor {
		if n, whole := u.(int); whole && n >= 0 && t.DType().IsInt() {
			return t.wholePower(n)
		}
		switch u {
		case 2, 2.0:
			return t.Square()
		case 3, 3.0:
			return t.Square().Mul(t)
		case 0.5:
			return t.Sqrt()
		}
		return elementwise("Pow", ir.Pow, t, u)
	})
}

// wholePower multiplies by repeated squaring.
func (t Tensor) wholePower(n int) Tensor {
	switch {
	case n == 0:
		return t.FullLike(1)
	case n%2 == 1:
		return t.wholePower(n - 1).Mul(t)
	}
	return t.wholePower(n / 2).Square()
}

// Maximum returns the greater of t and u, or NaN if either is. At a tie they share the gradient.
func (t Tensor) Maximum(u Operand) Tensor { return elementwise("Maximum", ir.Max, t, u) }

// Minimum returns the lesser of t and u, or NaN if either is. At a tie they share the gradient.
func (t Tensor) Minimum(u Operand) Tensor { return elementwise("Minimum", ir.Min, t, u) }

// Clamp limits t to between lo and hi. The gradient passes at the bounds themselves.
func (t Tensor) Clamp(lo, hi Operand) Tensor {
	return t.unary("Clamp", func() Tensor { return t.ClampMin(lo).ClampMax(hi) })
}

// ClampMin is [Tensor.Clamp] with only a lower bound.
func (t Tensor) ClampMin(lo Operand) Tensor { return favouring("ClampMin", ir.Max, t, lo) }

// ClampMax is [Tensor.Clamp] with only an upper bound.
func (t Tensor) ClampMax(hi Operand) Tensor { return favouring("ClampMax", ir.Min, t, hi) }

// favouring is a Max or a Min that gives x the whole gradient at a tie.
func favouring(name string, code ir.Op, x, y Operand) Tensor {
	return op(name, func(b *build) Tensor {
		return b.emit(code, ir.Attrs{Name: attr.FirstOfTies}, b.broadcast(b.tensors(x, y)...)...)
	}, x, y)
}

// Lerp returns t + weight * (end - t). It starts from the nearer of the two, so
// a weight of 1 gives end exactly, however large t is.
func (t Tensor) Lerp(end, weight Operand) Tensor {
	return op("Lerp", func(b *build) Tensor {
		if w, known := weight.(float64); known && math.Abs(w) < 0.5 {
			both := b.broadcast(b.tensors(t, end)...)
			return both[0].Add(both[1].Sub(both[0]).Mul(w))
		}
		all := b.broadcast(b.tensors(t, end, weight)...)
		x, y, w := all[0], all[1], all[2]
		nearStart := w.Abs().Mul(2).Lt(1)
		return Where(nearStart, x, y).Add(y.Sub(x).Mul(Where(nearStart, w, w.Sub(1))))
	}, t, end, weight)
}

// Floor rounds down.
func (t Tensor) Floor() Tensor { return t.rounded("Floor", ir.Floor) }

// Round rounds to the nearest whole number, and halves to the even one.
func (t Tensor) Round() Tensor { return t.rounded("Round", ir.Round) }

// Ceil rounds up.
func (t Tensor) Ceil() Tensor { return t.unary("Ceil", func() Tensor { return t.Neg().Floor().Neg() }) }

// Trunc rounds towards zero.
func (t Tensor) Trunc() Tensor {
	return t.unary("Trunc", func() Tensor { return Where(t.Lt(0), t.Ceil(), t.Floor()) })
}

func (t Tensor) rounded(name string, code ir.Op) Tensor {
	if t.DType().IsInt() {
		return t
	}
	return elementwise(name, code, t)
}

// Sqrt returns the square root.
func (t Tensor) Sqrt() Tensor { return elementwise("Sqrt", ir.Sqrt, t) }

// Rsqrt returns 1 / sqrt(t).
func (t Tensor) Rsqrt() Tensor {
	return t.unary("Rsqrt", func() Tensor { return t.Sqrt().Reciprocal() })
}

// Exp returns e to the power t.
func (t Tensor) Exp() Tensor { return elementwise("Exp", ir.Exp, t) }

// Expm1 returns exp(t) - 1, accurately near 0.
func (t Tensor) Expm1() Tensor { return elementwise("Expm1", ir.Expm1, t) }

// Log returns the natural logarithm.
func (t Tensor) Log() Tensor { return elementwise("Log", ir.Log, t) }

// Log1p returns log(1 + t), accurately near 0.
func (t Tensor) Log1p() Tensor { return elementwise("Log1p", ir.Log1p, t) }

// Log2 returns the binary logarithm. That of a power of 2 is exact.
func (t Tensor) Log2() Tensor { return t.logarithm("Log2", 2) }

// Log10 returns the decimal logarithm. That of 10, 100 and so on is exact.
func (t Tensor) Log10() Tensor { return t.logarithm("Log10", 10) }

// logarithm corrects the quotient of natural logarithms at the powers of its base,
// where it may fall just short of a whole number, and Floor would then be out by 1.
func (t Tensor) logarithm(name string, base float64) Tensor {
	return t.unary(name, func() Tensor {
		y := t.Log().Div(math.Log(base))
		whole := y.Round()
		isPower := t.FullLike(base).Pow(whole).Eq(t).And(y.IsInf().Not())
		return y.Add(Where(isPower, whole.Sub(y), 0).Detach())
	})
}

// LogAddExp returns log(exp(t) + exp(u)), without overflow.
func (t Tensor) LogAddExp(u Operand) Tensor {
	return t.binary("LogAddExp", u, func(_ *build, x, y Tensor) Tensor {
		greater := x.Gt(y)
		high, low := Where(greater, x, y), Where(greater, y, x)
		return Where(high.IsInf().And(low.Eq(high)), high, high.Add(low.Sub(high).Softplus()))
	})
}

// XLogY returns t * log(u), which is 0 where t is.
func (t Tensor) XLogY(u Operand) Tensor { return elementwise("XLogY", ir.XLogY, t, u) }
