package pool

import (
	"slices"
	"sync"
	"time"

	"github.com/gradc/gradc/internal/sys/clock"
)

// Whether a short job gains from a second thread depends on the machine, and on the moment:
// its data must pass between the cores' caches, which takes from 50 ns to ten times that.
// No estimate can know, but no result depends on the choice either. So a Tuner tries.

// thresholds are the choices of the least time, in nanoseconds, of a job that is shared.
// A job that reaches the last gains on any machine, even if its estimate is several times too long.
var thresholds = [...]int{2 * shareNanos, 8 * shareNanos, 32 * shareNanos, 128 * shareNanos}

const (
	// A trial times so many calls with each threshold. Their median leaves out
	// the first ones, which wake the workers and move the data.
	trialCalls = 5
	// The calls between trials double from the first of these to the second. Even if
	// the other thresholds take twice as long, trials then cost under 1%.
	firstRest, longestRest = 64, 2048
)

// A Tuner finds which jobs of one function are worth sharing. It is safe for concurrent use.
// A nil Tuner shares all that can be.
type Tuner struct {
	mu    sync.Mutex
	best  int // an index into thresholds
	rest  int // the calls between the last trial and the next
	calls int // since the last trial ended
	times [len(thresholds)][trialCalls]time.Duration
}

// A JobTime says how long a job roughly takes on one thread, and how often a call runs it.
type JobTime struct{ Nanos, Count int }

// NewTuner returns a tuner for a function with these jobs, or nil if
// the choice would touch too little of its time for a trial to tell.
func NewTuner(jobs []JobTime) *Tuner {
	var all, doubtful float64
	for _, j := range jobs {
		nanos := float64(j.Nanos) * float64(j.Count)
		all += nanos
		if thresholds[0] <= j.Nanos && j.Nanos < thresholds[len(thresholds)-1] {
			doubtful += nanos
		}
	}
	if doubtful == 0 || doubtful < all/4 {
		return nil
	}
	return &Tuner{rest: firstRest}
}

// A Policy is one call's choice.
type Policy struct {
	threshold int
	time      *time.Duration // where its time goes, if it is part of a trial
	start     clock.Instant
}

// Begin chooses for the next call.
func (t *Tuner) Begin() Policy {
	if t == nil {
		return Policy{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	call := t.calls - t.rest
	t.calls++
	if call == len(thresholds)*trialCalls {
		t.decide()
	} else if call >= 0 {
		choice := call / trialCalls
		return Policy{thresholds[choice], &t.times[choice][call%trialCalls], clock.Now()}
	}
	return Policy{threshold: thresholds[t.best]}
}

// End notes how long a call took.
func (t *Tuner) End(policy Policy) {
	if policy.time != nil {
		t.record(policy, clock.Since(policy.start))
	}
}

func (t *Tuner) record(policy Policy, elapsed time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*policy.time = elapsed
}

// decide ends a trial.
func (t *Tuner) decide() {
	var medians [len(thresholds)]time.Duration
	for i := range t.times {
		slices.Sort(t.times[i][:])
		medians[i] = t.times[i][trialCalls/2]
	}
	t.best = slices.Index(medians[:], slices.Min(medians[:]))
	t.calls = 0
	t.rest = min(2*t.rest, longestRest)
}
