package check_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

// This file has more outlines of well-known methods. Each resembles a layer mismatch, a reversed
// update, a shrunken cosine, an inverted mask or a partwise product, and is right. The last test has
// the mistakes themselves, in the same spellings.

// predict declares a function that evaluates a batch.
func predict(g graph, body func(x tensor) tensor) {
	g.Func("Predict", func(f fn) { f.Output("y", body(inputs(f).x)) })
}

// classify trains every parameter so far on the cross-entropy of the logits that body makes.
func classify(g graph, body func(x tensor) tensor) {
	opt := adam(g, "")
	step(g, func(b batch) { opt.Step(loss.CrossEntropy(body(b.x), b.class).Backward()) })
}

func TestMethodsThatPredictOtherwiseThanTheyTrain(t *testing.T) {
	models{
		"a VAE that reconstructs from the mean, and decodes latents": func(g graph) {
			trunk, mean, logVar, decoder := linear(g, "trunk", 4, 4), linear(g, "mean", 4, 2), linear(g, "logvar", 4, 2), mlp(g, "decoder", 2, 4)
			opt := adam(g, "")
			step(g, func(b batch) {
				h := trunk.Apply(b.x).ReLU()
				mu, lv := mean.Apply(h), logVar.Apply(h)
				z := mu.Add(mu.RandnLike().Mul(lv.Div(2).Exp()))
				opt.Step(loss.MSE(decoder.Apply(z), b.x).Add(mu.Square().Add(lv.Exp()).Sub(lv).Mean()).Backward())
			})
			predict(g, func(x tensor) tensor { return decoder.Apply(mean.Apply(trunk.Apply(x).ReLU())).Sigmoid() })
			g.Func("Sample", func(f fn) { f.Output("x", decoder.Apply(g.Randn(8, 2))) })
		},
		"a VAE with one head for the mean and the deviation": func(g graph) {
			encoder, decoder, opt := linear(g, "encoder", 4, 4), linear(g, "decoder", 2, 4), adam(g, "")
			step(g, func(b batch) {
				parts := encoder.Apply(b.x).Chunk(2, 1)
				z := parts[0].Add(parts[0].RandnLike().Mul(parts[1].Softplus()))
				opt.Step(loss.MSE(decoder.Apply(z), b.x).Backward())
			})
			predict(g, func(x tensor) tensor { return decoder.Apply(encoder.Apply(x).Chunk(2, 1)[0]) })
		},
		"diffusion that clamps between the steps of sampling": func(g graph) {
			net, opt := mlp(g, "net", 4, 4), adam(g, "")
			step(g, func(b batch) { opt.Step(loss.MSE(net.Apply(noisy(b.x)), b.x).Backward()) })
			predict(g, func(x tensor) tensor { return net.Apply(noisy(net.Apply(x).Clamp(-1, 1))) })
		},
		"diffusion with self-conditioning, whose sampler clamps": func(g graph) {
			net, opt := mlp(g, "net", 8, 4), adam(g, "")
			denoise := func(x, guess tensor) tensor { return net.Apply(builder.Cat(1, x, guess)) }
			step(g, func(b batch) {
				x := noisy(b.x)
				opt.Step(loss.MSE(denoise(x, denoise(x, x.FullLike(0)).Detach()), b.x).Backward())
			})
			predict(g, func(x tensor) tensor { return denoise(x, denoise(x, x.FullLike(0)).Clamp(-1, 1)) })
		},
		"a forecaster that is trained on a rollout, and kept positive in use": func(g graph) {
			net, opt := mlp(g, "net", 4, 4), adam(g, "")
			step(g, func(b batch) { opt.Step(mse(net.Apply(net.Apply(b.x)), b.y).Backward()) })
			predict(g, func(x tensor) tensor { return net.Apply(net.Apply(x).ReLU()) })
		},
		"an auxiliary head, and early exits through one head": func(g graph) {
			first, second, head := linear(g, "first", 4, 4), linear(g, "second", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := first.Apply(x).ReLU()
				return head.Apply(h).Add(head.Apply(second.Apply(h).ReLU()))
			})
			predict(g, func(x tensor) tensor { return head.Apply(first.Apply(x).ReLU()).Div(1.5).Softmax(1) })
		},
		"the logit lens": func(g graph) {
			embed, block, norm, head := linear(g, "embed", 4, 4), mlp(g, "block", 4, 4), nn.NewLayerNorm(g.Scope("norm"), 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := embed.Apply(x)
				return head.Apply(norm.Apply(h.Add(block.Apply(h))))
			})
			predict(g, func(x tensor) tensor { return head.Apply(norm.Apply(embed.Apply(x))) })
		},
		"a post-norm stack that exits early": func(g graph) {
			embed, head := linear(g, "embed", 4, 4), linear(g, "head", 4, 3)
			block, first, second := mlp(g, "block", 4, 4), nn.NewLayerNorm(g.Scope("first"), 4), nn.NewLayerNorm(g.Scope("second"), 4)
			classify(g, func(x tensor) tensor {
				h := first.Apply(embed.Apply(x))
				return head.Apply(second.Apply(h.Add(block.Apply(h))))
			})
			predict(g, func(x tensor) tensor { return head.Apply(first.Apply(embed.Apply(x))) })
		},
		"a residual network that leaves out its last block": func(g graph) {
			stem, block, head := linear(g, "stem", 4, 4), mlp(g, "block", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := stem.Apply(x).ReLU()
				return head.Apply(h.Add(block.Apply(h)).ReLU())
			})
			predict(g, func(x tensor) tensor { return head.Apply(stem.Apply(x).ReLU()) })
		},
		"class activation maps": func(g graph) {
			conv, head := nn.NewConv1d(g.Scope("conv"), 1, 4, 1), linear(g, "head", 4, 3)
			features := func(x tensor) tensor { return conv.Apply(x.Unsqueeze(1)).ReLU() }
			classify(g, func(x tensor) tensor { return head.Apply(features(x).Mean(2)) })
			predict(g, func(x tensor) tensor { return head.Apply(features(x).Transpose(1, 2)).ReLU() })
		},
		"ReAct, which clips the features to detect outliers": func(g graph) {
			trunk, head := linear(g, "trunk", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(trunk.Apply(x).ReLU()) })
			predict(g, func(x tensor) tensor { return head.Apply(trunk.Apply(x).ReLU().ClampMax(1)).LogSumExp(1) })
		},
		"a batch norm that is folded into its layer": func(g graph) {
			fc, norm, head := nn.NewLinear(g.Scope("fc"), 4, 4, nn.NoBias()), nn.NewBatchNorm(g.Scope("norm"), 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(norm.Apply(fc.Apply(x)).ReLU()) })
			predict(g, func(x tensor) tensor {
				v := g.Scope("norm").Variables()
				gain := v[0].Div(v[3].Add(1e-5).Sqrt())
				return head.Apply(x.Linear(fc.Weight.Mul(gain.Unsqueeze(1))).Add(v[1].Sub(v[2].Mul(gain))).ReLU())
			})
		},
		"a batch norm that is applied as a scale and a shift": func(g graph) {
			fc, norm, head := nn.NewLinear(g.Scope("fc"), 4, 4, nn.NoBias()), nn.NewBatchNorm(g.Scope("norm"), 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(norm.Apply(fc.Apply(x)).ReLU()) })
			predict(g, func(x tensor) tensor {
				v := g.Scope("norm").Variables()
				return head.Apply(fc.Apply(x).Sub(v[2]).Mul(v[0].Div(v[3].Add(1e-5).Sqrt())).Add(v[1]).ReLU())
			})
		},
		"a batch norm that a function fuses into its layer, as in RepVGG": func(g graph) {
			fc, norm, head := nn.NewLinear(g.Scope("fc"), 4, 4, nn.NoBias()), nn.NewBatchNorm(g.Scope("norm"), 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(norm.Apply(fc.Apply(x)).ReLU()) })
			shift := g.State("shift", builder.Fill(0), 4)
			g.Func("Fuse", func(fn) {
				v := g.Scope("norm").Variables()
				gain := v[0].Div(v[3].Add(1e-5).Sqrt())
				fc.Weight.Assign(fc.Weight.Mul(gain.Unsqueeze(1)))
				shift.Assign(v[1].Sub(v[2].Mul(gain)))
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Add(shift).ReLU()) })
		},
		"a sigmoid that is computed by a tanh": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Sigmoid()) })
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Mul(0.5).Tanh().Mul(0.5).Add(0.5)) })
		},
		"a batch norm by hand": func(g graph) {
			fc, head := nn.NewLinear(g.Scope("fc"), 4, 4, nn.NoBias()), linear(g, "head", 4, 3)
			mean, variance := g.State("mean", builder.Fill(0), 4), g.State("variance", builder.Fill(1), 4)
			classify(g, func(x tensor) tensor {
				h, m, v := fc.Apply(x).Standardize(1e-5, 0)
				mean.Assign(mean.Lerp(m.Reshape(4).Detach(), 0.1))
				variance.Assign(variance.Lerp(v.Reshape(4).Detach(), 0.1))
				return head.Apply(h.ReLU())
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Sub(mean).Div(variance.Add(1e-5).Sqrt()).ReLU()) })
		},
		"quantization-aware training": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := fc.Apply(x).Clamp(0, 6)
				return head.Apply(h.Add(h.Mul(42).Round().Div(42).Sub(h).Detach()))
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Mul(42).Round().Clamp(0, 252).Div(42)) })
		},
		"a straight-through clamp": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := fc.Apply(x)
				return head.Apply(h.Add(h.ReLU().Sub(h).Detach()))
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).ReLU()) })
		},
		"a ReLU with the gradient of a SiLU": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := fc.Apply(x)
				soft := h.SiLU()
				return head.Apply(soft.Add(h.ReLU().Sub(soft).Detach()))
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).ReLU()) })
		},
		"a binary code that is trained through a tanh": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Mul(5).Tanh()) })
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).Sign()) })
		},
		"Gumbel-softmax against an argmax": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				z := fc.Apply(x)
				return head.Apply(z.Sub(z.RandLike().Log().Neg().Log()).Div(0.5).Softmax(1))
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).ArgMax(1).OneHot(4).To(ir.F32)) })
		},
		"a randomized ReLU": func(g graph) {
			fc, head := linear(g, "fc", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor {
				h := fc.Apply(x)
				return head.Apply(h.ReLU().Sub(h.Neg().ReLU().Mul(h.RandLike().Mul(0.2))))
			})
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).LeakyReLU(0.1)) })
		},
		"one activation in two spellings": func(g graph) {
			a, b, c, head := linear(g, "a", 4, 4), linear(g, "b", 4, 4), linear(g, "c", 4, 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(c.Apply(b.Apply(a.Apply(x).ReLU()).SiLU()).Tanh()) })
			predict(g, func(x tensor) tensor {
				h := b.Apply(a.Apply(x).ClampMin(0))
				return head.Apply(c.Apply(h.Mul(h.Sigmoid())).Mul(2).Sigmoid().Mul(2).Sub(1))
			})
		},
		"stochastic depth, and Monte Carlo dropout": func(g graph) {
			stem, block, head, drop := linear(g, "stem", 4, 4), mlp(g, "block", 4, 4), linear(g, "head", 4, 3), nn.NewDropout(g.Scope("drop"), 0.5)
			classify(g, func(x tensor) tensor {
				h := stem.Apply(x).ReLU()
				return head.Apply(drop.Apply(h.Add(block.Apply(h).Mul(g.Rand().Lt(0.8).To(ir.F32)))))
			})
			g.Func("Predict", func(f fn) {
				f.SetMode(builder.Train, g.Scope("drop"))
				h := stem.Apply(inputs(f).x).ReLU()
				f.Output("y", head.Apply(drop.Apply(h.Add(block.Apply(h).Mul(0.8)))))
			})
		},
		"TD3, which clamps a noisy action when it acts": func(g graph) {
			actor, critic := mlp(g, "actor", 4, 4), mlp(g, "critic", 4, 1)
			ofActor, ofCritic := adam(g, "actor"), adam(g, "critic")
			step(g, func(b batch) {
				ofCritic.Step(mse(critic.Apply(b.x), b.y).Backward())
				ofActor.Step(critic.Apply(actor.Apply(b.x).Tanh()).Mean().Neg().Backward())
			})
			predict(g, func(x tensor) tensor { return critic.Apply(noisy(actor.Apply(x).Tanh()).Clamp(-1, 1)) })
		},
		"CLIP, whose text tower is cached as a classifier": func(g graph) {
			image, text, opt := mlp(g, "image", 4, 4), mlp(g, "text", 4, 4), adam(g, "")
			step(g, func(b batch) {
				z := nn.Normalize(image.Apply(b.x), 1).Linear(nn.Normalize(text.Apply(noisy(b.x)), 1))
				opt.Step(loss.CrossEntropy(z.Div(0.07), g.Arange(ir.I64, z.Dim(0))).Backward())
			})
			predict(g, func(x tensor) tensor { return image.Apply(x).Linear(nn.Normalize(text.Apply(g.Eye(4)), 1)) })
		},
		"a cosine classifier that predicts without the norm of its features": func(g graph) {
			trunk, centres := linear(g, "trunk", 4, 4), g.Param("centres", builder.Normal(1), 3, 4)
			classify(g, func(x tensor) tensor { return nn.Normalize(trunk.Apply(x), 1).Linear(nn.Normalize(centres, 1)).Mul(30) })
			predict(g, func(x tensor) tensor { return trunk.Apply(x).Linear(nn.Normalize(centres, 1)).ArgMax(1) })
		},
		"a sparse autoencoder that is spliced into its model": func(g graph) {
			trunk, head := linear(g, "trunk", 4, 4), linear(g, "head", 4, 3)
			encoder, decoder := linear(g, "encoder", 4, 8), linear(g, "decoder", 8, 4)
			rebuild := func(h tensor) tensor { return decoder.Apply(encoder.Apply(h).ReLU()) }
			opt := adam(g, "")
			step(g, func(b batch) {
				h := trunk.Apply(b.x).ReLU()
				opt.Step(loss.CrossEntropy(head.Apply(h), b.class).Add(loss.MSE(rebuild(h.Detach()), h.Detach())).Backward())
			})
			predict(g, func(x tensor) tensor { return head.Apply(rebuild(trunk.Apply(x).ReLU())) })
		},
		"pretraining and fine-tuning that join two layers in two ways": func(g graph) {
			trunk, head, opt := linear(g, "trunk", 4, 4), linear(g, "head", 4, 3), adam(g, "")
			step(g, func(b batch) { opt.Step(loss.CrossEntropy(head.Apply(trunk.Apply(b.x).GELU()), b.class).Backward()) })
			g.TrainFunc("Tune", func(f fn) {
				b := inputs(f)
				opt.Step(loss.CrossEntropy(head.Apply(trunk.Apply(b.x).ReLU()), b.class).Backward())
			})
			predict(g, func(x tensor) tensor { return head.Apply(trunk.Apply(x).ReLU()) })
		},
		"cached decoding beside teacher forcing": func(g graph) {
			embed, head := nn.NewEmbedding(g.Scope("embed"), 10, 4), linear(g, "head", 4, 10)
			attn, norm := nn.NewMultiheadAttention(g.Scope("attn"), 4, 2, nn.BatchFirst()), nn.NewRMSNorm(g.Scope("norm"), 4)
			opt, cache := adam(g, ""), nn.NewKVCache(g.Scope("cache"), 2, 2, 8, 2)
			forward := func(ids tensor, opts ...nn.Option) tensor {
				h := embed.Apply(ids)
				return head.Apply(norm.Apply(h.Add(attn.Attend(h, h, h, opts...))))
			}
			g.TrainFunc("Step", func(f fn) {
				z := forward(f.Input("ids", ir.I64, 2, 5), nn.Causal())
				opt.Step(loss.CrossEntropy(z.Flatten(0, 1), f.Input("next", ir.I64, 10)).Backward())
			})
			g.Func("Decode", func(f fn) {
				z := forward(f.Input("ids", ir.I64, 2, 1), nn.Causal(), nn.Cached(cache, f.Input("at", ir.I64)))
				f.Output("next", z.Div(0.8).Categorical(2))
			})
		},
	}.check(t)
}

// mix moves the variables of one scope a share of the way to those of another.
func mix(g graph, to, from string, share builder.Operand) {
	for i, w := range g.Scope(to).Variables() {
		w.Assign(w.Lerp(g.Scope(from).Variables()[i], share))
	}
}

// learnQ trains online towards the values of target, and then calls after.
func learnQ(g graph, after func(b batch)) {
	online, target, opt := mlp(g, "online", 4, 3), mlp(g, "target", 4, 3), adam(g, "online")
	step(g, func(b batch) {
		q := online.Apply(b.x).Gather(1, b.class.Unsqueeze(1)).Squeeze(1)
		opt.Step(loss.Huber(q, b.y.Add(target.Apply(noisy(b.x)).Amax(1).Mul(0.9)).Detach()).Backward())
		after(b)
	})
}

// anchor trains net to fit its labels and stay near start, and then calls after.
func anchor(g graph, after func(b batch)) {
	net, start, opt := mlp(g, "net", 4, 3), mlp(g, "start", 4, 3), adam(g, "net")
	step(g, func(b batch) {
		z := net.Apply(b.x)
		opt.Step(loss.CrossEntropy(z, b.class).Add(loss.MSE(z, start.Apply(b.x).Detach())).Backward())
		after(b)
	})
}

// copyOfTeacher trains a student, which starts as its teacher, on the target that body makes.
func copyOfTeacher(g graph, body func(b batch, teacher nn.Sequential) tensor) {
	student, teacher, opt := mlp(g, "student", 4, 1), mlp(g, "teacher", 4, 1), adam(g, "student")
	step(g, func(b batch) { opt.Step(mse(student.Apply(b.x), body(b, teacher).Detach()).Backward()) })
	g.Func("Begin", func(fn) { overwrite(g, "student", "teacher") })
}

func TestMethodsThatAssignTheTrainedNetwork(t *testing.T) {
	models{
		"Lookahead": func(g graph) {
			anchor(g, func(batch) {})
			g.Func("Sync", func(f fn) {
				mix(g, "start", "net", 0.5)
				overwrite(g, "net", "start")
			})
		},
		"Reptile": func(g graph) {
			anchor(g, func(batch) {})
			g.Func("Begin", func(fn) { overwrite(g, "net", "start") })
			g.Func("End", func(fn) { mix(g, "start", "net", 0.1) })
		},
		"FedProx, whose global model the host sets": func(g graph) {
			anchor(g, func(batch) {})
			g.Func("Begin", func(fn) { overwrite(g, "net", "start") })
		},
		"CoTTA, which restores a few weights at random": func(g graph) {
			anchor(g, func(batch) {
				for i, w := range g.Scope("net").Variables() {
					w.Assign(builder.Where(w.RandLike().Lt(0.01), g.Scope("start").Variables()[i], w))
				}
			})
		},
		"decay towards the pretrained weights, which are frozen": func(g graph) {
			anchor(g, func(batch) { mix(g, "net", "start", 0.001) })
			g.Scope("start").Freeze()
		},
		"CoTTA, with a mask of numbers": func(g graph) {
			anchor(g, func(batch) {
				for i, w := range g.Scope("net").Variables() {
					restore := w.RandLike().Lt(0.01).To(ir.F32)
					w.Assign(g.Scope("start").Variables()[i].Mul(restore).Add(w.Mul(restore.Neg().Add(1))))
				}
			})
		},
		"a restart when a flag is set": func(g graph) {
			anchor(g, func(b batch) { mix(g, "net", "start", b.Input("restart", ir.Bool).To(ir.F32)) })
		},
		"a noisy student, whose labels are blended with what the teacher makes of clean inputs": func(g graph) {
			copyOfTeacher(g, func(b batch, teacher nn.Sequential) tensor {
				return b.y.Mul(0.3).Add(teacher.Apply(b.Input("clean", ir.F32, 8, 4).Vary(0, "batch")).Squeeze(1).Mul(0.7))
			})
		},
		"a noisy student, with a mean of labels and teacher": func(g graph) {
			copyOfTeacher(g, func(b batch, teacher nn.Sequential) tensor {
				return b.y.Add(teacher.Apply(b.Input("clean", ir.F32, 8, 4).Vary(0, "batch")).Squeeze(1)).Div(2)
			})
		},
		"a noisy student, with Lerp": func(g graph) {
			copyOfTeacher(g, func(b batch, teacher nn.Sequential) tensor {
				return b.y.Lerp(teacher.Apply(b.Input("clean", ir.F32, 8, 4).Vary(0, "batch")).Squeeze(1), 0.3)
			})
		},
		"distillation of diffusion, whose target is a step of the teacher from another point": func(g graph) {
			copyOfTeacher(g, func(b batch, teacher nn.Sequential) tensor {
				return b.y.Add(teacher.Apply(b.y.Unsqueeze(1).Expand(-1, 4)).Squeeze(1).Mul(0.1))
			})
		},
		"WiSE-FT": func(g graph) {
			anchor(g, func(batch) {})
			g.Func("Blend", func(fn) { mix(g, "net", "start", 0.5) })
		},
		"DQN with Polyak's average and a rollback": func(g graph) {
			learnQ(g, func(batch) { mix(g, "target", "online", 0.005) })
			g.Func("Rollback", func(fn) { overwrite(g, "online", "target") })
		},
		"a student that starts as its teacher, and learns its scaled confidence": func(g graph) {
			student, teacher, opt := mlp(g, "student", 4, 3), mlp(g, "teacher", 4, 3), adam(g, "student")
			g.Scope("teacher").Freeze()
			step(g, func(b batch) {
				opt.Step(mse(student.Apply(b.x), b.y.Mul(0.5).Add(teacher.Apply(b.x).Index(1, 0).Mul(0.5))).Backward())
			})
			g.Func("Begin", func(fn) { overwrite(g, "student", "teacher") })
		},
		"an average that is swapped in for evaluation": func(g graph) {
			anchor(g, func(batch) { mix(g, "start", "net", 0.01) })
			g.Func("Swap", func(f fn) {
				for i, w := range g.Scope("net").Variables() {
					average := g.Scope("start").Variables()[i]
					old := w.Add(0)
					w.Assign(average)
					average.Assign(old)
				}
			})
		},
	}.check(t)
}

// embedPairs trains two towers on the loss that body makes of the cosines of all their pairs.
func embedPairs(g graph, body func(cos, labels tensor) tensor) {
	a, b, opt := linear(g, "a", 4, 4), linear(g, "b", 4, 4), adam(g, "")
	step(g, func(in batch) {
		cos := nn.Normalize(a.Apply(in.x), 1).Linear(nn.Normalize(b.Apply(noisy(in.x)), 1))
		opt.Step(body(cos, g.Arange(ir.I64, cos.Dim(0))).Backward())
	})
}

func TestMethodsThatScaleCosines(t *testing.T) {
	models{
		"CLIP": func(g graph) {
			scale := g.Param("scale", builder.Fill(math.Log(1/0.07)))
			embedPairs(g, func(cos, labels tensor) tensor {
				z := cos.Mul(scale.Exp().ClampMax(100))
				return loss.CrossEntropy(z, labels).Add(loss.CrossEntropy(z.T(), labels)).Mul(0.5)
			})
		},
		"a learned scale that starts small": func(g graph) {
			scale := g.Param("scale", builder.Fill(0.07))
			embedPairs(g, func(cos, labels tensor) tensor { return loss.CrossEntropy(cos.Mul(0.5).Mul(scale.Exp()), labels) })
		},
		"ArcFace": func(g graph) {
			embedPairs(g, func(cos, labels tensor) tensor {
				shifted := cos.Mul(math.Cos(0.5)).Sub(cos.Square().Neg().Add(1).ClampMin(1e-6).Sqrt().Mul(math.Sin(0.5)))
				return loss.CrossEntropy(builder.Where(labels.OneHot(cos.Dim(1)).Ne(0), shifted, cos).Mul(64), labels)
			})
		},
		"cosines moved to the unit interval, and then sharpened": func(g graph) {
			embedPairs(g, func(cos, labels tensor) tensor { return loss.CrossEntropy(cos.Add(1).Mul(0.5).Div(0.05), labels) })
		},
		"a temperature that the caller anneals": func(g graph) {
			temperature := g.State("temperature", builder.Fill(2))
			embedPairs(g, func(cos, labels tensor) tensor { return loss.CrossEntropy(cos.Div(temperature), labels) })
		},
		"distillation of cosines at a high temperature": func(g graph) {
			embedPairs(g, func(cos, _ tensor) tensor { return loss.CrossEntropy(cos.Div(4), noisy(cos).Detach().Softmax(1)) })
		},
		"cosines as a small bonus to other logits": func(g graph) {
			head := linear(g, "head", 4, 3)
			fit(g, 4, func(b batch, z tensor) tensor {
				cos := nn.Normalize(z, 1).Linear(nn.Normalize(head.Weight, 1))
				return loss.CrossEntropy(head.Apply(z).Add(cos.Mul(0.1)), b.class)
			})
		},
		"a mean over crops, and a sum over tokens as in ColBERT": func(g graph) {
			fit(g, 64, func(b batch, z tensor) tensor {
				u := nn.Normalize(z.Reshape(-1, 32, 2), 2)
				scores := builder.Einsum("aid,bjd->abij", u, u).Amax(3).Sum(2)
				return loss.CrossEntropy(scores.Mul(0.5), g.Arange(ir.I64, z.Dim(0)))
			})
		},
		"a mean of the cosines of 32 places, over a temperature": func(g graph) {
			fit(g, 64, func(b batch, z tensor) tensor {
				u := nn.Normalize(z.Reshape(-1, 32, 2), 2).Flatten(1)
				return loss.CrossEntropy(u.Linear(u).Div(32).Div(0.07), g.Arange(ir.I64, z.Dim(0)))
			})
		},
		"a sum of the cosines of 32 places, by hand": func(g graph) {
			fit(g, 64, func(b batch, z tensor) tensor {
				u := nn.Normalize(z.Reshape(-1, 32, 2), 2)
				return loss.CrossEntropy(u.Unsqueeze(0).Mul(u.Unsqueeze(1)).Sum(2, 3).Div(32*0.07), g.Arange(ir.I64, z.Dim(0)))
			})
		},
		"layer norms, whose product is divided by the root of the width": func(g graph) {
			norm := nn.NewLayerNorm(g.Scope("norm"), 64, nn.Affine(false))
			fit(g, 64, func(b batch, z tensor) tensor {
				return loss.CrossEntropy(norm.Apply(z).Linear(norm.Apply(noisy(z))).Div(8), g.Arange(ir.I64, z.Dim(0)))
			})
		},
		"RMS norms by hand, whose product is divided by the root of the width": func(g graph) {
			unit := func(z tensor) tensor { return z.Div(z.Square().Mean(1).Sqrt().Unsqueeze(1)) }
			fit(g, 64, func(b batch, z tensor) tensor {
				return loss.CrossEntropy(unit(z).Linear(unit(noisy(z))).Div(8), g.Arange(ir.I64, z.Dim(0)))
			})
		},
		"LogitNorm, and features that alone are normalized": func(g graph) {
			head := linear(g, "head", 4, 3)
			fit(g, 4, func(b batch, z tensor) tensor {
				return loss.CrossEntropy(head.Apply(nn.Normalize(z, 1)).Mul(0.5), b.class).Add(loss.CrossEntropy(nn.Normalize(head.Apply(z), 1).Div(0.04), b.class))
			})
		},
	}.check(t)
}

func TestMethodsThatAttendToChosenTokens(t *testing.T) {
	models{
		"padding at 1, as in RoBERTa": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return nn.Attention(h, h, h, nn.KeyPadding(ids.Eq(1))) }, nn.PaddingIndex(1))
		},
		"special tokens that are hidden": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return nn.Attention(h, h, h, nn.KeyPadding(ids.Le(2).Or(ids.Eq(7)))) })
		},
		"Longformer: a window, or a global token": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				at := g.Arange(ir.I64, ids.Dim(1))
				return nn.Attention(h, h, h, nn.Mask(at.Unsqueeze(1).Sub(at).Abs().Le(1).Or(ids.Eq(1).Unsqueeze(1))))
			})
		},
		"Longformer, with its global attention apart": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				return nn.Attention(h, h, h, nn.Causal(), nn.Window(2)).Add(nn.Attention(h, h, h, nn.KeyPadding(ids.Ne(1))))
			})
		},
		"packed documents": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				document := ids.Eq(2).To(ir.I64).CumSum(1)
				return nn.Attention(h, h, h, nn.Mask(document.Unsqueeze(1).Eq(document.Unsqueeze(2))))
			})
		},
		"everything before the first end of text": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				return nn.Attention(h, h, h, nn.KeyPadding(ids.Eq(2).To(ir.I64).CumSum(1).Ne(0)))
			})
		},
		"a question that attends to the segment of its passage": func(g graph) {
			words, segments := nn.NewEmbedding(g.Scope("words"), 100, 4), nn.NewEmbedding(g.Scope("segments"), 2, 4)
			g.Func("Encode", func(f fn) {
				segment := f.Input("segment", ir.I64, 2, 5)
				h := words.Apply(f.Input("ids", ir.I64, 2, 5)).Add(segments.Apply(segment))
				f.Output("h", nn.Attention(h, h, h, nn.KeyPadding(segment.Ne(1))))
			})
		},
		"agents of one kind, among four": func(g graph) {
			kinds, place := nn.NewEmbedding(g.Scope("kinds"), 4, 4), linear(g, "place", 2, 4)
			g.Func("Encode", func(f fn) {
				kind := f.Input("kind", ir.I64, 2, 5)
				h := kinds.Apply(kind).Add(place.Apply(f.Input("place", ir.F32, 2, 5, 2)))
				f.Output("h", nn.Attention(h, h, h, nn.KeyPadding(kind.Ne(0))))
			})
		},
		"image patches that take the place of a token, as in LLaVA": func(g graph) {
			words, project := nn.NewEmbedding(g.Scope("words"), 100, 4), linear(g, "project", 3, 4)
			g.Func("Encode", func(f fn) {
				ids := f.Input("ids", ir.I64, 2, 5)
				image := ids.Eq(99)
				h := builder.Where(image.Unsqueeze(2), project.Apply(f.Input("patches", ir.F32, 2, 5, 3)), words.Apply(ids))
				f.Output("h", nn.Attention(h, h, h, nn.KeyPadding(image.Not())))
			})
		},
		"the hydrogen atoms of a molecule": func(g graph) {
			elements, place := nn.NewEmbedding(g.Scope("elements"), 100, 4), linear(g, "place", 3, 4)
			g.Func("Encode", func(f fn) {
				element := f.Input("element", ir.I64, 2, 5)
				h := elements.Apply(element).Add(place.Apply(f.Input("place", ir.F32, 2, 5, 3)))
				f.Output("h", nn.Attention(h, h, h, nn.KeyPadding(element.Ne(1))))
			})
		},
		"sentence markers after a recurrent layer": func(g graph) {
			gru := nn.NewGRU(g.Scope("gru"), 4, 4, nn.BatchFirst())
			encode(g, func(ids, h tensor) tensor {
				h = gru.Apply(h)
				return nn.Attention(h, h, h, nn.KeyPadding(ids.Ne(2)))
			})
		},
		"sentence markers after a Fourier mixer, as in FNet": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				h = fft.FFT2(fft.Complex(h, 0)).Index(-1, 0)
				return nn.Attention(h, h, h, nn.KeyPadding(ids.Ne(2)))
			})
		},
		"sentence markers after a shift of tokens": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				h = h.Add(h.Roll(1, 1))
				return nn.Attention(h, h, h, nn.KeyPadding(ids.Ne(2)))
			})
		},
		"a mean of the states at the ends of sentences": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				weights := builder.Where(ids.Eq(2), 0.0, -1e9).Softmax(1)
				return weights.Unsqueeze(1).MatMul(h.CumSum(1))
			})
		},
		"tokens of one kind, in a model whose loss ignores the word of that number": func(g graph) {
			words, kinds, head := nn.NewEmbedding(g.Scope("words"), 10, 4), nn.NewEmbedding(g.Scope("kinds"), 6, 4), linear(g, "head", 4, 10)
			opt := adam(g, "")
			g.TrainFunc("Step", func(f fn) {
				ids, kind := f.Input("ids", ir.I64, 2, 6), f.Input("kind", ir.I64, 2, 5)
				h := words.Apply(ids.Slice(1, 0, 5)).Add(kinds.Apply(kind))
				z := head.Apply(nn.Attention(h, h, h, nn.Causal(), nn.KeyPadding(kind.Ne(0))))
				opt.Step(loss.CrossEntropy(z, ids.Slice(1, 1, 6), loss.ClassAxis(-1), loss.IgnoreIndex(0)).Backward())
			})
		},
		"a choice of the mask token to fill next": func(g graph) {
			encode(g, func(ids, h tensor) tensor {
				h = h.Add(nn.Attention(h, h, h))
				return h.Amax(2).MaskedFill(ids.Ne(3), math.Inf(-1)).Softmax(1)
			})
		},
	}.check(t)
}

// convolve declares a function that returns the inverse transform of what body makes of two spectra.
func convolve(g graph, body func(z, w tensor) tensor) {
	g.Func("Filter", func(f fn) {
		f.Output("y", fft.IRFFT(body(fft.RFFT(f.Input("x", ir.F32, 2, 16)), fft.RFFT(f.Input("k", ir.F32, 2, 16)))))
	})
}

func TestMethodsThatMultiplySpectra(t *testing.T) {
	swap := func(z tensor) tensor { return z.Flip(-1) }
	models{
		"a real gain": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(fft.Abs(w).Unsqueeze(-1)) })
		},
		"the real part of a symmetric kernel's spectrum": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(w.Narrow(-1, 0, 1)) })
		},
		"a real part that is expanded to both": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(w.Narrow(-1, 0, 1).Expand(z.Shape()...)) })
		},
		"an autocorrelation": func(g graph) {
			convolve(g, func(z, _ tensor) tensor { return fft.Complex(z.Mul(z).Sum(-1), 0) })
		},
		"a cross-spectrum by hand": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				cross := z.Mul(swap(w))
				return fft.Complex(z.Mul(w).Sum(-1), cross.Index(-1, 1).Sub(cross.Index(-1, 0)))
			})
		},
		"a complex product by hand": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				straight := z.Mul(w)
				return fft.Complex(straight.Index(-1, 0).Sub(straight.Index(-1, 1)), z.Mul(swap(w)).Sum(-1))
			})
		},
		"a complex product in the manner of a rotary embedding": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				return z.Mul(w.Narrow(-1, 0, 1)).Add(swap(z).Mul(g.Const([]float32{-1, 1})).Mul(w.Narrow(-1, 1, 1)))
			})
		},
		"a complex product by two matrices": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				re, im := g.Const([]float32{1, 0, -1, 0}, 2, 2), g.Const([]float32{0, 1, 0, 1}, 2, 2)
				return z.Mul(w).MatMul(re).Add(z.Mul(swap(w)).MatMul(im))
			})
		},
		"a real cross-spectrum in both parts, as a gain": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				p := z.Mul(w)
				return z.Mul(p.Add(swap(p)))
			})
		},
		"a gate that is made of two spectra": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(z.Mul(w).Sigmoid()) })
		},
		"a Wiener filter": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				return fft.Mul(z, fft.Conj(w)).Div(w.Mul(w).Sum(-1).Add(0.01).Unsqueeze(-1))
			})
		},
		"a gate for each part": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(w.Sigmoid()) })
		},
		"a phase-sensitive mask": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(z.Mul(w).Sum(-1).Div(fft.Power(z).Add(1e-6)).Unsqueeze(-1)) })
		},
	}.check(t)
}

func TestMistakesThatThoseMethodsResemble(t *testing.T) {
	models{
		"a norm is missing before an activation": func(g graph) {
			fc, norm, head := linear(g, "fc", 4, 4), nn.NewLayerNorm(g.Scope("norm"), 4), linear(g, "head", 4, 3)
			classify(g, func(x tensor) tensor { return head.Apply(norm.Apply(fc.Apply(x)).GELU()) })
			predict(g, func(x tensor) tensor { return head.Apply(fc.Apply(x).GELU()) }) // WARNING layer-mismatch
		},
		"an activation is missing before pooling": func(g graph) {
			conv, head := nn.NewConv1d(g.Scope("conv"), 1, 4, 1), linear(g, "head", 8, 3)
			classify(g, func(x tensor) tensor {
				return head.Apply(nn.MaxPool1d(conv.Apply(x.Unsqueeze(1)).ReLU(), 2).Flatten(1))
			})
			predict(g, func(x tensor) tensor { return head.Apply(nn.MaxPool1d(conv.Apply(x.Unsqueeze(1)), 2).Flatten(1)) }) // WARNING layer-mismatch
		},
		"a sigmoid for a tanh": func(g graph) {
			w, v := g.Param("w", builder.Normal(1), 4, 4), g.Param("v", builder.Normal(1), 4, 3)
			classify(g, func(x tensor) tensor { return x.MatMul(w).Tanh().MatMul(v) })
			predict(g, func(x tensor) tensor { return x.MatMul(w).Sigmoid().MatMul(v) }) // WARNING layer-mismatch
		},
		"the last norm is missing": func(g graph) {
			embed, block, norm, head := linear(g, "embed", 4, 4), mlp(g, "block", 4, 4), nn.NewRMSNorm(g.Scope("norm"), 4), linear(g, "head", 4, 3)
			trunk := func(x tensor) tensor { h := embed.Apply(x); return h.Add(block.Apply(h)) }
			classify(g, func(x tensor) tensor { return head.Apply(norm.Apply(trunk(x))) })
			predict(g, func(x tensor) tensor { return head.Apply(trunk(x)) }) // WARNING layer-mismatch
		},
		"Polyak's average by hand, reversed": func(g graph) {
			learnQ(g, func(batch) {
				for i, w := range g.Scope("online").Variables() {
					w.Assign(w.Mul(0.995).Add(g.Scope("target").Variables()[i].Mul(0.005))) // WARNING not-updated
				}
			})
		},
		"a copy to the online network": func(g graph) {
			learnQ(g, func(batch) {})
			g.Func("Sync", func(f fn) {
				for i, w := range g.Scope("online").Variables() {
					w.Assign(g.Scope("target").Variables()[i]) // WARNING not-updated
				}
			})
		},
		"a mean teacher, reversed": func(g graph) {
			online, target, opt := mlp(g, "online", 4, 4), mlp(g, "target", 4, 4), adam(g, "online")
			step(g, func(b batch) {
				opt.Step(loss.MSE(online.Apply(noisy(b.x)), target.Apply(noisy(b.x)).Detach()).Backward())
				for i, w := range g.Scope("online").Variables() {
					w.Assign(w.Lerp(g.Scope("target").Variables()[i], 0.004)) // WARNING not-updated "call Freeze on it"
				}
			})
		},
		"cosines over a scale": func(g graph) {
			embedPairs(g, func(cos, labels tensor) tensor { return loss.CrossEntropy(cos.Div(20), labels) }) // WARNING double-squash
		},
		"CosineSimilarity times a temperature": func(g graph) {
			fit(g, 4, func(b batch, z tensor) tensor {
				cos := nn.CosineSimilarity(z.Unsqueeze(1), noisy(z).Unsqueeze(0), 2)
				return loss.CrossEntropy(cos.Mul(0.05), g.Arange(ir.I64, z.Dim(0))) // WARNING double-squash
			})
		},
		"SimCLR, shrunk before its diagonal is hidden": func(g graph) {
			embedPairs(g, func(cos, labels tensor) tensor {
				return loss.CrossEntropy(cos.Mul(0.1).MaskedFill(g.Eye(cos.Dim(0)).Gt(0), -1e9), labels.Roll(1, 0)) // WARNING double-squash
			})
		},
		"real tokens as padding": func(g graph) {
			encode(g, func(ids, h tensor) tensor { return nn.Attention(h, h, h, nn.KeyPadding(ids.Gt(0))) }) // WARNING inverted-mask
		},
		"a negated test, in an encoder layer": func(g graph) {
			layer := nn.NewTransformerEncoderLayer(g.Scope("layer"), 4, 2, 8, nn.BatchFirst())
			encode(g, func(ids, h tensor) tensor { return layer.Masked(h, nn.KeyPadding(ids.Eq(1).Not())) }) // WARNING inverted-mask
		},
		"a correlation": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(fft.Conj(w)) }) // WARNING partwise-product
		},
		"a correlation that is whitened": func(g graph) {
			convolve(g, func(z, w tensor) tensor {
				cross := z.Mul(fft.Conj(w)) // WARNING partwise-product
				return cross.Div(fft.Abs(cross).Add(1e-6).Unsqueeze(-1))
			})
		},
		"a convolution that is scaled": func(g graph) {
			convolve(g, func(z, w tensor) tensor { return z.Mul(w).Div(16) }) // WARNING partwise-product
		},
		"a convolution of images": func(g graph) {
			g.Func("F", func(f fn) {
				f.Output("y", fft.IRFFT2(fft.RFFT2(f.Input("x", ir.F32, 2, 8, 8)).Mul(fft.RFFT2(f.Input("k", ir.F32, 8, 8)).Unsqueeze(0)))) // WARNING partwise-product
			})
		},
	}.check(t)
}
