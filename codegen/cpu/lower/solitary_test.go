package lower

import (
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// scatter adds so many updates to a small table.
func scatter(updates int) *kernel.Kernel {
	return op(ir.ScatterAdd, ir.Attrs{}).on(f32(100), i32(updates), f32(updates))
}

func TestLongOrderedOpsRunInWaves(t *testing.T) {
	for name, of := range map[string]func(length int) *kernel.Kernel{
		"scatter":     scatter,
		"running sum": func(length int) *kernel.Kernel { return op(ir.CumSum, ir.Attrs{}).on(f32(length)) },
	} {
		for length, want := range map[int]bool{1009: false, prime: true} {
			stages := stagesOf(of(length))
			if s := stages[len(stages)-1]; s.Waves > 1 != want || s.Tiles != 1 {
				t.Errorf("a %s of %d has %d waves of %d tiles", name, length, s.Waves, s.Tiles)
			}
		}
	}
}

func TestScatterInPlaceCopiesNothing(t *testing.T) {
	inPlace, copied := Kernel(scatter(10), loop.AVX2, true), Kernel(scatter(10), loop.AVX2, false)
	if len(inPlace) != len(copied)-1 {
		t.Errorf("there are %d stages in place, and %d otherwise", len(inPlace), len(copied))
	}
}

func TestLargePadFillsOnlyItsBorders(t *testing.T) {
	for _, c := range []struct{ side, step, fills int }{{side: 8, step: 1, fills: 1}, {side: 100, step: 1, fills: 3}, {side: 100, step: 2, fills: 1}} {
		a := ir.Attrs{Low: []int{1, 1}, High: []int{0, 2}, Step: []int{1, c.step}}
		if got := len(stagesOf(op(ir.Pad, a).on(f32(c.side, c.side), f32()))) - 1; got != c.fills {
			t.Errorf("%+v: %d stages fill", c, got)
		}
	}
}

func TestLikePartsOfAConcatenationShareTheirLoops(t *testing.T) {
	part := f32(3, 10)
	stages := stagesOf(op(ir.Concat, ir.Attrs{Axis: 1}).on(part, part, part))
	if len(stages) != 3 {
		t.Fatalf("there are %d stages", len(stages))
	}
	for i, s := range stages {
		if s.Key() != stages[0].Key() || len(s.Args) != 2 || s.Args[1].Offset != i*10*4 {
			t.Errorf("part %d has the arguments %v and the loops\n%v", i, s.Args, s.Kernel)
		}
	}
}

func TestScatterSharesItsColumnsAndPrefetchesFarRows(t *testing.T) {
	for _, c := range []struct {
		rows, threads, tiles int
		prefetches           bool
	}{{100, 1, 1, false}, {100_000, 1, 1, true}, {100_000, 2, 2, true}} {
		target := loop.AVX2
		target.Threads = c.threads
		s := Kernel(op(ir.ScatterAdd, ir.Attrs{}).on(f32(c.rows, 64), i32(5000), f32(5000, 64)), target, true)[0]
		if s.Tiles != c.tiles || strings.Contains(s.Kernel.String(), "prefetch") != c.prefetches {
			t.Errorf("%+v: %d tiles of\n%v", c, s.Tiles, s.Kernel)
		}
	}
}
