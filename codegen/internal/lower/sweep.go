package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/internal/loop"
	"github.com/gradc/gradc/internal/kernel"
	"github.com/gradc/gradc/ir"
)

const (
	cyclesPerNano = 3
	tileCycles    = 4000     // enough to dwarf finding a tile's place, and few enough to share well
	maxStash      = 64 << 10 // bytes of one value that a row may keep between its sweeps
)

// A sweeper writes a map with reductions. For each row, or each block of rows
// that lie side by side in vectors, it sweeps the reduced axes once for each
// reduction that needs another's result, and a last time to store.
type sweeper struct {
	*writer
	kept, reduced []*span
	unroll        int
	sweeps        []pass
	stash         map[*expr]access // where costly values wait for a later sweep
}

// A pass is what one sweep does at each point.
type pass struct {
	reductions []*expr
	checks     []*expr
	stores     []store
	saves      []*expr // to the stash
	restores   []*expr
}

func sweep(g *graph, t loop.Target) Stage {
	s := &sweeper{writer: newWriter(g, t, g.vectorize(t), len(g.domain)), stash: map[*expr]access{}}
	s.chooseSpans()
	rowChecks, rowStores := s.chooseSweeps()
	s.chooseStash()

	steps := 1
	for _, sp := range s.kept {
		steps *= sp.steps()
	}
	portion(s.kept, int(tileCycles*float64(steps)/s.vectorization.cycles))
	tiles := s.assignTiles(s.kept)
	s.nest(s.kept, func() { s.hoist(roots(s.checks, s.stores), 0, nil) }, func(width int) {
		slots := s.rowSlots(width)
		for phase, p := range s.sweeps {
			s.run(p, phase, slots)
		}
		s.finish(rowChecks, rowStores, slots)
	})
	return Stage{s.Kernel(), tiles, int(s.vectorization.cycles / cyclesPerNano), g.flops(), g.checkNodes()}
}

// alongRows reports whether vectors run along a reduced axis.
func (s *sweeper) alongRows() bool { return s.axis >= 0 && s.domain[s.axis].Reduced }

// rowSlots returns the slots of the values that belong to rows.
func (s *sweeper) rowSlots(width int) []slot {
	if s.alongRows() {
		width = 1
	}
	return slotsOf(width, s.lanes)
}

// chooseSpans orders the loops, with the vector axis innermost among its like.
func (s *sweeper) chooseSpans() {
	// Unrolling gives a reduction independent accumulators, and a short body less overhead.
	reductions := 0
	for _, x := range s.exprs {
		if x.op.Is(ir.Reduction) {
			reductions++
		}
	}
	for s.unroll = 4; s.unroll > 1 && (s.unroll*s.graph.cycles() > 96 || s.unroll*reductions > s.Target.Registers/2); {
		s.unroll /= 2
	}
	add := func(axis, step int) {
		sp := &span{axis: axis, size: s.domain[axis].Size, step: step}
		if s.domain[axis].Reduced {
			s.reduced = append(s.reduced, sp)
		} else {
			s.kept = append(s.kept, sp)
		}
	}
	for axis := range s.domain {
		if axis != s.axis {
			add(axis, 1)
		}
	}
	if s.axis >= 0 {
		add(s.axis, s.unroll*s.lanes)
	}
}

// chooseSweeps puts each reduction in the first sweep that can have it, and the
// stores in the last. It returns what is left to do once for each row.
func (s *sweeper) chooseSweeps() (rowChecks []*expr, rowStores []store) {
	at := func(phase int) *pass {
		for len(s.sweeps) <= phase {
			s.sweeps = append(s.sweeps, pass{})
		}
		return &s.sweeps[phase]
	}
	for _, x := range s.exprs {
		switch {
		case x.op.Is(ir.Reduction) || x.op == ir.CumSum:
			p := at(x.args[0].phase)
			p.reductions = append(p.reductions, x)
		case x.op.Is(ir.Effect) && x.axes&^s.keptAxes() == 0:
			rowChecks = append(rowChecks, x)
		case x.op.Is(ir.Effect):
			p := at(x.phase)
			p.checks = append(p.checks, x)
		}
	}
	var stores []store
	for _, st := range s.stores {
		if st.perRow {
			rowStores = append(rowStores, st)
		} else {
			at(st.value.phase)
			stores = append(stores, st)
		}
	}
	if len(stores) > 0 {
		s.sweeps[len(s.sweeps)-1].stores = stores
	}
	return rowChecks, rowStores
}

func (p pass) roots() []*expr {
	all := roots(p.checks, p.stores)
	for _, r := range p.reductions {
		all = append(all, r.args[0])
	}
	return all
}

// chooseStash finds the costly values that several sweeps need. The rest are computed again.
func (s *sweeper) chooseStash() {
	if s.axis < 0 {
		return
	}
	strides, elements := make([]int, len(s.domain)), 1
	if !s.alongRows() {
		elements = s.unroll * s.lanes
	}
	for _, sp := range slices.Backward(s.reduced) {
		strides[sp.axis] = elements
		elements *= sp.steps() * sp.step
	}
	first := map[*expr]int{}
	for phase := range s.sweeps {
		seen := map[*expr]bool{}
		var visit func(x *expr)
		visit = func(x *expr) {
			if seen[x] || x.axes&^s.keptAxes() == 0 {
				return
			}
			seen[x] = true
			earlier, again := first[x]
			if bytes := elements * x.dtype.Size(); again && kernel.Cycles(x.op) > 1 && s.varies(x) && x.dtype.IsFloat() && bytes <= maxStash {
				if _, ok := s.stash[x]; !ok {
					s.stash[x] = access{operand: loop.Scratch, offset: s.Reserve(bytes).Offset / x.dtype.Size(), strides: strides}
					s.sweeps[earlier].saves = append(s.sweeps[earlier].saves, x)
				}
				s.sweeps[phase].restores = append(s.sweeps[phase].restores, x)
				return
			}
			if !again {
				first[x] = phase
			}
			for _, arg := range x.args {
				visit(arg)
			}
		}
		for _, x := range s.sweeps[phase].roots() {
			visit(x)
		}
	}
}

// run writes one sweep, and leaves its reductions' results known.
func (s *sweeper) run(p pass, phase int, rowSlots []slot) {
	slots, hoisted := rowSlots, rowSlots
	if s.alongRows() {
		slots, hoisted = slotsOf(min(s.unroll*s.lanes, s.domain[s.axis].Size), s.lanes), nil
	}
	totals := make([][]loop.Reg, len(p.reductions))
	for i, r := range p.reductions {
		for range slots {
			totals[i] = append(totals[i], s.Var(s.identity(r)))
		}
	}
	s.nest(s.reduced, func() { s.hoist(p.roots(), phase, hoisted) }, func(width int) {
		for j, at := range slots {
			if s.alongRows() {
				if at.lanes = min(s.lanes, width-at.offset); at.lanes <= 0 {
					break
				}
			}
			s.point(p, at, func(i int) loop.Reg { return totals[i][j] })
		}
	})
	for i, r := range p.reductions {
		if s.alongRows() {
			totals[i] = []loop.Reg{s.fold(r, totals[i])}
		}
		for j, at := range rowSlots {
			s.learn(s.keyOf(r, at), s.wrap(s.Do(loop.Move, totals[i][j]), r.dtype))
		}
	}
}

// point writes what a sweep does for one vector.
func (s *sweeper) point(p pass, at slot, total func(reduction int) loop.Reg) {
	stashed := func(x *expr) loop.Addr {
		return s.address(s.stash[x], x.dtype.Size()).Plus(at.offset * x.dtype.Size())
	}
	for _, x := range p.restores {
		s.learn(s.keyOf(x, at), s.Load(s.kind(x.dtype, true), x.dtype, stashed(x), s.lanes))
	}
	for _, x := range p.saves {
		s.Store(x.dtype, stashed(x), s.value(x, at), s.lanes)
	}
	for i, r := range p.reductions {
		s.accumulate(r, total(i), at)
		if r.op == ir.CumSum {
			s.learn(s.keyOf(r, at), total(i))
		}
	}
	s.finish(p.checks, p.stores, []slot{at})
}
