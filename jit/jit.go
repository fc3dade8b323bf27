// Package jit compiles a model in the process that runs it. It is the road from
// gradc.Compile to the runtime:
//
//	builder → check → passes → codegen → runtime.New
//	                         ↘ the interpreter ↗
//
// A [Program] keeps its compiler, which the runtime calls on for three things: a
// function at new sizes, the details of a failed check, and a digest for other ranks.
//
// This package is gradc's own, and may change in any release.
package jit

import (
	"io"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen/signature"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit/accelerator"
	"github.com/gradc/gradc/passes/check"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/executable"
)

// A Program is a module, and the compiler that made it.
type Program struct {
	*runtime.Module
	compiler *compiler
}

// Compile builds and checks a model, and compiles its functions at their declared sizes.
// If the model is at fault, the error is a [diag.List] of all that was found.
func Compile(model func(*builder.Graph), opts ...runtime.Option) (*Program, error) {
	if p, whole := runtime.PrecisionOf(opts), model; p != builder.Float32 && model != nil {
		model = func(g *builder.Graph) { whole(g.WithPrecision(p)) }
	}
	var c *compiler
	m, err := runtime.New(func(backend string, threads int, out io.Writer) (_ *executable.Program, err error) {
		c, err = newCompiler(backend, threads, out)
		if err != nil {
			return nil, err
		}
		return c.compile(model)
	}, opts...)
	if err != nil {
		return nil, err
	}
	return &Program{m, c}, nil
}

// CompileIR compiles a module that has been checked, at the sizes that it has and no others.
func CompileIR(m *ir.Module, opts ...runtime.Option) (*runtime.Module, error) {
	return runtime.New(func(backend string, threads int, out io.Writer) (*executable.Program, error) {
		c, err := newCompiler(backend, threads, out)
		if err != nil {
			return nil, err
		}
		return c.load(m), nil
	}, opts...)
}

// Model returns the model as it was built.
func (p *Program) Model() *builder.Model { return p.compiler.model }

// Warnings returns the findings that did not stop the compilation, and then those
// that have arisen since, at new sizes or from the system.
func (p *Program) Warnings() diag.List { return p.compiler.warnings.all() }

// A compiler stays with a program, to compile its functions at other sizes.
type compiler struct {
	model     *builder.Model
	warnings  warnings
	checked   outlines
	target    target.Target
	backend   string
	threads   int
	variables signature.Variables

	device      device.Device
	accelerator *accelerator.Backend // nil on the CPU
}

func newCompiler(backend string, threads int, out io.Writer) (*compiler, error) {
	c := &compiler{threads: threads, warnings: warnings{out: out}, checked: outlines{}}
	return c, c.chooseBackend(backend)
}

// hurriedSteps is the annealing of a later size's arena: about a millisecond, since a call is waiting.
const hurriedSteps = 500_000

func (c *compiler) compile(model func(*builder.Graph)) (*executable.Program, error) {
	built, findings := builder.Build(model)
	findings = append(findings, check.Run(built.Module)...)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	c.model = built
	for _, f := range built.Module.Funcs {
		c.checked.add(f)
	}
	c.warnings.add(findings...)
	p := c.load(c.model.Module)
	p.Specialize = c.specialize
	p.Digest = c.digest
	return p, nil
}

func (c *compiler) load(m *ir.Module) *executable.Program {
	p := &executable.Program{Device: c.device}
	if c.accelerator != nil {
		p.Hardware = c.accelerator.Hardware
	}
	p.Variables, c.variables = signature.Of(m)
	p.Finish = func() (err error) {
		p.Funcs, err = c.lower(m)
		p.Backend = c.backend // only now is it known to work
		return err
	}
	return p
}

func (c *compiler) specialize(name string, sizes map[string]int) (executable.Func, error) {
	f, err := c.model.Resize(name, sizes)
	if err != nil {
		return executable.Func{}, err
	}
	c.checkResized(f, sizes)
	m := *c.model.Module
	m.Funcs = []*ir.Func{f}
	c.target.AnnealingSteps = hurriedSteps
	funcs, err := c.lower(&m)
	if err != nil {
		return executable.Func{}, err
	}
	return funcs[0], nil
}
