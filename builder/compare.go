package builder

import (
	"math"

	"github.com/gradc/gradc/ir"
)

// Eq reports where t == u.
func (t Tensor) Eq(u Operand) Tensor { return elementwise("Eq", ir.Eq, t, u) }

// Ne reports where t != u. It is the only comparison that is true of a NaN.
func (t Tensor) Ne(u Operand) Tensor { return elementwise("Ne", ir.Ne, t, u) }

// Lt reports where t < u.
func (t Tensor) Lt(u Operand) Tensor { return elementwise("Lt", ir.Lt, t, u) }

// Le reports where t <= u.
func (t Tensor) Le(u Operand) Tensor { return elementwise("Le", ir.Le, t, u) }

// Gt reports where t > u.
func (t Tensor) Gt(u Operand) Tensor { return t.reversed("Gt", ir.Lt, u) }

// Ge reports where t >= u.
func (t Tensor) Ge(u Operand) Tensor { return t.reversed("Ge", ir.Le, u) }

func (t Tensor) reversed(name string, code ir.Op, u Operand) Tensor {
	return t.binary(name, u, func(b *build, x, y Tensor) Tensor { return b.emit(code, ir.Attrs{}, y, x) })
}

// Not negates bools, or the bits of integers.
func (t Tensor) Not() Tensor { return elementwise("Not", ir.Not, t) }

// And combines bools, or the bits of integers.
func (t Tensor) And(u Operand) Tensor { return elementwise("And", ir.And, t, u) }

// Or combines bools, or the bits of integers.
func (t Tensor) Or(u Operand) Tensor { return elementwise("Or", ir.Or, t, u) }

// Xor combines bools, or the bits of integers.
func (t Tensor) Xor(u Operand) Tensor { return elementwise("Xor", ir.Xor, t, u) }

// IsNaN reports where t is NaN.
func (t Tensor) IsNaN() Tensor {
	return t.unary("IsNaN", func() Tensor {
		x := asFloats(t) // an integer that is compared with itself looks like a mistake
		return x.Ne(x)
	})
}

// IsInf reports where t is infinite.
func (t Tensor) IsInf() Tensor {
	return t.unary("IsInf", func() Tensor { return asFloats(t).Abs().Eq(math.Inf(1)) })
}

// IsFinite reports where t is neither NaN nor infinite.
func (t Tensor) IsFinite() Tensor {
	return t.unary("IsFinite", func() Tensor { return asFloats(t).Abs().Lt(math.Inf(1)) })
}

func asFloats(t Tensor) Tensor {
	if t.DType().IsFloat() {
		return t
	}
	return t.To(ir.F32)
}

// Where returns x where cond is true, and y elsewhere. All three broadcast. An
// element that is not chosen gets a gradient of exactly 0, even if it is NaN.
func Where(cond Value, x, y Operand) Tensor {
	return op("Where", func(b *build) Tensor {
		return b.emit(ir.Select, ir.Attrs{}, b.broadcast(append([]Tensor{TensorOf(cond)}, b.tensors(x, y)...)...)...)
	}, TensorOf(cond), x, y)
}

// MaskedFill returns t with value wherever mask, which broadcasts to t, is true.
func (t Tensor) MaskedFill(mask Value, value Operand) Tensor {
	return op("MaskedFill", func(b *build) Tensor {
		return Where(b.expand(TensorOf(mask), t.val.Shape), value, t)
	}, t, TensorOf(mask))
}
