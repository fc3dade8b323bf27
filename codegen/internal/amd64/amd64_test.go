package amd64

import (
	"testing"

	"github.com/gradc/gradc/codegen/internal/loop"
	"github.com/gradc/gradc/codegen/internal/looptest"
)

func forTargets(t *testing.T, test func(*testing.T, loop.Target)) {
	for _, target := range []loop.Target{loop.AVX512, loop.AVX2} {
		t.Run(target.Name, func(t *testing.T) { test(t, target) })
	}
}

func TestRandomKernels(t *testing.T) {
	forTargets(t, func(t *testing.T, target loop.Target) { looptest.Differential(t, Emit, target, 600) })
}
