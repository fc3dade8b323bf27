package bert_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/internal/published"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

// texts are those of testdata/make.py.
var texts = []string{"a b c d e f g", "", "c [PAD] a B", strings.Repeat("g ", 15)}

func embed(t *testing.T, e *bert.Embedder, texts ...string) []float32 {
	return slices.Concat(must(e.Embed(t.Context(), texts))...)
}

func TestEmbedder(t *testing.T) {
	files, want := tiny("sentence")
	e := must(bert.LoadEmbedder(files))
	published.Close(t, "vectors", embed(t, e, texts...), want.Vectors, tolerance)
	if got := embed(t, e); len(got) > 0 {
		t.Errorf("no texts give %v", got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := e.Embed(ctx, texts); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled, it gives %v", err)
	}
}

func TestEmbedderOfAnOlderVersion(t *testing.T) {
	files, want := tiny("sentence")
	set(files, "tokenizer_config.json", `"model_max_length": 20`)
	files["sentence_bert_config.json"].Data = []byte(`{"max_seq_length": 10, "do_lower_case": true}`)
	files["1_Pooling/config.json"].Data = []byte(`{"pooling_mode_lasttoken": true, "pooling_mode_cls_token": true,
		"pooling_mode_max_tokens": true, "pooling_mode_mean_tokens": true, "pooling_mode_mean_sqrt_len_tokens": true,
		"pooling_mode_weightedmean_tokens": true}`)
	delete(files, "3_Normalize/config.json")
	got := embed(t, must(bert.LoadEmbedder(files)), strings.ToUpper(texts[0]), texts[1])
	published.Close(t, "vectors", got, want.Vectors[:10], tolerance)
}

func TestEmbedderOfAPlainEncoder(t *testing.T) {
	files, want := tiny("sentence")
	delete(files, "modules.json")
	e := must(bert.LoadEmbedder(files))
	published.Close(t, "means", embed(t, e, texts...), want.Means, tolerance)

	_, err := e.Embed(t.Context(), []string{"a", strings.Repeat("a ", 25)})
	wantError(t, err, "text 2: it has 27 tokens, and the model takes at most 26")
	_, err = e.Embed(t.Context(), []string{"a", "b", "\xff"})
	if bad, ok := errors.AsType[*bert.TextError](err); !ok || bad.Index != 2 {
		t.Errorf("invalid UTF-8 gives %v", err)
	}

	// Texts that share rows must not see each other.
	random := rand.New(rand.NewPCG(1, 1))
	var many []string
	var alone []float32
	for range 300 {
		var text string
		for range random.IntN(25) * random.IntN(2) {
			text += string(rune('a'+random.IntN(7))) + " "
		}
		many = append(many, text)
		alone = append(alone, embed(t, e, text)...)
	}
	published.Close(t, "many texts", embed(t, e, many...), alone, tolerance)
}

func TestBadPipeline(t *testing.T) {
	for _, test := range []struct{ file, change, want string }{
		{"1_Pooling/config.json", `"pooling_mode": "median"`, `pooling_mode "median" is not implemented`},
		{"1_Pooling/config.json", `"include_prompt": false`, "include_prompt is false"},
		{"2_Dense/config.json", `"activation_function": "my.Own"`, `"my.Own" is not implemented`},
		{"2_Dense/config.json", `"use_residual": true`, "use_residual"},
		{"config_sentence_transformers.json", `"truncate_dim": 2`, "truncate_dim"},
		{"config_sentence_transformers.json", `"model_type": "SparseEncoder"`, "SparseEncoder"},
		{"sentence_bert_config.json", `"transformer_task": "fill-mask"`, "transformer_task"},
	} {
		files, _ := tiny("sentence")
		set(files, test.file, test.change)
		_, err := bert.LoadEmbedder(files)
		wantError(t, err, test.want)
	}
	for modules, want := range map[string]string{
		`[]`:                           "no Pooling",
		`[{"type": "my.Transformer"}]`: `"my.Transformer" is not implemented`,
		`[{"type": "sentence_transformers.models.Transformer", "path": "../x"}]`: "invalid",
	} {
		_, err := bert.LoadEmbedder(fstest.MapFS{"modules.json": {Data: []byte(modules)}})
		wantError(t, err, want)
	}
}

func TestClassifier(t *testing.T) {
	for _, name := range []string{"bert-sequence", "roberta-sequence"} {
		files, want := tiny(name)
		if want.Types != nil {
			set(files, "tokenizer_config.json", `"model_input_names": ["input_ids", "token_type_ids"]`)
		}
		c := must(bert.LoadClassifier(files))
		if labels := c.Labels(); !slices.Equal(labels, []string{"no", "maybe", "yes"}) {
			t.Errorf("the labels are %q", labels)
		}
		published.Close(t, name, slices.Concat(must(c.Classify(t.Context(), texts))...), want.Single, tolerance)
		pairs := [][2]string{{texts[0], texts[1]}, {texts[1], texts[2]}, {texts[2], texts[3]}}
		published.Close(t, name+" on pairs", slices.Concat(must(c.ClassifyPairs(t.Context(), pairs))...), want.Logits, tolerance)
	}
	files, _ := tiny("bert-token")
	_, err := bert.LoadClassifier(files)
	wantError(t, err, "BertForTokenClassification, which does not classify texts")
}

func TestClassifierCutsTextsIfAsked(t *testing.T) {
	files, _ := tiny("bert-sequence")
	c := must(bert.LoadClassifier(files))
	long := strings.Repeat("a b ", 50)
	_, err := c.Classify(t.Context(), []string{long})
	wantError(t, err, "it has 102 tokens")
	got := must(c.Classify(t.Context(), []string{long}, tokenizer.Truncate(5)))
	published.Close(t, "a text", got[0], must(c.Classify(t.Context(), []string{"a b a"}))[0], 0)
	got = must(c.ClassifyPairs(t.Context(), [][2]string{{"c", long}}, tokenizer.Truncate(6)))
	published.Close(t, "a pair", got[0], must(c.ClassifyPairs(t.Context(), [][2]string{{"c", "a b"}}))[0], 0)
}

func TestTheTokenizerSaysWhetherAPairHasTypes(t *testing.T) {
	score := func(settings string, pair [2]string) []float32 {
		files, _ := tiny("bert-sequence")
		set(files, "tokenizer_config.json", settings)
		return must(must(bert.LoadClassifier(files)).ClassifyPairs(t.Context(), [][2]string{pair}))[0]
	}
	for settings, hasTypes := range map[string]bool{
		`"tokenizer_class": "BertTokenizer"`:                                     true,
		`"tokenizer_class": "BertTokenizer", "model_input_names": ["input_ids"]`: false,
		`"tokenizer_class": "PreTrainedTokenizerFast"`:                           false,
	} {
		// These have the same tokens, so only types can tell them apart.
		early := score(settings, [2]string{"a", "b [SEP] c"})
		late := score(settings, [2]string{"a [SEP] b", "c"})
		if slices.Equal(early, late) == hasTypes {
			t.Errorf("with %s, the scores are %v and %v", settings, early, late)
		}
	}
}
