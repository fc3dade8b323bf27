package ir

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/limits"
)

// A DType is the type of a tensor's elements.
type DType = dtype.DType

// The element types. None converts to another silently.
const (
	F32  = dtype.F32
	F64  = dtype.F64
	I32  = dtype.I32
	I64  = dtype.I64
	U8   = dtype.U8
	Bool = dtype.Bool
	BF16 = dtype.BF16
	F16  = dtype.F16
	I8   = dtype.I8
)

// Elem is the set of Go types that hold elements: float32, float64, int32, int64, uint8, int8, bool, BFloat16 and Float16.
type Elem = dtype.Elem

// A Type is an element type and a shape. Elements lie in row-major order.
// Types share their Shape, which must not be changed.
type Type struct {
	DType DType
	Shape []int
	Bound *Bound // nil unless an axis has a length known only at run time
}

// A Bound says that an axis has room for its size in the Shape, but holds only
// Len elements. The rest is padding, with no meaning.
type Bound struct {
	Axis int
	Len  *Value // an i32 scalar
}

// Rank returns the number of axes.
func (t Type) Rank() int { return len(t.Shape) }

// Elements returns the number of elements, padding included.
func (t Type) Elements() int {
	n := 1
	for _, size := range t.Shape {
		n *= size
	}
	return n
}

// Bytes returns the memory that a value of this type takes.
func (t Type) Bytes() int { return t.Elements() * t.DType.Size() }

// Equal reports whether t and u have the same element type and shape.
func (t Type) Equal(u Type) bool { return t.DType == u.DType && slices.Equal(t.Shape, u.Shape) }

// String returns the type as "f32[64,10]", or "f32[≤64,10]" with a bound.
func (t Type) String() string {
	sizes := make([]string, len(t.Shape))
	for axis, size := range t.Shape {
		sizes[axis] = strconv.Itoa(size)
		if t.Bound != nil && t.Bound.Axis == axis {
			sizes[axis] = "≤" + sizes[axis]
		}
	}
	return t.DType.String() + "[" + strings.Join(sizes, ",") + "]"
}

// ErrTooLarge is the error of a type that is beyond the limits on rank, size or elements.
var ErrTooLarge = errors.New("too large")

// Validate reports whether t is a type that a value can have.
func (t Type) Validate() error {
	if !t.DType.IsValid() {
		return fmt.Errorf("%v is not an element type", t.DType)
	}
	if t.Rank() > limits.Rank {
		return fmt.Errorf("%w: %d axes are more than the limit of %d", ErrTooLarge, t.Rank(), limits.Rank)
	}
	elements := 1.0
	for _, size := range t.Shape {
		if size < 0 {
			return fmt.Errorf("%v has a size outside 0 to %d", t, limits.Size)
		}
		if size > limits.Size {
			return fmt.Errorf("%w: %v has a size outside 0 to %d", ErrTooLarge, t, limits.Size)
		}
		elements *= float64(max(size, 1))
	}
	if elements > limits.Elements {
		return fmt.Errorf("%w: %v has more than the limit of 2^40 elements", ErrTooLarge, t)
	}
	if elements*float64(t.DType.Size()) > math.MaxInt {
		return fmt.Errorf("%w: %v has more bytes than a 32-bit system can address", ErrTooLarge, t)
	}
	return nil
}
