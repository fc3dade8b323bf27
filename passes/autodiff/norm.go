package autodiff

import (
	"reflect"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// The slope of sqrt(s) is infinite at 0. If s is a sum of squares, its own slope
// there is 0, and the chain rule gives NaN. PyTorch's norm and std are ops of their
// own, whose gradient at 0 is 0. Here they are made of primitives, so the rule for a
// root looks at what lies under it, and a norm written by hand is treated alike.

const (
	// normBudget is how many values the search under one root may visit, which keeps
	// the pass linear in the size of the graph.
	normBudget = 1024
	// powerDepth is how many ops deep a power, or an expression written twice, is recognised.
	powerDepth = 4
	// degreeSlack allows for an exponent such as 1/3 having been rounded to a float32.
	degreeSlack = 1e-6
	// halfDegreeSlack is the same for a 16-bit float.
	halfDegreeSlack = 0x1p-8
)

// IsNorm reports whether root, a Sqrt or a Pow, is a norm or a standard
// deviation, however it was written. Its gradient at 0 is then 0.
func IsNorm(root *ir.Node) bool {
	degree := 2.0
	if root.Op == ir.Pow {
		e, ok := rewrite.Uniform(root.Args[1])
		if !ok || e <= 0 || e >= 1 {
			return false
		}
		slack := degreeSlack
		if root.Args[1].DType.IsHalf() {
			slack = halfDegreeSlack
		}
		degree = (1 - slack) / e
	}
	search := normSearch{degree: degree, budget: normBudget}
	return search.sumsPowers(root.Args[0]) && search.found
}

// A normSearch looks at the operand of a root.
type normSearch struct {
	degree float64 // of the root, less what its rounding may have added
	budget int     // how many more values to look at
	found  bool    // whether any was a power, since zeros alone make no norm
}

// sumsPowers reports whether v is a weighted sum of zeros and of powers of at least the root's degree.
func (s *normSearch) sumsPowers(v *ir.Value) bool {
	s.budget--
	if v.Def == nil || s.budget < 0 {
		return false
	}
	if _, e := asPower(v, powerDepth); e >= s.degree {
		s.found = true
		return true
	}
	args := v.Def.Args
	switch v.Op() {
	case ir.Const:
		c, ok := rewrite.Uniform(v)
		return ok && c == 0 // where a sum starts, or padding
	case ir.Mul, ir.Dot:
		return s.sumsPowers(args[0]) || s.sumsPowers(args[1]) // with any weights
	case ir.Add, ir.Concat:
		return !slices.ContainsFunc(args, func(term *ir.Value) bool { return !s.sumsPowers(term) })
	case ir.Select:
		return s.sumsPowers(args[1]) && s.sumsPowers(args[2])
	case ir.Standardize:
		s.found = true
		return v.Index == 2 // the variance
	case ir.Sum, ir.Mean, ir.Div, ir.Convert, ir.Gather, ir.Check:
		return s.sumsPowers(args[0])
	}
	return v.Op().Is(ir.View|ir.Marker) && s.sumsPowers(args[0])
}

// asPower returns v as a power of some base, looking through up to depth ops.
func asPower(v *ir.Value, depth int) (base *ir.Value, exponent float64) {
	switch op := v.Op(); {
	case depth == 0:
		return v, 1
	case op == ir.Pow:
		if e, ok := rewrite.Uniform(v.Def.Args[1]); ok {
			return v.Def.Args[0], e
		}
	case op == ir.Mul || op == ir.Dot:
		if alike(v.Def.Args[0], v.Def.Args[1], powerDepth) {
			x, p := asPower(v.Def.Args[0], depth-1)
			return x, 2 * max(p, 1)
		}
		x, p := asPower(v.Def.Args[0], depth-1)
		y, q := asPower(v.Def.Args[1], depth-1)
		if alike(x, y, powerDepth) {
			return x, p + q
		}
	}
	return v, 1
}

func isConstant(v *ir.Value) bool {
	for v.Op().Is(ir.View) {
		v = v.Def.Args[0]
	}
	return v.Op() == ir.Const
}

// alike reports whether x and y are one value, or one expression of up to depth
// ops written twice, as in (a-b)*(a-b).
func alike(x, y *ir.Value, depth int) bool {
	if x == y || depth == 0 || x.Def == nil || x.Op() != y.Op() || x.Index != y.Index || len(x.Def.Regions) > 0 {
		return x == y
	}
	return reflect.DeepEqual(*x.Def.Attrs, *y.Def.Attrs) &&
		slices.EqualFunc(x.Def.Args, y.Def.Args, func(x, y *ir.Value) bool { return alike(x, y, depth-1) })
}
