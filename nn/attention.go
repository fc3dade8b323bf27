package nn

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

// Attention is scaled dot-product attention of q [..., heads, queries, width] to
// k [..., heads, keys, width] and v [..., heads, keys, out]. k and v may have
// fewer heads, each shared by a group of q's. A query that may see no key gets
// zeros, and passes no gradient. It takes [Causal], [Window], [Mask], [KeyPadding],
// [Cached] and [Scale]. For dropout it takes [DropWith], or else [DropRate], which has no scope and
// so applies whenever the function is in training mode.
func Attention(q, k, v builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Attention", q, func(query builder.Tensor) builder.Tensor {
		c := config{}.with(query.Graph(), "Attention", opts, "Causal", "Window", "Mask", "KeyPadding", "Cached", "Scale", "DropRate", "DropWith")
		if c.dropout == nil {
			c.dropout = NewDropout(query.Graph(), c.dropRate)
		} else if c.dropRate != 0 {
			return query.Graph().Errorf("Attention takes DropWith or DropRate, not both")
		}
		return c.attend(query, builder.TensorOf(k), builder.TensorOf(v), c.dropout)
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
	if c.window != nil && *c.window < 1 {
		return q.Graph().Errorf("a window holds at least one key, not %d", *c.window)
	}
	start := c.firstPosition(q.Graph(), q.Dim(0))
	if c.cache != nil {
		if q.Rank() != 4 || q.Dim(2) != k.Dim(-2) {
			return q.Graph().Errorf("with a cache, attention takes [batch, heads, time, width] with one query for each new key, not %v for %v", q, k)
		}
		k, v = c.cache.store(k, v, start)
		if !k.Valid() {
			return k
		}
	}
	scores := functional.Scores(q, k, scale)
	attention := functional.NewAttention(scores)
	c.hideByPlace(attention, start, q.Dim(-2), k.Dim(-2))
	if c.mask != nil {
		attention.Mask(builder.TensorOf(c.mask))
	}
	if c.keyPadding != nil {
		attention.Mask(unpadded(builder.TensorOf(c.keyPadding), scores))
	}
	return attention.Attend(v, func(weights builder.Tensor) builder.Tensor { return dropout.Apply(weights) })
}

// hideByPlace hides from each query the keys after its own, and those before its window.
func (c config) hideByPlace(a *functional.Attention, start builder.Tensor, queries, keys int) {
	if c.cache == nil && c.window == nil {
		if c.causal {
			a.Causal(0)
		}
		return
	}
	grid := builder.Broadcast(positions(start, queries).Unsqueeze(-1), start.Graph().Arange(ir.I32, keys))
	query, key := grid[0], grid[1]
	seen := key.Le(query)
	if c.window != nil {
		seen = seen.And(query.Sub(key).Lt(min(*c.window, math.MaxInt32)))
	}
	if queries > keys {
		a.Mask(seen) // the last queries have no key of their own
	} else {
		a.Limit(seen)
	}
}

// unpadded returns the mask for scores that hides the keys' padding.
func unpadded(padding, scores builder.Tensor) builder.Tensor {
	if padding.Rank() != 2 || padding.DType() != ir.Bool || scores.Rank() < 3 {
		return scores.Graph().Errorf("KeyPadding takes bool[batch, keys] for scores [batch, ..., queries, keys], not %v for %v", padding, scores)
	}
	for range scores.Rank() - 2 {
		padding = padding.Unsqueeze(1)
	}
	return padding.Not()
}

// Rotary turns pairs of elements of x [..., time, width] by angles that grow with
// positions [time], so that products of queries and keys depend on their
// distance. It takes [RotaryBase], 10000 by default, [RotaryRates] and [Interleaved].
func Rotary(x, positions builder.Value, opts ...Option) builder.Tensor {
	return op(nil, "Rotary", x, func(t builder.Tensor) builder.Tensor {
		c := config{rotary: 10000}.with(t.Graph(), "Rotary", opts, "RotaryBase", "RotaryRates", "Interleaved")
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
	rates := c.rates
	if rates == nil {
		for i := range half {
			rates = append(rates, math.Pow(c.rotary, -float64(i)/float64(half)))
		}
	}
	if len(rates) != half {
		return x.Graph().Errorf("%v has %d pairs, but RotaryRates gives %d rates", x, half, len(rates))
	}
	wide := x.DType().Widened() // a BF16 cannot tell position 256 from 257
	grid := builder.Broadcast(positions.To(wide).Unsqueeze(-1), x.Graph().Const(rates, half).To(wide))
	angles := grid[0].Mul(grid[1])
	return functional.Rotate(x, angles.Cos().To(x.DType()), angles.Sin().To(x.DType()), c.interleaved)
}
