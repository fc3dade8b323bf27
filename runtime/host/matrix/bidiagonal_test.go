package matrix

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/blas"
)

func TestSingularValuesMatchLAPACK(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	kinds := []func() float64{
		rng.NormFloat64,
		func() float64 { return float64(rng.IntN(3) - 1) },
		func() float64 { return 1 + 1e-15*rng.NormFloat64() },
		func() float64 { return 1e-14 * rng.NormFloat64() },
		func() float64 { return math.Pow10(-rng.IntN(20)) },
		func() float64 { return math.Pow10(-rng.IntN(330)) },
	}
	for range 1000 {
		n := 1 + rng.IntN(30)
		draw := func(n int) []float64 {
			kind, x := kinds[rng.IntN(len(kinds))], make([]float64, n)
			for i := range x {
				x[i] = kind()
			}
			return x
		}
		d, e := draw(n), draw(n-1)
		got, want := slices.Clone(d), slices.Clone(d)
		if !new(tile).singularValues(got, slices.Clone(e), dense{rows: n}, dense{rows: n}) {
			t.Fatalf("no convergence for %v and %v", d, e)
		}
		// With a vector to rotate, LAPACK squares nothing.
		lapack.Dbdsqr(blas.Upper, n, 1, 0, 0, want, slices.Clone(e), make([]float64, n), 1, nil, 1, nil, 1, make([]float64, 4*n))
		for i := range got {
			got[i] = math.Abs(got[i])
		}
		slices.Sort(got)
		slices.Reverse(got)
		if !slices.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) <= 1e-12*y+1e-290 }) {
			t.Fatalf("for %v and %v: got %v, want %v", d, e, got, want)
		}
	}
}
