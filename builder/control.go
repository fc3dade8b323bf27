package builder

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// A ScanOption adjusts [Scan].
type ScanOption struct{ set func(*scanOptions) }

type scanOptions struct {
	iterations *int
	reverse    bool
}

// Turns sets the number of iterations, for a Scan over no tensor. [Iterate] and [Rollout] are shorter.
func Turns(n int) ScanOption { return ScanOption{func(o *scanOptions) { o.iterations = &n }} }

// Reverse makes a Scan start from the last row. The stacked results keep the
// order of the rows.
func Reverse() ScanOption { return ScanOption{func(o *scanOptions) { o.reverse = true }} }

// Scan is a loop with one iteration for each row of xs, along their first axis. body
// takes the carry and a row, and returns the next carry and a row of results.
// Scan returns the last carry, and the rows stacked.
//
// body runs once, while the graph is built. It may use any tensor from outside,
// assign variables, and draw random numbers, which differ in each iteration.
func Scan[C, X, Y Tensors](first C, xs X, body func(carry C, row X) (C, Y), opts ...ScanOption) (last C, stacked Y) {
	var o scanOptions
	for _, opt := range opts {
		if opt.set != nil {
			opt.set(&o)
		}
	}
	return scan("Scan", first, xs, body, o)
}

func scan[C, X, Y Tensors](name string, first C, xs X, body func(C, X) (C, Y), o scanOptions) (C, Y) {
	carries, scanned := listOf(first), listOf(xs)
	c := control{name: name, ok: body != nil}
	carried := 0
	iteration := func(params []Tensor) []Tensor {
		next, ys := body(fromList[C](params[:len(carries)]), fromList[X](params[len(carries):]))
		carried = len(listOf(next))
		return slices.Concat(listOf(next), listOf(ys))
	}
	results := c.run(slices.Concat(carries, scanned), func(b *build) []Tensor {
		return b.scan(carries, scanned, o, func(params []Tensor) []Tensor {
			results := c.call(b, iteration, params)
			b.requireCarries(carries, results[:carried])
			return results
		})
	})
	if c.failed {
		return fromList[C](c.poisoned(len(carries))), fromList[Y](results)
	}
	return fromList[C](results[:len(carries)]), fromList[Y](results[len(carries):])
}

// scan emits a Scan, whose body takes the carries and a row of each of scanned.
func (b *build) scan(carries, scanned []Tensor, o scanOptions, body func(params []Tensor) []Tensor) []Tensor {
	count := b.countRows(scanned, o.iterations)
	n := b.region(slices.Concat(typesOf(carries), rowTypes(scanned), []ir.Type{counter}), func(params []Tensor) []Tensor {
		last := len(params) - 1
		b.frame.loops = append(b.frame.loops, params[last])
		results := body(params[:last])
		b.frame.carryAssigned()
		return results
	})
	a := ir.Attrs{Count: count, Carries: len(carries) + len(n.assigned), Scanned: len(scanned) + 1, Reverse: o.reverse}
	return b.loop(ir.Scan, a, n, carries, append(scanned, b.counters(count)))
}

// While is a loop that applies body to the carry for as long as cond, a Bool
// with one element, is true of it. It returns the last carry. No gradient can
// pass through it; one can through [WhileAtMost].
func While[C Tensors](first C, cond func(carry C) Tensor, body func(carry C) C) C {
	carries := listOf(first)
	c := control{name: "While", ok: cond != nil && body != nil}
	test := func(carries []Tensor) []Tensor { return []Tensor{cond(fromList[C](carries))} }
	iteration := func(carries []Tensor) []Tensor { return listOf(body(fromList[C](carries))) }
	results := c.run(carries, func(b *build) []Tensor {
		// Before the user's carries come whether to go on, and the iterations so far.
		all := append([]Tensor{b.flag(c.call(b, test, carries)[0]), b.scalar(ir.I32, 0)}, carries...)
		n := b.region(typesOf(all), func(params []Tensor) []Tensor {
			b.frame.loops = append(b.frame.loops, params[1])
			next := c.call(b, iteration, params[2:])
			b.requireCarries(carries, next)
			iterations := b.emit(ir.Add, ir.Attrs{}, params[1], b.scalar(ir.I32, 1))
			again := b.flag(c.call(b, test, next)[0])
			b.frame.carryAssigned()
			return append([]Tensor{again, iterations}, next...)
		})
		return b.loop(ir.While, ir.Attrs{Carries: len(all) + len(n.assigned)}, n, all, nil)[2:]
	})
	if c.failed {
		results = c.poisoned(len(carries))
	}
	return fromList[C](results)
}

// loop emits a loop, in which the variables that n assigns are carried after the others.
func (b *build) loop(code ir.Op, a ir.Attrs, n nested, carries, scanned []Tensor) []Tensor {
	r, declared, assigned := n.region, len(carries)+len(scanned), len(n.assigned)
	r.Params = moveRange(r.Params, declared, assigned, len(carries))
	r.Results = moveRange(r.Results, len(r.Results)-assigned, assigned, len(carries))
	results := b.emitNode(code, a, []*ir.Region{r}, slices.Concat(carries, current(n.assigned), scanned, n.captures)...)
	return b.takeAssigned(n.assigned, results, len(carries))
}

// moveRange returns list with the count entries from start moved forward to the place to.
func moveRange[T any](list []T, start, count, to int) []T {
	return slices.Concat(list[:to], list[start:start+count], list[to:start], list[start+count:])
}

// Cond returns the results of then if pred, a Bool with one element, is true,
// and otherwise those of otherwise. Only that branch is computed, and only its
// checks and assignments take effect. Both run once while the graph is built.
func Cond[Y Tensors](pred Tensor, then, otherwise func() Y) Y {
	c := control{name: "Cond", ok: then != nil && otherwise != nil}
	results := c.run([]Tensor{pred}, func(b *build) []Tensor {
		branch := func(user func() Y) func() []Tensor {
			return func() []Tensor { return c.call(b, func([]Tensor) []Tensor { return listOf(user()) }, nil) }
		}
		return b.cond(b.flag(pred), branch(then), branch(otherwise))
	})
	return fromList[Y](results)
}

func (b *build) cond(flag Tensor, then, otherwise func() []Tensor) []Tensor {
	var branches [2]nested
	var types [2][]ir.Type
	var assigned []*Variable
	for i, branch := range []func() []Tensor{then, otherwise} {
		branches[i] = b.region(nil, func([]Tensor) []Tensor {
			results := branch()
			types[i] = typesOf(results)
			return results
		})
		for _, v := range branches[i].assigned {
			if !slices.Contains(assigned, v) {
				assigned = append(assigned, v)
			}
		}
	}
	if !slices.EqualFunc(types[0], types[1], ir.Type.Equal) {
		b.failf("one branch returns %v, but the other %v", types[0], types[1])
	}
	args := alignBranches(branches, assigned)
	results := b.emitNode(ir.Cond, ir.Attrs{}, []*ir.Region{branches[0].region, branches[1].region}, append([]Tensor{flag}, args...)...)
	return b.takeAssigned(assigned, results, len(types[0]))
}

// alignBranches makes the branches take the same operands, which it returns,
// and return the same variables.
func alignBranches(branches [2]nested, assigned []*Variable) []Tensor {
	args := current(assigned)
	var params [2]map[int]*ir.Value
	for i, n := range branches {
		params[i] = map[int]*ir.Value{}
		for k, t := range slices.Concat(current(n.assigned), n.captures) {
			at := 0
			for at < len(args) && (args[at] != t || params[i][at] != nil) {
				at++
			}
			if at == len(args) {
				args = append(args, t)
			}
			params[i][at] = n.region.Params[k]
		}
	}
	for i, n := range branches {
		r := n.region
		r.Params = rewrite.New(typesOf(args)...).Region.Params
		for at, p := range params[i] {
			r.Params[at] = p
		}
		own := len(r.Results) - len(n.assigned)
		last := slices.Clone(r.Params[:len(assigned)])
		for k, v := range n.assigned {
			last[slices.Index(assigned, v)] = r.Results[own+k]
		}
		r.Results = append(r.Results[:own], last...)
	}
	return args
}

// counter is the type of a loop's count of iterations.
var counter = ir.Type{DType: ir.I32}

// counters returns the number of each of count iterations.
func (b *build) counters(count int) Tensor {
	return b.emit(ir.Iota, ir.Attrs{To: ir.Type{DType: ir.I32, Shape: []int{count}}})
}

// countRows returns the size that the first axes of xs share with iterations, which may be nil.
func (b *build) countRows(xs []Tensor, iterations *int) int {
	for _, x := range xs {
		if x.Rank() == 0 {
			b.failf("%v has no rows", x)
		}
		if iterations == nil {
			iterations = &x.val.Shape[0]
		}
		if x.val.Shape[0] != *iterations {
			b.failf("%v should have %d rows, one for each iteration", x, *iterations)
		}
	}
	if iterations == nil {
		b.misusef("give it a tensor to go through, or Turns(n)")
	}
	if *iterations < 0 {
		b.misusef("the number of iterations must be at least 0, not %d", *iterations)
	}
	return *iterations
}

func (b *build) requireCarries(first, next []Tensor) {
	if !slices.EqualFunc(typesOf(first), typesOf(next), ir.Type.Equal) {
		b.failf("the carry starts as %v, but an iteration makes it %v; start it with the shape and type that it keeps, as by Expand or To", first, next)
	}
}

// flag returns a condition as a scalar.
func (b *build) flag(t Tensor) Tensor {
	if t.DType() != ir.Bool || t.val.Elements() != 1 {
		b.failf("the condition must be one bool, not %v; Where chooses element by element", t)
	}
	return b.reshape(t, nil)
}
