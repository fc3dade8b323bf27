// Package backstage gives the command, and the importers and exporters of models,
// what they need of packages builder and gradc, without that becoming API.
package backstage

import "github.com/gradc/gradc/ir"

// These are set by package builder, which this package cannot import.
var (
	// Import is a
	//
	//	func(g *builder.Graph, call, scope string, body func()) error
	//
	// which runs body as one op. The first op in it that fails ends it, and the
	// failure is returned, not reported. Its nodes are marked as imported.
	Import any

	// Definition is a
	//
	//	func(t builder.Tensor) (v *ir.Value, operands []builder.Tensor, source string)
	//
	// which returns t's value in the region that made it, and the operands of its
	// node. If it is an input or a variable, source names that.
	Definition any
)

// These are set by package gradc.
var (
	// Compile is a
	//
	//	func(m *ir.Module, opts ...runtime.Option) (*runtime.Module, error)
	//
	// which compiles a module that has been checked, at the sizes that it has.
	Compile any

	// FuncOf is a
	//
	//	func(p *gradc.Program, name string, sizes map[string]int) (*ir.Func, error)
	//
	// which builds a function of a program again.
	FuncOf any
)

// Shared is an array that the builder takes in place of a slice, and does not copy.
type Shared struct{ *ir.Array }
