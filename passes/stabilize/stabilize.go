// Package stabilize rewrites logarithms that would overflow or lose their
// gradient, such as log(softmax(z)), into forms that do not:
//
//	log(softmax(z))              →  log_softmax(z)
//	log(sigmoid(z))              →  log_sigmoid(z)
//	log(1 - sigmoid(z))          →  log_sigmoid(-z)
//	log(1 + exp(z))              →  -log_sigmoid(-z)
//	log(sum(exp(z)))             →  logsumexp(z)
//	log(mean(exp(z)))            →  logsumexp(z) - log(n)
//
// It works by pushing the logarithm toward the inputs, through quotients, sums,
// masks and ops that only move elements, until every path has met an op that it
// cancels or combines with. So a softmax written by hand, and then indexed,
// matches too. If any path meets something else, the logarithm stays as it is.
//
// The old nodes are left for their other users, or for package prune.
//
// It also marks each norm, whose gradient at 0 would otherwise be a NaN.
//
// This package is gradc's own, and may change in any release.
package stabilize

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// Run stabilizes f. It never bypasses a value whose gradient is asked for, since
// no gradient would then reach that value.
func Run(f *ir.Func) {
	if f.Body.Has(ir.Log, ir.Log1p) {
		f.Body = rewrite.Match(f.Body, patternOf)
	}
	if f.Body.Has(ir.Sqrt, ir.Pow) && f.Body.Has(ir.Backward) {
		f.Body = markNorms(f.Body)
	}
}

func patternOf(r *ir.Region, b *rewrite.Builder, m rewrite.Mapping) rewrite.Pattern {
	s := stabilizer{b: b, m: m, asked: map[*ir.Value]bool{}}
	for _, n := range r.Nodes {
		if n.Op == ir.Grad {
			s.asked[n.Args[1]] = true
		}
	}
	return s.rewrite
}

// A stabilizer matches the values of the old region, and emits to the new one.
// Its methods return nil for what does not match.
type stabilizer struct {
	b     *rewrite.Builder
	m     rewrite.Mapping
	asked map[*ir.Value]bool // the values that a Grad names
}

// maxDepth is how many ops a match may look through. It keeps the pass linear in
// the size of the graph, though a match branches at each quotient.
const maxDepth = 8

func (s stabilizer) rewrite(n *ir.Node) *ir.Value {
	var stable *ir.Value
	before := len(s.b.Region.Nodes)
	switch {
	case n.Op == ir.Log && n.Args[0].Op() != ir.Exp: // a bare log(exp(z)) is left to overflow as written
		stable = s.log(n.Args[0], maxDepth)
	case n.Op == ir.Log1p:
		stable = s.log1p(n.Args[0])
	}
	if stable == nil {
		s.b.Region.Nodes = s.b.Region.Nodes[:before] // drop what a partial match emitted
	}
	return stable
}

// operand returns x in the new region, if v is op(x) and may be bypassed.
func (s stabilizer) operand(v *ir.Value, op ir.Op) *ir.Value {
	if v.Op() != op || s.asked[v] {
		return nil
	}
	return s.m[v.Def.Args[0]]
}

// is reports whether v is the constant c.
func (s stabilizer) is(v *ir.Value, c float64) bool {
	for v.Op().Is(ir.View) && !s.asked[v] {
		v = v.Def.Args[0]
	}
	value, ok := rewrite.Uniform(v)
	return ok && value == c && !s.asked[v]
}

// log emits log(v) in a stable form.
func (s stabilizer) log(v *ir.Value, depth int) *ir.Value {
	if v.Def == nil || s.asked[v] || depth == 0 {
		return nil
	}
	b, n := s.b, v.Def
	args := s.m.Get(n.Args)
	switch n.Op {
	case ir.Exp:
		return b.Op(ir.Alias, args[0]) // a value of its own, which has its own gradient
	case ir.Alias, ir.Allow, ir.Assign, ir.Expect:
		return s.log(n.Args[0], depth-1)
	case ir.Softmax:
		return b.Emit(ir.LogSoftmax, *n.Attrs, args[0])
	case ir.Sigmoid:
		return b.Op(ir.LogSigmoid, args[0])
	case ir.Sum, ir.Mean:
		return s.logSum(n, depth)
	case ir.Add:
		if one := slices.IndexFunc(n.Args, func(x *ir.Value) bool { return s.is(x, 1) }); one >= 0 {
			return s.log1p(n.Args[1-one])
		}
	case ir.Sub:
		if s.is(n.Args[0], 1) {
			return s.logComplement(n.Args[1])
		}
	case ir.Div:
		denominator := s.log(n.Args[1], depth-1)
		if denominator != nil && s.is(n.Args[0], 1) {
			return b.Neg(denominator)
		}
		numerator := s.log(n.Args[0], depth-1)
		if numerator != nil && denominator != nil {
			return b.Sub(numerator, denominator)
		}
	case ir.Select:
		// log(select(c, x, 0)) is select(c, log(x), -inf). Package pad masks sums in this way.
		if !s.is(n.Args[2], 0) {
			return nil
		}
		inner := s.log(n.Args[1], depth-1)
		if inner != nil {
			return b.Select(args[0], inner, b.Like(v, math.Inf(-1)))
		}
	case ir.Reshape, ir.Broadcast, ir.Transpose, ir.Slice, ir.Gather, ir.Detach:
		// These commute with any elementwise function.
		args[0] = s.log(n.Args[0], depth-1)
		if args[0] != nil {
			return b.Emit(n.Op, *n.Attrs, args...)
		}
	}
	return nil
}

// logSum emits the logarithm of n, a sum or a mean of exponentials.
func (s stabilizer) logSum(n *ir.Node, depth int) *ir.Value {
	x := n.Args[0]
	terms := s.log(x, depth-1)
	if terms == nil {
		return nil
	}
	total := s.b.Reduce(ir.LogSumExp, terms, n.Attrs.Axes...)
	if n.Op == ir.Mean {
		return s.b.Shift(total, -math.Log(float64(rewrite.Count(x.Shape, n.Attrs.Axes))))
	}
	return total
}

// log1p emits log(1+v).
func (s stabilizer) log1p(v *ir.Value) *ir.Value {
	if z := s.operand(v, ir.Exp); z != nil {
		return s.b.Neg(s.b.Op(ir.LogSigmoid, s.b.Neg(z)))
	}
	negated := s.operand(v, ir.Neg) != nil || s.operand(v, ir.Mul) != nil && s.is(v.Def.Args[1], -1)
	if negated {
		return s.logComplement(v.Def.Args[0])
	}
	return nil
}

// logComplement emits log(1-v).
func (s stabilizer) logComplement(v *ir.Value) *ir.Value {
	if z := s.operand(v, ir.Sigmoid); z != nil {
		return s.b.Op(ir.LogSigmoid, s.b.Neg(z))
	}
	if s.operand(v, ir.Reshape) != nil {
		inner := s.logComplement(v.Def.Args[0])
		if inner != nil {
			return s.b.Reshape(inner, v.Shape...)
		}
	}
	return nil
}
