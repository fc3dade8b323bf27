package importer

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var arithmeticOps = map[string]op{
	"Identity": unary(func(x tensor) tensor { return x }),
	"Cast": one(func(c *call) tensor {
		required[int](c, "to")
		return cast(c, c.storedType("to", 0))
	}),
	"CastLike": one(func(c *call) tensor { return cast(c, c.in(1).DType()) }).typedBy(1),

	"Abs":        unary(tensor.Abs),
	"Neg":        unary(tensor.Neg),
	"Sign":       unary(tensor.Sign),
	"Ceil":       unary(tensor.Ceil),
	"Floor":      unary(tensor.Floor),
	"Round":      unary(tensor.Round),
	"Reciprocal": unary(tensor.Reciprocal),
	"Sqrt":       unary(tensor.Sqrt),
	"Exp":        unary(tensor.Exp),
	"Log":        unary(tensor.Log),
	"Expm1":      unary(tensor.Expm1),
	"Log1p":      unary(tensor.Log1p),
	"Erf":        unary(tensor.Erf),
	"Sin":        unary(tensor.Sin),
	"Cos":        unary(tensor.Cos),
	"Tan":        unary(tensor.Tan),
	"Asin":       unary(tensor.Asin),
	"Acos":       unary(tensor.Acos),
	"Atan":       unary(tensor.Atan),
	"Sinh":       unary(tensor.Sinh),
	"Cosh":       unary(tensor.Cosh),
	"Asinh":      unary(tensor.Asinh),
	"Acosh":      unary(tensor.Acosh),
	"Atanh":      unary(tensor.Atanh),

	"Add":  binary(tensor.Add),
	"Sub":  binary(tensor.Sub),
	"Mul":  binary(tensor.Mul),
	"Div":  binary(divide),
	"Mod":  one(mod),
	"Pow":  one(pow).setBy(1),
	"Clip": one(clip).setBy(1, 2),
	"Max":  one(folding(tensor.Maximum)),
	"Min":  one(folding(tensor.Minimum)),
	"Sum":  one(folding(tensor.Add)),
	"Mean": one(func(c *call) tensor { return folding(tensor.Add)(c).Div(len(c.node.in)) }),

	"Equal":          binary(tensor.Eq),
	"Less":           binary(tensor.Lt),
	"LessOrEqual":    binary(tensor.Le),
	"Greater":        binary(tensor.Gt),
	"GreaterOrEqual": binary(tensor.Ge),
	"IsNaN":          unary(tensor.IsNaN),
	"IsInf":          one(isInf),
	"Where":          one(func(c *call) tensor { return builder.Where(c.in(0), c.in(1), c.in(2)) }),

	"Not":        unary(tensor.Not),
	"And":        binary(tensor.And),
	"Or":         binary(tensor.Or),
	"Xor":        binary(tensor.Xor),
	"BitwiseNot": unary(tensor.Not),
	"BitwiseAnd": binary(tensor.And),
	"BitwiseOr":  binary(tensor.Or),
	"BitwiseXor": binary(tensor.Xor),
}

func cast(c *call, to ir.DType) tensor {
	c.ignore("saturate", "round_mode") // they are about floats of 8 bits
	if to == ir.F32 {
		return c.real(0)
	}
	return c.in(0).To(to).To(to.Widened())
}

func folding(f func(x tensor, y builder.Operand) tensor) func(*call) tensor {
	return func(c *call) tensor {
		x := c.in(0)
		for _, y := range c.from(1) {
			x = f(x, y)
		}
		return x
	}
}

func divide(x tensor, y builder.Operand) tensor {
	if x.DType().IsInt() {
		return x.TruncDiv(y)
	}
	return x.Div(y)
}

func mod(c *call) tensor {
	if c.flag("fmod") {
		return c.in(0).Fmod(c.in(1))
	}
	return c.in(0).Remainder(c.in(1))
}

// inFloats applies f, which takes floats, to an x that may hold integers.
func inFloats(x tensor, f func(tensor) tensor) tensor {
	if x.DType().IsFloat() {
		return f(x)
	}
	return f(x.To(ir.F64)).To(x.DType())
}

func pow(c *call) tensor {
	y := c.in(1)
	if x := c.in(0); x.DType().IsInt() && y.DType().IsInt() && count(y.Shape()) == 1 && y.Rank() <= x.Rank() {
		if exponent, err := c.evaluate(y); err == nil && exponent.At(0) >= 0 && exponent.At(0) < 64 {
			return x.Pow(int(exponent.At(0))) // exactly, where an F64 has only 53 bits
		}
	}
	return inFloats(c.in(0), func(x tensor) tensor {
		if count(y.Shape()) == 1 && y.Rank() <= x.Rank() {
			if exponent, err := c.evaluate(y); err == nil {
				return x.Pow(exponent.At(0))
			}
		}
		power := x.Pow(y.To(x.DType()))
		if c.in(0).DType().IsInt() && y.DType().IsInt() { // a whole power must not be truncated to the one below
			return builder.Where(y.Lt(0), power, power.Round())
		}
		return power
	})
}

func clip(c *call) tensor {
	x := c.in(0)
	if !c.since(11) {
		return x.Clamp(attr(c, "min", -math.MaxFloat32), attr(c, "max", math.MaxFloat32))
	}
	if c.has(1) {
		x = x.ClampMin(c.in(1).Reshape())
	}
	if c.has(2) {
		x = x.ClampMax(c.in(2).Reshape())
	}
	return x
}

func isInf(c *call) tensor {
	x := c.in(0)
	return x.Eq(math.Inf(1)).And(c.unless("detect_positive")).Or(x.Eq(math.Inf(-1)).And(c.unless("detect_negative")))
}
