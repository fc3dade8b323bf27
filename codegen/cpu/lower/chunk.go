package lower

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A plain running sum loses each term's low bits once it has grown: a million
// 0.1s make 100,958. So a long row is summed in chunks, and the chunks are added
// with Kahan's compensation:
//
//	settled, recent := 0, 0
//	for each chunk {
//		for each of its at most ChunkSteps terms {
//			recent += term
//		}
//		sum := settled + recent
//		recent -= sum - settled // what rounding dropped starts the next chunk
//		settled = sum
//	}
//	return settled + recent
//
// The error is then that of one chunk, whatever the length, and the innermost loop
// is still one addition. Chunks are also the units in which tiles share a long row.

// chooseChunks cuts the loops over the reduced axes in two. The cut falls within
// the axis at which the steps, counted from the innermost loop, pass room.
func (m *mapReducer) chooseChunks(room int) {
	m.inChunk = m.reduced
	for i, s := range slices.Backward(m.reduced) {
		if s.steps() <= room {
			room /= s.steps()
			continue
		}
		cut := &span{axis: s.axis, size: s.size, step: evenly(s.steps(), room) * s.step}
		m.chunks = append(slices.Clone(m.reduced[:i]), cut)
		m.inChunk = m.reduced[i:]
		return
	}
}

// eachStep writes the loops over this tile's share of the reduced axes. It calls hoist
// before each axis, step in the innermost loop, and endChunk after each chunk.
func (m *mapReducer) eachStep(hoist func(), step func(width int), endChunk func()) {
	if len(m.chunks) == 0 {
		m.nestHoisting(m.inChunk, hoist, step)
		return
	}
	m.nestHoisting(m.chunks, hoist, func(width int) {
		// The axis that was cut counts as open already, so nothing may be hoisted before its second loop.
		cut := *m.inChunk[0]
		cut.size = width
		inner := m.inChunk[1:]
		if len(inner) == 0 {
			m.each(cut, step)
		} else {
			m.each(cut, func(int) { m.nestHoisting(inner, hoist, step) })
		}
		endChunk()
	})
}

// An accumulator holds one vector of a reduction's results so far.
type accumulator struct {
	recent  loop.Reg
	settled loop.Reg // the earlier chunks of a sum of floats; none for any other reduction
}

func isFloatSum(r *expr) bool { return (r.op == ir.Sum || r.op == ir.CumSum) && r.dtype.IsFloat() }

func (a accumulator) isCompensated() bool { return a.settled != loop.Reg{} }

// newAccumulator starts a reduction: from nothing, or from where the last wave left it.
func (m *mapReducer) newAccumulator(r *expr, at slot) accumulator {
	a := accumulator{recent: m.Var(m.identity(r))}
	if len(m.chunks) > 0 && isFloatSum(r) {
		a.settled = m.Var(m.identity(r))
	}
	if carry, ok := m.carry[r]; ok {
		m.If(m.number(m.part), func() { // in every wave but the first
			for i, reg := range a.registers() {
				m.Update(reg, loop.Move, m.read(carry[i], r.dtype, at, m.vec.isVector()))
			}
		})
	}
	return a
}

func (a accumulator) registers() []loop.Reg {
	if a.isCompensated() {
		return []loop.Reg{a.recent, a.settled}
	}
	return []loop.Reg{a.recent}
}

// settle ends a chunk.
func (w *writer) settle(a accumulator) {
	if !a.isCompensated() {
		return
	}
	k := a.recent.Kind
	sum := w.Do(loop.Add, a.settled, a.recent)
	dropped := w.Do(loop.Sub, a.recent, w.Do(loop.Sub, sum, a.settled))
	w.Update(a.settled, loop.Move, sum)

	// If the sum is infinite, dropped is not finite either, and would turn it into a NaN.
	finite := w.Do(loop.Lt, w.changeSign(ir.Abs, dropped, ir.F64), w.Float(k, math.Inf(1)))
	w.Update(a.recent, loop.Select, finite, dropped, w.Const(k, 0))
}

// total returns the reduction of all that a has taken.
func (w *writer) total(a accumulator) loop.Reg {
	if a.isCompensated() {
		return w.Do(loop.Add, a.settled, a.recent)
	}
	return a.recent
}

// reserveCarries gives each running sum a place in which to pass from wave to wave.
func (m *mapReducer) reserveCarries() {
	m.carry = map[*expr][2]access{}
	for _, x := range m.graph.exprs {
		if x.op == ir.CumSum {
			m.carry[x] = [2]access{m.graph.perRow(x.dtype), m.graph.perRow(x.dtype)}
		}
	}
}

func (m *mapReducer) saveCarry(r *expr, a accumulator, at slot) {
	if carry, ok := m.carry[r]; ok {
		for i, reg := range a.registers() {
			m.write(store{access: carry[i], value: r}, reg, at)
		}
	}
}
