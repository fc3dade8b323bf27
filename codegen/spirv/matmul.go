package spirv

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A matmul, C[m,n] = Σₖ A[m,k]·B[k,n], gives each workgroup a tile of C:
//
//	for each K block, and once more {
//		start to load this block of A's rows and of B's columns
//		multiply the block before it, which is in shared memory    while the loads are under way
//		barrier
//		run the prologues, and put this block in shared memory
//		barrier
//	}
//	run the epilogue on the sums, and store its results
//
// M, N and K may each be several axes, which are counted through as one: a convolution's K is
// its window and its channels. Rows past the edge repeat the last one, and are never stored.
// Terms past the end of K are zeros.
//
// A small result has too few tiles for the device. Its K is then split in parts, each with its own
// workgroups, and a second stage adds the parts and runs the epilogue.
//
// Each sum takes its terms in order, in runs of a fixed length that each start from zero. The runs
// and the parts depend on the shapes alone. So all sizes of tile give the same bits, and the
// driver may choose among them by timing.

// A matmul is a kernel's dot. Its points have the axes of the domain, and then the K axes.
type matmul struct {
	*fused
	dtype    ir.DType // of the sums
	rank     int      // of its points
	batch, k walk
	sides    [2]side

	parts, partK int
	partials     array // if there are several parts
}

// A side is one of a matmul's operands.
type side struct {
	value   *ir.Value             // that is put in shared memory
	leaves  map[*ir.Value]*access // that it is, or that its prologue computes it from
	order   []*access             // the same, in a fixed order
	largest *access
	own     walk // the axes that only it has: A's rows or B's columns
	alongK  bool // whether its elements lie closer along K than along those
}

// A tile is the sizes of what a workgroup takes at a time, which are powers of two, or multiples of a cooperative matrix.
type tile struct {
	sides [2]int // rows and columns
	k     int
	each  [2]int // how many of the rows and columns a thread has, or a subgroup
}

// maxTileK is a multiple of the K of every tile.
const maxTileK = 32

// A method is a way to multiply the blocks in shared memory.
type method interface {
	// tiles returns those that suit the device, the largest first.
	tiles() []tile
	threads(tile) grid
	start(t *tileWriter) multiplier
}

// A multiplier writes the code of a method.
type multiplier interface {
	// width is how many neighbouring elements of an operand make a unit of shared memory, and run how many terms make a run.
	width() int
	run() int

	// put stores a unit whose first element is at the row or column and the k given.
	put(side int, own, k index, unit vector)
	multiply()

	// endRun adds the sums to those of the earlier runs, and starts again from zero.
	endRun()

	// eachQuad calls visit with the sums of four neighbouring columns, until the threads together have had all.
	eachQuad(visit func(row, column index, sums vector))
}

const quad = 4

func (l *lowering) matmul(f *fused) {
	mm := l.newMatmul(f)
	var how method = inRegisters{l, mm}
	if cooperative, ok := l.cooperatively(mm); ok {
		how = cooperative
	}
	s := Stage{FLOPs: 2 * f.domain.Points() * mm.k.length()}
	for _, size := range l.candidates(mm, how.tiles()) {
		g := how.threads(size)
		g.groups = mm.groups(size)
		name := fmt.Sprintf("%dx%dx%d", size.sides[0], size.sides[1], size.k)
		l.addShader(&s, name, g, func(w *writer) { w.writeTile(mm, size, how) })
	}
	l.stages = append(l.stages, s)
	if mm.parts > 1 {
		l.sumParts(mm)
	}
}

func (l *lowering) newMatmul(f *fused) *matmul {
	mm := &matmul{fused: f, dtype: f.dot.Results[0].DType, rank: len(f.domain)}
	for _, axis := range f.dot.Summed {
		mm.k = append(mm.k, digit{mm.rank, axis.Size, 1})
		mm.rank++
	}
	for i := range mm.sides {
		mm.sides[i] = l.newSide(f, i)
	}
	a, b := &mm.sides[0], &mm.sides[1]
	for axis, loop := range f.domain {
		next := digit{axis, loop.Size, 1}
		switch {
		case a.movesAlong(axis) && b.movesAlong(axis):
			mm.batch = append(mm.batch, next)
		case a.movesAlong(axis) || !b.movesAlong(axis) && axis < len(f.domain)-1:
			a.own = append(a.own, next)
		default:
			b.own = append(b.own, next)
		}
	}
	// The columns keep the result's order, in which they are stored. The rows can take A's.
	slices.SortStableFunc(a.own, func(x, y digit) int { return cmp.Compare(a.distance(y.axis), a.distance(x.axis)) })
	for _, s := range []*side{a, b} {
		s.alongK = s.distance(mm.k.innermost().axis) < s.distance(s.own.innermost().axis)
	}
	l.split(mm)
	return mm
}

func (l *lowering) newSide(f *fused, i int) side {
	s := side{value: f.dot.Args[i], leaves: map[*ir.Value]*access{}}
	seen := map[*ir.Value]bool{}
	var visit func(v *ir.Value)
	visit = func(v *ir.Value) {
		if seen[v] {
			return
		}
		seen[v] = true
		r, isLeaf := f.dot.Leaf(i, v)
		if !isLeaf {
			for _, arg := range v.Def.Args {
				visit(arg)
			}
			return
		}
		a := l.source(r.Base).over(f.domain, r.Layout)
		a.strides = append(a.strides, r.Along...)
		s.leaves[v] = a
		s.order = append(s.order, a)
		if largest := f.dot.Reads[i]; r.Base == largest.Base {
			s.largest = a
		}
	}
	visit(s.value)
	return s
}

func (s *side) movesAlong(axis int) bool {
	return slices.ContainsFunc(s.order, func(a *access) bool { return a.strides[axis] != 0 })
}

// distance returns how far apart the elements of the largest leaf are along an axis. If they do not move, that is further than any.
func (s *side) distance(axis int) uint {
	if axis < 0 {
		return ^uint(0)
	}
	return uint(abs(s.largest.strides[axis]) - 1)
}

// split decides on the parts of K.
func (l *lowering) split(mm *matmul) {
	const (
		usualSide  = 64 // of a tile, with a thread for each 16 of its sums
		leastParts = 4  // that repay a second dispatch
	)
	usual := tile{sides: [2]int{usualSide, usualSide}}
	mm.parts = 1
	wanted := l.limits.fill / (usualSide * usualSide / 16) / mm.groups(usual)
	k := mm.k.length()
	parts := min(wanted, k/l.limits.partK)
	if parts < leastParts {
		parts = 1
	}
	mm.partK = roundUp(ceilDiv(k, parts), maxTileK)
	mm.parts = ceilDiv(k, mm.partK)
	if mm.parts > 1 {
		mm.partials = l.reserve(mm.dtype, mm.parts*mm.domain.Points())
	}
}

// sumParts adds the stage that finishes a split matmul: a reduction along the parts, with the epilogue as the work of each row.
func (l *lowering) sumParts(mm *matmul) {
	points := mm.domain.Points()
	f := l.fuse(append(slices.Clone(mm.domain), kernel.Axis{Size: mm.parts, Reduced: true}))
	partials := mm.partials.over(f.domain, view.Dense(points))
	partials.strides[len(mm.domain)] = points
	f.dot.inputs = []input{{access: f.intern(partials)}}
	f.dot.reduces = true
	l.reduce(f)
}

// counts returns how many tiles there are along each side.
func (mm *matmul) counts(t tile) (rows, columns int) {
	return ceilDiv(mm.sides[0].own.length(), t.sides[0]), ceilDiv(mm.sides[1].own.length(), t.sides[1])
}

func (mm *matmul) groups(t tile) int {
	rows, columns := mm.counts(t)
	return mm.parts * mm.batch.length() * rows * columns
}

// candidates returns the tiles that are worth timing. The first is the largest that
// gives every core of a large device a workgroup, and does not hang far over the edges.
func (l *lowering) candidates(mm *matmul, tiles []tile) []tile {
	const threadsOfACore = 1024
	cores := l.limits.fill / threadsOfACore
	smallest := tiles[len(tiles)-1]
	work := func(t tile) int { return mm.groups(t) * t.sides[0] * t.sides[1] }
	tiles = slices.DeleteFunc(tiles, func(t tile) bool { return t != smallest && mm.groups(t) < cores/8 })
	best := slices.IndexFunc(tiles, func(t tile) bool {
		return t == smallest || mm.groups(t) >= cores && 4*work(t) <= 5*work(smallest)
	})
	return slices.Concat(tiles[best:], tiles[:best])
}

// A tileWriter writes the shader of one size of tile.
type tileWriter struct {
	*writer
	*matmul
	tile
	multiplier

	origin []index  // the point of the batch at which all else is zero
	first  [2]index // the tile's row and column
	part   index
}

func (w *writer) writeTile(mm *matmul, size tile, how method) {
	t := &tileWriter{writer: w, matmul: mm, tile: size}

	// Tiles go down a band of rows before they go across, so that those which run together share both operands in L2.
	rows, columns := mm.counts(size)
	band := gcd(rows, 8)
	at := w.digits(w.group, mm.parts, mm.batch.length(), rows/band, columns, band)
	t.part = at[0]
	t.origin = w.move(make([]index, mm.rank), mm.batch, at[1])
	t.first[0] = w.scale(w.add(w.scale(at[2], band), at[4]), size.sides[0])
	t.first[1] = w.scale(at[3], size.sides[1])

	t.multiplier = how.start(t)
	t.sum()
	t.eachQuad(t.epilogue)
}

// blocks returns the number of K blocks in a part.
func (t *tileWriter) blocks() int { return ceilDiv(min(t.partK, t.matmul.k.length()), t.tile.k) }

// sum writes the loop over the K blocks.
func (t *tileWriter) sum() {
	units := slices.Concat(t.unitsOf(0), t.unitsOf(1))
	blocks := t.blocks()
	step := func(block index, multiply func()) {
		firstK := t.add(t.scale(t.part, t.partK), t.scale(block, t.tile.k))
		puts := make([]func(), len(units))
		for i, u := range units {
			puts[i] = t.fetch(u, firstK)
		}
		multiply()
		for _, put := range puts {
			put()
		}
		t.Barrier()
	}
	if blocks == 1 {
		step(index{}, func() {})
		t.multiply()
		return
	}
	t.loop(asm.DoNotUnroll, blocks+1, func(i index) {
		step(t.atMost(i, blocks-1), func() { // the last time round, what is loaded is not used
			t.If(t.Do(asm.INotEqual, t.valueOf(i), t.number(0)), func() {
				t.multiply()
				if t.hasRuns(t.run()) {
					_, inRun := t.divide(i, t.run()/t.tile.k)
					t.when(t.below(inRun, 1), t.endRun)
				}
			})
			t.Barrier()
		})
	})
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
	s, width := &t.matmul.sides[i], t.width()
	along := s.own.innermost()
	if s.alongK {
		along = t.matmul.k.innermost()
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
func (t *tileWriter) fetch(u unit, firstK index) (put func()) {
	s, length := &t.matmul.sides[u.side], t.matmul.k.length()
	points := make([]*point, len(u.pieces))
	inside := make([]asm.Value, len(u.pieces))
	for i, at := range u.pieces {
		k, last := t.add(firstK, u.k), length-1
		if s.alongK {
			k = k.plus(i * u.lanes)
			last = length - u.lanes
		}
		inside[i] = t.below(k, length)
		points[i] = newPoint(t.move(at, t.matmul.k, t.atMost(k, last)), u.axis, u.lanes)
		for _, leaf := range s.order {
			t.read(points[i], leaf)
		}
	}
	return func() {
		var elements vector
		for i, p := range points {
			piece := t.masked(inside[i], t.prologue(s, p, s.value, map[*ir.Value]vector{}), vector{t.scalar(s.value.DType, 0)})
			for lane := range u.lanes {
				elements = append(elements, piece.lane(lane))
			}
		}
		t.when(u.exists, func() { t.multiplier.put(u.side, u.own, u.k, elements) })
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
	rows, columns := t.matmul.sides[0].own, t.matmul.sides[1].own
	along := columns.innermost()
	lanes := gcd(along.size, quad)
	row, column = t.add(t.first[0], row), t.add(t.first[1], column)
	for lane := 0; lane < quad; lane += lanes {
		t.when(t.both(t.below(row, rows.length()), t.below(column.plus(lane), columns.length())), func() {
			p := newPoint(t.move(t.move(t.origin, rows, row), columns, column.plus(lane)), along.axis, lanes)
			if t.parts == 1 {
				p.values[t.dot] = sums[lane:][:lanes]
				t.finish(p, t.perRow)
				return
			}
			points := t.domain.Points()
			at, stride := t.place(p, t.partials.over(t.domain, view.Dense(points)))
			t.store(t.partials, t.add(at, t.scale(t.part, points)), stride, lanes, sums[lane:][:lanes])
		})
	}
}
