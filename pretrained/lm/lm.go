// Package lm generates text with causal language models: those of packages llama and gpt2,
// and any of your own.
//
// [Load] finds a model's family, and [Model.NewGenerator] compiles it with a key-value cache.
// [Generator.Text] then continues a prompt, with the [Settings] that [ReadSettings] finds or with yours.
package lm

import (
	"fmt"
	"io/fs"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/gpt2"
	"github.com/gradc/gradc/pretrained/llama"
	"github.com/gradc/gradc/pretrained/peft"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

// A Decoder is a language model without its head, such as a [llama.Model].
type Decoder interface {
	// Apply turns tokens [batch, time] into hidden states [batch, time, width].
	Apply(tokens builder.Value) builder.Tensor
	// NewCache declares the caches of its layers, with room for so many positions.
	NewCache(g *builder.Graph, batch, room int) []*nn.KVCache
	// Continue is like Apply for tokens that begin at the position start, after those in the cache.
	Continue(tokens, start builder.Value, cache []*nn.KVCache) builder.Tensor
}

// A Model is a language model that has not been compiled yet, of any family.
type Model struct {
	// Declare declares the model in a graph. The head turns hidden states into logits.
	Declare func(g *builder.Graph) (body Decoder, head nn.Layer)
	// Weights returns the option of [gradc.Compile] that loads the model, given options for [gradc.FromFS].
	Weights func(opts ...gradc.Option) (gradc.Option, error)
	// MaxLength is the most tokens that the model can read: its context.
	MaxLength int
	Tokenizer *tokenizer.Tokenizer

	// Room is the most positions that a generator's cache holds. If it is 0, that is
	// MaxLength, but at most 8,192.
	Room int
	// Adapter, unless it is nil, is merged into a generator's weights.
	Adapter *peft.Adapter
}

// Load reads the settings and the tokenizer of a Llama, Qwen2 or GPT-2 model.
func Load(files fs.FS) (*Model, error) {
	modelType, err := pretrained.ModelType(files)
	if err != nil {
		return nil, err
	}
	var m *Model
	switch modelType {
	case "llama", "qwen2":
		m, err = openLlama(files)
	case "gpt2":
		m, err = openGPT2(files)
	default:
		err = fmt.Errorf("config.json: the architecture %q is not implemented as a language model: "+
			"use a model whose model_type is llama, qwen2 or gpt2", modelType)
	}
	if err != nil {
		return nil, err
	}
	if m.Tokenizer, err = tokenizer.Load(files); err != nil {
		return nil, err
	}
	return m, nil
}

func openLlama(files fs.FS) (*Model, error) {
	c, err := llama.ReadConfig(files)
	return &Model{
		Declare: func(g *builder.Graph) (Decoder, nn.Layer) {
			m := llama.NewCausalLM(g, c)
			return m.Model, m.Head
		},
		Weights:   func(opts ...gradc.Option) (gradc.Option, error) { return llama.Weights(files, opts...) },
		MaxLength: c.MaxPositionEmbeddings,
	}, err
}

func openGPT2(files fs.FS) (*Model, error) {
	c, err := gpt2.ReadConfig(files)
	return &Model{
		Declare: func(g *builder.Graph) (Decoder, nn.Layer) {
			m := gpt2.NewCausalLM(g, c)
			return m.Model, m.Head
		},
		Weights:   func(opts ...gradc.Option) (gradc.Option, error) { return gpt2.Weights(files, opts...) },
		MaxLength: c.NPositions,
	}, err
}
