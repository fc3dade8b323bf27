package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/internal/loop"
)

// since returns how far i has moved from start.
func (i index) since(start index) index {
	return index{i.terms[len(start.terms):], i.offset - start.offset}
}

// panelDepth returns the room for terms in a packed panel. It is odd, so that
// the panels of a block do not fall in the same sets of the cache.
func (m *multiplier) panelDepth() int { return m.slabDepth() | 1 }

// inPanel returns where the current term of the current panel of y lies once packed.
func (m *multiplier) inPanel() loop.Addr {
	size := m.dtype.Size()
	at, stride := m.at[m.columns.axis].since(m.blockStart).from(m.packedY, m.panelDepth()*size), m.panel*size
	for i, axis := range slices.Backward(m.summed[1:]) {
		at = m.at[m.slabs.axis+1+i].from(at, stride)
		stride *= axis.Size
	}
	return m.at[m.slabs.axis].since(m.slabStart).from(at, stride)
}

func (m *multiplier) loadY(s slot) loop.Reg {
	size := m.dtype.Size()
	if m.packsY {
		return m.Load(m.floats, m.dtype, m.inPanel().Plus(s.offset*size), m.vector)
	}
	return m.Load(m.floats, m.dtype, m.address(m.y, size).Plus(s.offset*m.y.strides[m.columns.axis]*size), s.lanes)
}

// packY copies the current slab of a block of y to the scratch. The lanes past
// its last column become zeros.
func (m *multiplier) packY(block int) {
	size, stride := m.dtype.Size(), m.y.strides[m.columns.axis]
	if stride != 1 && m.vector > 1 && m.summed[len(m.summed)-1].Strides[1] == 1 {
		m.eachPanel(block, m.packTransposed)
		return
	}
	m.eachTerm(1, func(int) {
		m.eachPanel(block, func(columns int) {
			for _, s := range slotsOf(columns, m.vector) {
				from := m.address(m.y, size).Plus(s.offset * stride * size)
				m.Store(m.dtype, m.inPanel().Plus(s.offset*size), m.strided(m.floats, m.dtype, from, stride, s.lanes), m.vector)
			}
		})
	})
}

// packTransposed packs a y whose terms lie side by side, through square blocks of registers.
func (m *multiplier) packTransposed(columns int) {
	size := m.dtype.Size()
	stride := m.y.strides[m.columns.axis] * size
	group := func(i loop.Reg, first, lanes int) {
		m.eachTerm(m.vector, func(terms int) {
			from := m.address(m.y, size).Indexed(i, m.vector*stride).Plus(first * stride)
			square := make([]loop.Reg, m.vector)
			for lane := range square {
				if lane < lanes {
					square[lane] = m.Load(m.floats, m.dtype, from.Plus(lane*stride), terms)
				} else {
					square[lane] = m.Const(m.floats, 0)
				}
			}
			to := m.inPanel().Indexed(i, m.vector*size).Plus(first * size)
			for term, v := range m.transpose(square)[:terms] {
				m.Store(m.dtype, to.Plus(term*m.panel*size), v, m.vector)
			}
		})
	}
	m.For(columns/m.vector, func(i loop.Reg) { group(i, 0, m.vector) })
	if short := columns % m.vector; short > 0 {
		group(loop.Reg{}, columns-short, short)
	}
}

// transpose turns a square of vectors about its diagonal. Each round of perfect
// shuffles moves one bit of the lane's number into the vector's.
func (w *writer) transpose(square []loop.Reg) []loop.Reg {
	half := len(square) / 2
	for round := 1; round < len(square); round *= 2 {
		next := make([]loop.Reg, 0, len(square))
		for i := range half {
			next = append(next, w.Do(loop.ZipLo, square[i], square[half+i]), w.Do(loop.ZipHi, square[i], square[half+i]))
		}
		square = next
	}
	return square
}
