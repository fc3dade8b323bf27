package loss

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
)

// MarginRanking wants a to exceed b by [Margin], 0 by default, where y is +1, and
// b to exceed a where y is -1. The three have one rank, and axes of size 1 broadcast.
func MarginRanking(a, b, y builder.Value, opts ...Option) builder.Tensor {
	return define("MarginRanking", "Margin").run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		for i, x := range xs {
			if x.Rank() != xs[0].Rank() {
				xs[i] = x.Expect(c.name, builder.Like(xs[0]))
			}
		}
		return c.reduce(xs[1].Sub(xs[0]).Mul(c.signs(xs[2], xs[0])).Add(c.margin).ClampMin(0))
	}, a, b, y)
}

// HingeEmbedding wants distances to be small where y is +1, and at least
// [Margin], 1 by default, where y is -1.
func HingeEmbedding(distances, y builder.Value, opts ...Option) builder.Tensor {
	return define("HingeEmbedding", "Margin").with(config{margin: 1}).elementwise(distances, y, opts,
		func(c call, d, y builder.Tensor) builder.Tensor {
			return builder.Where(c.signs(y, d).Gt(0), d, d.Neg().Add(c.margin).ClampMin(0))
		})
}

// CosineEmbedding wants the rows of a and b, [pairs, width], to point the same way
// where y, [pairs], is +1. Where it is -1, their cosine should be at most [Margin], 0 by default.
func CosineEmbedding(a, b, y builder.Value, opts ...Option) builder.Tensor {
	return define("CosineEmbedding", "Margin").run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		a, b := xs[0], xs[1].Expect(c.name, builder.Like(xs[0]))
		rows := a.Shape()[:max(a.Rank()-1, 0)]
		y := c.signs(c.shaped(xs[2], "labels", rows, "one -1 or +1 for each pair of rows of %v", a), a)

		const eps = 1e-12
		squared := func(x builder.Tensor) builder.Tensor { return x.Square().Sum(-1).Add(eps) }
		cos := a.Mul(b).Sum(-1).Div(squared(a).Mul(squared(b)).Sqrt())
		return c.reduce(builder.Where(y.Gt(0), cos.Neg().Add(1), cos.Sub(c.margin).ClampMin(0)))
	}, a, b, y)
}

// TripletMargin wants each anchor to be nearer to its positive than to its
// negative, by [Margin], which is 1 by default. The distance is
// [nn.PairwiseDistance] with [P] and [Eps], or that of [Distance]. It also takes [Swap].
func TripletMargin(anchor, positive, negative builder.Value, opts ...Option) builder.Tensor {
	s := define("TripletMargin", "Margin", "P", "Eps", "Distance", "Swap").with(config{margin: 1, p: 2, eps: 1e-6})
	return s.run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		like := builder.Like(xs[0])
		anchor, positive, negative := xs[0], xs[1].Expect(c.name, like), xs[2].Expect(c.name, like)
		if c.distance == nil {
			c.distance = func(a, b builder.Tensor) builder.Tensor { return nn.PairwiseDistance(a, b, nn.P(c.p), nn.Eps(c.eps)) }
		}
		far := c.distance(anchor, negative)
		if c.swap {
			far = far.Minimum(c.distance(positive, negative))
		}
		return c.reduce(c.distance(anchor, positive).Sub(far).Add(c.margin).ClampMin(0))
	}, anchor, positive, negative)
}
