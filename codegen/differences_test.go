package codegen

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
)

// slopeAtZero measures the slope of f by central differences. A long step may cross a jump,
// and a short one loses digits, so it takes the step that agrees best with the next shorter one.
func slopeAtZero(f func(float64) float64) float64 {
	over := func(step float64) float64 { return (f(step) - f(-step)) / (2 * step) }
	rounding := 0x1p-52 * math.Abs(f(0)) // counted, since two differences of a few last bits can agree by chance
	longer := over(1e-5)
	best, leastGap := longer, math.Inf(1)
	for _, step := range []float64{1e-6, 1e-7, 1e-8, 1e-9, 1e-10} {
		shorter := over(step)
		if gap := (math.Abs(shorter-longer) + rounding/step) / (1 + math.Abs(longer)); gap < leastGap {
			best, leastGap = longer, gap
		}
		if leastGap < 1e-6 {
			break
		}
		longer = shorter
	}
	return best
}

func agreeWithDifferences(t *testing.T, seed uint64) {
	c := randgraph.New(seed, ir.F64)
	m, args := reference.Primitives(t, c)
	grads := reference.Interpret(t, m, args)[1:]
	random := rand.New(rand.NewPCG(seed, 1))
	for i, param := range c.Wrt {
		x, name := c.Args[param], c.Module.Funcs[0].Params[param].Name
		direction, want := make([]float64, x.Elements()), 0.0
		for j := range direction {
			direction[j] = 2*random.Float64() - 1
			want += direction[j] * grads[i].At(j)
		}
		got := slopeAtZero(func(distance float64) float64 {
			args[name] = ir.ArrayOf(ir.Elems[float64](x), x.Shape...)
			for j, d := range direction {
				ir.Elems[float64](args[name])[j] += distance * d
			}
			return reference.Interpret(t, m, args)[0].At(0)
		})
		if !(math.Abs(got-want) <= 1e-5*(1+math.Abs(want))) {
			t.Fatalf("along a direction of %s, differences give %v and the gradient %v\n%v", name, got, want, c.Module)
		}
		args[name] = x
	}
}

func TestRandomGradientsAgreeWithFiniteDifferences(t *testing.T) {
	eachSeed(t, agreeWithDifferences)
}

func TestSlopeAtZero(t *testing.T) {
	for name, f := range map[string]func(float64) float64{
		"a value that dwarfs its slope": func(x float64) float64 { return 1e5 + 0.7*x },
		"a steep curve":                 func(x float64) float64 { return math.Sin(0.7e5*x) / 1e5 },
		"a jump within 1e-8":            func(x float64) float64 { return 0.7*x + math.Floor(x+5e-9) },
	} {
		if got := slopeAtZero(f); !(math.Abs(got-0.7) <= 1e-5) {
			t.Errorf("%s: the slope is %v, want 0.7", name, got)
		}
	}
}
