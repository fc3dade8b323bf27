package lower

// A sum down the columns of a matrix, as a batch norm's is, keeps a few vectors of columns in
// registers. If it took them down the whole matrix, it would fetch a narrow strip, which no
// hardware prefetcher follows, and come back for the next strip when the cache has lost
// the rest of those rows. So a large matrix is split in bands, as parts (split.go):
//
//	┌───┬───┬───┐
//	│ 0 │ 1 │ 2 │  a band, which fits the cache
//	├───┼───┼───┤
//	│ 3 │ 4 │ 5 │  the numbers are those of the tiles
//	└───┴───┴───┘
//
// A depthwise filter's gradient gains twice, since all its taps read the same band.

// bandsWanted returns in about how many bands to split the kernel. Each takes about the size of L1.
func (m *mapReducer) bandsWanted() int {
	if !m.vec.isVector() || m.alongRows() || stepsOf(m.kept) == 1 {
		return 1
	}
	d := m.graph.domain
	rowAxis := m.reduced[len(m.reduced)-1].axis
	bytes := 0
	for _, x := range m.graph.exprs {
		if x.op == opLoad && x.mem.index == nil && x.mem.strides[m.vec.axis] == 1 {
			bytes += abs(x.mem.strides[rowAxis]) * x.dtype.Size() * (d.Points() / d.Rows())
		}
	}
	if bytes <= m.Target.L2/2 {
		return 1
	}
	return bytes / m.Target.L1
}
