package spirv

import (
	"slices"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// In this method each thread has up to eight rows by eight columns of sums in its registers. They
// are squares of four by four, which the threads take in turn, so that neighbours read neighbouring
// units of shared memory, and store neighbouring columns.
//
// A block lies in shared memory as squares too: four rows or columns by four ks. A square is four
// units, each of which is one row or one k, whichever the operand has side by side. So no operand
// is transposed on its way in, and a thread that has read a square just names its elements.

type inRegisters struct {
	*lowering
	*matmul
}

// registerTiles are the tiles for a large result.
var registerTiles = []tile{
	{[2]int{128, 128}, 16, [2]int{8, 8}},
	{[2]int{128, 64}, 16, [2]int{8, 8}},
	{[2]int{64, 64}, 16, [2]int{4, 4}},
	{[2]int{32, 32}, 32, [2]int{4, 4}},
}

func (m inRegisters) tiles() (tiles []tile) {
	const leastSide = 16
	for _, t := range registerTiles {
		for i := range t.sides {
			t.sides[i] = min(t.sides[i], max(ceilPow2(m.sides[i].own.length()), leastSide))
			if t.sides[i] < 64 || m.dtype.Size() > wordBytes {
				t.each[i] = quad
			}
		}
		t.k = min(t.k, max(ceilPow2(m.k.length()), quad))
		for m.sharedBytes(t, 1) > m.device.SharedBytes {
			t.k /= 2
		}
		isNew := !slices.ContainsFunc(tiles, func(u tile) bool { return u.sides == t.sides })
		if isNew && t.k >= quad && m.threads(t).threads <= min(m.device.Threads, usualLimits.threads) {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

func (m inRegisters) threads(t tile) grid {
	return grid{threads: t.sides[0] / t.each[0] * t.sides[1] / t.each[1]}
}

func (m inRegisters) sharedBytes(t tile, buffers int) int {
	return buffers * (m.layout(t, 0).units + m.layout(t, 1).units) * quad * m.dtype.Size()
}

// squares says where a block's units lie. Those of neighbouring squares are neighbours.
type squares struct {
	nextUnit, nextKs int // the distances within a square, and to the square of the next four ks
	units            int
}

func (m inRegisters) layout(t tile, side int) squares {
	s := squares{nextUnit: t.sides[side] / quad}
	s.nextKs = quad * s.nextUnit
	if m.sides[side].alongK {
		// Eight neighbouring threads store two rows of four squares. With this padding they reach all banks.
		s.nextUnit += 4
		s.nextKs = quad*s.nextUnit + 1
	}
	s.units = t.k / quad * s.nextKs
	return s
}

// A registerWriter is the [multiplier] of the method.
type registerWriter struct {
	t       *tileWriter
	layouts [2]squares
	shared  [2]asm.Array
	place   [2]index // this thread's first square along each side
	threads [2]int   // along each side

	sums []variables // by row

	// The sums of the earlier runs, by row. It is an array so that it takes no registers, and so that a loop can go through it.
	totals asm.Array
}

func (m inRegisters) start(t *tileWriter) multiplier {
	r := &registerWriter{t: t}
	element := registerOf(m.dtype)
	for side := range r.shared {
		r.layouts[side] = m.layout(t.tile, side)
		r.shared[side] = t.Shared(element.Times(quad), t.buffers*r.layouts[side].units)
		r.threads[side] = t.tile.sides[side] / t.tile.each[side]
	}
	r.place[0], r.place[1] = t.divide(t.thread, r.threads[1])
	zero := t.scalar(m.dtype, 0)
	for range t.tile.each[0] {
		r.sums = append(r.sums, t.newVariables(t.tile.each[1], vector{zero}))
	}
	if r.loops() {
		r.totals = t.Local(element.Times(quad), r.quads())
	}
	if t.mm.hasRuns(r.run()) {
		for i := range r.quads() {
			t.Store(t.At(r.totals, t.number(i)), t.Splat(element.Times(quad), zero))
		}
	}
	return r
}

func (r *registerWriter) width() int { return quad }
func (r *registerWriter) run() int   { return r.t.limits.runK }
func (r *registerWriter) quads() int { return r.t.tile.each[0] * r.t.tile.each[1] / quad }

// loops reports whether the epilogue is a loop. Written out for each sum, a costly one would outgrow the instruction cache.
func (r *registerWriter) loops() bool {
	const mostCycles = 512
	mm := r.t.mm
	return mm.hasRuns(r.run()) || mm.parts == 1 && mm.cycles()*r.quads()*quad > mostCycles
}

func (r *registerWriter) slot(buffer index, side int, square, unit, ks index) asm.Pointer {
	t, l := r.t, r.layouts[side]
	first := t.add(t.scale(buffer, l.units), square)
	return t.At(r.shared[side], t.valueOf(t.add(first, t.add(t.scale(unit, l.nextUnit), t.scale(ks, l.nextKs)))))
}

func (r *registerWriter) put(buffer index, side int, own, k index, elements vector) {
	square, inSquare := r.t.divide(own, quad)
	ks, unit := r.t.divide(k, quad)
	if r.t.mm.sides[side].alongK {
		unit = inSquare
	}
	r.t.Store(r.slot(buffer, side, square, unit, ks), r.t.Vector(elements...))
}

// square returns the elements of this thread's i'th square of a side, by row or column and then by k.
func (r *registerWriter) square(buffer index, side, i int, ks index) [][quad]asm.Value {
	elements := make([][quad]asm.Value, quad)
	for unit := range quad {
		at := r.slot(buffer, side, r.place[side].plus(i*r.threads[side]), fixed(unit), ks)
		for lane, x := range r.t.Scalars(r.t.Load(at)) {
			if r.t.mm.sides[side].alongK {
				elements[unit][lane] = x
			} else {
				elements[lane][unit] = x
			}
		}
	}
	return elements
}

func (r *registerWriter) multiply(buffer index) {
	t := r.t
	t.loop(asm.Unroll, t.tile.k/quad, func(ks index) {
		var columns [][quad]asm.Value
		for i := range t.tile.each[1] / quad {
			columns = append(columns, r.square(buffer, 1, i, ks)...)
		}
		for i := range t.tile.each[0] / quad {
			for j, row := range r.square(buffer, 0, i, ks) {
				sums := t.get(r.sums[i*quad+j])
				for k := range quad {
					for c, column := range columns {
						sums[c] = t.multiplyAdd(row[k], column[k], sums[c])
					}
				}
				t.set(r.sums[i*quad+j], sums)
			}
		}
	})
}

func (w *writer) multiplyAdd(a, b, c asm.Value) asm.Value {
	if c.Type.IsFloat() {
		return w.Do(asm.Fma, a, b, c)
	}
	return w.Do(asm.IAdd, w.Do(asm.IMul, a, b), c)
}

// quadSums returns the i'th four of the sums, by rows.
func (r *registerWriter) quadSums(i int) variables {
	perRow := r.t.tile.each[1] / quad
	return r.sums[i/perRow][i%perRow*quad:][:quad]
}

func (r *registerWriter) endRun() {
	t := r.t
	for i := range r.quads() {
		total := t.At(r.totals, t.number(i))
		sums := t.get(r.quadSums(i))
		if t.mm.hasRuns(r.run()) {
			sums = t.combine(reduction{ir.Sum, t.mm.dtype}, t.Scalars(t.Load(total)), sums)
		}
		t.Store(total, t.Vector(sums...))
		t.set(r.quadSums(i), vector{t.scalar(t.mm.dtype, 0)})
	}
}

func (r *registerWriter) eachQuad(visit func(row, column index, sums vector)) {
	t := r.t
	finish := func(i index, sums vector) {
		at := t.digits(i, t.tile.each[0]/quad, quad, t.tile.each[1]/quad)
		first := func(side int, square index) index {
			return t.scale(t.add(r.place[side], t.scale(square, r.threads[side])), quad)
		}
		visit(t.add(first(0, at[0]), at[1]), first(1, at[2]), sums)
	}
	if !r.loops() {
		for i := range r.quads() {
			finish(fixed(i), t.get(r.quadSums(i)))
		}
		return
	}
	r.endRun()
	t.loop(asm.DoNotUnroll, r.quads(), func(i index) { finish(i, t.Scalars(t.Load(t.At(r.totals, t.valueOf(i))))) })
}
