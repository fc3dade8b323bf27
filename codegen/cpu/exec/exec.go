// Package exec runs generated machine code in this process.
//
// This package is gradc's own, and may change in any release.
package exec

import (
	"embed"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/runtime/device/cpu/isa"
	"github.com/gradc/gradc/runtime/program"
)

// Targets returns, for each instruction set that this processor runs, the target with
// all the extensions that it has. The best comes first.
func Targets() (targets []loop.Target) {
	for _, name := range isa.Native() {
		best := isa.Variants(name)[0]
		targets = append(targets, loop.Native[slices.IndexFunc(loop.Native, func(t loop.Target) bool { return t.FullName() == best })])
	}
	return targets
}

// Runs reports whether this processor runs the code for t.
func Runs(t loop.Target) bool {
	return slices.Contains(isa.Native(), t.Name) && slices.Contains(isa.Variants(t.Name), t.FullName())
}

// Stubs holds, as enter_GOARCH.s, the assembly through which Go calls a kernel.
// A generated package gets a copy, so that its kernels depend on no later release's.
//
//go:embed enter_*.s
var Stubs embed.FS

// ErrRefused says that the system does not let this process run code that it has made.
var ErrRefused = errors.New("the system refuses executable memory")

// A mapping owns executable memory, which is released once it is unreachable.
type mapping struct{ memory []byte }

// Map makes the code of each kernel callable. All must be for one of [Targets].
// They share memory that is never writable and executable at once, and that is
// released when none of the results is reachable. Where the system has no such
// memory for this process, the error is [ErrRefused].
func Map(codes [][]byte) ([]program.Kernel, error) {
	starts := make([]int, len(codes))
	size := 0
	for i, code := range codes {
		starts[i] = size
		size += (len(code) + program.Align - 1) &^ (program.Align - 1)
	}
	if size == 0 {
		return nil, nil
	}
	memory, err := reserve(size)
	if err != nil {
		return nil, fmt.Errorf("mapping memory for generated code: %w", err)
	}
	for i, code := range codes {
		copy(memory[starts[i]:], code)
	}
	if err := makeExecutable(memory); err != nil {
		release(memory)
		return nil, fmt.Errorf("%w (%w)", ErrRefused, err)
	}

	m := &mapping{memory}
	runtime.AddCleanup(m, release, memory)
	kernels := make([]program.Kernel, len(codes))
	for i, start := range starts {
		entry := &memory[start]
		kernels[i] = func(operands *unsafe.Pointer, first, last int) int {
			status := enter(entry, operands, first, last)
			runtime.KeepAlive(m)
			return status
		}
	}
	return kernels, nil
}
