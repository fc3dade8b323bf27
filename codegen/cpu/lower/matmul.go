package lower

import (
	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A matmul, C[m,n] = Σₖ A[m,k]·B[k,n], is blocked as in Goto and van de Geijn's
// "Anatomy of High-Performance Matrix Multiplication". A tile, which is what one
// thread takes at a time, is some rows of A and one block of B's columns:
//
//	for each K block {                       what it reads fits L1
//		pack B's block                       if that pays
//		for each group of rows {
//			pack A's rows                    if that pays
//			for each register tile {         a few rows by one panel of the block
//				acc := 0
//				for each k in the K block {  the micro-kernel, unrolled
//					acc[r][v] += broadcast(A[r,k]) * B[k,v]
//				}
//				acc += unfinished            unless this is the first K block
//				unfinished = acc             unless it is the last
//				epilogue(acc)                if it is the last
//			}
//		}
//	}
//
// M, N and K may each be several axes: a convolution's K is its channels and its
// window. blocking.go chooses every size, and this file writes the loops. dots.go has
// a second micro-kernel, for a few rows times a transposed B, and margin.go skips a convolution's padding.
//
// An operand may have a prologue (operand.go), and a lane may hold several K indices (word.go).
//
// Each K block's sum starts from zero, so rounding errors grow with a block's length
// and not with K. The blocks do not depend on the number of threads, and so neither
// does the result.

// A matmul is the dot of a graph. The layout pass has seen to it that the domain's
// last axis, the columns, is B's alone.
type matmul struct {
	result *expr
	a, b   operand
	kAxes  []kernel.SummedAxis // outermost first

	margins []margin // of A, if it is the windows of a padded image
}

// The operands of a matmul, as indices into a [kernel.SummedAxis]'s strides.
const (
	operandA = 0
	operandB = 1
)

// dot makes m the graph's matmul, and returns its result.
func (g *graph) dot(m *kernel.Member) *expr {
	mm := &matmul{a: g.operandOf(m, operandA), b: g.operandOf(m, operandB), kAxes: m.Summed}
	mm.margins = marginsOf(m.Args[operandA], mm.a.access, mm.sizes(g.domain))
	mm.result = g.add(&expr{op: ir.Dot, dtype: m.Results[0].DType, node: m.Node, axes: g.allAxes()})
	g.matmul = mm
	return mm.result
}

func (mm *matmul) operand(which int) *operand { return [...]*operand{&mm.a, &mm.b}[which] }

// sizes returns those of the domain's axes, and then of the K axes.
func (mm *matmul) sizes(d kernel.Domain) (sizes []int) {
	for _, axis := range d {
		sizes = append(sizes, axis.Size)
	}
	for _, axis := range mm.kAxes {
		sizes = append(sizes, axis.Size)
	}
	return sizes
}

// k returns the length of the sum.
func (mm *matmul) k() int { return lengthOf(mm.kAxes) }

// lengthOf returns how many K indices the axes have together.
func lengthOf(axes []kernel.SummedAxis) int {
	length := 1
	for _, axis := range axes {
		length *= axis.Size
	}
	return length
}

// kStride returns an operand's stride along the innermost K axis.
func (mm *matmul) kStride(operand int) int { return mm.kAxes[len(mm.kAxes)-1].Strides[operand] }

// A matmulWriter writes a matmul and its epilogue.
type matmulWriter struct {
	*writer
	mm    *matmul
	plan  *blocking
	dtype ir.DType // of the sums, and of the words of A and B

	// Places in the scratch.
	packedA, packedB loop.Addr
	unfinished       loop.Addr // the sums of each register tile, between K blocks
	finished         loop.Addr // where a register tile waits for a looped epilogue
	excess           loop.Addr // for each column of the block, what a flipped A adds to its sums
	laneSums         loop.Addr // a vector for each element of a register tile, if it takes dot products

	// The loops that are open.
	columnStart, kStart, groupStart index    // where the block of columns, the K block and the group of rows start
	kSteps                          int      // the K block's steps along the axis that is cut
	isFirstKBlock, isLastKBlock     loop.Reg // of this tile's
	nextB                           runs     // what the next K block will read
	tilesDone                       loop.Reg // counts the register tiles of this K block
}

// A registerTile is the accumulators of the micro-kernel, by row and then by vector.
type registerTile [][]loop.Reg

// newMatmulWriter prepares a matmul whose K is split in about so many parts.
func newMatmulWriter(g *graph, t loop.Target, parts int) *matmulWriter {
	// This is the epilogue's choice. The micro-kernel uses vectors in any case.
	v, ok := g.vectorizeAlong(len(g.domain)-1, t)
	if !ok {
		v = g.unvectorized()
	}
	mm := g.matmul
	m := &matmulWriter{writer: newWriter(g, t, v, len(mm.a.strides)), mm: mm, dtype: mm.result.dtype}
	m.plan = chooseBlocking(g, m.kind(m.dtype, true), t, parts)
	return m
}

func (m *matmulWriter) lower() Stage {
	p := m.plan
	m.reserve()
	tiles := m.assignTiles(p.tileOrder)
	m.part = partIndex(p.kBlocks)
	m.nest(p.batch, func(int) {
		m.each(*p.columns, func(columns int) {
			m.columnStart = m.at[p.columns.axis]
			m.eachKBlock(columns)
		})
	})

	const fmasPerCycle = 1.5 // of the two that a core can start; the rest is lost to packing and to edges
	points := m.graph.domain.Points()
	vectors := points / p.columns.size * ceilDiv(p.columns.size, p.lanes)
	cycles := float64(vectors*m.mm.k()/p.depth)/fmasPerCycle + m.vec.cycles
	return m.stage(tiles, cycles, 2*m.mm.k()*points)
}

// reserve lays out the scratch.
func (m *matmulWriter) reserve() {
	p, size := m.plan, m.dtype.Size()
	m.finished = m.Reserve(p.registerTileBytes())
	if p.packsB {
		m.packedB = m.Reserve(m.panelPitch() * p.columns.step * size)
	}
	if p.packsA {
		m.packedA = m.Reserve(p.group.step * m.rowPitch() * size)
	}
	if p.strip > 0 {
		m.packedA = m.Reserve(roundUp(p.strip, p.lanes) * m.rowPitch() * size)
	}
	if p.flipsA {
		m.excess = m.Reserve(p.columns.step * size)
	}
	if p.takesDots {
		m.laneSums = m.Reserve(p.registerTileBytes() * p.lanes)
	}
	if p.kBlocksPerTile() > 1 {
		m.unfinished = m.Reserve(p.registerTiles() * p.registerTileBytes())
	}
}

// eachKBlock writes the loops over this tile's K blocks, for a block of so many columns.
func (m *matmulWriter) eachKBlock(columns int) {
	last := m.Do(loop.Sub, m.stepsInTile(m.plan.kBlocks), m.Int(1))
	done := m.Var(m.Int(0))
	m.nest(m.plan.kBlocks, func(steps int) {
		if m.plan.kBlocksPerTile() == 1 {
			m.isFirstKBlock = m.Int(1)
			m.isLastKBlock = m.Int(1)
		} else {
			m.isFirstKBlock = m.Do(loop.Eq, done, m.Int(0))
			m.isLastKBlock = m.Do(loop.Eq, done, last)
			m.Update(done, loop.Add, done, m.Int(1))
		}
		m.kStart = m.at[m.plan.cutK().axis]
		m.kSteps = steps
		m.kBlock(columns)
	})
}

// kBlock writes the loops over the register tiles of one K block. The operand of the
// outer loop stays in L1, while that of the inner loop streams past it.
func (m *matmulWriter) kBlock(blockColumns int) {
	m.tilesDone = m.Var(m.Int(0))
	m.nextB = m.nextBlockOfB()
	if m.plan.packsB {
		m.packB(blockColumns)
		if m.plan.flipsA {
			m.sumExcess(blockColumns)
		}
	}
	m.nest(m.plan.rows, func(groupRows int) {
		if !m.plan.packsA {
			m.eachPackedRowTile(groupRows, func(rows int) {
				m.eachPanel(blockColumns, func(columns int) { m.registerTile(rows, columns) })
			})
			return
		}
		m.packA(groupRows)
		m.eachPanel(blockColumns, func(columns int) {
			m.eachRowTile(groupRows, func(rows int) { m.registerTile(rows, columns) })
		})
	})
}

// eachRowTile splits a group of rows as evenly as it can, since a register tile of few rows is slow.
func (m *matmulWriter) eachRowTile(groupRows int, body func(rows int)) {
	if m.plan.group == nil {
		body(1)
		return
	}
	first := 0
	for _, p := range evenPieces(groupRows, m.plan.height) {
		m.For(p.count, func(i loop.Reg) {
			m.moved(m.plan.group.axis, first, []loop.Term{{Reg: i, Scale: p.size}}, func() { body(p.size) })
		})
		first += p.count * p.size
	}
}

func (m *matmulWriter) eachPanel(blockColumns int, body func(columns int)) {
	m.each(span{axis: m.plan.columns.axis, size: blockColumns, step: m.plan.panel}, body)
}

// eachK writes the loops over the current K block. The innermost takes step indices at a time.
func (m *matmulWriter) eachK(step int, body func(count int)) { m.eachKHoisting(step, func() {}, body) }

// eachKHoisting is eachK, and calls hoist before it opens each loop.
func (m *matmulWriter) eachKHoisting(step int, hoist func(), body func(count int)) {
	bound := m.bound
	m.bound &= 1<<m.plan.cutK().axis - 1 // the loops within the block are still to be opened
	m.moved(m.plan.columns.axis, 0, nil, func() { m.nestHoisting(m.kSpans(step), hoist, body) })
	m.bound = bound
}

// kSpans returns the loops over the current K block, the innermost with the step given.
func (m *matmulWriter) kSpans(step int) []*span {
	cut := m.plan.cutK().axis
	spans := []*span{{axis: cut, size: m.kSteps, step: 1}}
	for i, axis := range m.plan.innerK {
		spans = append(spans, &span{axis: cut + 1 + i, size: axis.Size, step: 1})
	}
	spans[len(spans)-1].step = step
	return spans
}

// eachWord calls body at each word of the K block, in loops that take so many at a time.
func (m *matmulWriter) eachWord(unroll int, hoist, body func()) {
	p := m.plan
	unrolled := func(count int) { m.unrolled(count, body) }
	switch margins := p.skippable(p.rowAxis()); {
	case len(margins) > 0:
		m.eachWordInside(margins, unroll, body)
	case p.packsB && p.copiesA(): // the copies have one K axis
		m.each(span{axis: m.innermostK(), size: p.wordsIn(m.kSteps) * p.depth, step: unroll * p.depth}, unrolled)
	default:
		m.eachKHoisting(unroll*p.depth, hoist, unrolled)
	}
}

// unrolled writes body for each word of the next count K indices.
func (m *matmulWriter) unrolled(count int, body func()) {
	for k := 0; k < count; k += m.plan.depth {
		m.moved(m.innermostK(), k, nil, body)
	}
}

// atRow runs body at a row of the register tile: r, plus the counter i if there is one.
func (m *matmulWriter) atRow(r int, i loop.Reg, body func()) {
	if m.plan.group == nil {
		body()
		return
	}
	m.moved(m.plan.group.axis, r, []loop.Term{{Reg: i, Scale: 1}}, body)
}

// registerTile adds the current K block to some rows of a panel. After the last
// K block it runs the epilogue on them.
func (m *matmulWriter) registerTile(rows, columns int) {
	p := m.plan
	slots := slotsOf(columns, p.lanes)
	number := m.Do(loop.Move, m.tilesDone)
	m.Update(m.tilesDone, loop.Add, m.tilesDone, m.Int(1))
	if !p.takesDots { // those prefetch as they go
		m.prefetchShare(m.nextB, number)
	}

	onTheWay := m.prefetchEpilogue(rows, columns)
	if p.kBlocksPerTile() == 1 {
		m.epilogue(m.microKernel(rows, slots, number, onTheWay), slots)
		return
	}
	unfinished := m.unfinished.Indexed(number, p.registerTileBytes())
	m.prefetch(unfinished, p.registerTileBytes())
	acc := m.microKernel(rows, slots, number, onTheWay)
	m.If(m.not(m.isFirstKBlock), func() {
		m.eachAccumulator(acc, unfinished, func(sum loop.Reg, at loop.Addr) {
			m.Update(sum, loop.Add, sum, m.Load(p.sums, m.dtype, at, p.lanes))
		})
	})
	m.If(m.not(m.isLastKBlock), func() { m.save(acc, unfinished) })
	m.If(m.isLastKBlock, func() { m.epilogue(acc, slots) })
}

// eachAccumulator calls f with each register of a tile, and its place in a copy at base.
func (m *matmulWriter) eachAccumulator(acc registerTile, base loop.Addr, f func(sum loop.Reg, at loop.Addr)) {
	for r, row := range acc {
		for i, sum := range row {
			f(sum, base.Plus((r*m.plan.panel+i*m.plan.lanes)*m.dtype.Size()))
		}
	}
}

func (m *matmulWriter) save(acc registerTile, base loop.Addr) {
	m.eachAccumulator(acc, base, func(sum loop.Reg, at loop.Addr) { m.Store(m.dtype, at, sum, m.plan.lanes) })
}

// The K loop is unrolled until an iteration has about fmasPerIteration, beside which its
// counter, pointers and branch cost little. maxKUnroll bounds the code of a small tile.
const (
	fmasPerIteration = 48
	maxKUnroll       = 4
)

// zeros returns new accumulators.
func (m *matmulWriter) zeros(rows, vectors int) registerTile {
	acc := make(registerTile, rows)
	for r := range acc {
		for range vectors {
			acc[r] = append(acc[r], m.Var(m.Const(m.plan.sums, 0)))
		}
	}
	return acc
}

// microKernel returns a register tile's sums over the K block. It calls onTheWay, if there is one, for each row.
func (m *matmulWriter) microKernel(rows int, slots []slot, number loop.Reg, onTheWay func(row loop.Reg)) registerTile {
	p := m.plan
	if p.takesDots {
		return m.dotProducts(rows, slots, number)
	}
	acc := m.zeros(rows, len(slots))
	unroll := min(ceilDiv(fmasPerIteration, len(acc)*len(slots)), maxKUnroll)
	hoist := func() {}
	if !p.packsB {
		hoist = m.hoisting(&m.mm.b, slots)
	}
	sum := func() { m.eachWord(unroll, hoist, func() { m.outerProduct(acc, slots) }) }
	m.along(p.columns.axis, func() {
		m.multiplying(func() { m.inStretches(rows, unroll*p.depth, onTheWay, sum) })
	})
	if p.flipsA {
		m.dropExcess(acc, slots)
	}
	return acc
}

// outerProduct adds A's column times B's row, at the current K index, to a register tile.
func (m *matmulWriter) outerProduct(acc registerTile, slots []slot) {
	p := m.plan
	bs := make([]loop.Reg, len(slots))
	for i, s := range slots {
		bs[i] = m.loadB(s)
	}
	if p.packsA && p.packsB && p.panelFitsL1() {
		m.prefetch(m.inPackedB().Plus(streamAhead), len(slots)*p.lanes*m.dtype.Size())
	}
	for r, row := range acc {
		a := m.Broadcast(p.sums, m.dtype, m.addressA(r, len(acc)))
		for i, b := range bs {
			m.multiply(row[i], a, b)
		}
	}
}

// addressA returns where A has the current K index, for one of a register tile's rows.
func (m *matmulWriter) addressA(row, rows int) (at loop.Addr) {
	if m.plan.copiesA() {
		return m.inPackedA(row, rows)
	}
	m.atRow(row, loop.Reg{}, func() { at = m.place(&m.mm.a) })
	return at
}

// loadB returns B's words at the current K index, for a slot of the panel.
func (m *matmulWriter) loadB(s slot) loop.Reg {
	if m.plan.packsB { // packing has filled up the last vector
		return m.Load(m.plan.sums, m.dtype, m.inPackedB().Plus(s.offset*m.dtype.Size()), m.plan.lanes)
	}
	return m.across(&m.mm.b, s, m.plan.depth)
}
