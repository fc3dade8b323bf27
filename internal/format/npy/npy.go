// Package npy reads and writes NumPy's files of one array.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
)

const magic = "\x93NUMPY"

// Is reports whether data starts as a .npy file does.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

// codes holds NumPy's name for each element type, less the byte order. It has none for BF16.
var codes = map[ir.DType]string{
	ir.F32: "f4", ir.F64: "f8", ir.I32: "i4", ir.I64: "i8", ir.U8: "u1", ir.Bool: "b1", ir.F16: "f2", ir.I8: "i1",
}

// An element says how a file's elements are read. Those that gradc lacks are widened.
type element struct {
	size  int
	dtype ir.DType
	widen func(bits uint64) uint64
}

var elements = map[string]element{
	"f4": {4, ir.F32, nil}, "f8": {8, ir.F64, nil}, "i4": {4, ir.I32, nil}, "i8": {8, ir.I64, nil},
	"u1": {1, ir.U8, nil}, "u2": {2, ir.I32, nil}, "u4": {4, ir.I64, nil},
	"b1": {1, ir.Bool, func(bits uint64) uint64 { return min(bits, 1) }},
	"i1": {1, ir.I8, nil}, "f2": {2, ir.F16, nil},
	"i2": {2, ir.I32, func(bits uint64) uint64 { return uint64(int16(bits)) }},
}

// The entries of the header, which is a Python dict.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// Decode reads a file of version 1, 2 or 3, in either order of axes and of bytes.
// The result may share the memory of data.
func Decode(data []byte) (*ir.Array, error) {
	header, body, err := split(data)
	if err != nil {
		return nil, err
	}
	descr, order, shape := descrEntry.FindStringSubmatch(header), orderEntry.FindStringSubmatch(header), shapeEntry.FindStringSubmatch(header)
	if descr == nil || order == nil || shape == nil {
		return nil, errors.New("its header does not describe a plain array of numbers")
	}
	elem, ok := elements[descr[2]]
	if !ok {
		return nil, fmt.Errorf("the NumPy type %q is not supported", descr[1]+descr[2])
	}
	t := ir.Type{DType: elem.dtype}
	for _, text := range strings.Fields(strings.NewReplacer(",", " ", "L", "").Replace(shape[1])) {
		size, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("its shape has the size %q", text)
		}
		t.Shape = append(t.Shape, size)
	}
	if err := t.Validate(); err != nil {
		return nil, err
	}
	if need := t.Elements() * elem.size; len(body) < need {
		return nil, fmt.Errorf("it is cut short: the shape %v takes %d bytes, and it has %d", t.Shape, need, len(body))
	} else if len(body) > need {
		return nil, fmt.Errorf("it has %d bytes more than the shape %v takes", len(body)-need, t.Shape)
	}
	l := layout{elem, descr[1] == ">", order[1] == "True" && t.Rank() > 1}
	if l.isNative() && uintptr(unsafe.Pointer(unsafe.SliceData(body)))%8 == 0 {
		return &ir.Array{Type: t, Data: body}, nil
	}
	if err := memory.Check(t.Bytes()); err != nil {
		return nil, err
	}
	return l.convert(body, t), nil
}

// A layout is how a file holds its elements.
type layout struct {
	element
	bigEndian, columnMajor bool
}

func (l layout) isNative() bool {
	return l.size == l.dtype.Size() && l.widen == nil && !l.bigEndian && !l.columnMajor
}

func (l layout) convert(body []byte, t ir.Type) *ir.Array {
	a, size := ir.NewArray(t), t.DType.Size()
	for i := range t.Elements() {
		var word [8]byte
		if copy(word[:], body[i*l.size:][:l.size]); l.bigEndian {
			slices.Reverse(word[:l.size])
		}
		if l.widen != nil {
			binary.LittleEndian.PutUint64(word[:], l.widen(binary.LittleEndian.Uint64(word[:])))
		}
		place := i
		if l.columnMajor {
			place = rowMajor(i, t.Shape)
		}
		copy(a.Data[place*size:], word[:size])
	}
	return a
}

func split(data []byte) (header string, body []byte, err error) {
	if !Is(data) {
		return "", nil, errors.New("it is not in NumPy's format")
	}
	if len(data) < 12 {
		return "", nil, errors.New("it is cut short")
	}
	start, length := 12, int(binary.LittleEndian.Uint32(data[8:]))
	switch version := data[len(magic)]; {
	case version == 1:
		start, length = 10, length&0xffff
	case version != 2 && version != 3:
		return "", nil, fmt.Errorf("version %d of NumPy's format is not supported", version)
	}
	if length > limits.NPYHeader {
		return "", nil, fmt.Errorf("its header claims %d bytes, and the limit is %d", length, limits.NPYHeader)
	}
	if len(data)-start < length {
		return "", nil, errors.New("it is cut short")
	}
	return string(data[start : start+length]), data[start+length:], nil
}

// rowMajor returns the place of the element that column-major order puts at i.
func rowMajor(i int, shape []int) (place int) {
	for _, size := range shape {
		place, i = place*size+i%size, i/size
	}
	return place
}

// Encode returns the file of an array.
func Encode(a *ir.Array) []byte {
	if a.DType == ir.BF16 { // F32 is the narrowest of NumPy's types that holds it exactly
		wide := ir.NewArray(ir.Type{DType: ir.F32, Shape: a.Shape})
		for i := range a.Elements() {
			dtype.Set(ir.F32, wide.Data, i, a.At(i))
		}
		a = wide
	}
	var shape strings.Builder
	for _, size := range a.Shape {
		fmt.Fprintf(&shape, "%d, ", size)
	}
	order := "<"
	if a.DType.Size() == 1 {
		order = "|"
	}
	sizes := strings.TrimSuffix(shape.String(), ", ")
	if a.Rank() == 1 {
		sizes += ","
	}
	header := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, codes[a.DType], sizes)
	header += strings.Repeat(" ", 63-(10+len(header))%64) + "\n" // the elements start at a multiple of 64
	start := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(header)))
	return slices.Concat(start, []byte(header), a.Data)
}
