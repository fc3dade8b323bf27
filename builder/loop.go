package builder

import (
	"math"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// This file has the loops that are made of [Scan].

// Iterate applies body to the carry n times, and returns the last carry. It is a [Scan] with no rows.
func Iterate[C Tensors](n int, first C, body func(carry C) C) C {
	var iteration func(C, []Tensor) (C, []Tensor)
	if body != nil {
		iteration = func(carry C, _ []Tensor) (C, []Tensor) { return body(carry), nil }
	}
	last, _ := scan("Iterate", first, nil, iteration, scanOptions{iterations: &n})
	return last
}

// Rollout is like [Iterate], but body also returns a row of results. Rollout returns those stacked.
func Rollout[C, Y Tensors](n int, first C, body func(carry C) (C, Y)) (last C, stacked Y) {
	var iteration func(C, []Tensor) (C, Y)
	if body != nil {
		iteration = func(carry C, _ []Tensor) (C, Y) { return body(carry) }
	}
	return scan("Rollout", first, nil, iteration, scanOptions{iterations: &n})
}

// WhileAtMost is a [While] that runs at most the given number of iterations, and through which gradients
// pass. If cond is still true after that many, the call fails. To stop there instead, count in the carry.
//
// Time and memory grow only with the logarithm of most, so it can be generous.
func WhileAtMost[C Tensors](most int, first C, cond func(carry C) Tensor, body func(carry C) C) C {
	carries := listOf(first)
	c := control{name: "WhileAtMost", ok: cond != nil && body != nil}
	test := func(carries []Tensor) []Tensor { return []Tensor{cond(fromList[C](carries))} }
	iteration := func(carries []Tensor) []Tensor { return listOf(body(fromList[C](carries))) }
	results := c.run(carries, func(b *build) []Tensor {
		if most < 0 || most > math.MaxInt32 {
			b.misusef("the most iterations must be from 0 to %d, not %d", math.MaxInt32, most)
		}
		// Before the user's carries come whether to go on, and the iterations so far.
		state := append([]Tensor{b.flag(c.call(b, test, carries)[0]), b.scalar(ir.I32, 0)}, carries...)
		running := func(state []Tensor) Tensor { return state[0].And(state[1].Lt(most)) }
		state = b.skippable(loopWidths(most), state, running, func(state []Tensor) []Tensor {
			next := c.call(b, iteration, state[2:])
			b.requireCarries(carries, next)
			return append([]Tensor{b.flag(c.call(b, test, next)[0]), state[1].Add(1)}, next...)
		})
		ended := state[0].Not()
		b.check(ended, ended, diag.CheckFailed, "%s: the condition is still true after %d iterations", b.call, most)
		return state[2:]
	})
	if c.failed {
		results = c.poisoned(len(carries))
	}
	return fromList[C](results)
}

// skippable applies step to state for as long as running is true of it, but at most the product of widths times.
//
// One Scan around a Cond would do that, but its gradient would save a row, and add up the
// weights' gradients, for each iteration that might have run. So the loops nest, and
// one Cond skips a whole inner loop:
//
//	for range widths[0] {
//		if running(state) {
//			state = checkpoint(for range widths[1] {
//				if running(state) { state = step(state) }
//			})
//		}
//	}
//
// A Cond fills the residuals of the branch not taken with zeros. The checkpoint leaves
// it none, at the price of one more forward pass for each level.
func (b *build) skippable(widths []int, state []Tensor, running func([]Tensor) Tensor, step func([]Tensor) []Tensor) []Tensor {
	inner := step
	if len(widths) > 1 {
		inner = func(state []Tensor) []Tensor {
			return b.checkpoint(state, func(state []Tensor) []Tensor { return b.skippable(widths[1:], state, running, step) })
		}
	}
	return b.scan(state, nil, scanOptions{iterations: &widths[0]}, func(state []Tensor) []Tensor {
		return b.cond(running(state),
			func() []Tensor { return inner(state) },
			func() []Tensor { return state })
	})
}

// maxLoopWidth bounds the iterations that one level of a [WhileAtMost] skips one by one.
const maxLoopWidth = 32

// loopWidths returns the fewest equal counts, none above maxLoopWidth, whose product is at least most.
func loopWidths(most int) []int {
	for levels := 1; ; levels++ {
		for width := 1; width <= maxLoopWidth; width++ {
			if math.Pow(float64(width), float64(levels)) >= float64(most) {
				return slices.Repeat([]int{width}, levels)
			}
		}
	}
}
