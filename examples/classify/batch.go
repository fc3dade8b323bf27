package main

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

// An example is a row as the model takes it.
type example struct {
	ids   []int32
	label int64
}

// encode tokenizes the rows, and cuts each text where the model's settings say.
func encode(out io.Writer, rows []row, tok *tokenizer.Tokenizer, config bert.Config) ([]example, error) {
	limit := min(cmp.Or(tok.MaxLength(), config.MaxLength()), config.MaxLength())
	var examples []example
	cut := 0
	for _, r := range rows {
		ids, err := tok.Encode(r.text)
		if len(ids) > limit {
			cut++
			ids, err = tok.Encode(r.text, tokenizer.Truncate(limit))
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		examples = append(examples, example{ids, r.label})
	}
	if cut > 0 {
		fmt.Fprintf(out, "the model reads %d tokens of a text, which cuts %d of them\n", limit, cut)
	}
	return examples, nil
}

// usualLength is the most tokens that the texts of a full batch have. Longer ones
// come in smaller batches, so that a few of them do not decide how much memory is needed.
const usualLength = 128

// batches deals the examples into batches, in a new random order. Texts of like
// length go together, which saves padding, and every epoch has the same shapes.
func (t *trainer) batches(examples []example) [][]example {
	length := func(e example) int { return pretrained.Bucket(len(e.ids)) }
	examples = slices.Clone(examples)
	shuffle(t.random, examples)
	slices.SortStableFunc(examples, func(a, b example) int { return cmp.Compare(length(b), length(a)) })
	var batches [][]example
	for len(examples) > 0 {
		size := t.batch * usualLength / max(length(examples[0]), usualLength)
		size = min(max(size, 1), len(examples))
		batches = append(batches, examples[:size])
		examples = examples[size:]
	}
	shuffle(t.random, batches)
	return batches
}

func shuffle[T any](random *rand.Rand, list []T) {
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

// pad returns the arguments for a batch.
func pad(config bert.Config, examples []example) (batch bert.Batch, labels []int64, err error) {
	var ids [][]int32
	for _, e := range examples {
		ids = append(ids, e.ids)
		labels = append(labels, e.label)
	}
	batch, err = config.Pad(ids, nil)
	return batch, labels, err
}
