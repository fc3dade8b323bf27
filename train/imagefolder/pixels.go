package imagefolder

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
	"golang.org/x/sync/semaphore"

	"github.com/gradc/gradc/internal/format/datafile"
	"github.com/gradc/gradc/internal/imaging"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/train"
)

// Read returns the pictures in the given files as u8 [pictures, 3, height, width], in red, green and blue.
//
// Each is turned upright by its Exif data, and laid on white if it is transparent. It is then
// resized until it just covers the given size, and its middle is kept.
func Read(paths []string, height, width int) (*runtime.Tensor, error) {
	if len(paths) == 0 {
		return nil, errors.New("there are no pictures to read")
	}
	if err := checkSize(height, width); err != nil {
		return nil, err
	}
	loader, err := train.NewLoader(len(paths), Lazy(paths, height, width))
	if err != nil {
		return nil, err
	}
	var all *runtime.Tensor
	for batch, err := range loader.InOrder() { // there is one
		if err != nil {
			return nil, err
		}
		all = batch[0]
	}
	return all, nil
}

// Lazy is like [Read], for more pictures than fit in memory: a [train.Loader] reads each when a batch needs it.
func Lazy(paths []string, height, width int) train.Field {
	paths = slices.Clone(paths)
	return train.Lazy(len(paths), func(i int, planes []uint8) error {
		return readInto(planes, paths[i], imaging.Size{Height: height, Width: width})
	}, 3, height, width)
}

func checkSize(height, width int) error {
	if min(height, width) < 1 || max(height, width) > limits.Side {
		return fmt.Errorf("a height of %d and a width of %d are not both from 1 to %d", height, width, limits.Side)
	}
	return nil
}

// decoding counts the pixels of the pictures that are being decoded, so that many cores need no
// more memory than the largest picture that is allowed.
var decoding = semaphore.NewWeighted(limits.Pixels)

func readInto(planes []uint8, path string, size imaging.Size) error {
	if err := checkSize(size.Height, size.Width); err != nil {
		return err
	}
	pixels, err := measure(path)
	if err != nil {
		return err
	}
	if err := decoding.Acquire(context.Background(), int64(pixels)); err != nil {
		return err
	}
	defer decoding.Release(int64(pixels))
	file, err := datafile.Read(path)
	if err != nil {
		return err
	}
	if err := decodeInto(planes, file, size); err != nil {
		return fmt.Errorf("%s: %w; replace or remove the file", path, err)
	}
	return nil
}

func decodeInto(planes []uint8, file []byte, size imaging.Size) error {
	picture, err := imaging.Decode(file)
	if err != nil {
		return err
	}
	imaging.OverWhite(picture)
	old := imaging.Size{Height: picture.Rect.Dy(), Width: picture.Rect.Dx()}
	resized := imaging.Filters[imaging.Bilinear].Plan(old, cover(old, size), size).Apply(picture)
	area := size.Height * size.Width
	for i := range area {
		for c := range 3 {
			planes[c*area+i] = resized.Pix[4*i+c]
		}
	}
	return nil
}

// cover returns the least size with old's proportions that is at least as high and as wide as target.
func cover(old, target imaging.Size) imaging.Size {
	scaled := func(side, to, from int) int { return int(min(int64(side)*int64(to)/int64(from), math.MaxInt)) }
	return imaging.Size{
		Height: max(target.Height, scaled(old.Height, target.Width, old.Width)),
		Width:  max(target.Width, scaled(old.Width, target.Height, old.Height)),
	}
}
