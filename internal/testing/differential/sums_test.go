package differential

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

var rounds = flag.Uint64("rounds", 2, "at how many random sizes to try each kind of long sum")

const epsilon = 0x1p-23 // of F32

// The bounds, in units of epsilon times the largest element of a result, do not depend on the
// length. They hold for terms of one sign: where terms cancel, no method has a relative bound.
const (
	// A reduction drifts within a chunk of 32 terms, and the ops around it round too.
	reductionBound = 16
	// A matmul drifts within a K block of up to 1,536 terms, as a BLAS's does.
	matmulBound = 256
)

// A longSum is a computation whose one result comes from a very long sum.
type longSum struct {
	name  string
	bound float64
	// draw chooses a shape for x around a long size, and returns what to compute of it.
	draw func(r *rand.Rand, long int) (shape []int, f func(x builder.Tensor) builder.Tensor)
}

// along returns a sum over the long axis of a tensor that may have others before and after it.
func along(name string, f func(x builder.Tensor, axis int) builder.Tensor) longSum {
	return longSum{name, reductionBound, func(r *rand.Rand, long int) ([]int, func(builder.Tensor) builder.Tensor) {
		before, after := pick(r, 1, 1, 3), pick(r, 1, 1, 2, 9)
		return []int{before, long/(before*after) | 1, after}, func(x builder.Tensor) builder.Tensor { return f(x, 1) }
	}}
}

var longSums = []longSum{
	along("Sum", func(x builder.Tensor, axis int) builder.Tensor { return x.Sum(axis) }),
	along("Sum of all", func(x builder.Tensor, _ int) builder.Tensor { return x.Sum() }),
	along("Mean of a transpose", func(x builder.Tensor, _ int) builder.Tensor { return x.Transpose(0, 1).Mean(0, 2) }),
	along("Norm", func(x builder.Tensor, axis int) builder.Tensor { return x.Norm(2, axis) }),
	along("Var", func(x builder.Tensor, axis int) builder.Tensor { return x.Var(axis).Add(1) }),
	along("CumSum", builder.Tensor.CumSum),
	along("the gradient of CumSum", func(x builder.Tensor, axis int) builder.Tensor {
		_, dx := builder.VJP(func(x builder.Tensor) builder.Tensor { return x.CumSum(axis) }, x, x)
		return dx
	}),
	along("Softmax", func(x builder.Tensor, axis int) builder.Tensor { return x.Sin().Softmax(axis) }),
	along("the gradient of a bias", func(x builder.Tensor, axis int) builder.Tensor {
		bias := x.Narrow(axis, 0, 1).Detach()
		_, db := builder.VJP(func(bias builder.Tensor) builder.Tensor { return x.Add(bias) }, bias, x)
		return db
	}),
	{"the statistics of BatchNorm", reductionBound, func(r *rand.Rand, long int) ([]int, func(builder.Tensor) builder.Tensor) {
		channels, side := pick(r, 2, 5), pick(r, 1, 7, 101)
		return []int{long/(channels*side*side) + 1, channels, side, side}, func(x builder.Tensor) builder.Tensor {
			_, mean, variance := x.Standardize(1e-5, 0, 2, 3)
			return mean.Mul(variance.Add(1))
		}
	}},
	{"MatMul", matmulBound, func(r *rand.Rand, long int) ([]int, func(builder.Tensor) builder.Tensor) {
		columns := pick(r, 1, 2, 5, 17)
		return []int{long/min(columns, 4) | 1, columns}, func(x builder.Tensor) builder.Tensor { return x.T().MatMul(x) }
	}},
	{"the gradient of a filter", matmulBound, func(r *rand.Rand, long int) ([]int, func(builder.Tensor) builder.Tensor) {
		batch := pick(r, 1, 3, 10_007)
		side := int(math.Sqrt(float64(long/batch/4))) + 3
		return []int{batch, 2, side, side}, func(x builder.Tensor) builder.Tensor {
			filter := x.Narrow(0, 0, 1).Narrow(2, 0, 2).Narrow(3, 0, 2).Repeat(2, 1, 1, 1).Detach()
			convolve := func(filter builder.Tensor) builder.Tensor { return nn.Conv(x, filter) }
			_, dw := builder.VJP(convolve, filter, x.Narrow(2, 1, side-1).Narrow(3, 1, side-1))
			return dw
		}
	}},
}

// terms returns n positive numbers of a kind that is hard on a running sum.
func terms(r *rand.Rand, n int) []float32 {
	next := pick(r,
		func() float64 { return 0.1 }, // whose rounding errors all go one way
		func() float64 { return 1000 + r.NormFloat64() },
		func() float64 { return math.Exp(r.NormFloat64()) },
	)
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(next())
	}
	return x
}

// compileAll compiles a model in F64 on the interpreter, and in F32 on every back end.
func compileAll(t *testing.T, model func(g *builder.Graph)) (reference subject, subjects []subject) {
	compile := func(backend string, float ir.DType) subject {
		p, err := gradc.Compile(func(g *builder.Graph) { model(g.WithType(float)) }, gradc.Backend(backend))
		succeed(t, err)
		return subject{p, float}
	}
	for _, backend := range backends.All() {
		subjects = append(subjects, compile(backend, ir.F32))
	}
	return compile("interpreter", ir.F64), subjects
}

func (s subject) within(t *testing.T, bound float64, got, want *gradc.Tensor) {
	t.Helper()
	gots, wants := elements(got), elements(want)
	unit := epsilon * max(slices.Max(wants), -slices.Min(wants))
	for i, w := range wants {
		if off := math.Abs(gots[i]-w) / unit; !(off <= bound) {
			t.Fatalf("%v: element %d is %v, want %v: off by %.0fε, and the bound is %vε", s, i, gots[i], w, off, bound)
		}
	}
}

func TestErrorsOfSumsDoNotGrowWithTheirLength(t *testing.T) {
	for i, sum := range longSums {
		for round := range *rounds {
			t.Run(fmt.Sprint(sum.name, "/", *firstSeed+round), func(t *testing.T) {
				t.Parallel()
				r := rand.New(rand.NewPCG(*firstSeed+round, uint64(i)))
				shape, f := sum.draw(r, pick(r, 1<<17+1, 500_009, 1_000_003))
				t.Log("the shape is", shape)
				reference, subjects := compileAll(t, func(g *builder.Graph) {
					g.Func("F", func(fn *builder.Func) { fn.Output("y", f(fn.Input("x", ir.F32, shape...).To(g.DType()))) })
				})
				args := []any{terms(r, ir.Type{Shape: shape}.Elements())}
				want := reference.call(t, "F", args)
				for _, s := range subjects {
					s.within(t, sum.bound, s.call(t, "F", args), want)
				}
			})
		}
	}
}

// Each token's update is far below the weight's last place, and only their sum can move it.
func TestRepeatedIndicesTrainAnEmbedding(t *testing.T) {
	const steps = 4 // each of which may round a weight by a half, and its gradient a little
	for round := range 4 * *rounds {
		t.Run(fmt.Sprint(*firstSeed+round), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(*firstSeed+round, 3))
			rows, width, tokens := []int{3, 70_001}[round%2], pick(r, 1, 3, 9), pick(r, 4099, 16_385)
			lookups, used := pick(r, 1, 2), pick(r, 1, 3)
			options := pick(r, nil, []optim.Option{optim.WeightDecay(0.01)}, []optim.Option{optim.Maximize()})
			t.Logf("%d lookups of %d tokens in %d of [%d,%d]", lookups, tokens, used, rows, width)
			reference, subjects := compileAll(t, func(g *builder.Graph) {
				table := nn.NewEmbedding(g.Scope("table"), rows, width, nn.WeightInit(builder.Fill(1)))
				sgd := optim.NewSGD(g.Scope("sgd"), g.Params(), append(options, optim.LR(1e-4))...)
				g.TrainFunc("Step", func(f *builder.Func) {
					l := g.Const(0.0)
					for _, part := range f.Input("tokens", ir.I64, lookups, tokens).Split(1, 0) {
						l = l.Add(table.Apply(part).Square().Mean())
					}
					sgd.Step(l.Backward())
					f.Output("loss", l)
				})
			})
			for range steps {
				indices := make([]int64, lookups*tokens)
				for i := range indices {
					indices[i] = int64(rows - 1 - r.IntN(used))
				}
				for _, s := range append(subjects, reference) {
					s.call(t, "Step", []any{indices})
				}
			}
			for _, s := range subjects {
				s.within(t, steps, s.get(t, "table.weight"), reference.get(t, "table.weight"))
			}
		})
	}
}
