package modelfile_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

type config struct {
	Width  int                   `json:"width"`
	Depth  int                   `json:"depth"`
	Act    pretrained.Activation `json:"act"`
	Labels pretrained.Labels     `json:"id2label"`
}

func read(text string) (config, error) {
	c := config{Width: 1, Depth: 2, Act: "relu"}
	files := fstest.MapFS{"config.json": {Data: []byte(text)}}
	err := modelfile.ReadConfig(files, &c, modelfile.Fixed{"scale": "1", "window": "null"}, "toy", "doll")
	return c, err
}

func TestReadConfig(t *testing.T) {
	const text = "\ufeff" + `{"model_type": "doll", "width": 8, "act": null, "scale": 1.0, "window": null, "pruned_heads": {},` +
		"\r\n" + `"id2label": {"1": "b", "0": "a"}, "unknown": [1]}`
	got, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(config{8, 2, "relu", pretrained.Labels{"a", "b"}}, got); diff != "" {
		t.Error(diff)
	}
	if text, err := json.Marshal(got.Labels); string(text) != `{"0":"a","1":"b"}` {
		t.Errorf("labels are written as %s, %v", text, err)
	}
}

func TestNumLabels(t *testing.T) {
	for settings, want := range map[string]string{
		`"num_labels": 3`:                         "LABEL_0 LABEL_1 LABEL_2",
		`"num_labels": 1, "id2label": null`:       "LABEL_0",
		`"id2label": {"0": "a"}, "num_labels": 3`: "a",
	} {
		c, err := read(`{"model_type": "toy", ` + settings + "}")
		if got := strings.Join(c.Labels, " "); got != want || err != nil {
			t.Errorf("with %s, the labels are %q: %v", settings, got, err)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for text, want := range map[string]string{
		``:                                   "config.json:1: not JSON",
		"{\n\"a\": 1,\n}":                    "config.json:3: not JSON",
		`{"architecture": "resnet18"}`:       "no model_type",
		`{"model_type": "t5"}`:               `"t5" is not implemented here: use a model whose model_type is toy or doll`,
		`{"model_type": "toy", "scale": 2}`:  "scale is 2, which is not implemented: use a model in which it is 1",
		`{"model_type": "toy", "window": 4}`: "window is 4",

		`{"model_type": "toy", "width": "8"}`:                            "width cannot be a JSON string",
		`{"model_type": "toy", "act": "xielu"}`:                          `"xielu" is not implemented`,
		`{"model_type": "toy", "id2label": {"1": "a"}}`:                  "numbered from 0",
		`{"model_type": "toy", "quantization_config": {"bits": 4}}`:      "quantization_config",
		`{"model_type": "toy", "num_labels": 1000000000}`:                "num_labels",
		`{"model_type": "toy", "auto_map": {"AutoModel": "m.M"}}`:        "Python code of its own",
		`{"model_type": "toy", "pruned_heads": {"0": [1]}}`:              "pruned_heads",
		`{"model_type": "toy", "transformers_weights": "b.safetensors"}`: "transformers_weights",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := pretrained.ModelType(fstest.MapFS{}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no config.json: %v", err)
	}
	for name, want := range map[string]string{"adapter_config.json": "base model", "model/config.json": "fs.Sub"} {
		if _, err := pretrained.ModelType(fstest.MapFS{name: {}}); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), want) {
			t.Errorf("with only %s: got %v, want %q", name, err, want)
		}
	}
	dangling := fstest.MapFS{"config.json": {Mode: fs.ModeSymlink, Data: []byte("blobs/1")}}
	if _, err := pretrained.ModelType(dangling); err == nil || !strings.Contains(err.Error(), "cp -L") {
		t.Errorf("with a link to nothing: %v", err)
	}
	if err := modelfile.Positive(map[string]int{"a": 1, "b": 0}); err == nil || !strings.Contains(err.Error(), "b is 0") {
		t.Errorf("Positive: %v", err)
	}
}
