package pretrained

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// Save writes a fine-tuned model as a folder that the functions named Load read, and that
// transformers reads too. The weights are those of m. The settings, and the tokenizer or the
// preprocessor, are those of base, the model that m started from. labels names the outputs of a
// classifier, and is nil for any other model.
//
// Save makes the folder if need be, and replaces a model that is already there. If it fails, that
// model stays, and if the new weights were written by then, the error says where they are.
//
// Quantized weights load only with the same [gradc.Precision]. Their file has a name that
// transformers does not look for, since it would take their codes for the weights.
// They never replace unquantized ones.
func Save(folder string, m *gradc.Module, base fs.FS, labels []string) error {
	if err := save(folder, m, base, labels); err != nil {
		return fmt.Errorf("save the model in %s: %w", folder, err)
	}
	return nil
}

func save(folder string, m *gradc.Module, base fs.FS, labels []string) error {
	variables := m.Variables()
	types := map[string]ir.DType{}
	for _, v := range variables {
		if strings.HasSuffix(v.Name, ".lora_A.weight") {
			return errors.New("it has a LoRA adapter: save that with package peft, whose SaveMerged can add it to the weights")
		}
		types[v.Name] = v.DType
	}
	modelType, err := ModelType(base)
	if err != nil {
		return err
	}
	class, err := classOf(modelType, variables)
	if err != nil {
		return err
	}
	config, err := newConfig(base, class, labels)
	if err != nil {
		return err
	}

	weights := modelfile.Weights
	if quant.PrecisionOf(types) != quant.Float32 {
		weights = modelfile.Quantized
	}
	if err := checkReplaceable(folder, weights); err != nil {
		return err
	}

	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(folder, "draft-")
	if err != nil {
		return err
	}
	// The weights come before the other files, which may need a download that fails.
	if err := m.Save(filepath.Join(draft, weights), gradc.WeightsOnly()); err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	companions := map[string][]byte{}
	err = errors.Join(
		writeFiles(draft, map[string][]byte{modelfile.Config: config}),
		readCompanions(companions, base, class),
		writeFiles(draft, companions),
	)
	if err == nil {
		err = replaceModel(folder, draft, weights, companions)
	}
	if err != nil {
		return fmt.Errorf("%w; the new weights are in %s", err, draft)
	}
	os.RemoveAll(draft) // the model is saved, even if Windows keeps an old file that is open
	return nil
}

// newConfig returns base's config.json, with what fine-tuning has changed.
func newConfig(base fs.FS, c class, labels Labels) ([]byte, error) {
	var settings map[string]json.RawMessage
	if err := modelfile.ReadJSON(base, modelfile.Config, &settings, nil); err != nil {
		return nil, err
	}
	config := map[string]any{}
	for key, value := range settings {
		config[key] = value
	}
	config["dtype"] = "float32" // in which transformers then computes, as gradc does
	delete(config, "torch_dtype")
	delete(config, "transformers_weights")
	if c.name != "" {
		config["architectures"] = []string{c.name}
	}

	switch {
	case c.outputs != 0 && c.outputs != len(labels):
		return nil, fmt.Errorf("the classifier has %d outputs, but there are %d labels: give a name for each", c.outputs, len(labels))
	case len(labels) > 0:
		ids := map[string]int{}
		for id, label := range labels {
			if !utf8.ValidString(label) { // JSON would hold another name
				return nil, fmt.Errorf("the label %q is not UTF-8", label)
			}
			ids[label] = id
		}
		config["id2label"] = labels
		config["label2id"] = ids
		delete(config, "num_labels")
		delete(config, "_num_labels")
		var old Labels
		if json.Unmarshal(settings["id2label"], &old) != nil || !slices.Equal(old, labels) {
			delete(config, "problem_type") // which says whether the base's labels exclude each other
		}
	}
	text, err := json.MarshalIndent(config, "", "  ")
	return append(text, '\n'), err
}

// The files that go with a model's weights. A model on the hub cannot be listed, so each is asked for by name.
var (
	tokenizerFiles  = []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}
	vocabularyFiles = []string{"vocab.txt", "vocab.json", "merges.txt"} // needed only without tokenizer.json
	generationFiles = []string{"generation_config.json", "chat_template.jinja"}
	pictureFiles    = []string{"preprocessor_config.json", "processor_config.json"}
	sentenceFiles   = []string{
		"modules.json", "config_sentence_transformers.json", "sentence_bert_config.json",
		"sentence_roberta_config.json", "sentence_xlm-roberta_config.json", "sentence_camembert_config.json",
	}
)

// readCompanions adds to files those of base that a model of the class needs.
func readCompanions(files map[string][]byte, base fs.FS, c class) error {
	if err := readIfPresent(files, base, c.companions...); err != nil {
		return err
	}
	if slices.Contains(c.companions, "tokenizer.json") && files["tokenizer.json"] == nil {
		if err := readIfPresent(files, base, vocabularyFiles...); err != nil {
			return err
		}
	}
	if files["modules.json"] == nil {
		return nil
	}

	// Each stage of a sentence-transformers model after the encoder has a folder.
	var stages []struct{ Type, Path string }
	if err := modelfile.ReadJSON(base, "modules.json", &stages, nil); err != nil {
		return err
	}
	for _, stage := range stages {
		if path.Clean(stage.Path) == "." {
			continue
		}
		if strings.HasSuffix(stage.Type, ".Transformer") { // whose old weights would be copied, and then read
			return fmt.Errorf("modules.json: the encoder is in %q: give that folder as the base", stage.Path)
		}
		if !filepath.IsLocal(stage.Path) {
			return fmt.Errorf("modules.json: the path %q is outside the model's folder", stage.Path)
		}
		if err := readIfPresent(files, base, path.Join(stage.Path, modelfile.Config), path.Join(stage.Path, modelfile.Weights)); err != nil {
			return err
		}
	}
	return nil
}

func readIfPresent(files map[string][]byte, base fs.FS, names ...string) error {
	for _, name := range names {
		data, err := fs.ReadFile(base, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		files[name] = data
	}
	return nil
}
