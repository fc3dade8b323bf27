package lm

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func logitsOf(probabilities ...float64) (logits []float32) {
	for _, p := range probabilities {
		logits = append(logits, float32(math.Log(p)))
	}
	return logits
}

func TestTokensAreDrawnAsOftenAsTheyShouldBe(t *testing.T) {
	const draws = 20000
	logits := logitsOf(0.1, 0.4, 0, 0.05, 0.2, 0.1, 0.15)
	for _, c := range []struct {
		Settings
		want []float64 // in proportion
	}{
		{Settings{TopK: 3}, []float64{0, 1, 0, 0, 0, 0, 0}},
		{Settings{Temperature: 1e-300}, []float64{0, 1, 0, 0, 0, 0, 0}},
		{Settings{Temperature: 1}, []float64{10, 40, 0, 5, 20, 10, 15}},
		{Settings{Temperature: 1, TopK: 100, TopP: 1}, []float64{10, 40, 0, 5, 20, 10, 15}},
		{Settings{Temperature: 0.5}, []float64{100, 1600, 0, 25, 400, 100, 225}},
		{Settings{Temperature: 1, TopK: 2}, []float64{0, 40, 0, 0, 20, 0, 0}},
		{Settings{Temperature: 1, TopK: 4}, []float64{10, 40, 0, 0, 20, 10, 15}}, // with a tie
		{Settings{Temperature: 1, TopP: 0.01}, []float64{0, 1, 0, 0, 0, 0, 0}},
		{Settings{Temperature: 1, TopP: 0.7}, []float64{0, 40, 0, 0, 20, 0, 15}},
		{Settings{Temperature: 1, TopK: 3, TopP: 0.7}, []float64{0, 40, 0, 0, 20, 0, 0}}, // of what top-k leaves
		{Settings{Temperature: 0.5, TopP: 0.7}, []float64{0, 1600, 0, 0, 400, 0, 0}},
		{Settings{Temperature: 1, MinP: 0.3}, []float64{0, 40, 0, 0, 20, 0, 15}},
		{Settings{Temperature: 0.5, MinP: 0.2}, []float64{0, 1600, 0, 0, 400, 0, 0}},
		{Settings{Temperature: 1, TopP: 0.7, MinP: 0.3}, []float64{0, 40, 0, 0, 20, 0, 15}}, // top-p sees what min-p drops
		{Settings{Temperature: 1, MinP: 1}, []float64{0, 1, 0, 0, 0, 0, 0}},
		{Settings{Temperature: 1, RepetitionPenalty: 2}, []float64{10, 16, 0, 5, 20, 10, 15}},
	} {
		s, err := newSampler(c.Settings)
		if err != nil {
			t.Fatal(err)
		}
		counts := make([]float64, len(logits))
		for range draws {
			token, err := s.choose(slices.Clone(logits), []int32{1, 1})
			if err != nil {
				t.Fatal(err)
			}
			counts[token]++
		}
		total := 0.0
		for _, share := range c.want {
			total += share
		}
		for token, share := range c.want {
			p := share / total
			if deviation := math.Sqrt(draws * p * (1 - p)); math.Abs(counts[token]-draws*p) > 4*deviation {
				t.Errorf("%+v: token %d came %v times, want about %.0f", c.Settings, token, counts[token], draws*p)
			}
		}
	}
}

func TestTheSeedDecidesTheDraws(t *testing.T) {
	draw := func(seed int64) (tokens []int32) {
		s, _ := newSampler(Settings{Temperature: 1, Seed: seed})
		for range 20 {
			token, _ := s.choose(make([]float32, 100), nil)
			tokens = append(tokens, token)
		}
		return tokens
	}
	if first := draw(1); !slices.Equal(first, draw(1)) || slices.Equal(first, draw(2)) {
		t.Errorf("the seeds 1, 1 and 2 give %v, %v and %v", first, draw(1), draw(2))
	}
}

func TestDamagedLogitsAreAnError(t *testing.T) {
	s, _ := newSampler(Settings{})
	for _, logits := range [][]float32{logitsOf(1, math.NaN(), 2), logitsOf(1, math.Inf(1)), logitsOf(0, 0)} {
		if token, err := s.choose(logits, nil); err == nil {
			t.Errorf("%v give the token %d, want an error", logits, token)
		}
	}
}

func TestReadSettings(t *testing.T) {
	read := func(name, text string) (Settings, error) {
		return ReadSettings(fstest.MapFS{name: {Data: []byte(text)}})
	}
	for text, want := range map[string]Settings{
		`{"eos_token_id": 2, "temperature": 0.6, "num_beams": 1}`: {TopK: 50, EndTokens: []int32{2}},
		`{"do_sample": true, "min_p": 0.1}`:                       {Temperature: 1, TopK: 50, MinP: 0.1},
		`{"do_sample": true, "eos_token_id": null}`:               {Temperature: 1, TopK: 50},
		`{"do_sample": true, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.1, "max_new_tokens": 9, "eos_token_id": [7, 8]}`: {
			Temperature: 0.7, TopK: 20, TopP: 0.8, RepetitionPenalty: 1.1, MaxTokens: 9, EndTokens: []int32{7, 8},
		},
	} {
		for _, name := range []string{"generation_config.json", "config.json"} {
			if got, err := read(name, text); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %+v, want %+v: %v", text, got, want, err)
			}
		}
	}
	for text, want := range map[string]string{
		`{"num_beams": 4}`:                       "num_beams is 4",
		`{"suppress_tokens": [1]}`:               "suppress_tokens",
		`{"min_p": 5}`:                           "min-p is a part",
		`{"top_p": 90}`:                          "top-p is a probability",
		`{"do_sample": true, "temperature": -1}`: "the temperature",
		`{"eos_token_id": "</s>"}`:               "generation_config.json",
	} {
		if _, err := read("generation_config.json", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", text, err, want)
		}
	}
}
