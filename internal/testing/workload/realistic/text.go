package realistic

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// bert fine-tunes a post-norm encoder to classify padded sequences.
func bert(g *builder.Graph) {
	const batch, time, width = 8, 128, 384
	tokens, positions := nn.NewEmbedding(g.Scope("tokens"), 30522, width), nn.NewEmbedding(g.Scope("positions"), 512, width)
	segments, norm := nn.NewEmbedding(g.Scope("segments"), 2, width), nn.NewLayerNorm(g.Scope("norm"), width)
	var layers []*nn.TransformerEncoderLayer
	for i := range 4 {
		layers = append(layers, nn.NewTransformerEncoderLayer(nth(g, "layers", i), width, 12, 4*width,
			nn.BatchFirst(), nn.Activation(builder.Tensor.GELU), nn.DropRate(0)))
	}
	pool, head := nn.NewLinear(g.Scope("pool"), width, width), nn.NewLinear(g.Scope("head"), width, 3)

	train(g, optim.NewAdamW(g.Scope("opt"), g.Params(), optim.LR(2e-5)), func(f *builder.Func) builder.Tensor {
		h := tokens.Apply(f.Input("x", ir.I64, batch, time)).Add(segments.Apply(f.Input("segment", ir.I64, batch, time)))
		h = norm.Apply(h.Add(positions.Weight.Narrow(0, 0, time)))
		padding := f.Input("padding", ir.Bool, batch, time)
		for _, layer := range layers {
			h = layer.Masked(h, nn.KeyPadding(padding))
		}
		return loss.CrossEntropy(head.Apply(pool.Apply(h.Index(1, 0)).Tanh()), f.Input("y", ir.I64, batch))
	})
}

// longctx trains a pre-norm decoder on one long sequence of bytes.
func longctx(g *builder.Graph) {
	const time, width, vocabulary = 2048, 256, 256
	tokens, positions := nn.NewEmbedding(g.Scope("tokens"), vocabulary, width), nn.NewEmbedding(g.Scope("positions"), time, width)
	var net nn.Sequential
	for i := range 2 {
		net = append(net, nn.NewTransformerEncoderLayer(nth(g, "layers", i), width, 4, 4*width,
			nn.BatchFirst(), nn.NormFirst(), nn.Causal(), nn.Activation(builder.Tensor.GELU), nn.DropRate(0)))
	}
	net = append(net, nn.NewLayerNorm(g.Scope("norm"), width), nn.NewLinear(g.Scope("head"), width, vocabulary))

	train(g, optim.NewAdamW(g.Scope("opt"), g.Params(), optim.LR(1e-3), optim.WeightDecay(0.1)), func(f *builder.Func) builder.Tensor {
		logits := net.Apply(tokens.Apply(f.Input("x", ir.I64, 1, time)).Add(positions.Weight))
		return loss.CrossEntropy(logits, f.Input("y", ir.I64, 1, time), loss.ClassAxis(-1))
	})
}

// The sizes of SmolLM-135M, whose head is tied to its embedding.
const (
	llamaVocabulary, llamaWidth, llamaHidden = 49152, 576, 1536
	llamaHeads, llamaKVHeads, llamaHead      = 9, 3, 64
)

type llama struct {
	embed      *nn.Embedding
	layers     []*llamaLayer
	norm, head nn.Layer
}

type llamaLayer struct{ norm1, q, k, v, o, norm2, gate, up, down nn.Layer }

func newLlama(g *builder.Graph, layers int) *llama {
	m := &llama{embed: nn.NewEmbedding(g.Scope("embed"), llamaVocabulary, llamaWidth)}
	for i := range layers {
		g := nth(g, "layers", i)
		norm := func(name string) nn.Layer { return nn.NewRMSNorm(g.Scope(name), llamaWidth, nn.Eps(1e-5)) }
		linear := func(name string, in, out int) nn.Layer { return nn.NewLinear(g.Scope(name), in, out, nn.NoBias()) }
		m.layers = append(m.layers, &llamaLayer{
			norm1: norm("norm1"), norm2: norm("norm2"),
			q: linear("q", llamaWidth, llamaWidth), o: linear("o", llamaWidth, llamaWidth),
			k: linear("k", llamaWidth, llamaKVHeads*llamaHead), v: linear("v", llamaWidth, llamaKVHeads*llamaHead),
			gate: linear("gate", llamaWidth, llamaHidden), up: linear("up", llamaWidth, llamaHidden),
			down: linear("down", llamaHidden, llamaWidth),
		})
	}
	m.norm = nn.NewRMSNorm(g.Scope("norm"), llamaWidth, nn.Eps(1e-5))
	m.head = nn.NewLinear(g.Scope("head"), llamaWidth, llamaVocabulary, nn.Tied(m.embed.Weight), nn.NoBias())
	return m
}

// logits reads tokens [batch, time] at positions [time]. attend takes [batch, heads, time, width].
func (m *llama) logits(tokens, positions builder.Tensor, attend func(layer int, q, k, v builder.Tensor) builder.Tensor) builder.Tensor {
	h := m.embed.Apply(tokens)
	for i, l := range m.layers {
		x := l.norm1.Apply(h)
		heads := func(project nn.Layer) builder.Tensor {
			return project.Apply(x).Unflatten(-1, -1, llamaHead).Transpose(1, 2)
		}
		mixed := attend(i, nn.Rotary(heads(l.q), positions), nn.Rotary(heads(l.k), positions), heads(l.v))
		h = h.Add(l.o.Apply(mixed.Transpose(1, 2).Flatten(2)))
		x = l.norm2.Apply(h)
		h = h.Add(l.down.Apply(l.gate.Apply(x).SiLU().Mul(l.up.Apply(x))))
	}
	return m.head.Apply(m.norm.Apply(h))
}

func lora(g *builder.Graph) {
	const time, rank, scale = 256, 8, 2
	net := newLlama(g.Scope("base"), 4)
	g.Scope("base").Freeze()
	adapt := func(g *builder.Graph, base nn.Layer, out int) nn.Layer {
		a, b := nn.NewLinear(g.Scope("0"), llamaWidth, rank, nn.NoBias()), nn.NewLinear(g.Scope("1"), rank, out, nn.NoBias())
		return nn.Func(func(x builder.Tensor) builder.Tensor { return base.Apply(x).Add(b.Apply(a.Apply(x)).Mul(scale)) })
	}
	for i, l := range net.layers {
		l.q = adapt(nth(g, "lora_q", i), l.q, llamaWidth)
		l.v = adapt(nth(g, "lora_v", i), l.v, llamaKVHeads*llamaHead)
	}
	train(g, optim.NewAdamW(g.Scope("opt"), g.Params(), optim.LR(1e-3)), func(f *builder.Func) builder.Tensor {
		logits := net.logits(f.Input("x", ir.I64, 1, time), g.Arange(ir.I64, time),
			func(_ int, q, k, v builder.Tensor) builder.Tensor { return nn.Attention(q, k, v, nn.Causal()) })
		return loss.CrossEntropy(logits, f.Input("y", ir.I64, 1, time), loss.ClassAxis(-1))
	})
}

// decode keeps its cache as gradc's examples/gpt does: states of the full capacity, and a mask.
func decode(g *builder.Graph) {
	const layers, capacity = 8, 2048
	net := newLlama(g.Scope("base"), layers)
	g.Scope("base").Freeze()
	var keys, values []*builder.Variable
	for i := range layers {
		cache := nth(g, "cache", i)
		keys = append(keys, cache.State("k", builder.Fill(0), 1, llamaKVHeads, capacity, llamaHead))
		values = append(values, cache.State("v", builder.Fill(0), 1, llamaKVHeads, capacity, llamaHead))
	}
	g.Func("Step", func(f *builder.Func) {
		token, position := f.Input("token", ir.I64, 1, 1), f.Input("position", ir.I64, 1)
		filled := g.Arange(ir.I64, capacity).Le(position)
		f.Output("logits", net.logits(token, position, func(i int, q, k, v builder.Tensor) builder.Tensor {
			keys[i].Assign(keys[i].IndexCopy(2, position, k))
			values[i].Assign(values[i].IndexCopy(2, position, v))
			return nn.Attention(q, keys[i], values[i], nn.Mask(filled))
		}))
	})
}
