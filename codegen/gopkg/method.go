package gopkg

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/runtime/program"
)

// A method is the typed way to call a function.
type method struct {
	Name, Func      string
	Inputs, Outputs []variable
	Sizes           []string // for each varying axis, those that were generated

	// The lengths of flat inputs may not tell two varying axes apart, so a function
	// that has several gets a second method, which takes their sizes first.
	SizedName  string
	SizeParams []string

	versions []*program.Func // the declared one first
}

// A variable is an input or an output in Go.
type variable struct {
	Name, Type string
	Scalar     bool
	Tensor     string // its type in the model, as f32[batch,784]
}

var goTypes = [...]string{
	dtype.F32: "float32", dtype.F64: "float64", dtype.I32: "int32", dtype.I64: "int64", dtype.U8: "uint8", dtype.Bool: "bool",
	dtype.BF16: "runtime.BFloat16", dtype.F16: "runtime.Float16", dtype.I8: "int8",
}

func methodsOf(funcs []*program.Func) (methods []*method, err error) {
	byName := map[string]*method{}
	for _, f := range funcs {
		name, err := methodName(f.Name)
		if err != nil {
			return nil, err
		}
		m := byName[name]
		if m == nil {
			m = &method{Name: name, Func: f.Name}
			byName[name] = m
			methods = append(methods, m)
		}
		if m.Func != f.Name {
			return nil, fmt.Errorf("the functions %q and %q would both be the method %s; rename one", m.Func, f.Name, name)
		}
		m.versions = append(m.versions, f)
	}
	for _, m := range methods {
		if err := m.describe(); err != nil {
			return nil, err
		}
		if len(m.SizeParams) > 1 {
			m.SizedName = m.Name + "Sized"
			for byName[m.SizedName] != nil { // the model's own functions keep their names
				m.SizedName += "Sized"
			}
			byName[m.SizedName] = m
		}
	}
	return methods, nil
}

func (m *method) describe() error {
	f, names := m.versions[0], scope{"m": true, "err": true, "runtime": true}
	same := func(a, b program.Port) bool {
		return a.Name == b.Name && a.DType == b.DType && len(a.Shape) == len(b.Shape)
	}
	for _, other := range m.versions {
		if !slices.EqualFunc(f.Inputs, other.Inputs, same) || !slices.EqualFunc(f.Outputs, other.Outputs, same) {
			return fmt.Errorf("the inputs and outputs of %s differ in name, type or rank from one of its sizes to another", f.Name)
		}
	}
	sizes := map[string][]int{}
	var axes []string
	for i, p := range f.Inputs {
		dims := dimsOf(p)
		for _, a := range p.Varying {
			dims[a.Index] = text(a.Name)
			if sizes[a.Name] == nil {
				sizes[a.Name] = m.across(func(f *program.Func) int { return f.Inputs[i].Shape[a.Index] })
				axes = append(axes, a.Name)
				m.Sizes = append(m.Sizes, text(a.Name)+" may be "+alternatives(sizes[a.Name]))
			}
		}
		m.Inputs = append(m.Inputs, newVariable(names, p, dims))
	}
	for i, p := range f.Outputs {
		dims := dimsOf(p)
		for axis := range dims {
			if own := m.across(func(f *program.Func) int { return f.Outputs[i].Shape[axis] }); slices.Min(own) != slices.Max(own) {
				dims[axis] = axisName(f, sizes, own)
			}
		}
		if p.Bound != nil {
			dims[p.Bound.Axis] = "≤" + dims[p.Bound.Axis]
		}
		m.Outputs = append(m.Outputs, newVariable(names, p, dims))
	}
	for _, axis := range axes {
		m.SizeParams = append(m.SizeParams, names.declare(axis))
	}
	return nil
}

// across returns a size in each version of the function.
func (m *method) across(size func(*program.Func) int) (sizes []int) {
	for _, f := range m.versions {
		sizes = append(sizes, size(f))
	}
	return sizes
}

// axisName names the varying axis whose sizes an output's axis follows, or else lists those.
func axisName(f *program.Func, sizes map[string][]int, own []int) string {
	for _, p := range f.Inputs {
		for _, a := range p.Varying {
			if slices.Equal(sizes[a.Name], own) {
				return text(a.Name)
			}
		}
	}
	return alternatives(own)
}

func alternatives(sizes []int) string {
	words := dimsOf(program.Port{Shape: slices.Compact(slices.Sorted(slices.Values(sizes)))})
	last := len(words) - 1
	return strings.TrimPrefix(strings.Join(words[:last], ", ")+" or "+words[last], " or ")
}

func dimsOf(p program.Port) []string {
	dims := make([]string, len(p.Shape))
	for i, d := range p.Shape {
		dims[i] = strconv.Itoa(d)
	}
	return dims
}

func newVariable(names scope, p program.Port, dims []string) variable {
	v := variable{
		Name: names.declare(p.Name), Type: goTypes[p.DType], Scalar: len(p.Shape) == 0,
		Tensor: fmt.Sprintf("%v[%s]", p.DType, strings.Join(dims, ",")),
	}
	if p.IsSize() {
		v.Type, v.Tensor = "int", "a size"
	} else if !v.Scalar {
		v.Type = "[]" + v.Type
	}
	if v.Name != p.Name {
		v.Tensor += ", named " + strconv.Quote(p.Name)
	}
	return v
}
