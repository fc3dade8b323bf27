// Package gradc compiles gradients for Go.
//
// A model is an ordinary Go function that builds a static graph with packages
// builder, nn, loss and optim. [Compile] derives its gradients, checks them, and
// turns each of its functions into code. The result holds the model's variables:
//
//	prog, err := gradc.Compile(Model, gradc.Seed(1))
//	...
//	var loss float32
//	err = prog.Func("Step").Call(xs, ys, &loss)
//	...
//	err = prog.Save("digits.safetensors")
//
// The methods of a [Program] are those of [runtime.Module], whose package states
// what calls promise. Its names are repeated here, so that users need not import a
// package that shadows the standard one.
package gradc

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
	"github.com/gradc/gradc/runtime"
)

// A Program is a model compiled in this process.
type Program struct {
	*runtime.Module
	compiled *jit.Program
}

// Warnings returns the findings that did not stop the compilation, and then those that
// have arisen since: at a later size, or because the system refuses executable memory.
func (p *Program) Warnings() diag.List { return p.compiled.Warnings() }

// Compile builds a model, compiles its functions at their declared sizes, and gives
// its variables their first values. It takes the options [From], [FromFS], [Seed], [Threads],
// [Backend], [Precision], [Profiling] and [WarningsTo].
//
// If the model is at fault, the error is a [diag.List] of all that was found. Otherwise
// each warning is logged once, through package log.
func Compile(model func(*builder.Graph), opts ...Option) (*Program, error) {
	p, err := jit.Compile(model, opts...)
	if err != nil {
		return nil, err
	}
	return &Program{p.Module, p}, nil
}

// IR builds the function called name again, with its varying axes at the given sizes.
//
// It is for gradc's own packages, and may change in any release.
func (p *Program) IR(name string, sizes map[string]int) (*ir.Func, error) {
	return p.compiled.Model().Resize(name, sizes)
}
