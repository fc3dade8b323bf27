package nn_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

// These are the models of testdata/make.py.

func cnn(g *builder.Graph) nn.Layer {
	return nn.Sequential{
		nn.NewConv2d(g.Scope("conv1"), 2, 4, 3, nn.Padding(1), nn.NoBias()),
		nn.NewBatchNorm(g.Scope("bn"), 4),
		nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x.ReLU(), 2) }),
		nn.NewDropout(g, 0.5),
		nn.NewConv2d(g.Scope("conv2"), 4, 6, []int{1, 3}, nn.Groups(2)),
		nn.Func(func(x builder.Tensor) builder.Tensor { return nn.AdaptiveAvgPool2d(x, 1).Flatten(1) }),
		nn.NewLinear(g.Scope("fc"), 6, 5),
	}
}

func transformer(g *builder.Graph) nn.Layer {
	embed := nn.NewEmbedding(g.Scope("embed"), 7, 8)
	first := nn.NewTransformerEncoderLayer(g.Scope("first"), 8, 2, 12, nn.BatchFirst())
	second := nn.NewTransformerEncoderLayer(g.Scope("second"), 8, 4, 6,
		nn.BatchFirst(), nn.Activation(builder.Tensor.GELU), nn.NormFirst(), nn.NoBias(), nn.Causal())
	head := nn.NewLinear(g.Scope("head"), 8, 7, nn.Tied(embed.Weight), nn.NoBias())
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		return head.Apply(second.Apply(first.Masked(embed.Apply(x), nn.KeyPadding(x.Eq(0)))))
	})
}

func reader(g *builder.Graph) nn.Layer {
	lstm := nn.NewLSTM(g.Scope("lstm"), 6, 3, nn.Bidirectional())
	gru := nn.NewGRU(g.Scope("gru"), 6, 6, nn.Layers(2))
	attn := nn.NewMultiheadAttention(g.Scope("attn"), 6, 3)
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		return attn.Attend(gru.Apply(x.Slice(0, 0, 2)), lstm.Apply(x), x)
	})
}

func translator(g *builder.Graph) nn.Layer {
	embed := nn.NewEmbedding(g.Scope("embed"), 7, 8)
	first := nn.NewTransformerDecoderLayer(g.Scope("first"), 8, 2, 6, nn.BatchFirst())
	second := nn.NewTransformerDecoderLayer(g.Scope("second"), 8, 4, 6,
		nn.BatchFirst(), nn.Activation(builder.Tensor.GELU), nn.NormFirst(), nn.NoBias(), nn.Causal())
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		target, memory := x.Slice(1, 1, builder.End), embed.Apply(x)
		h := first.Apply(embed.Apply(target), memory, nn.Causal(), nn.KeyPadding(target.Eq(0)), nn.MemoryPadding(x.Eq(0)))
		return second.Apply(h, memory, nn.MemoryMask(g.Const(true, 4, 5).Triu(0)))
	})
}

func cells(g *builder.Graph) nn.Layer {
	lstm, gru := nn.NewLSTMCell(g.Scope("lstm"), 3, 4), nn.NewGRUCell(g.Scope("gru"), 4, 5)
	rnn := nn.NewRNNCell(g.Scope("rnn"), 5, 2, nn.NoBias(), nn.Activation(builder.Tensor.ReLU))
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		var h, c, u, r builder.Value
		var ys []builder.Tensor
		for i := range x.Dim(0) {
			h, c = lstm.Apply(x.Index(0, i), h, c)
			u = gru.Apply(h, u)
			r = rnn.Apply(u, r)
			ys = append(ys, builder.Cat(1, builder.TensorOf(c), builder.TensorOf(u), builder.TensorOf(r)))
		}
		return builder.Stack(0, ys...)
	})
}

func packed(g *builder.Graph) nn.Layer {
	lstm := nn.NewLSTM(g.Scope("lstm"), 3, 2, nn.Layers(2), nn.Bidirectional(), nn.BatchFirst())
	gru := nn.NewGRU(g.Scope("gru"), 4, 2, nn.BatchFirst())
	rnn := nn.NewRNN(g.Scope("rnn"), 2, 2, nn.Bidirectional(), nn.BatchFirst())
	lengths := nn.Lengths(g.Const([]int{2, 4, 1}))
	spoil := g.Const(append(make([]float32, 11), float32(math.NaN())), 3, 4, 1) // in the padding
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		y, h, c := lstm.From(x.Add(spoil.To(x.DType())), nil, nil, lengths)
		y, u := gru.From(y, h.Narrow(0, 0, 1), lengths)
		y, r := rnn.From(y, nil, lengths)
		return builder.Cat(0, y.CumSum(1).Flatten(), h.Flatten(), c.Flatten(), u.Flatten(), r.Flatten())
	})
}

var models = map[string]struct {
	declare func(*builder.Graph) nn.Layer
	input   ir.Type
	output  []int
}{
	"cnn":         {cnn, ir.Type{DType: ir.F32, Shape: []int{3, 2, 7, 8}}, []int{3, 5}},
	"transformer": {transformer, ir.Type{DType: ir.I64, Shape: []int{2, 5}}, []int{2, 5, 7}},
	"reader":      {reader, ir.Type{DType: ir.F32, Shape: []int{4, 2, 6}}, []int{2, 2, 6}},
	"translator":  {translator, ir.Type{DType: ir.I64, Shape: []int{2, 5}}, []int{2, 4, 8}},
	"cells":       {cells, ir.Type{DType: ir.F32, Shape: []int{3, 2, 3}}, []int{3, 2, 11}},
	"packed":      {packed, ir.Type{DType: ir.F32, Shape: []int{3, 4, 3}}, []int{114}},
}

func TestGradientsAgreeWithFiniteDifferences(t *testing.T) {
	for _, name := range []string{"translator", "cells", "packed"} {
		t.Run(name, func(t *testing.T) {
			gradtest.Gradients(t, func(g *builder.Graph) {
				m := models[name]
				model := m.declare(g)
				g.Func("F", func(f *builder.Func) { f.Output("y", model.Apply(f.Input("x", m.input.DType, m.input.Shape...))) })
			}, gradtest.Order(1))
		})
	}
}

func TestStateDictsGivePyTorchsOutputsAndGradients(t *testing.T) {
	for name, m := range models {
		t.Run(name, func(t *testing.T) {
			var compared []string
			prog := compile(t, func(g *builder.Graph) {
				model, test := m.declare(g), g.Scope("test")
				x := test.WithType(m.input.DType).State("x", builder.Fill(0), m.input.Shape...)
				wants := []*builder.Variable{test.State("y", builder.Fill(0), m.output...)}
				for _, p := range g.Params() {
					wants = append(wants, test.Scope("grad").State(p.Name(), builder.Fill(0), p.Shape()...))
				}
				g.Func("Errors", func(f *builder.Func) {
					y := model.Apply(x)
					var errs []builder.Tensor
					for i, got := range append([]builder.Tensor{y}, builder.Grad(y.Square().Sum(), g.Params()...)...) {
						errs = append(errs, got.Sub(wants[i]).Abs().Amax().Div(wants[i].Abs().Amax()))
						compared = append(compared, wants[i].Name())
					}
					f.Output("errors", builder.Stack(0, errs...))
				})
			})
			if err := prog.Load("testdata/"+name+".safetensors", gradc.WeightsOnly()); err != nil {
				t.Fatal(err)
			}
			for i, err := range call(t, prog, "Errors") {
				if !(err < 1e-4) {
					t.Errorf("%s has a relative error of %v", compared[i], err)
				}
			}
		})
	}
}
