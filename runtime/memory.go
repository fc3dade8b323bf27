package runtime

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/program"
)

// maxBytes bounds any one allocation. Asking Go for more than the machine has is
// fatal, so an absurd size must be refused before that.
const maxBytes = min(1<<38, math.MaxInt/2)

// allocate returns n zero bytes, aligned for kernels. A pointer to their end is
// still inside the allocation, as the collector requires.
func allocate(n int) []byte {
	b := make([]byte, n+program.Align)
	skip := int(-uintptr(address(b)) % program.Align)
	return b[skip : skip+n]
}

func isAligned(b []byte) bool { return len(b) > 0 && uintptr(address(b))%program.Align == 0 }

func alignedCopy(b []byte) []byte {
	c := allocate(len(b))
	copy(c, b)
	return c
}

func address(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// elements returns the product of shape, or -1 if that is negative or beyond maxBytes.
func elements(shape []int) int {
	n := uint64(1)
	for _, d := range shape {
		hi, lo := bits.Mul64(n, uint64(d))
		if n = lo; d < 0 || hi != 0 || n > maxBytes {
			return -1
		}
	}
	return int(n)
}

// A buffer is a slice of any element type.
type buffer struct {
	dtype DType
	ptr   unsafe.Pointer
	len   int
}

func bufferOf[T Elem](s []T) buffer {
	return buffer{dtype.Of[T](), unsafe.Pointer(unsafe.SliceData(s)), len(s)}
}

func (b buffer) bytes() []byte { return unsafe.Slice((*byte)(b.ptr), b.len*b.dtype.Size()) }

// view reads aligned bytes as elements.
func view[T Elem](b []byte) []T {
	return unsafe.Slice((*T)(address(b)), len(b)/dtype.Of[T]().Size())
}
