package vision

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/imaging"
	"github.com/gradc/gradc/ir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// recorded is what testdata/make.py has written.
func recorded() (want struct {
	Orientations [][]uint8
	Cases        []struct {
		Settings json.RawMessage
		Hashes   map[string]string
	}
}) {
	must(0, json.Unmarshal(must(os.ReadFile("testdata/want.json")), &want))
	return want
}

func picture(name string) *image.NRGBA {
	return must(Decode(bytes.NewReader(must(os.ReadFile("testdata/" + name)))))
}

func preprocessor(settings string) (*Preprocessor, error) {
	return LoadPreprocessor(fstest.MapFS{
		"config.json": {Data: []byte(`{"model_type": "vit"}`)},
		settingsFile:  {Data: []byte(settings)},
	})
}

func TestBitsOfTransformers(t *testing.T) {
	for _, test := range recorded().Cases {
		p := must(preprocessor(string(test.Settings)))
		for name, want := range test.Hashes {
			values := gradc.Values[float32](must(p.Batch(picture(name))))
			sum := sha256.Sum256(must(binary.Append(nil, binary.LittleEndian, values)))
			if fmt.Sprintf("%x", sum[:8]) != want {
				t.Errorf("%s differs with %s", name, test.Settings)
			}
		}
	}
}

func TestJPEG(t *testing.T) {
	for _, name := range []string{"444.jpg", "422.jpg", "420.jpg"} {
		got, want := picture(name).Pix, picture(name+".png").Pix
		var sum, worst float64
		for i := range want {
			off := math.Abs(float64(got[i]) - float64(want[i]))
			sum += off
			worst = max(worst, off)
		}
		// Two decoders may differ by 1 in luma and by 1 in chroma, which counts nearly twice.
		if mean := sum / float64(len(want)); worst > 3 || mean > 0.1 {
			t.Errorf("%s is off by up to %v, and by %v on average", name, worst, mean)
		}
	}
}

func TestOrientation(t *testing.T) {
	counting := image.NewNRGBA(image.Rect(0, 0, 3, 2))
	for i := range 6 {
		counting.Pix[4*i] = uint8(i)
	}
	for i, want := range recorded().Orientations {
		turned := imaging.Upright(counting, i+1)
		got := []uint8{uint8(turned.Rect.Dx())}
		for pixel := range slices.Chunk(turned.Pix, 4) {
			got = append(got, pixel[0])
		}
		if !slices.Equal(got, want) {
			t.Errorf("orientation %d gives %v, want %v", i+1, got, want)
		}
	}

	var plain bytes.Buffer
	must(0, jpeg.Encode(&plain, counting, nil))
	const other = "\x01\x01\x00\x03\x00\x00\x00\x01\x00\x09\x00\x00"
	for _, data := range []string{
		"MM\x00\x2a\x00\x00\x00\x08\x00\x02" + other + "\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00",
		"II\x2a\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00",
	} {
		for n := range len(data) + 1 { // what is cut short counts as upright
			segment := append([]byte{0xff, 0xe1, 0, byte(8 + n)}, "Exif\x00\x00"+data[:n]...)
			got := must(Decode(bytes.NewReader(slices.Insert(bytes.Clone(plain.Bytes()), 2, segment...))))
			if turned := got.Rect.Dx() == 2; turned != (n == len(data)) {
				t.Errorf("with the Exif data %q, the picture is %v", data[:n], got.Rect)
			}
		}
	}
}

func TestAnyImage(t *testing.T) {
	p := must(preprocessor(`{"size": {"shortest_edge": 256}, "do_center_crop": true, "crop_size": 8}`))
	part := picture("wide.png").SubImage(image.Rect(5, 3, 30, 20))
	whole := image.NewRGBA(image.Rect(0, 0, 25, 17))
	for y := range 17 {
		for x := range 25 {
			whole.Set(x, y, part.At(x+5, y+3))
		}
	}
	if !slices.Equal(gradc.Values[float32](must(p.Batch(part))), gradc.Values[float32](must(p.Batch(whole)))) {
		t.Error("a part of a picture differs from its copy")
	}

	thin := image.NewGray(image.Rect(0, 0, 1, 100_000)) // resized whole, it would take 26 GB
	for y := range 100_000 {
		thin.SetGray(0, y, color.Gray{255})
	}
	if values := gradc.Values[float32](must(p.Batch(thin))); slices.Min(values) != 1 || len(values) != 3*8*8 {
		t.Errorf("a white line gives %v", values)
	}
	if _, err := p.Batch(thin, image.NewGray(image.Rect(0, 0, 0, 9))); err == nil || err.Error() != "picture 2 has no pixels" {
		t.Errorf("an empty picture gives %v", err)
	}
}

func TestWhatIsNoPictureIsNotReadToItsEnd(t *testing.T) {
	r := bytes.NewReader(make([]byte, 1<<20))
	if _, err := Decode(r); !errors.Is(err, image.ErrFormat) || r.Len() == 0 {
		t.Errorf("got %v, with %d bytes left", err, r.Len())
	}
}

func TestApply(t *testing.T) {
	p := must(preprocessor(`{"feature_extractor_type": "ConvNextFeatureExtractor", "size": 16, "image_mean": [0, 0.2, 0.5], "image_std": 1}`))
	wide := picture("wide.png")
	prog := must(gradc.Compile(func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			pixels := f.Input("pixels", ir.U8, 1, 37, 53, 4).Narrow(3, 0, 3).Permute(0, 3, 1, 2)
			f.Output("values", p.Apply(pixels.To(ir.F32)))
		})
	}))
	var got []float32
	must(0, prog.Func("F").Call(wide.Pix, &got))
	for i, want := range gradc.Values[float32](must(p.Batch(wide))) {
		// Batch rounds twice, and the filter's weights add up to 1.25 in magnitude.
		if !(math.Abs(float64(got[i]-want)) < 1.13/255) {
			t.Fatalf("element %d is %v, want %v", i, got[i], want)
		}
	}
}

func TestSettingsThatMeanTheSame(t *testing.T) {
	const crop = `"do_center_crop": true, "crop_size": 8`
	for odd, usual := range map[string]string{
		`"size": 8, "do_normalize": null`:                `"size": 8, "do_normalize": false`,
		`"size": 8, "do_rescale": null`:                  `"size": 8, "do_rescale": false`,
		`"size": 9, "default_to_square": false, ` + crop: `"size": {"shortest_edge": 9}, ` + crop,
	} {
		values := func(settings string) []float32 {
			return gradc.Values[float32](must(must(preprocessor("{" + settings + "}")).Batch(picture("wide.png"))))
		}
		if !slices.Equal(values(odd), values(usual)) {
			t.Errorf("%s differs from %s", odd, usual)
		}
	}
}

func TestSettingsInAnotherFileAreNotPassedOver(t *testing.T) {
	_, err := LoadPreprocessor(fstest.MapFS{
		settingsFile:            {Data: []byte(`{"image_processor_type": "ViTImageProcessor"}`)},
		"processor_config.json": {Data: []byte(`{"image_processor": {"size": 8}}`)},
	})
	if err == nil || !strings.Contains(err.Error(), "processor_config.json: image_processor is") {
		t.Errorf("got %v, want an error that names the file", err)
	}
}

func TestBadSettings(t *testing.T) {
	for settings, want := range map[string]string{
		`{"image_processor_type": "BitImageProcessorFast"}`: `"Bit" is not implemented`,
		`{"size": {"shortest_edge": 8, "longest_edge": 9}}`: "longest_edge",
		`{"size": {"shortest_edge": 8}}`:                    "without do_center_crop",
		`{"do_center_crop": true, "crop_size": 225}`:        "crop of {225 225} from {224 224}",

		`{"size": 0}`:           "crop of {0 0}",
		`{"size": 100000}`:      "the limit is",
		`{"resample": 0}`:       "resample is 0",
		`{"do_resize": false}`:  "do_resize is false",
		`{"do_resize": null}`:   "do_resize is false",
		`{"do_pad": true}`:      "do_pad is true",
		`{"image_mean": [0.5]}`: "three colours",
		`{"image_std": 0}`:      "image_std",
	} {
		if _, err := preprocessor(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestBadPictures(t *testing.T) {
	for file, want := range map[string]string{
		"RIFF....WEBP":                       "convert the picture to JPEG or PNG",
		"GIF89a\xff\xff\xff\xff\x00\x00\x00": "65535 by 65535 pixels",

		string(must(os.ReadFile("testdata/420.jpg"))[:650]): "cannot be decoded",
	} {
		if _, err := Decode(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.12q: got %v, want %q", file, err, want)
		}
	}
}
