package builder_test

import (
	"testing"

	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

func TestFunctionalCallsNestAndEnd(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		net := g.Scope("net")
		a, b := net.Param("a", Fill(2)), net.Scope("inner").Param("b", Fill(3))
		product := func() Tensor { return Iterate(1, scalarOf(g, 1), func(c Tensor) Tensor { return c.Mul(a).Mul(b) }) }
		return func(*Func) []Tensor {
			squared := a.Square()
			ys := FunctionalCall(net, map[string]Tensor{"a": squared, "inner.b": squared}, func() []Tensor {
				nested := FunctionalCall(net.Scope("inner"), map[string]Tensor{"b": scalarOf(g, 10)}, product)
				y := product()
				return []Tensor{nested, y, Grad(y, a)[0]}
			})
			return []Tensor{Stack(0, ys...), product(), Grad(ys[1], a)[0]}
		}
	}, []float64{40, 16, 4}, []float64{6}, []float64{32})
}

func TestFunctionalCallReachesEachUseOfATiedWeight(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		first := nn.NewLinear(g.Scope("first"), 1, 1, nn.NoBias(), nn.WeightInit(Fill(2)))
		net := nn.Sequential{first, nn.NewLinear(g.Scope("second"), 1, 1, nn.NoBias(), nn.Tied(first.Weight))}
		return func(*Func) []Tensor {
			return []Tensor{Vmap(func(w Tensor) Tensor {
				return FunctionalCall(g, g.ByName(g.Params(), []Tensor{w}), func() Tensor { return net.Apply(vectorOf(g, 1)) })
			}, vectorOf(g, 3, 5).Reshape(2, 1, 1))}
		}
	}, []float64{9, 25})
}

func TestAnAssignmentInAFunctionalCallGoesToItsMap(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		given, own := g.State("given", Fill(1)), g.State("own", Fill(1))
		return func(*Func) []Tensor {
			given.Assign(given.Add(1))
			weights := map[string]Tensor{"given": scalarOf(g, 10)}
			FunctionalCall(g, weights, func() Tensor {
				return Iterate(2, scalarOf(g, 0), func(c Tensor) Tensor {
					given.Assign(given.Add(1))
					own.Assign(own.Add(given))
					return c
				})
			})
			return []Tensor{weights["given"]}
		}
	}, []float64{12}, []float64{2}, []float64{24})
}

func TestMistakesInAFunctionalCall(t *testing.T) {
	gradtest.Diagnostics(t, func(g *Graph) {
		net := g.Scope("net")
		fc := nn.NewLinear(net.Scope("fc"), 2, 3)
		g.Func("F", func(f *Func) {
			x := f.Input("x", ir.F32, 2)
			run := func() Tensor { return fc.Apply(x) }
			f.Output("a", FunctionalCall(net, map[string]Tensor{"fc.wieght": x}, run))          // ERROR misuse "net.fc.wieght" "[fc.weight fc.bias]"
			f.Output("b", FunctionalCall(net, map[string]Tensor{"fc.bias": x}, run))            // ERROR shape "net.fc.bias is f32[3], but is given f32[2]"
			f.Output("c", FunctionalCall(net, net.ByName(net.Params(), []Tensor{x}), run))      // ERROR misuse "2 variables, but 1 tensors"
			f.Output("d", FunctionalCall(net, map[string]Tensor{"fc.bias": x.Reshape(3)}, run)) // ERROR shape "Reshape"
			f.Output("e", run())
		})
	})
}

func TestEachMemberOfAnEnsembleTracksItsOwnStatistics(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		norm := nn.NewBatchNorm(g, 1, nn.Momentum(0.5))
		states := g.Variables()[len(g.Params()):]
		return func(f *Func) []Tensor {
			f.SetMode(Train)
			means := Vmap(func(member []Tensor) Tensor {
				weights := g.ByName(states, member)
				FunctionalCall(g, weights, func() Tensor { return norm.Apply(vectorOf(g, 1, 3).Unsqueeze(1)) })
				return weights["running_mean"]
			}, []Tensor{vectorOf(g, 0, 10).Unsqueeze(1), g.Const(1.0, 2, 1), g.Const(0, 2)})
			return []Tensor{means}
		}
	}, []float64{1, 6})
}

func TestANarrowWeightCannotBeReplaced(t *testing.T) {
	gradtest.Diagnostics(t, func(g *Graph) {
		fc := nn.NewLinear(g.WithPrecision(Int8), 2, 2)
		g.Func("F", func(f *Func) {
			w := f.Input("w", ir.F32, 2, 2)
			f.Output("y", FunctionalCall(g, map[string]Tensor{"weight": w}, func() Tensor { return fc.Apply(w) })) // ERROR misuse "stored as int8"
		})
	})
}
