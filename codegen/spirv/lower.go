// Package spirv turns a fused kernel into compute shaders for Vulkan 1.2.
//
// A kernel becomes one or more stages, each of which is a dispatch, in one of these shapes:
//
//   - A map gives each thread a point of the domain, or a few that lie side by side in memory
//     (arrange.go). A pad, a concatenation and an unwindow are maps over their result (move.go).
//   - A reduction gives each row to a team of threads, or to several teams (reduce.go).
//   - A matmul gives each workgroup a tile of the result, and passes its operands through
//     shared memory (matmul.go). Threads multiply them in registers (registers.go), or
//     subgroups as cooperative matrices (cooperative.go).
//   - A running sum (scan.go) and a sort (sort.go) are a few maps. A scatter sorts its indices (scatter.go).
//
// All sizes and strides are constants in the code, and operands arrive as addresses. No
// workgroup waits for another, and no float is added atomically, so the order of each sum
// follows from the shapes and the device alone.
//
// This package is gradc's own, and may change in any release.
package spirv

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// limits are the sizes at which work is cut up. Other values give right results too, so a test
// can make them tiny, and reach with small tensors the code that large ones need. They follow
// from the published sizes of large GPUs, and have not been measured on one.
type limits struct {
	threads      int // in a workgroup, unless it has a matmul's tile; a power of two
	cores        int // of a large device, each of which runs whole workgroups
	fill         int // threads that keep a whole device busy
	groups       int // along one axis of a dispatch
	narrow       int // the most elements that are counted in 32 bits, with room for rounding up
	vectorPoints int // a smaller kernel gains more from threads than from wide loads
	splitSteps   int // a thread's steps along a row that take longer than another dispatch

	scanChunk    int // the terms of a running sum that one thread takes
	sortBlock    int // the keys that are ranked by comparing all with all
	segmentBlock int // the updates of one index that are summed ahead by one thread

	partK int // the shortest part of a matmul's sum that is worth its own workgroups
	runK  int // the most terms of a matmul that are added one after another; a multiple of maxTileK
}

var usualLimits = limits{
	threads: 256, cores: 128, fill: 1 << 17, groups: 1<<16 - 1, narrow: 1 << 30, vectorPoints: 1 << 12, splitSteps: 32,
	scanChunk: 16, sortBlock: 256, segmentBlock: 32,
	partK: 128, runK: 1024,
}

// Lower returns the stages that compute k, one after another. k must have no placement: a
// pad or an unwindow is made from its result, in which no two threads meet.
func Lower(k *kernel.Kernel, site Site, d Device) []Stage {
	return lowerWithin(usualLimits, k, site, d)
}

func lowerWithin(lim limits, k *kernel.Kernel, site Site, d Device) []Stage {
	if !d.Float64 && HasF64(k) {
		lim.vectorPoints = math.MaxInt // drivers inline the emulation, and each lane would add to the time that they take
	}
	l := newLowering(lim, site, d, largestCount(k))
	l.kernel = k
	if k.Solitary != nil {
		l.solitary(k.Solitary)
	} else {
		l.members()
	}
	for i := range l.stages {
		l.stages[i].Workspace = l.workspace
	}
	return l.stages
}

// HasF64 reports whether any node of k makes an F64.
func HasF64(k *kernel.Kernel) bool {
	return slices.ContainsFunc(k.Nodes, func(n *ir.Node) bool { return len(n.Results) > 0 && n.Results[0].DType == ir.F64 })
}

// largestCount returns the most elements or points that k has to number. That leaves out
// the windows of a convolution, whose rows and whose K are numbered apart.
func largestCount(k *kernel.Kernel) (n int) {
	counted := slices.Concat(k.Params, k.Results)
	if k.Solitary != nil {
		counted = append(counted, k.Solitary.Args...)
	}
	for _, v := range counted {
		n = max(n, v.Elements())
	}
	for _, m := range k.Members {
		terms := 1
		for _, axis := range m.Summed {
			terms *= axis.Size
		}
		n = max(n, m.Points, terms)
	}
	return n
}

// Copy returns a stage that copies so many bytes from its operand 0 to its operand 1.
func Copy(bytes int, site Site, d Device) Stage {
	unit := ir.U8
	if gcd(bytes, min(site.Aligns[0], site.Aligns[1]))%ir.I32.Size() == 0 {
		unit = ir.I32
	}
	n := bytes / unit.Size()
	l := newLowering(usualLimits, site, d, n)
	l.copy(kernel.Domain{{Size: n}}, l.operand(1, unit).strided(1), l.operand(0, unit).strided(1))
	return l.stages[0]
}

// A lowering collects the stages of one kernel.
type lowering struct {
	kernel    *kernel.Kernel
	site      Site
	device    Device
	limits    limits
	indexType ir.DType // I32 or I64

	stages    []Stage
	workspace int // the bytes that are spoken for
}

// maxSubgroups is the most subgroups in a workgroup. Devices limit that too, and none to fewer.
const maxSubgroups = 32

func newLowering(lim limits, site Site, d Device, largest int) *lowering {
	if d.Subgroup > 0 {
		d.Threads = min(d.Threads, maxSubgroups*d.Subgroup)
	}
	lim.threads = max(min(lim.threads, floorPow2(d.Threads)), d.Subgroup)
	l := &lowering{site: site, device: d, limits: lim, indexType: ir.I32}
	if largest > lim.narrow {
		l.indexType = ir.I64
	}
	return l
}

func (l *lowering) solitary(n *ir.Node) {
	switch n.Op {
	case ir.Pad:
		l.pad(n)
	case ir.Concat:
		l.concat(n)
	case ir.Unwindow:
		l.unwindow(n)
	case ir.CumSum:
		l.cumSum(n)
	case ir.ArgSort:
		l.argSort(n)
	case ir.LastOccurrence:
		l.lastOccurrence(n)
	default:
		l.scatter(n)
	}
}

func (l *lowering) members() {
	f := l.fuse(l.kernel.Domain)
	flops := f.flops()
	switch {
	case f.dot != nil:
		l.matmul(f)
	case f.domain.Rows() == f.domain.Points():
		l.eachPoint(f.domain, maxLanes, f.traffic(), func(w *writer, p *point) { w.finish(p, f.perRow) })
	default:
		l.reduce(f)
	}
	l.stages[0].FLOPs += flops
}

// layoutOf returns the layout of an operand, which the fuse pass has made sure of.
func layoutOf(v *ir.Value) view.Layout {
	l, _ := view.Of(v)
	return l
}

func product(sizes []int) int { return ir.Type{Shape: sizes}.Elements() }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
func floorPow2(n int) int  { return 1 << (bits.Len(uint(n)) - 1) }
func ceilPow2(n int) int   { return 1 << bits.Len(uint(n-1)) }
func abs(n int) int        { return max(n, -n) }

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return abs(a)
}
