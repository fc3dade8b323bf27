package machine

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/gradc/gradc/codegen/loop"
)

// A body is reached from its head and from its own end, or is skipped. All those paths must
// agree on what each register holds. So the state at the head is recorded in a frame, and
// the body restores it before its End. A loop first chooses that state, since a value that
// is in a register at the head costs nothing in any iteration.

// enter opens the body of a For or an If.
func (a *allocator) enter(head *node) {
	body := a.nodes[a.at+1 : head.end+1]
	if head.op == loop.For {
		a.chooseResidents(body, head.pressure)
	}
	// What the body writes may already be dirty when the second iteration starts.
	for i := range body {
		if h := &a.homes[body[i].dst]; h.inRegister {
			h.dirty = true
		}
	}
	f := frame{end: head.end, held: a.held}
	for c := range classes {
		for r, x := range a.held[c] {
			if a.homes[x].dirty {
				f.dirty[c] |= 1 << r
			}
		}
	}
	a.frames = append(a.frames, f)
	a.put(Instr{Op: head.op, Imm: head.imm, Innermost: head.innermost, Args: [3]Operand{a.locate(head.args[0])}})
}

// chooseResidents fills the registers that a loop's body does not need for
// itself: first with the outer values that it uses most, then with its
// constants, and last with whatever is in a register already.
func (a *allocator) chooseResidents(body []node, pressure [classes]int32) {
	candidates := a.weighOuterValues(body)
	room := a.roomBeside(pressure, candidates)
	for c := range classes {
		for _, x := range a.held[c] {
			if x != none && a.homes[x].weight == 0 {
				candidates = append(candidates, x)
			}
		}
	}
	slices.SortFunc(candidates, func(x, y id) int {
		return cmp.Or(cmp.Compare(a.priority(y), a.priority(x)), cmp.Compare(y, x))
	})

	// All evictions come first, so that the loads find free registers.
	residents := candidates[:0]
	for _, x := range candidates {
		h := &a.homes[x]
		h.weight = 0
		switch {
		case room[h.class] > 0:
			room[h.class]--
			residents = append(residents, x)
		case h.inRegister:
			a.evict(x)
		}
	}
	for _, x := range residents {
		a.load(x)
	}
	a.candidates = candidates
}

// Each body within a loop is taken to run eight times as often as its parent, down to a
// depth at which the weights still cannot overflow.
const (
	weightBitsPerDepth = 3
	maxWeightedDepth   = 6
)

// weighOuterValues returns the values that a loop's body takes from outside, and
// gives each the estimated number of its uses as its weight.
func (a *allocator) weighOuterValues(body []node) []id {
	outer := a.candidates[:0]
	end := a.at + int32(len(body))
	depth := 0
	for i := range body {
		n := &body[i]
		for _, x := range n.touches() {
			// Of the values that the body touches, only outer ones reach its End.
			if x > scratchPointer && a.values[x].last >= end {
				if a.homes[x].weight == 0 {
					outer = append(outer, x)
				}
				a.homes[x].weight += 1 << (weightBitsPerDepth * min(depth, maxWeightedDepth))
			}
		}
		switch {
		case n.opensBody():
			depth++
		case n.op == End:
			depth--
		}
	}
	return outer
}

// roomBeside returns how many registers of each class the outer values of a body may keep.
// If some must stay in memory, it leaves one register for them to pass through, but never
// takes a variable's for the sake of a constant.
func (a *allocator) roomBeside(pressure [classes]int32, outer []id) (room [classes]int) {
	var all, variables [classes]int
	for _, x := range outer {
		c := a.homes[x].class
		all[c]++
		if !a.values[x].constant {
			variables[c]++
		}
	}
	for c := range classes {
		room[c] = bits.OnesCount32(a.Registers[c]) - int(pressure[c])
		switch {
		case variables[c] > room[c]:
			room[c]--
		case all[c] > room[c]:
			room[c] = max(variables[c], room[c]-1)
		}
	}
	return room
}

// priority ranks a candidate for a register. Any variable that the loop uses comes before
// all constants, which are never stored and can often be memory operands.
func (a *allocator) priority(x id) int {
	const aboveConstants = 1 << 30
	weight := a.homes[x].weight
	if a.values[x].constant || weight == 0 {
		return weight
	}
	return weight + aboveConstants
}

// leave closes a body, with the registers as they were at its head.
func (a *allocator) leave(end *node) {
	f := pop(&a.frames)
	for c := range classes {
		want := &f.held[c]
		for r := range a.held[c] {
			if x := a.held[c][r]; x != none && !slices.Contains(want[:], x) {
				a.evict(x)
			}
		}
		for r, x := range want {
			if x == none {
				continue
			}
			if other := a.held[c][r]; other != x {
				if other != none {
					a.evict(other)
				}
				a.moveTo(x, uint8(r))
			}
			a.homes[x].dirty = f.dirty[c]>>r&1 != 0
		}
	}
	a.put(Instr{Op: End, Args: [3]Operand{a.locate(end.args[0])}})
}
