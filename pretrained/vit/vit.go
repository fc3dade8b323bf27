// Package vit has the Vision Transformer, an encoder whose tokens are the patches of a picture.
//
// [LoadClassifier] runs a published model. To fine-tune one, or to use its features, declare it
// in a model of your own with [New] or [NewImageClassifier], and compile that with [Weights].
// Package vision prepares the pictures.
package vit

import (
	"cmp"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
	"github.com/gradc/gradc/pretrained/vision"
)

// A Config holds the settings of config.json.
type Config struct {
	NumChannels               int                   `json:"num_channels"`
	ImageSize                 vision.Size           `json:"image_size"`
	PatchSize                 vision.Size           `json:"patch_size"`
	HiddenSize                int                   `json:"hidden_size"`
	IntermediateSize          int                   `json:"intermediate_size"`
	NumHiddenLayers           int                   `json:"num_hidden_layers"`
	NumAttentionHeads         int                   `json:"num_attention_heads"`
	QKVBias                   bool                  `json:"qkv_bias"`
	HiddenAct                 pretrained.Activation `json:"hidden_act"`
	LayerNormEps              float64               `json:"layer_norm_eps"`
	HiddenDropoutProb         float64               `json:"hidden_dropout_prob"`
	AttentionProbsDropoutProb float64               `json:"attention_probs_dropout_prob"`
	InitializerRange          float64               `json:"initializer_range"`
	Labels                    pretrained.Labels     `json:"id2label"` // a classifier has an output for each
}

// ReadConfig reads a model's config.json.
func ReadConfig(files fs.FS) (Config, error) {
	c := Config{
		NumChannels:       3,
		ImageSize:         vision.Size{Height: 224, Width: 224},
		PatchSize:         vision.Size{Height: 16, Width: 16},
		HiddenSize:        768,
		IntermediateSize:  3072,
		NumHiddenLayers:   12,
		NumAttentionHeads: 12,
		QKVBias:           true,
		HiddenAct:         "gelu",
		LayerNormEps:      1e-12,
		InitializerRange:  0.02,
		Labels:            pretrained.Labels{"LABEL_0", "LABEL_1"},
	}
	if err := modelfile.ReadConfig(files, &c, modelfile.Fixed{"head_dim": "null", "is_causal": "false"}, "vit"); err != nil {
		return Config{}, err
	}
	return c, c.check()
}

func (c Config) check() error {
	err := modelfile.Positive(map[string]int{
		"num_channels":        c.NumChannels,
		"image_size":          min(c.ImageSize.Height, c.ImageSize.Width),
		"patch_size":          min(c.PatchSize.Height, c.PatchSize.Width),
		"hidden_size":         c.HiddenSize,
		"intermediate_size":   c.IntermediateSize,
		"num_hidden_layers":   c.NumHiddenLayers,
		"num_attention_heads": c.NumAttentionHeads,
	})
	if err == nil && c.HiddenSize%c.NumAttentionHeads != 0 {
		return fmt.Errorf("config.json: hidden_size, %d, is not a multiple of num_attention_heads, %d", c.HiddenSize, c.NumAttentionHeads)
	}
	return cmp.Or(err, modelfile.CheckLayers("num_hidden_layers", c.NumHiddenLayers))
}

// Weights returns an option of [gradc.Compile] that reads a model's weights. It passes over the
// heads that your model does not declare. A variable that the checkpoint lacks is an error, so
// name a new head in [gradc.Except]. opts are those of [gradc.FromFS].
func Weights(files fs.FS, opts ...gradc.Option) (gradc.Option, error) {
	family := []gradc.Option{
		pretrained.Prefix("vit", "embeddings", "encoder", "layernorm", "pooler"),
		gradc.AllowUnexpected("*pooler", "*classifier", "*decoder", "*.mask_token"),
	}
	return pretrained.Weights(files, append(family, opts...)...)
}

// A Model is a Vision Transformer with no head.
type Model struct {
	config           Config
	patches          *nn.Convolution
	class, positions *builder.Variable
	layers           nn.Sequential
}

// New declares an encoder in the scope "vit" of g.
func New(g *builder.Graph, c Config) *Model {
	g = g.Scope("vit")
	e := g.Scope("embeddings")
	patch := []int{c.PatchSize.Height, c.PatchSize.Width}
	count := (c.ImageSize.Height / max(patch[0], 1)) * (c.ImageSize.Width / max(patch[1], 1))
	m := &Model{
		config:    c,
		patches:   nn.NewConv2d(e.Scope("patch_embeddings").Scope("projection"), c.NumChannels, c.HiddenSize, patch, nn.Stride(patch...)),
		class:     e.Param("cls_token", builder.Normal(c.InitializerRange), 1, 1, c.HiddenSize),
		positions: e.Param("position_embeddings", builder.Normal(c.InitializerRange), 1, 1+count, c.HiddenSize),
		layers:    nn.Sequential{nn.NewDropout(e, c.HiddenDropoutProb)},
	}
	for i := range c.NumHiddenLayers {
		layer := g.Scope("encoder").Scope("layer").Scope(strconv.Itoa(i))
		m.layers = append(m.layers, attention(layer, c), feedForward(layer, c))
	}
	m.layers = append(m.layers, c.norm(g.Scope("layernorm")))
	return m
}

// Apply turns pictures [batch, channels, height, width], of the ImageSize, into the last hidden
// state, [batch, 1+patches, hidden]. Its first token stands for the whole picture.
func (m *Model) Apply(pictures builder.Value) builder.Tensor {
	x := builder.TensorOf(pictures)
	if size := m.config.ImageSize; x.Rank() != 4 || x.Dim(2) != size.Height || x.Dim(3) != size.Width {
		return m.class.Graph().Errorf("this ViT takes pictures [batch, channels, %d, %d], not %v", size.Height, size.Width, x)
	}
	tokens := builder.Cat(1, m.class.Expand(x.Dim(0), -1, -1), m.patches.Apply(x).Flatten(2).Transpose(1, 2))
	return m.layers.Apply(tokens.Add(m.positions))
}

// Features returns the first token of the last hidden state, [batch, hidden].
func (m *Model) Features(pictures builder.Value) builder.Tensor { return m.Apply(pictures).Index(1, 0) }

// attention declares the first half of a layer.
func attention(g *builder.Graph, c Config) nn.Layer {
	var bias nn.Option
	if !c.QKVBias {
		bias = nn.NoBias()
	}
	heads := func(name string) nn.Func {
		projection := nn.NewLinear(g.Scope("attention").Scope("attention").Scope(name), c.HiddenSize, c.HiddenSize, bias)
		return func(x builder.Tensor) builder.Tensor {
			return projection.Apply(x).Unflatten(-1, c.NumAttentionHeads, -1).Transpose(1, 2)
		}
	}
	query, key, value := heads("query"), heads("key"), heads("value")
	dropout := nn.DropWith(nn.NewDropout(g.Scope("attention"), c.AttentionProbsDropoutProb))
	return residual(
		c.norm(g.Scope("layernorm_before")),
		nn.Func(func(x builder.Tensor) builder.Tensor {
			return nn.Attention(query(x), key(x), value(x), dropout).Transpose(1, 2).Flatten(2)
		}),
		nn.NewLinear(g.Scope("attention").Scope("output").Scope("dense"), c.HiddenSize, c.HiddenSize),
		nn.NewDropout(g, c.HiddenDropoutProb),
	)
}

// feedForward declares the second half of a layer.
func feedForward(g *builder.Graph, c Config) nn.Layer {
	return residual(
		c.norm(g.Scope("layernorm_after")),
		nn.NewLinear(g.Scope("intermediate").Scope("dense"), c.HiddenSize, c.IntermediateSize),
		c.HiddenAct,
		nn.NewLinear(g.Scope("output").Scope("dense"), c.IntermediateSize, c.HiddenSize),
		nn.NewDropout(g, c.HiddenDropoutProb),
	)
}

// residual adds the result of the layers to their input.
func residual(layers ...nn.Layer) nn.Func {
	return func(x builder.Tensor) builder.Tensor { return nn.Sequential(layers).Apply(x).Add(x) }
}

func (c Config) norm(g *builder.Graph) *nn.LayerNorm {
	return nn.NewLayerNorm(g, c.HiddenSize, nn.Eps(c.LayerNormEps))
}

// NewImageClassifier declares a model that turns pictures into logits [batch, labels]. The head
// is in the scope "classifier".
func NewImageClassifier(g *builder.Graph, c Config) nn.Layer {
	m := New(g, c)
	features := nn.Func(func(x builder.Tensor) builder.Tensor { return m.Features(x) })
	init := builder.Normal(c.InitializerRange)
	head := nn.NewLinear(g.Scope("classifier"), c.HiddenSize, len(c.Labels), nn.WeightInit(init), nn.BiasInit(builder.Fill(0)))
	return nn.Sequential{features, head}
}

// LoadClassifier compiles a model that has been trained to classify pictures. opts are those of
// [gradc.Compile].
func LoadClassifier(files fs.FS, opts ...gradc.Option) (*vision.Classifier, error) {
	c, err := ReadConfig(files)
	if err != nil {
		return nil, err
	}
	weights, err := Weights(files)
	if err != nil {
		return nil, err
	}
	declare := func(g *builder.Graph) nn.Layer { return NewImageClassifier(g, c) }
	return vision.CompileClassifier(files, c.Labels, declare, append([]gradc.Option{weights}, opts...)...)
}
