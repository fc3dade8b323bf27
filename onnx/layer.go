package onnx

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/nn/functional"
	"github.com/gradc/gradc/onnx/internal/importer"
)

// Build is the model as gradc.Compile takes it. It declares the weights, and the
// function "Run", which has the model's inputs and outputs under their own names.
func (m *Model) Build(g *builder.Graph) {
	layer := NewLayer(g, m)
	if layer.model == nil {
		return
	}
	g.Func("Run", func(f *builder.Func) {
		var inputs []builder.Value
		varies := false
		for _, in := range m.Inputs() {
			if in.Shape == nil {
				g.Errorf("the file gives no shape for the input %q; give one with -shape or Model.WithShape", in.Name)
				return
			}
			x := f.Input(in.Name, in.DType, in.Shape...)
			for axis, name := range in.Axes {
				if name != "" {
					x, varies = x.Vary(axis, name), true
				}
			}
			inputs = append(inputs, x)
		}
		for i, y := range layer.ApplyAll(inputs...) {
			if varies && i == 0 { // files do not say which sizes go together
				y = y.Allow(diag.FixedSize)
			}
			f.Output(m.outputs[i], y)
		}
	})
}

// A Layer is an ONNX model as a part of another model.
type Layer struct {
	g       *builder.Graph
	model   *Model // nil after an error
	failed  []builder.Tensor
	weights []*builder.Variable
}

// NewLayer declares the weights of m in the scope g, under their own names. They
// are parameters, to be frozen or trained as any are. But batch norm's statistics,
// lone numbers such as an epsilon, and masks that hold infinities are states. The matrices
// of MatMul, Gemm and Gather nodes follow [builder.Graph.WithPrecision].
func NewLayer(g *builder.Graph, m *Model) *Layer {
	if m == nil || m.program == nil {
		return &Layer{failed: []builder.Tensor{g.Errorf("NewLayer needs a model from Load or Parse")}}
	}
	if err := m.Supported(); err != nil {
		return &Layer{failed: slices.Repeat([]builder.Tensor{g.Errorf("%v", err)}, len(m.outputs))}
	}
	l := &Layer{g: g, model: m}
	for _, w := range m.program.Weights {
		l.weights = append(l.weights, declare(g.WithType(w.Data.DType), w))
	}
	return l
}

func declare(g *builder.Graph, w importer.Weight) *builder.Variable {
	init, dims := builder.Data(builder.Shared{Array: w.Data, Block: w.Block}), w.Data.Shape
	switch {
	case !w.Trained:
		return g.State(w.Name, init, dims...)
	case w.Use == importer.Table:
		return functional.Table(g, w.Name, init, dims[0], dims[1])
	case w.Use == importer.ByRows:
		return functional.Weight(g, w.Name, init, dims[0], dims[1], false)
	case w.Use == importer.ByColumns:
		return functional.Weight(g, w.Name, init, dims[1], dims[0], true)
	}
	return g.Param(w.Name, init, dims...)
}

// Weight returns the variable that the file calls name. It is an error if there is none.
func (l *Layer) Weight(name string) *builder.Variable {
	if l.model == nil {
		return &builder.Variable{Tensor: l.failed[0]}
	}
	for i, w := range l.model.program.Weights {
		if w.Name == name {
			return l.weights[i]
		}
	}
	return &builder.Variable{Tensor: l.g.Errorf("the ONNX model has no weight %q", name)}
}

// Apply returns the first output of a model that has one input.
func (l *Layer) Apply(x builder.Value) builder.Tensor { return l.ApplyAll(x)[0] }

// ApplyAll returns the model's outputs, given a value for each of [Model.Inputs].
//
// A model that was exported for a batch of exactly one takes any batch: it is
// applied to all the rows side by side.
func (l *Layer) ApplyAll(inputs ...builder.Value) []builder.Tensor {
	if l.model == nil {
		return slices.Clone(l.failed)
	}
	declared := l.model.Inputs()
	if len(inputs) != len(declared) {
		return l.failf("the ONNX model takes %v, but is given %d inputs", declared, len(inputs))
	}
	xs, batched := make([]builder.Tensor, len(inputs)), len(inputs) > 0
	for i, in := range declared {
		xs[i] = builder.TensorOf(inputs[i])
		batched = batched && xs[i].Rank() > 0 && xs[i].Dim(0) != 1 && len(in.Shape) > 0 && in.Shape[0] == 1 && in.Axes[0] == ""
	}
	for i, in := range declared {
		shape := xs[i].Shape()
		if batched {
			shape[0] = 1
		}
		if xs[i].DType() != in.DType || !in.fits(shape) {
			return l.failf("the ONNX model takes %v, not %v", in, xs[i])
		}
	}
	if batched {
		return l.eachRow(xs)
	}
	return l.run(xs)
}

func (l *Layer) run(xs []builder.Tensor) []builder.Tensor {
	ys, err := l.model.program.Run(l.g, l.weights, xs)
	if err != nil {
		return l.failf("on the inputs %v, %v", xs, err)
	}
	for _, port := range l.model.file.Graph.Outputs {
		if i, t := slices.Index(l.model.outputs, port.Name), l.model.typeOf(port); i >= 0 && t.IsHalf() {
			ys[i] = ys[i].To(t)
		}
	}
	return ys
}

func (l *Layer) eachRow(xs []builder.Tensor) []builder.Tensor {
	ys := builder.Vmap(func(rows []builder.Tensor) []builder.Tensor {
		for i, row := range rows {
			rows[i] = row.Unsqueeze(0)
		}
		return l.run(rows)
	}, xs)
	for i, y := range ys {
		if y.Rank() > 1 {
			ys[i] = y.Squeeze(1)
		}
	}
	if len(ys) < len(l.model.outputs) { // Vmap failed before it saw them
		return slices.Repeat(ys[:1], len(l.model.outputs))
	}
	return ys
}

// failf reports an error, and returns a poisoned tensor for each output.
func (l *Layer) failf(format string, args ...any) []builder.Tensor {
	return slices.Repeat([]builder.Tensor{l.g.Errorf(format, args...)}, len(l.model.outputs))
}
