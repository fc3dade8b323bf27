// Package matrix has the routines behind the ops of linear algebra, which ir/matrix.go defines.
// Importing it registers them, so a program that has no such op does not link them.
//
// They compute in float64, whatever the operands' type. Each matrix of a batch is a tile,
// so the bits do not depend on the number of threads. gonum's LAPACK supplies the delicate
// steps: finding reflectors and rotations. The loops around those are here, because its own
// drivers cannot be cancelled, start goroutines, and walk down the columns of row-major matrices.
//
// This package is gradc's own, and may change in any release.
package matrix

import (
	"math"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

func init() {
	// The times were measured on a Zen 3, and need only be right within a few times.
	register("cholesky", routine{cholesky[float32], cholesky[float64], 0.2})
	register("triangular_solve", routine{solveTriangle[float32], solveTriangle[float64], 0.2})
	register("lu", routine{lu[float32], lu[float64], 0.4})
	register("qr", routine{qr[float32], qr[float64], 1})
	register("eigh", routine{eigh[float32], eigh[float64], 3})
	register("svd", routine{svd[float32], svd[float64], 5})
}

type float interface{ float32 | float64 }

// A routine computes one tile of an op.
type routine struct {
	f32, f64 func(*tile)
	nanos    float64 // for each element of the largest operand, and each step along the shorter side
}

// A site is one step of a program.
type site struct {
	m, n    int   // the sides of the first operand's matrices
	sizes   []int // of each operand: its elements for each matrix of the batch
	panels  int   // tiles for each matrix of the batch
	reverse bool

	withVectors bool // whether a QR, Eigh or SVD has all of its results
}

// A tile is the work on one matrix, or for a solve on one panel of its columns.
type tile struct {
	*site
	workspace
	operands     []unsafe.Pointer
	index, panel int
	done         <-chan struct{}
}

func register(name string, r routine) {
	host.RegisterRoutine(name, func(h *program.Host) host.Routine {
		shape := h.Types[0].Shape
		batch := shape[:len(shape)-2]
		s := &site{m: shape[len(batch)], n: shape[len(batch)+1], panels: 1, reverse: h.Label == host.Reverse}
		s.withVectors = len(h.Types) > 2
		largest := 0
		for _, t := range h.Types {
			size := product(t.Shape[len(batch):])
			if size == 0 { // and so are all results
				return host.Routine{Run: func([]unsafe.Pointer, int, int, <-chan struct{}) {}}
			}
			s.sizes = append(s.sizes, size)
			largest = max(largest, size)
		}
		if name == "triangular_solve" {
			s.panels = (s.sizes[1]/s.n + panelWidth - 1) / panelWidth
		}
		compute := r.f64
		if h.Types[0].DType == dtype.F32 {
			compute = r.f32
		}
		const overhead = 100
		nanos := float64(product(batch)) * (overhead + r.nanos*float64(largest)*float64(min(s.m, s.n)))
		return host.Routine{
			Tiles: product(batch) * s.panels,
			Nanos: int(min(nanos, math.MaxInt/2)),
			Run: func(operands []unsafe.Pointer, first, last int, done <-chan struct{}) {
				s.run(compute, operands, first, last, done)
			},
		}
	})
}

func (s *site) run(compute func(*tile), operands []unsafe.Pointer, first, last int, done <-chan struct{}) {
	t := tiles.Get().(*tile)
	t.site = s
	t.operands = operands
	t.done = done
	for i := first; i < last && !t.cancelled(); i++ {
		t.index, t.panel = i/s.panels, i%s.panels
		t.reset()
		compute(t)
	}
	*t = tile{workspace: t.workspace}
	tiles.Put(t)
}

// cancelled reports whether the call has ended. Routines ask after each row or column.
func (t *tile) cancelled() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// operand returns the tile's own part of an operand.
func operand[T float | int32](t *tile, i int) []T {
	size := t.sizes[i]
	return unsafe.Slice((*T)(t.operands[i]), (t.index+1)*size)[t.index*size:]
}

// giveUp fills the results of an op that has one operand with NaN.
func giveUp[T float](t *tile) {
	for i := 1; i < len(t.operands); i++ {
		result := operand[T](t, i)
		for j := range result {
			result[j] = T(math.NaN())
		}
	}
}

func product(sizes []int) int {
	total := 1
	for _, size := range sizes {
		total *= size
	}
	return total
}
