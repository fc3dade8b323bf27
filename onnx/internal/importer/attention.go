package importer

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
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

// The inputs of Attention, after the queries, keys and values.
const (
	maskInput = 3 + iota
	pastKeysInput
	pastValuesInput
	keyCountsInput // nonpad_kv_seqlen: for each sequence, how many of the keys are not padding
)

func attention(c *call) []tensor {
	c.ignore("softmax_precision")
	q, k, v := c.heads(c.in(0), "q_num_heads"), c.heads(c.in(1), "kv_num_heads"), c.heads(c.in(2), "kv_num_heads")
	if k.Dim(1) == 0 || q.Dim(1)%k.Dim(1) != 0 || v.Dim(1) != k.Dim(1) {
		refuse("the heads of the keys %v and the values %v must be as many, and divide those of the queries %v", k, v, q)
	}
	past := 0
	if c.has(pastKeysInput) || c.has(pastValuesInput) {
		past = c.in(pastKeysInput).Dim(2)
		k = builder.Cat(2, c.in(pastKeysInput), k)
		v = builder.Cat(2, c.in(pastValuesInput), v)
	}
	scores := functional.Scores(q, k, attr(c, "scale", 1/math.Sqrt(float64(q.Dim(3)))))
	capped := c.softcap(scores)
	a := functional.NewAttention(capped)
	c.hideByPlace(a, q.Dim(2), k.Dim(2), past)
	if c.has(maskInput) {
		a.Mask(c.attentionMask(q.DType(), k.Dim(2)))
	}

	var shown tensor
	switch mode := attr(c, "qk_matmul_output_mode", 0); {
	case mode < 0 || mode > 3:
		refuse("the qk_matmul_output_mode %d is not supported", mode)
	case !c.wants(3):
	case mode == 0:
		shown = scores
	case mode == 1:
		shown = capped
	case mode == 2:
		shown = a.Logits()
	default:
		shown = a.Weights()
	}
	return []tensor{joinHeads(a.Attend(v, functional.Identity), c.in(0).Rank()), k, v, shown}
}

func (c *call) softcap(scores tensor) tensor {
	if limit := attr(c, "softcap", 0.0); limit != 0 {
		return scores.Div(limit).Tanh().Mul(limit)
	}
	return scores
}

// attentionMask returns the mask, for so many keys. A short one hides the keys after it.
func (c *call) attentionMask(t ir.DType, keys int) tensor {
	mask, hidden := c.in(maskInput), 0.0
	if mask.DType() != ir.Bool {
		mask, hidden = mask.To(t), math.Inf(-1)
	}
	if mask.Rank() == 0 || mask.Dim(-1) == keys || mask.Dim(-1) == 1 && !c.since(24) { // which only broadcasts
		return mask
	}
	return mask.Pad(hidden, 0, keys-mask.Dim(-1))
}

// hideByPlace hides the keys that are padding, or lie outside a query's window.
//
// The queries follow the past keys. With counts of keys and no past, the keys are a
// cache that already holds the queries' own, so the last query is at the last key
// that counts. ONNX 1.23's errata say so; until then, its reference started them at 0.
func (c *call) hideByPlace(a *functional.Attention, queries, keys, past int) {
	before, after := attr(c, "left_window_size", -1), attr(c, "right_window_size", -1) // -1 is no limit
	if min(before, after) < -1 {
		refuse("the sizes of its window, %d and %d, must be at least -1", before, after)
	}
	key, first := c.places(ir.I64, keys, 3, 4), c.g.Const(past)
	inCache := c.has(keyCountsInput) && !c.has(pastKeysInput)
	if c.has(keyCountsInput) {
		counts := along(c.in(keyCountsInput), 0, 4)
		a.Mask(key.Lt(counts))
		if inCache {
			first = counts.Sub(queries)
		}
	}
	if causal := c.flag("is_causal"); causal && inCache {
		after = 0 // as a mask, since the first queries may come before every key
	} else if causal {
		a.Causal(past)
	}
	query := c.places(ir.I64, queries, 2, 4).Add(first)
	if before >= 0 {
		a.Mask(query.Sub(key).Le(before))
	}
	if after >= 0 {
		a.Mask(key.Sub(query).Le(after))
	}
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
	return joinHeads(rotateFirst(x, turned, angles(cos), angles(sin), c.flag("interleaved")), c.in(0).Rank())
}

// rotateFirst turns the first n elements of each of x's heads.
func rotateFirst(x tensor, n int, cos, sin tensor, interleaved bool) tensor {
	y := functional.Rotate(x.Narrow(3, 0, n), cos, sin, interleaved)
	if n < x.Dim(3) {
		y = builder.Cat(3, y, x.Slice(3, n, builder.End))
	}
	return y
}

// linearAttention keeps, for each head, a matrix that maps keys to values.
func linearAttention(c *call) []tensor {
	c.ignore("chunk_size")
	rule := c.choice("update_rule", "gated_delta", "gated", "delta", "linear")
	gated, delta := rule == "gated" || rule == "gated_delta", rule == "delta" || rule == "gated_delta"
	q, k := c.heads(c.in(0), "q_num_heads"), c.heads(c.in(1), "kv_num_heads")
	valueHeads := "kv_num_heads"
	if n := attr(c, "v_num_heads", 0); n != 0 { // each head of q and k serves several of these
		if n < 0 || q.Dim(1) != k.Dim(1) || k.Dim(1) == 0 || n%k.Dim(1) != 0 {
			refuse("the heads of the queries %v and the keys %v must be as many, and divide the v_num_heads %d", q, k, n)
		}
		valueHeads = "v_num_heads"
		q, k = q.RepeatInterleave(n/q.Dim(1), 1), k.RepeatInterleave(n/k.Dim(1), 1)
	}
	v := c.heads(c.in(2), valueHeads)
	rows, state := []tensor{q, k, v}, c.full(q.DType(), 0, k.Dim(0), k.Dim(1), k.Dim(3), v.Dim(3))
	if c.has(3) {
		state = c.in(3)
	}
	if gated {
		rows = append(rows, c.heads(c.in(4), valueHeads).Exp())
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
	dilation := attr(c, "dilation", 1)
	kept := (weight.Dim(2) - 1) * dilation
	if c.has(3) {
		x = builder.Cat(2, c.in(3), x)
	} else {
		x = x.Pad(0, kept, 0)
	}
	y := c.in(0)
	if y.Dim(2) > 0 {
		y = c.biased(x.Conv(weight, builder.ConvGeometry{Stride: []int{1}, Dilation: []int{dilation}, Before: []int{0}, After: []int{0}, Groups: x.Dim(1)}), 2)
	}
	if c.choice("activation", "none", "silu", "swish") != "none" {
		y = y.SiLU()
	}
	return []tensor{y, x.Narrow(2, x.Dim(2)-kept, kept)}
}
