package spirv

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/plan"
)

// A Device says what shaders may use. They always use the features shaderInt64,
// bufferDeviceAddress, storageBuffer8BitAccess and storageBuffer16BitAccess.
type Device struct {
	Threads     int // the most in a workgroup, and along its first axis
	SharedBytes int // the most shared memory of a workgroup

	// Subgroup is the size of the full subgroups that a pipeline can ask for, and in which
	// it can shuffle. If it is 0, shaders do without subgroups.
	Subgroup int

	Float64 bool // shaderFloat64; without it, shaders compute F64 with integers

	// Software says that the driver runs shaders on the CPU. It is asked to unroll no
	// loops, since it would take seconds to compile each matmul. The code is the same.
	Software bool

	// The float types for which every shader asks for SignedZeroInfNanPreserve, DenormPreserve
	// and RoundingModeRTE. Widths that the device cannot set apart must be listed together.
	KeepsNaN, KeepsSubnormals, RoundsToEven []ir.DType

	// Matrices are the cooperative matrices of subgroup scope that sum in F32. Shaders that
	// use them need the features cooperativeMatrix and vulkanMemoryModel too. For F16 they need
	// shaderFloat16, and for BF16 shaderBFloat16Type and shaderBFloat16CooperativeMatrix.
	Matrices []Matrix
}

// A Matrix is a shape in which a subgroup multiplies [M,K] by [K,N].
type Matrix struct {
	M, N, K  int
	Operands ir.DType
}

// A Stage is one dispatch.
type Stage struct {
	// Shaders are ways to run it, which all give the same bits. The first is the best guess.
	Shaders []Shader

	// Args are the addresses that the shaders take. They are only those that they use,
	// since a concatenation has a stage for each of perhaps thousands of parts.
	Args []Arg

	// Concurrent says that the stage needs no barrier between itself and the one before it.
	Concurrent bool

	// Workspace is the bytes that the stages of a kernel need to pass values on.
	// They hold nothing useful when the first stage starts.
	Workspace int

	FLOPs  int
	Checks []int // the index of each of its checks among the nodes of the kernel
}

// A Shader is a module whose entry point is "main". It has no descriptors.
type Shader struct {
	Name     string // tells it from the others of its stage
	Words    []uint32
	Groups   [3]int // the workgroups to dispatch: at most 65,535 along each axis
	Subgroup int    // if not 0, the pipeline must have full subgroups of this size
}

// An Arg is an address that a [Stage] is given.
type Arg struct {
	Index  int // among the kernel's parameters, then its results, and last the workspace
	Offset int // in bytes
	Writes bool
}

// Push is the push constants of every shader. They take the 128 bytes that all devices have.
type Push struct {
	// Status is the address of a uint32 that starts as [Passed]. If check i of the stage fails,
	// the shader lowers it to FirstCheck+i. So it ends as the least number of a failed check.
	Status     uint64
	FirstCheck uint32
	_          uint32

	Args [InlineArgs]uint64 // the addresses of the first of the stage's Args
	More uint64             // the address of an array of the others, if there are any
}

// InlineArgs is the number of addresses that fit in a [Push].
const InlineArgs = 13

// Passed is the status while no check has failed.
const Passed = math.MaxUint32

// Align is the alignment, in bytes, that every buffer and the workspace must have.
const Align = 16

// A Site is what a kernel's code depends on, apart from the kernel and the device.
type Site struct {
	// Commit makes the shaders do nothing unless the status is [Passed].
	Commit bool

	// InPlace says that a scatter's result lies where its first operand does.
	InPlace bool

	// Aligns has a power of two, up to [Align], for each parameter and then each
	// result. It divides the address in every iteration of the loops around the kernel.
	Aligns []int
}

// SiteOf returns the site of a kernel or a copy, which may be part of the commit.
func SiteOf(t *plan.Task, commit bool) Site {
	overwritesOperand := func(in plan.Place) bool { return in.Buffer == t.Out[0].Buffer }
	s := Site{
		Commit:  commit,
		InPlace: t.Kernel != nil && t.Kernel.IsScatter() && slices.ContainsFunc(t.In, overwritesOperand),
	}
	for _, at := range slices.Concat(t.In, t.Out) {
		bits := Align | at.Offset | at.Start
		for _, stride := range at.Strides {
			bits |= stride
		}
		s.Aligns = append(s.Aligns, bits&-bits)
	}
	return s
}
