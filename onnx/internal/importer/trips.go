package importer

import (
	"math"
	"slices"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
)

// tripCount returns how many iterations a Loop makes, if that follows from constants. Keras's
// recurrent layers are such loops: beside their state they carry a counter, which the condition
// compares with the number of steps. The Loop's first condition must be true, and its own
// limit known or absent.
//
// It runs the part of the body that the condition needs, while the graph is built.
func tripCount(c *call, body *graph, carries []tensor) (trips int, ok bool) {
	counter, deciding := conditionSlice(c.node, body)
	var first []tensor
	for _, i := range deciding {
		if c.obstacle(carries[i]) != nil {
			return 0, false
		}
		first = append(first, carries[i])
	}
	step := func(iteration tensor, state []tensor) []tensor {
		args := slices.Concat([]tensor{iteration, c.g.Const(true)}, carries) // the others give only their shapes
		for j, i := range deciding {
			args[2+i] = state[j]
		}
		results := c.graph(counter, args)
		results[0] = results[0].Reshape()
		requireCarries(state, results[1:])
		return results
	}

	// Most loops are short, so the bound starts low and grows.
	const firstBound, growth = 16, 8
	limit := c.intOr(0, math.MaxInt)
	for bound := firstBound; bound <= limits.ONNXCounted && (!c.node.unroll || bound <= limits.ONNXUnrolled); bound *= growth {
		n := min(bound, limit)
		_, _, ran := guarded(c, n, c.g.Const(true), first, step)
		total, err := c.evaluate(ran.To(ir.I64).Sum())
		if err != nil {
			break
		}
		if trips = int(total.At(0)); trips < n || n == limit {
			return trips, true
		}
	}
	return 0, false
}

// conditionSlice returns the part of a loop's body that computes the condition, and then the
// next value of each carry on which that depends. deciding lists those carries.
func conditionSlice(loop *node, body *graph) (slice *graph, deciding []int) {
	needed := reach(body.results[:1], func(v *value) []*value {
		if v.loop != nil && v.loop != loop {
			return nil
		}
		return v.sources()
	})
	slice = &graph{params: body.params, results: []*value{body.results[0]}}
	for i, param := range body.params[2:] {
		if needed[param] {
			deciding = append(deciding, i)
			slice.results = append(slice.results, body.results[1+i])
		}
	}

	built := reach(slice.results, func(v *value) []*value { // also for their shapes alone
		if v.def == nil {
			return nil
		}
		return slices.Concat(v.def.in, v.sources())
	})
	for _, n := range body.nodes {
		if slices.ContainsFunc(n.out, func(v *value) bool { return built[v] }) {
			slice.nodes = append(slice.nodes, n)
		}
	}
	return slice, deciding
}
