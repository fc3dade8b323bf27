// Package dist has the probability distributions of torch.distributions: their samples,
// log-densities, entropies and divergences.
//
// A distribution's parameters broadcast to its batch shape, and it is one distribution for each place in
// that. Sample(dims...) returns [dims..., batch...], with one more axis if an outcome is a vector. It passes no
// gradient. RSample, where it exists, draws the same way and passes gradients of any order to the parameters.
//
// A parameter outside its range fails the call, at the line that made the distribution. So does an outcome
// outside the support, at the line that asked for its LogProb. The package is written on the builder's public API.
package dist

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// A Distribution is what all the distributions can do.
type Distribution interface {
	// Sample draws outcomes, with dims as extra first axes. No gradient passes through them.
	Sample(dims ...int) builder.Tensor

	// LogProb returns the logarithm of the density, or the probability, of each outcome in x.
	// x broadcasts with the batch.
	LogProb(x builder.Value) builder.Tensor

	// Entropy returns the entropy in nats, in the batch's shape.
	Entropy() builder.Tensor
}

type tensor = builder.Tensor

// op runs body as the op called name, unless an operand is poisoned.
func op(name string, body func() tensor, operands ...builder.Value) tensor {
	var anyScope *builder.Graph
	return anyScope.Op(name, body, operands...)
}

// wideOp is [op] for a body that computes in F64, and whose operands share the result's type.
//
// A formula with lgamma needs that. At a concentration of 1e5 its terms are about 1e6, and
// cancel to about 1: in F32 one digit would be left.
func wideOp(name string, body func() tensor, operands ...builder.Value) tensor {
	return op(name, func() tensor {
		first := builder.TensorOf(operands[0])
		for _, v := range operands {
			if x := builder.TensorOf(v); x.DType() != first.DType() {
				return x.Graph().Errorf("%s: the element types of %v and %v differ; convert one with To", name, first, x)
			}
		}
		return body().To(first.DType())
	}, operands...)
}

func wide(x tensor) tensor { return x.To(ir.F64) }

// A constraint is the range of a parameter or an outcome. None holds NaN.
type constraint struct {
	text  string
	holds func(tensor) tensor
}

var (
	finite      = constraint{"finite", tensor.IsFinite}
	number      = constraint{"a number", func(x tensor) tensor { return x.Eq(x) }}
	positive    = constraint{"positive and finite", func(x tensor) tensor { return x.Gt(0).And(x.IsFinite()) }}
	nonNegative = constraint{"finite, and 0 or more", func(x tensor) tensor { return x.Ge(0).And(x.IsFinite()) }}
	unit        = constraint{"from 0 to 1", func(x tensor) tensor { return x.Ge(0).And(x.Le(1)) }}
	count       = constraint{"a whole number, and 0 or more", func(x tensor) tensor { return nonNegative.holds(x).And(x.Eq(x.Round())) }}
)

// check returns x, and fails the call unless the constraint holds. what names an element of x.
func (c constraint) check(name, what string, x tensor) tensor {
	return x.Expect(name, builder.Satisfies(what+" must be "+c.text, c.holds))
}

// A parameter is an argument of a constructor.
type parameter struct {
	what  string
	value builder.Operand
	constraint
}

// parameters returns the arguments of the constructor called name, broadcast together and
// checked. The first is a tensor, and gives the numbers among the others their type.
func parameters(name string, all ...parameter) []tensor {
	first, _ := all[0].value.(builder.Value)
	batch := op(name, func() tensor {
		batch := builder.TensorOf(first)
		if !batch.DType().IsFloat() {
			return batch.Graph().Errorf("%s: takes floats, not %v; convert it with To", name, batch)
		}
		for _, p := range all[1:] {
			batch = batch.Add(p.value) // for its shape, and its findings
		}
		return batch
	}, first)
	checked := make([]tensor, len(all))
	for i, p := range all {
		checked[i] = op(name, func() tensor { return p.check(name, "each "+p.what, spread(p.value, batch)) }, batch)
	}
	return checked
}

// spread returns x in the batch's shape. A tensor that has it already is left alone, since it may be a selection.
func spread(x builder.Operand, batch tensor) tensor {
	if v, ok := x.(builder.Value); ok && slices.Equal(builder.TensorOf(v).Shape(), batch.Shape()) {
		return builder.TensorOf(v)
	}
	return batch.FullLike(x)
}

// vectors returns x, poisoned unless it has a last axis that is not empty.
func vectors(name string, x tensor) tensor {
	if x.Rank() == 0 || x.Dim(-1) == 0 {
		return x.Graph().Errorf("%s: needs a last axis with one element or more, which %v lacks", name, x)
	}
	return x
}

// outcomes returns x, poisoned unless its last axis is that of the parameter: it must not broadcast.
func outcomes(name string, x, parameter tensor) tensor {
	if x.Rank() == 0 || x.Dim(-1) != parameter.Dim(-1) {
		return x.Graph().Errorf("%s: the last axis of %v must have the size %d, as that of %v has", name, x, parameter.Dim(-1), parameter)
	}
	return x
}

// counts returns integers or bools in the parameter's type, and floats as they are.
func counts(x builder.Value, parameter tensor) tensor {
	if x := builder.TensorOf(x); x.DType().IsFloat() {
		return x
	}
	return builder.TensorOf(x).To(parameter.DType())
}

// repeated returns the parameter x for each of the samples in dims.
func repeated(x tensor, dims []int) tensor {
	if len(dims) == 0 {
		return x
	}
	return x.Expand(slices.Concat(dims, x.Shape())...)
}

// detached is the op called name that draws with rsample, and cuts the gradient.
func detached(name string, rsample func(...int) tensor, dims []int, parameter tensor) tensor {
	return op(name, func() tensor { return rsample(dims...).Detach() }, parameter)
}

// weighted returns weight·log, in which 0·Inf is 0, and has no gradient.
func weighted(weight, log tensor) tensor {
	return weight.Mul(builder.Where(weight.Eq(0).And(log.IsInf()), 0, log))
}

// surprise returns -p·log(p), given log(p).
func surprise(logP tensor) tensor {
	return builder.Where(logP.IsInf(), 0, logP.Exp().Mul(logP).Neg())
}

// divergence returns p·log(p/q), given the logarithms. It is infinite if only q is 0, however small p is.
func divergence(logP, logQ tensor) tensor {
	term := builder.Where(logQ.IsInf(), math.Inf(1), logP.Exp().Mul(logP.Sub(logQ)))
	return builder.Where(logP.IsInf(), 0, term)
}

// limits holds the edges of a float type. A sample is kept within them, so that its own LogProb is finite.
type limits struct{ leastNormal, belowOne, greatest float64 }

func limitsOf(x tensor) limits {
	switch x.DType() {
	case ir.F64:
		return limits{0x1p-1022, 1 - 0x1p-53, math.MaxFloat64}
	case ir.BF16:
		return limits{0x1p-126, 1 - 0x1p-8, 0x1.fep127}
	case ir.F16:
		return limits{0x1p-14, 1 - 0x1p-11, 65504}
	}
	return limits{0x1p-126, 1 - 0x1p-24, math.MaxFloat32}
}
