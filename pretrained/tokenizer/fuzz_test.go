package tokenizer_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

func FuzzLoad(f *testing.F) {
	seeds := [][]byte{
		fuzztest.Pack(files{
			"config.json":             `{"model_type": "bert"}`,
			"vocab.txt":               "[PAD]\n[UNK]\n[CLS]\n[SEP]\nthe\n##s\n",
			"added_tokens.json":       `{"Zig": 6, "<E>": 7}`,
			"special_tokens_map.json": `{"additional_special_tokens": ["<E>"], "cls_token": {"content": "[PAD]", "lstrip": true}}`,
		}),
		fuzztest.Pack(files{
			"tokenizer_config.json": `{"tokenizer_class": "RobertaTokenizer", "extra_special_tokens": {"image_token": "<I>"}}`,
			"vocab.json":            `{"<s>": 0, "</s>": 1, "a": 2, "Ġ": 3, "aa": 4, "Ġaa": 5}`,
			"merges.txt":            "#version: 0.2\na a\nĠ aa\n",
		}),
	}
	for _, family := range tiny {
		seeds = append(seeds, fuzztest.Pack(tinyFiles(f, family)))
	}
	fuzztest.Target{
		Seeds: seeds,
		Edits: append(fuzztest.JSONEdits(),
			fuzztest.Byte,
			fuzztest.Swap(`"type":"\w+"`),
			fuzztest.Swap(`[A-Za-z0-9+/]{16}`), // in a charsmap
		),
		Variants: 300,
		Check:    checkLoad,
	}.Run(f)
}

func checkLoad(t *testing.T, data []byte) {
	var tok *tokenizer.Tokenizer
	fuzztest.Frugal(t, len(data), func() { tok, _ = tokenizer.Load(fuzztest.Unpack(data)) })
	if tok == nil {
		return
	}
	for _, line := range awkwardLines {
		if ids, err := tok.Encode(line); err == nil {
			checkEncoding(t, tok, line, ids)
		}
	}
}

func FuzzEncode(f *testing.F) {
	tokenizers := map[string]*tokenizer.Tokenizer{}
	for _, family := range tiny {
		tokenizers[family] = loadTiny(f, family)
	}
	for _, line := range variedLines(40) {
		f.Add(line)
	}
	f.Add("caf\xe9")
	f.Fuzz(func(t *testing.T, text string) {
		for family, tok := range tokenizers {
			var ids []int32
			var err error
			fuzztest.Frugal(t, len(text), func() { ids, err = tok.Encode(text) })
			if (err == nil) != utf8.ValidString(text) {
				t.Fatalf("%s: the error is %v", family, err)
			}
			if err != nil {
				continue
			}
			checkEncoding(t, tok, text, ids)
			// A byte-level model without a normalizer loses nothing.
			if got := tok.DecodeAll(ids); family == "llama3" && got != "<s>"+text {
				t.Errorf("the text comes back as %q", got)
			}
		}
	})
}

// checkEncoding checks what holds of any tokenizer's ids for a text.
func checkEncoding(t *testing.T, tok *tokenizer.Tokenizer, text string, ids []int32) {
	var streamed strings.Builder
	stream := tok.NewStream(nil)
	backwards := slices.Clone(ids) // which breaks characters that span tokens
	slices.Reverse(backwards)
	for _, id := range backwards {
		if _, ok := tok.Token(id); !ok || id < 0 || int(id) >= tok.Len() {
			t.Errorf("the id %d of %q is not among the %d of the vocabulary", id, text, tok.Len())
		}
		streamed.WriteString(stream.Next(id))
	}
	streamed.WriteString(stream.Flush())
	if whole := tok.Decode(backwards); whole != streamed.String() || !utf8.ValidString(whole) {
		t.Errorf("%v decodes to %q, and streams as %q", backwards, whole, &streamed)
	}

	limit := 5 + len(text)%8
	pair, typeIDs, err := tok.EncodePair(text, "the model", tokenizer.Truncate(limit))
	if err == nil && (len(pair) != len(typeIDs) || len(pair) > limit) {
		t.Errorf("a pair that is cut to %d has %d ids and %d type ids", limit, len(pair), len(typeIDs))
	}
}
