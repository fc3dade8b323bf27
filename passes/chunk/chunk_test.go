package chunk_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
)

type tensor = builder.Tensor

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	width      = 3
	vocabulary = 29
	ignored    = -100
)

// A head has what a loss is made of: h [batch, time, width], labels [batch, time], and a layer.
type head struct {
	f               *builder.Func
	h, w, bias      tensor
	labels, present tensor // present has no ignored labels
}

func (c head) logits() tensor { return c.h.Linear(c.w).Add(c.bias) }

func flat(logits, labels tensor, opts ...loss.Option) tensor {
	return loss.CrossEntropy(logits.Reshape(-1, logits.Dim(-1)), labels.Reshape(-1), opts...)
}

func early(x tensor) tensor { return x.Narrow(1, 0, x.Dim(1)-1) }
func late(x tensor) tensor  { return x.Narrow(1, 1, x.Dim(1)-1) }

// The losses, each with the loops that it takes, and the matmuls that those repeat.
var losses = map[string]struct {
	loops, repeated int
	of              func(head) tensor
}{
	"last axis":  {1, 0, func(c head) tensor { return loss.CrossEntropy(c.logits(), c.labels, loss.ClassAxis(-1)) }},
	"flattened":  {1, 0, func(c head) tensor { return flat(c.logits(), c.labels) }},
	"shifted":    {1, 0, func(c head) tensor { return flat(early(c.logits()), late(c.labels)) }},
	"transposed": {1, 0, func(c head) tensor { return loss.CrossEntropy(late(c.logits()).Transpose(1, 2), early(c.labels)) }},
	"time first": {1, 0, func(c head) tensor { return flat(early(c.logits()).Transpose(0, 1), late(c.labels).Transpose(0, 1)) }},
	"weight first": {1, 0, func(c head) tensor {
		return loss.CrossEntropy(c.w.MatMul(c.h.Reshape(-1, width).T()).T(), c.labels.Reshape(-1))
	}},
	"tied": {1, 0, func(c head) tensor {
		c.h = c.h.Add(c.w.IndexSelect(0, c.present))
		return flat(early(c.logits()), late(c.labels))
	}},
	"capped": {1, 0, func(c head) tensor { return flat(early(c.logits().Div(2).Tanh().Mul(2)), late(c.labels)) }},
	"padded vocabulary": {1, 0, func(c head) tensor {
		return flat(early(c.logits()).Narrow(2, 0, vocabulary-2), late(c.labels).Clamp(ignored, vocabulary-3))
	}},
	"smoothed and weighted": {2, 0, func(c head) tensor {
		return flat(c.logits(), c.labels, loss.LabelSmoothing(0.1), loss.Weight(c.bias.Detach().Exp()))
	}},
	"weighted by row": {1, 0, func(c head) tensor {
		return flat(c.logits(), c.labels, loss.Reduce(loss.None)).Mul(c.h.Sum(2).Reshape(-1)).Sum()
	}},
	"gathered": {1, 0, func(c head) tensor {
		return early(c.logits().LogSoftmax(-1)).Gather(2, late(c.present).Unsqueeze(-1)).Mean()
	}},
	"with accuracy and z-loss": {1, 0, func(c head) tensor {
		z := c.logits()
		c.f.Output("best", z.ArgMax(-1))
		return flat(early(z), late(c.labels)).Add(z.LogSumExp(-1).Square().Mean())
	}},
	"soft targets": {1, 0, func(c head) tensor {
		y := c.f.Input("y", ir.F64, c.h.Dim(0), c.h.Dim(1), vocabulary)
		return loss.CrossEntropy(early(c.logits()), late(y).Softmax(-1), loss.ClassAxis(-1))
	}},
	"distilled": {1, 0, func(c head) tensor {
		teacher := c.h.Sin().Linear(c.w.Cos()).Detach()
		return loss.KLDiv(early(c.logits()).LogSoftmax(-1), early(teacher).Softmax(-1))
	}},
	"last tokens": {1, 0, func(c head) tensor { return flat(c.logits().Narrow(1, c.h.Dim(1)-2, 2), c.present.Narrow(1, 0, 2)) }},
	"two heads": {2, 0, func(c head) tensor {
		return flat(early(c.logits()), late(c.labels)).Add(flat(c.h.Sin().Linear(c.w), c.present))
	}},
	"squared": {2, 1, func(c head) tensor { return flat(early(c.logits()), late(c.labels)).Square() }},
	"by sequence": {2, 1, func(c head) tensor {
		each := loss.CrossEntropy(c.logits(), c.labels, loss.ClassAxis(-1), loss.Reduce(loss.None))
		return each.Sum(1).Sigmoid().Mean()
	}},
	"checkpointed": {2, 0, func(c head) tensor {
		return builder.Checkpoint(func(h tensor) tensor { return flat(h.Linear(c.w), c.labels) }, c.h)
	}},
	"logits as an output": {0, 0, func(c head) tensor {
		z := c.logits()
		c.f.Output("logits", z)
		return flat(z, c.labels)
	}},
	"hidden layer": {0, 0, func(c head) tensor { return c.logits().Softmax(-1).MatMul(c.w).Square().Mean() }},
}

// after returns a loss and its gradients, after a pass for a target whose chunks have so many rows.
func after(t *testing.T, pass string, batch, time, rows int, lossOf func(head) tensor) *ir.Region {
	built, findings := builder.Build(func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			c := head{f: f, h: f.Input("h", ir.F64, batch, time, width), w: f.Input("w", ir.F64, vocabulary, width), bias: f.Input("bias", ir.F64, vocabulary)}
			c.labels = f.Input("labels", ir.I64, batch, time)
			c.present = c.labels.ReLU()
			l := lossOf(c)
			f.Output("loss", l)
			grads := l.Backward()
			for i, x := range []tensor{c.h, c.w, c.bias} {
				f.Output(fmt.Sprint("grad", i), grads.OrZero(x))
			}
		})
	})
	must(t, findings.Err())
	small := target.CPU()
	small.ChunkBytes, small.MinChunkRows = 1, rows
	// Cropping would leave the last tokens of these short sequences too few rows to chunk.
	m, err := passes.After(pass, passes.Checked{Module: built.Module}, small, passes.Verify(), passes.Without("crop"))
	must(t, err)
	return m.Funcs[0].Body
}

func randomArguments(r *ir.Region) (args []*ir.Array) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, p := range r.Params {
		a := ir.NewArray(p.Type)
		for i := range a.Elements() {
			switch {
			case p.DType == ir.F64:
				ir.Elems[float64](a)[i] = rng.NormFloat64()
			case i%4 == 2:
				ir.Elems[int64](a)[i] = ignored
			default:
				ir.Elems[int64](a)[i] = rng.Int64N(vocabulary)
			}
		}
		args = append(args, a)
	}
	return args
}

func TestChunksGiveTheWholeResult(t *testing.T) {
	for name, c := range losses {
		for _, size := range [][3]int{{3, 4, 4}, {2, 7, 4}, {1, 11, 3}, {5, 2, 3}} {
			batch, time, rows := size[0], size[1], size[2]
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				whole, chunked := after(t, "simplify", batch, time, rows, c.of), after(t, "chunk", batch, time, rows, c.of)
				if loops := irtest.Count(chunked, ir.Scan); loops != c.loops {
					t.Errorf("got %d loops, want %d", loops, c.loops)
				}
				if repeated := irtest.Count(chunked, ir.Dot) - irtest.Count(whole, ir.Dot); repeated != c.repeated {
					t.Errorf("%d matmuls are repeated, want %d", repeated, c.repeated)
				}
				compare(t, whole, chunked)
			})
		}
	}
}

func compare(t *testing.T, whole, chunked *ir.Region) {
	args := randomArguments(whole)
	want, err := interp.Run(t.Context(), whole, args, nil)
	must(t, err)
	got, err := interp.Run(t.Context(), chunked, args, nil)
	must(t, err)
	for i, w := range want {
		var values []float64
		for k := range w.Elements() {
			values = append(values, w.At(k))
		}
		irtest.Near(t, got[i], values...)
	}
}

// randomLoss rearranges the rows of the logits, and of their labels, a few times.
func randomLoss(seed uint64) func(head) tensor {
	return func(c head) tensor {
		rng := rand.New(rand.NewPCG(seed, 0))
		z, y := c.logits(), c.present
		for range 1 + rng.IntN(5) {
			axis, other := rng.IntN(y.Rank()), rng.IntN(y.Rank())
			start := rng.IntN(y.Dim(axis))
			size := y.Dim(axis) - start - rng.IntN(y.Dim(axis)-start)/2
			switch rng.IntN(9) {
			case 0:
				z, y = z.Transpose(axis, other), y.Transpose(axis, other)
			case 1:
				z, y = z.Narrow(axis, start, size), y.Narrow(axis, start, size)
			case 2:
				z, y = z.Flip(axis), y.Flip(axis)
			case 3:
				z, y = z.Unsqueeze(axis), y.Unsqueeze(axis)
			case 4:
				shape := y.Shape()
				slices.Reverse(shape)
				z, y = z.Reshape(append(shape, vocabulary)...), y.Reshape(shape...)
			case 5:
				z, y = z.Reshape(-1, vocabulary), y.Reshape(-1)
			case 6:
				z = z.MoveAxis(-1, axis).Sin().MoveAxis(axis, -1)
			case 7:
				z = z.Add(z.Flip(axis))
			case 8:
				z = z.Mul(z.Mean(other).Unsqueeze(other))
			}
		}
		return loss.CrossEntropy(z, y, loss.ClassAxis(-1))
	}
}

func TestRandomViews(t *testing.T) {
	const seeds = 100
	inLoops := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			chunked := after(t, "chunk", 4, 6, 5, randomLoss(seed))
			compare(t, after(t, "simplify", 4, 6, 5, randomLoss(seed)), chunked)
			inLoops += min(irtest.Count(chunked, ir.Scan), 1)
		})
	}
	if inLoops < seeds/3 {
		t.Errorf("only %d of %d losses were chunked", inLoops, seeds)
	}
}

// languageModel trains a tied embedding, or only a layer under a frozen one.
func languageModel(batch, time, words, width int, frozen bool) func(*builder.Graph) {
	return func(g *builder.Graph) {
		embed := nn.NewEmbedding(g.Scope("embed"), words, width)
		layer := nn.NewLinear(g.Scope("layer"), width, width)
		if frozen {
			embed.Weight.Freeze()
		}
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.5))
		g.TrainFunc("Step", func(f *builder.Func) {
			ids := f.Input("ids", ir.I64, batch, time)
			l := flat(early(layer.Apply(embed.Apply(ids)).Linear(embed.Weight)), late(ids))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}
}

func TestTheArenaDoesNotGrowWithTheLogits(t *testing.T) {
	const words, width, mib = 49152, 576, 1 << 20
	for _, frozen := range []bool{false, true} {
		for _, time := range []int{129, 1024, 10007} {
			p := irtest.Planned(t, languageModel(4, time, words, width, frozen)).Plans[0]
			chunk, activation, gradient := 256*words*4, 4*time*width*4, words*width*4
			limit := 2*chunk + 4*activation + mib
			if !frozen {
				limit += gradient
			}
			if p.Arena > limit || p.Cache > 16*mib {
				t.Errorf("frozen %v, %d tokens: the arena has %d MiB and the cache %d, want at most %d and 16",
					frozen, 4*time, p.Arena/mib, p.Cache/mib, limit/mib)
			}
		}
	}
}

func TestMachineCodeFollowsTheInterpreter(t *testing.T) {
	const batch, time, words = 3, 173, 8200 // just over 16 MiB of logits
	model := languageModel(batch, time, words, 2, false)
	if !slices.ContainsFunc(irtest.Planned(t, model).Plans[0].Func.Body.Nodes, func(n *ir.Node) bool { return n.Op == ir.Scan }) {
		t.Fatal("the logits are whole")
	}
	ids := make([]int64, batch*time)
	for i := range ids {
		ids[i] = int64(i * i % words)
	}
	var weights [2][]float32
	for i, backend := range []string{"", "interpreter"} {
		p, err := gradc.Compile(model, gradc.Backend(backend))
		must(t, err)
		must(t, p.Func("Step").Call(ids, nil))
		must(t, p.Get("embed.weight", &weights[i]))
	}
	if !slices.EqualFunc(weights[0], weights[1], func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 }) {
		t.Error("the embeddings differ after a step")
	}
}

func TestANaNInAChunkIsFound(t *testing.T) {
	const words = 8200
	p, err := gradc.Compile(languageModel(3, 173, words, 2, false))
	must(t, err)
	weights := make([]float32, 2*words)
	weights[2*words-1] = float32(math.NaN()) // which only the logits read
	must(t, p.Set(map[string]any{"embed.weight": weights}))
	if err := p.Func("Step").Call(make([]int64, 3*173), nil); err == nil || !strings.Contains(err.Error(), "embed.weight") {
		t.Errorf("got the error %v, want one that names the weight", err)
	}
}
