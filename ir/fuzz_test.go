package ir_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/fuzztest"
	"github.com/gradc/gradc/internal/irtest"
	"github.com/gradc/gradc/internal/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
)

func FuzzParse(f *testing.F) {
	text := sample(f)
	seeds := [][]byte{[]byte(text)}
	for _, function := range strings.Split(text, "\nfunc ")[2:] {
		seeds = append(seeds, []byte("gradc ir 1\nfunc "+function))
	}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 3))
		forward := irtest.Module(irtest.Random(rng, irtest.Draw(rng, 2)...))
		backward := randgraph.New(seed, ir.F32).Module
		seeds = append(seeds, []byte(forward.String()), []byte(backward.String()))
	}
	// The passes write what no model does.
	dump := func(_ string, m *ir.Module) { seeds = append(seeds, []byte(m.String())) }
	if _, err := passes.Run(parse(f, text), passes.Options{From: "pad", Dump: dump}); err != nil {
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
			fuzztest.Swap(`\w+\[`, "f32[", "f64[", "i32[", "i64[", "u8[", "bool["),
			fuzztest.Swap(`\[[\d,]*\]`, "[]", "[0]"),
			fuzztest.Swap(` \w+=\S+`, "", " reverse", ` name="first"`),
			fuzztest.Swap(`.*\n`, ""),
		},
		Variants: 300,
		Check:    compilesOrIsRefused,
	}.Run(f)
}

// Whatever parses is well formed, prints as a text that parses to the same, and
// is well formed after each pass, unless one refuses it.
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
	m, err = passes.Run(m, passes.Options{Dump: func(pass string, m *ir.Module) {
		if err := ir.Verify(m); err != nil {
			t.Fatalf("after %s: %v", pass, err)
		}
	}})
	if targets := codegen.Targets(); err == nil && len(targets) > 0 {
		codegen.Load(m, targets[0], 2) // it may refuse, but not panic
	}
}
