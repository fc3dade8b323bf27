package check_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/diagtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

// encode declares a function of tokens, ids [2, 5], that outputs what body makes of their embeddings.
func encode(g graph, body func(ids, h tensor) tensor, opts ...nn.Option) {
	embed := nn.NewEmbedding(g.Scope("embed"), 10, 4, opts...)
	g.Func("Encode", func(f fn) {
		ids := f.Input("ids", ir.I64, 2, 5)
		f.Output("h", body(ids, embed.Apply(ids)))
	})
}

// attendBy is self-attention written by hand, whose scores pass through mask.
func attendBy(h tensor, mask func(scores tensor) tensor) tensor {
	return mask(h.MatMul(h.T())).Softmax(-1).MatMul(h)
}

// Each form hides the keys at which hide [2, 5] is true.
var maskForms = map[string]func(h, hide tensor) tensor{
	"KeyPadding": func(h, hide tensor) tensor { return nn.Attention(h, h, h, nn.KeyPadding(hide)) },
	"Mask":       func(h, hide tensor) tensor { return nn.Attention(h, h, h, nn.Mask(hide.Not().Unsqueeze(1))) },
	"a causal window": func(h, hide tensor) tensor {
		return nn.Attention(h, h, h, nn.Causal(), nn.Window(3), nn.KeyPadding(hide))
	},
	"a Mask of floats": func(h, hide tensor) tensor {
		bias := hide.To(ir.F32).FullLike(0).MaskedFill(hide, math.Inf(-1))
		return nn.Attention(h, h, h, nn.Mask(bias.Unsqueeze(1)))
	},
	"MaskedFill": func(h, hide tensor) tensor {
		return attendBy(h, func(s tensor) tensor { return s.MaskedFill(hide.Unsqueeze(1), -1e9) })
	},
	"two fills": func(h, hide tensor) tensor {
		later := h.Graph().Const(true).Expand(5, 5).Triu(1)
		return attendBy(h, func(s tensor) tensor { return s.MaskedFill(hide.Unsqueeze(1), -1e9).MaskedFill(later, -1e9) })
	},
	"ones that are compared with 0": func(h, hide tensor) tensor {
		return attendBy(h, func(s tensor) tensor { return s.MaskedFill(hide.Not().To(ir.I32).Unsqueeze(1).Eq(0), -1e9) })
	},
	"an added penalty": func(h, hide tensor) tensor {
		seen := hide.Not().To(ir.F32).Unsqueeze(1)
		return attendBy(h, func(s tensor) tensor { return s.Add(seen.Neg().Add(1).Mul(-1e4)) })
	},
	"a subtracted penalty": func(h, hide tensor) tensor {
		return attendBy(h, func(s tensor) tensor { return s.Sub(hide.To(ir.F32).Unsqueeze(1).Mul(1e9)) })
	},
	"pooling": func(h, hide tensor) tensor {
		return h.Sum(2).MaskedFill(hide, -1e9).Softmax(1).Unsqueeze(2).Mul(h).Sum(1)
	},
}

func TestEachFormOfInvertedMask(t *testing.T) {
	realTokens := map[string]func(ids tensor) tensor{
		"Ne":  func(ids tensor) tensor { return ids.Ne(9) },
		"Not": func(ids tensor) tensor { return ids.Eq(0).Not() },
		"Gt":  func(ids tensor) tensor { return ids.Gt(0) },
		"To":  func(ids tensor) tensor { return ids.To(ir.Bool) },
	}
	for form, attend := range maskForms {
		for test, isReal := range realTokens {
			t.Run(form+"/"+test, func(t *testing.T) {
				found := diagtest.Findings(func(g graph) {
					encode(g, func(ids, h tensor) tensor { return attend(h, isReal(ids)) })
				})
				if len(found) != 1 || found[0].Code != diag.InvertedMask {
					t.Errorf("want one inverted mask, but got\n%v", found)
				}
				left := diagtest.Findings(func(g graph) {
					encode(g, func(ids, h tensor) tensor { return attend(h, isReal(ids).Not()) })
				})
				if len(left) > 0 {
					t.Errorf("with the mask inverted, there is still\n%v", left)
				}
			})
		}
	}
}

func TestMarkersWithContextAreLeftAlone(t *testing.T) {
	for name, mix := range map[string]func(h tensor) tensor{
		"an unrolled recurrence": func(h tensor) tensor {
			states := []tensor{h.Index(1, 0)}
			for i := 1; i < h.Dim(1); i++ {
				states = append(states, states[i-1].Add(h.Index(1, i)).Tanh())
			}
			return builder.Stack(1, states...)
		},
		"a running sum":         func(h tensor) tensor { return h.CumSum(1) },
		"a shift":               func(h tensor) tensor { return h.Add(h.Roll(1, 1)) },
		"a mean":                func(h tensor) tensor { return h.Add(h.Mean(1).Unsqueeze(1)) },
		"a mixer of the places": func(h tensor) tensor { return h.Graph().Eye(5).Add(1).MatMul(h) },
	} {
		t.Run(name, func(t *testing.T) {
			found := diagtest.Findings(func(g graph) {
				encode(g, func(ids, h tensor) tensor { return maskForms["KeyPadding"](mix(h), ids.Ne(2)) })
			})
			if len(found) > 0 {
				t.Errorf("false alarm:\n%v", found)
			}
		})
	}
}

func TestInvertedMask(t *testing.T) {
	selfAttend := func(h tensor, opts ...nn.Option) tensor { return nn.Attention(h, h, h, opts...) }
	models{
		"two layers give one finding": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				mask := nn.KeyPadding(ids.Ne(0))
				h = nn.Attention(h, h, h, mask) // WARNING inverted-mask "at which ids is 0" "has the same fault"
				return nn.Attention(h, h, h, mask)
			})
		},
		"a transformer layer whose time comes first": func(g graph) {
			layer := nn.NewTransformerEncoderLayer(g.Scope("layer"), 4, 2, 8)
			encode(g, func(ids, h tensor) tensor {
				return layer.Masked(h.Transpose(0, 1), nn.KeyPadding(ids.Ne(0))) // WARNING inverted-mask
			})
		},
		"after a recurrent layer, with a padding index": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 4, 4, nn.BatchFirst())
			encode(g, func(ids, h tensor) tensor {
				h = gru.Apply(h)
				return nn.Attention(h, h, h, nn.KeyPadding(ids.Ne(1))) // WARNING inverted-mask "is 1"
			}, nn.PaddingIndex(1))
		},
		"a decoder's memory, with a token that the loss ignores": func(g graph) {
			embed, head := nn.NewEmbedding(g.Scope("embed"), 10, 4), linear(g, "head", 4, 10)
			decoder, opt := nn.NewTransformerDecoderLayer(g.Scope("decoder"), 4, 2, 8, nn.BatchFirst()), adam(g, "")
			g.TrainFunc("Step", func(f fn) {
				source, target := f.Input("source", ir.I64, 2, 5), f.Input("target", ir.I64, 2, 7)
				h := embed.Apply(target.Slice(1, 0, 6))
				h = decoder.Apply(h, embed.Apply(source), nn.Causal(), nn.MemoryPadding(source.Ne(0))) // WARNING inverted-mask
				opt.Step(loss.CrossEntropy(head.Apply(h), target.Slice(1, 1, 7), loss.ClassAxis(-1), loss.IgnoreIndex(0)).Backward())
			})
		},
		"twin: accepted": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return selfAttend(h, nn.KeyPadding(ids.Ne(0).Allow(diag.InvertedMask))) })
		},
		"twin: attention among the markers of sentences": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				return selfAttend(selfAttend(h, nn.KeyPadding(ids.Eq(0))), nn.KeyPadding(ids.Ne(2)))
			}, nn.PaddingIndex(0))
		},
		"twin: a marker or a neighbour": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				return selfAttend(h, nn.Mask(ids.Eq(2).Unsqueeze(1).Or(g.Eye(5).Gt(0))))
			})
		},
		"twin: either of two tokens": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return selfAttend(h, nn.KeyPadding(ids.Eq(2).Or(ids.Eq(3)).Not())) })
		},
		"twin: only masked tokens ask": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return selfAttend(h, nn.Mask(ids.Eq(3).Unsqueeze(2))) })
		},
		"twin: a mild bias": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return selfAttend(h, nn.Mask(ids.Ne(2).To(ir.F32).Mul(-2).Unsqueeze(1))) })
		},
		"twin: a choice among empty cells, and its value": func(g graph) {
			encode(g, func(board, h tensor) tensor {
				return h.Sum(2).MaskedFill(board.Ne(0), -1e9).Softmax(1).Mul(h.Amax(2)).Sum(1)
			}, nn.PaddingIndex(0))
		},
		"twin: nodes of one kind": func(g graph) {
			kinds := nn.NewEmbedding(g.Scope("kinds"), 10, 4)
			g.Func("Encode", func(f fn) {
				kind := f.Input("kind", ir.I64, 2, 5)
				f.Output("h", selfAttend(kinds.Apply(kind).Add(f.Input("x", ir.F32, 2, 5, 4)), nn.KeyPadding(kind.Ne(1))))
			})
		},
		"twin: the occupied cells of a grid": func(g graph) {
			states, places := nn.NewEmbedding(g.Scope("states"), 2, 4), g.Param("places", builder.Normal(1), 5, 4)
			g.Func("Encode", func(f fn) {
				grid := f.Input("grid", ir.I64, 2, 5)
				f.Output("h", selfAttend(states.Apply(grid).Add(places), nn.KeyPadding(grid.Ne(1))))
			})
		},
		"twin: a tokenizer's mask of ones": func(g graph) {
			embed := nn.NewEmbedding(g.Scope("embed"), 10, 4)
			g.Func("Encode", func(f fn) {
				h := embed.Apply(f.Input("ids", ir.I64, 2, 5))
				f.Output("h", selfAttend(h, nn.KeyPadding(f.Input("mask", ir.I64, 2, 5).Ne(1))))
			})
		},
	}.check(t)
}
