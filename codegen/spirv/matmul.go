package spirv

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A matmul, C[m,n] = Σₖ A[m,k]·B[k,n], gives each workgroup a tile of C:
//
//	for each K block, and once more {
//		start to load this block of A's rows and of B's columns
//		multiply the block before it, which is in shared memory    while the loads are under way
//		barrier                                                    unless there is room for both blocks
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

	// sharedBytes returns the shared memory that a tile needs, with room for so many blocks.
	sharedBytes(t tile, buffers int) int
	start(t *tileWriter) multiplier
}

// A multiplier writes the code of a method.
type multiplier interface {
	// width is how many neighbouring elements of an operand make a unit of shared memory, and run how many terms make a run.
	width() int
	run() int

	// put stores a unit whose first element is at the row or column and the k given.
	put(buffer index, side int, own, k index, unit vector)
	multiply(buffer index)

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

// split decides on the parts of K. A small result gets short parts, enough to fill the device with
// small tiles. A larger one gets long parts, enough to fill it with the large tiles, which are faster.
func (l *lowering) split(mm *matmul) {
	const (
		leastShortParts = 4 // that repay a second dispatch
		tilesOfACore    = 2
	)
	k := mm.k.length()
	mm.parts = 1
	small, large := mm.groups(tile{sides: [2]int{64, 64}}), mm.groups(tile{sides: [2]int{128, 128}})
	parts := max(min(tilesOfACore*l.limits.cores/large, k/l.limits.runK), 1)
	if short := min(2*tilesOfACore*l.limits.cores/small, k/l.limits.partK); short >= leastShortParts {
		parts = max(parts, short)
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
	cores := l.limits.cores
	smallest := tiles[len(tiles)-1]
	work := func(t tile) int { return mm.groups(t) * t.sides[0] * t.sides[1] }
	tiles = slices.DeleteFunc(tiles, func(t tile) bool { return t != smallest && mm.groups(t) < cores/8 })
	best := slices.IndexFunc(tiles, func(t tile) bool {
		return t == smallest || mm.groups(t) >= cores && 4*work(t) <= 5*work(smallest)
	})
	return slices.Concat(tiles[best:], tiles[:best])
}
