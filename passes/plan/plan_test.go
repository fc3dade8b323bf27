package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/runtime/program"
)

// These tests look at plans to see that the passes before did what they are for.
// That the results are right is for the tests of codegen.

func planOf(t *testing.T, model func(*builder.Graph)) *plan.Plan {
	t.Helper()
	p := irtest.Planned(t, model).Plans[0]
	if err := plan.Check(p); err != nil {
		t.Fatalf("%v\n%v", err, p)
	}
	return p
}

func names(tasks []*plan.Task) (list []string) {
	for _, t := range tasks {
		list = append(list, t.Name())
	}
	return list
}

func classifier(g *builder.Graph) {
	net := nn.Sequential{nn.NewLinear(g.Scope("fc1"), 20, 30), nn.Func(builder.Tensor.ReLU), nn.NewLinear(g.Scope("fc2"), 30, 5)}
	opt := optim.NewAdam(g.Scope("adam"), g.Params())
	g.TrainFunc("Step", func(f *builder.Func) {
		l := loss.CrossEntropy(net.Apply(f.Input("x", ir.F32, 8, 20)), f.Input("y", ir.I64, 8))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

func TestALayerIsOneKernelAndItsUpdateAnother(t *testing.T) {
	p := planOf(t, classifier)
	if got := p.Compute[0].Name(); got != "dot+add+max" {
		t.Errorf("the first kernel is %s", got)
	}
	updates := 0
	for _, task := range p.Commit {
		if task.Kind == program.Run && len(task.Out) == 3 { // a parameter and its two moments
			updates++
		}
	}
	if updates != 4 {
		t.Errorf("%d of 4 parameters are updated in place by one kernel:\n%v", updates, p)
	}
}

func TestSoftmaxOfANormIsOneKernel(t *testing.T) {
	p := planOf(t, func(g *builder.Graph) {
		norm := nn.NewLayerNorm(g, 33)
		g.Func("F", func(f *builder.Func) { f.Output("y", norm.Apply(f.Input("x", ir.F32, 4, 5, 33)).Softmax(-1)) })
	})
	if len(p.Compute) != 1 || len(p.Buffers) != 1 {
		t.Errorf("want one kernel, and no buffer but the output:\n%v", p)
	}
}

func TestAnEmbeddingUpdatesOnlyItsRows(t *testing.T) {
	p := planOf(t, func(g *builder.Graph) {
		table := nn.NewEmbedding(g.Scope("table"), 10_000, 16)
		opt := optim.NewSGD(g.Scope("sgd"), g.Params())
		g.TrainFunc("Step", func(f *builder.Func) {
			opt.Step(table.Apply(f.Input("a", ir.I64, 8)).Mul(table.Apply(f.Input("b", ir.I64, 8))).Sum().Backward())
		})
	})
	if got := names(p.Commit); p.Arena > 4096 || !slices.Equal(got, []string{"scatter_add", "scatter_add"}) {
		t.Errorf("want a scatter for each lookup, and no dense gradient:\n%v", p)
	}
}

func TestWorkOnFixedWeightsLeavesTheCall(t *testing.T) {
	p := planOf(t, func(g *builder.Graph) {
		net := nn.Sequential{
			nn.NewConv2d(g.Scope("c1"), 8, 16, 3), nn.NewBatchNorm(g.Scope("bn"), 16), nn.Func(builder.Tensor.ReLU),
			nn.NewConv2d(g.Scope("c2"), 16, 16, 3),
		}
		g.Func("F", func(f *builder.Func) { f.Output("y", net.Apply(f.Input("x", ir.F32, 2, 8, 9, 9))) })
	})
	// The channels move last at the start, and first again only at the end.
	got := names(p.Compute)
	if len(got) != 4 || got[0] != "copy" || got[3] != "copy" || strings.Contains(got[1], "sqrt") || len(p.Prepare) == 0 {
		t.Errorf("want two products between two copies:\n%v", p)
	}
}

func TestAUniformFilterDoesNotUnfoldTheImage(t *testing.T) {
	const bytes = 4 * 8 * 32 * 32
	for name, value := range map[string]func(*builder.Func, *builder.Graph) builder.Tensor{
		"fixed":   func(_ *builder.Func, g *builder.Graph) builder.Tensor { return g.Const(float32(0.5)) },
		"varying": func(f *builder.Func, _ *builder.Graph) builder.Tensor { return f.Input("w", ir.F32) },
	} {
		p := planOf(t, func(g *builder.Graph) {
			g.Func("F", func(f *builder.Func) {
				f.Output("y", nn.Conv(f.Input("x", ir.F32, 1, 8, 32, 32), value(f, g).Expand(8, 8, 3, 3)))
			})
		})
		if p.Arena > 3*bytes {
			t.Errorf("%s: want the windows read in place:\n%v", name, p)
		}
	}
}

func recurrent(g *builder.Graph) {
	w := g.Param("w", builder.Normal(1), 8, 8)
	g.Func("F", func(f *builder.Func) {
		_, ys := builder.Scan(f.Input("h", ir.F32, 4, 8), f.Input("x", ir.F32, 6, 4, 8), func(h, x builder.Tensor) (_, _ builder.Tensor) {
			h = h.MatMul(w.Mul(f.Input("gain", ir.F32, 8)).Exp()).MatMul(w).Add(x)
			return h, h.Neg()
		})
		f.Output("ys", ys)
	})
}

func TestWorkOnCapturesLeavesTheLoop(t *testing.T) {
	p := planOf(t, recurrent)
	loop := p.Compute[len(p.Compute)-1]
	if body := strings.Join(names(loop.Body), " "); loop.Kind != program.Repeat || strings.Contains(body, "exp") {
		t.Errorf("want the exponential before the loop:\n%v", p)
	}
}

func TestCheckFindsEveryOverlapOfLiveBuffers(t *testing.T) {
	for _, model := range []func(*builder.Graph){classifier, recurrent} {
		p := planOf(t, model)
		p.Arena *= 2
		for _, a := range p.Buffers {
			for _, b := range p.Buffers {
				if a == b || a.Last < b.First || b.Last < a.First {
					continue
				}
				was := a.Offset
				if a.Offset = b.Offset; plan.Check(p) == nil {
					t.Errorf("Check accepts buffers at %d that live from %d to %d and from %d to %d", b.Offset, a.First, a.Last, b.First, b.Last)
				}
				a.Offset = was
			}
		}
	}
}

func TestCheckFindsOtherFaults(t *testing.T) {
	for want, damage := range map[string]func(p *plan.Plan){
		"out of bounds":      func(p *plan.Plan) { p.Arena = 0 },
		"not aligned":        func(p *plan.Plan) { p.Buffers[0].Offset += 4 },
		"never written":      func(p *plan.Plan) { p.Compute = p.Compute[1:] },
		"outside the memory": func(p *plan.Plan) { p.Compute = append(p.Compute, p.Commit...) },
		"too early":          func(p *plan.Plan) { p.Compute[1].Out[0].Buffer = p.Compute[1].In[0].Buffer },
	} {
		p := planOf(t, classifier)
		damage(p)
		if err := plan.Check(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
