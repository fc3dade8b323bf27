// Package loss has PyTorch's loss functions. Each takes the prediction first,
// and by default returns the mean of its elements' losses.
//
// Losses tell the checks what they take their operands to be, so that a softmax
// applied twice or a label out of range is reported. They do not broadcast a
// target against a prediction. The package is written on the builder's public
// API, as a user's losses would be.
package loss

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/option"
)

// A call is one use of a loss.
type call struct {
	config
	name string
	g    *builder.Graph
}

// A spec describes a loss: its name, its defaults, and the options that it takes besides Reduce.
type spec struct {
	name     string
	defaults config
	accepted []string
}

// define returns the spec of a loss with no defaults of its own.
func define(name string, accepted ...string) spec { return spec{name: name, accepted: accepted} }

func (s spec) with(defaults config) spec {
	s.defaults = defaults
	return s
}

// run computes a loss of the operands, unless one is poisoned.
func (s spec) run(opts []Option, body func(c call, xs []builder.Tensor) builder.Tensor, operands ...builder.Value) builder.Tensor {
	var anyScope *builder.Graph
	return anyScope.Op(s.name, func() builder.Tensor {
		xs := make([]builder.Tensor, len(operands))
		for i, v := range operands {
			xs[i] = widened(v)
		}
		c := call{s.defaults, s.name, xs[0].Graph()}
		option.Apply(c.g, s.name, &c.config, opts, Option.parts, append([]string{"Reduce"}, s.accepted...)...)
		if c.weight != nil {
			c.weight = widened(c.weight)
		}
		if c.posWeight != nil {
			c.posWeight = widened(c.posWeight)
		}
		result := body(c, xs)
		if given := builder.TensorOf(operands[0]).DType(); given.IsHalf() {
			return result.To(given)
		}
		return result
	}, operands...)
}

// widened returns v in F32 if it is a 16-bit float, so that a loss rounds only its result.
func widened(v builder.Value) builder.Tensor {
	t := builder.TensorOf(v)
	if t.DType().IsHalf() {
		return t.To(t.DType().Widened())
	}
	return t
}

// elementwise computes a loss that compares each element of p with the same one
// of the target y.
func (s spec) elementwise(p, y builder.Value, opts []Option, each func(c call, p, y builder.Tensor) builder.Tensor) builder.Tensor {
	return s.run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		return c.reduce(c.weighted(each(c, xs[0], c.target(xs[1], xs[0]))))
	}, p, y)
}

// target returns y, marked as what the prediction p should become.
func (c call) target(y, p builder.Tensor) builder.Tensor {
	return y.Expect(c.name, builder.Like(p), builder.Target())
}

// shaped returns x, poisoned unless it has the shape that the loss needs of it, for a reason.
func (c call) shaped(x builder.Tensor, what string, shape []int, reason string, of builder.Tensor) builder.Tensor {
	if slices.Equal(x.Shape(), shape) {
		return x
	}
	return c.g.Errorf("%s: the %s must have the shape %v, "+reason+", not %v", c.name, what, shape, of, x)
}

// weighted multiplies the losses by any Weight, which broadcasts to them.
func (c call) weighted(losses builder.Tensor) builder.Tensor {
	if c.weight == nil {
		return losses
	}
	return losses.Mul(builder.TensorOf(c.weight).Expand(losses.Shape()...))
}

func (c call) reduce(losses builder.Tensor) builder.Tensor {
	switch c.reduction {
	case 0, Mean:
		return losses.Mean()
	case Sum:
		return losses.Sum()
	case None:
		return losses
	case BatchMean:
		if losses.Rank() == 0 {
			return losses
		}
		if losses.Dim(0) == 0 {
			return losses.Mean() // NaN, even if the rows are empty too
		}
		return losses.Mean(0).Sum()
	}
	return c.g.Errorf("%s: %d is not a Reduction", c.name, c.reduction)
}

// reduceOver is like reduce, for a loss whose mean divides by the sum of shares.
func (c call) reduceOver(losses builder.Tensor, shares func() builder.Tensor) builder.Tensor {
	if c.reduction == 0 || c.reduction == Mean {
		return losses.Sum().Div(shares().Sum())
	}
	return c.reduce(losses)
}
