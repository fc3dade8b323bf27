package pretrained_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/tinylm"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/internal/published"
	"github.com/gradc/gradc/pretrained/llama"
	"github.com/gradc/gradc/pretrained/lm"
	"github.com/gradc/gradc/pretrained/peft"
	"github.com/gradc/gradc/pretrained/resnet"
	"github.com/gradc/gradc/pretrained/vit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

var (
	sentence = os.DirFS("bert/testdata/sentence")
	texts    = []string{"a b c", "", "g f e d"}
	labels   = []string{"Größe", `"<b>"`, "c", "d"}
)

// classifier returns base's encoder with a new head, which has an output for each of the labels.
func classifier(base fs.FS, opts ...gradc.Option) *gradc.Module {
	config := must(bert.ReadConfig(base))
	config.Labels = labels
	weights := must(bert.Weights(base, gradc.Except("classifier"), gradc.AllowMissing("*.pooler")))
	return must(gradc.Compile(func(g *builder.Graph) { bert.NewSequenceClassifier(g, config) }, append(opts, weights)...)).Module
}

func saved(t *testing.T, m *gradc.Module, base fs.FS, labels []string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "new", "model")
	if err := pretrained.Save(folder, m, base, labels); err != nil {
		t.Fatal(err)
	}
	return folder
}

func classify(t *testing.T, folder string, opts ...gradc.Option) []float32 {
	c := must(bert.LoadClassifier(os.DirFS(folder), opts...))
	if !slices.Equal(c.Labels(), labels) {
		t.Errorf("the labels are %q", c.Labels())
	}
	return slices.Concat(must(c.Classify(t.Context(), texts))...)
}

func architecture(files fs.FS) string {
	var config struct{ Architectures []string }
	must(0, json.Unmarshal(must(fs.ReadFile(files, "config.json")), &config))
	return strings.Join(config.Architectures, " ")
}

func wantFiles(t *testing.T, folder, want string) {
	t.Helper()
	if got := strings.Join(must(fs.Glob(os.DirFS(folder), "*")), " "); got != want {
		t.Errorf("the folder has %s, want %s", got, want)
	}
}

// Each tiny model's class was recorded by transformers.
func TestSaveNamesTheClass(t *testing.T) {
	task := func(newTask func(*builder.Graph, bert.Config) *bert.Task) func(*builder.Graph, fs.FS) {
		return func(g *builder.Graph, files fs.FS) { newTask(g, must(bert.ReadConfig(files))) }
	}
	for folder, declare := range map[string]func(*builder.Graph, fs.FS){
		"bert/testdata/bert-sequence":    task(bert.NewSequenceClassifier),
		"bert/testdata/bert-token":       task(bert.NewTokenClassifier),
		"bert/testdata/bert-masked":      task(bert.NewMaskedLM),
		"bert/testdata/roberta-sequence": task(bert.NewSequenceClassifier),
		"bert/testdata/xlmr-masked":      task(bert.NewMaskedLM),
		"bert/testdata/camembert-answer": task(bert.NewQuestionAnswerer),
		"bert/testdata/sentence":         func(g *builder.Graph, files fs.FS) { bert.New(g, must(bert.ReadConfig(files))) },
		"vit/testdata/bare":              func(g *builder.Graph, files fs.FS) { vit.New(g, must(vit.ReadConfig(files))) },
		"vit/testdata/classifier":        func(g *builder.Graph, files fs.FS) { vit.NewImageClassifier(g, must(vit.ReadConfig(files))) },
		"resnet/testdata/bare":           func(g *builder.Graph, files fs.FS) { resnet.New(g, must(resnet.ReadConfig(files))) },
		"resnet/testdata/basic":          func(g *builder.Graph, files fs.FS) { resnet.NewImageClassifier(g, must(resnet.ReadConfig(files))) },
	} {
		base := os.DirFS(folder)
		prog := must(gradc.Compile(func(g *builder.Graph) { declare(g, base) }))
		files := os.DirFS(saved(t, prog.Module, base, labels[:3]))
		if got, want := architecture(files), architecture(base); got != want {
			t.Errorf("%s is saved as a %s, want %s", folder, got, want)
		}
		if _, err := fs.Stat(files, "preprocessor_config.json"); (err == nil) == strings.HasPrefix(folder, "bert") {
			t.Errorf("%s: looking for its preprocessor gives %v", folder, err)
		}
	}
}

func TestSaveAClassifier(t *testing.T) {
	m := classifier(sentence)
	must(0, m.Set(map[string]any{"classifier.weight": make([]float32, 4*8), "classifier.bias": []float32{1, 2, 3, 4}}))
	folder := saved(t, m, sentence, labels)
	wantFiles(t, folder, "config.json model.safetensors tokenizer.json tokenizer_config.json")
	published.Close(t, "logits", classify(t, folder), slices.Repeat([]float32{1, 2, 3, 4}, len(texts)), 0)
}

func TestSaveAnEmbedder(t *testing.T) {
	config := must(bert.ReadConfig(sentence))
	prog := must(gradc.Compile(func(g *builder.Graph) { bert.New(g, config) }, must(bert.Weights(sentence))))
	embed := func(files fs.FS) []float32 {
		return slices.Concat(must(must(bert.LoadEmbedder(files)).Embed(t.Context(), texts))...)
	}
	published.Close(t, "vectors", embed(os.DirFS(saved(t, prog.Module, sentence, nil))), embed(sentence), 0)
}

func TestSaveALanguageModel(t *testing.T) {
	c := tinylm.Open(t, "llama")
	config := must(llama.ReadConfig(c.Files))
	declare := func(g *builder.Graph) nn.Layer { return llama.NewCausalLM(g, config) }
	prog := must(gradc.Compile(func(g *builder.Graph) { declare(g) }, must(llama.Weights(c.Files))))
	files := os.DirFS(saved(t, prog.Module, c.Files, nil))
	must(lm.Load(files))
	c.CheckLogits(t, declare, must(llama.Weights(files)))
}

func TestSaveReplacesAModel(t *testing.T) {
	folder := t.TempDir()
	must(0, os.CopyFS(folder, sentence))
	for name, text := range map[string]string{"special_tokens_map.json": `{"cls_token": "a"}`, "notes.txt": "mine"} {
		must(0, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
	}
	want := classify(t, saved(t, classifier(sentence), sentence, labels), gradc.Precision(builder.Int8))

	must(0, pretrained.Save(folder, classifier(sentence, gradc.Precision(builder.Int8)), sentence, labels))
	wantFiles(t, folder, "1_Pooling 2_Dense 3_Normalize config.json model.quantized.safetensors notes.txt tokenizer.json tokenizer_config.json")
	published.Close(t, "logits", classify(t, folder, gradc.Precision(builder.Int8)), want, 0)
	_, err := bert.LoadClassifier(os.DirFS(folder))
	wantError(t, err, "quantized to int8")

	// A model may replace its own base.
	must(0, pretrained.Save(folder, classifier(sentence), os.DirFS(folder), labels))
	wantFiles(t, folder, "1_Pooling 2_Dense 3_Normalize config.json model.safetensors notes.txt tokenizer.json tokenizer_config.json")
	published.Close(t, "logits", classify(t, folder, gradc.Precision(builder.Int8)), want, 0)
}

// withoutTokenizer fails as the hub does when the network is down.
type withoutTokenizer struct{ fs.FS }

func (w withoutTokenizer) Open(name string) (fs.File, error) {
	if name == "tokenizer.json" {
		return nil, errors.New("no network")
	}
	return w.FS.Open(name)
}

func TestAFailedDownloadLosesNoWeights(t *testing.T) {
	folder := saved(t, classifier(sentence), sentence, labels)
	must(0, os.Remove(filepath.Join(folder, "model.safetensors")))
	err := pretrained.Save(folder, classifier(sentence), withoutTokenizer{sentence}, labels)
	wantError(t, err, "only model.safetensors was written: no network")
	wantFiles(t, folder, "model.safetensors tokenizer.json tokenizer_config.json")
}

func TestMistakesInSaving(t *testing.T) {
	folder := t.TempDir()
	wantError(t, pretrained.Save(folder, classifier(sentence), sentence, nil), "has 4 outputs, but there are 0 labels")

	config := must(bert.ReadConfig(sentence))
	for want, model := range map[string]func(*builder.Graph){
		`no variable is in the scope "bert"`: func(g *builder.Graph) { bert.New(g.Scope("left"), config) },
		"it has a LoRA adapter": func(g *builder.Graph) {
			must(peft.New(peft.Config{})).Attach(g, func(g *builder.Graph) { bert.New(g, config) })
		},
	} {
		wantError(t, pretrained.Save(folder, must(gradc.Compile(model)).Module, sentence, nil), want)
	}
	wantFiles(t, folder, "")
}

func TestPublishedLibraryLoadsWhatIsSaved(t *testing.T) {
	base := published.Model(t, "sentence-transformers/all-MiniLM-L6-v2")
	folder := saved(t, classifier(base), base, labels)
	var want []float32
	published.Python(t, &want, "bert/testdata/peer.py", "pairs", folder, "Where is it?", "It is here.")
	got := must(must(bert.LoadClassifier(os.DirFS(folder))).ClassifyPairs(t.Context(), [][2]string{{"Where is it?", "It is here."}}))
	published.Close(t, "logits", got[0], want, 1e-4)
}
