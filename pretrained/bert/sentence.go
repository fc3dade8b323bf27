package bert

// A sentence-transformers model lists its stages in modules.json: an encoder, a pooling, and then
// any linear layers and norms. Each stage has its settings, and its weights, in a folder.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// A pipeline is what a model does to a text, around its encoder.
type pipeline struct {
	encoder   fs.FS
	prompt    string // goes before each text
	lowerCase bool
	truncates bool
	maxLength int       // 0 for the tokenizer's
	poolings  []Pooling // their results are joined
	stages    []stage
	weights   []gradc.Option // of the stages
}

// A stage declares a layer that follows the pooling.
type stage func(*builder.Graph) nn.Layer

type module struct{ Type, Path string }

// class returns the module's name in the library, whose packages have moved between versions.
func (m module) class() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return ""
	}
	return strings.TrimPrefix(path.Ext(m.Type), ".")
}

func readPipeline(files fs.FS) (*pipeline, error) {
	var modules []module
	err := modelfile.ReadJSON(files, "modules.json", &modules, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return &pipeline{encoder: files, poolings: []Pooling{Mean}}, nil // as sentence-transformers does
	} else if err != nil {
		return nil, err
	}
	if len(modules) > limits.Modules {
		return nil, fmt.Errorf("modules.json lists %d modules, and the limit is %d", len(modules), limits.Modules)
	}
	p := &pipeline{truncates: true}
	if err := p.readPrompt(files); err != nil {
		return nil, err
	}
	for i, m := range modules {
		switch class := m.class(); {
		case i == 0 && class == "Transformer":
			err = p.readEncoder(files, m.Path)
		case i == 1 && class == "Pooling":
			err = p.readPooling(files, m.Path)
		case i > 1 && class == "Dense":
			err = p.readDense(files, m.Path, fmt.Sprintf("dense%d", i))
		case i > 1 && class == "Normalize":
			err = p.readNormalize(files, m.Path)
		default:
			err = fmt.Errorf("modules.json: %q is not implemented as module %d: use a model with Transformer, Pooling, and then only Dense or Normalize", m.Type, i)
		}
		if err != nil {
			return nil, err
		}
	}
	if p.poolings == nil {
		return nil, errors.New("modules.json has no Pooling: use a model that gives one vector for a text")
	}
	return p, nil
}

func readOptional(files fs.FS, name string, v any, fixed modelfile.Fixed) error {
	if err := modelfile.ReadJSON(files, name, v, fixed); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *pipeline) readPrompt(files fs.FS) error {
	var c struct {
		Prompts map[string]string `json:"prompts"`
		Default string            `json:"default_prompt_name"`
	}
	fixed := modelfile.Fixed{"model_type": `"SentenceTransformer"`, "truncate_dim": "null"}
	err := readOptional(files, "config_sentence_transformers.json", &c, fixed)
	p.prompt = c.Prompts[c.Default]
	return err
}

func (p *pipeline) readEncoder(files fs.FS, dir string) (err error) {
	if p.encoder, err = fs.Sub(files, cmp.Or(dir, ".")); err != nil {
		return fmt.Errorf("modules.json: %w", err)
	}
	var c struct {
		MaxSeqLength int  `json:"max_seq_length"`
		DoLowerCase  bool `json:"do_lower_case"`
	}
	fixed := modelfile.Fixed{
		"transformer_task":   `"feature-extraction"`,
		"module_output_name": `"token_embeddings"`,
		"modality_config":    `{"text": {"method": "forward", "method_output_name": "last_hidden_state"}}`,
		"processing_kwargs":  "{}",
		"tokenizer_args":     "{}",
		"config_args":        "{}",
	}
	for _, family := range []string{"bert", "roberta", "xlm-roberta", "camembert"} { // only old models have the others
		name := "sentence_" + family + "_config.json"
		if err := modelfile.ReadJSON(p.encoder, name, &c, fixed); !errors.Is(err, fs.ErrNotExist) {
			if c.MaxSeqLength < 0 {
				return fmt.Errorf("%s: max_seq_length is %d, and must be positive", name, c.MaxSeqLength)
			}
			p.maxLength = c.MaxSeqLength
			p.lowerCase = c.DoLowerCase
			return err
		}
	}
	return nil
}

func (p *pipeline) readPooling(files fs.FS, dir string) error {
	var c struct {
		Modes modelfile.List[Pooling] `json:"pooling_mode"`

		// Older models have these in its place.
		CLS          bool `json:"pooling_mode_cls_token"`
		Max          bool `json:"pooling_mode_max_tokens"`
		Mean         bool `json:"pooling_mode_mean_tokens"`
		MeanSqrtLen  bool `json:"pooling_mode_mean_sqrt_len_tokens"`
		WeightedMean bool `json:"pooling_mode_weightedmean_tokens"`
		LastToken    bool `json:"pooling_mode_lasttoken"`
	}
	fixed := modelfile.Fixed{}
	if p.prompt != "" {
		fixed["include_prompt"] = "true"
	}
	name := path.Join(dir, "config.json")
	if err := modelfile.ReadJSON(files, name, &c, fixed); err != nil {
		return err
	}
	all := []Pooling{CLS, Max, Mean, MeanSqrtLen, WeightedMean, LastToken}
	if len(c.Modes) > limits.Modules {
		return fmt.Errorf("%s: pooling_mode lists %d modes, and the limit is %d", name, len(c.Modes), limits.Modules)
	}
	for _, mode := range c.Modes {
		if !slices.Contains(all, mode) {
			return fmt.Errorf("%s: the pooling_mode %q is not implemented; these are: %v", name, mode, all)
		}
	}
	p.poolings = c.Modes
	for i, on := range []bool{c.CLS, c.Max, c.Mean, c.MeanSqrtLen, c.WeightedMean, c.LastToken} {
		if on && c.Modes == nil {
			p.poolings = append(p.poolings, all[i])
		}
	}
	if len(p.poolings) == 0 {
		p.poolings = []Pooling{Mean}
	}
	return nil
}

// onTheEmbedding holds for a stage that takes the result of the stage before it, and no more.
var onTheEmbedding = modelfile.Fixed{
	"module_input_name":  `"sentence_embedding"`,
	"module_output_name": `"sentence_embedding"`,
	"use_residual":       "false",
}

func (p *pipeline) readDense(files fs.FS, dir, scope string) error {
	const tanh = "torch.nn.modules.activation.Tanh"
	c := struct {
		In         int    `json:"in_features"`
		Out        int    `json:"out_features"`
		Bias       bool   `json:"bias"`
		Activation string `json:"activation_function"`
	}{Bias: true, Activation: tanh}
	name := path.Join(dir, "config.json")
	if err := modelfile.ReadJSON(files, name, &c, onTheEmbedding); err != nil {
		return err
	}
	activation, ok := map[string]pretrained.Activation{
		tanh:                               "tanh",
		"torch.nn.modules.activation.GELU": "gelu",
		"torch.nn.modules.activation.ReLU": "relu",
		"torch.nn.modules.linear.Identity": "linear",
	}[c.Activation]
	if !ok {
		return fmt.Errorf("%s: the activation_function %q is not implemented", name, c.Activation)
	}
	folder, err := fs.Sub(files, dir)
	if err != nil {
		return fmt.Errorf("modules.json: %w", err)
	}
	weights, err := pretrained.Weights(folder, gradc.Rename("linear", scope), gradc.Only(scope))
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	var bias nn.Option
	if !c.Bias {
		bias = nn.NoBias()
	}
	p.weights = append(p.weights, weights)
	p.stages = append(p.stages, func(g *builder.Graph) nn.Layer {
		return nn.Sequential{nn.NewLinear(g.Scope(scope), c.In, c.Out, bias), activation}
	})
	return nil
}

func (p *pipeline) readNormalize(files fs.FS, dir string) error {
	p.stages = append(p.stages, func(*builder.Graph) nn.Layer {
		return nn.Func(func(x builder.Tensor) builder.Tensor { return nn.Normalize(x, -1) })
	})
	return readOptional(files, path.Join(dir, "config.json"), new(struct{}), onTheEmbedding)
}

// declare declares all that follows the encoder.
func (p *pipeline) declare(g *builder.Graph) summary {
	var layers nn.Sequential
	for _, declare := range p.stages {
		layers = append(layers, declare(g))
	}
	return func(hidden, mask builder.Tensor) builder.Tensor {
		var pooled []builder.Tensor
		for _, pooling := range p.poolings {
			pooled = append(pooled, pooling.Apply(hidden, mask))
		}
		return layers.Apply(builder.Cat(1, pooled...))
	}
}
