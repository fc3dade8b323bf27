package jit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime"
)

type tensor = builder.Tensor

var (
	nan      = float32(math.NaN())
	minusInf = math.Inf(-1)
)

// descend returns a model whose Step minimizes the sum of f(x*w), where w is all ones.
func descend(shape []int, f func(g *builder.Graph) func(x tensor) tensor) func(*builder.Graph) {
	return func(g *builder.Graph) {
		w, apply := g.Param("w", builder.Fill(1), shape[len(shape)-1]), f(g)
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(1e-6))
		g.TrainFunc("Step", func(f *builder.Func) {
			opt.Step(apply(f.Input("x", ir.F32, shape...).Mul(w)).Sum().Backward())
		})
	}
}

func plainly(f func(x tensor) tensor) func(*builder.Graph) func(tensor) tensor {
	return func(*builder.Graph) func(tensor) tensor { return f }
}

// ones returns n ones, but for the elements given.
func ones(n int, but map[int]float32) []float32 {
	x := slices.Repeat([]float32{1}, n)
	for i, v := range but {
		x[i] = v
	}
	return x
}

// stored passes a matrix through matmuls that change nothing, and that keep each row
// to itself. They end the kernel that makes x.
func stored(g *builder.Graph, times int) func(tensor) tensor {
	identity := g.Const([]float32{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}, 4, 4)
	return func(x tensor) tensor {
		for range times {
			x = x.MatMul(identity)
		}
		return x
	}
}

func TestFailuresAreExplainedAlikeOnEachBackend(t *testing.T) {
	for name, c := range map[string]struct {
		shape []int
		f     func(*builder.Graph) func(tensor) tensor
		x     map[int]float32
		want  []string
	}{
		"late in a large input": {[]int{3000, 40}, plainly(tensor.Tanh), map[int]float32{119_998: nan},
			[]string{"the input x holds NaN at [2999 38]"}},
		"only in the backward pass": {[]int{300, 4}, plainly(tensor.Sqrt), map[int]float32{777: 0},
			[]string{"the gradient of w", "the derivative of Sqrt", "+Inf in the backward pass"}},
		"in both passes": {[]int{4}, plainly(tensor.Log), map[int]float32{2: 0},
			[]string{"the loss", "made -Inf in the forward pass, by log(0)"}},
		"in both passes of a large kernel": {[]int{30_000, 4}, plainly(tensor.Log), map[int]float32{119_000: 0},
			[]string{"the loss", "made -Inf in the forward pass, by log(0)"}},
		"in a matmul's epilogue": {[]int{300, 4}, func(g *builder.Graph) func(tensor) tensor {
			before, after := stored(g, 1), stored(g, 2)
			return func(x tensor) tensor { return after(before(x).Log()) }
		}, map[int]float32{1001: -2}, []string{"by log(-2)"}},
		"by a matmul": {[]int{30, 4}, func(g *builder.Graph) func(tensor) tensor {
			fc := nn.NewLinear(g.Scope("net").Scope("fc"), 4, 5, nn.WeightInit(builder.Fill(1)))
			return func(x tensor) tensor { return fc.Apply(x) }
		}, map[int]float32{40: 3e38, 41: 3e38}, []string{"Linear at", "(net.fc) made +Inf"}},
		"over a large operand": {[]int{30_000, 4}, func(g *builder.Graph) func(tensor) tensor {
			same := stored(g, 1)
			return func(x tensor) tensor { return x.Add(same(x.Detach().CumSum(1).Log()).Sum()) }
		}, map[int]float32{100_000: -2}, []string{"by log(-2)"}},
		"in a frozen weight": {[]int{3, 70}, func(g *builder.Graph) func(tensor) tensor {
			fc := nn.NewLinear(g.Scope("fc"), 70, 128, nn.WeightInit(builder.Data(ones(128*70, map[int]float32{100*70 + 9: nan}))))
			g.Scope("fc").Freeze()
			return func(x tensor) tensor { return fc.Apply(x) }
		}, nil, []string{"the variable fc.weight holds NaN at [100 9]"}},
		"in cached work": {[]int{3, 70}, func(g *builder.Graph) func(tensor) tensor {
			scale := g.State("scale", builder.Data(ones(70, map[int]float32{66: -3})), 70)
			return func(x tensor) tensor { return x.Mul(scale.Sqrt().Flip(0)) }
		}, nil, []string{"by sqrt(-3)"}},
		"in a scan": {[]int{50, 4}, plainly(func(x tensor) tensor {
			_, rows := builder.Scan(x.Sum(0), x, func(h, row tensor) (tensor, tensor) {
				h = h.Add(row.Log()).Tanh()
				return h, h
			})
			return rows
		}), map[int]float32{37*4 + 1: -5, 44 * 4: -6}, []string{"by log(-5), in iteration 37 of the loop at explain_test.go"}},
		"in a scan's backward pass": {[]int{50, 4}, plainly(func(x tensor) tensor {
			last, _ := builder.Scan(x.Sum(0), x, func(h, row tensor) (tensor, tensor) { return h.Mul(row).Sqrt().Add(1), h })
			return last
		}), map[int]float32{47*4 + 1: 0}, []string{"the derivative of Sqrt", "in iteration 47 of"}},
		"in a while": {[]int{4}, plainly(func(x tensor) tensor {
			y := builder.While(x.Detach().Sum(), func(y tensor) tensor { return y.Gt(-9) }, func(y tensor) tensor { return y.Log() })
			return x.Add(y)
		}), nil, []string{"Log at", "made NaN", "in iteration 3 of"}},
		"in a branch": {[]int{4}, plainly(func(x tensor) tensor {
			return builder.Cond(x.Sum().Gt(0), func() tensor { return x.Log() }, func() tensor { return x.Sqrt() })
		}), map[int]float32{1: -7}, []string{"by sqrt(-7)"}},
		"after a mask": {[]int{30, 4}, func(g *builder.Graph) func(tensor) tensor {
			same, mask := stored(g, 1), g.Const([]float64{minusInf, 0, 0, 0})
			return func(x tensor) tensor { return same(x.Add(mask.To(ir.F32)).Softmax(1)).Sub(0.3).Log() }
		}, nil, []string{"Log at", "by log(-0.3)"}},
		"from a mask": {[]int{30, 4}, plainly(func(x tensor) tensor {
			return builder.Where(x.Gt(0), x, minusInf).Softmax(1).Square()
		}), map[int]float32{8: 0, 9: 0, 10: 0, 11: 0}, []string{"Softmax at", "by sub(-Inf, -Inf)"}},
		"beside a branch that is not chosen": {[]int{30, 4}, plainly(func(x tensor) tensor {
			return builder.Where(x.Gt(0), x.Log(), 0).Add(x.Add(2).Sqrt())
		}), map[int]float32{3: -1, 90: -3}, []string{"by sqrt(-1)"}},
		"among rows of padding": {[]int{300, 4}, func(g *builder.Graph) func(tensor) tensor {
			first, second := stored(g, 2), stored(g, 3)
			return func(x tensor) tensor {
				h := second(first(x.Detach().Log()).Add(1).Sqrt())
				return builder.Where(x.Detach().Amin(1).Unsqueeze(1).Gt(0), h, 0).Add(x)
			}
		}, map[int]float32{0: -1, 596: -1, 600: 0.1, 604: -1, 1199: -1}, []string{"Sqrt at", "by sqrt(-1.30258"}},
		"beside a row that is cut off": {[]int{30, 4}, func(g *builder.Graph) func(tensor) tensor {
			same := stored(g, 2)
			return func(x tensor) tensor { return same(same(x.Log()).Add(1).Sqrt()).Narrow(0, 2, 28) }
		}, map[int]float32{4: -1, 8: 0.1}, []string{"Sqrt at"}},
		"an index in a transposed tensor": {[]int{30, 4}, func(g *builder.Graph) func(tensor) tensor {
			table := nn.NewEmbedding(g.Scope("table"), 3, 2)
			return func(x tensor) tensor { return table.Apply(x.Transpose(0, 1).To(ir.I64)).Sum().Add(x) }
		}, map[int]float32{7: 9, 101: 5}, []string{"found 5 at [1 25]"}},
		"an index late in a large tensor": {[]int{100_000, 4}, func(g *builder.Graph) func(tensor) tensor {
			table := nn.NewEmbedding(g.Scope("table"), 3, 2)
			return func(x tensor) tensor { return table.Apply(x.To(ir.I64)).Sum().Add(x) }
		}, map[int]float32{399_998: 9}, []string{"found 9 at [99999 2]"}},
		"an index in a loop": {[]int{30, 4}, func(g *builder.Graph) func(tensor) tensor {
			table := nn.NewEmbedding(g.Scope("table"), 3, 2)
			return func(x tensor) tensor {
				last, _ := builder.Scan(x.Sum(), x, func(h, row tensor) (tensor, tensor) {
					return h.Add(table.Apply(row.To(ir.I64)).Sum()), h
				})
				return last
			}
		}, map[int]float32{102: 9}, []string{"found 9 at [2], in iteration 25 of"}},
	} {
		t.Run(name, func(t *testing.T) {
			var messages []string
			onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...runtime.Option) *Program) {
				err := compile(descend(c.shape, c.f)).Func("Step").Call(ones(ir.Type{Shape: c.shape}.Elements(), c.x))
				for _, want := range c.want {
					if _, ok := errors.AsType[*runtime.Error](err); !ok || !strings.Contains(err.Error(), want) {
						t.Fatalf("got %v, want an error with %q", err, want)
					}
				}
				op, _, _ := strings.Cut(err.Error(), ", by ") // the last digit of an operand may differ
				messages = append(messages, op)
			})
			if len(slices.Compact(messages)) > 1 {
				t.Errorf("the back ends differ:\n%s", strings.Join(messages, "\n"))
			}
		})
	}
}

// A network is a training step, with two places between its layers where a fault may be put.
type network struct {
	shape  []int
	layers func(g *builder.Graph) (first, middle, last nn.Layer)
}

func repeated(g *builder.Graph, n int, layer func(*builder.Graph) nn.Layer) nn.Layer {
	var layers nn.Sequential
	for i := range n {
		layers = append(layers, layer(g.Scope(fmt.Sprint(i))))
	}
	return layers
}

func thirds(depth int, layer func(*builder.Graph) nn.Layer) func(*builder.Graph) (first, middle, last nn.Layer) {
	return func(g *builder.Graph) (first, middle, last nn.Layer) {
		return layer(g.Scope("first")), repeated(g.Scope("middle"), depth, layer), layer(g.Scope("last"))
	}
}

var networks = map[string]network{
	"mlp": {[]int{8192, 64}, thirds(6, func(g *builder.Graph) nn.Layer {
		return nn.Sequential{nn.NewLinear(g, 64, 64), nn.Func(tensor.SiLU)}
	})},
	"wide": {[]int{128, 1024}, thirds(1, func(g *builder.Graph) nn.Layer {
		return nn.Sequential{nn.NewLinear(g, 1024, 1024), nn.Func(tensor.ReLU)}
	})},
	"cnn": {[]int{32, 16, 32, 32}, thirds(2, func(g *builder.Graph) nn.Layer {
		return nn.Sequential{nn.NewConv2d(g, 16, 16, 3, nn.Padding(1)), nn.NewBatchNorm(g.Scope("norm"), 16), nn.Func(tensor.ReLU)}
	})},
	"transformer": {[]int{64, 16, 128}, thirds(1, func(g *builder.Graph) nn.Layer {
		block := nn.NewTransformerEncoderLayer(g, 128, 4, 512)
		return nn.Func(func(x tensor) tensor { return block.Masked(x, nn.Causal()) })
	})},
	"lstm": {[]int{64, 32, 128}, thirds(0, func(g *builder.Graph) nn.Layer { return nn.NewLSTM(g, 128, 128) })},
}

// model gives Step the inputs x, early and late. The last two multiply a function of
// two layers' outputs, under a root: a negative element makes a NaN there. A zero makes
// one only in the backward pass.
func (n network) model(g *builder.Graph) {
	first, middle, last := n.layers(g)
	opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(1e-6))
	g.TrainFunc("Step", func(f *builder.Func) {
		h := first.Apply(f.Input("x", ir.F32, n.shape...))
		fault := func(name string) {
			h = h.Mul(h.Square().Add(1).Mul(f.Input(name, ir.F32, n.shape...)).Sqrt().Allow(diag.SingularPoint).Tanh())
		}
		fault("early")
		h = last.Apply(middle.Apply(h))
		fault("late")
		opt.Step(h.Square().Mean().Backward())
	})
}

// A fault is some bad elements, three quarters of the way through one of a network's inputs.
type fault struct {
	name  string
	input int
	value float32
	want  string
}

var faults = []fault{
	{"input", 0, nan, "the input x holds NaN"},
	{"early", 1, -1, "made NaN in the forward pass, by sqrt(-"},
	{"late", 2, -1, "made NaN in the forward pass, by sqrt(-"},
	{"early-backward", 1, 0, "the derivative of Sqrt"},
	{"late-backward", 2, 0, "the derivative of Sqrt"},
}

// batch returns arguments for a network, with the faults given.
func (n network) batch(faults ...fault) []any {
	size := ir.Type{Shape: n.shape}.Elements()
	inputs := [][]float32{ones(size, nil), ones(size, nil), ones(size, nil)}
	for i := range inputs[0] {
		inputs[0][i] = float32(math.Sin(float64(i)))
	}
	for _, f := range faults {
		copy(inputs[f.input][size/4*3+77:], slices.Repeat([]float32{f.value}, 100))
	}
	return []any{inputs[0], inputs[1], inputs[2]}
}

func compileNatively(tb testing.TB, model func(*builder.Graph)) *runtime.Func {
	tb.Helper()
	if onCPU()[0] == interpreter {
		tb.Skip("no machine code can run here")
	}
	p, err := Compile(model, runtime.Backend(onCPU()[0]))
	if err != nil {
		tb.Fatal(err)
	}
	return p.Func("Step")
}

// allocated returns the bytes that f allocates, garbage included.
func allocated(f func()) float64 {
	before := memory.Allocated()
	f()
	return float64(memory.Allocated() - before)
}

func (f fault) mustFail(tb testing.TB, step *runtime.Func, args []any) {
	tb.Helper()
	if err := step.Call(args...); err == nil || !strings.Contains(err.Error(), f.want) {
		tb.Fatalf("%s: got %v, want an error with %q", f.name, err, f.want)
	}
}

func TestFailedStepAllocatesLessThanHalfAnArena(t *testing.T) {
	for name, n := range networks {
		t.Run(name, func(t *testing.T) {
			step, good := compileNatively(t, n.model), n.batch()
			arena := allocated(func() { succeed(t, step.Call(good...)) })
			for _, f := range faults {
				bad := n.batch(f)
				if extra := allocated(func() { f.mustFail(t, step, bad) }); extra > arena/2 {
					t.Errorf("%s: a failed step allocates %.0f bytes beside the %.0f of a good one", f.name, extra, arena)
				}
			}
		})
	}
}

// BenchmarkFailedStep compares steps that meet a NaN with good ones. A good step's
// memory is its arena alone, and a failed one's adds all that it allocates.
func BenchmarkFailedStep(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		n := networks[name]
		step, good := compileNatively(b, n.model), n.batch()
		succeeds := func() {
			if err := step.Call(good...); err != nil {
				b.Fatal(err)
			}
		}
		arena := allocated(succeeds)
		for _, f := range faults {
			bad := n.batch(f)
			fails := func() { f.mustFail(b, step, bad) }
			b.Run(name+"/"+f.name, func(b *testing.B) {
				var ratios []float64
				for b.Loop() {
					ratios = append(ratios, seconds(fails)/seconds(succeeds))
				}
				slices.Sort(ratios)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ratios[len(ratios)/2], "x-time")
				b.ReportMetric(1+allocated(fails)/arena, "x-memory")
			})
		}
	}
}

func seconds(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

func TestExplainingRepeatsNoHostCall(t *testing.T) {
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...runtime.Option) *Program) {
		p := compile(descend([]int{3, 4}, func(g *builder.Graph) func(tensor) tensor {
			same := stored(g, 2)
			return func(x tensor) tensor { return same(x.Log().Print("logs")) }
		}))
		r, w, err := os.Pipe()
		succeed(t, err)
		defer r.Close()
		stdout := os.Stdout
		os.Stdout = w
		failure := p.Func("Step").Call(ones(12, map[int]float32{5: -1}))
		os.Stdout = stdout
		succeed(t, w.Close())
		printed, err := io.ReadAll(r)
		succeed(t, err)
		if strings.Count(string(printed), "logs") != 1 || !strings.Contains(fmt.Sprint(failure), "by log(-1)") {
			t.Errorf("printed %q, and returned %v", printed, failure)
		}
	})
}

// A countdown is a context that ends once it has been asked for its error some number of times.
type countdown struct {
	context.Context
	cancel func()
	left   int
}

func (c *countdown) Err() error {
	if c.left == 0 {
		c.cancel()
	}
	c.left--
	return c.Context.Err()
}

func TestExplainingStopsWhereverItIsCancelled(t *testing.T) {
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...runtime.Option) *Program) {
		step := compile(descend([]int{30, 4}, func(g *builder.Graph) func(tensor) tensor {
			same := stored(g, 3)
			return func(x tensor) tensor { return same(x.Log()) }
		})).Func("Step")
		for asked := 0; ; asked++ {
			ctx, cancel := context.WithCancel(t.Context())
			err := step.CallContext(&countdown{ctx, cancel, asked}, ones(120, map[int]float32{77: -1}))
			ended := ctx.Err() != nil
			cancel()
			if ended && err != context.Canceled || !ended && (asked < 5 || !strings.Contains(fmt.Sprint(err), "by log(-1)")) {
				t.Fatalf("with a context that ends at question %d, got %v", asked, err)
			}
			if !ended {
				return
			}
		}
	})
}

// The loop's kernels are so small that any work for each iteration would outweigh them.
func TestExplainingAllocatesNothingForEachIteration(t *testing.T) {
	bytesFor := func(length int) float64 {
		step := compileNatively(t, descend([]int{length, 4, 16}, func(g *builder.Graph) func(tensor) tensor {
			lstm := nn.NewLSTM(g.Scope("lstm"), 16, 16)
			return func(x tensor) tensor { return lstm.Apply(x).Square() }
		}))
		succeed(t, step.Call(ones(length*64, nil)))
		bad := []any{ones(length*64, map[int]float32{700: nan})}
		return allocated(func() { fault{name: "input", want: "NaN at [10 3 12]"}.mustFail(t, step, bad) })
	}
	if each := (bytesFor(3000) - bytesFor(1000)) / 2000; each > 64 {
		t.Errorf("each iteration adds %.0f bytes", each)
	}
}

func TestLittleIsKeptToExplainFailures(t *testing.T) {
	retained := func(layers int, trains bool) int {
		m, findings := builder.Build(func(g *builder.Graph) {
			embed := nn.NewEmbedding(g.Scope("embed"), 10, 32)
			net := repeated(g, layers, func(g *builder.Graph) nn.Layer { return nn.NewTransformerEncoderLayer(g, 32, 4, 64, nn.DropRate(0)) })
			opt := optim.NewSGD(g.Scope("sgd"), g.Params())
			g.TrainFunc("Step", func(f *builder.Func) {
				l := net.Apply(embed.Apply(f.Input("x", ir.I64, 8, 2))).Square().Mean()
				if trains {
					opt.Step(l.Backward())
				}
				f.Output("loss", l)
			})
		})
		succeed(t, findings.Err())
		p := (&compiler{target: target.CPU(), backend: onCPU()[0], threads: 1}).load(m.Module)
		succeed(t, p.Finish())
		return p.Funcs[0].RetainedBytes
	}
	if onCPU()[0] == interpreter {
		t.Skip("the interpreter keeps all that it runs")
	}
	if bytes := retained(4, false); bytes > 32<<10 {
		t.Errorf("a function that checks only its indices keeps %d bytes", bytes)
	}
	few, many := retained(2, true), retained(6, true)
	if each := (many - few) / 4; each > few/4 { // with no sharing it would be half
		t.Errorf("two layers keep %d bytes, and each layer like them adds %d", few, each)
	}
}
