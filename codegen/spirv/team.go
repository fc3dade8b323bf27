package spirv

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/spirv/asm"
)

// A team writes the code of one of its threads.
type team struct {
	*writer
	division
	fused *fused

	rank, part index     // the thread's place in the team, and the team's part of the row
	rowIndex   index     // along the walk of the kept axes
	hasRow     asm.Value // a team past the last row repeats it, since it must reach the barriers, but writes nothing
	row        *point
	held       map[index]*point       // the points of a short row, by step
	exchanges  map[asm.Type]asm.Array // in shared memory
}

// eachTeam adds a stage with so many teams for each row.
func (l *lowering) eachTeam(f *fused, d division, parts int, body func(t *team)) {
	rows, teams := d.kept.length(), d.threads/d.team
	shuffles := d.team > 1 && d.distance() < l.device.Subgroup
	blocks := ceilDiv(rows, teams)
	l.dispatch(grid{groups: parts * blocks, threads: d.threads, subgroups: shuffles}, func(w *writer) {
		t := &team{writer: w, division: d, fused: f, held: map[index]*point{}, exchanges: map[asm.Type]asm.Array{}}
		var block, inBlock index
		t.part, block = w.divide(w.group, blocks)
		if d.alongRows {
			inBlock, t.rank = w.divide(w.thread, d.team)
		} else {
			t.rank, inBlock = w.divide(w.thread, teams)
		}
		row := w.add(w.scale(block, teams), inBlock)
		t.hasRow = w.below(row, rows)
		t.rowIndex = w.atMost(row, rows-1)
		t.row = newPoint(w.move(make([]index, len(f.domain)), d.kept, t.rowIndex), d.axis, d.rowLanes)
		body(t)
	})
}

// prepare computes all that the row has after so many passes, outside the loops that will use it.
func (t *team) prepare(phase int) {
	for _, m := range t.fused.members {
		if m.perRow && m.phase <= phase {
			t.evaluate(t.row, m)
		}
	}
}

// overwrites reports whether one of some stores may lie over an operand.
func (t *team) overwrites(o outputs) bool {
	params := len(t.kernel.Params)
	for _, s := range o.stores {
		for param := range params {
			if t.kernel.CanOverwrite(s.to.arg.Index-params, param) {
				return true
			}
		}
	}
	return false
}

// walk makes a pass over the team's part of the row, and returns the total of each reduction.
func (t *team) walk(p pass) []vector {
	t.prepare(p.phase)
	overwrites := t.overwrites(p.outputs)
	if overwrites && p.phase > 0 {
		t.DeviceBarrier() // a thread past an edge has read another's elements
	}
	together := heldSteps
	if t.steps > heldSteps && t.fused.cycles()*t.lanes > costlyStep {
		together = 1
	}
	return t.total(p.reductions, t.steps, together, func(first index, n int) (terms [][]vector) {
		points, inside := make([]*point, n), make([]asm.Value, n)
		for i := range points {
			points[i], inside[i] = t.pointAt(first.plus(i))
			// No load can pass a store, so all come first, apart from those that could meet another thread's store.
			if !p.isEmpty() && (!overwrites || inside[i] == always && t.hasRow == always) {
				t.preload(points[i])
			}
		}
		for i, at := range points {
			terms = append(terms, t.visit(p, at, inside[i]))
		}
		return terms
	})
}

// pointAt returns the point of one of the thread's steps, and whether that is inside the row. If not, it is the row's last.
func (t *team) pointAt(step index) (*point, asm.Value) {
	length := t.reduced.length()
	i := t.add(t.add(t.scale(t.part, t.steps*t.team), t.rank), t.scale(step, t.team))
	at := t.held[step]
	if at == nil {
		at = newPoint(t.move(t.row.at, t.reduced, t.atMost(i, length-1)), t.axis, t.lanes)
		at.row = t.row
	}
	if t.steps <= heldSteps {
		t.held[step] = at
	}
	return at, t.below(i, length)
}

// preload reads the operands of a point. The driver drops those that the pass does not use.
func (t *team) preload(at *point) {
	for _, m := range t.fused.members {
		for i, in := range m.inputs {
			if in.access != nil && (m.reduces || !m.perRow) && !m.Reads[i].Ranges {
				t.read(at, in.access)
			}
		}
	}
}

// visit does a pass's work at a point, which may be outside the row, and returns a term for each reduction.
func (t *team) visit(p pass, at *point, inside asm.Value) []vector {
	terms := make([]vector, len(p.reductions))
	if p.isEmpty() {
		for i, m := range p.reductions {
			terms[i] = t.masked(inside, t.term(at, m), vector{t.identity(m.reduction())})
		}
		return terms
	}
	found := make([]variables, len(terms))
	for i, m := range p.reductions {
		found[i] = t.newVariables(t.rowLanes, vector{t.identity(m.reduction())})
	}
	t.when(t.both(t.hasRow, inside), func() {
		for i, m := range p.reductions {
			t.set(found[i], t.term(at, m))
		}
		t.finish(at, p.outputs)
	})
	for i := range terms {
		terms[i] = t.get(found[i])
	}
	return terms
}

// term returns what a point adds to a reduction. Lanes that lie along the row are combined.
func (t *team) term(at *point, m *member) vector {
	x := t.input(at, m.inputs[0])
	if !t.alongRows {
		return x
	}
	lanes := make([]vector, t.lanes)
	for i := range lanes {
		lanes[i] = vector{x.lane(i)}
	}
	return t.combine(m.reduction(), lanes...)
}

// total returns each reduction of the terms of all the team's steps, so many of which are
// written out together. termsAt returns those of n steps, by step and then by reduction.
func (t *team) total(reductions []*member, steps, together int, termsAt func(first index, n int) [][]vector) []vector {
	totals := make([]accumulator, len(reductions))
	for i, m := range reductions {
		totals[i] = t.newAccumulator(m.reduction(), t.rowLanes, ceilDiv(steps, together))
	}
	take := func(first index, n int) {
		terms := make([][]vector, len(totals))
		for _, ofStep := range termsAt(first, n) {
			for i, term := range ofStep {
				terms[i] = append(terms[i], term)
			}
		}
		for i, a := range totals {
			t.accumulate(a, t.combine(a.reduction, terms[i]...))
		}
	}
	t.loop(asm.MayUnroll, steps/together, func(i index) { take(t.scale(i, together), together) })
	if rest := steps % together; rest > 0 {
		take(fixed(steps-rest), rest)
	}

	results := make([]vector, len(totals))
	for i, a := range totals {
		for lanes := range slices.Chunk(t.get(a.total), usualLanes) {
			results[i] = append(results[i], t.exchange(a.reduction, lanes)...)
		}
	}
	return results
}

// exchange combines the x of all the team's threads, and gives each the result. It is a butterfly, in
// which threads whose ranks differ in one bit meet, the lowest bit first. They meet by a shuffle within
// a subgroup, and in shared memory beyond it. So the order of a sum does not depend on the size of subgroups.
func (t *team) exchange(r reduction, x vector) vector {
	const mostWays = 8 // that meet in shared memory between two barriers
	end := t.distance() * t.team
	bit := t.distance()
	for ; bit < min(end, t.device.Subgroup); bit *= 2 {
		x = t.combine(r, x, each(func(v ...asm.Value) asm.Value { return t.Shuffle(v[0], bit) }, x))
	}
	for bit < end {
		ways := min(end/bit, mostWays)
		x = t.combine(r, t.meet(x, bit, ways)...)
		bit *= ways
	}
	return x
}

// meet returns the x of each thread whose number is this one's xor bit times a number below ways.
func (t *team) meet(x vector, bit, ways int) []vector {
	carrier := asm.Int(x[0].Type.Bits) // one array for each size, so that all fit the least shared memory
	if _, ok := t.exchanges[carrier]; !ok {
		t.exchanges[carrier] = t.Shared(carrier, min(t.rowLanes, usualLanes)*t.threads)
	}
	slot := func(lane, way int) asm.Pointer {
		thread := t.Do(asm.BitwiseXor, t.valueOf(t.thread), t.number(way*bit))
		return t.At(t.exchanges[carrier], t.Do(asm.IAdd, thread, t.number(lane*t.threads)))
	}
	for lane, v := range x {
		t.Store(slot(lane, 0), t.bitsOf(v))
	}
	t.Barrier()
	met := []vector{x}
	for way := 1; way < ways; way++ {
		other := make(vector, len(x))
		for lane, v := range x {
			other[lane] = t.Cast(v.Type, t.Load(slot(lane, way)))
		}
		met = append(met, other)
	}
	t.Barrier()
	return met
}

// learn gives the row the totals of a pass.
func (t *team) learn(p pass, totals []vector) {
	for i, m := range p.reductions {
		t.row.values[m] = totals[i]
	}
}

// leading runs body in one thread of each team that has a row.
func (t *team) leading(body func()) { t.when(t.both(t.hasRow, t.below(t.rank, 1)), body) }

func (t *team) finishRow() {
	t.prepare(math.MaxInt)
	if t.overwrites(t.fused.perRow) {
		t.DeviceBarrier() // all of the team have read what its leader writes over
	}
	t.leading(func() { t.finish(t.row, t.fused.perRow) })
}

// partial returns where the total of a part of the row lies, among those of all rows.
func (t *team) partial(part index) index {
	if t.alongRows {
		return t.add(t.scale(t.rowIndex, t.parts), part)
	}
	return t.scale(t.add(t.scale(part, t.kept.length()), t.rowIndex), t.rowLanes)
}

// leave stores the totals of the team's part for later stages.
func (t *team) leave(p pass, totals []vector, partials map[*member]array) {
	t.leading(func() {
		for i, m := range p.reductions {
			t.store(partials[m], t.partial(t.part), 1, t.rowLanes, totals[i])
		}
	})
}

// recall combines what the parts have left of some passes.
func (t *team) recall(passes []pass, partials map[*member]array) {
	var all pass
	for _, p := range passes {
		all.reductions = append(all.reductions, p.reductions...)
	}
	if len(all.reductions) == 0 {
		return
	}
	termsOf := func(part index) (terms []vector) {
		for _, m := range all.reductions {
			term := t.load(partials[m], t.partial(t.atMost(part, t.parts-1)), 1, t.rowLanes)
			terms = append(terms, t.masked(t.below(part, t.parts), term, vector{t.identity(m.reduction())}))
		}
		return terms
	}
	t.learn(all, t.total(all.reductions, ceilDiv(t.parts, t.team), heldSteps, func(first index, n int) (terms [][]vector) {
		for i := range n {
			terms = append(terms, termsOf(t.add(t.scale(first.plus(i), t.team), t.rank)))
		}
		return terms
	}))
}
