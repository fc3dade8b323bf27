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
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/program"
	"github.com/gradc/gradc/ir"
)

// DecodeTensor reads a file that holds one tensor.
func DecodeTensor(data []byte) (a *ir.Array, err error) {
	if err := Placeholder(data); err != nil {
		return nil, err
	}
	defer catch(&err)
	d := new(decoder)
	t := d.tensor(data)
	d.settle(nil)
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
	inFile   bool // raw is part of the file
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
			s.raw, s.inFile = append(s.raw, f.packed(protowire.Fixed32Type)...), false
		case 5, 7:
			s.integers = append(s.integers, f.packed(protowire.VarintType)...)
		case 8:
			t.Name = f.string()
		case 9:
			s.raw, s.inFile = slices.Clip(f.bytes()), true
		case 10:
			s.raw, s.inFile = append(s.raw, f.packed(protowire.Fixed64Type)...), false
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
	if t.Array, err = d.array(&s, ir.Type{DType: elem, Shape: s.dims}); err != nil {
		failf("the tensor %q: %w", t.Name, err)
	}
	return t
}

func (d *decoder) array(s *stored, t ir.Type) (*ir.Array, error) {
	if err := t.Validate(); err != nil {
		return nil, err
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
		if a, err = s.readExternal(t, size, d.dir); err != nil {
			return nil, fmt.Errorf("its external data: %w", err)
		}
	case len(s.raw) != size:
		return nil, fmt.Errorf("%v takes %d bytes, but the file has %d", t, size, len(s.raw))
	case s.inFile && len(s.integers) == 0 && size == t.Bytes() && size >= largeTensor:
		a = &ir.Array{Type: t, Data: s.raw}
		d.inFile = append(d.inFile, a)
	default:
		a = ir.NewArray(t)
		copy(a.Data, s.raw)
	}
	s.widen(a)
	return a, nil
}

// largeTensor is the size from which a tensor is not worth a second copy in memory.
const largeTensor = 16 << 10

// settle aligns the large tensors, by sliding each down the file, whose other
// bytes are no longer needed. One that has no room below it is copied out.
func (d *decoder) settle(file []byte) {
	free := 0 // the first byte that no tensor has
	for _, a := range d.inFile {
		from := a.Data
		start := (free + program.Align - 1) / program.Align * program.Align
		if end := start + len(from); end <= len(file) && address(file[start:]) <= address(from) {
			a.Data, free = file[start:end:end], end
		} else {
			a.Data = ir.NewArray(a.Type).Data
		}
		copy(a.Data, from)
	}
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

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
