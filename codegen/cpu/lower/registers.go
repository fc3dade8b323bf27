package lower

import "slices"

// A register tile of h rows by w vectors takes h·w accumulators, w registers for B and
// one for A. For each K index it does h·w FMAs and h+w loads, so a full square is best,
// if the matmul's own sizes do not leave thin edges. Each width is tried, along each
// axis of rows, against a small model of a core.

const (
	maxPanelBytes      = 4 * lineBytes // a wider tile needs B faster than L2 gives it
	registersPerVector = 5             // of the width: B's own, and the accumulators of about four rows
	reservedRegisters  = 2             // one for A's element, and one for the emitter
	maxHeight          = 12            // enough accumulators to hide an FMA's latency at any width

	nearTie = 0.02 // estimates that are closer than this count as equal
)

// chooseRegisterTile shapes the register tile, and picks the axis of its rows.
func (b *blocking) chooseRegisterTile() {
	registers := b.target.Registers
	columnVectors := ceilDiv(b.columns.size, b.lanes)
	widest := min(columnVectors, registers/registersPerVector, maxPanelBytes/(b.lanes*b.sums.Size()))
	narrowest, mostRows := 1, maxHeight
	if b.takesDots {
		widest = min(columnVectors, dotVectors)
		narrowest, mostRows = widest, b.dotHeight()
	}

	bestAxis, bestCycles := -1, 0.0
	for width := widest; width >= narrowest; width-- {
		tallest := min((registers-width-reservedRegisters)/width, mostRows)
		for axis, rows := range b.rowSizes() {
			height := evenly(rows, tallest)
			cycles := cyclesPerK(rows, height, columnVectors, width) / float64(rows) * b.usefulPart(axis)
			faster := cycles < bestCycles*(1-nearTie)
			// On a near tie the inner axis wins, whose rows lie closer together.
			closer := cycles < bestCycles*(1+nearTie) && axis > bestAxis
			if bestAxis < 0 || faster || closer {
				bestAxis, bestCycles = axis, cycles
				b.height, b.panel = height, width*b.lanes
			}
		}
	}
	if len(b.rows) > 0 {
		b.group = b.rows[bestAxis]
		b.rows = append(slices.Delete(b.rows, bestAxis, bestAxis+1), b.group)
	}
}

// rowSizes returns the size of each axis of rows. Without any, there is one row.
func (b *blocking) rowSizes() []int {
	if len(b.rows) == 0 {
		return []int{1}
	}
	var sizes []int
	for _, s := range b.rows {
		sizes = append(sizes, s.size)
	}
	return sizes
}

// pieces are count pieces of one size.
type pieces struct{ count, size int }

// evenPieces cuts n into the fewest pieces of at most limit, whose sizes differ by at most one.
func evenPieces(n, limit int) [2]pieces {
	count := ceilDiv(n, limit)
	return [2]pieces{{n % count, n/count + 1}, {count - n%count, n / count}}
}

// The model of a core.
const (
	issueWidth = 2 // it starts so many FMAs, and so many loads, in a cycle

	// An FMA takes four cycles, so eight accumulators keep both units busy, but only if nothing else is late.
	latencyFMAs = 8.5

	// A load that is hidden still costs a little, and one of B twice that. This decides between shapes that are both bound by FMAs.
	hiddenLoadCost = 1.0 / 8
)

// cyclesPerK estimates the cycles for one K index of rows by vectors, in register tiles of height by width.
func cyclesPerK(rows, height, vectors, width int) (cycles float64) {
	full := pieces{vectors / width, width}
	edge := pieces{min(vectors%width, 1), vectors % width}
	for _, r := range evenPieces(rows, height) {
		for _, c := range []pieces{full, edge} {
			fmas, loads := float64(r.size*c.size), float64(r.size+c.size)
			issued := max(fmas, loads, latencyFMAs) + loads*hiddenLoadCost + float64(c.size)*hiddenLoadCost
			cycles += float64(r.count*c.count) * issued / issueWidth
		}
	}
	return cycles
}
