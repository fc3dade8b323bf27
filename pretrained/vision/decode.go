package vision

import (
	"bytes"
	"fmt"
	"image"
	"io"

	"github.com/gradc/gradc/internal/imaging"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
)

// Decode reads a picture as transformers does: it turns it upright by its Exif data, and
// drops transparency. It reads JPEG, PNG, GIF and any format that is registered with package image.
func Decode(r io.Reader) (*image.NRGBA, error) {
	// The header comes first, so that what is no picture, or too large a one, is not read to its end.
	var file bytes.Buffer
	r = io.LimitReader(r, limits.PictureFile+1)
	if _, err := imaging.Measure(io.TeeReader(r, &file)); err != nil {
		return nil, err
	}
	if _, err := file.ReadFrom(r); err != nil {
		return nil, err
	}
	if file.Len() > limits.PictureFile {
		return nil, fmt.Errorf("the picture's file is too large: the limit is %s", memory.Bytes(limits.PictureFile))
	}
	rgb, err := imaging.Decode(file.Bytes())
	if err != nil {
		return nil, err
	}
	for i := 3; i < len(rgb.Pix); i += 4 {
		rgb.Pix[i] = 255
	}
	return rgb, nil
}
