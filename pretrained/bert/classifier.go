package bert

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

// A Classifier gives logits for texts, or for pairs of texts. It is safe for concurrent use.
type Classifier struct {
	packed    packed
	tokenizer *tokenizer.Tokenizer
}

// LoadClassifier compiles a model that has been trained to classify whole texts, or to score
// pairs, as a reranker has. opts are those of [gradc.Compile].
func LoadClassifier(files fs.FS, opts ...gradc.Option) (*Classifier, error) {
	c, err := ReadConfig(files)
	if err != nil {
		return nil, err
	}
	// A classifier of tokens has weights of the same names and shapes.
	if len(c.Architectures) > 0 && !strings.HasSuffix(c.Architectures[0], "ForSequenceClassification") {
		return nil, fmt.Errorf("config.json: the model is a %s, which does not classify texts: fine-tune it first, and save it with pretrained.Save", c.Architectures[0])
	}
	tok, err := tokenizer.Load(files)
	if err != nil {
		return nil, err
	}
	weights, err := Weights(files)
	if err != nil {
		return nil, err
	}
	p, err := compilePacked(c, func(g *builder.Graph) (*Model, summary) {
		task := NewSequenceClassifier(g, c)
		return task.Encoder, func(hidden, mask builder.Tensor) builder.Tensor {
			return task.Head.Apply(CLS.Apply(hidden, mask).Unsqueeze(1)) // it reads only the first token
		}
	}, append([]gradc.Option{weights}, opts...))
	if err != nil {
		return nil, err
	}
	return &Classifier{p, tok}, nil
}

// Labels names the logits.
func (c *Classifier) Labels() []string { return slices.Clone(c.packed.config.Labels) }

// Classify returns the logits of each text. One with more than [Config.MaxLength] tokens is a
// [*TextError], unless [tokenizer.Truncate] cuts it. Give the options that the model's texts had in training.
func (c *Classifier) Classify(ctx context.Context, texts []string, opts ...tokenizer.Option) ([][]float32, error) {
	return c.packed.summarize(ctx, len(texts), func(i int) (encoded, error) {
		ids, err := c.tokenizer.Encode(texts[i], opts...)
		return encoded{ids: ids}, err
	})
}

// ClassifyPairs is [Classifier.Classify] for pairs, such as a query and a passage.
func (c *Classifier) ClassifyPairs(ctx context.Context, pairs [][2]string, opts ...tokenizer.Option) ([][]float32, error) {
	return c.packed.summarize(ctx, len(pairs), func(i int) (encoded, error) {
		ids, types, err := c.tokenizer.EncodePair(pairs[i][0], pairs[i][1], opts...)
		if !c.tokenizer.UsesTypes() || c.packed.config.TypeVocabSize == 1 {
			types = nil
		}
		return encoded{ids, types}, err
	})
}
