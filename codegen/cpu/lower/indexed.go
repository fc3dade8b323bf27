package lower

import "github.com/gradc/gradc/codegen/cpu/loop"

// A scatter visits rows in an order that no hardware prefetcher can foresee, and so may the
// gathers that feed it. Its time is then that of waiting for memory, unless it reads its
// indices ahead and takes as much of a row as it can at each visit.

const (
	indicesAhead = 16 // enough to cover a trip to L3, or most of one to memory

	// A step along a scatter's rows. Processors fetch lines in pairs, which threads should not share.
	minScatterBytes   = 2 * lineBytes
	maxScatterVectors = 16
)

// scatterUnroll returns the vectors in a step along a scatter's rows: as many as leave each
// thread some columns. The order of the additions to one element does not depend on it.
func scatterUnroll(g *graph, t loop.Target) int {
	if t.VectorBytes == 0 {
		return maxUnroll
	}
	bytes := ceilDiv(g.scatteredRowBytes(), t.Threads)
	if g.guard != nil || g.domain.Points() <= t.Limits.SharedPoints { // too little work to share
		bytes = g.scatteredRowBytes()
	}
	return roundUp(evenly(bytes, maxScatterVectors*t.VectorBytes), minScatterBytes) / t.VectorBytes
}

// scatteredRowBytes returns how many bytes a scatter writes side by side.
func (g *graph) scatteredRowBytes() int {
	st := g.stores[0]
	for axis, stride := range st.strides {
		if stride == 1 && !g.domain[axis].Reduced {
			return g.domain[axis].Size * st.value.dtype.Size()
		}
	}
	return st.value.dtype.Size()
}

// rangesBeyond reports whether a's index chooses among more than so many bytes.
func (a access) rangesBeyond(bytes, size int) bool {
	return a.indexLimit*abs(a.indexStride)*size > bytes
}

// prefetchIndexed prefetches the rows of large tables that a later step of the innermost loop will use.
func (m *mapReducer) prefetchIndexed(slots []slot) {
	if len(m.reduced) == 0 || !m.vec.isVector() || m.alongRows() || m.graph.guard != nil {
		return
	}
	inner := m.reduced[len(m.reduced)-1]
	var rows []*expr // as loads, which give an access its type
	for _, x := range m.graph.exprs {
		if x.op == opLoad {
			rows = append(rows, x)
		}
	}
	for _, st := range m.graph.stores {
		rows = append(rows, &expr{mem: st.access, dtype: st.value.dtype})
	}
	var far []*expr
	for _, x := range rows {
		a := x.mem
		large := a.rangesBeyond(m.Target.L2, x.dtype.Size())
		if large && a.isIndexedAlong(inner.axis) && !m.varies(a.index) && a.strides[m.vec.axis] == 1 {
			far = append(far, x)
		}
	}
	if len(far) == 0 {
		return
	}

	left := m.Do(loop.Sub, m.Int(inner.size-1), m.number(m.at[inner.axis]))
	ahead := m.Do(loop.Min, left, m.Int(indicesAhead))
	last := slots[len(slots)-1]
	m.moved(inner.axis, 0, []loop.Term{{Reg: ahead, Scale: 1}}, func() {
		for _, x := range far {
			m.prefetch(m.locate(x.mem, x.dtype, slot{}), (last.offset+last.lanes)*x.dtype.Size())
		}
	})
}
