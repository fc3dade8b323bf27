package lower

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// matmulOf returns a matmul whose operands have layouts such as "mk,kn", with unary ops as its epilogue.
func matmulOf(layouts string, m, k, n int, epilogue ...ir.Op) *kernel.Kernel {
	a, b, _ := strings.Cut(layouts, ",")
	size := map[byte]int{'m': m, 'k': k, 'n': n}
	return body(func(builder *rewrite.Builder, xs []*ir.Value) *ir.Value {
		c := builder.Dot(ir.Formula{X: a, Y: b, Out: "mn"}, xs[0], xs[1])
		for _, op := range epilogue {
			c = builder.Op(op, c)
		}
		return c
	}).on(f32(size[a[0]], size[a[1]]), f32(size[b[0]], size[b[1]]))
}

func blockingOf(k *kernel.Kernel, t loop.Target) *blocking {
	return chooseBlocking(fusedGraph(k), loop.F32, t, 1)
}

func writerOf(k *kernel.Kernel) *matmulWriter { return newMatmulWriter(fusedGraph(k), loop.AVX2, 1) }

// dotOf returns a matmul with more axes than two.
func dotOf(x, y, out string, a, b ir.Type) *kernel.Kernel {
	return op(ir.Dot, ir.Attrs{Formula: ir.Formula{X: x, Y: y, Out: out}}).on(a, b)
}

func TestRegisterTile(t *testing.T) {
	for _, c := range []struct {
		target              loop.Target
		m, n, height, panel int
	}{
		{loop.AVX2, 600, 64, 6, 16},
		{loop.AVX512, 600, 960, 6, 64},
		{loop.NEON, 600, 960, 4, 24},
		{loop.AVX2, 600, 8, 12, 8}, // few columns make it tall
		{loop.AVX2, 2, 960, 2, 24}, // few rows make it wide
	} {
		if b := blockingOf(matmulOf("mk,kn", c.m, 64, c.n), c.target); b.height != c.height || b.panel != c.panel {
			t.Errorf("%s, %d by %d: the tile is %d by %d, want %d by %d", c.target.Name, c.m, c.n, b.height, b.panel, c.height, c.panel)
		}
	}
}

func TestRegisterTilesLieAlongTheInnerOfEqualAxes(t *testing.T) {
	b := blockingOf(dotOf("amk", "kn", "man", f32(12, 12, 64), f32(64, 16)), loop.AVX2)
	if b.group.axis != 1 {
		t.Errorf("they lie along axis %d", b.group.axis)
	}
}

func TestNoRegisterTileIsMuchShorterThanTheOthers(t *testing.T) {
	var heights []int
	writerOf(matmulOf("mk,kn", 600, 64, 64)).eachRowTile(13, func(rows int) { heights = append(heights, rows) })
	if !slices.Equal(heights, []int{5, 4}) {
		t.Errorf("13 rows have tiles of the heights %v", heights)
	}
}

func TestPacking(t *testing.T) {
	for name, c := range map[string]struct {
		k    *kernel.Kernel
		a, b bool
	}{
		"small":                       {k: matmulOf("mk,kn", 64, 64, 64)},
		"B transposed":                {k: matmulOf("mk,nk", 64, 64, 64), b: true},
		"B transposed, but few rows":  {k: matmulOf("mk,nk", 16, 576, 64)},
		"B spread":                    {k: matmulOf("mk,kn", 64, 256, 512), b: true},
		"B spread, but read once":     {k: matmulOf("mk,kn", 4, 256, 512)},
		"B ragged":                    {k: matmulOf("mk,kn", 128, 64, 30), b: true},
		"B ragged, but few rows":      {k: matmulOf("mk,kn", 24, 64, 30)},
		"A transposed, but dense":     {k: matmulOf("km,kn", 48, 256, 128), b: true},
		"A transposed, but few rows":  {k: dotOf("kbm", "bkn", "bmn", f32(256, 32, 8), f32(32, 256, 128))},
		"large":                       {k: matmulOf("mk,kn", 1024, 1024, 1024), a: true, b: true},
		"A transposed":                {k: matmulOf("km,kn", 512, 256, 128), a: true, b: true},
		"A transposed, but read once": {k: matmulOf("km,kn", 512, 256, 16)},
	} {
		if got := blockingOf(c.k, loop.AVX2); got.packsA != c.a || got.packsB != c.b {
			t.Errorf("%s: packs A %v and B %v, want %v and %v", name, got.packsA, got.packsB, c.a, c.b)
		}
	}
}

func TestPackedOperandsSpreadOverTheSetsOfTheCache(t *testing.T) {
	m := writerOf(matmulOf("km,kn", 512, 240, 128))
	rowLines := m.rowPitch() * ir.F32.Size() / lineBytes
	if m.panelPitch()%2 == 0 || rowLines%2 == 0 {
		t.Errorf("a panel has room for %d K indices, and a row for %d lines", m.panelPitch(), rowLines)
	}
}

func TestPackedBIsReadInWholeVectors(t *testing.T) {
	for _, in := range flat(only(t, matmulOf("mk,kn", 128, 64, 30))) {
		if in.Op == loop.Load && in.Addr.Operand == loop.Scratch && in.Lanes != loop.AVX2.Lanes(loop.F32) {
			t.Fatalf("a load has %d lanes", in.Lanes)
		}
	}
}

func TestTransposedBIsPackedByShuffles(t *testing.T) {
	body := only(t, matmulOf("mk,nk", 64, 64, 64))
	if count(body, loop.ZipLo) == 0 || count(body, loop.Gather) > 0 {
		t.Error("B is gathered")
	}
}

func TestKBlocks(t *testing.T) {
	for name, c := range map[string]struct {
		k      *kernel.Kernel
		target loop.Target
		want   int
	}{
		"a little too long for one": {matmulOf("mk,kn", 64, 380, 64), loop.AVX2, 380},
		"equal, and whole vectors":  {matmulOf("mk,kn", 64, 601, 64), loop.AVX2, 208},
		"A has a line for each K":   {matmulOf("km,kn", 64, 1024, 64), loop.AVX2, 128},
		"unless A is packed":        {matmulOf("km,kn", 512, 1024, 128), loop.AVX2, 256},
		"dot products":              {matmulOf("mk,nk", 8, 1536, 64), loop.AVX2, 512},
		"B is read from memory":     {matmulOf("mk,kn", 4, 1024, 1024), loop.AVX2, 16},
		"B streams from L2":         {matmulOf("mk,kn", 1024, 2048, 1024), loop.AVX512, 1024},
	} {
		if got := blockingOf(c.k, c.target).kBlockLength(); got != c.want {
			t.Errorf("%s: a K block has %d indices, want %d", name, got, c.want)
		}
	}
}

func TestLongKOfASmallResultIsSplitInParts(t *testing.T) {
	if stages := stagesOf(matmulOf("mk,kn", 4, 100_003, 8)); len(stages) != 2 || stages[0].Tiles < 50 {
		t.Errorf("a prime K has %d stages, the first of %d tiles", len(stages), stages[0].Tiles)
	}
	only(t, matmulOf("mk,kn", 4, 2003, 8))
	only(t, matmulOf("mk,kn", 1024, 10_003, 1024))
}

func TestVeryLongKIsSplitIfThePartsTakeLittleRoom(t *testing.T) {
	for _, c := range []struct{ m, k, n, parts int }{
		{256, 49_152, 576, 6}, // the gradient through a language model's head
		{1024, 100_003, 1024, 12},
		{4096, 100_003, 4096, 3},
		{16_384, 100_003, 16_384, 1},
	} {
		if got := matmulParts(c.k, c.m*c.n, loop.AVX2); got != c.parts {
			t.Errorf("%+v has %d parts", c, got)
		}
	}
}

func TestThreadsGetTilesOfAMatmulUnlessItIsTiny(t *testing.T) {
	if tiles := stagesOf(matmulOf("mk,kn", 128, 128, 128))[0].Tiles; tiles < loop.AVX2.Threads {
		t.Errorf("there are %d tiles", tiles)
	}
	if tiles := stagesOf(matmulOf("mk,kn", 16, 16, 32))[0].Tiles; tiles != 1 {
		t.Errorf("a tiny matmul has %d tiles", tiles)
	}
}

func TestTallMatmulMeetsAPackedBInBands(t *testing.T) {
	b := blockingOf(dotOf("mk", "bkn", "mbn", f32(4096, 64), f32(8, 64, 64)), oneThread())
	if rows := b.group.step * b.group.perTile; rows > 2*bandRows { // a tile takes whole groups
		t.Errorf("a tile has %d rows", rows)
	}
	if slices.Index(b.tileOrder, b.group) > slices.Index(b.tileOrder, b.batch[0]) {
		t.Error("all rows pass one block of B before the next block starts")
	}
}

func TestKLoopIsUnrolled(t *testing.T) {
	if got := count(innermost(only(t, matmulOf("mk,kn", 6, 64, 16))), loop.FMA); got != fmasPerIteration {
		t.Errorf("an iteration has %d FMAs", got)
	}
	if got := count(innermost(only(t, matmulOf("mk,kn", 2, 64, 8))), loop.FMA); got != 2*maxKUnroll {
		t.Errorf("an iteration of a small tile has %d FMAs", got)
	}
}

func TestSubnormalsAreFlushedOnlyInTheKLoop(t *testing.T) {
	flushing := false
	for _, in := range flat(only(t, matmulOf("mk,kn", 13, 600, 21, ir.Sqrt))) {
		switch in.Op {
		case loop.Flush:
			flushing = in.Imm == 1
		case loop.FMA, loop.Add, loop.Sqrt, loop.Store:
			if flushing != (in.Op == loop.FMA) {
				t.Fatalf("at a %v, flushing is %v", in.Op, flushing)
			}
		}
	}
}

func TestOnlyACheapEpilogueIsInlined(t *testing.T) {
	// The matmul is one register tile, of 6 rows by 2 vectors.
	for f, copies := range map[ir.Op]int{ir.Neg: 6 * 2, ir.Tanh: 2} {
		body := only(t, matmulOf("mk,kn", 6, 64, 16, f))
		if got := count(body, loop.Store) - touches(body, loop.Store, loop.Scratch); got != copies {
			t.Errorf("%s is written %d times, want %d", f, got, copies)
		}
	}
}
