package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A matmul touches memory in short runs, which hardware prefetchers do not foresee,
// and its micro-kernel leaves the memory idle. So before each micro-kernel it prefetches
// what that tile's epilogue will touch, and a share of the next K block of B.

const (
	lineBytes = loop.CacheLine

	maxLinesInFlight = 32      // that a core can wait for at once
	maxBurstLines    = 12      // that are prefetched at once, beside what the micro-kernel loads
	packAhead        = 8       // how many K indices packing looks ahead, where each has cache lines of its own
	streamAhead      = 2 << 10 // how many bytes the micro-kernel looks ahead, in a packed block that outgrows L2

	// With so many rows, packing B takes so little of the time that prefetching it costs more than it saves.
	rowsThatHidePacking = 512
)

// prefetch prefetches each cache line of a run.
func (w *writer) prefetch(at loop.Addr, bytes int) {
	for offset := 0; offset < bytes; offset += lineBytes {
		w.Prefetch(at.Plus(offset))
	}
}

// A stream is memory that a graph reads or writes at each point.
type stream struct {
	access
	dtype ir.DType
}

// streams returns those of g's loads, and then those of its stores.
func (g *graph) streams() (all []stream) {
	for _, x := range g.exprs {
		if x.op == opLoad {
			all = append(all, stream{x.mem, x.dtype})
		}
	}
	for _, st := range g.stores {
		all = append(all, stream{st.access, st.value.dtype})
	}
	return all
}

// epilogueStreams returns those that are worth prefetching a row at a time.
func (m *matmulWriter) epilogueStreams() (streams []stream) {
	if m.graph.domain.Points()*m.dtype.Size() <= m.Target.L1 {
		return nil
	}
	p := m.plan
	for _, s := range m.graph.streams() {
		contiguous := s.index == nil && s.strides[p.columns.axis] == 1
		sameForAllRows := p.group != nil && s.strides[p.group.axis] == 0 // as a bias is, which stays in L1
		if contiguous && !sameForAllRows {
			streams = append(streams, s)
		}
	}
	return streams
}

// prefetchRow prefetches the streams' columns at the row r, plus the counter i if there is one.
func (m *matmulWriter) prefetchRow(streams []stream, r int, i loop.Reg, columns int) {
	m.atRow(r, i, func() {
		for _, s := range streams {
			m.prefetch(m.address(s.access, s.dtype.Size()), columns*s.dtype.Size())
		}
	})
}

// prefetchEpilogue prefetches for the epilogue of a register tile. Where that has few streams it does so at
// once. More would stall the core until they arrive, so it then returns work for the micro-kernel to
// do on its way: a row at a time, and for the tile below, which gives the last row time to arrive too.
func (m *matmulWriter) prefetchEpilogue(rows, columns int) (onTheWay func(row loop.Reg)) {
	streams := m.epilogueStreams()
	lines := 0
	for _, s := range streams {
		lines += rows * ceilDiv(columns*s.dtype.Size(), lineBytes)
	}
	if lines > maxBurstLines && m.plan.group != nil && !m.plan.takesDots {
		return func(row loop.Reg) {
			m.inLastKBlock(func() { m.prefetchRow(streams, rows, row, columns) })
		}
	}
	m.inLastKBlock(func() {
		for r := range rows {
			m.prefetchRow(streams, r, loop.Reg{}, columns)
		}
	})
	return nil
}

func (m *matmulWriter) inLastKBlock(body func()) {
	if m.plan.kBlocksPerTile() == 1 {
		body()
	} else {
		m.If(m.isLastKBlock, body)
	}
}

// inStretches cuts the current K block in so many stretches and a rest, and writes sum for each.
// Before a stretch it calls before, if there is one. A stretch is a multiple of unit K indices.
func (m *matmulWriter) inStretches(count, unit int, before func(stretch loop.Reg), sum func()) {
	if before == nil {
		sum()
		return
	}
	steps, cut := m.kSteps, m.plan.cutK().axis
	length := steps / count
	if len(m.plan.innerK) == 0 {
		length -= length % unit
	}
	m.kSteps = length
	m.For(count, func(i loop.Reg) {
		before(i)
		if length > 0 {
			m.moved(cut, 0, []loop.Term{{Reg: i, Scale: length}}, sum)
		}
	})
	if m.kSteps = steps - count*length; m.kSteps > 0 {
		m.moved(cut, count*length, nil, sum)
	}
	m.kSteps = steps
}

// runs are count stretches of memory, each of the given bytes, and stride apart.
type runs struct {
	start                loop.Addr
	count, stride, bytes int
}

// nextBlockOfB returns the part of B that the next K block will read, or nothing if B
// is small, much used, or not laid out in plain runs.
func (m *matmulWriter) nextBlockOfB() runs {
	p, size := m.plan, m.mm.b.elem.Size()
	flat := m.mm.hasFlatK(operandB)
	if p.bytesOfB() <= m.Target.L2 || p.packsB && p.rowCount >= rowsThatHidePacking || !flat && len(p.innerK) > 0 {
		return runs{}
	}
	columns := min(p.columns.step, p.columns.size)
	columnBytes := m.mm.b.strides[p.columns.axis] * size
	kBytes := m.mm.kStride(operandB) * size
	var next runs
	switch {
	case columnBytes == size:
		next = runs{count: p.kBlockLength(), stride: kBytes, bytes: columns * size}
	case kBytes == size:
		next = runs{count: columns, stride: columnBytes, bytes: p.kBlockLength() * size}
	}

	// After a tile's last K block comes the first of the next tile, which this thread will probably take.
	toNextKBlock := p.kBlockLength() * kBytes
	toNextPart := p.kBlocksPerTile() * toNextKBlock
	var toNextTile int
	switch {
	case p.columns.steps() > 1:
		toNextTile = p.columns.step * columnBytes
	case len(p.batch) > 0:
		toNextTile = m.mm.b.strides[p.batch[len(p.batch)-1].axis] * size
	case partsOf(p.kBlocks) > 1:
		toNextTile = toNextPart
	}
	if flat {
		next.start = m.place(&m.mm.b).Plus(toNextKBlock).Indexed(m.isLastKBlock, toNextTile-toNextPart)
	} else {
		next.start = m.nextAlongKAxes(toNextTile)
	}
	return next
}

// nextAlongKAxes returns where B has the next K block if each K axis has a stride of its own, as
// a filter's taps and channels do. It counts up with carries, the last of which leads to the next tile.
func (m *matmulWriter) nextAlongKAxes(toNextTile int) loop.Addr {
	at, carry := m.place(&m.mm.b), m.Int(1)
	for _, s := range slices.Backward(m.plan.kBlocks) {
		stepBytes := s.step * m.mm.b.strides[s.axis] * m.mm.b.elem.Size()
		at = at.Indexed(carry, stepBytes)
		isLast := m.Do(loop.Eq, m.number(m.at[s.axis]), m.Int((s.steps()-1)*s.step))
		carry = m.Do(loop.And, carry, isLast)
		at = at.Indexed(carry, -s.steps()*stepBytes)
	}
	return at.Indexed(carry, toNextTile)
}

// hasFlatK reports whether one stride takes an operand through all the K axes.
func (mm *matmul) hasFlatK(operand int) bool {
	for i, inner := range mm.kAxes[1:] {
		if mm.kAxes[i].Strides[operand] != inner.Size*inner.Strides[operand] {
			return false
		}
	}
	return true
}

// prefetchShare prefetches the runs that fall to the register tile of that number in its K block.
func (m *matmulWriter) prefetchShare(r runs, number loop.Reg) {
	if r.count == 0 {
		return
	}
	most := max(maxLinesInFlight*lineBytes/r.bytes, 1)
	share := min(ceilDiv(r.count, m.plan.registerTiles()), most)
	m.If(m.Do(loop.Lt, number, m.Int(ceilDiv(r.count, share))), func() {
		for i := range share {
			m.prefetch(r.start.Indexed(number, share*r.stride).Plus(i*r.stride), r.bytes)
		}
	})
}
