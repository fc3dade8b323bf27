package mpi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/mpi"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// This file holds what the ranks of the tests' jobs do. They panic at what is wrong.

const features, hidden, classes = 8, 280, 3 // wide enough for two buckets

type config struct {
	batch      int
	activation nn.Func
	alone      bool // without averaging: the reference
}

func (c config) model(g *builder.Graph) {
	net := nn.Sequential{
		nn.NewLinear(g.Scope("fc1"), features, hidden), c.activation,
		nn.NewLinear(g.Scope("fc2"), hidden, hidden), c.activation,
		nn.NewLinear(g.Scope("fc3"), hidden, classes),
	}
	opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.05), optim.Momentum(0.9))
	g.TrainFunc("Step", func(f *builder.Func) {
		x := f.Input("x", ir.F32, c.batch, features).Vary(0, "batch")
		l := loss.CrossEntropy(net.Apply(x), f.Input("y", ir.I64, c.batch).Vary(0, "batch"))
		grads := l.Backward()
		if !c.alone {
			grads, l = grads.MeanOverRanks(g.Params(), x.Dim(0)), l.MeanOverRanks(x.Dim(0))
		}
		opt.Step(grads)
		f.Output("loss", l)
	})
}

var plain = config{batch: 4, activation: builder.Tensor.Tanh}

// batchSizes has shards that are even, uneven and empty.
var batchSizes = []int{12, 12, 7, 12, 1, 12, 2, 12, 12, 7}

func batch(step int) (x []float32, y []int64) {
	r := rand.New(rand.NewPCG(uint64(step), 0))
	for range batchSizes[step] {
		for range features {
			x = append(x, float32(r.NormFloat64()))
		}
		y = append(y, r.Int64N(classes))
	}
	return x, y
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func compile(model func(*builder.Graph), opts ...gradc.Option) *gradc.Program {
	prog, err := gradc.Compile(model, append(opts, gradc.Threads(1))...)
	check(err)
	if warnings := prog.Warnings(); len(warnings) > 0 {
		panic(warnings)
	}
	return prog
}

func expect(err error, want string) {
	if err == nil || !strings.Contains(err.Error(), want) {
		panic(fmt.Sprintf("got %v, want an error with %q", err, want))
	}
}

func expectClose(what string, got, want []float32) {
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-5 }) {
		panic(fmt.Sprintf("%s begins %v, want %v", what, got[:min(4, len(got))], want[:min(4, len(want))]))
	}
}

func get(prog *gradc.Program, name string) (values []float32) {
	check(prog.Get(name, &values))
	return values
}

func state(prog *gradc.Program) []byte {
	var b bytes.Buffer
	check(prog.SaveTo(&b))
	return b.Bytes()
}

// A rank is one process of a test's job.
type rank struct {
	*mpi.Job
	checkpoint string
}

func (r rank) isLast() bool { return r.Rank() == r.Size()-1 }

// join compiles with a seed and a declared size that differ from rank to rank.
func (r rank) join(c config, opts ...gradc.Option) *gradc.Program {
	c.batch += r.Rank()
	prog := compile(c.model, append(opts, gradc.Seed(int64(r.Rank())))...)
	check(r.Join(prog.Module))
	return prog
}

func (r rank) shard(step int) ([]float32, []int64) {
	x, y := batch(step)
	lo, hi := r.Shard(len(y))
	return x[lo*features : hi*features], y[lo:hi]
}

func (r rank) train(prog *gradc.Program, first, end int) (losses []float32) {
	for step := first; step < end; step++ {
		x, y := r.shard(step)
		losses = append(losses, 0)
		check(prog.Func("Step").Call(x, y, &losses[step-first]))
	}
	return losses
}

// finish trains from a step to the last, and compares with one process on the whole batches.
func (r rank) finish(prog *gradc.Program, first int) {
	got, want := r.train(prog, first, len(batchSizes)), make([]float32, len(batchSizes))
	reference := compile(config{12, plain.activation, true}.model)
	for step := range want {
		x, y := batch(step)
		check(reference.Func("Step").Call(x, y, &want[step]))
	}
	expectClose("the loss", got, want[first:])
	for _, v := range prog.Variables() {
		expectClose(v.Name, get(prog, v.Name), get(reference, v.Name))
	}
	r.expectSameBits(prog)
}

func (r rank) expectSameBits(prog *gradc.Program) {
	own := state(prog)
	check(r.Save(prog.Module, r.checkpoint+".bits"))
	first, err := os.ReadFile(r.checkpoint + ".bits")
	if check(err); !bytes.Equal(own, first) {
		panic("the variables are not rank 0's")
	}
}

// failures spoils the last rank's call in many ways. None may change anything on any rank.
func (r rank) failures(prog *gradc.Program) {
	before, step := state(prog), prog.Func("Step")
	x, y := r.shard(0)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	spoil := func(want string, call func() error) error {
		if !r.isLast() {
			call = func() error { return step.Call(x, y, nil) }
		}
		err := call()
		if expect(err, want); !bytes.Equal(state(prog), before) {
			panic("a failed call changed something: " + want)
		}
		return err
	}
	last := fmt.Sprintf("rank %d: ", r.Size()-1)
	err := spoil(last, func() error { return step.Call(slices.Repeat([]float32{float32(math.NaN())}, len(x)), y, nil) })
	if e, ok := errors.AsType[*gradc.Error](err); !ok || e.Code != "non-finite" {
		panic(err)
	}
	if err := spoil(last, func() error { return step.CallContext(ended, x, y, nil) }); !errors.Is(err, context.Canceled) {
		panic(err)
	}
	spoil("must be a class", func() error { return step.Call(x, slices.Repeat([]int64{classes}, len(y)), nil) })
	spoil(last+"Step: got 1 arguments", func() error { return step.Call(x) })
	spoil(last+"Step: input y", func() error { return step.Call(x, x, nil) })
	spoil(last+"Step: output loss", func() error { return step.Call(x, y, y) })
	spoil("at a different call", func() error { return r.Save(prog.Module, r.checkpoint) })
	expect(step.Call(x[:0], y[:0], nil), "no rank has any examples")
	if err := r.Load(prog.Module, r.checkpoint+".missing"); !errors.Is(err, fs.ErrNotExist) {
		panic(err)
	}
}

func (r rank) differentPrograms() {
	for want, other := range []config{{4, builder.Tensor.ReLU, false}, {4, plain.activation, true}} {
		if !r.isLast() {
			other = plain
		}
		prog := compile(other.model)
		expect(r.Join(prog.Module), "different programs: this one has "+[]string{"Step's ops", "nothing more"}[want])
	}
	expect(compile(plain.model).Func("Step").Call(nil, nil, nil), "has not joined the job")
}

// statistics checks batch norm, dropout and a carried state. Rank i has 2i rows that are all i.
func (r rank) statistics() {
	prog := compile(func(g *builder.Graph) {
		norm, own := nn.NewBatchNorm(g.Scope("bn"), 1, nn.Momentum(1)), g.State("own", builder.Fill(0), 1)
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
		g.TrainFunc("Step", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 2, 1, 1).Vary(0, "batch")
			own.Carry(x.Sum().Reshape(1))
			opt.Step(norm.Apply(x).Flatten(1).Sub(1).Square().Mean().Backward().MeanOverRanks(g.Params(), x.Dim(0)))
		})
		g.Func("Draw", func(f *builder.Func) {
			draw := g.Const(0.0, 64).RandLike().Lt(0.5).To(ir.F32)
			f.Output("agreement", draw.MeanOverRanks(1).Eq(draw).To(ir.F32).Mean())
		})
	})
	check(r.Join(prog.Module))
	var agreement, sum, rows float32
	check(prog.Func("Step").Call(slices.Repeat([]float32{float32(r.Rank())}, 2*r.Rank())))
	check(prog.Func("Draw").Call(&agreement))
	for i := range r.Size() {
		sum, rows = sum+float32(2*i*i), rows+float32(2*i)
	}
	expectClose("the running mean", get(prog, "bn.running_mean"), []float32{sum / rows})
	expectClose("the carried state", get(prog, "own"), []float32{float32(2 * r.Rank() * r.Rank())})
	if agreement > 0.8 {
		panic(fmt.Sprint("the ranks' masks agree in a share of ", agreement))
	}
}

var scenarios = map[string]func(r rank){
	"train": func(r rank) {
		prog := r.join(plain)
		r.failures(prog)
		r.finish(prog, 0)
		x, y := r.shard(0)
		if step := prog.Func("Step"); prog.Backend() != "interpreter" {
			if n := testing.AllocsPerRun(5, func() { check(step.Call(x, y, nil)) }); n > 0 {
				panic(fmt.Sprint("a step allocates ", n, " times"))
			}
		}
		r.finish(r.join(plain, gradc.Backend("interpreter")), 0)
		r.differentPrograms()
		r.statistics()
		func() {
			defer func() { expect(recover().(error), "nil pointer") }() // the signal is still Go's
			var missing *rank
			fmt.Println(missing.checkpoint)
		}()
		if !r.isLast() {
			expect(prog.Func("Step").Call(x, y, nil), fmt.Sprintf("rank %d has left the job", r.Size()-1))
		}
	},
	"die": func(r rank) {
		prog := r.join(plain)
		r.train(prog, 0, 5)
		check(r.Save(prog.Module, r.checkpoint))
		if r.train(prog, 5, 6); r.isLast() {
			self, _ := os.FindProcess(os.Getpid())
			check(self.Kill())
		}
		r.train(prog, 6, len(batchSizes))
	},
	"resume": func(r rank) {
		prog := r.join(plain)
		check(r.Load(prog.Module, r.checkpoint))
		r.finish(prog, 5)
	},
}
