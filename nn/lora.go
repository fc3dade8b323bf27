package nn

import (
	"math"

	"github.com/gradc/gradc/builder"
)

// LoRA describes a low-rank adapter, with which a [Linear] layer computes as if its
// weight were W + Scale·B·A. The zero LoRA stands for none.
//
// The layer declares A, [Rank, in], as "lora_A.weight", and B, [out, Rank], as
// "lora_B.weight". B starts as zeros, so an adapter changes nothing until it is trained.
type LoRA struct {
	Rank    int
	Scale   float64 // alpha / Rank, in the paper's terms
	Dropout float64 // of the adapter's input, in training

	// Merged adds the adapter to the weight, for serving. The sum is kept between
	// calls for as long as the three stay unchanged, so the adapter then costs no time.
	// A merged adapter has no dropout. Beside a weight of less precision it stays
	// apart, since the sum would be a whole F32.
	Merged bool
}

// chooseLoRA is the setting of a scope in which linear layers get adapters.
type chooseLoRA func(*Linear) LoRA

// WithLoRA returns the same scope, in which each [Linear] layer gets the adapter that
// choose returns for it. Give the result to a model's constructor, and then freeze the rest:
//
//	net := NewNet(nn.WithLoRA(g, func(*nn.Linear) nn.LoRA { return nn.LoRA{Rank: 8, Scale: 2} }))
//	g.FreezeExcept("*.lora_?")
//
// Package pretrained/peft does both, and reads and writes the files of Hugging Face's PEFT.
func WithLoRA(g *builder.Graph, choose func(*Linear) LoRA) *builder.Graph {
	return builder.WithSetting(g, chooseLoRA(choose))
}

type adapter struct {
	LoRA
	a, b    *builder.Variable
	dropout *Dropout
}

// newAdapter declares the adapter of a layer, or returns nil if it has none.
func newAdapter(g *builder.Graph, in, out int, lora LoRA) *adapter {
	if lora == (LoRA{}) {
		return nil
	}
	if lora.Rank < 1 || lora.Scale == 0 || math.IsNaN(lora.Scale) || math.IsInf(lora.Scale, 0) {
		g.Errorf("LoRA needs a positive Rank and a finite Scale other than 0, not %d and %v", lora.Rank, lora.Scale)
		return nil
	}
	return &adapter{
		LoRA:    lora,
		a:       g.Scope("lora_A").Param("weight", defaultInit(in), lora.Rank, in),
		b:       g.Scope("lora_B").Param("weight", builder.Fill(0), out, lora.Rank),
		dropout: NewDropout(g, lora.Dropout),
	}
}

// apply returns what the adapter adds to the layer's result. It scales where there are fewest elements.
func (ad *adapter) apply(x builder.Tensor) builder.Tensor {
	if !ad.Merged {
		x = ad.dropout.Apply(x)
	}
	return x.Linear(ad.a).Mul(ad.Scale).Linear(ad.b)
}

// product returns what the adapter adds to the weight: [out, in], unless that is transposed.
func (ad *adapter) product(transposed bool) builder.Tensor {
	if transposed {
		return ad.a.T().MatMul(ad.b.T()).Mul(ad.Scale)
	}
	return ad.b.MatMul(ad.a).Mul(ad.Scale)
}
