// Package executable is a program that is ready to run, which a compiler or a generated
// package hands to runtime.New. To the plain data of package program it adds a device, and
// what a compiler can offer by being in the same process, such as new sizes.
//
// This package is gradc's own, and may change in any release.
package executable

import (
	"context"
	"io"

	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/program"
)

// A Loader produces a program for the back end that the user asked for, or for
// the best one if that is "". It writes warnings to the standard logger if warnings is nil.
type Loader func(backend string, threads int, warnings io.Writer) (*Program, error)

// A Program is what a module runs.
type Program struct {
	Device    device.Device
	Backend   string
	Hardware  string // the model of the device and its driver, unless it is the CPU
	Variables []program.Variable

	// Funcs holds each function at its declared sizes. A name that comes again
	// is the same function at other sizes.
	Funcs []Func

	// Finish, if not nil, sets Funcs and Backend, which are not known until then. The
	// runtime reads checkpoints while it runs.
	Finish func() error

	// Specialize compiles a function at new sizes. It is never called twice at
	// once. It is nil if Funcs is all there is.
	Specialize func(name string, sizes map[string]int) (Func, error)

	// Digest, if not nil, sums up what a function computes, whatever its varying sizes.
	Digest func(name string) string
}

// A Func is a compiled function, and what the compiler can add to it by being
// in the same process.
type Func struct {
	*program.Func

	// Eval, if not nil, runs in place of the steps of Compute.
	Eval func(context.Context, Call) error

	// Explain, if not nil, runs after a check in Compute has failed, with the variables
	// still as the call saw them. An error from it replaces the check's.
	Explain func(context.Context, *device.Failure) error

	// RetainedBytes is about how much memory Eval and Explain keep alive.
	RetainedBytes int
}

// A Call is a call in progress, as the interpreter sees it. Only its arena may be written.
type Call struct {
	*device.Call
	Variables [][]byte // in host memory, by index; nil unless among the function's Reads or Writes
}
