package safetensors

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/memory"
)

// halves widens the 16-bit float types, which loses nothing.
var halves = map[string]func(uint16) float32{
	"F16":  dtype.FromHalf,
	"BF16": func(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) },
}

// Fits reports whether e can be read as a tensor of the given type and shape.
func (e *Entry) Fits(t dtype.DType, shape []int) bool {
	return slices.Equal(e.Shape, shape) && (e.Type == typeName(t) || t.IsFloat() && halves[e.Type] != nil)
}

// Read returns the next entry, e, as elements of a type that it [Entry.Fits].
func (r *Reader) Read(e *Entry, t dtype.DType) ([]byte, error) {
	var data, wide []byte
	widen, widened := halves[e.Type], 0
	if widen != nil {
		widened = int(e.size()) / 2 * t.Size()
	}
	if err := memory.Claim(int(e.size())+widened, func() { data, wide = make([]byte, e.size()), make([]byte, 0, widened) }); err != nil {
		return nil, fmt.Errorf("%s: %w", e.Name, err)
	}
	if _, err := io.ReadFull(r.r, data); err != nil {
		return nil, cut(err, e.Name)
	}
	if t == dtype.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		return nil, fmt.Errorf("%s is damaged: it has a bool that is neither 0 nor 1", e.Name)
	}
	if widen == nil {
		return data, nil
	}
	for h := range slices.Chunk(data, 2) {
		if v := widen(binary.LittleEndian.Uint16(h)); t == dtype.F32 {
			wide = binary.LittleEndian.AppendUint32(wide, math.Float32bits(v))
		} else {
			wide = binary.LittleEndian.AppendUint64(wide, math.Float64bits(float64(v)))
		}
	}
	return wide, nil
}
