// Package signature describes a function of the IR to the runtime, in the same
// way for every back end.
//
// This package is gradc's own, and may change in any release.
package signature

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime/program"
)

// Variables gives each of a module's variables its index.
type Variables map[*ir.Variable]int

// Of returns the variables of m, as the runtime knows them, and their indices.
func Of(m *ir.Module) ([]program.Variable, Variables) {
	list, indices := make([]program.Variable, len(m.Variables)), make(Variables, len(m.Variables))
	for i, v := range m.Variables {
		indices[v] = i
		list[i] = program.Variable{
			Name: v.Name, DType: v.Type.DType, Shape: v.Type.Shape, Init: v.Init, Optimizer: v.Kind == ir.OptimizerState,
			Quantized: v.Quantized,
		}
	}
	return list, indices
}

// Func returns f's inputs, its outputs and the variables that it touches, with
// no steps yet. offsets says where in the arena each result lies.
func (vars Variables) Func(f *ir.Func, offsets []int) *program.Func {
	p := &program.Func{Name: f.Name}
	for i, port := range f.Params {
		switch t := f.Body.Params[i].Type; port.Role {
		case ir.RoleArgument:
			p.Inputs = append(p.Inputs, program.Port{Name: port.Name, DType: t.DType, Shape: t.Shape, Varying: port.Varying})
		case ir.RoleVariable:
			p.Reads = append(p.Reads, vars[port.Var])
		case ir.RoleKey:
			p.Draws = true
		}
	}
	bounds := map[string]*program.Bound{}
	for i, port := range f.Results {
		switch t := f.Body.Results[i].Type; port.Role {
		case ir.RoleArgument:
			p.Outputs = append(p.Outputs, program.Port{Name: port.Name, DType: t.DType, Shape: t.Shape, Offset: offsets[i]})
		case ir.RoleLength:
			bounds[port.Name] = &program.Bound{Axis: port.Axis, Offset: offsets[i]}
		case ir.RoleVariable:
			p.Writes = append(p.Writes, vars[port.Var])
		}
	}
	for i := range p.Outputs {
		p.Outputs[i].Bound = bounds[p.Outputs[i].Name]
	}
	slices.Sort(p.Reads)
	slices.Sort(p.Writes)
	return p
}
