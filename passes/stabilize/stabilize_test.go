package stabilize_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
)

type tensor = builder.Tensor

func TestLogarithmsAtExtremeValues(t *testing.T) {
	type list = []float64
	second := func(z tensor) tensor { return z.Graph().Const([]int64{1}, 1) }
	for name, c := range map[string]struct {
		f           func(z tensor) tensor // of [1000, -1000]
		value, grad list
	}{
		"softmax":       {func(z tensor) tensor { return z.Softmax(0).Log() }, list{0, -2000}, list{-1, 1}},
		"picked":        {func(z tensor) tensor { return z.Softmax(0).Gather(0, second(z)).Log() }, list{-2000}, list{-1, 1}},
		"by hand":       {func(z tensor) tensor { return z.Exp().Div(z.Exp().Sum(0).Unsqueeze(0)).Log() }, list{0, -2000}, list{-1, 1}},
		"also used":     {func(z tensor) tensor { p := z.Softmax(0); return p.Mul(p.Log()) }, list{0, 0}, list{0, 0}},
		"sigmoid":       {func(z tensor) tensor { return z.Sigmoid().Log() }, list{0, -1000}, list{0, 1}},
		"1/(1+exp)":     {func(z tensor) tensor { return z.Neg().Exp().Add(1).Reciprocal().Log() }, list{0, -1000}, list{0, 1}},
		"1-sigmoid":     {func(z tensor) tensor { return z.FullLike(1).Sub(z.Sigmoid()).Log() }, list{-1000, 0}, list{-1, 0}},
		"-sigmoid+1":    {func(z tensor) tensor { return z.Sigmoid().Neg().Add(1).Log() }, list{-1000, 0}, list{-1, 0}},
		"log1p":         {func(z tensor) tensor { return z.Sigmoid().Mul(-1).Log1p() }, list{-1000, 0}, list{-1, 0}},
		"softplus":      {func(z tensor) tensor { return z.Exp().Log1p() }, list{1000, 0}, list{1, 0}},
		"sum of exps":   {func(z tensor) tensor { return z.Exp().Sum().Log() }, list{1000}, list{1, 0}},
		"mean of exps":  {func(z tensor) tensor { return z.Exp().Mean().Log() }, list{1000 - math.Ln2}, list{1, 0}},
		"masked sum":    {func(z tensor) tensor { return builder.Where(z.Lt(0), z.Exp(), 0).Sum().Log() }, list{-1000}, list{0, 1}},
		"as is, by eps": {func(z tensor) tensor { return z.Softmax(0).Add(0.5).Log() }, list{math.Log(1.5), -math.Ln2}, list{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			got := irtest.Body(func(g *builder.Graph) []tensor {
				z := g.Const(list{1000, -1000}, 2)
				y := c.f(z)
				return []tensor{y, y.Sum().Backward().Of(z)}
			}).Results(t)
			irtest.Near(t, got[0], c.value...)
			irtest.Near(t, got[1], c.grad...)
		})
	}
}

func TestANormIsFlatAtZeroWhateverLaterPassesPutInIt(t *testing.T) {
	gaps := func(x tensor) tensor { return x.Sub(x.Flip(0)) }
	for name, norm := range map[string]func(x tensor) tensor{
		"fourth powers": func(x tensor) tensor { return x.Square().Square().Sum(1).Pow(0.25) },
		"cubes":         func(x tensor) tensor { return x.Abs().Pow(3).Sum(1).Pow(1.0 / 3) },
		"written twice": func(x tensor) tensor { return gaps(x).Mul(gaps(x)).Sum(1).Sqrt() },
		"one factor is cropped": func(x tensor) tensor {
			whole := gaps(x)
			return whole.Mul(gaps(x)).Sum(1).Sqrt().Index(0, 0).Add(whole.Sum())
		},
	} {
		for _, dtype := range []ir.DType{ir.F32, ir.BF16, ir.F16} {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) {
				got := irtest.Model(func(*builder.Graph) func(*builder.Func) []tensor {
					return func(f *builder.Func) []tensor {
						zeros := f.Input("zeros", ir.F64, 4, 1)
						return builder.Grad(norm(zeros.To(dtype)).Sum(), zeros)
					}
				}).Results(t)
				irtest.Near(t, got[0], 0, 0, 0, 0)
			})
		}
	}
}

func TestAProbabilityThatIsAskedForKeepsItsGradient(t *testing.T) {
	got := irtest.Body(func(g *builder.Graph) []tensor {
		p := g.Const([]float64{3, 3}, 2).Softmax(0)
		return builder.Grad(p.Log().Sum(), p)
	}).Results(t)
	irtest.Near(t, got[0], 2, 2)
}
