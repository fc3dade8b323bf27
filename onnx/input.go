package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
	"github.com/gradc/gradc/runtime"
)

// An Input describes an input of a model.
type Input struct {
	Name  string
	DType ir.DType

	// Shape has the sizes that [Model.Build] declares. It is nil if the file
	// does not even give the rank.
	Shape []int

	// Axes names each axis that may take other sizes; the rest have "". One that
	// the file does not name is called after its input and its place, as in "x.0".
	Axes []string

	// Decides says that a shape, or the choice of a branch, depends on the input's
	// value. Such an input usually needs [Model.Bind].
	Decides bool
}

// String returns the input as in "x f32[batch,3]".
func (in Input) String() string {
	if in.Shape == nil {
		return fmt.Sprint(in.Name, " ", in.DType)
	}
	sizes := make([]string, len(in.Shape))
	for i, size := range in.Shape {
		sizes[i] = cmp.Or(in.Axes[i], strconv.Itoa(size))
	}
	return fmt.Sprintf("%s %v[%s]", in.Name, in.DType, strings.Join(sizes, ","))
}

// fits reports whether the input may have a shape. Axes of one name need not agree:
// files misname them.
func (in Input) fits(shape []int) bool {
	for i, size := range in.Shape {
		if i >= len(shape) || in.Axes[i] == "" && shape[i] != size {
			return false
		}
	}
	return in.Shape == nil || len(shape) == len(in.Shape)
}

// Inputs describes the inputs that are not bound, in order. Weights are not among
// them, even if the file lists them as inputs.
func (m *Model) Inputs() []Input {
	inputs := make([]Input, len(m.program.Inputs))
	for i, in := range m.program.Inputs {
		inputs[i] = m.describe(in.Port)
		inputs[i].Decides = in.Decides
		if shape, ok := m.shapes[in.Name]; ok {
			inputs[i].Shape, inputs[i].Axes = append([]int{}, shape...), make([]string, len(shape))
		}
	}
	return inputs
}

// anonymous holds what exporters call an axis for which they have no name.
var anonymous = []string{"", "?", "None", "-1", "unk"}

func (m *Model) describe(port onnxpb.Port) Input {
	in := Input{Name: port.Name, DType: m.typeOf(port)}
	if !port.Ranked {
		return in
	}
	in.Shape, in.Axes = make([]int, len(port.Dims)), make([]string, len(port.Dims))
	for i, dim := range port.Dims {
		if in.Shape[i] = dim.Size; dim.Size >= 0 {
			continue
		}
		in.Axes[i] = fmt.Sprint(port.Name, ".", i)
		if _, apart := m.sizes[in.Axes[i]]; !apart && !slices.Contains(anonymous, dim.Name) {
			in.Axes[i] = dim.Name
		}
		in.Shape[i] = 1
		if size, ok := m.sizes[in.Axes[i]]; ok {
			in.Shape[i] = size
		}
	}
	return in
}

// input returns what the file declares of an input.
func (m *Model) input(name string) (Input, error) {
	for _, port := range m.file.Graph.Inputs {
		if port.Name == name {
			return m.describe(port), nil
		}
	}
	return Input{}, fmt.Errorf("the model has no input %q; it takes %v", name, m.Inputs())
}

// WithSizes returns the model whose varying axes have these sizes at first, in place
// of 1. An axis that shares its name with others by mistake is set apart by giving
// it a size under its place, as in "x.1".
func (m *Model) WithSizes(sizes map[string]int) (*Model, error) {
	sized := *m
	for axis, size := range sizes {
		sized.sizes = with(sized.sizes, axis, size)
	}
	var axes []string
	for _, in := range sized.Inputs() {
		axes = append(axes, in.Axes...)
	}
	for _, axis := range slices.Sorted(maps.Keys(sizes)) {
		if axis == "" || !slices.Contains(axes, axis) {
			return nil, fmt.Errorf("no input has a varying axis named %q; the model takes %v", axis, m.Inputs())
		}
		if sizes[axis] < 0 {
			return nil, fmt.Errorf("the size of %s must be at least 0, not %d", axis, sizes[axis])
		}
	}
	return &sized, nil
}

// WithShape returns the model in which an input has just this shape.
func (m *Model) WithShape(input string, shape ...int) (*Model, error) {
	in, err := m.input(input)
	if err != nil {
		return nil, err
	}
	if !in.fits(shape) {
		return nil, fmt.Errorf("the input %v cannot have the shape %v", in, shape)
	}
	shaped := *m
	shaped.shapes = with(m.shapes, input, slices.Clone(shape))
	return &shaped, nil
}

// Bind returns the model in which an input is a constant, and no longer an input.
// value is a number, a bool, a slice of these or a *[runtime.Tensor]. It is converted
// to the input's type, and takes its shape if that is fixed.
func (m *Model) Bind(input string, value any) (*Model, error) {
	in, err := m.input(input)
	if err != nil {
		return nil, err
	}
	a, shaped := arrayOf(value)
	if a == nil {
		return nil, fmt.Errorf("the value of %s must be a number, a bool, a slice of these or a *Tensor, not %T", input, value)
	}
	if a, err = arrays.Convert(a, in.DType); err != nil {
		return nil, fmt.Errorf("the value of %s: %w", input, err)
	}
	declared := ir.Type{DType: in.DType, Shape: in.Shape}
	if !in.fits(a.Shape) && (!shaped || a.Elements() == 1) && declared.Elements() == a.Elements() {
		a.Type = declared
	}
	if !in.fits(a.Shape) {
		return nil, fmt.Errorf("the input %v cannot have the shape %v", in, a.Shape)
	}
	bound := *m
	bound.bound = with(m.bound, input, a)
	return bound.linked()
}

// arrayOf copies a value, and reports whether it states its own shape.
func arrayOf(value any) (a *ir.Array, shaped bool) {
	if t, ok := value.(*runtime.Tensor); ok && t != nil {
		return arrays.FromTensor(t), true
	}
	v := reflect.ValueOf(value)
	if !v.IsValid() {
		return nil, false
	}
	var shape []int
	if v.Kind() == reflect.Slice {
		shape = []int{v.Len()}
	} else {
		v = reflect.Append(reflect.Zero(reflect.SliceOf(v.Type())), v)
	}
	switch zero := reflect.Zero(v.Type().Elem()); {
	case zero.CanFloat():
		return ir.ArrayOf(elements(v, reflect.Value.Float), shape...), false
	case zero.CanInt():
		return ir.ArrayOf(elements(v, reflect.Value.Int), shape...), false
	case zero.Kind() == reflect.Uint8:
		return ir.ArrayOf(v.Bytes(), shape...), false
	case zero.Kind() == reflect.Bool:
		return ir.ArrayOf(elements(v, reflect.Value.Bool), shape...), false
	}
	return nil, false
}

func elements[T any](list reflect.Value, get func(reflect.Value) T) []T {
	elems := make([]T, list.Len())
	for i := range elems {
		elems[i] = get(list.Index(i))
	}
	return elems
}
