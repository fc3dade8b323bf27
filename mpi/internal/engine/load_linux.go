//go:build linux && (amd64 || arm64)

package engine

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
)

// load opens the first of the libraries that is there, and returns how to find its symbols.
func load(libraries []string) (func(name string) (uintptr, error), error) {
	var errs []error
	for _, path := range libraries {
		library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL) // Open MPI's plug-ins link against it
		if err == nil {
			return func(name string) (uintptr, error) { return purego.Dlsym(library, name) }, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

func invoke(function uintptr, args []uintptr) { purego.SyscallN(function, args...) }

func yield() { syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }

// keepingSignals runs start, and then gives Go back the handlers that MPICH takes
// over. Without them a nil dereference would be a crash, and not a panic.
func keepingSignals(start func() error) error {
	const maskBytes = 8
	for _, s := range []syscall.Signal{syscall.SIGSEGV, syscall.SIGILL, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGHUP, syscall.SIGUSR1} {
		action := new([4]uint64) // the kernel's struct sigaction
		if _, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(s), 0, uintptr(unsafe.Pointer(action)), maskBytes, 0, 0); errno != 0 {
			return errno
		}
		defer func() {
			syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(action)), 0, maskBytes, 0, 0)
		}()
	}
	return start()
}
