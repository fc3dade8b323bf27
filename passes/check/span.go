package check

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file bounds the elements of a value, by interval arithmetic from the ops that
// have a range of their own. Inputs and variables are unbounded. The ends are rounded
// as the element type rounds, so an epsilon counts only if it survives.
//
// The checks want the ends that a working model does reach. So an exponential, a
// sigmoid and a softmax are taken to stay above 0, and the few idioms whose range
// is narrower than their operands' suggest, such as a cosine, are recognised.

// A span is the closed range in which a tensor's elements lie, rounded as its
// element type rounds.
type span struct {
	lo, hi float64
	from   *ir.Node // the op that gave it an end; nil for a constant
}

var (
	inf       = math.Inf(1)
	unbounded = span{lo: -inf, hi: inf}
)

// tiny is the least that an exponential is taken to be. It underflows only far
// beyond where a model works, unlike a sigmoid, which is exactly 1 from 17 on.
const tiny = 1e-18

// ranges holds the ops whose results lie in a range of their own.
var ranges = map[ir.Op]span{
	ir.Sigmoid: {lo: tiny, hi: 1}, ir.Softmax: {lo: tiny, hi: 1}, ir.Random: {lo: 0, hi: 1},
	ir.Sin: {lo: -1, hi: 1}, ir.Cos: {lo: -1, hi: 1}, ir.Sign: {lo: -1, hi: 1}, ir.Cosh: {lo: 1, hi: inf},
	ir.Erfc: {lo: tiny, hi: 2}, ir.LogNdtr: {lo: -inf, hi: -tiny},
	ir.LogSoftmax: {lo: -inf, hi: 0}, ir.LogSigmoid: {lo: -inf, hi: -tiny},
}

// rising holds the ops that never fall as their operand grows.
var rising = map[ir.Op]func(float64) float64{
	ir.Tanh: math.Tanh, ir.Erf: math.Erf, ir.Floor: math.Floor, ir.Round: math.RoundToEven, ir.Expm1: math.Expm1,
	ir.Sinh:  math.Sinh,
	ir.Asinh: math.Asinh,
	ir.ReLU:  func(x float64) float64 { return max(x, 0) },
	ir.Exp:   func(x float64) float64 { return max(math.Exp(x), tiny) },
	ir.Sqrt:  func(x float64) float64 { return math.Sqrt(max(x, 0)) },
	ir.Log:   func(x float64) float64 { return math.Log(max(x, 0)) },
	ir.Log1p: func(x float64) float64 { return math.Log1p(max(x, -1)) },
}

// span returns the range of v's elements.
func (f *function) span(v *ir.Value) span {
	return f.spans.get(f.source(v), func(v *ir.Value) span {
		s := f.findSpan(v)
		if s.lo > 0 && s.hi > tiny {
			s.lo = max(s.lo, tiny) // a product of such leasts would round to 0
		}
		switch {
		case math.IsNaN(s.lo) || math.IsNaN(s.hi):
			return unbounded
		case v.DType.IsFloat():
			s.lo, s.hi = dtype.Round(v.DType, s.lo), dtype.Round(v.DType, s.hi)
		}
		return s
	})
}

func (f *function) findSpan(v *ir.Value) span {
	n := v.Def
	switch {
	case v.DType == ir.Bool && v.Op() != ir.Const:
		return span{0, 1, n}
	case n == nil:
		return unbounded
	case n.Op == ir.Const:
		s := span{lo: inf, hi: -inf}
		for i := range v.Elements() {
			s.lo, s.hi = min(s.lo, n.Attrs.Data.At(i)), max(s.hi, n.Attrs.Data.At(i))
		}
		return s
	case n.Op == ir.Select:
		return f.branch(n, 1).union(f.branch(n, 2))
	case copied(n) != nil:
		parts := copiedParts(n)
		s := f.span(parts[0])
		for _, x := range parts[1:] {
			s = s.union(f.span(x))
		}
		return s
	case !v.DType.IsFloat():
		return unbounded
	}
	if s, ok := ranges[n.Op]; ok {
		return span{s.lo, s.hi, n}
	}
	if len(n.Args) == 0 {
		return unbounded
	}
	if isOneCosine(n) {
		return span{-1, 1, n}
	}
	x := f.span(n.Args[0])
	if rise, ok := rising[n.Op]; ok {
		return x.narrowed(n, rise(x.lo), rise(x.hi))
	}
	switch n.Op {
	case ir.Convert, ir.Mean, ir.Amax, ir.Amin:
		return x
	case ir.Sum:
		count := float64(rewrite.Count(n.Args[0].Shape, n.Attrs.Axes))
		return x.corners(span{lo: count, hi: count}, product)
	case ir.ScatterAdd:
		if added := f.span(n.Args[2]); added.lo >= 0 {
			return span{x.lo, inf, cmp.Or(x.from, added.from)}
		}
	case ir.ScatterMax, ir.ScatterMin:
		update := f.span(n.Args[2])
		return span{min(x.lo, update.lo), max(x.hi, update.hi), cmp.Or(x.from, update.from)}
	case ir.Neg:
		return span{-x.hi, -x.lo, x.from}
	case ir.Abs:
		return x.abs(n)
	case ir.Standardize:
		if v.Index == 2 {
			return span{0, inf, n}
		}
	case ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Max, ir.Min, ir.Pow:
		return f.combine(n, x, f.span(n.Args[1]))
	}
	return unbounded
}

func (f *function) combine(n *ir.Node, x, y span) span {
	switch {
	case n.Op == ir.Mul && n.Args[0] == n.Args[1], n.Op == ir.Pow && y.lo == y.hi && y.lo > 0 && math.Mod(y.lo, 2) == 0:
		x = x.abs(n)
		if n.Op == ir.Mul {
			return x.corners(x, product)
		}
		return x.corners(y, math.Pow)
	case n.Op == ir.Pow && x.lo >= 0:
		return x.corners(y, math.Pow)
	case n.Op == ir.Mul:
		return x.corners(y, product)
	case n.Op == ir.Div && f.isShare(n):
		return span{tiny, 1, n}
	case n.Op == ir.Pow, n.Op == ir.Div && y.lo <= 0 && y.hi >= 0:
		return unbounded
	case n.Op == ir.Div: // by something that is merely not known to be small, a quotient does not reach 0
		return x.corners(span{max(y.lo, -1/tiny), min(y.hi, 1/tiny), y.from}, arithmetic[ir.Div])
	case n.Op == ir.Add:
		return span{x.lo + y.lo, x.hi + y.hi, cmp.Or(x.from, y.from)}
	case n.Op == ir.Sub:
		return span{x.lo - y.hi, x.hi - y.lo, cmp.Or(x.from, y.from)}
	}
	s := x.corners(y, arithmetic[n.Op])
	return span{s.lo, s.hi, n}
}

// product is x*y, where an infinity stands for a number that is merely large.
func product(x, y float64) float64 {
	if x == 0 || y == 0 {
		return 0
	}
	return x * y
}

// corners returns the range of a function that is monotonic in each operand.
func (s span) corners(t span, f func(x, y float64) float64) span {
	ends := []float64{f(s.lo, t.lo), f(s.lo, t.hi), f(s.hi, t.lo), f(s.hi, t.hi)}
	return span{slices.Min(ends), slices.Max(ends), cmp.Or(s.from, t.from)}
}

func (s span) union(t span) span {
	return span{min(s.lo, t.lo), max(s.hi, t.hi), cmp.Or(s.from, t.from)}
}

// narrowed returns the range that n makes of s. n is its source unless s had one for both ends.
func (s span) narrowed(n *ir.Node, lo, hi float64) span {
	if s.from == nil || n.Op == ir.ReLU || n.Op == ir.Tanh {
		return span{lo, hi, n}
	}
	return span{lo, hi, s.from}
}

func (s span) abs(n *ir.Node) span {
	if s.lo < 0 && s.hi > 0 {
		from := n
		if !math.IsInf(s.hi-s.lo, 0) {
			from = cmp.Or(s.from, n)
		}
		return span{0, max(-s.lo, s.hi), from}
	}
	return span{min(math.Abs(s.lo), math.Abs(s.hi)), max(-s.lo, s.hi), s.from}
}

// branch returns the range of the elements that the Select n takes from its operand i.
func (f *function) branch(n *ir.Node, i int) span {
	x := n.Args[i]
	test := n.Args[0].Def
	s := f.span(x)
	if s.lo == s.hi {
		return span{s.lo, s.hi, n}
	}
	if test == nil || test.Op != ir.Lt && test.Op != ir.Le || !slices.Contains(test.Args, x) {
		return unbounded // the condition may well be there to keep x from an end
	}
	// The branch is taken where x is above, or below, the other side of the test.
	at := slices.Index(test.Args, x)
	limit := f.span(test.Args[1-at])
	margin := 0.0
	if strict := (test.Op == ir.Lt) == (i == 1); strict {
		margin = max(1e-7*min(math.Abs(limit.lo), math.Abs(limit.hi), 1), tiny)
	}
	if (at == 1) == (i == 1) {
		return span{max(s.lo, limit.lo+margin), s.hi, n}
	}
	return span{s.lo, min(s.hi, limit.hi-margin), n}
}

// isShare reports whether the Div n is a sigmoid or a softmax written by hand:
// a part, over a total of exponentials that holds it.
func (f *function) isShare(n *ir.Node) bool {
	part, total := flow.Bare(n.Args[0]), arranged(n.Args[1])
	isPart := func(term *ir.Value) bool {
		x, xKnown := f.uniform(term)
		y, yKnown := f.uniform(part)
		return xKnown && yKnown && x == y && x > 0 ||
			term.Op() == ir.Exp && part.Op() == ir.Exp && term.Def.Args[0] == part.Def.Args[0]
	}
	if total.Op() != ir.Sum && total.Op() != ir.Add {
		return false
	}
	terms := total.Def.Args
	return slices.ContainsFunc(terms, isPart) &&
		slices.ContainsFunc(terms, func(t *ir.Value) bool { return t.Op() == ir.Exp }) &&
		!slices.ContainsFunc(terms, func(t *ir.Value) bool { return f.span(t).lo < 0 })
}

// isCosine reports whether n is an inner product of unit vectors, or one that
// is divided by their lengths afterwards.
func isCosine(n *ir.Node) bool {
	if x, y := innerProduct(n); x != nil {
		isUnit := func(v *ir.Value) bool { return v.Op() == ir.Div && lengthOf(v.Def.Args[1]) == arranged(v.Def.Args[0]) }
		return isUnit(x) && isUnit(y)
	}
	if n.Op != ir.Div || arranged(n.Args[0]).Def == nil || arranged(n.Args[1]).Op() != ir.Mul {
		return false
	}
	x, y := innerProduct(arranged(n.Args[0]).Def)
	lengths := each(arranged(n.Args[1]).Def.Args, lengthOf)
	return x != nil && slices.Contains(lengths, x) && slices.Contains(lengths, y)
}

// isOneCosine is like isCosine, but false for an inner product that runs over several
// unit vectors, such as one for each head. That is a sum of cosines, and may exceed 1.
func isOneCosine(n *ir.Node) bool {
	if !isCosine(n) {
		return false
	}
	x, y := innerProduct(n)
	if x == nil { // the lengths come afterwards, one for each result
		return true
	}
	isWhole := func(unit *ir.Value) bool {
		vectors := arranged(unit.Def.Args[1]).Elements()
		return vectors*summands(n) == unit.Elements()
	}
	return isWhole(x) && isWhole(y)
}

// summands returns how many products are summed in each result of the inner product n.
func summands(n *ir.Node) int {
	count := 1
	for axis, size := range n.Args[0].Shape {
		if n.ResultAxis(0, axis) < 0 {
			count *= size
		}
	}
	return count
}

// innerProduct returns the factors of n, if it is a sum of products.
func innerProduct(n *ir.Node) (x, y *ir.Value) {
	if n.Op == ir.Sum && n.Args[0].Op() == ir.Mul {
		n = n.Args[0].Def
	} else if n.Op != ir.Dot {
		return nil, nil
	}
	return arranged(n.Args[0]), arranged(n.Args[1])
}

// lengthOf returns x if v is its Euclidean norm, perhaps with a floor under it, and otherwise nil.
func lengthOf(v *ir.Value) *ir.Value {
	v = arranged(v)
	if v.Op() == ir.Max || v.Op() == ir.Select {
		if i := slices.IndexFunc(v.Def.Args, func(x *ir.Value) bool { return arranged(x).Op() == ir.Sqrt }); i >= 0 {
			v = arranged(v.Def.Args[i])
		}
	}
	if v.Op() != ir.Sqrt || arranged(v.Def.Args[0]).Def == nil {
		return nil
	}
	if x, y := innerProduct(arranged(v.Def.Args[0]).Def); x == y {
		return x
	}
	return nil
}

// arranged returns the value of which v is a view.
func arranged(v *ir.Value) *ir.Value {
	for v.Op().Is(ir.View | ir.Marker) {
		v = v.Def.Args[0]
	}
	return v
}
