package imaging

// Pictures are resized as Pillow does it, to the bit: along one axis and then along the other,
// in fixed point, with bytes in between. Each new pixel is a weighted sum of the old ones under a
// filter. When a picture shrinks, the filter widens by the same factor, so that every old pixel
// counts. That is the antialiasing, without which a model sees quite another picture.

import (
	"image"
	"math"
)

// A Filter weighs a pixel by its distance, up to the radius.
type Filter struct {
	radius float64
	weigh  func(distance float64) float64
}

// Pillow's numbers for its filters.
const (
	Lanczos  = 1
	Bilinear = 2
	Bicubic  = 3
)

// Filters holds the filters by their numbers.
var Filters = map[int]Filter{
	Lanczos:  {3, func(d float64) float64 { return sinc(d) * sinc(d/3) }},
	Bilinear: {1, func(d float64) float64 { return 1 - d }},
	Bicubic: {2, func(d float64) float64 {
		if d < 1 {
			return (1.5*d-2.5)*d*d + 1
		}
		return -0.5 * (((d-5)*d+8)*d - 4)
	}},
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

// fractionBits is the precision of a weight.
const fractionBits = 22

// A window gives one new pixel: it has the weights of the old ones from first on.
type window struct {
	first   int
	weights []int32
}

// windows resizes an axis from old pixels to resized, and returns the kept ones in its middle.
// The others are never computed, so a long thin picture costs no more than its pixels.
func (f Filter) windows(old, resized, kept int) []window {
	scale := float64(old) / float64(resized)
	stretch := max(scale, 1)
	windows := make([]window, kept)
	for i := range windows {
		centre := (float64((resized-kept)/2+i) + 0.5) * scale
		first := max(int(centre-f.radius*stretch+0.5), 0)
		end := min(int(centre+f.radius*stretch+0.5), old)
		weights := make([]float64, end-first)
		total := 0.0
		for j := range weights {
			if distance := math.Abs(float64(first+j)-centre+0.5) / stretch; distance < f.radius {
				weights[j] = f.weigh(distance)
			}
			total += weights[j]
		}
		windows[i].first = first
		for _, w := range weights {
			windows[i].weights = append(windows[i].weights, int32(math.Round(w/total*(1<<fractionBits))))
		}
	}
	return windows
}

// A Plan says how to resize and crop a picture of some size.
type Plan struct {
	rows, columns []window
	heightFirst   bool
}

// A Size is that of a picture, in pixels.
type Size struct{ Height, Width int }

// Plan resizes a picture from old to resized, and keeps its middle.
func (f Filter) Plan(old, resized, kept Size) Plan {
	lostRows := old.Height - resized.Height
	lostColumns := old.Width - resized.Width
	return Plan{
		rows:    f.windows(old.Height, resized.Height, kept.Height),
		columns: f.windows(old.Width, resized.Width, kept.Width),
		// The order shows in the rounding. This is Pillow 13's; earlier versions took the width first.
		heightFirst: lostRows > 0 && lostRows > 2*lostColumns,
	}
}

// Apply returns a picture with a pixel for each window of columns and of rows.
func (p Plan) Apply(src *image.NRGBA) *image.NRGBA {
	left, right := span(p.columns)
	top, bottom := span(p.rows)
	src = src.SubImage(image.Rect(left, top, right, bottom)).(*image.NRGBA)
	if p.heightFirst {
		return resizeWidth(resizeHeight(src, p.rows), p.columns)
	}
	return resizeHeight(resizeWidth(src, p.columns), p.rows)
}

// span returns the range of the old pixels that windows read.
func span(windows []window) (first, end int) {
	last := windows[len(windows)-1]
	return windows[0].first, last.first + len(last.weights)
}

func resizeWidth(src *image.NRGBA, columns []window) *image.NRGBA {
	dst := image.NewNRGBA(image.Rect(0, src.Rect.Min.Y, len(columns), src.Rect.Max.Y))
	for y := src.Rect.Min.Y; y < src.Rect.Max.Y; y++ {
		for x, w := range columns {
			w.sum(dst.Pix[dst.PixOffset(x, y):], src.Pix[src.PixOffset(w.first, y):], 4)
		}
	}
	return dst
}

func resizeHeight(src *image.NRGBA, rows []window) *image.NRGBA {
	dst := image.NewNRGBA(image.Rect(src.Rect.Min.X, 0, src.Rect.Max.X, len(rows)))
	for y, w := range rows {
		for x := src.Rect.Min.X; x < src.Rect.Max.X; x++ {
			w.sum(dst.Pix[dst.PixOffset(x, y):], src.Pix[src.PixOffset(x, w.first):], src.Stride)
		}
	}
	return dst
}

// sum sets the colour of the first pixel of dst, from those of src that lie stride bytes apart.
func (w window) sum(dst, src []uint8, stride int) {
	for channel := range 3 {
		sum := int32(1 << (fractionBits - 1))
		for i, weight := range w.weights {
			sum += weight * int32(src[i*stride+channel])
		}
		dst[channel] = clampByte(int(sum >> fractionBits))
	}
}

// Matrices returns the plan for a picture of the old size as two linear maps, [kept height, old
// height] and [kept width, old width].
func (p Plan) Matrices(old Size) (rows, columns []float32) {
	return matrix(p.rows, old.Height), matrix(p.columns, old.Width)
}

// matrix returns the windows as the rows of a matrix with old columns.
func matrix(windows []window, old int) []float32 {
	m := make([]float32, len(windows)*old)
	for i, w := range windows {
		for j, weight := range w.weights {
			m[i*old+w.first+j] = float32(weight) / (1 << fractionBits)
		}
	}
	return m
}
