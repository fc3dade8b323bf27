package dist_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mathext"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/dist"
	"github.com/gradc/gradc/ir"
)

type T = builder.Tensor

// evaluate returns the results of body, whose graph has the type dtype.
func evaluate(t *testing.T, dtype ir.DType, body func(g *builder.Graph) []T) [][]float64 {
	t.Helper()
	var results [][]float64
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Run", func(f *builder.Func) {
			ys := body(g.WithType(dtype))
			for i, y := range ys {
				f.Output(fmt.Sprint("y", i), y.To(ir.F64))
			}
			results = make([][]float64, len(ys))
		})
	}, gradc.Seed(1))
	if err != nil {
		t.Fatal(err)
	}
	var outputs []any
	for i := range results {
		outputs = append(outputs, &results[i])
	}
	if err := prog.Func("Run").Call(outputs...); err != nil {
		t.Fatal(err)
	}
	return results
}

func vector(g *builder.Graph, values ...float64) T { return g.Const(values).To(g.DType()) }

const draws = 20000

// critical is a distance from their distribution that right draws exceed once in 8,000 times.
var critical = 2.2 / math.Sqrt(draws)

// A family is tested on a batch of parameters at once: sample returns [draws, batch].
type family struct {
	parameters []float64
	make       func(p T) dist.Distribution
	cdf        func(p, x float64) float64
	discrete   bool
}

var families = map[string]family{
	"Normal": {
		parameters: []float64{1e-3, 1e5},
		make:       func(p T) dist.Distribution { return dist.NewNormal(p.Mul(3), p) },
		cdf:        func(p, x float64) float64 { return distuv.Normal{Mu: 3 * p, Sigma: p}.CDF(x) },
	},
	"Gamma": {
		parameters: []float64{1e-3, 0.1, 0.99, 1, 2.5, 100, 1e5},
		make:       func(p T) dist.Distribution { return dist.NewGamma(p, 2) },
		cdf:        func(p, x float64) float64 { return mathext.GammaIncReg(p, 2*x) },
	},
	"Beta": {
		parameters: []float64{1e-3, 0.3, 2, 1e5},
		make:       func(p T) dist.Distribution { return dist.NewBeta(p, p.Mul(2)) },
		cdf:        func(p, x float64) float64 { return mathext.RegIncBeta(p, 2*p, x) },
	},
	"Dirichlet": { // whose first element has a beta distribution
		parameters: []float64{1e-3, 0.3, 2, 1e5},
		make:       func(p T) dist.Distribution { return dist.NewDirichlet(builder.Stack(-1, p, p.Mul(2), p)) },
		cdf:        func(p, x float64) float64 { return mathext.RegIncBeta(p, 3*p, x) },
	},
	"StudentT": {
		parameters: []float64{0.2, 1, 4, 1e5},
		make:       func(p T) dist.Distribution { return dist.NewStudentT(p, 1, 2) },
		cdf:        func(p, x float64) float64 { return distuv.StudentsT{Mu: 1, Sigma: 2, Nu: p}.CDF(x) },
	},
	"Poisson": {
		parameters: []float64{0, 1e-3, 1, 9.9, 10, 30, 1e3, 1e6},
		make:       func(p T) dist.Distribution { return dist.NewPoisson(p) },
		cdf:        func(p, x float64) float64 { return mathext.GammaIncRegComp(x+1, p) },
		discrete:   true,
	},
	"Bernoulli": {
		parameters: []float64{math.Inf(-1), -3, 0.5, math.Inf(1)},
		make:       func(p T) dist.Distribution { return dist.NewBernoulliLogits(p) },
		cdf:        func(p, x float64) float64 { return max(x, 1/(1+math.Exp(p))) },
		discrete:   true,
	},
	"Categorical": {
		parameters: []float64{0, 0.25, 5},
		make: func(p T) dist.Distribution {
			return dist.NewCategorical(builder.Stack(-1, p.FullLike(1), p, p.FullLike(2)))
		},
		cdf:      func(p, x float64) float64 { return []float64{1, 1 + p, 3 + p}[int(x)] / (3 + p) },
		discrete: true,
	},
}

// distance is Kolmogorov and Smirnov's statistic. A draw stands for all the numbers that round or are
// clamped to it, which matters at extreme parameters: most draws of Gamma(1e-3) are too small for an F32.
func (f family) distance(p float64, xs []float64, dtype ir.DType) (worst float64) {
	least, belowOne := 0x1p-1022, 1-0x1p-53
	if dtype == ir.F32 {
		least, belowOne = 0x1p-126, 1-0x1p-24
	}
	slices.Sort(xs)
	for i, x := range xs {
		if i%16 != 0 { // which hides at most 16/draws
			continue
		}
		below, upTo := f.cdf(p, x), f.cdf(p, x)
		switch {
		case x == least || f.discrete && x == 0:
			below = 0
		case f.discrete:
			below = f.cdf(p, x-1)
		case x == belowOne:
			below, upTo = f.cdf(p, x-(1-x)), 1
		}
		rank := float64(i) / draws
		worst = max(worst, below-rank, rank-upTo)
	}
	return worst
}

func TestSamplesFollowTheirDistributions(t *testing.T) {
	for name, f := range families {
		for _, dtype := range []ir.DType{ir.F32, ir.F64} {
			t.Run(fmt.Sprint(name, "/", dtype), func(t *testing.T) {
				t.Parallel()
				got := evaluate(t, dtype, func(g *builder.Graph) []T {
					d := f.make(vector(g, f.parameters...))
					x := d.Sample(draws)
					return []T{x.Reshape(draws, len(f.parameters), -1).Index(2, 0).T(), d.LogProb(x).T(), d.Entropy()}
				})
				for i, p := range f.parameters {
					if d := f.distance(p, got[0][i*draws:][:draws], dtype); !(d < critical) {
						t.Errorf("at %v, the draws are %.4f from their distribution; the limit is %.4f", p, d, critical)
					}
					// The mean surprise is the entropy, unless draws were clamped.
					mean, std := stat.MeanStdDev(got[1][i*draws:][:draws], nil)
					clamped := p == 1e-3 && !f.discrete
					if math.IsInf(mean, 0) || !clamped && !(math.Abs(mean+got[2][i]) <= 4.5*std/math.Sqrt(draws)) {
						t.Errorf("at %v, the mean log-probability is %v, and the entropy %v", p, mean, got[2][i])
					}
				}
			})
		}
	}
}

// A draw must move with the concentration as its quantile does. Differences of gonum's
// distribution function give the first derivative, and differences of the first give the second.
func TestGammaGradientsAreImplicit(t *testing.T) {
	const each = 40
	concentrations := []float64{1e-3, 0.05, 0.7, 1, 4, 8, 12, 50, 1e3, 1e5}
	got := evaluate(t, ir.F64, func(g *builder.Graph) []T {
		a := vector(g, concentrations...).RepeatInterleave(each, 0)
		logX := dist.NewGamma(a, 1).RSample().Log()
		first := builder.Grad(logX.Sum(), a)[0]
		return []T{logX, first, builder.Grad(first.Sum(), a)[0]}
	})
	derivative := func(f func(float64) float64, h float64) float64 {
		return (8*(f(h)-f(-h)) - f(2*h) + f(-2*h)) / (12 * h)
	}
	step := func(a float64) float64 { return min(a, math.Sqrt(a)) / 1000 }
	slope := func(a, logX float64) float64 {
		x := math.Exp(logX)
		lgamma, _ := math.Lgamma(a)
		return -derivative(func(h float64) float64 { return mathext.GammaIncReg(a+h, x) }, step(a)) / math.Exp(a*logX-x-lgamma)
	}
	for i, logX := range got[0] {
		a := concentrations[i/each]
		if logX < -300 {
			continue // the second derivative of Log overflows
		}
		first := slope(a, logX)
		second := derivative(func(h float64) float64 { return slope(a+h, logX+h*first) }, step(a)/max(1, step(a)*first*100)*10)
		if !(math.Abs(got[1][i]/first-1) < 1e-7) || !(math.Abs(got[2][i]/second-1) < 1e-3) {
			t.Errorf("at %v, log x = %v has the derivatives %v and %v, want %v and %v", a, logX, got[1][i], got[2][i], first, second)
		}
	}
}

// The gradient of a mean over reparameterised draws estimates that of the true mean.
func TestSampleGradientsAreUnbiased(t *testing.T) {
	for name, moments := range map[string]func(p T) (draws, mean T){
		"Normal": func(p T) (T, T) { return dist.NewNormal(p, p).RSample().Square(), p.Square().Mul(2) },
		"Gamma":  func(p T) (T, T) { return dist.NewGamma(p, p.Sqrt()).RSample(), p.Sqrt() },
		"Beta":   func(p T) (T, T) { return dist.NewBeta(p, 2).RSample(), p.Div(p.Add(2)) },
		"Dirichlet": func(p T) (T, T) {
			d := dist.NewDirichlet(builder.Stack(-1, p, p.Sqrt(), p.FullLike(1)))
			return d.RSample().Index(-1, 1), d.Mean().Index(-1, 1)
		},
		"StudentT": func(p T) (T, T) {
			d := dist.NewStudentT(p.Add(10), 0, 1)
			return d.RSample().Square(), d.Variance()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			parameters := []float64{1e-3, 0.5, 3, 1e5}
			got := evaluate(t, ir.F32, func(g *builder.Graph) []T {
				p := vector(g, parameters...).RepeatInterleave(draws, 0)
				x, mean := moments(p)
				return []T{builder.Grad(x.Sum(), p)[0], builder.Grad(mean.Sum(), p)[0]}
			})
			for i, p := range parameters {
				mean, std := stat.MeanStdDev(got[0][i*draws:][:draws], nil)
				if want := got[1][i*draws]; !(math.Abs(mean-want) <= 4.5*std/math.Sqrt(draws)+1e-11) {
					t.Errorf("at %v, the mean gradient is %v ± %v, want %v", p, mean, std/math.Sqrt(draws), want)
				}
			}
		})
	}
}
