package resnet_test

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained/internal/visiontest"
	"github.com/gradc/gradc/pretrained/resnet"
)

func TestClassifier(t *testing.T) {
	visiontest.Classifier(t, os.DirFS("testdata/bottleneck"), resnet.LoadClassifier)
	visiontest.Classifier(t, os.DirFS("testdata/basic"), resnet.LoadClassifier)
}

func TestNoHead(t *testing.T) {
	files := os.DirFS("testdata/bare")
	c, err := resnet.ReadConfig(files)
	if err != nil {
		t.Fatal(err)
	}
	weights, err := resnet.Weights(files)
	if err != nil {
		t.Fatal(err)
	}
	visiontest.Layer(t, files, func(g *builder.Graph) nn.Layer { return resnet.New(g, c) }, weights)

	if _, err := resnet.LoadClassifier(files); err == nil || !strings.Contains(err.Error(), "missing classifier") {
		t.Errorf("as a classifier, it gives %v", err)
	}
}

func TestBadConfig(t *testing.T) {
	for text, want := range map[string]string{
		`{"model_type": "resnet", "layer_type": "preactivation"}`: `"preactivation" is not implemented`,
		`{"model_type": "resnet", "depths": [1, 2]}`:              "a number for each stage",
		`{"model_type": "resnet", "depths": [1, 2, 0, 1]}`:        "one of depths is 0",
		`{"model_type": "resnet", "depths": [1, 2, 512, 1]}`:      "the sum of depths is 516",
		`{"model_type": "resnet", "depths": [1, 2, 9999, 1]}`:     "may not pass",
		`{"model_type": "vit"}`:                                   `"vit" is not implemented`,
	} {
		_, err := resnet.ReadConfig(fstest.MapFS{"config.json": {Data: []byte(text)}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestPublished(t *testing.T) {
	visiontest.Published(t, "microsoft/resnet-50", resnet.LoadClassifier)
	if !testing.Short() {
		visiontest.Published(t, "microsoft/resnet-18", resnet.LoadClassifier)
	}
}
