package nn

import "github.com/gradc/gradc/builder"

// Normalize divides x by its norm along axis, or by [Eps], 1e-12 by default, if
// that is greater. It also takes [P].
func Normalize(x builder.Value, axis int, opts ...Option) builder.Tensor {
	return op(nil, "Normalize", x, func(t builder.Tensor) builder.Tensor {
		c := config{p: 2, eps: 1e-12}.with(t.Graph(), "Normalize", opts, "P", "Eps")
		wide := widened(t) // in an F16, Eps would be 0
		return wide.Div(wide.Norm(c.p, axis).ClampMin(c.eps).Unsqueeze(axis)).To(t.DType())
	})
}

// CosineSimilarity returns the cosine of the angle between a and b, which
// broadcast, along axis. Norms below [Eps], 1e-8 by default, count as Eps
// but keep their gradient, as in PyTorch.
func CosineSimilarity(a, b builder.Value, axis int, opts ...Option) builder.Tensor {
	return op(nil, "CosineSimilarity", a, func(t builder.Tensor) builder.Tensor {
		c := config{eps: 1e-8}.with(t.Graph(), "CosineSimilarity", opts, "Eps")
		both := builder.Broadcast(t, b)
		unit := func(x builder.Tensor) builder.Tensor {
			x = widened(x)
			norm := x.Norm(2, axis).Unsqueeze(axis)
			return x.Div(builder.Where(norm.Lt(c.eps), norm.Sub(norm.Detach()).Add(c.eps), norm))
		}
		return unit(both[0]).Mul(unit(both[1])).Sum(axis).To(t.DType())
	}, b)
}

// PairwiseDistance returns the norm of a - b + [Eps], which is 1e-6 by default,
// along the last axis. It also takes [P].
func PairwiseDistance(a, b builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "PairwiseDistance", a, func(t builder.Tensor) builder.Tensor {
		c := config{p: 2, eps: 1e-6}.with(t.Graph(), "PairwiseDistance", opts, "P", "Eps")
		return t.Sub(b).Add(c.eps).Norm(c.p, -1)
	}, b)
}

// Cdist returns the distances [..., m, n] between the rows of a [..., m, width]
// and those of b [..., n, width]. It takes [P].
func Cdist(a, b builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Cdist", a, func(s builder.Tensor) builder.Tensor {
		t := builder.TensorOf(b)
		c := config{p: 2}.with(s.Graph(), "Cdist", opts, "P")
		if s.Rank() < 2 || t.Rank() < 2 || s.Dim(-1) != t.Dim(-1) {
			return s.Graph().Errorf("Cdist takes [..., m, width] and [..., n, width], not %v and %v", s, t)
		}
		pairs := builder.Broadcast(s.Unsqueeze(-2), t.Unsqueeze(-3))
		return pairs[0].Sub(pairs[1]).Norm(c.p, -1)
	}, b)
}

// Pdist returns the distance between each pair of rows of x, in the order of
// [builder.Tensor.TriuVector]. It takes [P].
func Pdist(x builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Pdist", x, func(t builder.Tensor) builder.Tensor { return Cdist(t, t, opts...).TriuVector(1) })
}
