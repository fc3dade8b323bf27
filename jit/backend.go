package jit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit/accelerator"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/device/cpu"
	"github.com/gradc/gradc/runtime/device/cpu/isa"
	"github.com/gradc/gradc/runtime/executable"
)

const interpreter = "interpreter"

// onCPU names the back ends that this processor runs, the fastest first.
func onCPU() []string { return append(isa.Native(), interpreter) }

// gpuBackend is the one that package gpu registers.
const gpuBackend = "vulkan"

// chooseBackend sets the back end that the user has named, and what follows from it.
func (c *compiler) chooseBackend(name string) error {
	all := onCPU()
	c.backend = cmp.Or(name, all[0])
	if slices.Contains(all, c.backend) {
		c.device = cpu.New(c.threads)
		c.target = target.CPU()
		return nil
	}

	kind, choice, _ := strings.Cut(name, ":")
	open := accelerator.Find(kind)
	switch {
	case open == nil && kind == gpuBackend:
		return fmt.Errorf(`the back end %q is not part of this program: add import _ "github.com/gradc/gradc/gpu"`, name)
	case open == nil:
		return fmt.Errorf("no back end named %q runs here; the Backend option and $GRADC_BACKEND may name %s, or %s with package gpu",
			name, strings.Join(all, ", "), gpuBackend)
	}
	a, err := open(choice)
	if err != nil {
		return fmt.Errorf("the back end %s: %w", name, err)
	}
	c.accelerator = a
	c.device = a.Device
	c.target = a.Target
	c.warnings.add(a.Warnings...)
	return nil
}

// lower makes the functions of a checked module ready to run, in order.
func (c *compiler) lower(module *ir.Module) ([]executable.Func, error) {
	m := passes.Checked{Module: module}
	if c.backend != interpreter {
		funcs, err := c.generate(m)
		if !errors.Is(err, codegen.ErrRefused) {
			return funcs, err
		}
		c.fallBack(err)
	}
	primitive, err := passes.Lower(m)
	if err != nil {
		return nil, err
	}
	return c.interpret(primitive.Module), nil
}

// generate is the back end that makes machine code, or shaders.
func (c *compiler) generate(m passes.Checked) (funcs []executable.Func, err error) {
	planned, err := passes.Compile(m, c.target)
	if err != nil {
		return nil, err
	}
	compiled, err := c.emit(planned)
	onHost := c.backend
	if c.accelerator != nil {
		onHost = onCPU()[0]
	}
	for i, f := range compiled {
		funcs = append(funcs, executable.Func{Func: f.Func})
		if f.Record != nil {
			funcs[i].Explain = explainer{f.Name, f.Record, onHost, c.threads}.explain
			funcs[i].RetainedBytes = f.Record.Bytes()
		}
	}
	return funcs, err
}

func (c *compiler) emit(m passes.Planned) (funcs []codegen.Func, err error) {
	if c.accelerator == nil {
		return codegen.Load(m, c.backend, c.threads)
	}
	for _, p := range m.Plans {
		f, record, err := c.accelerator.Lower(p, c.variables)
		if err != nil {
			return nil, err
		}
		funcs = append(funcs, codegen.Func{Func: f, Record: record})
	}
	return funcs, nil
}

// fallBack leaves all that is still to be compiled to the interpreter.
func (c *compiler) fallBack(refusal error) {
	warning := diag.Diagnostic{
		Code: diag.Interpreted, Severity: diag.Warning,
		Message: fmt.Sprintf("the program runs on the interpreter, which is far slower: %v", refusal),
		Fixes: []string{
			"compile the model ahead of time with gradc gen, whose code needs no such memory",
			"choose the interpreter yourself, with GRADC_BACKEND=interpreter",
		},
	}
	c.backend = interpreter
	c.warnings.add(warning)
}
