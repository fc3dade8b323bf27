package dist_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/dist"
	"github.com/gradc/gradc/ir"
)

// A vector is normal if its projections are. Each of a batch of two is projected on three directions.
func TestMultivariateSamplesHaveTheirCovariance(t *testing.T) {
	means, covariances := []float64{1, -2, 0, 5}, []float64{4, 1.9, 1.9, 1, 1, -0.5, -0.5, 9}
	directions := []float64{1, 0, 0, 1, 1, -2}
	got := evaluate(t, ir.F32, func(g *builder.Graph) []T {
		d := dist.NewMultivariateNormal(vector(g, means...).Reshape(2, 2), vector(g, covariances...).Reshape(2, 2, 2))
		return []T{d.Sample(draws/4, 4).Linear(vector(g, directions...).Reshape(3, 2)).Reshape(draws, 6).T()}
	})
	for i := range 6 {
		m, c, v := means[i/3*2:], covariances[i/3*4:], directions[i%3*2:]
		mean, std := m[0]*v[0]+m[1]*v[1], math.Sqrt(c[0]*v[0]*v[0]+2*c[1]*v[0]*v[1]+c[3]*v[1]*v[1])
		normal := family{cdf: func(_, x float64) float64 { return math.Erfc((mean-x)/std/math.Sqrt2) / 2 }}
		if d := normal.distance(0, got[0][i*draws:][:draws], ir.F32); !(d < critical) {
			t.Errorf("projection %d is %.4f from its distribution; the limit is %.4f", i, d, critical)
		}
	}
}

// The scales of the variables are far apart, and the triangles differ as after rounding to BF16.
func TestCovarianceMayBeAsymmetricByRounding(t *testing.T) {
	got := evaluate(t, ir.F32, func(g *builder.Graph) []T {
		loc := vector(g, 0, 0)
		return []T{
			dist.NewMultivariateNormal(loc, vector(g, 1e12, 50.4, 50, 1e-8).Reshape(2, 2)).Entropy(),
			dist.NewMultivariateNormal(vector(g, 0), vector(g, 4).Reshape(1, 1)).Entropy(),
		}
	})
	for i, want := range []float64{1 + math.Log(2*math.Pi) + math.Log(7500)/2, (1 + math.Log(2*math.Pi*4)) / 2} {
		if !(math.Abs(got[i][0]-want) < 1e-5) {
			t.Errorf("entropy %d is %v, want %v", i, got[i][0], want)
		}
	}
}
