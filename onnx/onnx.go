// Package onnx runs, differentiates and fine-tunes ONNX models, and exports gradc's
// own functions as ONNX.
//
// A file becomes builder calls, so it gets the same gradients and kernels as any
// model. To run one as it is, compile [Model.Build]. To use it inside a model of
// your own, make it a [Layer]. docs/onnx.md lists the supported ops.
package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/internal/importer"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// A Model is the contents of an ONNX file. It never changes: the methods that
// adjust it return another, which shares its weights.
type Model struct {
	file    *onnxpb.Model
	options LoadOptions
	outputs []string
	bound   map[string]*ir.Array
	shapes  map[string][]int // from [Model.WithShape]
	sizes   map[string]int   // from [Model.WithSizes]
	program *importer.Program
}

// Load reads a model from a file. Any external data must lie in the file's folder, or below it.
// If path is a link, as in Hugging Face's cache, the folder that it leads to serves too.
func Load(path string) (*Model, error) { return LoadOptions{}.Load(path) }

// Parse reads a model that has no external data from the bytes of its file.
func Parse(data []byte) (*Model, error) { return LoadOptions{}.Parse(data) }

// LoadOptions say how a file is read. The zero value is what [Load] and [Parse] use.
type LoadOptions struct {
	// KeepHalf leaves the weights, inputs and outputs that are float16 or bfloat16 in
	// those types. Otherwise they become F32. The nodes compute in F32 either way.
	KeepHalf bool
}

// Load is like the function [Load], with the options o.
func (o LoadOptions) Load(path string) (*Model, error) {
	data, err := onnxpb.ReadModel(path)
	if err != nil {
		return nil, err
	}
	m, err := o.decode(data, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Parse is like the function [Parse], with the options o.
func (o LoadOptions) Parse(data []byte) (*Model, error) {
	block, err := memory.NewBlock(len(data))
	if err != nil {
		return nil, err
	}
	block.Write(0, data)
	return o.decode(block, "")
}

func (o LoadOptions) decode(data *memory.Block, path string) (*Model, error) {
	file, err := onnxpb.Decode(data, path, o.KeepHalf)
	if err != nil {
		return nil, err
	}
	importer.Arrange(file)
	var names []string
	for _, port := range file.Graph.Outputs {
		names = append(names, port.Name)
	}
	return (&Model{file: file, options: o}).Tap(names...)
}

// typeOf returns the type that the model gives a port. An error is among those of [Model.Supported].
func (m *Model) typeOf(port onnxpb.Port) ir.DType {
	t, _ := port.Elem.DType()
	if !m.options.KeepHalf {
		return t.Widened()
	}
	return t
}

func (m Model) linked() (_ *Model, err error) {
	if m.program, err = importer.Link(m.file, m.outputs, m.bound); err != nil {
		return nil, err
	}
	return &m, nil
}

// Supported returns nil if gradc has every op and element type that the outputs need.
// If not, the error lists those that it lacks, with their nodes. Such a model
// cannot be built, but [Model.Tap] may find a part of it that can.
func (m *Model) Supported() error { return m.program.Unsupported }

// Outputs returns the names of the outputs.
func (m *Model) Outputs() []string { return slices.Clone(m.outputs) }

// Classes returns the names of a classifier's classes, if the file has that output give one
// of them. gradc has no strings, so the output holds an index into this list instead.
// For any other output, Classes returns nil.
func (m *Model) Classes(output string) []string {
	if i := slices.Index(m.outputs, output); i >= 0 {
		return slices.Clone(m.program.Classes(i))
	}
	return nil
}

// Values returns the names of all that the nodes of the file's main graph compute, in the file's order.
func (m *Model) Values() []string {
	var names []string
	for _, n := range m.file.Graph.Nodes {
		names = append(names, n.Outputs...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// Tap returns the model whose outputs are the named values, which may be any of
// [Model.Values]. It has only the nodes and the weights that these need.
func (m *Model) Tap(names ...string) (*Model, error) {
	tapped := *m
	tapped.outputs = nil
	for _, name := range names {
		if !slices.Contains(tapped.outputs, name) {
			tapped.outputs = append(tapped.outputs, name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("the model needs at least one output")
	}
	return tapped.linked()
}

// with returns a copy of a map that has one more entry.
func with[V any](old map[string]V, key string, value V) map[string]V {
	updated := map[string]V{}
	maps.Copy(updated, old)
	updated[key] = value
	return updated
}
