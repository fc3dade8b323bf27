package importer

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

// These are onnxruntime's attention ops. Their specification leaves much open, and there they do as its CPU kernels do.
var fusedAttentionOps = map[string]op{
	"Attention":           many(projectedAttention),
	"QAttention":          many(quantizedAttention).keeping(3, 4),
	"MultiHeadAttention":  many(multiHeadAttention),
	"GroupQueryAttention": many(groupQueryAttention).fixing(6).keeping(7, 8),
	"RotaryEmbedding":     one(rotaryByPosition).keeping(2, 3),
}

// scores applies the attribute scale, in which 0 stands for the default.
func (c *call) scores(q, k tensor) tensor {
	scale := attr(c, "scale", 0.0)
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(q.Dim(3)))
	}
	return functional.Scores(q, k, scale)
}

// attend is attention over heads [batch, heads, time, size], of whose keys the first are past.
// mask and bias are numbers of inputs. It returns [batch, time, heads·size].
func (c *call) attend(q, k, v tensor, past, mask, bias int) tensor {
	scores := c.plus(c.scores(q, k), bias)
	if penalty := attr(c, "mask_filter_value", -10000.0); c.has(mask) {
		seen := c.seenKeys(c.in(mask), q.Dim(0), k.Dim(2))
		scores = scores.Add(builder.Where(seen, c.full(scores.DType(), 0), penalty).Expand(scores.Shape()...))
	}
	a := functional.NewAttention(scores)
	if c.flag("unidirectional") && q.Dim(2) > 1 {
		if fresh := k.Dim(2) - past; fresh != q.Dim(2) { // onnxruntime then shows its last query every key
			refuse("unidirectional is supported only with a new key for each query, not with %d for %d", fresh, q.Dim(2))
		}
		a.Causal(past)
	}
	return joinHeads(a.Attend(v, functional.Identity), 3)
}

// seenKeys returns a mask as bools that broadcast to the scores. A vector has the end of each
// sequence, and then perhaps the start of each.
func (c *call) seenKeys(mask tensor, batch, keys int) tensor {
	key := c.places(mask.DType(), keys, 3, 4)
	bound := func(i int) tensor { return along(mask.Narrow(0, i*batch, batch), 0, 4) }
	switch {
	case mask.Rank() == 1 && mask.Dim(0) == batch:
		return key.Lt(bound(0))
	case mask.Rank() == 1 && mask.Dim(0) == 2*batch:
		return key.Lt(bound(0)).And(key.Ge(bound(1)))
	case mask.Rank() == 2:
		return mask.Gt(0).Unsqueeze(1, 2)
	case mask.Rank() == 3:
		return mask.Gt(0).Unsqueeze(1)
	}
	panic(refusalf("the mask %v is not supported for a batch of %d", mask, batch))
}

func projectedAttention(c *call) []tensor {
	const bias, mask, past, scoreBias = 2, 3, 4, 5
	c.without(6, "past_sequence_length")
	return c.selfAttention(c.plus(c.in(0).MatMul(c.in(1)), bias), mask, past, scoreBias)
}

func quantizedAttention(c *call) []tensor {
	const bias, mask, past = 2, 5, 8
	projected := c.scaledMatMul(c.quantized(0, 3, 6, perTensor), c.quantized(1, 4, 7, perColumn))
	return c.selfAttention(c.plus(projected, bias), mask, past, absent)
}

// selfAttention takes queries, keys and values side by side. The rest are numbers of inputs, of
// which past stacks the keys and the values.
func (c *call) selfAttention(projected tensor, mask, past, scoreBias int) []tensor {
	requireDefault(c, "do_rotary", 0)
	requireDefault(c, "past_present_share_buffer", 0)
	c.ignore("rotary_embedding_dim") // it matters only with do_rotary
	parts := projected.SplitSizes(2, c.each("qkv_hidden_sizes", 3, ranked(projected, 3).Dim(2)/3)...)
	q, k, v := c.heads(parts[0], "num_heads"), c.heads(parts[1], "num_heads"), c.heads(parts[2], "num_heads")
	if c.has(past) {
		k = builder.Cat(2, c.in(past).Index(0, 0), k)
		v = builder.Cat(2, c.in(past).Index(0, 1), v)
	}
	results := []tensor{c.attend(q, k, v, k.Dim(2)-q.Dim(2), mask, scoreBias)}
	if c.wants(1) {
		results = append(results, builder.Stack(0, k, v))
	}
	return results
}

func multiHeadAttention(c *call) []tensor {
	const bias, mask, scoreBias, pastKeys, pastValues = 3, 4, 5, 6, 7
	c.without(8, "past_sequence_length")
	c.without(9, "cache_indirection")

	// A packed tensor is [batch, time, heads, 2 or 3, size].
	part := func(packed tensor, i int) tensor { return packed.Index(3, i).Flatten(2) }
	var qkv []tensor
	switch q := c.in(0); {
	case q.Rank() == 5:
		qkv = []tensor{part(q, 0), part(q, 1), part(q, 2)}
	case c.in(1).Rank() == 5:
		qkv = []tensor{q, part(c.in(1), 0), part(c.in(1), 1)}
	default:
		qkv = []tensor{q, c.in(1), c.in(2)}
	}
	start := 0
	for i, x := range qkv {
		if c.has(bias) && x.Rank() == 3 { // keys and values that come in heads already have theirs
			x = x.Add(c.in(bias).Narrow(0, start, x.Dim(2)))
			start += x.Dim(2)
		}
		qkv[i] = c.heads(x, "num_heads")
	}
	q, k, v := qkv[0], qkv[1], qkv[2]
	past := 0
	if c.has(pastKeys) || c.has(pastValues) {
		past = c.in(pastKeys).Dim(2)
		k = builder.Cat(2, c.in(pastKeys), k)
		v = builder.Cat(2, c.in(pastValues), v)
	}
	return []tensor{c.attend(q, k, v, past, mask, scoreBias), k, v}
}

// groupQueryAttention writes the new keys and values into a cache, in which each sequence has a length of its own.
func groupQueryAttention(c *call) []tensor {
	const pastKeys, pastValues, lastKeys, total, cosines, positions, scoreBias, sinks = 3, 4, 5, 6, 7, 9, 10, 11
	for i, name := range []string{"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"} {
		c.without(sinks+1+i, name)
	}
	requireDefault(c, "causal", 1)
	requireDefault(c, "qk_output", 0)
	requireDefault(c, "sliding_window_cache", 0)
	requireDefault(c, "k_quant_type", "NONE")
	requireDefault(c, "v_quant_type", "NONE")

	q, k, v := c.groupedHeads()
	queries, keys := q.Dim(2), c.int(total)
	last := along(c.in(lastKeys).To(ir.I64), 0, 4).Expect(c.node.kind, builder.Within("seqlens_k", 0, float64(keys-1)))
	start := last.Add(1 - queries)
	if queries == keys { // a first prompt, which may be padded at its end
		start = start.FullLike(0)
	}
	place := start.Add(c.places(ir.I64, queries, 2, 4))

	if interleaved := c.flag("rotary_interleaved"); c.flag("do_rotary") {
		position := place.Reshape(-1, queries)
		if c.has(positions) {
			if position = c.in(positions); queries == keys { // a first prompt counts on from the first
				position = position.Flatten().Narrow(0, 0, 1).Add(place.Reshape(-1, queries))
			}
		}
		q, k = c.rotateAt(q, position, cosines, interleaved), c.rotateAt(k, position, cosines, interleaved)
	} else {
		c.read[cosines], c.read[cosines+1], c.read[positions] = true, true, true // nothing else uses them
	}

	if c.has(pastKeys) {
		keys = max(keys, c.in(pastKeys).Dim(2))
	}
	cached := func(i int, fresh tensor) tensor {
		cache := c.full(fresh.DType(), 0, fresh.Dim(0), fresh.Dim(1), keys, fresh.Dim(3))
		if c.has(i) {
			cache = builder.Where(c.places(ir.I64, keys, 2, 4).Lt(start), c.in(i).Pad(0, 0, 0, 0, keys-c.in(i).Dim(2)), cache)
		}
		return cache.Scatter(2, place.Expand(fresh.Shape()...), fresh)
	}
	k, v = cached(pastKeys, k), cached(pastValues, v)

	scores := c.softcap(c.scores(q, k))
	if c.has(scoreBias) {
		scores = scores.Add(c.in(scoreBias).Pad(0, 0, keys-c.in(scoreBias).Dim(-1)))
	}
	a := functional.NewAttention(scores)
	key, newest := c.places(ir.I64, keys, 3, 4), place.Minimum(last)
	a.Limit(key.Le(newest))
	if window := attr(c, "local_window_size", -1); window > 0 {
		a.Limit(newest.Sub(key).Lt(window))
	} else {
		requireDefault(c, "local_window_size", -1)
	}
	y := a.Attend(v, functional.Identity)

	// A sink is one more logit, of a key that has no value. smooth_softmax is a sink of 0.
	if smooth := attr(c, "smooth_softmax", 0) == 1; smooth || c.has(sinks) {
		odds := a.Logits().LogSumExp(-1).Unsqueeze(-1)
		if c.has(sinks) {
			odds = odds.Sub(along(c.in(sinks), 1, 4))
		}
		y = y.Mul(odds.Sigmoid())
	}
	return []tensor{joinHeads(y, 3), k, v}
}

// groupedHeads returns the first three inputs in heads. The first may hold all three.
func (c *call) groupedHeads() (q, k, v tensor) {
	heads, shared := required[int](c, "num_heads"), required[int](c, "kv_num_heads")
	if heads < 1 || shared < 1 || heads%shared != 0 {
		refuse("the kv_num_heads %d must divide the num_heads %d", shared, heads)
	}
	if x := ranked(c.in(0), 3); !c.has(1) {
		parts := x.Unflatten(2, heads+2*shared, -1).Transpose(1, 2).SplitSizes(1, heads, shared, shared)
		return parts[0], parts[1], parts[2]
	}
	return c.heads(c.in(0), "num_heads"), c.heads(c.in(1), "kv_num_heads"), c.heads(c.in(2), "kv_num_heads")
}

// rotateAt turns the heads x by the rows at position [batch, time] of two tables: the cosines
// that are the i-th input, and the sines that are the next.
func (c *call) rotateAt(x, position tensor, i int, interleaved bool) tensor {
	rows := func(table tensor) tensor { return ranked(table, 2).IndexSelect(0, ranked(position, 2)).Unsqueeze(1) }
	return rotateFirst(x, 2*c.in(i).Dim(1), rows(c.in(i)), rows(c.in(i+1)), interleaved)
}

func rotaryByPosition(c *call) tensor {
	const cosines = 2
	requireDefault(c, "scale", 1.0)
	requireDefault(c, "is_packed_batching", 0)
	x, position, heads := ranked(c.in(0), 3, 4), c.in(1), attr(c, "num_heads", 0)
	turned := attr(c, "rotary_embedding_dim", 0)
	switch {
	case x.Rank() == 4:
	case turned > 0:
		x = x.Unflatten(2, heads, -1).Transpose(1, 2)
	default:
		x = x.Unflatten(2, -1, 2*c.in(cosines).Dim(1)).Transpose(1, 2)
	}
	if turned == 0 {
		turned = x.Dim(3)
	}
	for _, i := range []int{cosines, cosines + 1} {
		c = c.with(i, c.in(i).Narrow(1, 0, turned/2))
	}
	if position.Rank() < 2 { // that of the first token
		position = position.Reshape().Add(c.places(position.DType(), x.Dim(2), 1, 2))
	}
	return joinHeads(c.rotateAt(x, position, cosines, c.flag("interleaved")), c.in(0).Rank())
}
