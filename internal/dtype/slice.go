package dtype

import "unsafe"

// Slice returns data, which is aligned for t, as a slice of t's Go type.
func Slice(t DType, data []byte) any {
	switch t {
	case F32:
		return view[float32](data)
	case F64:
		return view[float64](data)
	case I32:
		return view[int32](data)
	case I64:
		return view[int64](data)
	case U8:
		return data
	}
	return view[bool](data)
}

func view[T Elem](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/Of[T]().Size())
}
