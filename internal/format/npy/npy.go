// Package npy reads and writes NumPy's files of one array.
package npy

import (
	"bytes"
	"cmp"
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
	"u1": {1, ir.U8, nil}, "u2": {2, ir.I32, nil}, "u4": {4, ir.I64, nil}, "u8": {8, ir.I64, nil},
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
	var dims []int
	for _, text := range strings.Fields(strings.NewReplacer(",", " ", "L", "").Replace(shape[1])) {
		size, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("its shape has the size %q", text)
		}
		dims = append(dims, size)
	}
	return Layout{Code: descr[2], BigEndian: descr[1] == ">", ColumnMajor: order[1] == "True" && len(dims) > 1}.Array(body, dims)
}

// A Layout is how a file holds its elements.
type Layout struct {
	Code                   string // NumPy's name for their type, less the byte order
	BigEndian, ColumnMajor bool
}

// halves gives the type of each half of a complex number.
var halves = map[string]string{"c8": "f4", "c16": "f8"}

// Array returns the elements in body, whose memory it may share. A complex number becomes a last axis of 2.
func (l Layout) Array(body []byte, shape []int) (*ir.Array, error) {
	half, isComplex := halves[l.Code]
	elem, ok := elements[cmp.Or(half, l.Code)]
	if !ok {
		return nil, fmt.Errorf("the NumPy type %q is not supported; convert it to numbers with astype", l.Code)
	}
	t := ir.Type{DType: elem.dtype, Shape: shape}
	if isComplex {
		t.Shape = append(slices.Clone(shape), 2)
	}
	if err := t.Validate(); err != nil {
		return nil, err
	}
	if need := t.Elements() * elem.size; len(body) < need {
		return nil, fmt.Errorf("it is cut short: the shape %v takes %d bytes, and it has %d", shape, need, len(body))
	} else if len(body) > need {
		return nil, fmt.Errorf("it has %d bytes more than the shape %v takes", len(body)-need, shape)
	}
	a := &ir.Array{Type: t, Data: body}
	isNative := elem.size == elem.dtype.Size() && elem.widen == nil && !l.BigEndian && !l.ColumnMajor
	if !isNative || uintptr(unsafe.Pointer(unsafe.SliceData(body)))%8 != 0 {
		if err := memory.Claim(t.Bytes(), func() { a = ir.NewArray(t) }); err != nil {
			return nil, err
		}
		l.convert(a, body, elem, shape)
	}
	if l.Code == "u8" {
		if i := slices.IndexFunc(ir.Elems[int64](a), func(v int64) bool { return v < 0 }); i >= 0 {
			return nil, fmt.Errorf("it holds %d, which is too large for an i64", uint64(ir.Elems[int64](a)[i]))
		}
	}
	return a, nil
}

// convert fills a from the body of a file of the given shape.
func (l Layout) convert(a *ir.Array, body []byte, elem element, shape []int) {
	size := a.DType.Size()
	parts := 1 + a.Rank() - len(shape) // 2 for complex numbers, whose halves stay together
	for i := range a.Elements() {
		var word [8]byte
		copy(word[:], body[i*elem.size:][:elem.size])
		if l.BigEndian {
			slices.Reverse(word[:elem.size])
		}
		if elem.widen != nil {
			binary.LittleEndian.PutUint64(word[:], elem.widen(binary.LittleEndian.Uint64(word[:])))
		}
		place := i
		if l.ColumnMajor {
			place = rowMajor(i/parts, shape)*parts + i%parts
		}
		copy(a.Data[place*size:], word[:size])
	}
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
