package tokenizer_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/gradc/gradc/pretrained/tokenizer"
)

// files maps a model's file names to their content.
type files map[string]string

func (f files) fs() fs.FS {
	folder := fstest.MapFS{}
	for name, content := range f {
		folder[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return folder
}

func tinyFiles(t testing.TB, family string) files {
	f := files{}
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		data, err := os.ReadFile(filepath.Join("testdata", family, name))
		if err != nil {
			t.Fatal(err)
		}
		f[name] = string(data)
	}
	return f
}

func loadTiny(t testing.TB, family string) *tokenizer.Tokenizer {
	return load(t, tinyFiles(t, family).fs())
}

func encode(t testing.TB, tok *tokenizer.Tokenizer, text string, opts ...tokenizer.Option) []int32 {
	t.Helper()
	ids, err := tok.Encode(text, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return ids
}

// spell returns the tokens of a text, with spaces between them.
func spell(t *testing.T, tok *tokenizer.Tokenizer, text string) string {
	t.Helper()
	var tokens []string
	for _, id := range encode(t, tok, text) {
		token, _ := tok.Token(id)
		tokens = append(tokens, token)
	}
	return strings.Join(tokens, " ")
}

func TestTruncatesOnlyWhenAsked(t *testing.T) {
	tok := loadTiny(t, "bert") // whose tokenizer.json pads and truncates to 8
	text := strings.Repeat("the ", 100)
	for _, c := range []struct{ limit, want int }{{0, 102}, {tok.MaxLength(), 32}, {2, 2}, {500, 102}} {
		if got := len(encode(t, tok, text, tokenizer.Truncate(c.limit))); got != c.want {
			t.Errorf("Truncate(%d) gives %d ids, want %d", c.limit, got, c.want)
		}
	}
	for _, limit := range []int{1, -1} {
		if _, err := tok.Encode(text, tokenizer.Truncate(limit)); err == nil || !strings.Contains(err.Error(), "adds 2 special") {
			t.Errorf("Truncate(%d): %v", limit, err)
		}
	}
}

func TestInvalidUTF8(t *testing.T) {
	_, _, err := loadTiny(t, "roberta").EncodePair("fine", "\ufffd caf\xe9")
	if err == nil || !strings.Contains(err.Error(), "0xe9 at offset 7") {
		t.Errorf("got %v", err)
	}
}

func TestSettings(t *testing.T) {
	vocab := "\ufeff[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\nHi\r\nhi\r\n##s\r\n"
	bert := `{"model_type": "bert"}`
	for _, c := range []struct {
		name       string
		files      files
		text, want string
	}{
		{"vocab.txt as Windows saves it", files{"vocab.txt": vocab, "config.json": bert}, "His [MASK]", "[CLS] hi ##s [UNK] [UNK] [UNK] [SEP]"},
		{"cased", files{"vocab.txt": vocab, "config.json": bert, "tokenizer_config.json": "\ufeff" + `{"do_lower_case": false}`}, "His", "[CLS] Hi ##s [SEP]"},
		{"older added tokens", files{
			"vocab.txt": vocab, "config.json": bert,
			"added_tokens.json":       `{"Zig": 7, "<E>": 8}`,
			"special_tokens_map.json": `{"additional_special_tokens": ["<E>"], "cls_token": {"content": "[PAD]"}}`,
		}, "ZIG<E><e>", "[PAD] zig <E> [UNK] [UNK] [UNK] [SEP]"},
		{"newer added tokens", files{
			"vocab.txt":             vocab,
			"tokenizer_config.json": `{"tokenizer_class": "DistilBertTokenizerFast", "added_tokens_decoder": {"7": {"content": "<E>"}}, "image_token": "<I>"}`,
		}, "hi<E><I>", "[CLS] hi <E> <I> [SEP]"},
		{"a stage that the class does not know", files{
			"config.json": `{"model_type": "gpt2"}`,
			"tokenizer.json": `{"model": {"vocab": {"1": 0, "11": 1}, "merges": ["1 1"]},
				"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": true}, {"type": "ByteLevel"}]}}`,
		}, "11", "1 1"},
		{"split_special_tokens", files{"vocab.txt": vocab, "config.json": bert, "tokenizer_config.json": `{"split_special_tokens": true, "add_bos_token": false, "num_image_token": 4}`}, "[SEP]", "[CLS] [UNK] [UNK] [UNK] [SEP]"},
		{"vocab.json and merges.txt", files{
			"config.json": `{"model_type": "roberta"}`,
			"vocab.json":  `{"<s>": 0, "</s>": 1, "a": 2, "Ġ": 3, "aa": 4, "Ġaa": 5}`,
			"merges.txt":  "#version: 0.2\r\na a\r\nĠ aa\r\n",
		}, "a aaa", "<s> a Ġaa a </s>"},
	} {
		if got := spell(t, load(t, c.files.fs()), c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestSpecial(t *testing.T) {
	tok := loadTiny(t, "qwen2")
	if id, ok := tok.Special(tokenizer.EOS); !ok || id != 0 {
		t.Errorf("EOS is %d, %t", id, ok)
	}
	if id, ok := tok.Special(tokenizer.BOS); ok {
		t.Errorf("BOS is %d", id)
	}
	if id, ok := tok.ID("<|im_end|>"); !ok || int(id) != tok.Len()-1 {
		t.Errorf("the last added token is %d of %d", id, tok.Len())
	}
	if text := tok.DecodeAll([]int32{-1, int32(tok.Len())}); text != "" || tok.MaxLength() != 0 {
		t.Errorf("ids outside the vocabulary give %q, and MaxLength is %d", text, tok.MaxLength())
	}
}

func TestRefusals(t *testing.T) {
	const file, config = "tokenizer.json", "tokenizer_config.json"
	for _, c := range []struct{ family, file, old, new, want string }{
		{"bert", file, `"BertNormalizer"`, `"Nmt","new_field":1`, `normalizer: the type "Nmt" is not implemented`},
		{"bert", file, `"clean_text"`, `"fold_case":true,"clean_text"`, `"fold_case" is not implemented`},
		{"bert", file, `"type":"BertNormalizer",`, ``, `normalizer: a stage without a type`},
		{"bert", file, `"BertPreTokenizer"`, `"UnicodeScripts"`, `pre_tokenizer: the type "UnicodeScripts"`},
		{"bert", file, `"BertProcessing"`, `"Novel"`, `post_processor: the type "Novel"`},
		{"bert", file, `"type":"WordPiece","prefix"`, `"type":"CTC","prefix"`, `decoder: the type "CTC"`},
		{"bert", file, `"WordPiece","unk_token"`, `"WordLevel","unk_token"`, `the model "WordLevel"`},
		{"bert", file, `"unk_token":"[UNK]"`, `"unk_token":"?!"`, `"?!" is not in the vocab`},
		{"bert", file, `"1.0"`, `"2.0"`, `version "2.0"`},
		{"bert", file, `}}}`, ``, `damaged or incomplete`},
		{"bert", config, `{`, `{"truncation_side":"middle",`, `truncation_side "middle"`},
		{"bert", config, `{`, `{"do_lower_case":"no",`, `do_lower_case`},
		{"roberta", file, `"dropout":null`, `"dropout":0.1`, `dropout`},
		{"roberta", file, `"end_of_word_suffix":null`, `"end_of_word_suffix":"</w>"`, `end_of_word_suffix`},
		{"roberta", file, `"continuing_subword_prefix":null`, `"continuing_subword_prefix":"##"`, `continuing_subword_prefix`},
		{"roberta", file, `"merges":[`, `"merges":[["q","q"],`, `the merge of "q" and "q"`},
		{"qwen2", file, `"Isolated"`, `"Shuffled"`, `the behavior "Shuffled"`},
		{"qwen2", file, `\\p{L}+`, `\\p{L}{1,9}+`, "`{1,9}+` in the regular expression"},
		{"qwen2", file, `\\p{L}+`, `[\\p{L}&&[^a]]+`, "`&&` in the regular expression"},
		{"qwen2", file, `\\p{L}+`, `\\h+`, "`\\h` in the regular expression"},
		{"qwen2", file, `\\p{L}+`, `(`, "a regular expression"},
		{"llama2", file, `"Prepend"`, `"Append"`, `the type "Append"`}, // though the class replaces the normalizer
		{"llama2", file, `"stop":0`, `"stop":1`, `the stop 1`},
		{"llama3", file, `"id":"B"`, `"id":"A"`, `the sequences [A A]`},
		{"llama3", config, `{`, `{"auto_map":{"AutoTokenizer":["own.Tokenizer",null]},`, `auto_map`},
		{"llama3", config, `{`, `{"fix_mistral_regex":true,`, `fix_mistral_regex`},
		{"xlmr", file, `"precompiled_charsmap":"`, `"precompiled_charsmap":"////`, `charsmap is damaged`},
		{"xlmr", file, `"unk_id":3`, `"unk_id":3000`, `unk_id 3000`},
		{"xlmr", file, `"always"`, `"sometimes"`, `prepend_scheme "sometimes"`},
	} {
		f := tinyFiles(t, c.family)
		f[c.file] = strings.Replace(f[c.file], c.old, c.new, 1)
		_, err := tokenizer.Load(f.fs())
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.file) {
			t.Errorf("%s with %s: got %v, want %s and %s", c.family, c.new, err, c.file, c.want)
		}
	}
	_, err := tokenizer.Load(files{"tokenizer.model": "", "config.json": `{"model_type": "llama"}`}.fs())
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "save_pretrained") {
		t.Errorf("without a tokenizer.json: %v", err)
	}
}

// unreachable fails to fetch one file, as a hub may.
type unreachable struct {
	fs.FS
	name string
}

func (u unreachable) Open(name string) (fs.File, error) {
	if name == u.name {
		return nil, os.ErrDeadlineExceeded
	}
	return u.FS.Open(name)
}

func TestUnreachableFileIsNotMissing(t *testing.T) {
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"} {
		if _, err := tokenizer.Load(unreachable{os.DirFS("testdata/bert"), name}); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestStream(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, family := range tiny {
		tok := loadTiny(t, family)
		for range 100 {
			ids := make([]int32, rng.IntN(30))
			for i := range ids {
				ids[i] = rng.Int32N(int32(tok.Len()))
			}
			stream := tok.NewStream(nil)
			text := ""
			for _, id := range ids {
				text += stream.Next(id)
				if !utf8.ValidString(text) {
					t.Fatalf("%s: %v gives %q", family, ids, text)
				}
			}
			if got, want := text+stream.Flush(), tok.Decode(ids); got != want {
				t.Fatalf("%s: %v gives %q, want %q", family, ids, got, want)
			}
		}
	}
}

func TestStreamAfterPrompt(t *testing.T) {
	for _, family := range []string{"bert", "qwen2", "llama2", "xlmr"} {
		tok := loadTiny(t, family)
		prompt := encode(t, tok, "the 🙂", tokenizer.Bare())
		stream := tok.NewStream(prompt)
		text := ""
		for _, id := range encode(t, tok, "the 🙂 hello", tokenizer.Bare())[len(prompt):] {
			text += stream.Next(id)
		}
		if text != " hello" {
			t.Errorf("%s: got %q before Flush", family, text)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	lines := variedLines(50)
	for _, family := range tiny {
		tok := loadTiny(t, family)
		var results [4][]string
		var wg sync.WaitGroup
		for i := range results {
			wg.Go(func() {
				for _, line := range lines {
					ids, err := tok.Encode(line)
					if err != nil {
						t.Error(err)
					}
					results[i] = append(results[i], tok.DecodeAll(ids))
				}
			})
		}
		wg.Wait()
		for _, r := range results {
			if !slices.Equal(r, results[0]) {
				t.Errorf("%s: goroutines disagree", family)
			}
		}
	}
}

// hugeWords repeat a unit, without the breaks that keep ordinary words short.
var hugeWords = []string{"a", "the", " ", " \n", "7", "\u0301\u0323", "好", "!", "<mask> ", "<|im_"}

// TestHugeWord checks that no stage has a limit, and that memory follows the length.
// BenchmarkHugeWord shows the same of time.
func TestHugeWord(t *testing.T) {
	const size = 1 << 14
	for _, family := range tiny {
		tok := loadTiny(t, family)
		for _, unit := range hugeWords {
			text := strings.Repeat(unit, size/len(unit))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			decoded := tok.DecodeAll(encode(t, tok, text))
			runtime.ReadMemStats(&after)
			if perByte := (after.TotalAlloc - before.TotalAlloc) / size; perByte > 2000 {
				t.Errorf("%s: %q allocates %d bytes for each of its own", family, unit, perByte)
			}
			if family == "llama3" && decoded != "<s>"+text {
				t.Errorf("%q does not come back", unit)
			}
		}
	}
}

func BenchmarkHugeWord(b *testing.B) {
	for _, family := range tiny {
		tok := loadTiny(b, family)
		for _, size := range []int{1e5, 1e6} {
			b.Run(family+"/"+strconv.Itoa(size), func(b *testing.B) {
				b.SetBytes(int64(size * len(hugeWords)))
				for b.Loop() {
					for _, unit := range hugeWords {
						encode(b, tok, strings.Repeat(unit, size/len(unit)))
					}
				}
			})
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	lines := variedLines(1000)
	for _, family := range tiny {
		tok := loadTiny(b, family)
		b.Run(family, func(b *testing.B) {
			b.SetBytes(int64(len(strings.Join(lines, ""))))
			for b.Loop() {
				for _, line := range lines {
					encode(b, tok, line)
				}
			}
		})
	}
}
