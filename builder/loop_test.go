package builder_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
)

func TestIterateAndRollout(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		x := scalarOf(g, 2)
		last, seen := Rollout(3, x, func(c Tensor) (Tensor, Tensor) { return c.Mul(x), c })
		return []Tensor{Iterate(2, x, Tensor.Square), Iterate(0, x, Tensor.Square), last, seen, Grad(seen.Sum(), x)[0]}
	}), []float64{16}, []float64{2}, []float64{16}, []float64{2, 4, 8}, []float64{17})
}

// powerAbove returns the first power of x that is at least limit.
func powerAbove(most int, x Tensor, limit float64) Tensor {
	return WhileAtMost(most, x.FullLike(1), func(c Tensor) Tensor { return c.Lt(limit) }, func(c Tensor) Tensor { return c.Mul(x) })
}

func TestWhileAtMostHasDerivativesAtAnyBound(t *testing.T) {
	const x, n = 1.125, 40
	for _, most := range []int{n, n + 1, 2000} {
		wantResults(t, irtest.Body(func(g *Graph) []Tensor {
			f := func(x Tensor) Tensor { return powerAbove(most, x, math.Pow(1.125, n-0.5)) }
			at, one := scalarOf(g, x), scalarOf(g, 1)
			y, forward := JVP(f, at, one)
			return []Tensor{y, forward, Grad(y, at)[0], HVP(f, at, one)}
		}), []float64{math.Pow(x, n)}, []float64{n * math.Pow(x, n-1)}, []float64{n * math.Pow(x, n-1)}, []float64{n * (n - 1) * math.Pow(x, n-2)})
	}
}

func TestWhileAtMostFailsIfItsConditionOutlastsIt(t *testing.T) {
	for _, most := range []int{0, 5, 33} { // 33 is less than the product of its levels' counts
		for needed, fails := range map[int]bool{most: false, most + 1: true} {
			_, err := irtest.Body(func(g *Graph) []Tensor {
				return []Tensor{powerAbove(most, scalarOf(g, 2), math.Exp2(float64(needed)))}
			}).Call(t, nil)
			if fails != (err != nil) || fails && !strings.Contains(err.Error(), "the condition is still true") {
				t.Errorf("%d iterations of at most %d: %v", needed, most, err)
			}
		}
	}
}

// One more iteration would take the root of a negative number.
func TestEachRowOfAVmapStopsOnItsOwn(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		xs := vectorOf(g, 0.25, 4, 49)
		ys := Vmap(func(x Tensor) Tensor {
			return WhileAtMost(100, x, func(c Tensor) Tensor { return c.Gt(1) }, func(c Tensor) Tensor { return c.Sqrt().Sub(3) })
		}, xs)
		return []Tensor{ys, Grad(ys.Sum(), xs)[0]}
	}), []float64{0.25, -1, -1}, []float64{1, 1.0 / 4, 1.0 / 56})
}

func TestWhileAtMostAssignsOnlyInIterationsThatRun(t *testing.T) {
	wantResults(t, func(g *Graph) func(*Func) []Tensor {
		runs := g.State("runs", Fill(0))
		return func(*Func) []Tensor {
			x := scalarOf(g, 1)
			y := WhileAtMost(50, x, func(Tensor) Tensor { return runs.Lt(9) }, func(c Tensor) Tensor {
				runs.Assign(runs.Add(1))
				return c.Mul(2)
			})
			return Grad(y, x)
		}
	}, []float64{512}, []float64{9})
}

// The backward pass runs the body again, and must see the same draws.
func TestWhileAtMostRepeatsItsDraws(t *testing.T) {
	results := irtest.Body(func(g *Graph) []Tensor {
		const n = 12
		x := g.Const(1.0, n)
		y := WhileAtMost(50, []Tensor{g.Const(0), x}, func(c []Tensor) Tensor { return c[0].Lt(n) }, func(c []Tensor) []Tensor {
			return []Tensor{c[0].Add(1), c[1].Mul(Where(g.Arange(ir.I64, n).Eq(c[0]), g.Rand(), 1))}
		})[1]
		return []Tensor{y, Grad(y.Sum(), x)[0]}
	}).Results(t)
	draws := ir.Elems[float64](results[0])
	irtest.Near(t, results[1], draws...)
	if len(slices.Compact(slices.Sorted(slices.Values(draws)))) != len(draws) {
		t.Errorf("two iterations draw the same: %v", draws)
	}
}

func TestAGenerousBoundTakesLittleMemory(t *testing.T) {
	const width = 1000
	planned := irtest.Planned(t, func(g *Graph) {
		g.Func("F", func(f *Func) {
			x := f.Input("x", ir.F32, width)
			y := WhileAtMost(1_000_000, x, func(c Tensor) Tensor { return c.Sum().Gt(1) }, Tensor.Sin)
			f.Output("slope", Grad(y.Sum(), x)[0])
		})
	})
	if carries := planned.Plans[0].Arena / (4 * width); carries > 200 {
		t.Errorf("the arena has room for %d carries", carries)
	}
}

func TestAGradientThroughWhileNamesTheFix(t *testing.T) {
	_, err := irtest.Body(func(g *Graph) []Tensor {
		x := scalarOf(g, 1)
		return Grad(While(x, func(c Tensor) Tensor { return c.Lt(9) }, Tensor.Exp), x)
	}).Lower("decompose")
	if err == nil || !strings.Contains(err.Error(), "builder.WhileAtMost(") {
		t.Errorf("got %v", err)
	}
}
