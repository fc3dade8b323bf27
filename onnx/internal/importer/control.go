package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
)

var controlOps = map[string]op{
	"If":   many(branch),
	"Loop": many(loop).fixing(0),
	"Scan": many(scan),

	// An input is a tensor or is omitted, so these are decided at once.
	"OptionalHasElement": one(func(c *call) tensor { return c.g.Const(c.has(0)) }).typedBy(0),
	"OptionalGetElement": unary(func(x tensor) tensor { return x }),
}

// holds returns the value of a condition, or why it is not known.
func (c *call) holds(condition tensor) (bool, error) {
	if condition.DType() != ir.Bool || count(condition.Shape()) != 1 {
		refuse("the condition must be one bool, not %v", condition)
	}
	a, err := c.evaluate(condition)
	return err == nil && a.At(0) != 0, err
}

func branch(c *call) []tensor {
	then, otherwise := required[*graph](c, "then_branch"), required[*graph](c, "else_branch")
	holds, open := c.holds(c.in(0))
	switch {
	case holds:
		return c.graph(then, nil)
	case open == nil:
		return c.graph(otherwise, nil)
	}
	var results []tensor
	err := func() (err error) {
		defer catch(&err)
		return builder.Import(c.g, "If", c.g.Scope(c.node.name).Name(), func() {
			results = builder.Cond(c.in(0), func() []tensor { return c.graph(then, nil) }, func() []tensor { return c.graph(otherwise, nil) })
		})
	}()
	if isBug(err) {
		panic(refusal{err, true})
	}
	if err != nil {
		refuse("both branches must fit, since the condition is open: %v\n%w", open, err)
	}
	return results
}

// iterate is [builder.Scan]. If unroll is set, it builds the body again for each iteration.
func (c *call) iterate(n int, unroll, reverse bool, carries, xs []tensor, body func(carries, rows []tensor) (next, ys []tensor)) (last, stacked []tensor) {
	checked := func(carries, rows []tensor) (next, ys []tensor) {
		next, ys = body(carries, rows)
		requireCarries(carries, next)
		return next, ys
	}
	if !unroll || n == 0 {
		options := []builder.ScanOption{builder.Turns(n)}
		if reverse {
			options = append(options, builder.Reverse())
		}
		return builder.Scan(carries, xs, checked, options...)
	}
	defer func(outer int) { c.copies = outer }(c.copies)
	c.copies = unrolled(c.copies*n, "a shape in its body depends on the iteration, so its iterations, times those of such loops around it,")
	rows := make([][]tensor, n)
	for iteration := range n {
		if reverse {
			iteration = n - 1 - iteration
		}
		carries, rows[iteration] = checked(carries, generate(len(xs), func(i int) tensor { return xs[i].Index(0, iteration) }))
	}
	return carries, generate(len(rows[0]), func(i int) tensor {
		return builder.Stack(0, generate(n, func(iteration int) tensor { return rows[iteration][i] })...)
	})
}

func requireCarries(first, next []tensor) {
	if fmt.Sprint(first) != fmt.Sprint(next) {
		refuse("what it carries starts as %v, but an iteration makes that %v; carried shapes cannot change", first, next)
	}
}

func loop(c *call) []tensor {
	body, carries := required[*graph](c, "body"), c.from(2)
	if len(body.params) != 2+len(carries) || len(body.results) < 1+len(carries) {
		refuse("its body does not take and return its %d carried values", len(carries))
	}
	stacks, going := len(body.results) > 1+len(carries), c.g.Const(true)
	if c.has(1) {
		going = c.in(1).Reshape()
	}
	// step returns whether to go on, the next carries, and the rows.
	step := func(iteration tensor, carries []tensor) []tensor {
		results := c.graph(body, append([]tensor{iteration, c.g.Const(true)}, carries...))
		if results[0] = results[0].Reshape(); !c.has(1) {
			results[0] = c.g.Const(true)
		}
		requireCarries(carries, results[1:1+len(carries)])
		return results
	}

	n, unbounded := 0, errors.New("it has no count of iterations")
	if c.has(0) && (stacks || c.node.unroll || c.obstacle(c.in(0)) == nil) {
		if n, unbounded = max(c.int(0), 0), nil; n >= limits.Size { // exporters write the greatest integer for none
			unbounded = fmt.Errorf("its count of iterations is %d", n)
		}
	}
	holds, open := c.holds(going)
	if !holds && open == nil {
		n, unbounded = 0, nil
	}
	neverStops := open == nil && (n == 0 && unbounded == nil || !c.has(1) || alwaysTrue(body))
	if open == nil && !neverStops && (!c.has(0) || c.obstacle(c.in(0)) == nil) {
		if trips, ok := tripCount(c, body, carries); ok {
			n, unbounded, neverStops = trips, nil, true
		}
	}
	switch {
	case unbounded != nil && (stacks || c.node.unroll):
		refuse("its stacked outputs, or the shapes in its body, need a bound on its iterations, but %v", unbounded)
	case unbounded != nil || !neverStops && !stacks && !c.node.unroll && n > limits.ONNXCounted:
		// Gradients pass through a Scan, but it goes on to its last iteration, though with nothing to do.
		return while(c, going, carries, step)
	case neverStops:
		last, stacked := c.iterate(n, c.node.unroll, false, carries, []tensor{c.g.Arange(ir.I64, n)}, func(carries, iteration []tensor) (_, _ []tensor) {
			results := step(c.fold(iteration[0]), carries)
			return results[1 : 1+len(carries)], results[1+len(carries):]
		})
		return append(last, stacked...)
	}
	return counted(c, n, going, carries, step)
}

// alwaysTrue reports whether a loop's body returns true, or the condition that it is given.
func alwaysTrue(body *graph) bool {
	v := body.results[0]
	for v != nil && v.def != nil && (v.def.kind == "Identity" || v.def.kind == "Cast") {
		v = at(v.def.in, 0)
	}
	return v == body.params[1] || v != nil && v.data != nil && v.data.DType == ir.Bool && slices.Equal(v.data.Data, []byte{1})
}

type loopStep func(iteration tensor, carries []tensor) []tensor

func while(c *call, going tensor, carries []tensor, step loopStep) []tensor {
	if !c.has(0) && !c.has(1) {
		refuse("it never ends")
	}
	return builder.While(append([]tensor{c.g.Const(0), going}, carries...), func(state []tensor) tensor {
		if c.has(0) {
			return state[1].And(state[0].Lt(c.in(0).Reshape()))
		}
		return state[1]
	}, func(state []tensor) []tensor {
		return append([]tensor{state[0].Add(1)}, step(state[0], state[2:])...)
	})[2:]
}

// guarded makes n iterations, of which those after the condition has failed do nothing. ran tells them apart.
func guarded(c *call, n int, going tensor, carries []tensor, step loopStep) (last, stacked []tensor, ran tensor) {
	state := append([]tensor{going}, carries...)
	state, stacked = c.iterate(n, c.node.unroll, false, state, []tensor{c.g.Arange(ir.I64, n)}, func(state, iteration []tensor) (_, _ []tensor) {
		var rows []tensor
		results := builder.Cond(state[0], func() []tensor {
			results := step(c.fold(iteration[0]), state[1:])
			rows = results[len(state):]
			return results
		}, func() []tensor {
			return slices.Concat(state, generate(len(rows), func(i int) tensor { return c.full(rows[i].DType(), 0, rows[i].Shape()...) }))
		})
		return results[:len(state)], append(results[len(state):], state[0])
	})
	return state[1:], stacked[:len(stacked)-1], stacked[len(stacked)-1]
}

// counted is a loop of at most n iterations. Its stacked outputs are as long as it ran.
func counted(c *call, n int, going tensor, carries []tensor, step loopStep) []tensor {
	results, stacked, ran := guarded(c, n, going, carries, step)
	for _, rows := range stacked {
		if c.obstacle(ran) == nil {
			results = append(results, rows.Narrow(0, 0, int(c.need(ran.Sum(), "the count of iterations").At(0))))
		} else {
			results = append(results, rows.Select(ran))
		}
	}
	return results
}

func scan(c *call) []tensor {
	if c.since(9) {
		return scanOnce(c, c.from(0), "scan_input_directions")
	}
	if c.has(0) {
		refuse("sequence_lens is not supported")
	}
	_, results := builder.Scan([]tensor(nil), c.from(1), func(_, row []tensor) (_, _ []tensor) { // over a batch
		return nil, scanOnce(c, row, "directions")
	})
	return results
}

func scanOnce(c *call, inputs []tensor, directions string) []tensor {
	body, scanned := required[*graph](c, "body"), required[int](c, "num_scan_inputs")
	carried := len(inputs) - scanned
	if scanned < 1 || carried < 0 || len(body.results) < carried {
		refuse("its body does not fit %d scanned tensors among %d inputs", scanned, len(inputs))
	}
	axes, reversed := c.each("scan_input_axes", scanned, 0), c.each(directions, scanned, 0)
	xs := generate(scanned, func(i int) tensor { return flipped(inputs[carried+i].MoveAxis(axes[i], 0), reversed[i]) })
	last, stacked := c.iterate(xs[0].Dim(0), c.node.unroll, false, inputs[:carried], xs, func(carries, rows []tensor) (_, _ []tensor) {
		results := c.graph(body, slices.Concat(carries, rows))
		return results[:carried], results[carried:]
	})
	axes, reversed = c.each("scan_output_axes", len(stacked), 0), c.each("scan_output_directions", len(stacked), 0)
	return slices.Concat(last, generate(len(stacked), func(i int) tensor { return flipped(stacked[i], reversed[i]).MoveAxis(0, axes[i]) }))
}

func flipped(x tensor, direction int) tensor {
	if direction == 0 {
		return x
	}
	return x.Flip(0)
}
