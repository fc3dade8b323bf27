package nn

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// Attention is scaled dot-product attention of q [..., heads, queries, width] to
// k [..., heads, keys, width] and v [..., heads, keys, out]. k and v may have
// fewer heads, each shared by a group of q's. A query that may see no key gets
// zeros, and passes no gradient. It takes [Causal], [Mask], [KeyPadding] and [Scale].
func Attention(q, k, v builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Attention", q, func(query builder.Tensor) builder.Tensor {
		c := config{}.with(query.Graph(), "Attention", opts, "Causal", "Mask", "KeyPadding", "Scale")
		return c.attend(query, builder.TensorOf(k), builder.TensorOf(v), Sequential{})
	}, k, v)
}

func (c config) attend(q, k, v builder.Tensor, dropout Layer) builder.Tensor {
	if min(q.Rank(), k.Rank(), v.Rank()) < 2 || q.Dim(-1) != k.Dim(-1) || k.Dim(-2) != v.Dim(-2) {
		return q.Graph().Errorf(
			"attention takes [..., queries, width], [..., keys, width] and [..., keys, out], not %v, %v and %v", q, k, v)
	}
	scale := 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	if c.scale != nil {
		scale = *c.scale
	}
	scores, allowed := c.masked(q.MatMul(shareHeads(k, q).Transpose(-2, -1)).Mul(scale))
	weigh := func(scores builder.Tensor) builder.Tensor {
		return dropout.Apply(scores.Softmax(-1)).MatMul(shareHeads(v, q))
	}
	switch {
	case c.mask != nil || c.keyPadding != nil:
		// An empty row is given finite scores, and its result is thrown away.
		seen := allowed.Any(-1).Unsqueeze(-1)
		hidden := builder.Where(seen, seen.To(q.DType()).FullLike(math.Inf(-1)), 0)
		return builder.Where(seen, weigh(builder.Where(allowed, scores, hidden)), 0)
	case c.causal:
		return weigh(builder.Where(allowed, scores, math.Inf(-1)))
	}
	return weigh(scores)
}

// masked returns the scores with any float mask added, and which of them count.
func (c config) masked(scores builder.Tensor) (_, allowed builder.Tensor) {
	g := scores.Graph()
	allowed = g.Const(true).Expand(scores.Shape()...)
	if c.causal {
		allowed = allowed.Tril(0)
	}
	if c.mask != nil {
		mask := builder.TensorOf(c.mask).Expand(scores.Shape()...)
		if mask.DType() != ir.Bool {
			scores, mask = scores.Add(mask), mask.Ne(math.Inf(-1))
		}
		allowed = allowed.And(mask)
	}
	if c.keyPadding != nil {
		padding := builder.TensorOf(c.keyPadding)
		if padding.Rank() != 2 || padding.DType() != ir.Bool || scores.Rank() < 3 {
			padding = g.Errorf("KeyPadding takes bool[batch, keys] for scores [batch, ..., queries, keys], not %v for %v", padding, scores)
		}
		for range scores.Rank() - 2 {
			padding = padding.Unsqueeze(1)
		}
		allowed = allowed.And(padding.Not().Expand(scores.Shape()...))
	}
	return scores, allowed
}

// shareHeads repeats each head of x for its group of q's heads.
func shareHeads(x, q builder.Tensor) builder.Tensor {
	if min(q.Rank(), x.Rank()) < 3 || x.Dim(-3) < 2 || q.Dim(-3)%x.Dim(-3) != 0 {
		return x
	}
	return x.RepeatInterleave(q.Dim(-3)/x.Dim(-3), -3)
}

// Rotary turns pairs of elements of x [..., time, width] by angles that grow with
// positions [time], so that products of queries and keys depend on their
// distance. It takes [RotaryBase], 10000 by default, and [Interleaved].
func Rotary(x, positions builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Rotary", x, func(t builder.Tensor) builder.Tensor {
		c := config{rotary: 10000}.with(t.Graph(), "Rotary", opts, "RotaryBase", "Interleaved")
		return c.rotate(t, builder.TensorOf(positions))
	}, positions)
}

func (c config) rotate(x, positions builder.Tensor) builder.Tensor {
	if x.Rank() < 2 || x.Dim(-1)%2 != 0 || !(c.rotary > 0) {
		return x.Graph().Errorf("rotary positions need a positive base and [..., time, width] of even width, not %v and %v", c.rotary, x)
	}
	if positions.Rank() != 1 && positions.Rank() != x.Rank()-1 || positions.Dim(-1) != x.Dim(-2) {
		return x.Graph().Errorf("the positions for %v must be [%d], or have an axis for each of its own but the last, not %v",
			x, x.Dim(-2), positions)
	}
	half := x.Dim(-1) / 2
	rates := make([]float64, half)
	for i := range rates {
		rates[i] = math.Pow(c.rotary, -float64(i)/float64(half))
	}
	axis, pairs := -2, x.Unflatten(-1, 2, half)
	if c.interleaved {
		axis, pairs = -1, x.Unflatten(-1, half, 2)
	}
	a, b := pairs.Index(axis, 0), pairs.Index(axis, 1)
	grid := builder.Broadcast(positions.To(x.DType()).Unsqueeze(-1), x.Graph().Const(rates, half).To(x.DType()))
	angles := grid[0].Mul(grid[1])
	cos, sin := angles.Cos(), angles.Sin()
	return builder.Stack(axis, a.Mul(cos).Sub(b.Mul(sin)), a.Mul(sin).Add(b.Mul(cos))).Flatten(-2)
}
