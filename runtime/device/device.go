// Package device is what the runtime needs of the hardware that runs a program.
//
// The seam is at whole lists of steps, not at single kernels, so that a device can
// record a list once and submit it at each call. A device owns memory and runs
// steps. Locks, versions, checkpoints and arguments are the runtime's, which never
// looks into a [Buffer]. One call of a function is:
//
//	queue.Begin(call)           bind the inputs, the arena, the variables and the entries
//	queue.Run(ctx, Fill(i))     for each entry of the cache that is out of date
//	queue.Run(ctx, Compute)     writes only the arena, and may fail
//	queue.Output(offset, n)     for each output that is wanted
//	queue.Run(ctx, Commit)      writes the variables in place
//	queue.End()
//
// Where the code is brief, one Run of ComputeAndCommit may take the place of the two.
// The runtime goes straight to End after an error. Once a queue has served a
// function, those methods allocate nothing. Nothing has to be closed: a device frees
// what the collector finds unreachable.
//
// This package is gradc's own, and may change in any release.
package device

import (
	"context"
	"time"

	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// A Device holds buffers and code. Its methods are safe for concurrent use.
type Device interface {
	// Allocate returns a buffer whose contents are arbitrary.
	Allocate(bytes int) (Buffer, error)

	// Zeros returns a buffer of zeros. A device that can takes memory only for the parts that are written.
	Zeros(bytes int) (Buffer, error)

	// Upload returns a buffer that holds data, and may be data's own memory. So the
	// caller never writes data again, and writes the buffer only if it may write data.
	Upload(data []byte) (Buffer, error)

	// Load makes a function ready to run, given a buffer for each of its constants.
	Load(f *program.Func, constants []Buffer) (Code, error)

	// NewQueue returns a queue that has no call in progress.
	NewQueue() Queue
}

// A Buffer is memory of a device, aligned to [program.Align]. The runtime's locks see
// to it that nothing else uses a buffer while it is written.
//
// Writing variables, by CopyIn or by [Commit], fails only if the device is lost. All
// later use of that device must fail too, so that nobody sees half of a change.
type Buffer interface {
	// CopyIn writes data at an offset.
	CopyIn(offset int, data []byte) error

	// CopyOut returns the contents in host memory. That may be the buffer's own, so it
	// must not be written, and is valid only while the buffer is unchanged and reachable.
	CopyOut() ([]byte, error)

	// Free gives the memory back early. Nothing uses the buffer afterwards.
	Free()
}

// Code is a function that a device has loaded.
type Code interface {
	// Bytes returns about how much memory the code keeps, apart from its constants.
	Bytes() int

	// Brief reports whether [ComputeAndCommit] may be run. The device then gains by it, and
	// is done so soon that nobody need cancel the call, or read the variables meanwhile.
	Brief() bool
}

// A Queue runs one call at a time, of any function of its device. It keeps what
// such a call needs besides buffers: threads and their scratch, or staging memory.
type Queue interface {
	// Begin starts a call, which the queue may refer to until End. After an error there is no End.
	Begin(*Call) error

	// Run runs one phase to its end, with all host calls that it starts. The error
	// is a [*Failure] if a check does not hold, and the context's if that ends first.
	Run(context.Context, Phase) error

	// Output returns part of the arena in host memory, which must not be written. It is
	// valid until End, or until a step writes that part.
	Output(offset, bytes int) ([]byte, error)

	// End ends the call, and drops every reference to it.
	End()
}

// A Call is what the operands of a function's steps refer to: see [program.Space].
type Call struct {
	Code     Code
	Arena    Buffer
	Inputs   [][]byte               // in the caller's memory, which stays as it is until the call ends
	Variable func(index int) Buffer // for the function's Reads and Writes
	Entries  []Buffer
	Wanted   []bool // for each output, whether the queue may be asked for it; a length always is
	Key      [2]int64

	// Peers carry out the all-reduces. They are nil if the call involves no other
	// rank, and become so before the commit.
	Peers host.Peers

	// Profile, if it is not nil, is told how long each kernel takes.
	Profile func(function string, kernel *program.Step, elapsed time.Duration)
}

// A Phase names one of a function's lists of steps.
type Phase int

// The phases that every function has: see [program.Func].
const (
	Compute Phase = iota
	Commit
	firstFill
)

// ComputeAndCommit is Compute and, unless that fails, Commit. Asking for an output cannot fail after it.
const ComputeAndCommit Phase = -1

// Fill returns the phase that fills one of the function's entries.
func Fill(entry int) Phase { return firstFill + Phase(entry) }

// Steps returns the steps that p names in f.
func (p Phase) Steps(f *program.Func) []program.Step {
	switch p {
	case Compute:
		return f.Compute
	case Commit:
		return f.Commit
	}
	return f.Entries[p-firstFill].Fill
}
