// Package passes takes a module from the graph that a user built to a plan of
// kernels and buffers. Each pass is a package in this folder, and table.go lists them.
//
// The passes run in stages. Each stage's result has a type of its own, which says
// what is true of the module by then, and is what the next stage takes:
//
//	*ir.Module
//	  │ Check          judges the program as it was written
//	[Checked]
//	  │ Differentiate  derives the gradients, and drops what nothing needs
//	[Differentiated]                        → the ONNX exporter
//	  │ Lower          replaces the composites by their definitions
//	[Primitive]                             → the interpreter, the StableHLO exporter
//	  │ Optimize       removes work, and fits the rest to a target
//	[Optimized]
//	  │ Plan           makes kernels, orders them, and places their buffers
//	[Planned]                               → package codegen
//
// No stage changes the module that it is given.
//
// This package is gradc's own, and may change in any release.
package passes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/check"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/target"
)

// A Checked module is well formed, and has no errors that [Check] would find. That
// includes a checked model's function at other sizes, which is not checked again.
type Checked struct{ *ir.Module }

// A Differentiated module computes its gradients by ordinary ops, has no run-time
// lengths, and holds nothing that neither a result nor a check needs.
type Differentiated struct{ *ir.Module }

// A Primitive module is a differentiated one that has only primitives and control ops.
type Primitive struct{ *ir.Module }

// An Optimized module has been fitted to a target. It has no convolutions, and each
// of its matmuls has a form that can be tiled.
type Optimized struct {
	*ir.Module
	Target target.Target
}

// A Planned module is kernels, in the order in which they run, with a plan for each function.
type Planned struct {
	*ir.Module
	Plans []*plan.Plan
}

// Check returns what is wrong with m. Unless that includes an error, m may go on as a [Checked].
func Check(m *ir.Module) (Checked, diag.List) { return Checked{m}, check.Run(m) }

// Differentiate expands each Backward into the gradients that were asked for.
// If the model is at fault, the error of this stage, and of the others, is a [diag.List].
func Differentiate(m Checked, opts ...Option) (Differentiated, error) {
	u, err := run(unit{Module: m.Module}, passesOf(differentiating), opts)
	return Differentiated{u.Module}, err
}

// Optimize removes work, and fits what is left to the target's memory.
func Optimize(m Primitive, t target.Target, opts ...Option) (Optimized, error) {
	u, err := run(unit{Module: m.Module, target: t}, passesOf(optimizing), opts)
	return Optimized{u.Module, t}, err
}

// Plan gathers the nodes into kernels, orders these, and gives each value its place.
func Plan(m Optimized, opts ...Option) (Planned, error) {
	u, err := run(unit{Module: m.Module, target: m.Target}, passesOf(planning), opts)
	return Planned{u.Module, u.plans}, err
}

// Lower is [Differentiate], and then replaces the composites by their definitions: all that does not depend on a target.
func Lower(m Checked, opts ...Option) (Primitive, error) {
	u, err := run(unit{Module: m.Module}, passesOf(differentiating, decomposing), opts)
	return Primitive{u.Module}, err
}

// Compile is [Lower], [Optimize] and [Plan].
func Compile(m Checked, t target.Target, opts ...Option) (Planned, error) {
	u, err := run(unit{Module: m.Module, target: t}, table, opts)
	return Planned{u.Module, u.plans}, err
}

// After returns m as the named pass leaves it, for people and tests to look at.
func After(name string, m Checked, t target.Target, opts ...Option) (*ir.Module, error) {
	last, err := find(name)
	if err != nil {
		return nil, err
	}
	u, err := run(unit{Module: m.Module, target: t}, table[:last+1], opts)
	return u.Module, err
}

// Names returns the names of the passes, in order.
func Names() []string {
	names := make([]string, len(table))
	for i, p := range table {
		names[i] = p.name
	}
	return names
}

// find returns the place of a pass in the table.
func find(name string) (int, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return 0, fmt.Errorf("there is no pass %q; the passes are %s", name, strings.Join(Names(), ", "))
	}
	return i, nil
}

func passesOf(stages ...stage) []pass {
	return slices.DeleteFunc(slices.Clone(table), func(p pass) bool { return !slices.Contains(stages, p.stage) })
}
