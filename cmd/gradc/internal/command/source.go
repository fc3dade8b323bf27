package command

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag/blame"
	"github.com/gradc/gradc/ir"
)

const modelHelp = `MODEL is a Go package (by default "."), an ONNX file, or a file of IR text.
Flags may stand before or after it.`

// A source is what the command line says about the model.
type source struct {
	path, expr, weights   string
	entries               nameList
	sizes                 sizes
	inputs, bound, shapes named
	keepHalf              bool
}

func (s *source) declare(flags *flag.FlagSet, c *command) {
	flags.StringVar(&s.expr, "func", "", "the Go `expression` for the model in its package, such as 'Config{Layers: 4}.Model' (default Model)")
	flags.StringVar(&s.weights, "weights", "", "a safetensors `file` that gives the variables their first values")
	flags.Var(&s.entries, "entry", "the `names` of the functions to take, with commas between (default all)")
	flags.BoolVar(&s.keepHalf, "keep-half", false, "leave an ONNX model's 16-bit weights, inputs and outputs in their types, and not f32")
	if c.takesInputs {
		s.inputs.declare(flags, "in", "an input, as `name=file`, in a .npy or an ONNX .pb file; may be repeated")
		return
	}
	s.bound.declare(flags, "bind", "make an input of an ONNX model a constant, as `name=value`: a file, or numbers with commas between")
	s.shapes.declare(flags, "shape", "fix the shape of an input of an ONNX model, as `name=size,size`")
	help := "another size for a varying axis, as `axis=size`; may be repeated"
	if c.manySizes {
		help = "more sizes for a varying axis, as `axis=size,size`; may be repeated"
	}
	s.sizes = sizes{}
	flags.Func("size", help, func(text string) error { return s.sizes.add(text, c.manySizes) })
}

// load reads the model. If that takes a driver, the driver does all that is left
// of the command, and the error is its [exit].
func (s *source) load(packages Packages, args []string) (m *model, err error) {
	switch {
	case s.isFile() && s.expr != "":
		return nil, usagef("-func is for a Go package, but %s is a file", s.path)
	case s.isONNX():
		m, err = s.readONNX()
	case len(s.bound)+len(s.shapes) > 0:
		return nil, usagef("-bind and -shape are for an ONNX file")
	case s.keepHalf:
		return nil, usagef("-keep-half is for an ONNX file")
	case s.isFile():
		m, err = s.readFile()
	case packages.Launch != nil:
		status, err := packages.Launch(cmp.Or(s.path, "."), cmp.Or(s.expr, "Model"), args)
		return nil, cmp.Or(err, error(exit(status)))
	default:
		m, err = build(packages.Linked)
	}
	if err != nil {
		return nil, err
	}
	m.source, m.sizes, m.inputs = s, s.sizes, s.inputs
	if s.weights != "" && m.findings.Err() == nil {
		if err := m.loadWeights(s.weights, s.entries); err != nil {
			return nil, err
		}
	}
	return m, m.choose(s.entries)
}

// isFile reports whether MODEL is meant as a file of its own, even if there is none.
func (s *source) isFile() bool {
	ext := strings.ToLower(filepath.Ext(s.path))
	if info, err := os.Stat(s.path); err == nil {
		return !info.IsDir() && ext != ".go"
	}
	return ext == ".ir" || ext == ".onnx" || ext == ".txt" || ext == ".golden"
}

func (s *source) readFile() (*model, error) {
	data, err := os.ReadFile(s.path)
	if err != nil {
		return nil, err
	}
	module, err := ir.Parse(string(data))
	switch {
	case err != nil && bytes.Contains(data, []byte("gradc ir")):
		return nil, fmt.Errorf("%s:%w", s.path, err)
	case err != nil:
		return nil, fmt.Errorf("%s:%w\nMODEL must be a Go package, an ONNX file or IR text; a checkpoint goes with -weights", s.path, err)
	}
	return newModel(module, nil, func(string, map[string]int) (*ir.Func, error) {
		return nil, errors.New("IR text holds a function at one size only; take the Go package, or write the text with gradc ir -size")
	}), nil
}

// build runs a model that is Go code.
func build(user func(*builder.Graph)) (m *model, err error) {
	err = runUser(func() error {
		built, findings := builder.Build(user)
		m = newModel(built.Module, findings, built.Resize)
		return nil
	})
	return m, err
}

// runUser runs code of the model's. What that prints goes to standard error, so
// that it does not mix with the command's output.
func runUser(run func() error) (err error) {
	defer catch(&err)
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = os.Stderr
	return run()
}

// catch, when deferred, turns a panic into an error that says whose it is.
func catch(err *error) {
	switch r := recover(); {
	case r == nil:
	case blame.User():
		*err = fmt.Errorf("the model panics: %v\n\n%s", r, debug.Stack())
	default:
		*err = fmt.Errorf("internal error: %v\nThis is a bug in gradc. Please report it, with the stack below.\n\n%s", r, debug.Stack())
	}
}
