package autodiff

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// The derivative of eigenvectors and singular vectors divides by the gaps between the values. A
// loss that slices off a few vectors, as PCA does, does not depend on the gaps among the others,
// which are 0 if the matrix has a low rank. This file keeps 0/0 out of its gradient.
//
// Which vectors are used is read from the ops, and not from the numbers. Where a cotangent
// only happens to be 0, the limit of 0/0 need not be 0.

// A span is the indices from start up to end.
type span struct{ start, end int }

func (s span) union(t span) span { return span{min(s.start, t.start), max(s.end, t.end)} }

// spanReach is how many ops may lie between a slice and its factorization.
const spanReach = 8

// nonzeroSpan returns the indices along an axis outside which the cotangent dy is known to be zero.
func nonzeroSpan(dy *ir.Value, axis, reach int) span {
	whole := span{0, dy.Shape[axis]}
	if reach == 0 {
		return whole
	}
	switch n := dy.Def; dy.Op() {
	case ir.Pad:
		if fill, ok := rewrite.Uniform(n.Args[1]); ok && fill == 0 {
			return span{n.Attrs.Low[axis], whole.end - n.Attrs.High[axis]}
		}
	case ir.Add:
		return nonzeroSpan(n.Args[0], axis, reach-1).union(nonzeroSpan(n.Args[1], axis, reach-1))
	case ir.Transpose:
		return nonzeroSpan(n.Args[0], n.Attrs.Axes[axis], reach-1)
	}
	return whole
}

// usedVectors returns the columns in which any of the cotangents may be other than zero.
func usedVectors(dys ...*ir.Value) span {
	_, columns := rewrite.Sides(dys[0])
	used := span{columns, 0}
	for _, dy := range dys {
		if value, ok := rewrite.Uniform(dy); !ok || value != 0 {
			used = used.union(nonzeroSpan(dy, dy.Rank()-1, spanReach))
		}
	}
	return used
}

// divisors returns x, with ones where the indices along all the given axes lie outside s. The axes count from the end.
func (s span) divisors(b *rewrite.Builder, x *ir.Value, axes ...int) *ir.Value {
	if _, columns := rewrite.Sides(x); s == (span{0, columns}) {
		return x
	}
	result := b.Like(x, 1)
	for _, axis := range axes {
		index := b.Iota(x.Shape, x.Rank()+axis)
		inside := b.Op(ir.And, b.Op(ir.Le, b.Like(index, float64(s.start)), index), b.Op(ir.Lt, index, b.Like(index, float64(s.end))))
		result = b.Select(inside, x, result)
	}
	return result
}
