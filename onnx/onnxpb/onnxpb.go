// Package onnxpb reads and writes ONNX's wire format: those parts of onnx.proto
// that say what a model computes.
//
// This package is gradc's own, and may change in any release.
package onnxpb

import (
	"fmt"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
)

// A Model is a graph, with the versions and definitions of its ops.
type Model struct {
	Producer  string // the program that wrote it
	Graph     *Graph
	Opsets    Opsets
	Functions []*Function
	Metadata  map[string]string // written, but not read
}

// Opsets holds the version of each domain of ops. The standard's own is "".
type Opsets map[string]int

// A Graph computes its outputs from its inputs, its initializers, and the values
// of the graphs around it.
type Graph struct {
	Name            string
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []Port
}

// A Function is an op that a model defines by other ops.
type Function struct {
	Domain, Name, Overload string
	Inputs, Outputs        []string
	Defaults               []*Attribute
	Nodes                  []*Node
	Opsets                 Opsets
}

// A Node applies an op to named values. An omitted one has the name "".
type Node struct {
	Domain, Op, Overload string
	Name                 string
	Inputs, Outputs      []string
	Attributes           []*Attribute
}

// An Attribute is a node's setting. Value is a float64, an int, a string, a slice
// of one of these, a *Tensor or a *Graph. It is nil for any other kind.
type Attribute struct {
	Name  string
	Value any
	Ref   string // in a function, the caller's attribute that takes the place of Value
}

// A Port is a graph's input or output.
type Port struct {
	Name   string
	Elem   ElemType // 0 unless it is declared as a tensor
	Ranked bool     // whether Dims is known
	Dims   []Dim
}

// A Dim is an axis of a port. Its Size is -1 if the file leaves it open.
type Dim struct {
	Size int
	Name string
}

// A Tensor is a named array. Its 16-bit floats have become F32, unless [Decode] was told to keep them.
type Tensor struct {
	Name  string
	Array *ir.Array
	Block *memory.Block // holds the data of a large initializer of floats, outside the heap; or is nil
	Err   error         // why there is no Array, which matters only if the tensor is used

	Transposed bool // whether the importer has replaced the file's matrix by its transpose

	// Two kinds of tensor that have no Array can be used nonetheless.
	Packing *Packing
	Strings []string // of a tensor of rank 1
}

// A Packing is a tensor of integers that share bytes. The first of each byte has its lowest bits.
type Packing struct {
	Bytes *ir.Array // U8, of rank 1
	Shape []int
	Field

	// ColumnBlock, if positive, says that the importer has packed a matrix column by
	// column instead, and padded each column to a multiple of so many integers.
	ColumnBlock int
}

// A Field is a type of integer that is no wider than a byte.
type Field struct {
	Bits   int
	Signed bool
}

// An ElemType is ONNX's number for an element type.
type ElemType int

const (
	float32Elem  ElemType = 1
	uint8Elem    ElemType = 2
	int8Elem     ElemType = 3
	int32Elem    ElemType = 6
	int64Elem    ElemType = 7
	stringElem   ElemType = 8
	boolElem     ElemType = 9
	float16Elem  ElemType = 10
	float64Elem  ElemType = 11
	bfloat16Elem ElemType = 16
)

var (
	elemTypes = map[ir.DType]ElemType{
		ir.F32: float32Elem, ir.F64: float64Elem, ir.I32: int32Elem, ir.I64: int64Elem, ir.U8: uint8Elem, ir.Bool: boolElem,
		ir.BF16: bfloat16Elem, ir.F16: float16Elem, ir.I8: int8Elem,
	}
	otherElems = map[ElemType]string{
		4: "uint16", 5: "int16", 8: "string", 12: "uint32", 13: "uint64", 14: "complex64", 15: "complex128",
		17: "float8", 18: "float8", 19: "float8", 20: "float8", 21: "uint4", 22: "int4", 23: "float4", 25: "uint2", 26: "int2",
	}
	fieldElems = map[ElemType]Field{21: {4, false}, 22: {4, true}, 25: {2, false}, 26: {2, true}}
)

// Field describes elements that share bytes.
func (e ElemType) Field() (f Field, ok bool) {
	f, ok = fieldElems[e]
	return f, ok
}

// ElemTypeOf returns the number of t.
func ElemTypeOf(t ir.DType) ElemType { return elemTypes[t] }

// DType returns gradc's type for such elements.
func (e ElemType) DType() (ir.DType, error) {
	for t, elem := range elemTypes {
		if elem == e {
			return t, nil
		}
	}
	if name, ok := otherElems[e]; ok {
		return 0, fmt.Errorf("the element type %s is not supported", name)
	}
	return 0, fmt.Errorf("the element type number %d is not supported", e)
}
