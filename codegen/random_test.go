package codegen

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
)

var (
	graphs    = flag.Uint64("graphs", 300, "how many random graphs to try")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first random graph")
)

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for i := range *graphs {
		t.Run(fmt.Sprint(*firstSeed+i), func(t *testing.T) { test(t, *firstSeed+i) })
	}
}

// planned returns a module of primitives after the remaining passes, less those named.
func planned(t testing.TB, m *ir.Module, without ...string) passes.Planned {
	t.Helper()
	optimized, err := passes.Optimize(passes.Primitive{Module: m}, target.CPU(), passes.Verify(), passes.Without(without...))
	if err != nil {
		t.Fatal(err)
	}
	result, err := passes.Plan(optimized, passes.Verify(), passes.Without(without...))
	if err != nil {
		t.Fatalf("%v\n%v", err, m)
	}
	return result
}

// agree checks that the code for each target computes what the interpreter does. It returns
// the module that the passes, less those to skip, have made.
func agree(t *testing.T, r *reference.Reference, targets []loop.Target, skip ...string) *ir.Module {
	t.Helper()
	fused := planned(t, r.Module, skip...).Module
	for _, target := range targets {
		for _, apart := range []bool{true, false} {
			got, err := execute(fused, target, r.Args, apart)
			if err == nil {
				err = r.Check(got)
			}
			if err != nil {
				passesAgree(t, r, fused)
				t.Fatalf("%+v, buffers apart %v: %v\n%v\n%v", target, apart, err, fused, planOf(fused))
			}
		}
	}
	return fused
}

// passesAgree interprets what the passes have made, which tells their faults from those of the back end.
func passesAgree(t *testing.T, r *reference.Reference, fused *ir.Module) {
	t.Helper()
	if err := r.Check(reference.Interpret(t, fused, r.Args)); err != nil {
		t.Fatalf("the passes changed a result: %v\n%v\n%v", err, r.Module, fused)
	}
}

// tiny returns t with caches and limits so small that random graphs need K blocks,
// packing, chunks, parts, waves and merges.
func tiny(t loop.Target) loop.Target {
	t.L1, t.L2 = 1<<10, 2<<10
	t.Limits = loop.Limits{
		TileCycles: 20, MaxTileCycles: 40, SharedPoints: 50, ChunkSteps: 2,
		KBlock: 6, PartK: 14, LargeSide: 9, SortBlock: 4, SmallPad: 1,
	}
	return t
}

func TestRandomGraphsAgreeWithTheInterpreter(t *testing.T) {
	optional := [][]string{nil, nil, {"simplify"}, {"hoist"}, {"schedule"}}
	eachSeed(t, func(t *testing.T, seed uint64) {
		targets := slices.Clone(runnable())
		if seed%2 == 1 && len(targets) > 0 {
			targets = append(targets, tiny(targets[int(seed/2)%len(targets)]))
		}
		if seed%4 == 0 { // only now and then, as evaluating loops is slow
			foreign := []loop.Target{loop.AVX512, loop.AVX2, loop.NEON, loop.Go}[seed/4%4]
			if seed/16%2 == 0 {
				foreign = tiny(foreign)
			}
			targets = append(targets, foreign)
		}
		m, args := reference.Primitives(t, randgraph.New(seed, []ir.DType{ir.F32, ir.F32, ir.F64}[seed%3]))
		r := reference.New(t, m, args)
		passesAgree(t, r, agree(t, r, targets, optional[seed%uint64(len(optional))]...))
	})
}

func TestRandomGraphsDrawEveryPrimitive(t *testing.T) {
	drawn := map[ir.Op]bool{}
	widened := map[ir.DType]bool{} // the types from which a matmul reads an operand
	for seed := range uint64(300) {
		m, _ := reference.Primitives(t, randgraph.New(seed, ir.F32))
		for n := range m.Funcs[0].Body.All() {
			drawn[n.Op] = true
			if n.Op == ir.Dot && n.Args[1].Op() == ir.Convert {
				widened[n.Args[1].Def.Args[0].DType] = true
			}
		}
	}
	for _, narrow := range []ir.DType{ir.BF16, ir.F16, ir.I8, ir.U8} {
		if !widened[narrow] {
			t.Errorf("no graph has a matmul of %v", narrow)
		}
	}
	for _, op := range ir.Ops() {
		if interp.Computes(op) && !drawn[op] {
			t.Errorf("no graph has a %s", op)
		}
	}
}
