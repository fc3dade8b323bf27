package builder

import (
	"bytes"
	"hash/maphash"
	"reflect"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// arrayOf copies a number into a scalar, or a slice into a vector. It returns nil for anything else.
func arrayOf(data any) *ir.Array {
	if shared, ok := data.(Shared); ok {
		a := *shared.Array
		return &a
	}
	v := reflect.ValueOf(data)
	if !v.IsValid() {
		return nil
	}
	var shape []int
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Array {
		shape = []int{v.Len()}
	} else {
		v = reflect.Append(reflect.Zero(reflect.SliceOf(v.Type())), v)
	}
	switch v.Type().Elem().Kind() {
	case reflect.Float32:
		return collect(v, shape, func(e reflect.Value) float32 { return float32(e.Float()) })
	case reflect.Float64:
		return collect(v, shape, reflect.Value.Float)
	case reflect.Int32:
		return collect(v, shape, func(e reflect.Value) int32 { return int32(e.Int()) })
	case reflect.Int, reflect.Int64:
		return collect(v, shape, reflect.Value.Int)
	case reflect.Uint8:
		return collect(v, shape, func(e reflect.Value) uint8 { return uint8(e.Uint()) })
	case reflect.Int8:
		return collect(v, shape, func(e reflect.Value) int8 { return int8(e.Int()) })
	case reflect.Bool:
		return collect(v, shape, reflect.Value.Bool)
	}
	switch v.Type().Elem() {
	case reflect.TypeFor[dtype.BFloat16]():
		return collect(v, shape, func(e reflect.Value) dtype.BFloat16 { return e.Interface().(dtype.BFloat16) })
	case reflect.TypeFor[dtype.Float16]():
		return collect(v, shape, func(e reflect.Value) dtype.Float16 { return e.Interface().(dtype.Float16) })
	}
	return nil
}

var constantSeed = maphash.MakeSeed()

// intern returns an earlier constant that equals a, or else a. A function's body runs
// again for each size, and would make a copy of its tables each time.
func (b *build) intern(a *ir.Array) *ir.Array {
	const small = 1 << 10 // bytes, about what the nodes around it take
	if len(a.Data) <= small {
		return a
	}
	hash := maphash.Bytes(constantSeed, a.Data)
	if earlier := b.constants.Get(hash); earlier != nil && earlier.Type.Equal(a.Type) && bytes.Equal(earlier.Data, a.Data) {
		return earlier
	}
	b.constants.Put(hash, a)
	return a
}

func collect[T dtype.Elem](list reflect.Value, shape []int, get func(reflect.Value) T) *ir.Array {
	a := ir.NewArray(ir.Type{DType: dtype.Of[T](), Shape: shape})
	elems := ir.Elems[T](a)
	if same, ok := list.Interface().([]T); ok {
		copy(elems, same)
		return a
	}
	for i := range elems {
		elems[i] = get(list.Index(i))
	}
	return a
}
