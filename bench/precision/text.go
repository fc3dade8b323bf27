package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/lm"
)

// windowTokens is the length of the pieces in which a text is scored.
const windowTokens = 512

// decoding has a generator continue a prompt, with the likeliest token at each step.
func decoding(files fs.FS, opts []gradc.Option) (turn, error) {
	model, err := lm.Load(files)
	if err != nil {
		return nil, err
	}
	generator, err := model.NewGenerator(opts...)
	if err != nil {
		return nil, err
	}
	bytes := weightBytes(model)
	text := make([]int32, *prompt)
	for i := range text {
		text[i] = int32(100 + i)
	}
	return func() (figures, error) {
		next, stop := iter.Pull2(generator.Tokens(context.Background(), text, lm.Settings{}))
		defer stop()
		step := func() error {
			_, err, _ := next()
			return err
		}
		if err := step(); err != nil { // which reads the prompt
			return figures{}, err
		}
		seconds, err := median(step)
		return figures{Seconds: seconds, Bytes: bytes}, err
	}, nil
}

// weighing finds the bytes of a language model's weights.
func weighing(files fs.FS, _ []gradc.Option) (turn, error) {
	model, err := lm.Load(files)
	return func() (figures, error) { return figures{Bytes: weightBytes(model)}, nil }, err
}

func weightBytes(model *lm.Model) (bytes int) {
	built, _ := builder.Build(func(g *builder.Graph) { model.Declare(g.WithPrecision(precision)) })
	for _, v := range built.Module.Variables {
		bytes += v.Type.Bytes()
	}
	return bytes
}

// scoring finds the perplexity of the input's first windows, one for each step.
func scoring(files fs.FS, opts []gradc.Option) (turn, error) {
	model, err := lm.Load(files)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(*input)
	if err != nil {
		return nil, err
	}
	tokens, err := model.Tokenizer.Encode(string(text))
	if err != nil {
		return nil, err
	}
	windows := min(*steps, len(tokens)/windowTokens)
	if windows == 0 {
		return nil, errors.New("the text is shorter than one window")
	}
	weights, err := model.Weights()
	if err != nil {
		return nil, err
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		body, head := model.Declare(g)
		g.Func("Loss", func(f *builder.Func) {
			const n = windowTokens - 1
			window := f.Input("tokens", ir.I32, 1, windowTokens)
			logits := head.Apply(body.Apply(window.Narrow(1, 0, n)))
			f.Output("loss", loss.CrossEntropy(logits.Flatten(0, 1), window.Narrow(1, 1, n).Flatten()))
		})
	}, append(opts, weights)...)
	if err != nil {
		return nil, err
	}
	return func() (figures, error) {
		total := 0.0
		for window := range slices.Chunk(tokens[:windows*windowTokens], windowTokens) {
			var mean float32
			if err := prog.Func("Loss").Call(window, &mean); err != nil {
				return figures{}, err
			}
			total += float64(mean)
		}
		return figures{Perplexity: math.Exp(total / float64(windows)), Tokens: windows * windowTokens}, nil
	}, nil
}

// embedding encodes the input's batch, and takes the mean of each text's hidden states.
func embedding(files fs.FS, opts []gradc.Option) (turn, error) {
	data, err := os.ReadFile(*input)
	if err != nil {
		return nil, err
	}
	var batch [][]int32
	if err := json.Unmarshal(data, &batch); err != nil {
		return nil, err
	}
	if len(batch) == 0 {
		return nil, errors.New("the batch is empty")
	}
	config, err := bert.ReadConfig(files)
	if err != nil {
		return nil, err
	}
	weights, err := bert.Weights(files)
	if err != nil {
		return nil, err
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		encoder := bert.New(g, config)
		g.Func("Embed", func(f *builder.Func) {
			ids := f.Input("ids", ir.I32, len(batch), len(batch[0]))
			f.Output("embeddings", encoder.Apply(bert.Input{IDs: ids, Mask: ids.Ne(config.PadTokenID)}).Mean(1))
		})
	}, append(opts, weights)...)
	if err != nil {
		return nil, err
	}
	ids := slices.Concat(batch...)
	return func() (result figures, err error) {
		result.Seconds, err = median(func() error { return prog.Func("Embed").Call(ids, &result.Embeddings) })
		return result, err
	}, nil
}
