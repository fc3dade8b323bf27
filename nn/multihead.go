package nn

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn/functional"
)

// MultiheadAttention projects queries, keys and values, attends in several heads
// at once, and projects the result.
type MultiheadAttention struct {
	InProjWeight *builder.Variable // [3·width, width]: for queries, keys and values
	InProjBias   *builder.Variable // [3·width]; nil with NoBias
	OutProj      *Linear

	width, heads int
	dropout      *Dropout
	config       config
	g            *builder.Graph
}

var attentionOptions = []string{"NoBias", "BatchFirst", "DropRate", "Causal", "Window", "Scale", "RotaryBase", "Interleaved"}

// NewMultiheadAttention declares an attention layer. It takes [NoBias],
// [BatchFirst], [DropRate], [Causal], [Window], [Scale], [RotaryBase] and [Interleaved].
func NewMultiheadAttention(g *builder.Graph, width, heads int, opts ...Option) *MultiheadAttention {
	return config{}.with(g, "NewMultiheadAttention", opts, attentionOptions...).attention(g, width, heads)
}

func (c config) attention(g *builder.Graph, width, heads int) *MultiheadAttention {
	if heads < 1 || width%heads != 0 {
		g.Errorf("attention's width of %d does not divide into %d heads", width, heads)
		heads = 1
	}
	m := &MultiheadAttention{width: width, heads: heads, dropout: NewDropout(g, c.dropRate), config: c, g: g}
	m.InProjWeight = functional.Weight(g, "in_proj_weight", XavierUniform(width, 3*width), 3*width, width, false)
	if !c.noBias {
		m.InProjBias = g.Param("in_proj_bias", builder.Fill(0), 3*width)
	}
	m.OutProj = NewLinear(g.Scope("out_proj"), width, width, c.biasOption(), BiasInit(builder.Fill(0)))
	return m
}

// biasOption passes [NoBias] on to a layer's parts.
func (c config) biasOption() Option {
	if c.noBias {
		return NoBias()
	}
	return Option{}
}

// Apply lets the sequence x, [time, batch, width], attend to itself.
func (m *MultiheadAttention) Apply(x builder.Value) builder.Tensor { return m.Attend(x, x, x) }

// Attend lets query attend to key and value. It takes [Causal], [Mask], [KeyPadding] and [Cached].
func (m *MultiheadAttention) Attend(query, key, value builder.Value, opts ...Option) builder.Tensor {
	return m.attend(m.config.with(m.g, "Attend", opts, "Causal", "Mask", "KeyPadding", "Cached"), query, key, value)
}

func (m *MultiheadAttention) attend(c config, query, key, value builder.Value) builder.Tensor {
	return op(m.g, "MultiheadAttention", query, func(q builder.Tensor) builder.Tensor {
		parts := []builder.Tensor{q, builder.TensorOf(key), builder.TensorOf(value)}
		if err := m.misfit(c, parts); err != nil {
			return m.g.Errorf("%v", err)
		}

		split, join := []int{1, 2, 0, 3}, []int{2, 0, 1, 3} // to and from [batch, heads, time, width]
		if c.batchFirst {
			split, join = []int{0, 2, 1, 3}, []int{0, 2, 1, 3}
		}
		for i, x := range m.project(parts) {
			// Without rotation, the keys' bias shifts all of a query's scores alike.
			// Its gradient would be only rounding noise, which Adam turns into drift.
			if m.InProjBias != nil && (i != 1 || c.rotary != 0) {
				x = x.Add(m.InProjBias.Narrow(0, i*m.width, m.width))
			}
			x = x.Unflatten(2, m.heads, m.width/m.heads).Permute(split...)
			if i < 2 && c.rotary != 0 {
				x = c.rotate(x, positions(c.firstPosition(m.g, x.Dim(0)), x.Dim(2)))
			}
			parts[i] = x
		}
		return m.OutProj.Apply(c.attend(parts[0], parts[1], parts[2], m.dropout).Permute(join...).Flatten(2))
	}, key, value)
}

// misfit says what is wrong with the shapes of the query, key and value, and of their padding.
func (m *MultiheadAttention) misfit(c config, parts []builder.Tensor) error {
	batch, layout := 1, "[time, batch, width], since it has no BatchFirst"
	if c.batchFirst {
		batch, layout = 0, "[batch, time, width]"
	}
	for _, x := range parts {
		if x.Rank() != 3 || x.Dim(2) != m.width {
			return fmt.Errorf("this attention takes sequences of three axes and width %d, not %v", m.width, x)
		}
		if x.Dim(batch) != parts[0].Dim(batch) {
			return fmt.Errorf("the batches of %v and %v differ; this attention takes %s", parts[0], x, layout)
		}
	}
	key, padding := parts[1], builder.TensorOf(c.keyPadding)
	want := []int{key.Dim(batch), key.Dim(1 - batch)}
	if c.cache != nil && c.cache.Keys != nil {
		want[1] = c.cache.Keys.Dim(2)
	}
	if padding.Valid() && !slices.Equal(padding.Shape(), want) {
		return fmt.Errorf("the padding of the keys %v must be [batch, keys], here %v, not %v; this attention takes %s", key, want, padding, layout)
	}
	return nil
}

// project multiplies the query, key and value by their weights: in one product, if they are one tensor.
func (m *MultiheadAttention) project(parts []builder.Tensor) []builder.Tensor {
	if parts[0] == parts[1] && parts[1] == parts[2] {
		return functional.Linear(parts[0], m.InProjWeight, false).SplitSizes(-1, m.width, m.width, m.width)
	}
	projected := make([]builder.Tensor, len(parts))
	for i, x := range parts {
		projected[i] = functional.LinearPart(x, m.InProjWeight, i*m.width, m.width)
	}
	return projected
}
