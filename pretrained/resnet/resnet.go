// Package resnet has ResNet, a convolutional network for pictures, as transformers defines it.
//
// [LoadClassifier] runs a published model. To fine-tune one, or to use its features, declare it
// in a model of your own with [New] or [NewImageClassifier], and compile that with [Weights].
// Package vision prepares the pictures.
package resnet

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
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
	NumChannels            int                   `json:"num_channels"`
	EmbeddingSize          int                   `json:"embedding_size"`
	HiddenSizes            []int                 `json:"hidden_sizes"` // of each stage
	Depths                 []int                 `json:"depths"`
	LayerType              string                `json:"layer_type"` // "basic" or "bottleneck"
	HiddenAct              pretrained.Activation `json:"hidden_act"`
	DownsampleInFirstStage bool                  `json:"downsample_in_first_stage"`
	DownsampleInBottleneck bool                  `json:"downsample_in_bottleneck"`
	Labels                 pretrained.Labels     `json:"id2label"` // a classifier has an output for each
}

// ReadConfig reads a model's config.json.
func ReadConfig(files fs.FS) (Config, error) {
	c := Config{
		NumChannels:   3,
		EmbeddingSize: 64,
		HiddenSizes:   []int{256, 512, 1024, 2048},
		Depths:        []int{3, 4, 6, 3},
		LayerType:     "bottleneck",
		HiddenAct:     "relu",
		Labels:        pretrained.Labels{"LABEL_0", "LABEL_1"},
	}
	if err := modelfile.ReadConfig(files, &c, nil, "resnet"); err != nil {
		return Config{}, err
	}
	return c, c.check()
}

func (c Config) check() error {
	switch {
	case c.LayerType != "basic" && c.LayerType != "bottleneck":
		return fmt.Errorf("config.json: the layer_type %q is not implemented: it must be basic or bottleneck", c.LayerType)
	case len(c.Depths) == 0 || len(c.Depths) != len(c.HiddenSizes):
		return fmt.Errorf("config.json: depths and hidden_sizes must have a number for each stage, and have %d and %d", len(c.Depths), len(c.HiddenSizes))
	}
	total := 0
	for _, depth := range c.Depths {
		total += depth
	}
	err := modelfile.Positive(map[string]int{
		"num_channels":        c.NumChannels,
		"embedding_size":      c.EmbeddingSize,
		"one of hidden_sizes": slices.Min(c.HiddenSizes),
		"one of depths":       slices.Min(c.Depths),
	})
	// The sum alone may have overflowed.
	return cmp.Or(err, modelfile.CheckLayers("one of depths", slices.Max(c.Depths)), modelfile.CheckLayers("the sum of depths", total))
}

// Weights returns an option of [gradc.Compile] that reads a model's weights. It passes over a
// classifier that your model does not declare. A variable that the checkpoint lacks is an error,
// so name a new head in [gradc.Except]. opts are those of [gradc.FromFS].
func Weights(files fs.FS, opts ...gradc.Option) (gradc.Option, error) {
	family := []gradc.Option{
		pretrained.Prefix("resnet", "embedder", "encoder"),
		gradc.AllowUnexpected("*classifier"),
		gradc.AllowMissing("*.num_batches_tracked"),
	}
	return pretrained.Weights(files, append(family, opts...)...)
}

// A Model is a ResNet with no head.
type Model struct{ layers nn.Sequential }

// New declares a network in the scope "resnet" of g.
func New(g *builder.Graph, c Config) *Model {
	if err := c.check(); err != nil {
		g.Errorf("%v", err)
		return &Model{}
	}
	g = g.Scope("resnet")
	layers := nn.Sequential{
		convolution(g.Scope("embedder").Scope("embedder"), c.NumChannels, c.EmbeddingSize, 7, 2),
		c.HiddenAct,
		nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x, 3, nn.Stride(2), nn.Padding(1)) }),
	}
	in := c.EmbeddingSize
	for i, out := range c.HiddenSizes {
		stage := g.Scope("encoder").Scope("stages").Scope(strconv.Itoa(i))
		for j := range c.Depths[i] {
			stride := 1
			if j == 0 && (i > 0 || c.DownsampleInFirstStage) {
				stride = 2
			}
			layers = append(layers, block(stage.Scope("layers").Scope(strconv.Itoa(j)), c, in, out, stride))
			in = out
		}
	}
	return &Model{layers}
}

// Apply turns pictures [batch, channels, height, width] into the last hidden state, which has the
// last of HiddenSizes as its channels, and usually a 32nd of the height and the width.
func (m *Model) Apply(pictures builder.Value) builder.Tensor { return m.layers.Apply(pictures) }

// Features returns the mean of the last hidden state over each picture, [batch, channels].
func (m *Model) Features(pictures builder.Value) builder.Tensor { return m.Apply(pictures).Mean(2, 3) }

// block declares two or three convolutions, whose result is added to their input.
func block(g *builder.Graph, c Config, in, out, stride int) nn.Layer {
	relu := nn.Func(builder.Tensor.ReLU) // within a block, whatever HiddenAct is
	conv := func(i, in, out, kernel, stride int) nn.Layer {
		return convolution(g.Scope("layer").Scope(strconv.Itoa(i)), in, out, kernel, stride)
	}
	var branch nn.Sequential
	switch narrow := out / 4; {
	case c.LayerType == "basic":
		branch = nn.Sequential{conv(0, in, out, 3, stride), relu, conv(1, out, out, 3, 1)}
	case c.DownsampleInBottleneck:
		branch = nn.Sequential{conv(0, in, narrow, 1, stride), relu, conv(1, narrow, narrow, 3, 1), relu, conv(2, narrow, out, 1, 1)}
	default:
		branch = nn.Sequential{conv(0, in, narrow, 1, 1), relu, conv(1, narrow, narrow, 3, stride), relu, conv(2, narrow, out, 1, 1)}
	}
	var shortcut nn.Sequential
	if in != out || stride != 1 {
		shortcut = convolution(g.Scope("shortcut"), in, out, 1, stride)
	}
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		return c.HiddenAct.Apply(branch.Apply(x).Add(shortcut.Apply(x)))
	})
}

// convolution declares one with its norm.
func convolution(g *builder.Graph, in, out, kernel, stride int) nn.Sequential {
	return nn.Sequential{
		nn.NewConv2d(g.Scope("convolution"), in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2), nn.NoBias()),
		nn.NewBatchNorm(g.Scope("normalization"), out),
	}
}

// NewImageClassifier declares a model that turns pictures into logits [batch, labels]. The head
// is in the scope "classifier".
func NewImageClassifier(g *builder.Graph, c Config) nn.Layer {
	m := New(g, c)
	if m.layers == nil {
		return m // New has said why
	}
	features := nn.Func(func(x builder.Tensor) builder.Tensor { return m.Features(x) })
	return nn.Sequential{features, nn.NewLinear(g.Scope("classifier").Scope("1"), c.HiddenSizes[len(c.HiddenSizes)-1], len(c.Labels))}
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
