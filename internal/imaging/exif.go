package imaging

import (
	"bytes"
	"encoding/binary"
	"image"
)

// exif returns the Exif data of a file, or nil.
func exif(format string, file []byte) []byte {
	switch format {
	case "jpeg":
		return jpegExif(file)
	case "png":
		return pngExif(file)
	case "webp":
		return webpExif(file)
	case "tiff": // Exif data are a TIFF file without the pixels
		return file
	}
	return nil
}

// pngExif searches the chunks after the signature. Each has a length, a name, data and a checksum.
func pngExif(file []byte) []byte {
	for at := int64(8); at+8 <= int64(len(file)); {
		if string(file[at+4:at+8]) == "eXIf" {
			return file[at+8:]
		}
		at += 12 + int64(binary.BigEndian.Uint32(file[at:]))
	}
	return nil
}

// webpExif searches the chunks after the RIFF header. Each has a name, a length, and data that
// are padded to an even size. Some writers keep the prefix that the data have in a JPEG.
func webpExif(file []byte) []byte {
	for at := int64(12); at+8 <= int64(len(file)); {
		if string(file[at:at+4]) == "EXIF" {
			return bytes.TrimPrefix(file[at+8:], []byte("Exif\x00\x00"))
		}
		length := int64(binary.LittleEndian.Uint32(file[at+4:]))
		at += 8 + length + length%2
	}
	return nil
}

// jpegExif returns the Exif data of a JPEG file, or nil. The file is a list of segments, each with
// a marker and a length, up to the one that starts the pixels.
func jpegExif(file []byte) []byte {
	const app1, startOfScan = 0xe1, 0xda
	rest, isJPEG := bytes.CutPrefix(file, []byte{0xff, 0xd8})
	for isJPEG && len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if data, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && rest[1] == app1 {
			return data
		}
		rest = rest[end:]
	}
	return nil
}

// orientation returns that tag of Exif data, or 0. The data begin with their byte order and the
// offset of a table, whose entries have a tag, a type, a count and a value.
func orientation(exif []byte) int {
	const entrySize, orientationTag = 12, 0x112
	if len(exif) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	offset := order.Uint32(exif[4:])
	if int64(offset)+2 > int64(len(exif)) {
		return 0
	}
	entries := exif[offset+2:]
	for n := order.Uint16(exif[offset:]); n > 0 && len(entries) >= entrySize; n-- {
		if order.Uint16(entries) == orientationTag {
			return int(order.Uint16(entries[8:]))
		}
		entries = entries[entrySize:]
	}
	return 0
}

// Upright undoes an Exif orientation.
func Upright(src *image.NRGBA, orientation int) *image.NRGBA {
	if orientation < 2 || orientation > 8 {
		return src
	}
	how := [...]struct{ mirrorX, mirrorY, transpose bool }{
		2: {true, false, false},
		3: {true, true, false},
		4: {false, true, false},
		5: {false, false, true},
		6: {false, true, true},
		7: {true, true, true},
		8: {true, false, true},
	}[orientation]
	width, height := src.Rect.Dx(), src.Rect.Dy()
	bounds := image.Rect(0, 0, width, height)
	if how.transpose {
		bounds = image.Rect(0, 0, height, width)
	}
	dst := image.NewNRGBA(bounds)
	for y := range height {
		for x := range width {
			toX, toY := x, y
			if how.mirrorX {
				toX = width - 1 - x
			}
			if how.mirrorY {
				toY = height - 1 - y
			}
			if how.transpose {
				toX, toY = toY, toX
			}
			dst.SetNRGBA(toX, toY, src.NRGBAAt(x, y))
		}
	}
	return dst
}
