package linalg_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/linalg"
)

// values has, for each factorization, the result that needs no vectors, and one that is vectors.
var values = map[string]func(a tensor) (values, vectors tensor){
	"QR":   func(a tensor) (tensor, tensor) { q, r := linalg.QR(a); return r, q },
	"Eigh": func(a tensor) (tensor, tensor) { return linalg.Eigh(a.MatMul(a.T())) },
	"SVD":  func(a tensor) (tensor, tensor) { u, s, _ := linalg.SVD(a); return s, u },
}

func TestValuesAloneAreTheSame(t *testing.T) {
	for name, f := range values {
		for _, shape := range [][]int{{2, 1, 1}, {2, 37, 20}, {2, 20, 37}} {
			inLoop := func(as tensor) tensor {
				_, rows := builder.Scan(as.Sum(), as, func(c, a tensor) (tensor, tensor) {
					values, _ := f(a)
					return c, values
				})
				return rows
			}
			alone := call(t, compile(t, inLoop, shape), random(shape...))
			both := call(t, compile(t, func(a tensor) tensor { return flat(f(a)) }, shape), random(shape...))
			if !floats.EqualApprox(alone, both[:len(alone)], 1e-12) {
				t.Errorf("%s of %v: got %v, want %v", name, shape, alone, both[:len(alone)])
			}
		}
	}
}

func BenchmarkValuesAlone(b *testing.B) {
	for name, f := range values {
		b.Run(name, func(b *testing.B) {
			compiled := compile(b, func(a tensor) tensor { values, _ := f(a); return values }, []int{1000, 1000})
			a := random(1000, 1000)
			for b.Loop() {
				call(b, compiled, a)
			}
		})
	}
}

// The singular values of a triangle multiply to what its diagonal does, but only if the smallest have their digits.
func TestSmallSingularValuesAreAccurate(t *testing.T) {
	const n = 20
	f := compile(t, func(a tensor) tensor { _, s, _ := linalg.SVD(a); return s.Log().Sum() }, []int{n, n})
	for name, exponent := range map[string]func(i int) int{
		"level":   func(i int) int { return 0 },
		"falling": func(i int) int { return -5 * i },
		"rising":  func(i int) int { return 5 * (i - n) },
		"valley":  func(i int) int { return -5 * min(i, n-i) },
		"jagged":  func(i int) int { return -(i * i * 7 % 23) },
	} {
		a := make([]float64, n*n)
		want := 0.0
		for i := range n {
			a[i*n+i] = math.Pow10(exponent(i))
			if i > 0 {
				a[(i-1)*n+i] = math.Pow10(exponent(i - 1))
			}
			want += math.Log(a[i*n+i])
		}
		if got := call(t, f, a)[0]; !(math.Abs(got-want) < 1e-11) {
			t.Errorf("%s: the logarithms add up to %v, want %v", name, got, want)
		}
	}
}

// Features that are always zero make repeated values, whose vectors a truncation leaves out.
func TestLeadingVectorsOfALowRankHaveAGradient(t *testing.T) {
	const rows, columns = 7, 5
	a := random(rows, columns)
	for i := range rows {
		clear(a[i*columns+3:][:2])
	}
	truncated := func(a tensor) tensor {
		u, s, vh := linalg.SVD(a)
		return u.Narrow(1, 0, 2).Mul(s.Narrow(0, 0, 2)).MatMul(vh.Narrow(0, 0, 2))
	}
	for name, f := range map[string]func(a tensor) tensor{
		"tall SVD": truncated,
		"wide SVD": func(a tensor) tensor { return truncated(a.T()) },
		"one side": func(a tensor) tensor { _, _, vh := linalg.SVD(a); return a.MatMul(vh.Index(0, 1)) },
		"Eigh": func(a tensor) tensor {
			_, v := linalg.Eigh(a.T().MatMul(a))
			return a.MatMul(v.Narrow(1, 3, 2)).MatMul(v.T().Narrow(0, 3, 2))
		},
	} {
		loss := func(a tensor) tensor { return f(a).Exp().Sum() }
		both := compile(t, func(a tensor) tensor { return flat(loss(a), builder.Grad(loss(a), a)[0]) }, []int{rows, columns})
		for i, got := range call(t, both, a)[1:] {
			const h = 1e-6
			up, down := slices.Clone(a), slices.Clone(a)
			up[i] += h
			down[i] -= h
			if want := (call(t, both, up)[0] - call(t, both, down)[0]) / (2 * h); !(math.Abs(got-want) < 1e-6) {
				t.Errorf("%s: element %d has the gradient %v, want %v", name, i, got, want)
			}
		}
	}
}
