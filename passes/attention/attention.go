// Package attention recognises attention, however a model spells it out, and chooses how
// it is to be computed. It is the one route for package nn, for ONNX files and for users'
// own layers, so the checks, the pad pass and the exporters see only ordinary ops.
//
// Long attention becomes an [ir.Attention], which the flash pass computes by blocks:
//
//	%s = dot %q, %k                        %sum, %total, %peak = attention %q, %k, %v, %keep, %mask (%s, %m) {
//	%z = select %mask, (mul %s, c), -inf     return (select %m, (mul %s, c), -inf)
//	%p = softmax %z                    →   }
//	%w = mul %p, %keep                     %y = div %sum, %total
//	%y = dot %w, %v
//
// Short attention keeps its weights for the backward pass, which is faster than computing them
// again, and takes about as much memory as its other activations. It stays as it was
// written, unless a fixed mask hides enough of it to be worth cutting out.
//
// match.go finds the pattern, operands.go puts it in the op's form, and short.go does the cutting.
//
// This package is gradc's own, and may change in any release.
package attention

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/attention/block"
	"github.com/gradc/gradc/passes/decompose"
	"github.com/gradc/gradc/passes/prune"
)

// short is the longest sequence for which all the weights are kept. With 8 heads of 64 on
// AVX2, a training step of attention by blocks takes 25% longer at this length, and 5% at 2,048.
const short = 512

// Run rewrites f. It leaves attention whole if its scores or weights have another
// use, for which they would have to be computed in full anyway.
func Run(f *ir.Func) {
	if f.Body.Has(ir.Softmax) {
		f.Body = region(f.Body)
	}
}

func region(body *ir.Region) *ir.Region {
	live, masks := prune.Kept(body), maskCache{}
	return rewrite.Match(body, func(r *ir.Region, b *rewrite.Builder, m rewrite.Mapping) rewrite.Pattern {
		finder := newMatcher(r, live)
		return func(n *ir.Node) *ir.Value {
			p := finder.match(n)
			if p == nil {
				return nil
			}
			before := len(b.Region.Nodes)
			b.Origin = p.softmax.Origin
			b.Origin.Autocast = p.second.autocast
			y := p.emit(b, m, masks)
			if y == nil {
				b.Region.Nodes = b.Region.Nodes[:before]
				return nil
			}
			return p.asWritten(b, b.Convert(y, n.Results[0].DType))
		}
	})
}

// emit returns the attention's result, as [batch..., queries, out], or nil if it is best left as it is.
func (p *pattern) emit(b *rewrite.Builder, m rewrite.Mapping, masks maskCache) *ir.Value {
	a := widened(b, p.operands(b, m))
	isMasked := slices.ContainsFunc(p.after, step.masksWeights)
	if !p.needsLoop(a) {
		if p.empty != keepNaN || isMasked {
			return nil
		}
		return masks.inFixedBlocks(b, a)
	}
	results := b.EmitNode(ir.Attention, ir.Attrs{}, a.Regions, append([]*ir.Value{a.Q, a.K, a.V, a.Keep}, a.Terms...)...)
	sum, total := results[0], results[1]
	perRow := func(v *ir.Value) *ir.Value { return b.Unreduce(v, sum.Shape, sum.Rank()-1) }
	y := b.Div(sum, perRow(total))
	switch p.empty {
	case zeroEmpty:
		return b.Select(perRow(b.Op(ir.Ne, total, b.Like(total, 0))), y, b.Like(y, 0))
	case fillNaN:
		filled := b.Like(y, 0)
		if rows := y.Rank() - 2; !isAll(p.fill, 0) {
			fill := b.Broadcast(b.Convert(b.Reshape(m[p.fill]), y.DType), y.Shape, nil)
			filled = b.Mul(fill, b.Unreduce(b.Sum(a.V, rows), y.Shape, rows))
		}
		return b.Select(perRow(b.Op(ir.Lt, b.Like(total, 0), total)), y, filled)
	}
	if isMasked {
		return b.Select(perRow(p.keepsAny(b, m)), y, b.Like(y, 0))
	}
	return y
}

// needsLoop reports whether the attention is better computed by the flash pass.
func (p *pattern) needsLoop(a decompose.Attention) bool {
	queries, keys := p.queries(), p.keys()
	switch {
	case keys <= block.MinSide:
		return false // the scores are then about as large as the queries
	case wasWritten(a.K) || wasWritten(a.V):
		return true // a cache is then neither copied nor read beyond its filled part
	case queries > block.MinSide && queries*keys > short*short:
		return true
	}
	// The scores are few, or about as large as the keys. Blocks pay only if some may be skipped.
	return keys > short && block.LevelOf(a.Regions[0]) != nil
}

// wasWritten reports whether v is a tensor in which some rows have just been replaced.
func wasWritten(v *ir.Value) bool {
	for v.Op().Is(ir.View|ir.Marker) || v.Op() == ir.Convert {
		v = v.Def.Args[0]
	}
	return v.Op() == ir.ScatterSet
}
