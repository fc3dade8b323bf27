package vision

import (
	"image"
	"io"

	"github.com/gradc/gradc/internal/imaging"
)

// Decode reads a picture as transformers does: it turns it upright by its Exif data, and
// drops transparency. It reads JPEG, PNG, GIF and any format that is registered with package image.
func Decode(r io.Reader) (*image.NRGBA, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	rgb, err := imaging.Decode(data)
	if err != nil {
		return nil, err
	}
	for i := 3; i < len(rgb.Pix); i += 4 {
		rgb.Pix[i] = 255
	}
	return rgb, nil
}
