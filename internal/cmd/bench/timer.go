package main

import (
	"bytes"
	"slices"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/testing/workload"
)

// A timer follows "Timing" in bench/WORKLOADS.md.
type timer struct {
	*workload.Run
	steps   int    // in a round
	initial []byte // the checkpoint from which each round starts, if rounds do
}

// start compiles a workload, and notes in res how long that took and what the first losses are.
func start(w workload.Workload, opts []gradc.Option, res *result) (*timer, error) {
	begin := time.Now()
	r, err := w.Compile(opts...)
	if err != nil {
		return nil, err
	}
	compiling := time.Since(begin)
	t := &timer{Run: r, steps: max(w.Round, 1)}
	if w.Round > 0 {
		var initial bytes.Buffer
		if err := r.SaveTo(&initial); err != nil {
			return nil, err
		}
		t.initial = initial.Bytes()
	}
	var losses [5]float64
	for i := range losses {
		step, err := t.mean(1)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			res.CompileMs = (compiling + step).Seconds() * 1000
		}
		losses[i] = r.Loss()
	}
	res.Loss1, res.Loss3, res.Loss5 = losses[0], losses[2], losses[4]
	return t, nil
}

// median returns the time of a step, from at least three rounds after one that warms up.
func (t *timer) median(length time.Duration) (time.Duration, error) {
	var rounds []time.Duration
	for begin := time.Now(); len(rounds) < 4 || time.Since(begin) < length; {
		if t.initial != nil {
			if err := t.LoadFrom(bytes.NewReader(t.initial)); err != nil {
				return 0, err
			}
		}
		step, err := t.mean(t.steps)
		if err != nil {
			return 0, err
		}
		rounds = append(rounds, step)
	}
	rounds = slices.Sorted(slices.Values(rounds[1:]))
	return rounds[len(rounds)/2], nil
}

// mean takes some steps, and returns their mean time.
func (t *timer) mean(steps int) (time.Duration, error) {
	begin := time.Now()
	for range steps {
		if err := t.Step(); err != nil {
			return 0, err
		}
	}
	return time.Since(begin) / time.Duration(steps), nil
}
