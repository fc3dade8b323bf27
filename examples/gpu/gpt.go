package main

import (
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/schedule"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	vocabulary = 256 // a token is a byte
	layers     = 2
	width      = 128
	heads      = 4
	window     = 64 // the bytes that a prediction looks back on
	windows    = 16 // in a batch
)

// gpt returns a model with the functions Step and Next.
func gpt(steps int) func(*builder.Graph) {
	return func(g *builder.Graph) {
		embed := nn.NewEmbedding(g.Scope("embed"), vocabulary, width, nn.WeightInit(builder.Normal(0.3)))
		positions := g.Param("positions", builder.Normal(0.1), window, width)
		var net nn.Sequential
		for i := range layers {
			net = append(net, nn.NewTransformerEncoderLayer(g.Scope("blocks").Scope(strconv.Itoa(i)), width, heads, 4*width,
				nn.Causal(), nn.BatchFirst(), nn.NormFirst(), nn.DropRate(0)))
		}
		net = append(net, nn.NewLayerNorm(g.Scope("norm"), width), nn.NewLinear(g.Scope("head"), width, vocabulary))
		logits := func(text builder.Tensor) builder.Tensor {
			return net.Apply(embed.Apply(text.To(ir.I64)).Add(positions))
		}
		opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(3e-3), optim.Scheduled(schedule.WarmCosine(steps)))

		g.TrainFunc("Step", func(f *builder.Func) {
			text := f.Input("text", ir.U8, windows, window+1)
			l := loss.CrossEntropy(logits(text.Slice(1, 0, -1)), text.Slice(1, 1, builder.End).To(ir.I64), loss.ClassAxis(-1))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
		g.Func("Next", func(f *builder.Func) {
			f.Output("byte", logits(f.Input("text", ir.U8, 1, window)).Index(1, -1).ArgMax(-1).To(ir.U8))
		})
	}
}

// windowsOf yields batches from random places in text, for ever.
func windowsOf(text []byte) iter.Seq[[]any] {
	return func(yield func([]any) bool) {
		random := rand.New(rand.NewPCG(1, 0))
		batch := make([]byte, windows*(window+1))
		for {
			for row := range slices.Chunk(batch, window+1) {
				copy(row, text[random.IntN(len(text)-window):])
			}
			if !yield([]any{batch}) {
				return
			}
		}
	}
}

// continueText returns the n likeliest bytes, one after another, that follow a window of text.
func continueText(prog *gradc.Program, start []byte, n int) ([]byte, error) {
	text := slices.Clone(start)
	for range n {
		var next byte
		if err := prog.Func("Next").Call(text[len(text)-window:], &next); err != nil {
			return nil, err
		}
		text = append(text, next)
	}
	return text[window:], nil
}
