package optim

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// An Accumulator averages the gradients of several batches, so that one step can
// learn from more examples than fit in memory at once.
//
// Its sums are an optimizer's states, "weight" and one for each parameter, such as
// "fc1.weight.grad". So a checkpoint that is saved between two batches resumes exactly.
type Accumulator struct {
	g      *builder.Graph
	params []*builder.Variable
	sums   []*builder.Variable
	weight *builder.Variable // of all that has been added
}

// NewAccumulator declares the sums for the gradients of params.
func NewAccumulator(g *builder.Graph, params []*builder.Variable) *Accumulator {
	g = g.Optimizer(nil) // it updates no parameter itself
	a := &Accumulator{g: g, params: distinct(params)}
	a.weight = g.WithType(ir.F64).State("weight", builder.Fill(0))
	for _, p := range a.params {
		if p.Name() == "" {
			g.Errorf("NewAccumulator takes variables that were declared with Param")
			return &Accumulator{g: g, weight: a.weight}
		}
		a.sums = append(a.sums, g.Scope(p.Name()).WithType(p.DType().Widened()).State("grad", builder.Fill(0), p.Shape()...))
	}
	return a
}

// Add adds the gradients of one batch. weight, a number or a scalar, is that batch's share
// of the average. If the loss is a mean, give the number of its terms, such as the tokens
// that are not padding: the average is then the gradient that one large batch would have had.
func (a *Accumulator) Add(grads *builder.Grads, weight builder.Operand) {
	a.g.Op("Add", func() builder.Tensor {
		if t, ok := weight.(builder.Value); ok {
			weight = builder.TensorOf(t).To(ir.F64)
		}
		share := a.weight.FullLike(0).Add(weight)
		if share.Rank() != 0 {
			share = a.g.Errorf("a batch's weight is a scalar, not %v", share)
		}
		for i, p := range a.params {
			if grad, ok := grads.Lookup(p); ok {
				sum := a.sums[i]
				sum.Assign(sum.Add(grad.To(sum.DType()).Mul(share.To(sum.DType()))))
			}
		}
		a.weight.Assign(a.weight.Add(share))
		return share
	})
}

// Take returns the average of what has been added, for [Optimizer.Step], and starts a new
// one. Every parameter has a gradient in it, which is zero if no batch gave it one.
func (a *Accumulator) Take() *builder.Grads {
	means := make([]builder.Tensor, len(a.sums))
	a.g.Op("Take", func() builder.Tensor {
		total := builder.Where(a.weight.Eq(0), 1, a.weight)
		for i, sum := range a.sums {
			means[i] = sum.Div(total.To(sum.DType())).To(a.params[i].DType())
			sum.Assign(sum.FullLike(0))
		}
		a.weight.Assign(a.weight.FullLike(0))
		return total
	})
	return builder.NewGrads(a.params, means)
}
