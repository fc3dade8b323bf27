package lower

import (
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestTileSizes(t *testing.T) {
	one, eight := oneThread(), loop.AVX2
	for _, c := range []struct {
		name          string
		k             *kernel.Kernel
		target        loop.Target
		rows, columns int
	}{
		{"a block of B fits L2", matmulOf("mk,kn", 64, 256, 4096), one, 64, 128},
		{"beside packed rows it may be larger", matmulOf("mk,kn", 1024, 1024, 1024), one, 540, 512},
		{"the unfinished sums fit L2", matmulOf("km,kn", 4800, 200, 48), one, 2400, 48},
		{"a long tile is halved if that is nearly free", matmulOf("mk,kn", 4096, 256, 64), one, 2052, 64},
		{"a huge one is halved in any case", matmulOf("mk,kn", 2048, 2048, 2048), one, 540, 256},

		{"each thread gets a tile", matmulOf("mk,kn", 100, 256, 100), eight, 54, 32},
		{"and several, if they cost little", matmulOf("mk,kn", 4096, 256, 64), eight, 66, 64},
		{"but not if each packs B again", matmulOf("mk,kn", 256, 256, 256), eight, 132, 64},
		{"a small B stays whole, and the rows are shared evenly", matmulOf("mk,kn", 64, 64, 64), eight, 11, 64},
	} {
		b := blockingOf(c.k, c.target)
		rows := b.group.step * b.group.perTile
		if rows != c.rows || b.columns.step != c.columns {
			t.Errorf("%s: a tile is %d by %d, want %d by %d", c.name, rows, b.columns.step, c.rows, c.columns)
		}
	}
}

func TestNeighbouringTilesShareTheLargerOperand(t *testing.T) {
	rowsAreOuter := func(m, n int) bool {
		b := blockingOf(matmulOf("mk,kn", m, 256, n), loop.AVX2)
		return slices.Index(b.tileOrder, b.group) < slices.Index(b.tileOrder, b.columns)
	}
	if !rowsAreOuter(4096, 256) {
		t.Error("neighbours do not share the rows of a tall A")
	}
	if rowsAreOuter(256, 4096) {
		t.Error("neighbours do not share the columns of a wide B")
	}
}

func TestRowsArePackedInGroups(t *testing.T) {
	if rows := blockingOf(matmulOf("mk,kn", 1024, 1024, 1024), oneThread()).group.step; rows > packedRows {
		t.Errorf("%d rows are packed at once", rows)
	}
}

func TestTilesFollowTheOrderOfTheResult(t *testing.T) {
	// The images do not lie edge to edge, and register tiles suit the batch better than a row of two.
	k := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		return b.Dot(ir.Formula{X: "npc", Y: "cf", Out: "npf"}, b.SliceAxis(xs[0], 1, 0, 2, 1), xs[1])
	}).on(f32(1920, 7, 256), f32(256, 64))
	b := blockingOf(k, loop.AVX2)
	if pixels := b.rows[0]; b.group.axis != 0 || slices.Index(b.tileOrder, b.group) > slices.Index(b.tileOrder, pixels) || pixels.parts() > 1 {
		t.Errorf("tiles do not take whole images, with register tiles along axis %d", b.group.axis)
	}
}
