package wiring_test

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

func TestMixedSamples(t *testing.T) {
	checkMistakes(t, diag.MixedSamples, []mistake{
		{"a dot product with no axis", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			users, items := nn.NewEmbedding(g.Scope("users"), 9, 4), nn.NewEmbedding(g.Scope("items"), 9, 4)
			bias := g.Param("bias", builder.Fill(0), 9)
			train(g, func(f fn) tensor {
				item := ints(f, "item")
				dot := users.Apply(ints(f, "user")).Mul(items.Apply(item)).Sum(either(fixed, nil, []int{1})...) // here
				return loss.MSE(dot.Add(bias.IndexSelect(0, item)), floats(f, "rating"))
			})
		}},
		{"a dueling head with no declared batch", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			value, advantage := linear(g, "value", 4, 1), linear(g, "advantage", 4, 3)
			train(g, func(f fn) tensor {
				x := f.Input("x", ir.F32, batch, 4)
				a := advantage.Apply(x)
				mean := a.Mean(either(fixed, nil, []int{1})...) // here
				q := value.Apply(x).Add(a).Sub(mean.Reshape(-1, 1))
				return loss.MSE(q.Gather(1, f.Input("action", ir.I64, batch, 1)), f.Input("return", ir.F32, batch, 1))
			})
		}},
		{"a dueling head that centres first", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			value, advantage := linear(g, "value", 4, 1), linear(g, "advantage", 4, 3)
			train(g, func(f fn) tensor {
				x := f.Input("x", ir.F32, batch, 4)
				a := advantage.Apply(x)
				mean := a.Mean(either(fixed, nil, []int{1})...) // here
				q := value.Apply(x).Add(a.Sub(mean.Reshape(-1, 1)))
				return loss.MSE(q.Gather(1, f.Input("action", ir.I64, batch, 1)), f.Input("return", ir.F32, batch, 1))
			})
		}},
		{"a norm by hand of a declared batch", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			between(g, func(h tensor) tensor {
				power := h.Square().Mean(either(fixed, nil, []int{1})...) // here
				return h.Mul(power.Add(1e-5).Rsqrt().Reshape(-1, 1))
			})
		}},
		{"a softmax by hand with no declared batch", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			fc := linear(g, "fc", 4, 3)
			train(g, func(f fn) tensor {
				e := fc.Apply(f.Input("x", ir.F32, batch, 4)).Exp()
				total := e.Sum(either(fixed, nil, []int{1})...) // here
				return e.Div(total.Reshape(-1, 1)).Log().Mul(f.Input("y", ir.F32, batch, 3)).Mean().Neg()
			})
		}},
		{"a softmax by hand", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			fc := linear(g, "fc", 4, 3)
			train(g, func(f fn) tensor {
				e := fc.Apply(floats(f, "x", 4)).Exp()
				total := e.Sum(either(fixed, nil, []int{1})...) // here
				return e.Div(total.Reshape(-1, 1)).Log().Mul(floats(f, "y", 3)).Mean().Neg()
			})
		}},
		{"a masked mean divided by the batch's length", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				mask := floats(f, "mask", 5)
				sum := fc.Apply(floats(f, "x", 5, 4)).Mul(mask.Unsqueeze(2)).Sum(1)
				length := mask.Sum(either(fixed, nil, []int{1})...) // here
				return classify(f, head.Apply(sum.Div(length.Reshape(-1, 1))))
			})
		}},
		{"a transformer without BatchFirst", "give the layer nn.BatchFirst()", func(g graph, fixed bool) {
			block, head := nn.NewTransformerEncoderLayer(g.Scope("block"), 4, 2, 6, option(fixed, nn.BatchFirst())...), linear(g, "head", 4, 3)
			train(g, func(f fn) tensor {
				h := block.Apply(floats(f, "x", 5, 4)) // here
				return classify(f, head.Apply(h.Mean(1)))
			})
		}},
		{"three transformer layers without BatchFirst", "give the layer nn.BatchFirst()", func(g graph, fixed bool) {
			var blocks []nn.Layer
			for _, name := range []string{"a", "b", "c"} {
				blocks = append(blocks, nn.NewTransformerEncoderLayer(g.Scope(name), 4, 2, 6, option(fixed, nn.BatchFirst())...))
			}
			embed, head := nn.NewEmbedding(g.Scope("embed"), 9, 4), linear(g, "head", 4, 3)
			train(g, func(f fn) tensor {
				h := embed.Apply(ints(f, "x", 5))
				for _, block := range blocks {
					h = block.Apply(h) // here
				}
				return perToken(head.Apply(h), ints(f, "tags", 5))
			})
		}},
		{"an LSTM without BatchFirst or a declared batch", "give the layer nn.BatchFirst()", func(g graph, fixed bool) {
			lstm, head := nn.NewLSTM(g.Scope("lstm"), 4, 6, option(fixed, nn.BatchFirst())...), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := lstm.Apply(f.Input("x", ir.F32, batch, 5, 4)) // here
				return loss.CrossEntropy(head.Apply(h.Index(1, -1)), f.Input("y", ir.I64, batch))
			})
		}},
		{"a GRU with a BatchFirst too many", "take nn.BatchFirst() from the layer", func(g graph, fixed bool) {
			gru, head := nn.NewGRU(g.Scope("gru"), 4, 6, option(!fixed, nn.BatchFirst())...), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := gru.Apply(f.Input("x", ir.F32, 5, batch, 4).Vary(1, "batch")) // here
				return classify(f, head.Apply(h.Index(0, -1)))
			})
		}},
		{"a GRU in a function that only predicts", "give the layer nn.BatchFirst()", func(g graph, fixed bool) {
			gru := nn.NewGRU(g.Scope("gru"), 4, 6, option(fixed, nn.BatchFirst())...)
			g.Func("Predict", func(f fn) {
				f.Output("h", gru.Apply(floats(f, "x", 5, 4))) // here
			})
		}},
		{"a batch that is declared with one sample", "give the layer nn.BatchFirst()", func(g graph, fixed bool) {
			gru, head := nn.NewGRU(g.Scope("gru"), 4, 6, option(fixed, nn.BatchFirst())...), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := gru.Apply(f.Input("x", ir.F32, 1, 5, 4).Vary(0, "batch")) // here
				return loss.CrossEntropy(head.Apply(h.Index(1, -1)), f.Input("y", ir.I64, 1).Vary(0, "batch"))
			})
		}},
		{"an LSTM that takes the batch for one sequence", "swap the first two axes", func(g graph, fixed bool) {
			lstm := nn.NewLSTM(g.Scope("lstm"), 6, 6)
			between(g, func(h tensor) tensor {
				time := either(fixed, 1, 0)
				return lstm.Apply(h.Unsqueeze(time)).Squeeze(time) // here
			})
		}},
		{"Q-learning with the greatest value of the batch", "give it the axes within one sample, 1", func(g graph, fixed bool) {
			q := linear(g, "q", 4, 3)
			train(g, func(f fn) tensor {
				best := q.Apply(floats(f, "next", 4)).Amax(either(fixed, nil, []int{1})...) // here
				taken := q.Apply(floats(f, "state", 4)).Gather(1, ints(f, "action", 1)).Squeeze(1)
				return loss.MSE(taken, floats(f, "reward").Add(best).Detach())
			})
		}},
		{"pooling weights across the batch", "use axis 1", func(g graph, fixed bool) {
			score, head := linear(g, "score", 4, 1), linear(g, "head", 4, 3)
			train(g, func(f fn) tensor {
				x := floats(f, "x", 5, 4)
				w := score.Apply(x).Softmax(either(fixed, 0, 1)) // here
				return classify(f, head.Apply(x.Mul(w).Sum(1)))
			})
		}},
		{"Normalize along the batch", "normalize along the features", func(g graph, fixed bool) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := nn.Normalize(fc.Apply(floats(f, "x", 4)), either(fixed, 0, 1)) // here
				return classify(f, head.Apply(h))
			})
		}},
		{"a mask and heads folded in different orders", "use RepeatInterleave", func(g graph, fixed bool) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := fc.Apply(floats(f, "x", 5, 4)).Unflatten(2, 2, 3).Transpose(1, 2).Flatten(0, 1)
				mask := floats(f, "mask", 1, 5)
				if fixed {
					mask = mask.RepeatInterleave(2, 0)
				} else {
					mask = mask.Repeat(2, 1, 1)
				}
				scores := h.MatMul(h.T()).Add(mask) // here
				return classify(f, head.Apply(scores.Softmax(2).MatMul(h).Mean(1).Reshape(-1, 6)))
			})
		}},
		{"more draws than samples, repeated in different orders", "use RepeatInterleave", func(g graph, fixed bool) {
			encoded(g, func(f fn, h tensor) tensor {
				if fixed {
					h = h.RepeatInterleave(2*batch, 0)
				} else {
					h = h.Repeat(2*batch, 1)
				}
				return h.Sub(floats(f, "y", 6).RepeatInterleave(2*batch, 0)).Square().Mean() // here
			})
		}},
		{"predictions and labels folded in different orders", "put the axes of both in one order", func(g graph, fixed bool) {
			embed, gru, head := nn.NewEmbedding(g.Scope("embed"), 9, 4), nn.NewGRU(g.Scope("gru"), 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				z := head.Apply(gru.Apply(embed.Apply(ints(f, "x", 5).T())))
				if fixed {
					z = z.Transpose(0, 1)
				}
				return loss.CrossEntropy(z.Flatten(0, 1), ints(f, "tags", 5).Flatten()) // here
			})
		}},
	})
}

// encoded declares an encoder of the input x, and trains it on the loss that body makes of its 6 outputs.
func encoded(g graph, body func(f fn, h tensor) tensor) {
	fc := linear(g, "encoder", 4, 6)
	train(g, func(f fn) tensor { return body(f, fc.Apply(floats(f, "x", 4))) })
}

// between classifies x with the given layer between two linear ones.
func between(g graph, layer nn.Func) {
	head := linear(g, "head", 6, 3)
	encoded(g, func(f fn, h tensor) tensor { return classify(f, head.Apply(layer(h))) })
}

func TestSamplesMixedOnPurpose(t *testing.T) {
	checkSound(t, map[string]func(g graph){
		"batch norm": func(g graph) {
			norm := nn.NewBatchNorm(g.Scope("norm"), 6)
			between(g, func(h tensor) tensor { return norm.Apply(h) })
		},
		"batch norm by hand": func(g graph) {
			between(g, func(h tensor) tensor { return h.Sub(h.Mean(0)).Div(h.Var(0).Add(1e-5).Sqrt()) })
		},
		"batch norm of one channel by hand": func(g graph) {
			conv := nn.NewConv2d(g.Scope("conv"), 1, 1, 1)
			train(g, func(f fn) tensor {
				h := conv.Apply(floats(f, "x", 1, 5, 5))
				return loss.MSE(h.Sub(h.Mean(0, 2, 3)).Div(h.Std(0, 2, 3)), floats(f, "y", 1, 5, 5))
			})
		},
		"ghost batch norm": func(g graph) {
			between(g, func(h tensor) tensor {
				y, _, _ := h.Reshape(-1, 4, 6).Standardize(1e-5, 1)
				return y.Reshape(-1, 6)
			})
		},
		"standardized inputs": func(g graph) {
			fc := linear(g, "fc", 4, 3)
			train(g, func(f fn) tensor {
				x := floats(f, "x", 4)
				return classify(f, fc.Apply(x.Sub(x.Mean()).Div(x.Std())))
			})
		},
		"a stable softmax": func(g graph) {
			between(g, func(h tensor) tensor {
				e := h.Sub(h.Amax()).Exp()
				return e.Div(e.Sum(1).Unsqueeze(1))
			})
		},
		"quantizing": func(g graph) {
			between(g, func(h tensor) tensor {
				scale := h.Abs().Amax().Div(127)
				return h.Add(h.Div(scale).Round().Mul(scale).Sub(h).Detach())
			})
		},
		"an allowed total": func(g graph) {
			between(g, func(h tensor) tensor { return h.Add(h.Sum().Allow(diag.MixedSamples)) })
		},
		"minibatch standard deviation": func(g graph) {
			head := linear(g, "head", 7, 1)
			encoded(g, func(f fn, h tensor) tensor {
				spread := h.Std(0).Mean().Expand(h.Dim(0), 1)
				return loss.BCEWithLogits(head.Apply(builder.Cat(1, h, spread)), floats(f, "real", 1))
			})
		},
		"a relativistic discriminator": func(g graph) {
			critic := nn.NewConv2d(g.Scope("critic"), 3, 1, 3)
			train(g, func(f fn) tensor {
				genuine, fake := critic.Apply(floats(f, "real", 3, 6, 6)), critic.Apply(floats(f, "fake", 3, 6, 6))
				return loss.BCEWithLogits(genuine.Sub(fake.Mean()), genuine.FullLike(1)).Add(loss.BCEWithLogits(fake.Sub(genuine.Mean()), fake.FullLike(0)))
			})
		},
		"InfoNCE in both directions": func(g graph) {
			text := linear(g, "text", 5, 6)
			encoded(g, func(f fn, h tensor) tensor {
				z := nn.Normalize(h, 1).Linear(nn.Normalize(text.Apply(floats(f, "text", 5)), 1))
				own := g.Arange(ir.I64, z.Dim(0))
				return loss.CrossEntropy(z, own).Add(loss.CrossEntropy(z.T(), own))
			})
		},
		"supervised contrast": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				y := ints(f, "y")
				views := builder.Cat(0, h, h.Add(h.RandnLike()))
				alike := y.Unsqueeze(1).Eq(y.Unsqueeze(0)).To(ir.F32).Repeat(2, 2)
				return views.Linear(views).LogSoftmax(1).Mul(alike).Sum(1).Div(alike.Sum(1)).Mean().Neg()
			})
		},
		"Barlow twins": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				a, _, _ := h.Standardize(1e-5, 0)
				b, _, _ := h.Add(h.RandnLike()).Standardize(1e-5, 0)
				return a.T().MatMul(b).Sub(g.Eye(6)).Square().Sum()
			})
		},
		"Sinkhorn targets": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				q := h.Detach().Exp()
				q = q.Div(q.Sum())
				for range 2 {
					q = q.Div(q.Sum(0))
					q = q.Div(q.Sum(1).Unsqueeze(1))
				}
				return loss.CrossEntropy(h, q)
			})
		},
		"the hardest triplets": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				y, d := ints(f, "y"), nn.Cdist(h, h.Detach())
				alike := y.Unsqueeze(1).Eq(y.Unsqueeze(0))
				return builder.Where(alike, d, 0).Amax(1).Sub(builder.Where(alike, 1e9, d).Amin(1)).Add(1).ReLU().Mean()
			})
		},
		"ListNet": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				return h.Sum(1).LogSoftmax(0).Mul(floats(f, "relevance").Softmax(0)).Sum().Neg()
			})
		},
		"a Dice loss": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				p, y := h.Sigmoid(), floats(f, "y", 6)
				return p.Mul(y).Sum().Div(p.Sum().Add(y.Sum())).Neg().Add(loss.BCE(p, y))
			})
		},
		"a correlation loss": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				y := floats(f, "y", 6)
				a, b := h.Sub(h.Mean()), y.Sub(y.Mean())
				return a.Mul(b).Sum().Div(a.Square().Sum().Mul(b.Square().Sum()).Sqrt()).Neg()
			})
		},
		"a scale-invariant depth loss": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				d := h.Sub(floats(f, "y", 6))
				return d.Sub(d.Mean()).Square().Mean()
			})
		},
		"whitened advantages": func(g graph) {
			value := linear(g, "value", 6, 6)
			encoded(g, func(f fn, h tensor) tensor {
				v, returns := value.Apply(h), floats(f, "returns", 6)
				advantage := returns.Sub(v).Detach()
				advantage = advantage.Sub(advantage.Mean()).Div(advantage.Std())
				return h.LogSigmoid().Mul(advantage).Mean().Neg().Add(loss.MSE(v, returns))
			})
		},
		"a loss divided by the count of tokens": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				mask := floats(f, "mask", 6)
				return h.Sub(floats(f, "y", 6)).Square().Mul(mask.Div(mask.Sum())).Sum()
			})
		},
		"a relative error": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				y := floats(f, "y", 6)
				total := y.Square().Sum().Sqrt()
				return loss.MSE(h.Div(total), y.Div(total))
			})
		},
		"predictions and labels that are both centred": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor { y := floats(f, "y", 6); return loss.MSE(h.Sub(h.Mean()), y.Sub(y.Mean())) })
		},
		"a softmax along both axes of the similarities": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				s := h.Linear(floats(f, "t", 6))
				return loss.CrossEntropy(s.Mul(s.Softmax(0)), g.Arange(ir.I64, s.Dim(0)))
			})
		},
		"a bag of instances": func(g graph) {
			fc, s, head := linear(g, "fc", 4, 6), linear(g, "s", 6, 1), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := fc.Apply(floats(f, "x", 4))
				return loss.CrossEntropy(head.Apply(s.Apply(h).Softmax(0).T().MatMul(h)), f.Input("y", ir.I64, 1))
			})
		},
		"a first axis that varies as T": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 4, 6)
			train(g, func(f fn) tensor {
				return loss.MSE(gru.Apply(f.Input("x", ir.F32, 5, 3, 4).Vary(0, "T")).Sum(1, 2), f.Input("y", ir.F32, 5).Vary(0, "T"))
			})
		},
		"a signal whose length counts samples": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 4, 6)
			train(g, func(f fn) tensor {
				return loss.MSE(gru.Apply(f.Input("x", ir.F32, 5, 3, 4).Vary(0, "samples")), f.Input("y", ir.F32, 5, 3, 6).Vary(0, "samples"))
			})
		},
		"mixup": func(g graph) {
			fc := linear(g, "fc", 4, 3)
			train(g, func(f fn) tensor {
				x, y, share := floats(f, "x", 4), ints(f, "y"), g.Rand()
				_, order := g.Rand(x.Dim(0)).Sort(0)
				z := fc.Apply(x.Lerp(x.IndexSelect(0, order), share))
				return loss.CrossEntropy(z, y).Lerp(loss.CrossEntropy(z, y.IndexSelect(0, order)), share)
			})
		},
		"expert choice": func(g graph) {
			router := linear(g, "router", 6, 3)
			between(g, func(h tensor) tensor {
				gates, _ := router.Apply(h).Softmax(1).TopK(2, 0)
				return h.Mul(router.Apply(h).Ge(gates.Amin(0)).To(ir.F32).Sum(1).Unsqueeze(1))
			})
		},
		"prototypes": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				members := ints(f, "class").OneHot(3).To(ir.F32)
				centres := members.T().MatMul(h).Div(members.Sum(0).Unsqueeze(1))
				return classify(f, nn.Cdist(h, centres).Neg())
			})
		},
		"a batch of graphs": func(g graph) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h, edges := fc.Apply(f.Input("x", ir.F32, 20, 4)), f.Input("edges", ir.I64, 2, 30)
				h = h.IndexAdd(0, edges.Index(0, 1), h.IndexSelect(0, edges.Index(0, 0))).ReLU()
				pooled := g.Const(0.0).Expand(batch, 6).IndexAdd(0, f.Input("graph", ir.I64, 20), h)
				return loss.CrossEntropy(head.Apply(pooled), f.Input("y", ir.I64, batch))
			})
		},
		"a norm of a whole graph, with edges": func(g graph) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h, edges := fc.Apply(f.Input("x", ir.F32, 20, 4)), f.Input("edges", ir.I64, 2, 30)
				h = h.IndexAdd(0, edges.Index(0, 1), h.IndexSelect(0, edges.Index(0, 0)))
				return loss.CrossEntropy(head.Apply(h.Sub(h.Mean()).Div(h.Std())), f.Input("y", ir.I64, 20))
			})
		},
		"a norm of a whole graph, with an adjacency matrix": func(g graph) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := f.Input("adjacent", ir.F32, 20, 20).MatMul(fc.Apply(f.Input("x", ir.F32, 20, 4)))
				return loss.CrossEntropy(head.Apply(h.Div(h.Square().Mean().Sqrt())), f.Input("y", ir.I64, 20))
			})
		},
		"a norm of a whole point cloud": func(g graph) {
			fc, head := linear(g, "fc", 3, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := fc.Apply(f.Input("x", ir.F32, 20, 3)).Tanh()
				return loss.CrossEntropy(head.Apply(h.Sub(h.Mean()).Div(h.Std().Add(1e-5))), f.Input("y", ir.I64, 20))
			})
		},
		"a point spread function that sums to 1": func(g graph) {
			width := g.Param("width", builder.Fill(1))
			train(g, func(f fn) tensor {
				p := f.Input("radii", ir.F32, 6, 6).Div(width).Square().Neg().Exp()
				return loss.MSE(p.Div(p.Sum()), f.Input("y", ir.F32, 6, 6))
			})
		},
		"sequences that share a label for each step": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 4, 6)
			train(g, func(f fn) tensor {
				return gru.Apply(f.Input("x", ir.F32, 7, 5, 4)).Sub(f.Input("y", ir.F32, 7, 1, 6)).Square().Mean()
			})
		},
		"a batch of one sequence": func(g graph) {
			fc := linear(g, "fc", 4, 3)
			train(g, func(f fn) tensor {
				h := fc.Apply(f.Input("x", ir.F32, 1, 5, 4))
				return perToken(h.Sub(h.Mean()).Mul(h.Softmax(1)), f.Input("tags", ir.I64, 1, 5))
			})
		},
		"attention among the nodes of a graph": func(g graph) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := fc.Apply(f.Input("x", ir.F32, 20, 4)).Unflatten(1, 2, 3).Transpose(0, 1)
				h = nn.Attention(h, h, h, nn.Mask(f.Input("adjacent", ir.Bool, 20, 20)))
				return loss.CrossEntropy(head.Apply(h.Transpose(0, 1).Flatten(1)), f.Input("y", ir.I64, 20))
			})
		},
		"a graph's nodes weighted by a softmax": func(g graph) {
			fc, head := linear(g, "fc", 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := fc.Apply(f.Input("x", ir.F32, 20, 4))
				context := h.Softmax(0).T().MatMul(h)
				return loss.CrossEntropy(head.Apply(h.Softmax(1).MatMul(context)), f.Input("y", ir.I64, 20))
			})
		},
		"one sequence with a label for each step": func(g graph) {
			lstm, head := nn.NewLSTM(g.Scope("lstm"), 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := lstm.Apply(f.Input("x", ir.F32, 5, 1, 4))
				return loss.CrossEntropy(head.Apply(h.Squeeze(1)), f.Input("y", ir.I64, 5))
			})
		},
		"one sequence of many agents": func(g graph) {
			gru, head := nn.NewGRU(g.Scope("gru"), 4, 6), linear(g, "head", 6, 3)
			train(g, func(f fn) tensor {
				h := gru.Apply(f.Input("x", ir.F32, 5, 7, 4).Named("time", "agents", "features"))
				return loss.CrossEntropy(head.Apply(h.Mean(1)), f.Input("y", ir.I64, 5))
			})
		},
		"attention along rows and columns": func(g graph) {
			rows, columns := nn.NewMultiheadAttention(g.Scope("rows"), 4, 2), nn.NewMultiheadAttention(g.Scope("columns"), 4, 2, nn.BatchFirst())
			head := linear(g, "head", 4, 3)
			train(g, func(f fn) tensor {
				h := rows.Apply(columns.Apply(f.Input("table", ir.F32, 9, 5, 4)))
				return loss.CrossEntropy(head.Apply(h.Mean(1)), f.Input("y", ir.I64, 9))
			})
		},
		"all pairs by repetition": func(g graph) {
			score := linear(g, "score", 12, 1)
			encoded(g, func(f fn, h tensor) tensor {
				n := h.Dim(0)
				pairs := builder.Cat(1, h.Repeat(n, 1), h.RepeatInterleave(n, 0))
				return classify(f, score.Apply(pairs).Reshape(n, n))
			})
		},
		"all pairs of samples and folded views": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				views := builder.Stack(1, h, h.Tanh()).Flatten(0, 1)
				return views.Repeat(h.Dim(0), 1).Sub(h.RepeatInterleave(views.Dim(0), 0)).Square().Mean()
			})
		},
		"all pairs of tokens": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				tokens := floats(f, "tokens", 3, 6).Add(h.Unsqueeze(1)).Flatten(0, 1)
				n := tokens.Dim(0)
				return tokens.RepeatInterleave(n, 0).Sub(tokens.Repeat(n, 1)).Square().Mean()
			})
		},
		"all pairs of each sample's pixels": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				pixels := floats(f, "image", 2, 3, 6).Flatten(1, 2).Add(h.Unsqueeze(1))
				return pixels.Repeat(1, 6, 1).Flatten(0, 1).Sub(pixels.RepeatInterleave(6, 1).Flatten(0, 1)).Square().Mean()
			})
		},
		"several draws for each sample": func(g graph) {
			decoder := linear(g, "decoder", 6, 4)
			encoded(g, func(f fn, h tensor) tensor {
				z := h.RepeatInterleave(3, 0)
				return loss.MSE(decoder.Apply(z.Add(z.RandnLike())), floats(f, "y", 4).RepeatInterleave(3, 0))
			})
		},
		"two views joined along the batch": func(g graph) {
			encoded(g, func(f fn, h tensor) tensor {
				y := ints(f, "y")
				return loss.CrossEntropy(builder.Cat(0, h, h.Tanh()), y.Repeat(2))
			})
		},
		"steps joined time first": func(g graph) {
			fc := linear(g, "fc", 4, 3)
			train(g, func(f fn) tensor {
				var zs []tensor
				for _, x := range floats(f, "x", 5, 4).Split(1, 1) {
					zs = append(zs, fc.Apply(x.Squeeze(1)))
				}
				return loss.CrossEntropy(builder.Cat(0, zs...), ints(f, "y", 5).T().Flatten())
			})
		},
	})
}
