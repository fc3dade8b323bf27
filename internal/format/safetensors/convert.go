package safetensors

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/dtype"
)

// asReal returns e, or if it is complex, the same bytes as floats with a last axis of 2.
func (e *Entry) asReal() *Entry {
	if e.Type != "C64" {
		return e
	}
	return &Entry{e.Name, "F32", slices.Concat(e.Shape, []int{2}), e.Offsets}
}

// Fits reports whether e can be read as a tensor of the given type and shape.
func (e *Entry) Fits(t dtype.DType, shape []int) bool {
	e = e.asReal()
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
	from, _ := dtype.Parse(strings.ToLower(e.Type))
	switch {
	// Widening loses nothing, and is how most published weights are loaded.
	case from == dtype.BF16 && t == dtype.F32:
		convertEach(out, in, dtype.BFloat16.Float32)
	case from == dtype.F16 && t == dtype.F32:
		convertEach(out, in, dtype.Float16.Float32)
	default:
		for i := range len(out) / t.Size() {
			v := dtype.At(from, in, i)
			dtype.Set(t, out, i, v)
			if math.Abs(v) > safeInEveryFloat && dtype.Overflows(t, v) {
				return nil, fmt.Errorf("%s holds %g, which is too large for the model's %v", e.Name, v, t)
			}
		}
	}
	return out, nil
}

// safeInEveryFloat is the greatest F16.
const safeInEveryFloat = 65504

func convertEach[From, To dtype.Elem](out, in []byte, convert func(From) To) {
	to := dtype.View[To](out)
	for i, v := range dtype.View[From](in) {
		to[i] = convert(v)
	}
}
