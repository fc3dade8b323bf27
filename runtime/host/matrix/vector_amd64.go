//go:build !purego

package matrix

import (
	"slices"

	"github.com/gradc/gradc/runtime/device/cpu/isa"
)

var hasAVX2 = slices.Contains(isa.Native(), "avx2")

// In each of these, n is a positive multiple of blockSize.

//go:noescape
func dotBlocks(x, y *float64, n int) float64

//go:noescape
func addScaledBlocks(x, y *float64, n int, alpha float64)

//go:noescape
func rotateBlocks(x, y *float64, n int, c, s float64)
