package exec

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gradc/gradc/codegen/internal/loop"
)

// Targets returns the native targets that this processor runs, best first.
// GODEBUG=cpu.avx512f=off and the like take them away.
func Targets() []loop.Target {
	switch x := &cpu.X86; {
	case !x.HasAVX || !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512 && x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		return []loop.Target{loop.AVX512, loop.AVX2}
	}
	return []loop.Target{loop.AVX2}
}

// enter calls code with denormals flushed to zero.
//
//go:noescape
func enter(code *byte, operands *unsafe.Pointer, first, last int) int

// flush has nothing to do: the instruction cache follows stores.
func flush(*byte, int) {}
