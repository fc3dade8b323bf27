package builder_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// This file has plain programs that use segments, other weights and bounded loops. None has a finding.

func graphAttention(g *Graph) {
	const features, heads, width = 3, 2, 4
	project := nn.NewLinear(g.Scope("project"), features, heads*width, nn.NoBias())
	toSource, toTarget := g.Param("source", Normal(1), heads, width), g.Param("target", Normal(1), heads, width)
	head := nn.NewLinear(g.Scope("head"), 2*heads*width, 2)
	opt := optim.NewAdam(g.Scope("adam"), g.Params())
	classify := func(f *Func) Tensor {
		x := f.Input("x", ir.F32, 10, features).Vary(0, "nodes")
		edges := f.Input("edges", ir.I64, 2, 30).Vary(1, "edges")
		graphOf := f.Input("graph_of", ir.I64, 10).Vary(0, "nodes")
		graphs := f.Size("graphs", 3)

		from, to := edges.Index(0, 0), edges.Index(0, 1)
		h := project.Apply(x).Unflatten(1, heads, width)
		scores := h.Mul(toSource).Sum(-1).IndexSelect(0, from).Add(h.Mul(toTarget).Sum(-1).IndexSelect(0, to))
		attention := scores.LeakyReLU(0.2).SegmentSoftmax(0, to, x.Dim(0))
		h = h.FullLike(0).IndexAdd(0, to, h.IndexSelect(0, from).Mul(attention.Unsqueeze(-1))).Flatten(1).ELU(1)
		pool := func(how Reduction) Tensor {
			return g.Const(0.0, graphs, heads*width).IndexReduce(0, graphOf, h, how, ExcludeSelf())
		}
		return head.Apply(Cat(1, pool(ReduceMean), pool(ReduceMax)))
	}
	g.TrainFunc("Step", func(f *Func) {
		l := loss.CrossEntropy(classify(f), f.Input("y", ir.I64, 3).Vary(0, "graphs"))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Predict", func(f *Func) { f.Output("classes", classify(f).ArgMax(1)) })
}

// regress declares a step and a prediction for a network from [batch, 2] to [batch, 2].
func regress(g *Graph, net func(x Tensor) Tensor) {
	opt := optim.NewAdam(g.Scope("adam"), g.Params())
	input := func(f *Func, name string) Tensor { return f.Input(name, ir.F32, 5, 2).Vary(0, "batch") }
	g.TrainFunc("Step", func(f *Func) {
		l := loss.MSE(net(input(f, "x")), input(f, "y"))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Predict", func(f *Func) { f.Output("y", net(input(f, "x"))) })
}

func perceptron(g *Graph) nn.Layer {
	return nn.Sequential{nn.NewLinear(g.Scope("0"), 2, 4), nn.Func(Tensor.Tanh), nn.NewLinear(g.Scope("2"), 4, 2)}
}

func ensemble(g *Graph) {
	const members = 3
	member := func(i int) *Graph { return g.Scope(fmt.Sprint("members.", i)) }
	net := perceptron(member(0))
	for i := 1; i < members; i++ {
		perceptron(member(i))
	}
	regress(g, func(x Tensor) Tensor {
		var stacked []Tensor
		for k := range member(0).Params() {
			stacked = append(stacked, Stack(0, member(0).Params()[k].Tensor, member(1).Params()[k].Tensor, member(2).Params()[k].Tensor))
		}
		return Vmap(func(weights []Tensor) Tensor {
			return FunctionalCall(member(0), member(0).ByName(member(0).Params(), weights), func() Tensor { return net.Apply(x) })
		}, stacked).Mean(0)
	})
}

// stackedEnsemble trains weights with an axis for the members. Its layers' own are never read.
func stackedEnsemble(g *Graph) {
	template := g.Scope("template")
	net := perceptron(template)
	slots := template.Params()
	template.Freeze()
	var stacked []*Variable
	for i, p := range slots {
		stacked = append(stacked, g.Param(fmt.Sprint("stacked.", i), Normal(0.5), append([]int{3}, p.Shape()...)...))
	}
	regress(g, func(x Tensor) Tensor {
		var all []Tensor
		for _, v := range stacked {
			all = append(all, v.Tensor)
		}
		return Vmap(func(weights []Tensor) Tensor {
			return FunctionalCall(template, template.ByName(slots, weights), func() Tensor { return net.Apply(x) })
		}, all).Mean(0)
	})
}

func neuralODE(g *Graph) {
	field := perceptron(g.Scope("field"))
	regress(g, func(x Tensor) Tensor { return odeint(func(y Tensor) Tensor { return field.Apply(y) }, x, 1, 1e-2) })
}

func deepEquilibrium(g *Graph) {
	inject, head := nn.NewLinear(g.Scope("inject"), 2, 4), nn.NewLinear(g.Scope("head"), 4, 2)
	cell := nn.NewLinear(g.Scope("cell"), 4, 4, nn.NoBias(), nn.WeightInit(Normal(0.1)))
	regress(g, func(x Tensor) Tensor {
		u := inject.Apply(x)
		return head.Apply(fixedPoint(func(z Tensor) Tensor { return cell.Apply(z).Add(u).Tanh() }, u.FullLike(0)))
	})
}

func spatialTransformer(g *Graph) {
	locate, head := nn.NewLinear(g.Scope("locate"), 16, 6), nn.NewLinear(g.Scope("head"), 16, 3)
	opt := optim.NewAdam(g.Scope("adam"), g.Params())
	g.TrainFunc("Step", func(f *Func) {
		x := f.Input("x", ir.F32, 5, 1, 4, 4).Vary(0, "batch")
		grid := nn.AffineGrid(locate.Apply(x.Flatten(1)).Unflatten(1, 2, 3), x.Shape())
		l := loss.CrossEntropy(head.Apply(nn.GridSample(x, grid, nn.Bilinear).Flatten(1)), f.Input("y", ir.I64, 5).Vary(0, "batch"))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

func TestResearchModelsHaveNoFindings(t *testing.T) {
	for name, model := range map[string]func(*Graph){
		"graph attention": graphAttention, "ensemble": ensemble, "stacked ensemble": stackedEnsemble,
		"neural ODE": neuralODE, "deep equilibrium": deepEquilibrium, "spatial transformer": spatialTransformer,
	} {
		t.Run(name, func(t *testing.T) { gradtest.Diagnostics(t, model) })
	}
}

func TestResearchModelsHaveTheRightGradients(t *testing.T) {
	for name, model := range map[string]func(*Graph){"graph attention": graphAttention, "ensemble": ensemble, "neural ODE": neuralODE} {
		t.Run(name, func(t *testing.T) { gradtest.Gradients(t, model, gradtest.Funcs("Step")) })
	}
}

func TestASizeIsPassedAsAnInt(t *testing.T) {
	prog, err := gradc.Compile(func(g *Graph) {
		g.Func("Count", func(f *Func) {
			index := f.Input("index", ir.I64, 4).Vary(0, "nodes")
			f.Output("counts", g.Const(0, f.Size("graphs", 2, Max(9))).ScatterAdd(0, index, 1))
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	count, index := prog.Func("Count"), []int64{0, 2, 2}
	var got []int64
	for _, want := range [][]int64{{1, 0, 2}, {1, 0, 2, 0, 0}} {
		if err := count.Call(index, len(want), &got); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
	sized, err := count.Sized(map[string]int{"nodes": 3, "graphs": 3})
	if err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		"from 0 to 1":                 count.Call(index, 2, &got),
		"cannot be negative":          count.Call(index, -1, &got),
		"above its Max":               count.Call(index, 10, &got),
		"input graphs: got float64":   count.Call(index, 3.0, &got),
		"got 4, but the call's other": sized.Call(index, 4, &got),
		"got 5, but the call's other": count.CallSized([]int{3, 3}, index, 5, &got),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
