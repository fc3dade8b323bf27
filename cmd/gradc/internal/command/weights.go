package command

import (
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/runtime/program"
)

// variables returns a module that holds the variables' first values, and no function.
func (m *model) variables() (*runtime.Module, error) {
	return jit.CompileIR(&ir.Module{Variables: m.whole.Variables})
}

// loadWeights makes a checkpoint the variables' first values. The optimizers' state
// is taken too, if the file has all of it and one of the entries uses it.
func (m *model) loadWeights(path string, entries []string) error {
	holder, err := m.variables()
	if err != nil {
		return err
	}
	resumes := slices.ContainsFunc(m.whole.Funcs, func(f *ir.Func) bool {
		return (entries == nil || slices.Contains(entries, f.Name)) &&
			slices.ContainsFunc(f.Params, func(p ir.Port) bool { return p.Var != nil && p.Var.Kind == ir.OptimizerState })
	})
	resumes = resumes && holder.Load(path) == nil
	if !resumes {
		if err := holder.Load(path, runtime.WeightsOnly()); err != nil {
			return err
		}
	}
	for _, v := range m.whole.Variables {
		if resumes || v.Kind != ir.OptimizerState {
			a := ir.NewArray(v.Type)
			if err := holder.Get(v.Name, elements(a)); err != nil {
				return err
			}
			v.Init = ir.Init{Kind: program.Data, Data: a.Data}
		}
	}
	return nil
}

// elements returns a's memory as a slice of its element type, for a call of the runtime.
func elements(a *ir.Array) any { return dtype.Slice(a.DType, a.Data) }
