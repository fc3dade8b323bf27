package builder

import (
	"math"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// Arange returns the vector 0, 1, ..., n-1, of the type t.
func (g *Graph) Arange(t ir.DType, n int) Tensor {
	return g.op("Arange", func(b *build) Tensor { return b.iota([]int{n}, 0).To(t) })
}

// Eye returns the identity matrix with n rows, of the scope's type.
func (g *Graph) Eye(n int) Tensor {
	return g.op("Eye", func(b *build) Tensor { return b.iota([]int{n, n}, 0).Eq(b.iota([]int{n, n}, 1)).To(g.dtype) })
}

// iota returns each element's index along an axis, as an I32.
func (b *build) iota(shape []int, axis int) Tensor {
	return b.emit(ir.Iota, ir.Attrs{To: b.validType(ir.I32, shape), Axis: axis})
}

// Rand draws floats of the scope's type evenly from [0, 1). In a function, each
// call draws afresh; outside any, they are a constant, whatever the seed.
func (g *Graph) Rand(dims ...int) Tensor {
	return g.op("Rand", func(b *build) Tensor { return b.uniform(g.dtype, b.validType(g.dtype, dims).Shape) })
}

// Randn is like [Graph.Rand], for the standard normal distribution.
func (g *Graph) Randn(dims ...int) Tensor {
	return g.op("Randn", func(*build) Tensor {
		wide := g.WithType(g.dtype.Widened())                     // 16 bits would cut the tails short
		radius := wide.Rand(dims...).Neg().Log1p().Mul(-2).Sqrt() // by the Box-Muller transform
		return radius.Mul(wide.Rand(dims...).Mul(2 * math.Pi).Cos()).To(g.dtype)
	})
}

// RandLike is [Graph.Rand] with t's type and shape.
func (t Tensor) RandLike() Tensor {
	return op("RandLike", func(b *build) Tensor { return b.boundLike(b.uniform(t.DType(), t.val.Shape), t) }, t)
}

// RandnLike is [Graph.Randn] with t's type and shape.
func (t Tensor) RandnLike() Tensor {
	return op("RandnLike", func(b *build) Tensor {
		return b.boundLike(t.Graph().WithType(t.DType()).Randn(t.val.Shape...), t)
	}, t)
}

// Categorical draws an I64 index along axis, with the probabilities t.Softmax(axis).
// The result lacks that axis. A score of -Inf is never drawn. The call fails if a
// score is NaN or +Inf, or if all along the axis are -Inf.
func (t Tensor) Categorical(axis int) Tensor {
	return op("Categorical", func(b *build) Tensor {
		if !t.DType().IsFloat() {
			b.failf("the scores must be floats, not %v", t)
		}
		// In F32 the noise would have too short a tail to lift rare classes.
		t := t.Expect("Categorical", Logits()).To(ir.F64)
		greatest := t.Amax(axis)
		greatest = b.check(greatest, greatest.IsFinite(), diag.CheckFailed, "%s: the greatest score must be finite", b.call)
		// The greatest score after Gumbel noise is the draw. The noise stays finite, and the
		// shift keeps large scores from rounding it away.
		noise := t.RandLike().ClampMin(0x1p-60).Log().Neg().Log()
		return t.Sub(greatest.Unsqueeze(axis)).Sub(noise).ArgMax(axis)
	}, t)
}

// FullLike returns a tensor of t's type and shape with value in every element.
func (t Tensor) FullLike(value Operand) Tensor {
	return op("FullLike", func(b *build) Tensor {
		return b.boundLike(b.expand(b.tensors(t, value)[1], t.val.Shape), t)
	}, t, value)
}

// boundLike gives x, which has t's shape, the run-time length of t, if t is a selection.
func (b *build) boundLike(x, t Tensor) Tensor {
	bound := t.val.Bound
	if bound == nil {
		return x
	}
	return b.emit(ir.Limit, ir.Attrs{Axis: bound.Axis}, x, Tensor{bound.Len, t.in})
}
