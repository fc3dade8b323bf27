package importer

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var attentionOps = map[string]op{
	"Attention":           many(attention),
	"RotaryEmbedding":     one(rotaryEmbedding).keeping(1, 2),
	"LinearAttention":     many(linearAttention),
	"CausalConvWithState": many(causalConv),
}

// heads returns x as [batch, heads, time, size]. If x is [batch, time, heads·size],
// an attribute counts the heads.
func (c *call) heads(x tensor, name string) tensor {
	if c.ignore(name); ranked(x, 3, 4).Rank() == 4 {
		return x
	}
	return x.Unflatten(2, required[int](c, name), -1).Transpose(1, 2)
}

// joinHeads is the inverse of [call.heads], for a tensor that had the given rank.
func joinHeads(x tensor, rank int) tensor {
	if rank == 4 {
		return x
	}
	return x.Transpose(1, 2).Flatten(2)
}

// shared repeats each head of x for the queries' heads that share it.
func shared(x, queries tensor) tensor {
	if x.Dim(1) == queries.Dim(1) {
		return x
	}
	return x.RepeatInterleave(queries.Unflatten(1, x.Dim(1), -1).Dim(2), 1)
}

func attention(c *call) []tensor {
	c.ignore("softmax_precision")
	q, k, v, past := c.heads(c.in(0), "q_num_heads"), c.heads(c.in(1), "kv_num_heads"), c.heads(c.in(2), "kv_num_heads"), 0
	if c.has(4) {
		k, v, past = builder.Cat(2, c.in(4), k), builder.Cat(2, c.in(5), v), c.in(4).Dim(2)
	}
	scores := q.MatMul(shared(k, q).T()).Mul(attr(c, "scale", 1/math.Sqrt(float64(q.Dim(3)))))
	capped := scores
	if limit := attr(c, "softcap", 0.0); limit != 0 {
		capped = scores.Div(limit).Tanh().Mul(limit)
	}

	masked, keys := capped, c.places(ir.I64, k.Dim(2), 3, 4)
	allow := func(where tensor) { masked = builder.Where(where.Expand(scores.Shape()...), masked, math.Inf(-1)) }
	if c.has(3) { // a short mask hides the keys after it
		if mask, short := c.in(3), k.Dim(2)-c.in(3).Dim(-1); mask.DType() == ir.Bool {
			allow(mask.Pad(0, 0, short))
		} else {
			masked = masked.Add(mask.To(q.DType()).Pad(math.Inf(-1), 0, short).Expand(scores.Shape()...))
		}
	}
	if c.flag("is_causal") {
		allow(keys.Le(c.places(ir.I64, q.Dim(2), 2, 4).Add(past)))
	}
	if c.has(6) {
		allow(keys.Lt(along(c.in(6), 0, 4)))
	}
	weights := masked.Softmax(-1)
	shown := []tensor{scores, capped, masked, weights}[attr(c, "qk_matmul_output_mode", 0)]
	return []tensor{joinHeads(weights.MatMul(shared(v, q)), c.in(0).Rank()), k, v, shown}
}

func rotaryEmbedding(c *call) tensor {
	x, cos, sin := c.heads(c.in(0), "num_heads"), c.in(1), c.in(2)
	turned := attr(c, "rotary_embedding_dim", 0)
	if turned == 0 {
		turned = x.Dim(3)
	}
	angles := func(table tensor) tensor {
		if c.has(3) {
			table = table.IndexSelect(0, c.in(3))
		}
		return ranked(table, 3).Narrow(2, 0, turned/2).Unsqueeze(1)
	}
	cos, sin = angles(cos), angles(sin)
	pairs, axis := x.Narrow(3, 0, turned).Unflatten(3, 2, -1), 3
	if c.flag("interleaved") {
		pairs, axis = x.Narrow(3, 0, turned).Unflatten(3, -1, 2), 4
	}
	a, b := pairs.Index(axis, 0), pairs.Index(axis, 1)
	y := builder.Stack(axis, a.Mul(cos).Sub(b.Mul(sin)), a.Mul(sin).Add(b.Mul(cos))).Flatten(3)
	if turned < x.Dim(3) {
		y = builder.Cat(3, y, x.Slice(3, turned, builder.End))
	}
	return joinHeads(y, c.in(0).Rank())
}

// linearAttention keeps, for each head, a matrix that maps keys to values.
func linearAttention(c *call) []tensor {
	c.ignore("chunk_size")
	rule := c.choice("update_rule", "gated_delta", "gated", "delta", "linear")
	gated, delta := rule == "gated" || rule == "gated_delta", rule == "delta" || rule == "gated_delta"
	q, k, v := c.heads(c.in(0), "q_num_heads"), c.heads(c.in(1), "kv_num_heads"), c.heads(c.in(2), "kv_num_heads")
	rows, state := []tensor{q, k, v}, c.full(q.DType(), 0, k.Dim(0), k.Dim(1), k.Dim(3), v.Dim(3))
	if c.has(3) {
		state = c.in(3)
	}
	if gated {
		rows = append(rows, c.heads(c.in(4), "kv_num_heads").Exp())
	}
	if delta {
		rows = append(rows, ranked(c.in(5), 3).T().Unsqueeze(3))
	}
	rows = generate(len(rows), func(i int) tensor { return rows[i].MoveAxis(2, 0) })
	state, y := builder.Scan(state, rows, func(state tensor, row []tensor) (tensor, tensor) {
		query, key, value := row[0], row[1].Unsqueeze(3), row[2]
		if gated {
			state = state.Mul(row[3].Unsqueeze(3))
		}
		if delta {
			value = value.Sub(state.Mul(key).Sum(2)).Mul(row[len(row)-1])
		}
		state = state.Add(key.Mul(value.Unsqueeze(2)))
		return state, query.Unflatten(1, k.Dim(1), -1).MatMul(state).Flatten(1)
	})
	scale := attr(c, "scale", 0.0)
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(q.Dim(3)))
	}
	return []tensor{y.Transpose(0, 1).Mul(scale), state}
}

func causalConv(c *call) []tensor {
	x, weight := ranked(c.in(0), 3), ranked(c.in(1), 3)
	kept := weight.Dim(2) - 1
	if c.has(3) {
		x = builder.Cat(2, c.in(3), x)
	} else {
		x = x.Pad(0, kept, 0)
	}
	y := c.biased(x.Conv(weight, builder.ConvGeometry{Stride: []int{1}, Dilation: []int{1}, Before: []int{0}, After: []int{0}, Groups: x.Dim(1)}), 2)
	if c.choice("activation", "none", "silu", "swish") != "none" {
		y = y.SiLU()
	}
	return []tensor{y, x.Narrow(2, x.Dim(2)-kept, kept)}
}
