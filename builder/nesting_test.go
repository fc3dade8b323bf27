package builder_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
)

var nestings = flag.Int("nestings", 150, "how many random nestings of three and four transforms to try")

type pointwise = func(Tensor) Tensor

// A transform computes, element by element, f itself or one of its derivatives.
type transform struct {
	name  string
	order int // of the derivative
	apply func(f pointwise, x Tensor) Tensor
}

// bodies run f inside a region.
var bodies = []transform{
	{"Scan", 0, func(f pointwise, x Tensor) Tensor {
		_, ys := Scan(nil, x.Flatten(), func(none []Tensor, row Tensor) ([]Tensor, Tensor) { return none, f(row) })
		return ys.Reshape(x.Shape()...)
	}},
	{"ScanOfCarry", 0, func(f pointwise, x Tensor) Tensor {
		add := func(sum Tensor, none []Tensor) (Tensor, []Tensor) { return sum.Add(f(x)), none }
		twice, _ := Scan(x.FullLike(0), nil, add, Turns(2), Reverse())
		return twice.Div(2)
	}},
	{"Cond", 0, func(f pointwise, x Tensor) Tensor {
		return Cond(x.Sum().Gt(0), func() Tensor { return f(x) }, func() Tensor { return f(x).Mul(2).Div(2) })
	}},
	{"Vmap", 0, func(f pointwise, x Tensor) Tensor { return Vmap(f, x.Flatten()).Reshape(x.Shape()...) }},
	{"Checkpoint", 0, Checkpoint[Tensor, Tensor]},
	{"While", 0, func(f pointwise, x Tensor) Tensor {
		more := func(c []Tensor) Tensor { return c[0].Lt(2) }
		turn := func(c []Tensor) []Tensor { return []Tensor{c[0].Add(1), f(x)} }
		return While([]Tensor{x.Graph().Const(0), x}, more, turn)[1]
	}},
	{"WhileAtMost", 0, func(f pointwise, x Tensor) Tensor {
		more := func(c []Tensor) Tensor { return c[0].Lt(2) }
		turn := func(c []Tensor) []Tensor { return []Tensor{c[0].Add(1), c[1].Add(f(x).Div(2))} }
		return WhileAtMost(3, []Tensor{x.Graph().Const(0), x.FullLike(0)}, more, turn)[1]
	}},
	{"CustomGradient", 0, func(f pointwise, x Tensor) Tensor {
		z := x.FullLike(0)
		return Grad(CustomGradient(z, z, func(dy, _ Tensor) Tensor { return dy.Mul(f(x)) }).Sum(), z)[0]
	}},
}

// custom returns f(x), with a gradient that comes from derive alone.
func custom(name string, derive func(f pointwise, x, dy Tensor) Tensor) transform {
	return transform{"CustomGradientBy" + name, 0, func(f pointwise, x Tensor) Tensor {
		return CustomGradient(f(x), x, func(dy, _ Tensor) Tensor { return derive(f, x, dy) })
	}}
}

func byGrad(f pointwise, x, dy Tensor) Tensor {
	leaf := x.Add(0)
	return Grad(f(leaf).Mul(dy).Sum(), leaf)[0]
}

func byVJP(f pointwise, x, dy Tensor) Tensor {
	_, dx := VJP(f, x, dy)
	return dx
}

func byJVP(f pointwise, x, dx Tensor) Tensor {
	_, dy := JVP(f, x, dx)
	return dy
}

func summed(f pointwise) pointwise { return func(x Tensor) Tensor { return f(x).Sum() } }

func diagonal(square, x Tensor) Tensor {
	n := x.Flatten().Dim(0)
	return square.Reshape(n, n).Diagonal(0, 0, 1).Reshape(x.Shape()...)
}

var transforms = append([]transform{
	custom("Grad", byGrad), custom("VJP", byVJP), custom("JVP", byJVP),
	{"Grad", 1, func(f pointwise, x Tensor) Tensor { return byGrad(f, x, x.FullLike(1)) }},
	{"VJP", 1, func(f pointwise, x Tensor) Tensor { return byVJP(f, x, x.FullLike(1)) }},
	{"JVP", 1, func(f pointwise, x Tensor) Tensor { return byJVP(f, x, x.FullLike(1)) }},
	{"Jacobian", 1, func(f pointwise, x Tensor) Tensor { return diagonal(Jacobian(f, x), x) }},
	{"HVP", 2, func(f pointwise, x Tensor) Tensor { return HVP(summed(f), x, x.FullLike(1)) }},
	{"Hessian", 2, func(f pointwise, x Tensor) Tensor { return diagonal(Hessian(summed(f), x), x) }},
}, bodies...)

// nest applies the transforms to f, the first outermost.
func nest(chain []transform, f pointwise) (nested pointwise, name string, order int) {
	if len(chain) == 0 {
		return f, "", 0
	}
	inner, name, order := nest(chain[1:], f)
	nested = func(x Tensor) Tensor { return chain[0].apply(inner, x) }
	return nested, strings.TrimSpace(chain[0].name + " " + name), order + chain[0].order
}

// crossesWhile reports whether a gradient would be taken through a While.
func crossesWhile(chain []transform) bool {
	derived := false
	for _, t := range chain {
		if derived && t.name == "While" {
			return true
		}
		derived = derived || t.order > 0 || strings.HasPrefix(t.name, "CustomGradientBy")
	}
	return false
}

func pairs(list []transform) (chains [][]transform) {
	for _, outer := range list {
		for _, inner := range list {
			chains = append(chains, []transform{outer, inner})
		}
	}
	return chains
}

// The derivative of order k of sin(wx) is wᵏ sin(wx + kπ/2).
func TestTransformsNestInAnyOrder(t *testing.T) {
	chains, random := pairs(transforms), rand.New(rand.NewPCG(1, 0))
	for range *nestings {
		chain := make([]transform, 3+random.IntN(2))
		for i := range chain {
			chain[i] = transforms[random.IntN(len(transforms))]
		}
		chains = append(chains, chain)
	}
	const w = 0.75
	xs := []float64{0.5, -0.25}
	for _, chain := range chains {
		_, name, order := nest(chain, nil)
		if crossesWhile(chain) || order > 4 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			var want []float64
			for _, x := range xs {
				want = append(want, math.Pow(w, float64(order))*math.Sin(w*x+float64(order)*math.Pi/2))
			}
			wantResults(t, func(g *Graph) func(*Func) []Tensor {
				weight := g.Param("w", Fill(w))
				return func(*Func) []Tensor {
					f, _, _ := nest(chain, func(x Tensor) Tensor { return x.Mul(weight).Sin() })
					return []Tensor{f(vectorOf(g, xs...))}
				}
			}, want)
		})
	}
}

func TestTransformsNestOnAnEmptyTensor(t *testing.T) {
	for _, chain := range pairs(transforms) {
		f, name, _ := nest(chain, Tensor.Sin)
		if crossesWhile(chain) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			wantResults(t, irtest.Body(func(g *Graph) []Tensor { return []Tensor{f(vectorOf(g))} }), nil)
		})
	}
}

func TestASnapshotIsItsVariableInsideBodies(t *testing.T) {
	chains := pairs(bodies)
	for _, body := range bodies {
		chains = append(chains, []transform{body})
	}
	for _, chain := range chains {
		_, name, _ := nest(chain, nil)
		t.Run(name, func(t *testing.T) {
			wantResults(t, func(g *Graph) func(*Func) []Tensor {
				w := g.Param("w", Fill(3))
				return func(*Func) (results []Tensor) {
					snapshot := w.Tensor
					// The loss is wa·wb, and the gradient is asked for wc. Each is w or its snapshot.
					for choice := range 8 {
						either := func(bit int) Value { return []Value{w, snapshot}[choice>>bit&1] }
						f, _, _ := nest(chain, func(x Tensor) Tensor {
							return x.Mul(Grad(TensorOf(either(0)).Mul(either(1)), either(2))[0])
						})
						results = append(results, f(vectorOf(g, 1)))
					}
					return []Tensor{Cat(0, results...)}
				}
			}, []float64{6, 6, 6, 6, 6, 6, 6, 6})
		})
	}
}

func TestABranchTrainsThroughASnapshot(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		w := g.Param("w", Fill(3))
		return func(*Func) []Tensor {
			snapshot := w.Tensor
			step := func() []Tensor {
				if grad, ok := snapshot.Square().Backward().Lookup(w); ok {
					w.Assign(w.Sub(grad))
				}
				return nil
			}
			return Cond(g.Const(true), step, func() []Tensor { return nil })
		}
	}, []float64{-3})
}

func TestASnapshotIsNotTheVariableThatALoopAssigns(t *testing.T) {
	loop := func(turn func(w *Variable, snapshot Tensor) Tensor) irtest.Model {
		return func(g *Graph) func(*Func) []Tensor {
			w := g.Param("w", Fill(3))
			return func(*Func) []Tensor {
				snapshot := w.Tensor
				_, rows := Scan(nil, g.Arange(ir.I64, 2), func(none []Tensor, _ Tensor) ([]Tensor, Tensor) {
					row := Checkpoint(func(Tensor) Tensor { return turn(w, snapshot) }, g.Const(0.0))
					w.Assign(w.Add(1))
					return none, row
				})
				return []Tensor{rows}
			}
		}
	}
	wantResults(t, loop(func(w *Variable, snapshot Tensor) Tensor { return w.Sub(snapshot) }), []float64{0, 1}, []float64{5})
	codes := loop(func(w *Variable, snapshot Tensor) Tensor { return Grad(w.Square(), snapshot)[0] }).Codes()
	if len(codes) != 1 || codes[0] != diag.NoGradient {
		t.Errorf("the gradient for a stale snapshot gives %v, want %v", codes, diag.NoGradient)
	}
}
