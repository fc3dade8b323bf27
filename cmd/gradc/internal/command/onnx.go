package command

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
)

// isONNX reports whether MODEL is named as an ONNX file is, or starts as one does:
// with the field that holds its version.
func (s *source) isONNX() bool {
	if !s.isFile() || strings.EqualFold(filepath.Ext(s.path), ".onnx") {
		return s.isFile()
	}
	f, err := os.Open(s.path)
	if err != nil {
		return false
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 1))
	return string(start) == "\x08"
}

func (s *source) readONNX() (*model, error) {
	m, err := onnx.LoadOptions{KeepHalf: s.keepHalf}.Load(s.path)
	if err != nil {
		return nil, err
	}
	if err := m.Supported(); err != nil {
		return nil, fmt.Errorf("%s: %w", s.path, err)
	}
	for _, name := range m.Outputs() {
		if classes := m.Classes(name); classes != nil {
			fmt.Fprintf(os.Stderr, "note: the output %q holds indices into the classes %q\n", name, classes)
		}
	}
	if s.inputs != nil {
		m, err = s.fitToInputs(m)
	} else {
		m, err = s.fitToFlags(m)
	}
	if err != nil {
		return nil, err
	}
	return build(m.Build)
}

// fitToInputs gives each input the shape of its file. It binds those that decide a
// shape, and those that replace a weight, and takes them out of s.inputs.
func (s *source) fitToInputs(m *onnx.Model) (*onnx.Model, error) {
	inputs := m.Inputs()
	for _, name := range s.inputs.names() {
		a, err := readTensor(s.inputs[name], 0)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(inputs, func(in onnx.Input) bool { return in.Name == name }); i >= 0 && !inputs[i].Decides {
			m, err = m.WithShape(name, a.Shape...)
		} else {
			m, err = m.Bind(name, arrays.Tensor(a))
			delete(s.inputs, name)
		}
		if err != nil {
			return nil, fmt.Errorf("-in %s: %w", name, err)
		}
	}
	var missing []string
	for _, in := range m.Inputs() {
		if _, ok := s.inputs[in.Name]; !ok {
			missing = append(missing, in.String())
		}
	}
	return m, missingInputs(missing)
}

// fitToFlags applies -bind, -shape and -size. A file has no sizes of its own for its
// varying axes, so the least that -size gives is declared.
func (s *source) fitToFlags(m *onnx.Model) (*onnx.Model, error) {
	for _, name := range s.bound.names() {
		a, err := parseNumbers(s.bound[name])
		var value any
		if err == nil {
			value = elements(a)
		} else if a, err = readTensor(s.bound[name], 0); err == nil {
			value = arrays.Tensor(a)
		}
		if err == nil {
			m, err = m.Bind(name, value)
		}
		if err != nil {
			return nil, fmt.Errorf("-bind %s: %w", name, err)
		}
	}
	for _, name := range s.shapes.names() {
		a, err := parseNumbers(s.shapes[name])
		if err != nil || a.DType != ir.I64 {
			return nil, usagef("-shape %s: %q is not a list of sizes", name, s.shapes[name])
		}
		var shape []int
		for _, size := range ir.Elems[int64](a) {
			shape = append(shape, int(size))
		}
		if m, err = m.WithShape(name, shape...); err != nil {
			return nil, fmt.Errorf("-shape %s: %w", name, err)
		}
	}
	least := map[string]int{}
	for axis, list := range s.sizes {
		least[axis] = list[0]
	}
	m, err := m.WithSizes(least)
	if err != nil {
		return nil, fmt.Errorf("-size: %w", err)
	}
	return m, nil
}

// parseNumbers reads numbers or bools with commas between, as I64 if all are whole.
func parseNumbers(text string) (*ir.Array, error) {
	var whole []int64
	var all []float64
	for _, item := range strings.Fields(strings.NewReplacer(",", " ", "[", "", "]", "", "true", "1", "false", "0").Replace(text)) {
		v, err := strconv.ParseFloat(item, 64)
		if err != nil {
			return nil, err
		}
		all = append(all, v)
		if n, err := strconv.ParseInt(item, 10, 64); err == nil {
			whole = append(whole, n)
		}
	}
	if len(whole) == len(all) {
		return ir.ArrayOf(whole, len(whole)), nil
	}
	return ir.ArrayOf(all, len(all)), nil
}
