// Caller runs the functions of a generated package on a back end, for source_test.go.
// It reads each function's inputs, and writes its outputs and then all variables, as bytes by name.
package main

import (
	"encoding/gob"
	"log"
	"os"
	"reflect"
	"unsafe"

	"example.com/user/model"
	"github.com/gradc/gradc/runtime"
)

var elems = map[runtime.DType]any{
	runtime.F32: float32(0), runtime.F64: 0.0, runtime.I32: int32(0), runtime.I64: int64(0), runtime.U8: uint8(0), runtime.Bool: false,
	runtime.BF16: runtime.BFloat16{}, runtime.F16: runtime.Float16{}, runtime.I8: int8(0),
}

// slot returns a slice that shares memory with values[s.Name], and holds what that held.
func slot(values map[string][]byte, s runtime.Spec) any {
	n, elem := 1, reflect.TypeOf(elems[s.DType])
	for _, d := range s.Shape {
		n *= d
	}
	slice := reflect.MakeSlice(reflect.SliceOf(elem), n, n)
	data := unsafe.Slice((*byte)(slice.UnsafePointer()), n*int(elem.Size()))
	copy(data, values[s.Name])
	values[s.Name] = data
	return slice.Interface()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	var calls map[string]map[string][]byte
	check(gob.NewDecoder(os.Stdin).Decode(&calls))
	m := model.New(runtime.Backend(os.Args[1]))
	for name, values := range calls {
		var args []any
		in, out := m.Func(name).Signature()
		for _, s := range append(in, out...) {
			args = append(args, slot(values, s))
		}
		check(m.Func(name).Call(args...))
	}
	calls[""] = map[string][]byte{}
	for _, s := range m.Variables() {
		check(m.Get(s.Name, slot(calls[""], s)))
	}
	check(gob.NewEncoder(os.Stdout).Encode(calls))
}
