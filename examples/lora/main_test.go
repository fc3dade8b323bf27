package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc/internal/testing/tinylm"
	"github.com/gradc/gradc/pretrained/lm"
	"github.com/gradc/gradc/pretrained/peft"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func prepare(t *testing.T, text string) options {
	t.Helper()
	folder := t.TempDir()
	o := options{
		model: tinylm.Open(t, "qwen2").Folder(t), text: filepath.Join(folder, "text"), output: filepath.Join(folder, "adapter"),
		rank: 4, rate: 0.02, steps: 80, batch: 2, length: 16, seed: 1,
	}
	must(t, os.WriteFile(o.text, []byte(text), 0o666))
	return o
}

func TestTheAdapterLearnsTheText(t *testing.T) {
	o := prepare(t, "\ufeff"+strings.Repeat("d e f g h\r\n", 66))
	t.Chdir(o.model)
	o.model = "."
	var out strings.Builder
	must(t, run(t.Context(), o, &out))
	t.Chdir(o.output) // the adapter must find its model from anywhere
	var losses []float64
	for _, found := range regexp.MustCompile(`held-out loss \w+: (.*)`).FindAllStringSubmatch(out.String(), -1) {
		l, _ := strconv.ParseFloat(found[1], 64)
		losses = append(losses, l)
	}
	if len(losses) != 2 || losses[1] > losses[0]/3 {
		t.Fatalf("want a loss that falls to a third:\n%s", &out)
	}

	adapter, err := peft.Load(os.DirFS(o.output))
	must(t, err)
	model, err := lm.Load(os.DirFS(adapter.BaseModel()))
	must(t, err)
	model.Adapter = adapter
	generator, err := model.NewGenerator()
	must(t, err)
	var text string
	for piece, err := range generator.Text(t.Context(), []int32{3, 4, 5}, lm.Settings{MaxTokens: 7}) {
		must(t, err)
		text += piece
	}
	if want := " g h d e f g h"; text != want {
		t.Errorf("the adapted model writes %q, want %q", text, want)
	}
}

func TestBadTextsAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "has 0 tokens",
		"a b c":                   "at least 20",
		"a\x00 \x00":              "save it as UTF-8",
		"caf\xe9 in Windows-1252": "UTF-8",
	} {
		if err := run(t.Context(), prepare(t, text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestAWindowBeginsAsTheModelsTextsDo(t *testing.T) {
	files := tinylm.Open(t, "llama").Edit(t, "tokenizer.json", `{"post_processor": {"type": "BertProcessing", "cls": ["w", 22], "sep": ["x", 23]}}`).Files
	files["tokenizer_config.json"] = &fstest.MapFile{Data: []byte(`{"bos_token": "w"}`)}
	tok, err := tokenizer.Load(files)
	must(t, err)
	training, _, err := split(tok, strings.Repeat("a b c d e ", 4))
	must(t, err)
	if got, want := training.window(1, 3), []int32{22, 2, 3, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
