package lower

import (
	"cmp"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
)

// A blocking is how a matmul is cut up for registers, caches and threads:
//
//	                          B   ┌─────┬─────┬─────┐
//	                      K block │panel│panel│     │  the panels of a block
//	                              ├─────┴─────┤     │  of columns
//	                              └───────────┴─────┘
//	   A   K block            C
//	      ┌───────┬────┐          ┌─────┬─────┬─────┐
//	      │height │    │          │ ███ │     │     │  █ a register tile
//	group ├───────┤    │          ├─────┼─────┤     │
//	      │       │    │          │     │     │     │
//	      └───────┴────┘          └─────┴─────┴─────┘
//	                              └── a tile ─┘
//
// The choices are made from the inside out, each given those before it: the register
// tile (registers.go), packing, the K blocks, and the tiles (tiling.go).
type blocking struct {
	mm     *matmul
	target loop.Target
	format

	sums          loop.Kind // of the accumulators, and of the words that are multiplied
	lanes         int       // in a vector of those
	height, panel int       // the most rows and columns of a register tile

	rowCount, batchCount int
	kPerTile             int // about how many K indices one tile sums: all, unless K is split in parts

	batch     []*span // the axes along which B changes, but for the columns
	columns   *span   // in blocks
	rows      []*span // the axes along which B stays the same
	group     *span   // the last of rows, if any, along which register tiles lie
	kBlocks   []*span // the loops from K block to K block, along the outer K axes
	tileOrder []*span // all of those, the one that changes slowest from tile to tile first

	innerK []kernel.SummedAxis // the other K axes, which each K block has whole

	packsA, packsB bool
	strip          int  // if A is neither packed by groups nor read in place, the most rows that are packed at a time
	takesDots      bool // whether vectors run along K, and B is not packed: see dots.go
}

// chooseBlocking plans g's matmul, whose K is split in about so many parts.
func chooseBlocking(g *graph, sums loop.Kind, t loop.Target, parts int) *blocking {
	b := &blocking{mm: g.matmul, target: t, sums: sums, lanes: t.Lanes(sums), kPerTile: ceilDiv(g.matmul.k(), parts)}
	b.format = formatOf(g.matmul.result.node, t)
	b.classifyAxes(g.domain)
	b.takesDots = b.shouldTakeDots()
	b.chooseRegisterTile()
	b.packsB = !b.takesDots && b.shouldPackB()
	b.packsA = !b.takesDots && b.shouldPackA()
	if !b.packsA && !b.aIsWords() {
		b.strip = b.chooseStrip()
	}
	b.chooseKBlocks(len(g.domain), parts)
	b.chooseTiles()
	return b
}

// classifyAxes sorts the axes of the result into columns, rows and batch.
func (b *blocking) classifyAxes(d kernel.Domain) {
	last := len(d) - 1
	b.columns = &span{axis: last, size: d[last].Size, perTile: 1}
	for axis := range last {
		s := &span{axis: axis, size: d[axis].Size, step: 1, perTile: 1}
		if !b.mm.b.value.axes.has(axis) {
			b.rows = append(b.rows, s)
		} else {
			b.batch = append(b.batch, s)
		}
	}
	b.rowCount = stepsOf(b.rows)
	b.batchCount = stepsOf(b.batch)
}

// rowAxis returns the axis along which register tiles lie. If there is only one row, any along which A stays the same will do.
func (b *blocking) rowAxis() int { return cmp.Or(b.group, b.columns).axis }

// copiesA reports whether the micro-kernel reads A from the scratch.
func (b *blocking) copiesA() bool { return b.packsA || b.strip > 0 }

// isLarge reports whether the matmul is long on every side.
func (b *blocking) isLarge() bool {
	return min(b.rowCount, b.columns.size, b.kPerTile/b.depth) >= b.target.Limits.LargeSide
}

// panelFitsL1 reports whether a usual K block of one panel of B can stay in L1.
func (b *blocking) panelFitsL1() bool {
	return b.target.Limits.KBlock*b.panel*b.sums.Size() <= b.target.L1
}

// cutK returns the K axis of which each K block has a stretch.
func (b *blocking) cutK() *span { return b.kBlocks[len(b.kBlocks)-1] }

// kBlockLength returns the K indices in a full K block.
func (b *blocking) kBlockLength() int { return min(b.cutK().step, b.cutK().size) * lengthOf(b.innerK) }

// kBlockWords returns the words in a full K block.
func (b *blocking) kBlockWords() int { return b.wordsIn(min(b.cutK().step, b.cutK().size)) }

// wordsIn returns the words in a K block with so many steps along the axis that is cut.
func (b *blocking) wordsIn(steps int) int {
	if len(b.innerK) == 0 {
		return ceilDiv(steps, b.depth)
	}
	last := len(b.innerK) - 1
	return steps * lengthOf(b.innerK[:last]) * ceilDiv(b.innerK[last].Size, b.depth)
}

// kBlocksPerTile returns the most K blocks that a tile sums.
func (b *blocking) kBlocksPerTile() int { return stepsPerTile(b.kBlocks) }

// matmuls returns how many separate matmuls there are: one for each part of K in each batch.
func (b *blocking) matmuls() int { return b.batchCount * partsOf(b.kBlocks) }

func (b *blocking) bytesOfB() int {
	return b.matmuls() * b.columns.size * b.kPerTile * b.mm.b.elem.Size()
}

// registerTileBytes returns the size of a full register tile.
func (b *blocking) registerTileBytes() int { return b.height * b.panel * b.sums.Size() }

// registerTiles returns the most that a tile has.
func (b *blocking) registerTiles() int {
	tiles := b.columns.step / b.panel * stepsPerTile(b.rows)
	if b.group != nil {
		tiles *= ceilDiv(b.group.step, b.height)
	}
	return tiles
}

// Packing costs a pass over the operand, so it pays only if the copy is read often enough.
const (
	minRowTilesToPack   = 4  // register tiles down the rows, each of which reads all of B's block
	minRowTilesToAlignB = 8  // the same, where the copy only saves masked and unaligned loads
	minColumnsToPackA   = 96 // each panel of them reads all of A's group
	minPanelsToPackA    = 4  // which is enough too

	// A stride of more cache lines than this uses few of L1's sets, and outruns the hardware prefetcher.
	maxDenseStrideLines = 4
)

// isSpread reports whether an operand's K indices lie too far apart to stay in L1.
func (b *blocking) isSpread(operand int) bool {
	stride := abs(b.mm.kStride(operand)) * b.mm.operand(operand).elem.Size()
	return stride > maxDenseStrideLines*lineBytes && stride*b.kPerTile > b.target.L1
}

func (b *blocking) shouldPackB() bool {
	switch {
	case b.lanes > 1 && b.mm.b.strides[b.columns.axis] != 1:
		return true // the micro-kernel needs the columns side by side
	case b.depth > 1:
		return true // and their K indices interleaved
	case b.mm.b.hasPrologue():
		return b.rowCount > b.height // each register tile would run it again
	case b.isSpread(operandB) && b.rowCount >= minRowTilesToPack*b.height:
		return true
	}
	ragged := b.columns.size%b.lanes != 0
	return ragged && b.rowCount >= minRowTilesToAlignB*b.height
}

func (b *blocking) shouldPackA() bool {
	switch {
	case b.group == nil || b.lanes == 1 || b.group.size < minRowTilesToPack*b.height:
		return false
	case b.mm.kStride(operandA) == 1:
		// The rows can be read as they are. The copy serves to turn the loops
		// around, so that a panel of B stays in L1 and the rows stream past it.
		return b.isLarge() && b.panelFitsL1()
	case !b.aIsWords():
		return false // strips pack whole vectors of rows, and were as fast or up to a quarter faster
	}
	transposed := b.mm.a.strides[b.group.axis] == 1
	return transposed && b.isSpread(operandA) && b.columns.size >= min(minColumnsToPackA, minPanelsToPackA*b.panel)
}

// chooseStrip returns how many rows of A to pack just before they are used: a register tile's or, if
// vectors must run along the rows, enough register tiles to fill some.
func (b *blocking) chooseStrip() int {
	if b.mm.kStride(operandA) == 1 {
		return b.height
	}
	return b.height * max(b.lanes/2, 1)
}

// streamedKFactor lengthens the K blocks of a matmul whose B streams from L2.
const streamedKFactor = 4

// unpackedKDivisor shortens the K blocks of a matmul that reads B from memory. With 2 to 16 rows
// and AVX2, blocks of 16 took about a quarter less time than blocks of 256, and less than 8 or 32.
const unpackedKDivisor = 16

// readsBFromMemory reports whether the micro-kernel reads a large B where it is, row by distant row.
func (b *blocking) readsBFromMemory() bool {
	large := b.columns.size*b.mm.k()*b.mm.b.elem.Size() > b.target.L2
	return large && !b.packsB && len(b.mm.kAxes) == 1 && b.mm.b.strides[b.columns.axis] == 1 && b.isSpread(operandB)
}

// idealKBlock returns the length of K block at which what a register tile reads again stays in L1.
func (b *blocking) idealKBlock() int {
	usual := b.target.Limits.KBlock * b.depth
	switch {
	case b.packsA:
		return usual
	case b.takesDots:
		return usual * dotKFactor
	case b.readsBFromMemory():
		// A short block makes the tiles wide, so each of B's rows is read in long runs.
		return max(usual/unpackedKDivisor, 2)
	case abs(b.mm.kStride(operandA))*b.mm.a.elem.Size() >= lineBytes:
		return usual / 2 // each K index of A takes a cache line to itself
	case b.isLarge() && !b.panelFitsL1():
		// L1 holds only a few rows of A here, while B streams in from L2. A K block
		// can therefore be longer, which saves reloading the accumulators.
		return usual * streamedKFactor
	}
	return usual
}

// chooseKBlocks cuts K, whose axes are numbered from firstAxis, in blocks, and shares them among the parts.
func (b *blocking) chooseKBlocks(firstAxis, parts int) {
	ideal := b.idealKBlock()
	longest := ideal * 3 / 2 // a block that is a little too long beats two short ones

	// The blocks take one step at a time along the outer axes, and cut the first one whose steps fit.
	b.innerK = b.mm.kAxes
	for len(b.kBlocks) == 0 || lengthOf(b.innerK) > longest {
		b.kBlocks = append(b.kBlocks, &span{axis: firstAxis + len(b.kBlocks), size: b.innerK[0].Size, step: 1})
		b.innerK = b.innerK[1:]
	}
	cut, stepLength := b.cutK(), lengthOf(b.innerK)
	cut.step = min(cut.size, ceilDiv(b.kPerTile, stepLength))
	if b.readsBFromMemory() {
		cut.step = min(cut.step, ideal) // there are so many that a short last one costs little
	} else if cut.step*stepLength > longest {
		// Equal blocks, which may be an eighth too long if that saves one.
		cut.step = evenly(cut.step, ideal*9/8/stepLength)
		if len(b.innerK) == 0 {
			cut.step = roundUp(cut.step, b.lanes*b.depth) // packing transposes whole squares
		}
	}
	if len(b.innerK) == 0 {
		cut.step = roundUp(cut.step, b.depth)
	}
	portion(b.kBlocks, ceilDiv(stepsOf(b.kBlocks), parts))
	b.kPerTile = ceilDiv(b.mm.k(), partsOf(b.kBlocks))
}
