// Package target describes, to the passes, the kind of device that a module is compiled for.
//
// A target is data, and the passes have no other knowledge of hardware. One target serves
// all CPUs, so a model has the same kernels and the same plan on every machine. What
// differs between instruction sets matters only to package codegen.
//
// This package is gradc's own, and may change in any release.
package target

import (
	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/plan/arena"
	"github.com/gradc/gradc/runtime/program"
)

// A Target holds what the passes' decisions depend on.
type Target struct {
	Name string

	// Lanes is about how many F32s one instruction works on.
	Lanes int

	// LaneBytes returns the width of the vector lanes in which an op is computed, in the
	// sense of kernel.LaneBytes. Ops of different widths are kept in different kernels. It
	// is nil if a kernel may mix any types at no cost.
	LaneBytes func(*ir.Node) int

	// CachedElements is the most elements of a tensor that still stays in the nearest
	// cache between two kernels, so that storing it costs next to nothing.
	CachedElements int

	// MaxKernelOps bounds the ops of one kernel, and so its code and the time to analyse it.
	MaxKernelOps int

	// FeedsScatters says that a scatter's kernel can compute its update as it goes.
	FeedsScatters bool

	// FusesPlacements says that a kernel can end in a pad or an unwindow, in the sense of kernel.NewPlacement.
	FusesPlacements bool

	// TransposesByBlocks says that a map reads a transposed operand fast, but only in a kernel without a
	// matmul or a reduction, and that its vectors run along rows.
	TransposesByBlocks bool

	// MinMatmulSide is the fewest rows, and columns, for which a matmul gains from being
	// tiled. A thinner one runs as a multiplication and a sum. It is at least 2.
	MinMatmulSide int

	// PanelWidths are the numbers of columns, the best first, in which a matmul likes
	// its second operand to be packed. With none, nothing is packed ahead of time.
	PanelWidths []int

	// RowsThatHidePacking is the number of rows from which a matmul's own copy of a
	// panel is used so often that packing it ahead of time gains nothing.
	RowsThatHidePacking int

	// PackedBytes bounds the weights of which a function keeps a second, packed copy.
	PackedBytes int

	// RowsThatExcusePacking is the number of rows from which that bound holds in a loop too.
	// With fewer, the kernel's own packing would cost much in each iteration.
	RowsThatExcusePacking int

	// Logits of more than ChunkBytes are computed in chunks of that size, or of MinChunkRows
	// if that is more: each chunk reads the whole weight, and adds to its whole gradient.
	// With no ChunkBytes they stay whole.
	ChunkBytes, MinChunkRows int

	// AttentionSide is the side to which a block of attention grows even if its mask then hides most
	// of it. It is for a device on which each iteration of a loop costs much. With none, blocks stay small.
	AttentionSide int

	// SlowSubnormals says that arithmetic on subnormal numbers may be far slower than on others.
	SlowSubnormals bool

	// Align is the alignment of each buffer, in bytes: a power of two.
	Align int

	// Skew, if it is set, leaves one spare byte for so many of a large buffer. Otherwise equal
	// buffers lie a power of two apart, and a kernel that reads several uses few sets of the caches.
	Skew int

	// AnnealingSteps bounds the search for a smaller arena, which gains a few hundredths of it.
	AnnealingSteps int
}

// CPU returns the target for all processors.
func CPU() Target {
	return Target{
		Name:                  "cpu",
		Lanes:                 8, // AVX2's, which lies between NEON's and AVX-512's
		LaneBytes:             kernel.LaneBytes,
		CachedElements:        1 << 12, // 16 KiB of F32, half of a common L1
		MaxKernelOps:          96,
		FeedsScatters:         true,
		FusesPlacements:       true,
		TransposesByBlocks:    true,
		MinMatmulSide:         2,
		PanelWidths:           []int{64, 48, 32}, // whole register tiles on every instruction set
		RowsThatHidePacking:   512,
		PackedBytes:           16 << 20,
		RowsThatExcusePacking: 128, // where it takes 3% of a matmul with AVX2
		ChunkBytes:            16 << 20,
		MinChunkRows:          256,
		SlowSubnormals:        true, // on Intel's
		Align:                 program.Align,
		Skew:                  1 << 13,
		AnnealingSteps:        arena.Thorough,
	}
}
