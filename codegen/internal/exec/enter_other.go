//go:build !amd64 && !arm64

package exec

import (
	"unsafe"

	"github.com/gradc/gradc/codegen/internal/loop"
)

// Targets returns the native targets that this processor runs: none.
func Targets() []loop.Target { return nil }

func enter(*byte, *unsafe.Pointer, int, int) int { panic("exec: no target runs on this processor") }

func flush(*byte, int) {}
