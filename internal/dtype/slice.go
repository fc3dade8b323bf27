package dtype

import "unsafe"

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
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/Of[T]().Size())
}
