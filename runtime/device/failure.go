package device

import (
	"context"
	"fmt"

	"github.com/gradc/gradc/runtime/program"
)

// A Failure is a call that has stopped at a check that does not hold.
type Failure struct {
	Step       *program.Step // the kernel that failed
	Status     int           // that it returned
	Iterations []int         // how many each loop around it had finished, the outermost first

	// Overran says that later steps have run too, so the arena may have lost the kernel's operands.
	Overran bool

	// Steps lets the compiler look for the cause, until the call ends. A device that
	// cannot run single steps leaves it nil, and the error then has only the check's line.
	Steps Stepper
}

func (f *Failure) Error() string {
	return fmt.Sprintf("the kernel %s returned the status %d", f.Step.Name, f.Status)
}

// A Stepper runs the steps of a failed call again, in that call's arena. The
// caller follows the loops and branches, and says which iterations it is in.
type Stepper interface {
	// Run runs kernels and copies, in order. They are not profiled.
	Run(ctx context.Context, steps []program.Step, iterations []int) error

	// Read returns the first bytes of an operand, in host memory. They must not be
	// written, and the next Run may change them.
	Read(o *program.Operand, iterations []int, bytes int) []byte
}
