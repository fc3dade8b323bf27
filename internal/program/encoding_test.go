package program

import (
	"fmt"
	"os"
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
		if depth < 4 && v.Type().Elem().Kind() != reflect.Func {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
			fill(v.Index(0), next, depth+1)
			fill(v.Index(1), next, depth+1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), next, depth)
		}
	default:
		panic("the encoding has no form for " + v.Type().String())
	}
}

func TestEncodingKeepsEveryField(t *testing.T) {
	want := new(Program)
	fill(reflect.ValueOf(want).Elem(), new(int), 0)
	encoded := Encode(want.Variables, map[string][]*Func{"a": want.Funcs[:1], "b": want.Funcs})
	if got, err := Decode(string(encoded), "b"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("a field is lost, or decoding fails (%v): a new field needs a new Version", err)
	}
}

var version1 = &Program{
	Variables: []Variable{{Name: "w", DType: 1, Shape: []int{2, 3}, Init: Init{Kind: Data, A: 0.5, B: -2, Data: []byte{1, 2}, ZeroRows: []int{1}}, Optimizer: true}},
	Funcs: []*Func{{
		Name:    "Step",
		Inputs:  []Port{{Name: "x", DType: 4, Shape: []int{8}, Varying: []Axis{{Index: 1, Name: "batch", Max: 9}}}},
		Outputs: []Port{{Name: "y", DType: 6, Offset: 64, Bound: &Bound{Axis: 1, Offset: 128}}},
		Reads:   []int{1}, Writes: []int{2}, Cached: []int{3}, Draws: true, Arena: 4, Cache: 5, Scratch: 6,
		Constants: [][]byte{{7}},
		Prepare:   []Step{{Kind: Run, Pos: "model.go:1", Kernel: 1, Tiles: 2, Nanos: 3, Failures: []int{4}, Name: "dot", FLOPs: 5, Bytes: 6}},
		Compute: []Step{{Kind: Repeat, Count: 5, Body: []Step{{Kind: While}}, Else: []Step{{Kind: Branch}}, Operands: []Operand{
			{InArena, 1, 2, []int{-3}}, {Space: InInput}, {Space: InVariable}, {Space: InConstant}, {Space: InCache}, {Space: InKey},
		}}},
		Commit:   []Step{{Kind: Copy}, {Kind: Wait}, {Kind: Start, Host: &Host{ID: 1, Name: "print", Label: "l", Types: []Port{{DType: 2}}}}},
		Failures: []Failure{{Code: "code", Pos: "model.go:2", Message: "message"}},
	}},
}

// The file stands for the packages that users have committed. It is never written again.
func TestVersion1StaysReadable(t *testing.T) {
	encoded, err := os.ReadFile("testdata/version1.bin")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Decode(string(encoded), "go"); err != nil || !reflect.DeepEqual(got, version1) {
		t.Errorf("got %+v, %v", got, err)
	}
	for n := range len(encoded) {
		if _, err := Decode(string(encoded[:n]), "go"); err == nil {
			t.Errorf("the first %d bytes were read as a program", n)
		}
	}
	encoded[len(magic)] = 2 * (Version + 1)
	if _, err := Decode(string(encoded), "go"); err == nil || !strings.Contains(err.Error(), "newer gradc") {
		t.Errorf("a later version gives %v", err)
	}
}
