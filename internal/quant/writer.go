package quant

import (
	"errors"
	"math"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
)

// The explicit float32 conversions in this file keep the compiler from fusing a
// product with a sum, which would give other codes on other processors.

// ErrNotFinite is the error for a matrix that no scale fits.
var ErrNotFinite = errors.New("it holds a NaN or an infinity, which cannot be quantized")

// A Writer quantizes a matrix as its floats arrive. It holds those of one band of [Block]
// channels. Only of a transposed matrix, whose channels all end in its last row, does it hold all.
type Writer struct {
	m       Matrix
	store   func(part, offset int, data []byte) error
	pending []float32
	done    int // channels

	// What one band becomes.
	codes           []byte
	words           []int32
	scales          []float32
	steps, offsets  []dtype.BFloat16
	transposedInput []float32
}

// NewWriter returns a writer for m. It gives store each stretch of each part, with its
// offset in bytes. store must not keep the data.
func NewWriter(m Matrix, store func(part, offset int, data []byte) error) *Writer {
	return &Writer{m: m, store: store}
}

// Write takes the next floats, in row-major order. With the last of them, all is stored.
func (w *Writer) Write(floats []float32) error {
	for len(floats) > 0 {
		channels := w.m.Outputs - w.done
		if !w.m.Transposed {
			channels = min(channels, Block)
		}
		size := channels * w.m.Inputs
		taken := floats[:min(size-len(w.pending), len(floats))]
		floats = floats[len(taken):]
		if len(taken) < size {
			w.pending = append(slices.Grow(w.pending, size-len(w.pending)), taken...)
			if len(w.pending) < size {
				return nil
			}
			taken = w.pending
			w.pending = w.pending[:0]
		}
		if err := w.quantize(taken); err != nil {
			return err
		}
	}
	if w.done == w.m.Outputs {
		*w = Writer{m: w.m, done: w.done} // the buffers need not wait for the rest of a checkpoint
	}
	return nil
}

// quantize takes one band, or all of a transposed matrix.
func (w *Writer) quantize(floats []float32) error {
	if !w.m.Transposed {
		return w.band(floats)
	}
	inputs, outputs := w.m.Inputs, w.m.Outputs
	for w.done < outputs {
		channels := min(Block, outputs-w.done)
		w.transposedInput = sized(w.transposedInput, channels*inputs)
		for k := range inputs {
			for n, x := range floats[k*outputs+w.done:][:channels] {
				w.transposedInput[n*inputs+k] = x
			}
		}
		if err := w.band(w.transposedInput); err != nil {
			return err
		}
	}
	return nil
}

// band stores the next channels, which are rows of floats.
func (w *Writer) band(floats []float32) error {
	if math.IsInf(float64(magnitude(floats)), 0) {
		return ErrNotFinite
	}
	first := w.done
	w.done += len(floats) / w.m.Inputs
	if w.m.Bits > 4 {
		w.int8Band(floats)
		return errors.Join(w.store(Codes, first*w.m.Inputs, w.codes), w.store(Scale, first*dtype.F32.Size(), bytesOf(w.scales)))
	}
	w.int4Band(floats)
	block := first / Block
	words, steps, offsets := bytesOf(w.words), bytesOf(w.steps), bytesOf(w.offsets)
	return errors.Join(
		w.store(Codes, block*len(words), words),
		w.store(Scale, block*len(steps), steps),
		w.store(Offset, block*len(offsets), offsets),
	)
}

// magnitude returns the greatest absolute value, or infinity if there is a NaN.
func magnitude(floats []float32) float32 {
	const sign, infinity = 1 << 31, 0xff << 23
	var bits uint32 // which are ordered as the values are, with NaNs last
	for _, x := range floats {
		bits = max(bits, math.Float32bits(x)&^sign)
	}
	return math.Float32frombits(min(bits, infinity))
}

// Limit returns the greatest code of 8 or 7 bits. Its negative is the least.
func Limit(bits int) int { return 1<<(bits-1) - 1 }

func (w *Writer) int8Band(floats []float32) {
	w.codes = sized(w.codes, len(floats))
	w.scales = sized(w.scales, len(floats)/w.m.Inputs)
	limit := Limit(w.m.Bits)
	for n := range w.scales {
		row, codes := floats[n*w.m.Inputs:][:w.m.Inputs], w.codes[n*w.m.Inputs:]
		w.scales[n] = magnitude(row) / float32(limit)
		inverse := reciprocal(w.scales[n])
		for k, x := range row {
			codes[k] = byte(nearest(float32(x*inverse), -limit, limit))
		}
	}
}

func (w *Writer) int4Band(floats []float32) {
	const words = Group / Nibbles
	groups := ceilDiv(w.m.Inputs, Group)
	w.words = sized(w.words, groups*words*Block)
	w.steps = sized(w.steps, groups*Block)
	w.offsets = sized(w.offsets, groups*Block)
	for n := range len(floats) / w.m.Inputs {
		row := floats[n*w.m.Inputs:][:w.m.Inputs]
		for g := range groups {
			group := row[g*Group : min((g+1)*Group, len(row))]
			step, offset := fitGrid(group)
			w.steps[g*Block+n] = step
			w.offsets[g*Block+n] = offset

			// The codes are chosen for the grid as it is stored, so its rounding costs next to nothing.
			stored := newGrid(step.Float32(), offset.Float32())
			codes := w.words[g*words*Block+n:]
			for k, x := range group {
				codes[k/Nibbles*Block] |= stored.code(x) << (k % Nibbles * 4)
			}
		}
	}
}

// int4Limit is the greatest code in int4. The least is 0.
const int4Limit = 15

// A grid is the values that a group's codes stand for.
type grid struct{ inverseStep, offset float32 }

func newGrid(step, offset float32) grid { return grid{reciprocal(step), offset} }

func (g grid) code(x float32) int32 {
	return nearest(float32((x-g.offset)*g.inverseStep), 0, int4Limit)
}

// fitGrid returns the step and the offset for a group. It takes the codes of the grid that runs from the
// least element to the greatest, and fits a line to them by least squares. Large elements count for
// more in that fit, since a model misses them most. The sums are in units of the first grid, so none overflows.
func fitGrid(group []float32) (step, offset dtype.BFloat16) {
	least, greatest := extremes(group)
	unit := greatest/int4Limit - least/int4Limit
	if unit < smallestUnit {
		return step, dtype.NewBFloat16(least)
	}
	inverse := 1 / unit
	origin := float32(least * inverse)
	var places [Group]float32
	var power float32
	for k, x := range group {
		places[k] = x * inverse
		power += float32(places[k] * places[k])
	}
	power /= float32(len(group))

	var total, codes, squares, values, products float32
	for _, place := range places[:len(group)] {
		weight := float32(place*place) + power
		value := place - origin
		code := float32(value+noFraction) - noFraction
		weighted := float32(weight * code)
		total += weight
		codes += weighted
		squares += float32(weighted * code)
		values += float32(weight * value)
		products += float32(weighted * value)
	}
	meanCode, meanValue := codes/total, values/total
	slope := float32(1)
	if variance := squares/total - float32(meanCode*meanCode); variance > 0 {
		slope = (products/total - float32(meanCode*meanValue)) / variance
	}
	step = dtype.NewBFloat16(slope * unit)
	return step, dtype.NewBFloat16(least + float32(meanValue*unit) - float32(meanCode*step.Float32()))
}

const (
	smallestUnit = 0x1p-126 // that has a finite inverse
	noFraction   = 3 << 22  // a sum of this size has no bits left for a fraction
)

// extremes compares integers that are ordered as the floats are, which needs no branches.
func extremes(floats []float32) (least, greatest float32) {
	flip := func(bits int32) int32 { return bits ^ bits>>31&math.MaxInt32 }
	lo, hi := int32(math.MaxInt32), int32(math.MinInt32)
	for _, x := range floats {
		key := flip(int32(math.Float32bits(x)))
		lo = min(lo, key)
		hi = max(hi, key)
	}
	return math.Float32frombits(uint32(flip(lo))), math.Float32frombits(uint32(flip(hi)))
}

// reciprocal returns 1/x for a positive x, and stays finite, so that zero times it is zero.
func reciprocal(x float32) float32 { return min(1/x, math.MaxFloat32) }

// nearest returns the integer from lo to hi that is nearest to x.
func nearest(x float32, lo, hi int) int32 {
	// The low bits of this sum are the integer. Beyond their range it is still ordered as x is.
	sum := int64(int32(math.Float32bits(x + noFraction)))
	return int32(min(max(sum-int64(math.Float32bits(noFraction)), int64(lo)), int64(hi)))
}

// sized returns n zeros, in s's memory if they fit.
func sized[T any](s []T, n int) []T {
	s = slices.Grow(s[:0], n)[:n]
	clear(s)
	return s
}

func bytesOf[T int32 | float32 | dtype.BFloat16](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}
