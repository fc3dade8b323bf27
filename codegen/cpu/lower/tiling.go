package lower

import "slices"

// A large tile of a matmul uses each operand that it fetches more often. Small tiles
// share better among threads, and end sooner, which matters because a tile can be
// neither cancelled nor preempted. So the choice starts from the largest tile that the
// caches hold, and halves it for as long as there is a reason to.

// A tileSize is the rows, and the panels of columns, that one thread takes at a time.
type tileSize struct{ rows, panels int }

// The work of a tile, in FMAs of whole vectors, of which a core does some five million in a millisecond.
const (
	minTileFMAs  = 1 << 12 // less is not worth handing to a thread
	longTileFMAs = 1 << 22 // more is halved if that is nearly free
	maxTileFMAs  = 1 << 25 // more is halved at any cost, as it would hold up the garbage collector
)

const (
	tilesPerThread = 8     // with so many, the last tile leaves the other threads idle only briefly
	tolerableLoss  = 0.06  // of one tile's time, for twice as many tiles
	slightLoss     = 0.015 // of all the time, for shorter ones
)

// bandRows is how many rows of a tall matmul pass all blocks of a packed B before the next
// ones start. With AVX2, bands of 24 to 192 rows were about as fast as one another, and
// up to a fifth faster than taking all rows through one block at a time.
const bandRows = 96

// tallRows is the number of rows from which they, and their results, no longer stay in L2
// from one block of B to the next.
const tallRows = 512

// packedRows is about the most rows of A that are packed at once. A usual K block of them fits L2 with room to spare.
const packedRows = 96

func (b *blocking) chooseTiles() {
	size := b.largestTile()
	if b.needsBands() {
		size.rows = evenly(size.rows, bandRows)
	}
	for size.rows > b.height || size.panels > 1 {
		half := b.halve(size)
		if !b.prefersHalf(size, half) {
			break
		}
		size = half
	}
	b.columns.step = size.panels * b.panel
	b.shareRows(size.rows)
	b.tileOrder = b.chooseTileOrder()
}

// needsBands reports whether many rows of one A meet several blocks of B, as when the hoist pass has packed B.
func (b *blocking) needsBands() bool {
	movesA := func(s *span) bool { return b.mm.a.strides[s.axis] != 0 }
	return b.rowCount >= tallRows && b.batchCount > 1 && !slices.ContainsFunc(b.batch, movesA)
}

// largestTile keeps B's block in L2 or, if A's packed rows have that, in L3.
func (b *blocking) largestTile() tileSize {
	if b.takesDots {
		return tileSize{b.rowCount, 1} // nothing is packed that a wider tile could share
	}
	blockBytes := b.target.L2 / 4
	if b.packsA {
		blockBytes = 2 * b.target.L2
	}
	panelRowBytes := b.panel * b.sums.Size()
	panels := evenly(ceilDiv(b.columns.size, b.panel), blockBytes/(b.kBlockWords()*panelRowBytes))
	if b.kBlocksPerTile() == 1 {
		return tileSize{b.rowCount, panels}
	}
	// The unfinished sums need room too. They are read only once in a K block, so they get more.
	unfinishedBytes := 4 * blockBytes
	return tileSize{evenly(b.rowCount, unfinishedBytes/(panels*panelRowBytes)), panels}
}

// halve cuts a tile's rows or its panels, whichever adds less overhead.
func (b *blocking) halve(size tileSize) tileSize {
	shorter := tileSize{ceilDiv(size.rows, 2), size.panels}
	narrower := tileSize{size.rows, ceilDiv(size.panels, 2)}
	if size.rows <= b.height || size.panels > 1 && b.overhead(narrower) < b.overhead(shorter) {
		return narrower
	}
	return shorter
}

// prefersHalf reports whether tiles of the size half are better than those of the given size.
func (b *blocking) prefersHalf(size, half tileSize) bool {
	threads := b.target.Threads
	tiles := b.matmuls() * ceilDiv(b.rowCount, size.rows) * ceilDiv(ceilDiv(b.columns.size, b.panel), size.panels)
	fmas := size.rows * size.panels * b.panel / b.lanes * b.kPerTile / b.depth
	loss := b.overhead(half) - b.overhead(size)
	switch {
	case fmas < 2*minTileFMAs:
		return false
	case tiles < threads, fmas > maxTileFMAs:
		return true
	case fmas > longTileFMAs && loss < slightLoss:
		return true
	}
	// The loss is paid in every tile, and the wait for the last tile by all threads but one.
	return threads > 1 && tiles < tilesPerThread*threads && loss*float64(tiles) < tolerableLoss*float64(threads-1)
}

// Rough costs of bringing an element of an operand to a tile, each as the number of times
// that it could be multiplied instead.
const (
	fetchCost = 4.0
	packACost = 8.0 // also that of fetching an A that is spread
	packBCost = 12.0
)

// overhead estimates the time that a tile takes to fetch its operands, as a part of the time that it multiplies.
func (b *blocking) overhead(size tileSize) float64 {
	aCost, bCost := fetchCost, fetchCost
	if b.packsB {
		bCost = packBCost
	} else if b.bytesOfB() <= b.target.L2/2 {
		bCost = 0 // each thread keeps all of it, and the rows that it wrote last
	}
	if b.packsA || b.isSpread(operandA) {
		aCost = packACost
	}
	return bCost/float64(size.rows) + aCost/float64(size.panels*b.panel)
}

// shareRows gives each tile about so many rows, in groups.
func (b *blocking) shareRows(rows int) {
	if b.group == nil {
		return
	}
	// A tile takes the axes inside the group's whole before it takes more of that.
	inOrder := b.rowsInOrder()
	alongGroup := ceilDiv(rows, stepsOf(inOrder[slices.Index(inOrder, b.group)+1:]))
	if b.packsA {
		alongGroup = max(alongGroup, min(rows, packedRows/2)) // packing wants long runs
	}
	rowTiles := ceilDiv(min(alongGroup, b.group.size), b.height)
	if b.packsA {
		rowTiles = evenly(rowTiles, packedRows/b.height)
	}
	// Small groups are made equal, so that threads get equal work. Large ones are whole register tiles.
	const smallGroup = 4 // register tiles
	b.group.step = evenly(b.group.size, rowTiles*b.height)
	if b.group.step > smallGroup*b.height {
		b.group.step = min(rowTiles*b.height, b.group.size)
	}
	portion(inOrder, ceilDiv(rows*b.group.steps(), b.group.size))
}

// rowsInOrder returns the rows as the result has them in memory. Tiles that follow that order
// give each thread the part of a tensor that it has in the kernels before and after.
func (b *blocking) rowsInOrder() []*span {
	return slices.SortedFunc(slices.Values(b.rows), func(x, y *span) int { return x.axis - y.axis })
}

// chooseTileOrder numbers the tiles. Neighbours go to one thread, which should keep its share of the larger operand.
func (b *blocking) chooseTileOrder() []*span {
	rows := b.rowsInOrder()
	columns := []*span{b.columns}
	switch {
	case b.needsBands():
		return slices.Concat(b.kBlocks, rows, b.batch, columns)
	case b.rowCount > b.columns.size:
		return slices.Concat(b.kBlocks, b.batch, rows, columns)
	}
	return slices.Concat(b.kBlocks, b.batch, columns, rows)
}
