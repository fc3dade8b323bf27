package linalg_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
)

// A Gaussian process's kernel is singular but for its jitter. Here that is 84 times the last bit of
// an element: less than a row's rounding errors come to if all have one sign, but far more than they do come to.
func TestSolveTakesAJitteredKernel(t *testing.T) {
	const n = 600
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Fit", func(f *builder.Func) {
			x := g.Arange(ir.F32, n).Div(n)
			kernel := x.Unsqueeze(1).Sub(x.Unsqueeze(0)).Div(0.2).Square().Mul(-0.5).Exp()
			y := x.Mul(6).Sin().Unsqueeze(1)
			weights := linalg.Solve(kernel.Add(g.Eye(n).Mul(1e-5)), y)
			f.Output("error", kernel.MatMul(weights).Sub(y).Abs().Amax())
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	var worst float32
	if err := prog.Func("Fit").Call(&worst); err != nil || !(worst < 0.01) {
		t.Errorf("the fit is off by %v, and the error is %v", worst, err)
	}
}

// The matrix is u·uᵀ, with its rows and columns scaled. With a column of u cleared, it is singular, but its pivots seldom show that.
func TestSolveRefusesWhatIsSingularButForRounding(t *testing.T) {
	const n, trials = 40, 50
	for _, dtype := range []ir.DType{ir.F32, ir.F64} {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("Solve", func(f *builder.Func) {
				u, scales := f.Input("u", ir.F64, n, n).To(dtype), f.Input("scales", ir.F64, n).To(dtype)
				a := u.MatMul(u.T()).Mul(scales.Unsqueeze(1)).Mul(scales.Flip(0).Unsqueeze(0))
				f.Output("x", linalg.Solve(a, scales))
			})
		})
		if err != nil {
			t.Fatal(err)
		}
		random := rand.New(rand.NewPCG(1, 2))
		u, scales := make([]float64, n*n), make([]float64, n)
		for range trials {
			for i := range u {
				u[i] = random.NormFloat64()
			}
			for i := range scales {
				u[i*n+i] += 20
				scales[i] = math.Pow(10, 16*random.Float64()-8)
			}
			if err := prog.Func("Solve").Call(u, scales, nil); err != nil {
				t.Fatalf("in %v, a matrix that is only badly scaled is refused: %v", dtype, err)
			}
			for i := range scales {
				u[i*n+i] -= 20
				u[i*n] = 0
				scales[i] = 1
			}
			err := prog.Func("Solve").Call(u, scales, nil)
			if failure, ok := errors.AsType[*gradc.Error](err); !ok || failure.Code != "singular-matrix" {
				t.Fatalf("in %v, a singular matrix gives the error %v", dtype, err)
			}
		}
	}
}
