package runtime

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// Nothing here may keep an argument, or a pointer that is an argument, or give it
// to package fmt: the arguments of every call would then be moved to the heap.
// Keeping what a slice or a *Tensor points to is free.

var goTypes = [...]string{
	F32: "float32", F64: "float64", I32: "int32", I64: "int64", U8: "uint8", Bool: "bool",
	BF16: "gradc.BFloat16", F16: "gradc.Float16", I8: "int8",
}

func goType(arg any) string {
	if arg == nil {
		return "nil"
	}
	return strings.Replace(reflect.TypeOf(arg).String(), "dtype.", "gradc.", 1) // as users name the 16-bit floats
}

// A source is a value given by the user.
type source struct {
	slice
	shaped bool // whether it came as a *Tensor, and so has a shape
	shape  []int
	scalar uint64 // the memory of a value that has none of its own
	size   [2]int // the memory of the shape that a size stands for
}

// inGo returns t as a model's code names it.
func inGo(t DType) string {
	if t == Bool {
		return "ir.Bool"
	}
	return "ir." + strings.ToUpper(t.String())
}

// readFor points s at arg, which is given for the input p.
func (s *source) readFor(p *program.Port, arg any) error {
	if !p.IsSize() {
		err := s.read(arg, p.DType)
		if t, _ := arg.(*Tensor); err != nil && t != nil && t.data.dtype.IsValid() && t.data.dtype != p.DType {
			// A file chose its type, as NumPy chooses f64, and the model is the place to convert it.
			return fmt.Errorf("%w; declare the input as %s, and call To(%s) on it", err, inGo(t.data.dtype), inGo(p.DType))
		}
		return err
	}
	size, ok := arg.(int)
	if t, _ := arg.(*Tensor); t != nil && len(t.shape) == 2 && t.shape[1] == 0 {
		size, ok = t.shape[0], true // as a tool that follows the signature passes it
	}
	if !ok {
		return fmt.Errorf("got %s, want an int, which is a size", goType(arg))
	}
	if size < 0 {
		return fmt.Errorf("got %d, and a size cannot be negative", size)
	}
	s.slice = slice{dtype: p.DType}
	s.shaped = true
	s.size[0] = size
	s.shape = s.size[:]
	return nil
}

// read points s at arg, whose elements must be of type want.
func (s *source) read(arg any, want DType) error {
	s.slice = asSlice(arg)
	s.shaped = false
	switch v := arg.(type) {
	case *Tensor:
		if v == nil || !v.data.dtype.IsValid() {
			return errors.New("got a *Tensor that holds nothing")
		}
		if v.data.dtype != want {
			return fmt.Errorf("got a *Tensor of %v, want %v", v.data.dtype, want)
		}
		if elements(v.shape) != v.data.len {
			return fmt.Errorf("got a *Tensor of shape %v with %d elements", v.shape, v.data.len)
		}
		s.slice = v.data
		s.shaped = true
		s.shape = v.shape
	case float32:
		hold(s, v)
	case int32:
		hold(s, v)
	case int64:
		hold(s, v)
	case uint8:
		hold(s, v)
	case int8:
		hold(s, v)
	case BFloat16:
		hold(s, v)
	case Float16:
		hold(s, v)
	case bool:
		hold(s, v)
	// An untyped constant arrives as a float64 or an int, and takes the type wanted.
	case float64:
		if !want.IsFloat() {
			break
		}
		if dtype.Overflows(want, v) {
			return fmt.Errorf("%v does not fit %v", v, want)
		}
		s.holdAs(want, v)
	case int:
		switch {
		case want == I64:
			hold(s, int64(v))
		case want.IsFloat() && !dtype.Overflows(want, float64(v)), want.IsInt() && dtype.Round(want, float64(v)) == float64(v):
			s.holdAs(want, float64(v))
		default:
			return fmt.Errorf("%d does not fit %v", v, want)
		}
	}
	if s.dtype != want {
		return fmt.Errorf("got %s, want []%s, %[2]s or *Tensor", goType(arg), goTypes[want])
	}
	return nil
}

func hold[T Elem](s *source, v T) {
	cell := unsafe.Slice((*T)(unsafe.Pointer(&s.scalar)), 1)
	cell[0] = v
	s.slice = sliceOf(cell)
}

// holdAs makes s the number v, as an element of the type t.
func (s *source) holdAs(t DType, v float64) {
	s.slice = slice{dtype: t, ptr: unsafe.Pointer(&s.scalar), len: 1}
	dtype.Set(t, s.bytes(), 0, v)
}

// fits checks that s can be read as a tensor of the given shape.
func (s *source) fits(shape []int) error {
	if s.shaped && !slices.Equal(s.shape, shape) {
		return fmt.Errorf("got %s, want %s", host.TypeString(s.dtype, s.shape), host.TypeString(s.dtype, shape))
	}
	if n := elements(shape); s.len != n {
		return fmt.Errorf("got %d elements, want %d for %s", s.len, n, host.TypeString(s.dtype, shape))
	}
	return nil
}

// asSlice returns the zero slice unless arg is a slice of elements.
func asSlice(arg any) slice {
	switch v := arg.(type) {
	case []float32:
		return sliceOf(v)
	case []float64:
		return sliceOf(v)
	case []int32:
		return sliceOf(v)
	case []int64:
		return sliceOf(v)
	case []uint8:
		return sliceOf(v)
	case []int8:
		return sliceOf(v)
	case []BFloat16:
		return sliceOf(v)
	case []Float16:
		return sliceOf(v)
	case []bool:
		return sliceOf(v)
	}
	return slice{}
}

// keep, as the length given to target, leaves the destination as it is.
const keep = -1

// target returns the memory of a destination for elements of type t, after resizing
// a *[]T to n. With keep, that memory is all of its capacity. It is the zero slice
// if dst is not such a destination.
func target(dst any, t DType, n int) (b slice, resizable bool) {
	switch t {
	case F32:
		return targetOf[float32](dst, n)
	case F64:
		return targetOf[float64](dst, n)
	case I32:
		return targetOf[int32](dst, n)
	case I64:
		return targetOf[int64](dst, n)
	case U8:
		return targetOf[uint8](dst, n)
	case Bool:
		return targetOf[bool](dst, n)
	case BF16:
		return targetOf[BFloat16](dst, n)
	case F16:
		return targetOf[Float16](dst, n)
	case I8:
		return targetOf[int8](dst, n)
	}
	return slice{}, false
}

func targetOf[T Elem](dst any, n int) (b slice, resizable bool) {
	switch v := dst.(type) {
	case []T:
		return sliceOf(v), false
	case *T:
		if v != nil {
			return sliceOf(unsafe.Slice(v, 1)), false
		}
	case *[]T:
		if v == nil {
			break
		}
		if n == keep {
			return sliceOf((*v)[:cap(*v)]), true
		}
		if n > cap(*v) {
			*v = make([]T, n)
		}
		*v = (*v)[:n]
		return sliceOf(*v), true
	}
	return slice{}, false
}

// checkDestination checks that dst can receive a tensor, and returns how many bytes
// it must allocate for that. A nil dst takes anything.
func checkDestination(dst any, t DType, shape []int) (growth int, err error) {
	if dst == nil {
		return 0, nil
	}
	b, resizable := target(dst, t, keep)
	if tensor, ok := dst.(*Tensor); ok && tensor != nil {
		b = slice{dtype: t, len: tensor.capacity(t)}
		resizable = true
	}
	switch n := elements(shape); {
	case b.dtype != t:
		return 0, fmt.Errorf("got %s, want a []%s, *[]%[2]s, *%[2]s or *Tensor that is not nil", goType(dst), goTypes[t])
	case !resizable && b.len != n:
		return 0, fmt.Errorf("got room for %d elements, want %d for %s; a *[]%s is resized to fit",
			b.len, n, host.TypeString(t, shape), goTypes[t])
	case b.len < n:
		return n * t.Size(), nil
	}
	return 0, nil
}

// destination returns the memory of dst, which has been checked, resized for a tensor.
func destination(dst any, t DType, shape []int) []byte {
	if tensor, ok := dst.(*Tensor); ok {
		tensor.resize(t, shape)
		return tensor.data.bytes()
	}
	b, _ := target(dst, t, elements(shape))
	return b.bytes()
}
