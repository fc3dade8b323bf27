package runtime

import (
	"context"
	"fmt"

	"github.com/gradc/gradc/runtime/device"
)

// A call is a transaction. All that can fail comes before the commit, and writes only
// the arena and the cache, so a call that fails has nothing to undo:
//
//	read the inputs; find or compile their sizes
//	check the destinations
//	take the writer's lock of the variables that the function assigns
//	│  take a slot, if the call needs much memory
//	│  reserve a key for random draws
//	│  under the read lock of the other variables: refresh the cache, and compute
//	│  fetch the outputs
//	│  agree with the other ranks, if there are any
//	│  under the commit lock: commit
//	│  deliver the outputs
//
// lock.go explains the three locks. A GPU would spend much of a short call on returning to the host
// before the commit. If nobody is reading, such a call takes the commit lock before it computes, and
// the device itself skips the commit after a failed check.

func (f *Func) call(ctx context.Context, fr *frame, sizes []int, args []any) error {
	if len(args) != len(f.ports) {
		return f.wrongCount(len(args))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	in, err := f.readInputs(ctx, fr, sizes, args)
	if err != nil {
		return err
	}
	fr.enter(f.fn.module, in)
	if err := f.checkFixedOutputs(fr, args); err != nil {
		return err
	}

	// A call has an executor only while it is the writer, so all writers of some variables share one.
	if err := in.writes.take(ctx, asWriter); err != nil {
		return err
	}
	defer in.writes.release(asWriter)
	if in.Arena+f.fn.module.threads*in.Scratch > smallExecutor {
		if err := f.fn.slots.acquire(ctx); err != nil {
			return err
		}
		defer f.fn.slots.release()
	}
	defer fr.returnExecutor()
	if err := f.transact(ctx, fr, args); err != nil {
		return err
	}
	for i := range in.Outputs {
		if dst := f.destinationOf(args, i); dst != nil {
			fr.deliver(i, dst)
		}
	}
	return nil
}

// transact computes into the arena and, if nothing has failed, commits. The call has the writer's lock.
func (f *Func) transact(ctx context.Context, fr *frame, args []any) error {
	m, in := f.fn.module, fr.instance
	ticket := m.keys.reserve(f.fn.index)
	committing := false
	defer func() {
		if !committing {
			m.keys.settle(f.fn.index, ticket, false)
		}
	}()
	fr.call.Key = ticket.key
	committed, err := fr.compute(ctx)
	if err != nil {
		return err
	}
	if !committed {
		if err := f.awaitCommit(ctx, fr, args); err != nil {
			return err
		}
	}

	defer in.writes.release(toCommit)
	committing = true
	m.keys.settle(f.fn.index, ticket, true)
	for _, v := range in.Writes {
		m.vars[v].changed()
	}
	if committed {
		return f.fetchOutputs(fr, args)
	}
	return fr.run(context.Background(), device.Commit) // it cannot be cancelled
}

// awaitCommit does all that may still fail after computing, and takes the commit lock.
func (f *Func) awaitCommit(ctx context.Context, fr *frame, args []any) error {
	if err := f.fetchOutputs(fr, args); err != nil {
		return err
	}
	alone := fr.call.Peers == nil
	if err := fr.agree(ctx.Err()); err != nil {
		return err
	}
	if !alone {
		ctx = context.Background() // the other ranks are committing
	}
	return fr.instance.writes.take(ctx, toCommit)
}

// readInputs checks the inputs, and returns the function at the given sizes, or else at theirs.
func (f *Func) readInputs(ctx context.Context, fr *frame, sizes []int, args []any) (*instance, error) {
	fn := f.fn
	for i := range fr.inputs {
		if err := fr.inputs[i].readFor(&fn.ports[i], args[f.arguments[i]]); err != nil {
			return nil, fn.portError(i, err)
		}
	}
	in := f.sized
	if in == nil || len(sizes) > 0 {
		err := fn.inferSizes(fr, sizes)
		if err == nil {
			in, err = fn.at(ctx, fr.sizes)
		}
		if err != nil {
			return nil, err
		}
	}
	for i := range fr.inputs {
		err := fr.inputs[i].fits(in.Inputs[i].Shape)
		if err != nil && fn.ports[i].IsSize() {
			err = sizeMismatch(fr.inputs[i].shape[0], in.Inputs[i].Shape[0])
		}
		if err != nil {
			return nil, fn.portError(i, err)
		}
	}
	return in, nil
}

// checkFixedOutputs notes which outputs are wanted, and checks the destinations of those whose shape is known before computing.
func (f *Func) checkFixedOutputs(fr *frame, args []any) error {
	for i := range fr.outputs {
		fr.call.Wanted[i] = f.destinationOf(args, i) != nil
		if fr.instance.Outputs[i].Bound != nil {
			continue
		}
		if err := fr.checkOutput(i, f.destinationOf(args, i)); err != nil {
			return f.fn.portError(f.fn.inputs+i, err)
		}
	}
	return nil
}

// fetchOutputs checks the other destinations, and fetches the outputs that are wanted.
// After it, delivering them cannot fail.
func (f *Func) fetchOutputs(fr *frame, args []any) error {
	for i := range fr.outputs {
		if err := fr.fetch(i, f.destinationOf(args, i)); err != nil {
			return f.fn.portError(f.fn.inputs+i, err)
		}
	}
	return fr.roomForOutputs()
}

func (f *Func) destinationOf(args []any, output int) any {
	if at := f.arguments[f.fn.inputs+output]; at >= 0 {
		return args[at]
	}
	return nil
}

func (f *Func) wrongCount(got int) error {
	names := make([]string, len(f.ports))
	for i, p := range f.ports {
		names[i] = f.fn.portName(p)
	}
	return fmt.Errorf("%s: got %d arguments, want %d: %s", f.fn.name, got, len(names), list(names))
}
