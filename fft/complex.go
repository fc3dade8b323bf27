package fft

import "github.com/gradc/gradc/builder"

// floats returns x, poisoned unless it holds floats.
func floats(name string, x builder.Tensor) builder.Tensor {
	if !x.DType().IsFloat() {
		return x.Graph().Errorf("%s: takes floats, not %v; convert it with To", name, x)
	}
	return x
}

// complexes returns z, poisoned unless it holds complex numbers.
func complexes(name string, z builder.Tensor) builder.Tensor {
	if z.Rank() == 0 || z.Dim(-1) != 2 {
		return z.Graph().Errorf("%s: takes complex numbers, as a last axis of size 2, not %v; "+
			"for real ones, use RFFT, or make them complex with fft.Complex(x, 0)", name, z)
	}
	return floats(name, z)
}

// ofParts is the op called name, which applies f to the parts of z.
func ofParts(name string, z builder.Value, f func(re, im builder.Tensor) builder.Tensor) builder.Tensor {
	return op(name, func() builder.Tensor {
		z := complexes(name, builder.TensorOf(z))
		return f(z.Index(-1, 0), z.Index(-1, 1))
	}, z)
}

// Complex returns re + i·im. im is a number, or broadcasts to re's shape.
// The parts of a complex z are z.Index(-1, 0) and z.Index(-1, 1).
func Complex(re builder.Value, im builder.Operand) builder.Tensor {
	return op("Complex", func() builder.Tensor {
		re := floats("Complex", builder.TensorOf(re))
		return builder.Stack(-1, re, re.FullLike(im))
	}, re)
}

// Mul returns the product of the complex z and w, which broadcast.
func Mul(z, w builder.Value) builder.Tensor {
	return ofParts("Mul", z, func(a, b builder.Tensor) builder.Tensor {
		return ofParts("Mul", w, func(c, d builder.Tensor) builder.Tensor {
			return Complex(a.Mul(c).Sub(b.Mul(d)), a.Mul(d).Add(b.Mul(c)))
		})
	})
}

// Einsum is [builder.Einsum] of the complex z and w. The axis of their parts gets no letter, so
// the equation is as in PyTorch: "ij,jk->ik" is the product of two complex matrices.
func Einsum(equation string, z, w builder.Value) builder.Tensor {
	return ofParts("Einsum", z, func(a, b builder.Tensor) builder.Tensor {
		return ofParts("Einsum", w, func(c, d builder.Tensor) builder.Tensor {
			product := func(x, y builder.Tensor) builder.Tensor { return builder.Einsum(equation, x, y) }
			ac := product(a, c)
			if !ac.Valid() {
				return ac // the other three would report the same mistake
			}
			return Complex(ac.Sub(product(b, d)), product(a, d).Add(product(b, c)))
		})
	})
}

// Conj returns the complex conjugate of z.
func Conj(z builder.Value) builder.Tensor {
	return ofParts("Conj", z, func(re, im builder.Tensor) builder.Tensor { return Complex(re, im.Neg()) })
}

// Abs returns the magnitude of the complex z. Its gradient at 0 is 0.
func Abs(z builder.Value) builder.Tensor {
	return op("Abs", func() builder.Tensor {
		z := complexes("Abs", builder.TensorOf(z))
		// The squares of the parts leave an F32's range at 1e19, and at 1e-19, so the parts are scaled first.
		// Any constant scale gives the same function, and so the same derivatives.
		scale := z.Detach().Abs().Amax(-1)
		scale = builder.Where(scale.Gt(0).And(scale.IsFinite()), scale, 1)
		return z.Div(scale.Unsqueeze(-1)).Norm(2, -1).Mul(scale)
	}, z)
}

// Power returns the square of [Abs], which is smooth at 0.
func Power(z builder.Value) builder.Tensor {
	return ofParts("Power", z, func(re, im builder.Tensor) builder.Tensor { return re.Square().Add(im.Square()) })
}

// Angle returns the phase of the complex z, from -π to π.
func Angle(z builder.Value) builder.Tensor {
	return ofParts("Angle", z, func(re, im builder.Tensor) builder.Tensor { return im.Atan2(re) })
}
