package lower

import (
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// normalized returns f(x) over its sum along the second axis.
func normalized(f ir.Op) body {
	return func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		y := b.Op(f, xs[0])
		return b.Div(y, b.Unreduce(b.Sum(y, 1), y.Shape, 1))
	}
}

func TestFewLongRowsAreSplitInParts(t *testing.T) {
	for _, c := range []struct {
		name          string
		k             *kernel.Kernel
		stages, tiles int // the tiles are at least so many, in the first stage
	}{
		{"a short row", sum(0).on(f32(1009)), 1, 1},
		{"a row of prime length", sum(0).on(f32(100_003)), 2, minShares},
		{"rows enough for the threads", sum(1).on(f32(64, 100_003)), 1, 64},
		{"a sum that goes back to each element", normalized(ir.Exp).on(f32(2, 100_003)), 3, minShares},
	} {
		if stages := stagesOf(c.k); len(stages) != c.stages || stages[0].Tiles < c.tiles {
			t.Errorf("%s: %d stages and %d tiles, want %d and at least %d", c.name, len(stages), stages[0].Tiles, c.stages, c.tiles)
		}
	}
}

func TestTheLastPassOfASplitRowIsCutLikeAMap(t *testing.T) {
	const rows = 2
	stages := stagesOf(normalized(ir.Exp).on(f32(rows, 100_003)))
	if tiles := stages[len(stages)-1].Tiles; tiles <= rows*sharedParts {
		t.Errorf("it has only %d tiles", tiles)
	}
}

func TestManyRowsGetFewParts(t *testing.T) {
	impatient := loop.AVX2
	impatient.Limits.MaxTileCycles = 10
	m := newMapReducer(fusedGraph(sum(1).on(f32(maxPartials, 4096))), impatient)
	if parts := m.partsWanted(); parts != minShares {
		t.Errorf("each row has %d parts", parts)
	}
}

func TestShortRowsShareATile(t *testing.T) {
	if tiles := stagesOf(sum(1).on(f32(1000, 64)))[0].Tiles; tiles < 2 || tiles > 20 {
		t.Errorf("1000 short rows make %d tiles", tiles)
	}
}

func TestOnlyLongSumsOfFloatsAreCompensated(t *testing.T) {
	for name, c := range map[string]struct {
		k    *kernel.Kernel
		want bool
	}{
		"a long sum":        {sum(0).on(f32(10_007)), true},
		"a running sum":     {op(ir.CumSum, ir.Attrs{}).on(f32(10_007)), true},
		"a sum of a chunk":  {sum(0).on(f32(1024)), false},
		"a sum of integers": {sum(0).on(i32(10_007)), false},
	} {
		body := only(t, c.k)
		if got := count(body, loop.Sub) > 0; got != c.want {
			t.Errorf("%s: compensated is %v", name, got)
		}
		if count(innermost(body), loop.Sub) > 0 {
			t.Errorf("%s: the innermost loop compensates", name)
		}
	}
}

func TestVectorAxis(t *testing.T) {
	for name, c := range map[string]struct {
		k    *kernel.Kernel
		want int
	}{
		"along long rows":           {sum(1).on(f32(64, 64)), 1},
		"across columns":            {sum(0).on(f32(64, 64)), 1},
		"across very short rows":    {denominator(f32(4096, 2)), 0},
		"where no row is folded":    {sum(1).on(f32(4096, 2)), 0},
		"the inner one on a tie":    {traceOfSquare.on(f32(64, 64)), 1},
		"across running sums":       {op(ir.CumSum, ir.Attrs{}).on(f32(64, 64)), 1},
		"no vectors hold an i64":    {sum(1).on(ir.Type{DType: ir.I64, Shape: []int{64, 64}}), noAxis},
		"never along a running sum": {op(ir.CumSum, ir.Attrs{}).on(f32(64)), noAxis},
	} {
		var g *graph
		if c.k.Solitary != nil {
			g = cumSumGraph(c.k)
		} else {
			g = fusedGraph(c.k)
		}
		if got := g.vectorize(loop.AVX2).axis; got != c.want {
			t.Errorf("%s: the axis is %d, want %d", name, got, c.want)
		}
	}
}

// traceOfSquare reads its operand along both axes.
var traceOfSquare body = func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
	return b.Sum(b.Mul(xs[0], b.Transpose(xs[0], 1, 0)), 0, 1)
}

// denominator is the denominator of a softmax along the second axis.
func denominator(t ir.Type) *kernel.Kernel {
	return body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Sum(b.Op(ir.Exp, xs[0]), 1) }).on(t)
}

func TestOnlyShortBodiesAreUnrolled(t *testing.T) {
	for f, want := range map[ir.Op]int{ir.Neg: 4, ir.Sin: 1} {
		body := only(t, op(f, ir.Attrs{}).on(f32(4096)))
		if got := count(innermost(body), loop.Store); got != want {
			t.Errorf("an iteration of %s stores %d vectors, want %d", f, got, want)
		}
	}
}

func TestAccumulatorsLeaveRegistersForTheBody(t *testing.T) {
	threeReductions := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		spread := b.Sub(b.Reduce(ir.Amax, xs[0], 0), b.Reduce(ir.Amin, xs[0], 0))
		return b.Add(spread, b.Sum(xs[0], 0))
	})
	g := fusedGraph(threeReductions.on(f32(1024)))
	if few, many := chooseUnroll(g, loop.AVX2), chooseUnroll(g, loop.AVX512); few != 2 || many != 4 {
		t.Errorf("it is unrolled %d times with 16 registers, and %d with 32", few, many)
	}
}

// Package machine hoists only what depends on registers that are written once.
func TestLaterPassesReadACopyOfTheAccumulator(t *testing.T) {
	writes := map[loop.Reg]int{}
	for _, in := range flat(only(t, normalized(ir.Neg).on(f32(2, 16, 64)))) {
		writes[in.Dst]++
		if in.Op == loop.Div && writes[in.Args[1]] != 1 {
			t.Fatalf("the divisor is written %d times", writes[in.Args[1]])
		}
	}
}

func TestThreePassesShareOneStash(t *testing.T) {
	twice := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		e := b.Op(ir.Exp, xs[0])
		lessTotal := func(x *ir.Value) *ir.Value { return b.Sub(e, b.Unreduce(b.Sum(x, 1), e.Shape, 1)) }
		return lessTotal(lessTotal(e))
	})
	const row = 512
	if bytes := stagesOf(twice.on(f32(64, row)))[0].Scratch; bytes != row*ir.F32.Size() {
		t.Errorf("the scratch has %d bytes", bytes)
	}
}

func TestOnlyCostlyValuesOfShortRowsAreStashed(t *testing.T) {
	for name, c := range map[string]struct {
		k    *kernel.Kernel
		want bool
	}{
		"an exponential": {normalized(ir.Exp).on(f32(64, 512)), true},
		"a negation":     {normalized(ir.Neg).on(f32(64, 512)), false},
		"a long row":     {normalized(ir.Exp).on(f32(64, 32_768)), false},
	} {
		if got := touches(only(t, c.k), loop.Load, loop.Scratch) > 0; got != c.want {
			t.Errorf("%s: stashed is %v", name, got)
		}
	}
}

func TestMultiplicationWithOneUserBecomesAnFMA(t *testing.T) {
	for name, c := range map[string]struct {
		f    body
		want bool
	}{
		"x·y + x": {func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Add(b.Mul(xs[0], xs[1]), xs[0]) }, true},
		"Σ x·y":   {func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Sum(b.Mul(xs[0], xs[1]), 0) }, true},
		"x + y·y of a broadcast y": {func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			y := b.Broadcast(b.Reshape(b.SliceAxis(xs[1], 0, 0, 1, 1)), xs[0].Shape, nil)
			return b.Add(xs[0], b.Mul(y, y))
		}, false},
		"two users": {func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			xy := b.Mul(xs[0], xs[1])
			return b.Div(b.Add(xy, xs[0]), xy)
		}, false},
	} {
		if got := count(only(t, c.f.on(f32(64), f32(64))), loop.FMA) > 0; got != c.want {
			t.Errorf("%s: fused is %v", name, got)
		}
	}
}

func TestWhatARowSharesIsLoadedOnce(t *testing.T) {
	scaleRows := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		return b.Mul(xs[0], b.Unreduce(xs[1], xs[0].Shape, 1))
	})
	sumScaledRows := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Sum(scaleRows(b, xs), 1) })
	for name, f := range map[string]body{"map": scaleRows, "sum": sumScaledRows} {
		body := only(t, f.on(f32(4, 256), f32(4)))
		if count(body, loop.Broadcast) != 1 || count(innermost(body), loop.Broadcast) != 0 {
			t.Errorf("%s: a row's factor is not loaded once, before the loop along the row", name)
		}
	}
}
