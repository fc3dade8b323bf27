package runtime

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// A guard protects a set of variables that are assigned together, so that a call
// takes one or two locks however many variables it has.
//
// Changing a variable takes both the turn and the write lock, so either the turn or
// the read lock keeps it still. A writer computes holding only the turn, and
// readers pass it until it commits. All turns are taken before any lock, and both in
// the order of rank.
type guard struct {
	rank uint64
	turn chan struct{} // a mutex that a context can stop waiting for
	mu   sync.RWMutex
}

var guardRanks atomic.Uint64

func newGuard() *guard { return &guard{rank: guardRanks.Add(1), turn: make(chan struct{}, 1)} }

// guards is a set, in the order of rank.
type guards []*guard

// guardsOf returns the guards of the variables with the given indices.
func (m *Module) guardsOf(variables ...[]int) guards {
	var gs guards
	for _, i := range slices.Concat(variables...) {
		if g := m.vars[i].guard; !slices.Contains(gs, g) {
			gs = append(gs, g)
		}
	}
	slices.SortFunc(gs, func(a, b *guard) int { return cmp.Compare(a.rank, b.rank) })
	return gs
}

func (gs guards) takeTurns(ctx context.Context) error {
	for i, g := range gs {
		select {
		case g.turn <- struct{}{}:
			continue // a select with two cases costs several times as much
		default:
		}
		select {
		case g.turn <- struct{}{}:
		case <-ctx.Done():
			gs[:i].endTurns()
			return ctx.Err()
		}
	}
	return nil
}

func (gs guards) endTurns() {
	for _, g := range gs {
		<-g.turn
	}
}

func (gs guards) rlock() {
	for _, g := range gs {
		g.mu.RLock()
	}
}

func (gs guards) runlock() {
	for _, g := range gs {
		g.mu.RUnlock()
	}
}

func (gs guards) lock() {
	for _, g := range gs {
		g.mu.Lock()
	}
}

func (gs guards) unlock() {
	for _, g := range gs {
		g.mu.Unlock()
	}
}
