//go:build !(linux && (amd64 || arm64))

package engine

import "errors"

func load([]string) (func(name string) (uintptr, error), error) {
	return nil, errors.New("gradc runs MPI only on Linux, on amd64 and arm64")
}

func invoke(uintptr, []uintptr) { panic("gradc: internal error: no library was loaded") }

func yield() {}

func keepingSignals(start func() error) error { return start() }
