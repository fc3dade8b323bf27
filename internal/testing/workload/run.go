package workload

import (
	"slices"

	"github.com/gradc/gradc"
)

// A Run is a compiled workload.
type Run struct {
	*gradc.Program
	step   *gradc.Func
	turns  [][]any // the arguments of each
	turn   int     // of the last step
	output []float32
	score  func(int, []float32) float64
}

// Compile readies a workload for its first step.
func (w Workload) Compile(opts ...gradc.Option) (*Run, error) {
	prog, err := gradc.Compile(w.Model, opts...)
	if err != nil {
		return nil, err
	}
	if err := prog.Set(w.Weights); err != nil {
		return nil, err
	}
	if w.Checkpoint != "" {
		if err := prog.Load(w.Checkpoint, gradc.WeightsOnly()); err != nil {
			return nil, err
		}
	}
	var more []any
	if w.Setup != nil {
		if more, err = w.Setup(func(name string, args ...any) error { return prog.Func(name).Call(args...) }); err != nil {
			return nil, err
		}
	}
	r := &Run{Program: prog, step: prog.Func("Step"), turn: -1, score: w.Score}
	batches := w.Turns
	if batches == nil {
		batches = [][]any{w.Batch}
	}
	for _, batch := range batches {
		r.turns = append(r.turns, slices.Concat(batch, more, []any{&r.output}))
	}
	return r, nil
}

// Step takes one step.
func (r *Run) Step() error {
	r.turn = (r.turn + 1) % len(r.turns)
	return r.step.Call(r.turns[r.turn]...)
}

// Loss returns the number that the last step reports.
func (r *Run) Loss() float64 {
	if r.score != nil {
		return r.score(r.turn, r.output)
	}
	return float64(r.output[0])
}
