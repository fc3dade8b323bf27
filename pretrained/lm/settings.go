package lm

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// Settings say how a generator chooses tokens, and when it stops. With the zero Settings, it
// takes the likeliest token each time, and goes on until the text is too long.
//
// The first five apply in the order given here, as they do in transformers.
type Settings struct {
	// RepetitionPenalty, if above 1, makes the tokens that the text already has less likely.
	// A positive logit is divided by it, and a negative one multiplied. 0 stands for 1.
	RepetitionPenalty float64
	// Temperature divides the logits. If it is 0, the likeliest token is taken.
	Temperature float64
	// TopK, unless it is 0, keeps only so many of the likeliest tokens, and those that tie with them.
	TopK int
	// TopP, unless it is 0, keeps the fewest likeliest tokens that together have this probability.
	TopP float64
	// MinP drops the tokens whose probability is less than this part of the likeliest's.
	MinP float64
	// Seed decides the random choices. Give each text its own, for different texts.
	Seed int64

	// MaxTokens, unless it is 0, is the most tokens to generate.
	MaxTokens int
	// EndTokens end the text.
	EndTokens []int32
}

// fixedSettings are the ways of decoding that are not implemented, each with the value that turns it off.
var fixedSettings = modelfile.Fixed{
	"num_beams": "1", "num_beam_groups": "1", "penalty_alpha": "0", "dola_layers": "null", "guidance_scale": "1",
	"top_h": "null", "typical_p": "1", "epsilon_cutoff": "0", "eta_cutoff": "0",
	"min_length": "0", "min_new_tokens": "0", "stop_strings": "[]", "exponential_decay_length_penalty": "null",
	"no_repeat_ngram_size": "0", "encoder_no_repeat_ngram_size": "0", "encoder_repetition_penalty": "1",
	"bad_words_ids": "[]", "force_words_ids": "[]", "suppress_tokens": "[]", "begin_suppress_tokens": "[]", "sequence_bias": "null",
	"forced_bos_token_id": "null", "forced_eos_token_id": "null", "token_healing": "false", "watermarking_config": "null",
}

// ReadSettings returns the settings that a model comes with: those of generation_config.json,
// or else of config.json. One that is not implemented, such as num_beams, is an error.
//
// max_new_tokens becomes MaxTokens. max_length, which would count the prompt too, is not read.
func ReadSettings(files fs.FS) (Settings, error) {
	file := struct {
		Sample            bool                  `json:"do_sample"`
		RepetitionPenalty float64               `json:"repetition_penalty"`
		Temperature       float64               `json:"temperature"`
		TopK              int                   `json:"top_k"`
		TopP              float64               `json:"top_p"`
		MinP              float64               `json:"min_p"`
		MaxTokens         int                   `json:"max_new_tokens"`
		EndTokens         modelfile.List[int32] `json:"eos_token_id"`
	}{Temperature: 1, TopK: 50}

	name := "generation_config.json"
	err := modelfile.ReadJSON(files, name, &file, fixedSettings)
	if errors.Is(err, fs.ErrNotExist) {
		name = "config.json"
		err = modelfile.ReadJSON(files, name, &file, fixedSettings)
	}
	if err != nil {
		return Settings{}, err
	}
	s := Settings{
		RepetitionPenalty: file.RepetitionPenalty,
		TopK:              file.TopK,
		TopP:              file.TopP,
		MinP:              file.MinP,
		MaxTokens:         file.MaxTokens,
		EndTokens:         file.EndTokens,
	}
	if file.Sample {
		s.Temperature = file.Temperature
	}
	if err := s.check(); err != nil {
		return Settings{}, fmt.Errorf("%s: %w", name, err)
	}
	return s, nil
}

func (s Settings) check() error {
	for _, setting := range []struct {
		name  string
		value float64
	}{
		{"the repetition penalty", s.RepetitionPenalty},
		{"the temperature", s.Temperature},
		{"top-k", float64(s.TopK)},
		{"top-p", s.TopP},
		{"min-p", s.MinP},
		{"the number of tokens", float64(s.MaxTokens)},
	} {
		if !(setting.value >= 0) || math.IsInf(setting.value, 0) {
			return fmt.Errorf("%s must be finite and at least 0, not %v", setting.name, setting.value)
		}
	}
	if s.TopP > 1 {
		return fmt.Errorf("top-p is a probability, and cannot be %v", s.TopP)
	}
	if s.MinP > 1 {
		return fmt.Errorf("min-p is a part of a probability, and cannot be %v", s.MinP)
	}
	return nil
}
