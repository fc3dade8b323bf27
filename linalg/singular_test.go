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
