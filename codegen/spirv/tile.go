package spirv

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A tileWriter writes the shader of one size of tile.
type tileWriter struct {
	*writer
	mm         *matmul
	tile       tile
	multiplier multiplier

	origin []index  // the point of the batch at which all else is zero
	first  [2]index // the tile's row and column
	part   index

	blocks, buffers int // of K in a part, and in shared memory at once
}

func (w *writer) writeTile(mm *matmul, size tile, how method) {
	t := &tileWriter{writer: w, mm: mm, tile: size}

	// Tiles go down a band of rows before they go across, so that those which run together share both operands in L2.
	rows, columns := mm.counts(size)
	band := gcd(rows, 8)
	at := w.digits(w.group, mm.parts, mm.batch.length(), rows/band, columns, band)
	t.part = at[0]
	t.origin = w.move(make([]index, mm.rank), mm.batch, at[1])
	t.first[0] = w.scale(w.add(w.scale(at[2], band), at[4]), size.sides[0])
	t.first[1] = w.scale(at[3], size.sides[1])

	t.blocks = ceilDiv(min(mm.partK, mm.k.length()), size.k)
	t.buffers = 1
	if t.blocks > 1 && how.sharedBytes(size, 2) <= w.device.SharedBytes {
		t.buffers = 2
	}
	t.multiplier = how.start(t)
	t.sum()
	t.multiplier.eachQuad(t.epilogue)
}

// sum writes the loop over the K blocks.
func (t *tileWriter) sum() {
	units := slices.Concat(t.unitsOf(0), t.unitsOf(1))
	step := func(block, buffer index, meanwhile func()) {
		firstK := t.add(t.scale(t.part, t.mm.partK), t.scale(block, t.tile.k))
		puts := make([]func(buffer index), len(units))
		for i, u := range units {
			puts[i] = t.fetch(u, firstK)
		}
		meanwhile()
		for _, put := range puts {
			put(buffer)
		}
		t.Barrier()
	}
	if t.blocks == 1 {
		step(index{}, index{}, func() {})
		t.multiplier.multiply(index{})
		return
	}
	t.loop(asm.DoNotUnroll, t.blocks+1, func(i index) {
		_, buffer := t.divide(i, t.buffers)
		step(t.atMost(i, t.blocks-1), buffer, func() { // the last time round, what is loaded is not used
			t.If(t.Do(asm.INotEqual, t.valueOf(i), t.number(0)), func() { t.multiplyBefore(i) })
			if t.buffers == 1 {
				t.Barrier()
			}
		})
	})
}

// multiplyBefore multiplies the block before the i'th.
func (t *tileWriter) multiplyBefore(i index) {
	_, buffer := t.divide(i.plus(1), t.buffers)
	t.multiplier.multiply(buffer)
	if run := t.multiplier.run(); t.mm.hasRuns(run) {
		_, inRun := t.divide(i, run/t.tile.k)
		t.when(t.below(inRun, 1), t.multiplier.endRun)
	}
}

// hasRuns reports whether a part has more terms than one run of a length.
func (mm *matmul) hasRuns(length int) bool { return mm.partK > length }

// A unit is some neighbouring elements of a block, which one thread moves to shared memory.
type unit struct {
	side   int
	own, k index     // of its first element, within the block
	exists asm.Value // a block may have fewer units than there are threads

	// If the axis along which it lies ends within it, it is read in smaller pieces.
	axis, lanes int
	pieces      [][]index // the point of each, apart from K
}

// unitsOf returns this thread's units of a side's blocks. It works out their rows, which no block changes.
func (t *tileWriter) unitsOf(i int) (units []unit) {
	s, width := &t.mm.sides[i], t.multiplier.width()
	along := s.own.innermost()
	if s.alongK {
		along = t.mm.k.innermost()
	}
	count := t.tile.sides[i] * t.tile.k / width
	for first := 0; first < count; first += t.grid.threads {
		number := t.thread.plus(first)
		u := unit{side: i, exists: t.below(number, count), axis: along.axis, lanes: gcd(along.size, width)}
		ownLanes := 1
		if s.alongK {
			u.own, u.k = t.divide(number, t.tile.k/width)
			u.k = t.scale(u.k, width)
		} else {
			u.k, u.own = t.divide(number, t.tile.sides[i]/width)
			u.own = t.scale(u.own, width)
			ownLanes = u.lanes
		}
		for lane := 0; lane < width; lane += u.lanes {
			own := t.add(t.first[i], u.own)
			if !s.alongK {
				own = own.plus(lane)
			}
			u.pieces = append(u.pieces, t.move(t.origin, s.own, t.atMost(own, s.own.length()-ownLanes)))
		}
		units = append(units, u)
	}
	return units
}

// fetch starts the loads of a unit of the block at firstK. The function that it returns puts the unit in shared memory.
func (t *tileWriter) fetch(u unit, firstK index) (put func(buffer index)) {
	s, length := &t.mm.sides[u.side], t.mm.k.length()
	points := make([]*point, len(u.pieces))
	inside := make([]asm.Value, len(u.pieces))
	for i, at := range u.pieces {
		k, last := t.add(firstK, u.k), length-1
		if s.alongK {
			k = k.plus(i * u.lanes)
			last = length - u.lanes
		}
		inside[i] = t.below(k, length)
		points[i] = newPoint(t.move(at, t.mm.k, t.atMost(k, last)), u.axis, u.lanes)
		for _, leaf := range s.order {
			t.read(points[i], leaf)
		}
	}
	return func(buffer index) {
		// Past the end of K, A is -0 and B is 0. Their product leaves every sum as it is, even a -0.
		zeros := [2]float64{math.Copysign(0, -1), 0}
		padding := vector{t.scalar(s.value.DType, zeros[u.side])}
		var elements vector
		for i, p := range points {
			piece := t.masked(inside[i], t.prologue(s, p, s.value, map[*ir.Value]vector{}), padding)
			for lane := range u.lanes {
				elements = append(elements, piece.lane(lane))
			}
		}
		t.when(u.exists, func() { t.multiplier.put(buffer, u.side, u.own, u.k, elements) })
	}
}

// prologue returns the value v of a side's prologue at p.
func (w *writer) prologue(s *side, p *point, v *ir.Value, known map[*ir.Value]vector) vector {
	if leaf := s.leaves[v]; leaf != nil {
		return w.read(p, leaf)
	}
	if known[v] == nil {
		args := make([]vector, len(v.Def.Args))
		for i, arg := range v.Def.Args {
			args[i] = w.prologue(s, p, arg, known)
		}
		known[v] = w.compute(v.Def, args...)
	}
	return known[v]
}

// epilogue finishes the sums of four columns, at a place within the tile.
func (t *tileWriter) epilogue(row, column index, sums vector) {
	rows, columns := t.mm.sides[0].own, t.mm.sides[1].own
	along := columns.innermost()
	lanes := gcd(along.size, quad)
	row, column = t.add(t.first[0], row), t.add(t.first[1], column)
	for lane := 0; lane < quad; lane += lanes {
		t.when(t.both(t.below(row, rows.length()), t.below(column.plus(lane), columns.length())), func() {
			p := newPoint(t.move(t.move(t.origin, rows, row), columns, column.plus(lane)), along.axis, lanes)
			if t.mm.parts == 1 {
				p.values[t.mm.dot] = sums[lane:][:lanes]
				t.finish(p, t.mm.perRow)
				return
			}
			points := t.mm.domain.Points()
			at, stride := t.place(p, t.mm.partials.over(t.mm.domain, view.Dense(points)))
			t.store(t.mm.partials, t.add(at, t.scale(t.part, points)), stride, lanes, sums[lane:][:lanes])
		})
	}
}
