package main

import (
	"cmp"
	"strconv"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/schedule"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const vocabulary = 256 // a token is a byte

// A Config is the size of the network and of its training.
type Config struct {
	Layers, Width, Heads int
	Window               int // the most bytes that a prediction looks back on
	Batch, Steps         int
	Precision            ir.DType // BF16 for mixed precision
}

var standard = Config{Layers: 2, Width: 96, Heads: 3, Window: 128, Batch: 8, Steps: 2400}

// Model is the model that the command trains.
func Model(g *builder.Graph) { standard.Model(g) }

// Model declares one transformer, and four functions that share its weights.
func (c Config) Model(g *builder.Graph) {
	g.Autocast(cmp.Or(c.Precision, ir.F32))
	net := c.newTransformer(g)
	opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(5e-3), optim.Betas(0.9, 0.98),
		optim.WeightDecay(0.1), optim.Scheduled(schedule.WarmCosine(c.Steps)))

	// whole reads all of a text at once. Each byte attends to those up to itself.
	whole := func(text builder.Tensor) builder.Tensor {
		return net.logits(text, g.Arange(ir.I64, text.Dim(1)), func(_ int, q, k, v builder.Tensor) builder.Tensor {
			return nn.Attention(q, k, v, nn.Causal())
		})
	}
	// surprise is the mean loss, in nats, of each byte but the first.
	surprise := func(text builder.Tensor) builder.Tensor {
		return loss.CrossEntropy(whole(text.Slice(1, 0, -1)), text.Slice(1, 1, builder.End).To(ir.I64), loss.ClassAxis(-1))
	}

	g.TrainFunc("Step", func(f *builder.Func) {
		l := surprise(f.Input("text", ir.U8, c.Batch, c.Window+1))
		clipped, _ := optim.ClipGradNorm(l.Backward(), g.Params(), 1)
		opt.Step(clipped)
		f.Output("loss", l)
	})
	g.Func("Score", func(f *builder.Func) {
		f.Output("loss", surprise(f.Input("text", ir.U8, 1, c.Window+1).Vary(1, "time", builder.Max(c.Window+1))))
	})
	g.Func("Logits", func(f *builder.Func) {
		f.Output("logits", whole(f.Input("text", ir.U8, 1, c.Window).Vary(1, "time", builder.Max(c.Window))))
	})

	// Next reads one byte. The keys and values of earlier ones are in the states of
	// the scope "cache": a ring, in which the newest takes the place of the oldest.
	var keys, values []*builder.Variable
	for i := range c.Layers {
		layer := g.Scope("cache").Scope(strconv.Itoa(i))
		keys = append(keys, layer.State("keys", builder.Fill(0), 1, c.Heads, c.Window, c.Width/c.Heads))
		values = append(values, layer.State("values", builder.Fill(0), 1, c.Heads, c.Window, c.Width/c.Heads))
	}
	length := g.Scope("cache").WithType(ir.I64).State("length", builder.Fill(0), 1)
	g.Func("Next", func(f *builder.Func) {
		slot, filled := length.Remainder(c.Window), g.Arange(ir.I64, c.Window).Le(length)
		logits := net.logits(f.Input("byte", ir.U8, 1, 1), length.Tensor, func(i int, q, k, v builder.Tensor) builder.Tensor {
			keys[i].Assign(keys[i].IndexCopy(2, slot, k))
			values[i].Assign(values[i].IndexCopy(2, slot, v))
			return nn.Attention(q, keys[i], values[i], nn.Mask(filled))
		})
		length.Assign(length.Add(1))
		f.Output("logits", logits)
	})
}

// A transformer has its norms first and rotary positions. Its blocks are spelled
// out, since its cache is a ring, which nn.KVCache is not.
type transformer struct {
	heads  int
	embed  *nn.Embedding
	blocks []block
	head   nn.Layer
}

type block struct{ qkv, project, feedForward nn.Layer }

func (c Config) newTransformer(g *builder.Graph) *transformer {
	norm := func(g *builder.Graph) nn.Layer { return nn.NewRMSNorm(g, c.Width) }
	linear := func(g *builder.Graph, in, out int) nn.Layer { return nn.NewLinear(g, in, out, nn.NoBias()) }
	squaredReLU := nn.Func(func(x builder.Tensor) builder.Tensor { return x.ReLU().Square() })

	t := &transformer{heads: c.Heads}
	t.embed = nn.NewEmbedding(g.Scope("embed"), vocabulary, c.Width, nn.WeightInit(builder.Normal(0.3)))
	for i := range c.Layers {
		g := g.Scope("blocks").Scope(strconv.Itoa(i))
		t.blocks = append(t.blocks, block{
			qkv:     nn.Sequential{norm(g.Scope("norm1")), linear(g.Scope("qkv"), c.Width, 3*c.Width)},
			project: linear(g.Scope("project"), c.Width, c.Width),
			feedForward: nn.Sequential{
				norm(g.Scope("norm2")),
				linear(g.Scope("up"), c.Width, 4*c.Width), squaredReLU,
				linear(g.Scope("down"), 4*c.Width, c.Width),
			},
		})
	}
	t.head = nn.Sequential{norm(g.Scope("norm")), linear(g.Scope("head"), c.Width, vocabulary)}
	return t
}

// An attention mixes one layer's queries, keys and values, each [batch, heads, time, width].
type attention func(layer int, q, k, v builder.Tensor) builder.Tensor

// logits predicts the byte after each of text [batch, time], which lie at positions [time].
func (t *transformer) logits(text, positions builder.Tensor, attend attention) builder.Tensor {
	x := t.embed.Apply(text.To(ir.I64))
	for i, b := range t.blocks {
		qkv := b.qkv.Apply(x).Unflatten(-1, 3, t.heads, -1)
		part := func(j int) builder.Tensor { return qkv.Index(2, j).Transpose(1, 2) }
		mixed := attend(i, nn.Rotary(part(0), positions), nn.Rotary(part(1), positions), part(2))
		x = x.Add(b.project.Apply(mixed.Transpose(1, 2).Flatten(2)))
		x = x.Add(b.feedForward.Apply(x))
	}
	return t.head.Apply(x)
}
