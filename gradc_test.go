package gradc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// onEachBackend gives test a way to compile for each back end that runs here.
func onEachBackend(t *testing.T, test func(t *testing.T, compile func(func(*builder.Graph), ...Option) *Program)) {
	for _, backend := range backends.All() {
		t.Run(backend, func(t *testing.T) {
			test(t, func(model func(*builder.Graph), opts ...Option) *Program {
				t.Helper()
				p, err := Compile(model, append(opts, Backend(backend))...)
				succeed(t, err)
				if p.Backend() != backend {
					t.Fatalf("the program runs on %s", p.Backend())
				}
				return p
			})
		})
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkpoint(t *testing.T, p *Program) []byte {
	t.Helper()
	var b bytes.Buffer
	succeed(t, p.SaveTo(&b))
	return b.Bytes()
}

const features, classes = 70, 5

// noisy is a classifier that draws random numbers, and is large enough for threads.
func noisy(g *builder.Graph) {
	fc1, fc2 := nn.NewLinear(g.Scope("fc1"), features, 150), nn.NewLinear(g.Scope("fc2"), 150, classes)
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(1e-2))
	g.TrainFunc("Step", func(f *builder.Func) {
		x, y := f.Input("x", ir.F32, 100, features).Vary(0, "batch"), f.Input("y", ir.I64, 100).Vary(0, "batch")
		h := fc1.Apply(x).ReLU()
		l := loss.CrossEntropy(fc2.Apply(h.Mul(h.RandLike())), y)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

func examples(n int) (x []float32, y []int64) {
	r := rand.New(rand.NewPCG(1, 2))
	for range n * features {
		x = append(x, r.Float32()-0.5)
	}
	for range n {
		y = append(y, r.Int64N(classes))
	}
	return x, y
}

func train(t *testing.T, p *Program, batches ...int) (losses []float32) {
	t.Helper()
	for _, n := range batches {
		var l float32
		x, y := examples(n)
		succeed(t, p.Func("Step").Call(x, y, &l))
		losses = append(losses, l)
	}
	return losses
}

func TestSameBitsOnAnyThreadsAndAfterResuming(t *testing.T) {
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...Option) *Program) {
		one, two, resumed := compile(noisy, Seed(1), Threads(1)), compile(noisy, Seed(1), Threads(2)), compile(noisy, Seed(9))
		losses := train(t, one, 100, 37, 100, 100, 100)
		train(t, two, 100, 37)
		succeed(t, resumed.LoadFrom(bytes.NewReader(checkpoint(t, two))))
		train(t, resumed, 100, 100, 100)
		if !bytes.Equal(checkpoint(t, one), checkpoint(t, resumed)) || losses[4] >= losses[0] {
			t.Errorf("the runs differ, or the losses %v do not fall", losses)
		}
	})
}

func TestGeneratedCodeAllocatesNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...Option) *Program) {
		p := compile(noisy)
		if p.Backend() == "interpreter" {
			t.Skip("the interpreter allocates each value")
		}
		x, y := examples(100)
		if n := testing.AllocsPerRun(10, func() {
			var l float32
			succeed(t, errors.Join(p.Func("Step").Call(x, y, &l), p.Func("Step").Call(x[:features], y[:1], &l)))
		}); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestBadBatchesChangeNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...Option) *Program) {
		p := compile(noisy)
		train(t, p, 100)
		before := checkpoint(t, p)
		for want, spoil := range map[string]func([]float32, []int64){
			"found 5 at [7]":                 func(_ []float32, y []int64) { y[7] = classes },
			"found 4294967297 at [0]":        func(_ []float32, y []int64) { y[0] = 1<<32 + 1 },
			"the input x holds NaN at [1 2]": func(x []float32, _ []int64) { x[features+2] = float32(math.NaN()) },
		} {
			x, y := examples(100)
			spoil(x, y)
			err, _ := errors.AsType[*Error](p.Func("Step").Call(x, y, nil))
			if err == nil || !strings.Contains(err.Message, want) || !strings.HasPrefix(err.Pos, "gradc_test.go:") {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		x, y := examples(100)
		if err := p.Func("Step").CallContext(ctx, x, y, nil); err != context.Canceled || !bytes.Equal(before, checkpoint(t, p)) {
			t.Errorf("a failed call changed the program, or a cancelled one returned %v", err)
		}
	})
}

func TestFailuresNameTheirLine(t *testing.T) {
	var check, log, pow diag.Pos
	model := func(g *builder.Graph) {
		w := g.Param("w", builder.Fill(1), 2)
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
		g.TrainFunc("Step", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 2)
			func() { check = diag.Here(); f.Check(x.Lt(100), "x is too large") }()
			var a, b builder.Tensor
			a, log = w.Add(x).Log().Allow(diag.SingularPoint), diag.Here()
			b, pow = w.Mul(x).Abs().Pow(0.25).Allow(diag.SingularPoint), diag.Here()
			opt.Step(a.Add(b).Sum().Backward())
		})
	}
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...Option) *Program) {
		step := compile(model).Func("Step")
		for _, c := range []struct {
			x    float32
			code diag.Code
			pos  diag.Pos
			want string
		}{
			{200, diag.CheckFailed, check, "x is too large: at [1]"},
			{-2, diag.NonFinite, log, "made NaN in the forward pass"},
			{0, diag.NonFinite, pow, "in the backward pass"},
		} {
			err, _ := errors.AsType[*Error](step.Call([]float32{1, c.x}))
			t.Log(err)
			if err == nil || err.Code != string(c.code) || err.Pos != c.pos.String() || !strings.Contains(err.Message, c.want) {
				t.Errorf("got %v, want %v: %s [%s]", err, c.pos, c.want, c.code)
			}
		}
	})
}

func TestSizesAreCompiledOnceFromAnyGoroutine(t *testing.T) {
	onEachBackend(t, func(t *testing.T, compile func(func(*builder.Graph), ...Option) *Program) {
		runs := 0
		p := compile(func(g *builder.Graph) {
			g.Func("Pairs", func(f *builder.Func) {
				runs++
				f.Output("sums", f.Input("x", ir.F32, 2).Vary(0, "n").Reshape(-1, 2).Sum(1))
			})
		})
		runs = 0
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for n := 1; n <= 5; n++ {
					var sums []float32
					err := p.Func("Pairs").Call(slices.Repeat([]float32{1, 2}, n), &sums)
					if err != nil || !slices.Equal(sums, slices.Repeat([]float32{3}, n)) {
						t.Errorf("%d pairs gave %v, %v", n, sums, err)
					}
				}
			})
		}
		if wg.Wait(); runs != 4 {
			t.Errorf("the body ran %d times for 4 new sizes", runs)
		}
		err := p.Func("Pairs").Call(make([]float32, 3), nil)
		if d, ok := errors.AsType[diag.Diagnostic](err); !ok || d.Code != diag.Shape || !strings.Contains(err.Error(), "n=3") {
			t.Errorf("a size that does not fit gave %v", err)
		}
	})
}

func TestFindings(t *testing.T) {
	codes := func(list diag.List) (codes []diag.Code) {
		for _, d := range list {
			codes = append(codes, d.Code)
		}
		return codes
	}
	_, err := Compile(func(g *builder.Graph) {
		w := g.Param("w", builder.Fill(1), 3)
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
		g.Func("Shape", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 2).Add(w)) })
		g.TrainFunc("Twice", func(f *builder.Func) {
			l := w.Mul(f.Input("x", ir.F32, 3)).Tanh().Sum()
			f.Output("gradient", l.Backward().Of(w))
			opt.Step(l.Backward())
		})
	})
	if list, _ := err.(diag.List); !slices.Equal(codes(list), []diag.Code{diag.Shape, diag.BackwardTwice}) {
		t.Errorf("two mistakes gave %v", err)
	}

	p, err := Compile(func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 4).Vary(0, "n").Reshape(2, 2)) })
	})
	if succeed(t, err); !slices.Equal(codes(p.Warnings()), []diag.Code{diag.FixedSize}) {
		t.Errorf("got the warnings %v", p.Warnings())
	}

	t.Setenv("GRADC_BACKEND", "abacus")
	if _, err := Compile(noisy); !strings.Contains(fmt.Sprint(err), `no back end named "abacus"`) {
		t.Errorf("an unknown back end gave %v", err)
	}
}
