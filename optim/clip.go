package optim

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/option"
)

// ClipGradNorm scales the gradients of params down together, so that their total
// norm is at most maxNorm. Other gradients stay as they are. It also returns
// that norm, from before. It takes [NormType].
func ClipGradNorm(grads *builder.Grads, params []*builder.Variable, maxNorm float64, opts ...Option) (*builder.Grads, builder.Tensor) {
	g, params, ts := present(grads, params)
	c := config{pNorm: 2}
	option.Apply(g, "ClipGradNorm", &c, opts, Option.parts, "NormType")
	if len(ts) == 0 {
		return grads, g.Const(0.0)
	}
	total := g.Op("ClipGradNorm", func() builder.Tensor {
		if !(maxNorm >= 0) || !(c.pNorm > 0) {
			return g.Errorf("ClipGradNorm needs a limit of at least 0 and a positive NormType, not %v and %v", maxNorm, c.pNorm)
		}
		norms := make([]builder.Tensor, len(ts))
		for i, t := range ts {
			norms[i] = t.To(t.DType().Widened()).Norm(c.pNorm).To(ts[0].DType().Widened())
		}
		total := builder.Stack(0, norms...).Norm(c.pNorm)
		scale := total.Add(1e-6).Reciprocal().Mul(maxNorm).ClampMax(1)
		for i, t := range ts {
			wide := t.DType().Widened()
			ts[i] = t.To(wide).Mul(scale.To(wide)).To(t.DType())
		}
		return total
	})
	return grads.With(params, ts), total
}

// ClipGradValue limits each element of the gradients of params to between -limit and limit.
func ClipGradValue(grads *builder.Grads, params []*builder.Variable, limit float64, opts ...Option) *builder.Grads {
	g, params, ts := present(grads, params)
	option.Apply(g, "ClipGradValue", new(config), opts, Option.parts)
	if !(limit >= 0) {
		g.Errorf("ClipGradValue needs a limit of at least 0, not %v", limit)
	}
	for i, t := range ts {
		ts[i] = t.Clamp(-limit, limit)
	}
	return grads.With(params, ts)
}

// present returns the graph of params, those of them that have a gradient, and these gradients.
func present(grads *builder.Grads, params []*builder.Variable) (g *builder.Graph, reached []*builder.Variable, ts []builder.Tensor) {
	for _, p := range distinct(params) {
		g = builder.TensorOf(p).Graph()
		if t, ok := grads.Lookup(p); ok {
			reached, ts = append(reached, p), append(ts, t)
		}
	}
	return g, reached, ts
}
