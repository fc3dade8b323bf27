package gpu_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/internal/testing/workload"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

type tensor = builder.Tensor

// countsOf returns what one call submits.
func countsOf(t *testing.T, call func() error) vulkan.Counts {
	t.Helper()
	d := gputest.Device(t)
	a := d.Counts()
	succeed(t, call())
	b := d.Counts()
	return vulkan.Counts{
		Submissions: b.Submissions - a.Submissions, Dispatches: b.Dispatches - a.Dispatches, Barriers: b.Barriers - a.Barriers,
		BytesIn: b.BytesIn - a.BytesIn, BytesOut: b.BytesOut - a.BytesOut,
	}
}

func TestAStepIsOneSubmissionOfItsBatchAndItsLoss(t *testing.T) {
	w, _ := workload.New("mlp", workload.Defined)
	r, err := w.Compile(onGPU(t))
	succeed(t, err)
	succeed(t, r.Step())
	got := countsOf(t, r.Step)
	t.Logf("%+v", got)

	batch := 0
	inputs, _ := r.Func("Step").Signature()
	for _, in := range inputs {
		batch += ir.Type{DType: in.DType, Shape: in.Shape}.Bytes()
	}
	const header, loss, status = 64, 4, 4 // the header is the status and the key
	if got.Submissions != 1 || got.BytesIn != header+batch || got.BytesOut != loss+status || got.Barriers >= got.Dispatches-2 {
		t.Errorf("a step with a batch of %d bytes takes %+v", batch, got)
	}
	if n := testing.AllocsPerRun(3, func() { succeed(t, r.Step()) }); n > 0 {
		t.Errorf("a step allocates %v times", n)
	}
}

func TestAnOutputThatIsDroppedStaysOnTheDevice(t *testing.T) {
	f := compile(t, double, onGPU(t)).Func("F")
	dropped := countsOf(t, func() error { return f.Call([]float32{1, 2}, nil) })
	wanted := countsOf(t, func() error { return f.Call([]float32{1, 2}, make([]float32, 2)) })
	if dropped.BytesOut != 0 || wanted.BytesOut != 8 {
		t.Errorf("the calls take %+v and %+v", dropped, wanted)
	}
}

// agree checks that the GPU and the CPU print the same for a function F, whose arithmetic is exact.
func agree(t *testing.T, body func(g *builder.Graph, f *builder.Func), inputs ...any) (transcript string) {
	t.Helper()
	model := func(g *builder.Graph) { g.Func("F", func(f *builder.Func) { body(g, f) }) }
	var texts []string
	for _, backend := range []gradc.Option{onGPU(t), onCPU} {
		p, text := compile(t, model, backend), ""
		for _, x := range inputs {
			var y []float32
			text += fmt.Sprintln(p.Func("F").Call(x, &y), y)
		}
		texts = append(texts, text)
	}
	if texts[0] != texts[1] {
		t.Errorf("the GPU gives\n%.2000s\nand the CPU\n%.2000s", texts[0], texts[1])
	}
	return texts[0]
}

// The longer loop is driven by the host, and has a remainder. A check fails in each of their parts.
func TestLoopsFailInTheRightIteration(t *testing.T) {
	for _, n := range []int{9, 4203} {
		good := make([]float32, n)
		for i := range good {
			good[i] = float32(i % 7)
		}
		inputs := []any{good}
		for _, at := range []int{1, n * 2 / 3, n - 1} {
			bad := slices.Clone(good)
			bad[at], bad[n-1] = -1, -1
			inputs = append(inputs, bad)
		}
		text := agree(t, func(g *builder.Graph, f *builder.Func) {
			x := f.Input("x", ir.F32, n)
			_, sums := builder.Scan(x.Index(0, 0), x, func(sum, x tensor) (tensor, tensor) {
				f.Check(x.Ge(0), "x is negative")
				return sum.Add(x), sum
			})
			f.Output("y", sums.Flip(0))
		}, append(inputs, good)...)
		if strings.Count(text, "x is negative") != 3 {
			t.Errorf("the calls give\n%.2000s", text)
		}
	}
}

func TestTheHostDecidesBranchesAndWhiles(t *testing.T) {
	agree(t, func(g *builder.Graph, f *builder.Func) {
		collatz := func(c []tensor) []tensor {
			f.Check(c[0].Ne(40), "it reached 40")
			next := builder.Cond(c[0].Remainder(2).Eq(0), func() tensor { return c[0].Mul(0.5) }, func() tensor { return c[0].Mul(3).Add(1) })
			return []tensor{next, c[1].Add(1)}
		}
		x := f.Input("x", ir.F32)
		f.Output("steps", builder.While([]tensor{x, x.FullLike(0)}, func(c []tensor) tensor { return c[0].Gt(1) }, collatz)[1])
	}, 1, 6, 7, 21)
}

// Their addresses do not fit among the push constants.
func TestAKernelWithManyOperands(t *testing.T) {
	agree(t, func(g *builder.Graph, f *builder.Func) {
		y := f.Input("x", ir.F32, 2)
		for i := range 30 {
			y = y.Add(g.Const([]float32{float32(i), float32(i * i)}, 2))
		}
		f.Output("y", y)
	}, []float32{1, 2})
}

func TestRandomDrawsHaveTheBitsOfTheCPU(t *testing.T) {
	agree(t, func(g *builder.Graph, f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 33).RandLike()) }, make([]float32, 33), make([]float32, 33))
}

func TestAFactorizationGoesToTheHostAndBack(t *testing.T) {
	text := agree(t, func(g *builder.Graph, f *builder.Func) {
		y := linalg.Cholesky(f.Input("x", ir.F32, 3, 2, 2).Mul(4)).Add(1)
		f.Check(y.Lt(9), "it is too large")
		f.Output("y", y)
	}, slices.Repeat([]float32{1, 1, 1, 5}, 3), slices.Repeat([]float32{1, 1, 1, 17}, 3), slices.Repeat([]float32{1, 2, 2, 1}, 3))
	if !strings.Contains(text, "[3 1 3 5 3") || !strings.Contains(text, "too large: at [0 1 1]") {
		t.Errorf("the calls give\n%s", text)
	}
}

// counters has two variables that are always equal.
func counters(g *builder.Graph) {
	a, b := g.State("a", builder.Fill(0), 3000), g.State("b", builder.Fill(0), 7)
	g.Func("Add", func(f *builder.Func) {
		x := f.Input("x", ir.F32)
		a.Assign(a.Add(x))
		b.Assign(b.Add(x))
		f.Check(x.Gt(0), "x is not positive")
	})
	g.Func("Read", func(f *builder.Func) { f.Output("ends", builder.Stack(0, a.Amin(), a.Amax(), b.Amin(), b.Amax())) })
}

func TestReadersNeverSeeAMixOfSteps(t *testing.T) {
	p := compile(t, counters, onGPU(t))
	const steps = 60
	read := func(m *gradc.Module) float32 {
		var ends []float32
		if err := m.Func("Read").Call(&ends); err != nil || slices.Min(ends) != slices.Max(ends) {
			t.Errorf("a reader sees %v, with the error %v", ends, err)
			return 0
		}
		return ends[0]
	}
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			for i := range steps {
				if err := p.Func("Add").Call(i%3*2 - 1); (err != nil) != (i%3 == 0) {
					t.Errorf("step %d gives the error %v", i, err)
				}
			}
		})
		callers.Go(func() {
			for range steps {
				read(p.Module)
			}
		})
	}
	callers.Wait()
	if got, want := read(p.Module), float32(2*steps/3*(1+3)); got != want {
		t.Errorf("the count is %v, want %v", got, want)
	}

	// There are more forks than a function keeps recordings.
	var forks []*gradc.Module
	for range 20 {
		fork, err := p.Fork("a", "b")
		succeed(t, err)
		forks = append(forks, fork)
	}
	for round := range 2 {
		for i, fork := range forks {
			succeed(t, fork.Func("Add").Call(i+1))
			if got, want := read(fork), read(p.Module)+float32((round+1)*(i+1)); got != want {
				t.Errorf("fork %d counts %v, want %v", i, got, want)
			}
		}
	}
}

func regression(g *builder.Graph) {
	fc := nn.NewLinear(g.Scope("fc"), 4, 300)
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.1))
	g.TrainFunc("Step", func(f *builder.Func) {
		x := f.Input("x", ir.F32, 2, 4).Vary(0, "n")
		l := fc.Apply(x.Mul(x.RandLike())).Square().Mean()
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

func checkpoint(t *testing.T, p *gradc.Program) []byte {
	var b bytes.Buffer
	succeed(t, p.SaveTo(&b))
	return b.Bytes()
}

func TestTrainingPassesBetweenTheCPUAndTheGPU(t *testing.T) {
	stays, sides := compile(t, regression, onCPU), []*gradc.Program{compile(t, regression, onGPU(t)), compile(t, regression, onCPU)}
	for step := range 5 {
		from, to := sides[step%2], sides[1-step%2]
		x := slices.Repeat([]float32{1, -2, 3, 0.5}, 2+step/4)
		var got, want float32
		succeed(t, from.Func("Step").Call(x, &got))
		succeed(t, stays.Func("Step").Call(x, &want))
		if !(math.Abs(float64(got/want-1)) < 1e-5) {
			t.Errorf("loss %d is %v, want %v", step, got, want)
		}
		succeed(t, to.LoadFrom(bytes.NewReader(checkpoint(t, from))))
		if !bytes.Equal(checkpoint(t, to), checkpoint(t, from)) {
			t.Errorf("the checkpoint of step %d has changed on the way", step)
		}
	}
}

// A schedule, an accumulator and Categorical all compute in F64, which many GPUs lack.
func TestTrainingAndSamplingNeedNoF64(t *testing.T) {
	abilities := &gputest.Device(t).Shaders
	defer func(had bool) { abilities.Float64 = had }(abilities.Float64)
	abilities.Float64 = false

	model := func(g *builder.Graph) {
		fc := nn.NewLinear(g.Scope("fc"), 4, 30)
		sums := optim.NewAccumulator(g.Scope("sums"), g.Params())
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.5), optim.Scheduled(optim.CosineAnnealingLR(8, 0)))
		g.TrainFunc("Step", func(f *builder.Func) {
			y := fc.Apply(f.Input("x", ir.F32, 2, 4))
			l := y.Square().Mean()
			sums.Add(l.Backward(), 2)
			opt.Step(sums.Take())
			f.Output("loss", l)
			f.Output("drawn", y.Categorical(-1))
		})
	}
	var losses [2]float32
	var drawn [2][]int64
	programs := []*gradc.Program{compile(t, model, onGPU(t)), compile(t, model, onCPU)}
	for step := range 6 {
		for i, p := range programs {
			succeed(t, p.Func("Step").Call([]float32{1, -2, 3, 0.5, 0, 1, 2, -1}, &losses[i], &drawn[i]))
		}
		if !(math.Abs(float64(losses[0]/losses[1]-1)) < 1e-5) || !slices.Equal(drawn[0], drawn[1]) {
			t.Errorf("in step %d the GPU and the CPU have the losses %v, and draw %v", step, losses, drawn)
		}
	}
}

func TestADroppedProgramGivesItsMemoryBack(t *testing.T) {
	d := gputest.Device(t)
	inUse := func() int {
		buffers, _ := d.InUse()
		return buffers
	}
	before := inUse()
	p := compile(t, regression, onGPU(t))
	succeed(t, p.Func("Step").Call(make([]float32, 8), nil))
	during := inUse()
	succeed(t, p.Func("Step").Call(make([]float32, 8), nil))
	if after := inUse(); during < before+3*4*1500 || after > before {
		t.Errorf("the bytes in use go from %d to %d and %d", before, during, after)
	}
}

func TestTheProfileHasKernelsAndTheHost(t *testing.T) {
	profile := new(gradc.Profile)
	p := compile(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 32, 32)
			y := x.MatMul(x)
			y.Index(0, 0).Index(0, 0).Print("corner")
			f.Output("y", y)
		})
	}, onGPU(t), gradc.Profiling(profile))
	for range 2 {
		succeed(t, p.Func("F").Call(make([]float32, 32*32), nil))
	}
	found := 0
	for _, k := range profile.Kernels() {
		isMatmul := strings.HasPrefix(k.Kernel, "dot") && k.FLOPs >= 2*2*32*32*32
		if (isMatmul || k.Kernel == "print on the host") && k.Time > 0 && strings.Contains(k.Pos, "runtime_test.go") {
			found++
		}
	}
	if found != 2 {
		t.Errorf("the profile is\n%v", profile)
	}
}
