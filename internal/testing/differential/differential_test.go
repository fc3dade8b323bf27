package differential

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/ir"
)

var (
	models    = flag.Uint64("models", 24, "how many random models to train")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first model")
)

// An element may differ from the reference's by bounds times its tensor's scale. That is the
// largest magnitude in the tensor, or leastScale for one that is mostly cancelled terms, such
// as the momentum of a bias before a norm. In F32 the bound is about 800 units in the last place.
var bounds = map[ir.DType]float64{ir.F32: 1e-4, ir.F64: 1e-11}

const leastScale = 0.05

// A subject is a program under test.
type subject struct {
	*gradc.Program
	float ir.DType
}

func (s subject) String() string { return fmt.Sprint(s.Backend(), " ", s.float) }

func TestRandomModelsTrainAlikeOnEveryBackEnd(t *testing.T) {
	for i := range *models {
		t.Run(fmt.Sprint(*firstSeed+i), func(t *testing.T) {
			t.Parallel()
			m := newModel(*firstSeed + i)
			defer func() {
				if t.Failed() {
					t.Logf("the model is %+v", *m)
				}
			}()
			m.train(t)
		})
	}
}

func (m *model) train(t *testing.T) {
	r := rand.New(rand.NewPCG(m.seed, 2))
	compile := func(backend string, float ir.DType) subject {
		p, err := m.compile(float, gradc.Backend(backend), gradc.Seed(int64(m.seed)), gradc.Threads(1+r.IntN(3)))
		succeed(t, err)
		return subject{p, float}
	}
	reference := compile("interpreter", ir.F64)
	subjects := []subject{compile("interpreter", ir.F32)}
	for i, backend := range backends.Compiled() {
		// F64 shows the smallest mistakes, and each instruction set has it for a third of the seeds.
		subjects = append(subjects, compile(backend, []ir.DType{ir.F32, ir.F32, ir.F64}[(m.seed+uint64(i))%3]))
	}
	for _, s := range subjects {
		s.copyVariables(t, reference)
	}

	call := func(name string, batch, edges int) {
		args := m.arguments(r, batch, edges)
		want := reference.call(t, name, args)
		for _, s := range subjects {
			s.compare(t, fmt.Sprintf("%s at batch=%d edges=%d", name, batch, edges), s.call(t, name, args), want)
			for _, v := range s.Variables() {
				s.compare(t, fmt.Sprintf("%s after %s at batch=%d edges=%d", v.Name, name, batch, edges), s.get(t, v.Name), reference.get(t, v.Name))
			}
		}
	}
	// Predict comes between the steps, so that what it keeps of the weights goes stale.
	call("Step", m.firstBatch, m.firstEdge)
	call("Predict", m.firstBatch, m.firstEdge)
	call("Step", pick(r, 0, 1, 4, 7), pick(r, 0, 1, 100))
	call("Step", m.firstBatch, m.firstEdge)
	call("Predict", m.firstBatch, m.firstEdge)
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s subject) call(t *testing.T, name string, args []any) *gradc.Tensor {
	t.Helper()
	result := new(gradc.Tensor)
	if err := s.Func(name).Call(append(slices.Clip(args), result)...); err != nil {
		t.Fatalf("%v: %v", s, err)
	}
	return result
}

func (s subject) get(t *testing.T, variable string) *gradc.Tensor {
	t.Helper()
	value := new(gradc.Tensor)
	succeed(t, s.Get(variable, value))
	return value
}

// copyVariables gives s the reference's floats, rounded to its own type.
func (s subject) copyVariables(t *testing.T, reference subject) {
	values := map[string]any{}
	for _, v := range s.Variables() {
		switch floats := gradc.Values[float64](reference.get(t, v.Name)); v.DType {
		case ir.F32:
			values[v.Name] = convert[float32](floats)
		case ir.F64:
			values[v.Name] = floats
		}
	}
	succeed(t, s.Set(values))
}

func convert[To, From float32 | float64 | int64](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}

func elements(x *gradc.Tensor) []float64 {
	return slices.Concat(gradc.Values[float64](x), convert[float64](gradc.Values[float32](x)), convert[float64](gradc.Values[int64](x)))
}

func (s subject) compare(t *testing.T, what string, got, want *gradc.Tensor) {
	t.Helper()
	gots, wants := elements(got), elements(want)
	if !slices.Equal(got.Shape(), want.Shape()) || len(gots) != got.Len() {
		t.Fatalf("%v: %s is %v%v, want %v%v", s, what, got.DType(), got.Shape(), want.DType(), want.Shape())
	}
	scale := leastScale
	for _, w := range wants {
		scale = max(scale, math.Abs(w))
	}
	for i, w := range wants {
		// A NaN or an infinity fails, even if both have it.
		if off := math.Abs(gots[i]-w) / scale; !(off <= bounds[s.float]) {
			t.Fatalf("%v: element %d of %s is %v, want %v: off by %.1e of the scale", s, i, what, gots[i], w, off)
		}
	}
}
