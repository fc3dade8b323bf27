package pool

import (
	"testing"
	"time"
)

func TestTunerFollowsTheFastestThreshold(t *testing.T) {
	tuner := NewTuner([]JobTime{{10_000, 100}, {1_000_000, 1}})
	for _, fastest := range []int{thresholds[2], thresholds[0], thresholds[1]} {
		slow := 0
		const calls = 20 * longestRest
		for call := range calls {
			policy := tuner.Begin()
			elapsed := time.Millisecond
			if policy.threshold != fastest {
				elapsed *= 2
				slow++
			}
			if call%7 == 0 { // a disturbed call
				elapsed *= 100
			}
			if policy.time != nil {
				tuner.record(policy, elapsed)
			}
		}
		if slow > calls/10 {
			t.Errorf("%d of %d calls had another threshold than %d", slow, calls, fastest)
		}
	}
}

func TestNothingIsTunedWhereTheChoiceHardlyMatters(t *testing.T) {
	for _, jobs := range [][]JobTime{nil, {{100, 1}, {200, 1}}, {{10_000, 1}, {1_000_000, 1}}} {
		if NewTuner(jobs) != nil {
			t.Errorf("the jobs %v are tuned", jobs)
		}
	}
}
