package dist_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/dist"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const batch, width = 32, 6

// An objective declares a model's variables, and returns its loss on x [batch, width], whose elements are 0 or 1.
type objective func(g *builder.Graph) func(x T) T

func compile(define objective) (*gradc.Program, error) {
	return gradc.Compile(func(g *builder.Graph) {
		lossOf := define(g)
		opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.03))
		g.TrainFunc("Step", func(f *builder.Func) {
			l := lossOf(f.Input("x", ir.F32, batch, width))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}, gradc.Seed(1))
}

func vae(likelihood func(scores T) dist.Distribution) objective {
	return func(g *builder.Graph) func(T) T {
		encoder, decoder := nn.NewLinear(g.Scope("encoder"), width, 4), nn.NewLinear(g.Scope("decoder"), 2, width)
		prior := dist.NewNormal(g.Const(0.0), 1)
		return func(x T) T {
			halves := encoder.Apply(x).Chunk(2, -1)
			q := dist.NewNormal(halves[0], halves[1].Mul(0.5).Exp())
			fit := likelihood(decoder.Apply(q.RSample())).LogProb(x).Sum(-1)
			return q.KL(prior).Sum(-1).Sub(fit).Mean()
		}
	}
}

// reinforce's loss has the gradient of the policy's, and the value of the negative reward.
func reinforce(outputs int, policy func(scores T) dist.Distribution) objective {
	return func(g *builder.Graph) func(T) T {
		net := nn.NewLinear(g.Scope("policy"), width, outputs)
		return func(x T) T {
			pi := policy(net.Apply(x))
			action := pi.Sample()
			reward := action.To(ir.F32).Sub(x.Index(1, 0)).Abs().Neg()
			advantage := reward.Sub(reward.Mean())
			return pi.LogProb(action).Mul(advantage).Mean().Neg().Sub(pi.Entropy().Mean().Mul(0.01))
		}
	}
}

func positive(g *builder.Graph, name string, dims ...int) func() T {
	v := g.Param(name, builder.Fill(0.5), dims...)
	return func() T { return v.Softplus() }
}

var plainModels = map[string]objective{
	"VAE of logits":        vae(func(z T) dist.Distribution { return dist.NewBernoulliLogits(z) }),
	"VAE of probabilities": vae(func(z T) dist.Distribution { return dist.NewBernoulli(z.Sigmoid()) }),
	"VAE of normals":       vae(func(z T) dist.Distribution { return dist.NewNormal(z, 0.3) }),
	"VAE of counts":        vae(func(z T) dist.Distribution { return dist.NewPoisson(z.Exp()) }),

	"policy of logits":        reinforce(3, func(z T) dist.Distribution { return dist.NewCategoricalLogits(z) }),
	"policy of log-softmax":   reinforce(3, func(z T) dist.Distribution { return dist.NewCategoricalLogits(z.LogSoftmax(-1)) }),
	"policy of probabilities": reinforce(3, func(z T) dist.Distribution { return dist.NewCategorical(z.Softmax(-1)) }),
	"policy of coins":         reinforce(1, func(z T) dist.Distribution { return dist.NewBernoulliLogits(z.Squeeze(1)) }),
	"policy of normals":       reinforce(2, func(z T) dist.Distribution { return dist.NewNormal(z.Index(1, 0), z.Index(1, 1).Exp()) }),
	"policy of betas": reinforce(2, func(z T) dist.Distribution {
		return dist.NewBeta(z.Index(1, 0).Softplus().Add(1), z.Index(1, 1).Softplus().Add(1))
	}),

	"gamma posterior": func(g *builder.Graph) func(T) T {
		a, b := positive(g, "a", width), positive(g, "b", width)
		return func(x T) T {
			q := dist.NewGamma(a(), b())
			return q.KL(dist.NewGamma(g.Const(1.0), 1)).Sum().Sub(dist.NewPoisson(q.RSample()).LogProb(x).Sum())
		}
	},
	"beta posterior": func(g *builder.Graph) func(T) T {
		a, b := positive(g, "a", width), positive(g, "b", width)
		return func(x T) T {
			q := dist.NewBeta(a(), b())
			p := q.RSample()
			return q.LogProb(p).Sum().Sub(dist.NewBernoulli(p).LogProb(x).Sum())
		}
	},
	"Dirichlet posterior": func(g *builder.Graph) func(T) T {
		a := positive(g, "a", width)
		return func(x T) T {
			q := dist.NewDirichlet(a())
			return q.Entropy().Add(dist.NewCategorical(q.RSample()).LogProb(x.ArgMax(1)).Sum()).Neg()
		}
	},
	"full-rank posterior": func(g *builder.Graph) func(T) T {
		mean, lower := g.Param("mean", builder.Fill(0), width), g.Param("lower", builder.Fill(0), width, width)
		return func(x T) T {
			q := dist.NewMultivariateNormalTril(mean, lower.Tril(-1).Add(lower.Diagonal(0, 0, 1).Exp().DiagEmbed()))
			prior := dist.NewMultivariateNormal(g.Const(0.0, width), g.Eye(width))
			return q.KL(prior).Sub(dist.NewBernoulliLogits(q.RSample()).LogProb(x).Sum())
		}
	},
	"robust regression": func(g *builder.Graph) func(T) T {
		line, df, scale := nn.NewLinear(g.Scope("line"), width-1, 1), positive(g, "df"), positive(g, "scale")
		return func(x T) T {
			return dist.NewStudentT(df(), line.Apply(x.Narrow(1, 1, width-1)), scale()).LogProb(x.Narrow(1, 0, 1)).Mean().Neg()
		}
	},
}

func TestPlainModelsTrainWithNoFinding(t *testing.T) {
	for name, define := range plainModels {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			prog, err := compile(define)
			if err != nil {
				t.Fatal(err)
			}
			random := rand.New(rand.NewPCG(1, 2))
			var losses [4]float32 // of each quarter of the run
			for step := range 200 {
				x := make([]float32, batch*width)
				for i := range x {
					x[i] = float32(min(random.IntN(6), 1))
				}
				var l float32
				if err := prog.Func("Step").Call(x, &l); err != nil {
					t.Fatal(err)
				}
				losses[step/50] += l
			}
			if len(prog.Warnings()) > 0 {
				t.Error(prog.Warnings())
			}
			// A policy's loss is a surrogate, whose value says nothing.
			if !strings.HasPrefix(name, "policy") && !(losses[3] < losses[0]) {
				t.Errorf("the losses are %v", losses)
			}
		})
	}
}

func TestSampleThatCutsTheGradientIsExplained(t *testing.T) {
	for _, c := range []struct {
		name, fix string
		make      func(z T) dist.Distribution
	}{
		{"Normal", "RSample", func(z T) dist.Distribution { return dist.NewNormal(z, 1) }},
		{"Gamma", "RSample", func(z T) dist.Distribution { return dist.NewGamma(z.Exp(), 1) }},
		{"Beta", "RSample", func(z T) dist.Distribution { return dist.NewBeta(z.Exp(), 1) }},
		{"Bernoulli", "LogProb", func(z T) dist.Distribution { return dist.NewBernoulliLogits(z) }},
		{"Poisson", "LogProb", func(z T) dist.Distribution { return dist.NewPoisson(z.Exp()) }},
		{"Categorical", "LogProb", func(z T) dist.Distribution { return dist.NewCategoricalLogits(z.Unflatten(1, width, -1)) }},
	} {
		_, err := compile(func(g *builder.Graph) func(T) T {
			net := nn.NewLinear(g, width, 2*width)
			return func(x T) T { return loss.MSE(c.make(net.Apply(x)).Sample().To(ir.F32).Narrow(1, 0, width), x) }
		})
		findings, _ := errors.AsType[diag.List](err)
		if len(findings) != 1 || !strings.HasSuffix(findings[0].Message, "cut by "+c.name+".Sample") ||
			!strings.Contains(findings[0].Fixes[0], c.fix) || strings.Contains(err.Error(), "Detach") {
			t.Errorf("%s: got %v\nwant the Sample blamed, and %s advised", c.name, err, c.fix)
		}
	}
}

func TestMistakesFailAtTheirLine(t *testing.T) {
	// x is {0.5, 0, -1}.
	for want, mistake := range map[string]func(x T) T{
		"NewNormal: each scale must be positive":       func(x T) T { return dist.NewNormal(x, x.Abs()).Sample() },
		"NewNormal: each mean must be finite":          func(x T) T { return dist.NewNormal(x.Log(), 1).Entropy() },
		"NewNormal: the shapes":                        func(x T) T { return dist.NewNormal(x, x.Narrow(0, 0, 2)).Sample() },
		"NewNormal: takes floats":                      func(x T) T { return dist.NewNormal(x.To(ir.I64), 1).Sample() },
		"NewGamma: each concentration":                 func(x T) T { return dist.NewGamma(x.Sqrt().Add(1), 1).Sample() },
		"NewGamma: each rate":                          func(x T) T { return dist.NewGamma(x.Exp(), -2).Sample() },
		"Gamma.LogProb: each outcome":                  func(x T) T { return dist.NewGamma(x.Exp(), 1).LogProb(x) },
		"Gamma.LogProb: the element types":             func(x T) T { return dist.NewGamma(x.Exp(), 1).LogProb(x.To(ir.F64)) },
		"NewBeta: each second concentration":           func(x T) T { return dist.NewBeta(x.Exp(), x).Sample() },
		"NewDirichlet: needs a last axis":              func(x T) T { return dist.NewDirichlet(x.Sum()).Sample() },
		"must add up to 1":                             func(x T) T { return dist.NewDirichlet(x.Exp()).LogProb(x.Abs()) },
		"must have the size 3":                         func(x T) T { return dist.NewDirichlet(x.Exp()).LogProb(x.Narrow(0, 0, 1)) },
		"the factor's diagonal must be positive":       func(x T) T { return dist.NewMultivariateNormalTril(x, x.DiagEmbed()).Sample() },
		"positive definite":                            func(x T) T { return dist.NewMultivariateNormal(x, x.DiagEmbed()).Sample() },
		"the covariance must be symmetric":             func(x T) T { return dist.NewMultivariateNormal(x, x.Graph().Eye(3).Add(0.1).Tril(0)).Sample() },
		"must be 0 above its diagonal":                 func(x T) T { return dist.NewMultivariateNormalTril(x, x.Graph().Eye(3).Add(0.1)).Sample() },
		"needs matrices [..., 3, 3]":                   func(x T) T { return dist.NewMultivariateNormal(x, x.Graph().Eye(2)).Sample() },
		"NewStudentT: each number of degrees":          func(x T) T { return dist.NewStudentT(x, 0, 1).Sample() },
		"NewPoisson: each rate":                        func(x T) T { return dist.NewPoisson(x.FullLike(math.Inf(1))).Sample() },
		"must be a whole number":                       func(x T) T { return dist.NewPoisson(x.Exp()).LogProb(x.Abs()) },
		"NewBernoulli: each probability must be from":  func(x T) T { return dist.NewBernoulli(x).Entropy() },
		"NewBernoulliLogits: each logit":               func(x T) T { return dist.NewBernoulliLogits(x.Log()).Sample() },
		"NewCategorical: each probability":             func(x T) T { return dist.NewCategorical(x).Sample() },
		"NewCategorical: the sum of the probabilities": func(x T) T { return dist.NewCategorical(x.Mul(0)).Sample() },
		"the greatest logit must be finite":            func(x T) T { return dist.NewCategoricalLogits(x.Mul(0).Log()).Entropy() },
		"a class must be an integer":                   func(x T) T { return dist.NewCategoricalLogits(x).LogProb(x) },
		"Categorical.LogProb: ":                        func(x T) T { return dist.NewCategoricalLogits(x).LogProb(x.To(ir.I64)) },
	} {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("Run", func(f *builder.Func) { f.Output("y", mistake(f.Input("x", ir.F32, 3))) })
		})
		if err == nil {
			err = prog.Func("Run").Call([]float32{0.5, 0, -1}, nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "model_test.go:") {
			t.Errorf("got %v, want %q at the model's line", err, want)
		}
		if findings, ok := errors.AsType[diag.List](err); ok && len(findings) > 1 {
			t.Errorf("one mistake has several findings:\n%v", findings)
		}
	}
}

// An F32's sigmoid is exactly 1 from 17 on.
func TestProbabilityFromASigmoidDoesNotSaturate(t *testing.T) {
	got := evaluate(t, ir.F32, func(g *builder.Graph) []T {
		return []T{dist.NewBernoulli(vector(g, 30, -120).Sigmoid()).LogProb(vector(g, 0, 1))}
	})
	if got[0][0] != -30 || got[0][1] != -120 {
		t.Errorf("got %v, want [-30 -120]", got[0])
	}
}

func TestParametersOutsideAFunctionAreChecked(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		prior := dist.NewBernoulli(g.Const(1.5))
		g.Func("Run", func(f *builder.Func) { f.Output("y", prior.LogProb(g.Const(1.0))) })
	})
	if err == nil {
		err = prog.Func("Run").Call(nil)
	}
	if err == nil || !strings.Contains(err.Error(), "must be from 0 to 1: found 1.5") {
		t.Errorf("got %v, want the probability refused", err)
	}
}

// The elements that a selection leaves out are neither checked nor counted.
func TestParametersMayBeSelections(t *testing.T) {
	got := evaluate(t, ir.F64, func(g *builder.Graph) []T {
		x := vector(g, 1, -5, 2)
		x = x.Select(x.Gt(0))
		return []T{dist.NewGamma(x, 1).LogProb(x).Sum()}
	})
	if want := math.Ln2 - 3; !(math.Abs(got[0][0]-want) < 1e-12) {
		t.Errorf("got %v, want %v", got[0], want)
	}
}
