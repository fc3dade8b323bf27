// Package bert has BERT and its relatives RoBERTa, XLM-RoBERTa and CamemBERT: encoders that
// give a vector for each token of a text.
//
// [LoadEmbedder] and [LoadClassifier] run a published model on texts. To fine-tune one, or to
// use another head, declare it in a model of your own with [New] or a head's constructor, and
// compile that with [Weights]. [pretrained.Save] then writes a model that they load.
package bert

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// A Config holds the settings of config.json.
type Config struct {
	ModelType                 string                `json:"model_type"`
	Architectures             []string              `json:"architectures"`
	VocabSize                 int                   `json:"vocab_size"`
	TypeVocabSize             int                   `json:"type_vocab_size"`
	MaxPositionEmbeddings     int                   `json:"max_position_embeddings"`
	PadTokenID                int                   `json:"pad_token_id"`
	HiddenSize                int                   `json:"hidden_size"`
	IntermediateSize          int                   `json:"intermediate_size"`
	NumHiddenLayers           int                   `json:"num_hidden_layers"`
	NumAttentionHeads         int                   `json:"num_attention_heads"`
	HiddenAct                 pretrained.Activation `json:"hidden_act"`
	LayerNormEps              float64               `json:"layer_norm_eps"`
	HiddenDropoutProb         float64               `json:"hidden_dropout_prob"`
	AttentionProbsDropoutProb float64               `json:"attention_probs_dropout_prob"`
	ClassifierDropout         *float64              `json:"classifier_dropout"` // nil for HiddenDropoutProb
	InitializerRange          float64               `json:"initializer_range"`
	TieWordEmbeddings         bool                  `json:"tie_word_embeddings"`
	Labels                    pretrained.Labels     `json:"id2label"` // a classifier has an output for each
}

// ReadConfig reads a model's config.json.
func ReadConfig(files fs.FS) (Config, error) {
	modelType, err := pretrained.ModelType(files)
	if err != nil {
		return Config{}, err
	}
	c := Config{
		ModelType:                 modelType,
		VocabSize:                 30522,
		TypeVocabSize:             2,
		MaxPositionEmbeddings:     512,
		HiddenSize:                768,
		IntermediateSize:          3072,
		NumHiddenLayers:           12,
		NumAttentionHeads:         12,
		HiddenAct:                 "gelu",
		LayerNormEps:              1e-12,
		HiddenDropoutProb:         0.1,
		AttentionProbsDropoutProb: 0.1,
		InitializerRange:          0.02,
		TieWordEmbeddings:         true,
		Labels:                    pretrained.Labels{"LABEL_0", "LABEL_1"},
	}
	if c.isRoBERTa() {
		c.PadTokenID = 1
	}
	if modelType == "roberta" {
		c.VocabSize = 50265
	}
	fixed := modelfile.Fixed{
		"position_embedding_type": `"absolute"`,
		"is_decoder":              "false",
		"is_causal":               "false",
		"add_cross_attention":     "false",
	}
	if err := modelfile.ReadConfig(files, &c, fixed, "bert", "roberta", "xlm-roberta", "camembert"); err != nil {
		return Config{}, err
	}
	return c, c.check()
}

func (c Config) check() error {
	err := modelfile.Positive(map[string]int{
		"vocab_size":              c.VocabSize,
		"type_vocab_size":         c.TypeVocabSize,
		"max_position_embeddings": c.MaxPositionEmbeddings,
		"hidden_size":             c.HiddenSize,
		"intermediate_size":       c.IntermediateSize,
		"num_hidden_layers":       c.NumHiddenLayers,
		"num_attention_heads":     c.NumAttentionHeads,
	})
	switch {
	case err != nil:
		return err
	case c.HiddenSize%c.NumAttentionHeads != 0:
		return fmt.Errorf("config.json: hidden_size, %d, is not a multiple of num_attention_heads, %d", c.HiddenSize, c.NumAttentionHeads)
	case c.PadTokenID < 0 || c.PadTokenID >= c.VocabSize || c.MaxLength() < 1:
		return fmt.Errorf("config.json: pad_token_id, %d, is out of range", c.PadTokenID)
	}
	return modelfile.CheckLayers("num_hidden_layers", c.NumHiddenLayers)
}

// isRoBERTa covers the relatives too: they differ from RoBERTa only in their tokenizers.
func (c Config) isRoBERTa() bool { return c.ModelType != "bert" }

// scope is where the checkpoint of a model with a head has the encoder.
func (c Config) scope() string {
	if c.isRoBERTa() {
		return "roberta"
	}
	return "bert"
}

// MaxLength returns the most tokens that a text may have.
func (c Config) MaxLength() int {
	if c.isRoBERTa() {
		return c.MaxPositionEmbeddings - c.PadTokenID - 1
	}
	return c.MaxPositionEmbeddings
}

// Weights returns an option of [gradc.Compile] that reads a model's weights. It passes over the
// heads that your model does not declare. A variable that the checkpoint lacks is an error, so
// name a new head in [gradc.Except]. opts are those of [gradc.FromFS].
func Weights(files fs.FS, opts ...gradc.Option) (gradc.Option, error) {
	c, err := ReadConfig(files)
	if err != nil {
		return gradc.Option{}, err
	}
	fromTensorFlow := strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	family := []gradc.Option{
		pretrained.Prefix(c.scope(), "embeddings", "encoder", "pooler"),
		gradc.RenameFunc(fromTensorFlow.Replace),
		gradc.AllowUnexpected("*pooler", "*cls", "*lm_head", "*classifier", "*qa_outputs", "*.position_ids", "*.token_type_ids"),
	}
	return pretrained.Weights(files, append(family, opts...)...)
}

// An Input is a batch of texts. All but IDs may be nil.
type Input struct {
	// IDs are the tokens, as integers [batch, time].
	IDs builder.Value
	// Mask is a bool [batch, time] that is false for padding. With the shape
	// [batch, time, time], it says which tokens each token sees.
	Mask builder.Value
	// Types are integers [batch, time]: 0, or 1 in the second text of a pair.
	Types builder.Value
	// Positions are integers [batch, time], in place of those that the model would count.
	Positions builder.Value
}

// A Model is an encoder with no head.
type Model struct {
	config                  Config
	words, positions, types *nn.Embedding
	norm                    *nn.LayerNorm
	dropout                 *nn.Dropout
	layers                  []layer
}

// New declares an encoder in the scope "bert" of g, or "roberta" for any other type.
func New(g *builder.Graph, c Config) *Model {
	g = g.Scope(c.scope())
	e := g.Scope("embeddings")
	init := nn.WeightInit(builder.Normal(c.InitializerRange))
	padding := nn.PaddingIndex(c.PadTokenID)
	var positionPadding nn.Option
	if c.isRoBERTa() {
		positionPadding = padding
	}
	m := &Model{
		config:    c,
		words:     nn.NewEmbedding(e.Scope("word_embeddings"), c.VocabSize, c.HiddenSize, init, padding),
		positions: nn.NewEmbedding(e.Scope("position_embeddings"), c.MaxPositionEmbeddings, c.HiddenSize, init, positionPadding),
		types:     nn.NewEmbedding(e.Scope("token_type_embeddings"), c.TypeVocabSize, c.HiddenSize, init),
		norm:      c.norm(e.Scope("LayerNorm")),
		dropout:   nn.NewDropout(e, c.HiddenDropoutProb),
	}
	for i := range c.NumHiddenLayers {
		m.layers = append(m.layers, newLayer(g.Scope("encoder").Scope("layer").Scope(strconv.Itoa(i)), c))
	}
	return m
}

// Apply returns the last hidden state, [batch, time, hidden].
func (m *Model) Apply(in Input) builder.Tensor {
	ids := builder.TensorOf(in.IDs)
	if in.Types == nil {
		in.Types = ids.FullLike(0)
	}
	if in.Positions == nil {
		if most := m.config.MaxLength(); ids.Rank() == 2 && ids.Dim(1) > most {
			return ids.Graph().Errorf("the texts have %d tokens, and the model takes at most %d: encode them with tokenizer.Truncate", ids.Dim(1), most)
		}
		in.Positions = m.count(ids)
	}
	x := m.words.Apply(ids).Add(m.types.Apply(in.Types)).Add(m.positions.Apply(in.Positions))
	x = m.dropout.Apply(m.norm.Apply(x))

	var mask nn.Option
	if seen := builder.TensorOf(in.Mask); in.Mask != nil && seen.Rank() == 3 {
		mask = nn.Mask(seen.Unsqueeze(1))
	} else if in.Mask != nil {
		mask = nn.KeyPadding(seen.To(ir.Bool).Not())
	}
	for _, l := range m.layers {
		x = l.apply(x, mask)
	}
	return x
}

// count returns each token's position. RoBERTa gives padding the position that is its id, and
// counts the other tokens from there.
func (m *Model) count(ids builder.Tensor) builder.Tensor {
	if !m.config.isRoBERTa() {
		return ids.Graph().Arange(ir.I32, ids.Dim(-1)).Expand(ids.Shape()...)
	}
	counted := ids.Ne(m.config.PadTokenID).To(ir.I32)
	return counted.CumSum(-1).Mul(counted).Add(m.config.PadTokenID)
}

// A layer is self-attention, and then a network of two layers.
type layer struct {
	config            Config
	query, key, value *nn.Linear
	dropout           *nn.Dropout // of the attention's weights
	attentionOutput   output
	intermediate      *nn.Linear
	output            output
}

func newLayer(g *builder.Graph, c Config) layer {
	self := g.Scope("attention").Scope("self")
	return layer{
		config:          c,
		query:           c.linear(self.Scope("query"), c.HiddenSize, c.HiddenSize),
		key:             c.linear(self.Scope("key"), c.HiddenSize, c.HiddenSize),
		value:           c.linear(self.Scope("value"), c.HiddenSize, c.HiddenSize),
		dropout:         nn.NewDropout(self, c.AttentionProbsDropoutProb),
		attentionOutput: newOutput(g.Scope("attention").Scope("output"), c, c.HiddenSize),
		intermediate:    c.linear(g.Scope("intermediate").Scope("dense"), c.HiddenSize, c.IntermediateSize),
		output:          newOutput(g.Scope("output"), c, c.IntermediateSize),
	}
}

func (l layer) apply(x builder.Tensor, mask nn.Option) builder.Tensor {
	heads := func(projection *nn.Linear) builder.Tensor {
		return projection.Apply(x).Unflatten(-1, l.config.NumAttentionHeads, -1).Transpose(1, 2)
	}
	y := nn.Attention(heads(l.query), heads(l.key), heads(l.value), mask, nn.DropWith(l.dropout))
	x = l.attentionOutput.apply(y.Transpose(1, 2).Flatten(2), x)
	return l.output.apply(l.config.HiddenAct.Apply(l.intermediate.Apply(x)), x)
}

// An output ends each half of a layer, by adding to the half's input.
type output struct {
	dense   *nn.Linear
	dropout *nn.Dropout
	norm    *nn.LayerNorm
}

func newOutput(g *builder.Graph, c Config, in int) output {
	return output{c.linear(g.Scope("dense"), in, c.HiddenSize), nn.NewDropout(g, c.HiddenDropoutProb), c.norm(g.Scope("LayerNorm"))}
}

func (o output) apply(x, residual builder.Tensor) builder.Tensor {
	return o.norm.Apply(o.dropout.Apply(o.dense.Apply(x)).Add(residual))
}

func (c Config) linear(g *builder.Graph, in, out int) *nn.Linear {
	return nn.NewLinear(g, in, out, nn.WeightInit(builder.Normal(c.InitializerRange)), nn.BiasInit(builder.Fill(0)))
}

func (c Config) norm(g *builder.Graph) *nn.LayerNorm {
	return nn.NewLayerNorm(g, c.HiddenSize, nn.Eps(c.LayerNormEps))
}

func (c Config) classifierDropout(g *builder.Graph) *nn.Dropout {
	if c.ClassifierDropout != nil {
		return nn.NewDropout(g, *c.ClassifierDropout)
	}
	return nn.NewDropout(g, c.HiddenDropoutProb)
}

// A Task is an encoder with a head.
type Task struct {
	Encoder *Model
	Head    nn.Layer // takes the last hidden state
}

// Apply returns the logits, whose shape the constructor states.
func (t *Task) Apply(in Input) builder.Tensor { return t.Head.Apply(t.Encoder.Apply(in)) }

// NewSequenceClassifier declares a model that gives logits [batch, labels] for whole texts. The
// head is in the scope "classifier". BERT's also reads "bert.pooler", which is pretrained.
func NewSequenceClassifier(g *builder.Graph, c Config) *Task {
	encoder := New(g, c)
	first := nn.Func(func(x builder.Tensor) builder.Tensor { return x.Index(1, 0) })
	tanh := nn.Func(builder.Tensor.Tanh)
	head := g.Scope("classifier")
	dropout := c.classifierDropout(head)
	if c.isRoBERTa() {
		dense := c.linear(head.Scope("dense"), c.HiddenSize, c.HiddenSize)
		out := c.linear(head.Scope("out_proj"), c.HiddenSize, len(c.Labels))
		return &Task{encoder, nn.Sequential{first, dropout, dense, tanh, dropout, out}}
	}
	pooler := c.linear(g.Scope("bert").Scope("pooler").Scope("dense"), c.HiddenSize, c.HiddenSize)
	return &Task{encoder, nn.Sequential{first, pooler, tanh, dropout, c.linear(head, c.HiddenSize, len(c.Labels))}}
}

// NewTokenClassifier declares a model that gives logits [batch, time, labels] for each token.
// The head is in the scope "classifier".
func NewTokenClassifier(g *builder.Graph, c Config) *Task {
	head := g.Scope("classifier")
	return &Task{New(g, c), nn.Sequential{c.classifierDropout(head), c.linear(head, c.HiddenSize, len(c.Labels))}}
}

// NewQuestionAnswerer declares a model that gives logits [batch, time, 2], for an answer to
// start and to end at each token. The head is in the scope "qa_outputs".
func NewQuestionAnswerer(g *builder.Graph, c Config) *Task {
	return &Task{New(g, c), c.linear(g.Scope("qa_outputs"), c.HiddenSize, 2)}
}

// NewMaskedLM declares a model that gives logits [batch, time, vocabulary] for what each token
// is. The head is in the scope "cls", or "lm_head" for RoBERTa.
func NewMaskedLM(g *builder.Graph, c Config) *Task {
	if !c.TieWordEmbeddings {
		g.Errorf("NewMaskedLM: tie_word_embeddings is false, which is not implemented")
	}
	encoder := New(g, c)
	var head *builder.Graph
	var transform nn.Sequential
	if c.isRoBERTa() {
		head = g.Scope("lm_head")
		gelu := nn.Func(builder.Tensor.GELU)
		transform = nn.Sequential{c.linear(head.Scope("dense"), c.HiddenSize, c.HiddenSize), gelu, c.norm(head.Scope("layer_norm"))}
	} else {
		head = g.Scope("cls").Scope("predictions")
		t := head.Scope("transform")
		transform = nn.Sequential{c.linear(t.Scope("dense"), c.HiddenSize, c.HiddenSize), c.HiddenAct, c.norm(t.Scope("LayerNorm"))}
	}
	decoder := nn.NewLinear(head, c.HiddenSize, c.VocabSize, nn.Tied(encoder.words.Weight), nn.BiasInit(builder.Fill(0)))
	return &Task{encoder, append(transform, decoder)}
}
