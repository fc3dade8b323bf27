package builder

import "github.com/gradc/gradc/ir"

// Sin returns the sine.
func (t Tensor) Sin() Tensor { return elementwise("Sin", ir.Sin, t) }

// Cos returns the cosine.
func (t Tensor) Cos() Tensor { return elementwise("Cos", ir.Cos, t) }

// Tan returns the tangent.
func (t Tensor) Tan() Tensor { return t.unary("Tan", func() Tensor { return t.Sin().Div(t.Cos()) }) }

// Asin returns the arcsine.
func (t Tensor) Asin() Tensor { return t.unary("Asin", func() Tensor { return t.Atan2(otherLeg(t)) }) }

// Acos returns the arccosine.
func (t Tensor) Acos() Tensor { return t.unary("Acos", func() Tensor { return otherLeg(t).Atan2(t) }) }

// otherLeg returns sqrt(1 - t²), accurately near ±1.
func otherLeg(t Tensor) Tensor { return t.Neg().Add(1).Sqrt().Mul(t.Add(1).Sqrt()) }

// Atan returns the arctangent.
func (t Tensor) Atan() Tensor { return elementwise("Atan", ir.Atan2, t, 1) }

// Atan2 returns the angle of the point whose y is t.
func (t Tensor) Atan2(x Operand) Tensor { return elementwise("Atan2", ir.Atan2, t, x) }

// Sinh returns the hyperbolic sine.
func (t Tensor) Sinh() Tensor { return elementwise("Sinh", ir.Sinh, t) }

// Cosh returns the hyperbolic cosine.
func (t Tensor) Cosh() Tensor { return elementwise("Cosh", ir.Cosh, t) }

// Tanh returns the hyperbolic tangent.
func (t Tensor) Tanh() Tensor { return elementwise("Tanh", ir.Tanh, t) }

// Asinh returns the inverse hyperbolic sine.
func (t Tensor) Asinh() Tensor { return elementwise("Asinh", ir.Asinh, t) }

// Acosh returns the inverse hyperbolic cosine, which is NaN below 1.
func (t Tensor) Acosh() Tensor { return elementwise("Acosh", ir.Acosh, t) }

// Atanh returns the inverse hyperbolic tangent, which is infinite at ±1 and NaN beyond.
func (t Tensor) Atanh() Tensor { return elementwise("Atanh", ir.Atanh, t) }
