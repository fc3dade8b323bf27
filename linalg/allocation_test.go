// Under the race detector, a sync.Pool drops some of what it is given.

//go:build !race

package linalg_test

import "testing"

func TestSteadyCallsAllocateNothing(t *testing.T) {
	if len(backends) == 1 {
		t.Skip("the interpreter allocates")
	}
	for name, f := range functions {
		compiled, a := compile(t, f, []int{2, 40, 40}), random(2, 40, 40)
		y := call(t, compiled, a)
		if allocations := testing.AllocsPerRun(3, func() { compiled.Call(a, &y) }); allocations > 0 {
			t.Errorf("%s makes %v allocations", name, allocations)
		}
	}
}
