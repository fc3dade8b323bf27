package tokenizer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

func TestLimits(t *testing.T) {
	const double = `{"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}`
	// nested puts each step in a Sequence of its own, inside that of the step before.
	nested := func(key, step string, n int) string {
		return strings.Repeat(`{"type": "Sequence", "`+key+`": [`+step+",", n) + step + strings.Repeat("]}", n)
	}
	long := strings.Repeat("a", 5000)
	for _, c := range []struct{ stage, want string }{
		{`"normalizer": ` + nested("normalizers", double, 40), "normalizer: it would make a text more than 32 times as long"},
		{`"normalizer": ` + strings.Replace(double, "aa", long, 1), "32 times as long"},
		{`"pre_tokenizer": ` + nested("pretokenizers", `{"type": "ByteLevel"}`, 40), "pre_tokenizer: it would make"},
		{`"decoder": ` + nested("decoders", double, 40), "decoder: it would make"},
		{`"normalizer": ` + nested("normalizers", `{"type": "NFC"}`, 1024), "1025 steps, and the limit is 1024"},
		{`"added_tokens": ["` + long + `"]`, "5000 bytes, and the limit is 4096"},
		{`"model": {"type": "Unigram", "vocab": [["` + long + `", 0]]}`, "5000 bytes, and the limit is 4096"},
	} {
		text := `{` + c.stage + `}`
		if !strings.HasPrefix(c.stage, `"model"`) {
			text = `{"model": {"vocab": {"a": 0}, "merges": []}, ` + text[1:]
		}
		fuzztest.Frugal(t, len(text), func() {
			tok, err := tokenizer.Load(files{"tokenizer.json": text}.fs())
			if err == nil {
				_, err = tok.Encode(long)
			}
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%.100s: got %v, want %q", c.stage, err, c.want)
			}
		})
	}
}

func TestTruncationStopsEarlyAndChangesNothing(t *testing.T) {
	for _, family := range tiny {
		tok := loadTiny(t, family)
		for i, line := range variedLines(60) {
			whole := encode(t, tok, line, tokenizer.Bare())
			cut := encode(t, tok, line, tokenizer.Bare(), tokenizer.Truncate(1+i%9))
			if len(cut) != min(len(whole), 1+i%9) || !slices.Equal(cut, whole[:len(cut)]) && !slices.Equal(cut, whole[len(whole)-len(cut):]) {
				t.Errorf("%s: %v is cut to %v", family, whole, cut)
			}
		}
	}
	tok := loadTiny(t, "bert")
	text := strings.Repeat("!", 1<<20) // a word for each byte
	fuzztest.Frugal(t, 0, func() { encode(t, tok, text, tokenizer.Truncate(8)) })
}
