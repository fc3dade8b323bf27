package attention

import (
	"math"
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// This file turns a pattern into the operands of an ir.Attention. Their batch axes are the
// second matmul's. All that it emits are views, so a head of keys that a group of queries
// shares stays a broadcast, and is never copied for each of them.

// shape returns the sizes of the letters.
func (m matmul) shape(letters string) []int {
	all, sizes := m.scores.letters+m.perKey.letters, slices.Concat(m.scores.Shape, m.perKey.Shape)
	var shape []int
	for _, letter := range letters {
		shape = append(shape, sizes[strings.IndexRune(all, letter)])
	}
	return shape
}

func (m matmul) size(letters string) int { return ir.Type{Shape: m.shape(letters)}.Elements() }

func (p *pattern) queries() int { return p.second.size(p.second.query) }
func (p *pattern) keys() int    { return p.second.size(p.second.key) }

// matrices returns the shape of a batch of matrices.
func (p *pattern) matrices(rows, columns int) []int {
	return append(p.second.shape(p.second.batch), rows, columns)
}

// operands emits the op's operands, from the values that m has for the pattern's.
func (p *pattern) operands(b *rewrite.Builder, m rewrite.Mapping) decompose.Attention {
	arranged := func(mm matmul, f factor, rows string) *ir.Value {
		letters := mm.batch + rows + mm.width
		x := b.Spread(m[f.Value], f.letters, letters, mm.shape(letters))
		return b.Reshape(x, p.matrices(mm.size(rows), mm.size(mm.width))...)
	}
	logit, terms := p.logit(b, m)
	return decompose.Attention{
		Q:       arranged(p.first, p.first.perQuery, p.first.query),
		K:       arranged(p.first, p.first.perKey, p.first.key),
		V:       arranged(p.second, p.second.perKey, p.second.key),
		Keep:    p.keep(b, m),
		Terms:   terms,
		Regions: []*ir.Region{logit},
	}
}

// widened returns a in F32, if it is in a 16-bit float. The op's sums are not normalised,
// and would overflow in those.
func widened(b *rewrite.Builder, a decompose.Attention) decompose.Attention {
	if !a.Q.DType.IsHalf() {
		return a
	}
	var args []*ir.Value
	for _, x := range slices.Concat([]*ir.Value{a.Q, a.K, a.V, a.Keep}, a.Terms) {
		if c, ok := rewrite.Uniform(x); ok && x.DType.IsHalf() {
			x = b.Full(ir.Type{DType: ir.F32, Shape: x.Shape}, c) // which stays plainly a constant
		}
		args = append(args, b.Convert(x, x.DType.Widened()))
	}
	return decompose.AttentionOf(args, []*ir.Region{rewrite.Retype(a.Regions[0], ir.DType.Widened)})
}

// logit returns the path before the softmax as a region of scalars, and the terms that it takes.
func (p *pattern) logit(b *rewrite.Builder, m rewrite.Mapping) (r *ir.Region, terms []*ir.Value) {
	inner := b.Nested()
	x := inner.Param(ir.Type{DType: p.first.scores.DType})
	scalar := func(v *ir.Value) *ir.Value {
		if c, ok := rewrite.Uniform(v); ok {
			return inner.Const(ir.Scalar(v.DType, c))
		}
		terms = append(terms, p.term(b, m[v]))
		return inner.Param(ir.Type{DType: v.DType})
	}
	for i, s := range p.before {
		if p.passesOn(s.Node) {
			continue
		}
		args := make([]*ir.Value, len(s.Args))
		for j, arg := range s.Args {
			switch {
			case j == s.from:
				args[j] = x
			case j == 2 && i == len(p.before)-1 && p.empty == zeroEmpty: // the fill that spared empty rows a NaN
				args[j] = inner.Like(x, math.Inf(-1))
			default:
				args[j] = scalar(arg)
			}
		}
		x = inner.Copy(s.Node, args...)[0]
	}
	return inner.Return(x), terms
}

// term returns x, which has the shape of the scores somewhere on their path, with the op's
// axes. Those along which it repeats get the size 1, so that its gradient is no larger than it is.
func (p *pattern) term(b *rewrite.Builder, x *ir.Value) *ir.Value {
	shape, whole := slices.Clone(x.Shape), x
	if x.Op() == ir.Broadcast {
		for _, axis := range rewrite.OtherAxes(x.Rank(), x.Def.Attrs.Axes) {
			shape[axis] = 1
		}
		x = x.Def.Args[0]
	}
	if p.second.query == "" {
		shape = slices.Insert(shape, len(shape)-1, 1)
	}
	batch := len(shape) - 2
	x = b.Reshape(x, shape...)
	want := p.matrices(shape[batch], shape[batch+1])
	if slices.Equal(whole.Shape[:batch], want[:len(want)-2]) {
		return x
	}
	return b.Reshape(b.Stretch(x, slices.Concat(whole.Shape[:batch], shape[batch:])), want...)
}

// keep emits what the path after the softmax multiplies the weights by.
func (p *pattern) keep(b *rewrite.Builder, m rewrite.Mapping) *ir.Value {
	shape := p.matrices(p.queries(), p.keys())
	x := b.Like(p.softmax.Results[0], 1)
	for _, s := range p.after {
		args := m.Get(s.Args)
		args[s.from] = x
		x = b.Copy(s.Node, args...)[0]
	}
	return b.Reshape(x, shape...)
}

// keepsAny emits, for each query, whether the masks after the softmax leave it any weight.
// Heads that share those share the work, and so no mask has to be stored for them.
func (p *pattern) keepsAny(b *rewrite.Builder, m rewrite.Mapping) *ir.Value {
	scores := p.matrices(p.queries(), p.keys())
	kept := b.Full(ir.Type{DType: ir.Bool, Shape: rewrite.Ones(len(scores))}, 1)
	for _, s := range p.after {
		if !s.masksWeights() {
			continue
		}
		mask := p.term(b, m[s.Args[0]])
		if s.from == 2 {
			mask = b.Op(ir.Not, mask)
		}
		shape := slices.Clone(kept.Shape)
		for axis, size := range mask.Shape {
			shape[axis] = max(shape[axis], size)
		}
		kept = b.Op(ir.And, b.Stretch(kept, shape), b.Stretch(mask, shape))
	}
	keys := len(scores) - 1
	most := b.Reduce(ir.Amax, b.Convert(kept, ir.I32), keys)
	return b.Stretch(b.Op(ir.Ne, most, b.Like(most, 0)), scores[:keys])
}

// asWritten gives y, which is [batch..., queries, out], the axes of the pattern's result.
func (p *pattern) asWritten(b *rewrite.Builder, y *ir.Value) *ir.Value {
	letters, result := p.second.batch+p.second.query+p.second.width, p.second.perQuery
	return b.Spread(b.Reshape(y, p.second.shape(letters)...), letters, result.letters, result.Shape)
}
