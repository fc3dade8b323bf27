package lower

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A vectorization is a choice of the axis along which vectors run.
type vectorization struct {
	axis     int // or noAxis
	lanes    int
	integers loop.Kind // the integer vector with as many lanes
	cycles   float64   // a rough cost of the whole domain
}

const noAxis = -1

func (v vectorization) isVector() bool { return v.axis != noAxis }

func (g *graph) unvectorized() vectorization {
	return vectorization{axis: noAxis, lanes: 1, integers: loop.I32, cycles: float64(g.cycles() * g.domain.Points())}
}

// vectorize returns the cheapest choice. On a tie the inner axis wins.
func (g *graph) vectorize(t loop.Target) vectorization {
	best := g.unvectorized()
	for axis := range g.domain {
		v, ok := g.vectorizeAlong(axis, t)
		if ok && v.cycles <= best.cycles {
			best = v
		}
	}
	return best
}

// Rough costs, in cycles.
const (
	storeCycles      = 2
	gatherLaneCycles = 2  // for each further lane of a load that is not contiguous
	foldCycles       = 12 // to reduce one vector to a number
)

// vectorizeAlong returns what vectors along an axis would cost, if they are possible.
func (g *graph) vectorizeAlong(axis int, t loop.Target) (vectorization, bool) {
	width, ok := g.laneBytes(axis)
	v := vectorization{axis: axis, integers: loop.I32}
	if width == loop.I64.Size() {
		v.integers = loop.I64
	}
	v.lanes = t.Lanes(v.integers)

	v.cycles = g.cyclesAlong(axis, v.lanes)
	return v, ok && g.canLoadAlong(axis, v.lanes) && g.canStoreAlong(axis)
}

// isIndexedAlong reports whether a has an index that changes along an axis.
func (a access) isIndexedAlong(axis int) bool { return a.index != nil && a.index.axes.has(axis) }

// canLoadAlong reports whether each load whose index changes along an axis can be a
// gather instruction, which takes 32-bit elements at 32-bit offsets.
func (g *graph) canLoadAlong(axis, lanes int) bool {
	for _, x := range g.exprs {
		if x.op != opLoad || !x.mem.isIndexedAlong(axis) {
			continue
		}
		reach := x.mem.indexLimit*abs(x.mem.indexStride) + lanes*abs(x.mem.strides[axis])
		if x.dtype.Size() != loop.I32.Size() || reach > math.MaxInt32 {
			return false
		}
	}
	return true
}

// canStoreAlong reports whether the results can be written a vector at a time. There is
// no scatter instruction, and a running sum needs each element before the next.
func (g *graph) canStoreAlong(axis int) bool {
	reduced := g.domain[axis].Reduced
	if reduced && slices.ContainsFunc(g.exprs, func(x *expr) bool { return x.op == ir.CumSum }) {
		return false
	}
	for _, st := range g.stores {
		folded := st.perRow && reduced
		if !folded && (st.strides[axis] != 1 || st.isIndexedAlong(axis)) {
			return false
		}
	}
	return true
}

// cyclesAlong estimates the cost of the whole domain, with vectors along an axis.
func (g *graph) cyclesAlong(axis, lanes int) float64 {
	perVector := g.cycles()
	perRow := 0
	for _, x := range g.exprs {
		switch {
		case x.op.Is(ir.Reduction) && g.domain[axis].Reduced:
			perRow += foldCycles
		case x.op == opLoad && x.axes.has(axis) && (x.mem.isIndexedAlong(axis) || x.mem.strides[axis] != 1):
			perVector += gatherLaneCycles * (lanes - 1)
		}
	}
	size := g.domain[axis].Size
	vectors := g.domain.Points() / size * ceilDiv(size, lanes)
	return float64(vectors*perVector + g.domain.Rows()*perRow)
}

// laneBytes returns the width of lane that suits all that changes along an axis.
func (g *graph) laneBytes(axis int) (int, bool) {
	width := kernel.AnyLanes
	for _, x := range g.exprs {
		switch {
		case x.op.Is(ir.Reduction) || x.axes.has(axis) && x.node != nil:
			width = kernel.CommonLanes(width, kernel.LaneBytes(x.node))
		case x.axes.has(axis):
			width = kernel.CommonLanes(width, kernel.TypeLaneBytes(x.dtype))
		}
	}
	for _, st := range g.stores {
		if st.strides[axis] != 0 {
			width = kernel.CommonLanes(width, kernel.TypeLaneBytes(st.value.dtype))
		}
	}
	return width, width != kernel.NoLanes
}

func abs(n int) int { return max(n, -n) }
