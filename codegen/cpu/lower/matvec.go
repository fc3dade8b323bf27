package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A matrix times a vector reads each element of the matrix once, so it waits for memory. A core
// fetches only so far ahead in one stream: on a Zen 3, one stream gets 15 GB/s and four get 25, if
// they lie in different pages. Neighbouring rows, taken together, get less than one stream does.
// So the rows are cut in bands, and each step takes one row of each band:
//
//	for r < rows/4 {
//		for each vector of a row {
//			v = load x[k:]
//			sum0 += v * w[r,            k:]
//			sum1 += v * w[r + rows/4,   k:]
//			sum2 += v * w[r + 2*rows/4, k:]
//			sum3 += v * w[r + 3*rows/4, k:]
//		}
//	}
//
// The bands also share the vector's loads, and hide the latency of each other's sums. They are
// made in the graph, which gets a copy of each expr for each band, and is then written as any other
// is. Rows that are left over get a stage of their own.
//
// Where a few vectors meet one matrix, as the heads of a group meet their keys, each band
// is one of those vectors. The bands then share the matrix's loads.

const (
	// matvecStreams is how many streams of whole rows a kernel reads at once. Eight were no faster.
	matvecStreams = 4

	// matvecSums is how many vectors of sums hide an FMA's latency on two units.
	matvecSums = 8

	// matvecAhead is how many bytes are prefetched, in all streams together. That pays only
	// where each lane has a row, and much work is done on each line.
	matvecAhead = 2 << 10
)

// A matvec is a map-reduce kernel that is recognised as such a product.
type matvec struct {
	whole *graph
	vec   vectorization
	sums  int // in each row

	axis   int // that is cut in bands
	bands  int
	unroll int // vectors of each band in a step
}

// asMatvec recognises one pass of sums over a large matrix and a vector.
func (m *mapReducer) asMatvec() (v matvec, ok bool) {
	g := m.graph
	passes, _ := g.passes()
	if !m.vec.isVector() || m.stencil != nil || len(passes) != 1 || len(passes[0].stores)+len(passes[0].checks) > 0 {
		return v, false
	}
	sums, matrices := passes[0].reductions, g.matrices()
	if len(sums) == 0 || len(matrices) == 0 || slices.ContainsFunc(sums, func(r *expr) bool { return r.op != ir.Sum }) {
		return v, false
	}
	matrix := matrices[0]
	if g.bytesOf(matrix) < m.Target.Limits.MatvecBytes || matrix.mem.strides[m.vec.axis] != 1 {
		return v, false
	}

	v = matvec{whole: g, vec: m.vec, sums: len(sums), axis: m.bandAxis(matrix)}
	isVector := func(x *expr) bool { return x.op == opLoad && !g.isPerRow(x) && matrix.axes&^x.axes != 0 }
	if v.axis == noAxis || !slices.ContainsFunc(g.exprs, isVector) {
		return v, false
	}
	v.chooseBands(matrices, m.Target)
	return v, true
}

// bandAxis returns a kept axis along which the matrix repeats, or else its longest one.
func (m *mapReducer) bandAxis(matrix *expr) int {
	axis := noAxis
	for _, s := range m.kept {
		switch {
		case s.axis == m.vec.axis:
		case !matrix.axes.has(s.axis):
			return s.axis
		case axis == noAxis || s.size > m.graph.domain[axis].Size:
			axis = s.axis
		}
	}
	return axis
}

// chooseBands shares the accumulators among the bands and the vectors of a step.
func (v *matvec) chooseBands(matrices []*expr, t loop.Target) {
	d := v.whole.domain
	vectors := min(ceilDiv(d[v.vec.axis].Size, v.vec.lanes), maxUnroll)
	room := matvecSums / v.sums
	switch {
	case !matrices[0].axes.has(v.axis):
		v.bands = matvecSums / v.sums
		room = t.Registers * 3 / 4 / v.sums
	case d[v.vec.axis].Reduced:
		v.bands = min(matvecStreams/len(matrices), room)
	default: // a long body needs no second band, and its tiles are shared more evenly without
		v.bands = min(room, maxUnrolledCycles/v.whole.cycles()) / vectors
		room = max(room, vectors) // or a step would take part of a cache line
	}
	v.bands = max(min(v.bands, d[v.axis].Size), 1)
	v.unroll = vectors
	for v.unroll > 1 && v.unroll*v.bands > room {
		v.unroll /= 2
	}
}

// matrices returns the loads along the rows that cover the most memory.
func (g *graph) matrices() (loads []*expr) {
	most := 0
	for _, x := range g.exprs {
		if x.op != opLoad || g.isPerRow(x) || x.axes&g.keptAxes() == 0 {
			continue
		}
		if bytes := g.bytesOf(x); bytes > most {
			most = bytes
			loads = []*expr{x}
		} else if bytes == most {
			loads = append(loads, x)
		}
	}
	return loads
}

// bytesOf returns the size of all of x's values.
func (g *graph) bytesOf(x *expr) int {
	bytes := x.dtype.Size()
	for axis, a := range g.domain {
		if x.axes.has(axis) {
			bytes *= a.Size
		}
	}
	return bytes
}

func (v matvec) stages(t loop.Target) []Stage {
	if v.hasCostlyEpilogue() {
		sums, epilogue := v.whole.apartFromEpilogue()
		v.whole = sums
		return append(v.stages(t), newMapReducer(epilogue, t).lower())
	}
	size := v.whole.domain[v.axis].Size
	rows := size / v.bands
	var starts []int
	for band := range v.bands {
		starts = append(starts, band*rows)
	}
	stages := []Stage{v.stage(t, rows, starts)}
	if done := rows * v.bands; done < size {
		stages = append(stages, v.stage(t, size-done, []int{done}))
	}
	return stages
}

// hasCostlyEpilogue reports whether what follows the sums, such as an activation, would take
// longer in one lane than a trip through the workspace does.
func (v matvec) hasCostlyEpilogue() bool {
	g := v.whole
	isCostly := func(x *expr) bool { return x.phase > 0 && kernel.Cycles(x.op) > 1 }
	return g.domain[v.vec.axis].Reduced && g.domain.Rows() >= minEpilogueRows && slices.ContainsFunc(g.exprs, isCostly)
}

// minEpilogueRows is the number of rows from which vectors save more than a second stage costs.
const minEpilogueRows = 64

// apartFromEpilogue returns a graph that leaves g's sums in the workspace, and one that does the rest.
func (g *graph) apartFromEpilogue() (sums, epilogue *graph) {
	passes, perRow := g.passes()
	s := splitter{whole: g}
	first := s.newCopier(g.domain)
	s.known = map[*expr]access{}
	for _, r := range passes[0].reductions {
		s.known[r] = first.perRow(r.dtype)
		first.store(store{access: s.known[r], value: first.copy(r), perRow: true})
	}

	d := slices.Clone(g.domain)
	for axis := range d {
		if d[axis].Reduced {
			d[axis] = kernel.Axis{Size: 1}
		}
	}
	second := s.newCopier(d)
	second.workspace = first.workspace
	second.copyPass(perRow)
	return first.graph, second.graph
}

// stage writes the bands of so many rows that begin at starts.
func (v matvec) stage(t loop.Target, rows int, starts []int) Stage {
	d := slices.Clone(v.whole.domain)
	d[v.axis].Size = rows
	c := splitter{whole: v.whole}.newCopier(d)
	for _, start := range starts {
		c.moveTo(v.axis, start)
		c.copyPass(pass{checks: v.whole.checks, stores: v.whole.stores})
	}
	return v.newWriter(c.graph, t).lower()
}

// newWriter is [newMapReducer] for the graph of some bands.
func (v matvec) newWriter(g *graph, t loop.Target) *mapReducer {
	vec := v.vec
	vec.cycles = g.cyclesAlong(vec.axis, vec.lanes)
	m := &mapReducer{writer: newWriter(g, t, vec, len(g.domain)), stash: map[*expr]access{}}
	matrices := g.matrices()
	m.unroll = v.unroll
	if !m.alongRows() {
		m.streams = matrices
	}
	m.chooseSpans()
	if len(matrices) > 0 && matrices[0].dtype != ir.F32 && matrices[0].dtype != ir.F64 {
		// Compensation would take a tenth of the time, and gain nothing beside the rounding
		// of such a matrix. So the sums run as long as a matmul's do.
		m.chooseChunks(t.Limits.KBlock)
	} else {
		m.chooseChunks(t.Limits.ChunkSteps)
	}
	return m
}

// prefetchStreams prefetches for one step of so many vectors.
func (m *mapReducer) prefetchStreams(vectors int) {
	for _, x := range m.streams {
		ahead := m.locate(x.mem, x.dtype, slot{}).Plus(matvecAhead / len(m.streams))
		m.prefetch(ahead, vectors*m.vec.lanes*x.dtype.Size())
	}
}
