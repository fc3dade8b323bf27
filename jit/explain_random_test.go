package jit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime"
)

// One element of one parameter of a random function is a NaN, or makes one under a root
// that the parameter goes through. Whatever ops lie between it and the check that fails,
// the error must name it.
func TestOneNaNIsFoundInRandomGraphs(t *testing.T) {
	if backends.All()[0] == interpreter {
		t.Skip("no machine code can run here")
	}
	const graphs = 200
	failures := 0
	for seed := range uint64(graphs) {
		floats := []ir.DType{ir.F32, ir.F64}[seed%2]
		c, r := randgraph.New(seed, floats), rand.New(rand.NewPCG(seed, 1))
		if len(c.Wrt) == 0 {
			continue
		}
		param := c.Wrt[r.IntN(len(c.Wrt))]
		x := c.Args[param]
		if x.Elements() == 0 {
			continue
		}
		m, err := passes.After("autodiff", passes.Checked{Module: c.Module}, target.CPU())
		succeed(t, err)
		f, i := m.Funcs[0], r.IntN(x.Elements())
		value, want := math.NaN(), fmt.Sprintf(" %s holds NaN", f.Params[param].Name)
		if x.Rank() > 0 {
			want += fmt.Sprint(" at ", interp.Unflatten(i, x.Shape))
		}
		b := rewrite.New(rewrite.Types(f.Body.Params)...)
		params := slices.Clone(b.Region.Params)
		if r.IntN(2) == 0 {
			value, want = -1000, "made NaN in the forward pass, by sqrt(-900)"
			params[param] = b.Add(params[param], b.Shift(b.Op(ir.Sqrt, b.Shift(params[param], 100)), -10))
		}
		copy(x.Data[i*floats.Size():], ir.Scalar(floats, value).Data)
		results := b.Inline(f.Body, params...)
		b.Emit(ir.CheckFinite, ir.Attrs{Message: "spoilt"}, results[r.IntN(1+len(c.Wrt))])
		f.Body = b.Return(results...)

		module, err := CompileIR(m, runtime.Backend(backends.All()[0]))
		succeed(t, err)
		var args []any
		for i, port := range f.Params {
			if port.Role == ir.RoleVariable {
				succeed(t, module.Set(map[string]any{port.Name: elementsOf(c.Args[i])}))
			} else {
				args = append(args, elementsOf(c.Args[i]))
			}
		}
		_, outputs := module.Func(f.Name).Signature()
		err = module.Func(f.Name).Call(append(args, make([]any, len(outputs))...)...)
		if err == nil || !strings.Contains(err.Error(), "spoilt") { // the graph may have checks of its own
			continue
		}
		failures++
		if !strings.Contains(err.Error(), want) {
			t.Errorf("seed %d: got %v, want %q in it", seed, err, want)
		}
	}
	if failures < graphs/10 {
		t.Errorf("the NaN reached a check in only %d graphs", failures)
	}
}
