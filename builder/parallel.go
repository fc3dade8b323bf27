package builder

import (
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/runtime/host"
)

// MeanOverRanks makes a step data-parallel: it returns the gradients of params, averaged
// over the ranks of a job (see package mpi). weight is what this rank's loss is
// the mean of: its number of examples, as a Go number or a scalar tensor. A rank
// whose batch has a varying size of 0 counts for nothing.
//
// The float states that the function has assigned so far, such as a batch norm's
// running statistics, are averaged too, unless [Variable.Carry] assigned them.
// Outside a job there is one rank, and nothing changes.
func (g *Grads) MeanOverRanks(params []*Variable, weight Operand) *Grads {
	if g == nil || g.given != nil && len(g.given) == 0 {
		return g
	}
	averaged := new(Grads)
	pass := op("MeanOverRanks", func(b *build) Tensor {
		share := b.share(weight)
		var states, reached []*Variable
		var ts []Tensor
		for _, v := range b.frame.assigned {
			if v.decl.Kind == ir.State && v.DType().IsFloat() && !v.carried {
				states, ts = append(states, v), append(ts, v.Tensor)
			}
		}
		// The backward pass tends to reach the last parameters first.
		firstPlace := make(map[*Variable]int, len(params))
		for i, v := range slices.Backward(params) {
			firstPlace[v] = i
		}
		for i, v := range slices.Backward(params) {
			if firstPlace[v] < i {
				continue
			}
			if grad, ok := g.Lookup(v); ok {
				reached, ts = append(reached, v), append(ts, grad)
			}
		}
		means := b.average(share, ts...)
		for i, v := range states {
			v.Assign(means[i])
		}
		averaged = NewGrads(reached, means[len(states):])
		return share.Tensor
	}, g.pass, weight)
	if !pass.Valid() {
		return &Grads{pass: pass}
	}
	return averaged
}

// MeanOverRanks returns the mean of t over the ranks of a job, weighted as in
// [Grads.MeanOverRanks]. It is for losses and metrics to report: no gradient passes.
func (t Tensor) MeanOverRanks(weight Operand) Tensor {
	return op("MeanOverRanks", func(b *build) Tensor {
		if !t.DType().IsFloat() || t.val.Bound != nil {
			b.failf("takes floats of a fixed shape, not %v", t)
		}
		return b.average(b.share(weight), t)[0]
	}, t, weight)
}

// A share is a rank's part of all the ranks' weight.
type share struct {
	Tensor
	// empty is whether the function is being built for no examples. A mean of those
	// is NaN, so what it computes from them must go unused.
	empty bool
}

// hasNoExamples tells an empty batch from another empty axis, such as a graph's edges,
// by the rank's weight: that is 0, or comes from no varying input that has elements.
func (f *Func) hasNoExamples(weight Tensor) bool {
	isEmpty := func(x Tensor) bool { return x.val.Elements() == 0 }
	inputs := slices.DeleteFunc(slices.Clone(f.inputs), func(x Tensor) bool { return len(f.body.ports[x.val].Varying) == 0 })
	if !slices.ContainsFunc(inputs, isEmpty) {
		return false
	}
	v := weight.val
	for v.Op().Is(ir.Marker) || v.Op() == ir.Convert {
		v = v.Def.Args[0]
	}
	if v.Op() == ir.Const && v.Def.Attrs.Data.At(0) == 0 {
		return true
	}
	depends := new(flow.Graph).Depends(weight.val)
	counted := slices.DeleteFunc(slices.Clone(inputs), func(x Tensor) bool { return !depends[x.val] })
	if len(counted) == 0 {
		counted = inputs
	}
	return len(slices.DeleteFunc(counted, isEmpty)) == 0
}

// share returns this rank's part of all the ranks' weight. Scaling by it before the
// sum, and not after, keeps finite values finite.
func (b *build) share(weight Operand) share {
	if !b.frame.isBody() {
		b.misusef("every rank must reach it once in each call, so it belongs in a function's own body, not in %s", b.frame.what)
	}
	var own Tensor
	if v, ok := weight.(Value); ok {
		own = TensorOf(v).Detach().To(ir.F64)
	} else {
		own = b.scalar(ir.F64, weight)
	}
	if own.Rank() != 0 {
		b.failf("the weight must be a scalar, not %v", own)
	}
	empty := b.fn.hasNoExamples(own)
	if empty {
		own = b.scalar(ir.F64, 0)
	}
	own = b.check(own, own.Ge(0).And(own.IsFinite()), diag.CheckFailed, "%s: the weight must be finite, and not negative", b.call)
	total := b.waitForHost(b.startHost(ir.Attrs{Name: host.AllReduce}, own))
	total = b.check(total, total.Gt(0), diag.CheckFailed, "%s: no rank has any examples", b.call)
	return share{own.Div(total), empty}
}

// average sums each of ts, times share, over the ranks. All buckets start before the
// first is waited for, so that the schedule can start each as soon as it is full.
func (b *build) average(share share, ts ...Tensor) []Tensor {
	given := ts
	ts = make([]Tensor, len(given))
	for i, t := range given {
		ts[i] = t.To(t.DType().Widened()) // MPI has no sum of 16-bit floats
	}
	buckets := bucketsOf(ts)
	started := make([][]Tensor, len(buckets))
	for i, bucket := range buckets {
		var parts []Tensor
		for _, at := range bucket {
			t := ts[at]
			if share.empty {
				t = t.FullLike(0)
			}
			parts = append(parts, b.reshape(t.Detach().Mul(share.To(t.DType())), []int{t.val.Elements()}))
		}
		started[i] = b.startHost(ir.Attrs{Name: host.AllReduce}, Cat(0, parts...))
	}
	means := make([]Tensor, len(ts))
	for i, bucket := range buckets {
		sums, offset := b.waitForHost(started[i]), 0
		for _, at := range bucket {
			t := ts[at].val
			means[at] = b.reshape(sums.Narrow(0, offset, t.Elements()), t.Shape).To(given[at].DType())
			offset += t.Elements()
		}
	}
	return means
}

// A bucket is full at a quarter of all the bytes, within these limits. Smaller ones
// would cost mostly latency, and larger ones would start late.
const (
	leastBucket = 256 << 10
	mostBucket  = 32 << 20
)

// bucketsOf divides the indices of ts, in order, into buckets of one element type each.
func bucketsOf(ts []Tensor) (buckets [][]int) {
	total := 0
	for _, t := range ts {
		total += t.val.Bytes()
	}
	full := min(max(total/4, leastBucket), mostBucket)
	open, room := map[ir.DType]int{}, map[ir.DType]int{}
	for i, t := range ts {
		if room[t.DType()] <= 0 {
			open[t.DType()], room[t.DType()], buckets = len(buckets), full, append(buckets, nil)
		}
		buckets[open[t.DType()]] = append(buckets[open[t.DType()]], i)
		room[t.DType()] -= t.val.Bytes()
	}
	return buckets
}

// startHost begins a host call on t, after those that the frame has made so far.
func (b *build) startHost(call ir.Attrs, t Tensor) (copies []Tensor) {
	fr := b.frame
	if !fr.token.Valid() {
		fr.token = b.scalar(ir.Bool, true)
	}
	started := b.emitNode(ir.HostStart, call, nil, fr.token, t)
	fr.token = started[0]
	return started[1:]
}

// waitForHost ends a host call, and returns what it made of its operand.
func (b *build) waitForHost(copies []Tensor) Tensor {
	done := b.emitNode(ir.HostWait, *copies[0].val.Def.Attrs, nil, b.frame.token, copies[0])
	b.frame.token = done[0]
	return done[1]
}
