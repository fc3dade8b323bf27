// Package imaging decodes and resizes pictures as Pillow does.
package imaging

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"
	"io"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
)

// Measure reads a picture's header, and returns the number of its pixels. It refuses a picture
// that is too large. For what is no picture that it knows, the error wraps [image.ErrFormat].
func Measure(r io.Reader) (pixels int, err error) {
	header, _, err := image.DecodeConfig(r)
	switch {
	case errors.Is(err, image.ErrFormat):
		return 0, fmt.Errorf("%w: convert the picture to JPEG or PNG", err)
	case err != nil:
		return 0, undecodable(err)
	case header.Width < 1 || header.Height < 1:
		return 0, errors.New("the picture has no pixels")
	case header.Width > limits.Pixels/header.Height:
		return 0, fmt.Errorf("the picture has %d by %d pixels, and the limit is %d in all", header.Width, header.Height, limits.Pixels)
	}
	return header.Width * header.Height, nil
}

// Decode returns a picture, turned upright by its Exif data. It reads JPEG, PNG, GIF and any
// format that is registered with package image.
func Decode(file []byte) (*image.NRGBA, error) {
	pixels, err := Measure(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	// The worst is an interlaced PNG of 16 bits: 8 bytes in its passes, 8 when they are merged, 4 as
	// converted and 4 as turned. A progressive JPEG's coefficients come close.
	const bytesPerPixel = 24
	if err := memory.Check(min(pixels, memory.Limit/bytesPerPixel+1) * bytesPerPixel); err != nil {
		return nil, err
	}
	img, format, err := image.Decode(bytes.NewReader(file))
	if err == nil && format == "webp" {
		img, err = mendWebP(img, file)
	}
	if err != nil {
		return nil, undecodable(err)
	}
	if img.Bounds().Empty() { // a GIF's frame can be, whatever its header says
		return nil, errors.New("the picture has no pixels")
	}
	return Upright(ToRGB(img), orientation(exif(format, file))), nil
}

func undecodable(cause error) error {
	return fmt.Errorf("the picture cannot be decoded, as it is cut short, damaged or of a rare kind: %w", cause)
}
