package check_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

// towers trains two towers on the loss that body makes of their unit vectors, and of labels that pair them.
func towers(g graph, body func(a, b, labels tensor) tensor) {
	left, right, opt := linear(g, "left", 4, 3), linear(g, "right", 4, 3), adam(g, "")
	g.TrainFunc("Step", func(f fn) {
		a := nn.Normalize(left.Apply(f.Input("a", ir.F32, 8, 4)), 1)
		b := nn.Normalize(right.Apply(f.Input("b", ir.F32, 8, 4)), 1)
		opt.Step(body(a, b, g.Arange(ir.I64, 8)).Backward())
	})
}

// contrast is like towers, with a symmetric cross-entropy of the logits that scale makes of the cosines.
func contrast(g graph, scale func(cos tensor) tensor) {
	towers(g, func(a, b, labels tensor) tensor {
		z := scale(a.MatMul(b.T()))
		return loss.CrossEntropy(z, labels).Add(loss.CrossEntropy(z.T(), labels))
	})
}

func TestShrunkCosines(t *testing.T) {
	models{
		"times a temperature": func(g graph) {
			contrast(g, func(cos tensor) tensor {
				return cos.Mul(0.07) // WARNING double-squash "within ±0.07" "1.15 times"
			})
		},
		"times a temperature that is learned within bounds": func(g graph) {
			temperature := g.Param("temperature", builder.Fill(0.07))
			contrast(g, func(cos tensor) tensor {
				return temperature.Clamp(0.01, 0.5).Mul(cos) // WARNING double-squash "within ±0.5"
			})
		},
		"over the root of the width, with a hidden place": func(g graph) {
			contrast(g, func(cos tensor) tensor {
				return cos.MaskedFill(g.Eye(8).Roll(1, 0).Gt(0), math.Inf(-1)).Div(8) // WARNING double-squash "multiply the cosines"
			})
		},
		"a positive joined to negatives": func(g graph) {
			towers(g, func(a, b, _ tensor) tensor {
				z := builder.Cat(1, a.Mul(b).Sum(1).Unsqueeze(1), a.Linear(b)).Mul(0.2) // WARNING double-squash
				return loss.NLL(z.LogSoftmax(1), g.Const(0, 8))
			})
		},
		"from CosineSimilarity": func(g graph) {
			towers(g, func(a, b, _ tensor) tensor {
				z := nn.CosineSimilarity(a.Unsqueeze(1), b.Unsqueeze(0), 2).Mul(0.05) // WARNING double-squash
				return loss.CrossEntropy(z, g.Arange(ir.I64, 8))
			})
		},
		"a likelihood by hand": func(g graph) {
			prototypes := g.Param("prototypes", builder.Normal(1), 3, 4)
			fit(g, 4, func(b batch, z tensor) tensor {
				z = nn.Normalize(z, 1).Linear(nn.Normalize(prototypes, 1)).Div(30) // WARNING double-squash
				return z.LogSoftmax(1).Gather(1, b.class.Unsqueeze(1)).Mean().Neg()
			})
		},
		"twin: no temperature": func(g graph) { contrast(g, func(cos tensor) tensor { return cos }) },
		"twin: halved, and then scaled up": func(g graph) {
			contrast(g, func(cos tensor) tensor { return cos.Mul(0.5).Div(0.07) })
		},
		"twin: a scale that is learned": func(g graph) {
			scale := g.Param("scale", builder.Fill(0))
			contrast(g, func(cos tensor) tensor { return cos.Mul(0.07).Mul(scale.Exp()) })
		},
		"twin: accepted": func(g graph) {
			contrast(g, func(cos tensor) tensor { return cos.Div(10).Allow(diag.DoubleSquash) })
		},
		"twin: added to other scores": func(g graph) {
			towers(g, func(a, b, labels tensor) tensor {
				return loss.CrossEntropy(a.Linear(b).Mul(0.1).Add(a.Exp().Linear(b)), labels)
			})
		},
		"twin: soft targets": func(g graph) {
			towers(g, func(a, b, _ tensor) tensor {
				return loss.CrossEntropy(a.Linear(b).Div(4), b.Linear(b).Div(4).Softmax(1).Detach())
			})
		},
		"twin: scores that are not bounded": func(g graph) {
			fit(g, 3, func(b batch, z tensor) tensor { return loss.CrossEntropy(z.Mul(0.07), b.class) })
		},
	}.check(t)
}
