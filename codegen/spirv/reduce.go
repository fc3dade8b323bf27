package spirv

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// Each row of a kernel with reductions belongs to a team of threads in one workgroup. The team
// takes the row through as many passes as the reductions need. In a pass each thread takes some
// steps along the row, and then the team combines its totals, so that all its threads know them.
//
// A workgroup of eight threads, in teams of four, is laid over memory in one of two ways:
//
//	along rows:   row 0   0 1 2 3 0 1 2 3 ...       across rows:   row 0  row 1
//	              row 1   4 5 6 7 4 5 6 7 ...                        0      1
//	                                                                 2      3
//	                                                                 4      5 ...
//
// If there are too few rows to fill the device and they are long, each is split in parts, with a
// team for each. Every pass is then a stage, which leaves its parts' totals in the workspace, and
// the stages after it begin by combining those. The softmax of one long row is
//
//	peaks[p]  = max of x over part p
//	totals[p] = sum of exp(x - max of peaks) over part p
//	y         = exp(x - max of peaks) / sum of totals

// heldSteps is the most steps whose values a thread keeps in registers from one pass to the
// next, and how many steps of a longer row are written out together, so that their loads overlap.
const heldSteps = 4

// A division says how the rows of a kernel are shared among threads.
type division struct {
	arrangement
	alongRows bool
	rowLanes  int // how many rows a team has at once

	threads, team int // in a workgroup, and in a team: powers of two
	parts         int // of each row
	steps         int // that each thread takes along its part
}

// divideRows shares the rows of f among threads.
func (l *lowering) divideRows(f *fused) division {
	d := division{arrangement: l.arrange(f.domain, maxLanes, f.traffic()), rowLanes: 1, team: 1, parts: 1}
	d.alongRows = f.domain[d.axis].Reduced
	rows, length := d.kept.length(), d.reduced.length()

	// So many neighbouring threads make good use of a line of the cache.
	const neighbours = 32
	mostTeam := l.limits.threads
	if !d.alongRows {
		d.rowLanes = d.lanes
		mostTeam /= min(ceilPow2(rows), neighbours/d.lanes)
	}
	for d.team < min(mostTeam, length) {
		leavesIdle := rows*d.team < l.limits.fill && length > 2*d.team
		couldHold := d.alongRows && length > heldSteps*d.team
		scatters := d.alongRows && d.team*d.lanes < neighbours
		if !leavesIdle && !couldHold && !scatters {
			break
		}
		d.team *= 2
	}
	d.threads = l.threadsFor(rows * d.team)

	d.steps = ceilDiv(length, d.team)
	if d.steps > l.limits.splitSteps && f.dot == nil {
		// Each part of a later pass reads the totals of all, so there are no more parts than each is long.
		parts := min(ceilDiv(l.limits.fill, rows*d.team), ceilDiv(d.steps, heldSteps), int(math.Sqrt(float64(length))))
		d.steps = ceilDiv(d.steps, parts)
		d.parts = ceilDiv(length, d.steps*d.team)
	}
	return d
}

// distance returns how far apart, among the threads of a workgroup, the members of a team are.
func (d division) distance() int {
	if d.alongRows {
		return 1
	}
	return d.threads / d.team
}

// A pass is one walk along each row.
type pass struct {
	phase      int
	reductions []*member
	outputs    // those of the points, which all wait for the last pass, since they may overwrite what a pass reads
}

// passes gives each member its phase, and returns the passes that they need.
func (f *fused) passes() []pass {
	var passes []pass
	reach := func(phase int) *pass {
		for len(passes) <= phase {
			passes = append(passes, pass{phase: len(passes)})
		}
		return &passes[phase]
	}
	for _, m := range f.members {
		for _, in := range m.inputs {
			if in.member != nil {
				m.phase = max(m.phase, in.member.phase)
			}
		}
		if m.reduces {
			p := reach(m.phase)
			p.reductions = append(p.reductions, m)
			m.phase++
		} else if !m.perRow {
			reach(m.phase)
		}
	}
	passes[len(passes)-1].outputs = f.perPoint
	return passes
}

func (m *member) reduction() reduction {
	if m.Op == ir.Dot { // whose parts are summed
		return reduction{ir.Sum, m.Results[0].DType}
	}
	return reduction{m.Op, m.Results[0].DType}
}

// reduce adds the stages of a kernel that has reduced axes.
func (l *lowering) reduce(f *fused) {
	d, passes := l.divideRows(f), f.passes()
	if d.parts == 1 {
		l.eachTeam(f, d, 1, func(t *team) {
			for _, p := range passes {
				t.learn(p, t.walk(p))
			}
			t.finishRow()
		})
		return
	}
	partials := map[*member]array{}
	for i, p := range passes {
		for _, m := range p.reductions {
			partials[m] = l.reserve(m.Results[0].DType, d.parts*f.domain.Rows())
		}
		l.eachTeam(f, d, d.parts, func(t *team) {
			t.recall(passes[:i], partials)
			t.leave(p, t.walk(p), partials)
		})
	}
	if !f.perRow.isEmpty() {
		l.eachTeam(f, d, 1, func(t *team) {
			t.recall(passes, partials)
			t.finishRow()
		})
	}
}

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

// awaitReads keeps the team's stores after its loads, if a result may lie over an operand.
func (t *team) awaitReads(o outputs) {
	for _, s := range o.stores {
		for param := range t.kernel.Params {
			if t.grid.threads > 1 && t.kernel.CanOverwrite(s.to.arg.Index-len(t.kernel.Params), param) {
				t.DeviceBarrier()
				return
			}
		}
	}
}

// walk makes a pass over the team's part of the row, and returns the total of each reduction.
func (t *team) walk(p pass) []vector {
	t.prepare(p.phase)
	length := t.reduced.length()
	together := heldSteps
	if !p.isEmpty() {
		t.awaitReads(p.outputs)
		if t.steps > heldSteps {
			together = 1 // a store keeps the next step's loads behind it anyway
		}
	}
	first := t.add(t.scale(t.part, t.steps*t.team), t.rank)
	return t.total(p.reductions, t.steps, together, func(step index) []vector {
		i := t.add(first, t.scale(step, t.team))
		at := t.held[step]
		if at == nil {
			at = newPoint(t.move(t.row.at, t.reduced, t.atMost(i, length-1)), t.axis, t.lanes)
			at.row = t.row
		}
		if t.steps <= heldSteps {
			t.held[step] = at
		}
		return t.visit(p, at, t.below(i, length))
	})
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

// total returns each reduction of the terms of all the team's steps, so many of which are written out together.
func (t *team) total(reductions []*member, steps, together int, termsAt func(step index) []vector) []vector {
	totals := make([]accumulator, len(reductions))
	for i, m := range reductions {
		totals[i] = t.newAccumulator(m.reduction(), t.rowLanes, ceilDiv(steps, together))
	}
	take := func(first index, n int) {
		terms := make([][]vector, len(totals))
		for step := range n {
			for i, term := range termsAt(first.plus(step)) {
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
	t.awaitReads(t.fused.perRow)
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
	t.learn(all, t.total(all.reductions, ceilDiv(t.parts, t.team), heldSteps, func(step index) (terms []vector) {
		part := t.add(t.scale(step, t.team), t.rank)
		for _, m := range all.reductions {
			term := t.load(partials[m], t.partial(t.atMost(part, t.parts-1)), 1, t.rowLanes)
			terms = append(terms, t.masked(t.below(part, t.parts), term, vector{t.identity(m.reduction())}))
		}
		return terms
	}))
}
