package flash_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes"
)

type tensor = builder.Tensor

func wave(g *builder.Graph, t ir.DType, rate float64, shape ...int) tensor {
	return g.Arange(ir.F64, ir.Type{Shape: shape}.Elements()).Mul(rate).Sin().Mul(2).Reshape(shape...).To(t)
}

func compile(t testing.TB, model func(*builder.Graph), opts ...gradc.Option) *gradc.Program {
	t.Helper()
	prog, err := gradc.Compile(model, append(opts, gradc.WarningsTo(nil))...)
	if err != nil {
		t.Fatal(err)
	}
	return prog
}

func call(t testing.TB, f *gradc.Func, args ...any) {
	t.Helper()
	if err := f.Call(args...); err != nil {
		t.Fatal(err)
	}
}

// asInPython is the model of a case of testdata/make.py.
func asInPython(name string) func(*builder.Graph) {
	const queries, keys = 523, 601
	return func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			q, k, v := wave(g, ir.F32, 0.7, 2, 4, queries, 5), wave(g, ir.F32, 1.3, 2, 2, keys, 5), wave(g, ir.F32, 2.1, 2, 2, keys, 3)
			padding := g.Arange(ir.I64, keys).Lt(g.Const([]int64{0, 150}, 2, 1).Expand(2, keys))
			y := nn.Attention(q, k, v, map[string][]nn.Option{
				"causal":  {nn.Causal()},
				"window":  {nn.Window(40)},
				"padding": {nn.Causal(), nn.KeyPadding(padding)},
				"bias":    {nn.Mask(wave(g, ir.F32, 0.3, 4, queries, keys))},
			}[name]...)
			f.Output("y", y)
			for i, grad := range builder.Grad(y.Sin().Sum(), q, k, v) {
				f.Output("qkv"[i:i+1], grad)
			}
		})
	}
}

func TestAgainstPyTorch(t *testing.T) {
	text, err := os.ReadFile("testdata/torch.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases map[string][4][]float64
	if err := json.Unmarshal(text, &cases); err != nil {
		t.Fatal(err)
	}
	for name, want := range cases {
		names := backends.Compiled()
		if name == "padding" {
			names = append(names, "interpreter") // which is slow
		}
		for _, backend := range names {
			var got [4][]float32
			call(t, compile(t, asInPython(name), gradc.Backend(backend)).Func("F"), &got[0], &got[1], &got[2], &got[3])
			for i := range want {
				for j, w := range want[i] {
					if g := float64(got[i][197*j]); !(math.Abs(g-w) <= 2e-5*(1+math.Abs(w))) {
						t.Fatalf("%s on %s: element %d of output %d is %v, want %v", name, backend, 197*j, i, g, w)
					}
				}
			}
		}
	}
}

func TestThreadsDoNotChangeTheBits(t *testing.T) {
	var got [2][4][]float32
	for i, threads := range []int{1, 5} {
		call(t, compile(t, asInPython("causal"), gradc.Threads(threads)).Func("F"), &got[i][0], &got[i][1], &got[i][2], &got[i][3])
	}
	if !slices.EqualFunc(got[0][:], got[1][:], slices.Equal) {
		t.Error("the results differ")
	}
}

// Every operand moves along a line, so each derivative by the step sums those of all elements.
func TestDerivativesAgainstFiniteDifferences(t *testing.T) {
	const length, h = 520, 1e-6
	prog := compile(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			step := f.Input("step", ir.F64)
			line := func(rate float64, shape ...int) tensor {
				return wave(g, ir.F64, rate, shape...).Add(wave(g, ir.F64, rate*rate, shape...).Mul(step))
			}
			hidden := g.Arange(ir.I64, length).Lt(3).Unsqueeze(0) // so the first queries see nothing
			y := nn.Attention(line(0.7, 1, 2, length, 3), line(1.3, 1, 1, length, 3), line(2.1, 1, 1, length, 2),
				nn.Causal(), nn.KeyPadding(hidden), nn.Mask(line(0.3, length, length))).Sin().Sum()
			orders := []tensor{y}
			for i := range 2 {
				orders = append(orders, orders[i].Backward(builder.Retain).Of(step))
			}
			f.Output("orders", builder.Stack(0, orders...))
		})
	})
	var before, at, after []float64
	call(t, prog.Func("F"), -h, &before)
	call(t, prog.Func("F"), 0.0, &at)
	call(t, prog.Func("F"), h, &after)
	for i, got := range at[1:] {
		if want := (after[i] - before[i]) / (2 * h); !(math.Abs(got-want) <= 1e-6*math.Abs(want)) {
			t.Errorf("derivative %d is %v, want %v", i+1, got, want)
		}
	}
}

// A NaN among the values reaches each query that has a block with it, even if its weight is 0.
func TestHiddenBlocksAreNotRead(t *testing.T) {
	const length, poisoned = 1024, 600
	for name, c := range map[string]struct {
		opts        func(f *builder.Func, g *builder.Graph) nn.Option
		first, last int // of the queries that get NaN
	}{
		"causal": {func(*builder.Func, *builder.Graph) nn.Option { return nn.Causal() }, 512, 1023},
		"window": {func(*builder.Func, *builder.Graph) nn.Option { return nn.Window(100) }, 512, 767},
		"a run-time length": {func(f *builder.Func, g *builder.Graph) nn.Option {
			return nn.Mask(g.Arange(ir.I64, length).Lt(g.WithType(ir.I64).State("length", builder.Fill(500))))
		}, -1, -1},
		"a finite mask": {func(_ *builder.Func, g *builder.Graph) nn.Option {
			return nn.Mask(g.Const(float32(-math.MaxFloat32)).Expand(length, length).Triu(1))
		}, 512, 1023},
	} {
		var y []float32
		call(t, compile(t, func(g *builder.Graph) {
			g.Func("F", func(f *builder.Func) {
				x := wave(g, ir.F32, 1, length, 1)
				v := x.MaskedFill(g.Arange(ir.I64, length).Eq(poisoned).Unsqueeze(1), math.NaN())
				f.Output("y", nn.Attention(x, x, v, c.opts(f, g)))
			})
		}).Func("F"), &y)
		for i, e := range y {
			if isNaN := e != e; isNaN != (c.first <= i && i <= c.last) {
				t.Errorf("%s: query %d gets %v", name, i, e)
				break
			}
		}
	}
}

func TestANaNIsTracedToItsLine(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		w := g.Param("w", builder.Normal(1), 600, 4)
		opt := optim.NewSGD(g.Scope("opt"), g.Params(), optim.LR(0.1))
		g.TrainFunc("Step", func(f *builder.Func) {
			opt.Step(nn.Attention(w, w.Add(f.Input("x", ir.F32, 600, 4).Log()), w, nn.Causal()).Square().Mean().Backward())
		})
	})
	x := slices.Repeat([]float32{1}, 600*4)
	x[200*4] = -1
	err := prog.Func("Step").Call(x)
	if _, ok := errors.AsType[*gradc.Error](err); !ok || !strings.Contains(strings.ToLower(err.Error()), "log") {
		t.Errorf("got %v, want the Log to be blamed", err)
	}
}

func TestTheOpsSurviveTheirText(t *testing.T) {
	built, _ := builder.Build(asInPython("padding"))
	text := (&ir.Module{Funcs: []*ir.Func{irtest.After(t, "prune", built.Module)}}).String()
	m, err := ir.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	if _, findings := passes.Check(m); findings.Err() != nil || m.String() != text {
		t.Fatalf("the text changed, or has the errors %v", findings)
	}
	// Without the pass, the ops' definitions are compiled.
	var got [2][4][]float32
	for i, without := range [][]string{nil, {"flash"}} {
		lowered, err := passes.Lower(passes.Checked{Module: m}, passes.Without(without...))
		if err != nil {
			t.Fatal(err)
		}
		compiled, err := jit.CompileIR(lowered.Module)
		if err != nil {
			t.Fatal(err)
		}
		call(t, compiled.Func("F"), &got[i][0], &got[i][1], &got[i][2], &got[i][3])
	}
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) <= 2e-5*(1+math.Abs(float64(b))) }
	if !slices.EqualFunc(slices.Concat(got[0][:]...), slices.Concat(got[1][:]...), near) {
		t.Error("the loops and the definitions differ")
	}
}

func TestMalformedOpsAreRefused(t *testing.T) {
	const op = `gradc ir 1
		func F {
			%q: f32[4,2] = input q
			%k: f32[3,2] = input k
			%keep: f32[1,3] = input keep
			%sum: f32[4,2], %total: f32[4], %peak: f32[4] = attention %q, %k, %k, %keep (%s: f32[]) {
				%z: f32[] = neg %s
				return %z
			}
			output sum = %sum
		}`
	for _, c := range []struct{ old, new, want string }{
		{"", "", "<nil>"},
		{"%q, %k, %k", "%q, %k, %q", "are not the queries, keys and values"},
		{"f32[1,3]", "f32[2,3]", "does not stretch"},
		{"%keep (", "%keep, %keep (", "a region must take"},
		{"neg %s", "check_finite %s", "only elementwise ops"},
	} {
		m, err := ir.Parse(strings.Replace(op, c.old, c.new, 1))
		if err == nil {
			err = ir.Verify(m)
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s: got %v, want %s", c.new, err, c.want)
		}
	}
}

// training is attention with heads of 64, forward and backward.
func training(batch, heads, length int, opts func(*builder.Func) []nn.Option) func(*builder.Graph) {
	return func(g *builder.Graph) {
		g.TrainFunc("F", func(f *builder.Func) {
			input := func(name string) tensor { return f.Input(name, ir.F32, batch, heads, length, 64) }
			q, k, v := input("q"), input("k"), input("v")
			y := nn.Attention(q, k, v, opts(f)...)
			f.Output("y", y)
			for i, grad := range builder.Grad(y.Square().Sum(), q, k, v) {
				f.Output("d"+"qkv"[i:i+1], grad)
			}
		})
	}
}

func options(opts ...nn.Option) func(*builder.Func) []nn.Option {
	return func(*builder.Func) []nn.Option { return opts }
}

func TestMemoryIsLinearAndTheGraphDoesNotGrow(t *testing.T) {
	for _, length := range []int{8192, 8191} {
		for name, opts := range map[string]func(length int) func(*builder.Func) []nn.Option{
			"plain":               func(int) func(*builder.Func) []nn.Option { return options() },
			"causal":              func(int) func(*builder.Func) []nn.Option { return options(nn.Causal()) },
			"window with dropout": func(int) func(*builder.Func) []nn.Option { return options(nn.Window(1000), nn.DropRate(0.1)) },
			"causal with padding": func(length int) func(*builder.Func) []nn.Option {
				return func(f *builder.Func) []nn.Option {
					return []nn.Option{nn.Causal(), nn.KeyPadding(f.Input("padding", ir.Bool, 1, length))}
				}
			},
		} {
			measure := func(length int) (bytes, kernels int) {
				planned := irtest.Planned(t, training(1, 8, length, opts(length)))
				return planned.Plans[0].Arena + planned.Plans[0].Cache, irtest.Count(planned.Funcs[0].Body, ir.Kernel)
			}
			bytes, kernels := measure(length)
			t.Logf("%s at %d: %d MiB, %d kernels", name, length, bytes>>20, kernels)
			if bytes >= 256<<20 {
				t.Errorf("%s at %d takes %d MiB", name, length, bytes>>20)
			}
			if more, moreKernels := measure(9 * length); more > 10*bytes || moreKernels > kernels+4 {
				t.Errorf("%s at %d takes %d MiB and %d kernels", name, 9*length, more>>20, moreKernels)
			}
		}
	}
}

func BenchmarkTraining(b *testing.B) {
	for _, length := range []int{512, 528, 1024, 2048, 8192} {
		for _, causal := range []bool{false, true} {
			b.Run(fmt.Sprintf("length=%d/causal=%v", length, causal), func(b *testing.B) {
				opts := options()
				if causal {
					opts = options(nn.Causal())
				}
				f := compile(b, training(1, 8, length, opts)).Func("F")
				x := make([]float32, 8*length*64)
				for i := range x {
					x[i] = float32(math.Sin(float64(i)))
				}
				var y, dq, dk, dv []float32
				for b.Loop() {
					call(b, f, x, x, x, &y, &dq, &dk, &dv)
				}
			})
		}
	}
}
