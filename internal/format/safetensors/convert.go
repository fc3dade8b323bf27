package safetensors

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/sys/memory"
)

// Fits reports whether e can be read as a tensor of the given type and shape.
func (e *Entry) Fits(t dtype.DType, shape []int) bool {
	isFloat := slices.Contains([]string{"F16", "BF16", "F32", "F64"}, e.Type)
	return slices.Equal(e.Shape, shape) && (e.Type == typeName(t) || t.IsFloat() && isFloat)
}

// convert returns some of e's elements as the nearest of type t. The result is
// in, or else the start of room.
func (e *Entry) convert(in []byte, t dtype.DType, room []byte) ([]byte, error) {
	if e.Type == typeName(t) {
		if t == dtype.Bool && slices.ContainsFunc(in, func(b byte) bool { return b > 1 }) {
			return nil, fmt.Errorf("%s is damaged: it has a bool that is neither 0 nor 1", e.Name)
		}
		return in, nil
	}
	out := room[:len(in)/int(widths[e.Type])*t.Size()]
	switch {
	case t == dtype.F64:
		widen(dtype.View[float64](out), e.Type, in)
	case e.Type == "F64":
		singles := dtype.View[float32](out)
		for i, v := range dtype.View[float64](in) {
			singles[i] = float32(v)
			if math.IsInf(float64(singles[i]), 0) && !math.IsInf(v, 0) {
				return nil, fmt.Errorf("%s holds %g, which is too large for the model's %v", e.Name, v, t)
			}
		}
	default:
		widen(dtype.View[float32](out), e.Type, in)
	}
	return out, nil
}

// widen decodes floats of a narrower type, which loses nothing.
func widen[T float32 | float64](out []T, from string, in []byte) {
	halves := unsafe.Slice((*uint16)(memory.Address(in)), len(out))
	switch from {
	case "BF16":
		for i, h := range halves {
			out[i] = T(math.Float32frombits(uint32(h) << 16))
		}
	case "F16":
		for i, h := range halves {
			out[i] = T(dtype.Float16{Bits: h}.Float32())
		}
	case "F32":
		for i, v := range dtype.View[float32](in) {
			out[i] = T(v)
		}
	}
}
