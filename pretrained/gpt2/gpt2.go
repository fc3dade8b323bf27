// Package gpt2 is the GPT-2 family of language models, with DistilGPT2.
//
// It declares the model in a graph, for training or for functions of your own. Package lm
// generates text with it, and package peft fine-tunes it.
package gpt2

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"strconv"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// A Model turns tokens into hidden states, each of which depends on the tokens up to its own.
// So a batch may be padded at its end, and needs no mask.
type Model struct {
	Embedding *nn.Embedding

	config    Config
	positions nn.Layer
	dropout   nn.Layer
	blocks    []block
	norm      nn.Layer
	g         *builder.Graph
}

type block struct {
	project nn.Layer // to queries, keys and values, side by side
	output  nn.Layer
	mlp     nn.Layer
	scale   float64     // of the attention's scores
	dropout *nn.Dropout // of its weights
}

// New declares a model with no head, in the scope "transformer".
func New(g *builder.Graph, c Config) *Model {
	g = g.Scope("transformer")
	if err := c.check(); err != nil {
		g.Errorf("%v", err)
		return &Model{Embedding: new(nn.Embedding), g: g}
	}
	m := &Model{config: c, dropout: nn.NewDropout(g, c.EmbdPdrop), g: g}
	tables := g.WithPrecisionFunc(atLeastInt8)
	m.Embedding = nn.NewEmbedding(tables.Scope("wte"), c.VocabSize, c.NEmbd, c.init(1))
	m.positions = nn.NewEmbedding(tables.Scope("wpe"), c.NPositions, c.NEmbd, c.init(1))
	for i := range c.NLayer {
		m.blocks = append(m.blocks, c.block(g.Scope("h").Scope(strconv.Itoa(i)), i))
	}
	m.norm = c.norm(g.Scope("ln_f"))
	return m
}

// atLeastInt8 is the precision of the tables. A few of GPT-2's hidden features are a hundred times the
// others, and the tied head multiplies its errors by those. In int4 the model then writes nonsense.
func atLeastInt8(_ string, p builder.Precision) builder.Precision {
	if p == builder.Int4 {
		return builder.Int8
	}
	return p
}

func (c Config) block(g *builder.Graph, layer int) block {
	linear := func(name string, in, out int, init nn.Option) nn.Layer {
		return nn.NewLinear(g.Scope(name), in, out, nn.Transposed(), init, nn.BiasInit(builder.Fill(0)))
	}
	width, inner := c.NEmbd, cmp.Or(c.NInner, 4*c.NEmbd)
	dropout := nn.NewDropout(g, c.ResidPdrop)
	residual := c.init(2 * c.NLayer)
	b := block{
		project: nn.Sequential{c.norm(g.Scope("ln_1")), linear("attn.c_attn", width, 3*width, c.init(1))},
		output:  nn.Sequential{linear("attn.c_proj", width, width, residual), dropout},
		mlp: nn.Sequential{
			c.norm(g.Scope("ln_2")),
			linear("mlp.c_fc", width, inner, c.init(1)),
			c.ActivationFunction,
			linear("mlp.c_proj", inner, width, residual),
			dropout,
		},
		scale:   1,
		dropout: nn.NewDropout(g.Scope("attn"), c.AttnPdrop),
	}
	if c.ScaleAttnWeights {
		b.scale /= math.Sqrt(float64(width / c.NHead))
	}
	if c.ScaleAttnByInverseLayerIdx {
		b.scale /= float64(layer + 1)
	}
	return b
}

// init gives the first values to one of so many layers whose results are added up.
func (c Config) init(layers int) nn.Option {
	return nn.WeightInit(builder.Normal(c.InitializerRange / math.Sqrt(float64(layers))))
}

func (c Config) norm(g *builder.Graph) nn.Layer {
	return nn.NewLayerNorm(g, c.NEmbd, nn.Eps(c.LayerNormEpsilon))
}

// Apply turns tokens [batch, time] into hidden states [batch, time, NEmbd].
func (m *Model) Apply(tokens builder.Value) builder.Tensor {
	return m.run(tokens, m.g.Const(int32(0)), func(int) nn.Option { return nn.Causal() })
}

// NewCache declares a cache for each layer, with room for so many positions.
func (m *Model) NewCache(g *builder.Graph, batch, room int) []*nn.KVCache {
	cache := make([]*nn.KVCache, len(m.blocks))
	for i := range cache {
		cache[i] = nn.NewKVCache(g.Scope(strconv.Itoa(i)), batch, m.config.NHead, room, m.config.NEmbd/m.config.NHead)
	}
	return cache
}

// Continue is like [Model.Apply] for tokens that begin at the position start, an integer
// scalar. It reads the earlier positions from the cache, and stores the new ones there.
func (m *Model) Continue(tokens, start builder.Value, cache []*nn.KVCache) builder.Tensor {
	if len(cache) != len(m.blocks) {
		return m.g.Errorf("the model has %d layers, but the cache has %d", len(m.blocks), len(cache))
	}
	return m.run(tokens, start, func(layer int) nn.Option { return nn.Cached(cache[layer], start) })
}

// run applies the model. earlier says how a layer's attention finds the earlier positions.
func (m *Model) run(tokens, start builder.Value, earlier func(layer int) nn.Option) builder.Tensor {
	return m.g.Op("GPT2", func() builder.Tensor {
		c, ids := m.config, builder.TensorOf(tokens)
		if ids.Rank() != 2 || ids.Dim(1) > c.NPositions {
			return m.g.Errorf("the model takes tokens [batch, time], with a time of at most %d, not %v", c.NPositions, ids)
		}
		positions := m.g.Arange(ir.I32, ids.Dim(1)).Add(builder.TensorOf(start).To(ir.I32))

		x := m.dropout.Apply(m.Embedding.Apply(ids).Add(m.positions.Apply(positions).Unsqueeze(0)))
		for i, b := range m.blocks {
			parts := b.project.Apply(x).Unflatten(-1, 3, c.NHead, c.NEmbd/c.NHead)
			part := func(j int) builder.Tensor { return parts.Index(2, j).Transpose(1, 2) } // [batch, heads, time, width]
			attended := nn.Attention(part(0), part(1), part(2), earlier(i), nn.Scale(b.scale), nn.DropWith(b.dropout))
			x = x.Add(b.output.Apply(attended.Transpose(1, 2).Flatten(2)))
			x = x.Add(b.mlp.Apply(x))
		}
		return m.norm.Apply(x)
	}, tokens, start, m.Embedding.Weight)
}

// A CausalLM predicts the token after each position.
type CausalLM struct {
	Model *Model
	Head  *nn.Linear // from a hidden state to logits
}

// NewCausalLM declares a model with its head, "lm_head".
func NewCausalLM(g *builder.Graph, c Config) *CausalLM {
	m := New(g, c)
	weight := c.init(1)
	if c.TieWordEmbeddings {
		weight = nn.Tied(m.Embedding.Weight)
	}
	return &CausalLM{m, nn.NewLinear(g.Scope("lm_head"), c.NEmbd, c.VocabSize, weight, nn.NoBias())}
}

// Apply turns tokens [batch, time] into logits [batch, time, VocabSize].
func (m *CausalLM) Apply(tokens builder.Value) builder.Tensor {
	return m.Head.Apply(m.Model.Apply(tokens))
}

// A Config is the settings of config.json.
type Config struct {
	VocabSize                  int                   `json:"vocab_size"`
	NPositions                 int                   `json:"n_positions"`
	NEmbd                      int                   `json:"n_embd"`
	NLayer                     int                   `json:"n_layer"`
	NHead                      int                   `json:"n_head"`
	NInner                     int                   `json:"n_inner"` // 0 for 4 * NEmbd
	ActivationFunction         pretrained.Activation `json:"activation_function"`
	LayerNormEpsilon           float64               `json:"layer_norm_epsilon"`
	ScaleAttnWeights           bool                  `json:"scale_attn_weights"`
	ScaleAttnByInverseLayerIdx bool                  `json:"scale_attn_by_inverse_layer_idx"`
	TieWordEmbeddings          bool                  `json:"tie_word_embeddings"`
	EmbdPdrop                  float64               `json:"embd_pdrop"`
	AttnPdrop                  float64               `json:"attn_pdrop"`
	ResidPdrop                 float64               `json:"resid_pdrop"`
	InitializerRange           float64               `json:"initializer_range"`
}

// ReadConfig reads a model's config.json.
func ReadConfig(files fs.FS) (Config, error) {
	var file struct {
		Config

		// transformers takes the names that other families have, too.
		Positions int `json:"max_position_embeddings"`
		Width     int `json:"hidden_size"`
		Layers    int `json:"num_hidden_layers"`
		Heads     int `json:"num_attention_heads"`
	}
	file.Config = Config{
		VocabSize: 50257, NPositions: 1024, NEmbd: 768, NLayer: 12, NHead: 12,
		ActivationFunction: "gelu_new", LayerNormEpsilon: 1e-5, ScaleAttnWeights: true, TieWordEmbeddings: true,
		EmbdPdrop: 0.1, AttnPdrop: 0.1, ResidPdrop: 0.1, InitializerRange: 0.02,
	}
	fixed := modelfile.Fixed{"add_cross_attention": "false", "is_causal": "true"}
	if err := modelfile.ReadConfig(files, &file, fixed, "gpt2"); err != nil {
		return Config{}, err
	}
	c := file.Config
	c.NPositions = cmp.Or(file.Positions, c.NPositions)
	c.NEmbd = cmp.Or(file.Width, c.NEmbd)
	c.NLayer = cmp.Or(file.Layers, c.NLayer)
	c.NHead = cmp.Or(file.Heads, c.NHead)
	return c, c.check()
}

func (c Config) check() error {
	err := modelfile.Positive(map[string]int{
		"vocab_size": c.VocabSize, "n_positions": c.NPositions, "n_embd": c.NEmbd, "n_layer": c.NLayer, "n_head": c.NHead,
	})
	switch {
	case err != nil:
		return err
	case c.NEmbd%c.NHead != 0:
		return fmt.Errorf("config.json: n_head, %d, must divide n_embd, %d", c.NHead, c.NEmbd)
	}
	return modelfile.CheckLayers("n_layer", c.NLayer)
}

// Weights returns the option of [gradc.Compile] that loads a model's weights. opts are those of [gradc.FromFS].
func Weights(files fs.FS, opts ...gradc.Option) (gradc.Option, error) {
	c, err := ReadConfig(files)
	if err != nil {
		return gradc.Option{}, err
	}
	// Old checkpoints hold the causal mask, as "attn.bias".
	unused := []string{"score", "multiple_choice_head", "*.attn.bias", "*.attn.masked_bias"}
	if !c.TieWordEmbeddings { // a tied head that is in the file must be a copy, which loading checks
		unused = append(unused, "lm_head")
	}
	own := []gradc.Option{pretrained.Prefix("transformer", "wte", "wpe", "h", "ln_f"), gradc.AllowUnexpected(unused...)}
	return pretrained.Weights(files, append(own, opts...)...)
}
