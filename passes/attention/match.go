package attention

import (
	"math"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// A pattern is attention as it was written:
//
//	first matmul → before → softmax → after → second matmul
//
// Each step of the two paths reads the one before, which has no other use. Before the softmax
// any elementwise op will do. After it a step must only scale the weight, as dropout does,
// since blocks are summed before the softmax's denominator is known.
type pattern struct {
	first, second matmul
	before, after []step
	softmax       *ir.Node
	empty         emptyRows
	fill          *ir.Value // for fillNaN: the one number that stands for each weight of such a row
}

// A step is a node on a path, and which of its operands comes along the path.
type step struct {
	*ir.Node
	from int
}

// masksWeights reports whether s, a step after the softmax, is a mask. That differs from a
// factor of 0 in a row that sees no key, whose NaNs it clears. Dropout is not there to do so.
func (s step) masksWeights() bool {
	if s.Op != ir.Select {
		return false
	}
	chosen := s.Args[0]
	isDrawn := func(v *ir.Value) bool { return v.Op() == ir.Random }
	return chosen.Def == nil || !slices.ContainsFunc(chosen.Def.Args, isDrawn)
}

// emptyRows says what a query gets if all its logits are -Inf.
type emptyRows int

const (
	keepNaN   emptyRows = iota // as a plain softmax gives it
	zeroEmpty                  // zeros, as package nn has it
	fillNaN                    // its NaN weights are replaced, as are those of any other row, as PyTorch exports it
)

// A factor is a value with a letter for each axis, as in an einsum's formula.
type factor struct {
	*ir.Value
	letters string
}

func (f factor) has(letter byte) bool { return strings.IndexByte(f.letters, letter) >= 0 }

// A matmul is one of attention's two. Either relates the scores' shape to something with
// a row for each query and something with a row for each key.
type matmul struct {
	scores, perQuery, perKey factor

	batch             string
	query, key, width string // a lone query may have no axis, and then has no letter

	autocast ir.DType // the op has one for both
}

// newMatmul names the letters of a matmul, or fails if they have other roles.
func newMatmul(scores, perQuery, perKey factor) (m matmul, ok bool) {
	m = matmul{scores: scores, perQuery: perQuery, perKey: perKey}
	last := len(scores.letters) - 1
	if last < 0 || last+3 > limits.Rank || scores.Elements() == 0 || perKey.Elements() == 0 {
		return m, false
	}
	m.batch, m.key = scores.letters[:last], scores.letters[last:]
	if last > 0 && !perKey.has(m.batch[last-1]) {
		m.batch, m.query = m.batch[:last-1], m.batch[last-1:]
	} else if without(m.batch, perKey.letters) != "" {
		return m, false // the queries lie along some other axis
	}
	m.width = without(perKey.letters, scores.letters)
	fits := len(m.width) == 1 && without(perQuery.letters, scores.letters) == m.width
	return m, fits && perKey.has(m.key[0]) && !perQuery.has(m.key[0])
}

// without returns those of letters that are not among others.
func without(letters, others string) string {
	return string(slices.DeleteFunc([]byte(letters), func(l byte) bool { return strings.IndexByte(others, l) >= 0 }))
}

func factorsOf(dot *ir.Node) (operands [2]factor, result factor) {
	f := dot.Attrs.Formula
	return [2]factor{{dot.Args[0], f.X}, {dot.Args[1], f.Y}}, factor{dot.Results[0], f.Out}
}

// A matcher finds patterns in one region.
type matcher struct {
	live  map[*ir.Node]bool
	uses  map[*ir.Value]int  // by the nodes that live
	asked map[*ir.Value]bool // the values that a Grad names
}

func newMatcher(r *ir.Region, live map[*ir.Node]bool) matcher {
	nodes := slices.DeleteFunc(slices.Clone(r.Nodes), func(n *ir.Node) bool { return !live[n] })
	asked := map[*ir.Value]bool{}
	for _, n := range nodes {
		if n.Op == ir.Grad {
			asked[n.Args[1]] = true
		}
	}
	return matcher{live, rewrite.Uses(&ir.Region{Nodes: nodes, Results: r.Results}), asked}
}

// wouldLoseGradient reports whether a gradient is asked for a value that the op would not read if v
// were a term. It takes a broadcast's operand in its place, and a constant as a bare number.
func (m matcher) wouldLoseGradient(v *ir.Value) bool {
	if _, isConstant := rewrite.Uniform(v); !isConstant {
		return m.asked[v] && v.Op() == ir.Broadcast
	}
	return m.asked[v] || slices.ContainsFunc(v.Def.Args, m.wouldLoseGradient)
}

// maxSteps bounds each path, and so the search. A scale, a cap, a few biases and masks take about ten.
const maxSteps = 24

// match returns the attention whose result n makes, or nil.
func (m matcher) match(n *ir.Node) *pattern {
	if !m.live[n] {
		return nil
	}
	if n.Op == ir.Select && n.Args[1].Op() == ir.Dot && m.uses[n.Args[1]] == 1 {
		return zeroingEmptyRows(m.match(n.Args[1].Def), n)
	}
	if n.Op != ir.Dot {
		return nil
	}
	operands, result := factorsOf(n)
	for i, weights := range operands {
		p := new(pattern)
		second, ok := newMatmul(weights, result, operands[1-i])
		p.second = second
		p.second.autocast = n.Autocast
		if !ok || !m.findSoftmax(p, weights.Value, maxSteps) || !m.findScores(p, p.softmax.Args[0], maxSteps) {
			continue
		}
		isScaled := slices.ContainsFunc(p.after, func(s step) bool { return !p.passesOn(s.Node) })
		if p.empty != fillNaN || isAll(p.fill, 0) || !isScaled {
			return p
		}
	}
	return nil
}

// findSoftmax follows the weights v back to their softmax, and records the path.
func (m matcher) findSoftmax(p *pattern, v *ir.Value, steps int) bool {
	if m.uses[v] != 1 || v.Def == nil || steps == 0 {
		return false
	}
	n := v.Def
	if kept := withoutNaNs(n); kept != nil && kept.Op() == ir.Softmax && m.uses[kept] == 3 {
		p.empty = fillNaN
		p.fill = view.Base(n.Args[1])
		n = kept.Def
	}
	if n.Op == ir.Softmax {
		p.softmax = n
		return n.Attrs.Axis == v.Rank()-1
	}
	for from, arg := range n.Args {
		if (p.passesOn(n) || scales(n, from)) && m.findSoftmax(p, arg, steps-1) {
			p.after = append(p.after, step{n, from})
			return true
		}
	}
	return false
}

// findScores follows the logits v back to their matmul, and records the path.
func (m matcher) findScores(p *pattern, v *ir.Value, steps int) bool {
	if m.uses[v] != 1 || v.Def == nil || v.DType != p.second.scores.DType || steps == 0 {
		return false
	}
	n := v.Def
	if n.Op == ir.Dot {
		operands, scores := factorsOf(n)
		for i, q := range operands {
			if first, ok := newMatmul(scores, q, operands[1-i]); ok && len(first.query) == len(p.second.query) && n.Autocast == p.second.autocast {
				p.first = first
				return true
			}
		}
		return false
	}
	// A check must see every element, and a marker speaks of a whole value.
	isFormula := n.Op.Is(ir.Elementwise) && !n.Op.Is(ir.Effect|ir.Marker) && !slices.ContainsFunc(n.Args, m.wouldLoseGradient)
	for from, arg := range n.Args {
		if (p.passesOn(n) || isFormula) && m.findScores(p, arg, steps-1) {
			p.before = append(p.before, step{n, from})
			return true
		}
	}
	return false
}

// passesOn reports whether n returns its operand, at most with its batch axes regrouped.
func (p *pattern) passesOn(n *ir.Node) bool {
	switch n.Op {
	case ir.Alias, ir.Allow, ir.Copy:
		return true
	case ir.Convert:
		return n.Args[0].DType == n.Results[0].DType
	case ir.Reshape:
		from, to := n.Args[0].Shape, n.Results[0].Shape
		own := len(p.second.query) + 1
		return min(len(from), len(to)) >= own && slices.Equal(from[len(from)-own:], to[len(to)-own:])
	}
	return false
}

// scales reports whether n's result is its operand from, times something that the others decide.
func scales(n *ir.Node, from int) bool {
	switch n.Op {
	case ir.Mul:
		return true
	case ir.Div:
		return from == 0
	case ir.Select:
		return from == 1 && isAll(n.Args[2], 0) || from == 2 && isAll(n.Args[1], 0)
	}
	return false
}

// withoutNaNs returns x, if n is select(x != x, c, x) for one number c. An imported file has its 0 in a variable.
func withoutNaNs(n *ir.Node) *ir.Value {
	if n.Op != ir.Select || n.Args[0].Op() != ir.Ne || view.Base(n.Args[1]).Elements() != 1 {
		return nil
	}
	x := n.Args[2]
	if !slices.Equal(n.Args[0].Def.Args, []*ir.Value{x, x}) {
		return nil
	}
	return x
}

// zeroingEmptyRows returns p, marked so, if the Select outer around its result completes this:
//
//	seen   = any(allowed) for each query
//	logits = select(allowed, scores, select(seen, -Inf, 0))
//	outer  = select(seen, result, 0)
//
// The op knows which rows are empty, so seen need not be computed from all of allowed.
func zeroingEmptyRows(p *pattern, outer *ir.Node) *pattern {
	if p == nil || p.empty != keepNaN || len(p.before) == 0 || !isAll(outer.Args[2], 0) {
		return nil
	}
	last := p.before[len(p.before)-1]
	inOrder := p.second.perQuery.letters == p.second.batch+p.second.query+p.second.width
	if last.Op != ir.Select || last.from != 1 || !inOrder {
		return nil
	}
	seen, fill := ofRow(outer.Args[0]), ofRow(last.Args[2])
	if seen == nil || fill == nil || fill.Op() != ir.Select || !isAny(seen, last.Args[0]) {
		return nil
	}
	if choice := fill.Def.Args; unshaped(choice[0]) != seen || !isAll(choice[1], math.Inf(-1)) {
		return nil
	}
	p.empty = zeroEmpty
	return p
}

// ofRow returns what v repeats along its last axis, in any shape, or nil.
func ofRow(v *ir.Value) *ir.Value {
	switch last := v.Rank() - 1; {
	case v.Shape[last] == 1:
		return unshaped(v)
	case v.Op() == ir.Broadcast && slices.Equal(v.Def.Attrs.Axes, rewrite.OtherAxes(last, nil)):
		return unshaped(v.Def.Args[0])
	}
	return nil
}

func unshaped(v *ir.Value) *ir.Value {
	for v.Op() == ir.Reshape {
		v = v.Def.Args[0]
	}
	return v
}

// isAny reports whether v says that a row of mask has a true element, by counting them.
func isAny(v, mask *ir.Value) bool {
	if v.Op() != ir.Ne || !isAll(v.Def.Args[1], 0) {
		return false
	}
	count := v.Def.Args[0]
	if count.Op() != ir.Sum || count.DType != ir.I32 || !slices.Equal(count.Def.Attrs.Axes, []int{mask.Rank() - 1}) {
		return false
	}
	ones := count.Def.Args[0]
	return ones.Op() == ir.Convert && ones.Def.Args[0] == mask
}

// isAll reports whether every element of v is plainly the constant c.
func isAll(v *ir.Value, c float64) bool {
	got, ok := rewrite.Uniform(v)
	return ok && got == c
}
