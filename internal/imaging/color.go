package imaging

import (
	"image"
	"image/color"
	"slices"
)

// ToRGB returns img's colours as Pillow would have them, with the first pixel at the origin. The
// result may be img itself.
func ToRGB(img image.Image) *image.NRGBA {
	bounds := img.Bounds()
	at := func(x, y int) color.NRGBA { return unmultiplied(img.At(x, y)) }
	switch img := img.(type) {
	case *image.NRGBA:
		if bounds.Min == (image.Point{}) {
			return img
		}
	case *image.RGBA:
		if bounds.Min == (image.Point{}) && img.Opaque() {
			return (*image.NRGBA)(img)
		}
	case *image.YCbCr:
		at = func(x, y int) color.NRGBA {
			return fromYCbCr(img.Y[img.YOffset(x, y)], chroma(img, img.Cb, x, y), chroma(img, img.Cr, x, y))
		}
	}
	rgb := image.NewNRGBA(bounds.Sub(bounds.Min))
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			rgb.SetNRGBA(x, y, at(bounds.Min.X+x, bounds.Min.Y+y))
		}
	}
	return rgb
}

// OverWhite makes img opaque, by laying it on a white background.
func OverWhite(img *image.NRGBA) {
	for pixel := range slices.Chunk(img.Pix, 4) {
		alpha := int(pixel[3])
		if alpha == 255 {
			continue
		}
		for c := range 3 {
			pixel[c] = uint8((int(pixel[c])*alpha + 255*(255-alpha) + 127) / 255)
		}
		pixel[3] = 255
	}
}

// unmultiplied keeps the colour that a file has under a transparent pixel.
func unmultiplied(c color.Color) color.NRGBA {
	if c, ok := c.(color.NRGBA64); ok {
		return color.NRGBA{uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8), uint8(c.A >> 8)}
	}
	return color.NRGBAModel.Convert(c).(color.NRGBA)
}

// chroma returns a pixel's value in a plane of a JPEG. Where the plane has half as many samples
// along an axis, package image repeats each, but libjpeg mixes 3 parts of the nearest with 1 of
// the next. The models were trained on what libjpeg gives, so this follows it, and its rounding.
func chroma(img *image.YCbCr, plane []uint8, x, y int) int {
	at := func(x, y int) int { return int(plane[img.COffset(x, y)]) }
	// The pixel on the side where the next sample lies.
	nextX := min(max(x-1+x&1*2, img.Rect.Min.X), img.Rect.Max.X-1)
	nextY := min(max(y-1+y&1*2, img.Rect.Min.Y), img.Rect.Max.Y-1)
	switch img.SubsampleRatio {
	case image.YCbCrSubsampleRatio422:
		return (3*at(x, y) + at(nextX, y) + 1 + x&1) >> 2
	case image.YCbCrSubsampleRatio440:
		return (3*at(x, y) + at(x, nextY) + 1 + y&1) >> 2
	case image.YCbCrSubsampleRatio420:
		return (9*at(x, y) + 3*at(nextX, y) + 3*at(x, nextY) + at(nextX, nextY) + 8 - x&1) >> 4
	}
	return at(x, y)
}

// fromYCbCr is JFIF's formula, with 16 bits of fraction. It rounds, which [color.YCbCrToRGB] does not.
func fromYCbCr(luma uint8, cb, cr int) color.NRGBA {
	y := int(luma)<<16 + 1<<15
	cb -= 128
	cr -= 128
	return color.NRGBA{
		R: clampByte((y + 91881*cr) >> 16),
		G: clampByte((y - 22554*cb - 46802*cr) >> 16),
		B: clampByte((y + 116130*cb) >> 16),
		A: 255,
	}
}

func clampByte(v int) uint8 { return uint8(min(max(v, 0), 255)) }
