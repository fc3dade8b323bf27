package pretrained_test

import (
	"image"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/internal/testing/tinylm"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/lm"
	"github.com/gradc/gradc/pretrained/peft"
	"github.com/gradc/gradc/pretrained/resnet"
	"github.com/gradc/gradc/pretrained/vision"
	"github.com/gradc/gradc/pretrained/vit"
)

// A sample is a tiny model, and the way to run it.
type sample struct {
	files fstest.MapFS
	run   func(*testing.T, fs.FS) error
}

func samples(t testing.TB) map[string]sample {
	all := map[string]sample{
		"sentence":   {folder(t, "bert/testdata/sentence"), embed},
		"roberta":    {folder(t, "bert/testdata/roberta-sequence"), classifyTexts},
		"vit":        {folder(t, "vit/testdata/classifier"), classifyPictures(vit.LoadClassifier)},
		"basic":      {folder(t, "resnet/testdata/basic"), classifyPictures(resnet.LoadClassifier)},
		"bottleneck": {folder(t, "resnet/testdata/bottleneck"), classifyPictures(resnet.LoadClassifier)},
	}
	for _, name := range []string{"gpt2", "llama", "qwen2", "rope-llama3", "rope-yarn-old"} {
		all[name] = sample{tinylm.Open(t, name).Files, generate}
	}
	for name, base := range map[string]string{"lora-patterns": "llama", "lora-head": "qwen2", "lora-transposed": "gpt2"} {
		files := maps.Clone(all[base].files)
		for file, content := range tinylm.Open(t, name).Files {
			if strings.HasPrefix(file, "adapter") {
				files["adapter/"+file] = content
			}
		}
		all[name] = sample{files, generate}
	}

	sharded := maps.Clone(all["gpt2"].files)
	sharded["1.safetensors"] = sharded["model.safetensors"]
	delete(sharded, "model.safetensors")
	sharded["model.safetensors.index.json"] = &fstest.MapFile{
		Data: []byte(`{"metadata": {"total_size": 1}, "weight_map": {"transformer.wte.weight": "1.safetensors", "transformer.wpe.weight": "1.safetensors"}}`),
	}
	all["sharded"] = sample{sharded, generate}
	return all
}

func folder(t testing.TB, dir string) fstest.MapFS {
	files := fstest.MapFS{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path.Join(dir, name))
		files[name] = &fstest.MapFile{Data: data}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

var (
	// settingsFile leaves out the weights and the tokenizers, which have targets of their own.
	settingsFile = regexp.MustCompile(`(config|config_sentence_transformers|modules|index)\.json$`)
	// crash finds a panic that the compiler has turned into an error.
	crash = regexp.MustCompile(`runtime error|internal error|panic|bug in gradc`)
)

// FuzzSettings takes a model's files of settings, and a file "sample" that says whose other files go with them.
func FuzzSettings(f *testing.F) {
	all := samples(f)
	var seeds [][]byte
	for _, name := range slices.Sorted(maps.Keys(all)) {
		settings := map[string]string{"sample": name}
		for file, content := range all[name].files {
			if settingsFile.MatchString(file) {
				settings[file] = strings.Join(strings.Fields(string(content.Data)), "")
			}
		}
		seeds = append(seeds, fuzztest.Pack(settings))
	}
	fuzztest.Target{
		Seeds:    seeds,
		Edits:    append(fuzztest.JSONEdits(), fuzztest.Number, fuzztest.Number),
		Variants: 60,
		Check: func(t *testing.T, data []byte) {
			edited := fuzztest.Unpack(data)
			name, _ := edited.ReadFile("sample")
			s, ok := all[strings.TrimSpace(string(name))]
			if !ok {
				return
			}
			files := maps.Clone(s.files)
			maps.Copy(files, edited)
			var err error
			const compiling = 64 << 10 // stands for the work of compiling a tiny model
			fuzztest.Frugal(t, compiling+len(data), func() { err = s.run(t, files) })
			isSeed := slices.ContainsFunc(seeds, func(seed []byte) bool { return slices.Equal(seed, data) })
			if err != nil && (isSeed || crash.MatchString(err.Error())) {
				t.Error(err)
			}
		},
	}.Run(f)
}

var interpreted = gradc.Backend("interpreter")

// wantRows checks that a model that has loaded also runs, and gives a row for each of two inputs.
func wantRows(t *testing.T, rows [][]float32, err error, width int) {
	t.Helper()
	if err != nil || len(rows) != 2 || len(rows[0]) != width || len(rows[1]) != width {
		t.Errorf("got %v, %v; want two rows of %d", rows, err, width)
	}
}

func embed(t *testing.T, files fs.FS) error {
	e, err := bert.LoadEmbedder(files, interpreted)
	if err != nil {
		return err
	}
	vectors, err := e.Embed(t.Context(), []string{"a b", "c"})
	if err == nil {
		wantRows(t, vectors, err, len(vectors[0]))
	}
	return err
}

func classifyTexts(t *testing.T, files fs.FS) error {
	c, err := bert.LoadClassifier(files, interpreted)
	if err != nil {
		return err
	}
	logits, err := c.ClassifyPairs(t.Context(), [][2]string{{"a", "b"}, {"c", ""}})
	if err == nil {
		wantRows(t, logits, err, len(c.Labels()))
	}
	return err
}

func classifyPictures(load func(fs.FS, ...gradc.Option) (*vision.Classifier, error)) func(*testing.T, fs.FS) error {
	return func(t *testing.T, files fs.FS) error {
		c, err := load(files, interpreted)
		if err != nil {
			return err
		}
		// A ResNet takes pictures of any size, at a cost that is the user's to choose.
		if p, _ := vision.LoadPreprocessor(files); p.Size().Height*p.Size().Width > 64*64 {
			return nil
		}
		logits, err := c.Classify(t.Context(), []image.Image{image.NewGray(image.Rect(0, 0, 9, 5)), image.NewGray(image.Rect(0, 0, 1, 1))})
		wantRows(t, logits, err, len(c.Labels()))
		return nil
	}
}

func generate(t *testing.T, files fs.FS) error {
	model, err := lm.Load(files)
	if err != nil {
		return err
	}
	settings, err := lm.ReadSettings(files)
	if err != nil {
		return err
	}
	if _, err := fs.Stat(files, "adapter"); err == nil {
		adapter, _ := fs.Sub(files, "adapter")
		if model.Adapter, err = peft.Load(adapter); err != nil {
			return err
		}
	}
	model.Room = min(model.MaxLength, 4)
	g, err := model.NewGenerator(interpreted)
	if err != nil {
		return err
	}
	settings.MaxTokens = 1
	for token, err := range g.Tokens(t.Context(), []int32{1}, settings) {
		if err != nil {
			return err
		}
		if token < 0 || token >= tinylm.Vocabulary {
			t.Errorf("the token %d is not in the vocabulary", token)
		}
	}
	return nil
}
