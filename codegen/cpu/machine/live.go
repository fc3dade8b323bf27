package machine

import "github.com/gradc/gradc/codegen/loop"

// Liveness needs no dataflow analysis here. A value lives from its first write to its last
// use, unless that use is in a body which the value comes into from outside. The next
// iteration may need it again, so it then lives to that body's End:
//
//	a = ...            ┬ a
//	for {              │
//	  b = add a, a     │ ┬ b      the loop's pressure is 1: only b is its own
//	  store b          │ ┴
//	}                  ┴

// findBodies tells each For and If where its body ends, and whether it is an innermost loop.
func (f *function) findBodies() {
	var open []int32
	latestFor := int32(-1)
	for i := range f.nodes {
		switch f.nodes[i].op {
		case loop.For:
			latestFor = int32(i)
			open = append(open, int32(i))
		case loop.If:
			open = append(open, int32(i))
		case End:
			head := pop(&open)
			f.nodes[head].end = int32(i)
			f.nodes[head].innermost = head == latestFor
		}
	}
}

// findLiveRanges fills in each value's uses, and the position at which it dies.
func (f *function) findLiveRanges() {
	f.reserveUses()
	var open []int32 // the heads of the bodies around position i
	for i := range f.nodes {
		n := &f.nodes[i]
		for _, x := range n.touches() {
			if x == none {
				continue
			}
			v := &f.values[x]
			if len(v.uses) == 0 && x > lastTile && !v.constant {
				v.depth = int32(len(open)) // where it is first written: for an induction variable, before its loop
			}
			v.uses = append(v.uses, int32(i))
			v.last = int32(i)
			if int(v.depth) < len(open) {
				v.last = f.nodes[open[v.depth]].end
			}
		}
		switch {
		case n.opensBody():
			open = append(open, int32(i))
		case n.op == End:
			pop(&open)
		}
	}
}

// reserveUses gives all the lists of uses their room in one allocation.
func (f *function) reserveUses() {
	counts := make([]int32, len(f.values))
	total := 0
	for i := range f.nodes {
		for _, x := range f.nodes[i].touches() {
			if x != none {
				counts[x]++
				total++
			}
		}
	}
	room := make([]int32, total)
	for x, count := range counts {
		f.values[x].uses = room[:0:count]
		room = room[count:]
	}
}

// findPressure finds how many registers each body needs for its own values.
func (f *function) findPressure() {
	change := make([][classes]int32, len(f.nodes)) // in the number of live values, at each position
	for x := lastTile + 1; int(x) < len(f.values); x++ {
		if v := &f.values[x]; len(v.uses) > 0 && !v.constant {
			change[v.uses[0]][f.Class(v.kind)]++
			change[v.last][f.Class(v.kind)]--
		}
	}

	type openBody struct {
		head    *node
		outside [classes]int32 // what was live there
	}
	var open []openBody
	var live [classes]int32
	for i := range f.nodes {
		switch n := &f.nodes[i]; {
		case n.opensBody():
			open = append(open, openBody{n, live})
		case n.op == End:
			pop(&open)
		}
		for c, delta := range change[i] {
			live[c] += delta
			if delta <= 0 {
				continue
			}
			for _, b := range open {
				b.head.pressure[c] = max(b.head.pressure[c], live[c]-b.outside[c])
			}
		}
	}
}

func pop[T any](stack *[]T) T {
	top := (*stack)[len(*stack)-1]
	*stack = (*stack)[:len(*stack)-1]
	return top
}
