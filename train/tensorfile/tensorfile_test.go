package tensorfile

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/format/npy"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/runtime"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

const (
	npzFile         = "testdata/arrays.npz" // big-endian and in Fortran's order
	safetensorsFile = "testdata/tensors.safetensors"
)

func TestEveryElementType(t *testing.T) {
	const counts = "[2,3] [[0 1 2] [3 4 5]]"
	const truths = "bool[2,3] [[false false false] [false true true]]"
	for path, tensors := range map[string]map[string]string{
		npzFile: {
			"f2": "f16" + counts, "f4": "f32" + counts, "f8": "f64" + counts,
			"i1": "i8" + counts, "i2": "i32" + counts, "i4": "i32" + counts, "i8": "i64" + counts,
			"u1": "u8" + counts, "u2": "i32" + counts, "u4": "i64" + counts, "u8": "i64" + counts,
			"b1": truths, "c16": "f64[2] [1 2]",
			"c8": "f32[2,3,2] [[[0 -10] [1 -10] [2 -10]] [[3 -10] [4 -10] [5 -10]]]",
		},
		safetensorsFile: {
			"bfloat16": "bf16" + counts, "float16": "f16" + counts, "float32": "f32" + counts, "float64": "f64" + counts,
			"int8": "i8" + counts, "int16": "i32" + counts, "int32": "i32" + counts, "int64": "i64" + counts,
			"uint8": "u8" + counts, "uint16": "i32" + counts, "uint32": "i64" + counts, "uint64": "i64" + counts,
			"bool": truths, "complex64": "f32[1,2] [[1 2]]", "empty": "f32[0,3] []",
		},
	} {
		for name, want := range tensors {
			if got, err := Read(path, name); err != nil || len(got) != 1 || got[name].String() != want {
				t.Errorf("%s: got %v, %v; want %s", name, got, err, want)
			}
		}
	}
	all := must(Read(safetensorsFile))
	same := func(a, b float32) bool { return a == b || math.IsNaN(float64(a)) && math.IsNaN(float64(b)) }
	for _, name := range []string{"float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"} {
		if got := runtime.Values[float32](all[name]); !slices.EqualFunc(got, runtime.Values[float32](all[name+".want"]), same) {
			t.Errorf("the bytes of %s are %v", name, got)
		}
	}
}

func TestFilesOfTensorsThatAreRefused(t *testing.T) {
	write := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		must(0, os.WriteFile(path, data, 0o666))
		return path
	}
	single := write(npy.Encode(arrays.Of(runtime.NewTensor([]int32{7}, 1))))
	if got := must(ReadNPY(single)).String(); got != "i32[1] [7]" {
		t.Error(got)
	}
	_, err := ReadNPY(npzFile)
	wantError(t, err, "read it with Read")
	for _, c := range []struct{ path, name, want string }{
		{single, "a", "read it with ReadNPY"},
		{npzFile, "huge", "9223372036854775808, which is too large"},
		{npzFile, "text", `"text": the NumPy type "U1"`},
		{npzFile, "x", `no tensor "x"`},
		{write(must(os.ReadFile(npzFile))[:900]), "f4", "cut short"},
		{write(must(os.ReadFile(safetensorsFile))[:3000]), "bool", "cut short"},
		{write(nil), "a", "empty"},
	} {
		_, err := Read(c.path, c.name)
		wantError(t, err, c.want)
	}
}

func FuzzRead(f *testing.F) {
	fuzztest.Target{
		Seeds:    [][]byte{must(os.ReadFile(npzFile)), must(os.ReadFile(safetensorsFile))},
		Edits:    []fuzztest.Edit{fuzztest.Byte, fuzztest.Cut, fuzztest.Number, fuzztest.Swap(`"[A-Z][A-Z0-9_]+"`, `"F4"`)},
		Variants: 100,
		Check: func(t *testing.T, data []byte) {
			all, _ := list(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
			for name, read := range all {
				if a, err := read(); err == nil && arrays.Of(arrays.Tensor(a)) == nil {
					t.Errorf("the elements of %q do not fill %v", name, a.Type)
				}
			}
		},
	}.Run(f)
}
