package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/flow"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
)

// This file has what the ops that take a function share.

// Tensors is one tensor or a list of them. Control flow and transforms take either.
type Tensors interface{ Tensor | []Tensor }

func listOf[T Tensors](ts T) []Tensor {
	if list, ok := any(ts).([]Tensor); ok {
		return slices.Clone(list)
	}
	return []Tensor{any(ts).(Tensor)}
}

func fromList[T Tensors](list []Tensor) (ts T) {
	switch p := any(&ts).(type) {
	case *[]Tensor:
		*p = slices.Clone(list)
	case *Tensor:
		if len(list) > 0 {
			*p = list[0]
		}
	}
	return ts
}

func typesOf(ts []Tensor) []ir.Type {
	types := make([]ir.Type, len(ts))
	for i, t := range ts {
		types[i] = t.typ()
	}
	return types
}

func rowTypes(ts []Tensor) []ir.Type {
	types := typesOf(ts)
	for i := range types {
		types[i].Shape = types[i].Shape[1:]
	}
	return types
}

// current returns what each variable reads as now.
func current(vs []*Variable) []Tensor {
	ts := make([]Tensor, len(vs))
	for i, v := range vs {
		ts[i] = v.Tensor
	}
	return ts
}

// takeAssigned gives vs the results from the place at, and returns the other results.
func (b *build) takeAssigned(vs []*Variable, results []Tensor, at int) []Tensor {
	for i, v := range vs {
		b.rebind(v, results[at+i])
	}
	return slices.Delete(results, at, at+len(vs))
}

// A control is one run of an op that calls the user's function.
type control struct {
	name string
	ok   bool // whether the user's functions are not nil

	failed   bool
	poison   Tensor
	returned int // how many tensors the user's function returned
}

// run runs body as an op, and returns its results. If it fails they are
// poisoned, and as many as the user's function returned, or one.
func (c *control) run(args []Tensor, body func(b *build) []Tensor) (results []Tensor) {
	operands := make([]Operand, len(args))
	for i, t := range args {
		operands[i] = t
	}
	c.failed = true
	c.poison = op(c.name, func(b *build) Tensor {
		if !c.ok {
			b.misusef("the function is nil")
		}
		results, c.failed = body(b), false
		return Tensor{}
	}, operands...)
	if c.failed {
		trainsWith(c.poison) // its function may have held a training step
		return c.poisoned(max(1, c.returned))
	}
	return results
}

func (c *control) poisoned(count int) []Tensor { return slices.Repeat([]Tensor{c.poison}, count) }

// call calls the user's function, and ends the op unless it returns usable tensors.
func (c *control) call(b *build, user func([]Tensor) []Tensor, args []Tensor) (results []Tensor) {
	b.callback(func() { results = user(args) })
	c.returned = len(results)
	for _, t := range results {
		b.admit(t)
	}
	return results
}

// region is [build.nest], and refuses what a closed region would silently get wrong.
func (b *build) region(params []ir.Type, body func(params []Tensor) []Tensor) nested {
	depth := 0
	for fr := b.frame; fr.parent != nil; fr = fr.parent {
		depth++
	}
	if depth > limits.Depth/2 {
		b.misusef("bodies nest more than %d deep; a function that calls itself never ends while the graph is built", limits.Depth/2)
	}
	return b.nest(params, func(params []Tensor) []Tensor {
		results := body(params)
		b.requireWholeGradients(b.frame)
		return results
	})
}

// requireWholeGradients fails if a gradient that is taken inside fr, for a
// value from outside, has a path that runs outside too.
func (b *build) requireWholeGradients(fr *frame) {
	exits := map[*ir.Node]map[*ir.Value][]Tensor{}
	for _, n := range fr.region.Nodes {
		if n.Op != ir.Grad || !fr.source[n.Args[1]].Valid() {
			continue
		}
		backward, x := n.Args[0].Def, Tensor{n.Args[1], fr}
		if exits[backward] == nil {
			exits[backward] = fr.exits(backward.Args[0])
		}
		for _, via := range exits[backward][outermost(x).val] {
			if via == x {
				continue
			}
			b.fail(diag.Diagnostic{
				Code: diag.NoGradient,
				Pos:  n.Pos,
				Message: fmt.Sprintf("no gradient: this gradient is taken inside %s, but part of its path lies outside, "+
					"where it cannot follow", fr.what),
				Related: []diag.Related{b.origin(via, "a tensor on that path")},
				Fixes:   []string{"compute that tensor inside the body", "call Detach on it, if it is to count as a constant"},
			})
		}
	}
}

// exits returns the outer values that the gradient of loss would reach, each
// with the parameters of fr through which it would.
func (fr *frame) exits(loss *ir.Value) map[*ir.Value][]Tensor {
	exits := map[*ir.Value][]Tensor{}
	var follow func(t, via Tensor)
	follow = func(t, via Tensor) {
		for v := range new(flow.Graph).Reaches(t.val) {
			if t.in.source[v].Valid() {
				follow(outermost(Tensor{v, t.in}), via)
			} else {
				exits[v] = append(exits[v], via)
			}
		}
	}
	reached := new(flow.Graph).Reaches(loss)
	for _, p := range fr.captured {
		if reached[p] {
			follow(outermost(Tensor{p, fr}), Tensor{p, fr})
		}
	}
	return exits
}

// outermost returns what t, a tensor of a function, stands for in the outermost
// of that function's frames that has it.
func outermost(t Tensor) Tensor {
	body := t.in.fn.body
	for t.in.source[t.val].Valid() {
		t = t.in.source[t.val]
	}
	if t.in.fn == nil {
		return Tensor{body.resolve(t), body}
	}
	return t
}
