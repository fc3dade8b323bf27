package cpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/sys/clock"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/device/cpu/pool"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// errCancelled stands for the context's error until it reaches Run. The steps see only
// the context's channel, which is cheaper to ask.
var errCancelled = errors.New("cancelled")

// A pendingCall is a host call between its Start and its Wait.
type pendingCall struct {
	id int
	host.Pending
}

func (q *queue) Run(ctx context.Context, phase device.Phase) error {
	err := q.run(ctx.Done(), phase.Steps(q.code.Func))
	// Host calls that an error has left unfinished may still be writing the arena.
	for len(q.pending) > 0 {
		waitErr := q.wait(q.pending[0].id)
		if err == nil {
			err = waitErr
		}
	}
	if err == nil {
		return nil
	}
	q.team.Dismiss() // whoever explains a failure may run code of its own, which needs the workers
	if err == errCancelled {
		return ctx.Err()
	}
	return err
}

// run runs steps in order, up to the first error.
func (q *queue) run(done <-chan struct{}, steps []program.Step) (err error) {
	for i := 0; i < len(steps) && err == nil; i++ {
		if pool.Closed(done) {
			return errCancelled
		}
		q.poll()
		switch s := &steps[i]; s.Kind {
		case program.Run, program.Routine:
			if q.call.Profile == nil {
				err = q.launch(done, s)
			} else {
				err = q.launchTimed(done, s)
			}
		case program.Copy:
			q.copy(s)
		case program.Repeat, program.While:
			err = q.loop(done, s)
		case program.Branch:
			if q.holds(s) {
				err = q.run(done, s.Body)
			} else {
				err = q.run(done, s.Else)
			}
		case program.Start:
			q.start(s)
		case program.Wait:
			err = q.wait(s.Host.ID)
		}
	}
	return err
}

// poll lets the all-reduces that have started make progress between two steps.
func (q *queue) poll() {
	if q.call.Peers != nil {
		q.call.Peers.Poll()
	}
}

// launch runs all tiles of a kernel or a routine.
func (q *queue) launch(done <-chan struct{}, s *program.Step) error {
	if s.Kind == program.Routine {
		return q.runRoutine(done, s)
	}
	job := pool.Job{Kernel: q.code.Kernels[s.Kernel], Operands: q.resolve(s), Tiles: s.Tiles, Nanos: s.Nanos, Done: done}
	status := q.team.RunWaves(&job, s.Waves)
	switch status {
	case 0:
		return nil
	case pool.Cancelled:
		return errCancelled
	}
	return &device.Failure{Step: s, Status: status, Iterations: slices.Clone(q.iterations), Steps: stepper{q}}
}

func (q *queue) launchTimed(done <-chan struct{}, s *program.Step) error {
	start := clock.Now()
	err := q.launch(done, s)
	q.call.Profile(q.code.Name, s, clock.Since(start))
	return err
}

func (q *queue) copy(s *program.Step) {
	table := q.resolve(s)
	to := unsafe.Slice((*byte)(table[1]), s.Count)
	from := unsafe.Slice((*byte)(table[2]), s.Count)
	copy(to, from)
}

// loop runs a Repeat or a While.
func (q *queue) loop(done <-chan struct{}, s *program.Step) (err error) {
	depth := len(q.iterations)
	q.iterations = append(q.iterations, 0)
	for err == nil && q.goesOn(s, q.iterations[depth]) {
		err = q.run(done, s.Body)
		if err == nil && pool.Closed(done) { // an empty body never looks
			err = errCancelled
		}
		q.iterations[depth]++
	}
	q.iterations = q.iterations[:depth]
	return err
}

// goesOn reports whether a loop that has finished so many iterations runs another.
func (q *queue) goesOn(loop *program.Step, finished int) bool {
	if loop.Kind == program.Repeat {
		return finished < loop.Count
	}
	return q.holds(loop)
}

// resolve returns the step's table of operands, whose first place is left for the scratch.
func (q *queue) resolve(s *program.Step) []unsafe.Pointer {
	table := q.operands[:1+len(s.Operands)]
	for i := range s.Operands {
		table[1+i] = q.address(&s.Operands[i], q.iterations)
	}
	return table
}

func (q *queue) address(o *program.Operand, iterations []int) unsafe.Pointer {
	return unsafe.Add(q.spaces[o.Space][o.Index], o.At(iterations))
}

// holds returns the condition of a Branch or a While.
func (q *queue) holds(s *program.Step) bool {
	return *(*bool)(q.address(&s.Operands[0], q.iterations))
}

// start begins a host call.
func (q *queue) start(s *program.Step) {
	operands := q.resolve(s)[1:]
	var p host.Pending
	if q.call.Peers != nil && s.Host.Name == host.AllReduce {
		p = q.call.Peers.Sum(operands[0])
	} else {
		p = q.code.hosts[s.Host](operands)
	}
	if p != nil {
		q.pending = append(q.pending, pendingCall{s.Host.ID, p})
	}
}

// wait waits for a host call, unless that was over as soon as it began.
func (q *queue) wait(id int) error {
	i := slices.IndexFunc(q.pending, func(p pendingCall) bool { return p.id == id })
	if i < 0 {
		return nil
	}
	p := q.pending[i]
	q.pending = slices.Delete(q.pending, i, i+1)
	if err := p.Wait(); err != nil {
		return fmt.Errorf("%s: %w", q.code.Name, err)
	}
	return nil
}
