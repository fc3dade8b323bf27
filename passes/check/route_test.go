package check_test

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/diagtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

// A join is what a function has between two layers.
type join func(h tensor) tensor

// joined declares two layers, which Step joins by one function and Predict by another.
func joined(g graph, trained, used join) {
	hidden, out, opt := linear(g, "hidden", 4, 6), linear(g, "out", 6, 1), adam(g, "")
	step(g, func(b batch) { opt.Step(mse(out.Apply(trained(hidden.Apply(b.x))), b.y).Backward()) })
	g.Func("Predict", func(f fn) { f.Output("y", out.Apply(used(hidden.Apply(inputs(f).x)))) })
}

func TestJoinsThatDiffer(t *testing.T) {
	nothing := func(h tensor) tensor { return h }
	dropped := func(h tensor) tensor { return nn.NewDropout(h.Graph(), 0.1).Apply(h.ReLU()) }
	for name, test := range map[string]struct {
		trained, used join
		faulty        bool
	}{
		"missing in use":        {tensor.GELU, nothing, true},
		"missing in training":   {nothing, tensor.SiLU, true},
		"missing, with dropout": {dropped, nothing, true},
		"another":               {tensor.Tanh, func(h tensor) tensor { return h.LeakyReLU(0.1) }, true},

		"dropout":          {dropped, tensor.ReLU, false},
		"noise":            {func(h tensor) tensor { return h.Tanh().Add(h.RandnLike()) }, tensor.Tanh, false},
		"an approximation": {tensor.GELU, tensor.GELUTanh, false},
		"by hand":          {tensor.SiLU, func(h tensor) tensor { return h.Mul(h.Sigmoid()) }, false},
		"a hard code":      {tensor.Tanh, tensor.Sign, false},
		"straight through": {func(h tensor) tensor { return h.Add(h.Tanh().Sub(h).Detach()) }, tensor.Tanh, false},
		"a sample":         {func(h tensor) tensor { return h.Add(h.Exp().Mul(h.RandnLike())) }, nothing, false},
		"an op of its own": {func(h tensor) tensor { return h.Graph().Op("Gate", h.Tanh, h) }, tensor.Tanh, false},
	} {
		t.Run(name, func(t *testing.T) {
			found := diagtest.Findings(func(g graph) { joined(g, test.trained, test.used) })
			if reported := len(found) == 1 && found[0].Code == diag.LayerMismatch; reported != test.faulty || len(found) > 0 && !reported {
				t.Errorf("want a layer mismatch: %v, but got\n%v", test.faulty, found)
			}
		})
	}
}

func TestLayerMismatch(t *testing.T) {
	models{
		"the last norm after a residual block": func(g graph) {
			embed, block := nn.NewEmbedding(g.Scope("embed"), 3, 4), mlp(g, "block", 4, 4)
			norm, head, opt := nn.NewRMSNorm(g.Scope("norm"), 4), linear(g, "head", 4, 1), adam(g, "")
			trunk := func(ids tensor) tensor {
				h := embed.Apply(ids)
				return h.Add(block.Apply(h))
			}
			step(g, func(b batch) { opt.Step(mse(head.Apply(norm.Apply(trunk(b.class))), b.y).Backward()) })
			g.Func("Predict", func(f fn) {
				f.Output("y", head.Apply(trunk(inputs(f).class))) // WARNING layer-mismatch "Step trains them with RMSNorm"
			})
		},
		"a norm and an activation in the other order": func(g graph) {
			conv, norm := nn.NewConv1d(g.Scope("conv"), 1, 2, 1, nn.NoBias()), nn.NewBatchNorm(g.Scope("norm"), 2)
			head, opt := linear(g, "head", 4, 3), adam(g, "")
			step(g, func(b batch) {
				h := nn.MaxPool1d(norm.Apply(conv.Apply(b.x.Unsqueeze(1))).ReLU(), 2)
				opt.Step(loss.CrossEntropy(head.Apply(h.Flatten(1)), b.class).Backward())
			})
			g.Func("Predict", func(f fn) {
				h := nn.MaxPool1d(norm.Apply(conv.Apply(inputs(f).x.Unsqueeze(1)).ReLU()), 2)
				f.Output("z", head.Apply(h.Flatten(1))) // WARNING layer-mismatch "has ReLU and then BatchNorm"
			})
		},
		"weights by hand": func(g graph) {
			w1, w2 := g.Param("w1", builder.Normal(1), 4, 6), g.Param("w2", builder.Normal(1), 1, 6)
			opt := adam(g, "")
			step(g, func(b batch) { opt.Step(mse(b.x.MatMul(w1).ReLU().MatMul(w2.T()), b.y).Backward()) })
			g.Func("Predict", func(f fn) {
				f.Output("y", inputs(f).x.MatMul(w1).MatMul(w2.T())) // WARNING layer-mismatch "between w1 and w2"
			})
		},
		"twin: accepted, and compared": func(g graph) {
			hidden, out, opt := linear(g, "hidden", 4, 6), linear(g, "out", 6, 1), adam(g, "")
			step(g, func(b batch) { opt.Step(mse(out.Apply(hidden.Apply(b.x).Tanh()), b.y).Backward()) })
			g.Func("Linearized", func(f fn) { f.Output("y", out.Apply(hidden.Apply(inputs(f).x)).Allow(diag.LayerMismatch)) })
			g.Func("Gap", func(f fn) {
				h := hidden.Apply(inputs(f).x)
				f.Output("gap", out.Apply(h).Sub(out.Apply(h.Tanh())))
			})
		},
		"twin: parts of the model, and another last step": func(g graph) {
			encoder, middle, decoder := linear(g, "encoder", 4, 2), linear(g, "middle", 2, 2), linear(g, "decoder", 2, 4)
			opt := adam(g, "")
			step(g, func(b batch) {
				opt.Step(loss.BCEWithLogits(decoder.Apply(middle.Apply(encoder.Apply(b.x).ReLU()).Tanh()), b.x).Backward())
			})
			g.Func("Encode", func(f fn) { f.Output("code", encoder.Apply(inputs(f).x)) })
			g.Func("Decode", func(f fn) { f.Output("x", decoder.Apply(f.Input("code", ir.F32, 8, 2)).Sigmoid()) })
			g.Func("ExitEarly", func(f fn) { f.Output("x", decoder.Apply(encoder.Apply(inputs(f).x))) })
		},
		"twin: similar words in a tied table": func(g graph) {
			embed, opt := nn.NewEmbedding(g.Scope("embed"), 3, 4), adam(g, "")
			step(g, func(b batch) {
				words := b.Input("words", ir.I64, 8).Vary(0, "batch")
				opt.Step(loss.CrossEntropy(embed.Apply(words).Tanh().Linear(embed.Weight), b.class).Backward())
			})
			g.Func("Similar", func(f fn) { f.Output("scores", embed.Apply(inputs(f).class).Linear(embed.Weight)) })
		},
	}.check(t)
}
