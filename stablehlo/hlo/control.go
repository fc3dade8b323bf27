package hlo

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// region writes r's nodes in place, with args for its parameters, and returns its results.
func (w *writer) region(r *ir.Region, args []value) []value {
	values := map[*ir.Value]value{}
	define := func(vs []*ir.Value, as []value) {
		for i, v := range vs {
			values[v] = as[i]
		}
	}
	read := func(vs []*ir.Value) []value { return each(vs, func(v *ir.Value) value { return values[v] }) }
	define(r.Params, args)
	for _, n := range r.Nodes {
		define(n.Results, w.node(n, read(n.Args)))
	}
	return read(r.Results)
}

func (w *writer) node(n *ir.Node, args []value) []value {
	switch n.Op {
	case ir.Once, ir.Kernel:
		return w.region(n.Regions[0], args)
	case ir.Cond:
		return w.cond(n, args)
	case ir.While:
		captures := args[n.Attrs.Carries:]
		return w.loop(args[:n.Attrs.Carries], func(carries []value) value { return carries[0] },
			func(carries []value) []value { return w.region(n.Regions[0], slices.Concat(carries, captures)) })
	case ir.Scan:
		return w.scan(n, args)
	case ir.Check, ir.CheckFinite:
		w.check(n, args)
		return args[:1]
	case ir.Barrier:
		return w.nested("optimization_barrier", typesOf(args), "", args)
	}
	return []value{w.primitive(n, args)}
}

// check records n's number in the status if it fails, and nothing has failed before.
func (w *writer) check(n *ir.Node, args []value) {
	if w.status == nil {
		return
	}
	message := fmt.Sprintf("%s [%s]", n.Attrs.Message, n.Attrs.Code)
	if pos := n.Pos.String(); pos != "" {
		message = pos + ": " + message
	}
	w.checks = append(w.checks, message)
	ok := args[len(args)-1]
	if n.Op == ir.CheckFinite {
		ok = w.op("is_finite", retyped(ok.Type, ir.Bool), "", ok)
	}
	ok = w.reduce("and", ok, w.scalar(ir.Bool, 1), span(0, ok.Rank()))
	own := w.choose(ok, w.status[0], w.scalar(ir.I32, float64(len(w.checks))))
	w.status = []value{w.choose(w.healthy(), own, w.status[0])}
}

func (w *writer) healthy() value { return w.compare("EQ", w.status[0], w.scalar(ir.I32, 0)) }

// takeStatus makes the last of values the status, if there is one, and returns the others.
func (w *writer) takeStatus(values []value) []value {
	own := len(values) - len(w.status)
	if w.status != nil {
		w.status = values[own:]
	}
	return values[:own:own]
}

func (w *writer) cond(n *ir.Node, args []value) []value {
	before := w.status
	branches := each(n.Regions, func(r *ir.Region) block {
		return block{body: func([]value) []value {
			w.status = before
			results := w.region(r, args[1:])
			return append(results, w.status...)
		}}
	})
	return w.takeStatus(w.nested("if", append(rewrite.Types(n.Results), typesOf(before)...), "", args[:1], branches...))
}

// loop writes a loop that turns the carries into the next ones for as long as more
// holds of them. A failed check ends it, since it might otherwise never end.
func (w *writer) loop(first []value, more func([]value) value, iteration func([]value) []value) []value {
	args := slices.Concat(first, w.status)
	ts := typesOf(args)
	test := block{ts, func(params []value) []value {
		again := more(w.takeStatus(params))
		if w.status != nil {
			again = w.op("and", again.Type, "", again, w.healthy())
		}
		return []value{again}
	}}
	body := block{ts, func(params []value) []value {
		next := iteration(w.takeStatus(params))
		return slices.Concat(next, w.status)
	}}
	return w.takeStatus(w.nested("while", ts, "", args, test, body))
}

// scan writes a loop over the carries, the stacks of rows, and a counter.
func (w *writer) scan(n *ir.Node, args []value) []value {
	a := n.Attrs
	state := slices.Clone(args[:a.Carries])
	for _, stack := range n.Results[a.Carries:] {
		state = append(state, w.full(stack.Type, 0))
	}
	if a.Count == 0 {
		return state
	}
	zero, counter := w.scalar(ir.I32, 0), len(state)
	more := func(state []value) value { return w.compare("LT", state[counter], w.scalar(ir.I32, float64(a.Count))) }
	return w.loop(append(state, zero), more, func(state []value) []value {
		row := state[counter]
		if a.Reverse {
			row = w.op("subtract", row.Type, "", w.scalar(ir.I32, float64(a.Count-1)), row)
		}
		corner := func(stack value) []value {
			return append([]value{row}, slices.Repeat([]value{zero}, stack.Rank()-1)...)
		}
		oneRow := func(stack value) []int { return append([]int{1}, stack.Shape[1:]...) }

		params := slices.Concat(state[:a.Carries], args[a.Carries:])
		for i := a.Carries; i < a.Carries+a.Scanned; i++ {
			x := args[i]
			part := w.op("dynamic_slice", reshaped(x.Type, oneRow(x)), array("slice_sizes", oneRow(x)), append([]value{x}, corner(x)...)...)
			params[i] = w.reshape(part, x.Shape[1:])
		}
		next := w.region(n.Regions[0], params)
		for i := a.Carries; i < counter; i++ {
			stack := state[i]
			next[i] = w.op("dynamic_update_slice", stack.Type, "", append([]value{stack, w.reshape(next[i], oneRow(stack))}, corner(stack)...)...)
		}
		return append(next, w.op("add", zero.Type, "", state[counter], w.scalar(ir.I32, 1)))
	})[:counter]
}
