package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/pretrained/bert"
)

// makeEmptyFolder refuses a folder with files in it, which may be the only copy of a model.
func makeEmptyFolder(path string) error {
	if entries, _ := os.ReadDir(path); len(entries) > 0 {
		return fmt.Errorf("the folder %s is not empty; remove it, or name another with -o", path)
	}
	return os.MkdirAll(path, 0o777)
}

var tokenizerFiles = []string{
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
	"vocab.txt", "vocab.json", "merges.txt",
}

// classifierClasses names the class of transformers for each model_type.
var classifierClasses = map[string]string{
	"bert":        "BertForSequenceClassification",
	"camembert":   "CamembertForSequenceClassification",
	"roberta":     "RobertaForSequenceClassification",
	"xlm-roberta": "XLMRobertaForSequenceClassification",
}

// save writes a model's folder: the new weights, the new labels, and the tokenizer of the base model.
func save(folder string, prog *gradc.Program, config bert.Config, base fs.FS) error {
	if err := prog.Save(filepath.Join(folder, "model.safetensors"), gradc.WeightsOnly()); err != nil {
		return err
	}
	if err := saveConfig(folder, config, base); err != nil {
		return err
	}
	for _, name := range tokenizerFiles {
		data, err := fs.ReadFile(base, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o666); err != nil {
			return err
		}
	}
	return nil
}

func saveConfig(folder string, config bert.Config, base fs.FS) error {
	data, err := fs.ReadFile(base, "config.json")
	if err != nil {
		return err
	}
	var fields map[string]any
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &fields); err != nil {
		return err
	}
	labels := map[int]string{}
	ids := map[string]int{}
	for id, label := range config.Labels {
		labels[id] = label
		ids[label] = id
	}
	fields["id2label"] = labels
	fields["label2id"] = ids
	fields["architectures"] = []string{classifierClasses[config.ModelType]}
	fields["problem_type"] = "single_label_classification"
	fields["dtype"] = "float32"
	for _, stale := range []string{"num_labels", "_num_labels", "torch_dtype"} {
		delete(fields, stale)
	}
	data, err = json.MarshalIndent(fields, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "config.json"), append(data, '\n'), 0o666)
}
