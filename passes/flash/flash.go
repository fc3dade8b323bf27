// Package flash computes attention and its gradient by blocks of scores, as FlashAttention
// does, so that memory is linear in the length. It emits one loop of ordinary matmuls and
// reductions for each op, whatever the length:
//
//	for each block (i, j) that the mask does not hide:
//	    forward:   logits = region(q[i]·k[j])
//	               peak'  = max(peak[i], the greatest logit)            the online softmax
//	               e      = exp(logits - peak')
//	               sum[i] = sum[i] * exp(peak[i] - peak') + e·v[j]      and total[i] likewise
//
//	    backward:  e = exp(region(q[i]·k[j]) - peak[i])
//	               dq[i], dk[j], dv[j] += this block's share
//
// Which blocks are hidden is computed from the mask itself (walk.go), so a causal mask, a window,
// a run-time length and any other pattern are skipped alike. A hidden block's keys and values
// are not read, so a NaN there does not reach the result.
//
// This package is gradc's own, and may change in any release.
package flash

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/attention/block"
	"github.com/gradc/gradc/passes/decompose"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/target"
)

// Run replaces f's Attention and AttentionGrad nodes by loops.
func Run(f *ir.Func, t target.Target) {
	if decompose.HasAttention(f.Body) {
		f.Body = lower(f, t)
	}
}

// A lowering rewrites one function.
type lowering struct {
	wantedSide int // of a block

	// fromState has the states that the function assigns, and what views and elementwise ops make
	// of them. A cache may be far longer than its filled part, so that work is done by blocks too.
	fromState map[*ir.Value]bool
}

func lower(f *ir.Func, t target.Target) *ir.Region {
	l := lowering{wantedSide: t.AttentionSide, fromState: map[*ir.Value]bool{}}
	b := rewrite.New(rewrite.Types(f.Body.Params)...)
	for i, param := range f.Params {
		assigns := func(result ir.Port) bool { return result.Var == param.Var }
		l.fromState[b.Region.Params[i]] = param.Var != nil && param.Var.Kind == ir.State && slices.ContainsFunc(f.Results, assigns)
	}
	b.Rule = l.rule
	return prune.Region(b.Return(b.Inline(f.Body, b.Region.Params...)...))
}

func (l lowering) rule(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	switch {
	case n.Op == ir.Attention:
		return l.forward(b, n)
	case n.Op == ir.AttentionGrad:
		return l.backward(b, n)
	case n.Op == ir.Random:
		return decompose.Step(b, n) // a hash of each element's place, of which a block can be computed alone
	case n.Op.Is(ir.View|ir.Elementwise) && slices.ContainsFunc(n.Args, l.isFromState):
		l.fromState[n.Results[0]] = true
	}
	return nil
}

func (l lowering) isFromState(v *ir.Value) bool { return l.fromState[v] }

func (l lowering) forward(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	a := decompose.AttentionOf(n.Args, n.Regions)
	first := []*ir.Value{b.Like(n.Results[0], 0), b.Like(n.Results[1], 0), decompose.Lowest(b, n.Results[2].Type)}
	return l.walk(b, a, first, func(at place, carries []*ir.Value) []*ir.Value {
		b := at.Builder
		boxes := at.resultBoxes(carries)
		oldSum := block.Load(b, carries[0], boxes[0])
		oldTotal := block.Load(b, carries[1], boxes[1])
		oldPeak := block.Load(b, carries[2], boxes[2])

		sum, total, peak := l.read(at, a).Forward(b, oldPeak)
		decay := b.Op(ir.Exp, b.Sub(oldPeak, peak))
		sum = b.Add(sum, b.Mul(oldSum, b.Unreduce(decay, sum.Shape, sum.Rank()-1)))
		total = b.Add(total, b.Mul(oldTotal, decay))

		next := []*ir.Value{sum, total, peak}
		for i, v := range next {
			next[i] = block.Store(b, ir.ScatterSet, carries[i], boxes[i], v)
		}
		return next
	})
}

// backward carries a gradient for every operand. Pruning drops those that nothing needs.
func (l lowering) backward(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	given := n.Args[:ir.GradOperands]
	a := decompose.AttentionOf(n.Args[ir.GradOperands:], n.Regions)
	var zeros []*ir.Value
	for _, v := range n.Results {
		zeros = append(zeros, b.Like(v, 0))
	}
	return l.walk(b, a, zeros, func(at place, carries []*ir.Value) []*ir.Value {
		var rows []*ir.Value
		for i, box := range at.resultBoxes(given) {
			rows = append(rows, at.Read(given[i], box, l.isFromState))
		}
		shares := l.read(at, a).Backward(at.Builder, rows[0], rows[1], rows[2])
		next := slices.Clone(carries)
		for i, box := range at.operandBoxes(carries) {
			if next[i].DType.IsFloat() {
				next[i] = block.Store(at.Builder, ir.ScatterAdd, carries[i], box, shares[i])
			}
		}
		return next
	})
}

// read emits one block of each of a's operands.
func (l lowering) read(at place, a decompose.Attention) decompose.Attention {
	args := slices.Concat([]*ir.Value{a.Q, a.K, a.V, a.Keep}, a.Terms)
	for i, box := range at.operandBoxes(args) {
		// Queries, keys and values are each read by many blocks, and the rest by one.
		if i < 3 {
			args[i] = at.Read(args[i], box, l.isFromState)
		} else {
			args[i] = at.Read(args[i], box, block.Always)
		}
	}
	if a.Q.Shape[a.Q.Rank()-2] == 1 {
		args[1] = withViewsFirst(at.Builder, args[1])
		args[2] = withViewsFirst(at.Builder, args[2])
	}
	part := decompose.AttentionOf(args, a.Regions)
	part.Counted = at.counted(part.Scores())
	return part
}

// operandBoxes returns the block's part of each operand of an Attention, or of values of their shapes.
func (at place) operandBoxes(args []*ir.Value) []block.Box {
	queries, keys, whole := at.queries.Span, at.keys.Span, block.Span{}
	boxes := []block.Box{block.BoxOf(args[0], queries, whole), block.BoxOf(args[1], keys, whole), block.BoxOf(args[2], keys, whole)}
	for _, x := range args[len(boxes):] {
		boxes = append(boxes, block.BoxOf(x, queries, keys))
	}
	return boxes
}

// resultBoxes is like operandBoxes, for the results.
func (at place) resultBoxes(results []*ir.Value) []block.Box {
	queries := at.queries.Span
	return []block.Box{block.BoxOf(results[0], queries, block.Span{}), block.BoxOf(results[1], queries), block.BoxOf(results[2], queries)}
}
