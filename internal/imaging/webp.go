package imaging

import (
	"encoding/binary"
	"image"
	"image/color"
	"io"
)

// mendWebP makes up for two things that the decoder of x/image leaves out. It stops after the
// pixels, so it accepts a file that is cut short before its orientation. And it returns a lossy
// picture's planes as they are, although their luma runs from 16 to 235, as in video, where
// package image expects 0 to 255.
func mendWebP(img image.Image, file []byte) (image.Image, error) {
	if int64(len(file)) < 8+int64(binary.LittleEndian.Uint32(file[4:])) {
		return nil, io.ErrUnexpectedEOF
	}
	switch img := img.(type) {
	case *image.YCbCr:
		return fromVideoRange(img, func(int, int) uint8 { return 255 }), nil
	case *image.NYCbCrA:
		return fromVideoRange(&img.YCbCr, func(x, y int) uint8 { return img.A[img.AOffset(x, y)] }), nil
	}
	return img, nil
}

// fromVideoRange is the formula of BT.601, with 16 bits of fraction.
func fromVideoRange(img *image.YCbCr, alpha func(x, y int) uint8) *image.NRGBA {
	rgb := image.NewNRGBA(img.Rect)
	for y := img.Rect.Min.Y; y < img.Rect.Max.Y; y++ {
		for x := img.Rect.Min.X; x < img.Rect.Max.X; x++ {
			luma := 76309*(int(img.Y[img.YOffset(x, y)])-16) + 1<<15
			cb := chroma(img, img.Cb, x, y) - 128
			cr := chroma(img, img.Cr, x, y) - 128
			rgb.SetNRGBA(x, y, color.NRGBA{
				R: clampByte((luma + 104597*cr) >> 16),
				G: clampByte((luma - 25675*cb - 53279*cr) >> 16),
				B: clampByte((luma + 132201*cb) >> 16),
				A: alpha(x, y),
			})
		}
	}
	return rgb
}
