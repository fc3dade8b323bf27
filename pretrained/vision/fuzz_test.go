package vision_test

import (
	"bytes"
	"image"
	"math"
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/pretrained/vision"
)

// FuzzBatch takes preprocessor_config.json, a zero byte and a picture.
func FuzzBatch(f *testing.F) {
	var seeds [][]byte
	for _, seed := range [][2]string{
		{"alpha.png", `{"image_processor_type": "ViTImageProcessor", "size": {"height": 5, "width": 8}, "resample": 2, "image_mean": [0.1, 0.2, 0.3], "image_std": 0.5}`},
		{"420.jpg", `{"feature_extractor_type": "ConvNextFeatureExtractor", "size": 12, "crop_pct": 0.875, "resample": 3, "do_normalize": true}`},
		{"tall.png", `{"image_processor_type": "DeiTImageProcessorFast", "size": {"shortest_edge": 9}, "crop_size": [6, 7], "do_center_crop": true, "resample": 1}`},
		{"palette.png", `{"image_processor_type": "DeiTImageProcessor", "size": 8, "default_to_square": false, "crop_size": 8, "do_rescale": true, "rescale_factor": 0.5}`},
	} {
		picture, err := os.ReadFile("testdata/" + seed[0])
		if err != nil {
			f.Fatal(err)
		}
		seeds = append(seeds, slices.Concat([]byte(seed[1]), []byte{0}, picture))
	}
	fuzztest.Target{Seeds: seeds, Edits: append(fuzztest.JSONEdits(), fuzztest.Byte), Variants: 200, Check: checkBatch}.Run(f)
}

func checkBatch(t *testing.T, data []byte) {
	const affordable = 1 << 16 // pixels
	settings, file, _ := bytes.Cut(data, []byte{0})
	p, err := vision.LoadPreprocessor(fstest.MapFS{"preprocessor_config.json": {Data: settings}})
	if err != nil || p.Size().Height*p.Size().Width > affordable {
		return
	}
	pictures := []image.Image{
		image.NewGray(image.Rect(0, 0, 1, 1+len(data))),
		image.NewGray(image.Rect(-3, 2, len(data), 4)),
	}
	if header, _, err := image.DecodeConfig(bytes.NewReader(file)); err != nil || int64(header.Width)*int64(header.Height) <= affordable {
		if picture, err := vision.Decode(bytes.NewReader(file)); err == nil {
			pictures = append(pictures, picture)
		}
	}
	fuzztest.Frugal(t, len(data)+p.Size().Height*p.Size().Width, func() {
		batch, err := p.Batch(pictures...)
		if err != nil {
			t.Fatal(err)
		}
		if want := []int{len(pictures), 3, p.Size().Height, p.Size().Width}; !slices.Equal(batch.Shape(), want) {
			t.Errorf("the batch has the shape %v, want %v", batch.Shape(), want)
		}
		if slices.ContainsFunc(gradc.Values[float32](batch), func(x float32) bool { return math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) }) {
			t.Error("the batch has a value that is not finite")
		}
	})
}
