package gpu_test

import (
	"bytes"
	"flag"
	"fmt"
	"testing"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/runtime"
)

var (
	graphs    = flag.Uint64("graphs", 20, "how many random graphs to try")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first random graph")
)

// The tests of package spirv run one shader at a time. Here whole functions go through the runtime, with only their own barriers.
func TestRandomGraphsAgreeWithTheInterpreter(t *testing.T) {
	d := gputest.Device(t)
	kept, err := d.Allocate(1) // so that the block stays, with the NaNs that each case leaves in it
	succeed(t, err)
	defer kept.Free()
	for i := range *graphs {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rubbish, err := d.Upload(bytes.Repeat([]byte{0xff}, 1<<20))
			succeed(t, err)
			rubbish.Free()

			c := randgraph.New(seed, []ir.DType{ir.F32, ir.F32, ir.F64}[seed%3])
			args := map[string]*ir.Array{}
			for i, port := range c.Module.Funcs[0].Params {
				args[port.Name] = c.Args[i]
			}
			primitive, err := passes.Lower(passes.Checked{Module: c.Module})
			succeed(t, err)
			m, err := jit.CompileIR(c.Module, onGPU(t))
			succeed(t, err)
			succeed(t, reference.New(t, primitive.Module, args).Check(call(t, m, primitive.Funcs[0], args)))
		})
	}
}

// call returns the results of f, which m has, with its variables' new values among them.
func call(t *testing.T, m *runtime.Module, f *ir.Func, args map[string]*ir.Array) (results []*ir.Array) {
	for _, v := range m.Variables() {
		succeed(t, m.Set(map[string]any{v.Name: elementsOf(args[v.Name])}))
	}
	var values []any
	inputs, _ := m.Func(f.Name).Signature()
	for _, in := range inputs {
		values = append(values, elementsOf(args[in.Name]))
	}
	for i, port := range f.Results {
		results = append(results, ir.NewArray(f.Body.Results[i].Type))
		if port.Role != ir.RoleVariable {
			values = append(values, elementsOf(results[i]))
		}
	}
	succeed(t, m.Func(f.Name).Call(values...))
	for i, port := range f.Results {
		if port.Role == ir.RoleVariable {
			succeed(t, m.Get(port.Var.Name, elementsOf(results[i])))
		}
	}
	return results
}

func elementsOf(x *ir.Array) any { return dtype.Slice(x.DType, x.Data) }
