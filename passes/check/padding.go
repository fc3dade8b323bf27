package check

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file finds padding masks that are the wrong way round.
//
// A mask that is made in the graph starts from a test of the tokens, such as ids == 0. The
// ops from that test to a softmax are evaluated for a key that holds any other token:
//
//	ids != 0   not     causal and _   where(_, scores, -inf)
//	true       false   false          -inf
//
// If such a key is hidden, the attention sees copies of one token and nothing else. That
// is sound for a marker such as [CLS], at which earlier layers have gathered its context. So
// it is reported only if the model says that the token is padding, or has no such layer, and
// no other attention beside this one that reads the rest of the tokens.

const (
	// hiddenScore is the greatest score that counts as masked. It is the mildest fill in common use, BERT's.
	hiddenScore = -1e4
	// minVocabulary is the fewest rows of a table of tokens. A smaller one holds types, such as
	// segments or the states of a board's cells, and an attention may well see only one of those.
	minVocabulary = 4
)

// A tokenTest compares each element of an input with one token.
type tokenTest struct {
	node  *ir.Node
	ids   *ir.Value
	axis  int // of ids, along which the keys run
	token float64
}

// A padding is a token that the model calls padding. Another table's row of that number is not one.
type padding struct {
	table *ir.Variable
	token float64
}

// A maskValue is the number that a tensor has at each key whose token is not the tested one.
type maskValue struct {
	known  bool
	number float64
	test   tokenTest // zero for a constant
}

func (m maskValue) hidesKeys() bool { return m.test.node != nil && m.number <= hiddenScore }

// A maskReader evaluates the masks of one function.
type maskReader struct {
	*function
	keyValues memo[axisOf, maskValue]
	contexts  memo[contextQuery, bool]
	tables    func() map[*ir.Value]*ir.Variable // see [function.tokenTables]
	paddings  func() map[padding]bool           // see [maskReader.declaredPaddings]
}

// invertedMasks reports the attentions that see only padding, with one finding for each test.
func (f *function) invertedMasks() {
	r := &maskReader{function: f, tables: sync.OnceValue(f.tokenTables)}
	r.paddings = sync.OnceValue(r.declaredPaddings)
	mask := func(softmax *ir.Node) maskValue { return r.valueAt(softmax.Args[0], softmax.Attrs.Axis) }
	softmaxes := filter(f.nodes, func(n *ir.Node) bool { return n.Op == ir.Softmax })
	blind := filter(softmaxes, func(n *ir.Node) bool {
		return mask(n).hidesKeys() && r.tables()[mask(n).test.ids] != nil && f.weighedValues(n) != nil
	})
	if len(blind) == 0 {
		return
	}
	// These are the tokens that some attention of the first layer does see.
	seen := map[axisOf]bool{}
	for _, n := range softmaxes {
		if tokens := f.axisOrigin(axisOf{n.Args[0], n.Attrs.Axis}); !mask(n).hidesKeys() && r.lacksContext(n, tokens) {
			seen[tokens] = true
		}
	}
	for _, group := range groupBy(blind, func(n *ir.Node) tokenTest { return mask(n).test }) {
		test := mask(group[0]).test
		tokens := axisOf{test.ids, test.axis}
		isPadding := r.paddings()[padding{r.tables()[test.ids], test.token}]
		lacksContext := func(n *ir.Node) bool { return r.lacksContext(n, tokens) }
		if isPadding || !seen[tokens] && slices.ContainsFunc(group, lacksContext) {
			f.reportInverted(test, group)
		}
	}
}

func (f *function) reportInverted(test tokenTest, softmaxes []*ir.Node) {
	first := softmaxes[0]
	d := diag.Diagnostic{
		Code:     diag.InvertedMask,
		Severity: diag.Warning,
		Pos:      first.Pos,
		Message: fmt.Sprintf("inverted mask: this %s sees only the keys at which %s is %v, and hides every other token",
			called(first), f.ports[test.ids].Name, test.token),
		Related: []diag.Related{note(test.node.Pos, "the mask comes from this %s", called(test.node))},
		Fixes: []string{"invert the mask: nn.KeyPadding takes one that is true at the padding, and nn.Mask one that is true at the keys to see",
			"if this is meant, call Allow(diag.InvertedMask) on the mask"},
	}
	for _, line := range groupBy(softmaxes, func(n *ir.Node) string { return n.Pos.String() })[1:] {
		d.Related = append(d.Related, note(line[0].Pos, "this %s has the same fault", called(line[0])))
	}
	f.c.report(d, test.node.Results[0])
}

// valueAt evaluates v, whose keys lie along the given axis.
func (r *maskReader) valueAt(v *ir.Value, axis int) maskValue {
	if outer := r.source(v); outer.Rank() == v.Rank() {
		v = outer
	}
	return r.keyValues.get(axisOf{v, axis}, r.evaluate)
}

func (r *maskReader) evaluate(keys axisOf) maskValue {
	if k, ok := rewrite.Uniform(keys.v); ok {
		return maskValue{known: true, number: k}
	}
	n := keys.v.Def
	if n == nil {
		return maskValue{}
	}
	if m := r.tested(n, keys.axis); m.known {
		return m
	}
	operand := func(i int) maskValue { return r.valueAt(n.Args[i], keys.axis) }
	switch {
	case n.Op.Is(ir.View | ir.Marker):
		for axis := range n.Args[0].Rank() {
			if n.ResultAxis(0, axis) == keys.axis {
				return r.valueAt(n.Args[0], axis)
			}
		}
	case n.Op == ir.Convert:
		return operand(0)
	case n.Op == ir.Neg:
		return combined(operand(0), maskValue{known: true, number: -1}, arithmetic[ir.Mul])
	case n.Op == ir.Not:
		return combined(operand(0), maskValue{known: true}, predicates[ir.Eq])
	case n.Op == ir.Select:
		return r.selected(n, operand)
	case arithmetic[n.Op] != nil, predicates[n.Op] != nil:
		return evaluateBinary(n.Op, operand(0), operand(1))
	}
	return maskValue{}
}

// tested evaluates n if it tests the tokens of an input, which run along the given axis.
func (r *maskReader) tested(n *ir.Node, axis int) maskValue {
	var (
		x       *ir.Value
		token   float64
		isToken bool
	)
	switch {
	case n.Op == ir.Eq, n.Op == ir.Ne:
		x = n.Args[0]
		token, isToken = rewrite.Uniform(n.Args[1])
	case n.Op == ir.Lt: // 0 < ids
		x = n.Args[1]
		token, isToken = rewrite.Uniform(n.Args[0])
		isToken = isToken && token == 0
	case n.Op == ir.Convert:
		x = n.Args[0]
		isToken = n.Results[0].DType == ir.Bool
	}
	if !isToken {
		return maskValue{}
	}
	ids := r.integerInput(x)
	if ids == nil {
		return maskValue{}
	}
	keys := r.axisOrigin(axisOf{x, axis})
	if keys.v != ids {
		return maskValue{}
	}
	return maskValue{known: true, number: truth(n.Op != ir.Eq), test: tokenTest{n, ids, keys.axis, token}}
}

// selected evaluates the Select n, given a function that evaluates its operands.
func (r *maskReader) selected(n *ir.Node, operand func(int) maskValue) maskValue {
	// A fill may be 0 in the rows that have no key, as nn.Attention's is.
	isFill := func(i int) bool {
		s := r.span(n.Args[i])
		return s.lo <= hiddenScore && s.hi <= 0
	}
	cond := operand(0)
	if !cond.known { // another mask, such as a causal one
		for i := 1; i <= 2; i++ {
			if operand(i).hidesKeys() && isFill(3-i) {
				return operand(i)
			}
		}
		return maskValue{}
	}
	taken := 1
	if cond.number == 0 {
		taken = 2
	}
	switch x := operand(taken); {
	case x.test.node != nil:
		return x
	case x.known:
		return maskValue{true, x.number, cond.test}
	case isFill(taken):
		return maskValue{true, math.Inf(-1), cond.test}
	}
	return maskValue{}
}

var predicates = map[ir.Op]func(x, y float64) float64{
	ir.Eq:  func(x, y float64) float64 { return truth(x == y) },
	ir.Ne:  func(x, y float64) float64 { return truth(x != y) },
	ir.And: func(x, y float64) float64 { return truth(x != 0 && y != 0) },
	ir.Or:  func(x, y float64) float64 { return truth(x != 0 || y != 0) },
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// evaluateBinary evaluates an op of two operands, of which one may decide the result alone.
func evaluateBinary(op ir.Op, x, y maskValue) maskValue {
	for _, m := range []maskValue{x, y} {
		decides := op == ir.And && m.number == 0 || op == ir.Or && m.number != 0 || op == ir.Add && m.hidesKeys()
		if m.known && decides {
			return m
		}
	}
	if op == ir.Sub && !x.known && y.test.node != nil && -y.number <= hiddenScore {
		return maskValue{true, -y.number, y.test}
	}
	if apply := predicates[op]; apply != nil {
		return combined(x, y, apply)
	}
	return combined(x, y, arithmetic[op])
}

// combined applies an op to x and y, unless they come from two tests, each of which lets a token through.
func combined(x, y maskValue, apply func(x, y float64) float64) maskValue {
	if x.test.node == nil {
		x.test = y.test
	}
	if !x.known || !y.known || y.test.node != nil && y.test != x.test {
		return maskValue{}
	}
	return maskValue{true, apply(x.number, y.number), x.test}
}

// integerInput returns the input of integers whose elements v has, or nil.
func (f *function) integerInput(v *ir.Value) *ir.Value {
	for v = f.source(v); v.DType.IsInt(); v = f.source(v.Def.Args[0]) {
		if f.isInput(v) {
			return v
		}
		if op := v.Op(); !op.Is(ir.View|ir.Marker) && op != ir.Convert && op != ir.Check {
			break
		}
	}
	return nil
}

// tokenTables returns the table of tokens in which each input is looked up, if there is one.
func (f *function) tokenTables() map[*ir.Value]*ir.Variable {
	tables := map[*ir.Value]*ir.Variable{}
	for _, n := range f.nodes {
		if n.Op != ir.Gather || f.version[f.source(n.Args[0])] == nil || n.Args[0].Shape[n.Attrs.Axis] < minVocabulary {
			continue
		}
		if ids := f.integerInput(n.Args[1]); ids != nil {
			tables[ids] = f.version[f.source(n.Args[0])]
		}
	}
	return tables
}

// declaredPaddings returns each embedding's PaddingIndex, and the tokens that a loss ignores.
func (r *maskReader) declaredPaddings() map[padding]bool {
	paddings := map[padding]bool{}
	for _, n := range r.nodes {
		switch {
		case n.Op == ir.Eq && n.Call == "Embedding":
			token, ok := rewrite.Uniform(n.Args[1])
			if ids := r.integerInput(n.Args[0]); ok && ids != nil {
				paddings[padding{r.tables()[ids], token}] = true
			}
		case n.Op == ir.Expect && n.Attrs.Name == attr.Classes:
			table := r.tables()[r.integerInput(n.Args[0])]
			for _, ignored := range n.Attrs.Start {
				paddings[padding{table, float64(ignored)}] = true
			}
		}
	}
	return paddings
}

// weighedValues returns the vectors that the result of a softmax weighs, as in attention. If there are none
// it returns nil: the softmax may be a choice among the places that hold one token, such as a board's empty cells.
func (f *function) weighedValues(softmax *ir.Node) *ir.Value {
	const reach = 16 // values: enough for dropout, a cast and a reshape
	queue := []*ir.Value{softmax.Results[0]}
	for i := 0; i < min(len(queue), reach); i++ {
		v := queue[i]
		for _, n := range f.users[v] {
			isProduct := n.Op == ir.Dot || n.Op == ir.Mul && v.Op() == ir.Broadcast
			if isProduct && f.data()[n.Args[0]] && f.data()[n.Args[1]] {
				return n.Args[1-slices.Index(n.Args, v)]
			}
			if n.Op.Is(ir.Elementwise | ir.View) {
				queue = append(queue, n.Results[0])
			}
		}
	}
	return nil
}

// lacksContext reports whether softmax is an attention's, whose scores and values know only the tokens at their own places.
func (r *maskReader) lacksContext(softmax *ir.Node, tokens axisOf) bool {
	values := r.weighedValues(softmax)
	return values != nil && !r.hasContext(softmax.Args[0], tokens) && !r.hasContext(values, tokens)
}

// A contextQuery asks about a value, and about the axis of an input along which the tokens run.
type contextQuery struct {
	v      *ir.Value
	tokens axisOf
}

// hasContext reports whether v may know more at a place than that place's token: whether
// it reads another input, or follows an op that moves or combines the places.
func (r *maskReader) hasContext(v *ir.Value, tokens axisOf) bool {
	return r.contexts.get(contextQuery{r.source(v), tokens}, r.findContext)
}

func (r *maskReader) findContext(q contextQuery) bool {
	n := q.v.Def
	switch {
	case r.ports[q.v] != nil:
		return r.isInput(q.v) && q.v != q.tokens.v
	case n == nil, len(n.Regions) > 0:
		return true
	}
	for i, x := range n.Args {
		if r.hasContext(x, q.tokens) {
			return true
		}
		// The ids and the masks may be cut or summed, since they carry nothing that is learned.
		for axis := range x.Rank() {
			if x.DType.IsFloat() && r.axisOrigin(axisOf{x, axis}) == q.tokens && !keepsPlaces(n, i, axis) {
				return true
			}
		}
	}
	return false
}

// keepsPlaces reports whether n treats each place along an axis of its operand arg by itself.
func keepsPlaces(n *ir.Node, arg, axis int) bool {
	if n.Op == ir.Conv || n.Op == ir.Window || n.Op == ir.CumSum {
		return false
	}
	kept := n.ResultAxis(arg, axis)
	return kept >= 0 && n.Results[0].Shape[kept] == n.Args[arg].Shape[axis]
}
