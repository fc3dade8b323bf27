package runtime

import (
	"slices"
	"sync"
)

// keys hands out what random draws depend on: the seed, and the number of a call
// among the successful calls of its function.
//
// Calls that assign nothing run side by side, so a call reserves its number when it
// starts. If it fails, the next call gets that number.
type keys struct {
	mu     sync.Mutex
	seed   int64
	counts []count // by function
	epoch  int     // how many times the state has been replaced
}

type count struct {
	succeeded int64
	next      int64   // the lowest number never handed out
	returned  []int64 // lower numbers that are free again, in ascending order
}

// A ticket is a reserved key.
type ticket struct {
	key   [2]int64
	epoch int
}

func (k *keys) reserve(function int) ticket {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := &k.counts[function]
	n := c.next
	if len(c.returned) > 0 {
		n = c.returned[0]
		c.returned = slices.Delete(c.returned, 0, 1)
	} else {
		c.next++
	}
	return ticket{[2]int64{k.seed, n}, k.epoch}
}

func (k *keys) settle(function int, t ticket, succeeded bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch c := &k.counts[function]; {
	case t.epoch != k.epoch:
	case succeeded:
		c.succeeded++
	default:
		at, _ := slices.BinarySearch(c.returned, t.key[1])
		c.returned = slices.Insert(c.returned, at, t.key[1])
	}
}

// A keyState is what a checkpoint or a fork keeps of keys.
type keyState struct {
	seed   int64
	counts []int64
}

func (k *keys) state() keyState {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := keyState{seed: k.seed}
	for _, c := range k.counts {
		s.counts = append(s.counts, c.succeeded)
	}
	return s
}

func (k *keys) restore(s keyState) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.seed, k.counts = s.seed, make([]count, len(s.counts))
	for i, n := range s.counts {
		k.counts[i] = count{succeeded: n, next: n}
	}
	k.epoch++
}
