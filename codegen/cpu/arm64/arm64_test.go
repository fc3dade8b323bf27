package arm64

import (
	"testing"

	"github.com/gradc/gradc/codegen/cpu/looptest"
	"github.com/gradc/gradc/codegen/loop"
)

// On another processor: GOARCH=arm64 go test -exec qemu-aarch64

func TestRandomKernels(t *testing.T) { looptest.Differential(t, Emit, loop.NEON, 400) }

func TestRandomKernelsWithExtensions(t *testing.T) {
	for _, target := range []loop.Target{loop.NEONDot, loop.NEONBF16} {
		t.Run(target.FullName(), func(t *testing.T) { looptest.Differential(t, Emit, target, 100) })
	}
}

func TestTails(t *testing.T) { looptest.Tails(t, Emit, loop.NEON) }

func TestF16(t *testing.T) { looptest.F16(t, Emit, loop.NEON) }

func TestLongBody(t *testing.T) { looptest.LongBody(t, Emit, loop.NEON) }
