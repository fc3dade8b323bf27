package builder

import "github.com/gradc/gradc/ir"

// ReLU returns max(t, 0). Its gradient at 0 is 0.
func (t Tensor) ReLU() Tensor { return elementwise("ReLU", ir.ReLU, t) }

// ReLU6 limits t to between 0 and 6.
func (t Tensor) ReLU6() Tensor { return t.unary("ReLU6", func() Tensor { return t.Hardtanh(0, 6) }) }

// LeakyReLU multiplies what is not positive by slope, usually 0.01.
func (t Tensor) LeakyReLU(slope float64) Tensor {
	return t.unary("LeakyReLU", func() Tensor { return Where(t.Gt(0), t, t.Mul(slope)) })
}

// PReLU is [Tensor.LeakyReLU] with learned slopes: one, or one for each channel along axis 1.
func (t Tensor) PReLU(slopes Value) Tensor {
	return op("PReLU", func(b *build) Tensor {
		w := TensorOf(slopes)
		if w.val.Elements() == 1 {
			w = w.Reshape()
		} else if w.Rank() != 1 || t.Rank() < 2 || w.Dim(0) != t.Dim(1) {
			b.failf("needs one slope, or one for each channel along axis 1 of %v, not %v", t, w)
		} else {
			w = b.emit(ir.Broadcast, ir.Attrs{To: ir.Type{DType: w.DType(), Shape: t.val.Shape}, Axes: []int{1}}, w)
		}
		return Where(t.Gt(0), t, t.Mul(w))
	}, t, TensorOf(slopes))
}

// ELU returns t where it is positive, and alpha * (exp(t) - 1) elsewhere. alpha is usually 1.
func (t Tensor) ELU(alpha float64) Tensor { return t.exponential("ELU", alpha, 1) }

// CELU is [Tensor.ELU] with exp(t / alpha), which keeps the slope continuous.
func (t Tensor) CELU(alpha float64) Tensor { return t.exponential("CELU", alpha, 1/alpha) }

// SELU is the [Tensor.ELU] that is scaled to keep a mean of 0 and a variance of 1.
func (t Tensor) SELU() Tensor {
	return t.unary("SELU", func() Tensor { return t.ELU(1.6732632423543772).Mul(1.0507009873554805) })
}

func (t Tensor) exponential(name string, alpha, rate float64) Tensor {
	return t.unary(name, func() Tensor { return Where(t.Gt(0), t, t.ClampMax(0).Mul(rate).Expm1().Mul(alpha)) })
}

// GELU returns t times the probability that a standard normal variable is below t.
func (t Tensor) GELU() Tensor { return elementwise("GELU", ir.GELU, t) }

// GELUTanh is PyTorch's "tanh" approximation of [Tensor.GELU].
func (t Tensor) GELUTanh() Tensor { return elementwise("GELUTanh", ir.GELUTanh, t) }

// Sigmoid returns 1 / (1 + exp(-t)).
func (t Tensor) Sigmoid() Tensor { return elementwise("Sigmoid", ir.Sigmoid, t) }

// LogSigmoid returns log(sigmoid(t)), without overflow.
func (t Tensor) LogSigmoid() Tensor { return elementwise("LogSigmoid", ir.LogSigmoid, t) }

// SiLU returns t * sigmoid(t).
func (t Tensor) SiLU() Tensor { return t.unary("SiLU", func() Tensor { return t.Mul(t.Sigmoid()) }) }

// Softplus returns log(1 + exp(t)), without overflow.
func (t Tensor) Softplus() Tensor {
	return t.unary("Softplus", func() Tensor { return t.Neg().LogSigmoid().Neg() })
}

// SoftplusWith returns softplus(beta * t) / beta, or t where beta * t exceeds threshold.
func (t Tensor) SoftplusWith(beta, threshold float64) Tensor {
	return t.unary("SoftplusWith", func() Tensor {
		z := t.Mul(beta)
		return Where(z.Gt(threshold), t, z.Softplus().Div(beta))
	})
}

// Mish returns t * tanh(softplus(t)).
func (t Tensor) Mish() Tensor {
	return t.unary("Mish", func() Tensor { return t.Mul(t.Softplus().Tanh()) })
}

// Softsign returns t / (1 + |t|).
func (t Tensor) Softsign() Tensor {
	return t.unary("Softsign", func() Tensor { return t.Div(t.Abs().Add(1)) })
}

// Hardtanh limits t to between lo and hi. Unlike [Tensor.Clamp], it passes no gradient at the bounds.
func (t Tensor) Hardtanh(lo, hi float64) Tensor {
	return favouring("Hardtanh", ir.Min, hi, favouring("Hardtanh", ir.Max, lo, t))
}

// Hardsigmoid rises in a line from 0 at -3 to 1 at 3.
func (t Tensor) Hardsigmoid() Tensor {
	return t.unary("Hardsigmoid", func() Tensor { return t.Add(3).ReLU6().Div(6) })
}

// Hardswish returns t * hardsigmoid(t).
func (t Tensor) Hardswish() Tensor {
	return t.unary("Hardswish", func() Tensor { return t.Mul(t.Hardsigmoid()) })
}

// GLU returns the first half of an axis times the sigmoid of its second half.
func (t Tensor) GLU(axis int) Tensor {
	return op("GLU", func(b *build) Tensor {
		half := t.Dim(axis) / 2
		if t.Dim(axis)%2 != 0 {
			b.failf("axis %d of %v cannot be halved", axis, t)
		}
		return t.Narrow(axis, 0, half).Mul(t.Narrow(axis, half, half).Sigmoid())
	}, t)
}

// Softmax turns scores into probabilities that sum to 1 along axis.
func (t Tensor) Softmax(axis int) Tensor { return t.along("Softmax", ir.Softmax, axis) }

// LogSoftmax returns the logarithm of [Tensor.Softmax], without overflow.
func (t Tensor) LogSoftmax(axis int) Tensor { return t.along("LogSoftmax", ir.LogSoftmax, axis) }

// along is the op called name that applies one node along an axis.
func (t Tensor) along(name string, code ir.Op, axis int) Tensor {
	return op(name, func(b *build) Tensor { return b.emit(code, ir.Attrs{Axis: b.axis(t, axis)}, t) }, t)
}
