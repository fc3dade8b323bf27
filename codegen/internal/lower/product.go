package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/internal/loop"
	"github.com/gradc/gradc/internal/kernel"
	"github.com/gradc/gradc/ir"
)

// A product is the dot of a graph. Its accesses have strides for the domain's
// axes and then for the summed ones. The layout pass has seen to it that the
// domain's last axis, the columns, is y's alone.
type product struct {
	*expr
	x, y   access
	summed []kernel.SummedAxis
}

func (g *graph) dot(m *kernel.Member) *expr {
	p := &product{x: g.param(m.Reads[0].Base, m.Reads[0].Layout), y: g.param(m.Reads[1].Base, m.Reads[1].Layout)}
	p.summed, _ = kernel.SummedAxes(m.Node)
	for _, axis := range p.summed {
		p.x.strides, p.y.strides = append(p.x.strides, axis.Strides[0]), append(p.y.strides, axis.Strides[1])
	}
	p.expr = g.add(&expr{op: ir.Dot, dtype: m.Results[0].DType, node: m.Node, axes: 1<<len(g.domain) - 1})
	g.product = p
	return p.expr
}

// A multiplier writes a product. A tile has one block of y's columns, and some
// of x's rows. The block is packed if that pays. Then, for a few rows and one
// panel of the block at a time, the whole sum runs in registers.
//
// Each element is summed in one order whatever the sizes of these parts.
type multiplier struct {
	*writer
	*product
	floats loop.Kind
	vector int // lanes in one
	depth  int // products in each sum

	batch   []*span // the axes along which y changes, but for the columns
	columns span    // in blocks
	panel   int     // columns
	rows    []*span // the axes along which y stays the same; the last steps by the rows in registers

	packed     loop.Addr
	packs      bool
	blockStart index
	finished   loop.Addr // where a register tile waits for a costly rest of the kernel
}

const (
	blockColumns = 64
	maxTileRows  = 512
	minTiles     = 8
	// Packing a block costs about as much as multiplying it by this many rows.
	copyRows, transposeRows = 2, 6
	// inlineCycles is the most that the rest of a kernel may cost to be written out for each register.
	inlineCycles = 10
)

func multiply(g *graph, t loop.Target) Stage {
	p := g.product
	v, ok := g.vectorizeAlong(len(g.domain)-1, t)
	if !ok {
		v = g.unvectorized()
	}
	m := &multiplier{writer: newWriter(g, t, v, len(p.x.strides)), product: p, depth: 1}
	m.floats = m.kind(p.dtype, true)
	m.vector = t.Lanes(m.floats)
	for _, axis := range p.summed {
		m.depth *= axis.Size
	}
	m.chooseRegisters()
	tiles := m.assignTiles(m.chooseTiles())

	m.nest(m.batch, func() {}, func(int) {
		m.each(m.columns, func(block int) {
			m.blockStart = m.at[m.columns.axis]
			if m.packs {
				m.eachPanel(block, m.pack)
			}
			m.nest(m.rows, func() {}, func(rows int) {
				m.eachPanel(block, func(columns int) { m.registerTile(rows, columns) })
			})
		})
	})
	const vectorsPerCycle = 1.5
	vectors := g.domain.Points() / m.columns.size * ceilDiv(m.columns.size, m.vector)
	cycles := float64(vectors*m.depth)/vectorsPerCycle + v.cycles
	return Stage{m.Kernel(), tiles, int(cycles / cyclesPerNano), g.checkNodes()}
}

// chooseRegisters shapes the register tile, and sorts the axes by their part in it.
func (m *multiplier) chooseRegisters() {
	last := len(m.domain) - 1
	vectors := evenly(ceilDiv(m.domain[last].Size, m.vector), max(m.Target.Registers/8, 2))
	m.panel = vectors * m.vector
	m.columns = span{axis: last, size: m.domain[last].Size, step: m.panel * min(max(blockColumns/m.panel, 1), 4), perTile: 1}
	for axis := range last {
		s := &span{axis: axis, size: m.domain[axis].Size, step: 1, perTile: 1}
		if m.y.strides[axis] == 0 {
			m.rows = append(m.rows, s)
		} else {
			m.batch = append(m.batch, s)
		}
	}
	// Two registers are left for x's element and for the rest of the kernel.
	most := min((m.Target.Registers-vectors-2)/vectors, 12)
	m.finished = m.Reserve(most * m.panel * m.dtype.Size())
	if len(m.rows) == 0 {
		return
	}
	best := 0
	for i, s := range m.rows {
		if min(s.size, most) >= min(m.rows[best].size, most) {
			best = i
		}
	}
	inRegisters := m.rows[best]
	inRegisters.step = evenly(inRegisters.size, most)
	m.rows = append(slices.Delete(m.rows, best, best+1), inRegisters)
}

// chooseTiles decides whether to pack and how many rows a tile has. It returns
// the spans in the order of the tiles.
func (m *multiplier) chooseTiles() []*span {
	rows, step := 1, 1
	for _, s := range m.rows {
		rows, step = rows*s.size, s.step
	}
	blocks := m.domain.Points() / rows / m.columns.size * m.columns.steps()

	// A block that is spread over much memory wastes the caches' sets and the prefetcher.
	extent := 0
	for _, axis := range m.summed {
		extent += (axis.Size - 1) * abs(axis.Strides[1])
	}
	spread := extent*m.dtype.Size() > m.Target.L1 && extent > m.depth*m.panel
	packRows := 0
	switch {
	case m.y.strides[m.columns.axis] != 1 && m.vector > 1:
		m.packs, packRows = true, transposeRows
	case spread && rows >= 16*copyRows:
		m.packs, packRows = true, copyRows
	}
	if m.packs {
		m.packed = m.Reserve(m.depth * m.columns.step * m.dtype.Size())
	}

	// Take fewer rows if threads would be short of tiles, but not so few that packing shows.
	perTile := max(rows/ceilDiv(minTiles, blocks), 20*packRows, step)
	portion(m.rows, ceilDiv(min(perTile, maxTileRows), step))
	// Neighbouring tiles go to one thread, which should keep its share of the larger operand.
	if rows > m.columns.size {
		return slices.Concat(m.batch, m.rows, []*span{&m.columns})
	}
	return slices.Concat(m.batch, []*span{&m.columns}, m.rows)
}

func (m *multiplier) eachPanel(block int, body func(columns int)) {
	m.each(span{axis: m.columns.axis, size: block, step: m.panel}, body)
}

// eachTerm writes the loops of the sum. The innermost takes step terms at a time.
func (m *multiplier) eachTerm(step int, body func(axis, terms int)) {
	spans := make([]*span, len(m.summed))
	for i, axis := range m.summed {
		spans[i] = &span{axis: len(m.domain) + i, size: axis.Size, step: 1}
	}
	spans[len(spans)-1].step = step
	m.nest(spans, func() {}, func(terms int) { body(len(m.at)-1, terms) })
}

// registerTile computes some rows of a panel, and finishes the kernel for them.
func (m *multiplier) registerTile(rows, columns int) {
	slots, size := slotsOf(columns, m.vector), m.dtype.Size()
	sums := make([][]loop.Reg, rows)
	for r := range sums {
		for range slots {
			sums[r] = append(sums[r], m.Var(m.Const(m.floats, 0)))
		}
	}
	const fmasPerTurn = 24
	m.eachTerm(min(ceilDiv(fmasPerTurn, rows*len(slots)), 4), func(axis, terms int) {
		for term := range terms {
			m.moved(axis, term, nil, func() {
				ys := make([]loop.Reg, len(slots))
				for i, s := range slots {
					ys[i] = m.loadY(s)
				}
				for r := range sums {
					m.atRow(r, loop.Reg{}, func() {
						x := m.Broadcast(m.floats, m.dtype, m.address(m.x, size))
						for i, y := range ys {
							m.Update(sums[r][i], loop.FMA, x, y, sums[r][i])
						}
					})
				}
			})
		}
	})
	m.finishTile(sums, slots)
}

func (m *multiplier) loadY(s slot) loop.Reg {
	size := m.dtype.Size()
	if m.packs {
		return m.Load(m.floats, m.dtype, m.inPanel().Plus(s.offset*size), m.vector)
	}
	return m.Load(m.floats, m.dtype, m.address(m.y, size).Plus(s.offset*m.y.strides[m.columns.axis]*size), s.lanes)
}

// atRow runs body at a row of the register tile: r, plus the counter i if there is one.
func (m *multiplier) atRow(r int, i loop.Reg, body func()) {
	if len(m.rows) == 0 {
		body()
		return
	}
	m.moved(m.rows[len(m.rows)-1].axis, r, []loop.Term{{Reg: i, Scale: 1}}, body)
}

// finishTile applies the rest of the kernel to a tile of sums. A cheap rest
// works on the registers. Any other is written once, as a loop over a copy.
func (m *multiplier) finishTile(sums [][]loop.Reg, slots []slot) {
	finish := func(sum loop.Reg, s slot) {
		m.learn(m.keyOf(m.expr, s), sum)
		m.finish(m.checks, m.stores, []slot{s})
	}
	if m.axis >= 0 && m.graph.cycles() <= inlineCycles {
		for r, row := range sums {
			m.atRow(r, loop.Reg{}, func() {
				for i, s := range slots {
					finish(row[i], s)
				}
			})
		}
		return
	}
	size := m.dtype.Size()
	for r, row := range sums {
		for i, s := range slots {
			m.Store(m.dtype, m.finished.Plus((r*m.panel+s.offset)*size), row[i], m.vector)
		}
	}
	m.For(len(sums), func(r loop.Reg) {
		m.atRow(0, r, func() {
			row := m.finished.Indexed(r, m.panel*size)
			if m.axis >= 0 {
				for _, s := range slots {
					finish(m.Load(m.floats, m.dtype, row.Plus(s.offset*size), m.vector), s)
				}
				return
			}
			last := slots[len(slots)-1]
			m.For(last.offset+last.lanes, func(c loop.Reg) {
				m.moved(m.columns.axis, 0, []loop.Term{{Reg: c, Scale: 1}}, func() {
					finish(m.Broadcast(m.floats, m.dtype, row.Indexed(c, size)), slot{0, 1})
				})
			})
		})
	})
}
