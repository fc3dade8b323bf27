package builder_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
)

func TestIndexReduceFindsEachSegmentsMaximum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for n := range 20 {
		places := 1 + rng.IntN(1+n%12)
		index, src := make([]int, n), make([]float64, n)
		want := slices.Repeat([]float64{-9}, places)
		for i := range n {
			index[i], src[i] = rng.IntN(places), rng.NormFloat64()
			want[index[i]] = max(want[index[i]], src[i])
		}
		wantResults(t, irtest.Body(func(g *Graph) []Tensor {
			return []Tensor{g.Const(-9.0, places).IndexReduce(0, g.Const(index, n), vectorOf(g, src...), ReduceMax)}
		}), want)
	}
}

func TestAnExcludedValueTakesNoShareOfATie(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		zeros, src := vectorOf(g, 0, 0), vectorOf(g, 0, 0, -1)
		return Grad(zeros.IndexReduce(0, g.Const([]int{0, 0, 0}), src, ReduceMax, ExcludeSelf()).Sum(), zeros, src)
	}), []float64{0, 1}, []float64{0.5, 0.5, 0})
}

func TestSegmentsUnderVmapAndJVP(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		indices, src := g.Const([]int{0, 0, 1, 1, 0, 0}, 2, 3), vectorOf(g, 1, 2, 3)
		greatest := func(src Tensor) Tensor {
			return Vmap(func(index Tensor) Tensor { return g.Const(0.0, 2).IndexReduce(0, index, src, ReduceMax) }, indices)
		}
		y, dy := JVP(greatest, src, vectorOf(g, 10, 20, 30))
		return []Tensor{y, dy}
	}), []float64{2, 3, 3, 1}, []float64{20, 30, 30, 10})
}

func TestSearchSortedAgreesWithPackageSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	queries := []float64{-1, 0, 1, 2, 2.5, 3, 4, 5, 6, 7, 8}
	for n := range 35 {
		sorted := make([]float64, n)
		for i := range sorted {
			sorted[i] = float64(rng.IntN(8))
		}
		slices.Sort(sorted)
		var left, right []float64
		for _, q := range queries {
			left = append(left, float64(sort.SearchFloat64s(sorted, q)))
			right = append(right, float64(sort.SearchFloat64s(sorted, q+0.25)))
		}
		wantResults(t, irtest.Body(func(g *Graph) []Tensor {
			x, q := vectorOf(g, sorted...), vectorOf(g, queries...)
			return []Tensor{x.SearchSorted(q), x.SearchSortedRight(q)}
		}), left, right)
	}
}

func TestSearchSortedTakesNaNToBeGreatest(t *testing.T) {
	nan := math.NaN()
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		x, q := vectorOf(g, 1, 2, nan, nan, nan), vectorOf(g, 1.5, math.Inf(1), nan)
		return []Tensor{x.SearchSorted(q), x.SearchSortedRight(q), x.SearchSorted(2)}
	}), []float64{1, 2, 2}, []float64{1, 2, 5}, []float64{1})
}

func TestMistakesWithSegments(t *testing.T) {
	for name, c := range map[string]struct {
		want diag.Code
		body func(x, index Tensor) Tensor
	}{
		"no reduction":       {diag.Misuse, func(x, i Tensor) Tensor { return x.IndexReduce(0, i, x, 0) }},
		"a short source":     {diag.Shape, func(x, i Tensor) Tensor { return x.IndexReduce(0, i, x.Narrow(0, 0, 2), ReduceMax) }},
		"two types":          {diag.Shape, func(x, i Tensor) Tensor { return x.IndexReduce(0, i, i, ReduceMean) }},
		"bools":              {diag.Shape, func(x, i Tensor) Tensor { return x.Gt(0).ScatterReduce(0, i, true, ReduceMax) }},
		"a float index":      {diag.Shape, func(x, _ Tensor) Tensor { return x.ScatterReduce(0, x, x, ReduceMin) }},
		"a short index":      {diag.Shape, func(x, i Tensor) Tensor { return x.SegmentSoftmax(0, i.Narrow(0, 0, 2), 3) }},
		"too few segments":   {diag.IndexRange, func(x, i Tensor) Tensor { return x.SegmentSoftmax(0, i, 2) }},
		"a negative count":   {diag.Shape, func(x, i Tensor) Tensor { return x.SegmentSoftmax(0, i, -1) }},
		"a scalar to search": {diag.Shape, func(x, _ Tensor) Tensor { return x.Sum().SearchSorted(x) }},
		"other batches":      {diag.Shape, func(x, _ Tensor) Tensor { return x.Unsqueeze(0).SearchSorted(x.Unsqueeze(1)) }},
	} {
		got := irtest.Body(func(g *Graph) []Tensor { return []Tensor{c.body(vectorOf(g, 1, 2, 3), g.Const([]int{2, 0, 0}))} }).Codes()
		if !slices.Equal(got, []diag.Code{c.want}) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestSegmentsOfNarrowTypes(t *testing.T) {
	wantResults(t, irtest.Body(func(g *Graph) []Tensor {
		mean := func(t ir.DType, n int) Tensor {
			return g.Const(0.0, 1).To(t).IndexReduce(0, g.Const(0, n), g.Const(200.0, n).To(t), ReduceMean, ExcludeSelf()).To(ir.F64)
		}
		return []Tensor{mean(ir.U8, 3), mean(ir.F16, 400)} // either sum would overflow its type
	}), []float64{200}, []float64{200})
}
