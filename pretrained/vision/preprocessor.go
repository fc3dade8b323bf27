// Package vision prepares pictures for a published model, as the model's own preprocessor in
// transformers does. Packages resnet and vit have the models.
package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"math"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/imaging"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

const settingsFile = "preprocessor_config.json"

// A Size is a height and a width. In JSON it is an object, a list of the two, or one number for both.
type Size struct{ Height, Width int }

// UnmarshalJSON reads any of the three forms.
func (s *Size) UnmarshalJSON(text []byte) error {
	var side int
	var list []int
	var object struct{ Height, Width int }
	switch {
	case string(text) == "null":
	case json.Unmarshal(text, &side) == nil:
		*s = Size{side, side}
	case json.Unmarshal(text, &list) == nil && len(list) == 2:
		*s = Size{list[0], list[1]}
	case json.Unmarshal(text, &object) == nil && object.Height != 0 && object.Width != 0:
		*s = object
	default:
		return fmt.Errorf("the size %s is not implemented: it must be a height and a width", oneLine(text))
	}
	return nil
}

func oneLine(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }

// A Preprocessor resizes a picture, crops its middle, and normalises its colours.
type Preprocessor struct {
	filter    imaging.Filter
	resize    Size // unless there is a shortest edge
	shortest  int  // the length to which the shorter side is resized, or 0
	crop      Size
	rescale   float64
	mean, std channels
}

// channels has a number for each colour. In JSON, one may stand for all.
type channels [3]float32

func (c *channels) UnmarshalJSON(text []byte) error {
	var all float32
	var each []float32
	switch {
	case string(text) == "null":
	case json.Unmarshal(text, &all) == nil:
		*c = channels{all, all, all}
	case json.Unmarshal(text, &each) == nil && len(each) == len(c):
		*c = channels(each)
	default:
		return fmt.Errorf("an image_mean or image_std of %s is not implemented: it must have three colours", oneLine(text))
	}
	return nil
}

// A toggle turns a step on. In JSON null turns it off, as Python's None does, whatever the default is.
type toggle bool

func (t *toggle) UnmarshalJSON(text []byte) error {
	*t = false
	return json.Unmarshal(text, (*bool)(t))
}

type settings struct {
	DoResize        toggle          `json:"do_resize"`
	DefaultToSquare toggle          `json:"default_to_square"` // or else one number is the shortest edge
	Resample        int             `json:"resample"`
	Size            json.RawMessage `json:"size"`
	CropPct         float64         `json:"crop_pct"`
	DoCenterCrop    toggle          `json:"do_center_crop"`
	CropSize        Size            `json:"crop_size"`
	DoRescale       toggle          `json:"do_rescale"`
	RescaleFactor   float64         `json:"rescale_factor"`
	DoNormalize     toggle          `json:"do_normalize"`
	ImageMean       channels        `json:"image_mean"`
	ImageStd        channels        `json:"image_std"`
}

// LoadPreprocessor reads a model's preprocessor_config.json. The preprocessors of ViT, DeiT and
// ConvNeXt are implemented; the last is also ResNet's.
func LoadPreprocessor(files fs.FS) (*Preprocessor, error) {
	class, err := readClass(files)
	if err != nil {
		return nil, err
	}
	// transformers prefers settings that it finds there.
	err = modelfile.ReadJSON(files, "processor_config.json", new(struct{}), modelfile.Fixed{"image_processor": "null"})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	s := settings{
		DoResize:        true,
		DefaultToSquare: true,
		DoRescale:       true,
		RescaleFactor:   1.0 / 255,
		DoNormalize:     true,
		ImageMean:       channels{0.5, 0.5, 0.5},
		ImageStd:        channels{0.5, 0.5, 0.5},
	}
	switch class {
	case "ViT":
		s.Resample = imaging.Bilinear
		s.Size = []byte("224")
	case "DeiT":
		s.Resample = imaging.Bicubic
		s.Size = []byte("256")
		s.DoCenterCrop = true
		s.CropSize = Size{224, 224}
	case "ConvNext":
		s.Resample = imaging.Bicubic
		s.Size = []byte("384")
		s.CropPct = 0.875
	default:
		return nil, fmt.Errorf("%s: the preprocessor %q is not implemented: use a model with that of ViT, DeiT or ConvNext", settingsFile, class)
	}
	if err := modelfile.ReadJSON(files, settingsFile, &s, modelfile.Fixed{"do_pad": "false"}); err != nil {
		return nil, err
	}
	p, err := s.preprocessor(class)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settingsFile, err)
	}
	return p, nil
}

// readClass returns the name of the preprocessor, less the endings that versions have given it.
func readClass(files fs.FS) (string, error) {
	var names struct {
		New string `json:"image_processor_type"`
		Old string `json:"feature_extractor_type"`
	}
	if err := modelfile.ReadJSON(files, settingsFile, &names, nil); err != nil {
		return "", err
	}
	if class := cmp.Or(names.New, names.Old); class != "" {
		class, _, _ = strings.Cut(class, "ImageProcessor")
		return strings.TrimSuffix(class, "FeatureExtractor"), nil
	}
	modelType, err := pretrained.ModelType(files)
	usual := map[string]string{"vit": "ViT", "deit": "DeiT", "resnet": "ConvNext", "convnext": "ConvNext"}
	return cmp.Or(usual[modelType], modelType), err
}

func (s settings) preprocessor(class string) (*Preprocessor, error) {
	filter, hasFilter := imaging.Filters[s.Resample]
	p := &Preprocessor{filter: filter, rescale: 1, std: channels{1, 1, 1}}
	if s.DoRescale {
		p.rescale = s.RescaleFactor
	}
	if s.DoNormalize {
		p.mean = s.ImageMean
		p.std = s.ImageStd
	}
	if err := p.setSizes(s, class); err != nil {
		return nil, err
	}
	switch least := cmp.Or(p.resize, Size{p.shortest, p.shortest}); {
	case !bool(s.DoResize):
		return nil, errors.New("do_resize is false, which is not implemented: use a model in which it is true")
	case !hasFilter:
		return nil, fmt.Errorf("resample is %d, which is not implemented: use a model in which it is 1, 2 or 3", s.Resample)
	case p.crop.Height < 1 || p.crop.Width < 1 || p.crop.Height > least.Height || p.crop.Width > least.Width:
		return nil, fmt.Errorf("size, crop_size and crop_pct ask for a crop of %v from %v, which is not implemented", p.crop, least)
	case max(least.Height, least.Width) > limits.Side:
		return nil, fmt.Errorf("size is %v, and the limit is %d", least, limits.Side)
	case min(p.std[0], p.std[1], p.std[2]) <= 0:
		return nil, errors.New("image_std must be positive")
	}
	for c := range p.mean {
		if math.IsInf(float64(p.value(0, c)), 0) || math.IsInf(float64(p.value(255, c)), 0) {
			return nil, errors.New("rescale_factor, image_mean and image_std give values that overflow float32")
		}
	}
	return p, nil
}

func (p *Preprocessor) setSizes(s settings, class string) error {
	var size Size
	var edges map[string]int
	isEdge := json.Unmarshal(s.Size, &edges) == nil && len(edges) == 1 && edges["shortest_edge"] != 0
	if isEdge {
		size = Size{edges["shortest_edge"], edges["shortest_edge"]}
	} else if err := json.Unmarshal(s.Size, &size); err != nil {
		return err
	}
	isEdge = isEdge || !bool(s.DefaultToSquare) && json.Unmarshal(s.Size, new(int)) == nil
	p.crop = size
	if s.DoCenterCrop {
		p.crop = s.CropSize
	}

	// ConvNeXt's size is that of the result, which is square. A small one is cut from a larger
	// picture, and a large one is stretched.
	switch {
	case class == "ConvNext" && (size.Height != size.Width || p.crop != size):
		return errors.New("a size that is not square, or another crop_size, is not implemented for ConvNext")
	case class == "ConvNext" && size.Height < 384:
		p.shortest = int(float64(size.Height) / s.CropPct)
	case class == "ConvNext" || !isEdge:
		p.resize = size
	case !bool(s.DoCenterCrop):
		return errors.New("a shortest_edge without do_center_crop is not implemented: the pictures would differ in size")
	default:
		p.shortest = size.Height
	}
	return nil
}

// Size returns the size of the pictures that p makes.
func (p *Preprocessor) Size() Size { return p.crop }

func (p *Preprocessor) plan(height, width int) imaging.Plan {
	resized := p.resize
	if p.shortest > 0 {
		short := int64(min(height, width))
		resized = Size{int(int64(p.shortest) * int64(height) / short), int(int64(p.shortest) * int64(width) / short)}
	}
	return p.filter.Plan(imaging.Size{Height: height, Width: width}, imaging.Size(resized), imaging.Size(p.crop))
}

// Batch returns a model's input for the pictures: float32 [pictures, 3, height, width]. It
// ignores transparency.
func (p *Preprocessor) Batch(pictures ...image.Image) (*gradc.Tensor, error) {
	if err := checkPictures(pictures); err != nil {
		return nil, err
	}
	values := make([]float32, 0, len(pictures)*3*p.crop.Height*p.crop.Width)
	for _, picture := range pictures {
		values = p.appendValues(values, picture)
	}
	return gradc.NewTensor(values, len(pictures), 3, p.crop.Height, p.crop.Width), nil
}

func (p *Preprocessor) appendValues(values []float32, picture image.Image) []float32 {
	pixels := p.plan(picture.Bounds().Dy(), picture.Bounds().Dx()).Apply(imaging.ToRGB(picture)).Pix
	for c := range 3 {
		for at := c; at < len(pixels); at += 4 {
			values = append(values, p.value(pixels[at], c))
		}
	}
	return values
}

// value returns the model's input for a level of the colour c.
func (p *Preprocessor) value(level uint8, c int) float32 {
	return (float32(float64(level)*p.rescale) - p.mean[c]) / p.std[c]
}

// Apply is [Preprocessor.Batch] as a layer, through which a gradient reaches the pixels. It takes
// floats from 0 to 255, [batch, 3, height, width], of any height and width. It does not round them.
func (p *Preprocessor) Apply(pictures builder.Value) builder.Tensor {
	x := builder.TensorOf(pictures)
	g := x.Graph()
	return g.Op("Preprocessor", func() builder.Tensor {
		if x.Rank() != 4 || x.Dim(1) != 3 || x.Dim(2) == 0 || x.Dim(3) == 0 {
			return g.Errorf("a preprocessor takes pictures [batch, 3, height, width], not %v", x)
		}
		constant := func(values []float32, dims ...int) builder.Tensor { return g.Const(values, dims...).To(x.DType()) }
		height, width := x.Dim(2), x.Dim(3)
		rows, columns := p.plan(height, width).Matrices(imaging.Size{Height: height, Width: width})
		var y builder.Tensor
		g.WithoutAutocast(func() { // resizing is no layer, and its weights must sum to 1
			y = x.Linear(constant(columns, p.crop.Width, width)).Clamp(0, 255)
			y = constant(rows, p.crop.Height, height).MatMul(y).Clamp(0, 255)
		})
		return y.Mul(p.rescale).Sub(constant(p.mean[:], 3, 1, 1)).Div(constant(p.std[:], 3, 1, 1))
	}, x)
}
