package spirv_test

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/plan"
)

var (
	graphs    = flag.Uint64("graphs", 30, "how many random cases each test tries")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first random case")
)

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64, m mode)) {
	gputest.Device(t)
	for i := range *graphs {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, seed, modes[seed%uint64(len(modes))]) })
	}
}

// agree checks the results of a plan, and that all candidates give the same bits.
func agree(t *testing.T, p *plan.Plan, args map[string]*ir.Array, m mode, check func(got []*ir.Array) error) {
	t.Helper()
	first, candidates, err := execute(t, p, args, m)
	if err == nil {
		err = check(first)
	}
	for err == nil && m.candidate+1 < candidates {
		m.candidate++
		var got []*ir.Array
		got, _, err = execute(t, p, args, m)
		if err == nil && !slices.EqualFunc(got, first, func(a, b *ir.Array) bool { return bytes.Equal(a.Data, b.Data) }) {
			err = fmt.Errorf("the bits differ from those of the first candidates: %v", check(got))
		}
	}
	if err != nil {
		t.Fatalf("%+v: %v\n%v\n%v", m, err, &ir.Module{Funcs: []*ir.Func{p.Func}}, p)
	}
}

// randomGraph returns a module of primitives, and its arguments by name.
func randomGraph(t *testing.T, seed uint64) (*ir.Module, map[string]*ir.Array) {
	return reference.Primitives(t, randgraph.New(seed, []ir.DType{ir.F32, ir.F32, ir.F64}[seed%3]))
}

func TestRandomGraphsAgreeWithTheInterpreter(t *testing.T) {
	optional := [][]string{nil, {"simplify"}, nil, {"hoist"}}
	eachSeed(t, func(t *testing.T, seed uint64, how mode) {
		m, args := randomGraph(t, seed)
		r := reference.New(t, m, args)
		agree(t, planOf(t, m, optional[seed%uint64(len(optional))]...), args, how, r.Check)
	})
}
