package lower

import "github.com/gradc/gradc/codegen/loop"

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

// prefetchIndexed prefetches the rows of large tables that a later step of the innermost loop will use.
func (m *mapReducer) prefetchIndexed(slots []slot) {
	if len(m.reduced) == 0 || !m.vec.isVector() || m.alongRows() || m.graph.guard != nil {
		return
	}
	inner := m.reduced[len(m.reduced)-1]
	var far []stream
	for _, s := range m.graph.streams() {
		large := s.indexLimit*abs(s.indexStride)*s.dtype.Size() > m.Target.L2
		if large && s.isIndexedAlong(inner.axis) && !m.varies(s.index) && s.strides[m.vec.axis] == 1 {
			far = append(far, s)
		}
	}
	if len(far) == 0 {
		return
	}

	left := m.Do(loop.Sub, m.Int(inner.size-1), m.number(m.at[inner.axis]))
	ahead := m.Do(loop.Min, left, m.Int(indicesAhead))
	last := slots[len(slots)-1]
	m.moved(inner.axis, 0, []loop.Term{{Reg: ahead, Scale: 1}}, func() {
		for _, s := range far {
			m.prefetch(m.locate(s.access, s.dtype, slot{}), (last.offset+last.lanes)*s.dtype.Size())
		}
	})
}
