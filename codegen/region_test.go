package codegen

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestGradientsOfNestedRegionsAgreeWithTheInterpreter(t *testing.T) {
	holders := []ir.Op{ir.Scan, ir.Cond, ir.Vmap, ir.Checkpoint}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 3))
			r := randgraph.Smooth(rng, holders[seed%4], randgraph.Draw(rng, 1)[0])
			b := rewrite.New(rewrite.Types(r.Params)...)
			xs := b.Region.Params
			y := b.Inline(r, xs...)[0]
			pass := b.Op(ir.Backward, y, y)
			m := irtest.Module(b.Return(y, b.Op(ir.Grad, pass, xs[0]), b.Op(ir.Grad, pass, xs[1])))
			m.Funcs[0] = irtest.After(t, "decompose", m)
			args := map[string]*ir.Array{"x0": irtest.Floats(rng, xs[0].Shape...), "x1": irtest.Floats(rng, xs[1].Shape...)}
			agree(t, reference.New(t, m, args), runnable())
		})
	}
}
