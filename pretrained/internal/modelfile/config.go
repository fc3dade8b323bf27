// Package modelfile reads the JSON and other text files of a published model, and refuses the settings that are not implemented.
package modelfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/limits"
)

// The files that transformers and PEFT write.
const (
	Config  = "config.json"
	Weights = "model.safetensors"
	Index   = Weights + ".index.json"
	Adapter = "adapter_config.json"
)

// Quantized takes the place of Weights for a model that gradc has quantized.
const Quantized = "model.quantized.safetensors"

// Fixed lists the settings that change a result and are implemented at one value only. It maps
// each key to that value, as JSON. A setting that is absent or null is always accepted, so
// the value "null" means that it must not be set.
type Fixed map[string]string

// ModelType returns the name of a model's architecture, such as "bert".
func ModelType(files fs.FS) (string, error) {
	var config struct {
		ModelType string `json:"model_type"`
	}
	if err := ReadJSON(files, Config, &config, nil); errors.Is(err, fs.ErrNotExist) {
		return "", explainNoConfig(files, err)
	} else if err != nil {
		return "", err
	}
	if config.ModelType == "" {
		return "", errors.New("config.json has no model_type: the model is not in the format of the transformers library")
	}
	return config.ModelType, nil
}

func explainNoConfig(files fs.FS, err error) error {
	if _, statErr := fs.Lstat(files, Config); statErr == nil {
		return fmt.Errorf("%w: it is a link to nothing, so copy the folder again, with cp -L", err)
	}
	if _, statErr := fs.Stat(files, Adapter); statErr == nil {
		return fmt.Errorf("%w: these are an adapter's files, so open its base model, and add the adapter to that", err)
	}
	if below, _ := fs.Glob(files, "*/"+Config); len(below) > 0 { // as in an embed.FS
		return fmt.Errorf("%w: there is %s, so give the model's own folder, or use fs.Sub", err, strings.Join(below, " and "))
	}
	return err
}

// ReadConfig reads config.json into config, which points to a struct that holds the defaults.
// The model must have one of the given types, and the fixed settings must have their values.
//
// A quantized model, a pruned one, and one that needs Python code of its own are errors too.
// Other keys that config lacks are ignored, as transformers ignores those that it does not know.
func ReadConfig(files fs.FS, config any, fixed Fixed, modelTypes ...string) error {
	modelType, err := ModelType(files)
	if err != nil {
		return err
	}
	if !slices.Contains(modelTypes, modelType) {
		return fmt.Errorf("config.json: the architecture %q is not implemented here: use a model whose model_type is %s",
			modelType, strings.Join(modelTypes, " or "))
	}
	var common struct {
		Quantization map[string]json.RawMessage `json:"quantization_config"`
		Code         map[string]json.RawMessage `json:"auto_map"`
		PrunedHeads  map[string]json.RawMessage `json:"pruned_heads"`
		Weights      string                     `json:"transformers_weights"`
		NumLabels    *int                       `json:"num_labels"`
	}
	switch err := ReadJSON(files, Config, &common, nil); {
	case err != nil:
		return err
	case len(common.Quantization) > 0:
		return errors.New("config.json: quantization_config is not implemented: use the model that this one was quantized from")
	case len(common.Code) > 0:
		return errors.New("config.json: auto_map says that the model is defined by Python code of its own: export it to ONNX, and use package onnx")
	case len(common.PrunedHeads) > 0:
		return errors.New("config.json: pruned_heads is not implemented: use the model that this one was pruned from")
	case common.Weights != "" && common.Weights != Weights && common.Weights != Index:
		return fmt.Errorf("config.json: transformers_weights is not implemented: remove it, and rename %q to %s", common.Weights, Weights)
	}
	if common.NumLabels != nil { // id2label, if there is one, then replaces these
		if err := numberLabels(config, *common.NumLabels); err != nil {
			return err
		}
	}
	return ReadJSON(files, Config, config, fixed)
}

// numberLabels gives config the id2label that transformers makes up for n labels.
func numberLabels(config any, n int) error {
	if n < 0 || n > limits.ModelLabels {
		return fmt.Errorf("config.json: num_labels is %d, and must be from 0 to %d", n, limits.ModelLabels)
	}
	names := map[int]string{}
	for i := range n {
		names[i] = fmt.Sprint("LABEL_", i)
	}
	text, err := json.Marshal(map[string]any{"id2label": names})
	if err != nil {
		return err
	}
	return json.Unmarshal(text, config)
}

// ReadJSON reads one of a model's files into v, as [json.Unmarshal] does, after checking the
// fixed settings. If there is no such file, the error is an [fs.ErrNotExist].
func ReadJSON(files fs.FS, name string, v any, fixed Fixed) error {
	text, err := Read(files, name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the model has no %s: %w", name, err)
	} else if err != nil {
		return err
	}
	if err = fixed.check(text); err == nil {
		err = json.Unmarshal(text, v)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		return fmt.Errorf("%s:%d: not JSON: %w", name, line, err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("%s: %s cannot be a JSON %s", name, strings.TrimPrefix(wrong.Field, "Config."), wrong.Value) // a family may embed its Config
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (f Fixed) check(text []byte) error {
	if len(f) == 0 {
		return nil
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(text, &settings); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		var implemented any
		if err := json.Unmarshal([]byte(f[key]), &implemented); err != nil {
			return fmt.Errorf("the fixed value of %s is not JSON: %s", key, f[key])
		}
		var value any
		if text, ok := settings[key]; ok {
			if err := json.Unmarshal(text, &value); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
		if value != nil && !reflect.DeepEqual(value, implemented) {
			shown, _ := json.Marshal(value) // it has just been JSON
			return fmt.Errorf("%s is %.200s, which is not implemented: use a model in which it is %s", key, shown, f[key])
		}
	}
	return nil
}

// Positive returns an error unless each of config.json's sizes, given by its key, is at least 1.
func Positive(sizes map[string]int) error {
	for _, key := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[key] < 1 {
			return fmt.Errorf("config.json: %s is %d, and must be positive", key, sizes[key])
		}
	}
	return nil
}

// CheckLayers returns an error if config.json's key asks for too many layers. Declaring
// them would take time and memory before the compiler could refuse them.
func CheckLayers(key string, layers int) error {
	if layers > limits.ModelLayers {
		return fmt.Errorf("config.json: %s is %d, but may not pass %d", key, layers, limits.ModelLayers)
	}
	return nil
}
