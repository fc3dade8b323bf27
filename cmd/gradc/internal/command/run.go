package command

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
	"github.com/gradc/gradc/runtime/program"
)

var runCommand = &command{
	name:     "run",
	synopsis: "-in NAME=FILE ... -out DIR [MODEL]",
	summary:  "run a model on tensors in files",
	help: `Run calls a function of the model once, and writes DIR/OUTPUT.npy for each output.
An output whose name cannot be a file's is written under another, which is printed.

Sizes are taken from the files, and elements are converted to the inputs' types. An
input of an ONNX model that decides a shape or picks a branch becomes a constant.`,
	required:    []string{"out"},
	takesInputs: true,
	setup: func(flags *flag.FlagSet) func(*model) error {
		dir := flags.String("out", "", "the `folder` for the outputs")
		return func(m *model) error {
			f, args, err := m.withInputs()
			if err != nil {
				return err
			}
			return m.call(f, args, *dir)
		}
	},
}

// only returns the one function that a command takes, of a model without errors.
func (m *model) only() (*ir.Func, error) {
	if err := m.accept(); err != nil {
		return nil, err
	}
	if len(m.funcs) != 1 {
		var names []string
		for _, f := range m.funcs {
			names = append(names, f.Name)
		}
		return nil, fmt.Errorf("it takes one function, which -entry picks, but there are: %s", list(names))
	}
	return m.funcs[0], nil
}

// arguments returns the names of the inputs or the outputs among ports.
func arguments(ports []ir.Port) (names []string) {
	for _, p := range ports {
		if p.Role == ir.RoleArgument {
			names = append(names, p.Name)
		}
	}
	return names
}

func missingInputs(inputs []string) error {
	if len(inputs) == 0 {
		return nil
	}
	return fmt.Errorf("an input is missing; give -in NAME=FILE for: %s", strings.Join(inputs, ", "))
}

// withInputs reads the inputs, and returns them and the function at their sizes.
func (m *model) withInputs() (f *ir.Func, args []any, err error) {
	if f, err = m.only(); err != nil {
		return nil, nil, err
	}
	if err := m.inputs.within("in", "inputs", arguments(f.Params)); err != nil {
		return nil, nil, err
	}
	if err := missingInputs(slices.DeleteFunc(arguments(f.Params), func(name string) bool { return m.inputs[name] != "" })); err != nil {
		return nil, nil, err
	}
	sizes := map[string]int{}
	for i, port := range f.Params {
		if port.Role != ir.RoleArgument {
			continue
		}
		t := f.Body.Params[i].Type
		if (&program.Port{Name: port.Name, DType: t.DType, Shape: t.Shape, Varying: port.Varying}).IsSize() {
			if sizes[port.Name], err = readSize(m.inputs[port.Name]); err != nil {
				return nil, nil, err
			}
			args = append(args, sizes[port.Name])
			continue
		}
		a, err := readTensor(m.inputs[port.Name], t.DType)
		if err != nil {
			return nil, nil, err
		}
		for _, axis := range port.Varying {
			if axis.Index < a.Rank() { // the call says what does not fit
				sizes[axis.Name] = a.Shape[axis.Index]
			}
		}
		args = append(args, arrays.Tensor(a))
	}
	f, err = m.sized(f, sizes)
	return f, args, err
}

// readSize reads an input that is a size.
func readSize(path string) (int, error) {
	a, err := readTensor(path, ir.I32)
	if err != nil {
		return 0, err
	}
	if a.Elements() != 1 || a.At(0) < 0 {
		return 0, fmt.Errorf("%s is for a size, and must hold one integer that is at least 0", path)
	}
	return int(a.At(0)), nil
}

// call compiles f, calls it, and writes its outputs to dir.
func (m *model) call(f *ir.Func, args []any, dir string) error {
	module, err := jit.CompileIR(&ir.Module{Variables: m.whole.Variables, Funcs: []*ir.Func{f}})
	if err != nil {
		return err
	}
	names := arguments(f.Results)
	tensors := make([]gradc.Tensor, len(names))
	for i := range tensors {
		args = append(args, &tensors[i])
	}
	if err := module.Func(f.Name).Call(args...); err != nil {
		return err
	}
	outputs := make([]*ir.Array, len(names))
	for i := range tensors {
		outputs[i] = arrays.Of(&tensors[i])
	}
	return writeTensors(dir, names, outputs)
}
