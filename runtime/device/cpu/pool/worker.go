package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gradc/gradc/internal/sys/clock"
)

const (
	// spinTime is how long a worker stays awake with nothing to do. Waking it takes
	// tens of microseconds, longer than many jobs.
	spinTime = 300 * time.Microsecond
	// politeTime is how long it does so without offering its core to other threads.
	politeTime = 10 * time.Microsecond
	// yieldEvery is how often a worker offers its processor to other goroutines. If
	// it waited to be preempted, that might happen while it held tiles.
	yieldEvery = time.Millisecond
)

// A worker is a goroutine that helps whichever team has hired it.
type worker struct {
	invitation atomic.Pointer[seat]
	parked     atomic.Bool
	wake       chan struct{}
	_          [128]byte
	hired      atomic.Bool
	_          [128]byte
}

var (
	workers atomic.Pointer[[]*worker]
	growing sync.Mutex
)

func init() { workers.Store(new([]*worker)) }

// workerAt returns the process's i'th worker, starting it if need be.
func workerAt(i int) *worker {
	if all := *workers.Load(); i < len(all) {
		return all[i]
	}
	growing.Lock()
	defer growing.Unlock()
	all := *workers.Load()
	for len(all) <= i {
		w := &worker{wake: make(chan struct{}, 1)}
		all = append(all, w)
		go w.serve()
	}
	workers.Store(&all)
	return all[i]
}

func (w *worker) invite(s *seat) {
	w.invitation.Store(s)
	if w.parked.Load() && w.parked.CompareAndSwap(true, false) {
		w.wake <- struct{}{}
	}
}

func (w *worker) serve() {
	start := clock.Now()
	var yielded time.Duration
	for {
		now := clock.Since(start)
		if now-yielded > yieldEvery {
			runtime.Gosched()
			yielded = clock.Since(start)
		}
		for !w.spin() {
			if idle := clock.Since(start) - now; idle > spinTime {
				w.park()
				now = clock.Since(start)
				yielded = now
			} else if idle > politeTime {
				yieldCore()
			}
		}
		if s := w.invitation.Swap(nil); s.taken.CompareAndSwap(false, true) {
			s.work()
			s.taken.Store(false)
		}
	}
}

// spin reports whether an invitation came within a few microseconds.
func (w *worker) spin() bool {
	for range 128 {
		if w.invitation.Load() != nil {
			return true
		}
		pause()
	}
	return false
}

// park sleeps until the next invitation.
func (w *worker) park() {
	w.parked.Store(true)
	if w.invitation.Load() == nil || !w.parked.CompareAndSwap(true, false) {
		<-w.wake
	}
}
