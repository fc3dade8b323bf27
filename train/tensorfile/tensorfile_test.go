package tensorfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/format/npy"
	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/ir"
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

// Whatever is read has the elements that its shape needs, and is read the same from a file of its own.
func FuzzRead(f *testing.F) {
	seeds := [][]byte{must(os.ReadFile(npzFile)), must(os.ReadFile(safetensorsFile))}
	types := []string{`"F4"`}
	for typ, size := range map[string]int{"BOOL": 1, "F8_E4M3": 1, "BF16": 2, "I16": 2, "U32": 4, "U64": 8, "C64": 8} {
		header := fmt.Sprintf(`{"a":{"dtype":%q,"shape":[2,1],"data_offsets":[0,%d]}}`, typ, 2*size)
		seeds = append(seeds, withLength([]byte(header), bytes.Repeat([]byte{1}, 2*size)))
		types = append(types, strconv.Quote(typ))
	}
	slices.SortFunc(seeds, bytes.Compare)
	slices.Sort(types)
	for _, a := range []*ir.Array{ir.ArrayOf([]float32{1, 2}, 2, 1), ir.ArrayOf([]bool{true})} {
		seeds = append(seeds, npy.Encode(a))
	}
	fuzztest.Target{
		Seeds: seeds,
		Edits: []fuzztest.Edit{
			fuzztest.Byte, fuzztest.Cut, inHeader(fuzztest.Number),
			inHeader(fuzztest.Swap(`"[A-Z][A-Z0-9_]+"`, types...)), inHeader(fuzztest.Swap(`\[[\d,]*\]`, "[]", "[0,0]", "null")),
		},
		Variants: 100,
		Check: func(t *testing.T, data []byte) {
			if npy.Is(data) { // in an archive, where few changes would get past the checksum
				data = archive(data)
			}
			var all contents
			fuzztest.Frugal(t, len(data), func() { all, _ = list(section(data)) })
			for name, read := range all {
				var a *ir.Array
				var err error
				fuzztest.Frugal(t, 4*len(data), func() { a, err = read() })
				if err != nil {
					continue
				}
				if arrays.Of(arrays.Tensor(a)) == nil {
					t.Fatalf("the elements of %q do not fill %v", name, a.Type)
				}
				var saved bytes.Buffer
				must(0, safetensors.Write(&saved, []safetensors.Tensor{{Name: "a", DType: a.DType, Shape: a.Shape, Data: a.Data}}, nil))
				b := arrays.Of(must(readNamed(section(saved.Bytes()), nil))["a"])
				if !b.Equal(a.Type) || !bytes.Equal(b.Data, a.Data) {
					t.Errorf("%v became %v", a, b)
				}
			}
		},
	}.Run(f)
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// archive returns an NPZ file with one member.
func archive(member []byte) []byte {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	must(must(w.CreateHeader(&zip.FileHeader{Name: "a.npy"})).Write(member))
	must(0, w.Close())
	return file.Bytes()
}

func withLength(header, data []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data)
}

// inHeader applies an edit to the header of a safetensors file, and corrects its length. Other files are edited whole.
func inHeader(edit fuzztest.Edit) fuzztest.Edit {
	return func(rng *rand.Rand, file []byte) []byte {
		if len(file) < 8 || binary.LittleEndian.Uint64(file) > uint64(len(file)-8) {
			return edit(rng, file)
		}
		end := 8 + binary.LittleEndian.Uint64(file)
		return withLength(edit(rng, file[8:end]), file[end:])
	}
}
