// Package llama is the Llama family of language models, with SmolLM and Qwen2.
//
// It declares the model in a graph, for training or for functions of your own. Package lm
// generates text with it, and package peft fine-tunes it.
package llama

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

	config Config
	blocks []block
	norm   nn.Layer
	rotary nn.Option
	g      *builder.Graph
}

type block struct {
	attentionNorm, query, key, value, output nn.Layer
	mlpNorm, gate, up, down                  nn.Layer

	options []nn.Option // of its attention
}

// New declares a model with no head, in the scope "model".
func New(g *builder.Graph, c Config) *Model {
	g = g.Scope("model")
	if err := c.check(); err != nil {
		g.Errorf("%v", err)
		return &Model{Embedding: new(nn.Embedding), g: g}
	}
	var padding nn.Option
	if c.PadTokenID != nil {
		padding = nn.PaddingIndex(*c.PadTokenID)
	}
	m := &Model{config: c, rotary: nn.RotaryRates(c.Rope.rates(c.headDim())), g: g}
	m.Embedding = nn.NewEmbedding(g.Scope("embed_tokens"), c.VocabSize, c.HiddenSize, c.init(), padding)
	for i := range c.NumHiddenLayers {
		m.blocks = append(m.blocks, c.block(g.Scope("layers").Scope(strconv.Itoa(i)), i))
	}
	m.norm = c.norm(g.Scope("norm"))
	return m
}

func (c Config) block(g *builder.Graph, layer int) block {
	attention, mlp := g.Scope("self_attn"), g.Scope("mlp")
	queries, keys := c.NumAttentionHeads*c.headDim(), c.keyValueHeads()*c.headDim()
	inBias, outBias, mlpBias := c.AttentionBias, c.AttentionBias, c.MLPBias
	if c.ModelType == qwen2 {
		inBias, outBias, mlpBias = true, false, false
	}
	b := block{
		attentionNorm: c.norm(g.Scope("input_layernorm")),
		query:         c.linear(attention.Scope("q_proj"), c.HiddenSize, queries, inBias),
		key:           c.linear(attention.Scope("k_proj"), c.HiddenSize, keys, inBias),
		value:         c.linear(attention.Scope("v_proj"), c.HiddenSize, keys, inBias),
		output:        c.linear(attention.Scope("o_proj"), queries, c.HiddenSize, outBias),
		mlpNorm:       c.norm(g.Scope("post_attention_layernorm")),
		gate:          c.linear(mlp.Scope("gate_proj"), c.HiddenSize, c.IntermediateSize, mlpBias),
		up:            c.linear(mlp.Scope("up_proj"), c.HiddenSize, c.IntermediateSize, mlpBias),
		down:          c.linear(mlp.Scope("down_proj"), c.IntermediateSize, c.HiddenSize, mlpBias),
	}
	// YaRN lengthens both the queries and the keys, which comes to a factor of the scores.
	gain := c.Rope.gain()
	b.options = []nn.Option{
		nn.Scale(gain * gain / math.Sqrt(float64(c.headDim()))),
		nn.DropWith(nn.NewDropout(attention, c.AttentionDropout)),
	}
	if c.slides(layer) {
		b.options = append(b.options, nn.Window(c.SlidingWindow))
	}
	return b
}

func (c Config) init() nn.Option { return nn.WeightInit(builder.Normal(c.InitializerRange)) }

func (c Config) norm(g *builder.Graph) nn.Layer {
	return nn.NewRMSNorm(g, c.HiddenSize, nn.Eps(c.RMSNormEps))
}

func (c Config) linear(g *builder.Graph, in, out int, bias bool) nn.Layer {
	if bias {
		return nn.NewLinear(g, in, out, c.init(), nn.BiasInit(builder.Fill(0)))
	}
	return nn.NewLinear(g, in, out, c.init(), nn.NoBias())
}

// Apply turns tokens [batch, time] into hidden states [batch, time, HiddenSize].
func (m *Model) Apply(tokens builder.Value) builder.Tensor {
	return m.run(tokens, m.g.Const(int32(0)), func(int) nn.Option { return nn.Causal() })
}

// NewCache declares a cache for each layer, with room for so many positions.
func (m *Model) NewCache(g *builder.Graph, batch, room int) []*nn.KVCache {
	cache := make([]*nn.KVCache, len(m.blocks))
	for i := range cache {
		cache[i] = nn.NewKVCache(g.Scope(strconv.Itoa(i)), batch, m.config.keyValueHeads(), room, m.config.headDim())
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
	return m.g.Op("Llama", func() builder.Tensor {
		c, ids := m.config, builder.TensorOf(tokens)
		if ids.Rank() != 2 || ids.Dim(1) > c.MaxPositionEmbeddings {
			return m.g.Errorf("the model takes tokens [batch, time], with a time of at most %d, not %v", c.MaxPositionEmbeddings, ids)
		}
		positions := m.g.Arange(ir.I32, ids.Dim(1)).Add(builder.TensorOf(start).To(ir.I32))
		split := func(x builder.Tensor) builder.Tensor { // into [batch, heads, time, HeadDim]
			return x.Unflatten(-1, x.Dim(-1)/c.headDim(), c.headDim()).Transpose(1, 2)
		}

		x := m.Embedding.Apply(ids)
		for i, b := range m.blocks {
			h := b.attentionNorm.Apply(x)
			q := nn.Rotary(split(b.query.Apply(h)), positions, m.rotary)
			k := nn.Rotary(split(b.key.Apply(h)), positions, m.rotary)
			v := split(b.value.Apply(h))
			attended := nn.Attention(q, k, v, append([]nn.Option{earlier(i)}, b.options...)...)
			x = x.Add(b.output.Apply(attended.Transpose(1, 2).Flatten(2)))

			h = b.mlpNorm.Apply(x)
			x = x.Add(b.down.Apply(c.HiddenAct.Apply(b.gate.Apply(h)).Mul(b.up.Apply(h))))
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
	weight := c.init()
	if c.TieWordEmbeddings {
		weight = nn.Tied(m.Embedding.Weight)
	}
	return &CausalLM{m, nn.NewLinear(g.Scope("lm_head"), c.HiddenSize, c.VocabSize, weight, nn.NoBias())}
}

// Apply turns tokens [batch, time] into logits [batch, time, VocabSize].
func (m *CausalLM) Apply(tokens builder.Value) builder.Tensor {
	return m.Head.Apply(m.Model.Apply(tokens))
}

// A Config is the settings of config.json.
type Config struct {
	ModelType             string                `json:"model_type"` // "llama" or "qwen2"
	VocabSize             int                   `json:"vocab_size"`
	HiddenSize            int                   `json:"hidden_size"`
	IntermediateSize      int                   `json:"intermediate_size"`
	NumHiddenLayers       int                   `json:"num_hidden_layers"`
	NumAttentionHeads     int                   `json:"num_attention_heads"`
	NumKeyValueHeads      int                   `json:"num_key_value_heads"` // 0 for NumAttentionHeads
	HeadDim               int                   `json:"head_dim"`            // 0 for HiddenSize / NumAttentionHeads
	MaxPositionEmbeddings int                   `json:"max_position_embeddings"`
	HiddenAct             pretrained.Activation `json:"hidden_act"`
	RMSNormEps            float64               `json:"rms_norm_eps"`
	Rope                  Rope                  `json:"rope_parameters"`
	TieWordEmbeddings     bool                  `json:"tie_word_embeddings"`
	AttentionDropout      float64               `json:"attention_dropout"`
	InitializerRange      float64               `json:"initializer_range"`
	PadTokenID            *int                  `json:"pad_token_id"` // its embedding is not trained

	// Llama's alone. Qwen2 always has biases for its queries, keys and values, and no others.
	AttentionBias bool `json:"attention_bias"`
	MLPBias       bool `json:"mlp_bias"`

	// Qwen2's alone. If LayerTypes is nil, the layers from MaxWindowLayers on have the window.
	UseSlidingWindow bool     `json:"use_sliding_window"`
	SlidingWindow    int      `json:"sliding_window"`
	MaxWindowLayers  int      `json:"max_window_layers"`
	LayerTypes       []string `json:"layer_types"`
}

const (
	qwen2 = "qwen2"

	// maxHeadDim bounds the rotary rates, which are computed before the compiler can refuse them.
	maxHeadDim = 4096
)

// ReadConfig reads a model's config.json, as any version of transformers writes it.
func ReadConfig(files fs.FS) (Config, error) {
	var file struct {
		Config

		// Before version 5, transformers kept the rotary settings here.
		Theta             float64 `json:"rope_theta"`
		Scaling           *Rope   `json:"rope_scaling"`
		OriginalPositions int     `json:"original_max_position_embeddings"`

		Window *int `json:"sliding_window"` // null is not the default, but no window
	}
	file.Config = Config{
		HiddenAct: "silu", RMSNormEps: 1e-6, InitializerRange: 0.02, MaxPositionEmbeddings: 2048,
		MaxWindowLayers: 28,
	}
	file.Window = new(4096)
	if modelType, _ := pretrained.ModelType(files); modelType == qwen2 { // ReadConfig reports its error
		file.MaxPositionEmbeddings = 32768
	}
	fixed := modelfile.Fixed{"rope_interleaved": "false", "partial_rotary_factor": "1", "is_causal": "true"}
	if err := modelfile.ReadConfig(files, &file, fixed, "llama", qwen2); err != nil {
		return Config{}, err
	}
	c := file.Config
	if file.Window == nil {
		c.UseSlidingWindow = false
	} else {
		c.SlidingWindow = *file.Window
	}
	if file.Scaling != nil && *file.Scaling != (Rope{}) {
		c.Rope = *file.Scaling
	}
	c.Rope.Theta = cmp.Or(c.Rope.Theta, file.Theta, 10000)
	c.Rope.OriginalMaxPositionEmbeddings = cmp.Or(file.OriginalPositions, c.Rope.OriginalMaxPositionEmbeddings, c.MaxPositionEmbeddings)
	return c, c.check()
}

func (c Config) headDim() int       { return cmp.Or(c.HeadDim, c.HiddenSize/max(c.NumAttentionHeads, 1)) }
func (c Config) keyValueHeads() int { return cmp.Or(c.NumKeyValueHeads, c.NumAttentionHeads) }

// slides reports whether a layer attends within a window.
func (c Config) slides(layer int) bool {
	switch {
	case c.ModelType != qwen2 || !c.UseSlidingWindow:
		return false
	case c.LayerTypes != nil:
		return c.LayerTypes[layer] == "sliding_attention"
	}
	return layer >= c.MaxWindowLayers
}

func (c Config) check() error {
	err := modelfile.Positive(map[string]int{
		"vocab_size": c.VocabSize, "hidden_size": c.HiddenSize, "intermediate_size": c.IntermediateSize,
		"num_hidden_layers": c.NumHiddenLayers, "num_attention_heads": c.NumAttentionHeads,
		"max_position_embeddings": c.MaxPositionEmbeddings,
	})
	switch {
	case err != nil:
		return err
	case c.headDim() > maxHeadDim:
		return fmt.Errorf("config.json: head_dim is %d, but may not pass %d", c.headDim(), maxHeadDim)
	case c.keyValueHeads() < 1 || c.NumAttentionHeads%c.keyValueHeads() != 0:
		return fmt.Errorf("config.json: num_key_value_heads, %d, must divide num_attention_heads, %d", c.keyValueHeads(), c.NumAttentionHeads)
	case c.headDim() < 2 || c.headDim()%2 != 0:
		return fmt.Errorf("config.json: a head cannot have the width %d: rotary positions need an even one", c.headDim())
	case c.LayerTypes != nil && len(c.LayerTypes) != c.NumHiddenLayers:
		return fmt.Errorf("config.json: layer_types has %d entries for %d layers", len(c.LayerTypes), c.NumHiddenLayers)
	}
	for i, kind := range c.LayerTypes {
		if kind != "full_attention" && !c.slides(i) {
			return fmt.Errorf("config.json: layer_types has %q, but only full_attention is implemented, and sliding_attention with Qwen2's use_sliding_window", kind)
		}
	}
	return cmp.Or(modelfile.CheckLayers("num_hidden_layers", c.NumHiddenLayers), c.Rope.check())
}

// Weights returns the option of [gradc.Compile] that loads a model's weights. opts are those of [gradc.FromFS].
func Weights(files fs.FS, opts ...gradc.Option) (gradc.Option, error) {
	c, err := ReadConfig(files)
	if err != nil {
		return gradc.Option{}, err
	}
	unused := []string{"score", "*.rotary_emb.inv_freq"}
	if !c.TieWordEmbeddings { // a tied head that is in the file must be a copy, which loading checks
		unused = append(unused, "lm_head")
	}
	own := []gradc.Option{pretrained.Prefix("model", "embed_tokens", "layers", "norm"), gradc.AllowUnexpected(unused...)}
	return pretrained.Weights(files, append(own, opts...)...)
}
