package lower

import "github.com/gradc/gradc/codegen/loop"

// The epilogue is what was fused after a matmul, such as a bias and an activation. It
// runs on each register tile as that is finished, so C itself never goes to memory.

// maxInlineCycles is the most that an epilogue may cost to be written out for each
// accumulator. A bias and a ReLU are within it. A tanh is not: a copy of its polynomial
// for each of two dozen accumulators would crowd the instruction cache.
const maxInlineCycles = 10

func (m *matmulWriter) epilogue(acc registerTile, slots []slot) {
	if m.vec.isVector() && m.graph.cycles() <= maxInlineCycles {
		m.inlineEpilogue(acc, slots)
	} else {
		m.loopedEpilogue(acc, slots)
	}
}

// inlineEpilogue works on the accumulators themselves.
func (m *matmulWriter) inlineEpilogue(acc registerTile, slots []slot) {
	for r, row := range acc {
		m.atRow(r, loop.Reg{}, func() {
			for i, s := range slots {
				m.finishSum(row[i], s)
			}
		})
	}
}

// loopedEpilogue saves the accumulators, and loops over the rows of the copy.
func (m *matmulWriter) loopedEpilogue(acc registerTile, slots []slot) {
	p, size := m.plan, m.dtype.Size()
	m.save(acc, m.finished)
	m.For(len(acc), func(r loop.Reg) {
		m.atRow(0, r, func() {
			row := m.finished.Indexed(r, p.panel*size)
			if !m.vec.isVector() {
				last := slots[len(slots)-1]
				m.finishElements(row, last.offset+last.lanes)
				return
			}
			for _, s := range slots {
				m.finishSum(m.Load(p.sums, m.dtype, row.Plus(s.offset*size), p.lanes), s)
			}
		})
	})
}

// finishElements runs an epilogue that cannot use vectors on a saved row.
func (m *matmulWriter) finishElements(row loop.Addr, columns int) {
	m.For(columns, func(c loop.Reg) {
		m.moved(m.plan.columns.axis, 0, []loop.Term{{Reg: c, Scale: 1}}, func() {
			m.finishSum(m.uniform(m.dtype, row.Indexed(c, m.dtype.Size())), slot{lanes: 1})
		})
	})
}

// finishSum writes the rest of the graph for one slot, with sum as the matmul's result.
func (m *matmulWriter) finishSum(sum loop.Reg, s slot) {
	m.remember(m.keyOf(m.mm.result, s), sum)
	m.finish(m.graph.checks, m.graph.stores, []slot{s})
}
