package builder

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// Sum adds up the elements along axes, or all of them. The result lacks those
// axes; [Tensor.Unsqueeze] puts them back. Bools and bytes add up to an I64.
func (t Tensor) Sum(axes ...int) Tensor {
	return t.unary("Sum", func() Tensor {
		if t.DType() == ir.Bool && t.val.Elements() <= math.MaxInt32 {
			return t.To(ir.I32).Sum(axes...).To(ir.I64) // narrow integers fill more lanes
		}
		return widened(t).reduce("Sum", ir.Sum, "", axes)
	})
}

// widened returns t in a type that can hold its sums.
func widened(t Tensor) Tensor {
	if t.DType().Size() == 1 {
		return t.To(ir.I64)
	}
	return t
}

// inWideFloats applies f to t, in F32 if t is a 16-bit float, and rounds only the result. It is
// for ops whose steps would overflow, or lose what the result needs.
func inWideFloats(t Tensor, f func(Tensor) Tensor) Tensor {
	if !t.DType().IsHalf() {
		return f(t)
	}
	return f(t.To(ir.F32)).To(t.DType())
}

func (t Tensor) reduce(name string, code ir.Op, ties string, axes []int) Tensor {
	return op(name, func(b *build) Tensor {
		axes := b.axes(t, axes)
		for _, axis := range axes {
			if (code == ir.Amax || code == ir.Amin) && t.Dim(axis) == 0 {
				b.failf("axis %d of %v is empty", axis, t)
			}
		}
		return b.emit(code, ir.Attrs{Axes: axes, Name: ties}, t)
	}, t)
}

// Mean averages the elements along axes, or all of them. Of nothing it is NaN.
func (t Tensor) Mean(axes ...int) Tensor { return t.reduce("Mean", ir.Mean, "", axes) }

// Prod multiplies the elements along axes, or all of them.
func (t Tensor) Prod(axes ...int) Tensor { return t.reduce("Prod", ir.Prod, "", axes) }

// LogSumExp returns log(sum(exp(t))) along axes, without overflow.
func (t Tensor) LogSumExp(axes ...int) Tensor { return t.reduce("LogSumExp", ir.LogSumExp, "", axes) }

// Amax returns the greatest element along axes, or of all. Ties share the gradient.
func (t Tensor) Amax(axes ...int) Tensor { return t.reduce("Amax", ir.Amax, "", axes) }

// Amin returns the least element along axes, or of all. Ties share the gradient.
func (t Tensor) Amin(axes ...int) Tensor { return t.reduce("Amin", ir.Amin, "", axes) }

// FirstMax is [Tensor.Amax], except that the first of any ties gets the whole gradient, as in pooling.
func (t Tensor) FirstMax(axes ...int) Tensor {
	return t.reduce("FirstMax", ir.Amax, attr.FirstOfTies, axes)
}

// Max returns the first greatest element along axis, and its index.
func (t Tensor) Max(axis int) (values, indices Tensor) {
	return t.extreme("Max", ir.Amax, ir.ArgMax, axis)
}

// Min returns the first least element along axis, and its index.
func (t Tensor) Min(axis int) (values, indices Tensor) {
	return t.extreme("Min", ir.Amin, ir.ArgMin, axis)
}

func (t Tensor) extreme(name string, value, index ir.Op, axis int) (values, indices Tensor) {
	both := several(name, 2, func(*build) []Tensor {
		return []Tensor{t.reduce(name, value, attr.FirstOfTies, []int{axis}), t.along(name, index, axis).To(ir.I64)}
	}, t)
	return both[0], both[1]
}

// ArgMax returns the I64 index of the first greatest element along axis. A NaN is the greatest.
func (t Tensor) ArgMax(axis int) Tensor {
	return t.unary("ArgMax", func() Tensor { return t.along("ArgMax", ir.ArgMax, axis).To(ir.I64) })
}

// ArgMin returns the I64 index of the first least element along axis. A NaN is the least.
func (t Tensor) ArgMin(axis int) Tensor {
	return t.unary("ArgMin", func() Tensor { return t.along("ArgMin", ir.ArgMin, axis).To(ir.I64) })
}

// Any reports whether any element along axes is true, or not 0.
func (t Tensor) Any(axes ...int) Tensor {
	return t.unary("Any", func() Tensor { return t.To(ir.Bool).To(ir.I32).Sum(axes...).Ne(0) })
}

// All reports whether every element along axes is true, or not 0.
func (t Tensor) All(axes ...int) Tensor {
	return t.unary("All", func() Tensor { return t.To(ir.Bool).Not().Any(axes...).Not() })
}

// Count returns, in t's type, how many elements each result of a reduction
// along axes is made of. For a selection, that is known only at run time.
func (t Tensor) Count(axes ...int) Tensor {
	return op("Count", func(b *build) Tensor {
		if t.val.Bound != nil {
			return t.FullLike(1).Sum(axes...)
		}
		n := 1
		for _, axis := range b.axes(t, axes) {
			n *= t.Dim(axis)
		}
		return b.scalar(t.DType(), n)
	}, t)
}

// Var returns the variance along axes, dividing by one less than the count.
func (t Tensor) Var(axes ...int) Tensor { return t.variance("Var", 1, axes) }

// BiasedVar returns the variance along axes, dividing by the count.
func (t Tensor) BiasedVar(axes ...int) Tensor { return t.variance("BiasedVar", 0, axes) }

// Std returns the root of [Tensor.Var]. Its gradient at 0 is 0.
func (t Tensor) Std(axes ...int) Tensor {
	return t.unary("Std", func() Tensor {
		return inWideFloats(t, func(t Tensor) Tensor { return t.Var(axes...).Sqrt() })
	})
}

// BiasedStd returns the root of [Tensor.BiasedVar]. Its gradient at 0 is 0.
func (t Tensor) BiasedStd(axes ...int) Tensor {
	return t.unary("BiasedStd", func() Tensor {
		return inWideFloats(t, func(t Tensor) Tensor { return t.BiasedVar(axes...).Sqrt() })
	})
}

func (t Tensor) variance(name string, correction int, axes []int) Tensor {
	return op(name, func(b *build) Tensor {
		axes := b.axes(t, axes)
		return inWideFloats(t, func(t Tensor) Tensor {
			centred := t.Sub(t.Mean(axes...).Unsqueeze(axes...))
			return centred.Square().Sum(axes...).Div(t.Count(axes...).Sub(correction).ReLU())
		})
	}, t)
}

// Standardize returns (t - mean) / sqrt(variance + eps), with the mean and the
// biased variance taken along axes; and those two. The norm layers are made of it.
func (t Tensor) Standardize(eps float64, axes ...int) (y, mean, variance Tensor) {
	all := several("Standardize", 3, func(b *build) []Tensor {
		return b.emitNode(ir.Standardize, ir.Attrs{Axes: b.axes(t, axes), Number: eps}, nil, t)
	}, t)
	return all[0], all[1], all[2]
}

// Norm returns the vector p-norm along axes; p may be 0 or infinite. Its gradient at 0 is 0.
func (t Tensor) Norm(p float64, axes ...int) Tensor {
	return op("Norm", func(b *build) Tensor {
		switch {
		case math.IsNaN(p):
			b.failf("p cannot be NaN")
		case t.DType().IsHalf():
			return inWideFloats(t, func(t Tensor) Tensor { return t.Norm(p, axes...) })
		case p == 2:
			return t.Square().Sum(axes...).Sqrt()
		case p == 1:
			return t.Abs().Sum(axes...)
		case p == 0:
			return t.Ne(0).To(t.DType()).Sum(axes...)
		case math.IsInf(p, 1):
			return t.Abs().Amax(axes...)
		case math.IsInf(p, -1):
			return t.Abs().Amin(axes...)
		}
		total := powerFlatAtZero(t.Abs(), p).Sum(axes...)
		return powerFlatAtZero(total, 1/p)
	}, t)
}

// powerFlatAtZero returns x to the power p, with a gradient of 0 where x is 0.
func powerFlatAtZero(x Tensor, p float64) Tensor {
	zero := x.Eq(0)
	return Where(zero, math.Pow(0, p), Where(zero, 1, x).Pow(p))
}

// CumSum returns the running sums along axis. Bools and bytes add up to an I64.
func (t Tensor) CumSum(axis int) Tensor {
	return t.unary("CumSum", func() Tensor { return widened(t).along("CumSum", ir.CumSum, axis) })
}

// LogCumSumExp returns log(cumsum(exp(t))) along axis. Nothing overflows, and a
// large element does not round away the small sums before it.
func (t Tensor) LogCumSumExp(axis int) Tensor {
	return op("LogCumSumExp", func(b *build) Tensor {
		if !t.DType().IsFloat() {
			b.failf("takes floats, not %v", t)
		}
		axis, n := b.axis(t, axis), t.Dim(axis)
		if n < 2 {
			return t
		}
		// The running sums of the pairs are the results at the odd places, and each even
		// place adds its own element to one of them. So the work is linear in n.
		whole := b.padAxis(t, axis, 0, n%2, 0)
		even, odd := whole.SliceStep(axis, 0, End, 2), whole.SliceStep(axis, 1, End, 2)
		odd = even.LogAddExp(odd).LogCumSumExp(axis)
		later := odd.Slice(axis, 0, -1).LogAddExp(even.Slice(axis, 1, End))
		even = Cat(axis, even.Slice(axis, 0, 1), later)
		return Stack(axis+1, even, odd).Flatten(axis, axis+1).Narrow(axis, 0, n)
	}, t)
}

// CumProd returns the running products along axis.
func (t Tensor) CumProd(axis int) Tensor {
	return op("CumProd", func(b *build) Tensor {
		if t.DType().IsHalf() {
			return inWideFloats(t, func(t Tensor) Tensor { return t.CumProd(axis) })
		}
		// Each round doubles the length of the runs that have been multiplied.
		// Nothing is divided, so the gradient is right at zeros.
		axis, products := b.axis(t, axis), t
		for n, run := t.Dim(axis), 1; run < n; run *= 2 {
			products = products.Mul(b.padAxis(products.Narrow(axis, 0, n-run), axis, run, 0, 1))
		}
		return products
	}, t)
}
