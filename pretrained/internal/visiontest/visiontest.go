// Package visiontest compares a family of models for pictures with transformers. The tiny models
// are those of ../../vision/testdata/make.py.
package visiontest

import (
	"bytes"
	"encoding/json"
	"image"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained/internal/published"
	"github.com/gradc/gradc/pretrained/vision"
)

// A Loader is a family's LoadClassifier.
type Loader func(fs.FS, ...gradc.Option) (*vision.Classifier, error)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode(t *testing.T, file []byte) image.Image {
	t.Helper()
	picture, err := vision.Decode(bytes.NewReader(file))
	check(t, err)
	return picture
}

// recorded returns the pictures that a tiny model was run on, and its result.
func recorded(t *testing.T, files fs.FS) (pictures []image.Image, want []float32) {
	t.Helper()
	for _, name := range []string{"wide.png", "tall.png"} {
		file, err := os.ReadFile("../vision/testdata/" + name)
		check(t, err)
		pictures = append(pictures, decode(t, file))
	}
	text, err := fs.ReadFile(files, "want.json")
	check(t, err)
	check(t, json.Unmarshal(text, &want))
	return pictures, want
}

// Classifier checks the labels and the logits of a tiny classifier.
func Classifier(t *testing.T, files fs.FS, load Loader) {
	t.Helper()
	pictures, want := recorded(t, files)
	c, err := load(files)
	check(t, err)
	logits, err := c.Classify(t.Context(), pictures)
	check(t, err)
	published.Close(t, "logits", slices.Concat(logits...), want, 2e-5)
	if labels := c.Labels(); !slices.Equal(labels, []string{"cat", "dog", "newt"}) {
		t.Errorf("the labels are %q", labels)
	}
}

// Layer checks the last hidden state of a tiny model with no head.
func Layer(t *testing.T, files fs.FS, declare func(*builder.Graph) nn.Layer, weights gradc.Option) {
	t.Helper()
	pictures, want := recorded(t, files)
	p, err := vision.LoadPreprocessor(files)
	check(t, err)
	batch, err := p.Batch(pictures...)
	check(t, err)
	prog, err := gradc.Compile(func(g *builder.Graph) {
		model := declare(g)
		g.Func("F", func(f *builder.Func) { f.Output("y", model.Apply(f.Input("x", ir.F32, batch.Shape()...))) })
	}, weights)
	check(t, err)
	var got []float32
	check(t, prog.Func("F").Call(batch, &got))
	published.Close(t, "the last hidden state", got, want, 2e-5)
}

// Published checks a published classifier on two photographs.
func Published(t *testing.T, name string, load Loader) {
	files := published.Model(t, name)
	var photos []struct {
		JPEG, PNG []byte // the second has the pixels that Pillow reads in the first
		Logits    []float32
	}
	published.Python(t, &photos, "../vision/testdata/peer.py", name)
	c, err := load(files)
	check(t, err)
	for _, photo := range photos {
		logits, err := c.Classify(t.Context(), []image.Image{decode(t, photo.PNG), decode(t, photo.JPEG)})
		check(t, err)
		best := slices.Index(logits[1], slices.Max(logits[1]))
		if want := slices.Index(photo.Logits, slices.Max(photo.Logits)); best != want {
			t.Errorf("got %s, want %s", c.Labels()[best], c.Labels()[want])
		}
		// JPEG leaves a decoder free to round a pixel either way.
		t.Logf("%s: off by %.1e from a PNG, and %.1e from a JPEG", c.Labels()[best],
			published.Close(t, "from a PNG", logits[0], photo.Logits, 2e-5),
			published.Close(t, "from a JPEG", logits[1], photo.Logits, 1e-2))
	}
}
