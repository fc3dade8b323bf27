package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/internal/loop"
)

// A blocking is how a product is cut up for registers, caches and threads.
type blocking struct {
	floats        loop.Kind
	vector        int // lanes in one
	height, panel int // the rows and columns of a register tile
	depth         int // terms in each sum

	batch     []*span // the axes along which y changes, but for the columns
	columns   *span   // in blocks
	rows      []*span // the axes along which y stays the same; the last steps by height
	slabs     span    // along the outermost summed axis
	tileOrder []*span

	packsY bool
}

// slabDepth returns the terms in a full slab.
func (b *blocking) slabDepth() int { return b.depth / b.slabs.size * b.slabs.step }

func chooseBlocking(g *graph, floats loop.Kind, t loop.Target) blocking {
	b := blocking{floats: floats, vector: t.Lanes(floats), depth: 1}
	for _, axis := range g.product.summed {
		b.depth *= axis.Size
	}
	b.chooseRegisters(g, t)
	b.chooseTiles(g, t)
	return b
}

// chooseRegisters shapes the register tile, and sorts the axes by their part in it.
func (b *blocking) chooseRegisters(g *graph, t loop.Target) {
	last := len(g.domain) - 1
	b.columns = &span{axis: last, size: g.domain[last].Size, perTile: 1}
	for axis := range last {
		s := &span{axis: axis, size: g.domain[axis].Size, step: 1, perTile: 1}
		if g.product.y.strides[axis] == 0 {
			b.rows = append(b.rows, s)
		} else {
			b.batch = append(b.batch, s)
		}
	}
	best, fewest := -1, 0.0
	columnVectors := ceilDiv(b.columns.size, b.vector)
	for vectors := min(columnVectors, t.Registers/5); vectors > 0; vectors-- {
		// One register is left for x's element, and one for the emitter.
		most := min((t.Registers-vectors-2)/vectors, 12)
		for i := range max(len(b.rows), 1) {
			rows := 1
			if len(b.rows) > 0 {
				rows = b.rows[i].size
			}
			for height := min(most, rows); height > 0; height-- {
				// On a tie the inner axis wins, whose rows lie closer together.
				if c := termCycles(rows, height, columnVectors, vectors) / float64(rows); best < 0 || c < fewest || c == fewest && i > best {
					best, fewest, b.height, b.panel = i, c, height, vectors*b.vector
				}
			}
		}
	}
	if len(b.rows) > 0 {
		inRegisters := b.rows[best]
		inRegisters.step = b.height
		b.rows = append(slices.Delete(b.rows, best, best+1), inRegisters)
	}
}

// termCycles estimates the cycles for one term of rows by columns vectors, in
// register tiles of height by width. A core starts two FMAs and two loads in a
// cycle, and an FMA takes four.
func termCycles(rows, height, columns, width int) (cycles float64) {
	cut := func(n, step int) [2][2]int { return [2][2]int{{n / step, step}, {min(n%step, 1), n % step}} }
	for _, r := range cut(rows, height) {
		for _, c := range cut(columns, width) {
			fmas, loads := float64(r[1]*c[1]), float64(r[1]+c[1])
			cycles += float64(r[0]*c[0]) * (max(fmas, loads, 8) + loads/8 + float64(c[1])/8) / 2
		}
	}
	return cycles
}

// chooseTiles decides what to pack, and the size of a slab and of a tile.
func (b *blocking) chooseTiles(g *graph, t loop.Target) {
	p, size := g.product, b.floats.Size()
	rows := 1
	for _, s := range b.rows {
		rows *= s.size
	}
	batch := g.domain.Points() / rows / b.columns.size

	// An operand whose terms lie far apart wastes the caches' sets and the prefetcher.
	spread := func(operand int) bool {
		stride := abs(p.summed[len(p.summed)-1].Strides[operand])
		return stride > 2*b.panel && stride*b.depth*size > t.L1
	}
	// Reading an operand for a tile costs about as much as multiplying it by so many rows or columns.
	xCost, yCost, slabDepth := 1, 1, 512
	switch {
	case p.y.strides[b.columns.axis] != 1 && b.vector > 1:
		b.packsY, yCost = true, 6
	case spread(1) && rows >= 4*b.height:
		b.packsY, yCost = true, 3
	}
	if spread(0) {
		xCost, slabDepth = 4, 128 // short slabs keep x's lines in the cache, as packing would
	}
	outer := p.summed[0].Size
	b.slabs = span{axis: len(g.domain), size: outer, step: outer}
	if b.depth > slabDepth*2 {
		b.slabs.step = evenly(outer, slabDepth*outer/b.depth)
		if len(p.summed) == 1 {
			b.slabs.step = ceilDiv(b.slabs.step, b.vector) * b.vector // whole squares for packing
		}
	}

	// Start from the largest tile that the cache holds, and halve it while threads
	// would be short of tiles, or a tile would hold up the garbage collector.
	const (
		mostRows              = 512
		fewTiles, enoughTiles = 2, 16
		tolerableLoss         = 0.06             // of one tile's time, for twice as many tiles
		leastWork, mostWork   = 1 << 12, 1 << 22 // in FMAs of whole vectors
	)
	panels := ceilDiv(b.columns.size, b.panel)
	height, width := evenly(rows, mostRows), evenly(panels, t.L2/4/(b.slabDepth()*b.panel*size))
	if b.slabs.steps() > 1 { // the unfinished sums need room too
		height = evenly(rows, min(height, t.L2/2/(width*b.panel*size)))
	}
	overhead := func(height, width int) float64 {
		return float64(yCost)/float64(height) + float64(xCost)/float64(width*b.panel)
	}
	for height > b.height || width > 1 {
		nextHeight, nextWidth := ceilDiv(height, 2), width
		if height <= b.height || width > 1 && overhead(height, ceilDiv(width, 2)) < overhead(nextHeight, width) {
			nextHeight, nextWidth = height, ceilDiv(width, 2)
		}
		tiles := batch * ceilDiv(rows, height) * ceilDiv(panels, width)
		work, loss := height*width*b.panel/b.vector*b.depth, overhead(nextHeight, nextWidth)-overhead(height, width)
		wanted := work > mostWork || tiles < fewTiles || tiles < enoughTiles && loss*float64(tiles) < tolerableLoss
		if !wanted || work < 2*leastWork {
			break
		}
		height, width = nextHeight, nextWidth
	}
	b.columns.step = width * b.panel
	budget := height
	if last := len(b.rows) - 1; last >= 0 {
		budget = ceilDiv(height*b.rows[last].steps(), b.rows[last].size)
	}
	portion(b.rows, budget)

	// Neighbouring tiles go to one thread, which should keep its share of the larger operand.
	b.tileOrder = slices.Concat(b.batch, []*span{b.columns}, b.rows)
	if rows > b.columns.size {
		b.tileOrder = slices.Concat(b.batch, b.rows, []*span{b.columns})
	}
}
