package runtime

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
)

// A mutex is one that a context can stop waiting for.
type mutex chan struct{}

func newMutex() mutex { return make(mutex, 1) }

func (m mutex) lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil // a select with two cases costs several times as much
	default:
	}
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m mutex) unlock() { <-m }

// A semaphore admits as many holders as its capacity, in the order in which they come.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error { return mutex(s).lock(ctx) }

func (s semaphore) release() { <-s }

// A guard protects a set of variables that are assigned together, so that a call
// takes one or two locks however many variables it has.
//
// It can be held in three ways:
//
//	asWriter   the writer's lock   keeps out other writers   for a whole call that assigns
//	toRead     the read lock       keeps out a commit        while a call computes
//	toCommit   the commit lock     keeps out readers         while the variables change
//
// Changing a variable takes both the writer's lock and the commit lock, so either the
// writer's lock or the read lock keeps it still. Readers therefore pass a writer for as
// long as it only computes. All writer's locks are taken before any of the other two,
// and each kind in the order of rank, so there is no deadlock.
//
// The read and commit locks are not a sync.RWMutex because one long reader would
// then hold up a writer, and every reader behind that, with no regard for their contexts.
type guard struct {
	rank    uint64
	version uint64 // advanced by every change to one of its variables
	writer  mutex

	readers atomic.Int64  // plus closed, while a writer has the gate
	gate    mutex         // where readers queue behind a writer
	drained chan struct{} // tells the writer that the last reader may have left
}

// closed makes the count of readers negative, so that one atomic add tells a reader that it must queue.
const closed = -1 << 62

var guardRanks atomic.Uint64

func newGuard() *guard {
	return &guard{rank: guardRanks.Add(1), writer: newMutex(), gate: newMutex(), drained: make(chan struct{}, 1)}
}

func (g *guard) lockWriter(ctx context.Context) error { return g.writer.lock(ctx) }

func (g *guard) unlockWriter() { g.writer.unlock() }

func (g *guard) rlock(ctx context.Context) error {
	readers := g.readers.Add(1)
	if readers > 0 {
		return nil
	}
	// A commit is waiting or running. Back out, and come in after it.
	g.runlock()
	if err := g.gate.lock(ctx); err != nil {
		return err
	}
	g.readers.Add(1)
	g.gate.unlock()
	return nil
}

func (g *guard) runlock() {
	readers := g.readers.Add(-1)
	if readers == closed { // the last one out, and a commit is waiting
		select {
		case g.drained <- struct{}{}:
		default:
		}
	}
}

func (g *guard) lockCommit(ctx context.Context) error {
	if err := g.gate.lock(ctx); err != nil {
		return err
	}
	g.readers.Add(closed)
	for g.readers.Load() != closed {
		select {
		case <-g.drained:
		case <-ctx.Done():
			g.unlockCommit()
			return ctx.Err()
		}
	}
	return nil
}

// tryCommit takes the commit lock if that needs no waiting.
func (g *guard) tryCommit() bool {
	select {
	case g.gate <- struct{}{}:
	default:
		return false
	}
	taken := g.readers.CompareAndSwap(0, closed)
	if !taken {
		g.gate.unlock()
	}
	return taken
}

func (g *guard) unlockCommit() {
	g.readers.Add(-closed)
	g.gate.unlock()
}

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

// A right is one of the three ways to hold a guard.
type right struct {
	take    func(*guard, context.Context) error
	release func(*guard)
}

var (
	asWriter = right{(*guard).lockWriter, (*guard).unlockWriter}
	toRead   = right{(*guard).rlock, (*guard).runlock}
	toCommit = right{(*guard).lockCommit, (*guard).unlockCommit}
)

// take takes a right on all of the guards or, if ctx ends first, on none.
func (gs guards) take(ctx context.Context, r right) error {
	for i, g := range gs {
		if err := r.take(g, ctx); err != nil {
			gs[:i].release(r)
			return err
		}
	}
	return nil
}

// tryCommit takes all the commit locks or none. It never waits, so the caller may have read locks of any rank.
func (gs guards) tryCommit() bool {
	for i, g := range gs {
		if !g.tryCommit() {
			gs[:i].release(toCommit)
			return false
		}
	}
	return true
}

// hold is take for those who wait as long as it takes.
func (gs guards) hold(r right) { _ = gs.take(context.Background(), r) }

func (gs guards) release(r right) {
	for _, g := range gs {
		r.release(g)
	}
}
