package ir_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/jit"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
)

func FuzzParse(f *testing.F) {
	text := sample(f)
	seeds := [][]byte{[]byte(text)}
	for _, function := range strings.Split(text, "\nfunc ")[2:] {
		seeds = append(seeds, []byte("gradc ir 1\nfunc "+function))
	}
	for seed := range uint64(15) {
		rng := rand.New(rand.NewPCG(seed, 3))
		forward := irtest.Module(randgraph.Smooth(rng, randgraph.Draw(rng, 2)...))
		backward := randgraph.New(seed, ir.F32).Module
		seeds = append(seeds, []byte(forward.String()), []byte(backward.String()))
	}
	if flag.Lookup("test.fuzz").Value.String() != "" { // too many for every run of the tests
		for i, op := range randgraph.Ops() {
			alone := irtest.Module(randgraph.Smooth(rand.New(rand.NewPCG(uint64(i), 4)), op)).String()
			seeds = append(seeds, []byte(alone))
		}
	}
	for seed, floats := range []ir.DType{ir.BF16, ir.F16} {
		seeds = append(seeds, []byte(randgraph.New(uint64(seed), floats).Module.String()))
	}
	// The passes write what no model does.
	dump := func(_ string, m *ir.Module) { seeds = append(seeds, []byte(m.String())) }
	if _, err := passes.Compile(passes.Checked{Module: parse(f, text)}, target.CPU(), passes.Observe(dump)); err != nil {
		f.Fatal(err)
	}
	var ops []string
	for _, op := range ir.Ops() {
		ops = append(ops, "= "+string(op))
	}
	fuzztest.Target{
		Seeds: seeds,
		Edits: []fuzztest.Edit{
			fuzztest.Byte, fuzztest.Cut, fuzztest.Number, fuzztest.Number,
			fuzztest.Swap(`= \w+`, ops...),
			fuzztest.Swap(`%[\w.]+`),
			fuzztest.Swap(`\w+\[`, "f32[", "f64[", "i32[", "i64[", "u8[", "bool[", "bf16[", "f16[", "i8["),
			fuzztest.Swap(`\[[\d,]*\]`, "[]", "[0]"),
			fuzztest.Swap(` \w+=\S+`, "", " reverse", ` name="first"`),
			fuzztest.Swap(`.*\n`, ""),
		},
		Variants: 200,
		Check:    compilesOrIsRefused,
	}.Run(f)
}

// Whatever parses is well formed, prints as a text that parses to the same, and
// is well formed after each pass, unless one refuses it. Compiling it and, if it is
// small, calling it may fail, but may not crash.
func compilesOrIsRefused(t *testing.T, text []byte) {
	var m *ir.Module
	var err error
	if fuzztest.Frugal(t, len(text), func() { m, err = ir.Parse(string(text)) }); err != nil {
		if _, ok := errors.AsType[*ir.SyntaxError](err); !ok {
			t.Fatalf("%v is no SyntaxError", err)
		}
		return
	}
	if err := ir.Verify(m); err != nil {
		t.Fatal(err)
	}
	if again := parse(t, m.String()).String(); again != m.String() {
		t.Fatalf("%s\nbecame\n%s", m, again)
	}
	checked, findings := passes.Check(m)
	if findings.Err() != nil {
		return
	}
	lowered, err := passes.Compile(checked, target.CPU(), passes.Observe(func(pass string, m *ir.Module) {
		if err := ir.Verify(m); err != nil {
			t.Fatalf("after %s: %v", pass, err)
		}
	}))
	switch targets := codegen.Targets(); {
	case err != nil:
	case isSmall(m):
		call(t, m)
	case len(targets) > 0:
		codegen.Load(lowered, targets[0], 2)
	}
}

func isSmall(m *ir.Module) bool {
	isLarge := func(t ir.Type) bool { return t.Elements() > 1<<12 }
	for _, f := range m.Funcs {
		types := rewrite.Types(f.Body.Params)
		for n := range f.Body.All() {
			types = append(types, rewrite.Types(n.Results)...)
		}
		if slices.ContainsFunc(types, isLarge) {
			return false
		}
	}
	return !slices.ContainsFunc(m.Variables, func(v *ir.Variable) bool { return isLarge(v.Type) })
}

// call calls each function, with inputs that are out of range as indices and as lengths.
func call(t *testing.T, m *ir.Module) {
	module, err := jit.CompileIR(m, gradc.Threads(1))
	if err != nil {
		return
	}
	for _, f := range m.Funcs {
		var args []any
		in, out := module.Func(f.Name).Signature()
		for _, spec := range in {
			a := ir.NewArray(ir.Type{DType: spec.DType, Shape: spec.Shape})
			for i := range a.Elements() {
				arrays.Set(a, i, float64(99-i%3*99))
			}
			args = append(args, arrays.Tensor(a))
		}
		for range out {
			args = append(args, new(gradc.Tensor))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond) // a loop may never end
		module.Func(f.Name).CallContext(ctx, args...)
		cancel()
	}
}
