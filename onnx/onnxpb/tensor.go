package onnxpb

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/format/datafile"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime/program"
)

// DecodeTensor reads a file that holds one tensor.
func DecodeTensor(data []byte) (a *ir.Array, err error) {
	if err := datafile.Placeholder(data); err != nil {
		return nil, err
	}
	defer catch(&err)
	t := new(decoder).tensor(data, false)
	return t.Array, t.Err
}

// A stored is a tensor as the file has it.
type stored struct {
	elem     ElemType
	dtype    ir.DType // of elem
	dims     []int
	raw      []byte // little-endian elements
	integers []byte // or varints
	strings  []string
	external map[string]string
	outside  bool
	inFile   bool // raw is part of the file
	isWeight bool // a large initializer of floats, which is kept outside the heap
}

func (d *decoder) tensor(data []byte, isInitializer bool) *Tensor {
	t, s := new(Tensor), stored{external: map[string]string{}}
	for number, f := range fields(data) {
		switch number {
		case 1:
			for size := range varints(f.packed(protowire.VarintType)) {
				s.dims = add(s.dims, Int(size))
			}
		case 2:
			s.elem = ElemType(f.int())
		case 4:
			s.raw, s.inFile = extend(s.raw, f.packed(protowire.Fixed32Type)), false
		case 5, 7:
			s.integers = extend(s.integers, f.packed(protowire.VarintType))
		case 6:
			s.strings = add(s.strings, f.string())
		case 8:
			t.Name = f.string()
		case 9:
			s.raw, s.inFile = slices.Clip(f.bytes()), true
		case 10:
			s.raw, s.inFile = extend(s.raw, f.packed(protowire.Fixed64Type)), false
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
		if field, ok := s.elem.Field(); ok {
			t.Packing = d.packing(t.Name, &s, field)
		} else if s.elem == stringElem && slices.Equal(s.dims, []int{len(s.strings)}) {
			t.Strings = s.strings
		}
		return t
	}
	s.dtype = elem
	if !isInitializer || !d.keepHalf {
		elem = elem.Widened()
	}
	typ := ir.Type{DType: elem, Shape: s.dims}
	if err = typ.Validate(); err == nil {
		s.isWeight = isInitializer && elem.IsFloat() && typ.Bytes() >= largeTensor
		err = d.read(t, &s, typ)
	}
	if err != nil {
		failf("the tensor %q: %w", t.Name, err)
	}
	return t
}

// packing reads a tensor of fields as the bytes that hold them.
func (d *decoder) packing(name string, s *stored, f Field) *Packing {
	var bytes Tensor
	unpacked := ir.Type{DType: ir.U8, Shape: s.dims}
	err := unpacked.Validate()
	if err == nil {
		perByte := 8 / f.Bits
		s.dtype = ir.U8
		err = d.read(&bytes, s, ir.Type{DType: ir.U8, Shape: []int{(unpacked.Elements() + perByte - 1) / perByte}})
	}
	if err != nil {
		failf("the tensor %q: %w", name, err)
	}
	return &Packing{Bytes: bytes.Array, Shape: s.dims, Field: f}
}

// extend is append, but it does not copy the first piece, which is usually the only one.
func extend(list, piece []byte) []byte {
	if len(list) == 0 {
		return slices.Clip(piece)
	}
	return append(list, piece...)
}

// read gives to its elements, of the type t.
func (d *decoder) read(to *Tensor, s *stored, t ir.Type) (err error) {
	width := s.dtype.Size()
	size := t.Elements() * width

	switch {
	case s.outside:
		if err := d.readExternal(to, s, t, size); err != nil {
			return fmt.Errorf("its external data: %w", err)
		}
		return nil
	case len(s.integers) > 0:
		to.Array, err = s.fromIntegers(t, width)
		return err
	case len(s.raw) != size:
		return fmt.Errorf("%v takes %d bytes, but the file has %d", t, size, len(s.raw))
	case s.inFile && s.isWeight && size == t.Bytes():
		to.Array = &ir.Array{Type: t, Data: s.raw}
		d.inFile = append(d.inFile, to)
		return nil
	}
	if err := to.allocate(t, s.isWeight); err != nil {
		return err
	}
	copy(to.Array.Data, s.raw)
	s.widen(to.Array)
	return nil
}

// allocate gives to an array of zeros.
func (to *Tensor) allocate(t ir.Type, inBlock bool) (err error) {
	if !inBlock {
		to.Array, err = newArray(t)
		return err
	}
	if to.Block, err = memory.NewBlock(t.Bytes()); err == nil {
		to.Array = &ir.Array{Type: t, Data: to.Block.Bytes}
	}
	return err
}

// fromIntegers reads a tensor that has a varint for each element of width bytes.
func (s *stored) fromIntegers(t ir.Type, width int) (*ir.Array, error) {
	count := 0
	for range varints(s.integers) {
		count++
	}
	if count != t.Elements() || len(s.raw) > 0 {
		return nil, fmt.Errorf("%v has %d elements, but the file has %d integers and %d other bytes", t, t.Elements(), count, len(s.raw))
	}
	a, err := newArray(t)
	if err != nil {
		return nil, err
	}
	rest, word := a.Data, make([]byte, 8)
	for v := range varints(s.integers) {
		binary.LittleEndian.PutUint64(word, uint64(v))
		rest = rest[copy(rest, word[:width]):]
	}
	return s.widen(a), nil
}

func newArray(t ir.Type) (a *ir.Array, err error) {
	err = memory.Claim(t.Bytes(), func() { a = ir.NewArray(t) })
	return a, err
}

// largeTensor is the size from which a tensor is not worth a second copy in memory.
const largeTensor = 16 << 10

// settle aligns the large weights, by sliding each down the file, whose other bytes are
// no longer needed. One that has no room below it is copied out. So are all, if they are
// too little of the file to be worth keeping it for.
func (d *decoder) settle(block *memory.Block) {
	file, weights := block.Bytes, 0
	for _, t := range d.inFile {
		weights += len(t.Array.Data)
	}
	if weights < len(file)/4*3 {
		file = nil
		defer block.Free()
	}
	free := 0 // the first byte that no tensor has
	for _, t := range d.inFile {
		from := t.Array.Data
		start := (free + program.Align - 1) / program.Align * program.Align
		if end := start + len(from); end <= len(file) && address(file[start:]) <= address(from) {
			t.Array.Data = file[start:end:end]
			t.Block = block
			free = end
		} else if err := t.allocate(t.Array.Type, true); err != nil {
			failf("the tensor %q: %w", t.Name, err)
		}
		copy(t.Array.Data, from)
	}
	runtime.KeepAlive(block)
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// widen turns the file's elements, at the start of a, into a's own, and returns a.
func (s *stored) widen(a *ir.Array) *ir.Array {
	if s.dtype == ir.Bool {
		for i, b := range a.Data {
			a.Data[i] = min(b, 1)
		}
	}
	if s.dtype != a.DType {
		for i := a.Elements() - 1; i >= 0; i-- { // from the end, so that none is overwritten before it is read
			dtype.Set(a.DType, a.Data, i, dtype.At(s.dtype, a.Data, i))
		}
	}
	return a
}
