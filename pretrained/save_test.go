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
	"testing/fstest"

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

// copyOf returns a folder with base's files, and some more, given as a name and then a text.
func copyOf(t *testing.T, base fs.FS, more ...string) string {
	folder := t.TempDir()
	must(0, os.CopyFS(folder, base))
	for file := range slices.Chunk(more, 2) {
		name := filepath.Join(folder, file[0])
		must(0, os.MkdirAll(filepath.Dir(name), 0o777))
		must(0, os.WriteFile(name, []byte(file[1]), 0o666))
	}
	return folder
}

// keepsFiles returns a check that each file now in the folder still has its contents.
func keepsFiles(t *testing.T, folder string) (check func()) {
	files, before := os.DirFS(folder), map[string]string{}
	must(0, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			before[name] = string(must(fs.ReadFile(files, name)))
		}
		return err
	}))
	return func() {
		t.Helper()
		for name, want := range before {
			if got, err := fs.ReadFile(files, name); err != nil || string(got) != want {
				t.Errorf("%s has changed (%v)", name, err)
			}
		}
	}
}

func TestSaveReplacesAModel(t *testing.T) {
	m := classifier(sentence)
	want := classify(t, saved(t, m, sentence, labels))
	folder := copyOf(t, sentence, "special_tokens_map.json", `{"cls_token": "a"}`, "notes.txt", "mine",
		"model.safetensors.index.json", `{"weight_map": {"a": "part-1.safetensors", "b": "model.safetensors", "c": "notes.txt"}}`,
		"part-1.safetensors", "old", "model.quantized.safetensors", "old", "best.safetensors", "mine")
	const files = "1_Pooling 2_Dense 3_Normalize best.safetensors config.json model.safetensors notes.txt tokenizer.json tokenizer_config.json"
	for _, base := range []fs.FS{sentence, os.DirFS(folder)} { // a model may replace its own base
		must(0, pretrained.Save(folder, m, base, labels))
		wantFiles(t, folder, files)
		published.Close(t, "logits", classify(t, folder), want, 0)
	}
}

func TestSaveQuantized(t *testing.T) {
	quantized := gradc.Precision(builder.Int8)
	want := classify(t, saved(t, classifier(sentence), sentence, labels), quantized)
	m := classifier(sentence, quantized)
	folder := saved(t, m, sentence, labels)
	must(0, pretrained.Save(folder, m, sentence, labels))
	wantFiles(t, folder, "config.json model.quantized.safetensors tokenizer.json tokenizer_config.json")
	published.Close(t, "logits", classify(t, folder, quantized), want, 0)
	_, err := bert.LoadClassifier(os.DirFS(folder))
	wantError(t, err, "quantized to int8")

	for _, name := range []string{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"} {
		folder := copyOf(t, os.DirFS(folder), name, "the only copy")
		check := keepsFiles(t, folder)
		wantError(t, pretrained.Save(folder, m, sentence, labels), "unquantized weights, in "+name)
		check()
	}
}

func TestAFailedSaveChangesNothing(t *testing.T) {
	embedder := must(gradc.Compile(func(g *builder.Graph) { bert.New(g, must(bert.ReadConfig(sentence))) })).Module
	for want, file := range map[string][]string{
		"it has an adapter":                   {"adapter_config.json", "{}"},
		"config.json is not a model's":        {"config.json", `{"port": 80}`},
		"special_tokens_map.json is a folder": {"special_tokens_map.json/notes.txt", "mine"},
	} {
		folder := copyOf(t, sentence, file...)
		check := keepsFiles(t, folder)
		wantError(t, pretrained.Save(folder, embedder, sentence, nil), want)
		check()
	}
	for want, modules := range map[string]string{
		"modules.json":                "[",
		`the encoder is in "encoder"`: `[{"path": "encoder", "type": "sentence_transformers.models.Transformer"}]`,
	} {
		folder := copyOf(t, sentence, "modules.json", modules)
		check := keepsFiles(t, folder)
		wantError(t, pretrained.Save(folder, embedder, os.DirFS(folder), nil), want)
		check()
	}

	// Here the old files have moved, and some of the new ones, before one cannot.
	folder := copyOf(t, sentence)
	must(0, os.RemoveAll(filepath.Join(folder, "2_Dense")))
	must(0, os.WriteFile(filepath.Join(folder, "2_Dense"), nil, 0o666))
	check := keepsFiles(t, folder)
	wantError(t, pretrained.Save(folder, embedder, sentence, nil), "2_Dense")
	check()
}

// In the hub's cache, each file of a model is a link to one that other revisions share.
func TestSaveDoesNotWriteThroughLinks(t *testing.T) {
	blobs, folder := copyOf(t, sentence), t.TempDir()
	for _, name := range []string{"config.json", "model.safetensors", "tokenizer.json"} {
		if err := os.Symlink(filepath.Join(blobs, name), filepath.Join(folder, name)); err != nil {
			t.Skip(err)
		}
	}
	check := keepsFiles(t, blobs)
	must(0, pretrained.Save(folder, classifier(sentence), sentence, labels))
	check()
	classify(t, folder)
}

func TestSaveKeepsWhatIsNoEarlierModels(t *testing.T) {
	folder := copyOf(t, fstest.MapFS{}, "modules.json", "mine")
	check := keepsFiles(t, folder)
	must(0, pretrained.Save(folder, classifier(sentence), sentence, labels))
	check()
}

// transformers' pipelines choose between softmax and sigmoid by problem_type.
func TestSaveKeepsTheProblemOfTheSameLabels(t *testing.T) {
	m := classifier(sentence)
	folder := saved(t, m, sentence, labels)
	const problem = `"problem_type": "multi_label_classification"`
	config := func(folder string) string { return string(must(os.ReadFile(filepath.Join(folder, "config.json")))) }
	base := os.DirFS(copyOf(t, os.DirFS(folder), "config.json", "{"+problem+","+config(folder)[1:]))
	if !strings.Contains(config(saved(t, m, base, labels)), problem) {
		t.Error("problem_type is lost")
	}
	if strings.Contains(config(saved(t, m, base, []string{"w", "x", "y", "z"})), problem) {
		t.Error("problem_type is kept for other labels")
	}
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
	folder := copyOf(t, sentence)
	check := keepsFiles(t, folder)
	m := classifier(sentence)
	err := pretrained.Save(folder, m, withoutTokenizer{sentence}, labels)
	wantError(t, err, "no network")
	check()

	_, draft, ok := strings.Cut(err.Error(), "the new weights are in ")
	if !ok {
		t.Fatal(err)
	}
	must(0, os.WriteFile(filepath.Join(draft, "tokenizer.json"), must(fs.ReadFile(sentence, "tokenizer.json")), 0o666))
	must(0, os.WriteFile(filepath.Join(draft, "tokenizer_config.json"), must(fs.ReadFile(sentence, "tokenizer_config.json")), 0o666))
	published.Close(t, "logits", classify(t, draft), classify(t, saved(t, m, sentence, labels)), 0)
}

func TestMistakesInSaving(t *testing.T) {
	folder := t.TempDir()
	wantError(t, pretrained.Save(folder, classifier(sentence), sentence, nil), "has 4 outputs, but there are 0 labels")
	wantError(t, pretrained.Save(folder, classifier(sentence), sentence, []string{"a", "b", "c", "Gr\xf6\xdfe"}), "is not UTF-8")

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
