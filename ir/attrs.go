package ir

import (
	"encoding/binary"
	"math"
	"reflect"
	"strings"
	"unsafe"

	"github.com/gradc/gradc/diag"
)

// Attrs holds a node's operands that are known at compile time. Each op's
// comment says which fields it reads; the rest are zero. Nodes share these
// slices, which must not be changed.
//
// The text form and [Attrs.AppendKey] follow from this declaration, so a new
// field needs no other change. The text names each field in lower case, in this order.
type Attrs struct {
	To   Type   // the result's type, where the operands do not decide it
	Data *Array // of a constant

	Name    string
	Formula Formula

	Axis  int
	Axes  []int // never negative; ascending, except in a transpose
	Batch int   // how many leading axes the operands share

	Start  []int
	Size   []int
	Step   []int
	Dilate []int
	Low    []int
	High   []int
	Groups int

	Number float64

	Count   int
	Carries int
	Scanned int
	Reverse bool

	Code    diag.Code
	Message string
}

// A namedField is a field of Attrs other than To and Data, which are written as the
// result's type and as the constant itself.
type namedField struct {
	name         string
	index        int
	offset, size uintptr
}

var namedFields = func() (fields []namedField) {
	for f := range reflect.TypeFor[Attrs]().Fields() {
		if f.Name != "To" && f.Name != "Data" {
			fields = append(fields, namedField{strings.ToLower(f.Name), f.Index[0], f.Offset, f.Type.Size()})
		}
	}
	return fields
}()

// isUnset reports whether all bytes of the field are zero in a. Most are, and this
// is far quicker than asking package reflect.
func (f *namedField) isUnset(a *Attrs) bool {
	return string(a.bytes()[f.offset:][:f.size]) == string(noAttrs.bytes()[:f.size])
}

func (a *Attrs) bytes() *[unsafe.Sizeof(Attrs{})]byte {
	return (*[unsafe.Sizeof(Attrs{})]byte)(unsafe.Pointer(a))
}

// AppendKey appends bytes that two sets of attributes have in common only if they are
// equal. It leaves out To, which the result's type repeats, and Data, which callers
// compare in ways of their own.
//
// It is for gradc's own packages, and may change in any release.
func (a *Attrs) AppendKey(key []byte) []byte {
	const end = 0 // To's index, which no named field has
	if a == &noAttrs {
		return append(key, end)
	}
	for i := range namedFields {
		f := &namedFields[i]
		if f.isUnset(a) {
			continue
		}
		v := reflect.ValueOf(a).Elem().Field(f.index)
		isEmpty := v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0
		if !isEmpty {
			key = appendValue(append(key, byte(f.index)), v)
		}
	}
	return append(key, end)
}

func appendValue(key []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Bool:
		return key // it is true, or it would not be here
	case reflect.Int:
		return binary.AppendVarint(key, v.Int())
	case reflect.Float64:
		return binary.AppendUvarint(key, math.Float64bits(v.Float()))
	case reflect.String:
		return append(binary.AppendUvarint(key, uint64(v.Len())), v.String()...)
	case reflect.Slice:
		key = binary.AppendUvarint(key, uint64(v.Len()))
		for i := range v.Len() {
			key = appendValue(key, v.Index(i))
		}
		return key
	}
	for i := range v.NumField() {
		key = appendValue(key, v.Field(i))
	}
	return key
}

var noAttrs Attrs

// Ref returns a copy of a for a [Node] to hold. Most nodes have no attributes, and
// share one empty set, which is twice the size of all else in a node.
func (a Attrs) Ref() *Attrs {
	if *a.bytes() == *noAttrs.bytes() {
		return &noAttrs
	}
	return new(a)
}
