package linalg_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
	"github.com/gradc/gradc/optim"
)

type tensor = builder.Tensor

// backends has the interpreter, which runs each op whole, and machine code if any runs here.
var backends = append([]string{"interpreter"}, codegen.Targets()[:min(1, len(codegen.Targets()))]...)

func eye(like tensor) tensor { return like.Graph().WithType(like.DType()).Eye(like.Dim(-1)) }

// definite returns a positive definite matrix, as users make one.
func definite(a tensor) tensor { return a.MatMul(a.T()).Add(eye(a.T()).Mul(0.1)) }

func flat(ts ...tensor) tensor {
	for i, t := range ts {
		ts[i] = t.Flatten()
	}
	return builder.Cat(0, ts...)
}

// functions has each of the package's, as a function of one square matrix.
var functions = map[string]func(a tensor) tensor{
	"Cholesky":        func(a tensor) tensor { return linalg.Cholesky(definite(a)) },
	"CholeskySolve":   func(a tensor) tensor { return linalg.CholeskySolve(a, linalg.Cholesky(definite(a))) },
	"Det":             func(a tensor) tensor { return linalg.Det(a) },
	"Eigh":            func(a tensor) tensor { return flat(linalg.Eigh(a.Add(a.T()))) },
	"Inv":             func(a tensor) tensor { return linalg.Inv(a) },
	"Lstsq":           func(a tensor) tensor { return linalg.Lstsq(a.Narrow(-1, 0, a.Dim(-1)*3/4), a.Sin()) },
	"MatrixExp":       func(a tensor) tensor { return linalg.MatrixExp(a) },
	"Pinv":            func(a tensor) tensor { return linalg.Pinv(a.Narrow(-2, 0, a.Dim(-2)*3/4)) },
	"QR":              func(a tensor) tensor { return flat(linalg.QR(a)) },
	"SLogDet":         func(a tensor) tensor { return flat(linalg.SLogDet(a)) },
	"SVD":             func(a tensor) tensor { return flat(linalg.SVD(a)) },
	"Solve":           func(a tensor) tensor { return linalg.Solve(a, a.Sin()) },
	"SolveTriangular": func(a tensor) tensor { return linalg.SolveTriangular(definite(a), a, linalg.Upper) },
}

func random(shape ...int) []float64 {
	rng := rand.New(rand.NewPCG(1, 2))
	data := make([]float64, ir.Type{Shape: shape}.Elements())
	for i := range data {
		data[i] = rng.NormFloat64()
	}
	return data
}

// compile returns f as a function of one F64 tensor.
func compile(t testing.TB, f func(tensor) tensor, shape []int, opts ...gradc.Option) *gradc.Func {
	t.Helper()
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("F", func(fn *builder.Func) { fn.Output("y", f(fn.Input("a", ir.F64, shape...)).To(ir.F64).Flatten()) })
	}, opts...)
	if err != nil {
		t.Fatal(err)
	}
	if warnings := prog.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	return prog.Func("F")
}

func call(t testing.TB, f *gradc.Func, a []float64) (y []float64) {
	t.Helper()
	if err := f.Call(a, &y); err != nil {
		t.Fatal(err)
	}
	return y
}

// residuals has, for each factorization, what is zero if it is right.
var residuals = map[string]func(a tensor) tensor{
	"Cholesky": func(a tensor) tensor {
		l := linalg.Cholesky(definite(a))
		return flat(l.MatMul(l.T()).Sub(definite(a)).Div(a.Dim(-1)), l.Triu(1))
	},
	"Solve": func(a tensor) tensor {
		n := min(a.Dim(-2), a.Dim(-1))
		b := a.Narrow(-2, 0, n).Cos()
		a = a.Narrow(-2, 0, n).Narrow(-1, 0, n)
		x, transposed := builder.VJP(func(b tensor) tensor { return linalg.Solve(a, b) }, b, b)
		return flat(a.MatMul(x).Sub(b).Div(x.Abs().Amax()), a.T().MatMul(transposed).Sub(b).Div(transposed.Abs().Amax()))
	},
	"QR": func(a tensor) tensor {
		q, r := linalg.QR(a)
		return flat(q.MatMul(r).Sub(a), q.T().MatMul(q).Sub(eye(q)), r.Tril(-1))
	},
	"Eigh": func(a tensor) tensor {
		s := a.MatMul(a.T()).Div(a.Dim(-1))
		w, v := linalg.Eigh(s)
		sorted, _ := w.Sort(-1)
		return flat(v.Mul(w.Unsqueeze(-2)).MatMul(v.T()).Sub(s), v.T().MatMul(v).Sub(eye(v)), w.Sub(sorted))
	},
	"SVD": func(a tensor) tensor {
		u, s, vh := linalg.SVD(a)
		sorted, _ := s.Abs().SortDescending(-1)
		return flat(u.Mul(s.Unsqueeze(-2)).MatMul(vh).Sub(a), u.T().MatMul(u).Sub(eye(u)), vh.MatMul(vh.T()).Sub(eye(u)), s.Sub(sorted))
	},
}

func TestFactorsMultiplyBack(t *testing.T) {
	t.Parallel()
	for name, residual := range residuals {
		for _, shape := range [][]int{{1, 1}, {5, 2, 2}, {33, 33}, {2, 97, 70}, {131, 140}, {3, 530}} {
			for dtype, epsilon := range map[ir.DType]float64{ir.F32: 0x1p-23, ir.F64: 0x1p-52} {
				f := compile(t, func(a tensor) tensor { return residual(a.To(dtype)) }, shape)
				if worst := floats.Norm(call(t, f, random(shape...)), math.Inf(1)); !(worst < 1000*epsilon) {
					t.Errorf("%s of %v%v is off by %v", name, dtype, shape, worst)
				}
			}
		}
	}
}

func TestDegenerateMatrices(t *testing.T) {
	const n = 12
	for _, name := range []string{"QR", "Eigh", "SVD"} {
		f := compile(t, residuals[name], []int{n, n})
		for kind, element := range map[string]func(i, j int) float64{
			"zero":     func(i, j int) float64 { return 0 },
			"ones":     func(i, j int) float64 { return 1 },
			"identity": func(i, j int) float64 { return math.Pow(0, math.Abs(float64(i-j))) },
			"shift":    func(i, j int) float64 { return math.Pow(0, math.Abs(float64(i-j-1))) },
			"Hilbert":  func(i, j int) float64 { return 1 / float64(i+j+1) },
			"falling":  func(i, j int) float64 { return math.Pow(1e-14, float64(i+j)) * math.Cos(float64(i*j)) },
			"rising":   func(i, j int) float64 { return math.Pow(1e-14, float64(2*n-2-i-j)) * math.Cos(float64(i*j)) },
		} {
			a := make([]float64, n*n)
			for i := range a {
				a[i] = element(i/n, i%n)
			}
			if worst := floats.Norm(call(t, f, a), math.Inf(1)); !(worst < 1e-13) {
				t.Errorf("%s of the %s matrix is off by %v", name, kind, worst)
			}
		}
	}
}

func TestExtremeScales(t *testing.T) {
	f := compile(t, func(a tensor) tensor {
		w, _ := linalg.Eigh(a)
		_, s, _ := linalg.SVD(a)
		_, r := linalg.QR(a)
		return flat(w, s, r.Index(0, 0))
	}, []int{2, 2})
	for _, scale := range []float64{1e-300, 1e300} {
		got := call(t, f, []float64{3 * scale, 4 * scale, 4 * scale, -3 * scale})
		floats.Scale(1/scale, got)
		if want := []float64{-5, 5, 5, 5, -5, 0}; !floats.EqualApprox(got, want, 1e-14) {
			t.Errorf("at the scale %v: got %v, want %v", scale, got, want)
		}
	}
}

func TestSameBitsOnAnyThreads(t *testing.T) {
	t.Parallel()
	shape := []int{3, 70, 70}
	for name, f := range functions {
		one := call(t, compile(t, f, shape, gradc.Threads(1)), random(shape...))
		if many := call(t, compile(t, f, shape, gradc.Threads(5)), random(shape...)); !slices.Equal(one, many) {
			t.Errorf("%s differs between 1 thread and 5", name)
		}
	}
}

// Each transform of each function must give what its plain spelling does.
func TestTransforms(t *testing.T) {
	t.Parallel()
	shape := []int{2, 3, 3}
	for name, f := range functions {
		score := func(a tensor) tensor { return f(a).Sin().Sum() }
		slope := func(a tensor) tensor { return builder.Grad(score(a), a)[0] }
		differences := compile(t, func(as tensor) tensor {
			a, b := as.Index(0, 0), as.Index(0, 1)
			slopes := builder.Stack(0, slope(a), slope(b))
			_, forward := builder.JVP(score, a, b)
			scanned, _ := builder.Scan(score(a).Mul(0).Detach(), as, func(sum, row tensor) (tensor, []tensor) { return sum.Add(score(row)), nil })
			branch := builder.Cond(a.Square().Sum().Gt(0), func() tensor { return score(a) }, func() tensor { return score(b) })
			looped := builder.While([]tensor{a.Sum().Gt(-1e9), score(b)}, func(c []tensor) tensor { return c[0] },
				func(c []tensor) []tensor { return []tensor{c[0].Not(), score(a)} })
			return flat(
				builder.Vmap(slope, as).Sub(slopes),
				builder.Grad(builder.Vmap(score, as).Sum(), as)[0].Sub(slopes),
				builder.Grad(scanned, as)[0].Sub(slopes),
				builder.Grad(branch, a)[0].Sub(slopes.Index(0, 0)),
				builder.Jacobian(score, a).Sub(slopes.Index(0, 0)),
				builder.Hessian(score, a).Mul(b).Sum(2, 3).Sub(builder.HVP(score, a, b)),
				forward.Sub(slopes.Index(0, 0).Mul(b).Sum()),
				looped[1].Sub(score(a)),
			).Div(slopes.Square().Sum().Add(1))
		}, shape, gradc.Backend("interpreter"))
		if worst := floats.Norm(call(t, differences, random(shape...)), math.Inf(1)); !(worst < 1e-11) {
			t.Errorf("%s is off by %v", name, worst)
		}
	}
}

func TestSingularMatrixFailsAndChangesNothing(t *testing.T) {
	const n = 40
	repeatedRow := random(n, n)
	copy(repeatedRow[37*n:], repeatedRow[:n])
	for _, c := range []struct {
		name   string
		f      func(a tensor) tensor
		a      []float64
		detail string
	}{
		{"Cholesky", func(a tensor) tensor { return linalg.Cholesky(a) }, []float64{1, 2, 2, 1}, "found -3 at [1]"},
		{"Cholesky", func(a tensor) tensor { return linalg.Cholesky(a) }, []float64{2, 2, 2, 2}, "at [1]"},
		{"Cholesky", func(a tensor) tensor { return linalg.Cholesky(a) }, []float64{1, 0, math.NaN(), 1}, "found NaN at [1]"},
		{"Cholesky", func(a tensor) tensor { return linalg.Cholesky(a.MatMul(a.T()).Sub(eye(a).Mul(1e-9))) }, repeatedRow, "at [37]"},
		{"Inv", func(a tensor) tensor { return linalg.Inv(a) }, []float64{1, 2, 2, 4}, "found 0 at [1]"},
		{"Inv", func(a tensor) tensor { return linalg.Inv(a.To(ir.F32)) }, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9}, "at [2]"},
		{"Solve", func(a tensor) tensor { return linalg.Solve(a, a.Sum(0)) }, repeatedRow, "at [39]"},
		{"SolveTriangular", func(a tensor) tensor { return linalg.SolveTriangular(a, a, linalg.Lower) }, []float64{0, 1, 1, 1}, "found 0 at [0]"},
		{"CholeskySolve", func(a tensor) tensor { return linalg.CholeskySolve(a, a) }, []float64{1, 0, 1, 0}, "found 0 at [1]"},
	} {
		for _, backend := range backends {
			side := int(math.Sqrt(float64(len(c.a))))
			prog, err := gradc.Compile(func(g *builder.Graph) {
				scale := g.WithType(ir.F64).Param("scale", builder.Fill(1))
				opt := optim.NewSGD(g.Scope("sgd"), g.Params())
				g.TrainFunc("Step", func(f *builder.Func) {
					opt.Step(c.f(f.Input("a", ir.F64, side, side).Mul(scale)).Square().Sum().Backward())
				})
			}, gradc.Backend(backend))
			if err != nil {
				t.Fatal(err)
			}
			err = prog.Func("Step").Call(c.a)
			failure, ok := errors.AsType[*gradc.Error](err)
			if !ok || failure.Code != string(diag.SingularMatrix) || !containsAll(err.Error(), "linalg_test.go:", c.name+":", c.detail) {
				t.Errorf("%s, %s: got %v, want %q", c.name, backend, err, c.detail)
			}
			var scale float64
			if err := prog.Get("scale", &scale); err != nil || scale != 1 {
				t.Errorf("%s, %s: the parameter became %v, %v", c.name, backend, scale, err)
			}
		}
	}
}

func TestMatrixFromOutsideAFunctionIsChecked(t *testing.T) {
	for name, f := range map[string]func(builder.Value) tensor{"Cholesky": linalg.Cholesky, "Inv": linalg.Inv} {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			y := f(g.State("a", builder.Fill(1), 2, 2))
			g.Func("F", func(fn *builder.Func) { fn.Output("y", y) })
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range [][]float32{{1, 1, 1, 1}, {2, 1, 1, 2}, {0, 0, 0, 1}} {
			if err := prog.Set(map[string]any{"a": a}); err != nil {
				t.Fatal(err)
			}
			if err := prog.Func("F").Call(nil); (err == nil) != (a[0] == 2) {
				t.Errorf("%s of %v: got %v", name, a, err)
			}
		}
	}
}

func TestEmptyTensors(t *testing.T) {
	t.Parallel()
	for name, f := range functions {
		for _, shape := range [][]int{{0, 3, 3}, {2, 0, 0}} {
			withSlope := func(a tensor) tensor { return flat(f(a), builder.Grad(f(a).Square().Sum(), a)[0]) }
			for _, backend := range backends {
				if y := call(t, compile(t, withSlope, shape, gradc.Backend(backend)), nil); floats.HasNaN(y) {
					t.Errorf("%s of %v is %v", name, shape, y)
				}
			}
		}
	}
}

// One matrix that the samples share is factored once, and gives what a copy for each does.
func TestVmapOverRightHandSides(t *testing.T) {
	f := compile(t, func(bs tensor) tensor {
		a := definite(bs.Index(0, 0))
		both := func(a, b tensor) tensor { return linalg.Solve(a, b).Add(linalg.SolveTriangular(a, b, linalg.Upper)) }
		shared := builder.Vmap(func(b tensor) tensor { return both(a, b) }, bs)
		copied := both(a.Expand(4, 2, 3, 3), bs)
		return flat(shared.Sub(copied), both(a, bs).Sub(copied))
	}, []int{4, 2, 3, 5})
	if worst := floats.Norm(call(t, f, random(4, 2, 3, 5)), math.Inf(1)); !(worst < 1e-13) {
		t.Errorf("they differ by %v", worst)
	}
}

func TestAutocastCostsNoDigits(t *testing.T) {
	results := func(dtype ir.DType) []float64 {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Autocast(dtype)
			g.Func("F", func(f *builder.Func) {
				a := f.Input("a", ir.F64, 5, 3).To(ir.F32)
				x := linalg.Lstsq(a, a.Sin())
				f.Output("y", flat(x, builder.Grad(x.Square().Sum(), a)[0]).To(ir.F64))
			})
		})
		if err != nil {
			t.Fatal(err)
		}
		return call(t, prog.Func("F"), random(5, 3))
	}
	if got, want := results(ir.BF16), results(ir.F32); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func TestScaleDoesNotMakeSingular(t *testing.T) {
	f := compile(t, func(a tensor) tensor { return flat(linalg.Inv(a).MatMul(a), linalg.Cholesky(a).Sign()) }, []int{2, 2})
	got := call(t, f, []float64{2e100, 1, 1, 2e-100})
	if !floats.EqualApprox([]float64{got[0], got[3], got[7]}, []float64{1, 1, 1}, 1e-14) {
		t.Errorf("got %v", got)
	}
}

func TestNonFiniteInputIsNotLost(t *testing.T) {
	t.Parallel()
	for name, f := range functions {
		for _, n := range []int{3, 40} {
			compiled := compile(t, f, []int{n, n})
			for _, bad := range []float64{math.NaN(), math.Inf(1)} {
				a := random(n, n)
				a[n+1] = bad
				var y []float64
				err := compiled.Call(a, &y)
				if _, failed := errors.AsType[*gradc.Error](err); !failed && (err != nil || math.IsNaN(bad) && !floats.HasNaN(y)) {
					t.Errorf("%s of %d rows with %v: got %v, %v", name, n, bad, y, err)
				}
			}
		}
	}
}

func TestNaNIsTracedThroughARoutine(t *testing.T) {
	for _, backend := range backends {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			w := g.Param("w", builder.Fill(1), 2, 2)
			opt := optim.NewSGD(g.Scope("sgd"), g.Params())
			g.TrainFunc("Step", func(f *builder.Func) {
				a := f.Input("a", ir.F32, 2, 2).Log().Mul(w)
				_, vectors := linalg.Eigh(a)
				opt.Step(vectors.Sin().Sum().Backward())
			})
		}, gradc.Backend(backend))
		if err != nil {
			t.Fatal(err)
		}
		for want, a := range map[string][]float32{
			"Log at linalg_test.go":                    {2, 2, -1, 3},
			"the derivative of Eigh at linalg_test.go": {2, 1, 1, 2}, // whose eigenvalues repeat
		} {
			if err := prog.Func("Step").Call(a); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", backend, err, want)
			}
		}
	}
}

// A cancelled routine stops halfway, and so must not leave its result in the cache.
func TestCancelling(t *testing.T) {
	const n = 150
	for _, backend := range backends {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			a := g.WithType(ir.F64).State("a", builder.Normal(1), n, n)
			g.Func("F", func(f *builder.Func) {
				_, s, _ := linalg.SVD(a)
				f.Output("ratio", s.Square().Sum().Div(a.Square().Sum()))
			})
		}, gradc.Backend(backend))
		if err != nil {
			t.Fatal(err)
		}
		var ratio float64
		for wait := 100 * time.Microsecond; ; wait *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			err = prog.Func("F").CallContext(ctx, &ratio)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				break
			}
		}
		if err != nil || !(math.Abs(ratio-1) < 1e-12) {
			t.Errorf("%s: got %v, %v", backend, ratio, err)
		}
	}
}

func BenchmarkFunctions(b *testing.B) {
	for _, shape := range [][]int{{10_000, 4, 4}, {100, 100}, {1000, 1000}} {
		for name, f := range functions {
			b.Run(fmt.Sprintf("%s/%dx%d", name, ir.Type{Shape: shape[:len(shape)-2]}.Elements(), shape[1]), func(b *testing.B) {
				compiled, a := compile(b, f, shape), random(shape...)
				var y []float64
				for b.Loop() {
					if err := compiled.Call(a, &y); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
