package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// Every loop over an axis is a span, which tiles may share. A span of size 23 and step 4
// has five full steps and a short one. With perTile 2 it has three parts:
//
//	part 0       part 1       part 2
//	■■■■ ■■■■    ■■■■ ■■■■    ■■■■ ■■■
//
// Sizes are constants, so the body is written once for a full step and once for the
// short one, and neither tests its width at run time.

// An index is a position along an axis: a constant plus multiples of loop counters.
type index struct {
	terms  []loop.Term
	offset int
}

// A span is a loop along an axis in steps, the last of which may be short.
type span struct {
	axis, size, step int
	// A span that is shared among tiles gives each perTile steps; part says which.
	perTile int
	part    loop.Reg
}

func (s span) steps() int { return ceilDiv(s.size, s.step) }

func (s span) parts() int {
	if s.perTile == 0 {
		return 1
	}
	return ceilDiv(s.steps(), s.perTile)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

// evenly returns the least size of part that cuts n into no more parts than limit does.
func evenly(n, limit int) int { return ceilDiv(n, ceilDiv(n, max(limit, 1))) }

// portion shares nested spans among tiles, so that each has about budget of the innermost steps.
func portion(spans []*span, budget int) {
	for _, s := range slices.Backward(spans) {
		s.perTile = evenly(s.steps(), budget)
		budget /= s.steps()
	}
}

// stepsOf returns how many times the innermost of nested spans steps.
func stepsOf(spans []*span) int {
	steps := 1
	for _, s := range spans {
		steps *= s.steps()
	}
	return steps
}

// stepsPerTile returns the most steps of nested spans that one tile takes.
func stepsPerTile(spans []*span) int {
	steps := 1
	for _, s := range spans {
		steps *= s.perTile
	}
	return steps
}

// partsOf returns among how many tiles nested spans are shared.
func partsOf(spans []*span) int {
	parts := 1
	for _, s := range spans {
		parts *= s.parts()
	}
	return parts
}

// partIndex numbers the current tile's share of nested spans, from 0 up to their partsOf.
func partIndex(spans []*span) index {
	var i index
	scale := 1
	for _, s := range slices.Backward(spans) {
		i.terms = append(i.terms, loop.Term{Reg: s.part, Scale: scale})
		scale *= s.parts()
	}
	return i
}

// stepsInTile returns how many of the steps of nested spans fall to the current tile.
func (w *writer) stepsInTile(spans []*span) loop.Reg {
	known := 1
	var ragged []*span // those whose last part has fewer steps
	for _, s := range spans {
		if s.steps()%s.perTile == 0 {
			known *= s.perTile
		} else {
			ragged = append(ragged, s)
		}
	}
	steps := w.Int(known)
	for _, s := range ragged {
		left := w.Do(loop.Sub, w.Int(s.steps()), w.Do(loop.Mul, s.part, w.Int(s.perTile)))
		steps = w.Do(loop.Mul, steps, w.Do(loop.Min, left, w.Int(s.perTile)))
	}
	return steps
}

// assignTiles finds each span's part from the tile's index, the last span
// changing fastest, and returns the number of tiles.
func (w *writer) assignTiles(spans []*span) int {
	tiles := partsOf(spans)
	rest := w.Tile() // the tile's index among the spans that remain
	left := tiles    // how many such indices there are
	for _, s := range slices.Backward(spans) {
		switch parts := s.parts(); {
		case parts == 1:
		case parts == left:
			s.part = rest
		default:
			whole := w.Do(loop.Div, rest, w.Int(parts))
			s.part = w.Do(loop.Sub, rest, w.Do(loop.Mul, whole, w.Int(parts)))
			rest = whole
			left /= parts
		}
	}
	return tiles
}

// each writes this tile's share of a span. It calls body once for the full
// steps and once for a short one, with the number of elements in the step.
func (w *writer) each(s span, body func(width int)) {
	full, short := s.size/s.step, s.size%s.step
	iteration := func(i loop.Reg) {
		start := []loop.Term{{Reg: s.part, Scale: s.perTile * s.step}, {Reg: i, Scale: s.step}}
		w.moved(s.axis, 0, start, func() { body(s.step) })
	}
	last := func() { w.moved(s.axis, full*s.step, nil, func() { body(short) }) }
	switch {
	case s.parts() == 1:
		w.For(full, iteration)
		if short > 0 {
			last()
		}
	case short == 0 && full%s.perTile == 0:
		w.For(s.perTile, iteration)
	default: // the last part has fewer full steps
		left := w.Do(loop.Sub, w.Int(full), w.Do(loop.Mul, s.part, w.Int(s.perTile)))
		w.ForReg(w.Do(loop.Min, left, w.Int(s.perTile)), iteration)
		if short > 0 {
			w.If(w.Do(loop.Eq, s.part, w.Int(s.parts()-1)), last)
		}
	}
}

// nest writes spans one inside another, and calls body with the width of the innermost.
func (w *writer) nest(spans []*span, body func(width int)) { w.nestHoisting(spans, func() {}, body) }

// nestHoisting is nest, and calls hoist before it opens each span.
func (w *writer) nestHoisting(spans []*span, hoist func(), body func(width int)) {
	if len(spans) == 0 {
		body(1)
		return
	}
	hoist()
	w.each(*spans[0], func(width int) {
		if len(spans) == 1 {
			body(width)
		} else {
			w.nestHoisting(spans[1:], hoist, body)
		}
	})
}

// moved runs body further along an axis. What body computes is forgotten after it.
func (w *writer) moved(axis, offset int, terms []loop.Term, body func()) {
	at, bound := w.at[axis], w.bound
	known := len(w.order)
	w.at[axis] = index{slices.Concat(at.terms, terms), at.offset + offset}
	w.bound |= 1 << axis

	body()

	w.at[axis] = at
	w.bound = bound
	for _, k := range w.order[known:] {
		delete(w.known, k)
	}
	w.order = w.order[:known]
}

// address returns the element that a finds at the current point, without its index.
func (w *writer) address(a access, size int) loop.Addr {
	at := loop.Addr{Operand: a.operand, Offset: a.offset * size}
	for axis, stride := range a.strides {
		at = w.at[axis].from(at, stride*size)
	}
	return w.part.from(at, a.partStride*size)
}

// number returns i in a register.
func (w *writer) number(i index) loop.Reg {
	sum := w.Int(i.offset)
	for _, t := range i.from(loop.Addr{}, 1).Terms {
		sum = w.Do(loop.Add, sum, w.Do(loop.Mul, t.Reg, w.Int(t.Scale)))
	}
	return sum
}

// from returns the address that lies i steps of the given bytes after base.
func (i index) from(base loop.Addr, bytes int) loop.Addr {
	for _, t := range i.terms {
		base = base.Indexed(t.Reg, t.Scale*bytes)
	}
	return base.Plus(i.offset * bytes)
}

// since returns how far i has moved from start.
func (i index) since(start index) index {
	return index{i.terms[len(start.terms):], i.offset - start.offset}
}

// stored returns the type that memory ops use for t.
func stored(t ir.DType) ir.DType {
	if t == ir.Bool {
		return ir.U8
	}
	return t
}
