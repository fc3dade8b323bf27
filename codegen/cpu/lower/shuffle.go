package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
)

// transpose turns a square of vectors about its diagonal: first each small
// square within a quad, and then the square of quads.
func transpose(b *loop.Builder, square []loop.Reg) []loop.Reg {
	side := loop.Quad / square[0].Kind.Size()
	columns := make([][]loop.Reg, side)
	for rows := range slices.Chunk(square, side) {
		for i, v := range zipLanes(b, rows) {
			columns[i] = append(columns[i], v)
		}
	}
	transposed := make([]loop.Reg, len(square))
	for i, column := range columns {
		for quad, v := range unzipQuads(b, column) {
			transposed[quad*side+i] = v
		}
	}
	return transposed
}

// Each round of a perfect shuffle, or of its inverse, trades one bit between
// the number of a vector and the number of a part of it.

func zipLanes(b *loop.Builder, vectors []loop.Reg) []loop.Reg {
	half := len(vectors) / 2
	for round := 1; round < len(vectors); round *= 2 {
		next := make([]loop.Reg, len(vectors))
		for i := range half {
			next[2*i] = b.Do(loop.ZipLo, vectors[i], vectors[half+i])
			next[2*i+1] = b.Do(loop.ZipHi, vectors[i], vectors[half+i])
		}
		vectors = next
	}
	return vectors
}

func unzipQuads(b *loop.Builder, vectors []loop.Reg) []loop.Reg {
	half := len(vectors) / 2
	for round := 1; round < len(vectors); round *= 2 {
		next := make([]loop.Reg, len(vectors))
		for i := range half {
			next[i] = b.Do(loop.EvenQuads, vectors[2*i], vectors[2*i+1])
			next[half+i] = b.Do(loop.OddQuads, vectors[2*i], vectors[2*i+1])
		}
		vectors = next
	}
	return vectors
}
