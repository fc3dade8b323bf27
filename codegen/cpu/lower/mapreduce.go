package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A map-reduce kernel has kept axes, each point of which is a row, and reduced axes. It
// makes one pass over a row for each reduction that needs another's result, and a last
// one to store. So a softmax is
//
//	for each row of the tile {
//		for each vector { peak = max(peak, x) }                    pass 0
//		for each vector { e = exp(x - peak); stash e; total += e } pass 1
//		for each vector { y = stashed e / total }                  pass 2
//	}
//
// Vectors run either along a reduced axis, as here, and are folded to one number at
// the end of a pass; or along a kept axis, and then each lane has a row of its own. A
// plain map has no reduced axes, and one pass. Long rows are summed in chunks (chunk.go),
// and may be shared among tiles (split.go). A matrix times a vector takes several rows at once (matvec.go).

// A mapReducer writes a map-reduce kernel.
type mapReducer struct {
	*writer
	kept, reduced []*span
	unroll        int // vectors in one iteration of the innermost loop
	passes        []pass
	stash         map[*expr]access // where costly values wait for a later pass

	// The loops over the reduced axes go from chunk to chunk, and then within a
	// chunk. There are no chunks if the rows are short.
	chunks, inChunk []*span

	stencil *stencil // if the kernel is one: see stencil.go
	streams []*expr  // the loads that are prefetched

	carry map[*expr][2]access // where a running sum's registers wait for the next wave
}

// A pass is what one trip over a row does at each point.
type pass struct {
	reductions []*expr
	checks     []*expr
	stores     []store
	saves      []*expr // to the stash
	restores   []*expr // from it
}

func newMapReducer(g *graph, t loop.Target) *mapReducer {
	m := &mapReducer{writer: newWriter(g, t, g.vectorize(t), len(g.domain)), stash: map[*expr]access{}}
	m.unroll = chooseUnroll(g, t)
	m.chooseSpans()
	m.chooseStencil()
	m.chooseChunks(t.Limits.ChunkSteps)
	return m
}

// rowCycles estimates the time of the least work that a tile can take whole: a
// row, or the rows that lie side by side in vectors.
func (m *mapReducer) rowCycles() float64 { return m.vec.cycles / float64(stepsOf(m.kept)) }

// tilesPerRow returns how many tiles a row needs, if none is to be too long.
func (m *mapReducer) tilesPerRow() int {
	return 1 + int(m.rowCycles()/float64(m.Target.Limits.MaxTileCycles))
}

// cutRows shares each row among about so many tiles, and returns how many exactly.
func (m *mapReducer) cutRows(parts int) int {
	portion(m.chunks, ceilDiv(stepsOf(m.chunks), parts))
	return partsOf(m.chunks)
}

// orderedStage writes an op that must take its reduced axes in order, such as a
// scatter. Rows that are too long for a tile are taken in waves.
func orderedStage(g *graph, t loop.Target) Stage {
	if w, ok := newTransposer(g, t); ok {
		return w.lower() // it has no such axes
	}
	m := newMapReducer(g, t)
	waves := m.cutRows(m.tilesPerRow())
	if waves > 1 {
		m.reserveCarries()
	}
	stage := m.lower()
	stage.Waves = waves
	stage.Tiles /= waves
	return stage
}

// lower returns the loops. The tiles that have the first part of the rows come first.
func (m *mapReducer) lower() Stage {
	g := m.graph
	var perRow pass
	m.passes, perRow = g.passes()
	m.chooseStash()

	rowsPerTile := float64(m.Target.Limits.TileCycles) * float64(partsOf(m.chunks)) / m.rowCycles()
	portion(m.kept, int(rowsPerTile))
	tiles := m.assignTiles(slices.Concat(m.chunks, m.kept))
	m.part = partIndex(m.chunks)

	if m.stencil != nil {
		m.writeStencil(perRow)
		return m.stage(tiles, m.vec.cycles, g.flops())
	}
	hoist := func() { m.hoist(roots(g.checks, g.stores), 0, nil) }
	m.nestHoisting(m.kept, hoist, func(width int) {
		slots := m.rowSlots(width)
		for phase, p := range m.passes {
			m.writePass(p, phase, slots)
		}
		m.finish(perRow.checks, perRow.stores, slots)
	})
	return m.stage(tiles, m.vec.cycles, g.flops())
}

// rowSlots returns the slots of the values that belong to rows.
func (m *mapReducer) rowSlots(width int) []slot {
	if m.alongRows() {
		width = 1
	}
	return slotsOf(width, m.vec.lanes)
}

// Unrolling gives a reduction independent accumulators, and a short body less overhead.
const (
	maxUnroll         = 4  // about the cycles that an addition waits for the one before
	maxUnrolledCycles = 96 // a longer body gains nothing but code
)

func chooseUnroll(g *graph, t loop.Target) int {
	if g.kernel.IsScatter() && g.stores[0].index != nil {
		return scatterUnroll(g, t)
	}
	reductions := 0
	for _, x := range g.exprs {
		if x.op.Is(ir.Reduction) {
			reductions++
		}
	}
	unroll := maxUnroll
	// The accumulators leave half the registers to the body.
	for unroll > 1 && (unroll*g.cycles() > maxUnrolledCycles || unroll*reductions > t.Registers/2) {
		unroll /= 2
	}
	return unroll
}

// chooseSpans orders the loops, with the vector axis innermost among its like.
func (m *mapReducer) chooseSpans() {
	d := m.graph.domain
	add := func(axis, step int) {
		s := &span{axis: axis, size: d[axis].Size, step: step}
		if d[axis].Reduced {
			m.reduced = append(m.reduced, s)
		} else {
			m.kept = append(m.kept, s)
		}
	}
	for axis := range d {
		if axis != m.vec.axis {
			add(axis, 1)
		}
	}
	if m.vec.isVector() {
		add(m.vec.axis, m.unroll*m.vec.lanes)
	}
}

// passes puts each reduction and check in the first pass that can have it, and the
// stores in the last. It also returns what is left to do once for each row.
func (g *graph) passes() (passes []pass, perRow pass) {
	// reach returns the pass of a phase, and adds any that are missing.
	reach := func(phase int) *pass {
		for len(passes) <= phase {
			passes = append(passes, pass{})
		}
		return &passes[phase]
	}
	for _, x := range g.exprs {
		switch {
		case x.op.Is(ir.Reduction) || x.op == ir.CumSum:
			p := reach(x.args[0].phase)
			p.reductions = append(p.reductions, x)
		case x.op.Is(ir.Effect) && g.isPerRow(x):
			perRow.checks = append(perRow.checks, x)
		case x.op.Is(ir.Effect):
			p := reach(x.phase)
			p.checks = append(p.checks, x)
		}
	}
	var stores []store
	for _, st := range g.stores {
		if st.perRow {
			perRow.stores = append(perRow.stores, st)
		} else {
			reach(st.value.phase)
			stores = append(stores, st)
		}
	}
	// A result may lie where an operand does, so no pass may follow one that stores.
	if len(stores) > 0 {
		passes[len(passes)-1].stores = stores
	}
	return passes, perRow
}

// roots returns all that the pass computes for its own sake.
func (p pass) roots() []*expr {
	all := roots(p.checks, p.stores)
	for _, r := range p.reductions {
		all = append(all, r.args[0])
	}
	return all
}

// writePass writes one pass, and leaves its reductions' results known.
func (m *mapReducer) writePass(p pass, phase int, rowSlots []slot) {
	lanes := m.vec.lanes
	slots, hoisted := rowSlots, rowSlots
	if m.alongRows() {
		slots = slotsOf(min(m.unroll*lanes, m.graph.domain[m.vec.axis].Size), lanes)
		hoisted = nil
	}
	accumulators := make([][]accumulator, len(p.reductions)) // by reduction, and then by slot
	for i, r := range p.reductions {
		for _, s := range slots {
			accumulators[i] = append(accumulators[i], m.newAccumulator(r, s))
		}
	}

	hoist := func() { m.hoist(p.roots(), phase, hoisted) }
	step := func(width int) {
		m.prefetchStreams(len(slots))
		for j, s := range slots {
			if m.alongRows() {
				s.lanes = min(lanes, width-s.offset) // a row's last step may be short
			}
			if s.lanes > 0 {
				m.writeSlot(p, s, func(i int) accumulator { return accumulators[i][j] })
			}
		}
	}
	endChunk := func() {
		for _, a := range slices.Concat(accumulators...) {
			m.settle(a)
		}
	}
	m.eachStep(hoist, func(width int) {
		m.prefetchIndexed(slots)
		m.guarded(func() { step(width) })
	}, endChunk)

	for i, r := range p.reductions {
		m.endReduction(r, accumulators[i], slots, rowSlots)
	}
}

// guarded writes body, under the graph's guard if it has one.
func (m *mapReducer) guarded(body func()) {
	if m.graph.guard == nil {
		body()
		return
	}
	m.If(m.value(m.graph.guard, slot{}), body)
}

// writeSlot writes what a pass does for one vector.
func (m *mapReducer) writeSlot(p pass, s slot, accumulatorOf func(reduction int) accumulator) {
	m.useStash(p, s)
	for i, r := range p.reductions {
		a := accumulatorOf(i)
		m.accumulate(r, a.recent, s)
		if r.op == ir.CumSum {
			m.remember(m.keyOf(r, s), m.total(a))
		}
	}
	m.finish(p.checks, p.stores, []slot{s})
}

// endReduction makes r's result known, from its accumulator for each slot.
func (m *mapReducer) endReduction(r *expr, accumulators []accumulator, slots, rowSlots []slot) {
	var results []loop.Reg
	for j, a := range accumulators {
		m.saveCarry(r, a, slots[j])
		results = append(results, m.total(a))
	}
	if m.alongRows() {
		results = []loop.Reg{m.fold(r, results)}
	}
	for j, s := range rowSlots {
		// The copy is written only once, so what depends on it can be shared and hoisted.
		result := m.Do(loop.Move, results[j])
		m.remember(m.keyOf(r, s), m.wrap(result, r.dtype))
	}
}
