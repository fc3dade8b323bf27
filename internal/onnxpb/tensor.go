package onnxpb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// DecodeTensor reads a file that holds one tensor.
func DecodeTensor(data []byte) (a *ir.Array, err error) {
	if err := Placeholder(data); err != nil {
		return nil, err
	}
	defer catch(&err)
	t := new(decoder).tensor(data)
	return t.Array, t.Err
}

// A stored is a tensor as the file has it.
type stored struct {
	elem     ElemType
	dims     []int
	raw      []byte // little-endian elements
	integers []byte // or varints
	external map[string]string
	outside  bool
}

func (d *decoder) tensor(data []byte) *Tensor {
	t, s := new(Tensor), stored{external: map[string]string{}}
	for number, f := range fields(data) {
		switch number {
		case 1:
			for size := range varints(f.packed(protowire.VarintType)) {
				s.dims = add(s.dims, size)
			}
		case 2:
			s.elem = ElemType(f.int())
		case 4:
			s.raw = append(s.raw, f.packed(protowire.Fixed32Type)...)
		case 5, 7:
			s.integers = append(s.integers, f.packed(protowire.VarintType)...)
		case 8:
			t.Name = f.string()
		case 9:
			s.raw = slices.Clip(f.bytes())
		case 10:
			s.raw = append(s.raw, f.packed(protowire.Fixed64Type)...)
		case 13:
			key, _ := member(f.bytes(), 1)
			value, _ := member(f.bytes(), 2)
			s.external[key.string()] = value.string()
		case 14:
			s.outside = f.int() == 1
		}
	}
	if s.elem == 0 {
		panic(failure{errForeign})
	}
	elem, err := s.elem.DType()
	if t.Err = err; err != nil {
		return t
	}
	if t.Array, err = s.array(ir.Type{DType: elem, Shape: s.dims}, d.dir); err != nil {
		failf("the tensor %q: %w", t.Name, err)
	}
	return t
}

func (s *stored) array(t ir.Type, dir string) (*ir.Array, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	if t.Bytes() > MaxTensor {
		return nil, fmt.Errorf("%v is past the limit of %d GiB", t, MaxTensor>>30)
	}
	width := t.DType.Size()
	if s.elem.isHalf() {
		width = 2
	}
	size := t.Elements() * width
	for v := range varints(s.integers) {
		s.raw = binary.LittleEndian.AppendUint64(s.raw, uint64(v))[:len(s.raw)+width]
	}

	var a *ir.Array
	switch {
	case s.outside:
		var err error
		if a, err = s.readExternal(t, size, dir); err != nil {
			return nil, fmt.Errorf("its external data: %w", err)
		}
	case len(s.raw) != size:
		return nil, fmt.Errorf("%v takes %d bytes, but the file has %d", t, size, len(s.raw))
	default:
		a = ir.NewArray(t)
		copy(a.Data, s.raw)
	}
	s.widen(a)
	return a, nil
}

// widen turns the file's elements, at the start of a, into a's own.
func (s *stored) widen(a *ir.Array) {
	for i := a.Elements() - 1; i >= 0 && (s.elem.isHalf() || s.elem == boolElem); i-- {
		switch s.elem {
		case boolElem:
			a.Data[i] = min(a.Data[i], 1)
		case float16Elem:
			ir.Elems[float32](a)[i] = dtype.FromHalf(binary.LittleEndian.Uint16(a.Data[2*i:]))
		case bfloat16Elem:
			ir.Elems[float32](a)[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(a.Data[2*i:])) << 16)
		}
	}
}

// readExternal returns an array of the type t that starts with size bytes of another file.
func (s *stored) readExternal(t ir.Type, size int, dir string) (*ir.Array, error) {
	location := filepath.FromSlash(s.external["location"])
	switch {
	case dir == "":
		return nil, errors.New("only a model that is loaded from a file can have any")
	case !filepath.IsLocal(location):
		return nil, fmt.Errorf("%q lies outside the model's folder", location)
	}
	numbers := map[string]int{"offset": 0, "length": size}
	for key := range numbers {
		if text, ok := s.external[key]; ok {
			n, err := strconv.Atoi(text)
			if numbers[key] = n; err != nil || n < 0 {
				return nil, fmt.Errorf("the %s %q is not a count of bytes", key, text)
			}
		}
	}
	if numbers["length"] != size {
		return nil, fmt.Errorf("%v takes %d bytes, but the length is %d", t, size, numbers["length"])
	}
	if info, err := os.Stat(filepath.Join(dir, location)); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", location) // opening a pipe would hang
	}
	f, err := os.OpenInRoot(dir, location) // which follows no link out of the folder
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	head, _ := io.ReadAll(io.LimitReader(f, 64)) // an error comes again below
	if err := Placeholder(head); err != nil && size > 0 {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	offset := int64(numbers["offset"])
	if info.Size()-offset < int64(size) {
		return nil, fmt.Errorf("%s is cut short: it has %d bytes, and %d are needed from byte %d", location, info.Size(), size, offset)
	}
	a := ir.NewArray(t)
	_, err = f.ReadAt(a.Data[:size], offset)
	return a, err
}
