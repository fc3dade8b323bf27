package dist_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/dist"
	"github.com/gradc/gradc/ir"
)

// At these edges PyTorch gives NaN or clamps, so the oracle has no case. The values are the limits.
func TestEdgesOfTheRanges(t *testing.T) {
	inf := math.Inf(1)
	for name, c := range map[string]struct {
		at          []float64
		f           func(p T) T
		want, slope []float64 // slope is of the sum of the finite results
	}{
		"certain coins": {
			[]float64{-inf, inf, -inf, inf},
			func(p T) T { return dist.NewBernoulliLogits(p).LogProb(vector(p.Graph(), 0, 1, 1, 0)) },
			[]float64{0, 0, -inf, -inf}, []float64{0, 0, 0, 0},
		},
		"their entropy": {
			[]float64{-inf, inf},
			func(p T) T { return dist.NewBernoulliLogits(p).Entropy() },
			[]float64{0, 0}, []float64{0, 0},
		},
		"their divergence": {
			[]float64{-inf, inf, -200},
			func(p T) T { return dist.NewBernoulliLogits(p).KL(dist.NewBernoulli(vector(p.Graph(), 0, 0.5, 0))) },
			[]float64{0, math.Ln2, inf}, []float64{0, 0, 0},
		},
		"probabilities of 0 and 1": {
			[]float64{0, 1},
			func(p T) T { return dist.NewBernoulli(p).LogProb(p.Gt(0)) },
			[]float64{0, 0}, []float64{-1, 1},
		},
		"a class with no chance": {
			[]float64{0, 2, 2},
			func(p T) T { return dist.NewCategorical(p).LogProb(p.Graph().Const([]int{0, 1})) },
			[]float64{-inf, -math.Ln2}, []float64{-0.25, 0.25, -0.25},
		},
		"a rate of 0": {
			[]float64{0, 0},
			func(p T) T { return dist.NewPoisson(p).LogProb(p.Graph().Const([]int{0, 1})) },
			[]float64{0, -inf}, []float64{-1, 0},
		},
		"the ends of a uniform beta": {
			[]float64{0, 1},
			func(p T) T { return dist.NewBeta(p.Graph().Const(1.0).To(p.DType()), 1).LogProb(p) },
			[]float64{0, 0}, []float64{0, 0},
		},
	} {
		got := evaluate(t, ir.F32, func(g *builder.Graph) []T {
			p := vector(g, c.at...)
			y := c.f(p)
			return []T{y, builder.Grad(builder.Where(y.IsFinite(), y, 0).Sum(), p)[0]}
		})
		for i, want := range [][]float64{c.want, c.slope} {
			for j, w := range want {
				if g := got[i][j]; g != w && !(math.Abs(g-w) < 1e-6) {
					t.Errorf("%s: derivative %d is %v, want %v", name, i, got[i], want)
					break
				}
			}
		}
	}
}
