package dtype

import (
	"math"
	"unsafe"
)

// Slice returns data, which is aligned for t, as a slice of t's Go type.
func Slice(t DType, data []byte) any {
	switch t {
	case F32:
		return View[float32](data)
	case F64:
		return View[float64](data)
	case I32:
		return View[int32](data)
	case I64:
		return View[int64](data)
	case U8:
		return data
	case Bool:
		return View[bool](data)
	case BF16:
		return View[BFloat16](data)
	case F16:
		return View[Float16](data)
	case I8:
		return View[int8](data)
	}
	panic("no slice holds " + t.String())
}

// View returns data, which is aligned for T, as a slice of T.
func View[T Elem](data []byte) []T {
	var elem T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(elem)))
}

// At returns element i of data, which holds the type t, as a float64.
func At(t DType, data []byte, i int) float64 {
	switch t {
	case F32:
		return float64(View[float32](data)[i])
	case F64:
		return View[float64](data)[i]
	case I32:
		return float64(View[int32](data)[i])
	case I64:
		return float64(View[int64](data)[i])
	case U8, Bool:
		return float64(data[i])
	case BF16:
		return float64(View[BFloat16](data)[i].Float32())
	case F16:
		return float64(View[Float16](data)[i].Float32())
	case I8:
		return float64(int8(data[i]))
	}
	panic("no element has the type " + t.String())
}

// Set makes v element i of data, converted as Go converts it. As a Bool, it is whether v
// is not 0. As a BF16 or F16, it is v's float32, rounded.
func Set(t DType, data []byte, i int, v float64) {
	switch t {
	case F32:
		View[float32](data)[i] = float32(v)
	case F64:
		View[float64](data)[i] = v
	case I32:
		View[int32](data)[i] = int32(v)
	case I64:
		View[int64](data)[i] = int64(v)
	case U8:
		data[i] = uint8(v)
	case Bool:
		View[bool](data)[i] = v != 0
	case BF16:
		View[BFloat16](data)[i] = NewBFloat16(float32(v))
	case F16:
		View[Float16](data)[i] = NewFloat16(float32(v))
	case I8:
		View[int8](data)[i] = int8(v)
	default:
		panic("no element has the type " + t.String())
	}
}

// Round returns what v becomes as an element of the type t.
func Round(t DType, v float64) float64 {
	var cell [1]uint64
	data := unsafe.Slice((*byte)(unsafe.Pointer(&cell)), 8)
	Set(t, data, 0, v)
	return At(t, data, 0)
}

// Overflows reports whether v is finite, but too large for the float type t.
func Overflows(t DType, v float64) bool { return math.IsInf(Round(t, v), 0) && !math.IsInf(v, 0) }
