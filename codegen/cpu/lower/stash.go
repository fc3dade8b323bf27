package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
)

// A value that two passes over a row need is computed in both, unless it is costly,
// as a softmax's exponential is. The first pass then saves it in the stash, which is
// part of the thread's scratch, and the later ones load it.

// maxStashBytes is the most that one value of a row may take. That keeps the scratch
// small and the stash within L2. A longer row computes the value again.
const maxStashBytes = 64 << 10

// chooseStash fills in the passes' saves and restores.
func (m *mapReducer) chooseStash() {
	if !m.vec.isVector() {
		return
	}
	strides, elements := m.stashLayout()
	firstPhase := map[*expr]int{} // in which a value is computed
	for phase := range m.passes {
		seen := map[*expr]bool{}
		var visit func(x *expr)
		visit = func(x *expr) {
			if seen[x] || m.graph.isPerRow(x) {
				return
			}
			seen[x] = true
			earlier, computed := firstPhase[x]
			if computed && m.isWorthStashing(x, elements) {
				m.reserveStash(x, earlier, strides, elements)
				m.passes[phase].restores = append(m.passes[phase].restores, x)
				return
			}
			if !computed {
				firstPhase[x] = phase
			}
			for _, arg := range x.args {
				visit(arg)
			}
		}
		for _, x := range m.passes[phase].roots() {
			visit(x)
		}
	}
}

// stashLayout returns the strides and the size of one value's stash, which has room for whole vectors.
func (m *mapReducer) stashLayout() (strides []int, elements int) {
	strides = make([]int, len(m.graph.domain))
	elements = 1
	if !m.alongRows() {
		elements = m.unroll * m.vec.lanes
	}
	for _, s := range slices.Backward(m.reduced) {
		strides[s.axis] = elements
		elements *= s.steps() * s.step
	}
	return strides, elements
}

func (m *mapReducer) isWorthStashing(x *expr, elements int) bool {
	return kernel.Cycles(x.op) > 1 && m.varies(x) && x.dtype.IsFloat() && elements*x.dtype.Size() <= maxStashBytes
}

// reserveStash has the pass of the given phase save x, unless one does already.
func (m *mapReducer) reserveStash(x *expr, phase int, strides []int, elements int) {
	if _, ok := m.stash[x]; ok {
		return
	}
	size := x.dtype.Size()
	room := m.Reserve(elements * size)
	m.stash[x] = access{operand: loop.Scratch, offset: room.Offset / size, strides: strides}
	m.passes[phase].saves = append(m.passes[phase].saves, x)
}

// useStash writes a pass's restores and saves for one slot.
func (m *mapReducer) useStash(p pass, s slot) {
	place := func(x *expr) loop.Addr {
		return m.address(m.stash[x], x.dtype.Size()).Plus(s.offset * x.dtype.Size())
	}
	for _, x := range p.restores {
		m.remember(m.keyOf(x, s), m.Load(m.kind(x.dtype, true), x.dtype, place(x), m.vec.lanes))
	}
	for _, x := range p.saves {
		m.Store(x.dtype, place(x), m.value(x, s), m.vec.lanes)
	}
}
