package builder_test

import (
	"slices"
	"testing"

	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
)

// vectorOf returns an F64 constant with one axis.
func vectorOf(g *Graph, elems ...float64) Tensor { return g.Const(elems, len(elems)) }

func scalarOf(g *Graph, v float64) Tensor { return vectorOf(g, v).Reshape() }

func wantResults(t *testing.T, model irtest.Model, want ...[]float64) {
	t.Helper()
	got := model.Results(t)
	if len(got) != len(want) {
		t.Fatalf("got %d results, want %d", len(got), len(want))
	}
	for i := range want {
		irtest.Near(t, got[i], want[i]...)
	}
}

func TestScanCarriesAndStacks(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		xs, w := vectorOf(g, 1, 2, 3), scalarOf(g, 10)
		horner := func(sum, x Tensor) (Tensor, Tensor) { return sum.Mul(w).Add(x), sum }
		last, before := Scan(scalarOf(g, 0), xs, horner)
		lastBack, beforeBack := Scan(scalarOf(g, 0), xs, horner, Reverse())
		grads := Grad(last, xs, w)
		return []Tensor{last, before, lastBack, beforeBack, grads[0], grads[1], Grad(grads[1], w)[0]}
	}), []float64{123}, []float64{0, 1, 12}, []float64{321}, []float64{32, 3, 0}, []float64{100, 10, 1}, []float64{22}, []float64{2})
}

func TestAScanOfNoTurnsGivesItsWeightsAGradientOfZero(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		first, w := scalarOf(g, 2), scalarOf(g, 3)
		last, _ := Scan(first, vectorOf(g), func(c, x Tensor) (Tensor, []Tensor) { return c.Mul(w).Add(x), nil })
		return Grad(last.Square(), first, w)
	}), []float64{4}, []float64{0})
}

func TestAnUnusedLastCarryMakesNoNaN(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		xs := vectorOf(g, 3, -2) // the carry is 1, 2 and then 0, where the root's slope is infinite
		_, seen := Scan(scalarOf(g, 1), xs, func(c, x Tensor) (Tensor, Tensor) { return c.Add(x).Sqrt(), c })
		return Grad(seen.Sum(), xs)
	}), []float64{0.25, 0})
}

func TestGradientsThroughNestedLoops(t *testing.T) {
	repeat := func(iterations int, f func(Tensor) Tensor, x Tensor) Tensor {
		last, _ := Scan(x, nil, func(c Tensor, none []Tensor) (Tensor, []Tensor) { return f(c), none }, Turns(iterations))
		return last
	}
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		x := scalarOf(g, 2)
		times := func(c Tensor) Tensor { return Cond(c.Gt(0), func() Tensor { return c.Mul(x).Log().Exp() }, c.Neg) }
		y := repeat(2, func(c Tensor) Tensor { return repeat(2, times, c) }, x) // x to the fifth
		dx := Grad(y, x)[0]
		return []Tensor{y, dx, Grad(dx, x)[0]}
	}), []float64{32}, []float64{80}, []float64{160})
}

func TestScanTrainsInside(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		w, steps := g.Param("w", Fill(8)), g.State("steps", Fill(0))
		return func(*Func) []Tensor {
			first := w.Tensor
			_, seen := Scan(scalarOf(g, 0), nil, func(c Tensor, _ []Tensor) (Tensor, []Tensor) {
				loss := w.Square().Div(4)
				w.Assign(w.Sub(loss.Backward().Of(w)))
				steps.Assign(steps.Add(1))
				return c, []Tensor{w.Tensor, first}
			}, Turns(3))
			return seen
		}
	}, []float64{4, 2, 1}, []float64{8, 8, 8}, []float64{1}, []float64{3})
}

func TestCondRunsOneBranch(t *testing.T) {
	for x, want := range map[float64][][]float64{4: {{6}, {0.75}, {2}, {1}, {0}}, -2: {{4}, {-4}, {0}, {0}, {5}}} {
		wantResults(t, func(g *Graph) func(*Func) []Tensor {
			w, a, b := g.Param("w", Fill(3)), g.State("a", Fill(0)), g.State("b", Fill(0))
			return func(f *Func) []Tensor {
				x := scalarOf(g, x)
				y := Cond(x.Gt(0), func() Tensor {
					f.Check(x.Gt(0), "the wrong branch ran")
					a.Assign(a.Add(1))
					return x.Sqrt().Mul(w)
				}, func() Tensor {
					b.Assign(a.Add(5))
					return x.Square()
				})
				grads := y.Backward()
				return []Tensor{y, grads.Of(x), grads.Of(w)}
			}
		}, want...)
	}
}

func TestWhileRunsUntilItsConditionFails(t *testing.T) {
	for start, want := range map[float64][][]float64{3: {{192}, {6}}, 500: {{500}, {0}}} {
		wantResults(t, func(g *Graph) func(*Func) []Tensor {
			iterations := g.State("iterations", Fill(0))
			return func(*Func) []Tensor {
				limit := scalarOf(g, 100)
				return []Tensor{While(scalarOf(g, start), func(x Tensor) Tensor { return x.Lt(limit) }, func(x Tensor) Tensor {
					iterations.Assign(iterations.Add(1))
					return x.Mul(2)
				})}
			}
		}, want...)
	}
}

func TestDrawsDifferInEachTurnAndSample(t *testing.T) {
	results := irtest.Body(func(g *Graph) []Tensor {
		zeros := vectorOf(g, 0, 0, 0)
		_, scanned := Scan([]Tensor{}, zeros, func(c []Tensor, _ Tensor) ([]Tensor, Tensor) {
			return c, Vmap(func(x Tensor) Tensor { return x.Add(g.Rand(2)) }, zeros)
		})
		looped := While([]Tensor{scalarOf(g, 0), zeros}, func(c []Tensor) Tensor { return c[0].Lt(3) }, func(c []Tensor) []Tensor {
			return []Tensor{c[0].Add(1), Cat(0, c[1].Slice(0, 1, 3), g.Rand(1))}
		})
		return []Tensor{Cat(0, scanned.Reshape(-1), looped[1])}
	}).Results(t)
	draws := slices.Sorted(slices.Values(ir.Elems[float64](results[0])))
	if len(slices.Compact(draws)) != 3*3*2+3 {
		t.Errorf("some draws are equal: %v", ir.Elems[float64](results[0]))
	}
}

func TestMistakesInControlFlow(t *testing.T) {
	keep := func(c, x Tensor) (Tensor, Tensor) { return c, x }
	less := func(x Tensor) Tensor { return x.Sum().Lt(9) }
	for name, c := range map[string]struct {
		want diag.Code
		body func(x Tensor, w *Variable) Tensor
	}{
		"a carry changes shape": {diag.Shape, func(x Tensor, _ *Variable) Tensor {
			_, ys := Scan(x, x, func(c, x Tensor) (Tensor, Tensor) { return x, x })
			return ys
		}},
		"rows differ": {diag.Shape, func(x Tensor, _ *Variable) Tensor {
			last, _ := Scan(x, x, keep, Turns(5))
			return last
		}},
		"no count of iterations": {diag.Misuse, func(x Tensor, _ *Variable) Tensor {
			last, _ := Scan(x, nil, func(c Tensor, none []Tensor) (Tensor, []Tensor) { return c, none })
			return last
		}},
		"a scalar has no rows": {diag.Shape, func(x Tensor, _ *Variable) Tensor { return Vmap(Tensor.Exp, x.Sum()) }},
		"no function":          {diag.Misuse, func(x Tensor, _ *Variable) Tensor { return Checkpoint[Tensor, Tensor](nil, x) }},
		"an error inside": {diag.Shape, func(x Tensor, _ *Variable) Tensor {
			return Vmap(func(x Tensor) []Tensor { return []Tensor{x, x.Reshape(7)} }, x)[1].Exp()
		}},
		"a tensor leaves its body": {diag.ForeignValue, func(x Tensor, _ *Variable) (leaked Tensor) {
			return Vmap(func(x Tensor) Tensor { leaked = x.Exp(); return x }, x).Add(leaked)
		}},
		"many conditions": {diag.Shape, func(x Tensor, _ *Variable) Tensor { return Cond(x.Gt(0), x.Exp, x.Sin) }},
		"branches differ": {diag.Shape, func(x Tensor, _ *Variable) Tensor { return Cond(less(x), x.Exp, x.IsNaN) }},
		"endless recursion": {diag.Misuse, func(x Tensor, _ *Variable) Tensor {
			var again func() Tensor
			again = func() Tensor { return Cond(less(x), again, again) }
			return again()
		}},
		"an assignment in Vmap": {diag.Misuse, func(x Tensor, w *Variable) Tensor {
			return Vmap(func(x Tensor) Tensor { w.Assign(x); return x }, x)
		}},
		"a gradient through While": {diag.NoGradient, func(x Tensor, w *Variable) Tensor {
			return While(x.Mul(w), less, Tensor.Exp).Sum().Add(w).Backward().Of(w)
		}},
		"a gradient whose path leaves the body": {diag.NoGradient, func(x Tensor, w *Variable) Tensor {
			outside := w.Exp()
			return Vmap(func(x Tensor) Tensor { return x.Mul(w).Mul(outside).Backward().Of(w) }, x)
		}},
		"a custom gradient of the wrong shape": {diag.Shape, func(x Tensor, _ *Variable) Tensor {
			return CustomGradient(x.Exp(), x, func(dy, _ Tensor) Tensor { return dy.Sum() })
		}},
		"a direction of the wrong shape": {diag.Shape, func(x Tensor, _ *Variable) Tensor {
			_, dy := JVP(Tensor.Exp, x, x.Sum())
			return dy
		}},
		"the Hessian of a vector": {diag.NonScalarLoss, func(x Tensor, _ *Variable) Tensor { return Hessian(Tensor.Exp, x) }},
	} {
		got := irtest.Model(func(g *Graph) func(*Func) []Tensor {
			w := g.Param("w", Fill(1))
			return func(f *Func) []Tensor { return []Tensor{c.body(f.Input("x", ir.F64, 3), w)} }
		}).Codes()
		if !slices.Equal(got, []diag.Code{c.want}) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
