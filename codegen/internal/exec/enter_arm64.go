package exec

import (
	"unsafe"

	"github.com/gradc/gradc/codegen/internal/loop"
)

// Targets returns the native targets that this processor runs: NEON is part of arm64.
func Targets() []loop.Target { return []loop.Target{loop.NEON} }

// enter calls code with denormals flushed to zero.
//
//go:noescape
func enter(code *byte, operands *unsafe.Pointer, first, last int) int

// flush makes the instruction cache see size bytes of new code.
//
//go:noescape
func flush(code *byte, size int)
