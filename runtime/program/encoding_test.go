package program

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// fill gives every field of v, but the kernels, a value of its own.
func fill(v reflect.Value, next *int, depth int) {
	switch *next++; v.Kind() {
	case reflect.Int:
		v.SetInt(int64(*next * (*next%3 - 1) * 1000))
	case reflect.Uint8:
		v.SetUint(uint64(*next%250 + 1))
	case reflect.Float64:
		v.SetFloat(-1 / float64(*next))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(fmt.Sprint("name\n", *next%40))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next, depth)
	case reflect.Slice:
		if depth < 4 && v.Type().Elem().Kind() != reflect.Func && v.Type().Elem() != reflect.TypeFor[Dispatch]() {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fill(v.Index(0), next, depth+1)
			fill(v.Index(1), next, depth+1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() { // or it only keeps memory alive
				fill(v.Field(i), next, depth)
			}
		}
	default:
		panic("the encoding has no form for " + v.Type().String())
	}
}

func TestEncodingKeepsEveryField(t *testing.T) {
	want := new(Program)
	fill(reflect.ValueOf(want).Elem(), new(int), 0)
	for _, f := range want.Funcs {
		f.CodeBytes = 0 // it goes with the kernels
	}
	encoded := Encode(want.Variables, map[string][]*Func{"a": want.Funcs[:1], "b": want.Funcs})
	if got, err := Decode(string(encoded), "b"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("a field is lost, or decoding fails (%v): a new field needs a new Version", err)
	}
}

func TestDecodeRefusesWhatItCannotRead(t *testing.T) {
	p := new(Program)
	fill(reflect.ValueOf(p).Elem(), new(int), 2)
	encoded := Encode(p.Variables, map[string][]*Func{"go": p.Funcs})
	for n := range len(encoded) {
		if _, err := Decode(string(encoded[:n]), "go"); err == nil {
			t.Errorf("the first %d bytes were read as a program", n)
		}
	}
	for version, want := range map[int]string{Version - 1: "run go generate", Version + 1: "use a newer gradc"} {
		encoded[len(magic)] = byte(2 * version) // as a signed varint
		if _, err := Decode(string(encoded), "go"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("version %d gives %v, want %q", version, err, want)
		}
	}
}
