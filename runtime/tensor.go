package runtime

import (
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/host"
)

// A DType is the type of a tensor's elements. It is the same type as ir.DType.
type DType = dtype.DType

// The element types.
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

// A BFloat16 is an element of the type BF16. Its field Bits is the upper half of a float32,
// and its method Float32 returns the number.
type BFloat16 = dtype.BFloat16

// A Float16 is an element of the type F16. Its field Bits is an IEEE 754 binary16, and its
// method Float32 returns the number.
type Float16 = dtype.Float16

// NewBFloat16 rounds x to the nearest BFloat16, and a tie to the even one.
func NewBFloat16(x float32) BFloat16 { return dtype.NewBFloat16(x) }

// NewFloat16 rounds x to the nearest Float16, and a tie to the even one. From 65520 up that is an infinity.
func NewFloat16(x float32) Float16 { return dtype.NewFloat16(x) }

// A Spec describes a variable, an input or an output.
type Spec struct {
	Name  string
	DType DType
	Shape []int

	// Axes names, for an input that varies, each axis that may take another size.
	// The others have "". It is nil if none may.
	Axes []string
}

// Len returns the number of elements.
func (s Spec) Len() int { return elements(s.Shape) }

// String returns the name and the type, as "x f32[2,3]".
func (s Spec) String() string { return s.Name + " " + host.TypeString(s.DType, s.Shape) }

// A Tensor is elements in row-major order, with a shape. As an input it settles
// every varying size. As a destination it takes the type and shape of what it
// receives, and keeps its memory if that is large enough; the zero Tensor will do.
type Tensor struct {
	data  slice
	room  int // the elements that fit at data.ptr
	shape []int
}

// NewTensor returns a tensor that shares data's memory. With no shape it is a
// scalar. A shape that does not fit data is an error of the call that is given it.
func NewTensor[T Elem](data []T, shape ...int) *Tensor {
	return &Tensor{data: sliceOf(data), room: len(data), shape: slices.Clone(shape)}
}

// Values returns t's elements, not a copy of them, or nil if they are not of type T.
func Values[T Elem](t *Tensor) []T {
	if t.data.dtype != dtype.Of[T]() {
		return nil
	}
	return unsafe.Slice((*T)(t.data.ptr), t.data.len)
}

// DType returns the type of t's elements.
func (t *Tensor) DType() DType { return t.data.dtype }

// Shape returns t's shape. It must not be changed, and is valid until t next serves as a destination.
func (t *Tensor) Shape() []int { return t.shape }

// Len returns the number of t's elements.
func (t *Tensor) Len() int { return t.data.len }

// String shows t on one line, as "f32[2,2] [[1 2] [3 4]]", and only the ends of a large one's axes.
func (t *Tensor) String() string {
	if !t.data.dtype.IsValid() || elements(t.shape) != t.data.len {
		return "invalid tensor"
	}
	return host.Format(t.data.dtype, t.shape, t.data.ptr)
}

// capacity returns how many elements of a type t can take without allocating.
func (t *Tensor) capacity(typ DType) int {
	if typ != t.data.dtype {
		return 0
	}
	return t.room
}

func (t *Tensor) resize(typ DType, shape []int) {
	n := elements(shape)
	if typ != t.data.dtype || n > t.room {
		t.data.ptr = memory.Address(memory.Allocate(n * typ.Size()))
		t.room = n
	}
	t.data.dtype = typ
	t.data.len = n
	t.shape = append(t.shape[:0], shape...)
}
