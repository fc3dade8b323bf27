package lower

import (
	"math/bits"
	"slices"

	"github.com/gradc/gradc/codegen/loop"
)

// Packing copies one K block of an operand to the thread's scratch, in the order in
// which the micro-kernel reads it:
//
//	B                     [panel][k][column of the panel]
//	A, K side by side     [row][k]
//	A, rows side by side  [register tile][k][row of the tile], or for a strip [k][row]
//
// A keeps side by side what was so before, so that only B is ever transposed. The copy holds
// words, and an operand's prologue runs on the way.

// panelPitch returns the room for words of K in a packed panel. It is odd, so that
// the panels of a block do not fall in the same sets of the cache.
func (m *matmulWriter) panelPitch() int { return m.plan.kBlockWords() | 1 }

// rowPitch returns the room for words in a packed row: an odd number of cache
// lines, with a vector to spare.
func (m *matmulWriter) rowPitch() int {
	line := lineBytes / m.dtype.Size()
	return (ceilDiv(m.plan.kBlockWords()+m.plan.lanes, line) | 1) * line
}

// inKBlock returns where the current K index lies in a packed block at base, whose
// words are the given bytes apart.
func (m *matmulWriter) inKBlock(base loop.Addr, wordBytes int) loop.Addr {
	cut := m.plan.cutK().axis
	bytes := wordBytes / m.plan.depth // for each K index
	for i, axis := range slices.Backward(m.plan.innerK) {
		base = m.at[cut+1+i].from(base, bytes)
		if cut+1+i == m.innermostK() {
			axis.Size = roundUp(axis.Size, m.plan.depth)
		}
		bytes *= axis.Size
	}
	return m.at[cut].since(m.kStart).from(base, bytes)
}

// inPackedB returns where the copy of B has the current K index of the current panel.
func (m *matmulWriter) inPackedB() loop.Addr {
	size := m.dtype.Size()
	column := m.at[m.plan.columns.axis].since(m.columnStart)
	return m.inKBlock(column.from(m.packedB, m.panelPitch()*size), m.plan.panel*size)
}

// inPackedA returns where the copy of A has the current K index, for one of the current register tile's rows.
func (m *matmulWriter) inPackedA(row, rows int) loop.Addr {
	size := m.dtype.Size()
	var firstRow index // a lone row has no axis of its own, and must not move with the columns
	if m.plan.group != nil {
		firstRow = m.at[m.plan.group.axis].since(m.groupStart)
	}
	tile := firstRow.from(m.packedA, m.rowPitch()*size)
	if m.mm.kStride(operandA) == 1 {
		return m.inKBlock(tile.Plus(row*m.rowPitch()*size), size)
	}
	if p := m.plan; p.strip > 0 {
		return m.inKBlock(firstRow.from(m.packedA, size).Plus(row*size), roundUp(p.strip, p.lanes)*size)
	}
	return m.inKBlock(tile.Plus(row*size), rows*size)
}

// eachPackedRowTile is [matmulWriter.eachRowTile], and packs each strip of A as it comes to it.
func (m *matmulWriter) eachPackedRowTile(groupRows int, body func(rows int)) {
	switch p := m.plan; {
	case p.strip == 0:
		m.eachRowTile(groupRows, body)
	case p.strip == p.height:
		m.eachRowTile(groupRows, func(rows int) {
			m.packA(rows)
			body(rows)
		})
	default:
		step := roundUp(evenly(groupRows, p.strip), p.height)
		m.each(span{axis: p.rowAxis(), size: groupRows, step: step}, func(rows int) {
			m.packA(rows)
			m.eachRowTile(rows, body)
		})
	}
}

// packA packs the current K block of some rows: a group, or a strip.
func (m *matmulWriter) packA(rows int) {
	m.groupStart = m.at[m.plan.rowAxis()]
	if m.mm.kStride(operandA) == 1 {
		m.along(m.innermostK(), func() { m.packAByRow(rows) })
	} else {
		m.along(m.plan.rowAxis(), func() { m.packAByK(rows) })
	}
}

// packAByRow copies each row a cache line at a time, and prefetches the next register tile's.
func (m *matmulWriter) packAByRow(rows int) {
	p, a := m.plan, &m.mm.a
	rowBytes := a.strides[p.rowAxis()] * a.elem.Size()
	m.each(span{axis: p.rowAxis(), size: rows, step: 1}, func(int) {
		m.eachKHoisting(lineBytes/a.elem.Size(), m.hoisting(a, nil), func(count int) {
			m.Prefetch(m.place(a).Plus(p.height * rowBytes))
			for _, s := range slotsOf(count, p.lanes*p.depth) {
				m.Store(m.dtype, m.inPackedA(0, 1).Plus(s.offset/p.depth*m.dtype.Size()), m.alongK(a, s), p.lanes)
			}
		})
	})
}

// packAByK copies all rows of one word of K at a time. It stores a power of two of
// lanes, of which the next word overwrites the spare ones.
func (m *matmulWriter) packAByK(rows int) {
	p, a := m.plan, &m.mm.a
	m.eachK(p.depth, func(count int) {
		pack := func(rows int) {
			m.prefetchAhead(operandA, count, rows)
			for _, s := range slotsOf(rows, p.lanes) {
				m.Store(m.dtype, m.inPackedA(s.offset, rows), m.across(a, s, count), 1<<bits.Len(uint(s.lanes-1)))
			}
		}
		if p.strip > 0 {
			pack(rows)
		} else {
			m.eachRowTile(rows, pack)
		}
	})
}

// prefetchAhead prefetches a run of elements for each of count K indices that packing will soon reach.
func (m *matmulWriter) prefetchAhead(which, count, elements int) {
	o := m.mm.operand(which)
	for k := range count {
		ahead := (packAhead*m.plan.depth + k) * m.mm.kStride(which)
		m.prefetch(m.place(o).Plus(ahead*o.elem.Size()), elements*o.elem.Size())
	}
}

// packB packs the current K block of a block of columns, in whole vectors.
func (m *matmulWriter) packB(blockColumns int) {
	p, b := m.plan, &m.mm.b
	if b.strides[p.columns.axis] != 1 && p.lanes > 1 && m.mm.kStride(operandB) == 1 {
		m.along(m.innermostK(), func() { m.eachPanel(blockColumns, m.packTransposed) })
		return
	}
	packRow := func(columns, count int) {
		m.prefetchAhead(operandB, count, columns)
		for _, s := range slotsOf(columns, p.lanes) {
			m.Store(m.dtype, m.inPackedB().Plus(s.offset*m.dtype.Size()), m.across(b, s, count), p.lanes)
		}
	}
	m.along(p.columns.axis, func() {
		if b.leaves == 1 { // each of B's rows is then read in one run
			m.eachK(p.depth, func(count int) {
				m.eachPanel(blockColumns, func(columns int) { packRow(columns, count) })
			})
			return
		}
		m.eachPanel(blockColumns, func(columns int) { // whose scales then stay in registers
			m.eachKHoisting(p.depth, m.hoisting(b, slotsOf(columns, p.lanes)), func(count int) { packRow(columns, count) })
		})
	})
}

// packTransposed packs a panel of a B whose K indices lie side by side, one vector of columns at a time.
func (m *matmulWriter) packTransposed(columns int) {
	lanes := m.plan.lanes
	m.For(columns/lanes, func(i loop.Reg) { m.packSquares(i, 0, lanes) })
	if short := columns % lanes; short > 0 {
		m.packSquares(loop.Reg{}, columns-short, short)
	}
}

// packSquares packs at most a vector of columns, which start i vectors after the panel's
// column first. It transposes them in registers, a square of words at a time.
func (m *matmulWriter) packSquares(i loop.Reg, first, columns int) {
	p, b, size := m.plan, &m.mm.b, m.dtype.Size()
	m.eachKHoisting(p.lanes*p.depth, m.hoisting(b, nil, p.columns.axis), func(count int) {
		square := make([]loop.Reg, p.lanes)
		for column := range square {
			if column >= columns {
				square[column] = m.Const(p.sums, 0)
				continue
			}
			m.moved(p.columns.axis, first+column, []loop.Term{{Reg: i, Scale: p.lanes}}, func() {
				square[column] = m.alongK(b, slot{lanes: count})
			})
		}
		to := m.inPackedB().Indexed(i, p.lanes*size).Plus(first * size)
		for k, v := range transpose(m.Builder, square)[:ceilDiv(count, p.depth)] {
			m.Store(m.dtype, to.Plus(k*p.panel*size), v, p.lanes)
		}
	})
}
