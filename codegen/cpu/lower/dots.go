package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
)

// In x·Wᵀ both operands have their K indices side by side. The usual micro-kernel needs W
// transposed, and with few rows that packing costs a third as much again as the matmul. So
// those take dot products, with vectors along K, and read both operands as they are, unless A must be widened:
//
//	for a few columns at a time {
//		for each vector of k in the K block {
//			lanes[r][c] += A[r,k:] * B[c,k:]
//		}
//	}
//	acc[r][v] = for each column of the vector v, the sum of its lanes
//
// The result is a register tile like any other, so K blocks and the epilogue are the same.

const (
	// The register tile. Its rows fill 16 registers with two columns at a time, and 32 with four.
	dotRows, dotVectors = 6, 2

	// maxDotColumns bounds the streams from memory. With two rows, so many hide an FMA's latency.
	maxDotColumns = 4

	// dotKFactor lengthens the K blocks, each of which ends in a sum over the lanes. L1 has to
	// hold only a register tile's rows of A.
	dotKFactor = 2
)

// shouldTakeDots compares two overheads. Packing transposes each vector of B, and dot products sum
// a vector's lanes for each result and K block, which on a Zen 3 costs half as much again.
func (b *blocking) shouldTakeDots() bool {
	mm := b.mm
	if b.lanes == 1 || mm.kStride(operandA) != 1 || mm.kStride(operandB) != 1 {
		return false
	}
	// A quantized weight's groups split K in several axes, but each holds whole vectors.
	inGroups := mm.b.leaves > 1 && mm.kAxes[len(mm.kAxes)-1].Size%b.lanes == 0
	if len(mm.kAxes) > 1 && !inGroups {
		return false
	}
	// Each register tile runs B's prologue again, where packing would run it once.
	if b.depth == 1 && mm.b.hasPrologue() && !mm.b.isConversion() && b.rowCount > dotRows {
		return false
	}
	return 3*b.rowCount*b.lanes <= 2*min(b.kPerTile/b.depth, dotKFactor*b.target.Limits.KBlock)
}

// dotHeight returns the most rows of a register tile.
func (b *blocking) dotHeight() int {
	if b.flipsA {
		return dotRows - 1 // the excess takes a row's registers
	}
	return dotRows
}

// dotColumns returns how many columns the micro-kernel takes at a time: a power of two,
// each with an accumulator for each row and a register for B.
func (b *blocking) dotColumns(rows int) int {
	if b.flipsA {
		rows++ // for the excess
	}
	columns := 1
	for 2*columns*(rows+1)+reservedRegisters <= b.target.Registers && 2*columns <= min(b.lanes, maxDotColumns) {
		columns *= 2
	}
	return columns
}

// dotProducts returns a register tile's sums over the current K block. number is that of the tile.
func (m *matmulWriter) dotProducts(rows int, slots []slot, number loop.Reg) registerTile {
	p, axis := m.plan, m.plan.columns.axis
	vector := p.lanes * m.dtype.Size()
	last := slots[len(slots)-1]
	first := m.at[axis]
	m.multiplying(func() {
		m.each(span{axis: axis, size: last.offset + last.lanes, step: p.dotColumns(rows)}, func(columns int) {
			to := m.at[axis].since(first).from(m.laneSums, vector)
			for r, row := range m.dotLanes(rows, columns, number) {
				for c, lanes := range row {
					m.Store(m.dtype, to.Plus((r*p.panel+c)*vector), lanes, p.lanes)
				}
			}
		})
	})
	m.For(rows, func(r loop.Reg) {
		for _, s := range slots {
			from := m.laneSums.Indexed(r, p.panel*vector).Plus(s.offset * vector)
			square := make([]loop.Reg, p.lanes)
			for c := range square {
				square[c] = m.Load(p.sums, m.dtype, from.Plus(min(c, s.lanes-1)*vector), p.lanes)
			}
			to := m.finished.Indexed(r, p.panel*m.dtype.Size()).Plus(s.offset * m.dtype.Size())
			m.Store(m.dtype, to, sumEach(m.Builder, square), p.lanes)
		}
	})
	acc := make(registerTile, rows)
	for r := range acc {
		for _, s := range slots {
			acc[r] = append(acc[r], m.Var(m.Load(p.sums, m.dtype, m.finished.Plus((r*p.panel+s.offset)*m.dtype.Size()), p.lanes)))
		}
	}
	return acc
}

// dotLanes writes the loop over the K block, and returns a vector of partial sums for each row and column.
func (m *matmulWriter) dotLanes(rows, columns int, number loop.Reg) registerTile {
	p, b := m.plan, &m.mm.b
	acc := m.zeros(rows, columns)
	var excess []loop.Reg
	if p.flipsA {
		excess = m.zeros(1, columns)[0]
	}
	prefetch := m.prefetcherOfNextPanel(columns, number)
	m.along(m.innermostK(), func() {
		m.eachKHoisting(lineBytes/b.elem.Size(), m.hoisting(b, nil, p.columns.axis), func(count int) {
			prefetch()
			for _, s := range slotsOf(count, p.lanes*p.depth) {
				m.addProducts(acc, excess, s)
			}
		})
	})
	for c := range excess {
		for _, row := range acc {
			m.Update(row[c], loop.Sub, row[c], excess[c])
		}
	}
	return acc
}

// addProducts takes one slot of the K indices into the sums of each row and column, and into any excess.
func (m *matmulWriter) addProducts(acc registerTile, excess []loop.Reg, s slot) {
	p := m.plan
	bs := make([]loop.Reg, len(acc[0]))
	for c := range bs {
		m.moved(p.columns.axis, c, nil, func() { bs[c] = m.alongK(&m.mm.b, s) })
	}
	for r, row := range acc {
		at, lanes := m.addressA(r, len(acc)).Plus(s.offset/p.depth*m.dtype.Size()), s.lanes/p.depth
		if p.copiesA() {
			lanes = p.lanes // packing has filled up the last vector
		}
		a := m.Load(p.sums, m.dtype, at, lanes)
		for c, b := range bs {
			m.multiply(row[c], a, b)
		}
	}
	for c, sum := range excess {
		m.multiply(sum, m.Const(loop.I32, topBits), bs[c])
	}
}

// prefetcherOfNextPanel returns what each step along K calls, so that the register tiles of
// a panel each prefetch a share of the next one. number is that of the current tile.
func (m *matmulWriter) prefetcherOfNextPanel(columns int, number loop.Reg) func() {
	p, size := m.plan, m.mm.b.elem.Size()
	if m.nextB.count == 0 {
		return func() {}
	}
	columnBytes := m.mm.b.strides[p.columns.axis] * size
	stepBytes := lengthOf(p.innerK) * size
	tiles := p.registerTiles()
	ahead := m.nextBlockOfB().start.Indexed(number, m.kSteps*stepBytes/tiles)
	return func() {
		at := ahead
		for _, t := range m.at[p.cutK().axis].since(m.kStart).terms {
			at = at.Indexed(t.Reg, ceilDiv(t.Scale*stepBytes, tiles))
		}
		for c := range columns {
			m.Prefetch(at.Plus(c * columnBytes))
		}
	}
}

// sumEach returns a vector with the sum of each of a square's vectors. It is [transpose] with
// an addition after each shuffle, which halves the vectors in each round.
func sumEach(b *loop.Builder, vectors []loop.Reg) loop.Reg {
	side := loop.Quad / vectors[0].Kind.Size()
	var quads []loop.Reg // each has, in each quad, that quad's sums for side vectors
	for group := range slices.Chunk(vectors, side) {
		for len(group) > 1 {
			half := len(group) / 2
			next := make([]loop.Reg, half)
			for i := range next {
				next[i] = b.Do(loop.Add, b.Do(loop.ZipLo, group[i], group[half+i]), b.Do(loop.ZipHi, group[i], group[half+i]))
			}
			group = next
		}
		quads = append(quads, group[0])
	}
	for len(quads) > 1 {
		next := make([]loop.Reg, len(quads)/2)
		for i := range next {
			next[i] = b.Do(loop.Add, b.Do(loop.EvenQuads, quads[2*i], quads[2*i+1]), b.Do(loop.OddQuads, quads[2*i], quads[2*i+1]))
		}
		quads = next
	}
	return quads[0]
}
