package nn

import (
	"slices"

	"github.com/gradc/gradc/builder"
)

// MultiheadAttention projects queries, keys and values, attends in several heads
// at once, and projects the result.
type MultiheadAttention struct {
	InWeight *builder.Variable // [3·width, width]: for queries, keys and values
	InBias   *builder.Variable // [3·width]; nil with NoBias
	Out      *Linear

	width, heads int
	dropout      *Dropout
	config       config
	g            *builder.Graph
}

var (
	attentionOptions = []string{"NoBias", "BatchFirst", "DropRate", "Causal", "Scale", "RotaryBase", "Interleaved"}
	maskOptions      = []string{"Causal", "Mask", "KeyPadding"}
)

// NewMultiheadAttention declares an attention layer. It takes [NoBias],
// [BatchFirst], [DropRate], [Causal], [Scale], [RotaryBase] and [Interleaved].
func NewMultiheadAttention(g *builder.Graph, width, heads int, opts ...Option) *MultiheadAttention {
	return config{}.with(g, "NewMultiheadAttention", opts, attentionOptions...).attention(g, width, heads)
}

func (c config) attention(g *builder.Graph, width, heads int) *MultiheadAttention {
	if heads < 1 || width%heads != 0 {
		g.Errorf("attention's width of %d does not divide into %d heads", width, heads)
		heads = 1
	}
	m := &MultiheadAttention{width: width, heads: heads, dropout: NewDropout(g, c.dropRate), config: c, g: g}
	m.InWeight = g.Param("in_proj_weight", XavierUniform(width, 3*width), 3*width, width)
	if !c.noBias {
		m.InBias = g.Param("in_proj_bias", builder.Fill(0), 3*width)
	}
	m.Out = NewLinear(g.Scope("out_proj"), width, width, c.biasOption(), BiasInit(builder.Fill(0)))
	return m
}

// biasOption passes [NoBias] on to a layer's parts.
func (c config) biasOption() Option {
	if c.noBias {
		return NoBias()
	}
	return nil
}

// Apply lets the sequence x, [time, batch, width], attend to itself.
func (m *MultiheadAttention) Apply(x builder.Value) builder.Tensor { return m.Attend(x, x, x) }

// Attend lets query attend to key and value. It takes [Causal], [Mask] and [KeyPadding].
func (m *MultiheadAttention) Attend(query, key, value builder.Value, opts ...Option) builder.Tensor {
	return op(m.g, "MultiheadAttention", query, func(q builder.Tensor) builder.Tensor {
		parts := []builder.Tensor{q, builder.TensorOf(key), builder.TensorOf(value)}
		g := m.g
		c := m.config.with(g, "Attend", opts, maskOptions...)
		for _, x := range parts {
			if x.Rank() != 3 || x.Dim(2) != m.width {
				return x.Graph().Errorf("this attention takes sequences of three axes and width %d, not %v", m.width, x)
			}
		}

		split, join := []int{1, 2, 0, 3}, []int{2, 0, 1, 3} // to and from [batch, heads, time, width]
		if c.batchFirst {
			split, join = []int{0, 2, 1, 3}, []int{0, 2, 1, 3}
		}
		for i, x := range m.project(parts) {
			// Without rotation, the keys' bias shifts all of a query's scores alike.
			// Its gradient would be only rounding noise, which Adam turns into drift.
			if m.InBias != nil && (i != 1 || c.rotary != 0) {
				x = x.Add(m.InBias.Narrow(0, i*m.width, m.width))
			}
			x = x.Unflatten(2, m.heads, m.width/m.heads).Permute(split...)
			if i < 2 && c.rotary != 0 {
				x = c.rotate(x, g.Arange(x.DType(), x.Dim(2)))
			}
			parts[i] = x
		}
		return m.Out.Apply(c.attend(parts[0], parts[1], parts[2], m.dropout).Permute(join...).Flatten(2))
	}, key, value)
}

// project multiplies the query, key and value by their weights: in one product, if they are one tensor.
func (m *MultiheadAttention) project(parts []builder.Tensor) []builder.Tensor {
	if parts[0] == parts[1] && parts[1] == parts[2] {
		return parts[0].Linear(m.InWeight).SplitSizes(-1, m.width, m.width, m.width)
	}
	projected := m.InWeight.SplitSizes(0, m.width, m.width, m.width)
	for i, weight := range projected {
		projected[i] = parts[i].Linear(weight)
	}
	return projected
}

// A TransformerEncoderLayer is self-attention and then a two-layer network, each
// with a norm and a residual connection. With [Causal] it is a GPT's block.
type TransformerEncoderLayer struct {
	SelfAttn         *MultiheadAttention
	Linear1, Linear2 *Linear
	Norm1, Norm2     *LayerNorm

	dropout    *Dropout
	activation Func
	normFirst  bool
}

// NewTransformerEncoderLayer declares a transformer block whose network has the
// given hidden width. It takes [NormFirst], [Activation], [Eps] and the options of
// [NewMultiheadAttention]. As in PyTorch, [DropRate] is 0.1 by default.
func NewTransformerEncoderLayer(g *builder.Graph, width, heads, hidden int, opts ...Option) *TransformerEncoderLayer {
	c := config{dropRate: 0.1, eps: 1e-5, activation: builder.Tensor.ReLU}.with(g, "NewTransformerEncoderLayer", opts,
		slices.Concat([]string{"NormFirst", "Activation", "Eps"}, attentionOptions)...)
	attention := c.attention(g.Scope("self_attn"), width, heads)
	return &TransformerEncoderLayer{
		SelfAttn: attention,
		Linear1:  NewLinear(g.Scope("linear1"), width, hidden, c.biasOption()),
		Linear2:  NewLinear(g.Scope("linear2"), hidden, width, c.biasOption()),
		Norm1:    NewLayerNorm(g.Scope("norm1"), width, Eps(c.eps), c.biasOption()),
		Norm2:    NewLayerNorm(g.Scope("norm2"), width, Eps(c.eps), c.biasOption()),
		dropout:  &Dropout{g, c.dropRate}, activation: c.activation, normFirst: c.normFirst,
	}
}

// Apply transforms the sequence x, [time, batch, width].
func (l *TransformerEncoderLayer) Apply(x builder.Value) builder.Tensor { return l.Masked(x) }

// Masked is Apply with [Causal], [Mask] or [KeyPadding].
func (l *TransformerEncoderLayer) Masked(x builder.Value, opts ...Option) builder.Tensor {
	attend := Func(func(x builder.Tensor) builder.Tensor { return l.SelfAttn.Attend(x, x, x, opts...) })
	y := l.residual(builder.TensorOf(x), l.Norm1, attend)
	return l.residual(y, l.Norm2, Sequential{l.Linear1, l.activation, l.dropout, l.Linear2})
}

func (l *TransformerEncoderLayer) residual(x builder.Tensor, norm, part Layer) builder.Tensor {
	if l.normFirst {
		return x.Add(Sequential{norm, part, l.dropout}.Apply(x))
	}
	return norm.Apply(x.Add(l.dropout.Apply(part.Apply(x))))
}
