package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/program"
)

// A frame is the state of one call. It is small, since a caller that only waits has one
// too, and it serves all sizes and forks of one function.
type frame struct {
	module   *Module
	instance *instance
	inputs   []source
	outputs  []output
	sizes    []int
	shape    []int // reused for any shape that is needed for a moment
	growth   int   // the bytes that resizing the destinations will allocate

	// call is what the device sees. Its Peers are set from the start of a call that
	// involves other ranks, until they agree on its outcome.
	call     device.Call
	executor *executor // nil until the call may compute
}

// frames holds the frames that are not in use. A sync.Pool would drop them at
// collections, and calls would allocate again.
type frames struct {
	mu   sync.Mutex
	free []*frame
}

func (fs *frames) get(fn *function) *frame {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if last := len(fs.free) - 1; last >= 0 {
		fr := fs.free[last]
		fs.free = fs.free[:last]
		return fr
	}
	return &frame{
		inputs:  make([]source, fn.inputs),
		outputs: make([]output, len(fn.ports)-fn.inputs),
		sizes:   make([]int, len(fn.sizeNames)),
		call:    device.Call{Inputs: make([][]byte, fn.inputs), Wanted: make([]bool, len(fn.ports)-fn.inputs), Profile: fn.module.profile},
	}
}

// put keeps a frame for the next call, but not the inputs, fork and code that it used.
func (fs *frames) put(fr *frame) {
	fr.module = nil
	fr.instance = nil
	fr.call.Code = nil
	fr.call.Variable = nil
	fr.call.Entries = nil
	clear(fr.call.Inputs)
	clear(fr.inputs)
	clear(fr.outputs)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.free = append(fs.free, fr)
}

// enter makes the frame that of a call of in, with the inputs that it has read.
func (fr *frame) enter(m *Module, in *instance) {
	fr.module = m
	fr.instance = in
	fr.growth = 0
	fr.call.Code = in.loaded
	fr.call.Variable = m.bufferOf
	fr.call.Entries = in.entryBuffers
	for i := range fr.inputs {
		fr.call.Inputs[i] = fr.inputs[i].bytes()
	}
}

// takeExecutor begins the call on the device, unless it has begun. The variables must
// be held still, and the entries must have their buffers.
func (fr *frame) takeExecutor() error {
	if fr.executor != nil {
		return nil
	}
	m, in := fr.module, fr.instance
	e := m.executors.get(m.device, in.Arena)
	if err := e.growArena(m.device, in.Arena); err != nil {
		m.executors.put(e)
		return fr.noRoom("the call's arena", err)
	}
	fr.call.Arena = e.arena
	if err := e.queue.Begin(&fr.call); err != nil {
		fr.call.Arena = nil
		m.executors.put(e)
		return err
	}
	fr.executor = e
	return nil
}

// returnExecutor ends the call on the device, if it has begun, and leaves the executor to other calls.
func (fr *frame) returnExecutor() {
	if fr.executor == nil {
		return
	}
	fr.executor.queue.End()
	fr.module.executors.put(fr.executor)
	fr.executor = nil
	fr.call.Arena = nil
}

func (fr *frame) noRoom(what string, err error) error {
	return fmt.Errorf("%s: no room for %s: %w", fr.instance.Name, what, err)
}

// compute brings the cache up to date and runs the function into the arena, on one
// version of the variables. It may commit as well: it then returns with the commit lock.
func (fr *frame) compute(ctx context.Context) (committed bool, err error) {
	in := fr.instance
	if err := in.reads.take(ctx, toRead); err != nil {
		return false, err
	}
	defer in.reads.release(toRead)
	if err := fr.prepare(ctx); err != nil {
		return false, err
	}
	if err := fr.takeExecutor(); err != nil {
		return false, err
	}
	switch {
	case in.interpreted():
		return false, fr.interpret(ctx)
	case fr.mayCommitAtOnce() && in.writes.tryCommit():
		err := fr.executor.queue.Run(ctx, device.ComputeAndCommit)
		if err != nil {
			in.writes.release(toCommit)
		}
		return err == nil, fr.explained(ctx, err)
	}
	return false, fr.run(ctx, device.Compute)
}

// mayCommitAtOnce reports whether the device wants to commit without returning to the
// host first, and nothing but a check could stop the call from committing.
func (fr *frame) mayCommitAtOnce() bool {
	in := fr.instance
	return in.loaded.Brief() && len(in.Writes) > 0 && fr.call.Peers == nil &&
		fr.call.Profile == nil && // which makes the device return after each phase
		!slices.ContainsFunc(in.Outputs, func(p program.Port) bool { return p.Bound != nil }) &&
		fr.roomForOutputs() == nil
}

// roomForOutputs checks that the destinations can be resized.
func (fr *frame) roomForOutputs() error {
	if fr.growth > 0 {
		if err := memory.Check(fr.growth); err != nil {
			return fr.noRoom("the outputs", err)
		}
		fr.growth = 0
	}
	return nil
}

// run runs one phase of the function on the device.
func (fr *frame) run(ctx context.Context, phase device.Phase) error {
	return fr.explained(ctx, fr.executor.queue.Run(ctx, phase))
}

// explained returns the error of a phase as the user sees it.
func (fr *frame) explained(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*device.Failure](err); ok {
		return fr.explain(ctx, failure)
	}
	return err
}

// explain returns the error of a failed check, with whatever the compiler can add to it.
func (fr *frame) explain(ctx context.Context, failure *device.Failure) error {
	in := fr.instance
	if in.Explain != nil && failure.Steps != nil {
		if err := in.Explain(ctx, failure); err != nil {
			return err
		}
	}
	check := in.Failures[failure.Step.Failures[failure.Status-1]]
	return &Error{Func: in.Name, Code: check.Code, Pos: check.Pos, Message: check.Message}
}

// interpret has the compiler's interpreter take the place of the Compute phase.
func (fr *frame) interpret(ctx context.Context) error {
	in, vars := fr.instance, fr.module.vars
	variables := make([][]byte, len(vars))
	for _, v := range slices.Concat(in.Reads, in.Writes) {
		data, err := vars[v].buffer.CopyOut()
		if err != nil {
			return fmt.Errorf("%s: %w", in.Name, err)
		}
		variables[v] = data
	}
	return in.Eval(ctx, executable.Call{Call: &fr.call, Variables: variables})
}
