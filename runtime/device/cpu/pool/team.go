// Package pool spreads the tiles of a kernel over threads.
//
// The process has one set of workers. A call hires those that are free, and does
// the work itself if none is. It waits for tiles and never for a worker, so a
// worker that is asleep or has no processor costs nothing but its help.
//
// This package is gradc's own, and may change in any release.
package pool

import (
	"math"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/gradc/gradc/runtime/program"
)

const (
	// shareNanos is the least work that is worth handing to another thread.
	shareNanos = 2500
	// rangeNanos is the most work given to one call of a kernel, which can be
	// neither preempted nor cancelled.
	rangeNanos = 50_000
	// rangesPerShare leaves a thread that finishes early something to take over.
	rangesPerShare = 4
	// patience is how many spins the caller waits before it suspects that a
	// worker needs its processor.
	patience = 4096
)

// Cancelled is the status of a job that was cut short.
const Cancelled = -1

// A Job is all tiles of one kernel.
type Job struct {
	Kernel   program.Kernel
	Operands []unsafe.Pointer // the first is overwritten with a thread's scratch
	Tiles    int
	Nanos    int             // a rough time for all tiles on one thread
	Done     <-chan struct{} // closed to cancel; may be nil

	first int // the kernel's number for the first tile
}

// run calls the kernel on some of the job's tiles.
func (j *Job) run(operands []unsafe.Pointer, first, last int) int {
	return j.Kernel(&operands[0], j.first+first, j.first+last)
}

// A Team runs the jobs of one call at a time.
type Team struct {
	seats []seat // the first is the caller's
	hired []*worker
	limit int // on len(hired) in this call, or -1 before its first large job

	// Policy says which of this call's jobs are shared. The zero Policy shares all that can be.
	Policy Policy

	// A worker may read job only while it holds tiles: they keep it from ending.
	job     Job
	grain   atomic.Int64
	failure atomic.Uint64 // the first tile of the lowest range that failed, then its status
	_       [128]byte
	pending atomic.Int64 // tiles
	_       [120]byte
}

const noFailure = math.MaxUint64

// A seat is what one thread needs to work in a team.
type seat struct {
	team     *Team
	index    int
	scratch  unsafe.Pointer
	operands []unsafe.Pointer
	share    atomic.Uint64 // the unclaimed tiles: first, then last
	taken    atomic.Bool   // a worker that is late from an earlier call may still be here
	_        [128]byte
}

// NewTeam returns a team of at most the given number of threads, the caller's included.
func NewTeam(threads int) *Team {
	t := &Team{seats: make([]seat, threads), hired: make([]*worker, 0, threads), limit: -1}
	for i := range t.seats {
		t.seats[i].team, t.seats[i].index = t, i
	}
	return t
}

// Equip gives each thread its scratch, and room for the given number of operands.
func (t *Team) Equip(operands int, scratch func(thread int) unsafe.Pointer) {
	for i := range t.seats {
		t.seats[i].scratch = scratch(i)
		t.seats[i].operands = make([]unsafe.Pointer, operands)
	}
}

// RunWaves is like [Team.Run] for a kernel that has j.Tiles tiles in each of
// several waves, which must not overlap in time. j.Nanos is for them all.
func (t *Team) RunWaves(j *Job, waves int) int {
	if waves <= 1 {
		return t.Run(j)
	}
	j.Nanos /= waves
	for wave := range waves {
		if Closed(j.Done) {
			return Cancelled
		}
		j.first = wave * j.Tiles
		if status := t.Run(j); status != 0 {
			return status
		}
	}
	return 0
}

// Run runs a job. It returns 0, [Cancelled], or the status of the lowest tile that failed.
func (t *Team) Run(j *Job) int {
	if j.Nanos < max(thresholds[0], t.Policy.threshold) || j.Tiles < 2 {
		if j.Tiles == 0 {
			return 0
		}
		j.Operands[0] = t.seats[0].scratch
		return j.run(j.Operands, 0, j.Tiles)
	}
	grain := j.tilesIn(rangeNanos)
	if uint64(j.Tiles) > math.MaxUint32 { // more than a share can count
		return t.runAlone(j, grain)
	}
	n := 1 + t.hire(min(len(t.seats), j.Tiles, j.Nanos/shareNanos)-1)
	if n == 1 {
		return t.runAlone(j, grain)
	}
	return t.runTogether(j, min(grain, max(j.Tiles/(n*rangesPerShare), j.tilesIn(shareNanos))), n)
}

// tilesIn returns how many tiles take the given time: at least one, at most all.
func (j *Job) tilesIn(nanos int) int {
	return max(1, int(float64(j.Tiles)*min(1, float64(nanos)/float64(j.Nanos))))
}

// Closed reports, without waiting, whether done is closed.
func Closed(done <-chan struct{}) bool {
	if done == nil {
		return false
	}
	if runtime.GOARCH == "wasm" { // where nothing is preempted, so whoever would close it must be let in
		runtime.Gosched()
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func (t *Team) runAlone(j *Job, grain int) int {
	j.Operands[0] = t.seats[0].scratch
	for first := 0; first < j.Tiles; first += grain {
		if Closed(j.Done) {
			return Cancelled
		}
		if status := j.run(j.Operands, first, min(first+grain, j.Tiles)); status != 0 {
			return status
		}
	}
	return 0
}

func (t *Team) runTogether(j *Job, grain, threads int) int {
	t.job = *j
	t.grain.Store(int64(grain))
	t.failure.Store(noFailure)
	t.pending.Store(int64(j.Tiles))
	for i := range threads {
		edge := func(i int) uint64 { return uint64(j.Tiles) * uint64(i) / uint64(threads) }
		t.seats[i].share.Store(edge(i)<<32 | edge(i+1))
	}
	for i, w := range t.hired[:threads-1] {
		w.invite(&t.seats[i+1])
	}
	t.seats[0].work()
	for spins := 0; t.pending.Load() != 0; spins++ {
		if spins < patience {
			pause()
		} else {
			runtime.Gosched()
		}
	}
	if Closed(j.Done) {
		return Cancelled
	}
	if f := t.failure.Load(); f != noFailure {
		return int(uint32(f))
	}
	return 0
}

// work runs the seat's own share, which is the same from job to job and so is
// likely to be in its cache, and then what is left of the others'.
func (s *seat) work() {
	t, done := s.team, 0
	for k := range t.seats {
		from := &t.seats[(s.index+k)%len(t.seats)]
		for {
			first, last := from.claim(k == 0)
			if first == last {
				break
			}
			if done == 0 {
				copy(s.operands, t.job.Operands)
				s.operands[0] = s.scratch
			}
			s.run(first, last)
			done += last - first
		}
	}
	if done > 0 {
		clear(s.operands[:len(t.job.Operands)])
		t.pending.Add(int64(-done))
	}
}

// claim takes a range from one end of the seat's share.
func (s *seat) claim(front bool) (first, last int) {
	for {
		share := s.share.Load()
		lo, hi := share>>32, share&math.MaxUint32
		if lo == hi {
			return 0, 0
		}
		n := min(hi-lo, uint64(s.team.grain.Load()))
		if front && s.share.CompareAndSwap(share, share+n<<32) {
			return int(lo), int(lo + n)
		}
		if !front && s.share.CompareAndSwap(share, share-n) {
			return int(hi - n), int(hi)
		}
	}
}

// run runs a range, unless its outcome can no longer matter.
func (s *seat) run(first, last int) {
	t := s.team
	if uint64(first) > t.failure.Load()>>32 || Closed(t.job.Done) {
		return
	}
	status := t.job.run(s.operands, first, last)
	if status == 0 {
		return
	}
	mine := uint64(first)<<32 | uint64(uint32(status))
	for {
		if old := t.failure.Load(); old < mine || t.failure.CompareAndSwap(old, mine) {
			return
		}
	}
}

// hire returns how many of the wanted workers the team has, after trying for more.
func (t *Team) hire(want int) int {
	if want == 0 {
		return 0
	}
	if t.limit < 0 {
		t.limit = runtime.GOMAXPROCS(0) - 1
	}
	want = min(want, t.limit)
	for i := 0; i < t.limit && len(t.hired) < want; i++ {
		if w := workerAt(i); !w.hired.Load() && w.hired.CompareAndSwap(false, true) {
			t.hired = append(t.hired, w)
		}
	}
	return min(want, len(t.hired))
}

// Dismiss ends a call: the team's workers are free for any other.
func (t *Team) Dismiss() {
	for _, w := range t.hired {
		w.hired.Store(false)
	}
	t.hired, t.limit, t.job = t.hired[:0], -1, Job{}
}
