package check_test

import (
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/internal/testing/diagtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// The manual's test applies the first fix of one form of each finding. This file has
// the forms whose first fix is another.

// either returns mended if the fix is to be applied, and otherwise faulty.
func either[T any](fixed bool, faulty, mended T) T {
	if fixed {
		return mended
	}
	return faulty
}

// apply returns fix(x) if the fix is to be applied, and otherwise x.
func apply(fixed bool, fix func(tensor) tensor, x tensor) tensor {
	if fixed {
		return fix(x)
	}
	return x
}

// metaLearn declares MAML with an assigned inner step, whose gradient passes through inner.
func metaLearn(g graph, inner func(tensor) tensor) {
	fc, opt := linear(g, "fc", 4, 1), adam(g, "")
	step(g, func(b batch) {
		xs, ys := b.x.Chunk(2, 0), b.y.Chunk(2, 0)
		params := g.Scope("fc").Params()
		var start []tensor
		for i, grad := range builder.Grad(mse(fc.Apply(xs[0]), ys[0]), params...) {
			start = append(start, params[i].Tensor)
			params[i].Assign(params[i].Add(inner(grad).Mul(-0.1)))
		}
		grads := mse(fc.Apply(xs[1]), ys[1]).Backward()
		for i, w := range params {
			w.Assign(start[i])
		}
		opt.Step(grads)
	})
}

// adversaries declares a Wasserstein GAN, and leaves the critic's Step to body, which gets its scores.
func adversaries(g graph, body func(b batch, real, fake tensor, genOpt, disOpt *optim.Optimizer)) {
	gen, dis, genOpt, disOpt := linear(g, "gen", 4, 4), linear(g, "dis", 4, 1), adam(g, "gen"), adam(g, "dis")
	step(g, func(b batch) {
		body(b, dis.Apply(b.x), dis.Apply(gen.Apply(b.x.RandnLike()).Detach()), genOpt, disOpt)
		genOpt.Step(dis.Apply(gen.Apply(b.x.RandnLike())).Mean().Neg().Backward())
	})
}

var firstFixes = []struct {
	code  diag.Code
	fix   string // how the first fix begins
	model func(g graph, fixed bool)
}{
	{diag.BackwardTwice, "call Backward once", func(g graph, fixed bool) {
		fitBy(g, 1, func(b batch, z tensor, opt *optim.Optimizer) {
			l := mse(z, b.y)
			grads := l.Backward()
			b.Output("dx", grads.Of(b.x))
			if !fixed {
				grads = l.Backward()
			}
			opt.Step(grads)
		})
	}},
	{diag.BackwardTwice, "apply dis again", func(g graph, fixed bool) {
		gen, dis, og, od := linear(g, "gen", 4, 4), linear(g, "dis", 4, 1), adam(g, "gen"), adam(g, "dis")
		step(g, func(b batch) {
			fake := gen.Apply(b.x)
			score := dis.Apply(fake)
			od.Step(score.Softplus().Add(dis.Apply(b.x).Neg().Softplus()).Mean().Backward())
			if fixed {
				score = dis.Apply(fake)
			}
			og.Step(score.Neg().Softplus().Mean().Backward())
		})
	}},
	{diag.BackwardTwice, "write the first as Backward(builder.Retain)", func(g graph, fixed bool) {
		fitBy(g, 1, func(b batch, z tensor, opt *optim.Optimizer) {
			slope := z.Tanh().Sum().Backward(either[builder.BackwardOption](fixed, nil, builder.Retain)).Of(b.x)
			opt.Step(slope.Square().Sum().Backward())
		})
	}},
	{diag.ForeignValue, "call Freeze on net", func(g graph, fixed bool) {
		net := linear(g, "net", 4, 1)
		if fixed {
			g.Scope("net").Freeze()
		}
		clean := net.Apply(g.Const(1.0, 4))
		fc, opt := linear(g, "fc", 4, 1), adam(g, "fc")
		step(g, func(b batch) { opt.Step(mse(fc.Apply(b.x).Mul(clean), b.y).Backward()) })
	}},
	{diag.ForeignValue, "keep it in a State", func(g graph, fixed bool) {
		h, state := g.Const(0.0), g.State("h", builder.Fill(0))
		fit(g, 1, func(b batch, z tensor) tensor {
			h = z.Add(either(fixed, h, state.Tensor)).Mean()
			if fixed {
				state.Carry(h)
			}
			return h.Square()
		})
	}},
	{diag.NoGradient, "if this loss is not meant to train trunk.weight and trunk.bias, leave them out", func(g graph, fixed bool) {
		trunk, head := linear(g, "trunk", 4, 4), linear(g, "head", 4, 1)
		opt := adam(g, either(fixed, "", "head"))
		step(g, func(b batch) { opt.Step(mse(head.Apply(trunk.Apply(b.x).Detach()), b.y).Backward()) })
	}},
	{diag.NoGradient, "if this loss is not meant to train teacher", func(g graph, fixed bool) {
		teacher := linear(g, "teacher", 4, 3)
		fit(g, 3, func(b batch, z tensor) tensor {
			if fixed {
				b.Freeze(g.Scope("teacher"))
			}
			return loss.CrossEntropy(z, teacher.Apply(b.x).ArgMax(1))
		})
	}},
	{diag.NoGradient, "take the loss of the value before this Round", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return mse(apply(!fixed, tensor.Round, z), b.y) })
	}},
	{diag.NoGradient, "use that result", func(g graph, fixed bool) {
		a, c, opt := linear(g, "a", 4, 4), linear(g, "c", 4, 1), adam(g, "")
		step(g, func(b batch) {
			h := a.Apply(b.x).ReLU()
			opt.Step(mse(c.Apply(either(fixed, b.x, h)), b.y).Backward())
		})
	}},
	{diag.NoGradient, "if that is meant, leave spare.weight and spare.bias out", func(g graph, fixed bool) {
		linear(g, "spare", 4, 4)
		fc, opt := linear(g, "fc", 4, 1), adam(g, either(fixed, "", "fc"))
		step(g, func(b batch) { opt.Step(mse(fc.Apply(b.x), b.y).Backward()) })
	}},
	{diag.NothingToDifferentiate, "pass it to the Step of an optimizer", func(g graph, fixed bool) {
		fitBy(g, 1, func(b batch, z tensor, opt *optim.Optimizer) {
			grads := mse(z, b.y).Backward()
			if fixed {
				opt.Step(grads)
			}
		})
	}},
	{diag.DeadTerm, "if it is only to be watched, leave it out", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor {
			size := z.Detach().Square().Mean()
			if fixed {
				b.Output("size", size)
				return mse(z, b.y)
			}
			return mse(z, b.y).Add(size)
		})
	}},
	{diag.TargetLeak, "swap the two operands of BCEWithLogits", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor {
			z = z.Squeeze(1)
			return loss.BCEWithLogits(either(fixed, b.y, z), either(fixed, z, b.y))
		})
	}},
	{diag.TargetLeak, "swap the two operands of CrossEntropy", func(g graph, fixed bool) {
		fit(g, 3, func(b batch, z tensor) tensor {
			y := b.class.OneHot(3).To(ir.F32)
			return loss.CrossEntropy(either(fixed, y, z), either(fixed, z, y))
		})
	}},
	{diag.TargetLeak, "swap the two operands of KLDiv", func(g graph, fixed bool) {
		fit(g, 4, func(b batch, z tensor) tensor {
			y, logP := b.x.Softmax(1), z.LogSoftmax(1)
			return loss.KLDiv(either(fixed, y, logP), either(fixed, logP, y))
		})
	}},
	{diag.TargetLeak, "if the target is a teacher's, freeze teacher.weight and teacher.bias", func(g graph, fixed bool) {
		teacher := linear(g, "teacher", 4, 3)
		if fixed {
			g.Scope("teacher").Freeze()
		}
		fit(g, 3, func(b batch, z tensor) tensor {
			return loss.CrossEntropy(z, b.class).Add(loss.KLDiv(z.LogSoftmax(1), teacher.Apply(b.x).Softmax(1)))
		})
	}},
	{diag.TargetLeak, "call Detach on the target", func(g graph, fixed bool) { // SimSiam
		encoder, predictor, opt := linear(g, "encoder", 4, 4), linear(g, "predictor", 4, 4), adam(g, "")
		step(g, func(b batch) {
			view := func() tensor { return encoder.Apply(b.x.Add(b.x.RandnLike())).Tanh() }
			opt.Step(loss.MSE(predictor.Apply(view()), apply(fixed, tensor.Detach, view())).Backward())
		})
	}},
	{diag.FirstOrder, "if first order is meant, say so: call Detach", func(g graph, fixed bool) {
		metaLearn(g, func(grad tensor) tensor { return apply(fixed, tensor.Detach, grad) })
	}},
	{diag.NotUpdated, "if that is meant, call Freeze on features.weight and features.bias", func(g graph, fixed bool) {
		features, fc, opt := linear(g, "features", 4, 4), linear(g, "fc", 4, 4), adam(g, "fc")
		if fixed {
			g.Scope("features").Freeze()
		}
		step(g, func(b batch) { opt.Step(loss.MSE(features.Apply(fc.Apply(b.x)), features.Apply(b.x)).Backward()) })
	}},
	{diag.NotUpdated, "call that optimizer's Step", func(g graph, fixed bool) {
		a, c, oa, oc := linear(g, "a", 4, 4), linear(g, "c", 4, 1), adam(g, "a"), adam(g, "c")
		step(g, func(b batch) {
			grads := mse(c.Apply(a.Apply(b.x)), b.y).Backward()
			oc.Step(grads)
			if fixed {
				oa.Step(grads)
			}
		})
	}},
	{diag.NotUpdated, "update it too", func(g graph, fixed bool) {
		fc := linear(g, "fc", 4, 1)
		step(g, func(b batch) { descend(mse(fc.Apply(b.x), b.y).Backward(), g.Params()[:either(fixed, 1, 2)]...) })
	}},
	{diag.FrozenUpdated, "update only g.Params()", func(g graph, fixed bool) {
		fc := linear(g, "fc", 4, 1)
		fc.Bias.Freeze()
		step(g, func(b batch) {
			descend(mse(fc.Apply(b.x), b.y).Backward(), either(fixed, g.Variables(), g.Params())...)
		})
	}},
	{diag.DoubleUpdate, "list each parameter once", func(g graph, fixed bool) {
		fc := linear(g, "fc", 4, 1)
		opt := optim.NewSGD(g.Scope("sgd"), either(fixed, append(g.Params(), fc.Weight), g.Params()))
		step(g, func(b batch) { opt.Step(mse(fc.Apply(b.x), b.y).Backward()) })
	}},
	{diag.SingularPoint, "add an epsilon that survives", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return mse(z.Abs().Add(either(fixed, 0, 1e-6)).Sqrt(), b.y) })
	}},
	{diag.SingularPoint, "add an epsilon just before it", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return mse(z.ReLU().Mul(2).Add(either(fixed, 0, 1e-6)).Log(), b.y) })
	}},
	{diag.ProbNotLog, "call Log on them", func(g graph, fixed bool) {
		fit(g, 3, func(b batch, z tensor) tensor {
			p := z.Softmax(1)
			b.Output("p", p)
			return loss.NLL(apply(fixed, tensor.Log, p), b.class)
		})
	}},
	{diag.ProbNotLog, "call LogSoftmax(1)", func(g graph, fixed bool) {
		fit(g, 3, func(b batch, z tensor) tensor {
			if fixed {
				z = z.LogSoftmax(1)
			}
			return loss.NLL(z, b.class)
		})
	}},
	{diag.LabelDomain, "count the classes from 0", func(g graph, fixed bool) {
		fit(g, 3, func(b batch, z tensor) tensor {
			return loss.CrossEntropy(z.Narrow(0, 0, 3), g.Const([]int{1, 2, 3}).Sub(either(fixed, 0, 1)))
		})
	}},
	{diag.NoGradient, "pass this Backward to the Step of the optimizer adam_dis", func(g graph, fixed bool) {
		adversaries(g, func(b batch, real, fake tensor, genOpt, disOpt *optim.Optimizer) {
			either(fixed, genOpt, disOpt).Step(fake.Mean().Sub(real.Mean()).Backward())
		})
	}},
	{diag.Uphill, "subtract the mean score of the real samples", func(g graph, fixed bool) {
		adversaries(g, func(b batch, real, fake tensor, _, disOpt *optim.Optimizer) {
			disOpt.Step(fake.Mean().Add(apply(fixed, tensor.Neg, real.Mean())).Backward())
		})
	}},
	{diag.Uphill, "give both one sign", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor {
			p := z.Squeeze(1).Sigmoid()
			return b.y.Neg().Mul(p.Log()).Add(apply(fixed, tensor.Neg, b.y.Neg().Add(1).Mul(p.Neg().Add(1).Log()))).Mean()
		})
	}},
	{diag.Uphill, "change the sign of the similarity", func(g graph, fixed bool) {
		fit(g, 4, func(b batch, z tensor) tensor { return apply(fixed, tensor.Neg, nn.CosineSimilarity(z, b.x, 1).Mean()) })
	}},
	{diag.Uphill, "negate the term", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor {
			return mse(z, b.y).Add(apply(fixed, tensor.Neg, z.Sub(z.Exp()).Mean()))
		})
	}},
	{diag.NeverStepped, "remove the optimizer", func(g graph, fixed bool) {
		fc, opt := linear(g, "fc", 4, 1), adam(g, "")
		if !fixed {
			optim.NewSGD(g.Scope("sgd"), g.Params())
		}
		step(g, func(b batch) { opt.Step(mse(fc.Apply(b.x), b.y).Backward()) })
	}},
	{diag.ZeroRate, "give it a positive rate", func(g graph, fixed bool) { scheduled(g, optim.LR(either(fixed, 0, 0.1))) }},
	{diag.ZeroRate, "give it a positive factor", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return mse(z, b.y).Mul(either(fixed, 0, 0.125)) })
	}},
	{diag.ZeroRate, "decay more slowly, or once an epoch", func(g graph, fixed bool) {
		scheduled(g, optim.Scheduled(optim.Every(either(fixed, 1, 500), optim.StepLR(7, 0.1))))
	}},
	{diag.ZeroRate, "keep the schedule above 0", func(g graph, fixed bool) {
		scheduled(g, optim.Scheduled(func(base, step tensor) tensor { return apply(!fixed, tensor.Neg, base.Mul(step.Add(1).Rsqrt())) }))
	}},
	{diag.DataFreeGradient, "square the difference", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return apply(fixed, tensor.Square, z.Squeeze(1).Sub(b.y)).Mean() })
	}},
	{diag.DoubleSquash, "remove the ReLU", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor {
			return loss.BCEWithLogits(apply(!fixed, tensor.ReLU, z).Squeeze(1), b.y)
		})
	}},
	{diag.SingularPoint, "give the layer's raw scores to BCEWithLogits", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return either(fixed, loss.BCE, loss.BCEWithLogits)(z.Squeeze(1), b.y) })
	}},
	{diag.SingularPoint, "take the logarithm only once", func(g graph, fixed bool) {
		fit(g, 3, func(b batch, z tensor) tensor { return loss.NLL(apply(!fixed, tensor.Log, z.LogSoftmax(1)), b.class) })
	}},
	{diag.SingularPoint, "make the operand positive", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor { return mse(apply(fixed, tensor.Softplus, z).Log(), b.y) })
	}},
	{diag.ProbNotLog, "if they are probabilities, call Log", func(g graph, fixed bool) {
		fit(g, 3, func(b batch, z tensor) tensor {
			return loss.NLL(apply(fixed, tensor.Log, z.Softmax(1).Square().Sqrt()), b.class)
		})
	}},
	{diag.LabelDomain, "call Exp on the target", func(g graph, fixed bool) {
		fit(g, 4, func(b batch, z tensor) tensor {
			return loss.KLDiv(z.LogSoftmax(1), apply(fixed, tensor.Exp, b.x.LogSoftmax(1)))
		})
	}},
	{diag.DoubleSquash, "divide the cosines by the temperature", func(g graph, fixed bool) {
		contrast(g, func(cos tensor) tensor { return either(fixed, cos.Mul, cos.Div)(0.07) })
	}},
	{diag.DoubleSquash, "multiply the cosines by a scale", func(g graph, fixed bool) {
		contrast(g, func(cos tensor) tensor { return either(fixed, cos.Div, cos.Mul)(20) })
	}},
	{diag.NotUpdated, "swap the two sides", func(g graph, fixed bool) {
		learnValues(g, loss.MSE)
		g.Func("Sync", func(fn) { follow(g, either(fixed, "online", "target"), either(fixed, "target", "online")) })
	}},
	{diag.InvertedMask, "invert the mask", func(g graph, fixed bool) {
		encode(g, func(ids, h tensor) tensor {
			return nn.Attention(h, h, h, nn.KeyPadding(apply(fixed, tensor.Not, ids.Ne(0))))
		})
	}},
	{diag.LayerMismatch, "apply the same ops in both", func(g graph, fixed bool) {
		joined(g, tensor.GELU, either(fixed, tensor.Tanh, tensor.GELU))
	}},
	{diag.PartwiseProduct, "write fft.Mul(z, w)", func(g graph, fixed bool) {
		convolve(g, func(z, w tensor) tensor {
			if fixed {
				return fft.Mul(z, w)
			}
			return z.Mul(w)
		})
	}},
	{diag.SoftmaxAxis, "for one score, use Sigmoid", func(g graph, fixed bool) {
		fit(g, 1, func(b batch, z tensor) tensor {
			if fixed {
				return mse(z.Sigmoid(), b.y)
			}
			return mse(z.Softmax(1), b.y)
		})
	}},
}

func TestFirstFixLeavesNoFinding(t *testing.T) {
	for _, test := range firstFixes {
		t.Run(string(test.code), func(t *testing.T) {
			found := diagtest.Findings(func(g graph) { test.model(g, false) })
			if len(found) != 1 || found[0].Code != test.code || !strings.HasPrefix(found[0].Fixes[0], test.fix) {
				t.Errorf("want one finding, whose first fix is %q, but got\n%v", test.fix, found)
			}
			if left := diagtest.Findings(func(g graph) { test.model(g, true) }); len(left) > 0 {
				t.Errorf("after the fix %q, there is still\n%v", test.fix, left)
			}
		})
	}
}
