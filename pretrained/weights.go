package pretrained

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// Weights returns an option of [gradc.Compile] that reads a model's weights, from one
// safetensors file or from shards. opts are those of [gradc.FromFS]. Optimizers' state and LoRA's
// variables are not expected there.
//
// A family's own Weights adds what that family's checkpoints need.
func Weights(files fs.FS, opts ...gradc.Option) (gradc.Option, error) {
	name, parts, err := findWeights(files)
	if err != nil {
		return gradc.Option{}, err
	}
	if _, err := fs.Stat(files, modelfile.Adapter); err == nil {
		return gradc.Option{}, fmt.Errorf("the model has an adapter beside its weights, which transformers would apply: "+
			"move %s and adapter_model.safetensors to a folder of their own, and add that with package peft", modelfile.Adapter)
	}
	// This downloads them too, so that a failure is not reported as the compiler's.
	for _, part := range parts {
		if err := checkPresent(files, part); err != nil {
			return gradc.Option{}, err
		}
	}
	always := []gradc.Option{gradc.WeightsOnly(), gradc.AllowMissing("*.lora_A", "*.lora_B")}
	return gradc.FromFS(files, name, append(always, opts...)...), nil
}

// Prefix is an option of [Weights] that moves the given top-level scopes into the scope prefix.
// The checkpoint of a model with no head has "embeddings" where others have "bert.embeddings".
func Prefix(prefix string, scopes ...string) gradc.Option {
	return gradc.RenameFunc(func(name string) string {
		if top, _, _ := strings.Cut(name, "."); slices.Contains(scopes, top) {
			return prefix + "." + name
		}
		return name
	})
}

// findWeights returns the file to load, and those that hold the tensors.
func findWeights(files fs.FS) (name string, parts []string, err error) {
	if _, err := fs.Stat(files, modelfile.Weights); !errors.Is(err, fs.ErrNotExist) {
		return modelfile.Weights, []string{modelfile.Weights}, err
	}
	if shards, err := readShards(files); !errors.Is(err, fs.ErrNotExist) {
		return modelfile.Index, shards, err
	}
	if _, err := fs.Stat(files, modelfile.Quantized); err == nil {
		return modelfile.Quantized, []string{modelfile.Quantized}, nil
	}
	return "", nil, explainNoWeights(files)
}

// readShards returns the files that a model's index lists.
func readShards(files fs.FS) ([]string, error) {
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	err := modelfile.ReadJSON(files, modelfile.Index, &index, nil)
	return slices.Compact(slices.Sorted(maps.Values(index.Shards))), err
}

// pickleFiles are where transformers looks for weights if there are no safetensors.
var pickleFiles = []string{"pytorch_model.bin", "pytorch_model.bin.index.json"}

func explainNoWeights(files fs.FS) error {
	for _, name := range pickleFiles {
		if _, err := fs.Stat(files, name); err == nil {
			return fmt.Errorf("the model has only pickled weights, %s, which cannot be read without running their code: "+
				"load it with Python's transformers, call save_pretrained(FOLDER), and use that folder", name)
		}
	}
	if _, err := fs.Stat(files, "onnx/model.onnx"); err == nil {
		return errors.New("the model has only an ONNX export: use the model that it was exported from, or package onnx")
	}
	return fmt.Errorf("the model has no weights in %s or %s: Python's transformers writes them in save_pretrained", modelfile.Weights, modelfile.Index)
}

// checkPresent refuses the pointer that git leaves in place of a large file.
func checkPresent(files fs.FS, name string) error {
	f, err := files.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, 64))
	if bytes.HasPrefix(start, []byte("version https://git-lfs")) {
		return fmt.Errorf("%s is only git's pointer to the weights: run git lfs pull in the model's folder", name)
	}
	return err
}
