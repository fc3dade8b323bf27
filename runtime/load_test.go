package runtime

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/program"
)

func train(t *testing.T, m *Module, steps int) {
	for range steps {
		succeed(t, m.Func("Step").Call([]float32{0.1, 0.2}, nil))
	}
}

func TestResumingContinuesBitForBit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "toy.safetensors")
	_, m := newToy(t, Seed(-1))
	train(t, m, 3)
	succeed(t, m.Save(path))
	train(t, m, 3)
	_, resumed := newToy(t, Seed(2))
	train(t, resumed, 1)
	succeed(t, resumed.Load(path))
	train(t, resumed, 3)
	if !bytes.Equal(checkpoint(t, m), checkpoint(t, resumed)) {
		t.Error("the resumed run differs")
	}

	_, tuned := newToy(t, Seed(2))
	succeed(t, tuned.Load(path, WeightsOnly()))
	key := make([]int64, 2)
	if succeed(t, tuned.Func("Step").Call([]float32{0, 0}, key)); !slices.Equal(key, []int64{2, 0}) {
		t.Errorf("WeightsOnly changed the key to %v", key)
	}
}

func holding(t testing.TB, vars ...program.Variable) *Module {
	return moduleOf(t, &executable.Program{Variables: vars})
}

func vector(name string, t DType, shape ...int) program.Variable {
	return program.Variable{Name: name, DType: t, Shape: shape}
}

func TestSelections(t *testing.T) {
	_, m := newToy(t)
	train(t, m, 1)
	whole := checkpoint(t, m)
	load := func(m *Module, file []byte, opts ...Option) error { return m.LoadFrom(bytes.NewReader(file), opts...) }
	trunk := func() *Module { return holding(t, vector("trunk.a", F32, width), vector("trunk.b", F32, width)) }
	for _, c := range []struct {
		file []byte
		opts []Option
	}{
		{whole, []Option{Rename("net", "trunk"), Only("trunk")}},
		{whole, []Option{Rename("net.", "trunk."), Except("memo"), WeightsOnly()}},
		{checkpoint(t, m, Only("net"), Rename("net", "")), []Option{Rename("", "trunk")}},
		{checkpoint(t, m, Except("memo"), WeightsOnly(), Rename("net", "trunk")), nil},
	} {
		to := trunk()
		if succeed(t, load(to, c.file, c.opts...)); first(t, to, "trunk.b") != first(t, m, "net.b") {
			t.Error("the weights were not loaded")
		}
	}
	wantError(t, load(m, whole, Only("nte")), `scope "nte"`)
	wantError(t, load(m, whole, Except("nte")), `scope "nte"`)
	wantError(t, load(m, whole, Rename("net.a", "net.b")), "repeated net.b")
	wantError(t, load(m, checkpoint(t, m, WeightsOnly())), "missing opt.m: i64[], an optimizer's state")
	wantError(t, m.SaveTo(io.Discard, Except("nte")), `scope "nte"`)
	wantError(t, m.SaveTo(io.Discard, Rename("net.a", "net.b")), `"net.b" would be written twice`)

	other := holding(t, vector("net.a", F32, width), vector("net.b", F32, 8, 8), vector("opt.m", I32), vector("net.c", U8, 2))
	wantError(t, load(other, whole), "missing net.c: u8[2]", "unexpected memo: f32[1]",
		"misshapen net.b: f32[64] in the checkpoint, f32[8,8] in the model", "misshapen opt.m: i64[] in")
	if first(t, other, "net.a") != 0 {
		t.Error("a failed Load changed a variable")
	}
}

func TestManyMismatchesAreCounted(t *testing.T) {
	var many []program.Variable
	for i := range 25 {
		many = append(many, vector(fmt.Sprintf("w%02d", i), F32, 1))
	}
	err := holding(t, many...).LoadFrom(bytes.NewReader(checkpoint(t, holding(t, vector("z", F32, 1)))))
	wantError(t, err, "missing w09: f32[1]\n\tand 15 more missing\n\tunexpected z")
}

func TestPyTorchStateDict(t *testing.T) {
	m := holding(t, vector("half", F32, 2, 3), vector("brain", F64, 2, 3), vector("single", F32, 2, 3), vector("count", I64))
	succeed(t, m.Load("testdata/torch.safetensors.index.json", WeightsOnly(), Rename("model", "")))
	for _, v := range m.Variables() {
		var got Tensor
		succeed(t, m.Get(v.Name, &got))
		want := map[DType]string{
			F32: "f32[2,3] [[1.5 -2 5.9604645e-08] [+Inf -0 384]]",
			F64: "f64[2,3] [[1.5 -2 5.960464477539063e-08] [+Inf -0 384]]",
			I64: "i64[] 7",
		}[v.DType]
		if got.String() != want {
			t.Errorf("%s is %v, want %s", v.Name, &got, want)
		}
	}
	wantError(t, m.Load("testdata/torch.pt"), "zip archive, as torch.save writes")
}

func fileOf(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

var badFiles = map[string]string{
	"is empty":            "",
	"Git LFS pointer":     "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
	"Python pickle":       "\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.",
	"not a safetensors":   "once upon a time",
	"the limit is":        "\xff\xff\xff\x7f\x00\x00\x00\x00{}",
	"within its header":   "\x00\x00\x00\x05\x00\x00\x00\x00{}",
	"header is damaged":   fileOf(`{"w":`, ""),
	"format version 2":    fileOf(`{"__metadata__":{"gradc.version":"2","gradc.seed":"new"}}`, ""),
	"gradc.seed is":       fileOf(`{"__metadata__":{"gradc.seed":"x"}}`, ""),
	"its offsets are []":  fileOf(`{"w":null}`, ""),
	"offsets give it 2":   fileOf(`{"w":{"dtype":"BOOL","shape":[1],"data_offsets":[0,2]}}`, "\x00\x00"),
	"its shape is [-1]":   fileOf(`{"w":{"dtype":"BOOL","shape":[-1],"data_offsets":[0,1]}}`, "\x00"),
	"starts at byte 1":    fileOf(`{"w":{"dtype":"BOOL","shape":[1],"data_offsets":[1,2]}}`, "\x00\x00"),
	"neither 0 nor 1":     fileOf(`{"w":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]}}`, "\x02"),
	"after its last":      fileOf(`{"w":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]}}`, "\x01\x01"),
	"misshapen w: f4[2]":  fileOf(`{"w":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}`, "\x01"),
	"it ends within huge": fileOf(`{"huge":{"dtype":"U8","shape":[1000000,1000000],"data_offsets":[0,1000000000000]}}`, ""),
}

func TestBadFiles(t *testing.T) {
	dir, m := t.TempDir(), holding(t, vector("w", Bool, 1))
	load := func(name, content string) error {
		succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
		return m.Load(filepath.Join(dir, name))
	}
	for want, content := range badFiles {
		wantError(t, load("bad", content), want)
	}
	wantError(t, load("i.json", `{"hidden_size": 3}`), "no weight_map")
	wantError(t, load("i.json", `{"weight_map": {"w": "../w"}}`), "outside")
	wantError(t, load("i.json", "\ufeff"+`{"weight_map": {"w": "gone"}}`), "shard gone")
	if err := m.Load(filepath.Join(dir, "gone")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if m.vars[0].version != 0 {
		t.Error("a bad file changed the variable")
	}

	_, toy := newToy(t)
	whole := checkpoint(t, toy)
	for n := 1; n < len(whole); n++ {
		wantError(t, toy.LoadFrom(bytes.NewReader(whole[:n])), "cut short")
	}
}

func TestSaveIsAtomic(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "m")
	m := holding(t, program.Variable{Name: "w", DType: F32, Init: program.Init{A: math.Pi}})
	succeed(t, m.Save(path))
	wantError(t, writeAtomically(path, func(w io.Writer) error {
		io.WriteString(w, "half")
		return errors.New("disk full")
	}), "disk full")
	wantError(t, m.Save(dir), "not a regular file")
	wantError(t, m.Save(filepath.Join(dir, "no", "m")), "cannot create a file in")
	saved, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); len(files) != 1 || !bytes.Equal(saved, checkpoint(t, m)) {
		t.Errorf("failed saves damaged the checkpoint or left files: %v", files)
	}
}

func TestFloatsAreConverted(t *testing.T) {
	const n = 40_003 // more than two of the reader's blocks
	wide, narrow := holding(t, vector("w", F64, n)), holding(t, vector("w", F32, n))
	values := []float64{math.Inf(-1), math.MaxFloat32 * (1 + 0x1p-30), 1e-40, 1e-300}
	for len(values) < n {
		values = append(values, 1/float64(len(values)))
	}
	succeed(t, wide.Set(map[string]any{"w": values}))
	succeed(t, narrow.LoadFrom(bytes.NewReader(checkpoint(t, wide))))
	succeed(t, wide.LoadFrom(bytes.NewReader(checkpoint(t, narrow))))
	var got []float64
	succeed(t, wide.Get("w", &got))
	if !slices.EqualFunc(got, values, func(a, b float64) bool { return a == float64(float32(b)) }) || got[1] != math.MaxFloat32 {
		t.Errorf("through float32 and back, the values are %v...", got[:6])
	}

	values[n-1] = -1e39
	succeed(t, wide.Set(map[string]any{"w": values}))
	wantError(t, narrow.LoadFrom(bytes.NewReader(checkpoint(t, wide))), "w holds -1e+39", "too large", "f32")
}

func TestComplexNumbersArePairs(t *testing.T) {
	data, err := binary.Append(nil, binary.LittleEndian, []complex64{1 + 2i, 3 + 4i, 5 + 6i})
	succeed(t, err)
	file := fileOf(`{"w":{"dtype":"C64","shape":[3],"data_offsets":[0,24]}}`, string(data))
	for _, dtype := range []DType{F32, F64, BF16} {
		m := holding(t, vector("w", dtype, 3, 2))
		succeed(t, m.LoadFrom(strings.NewReader(file)))
		var w Tensor
		succeed(t, m.Get("w", &w))
		if !strings.HasSuffix(w.String(), "[[1 2] [3 4] [5 6]]") {
			t.Errorf("got %v", &w)
		}
	}
	for _, v := range []program.Variable{vector("w", F32, 3), vector("w", F64, 3), vector("w", F32, 2, 3), vector("w", I32, 3, 2)} {
		wantError(t, holding(t, v).LoadFrom(strings.NewReader(file)), "misshapen w: c64[3]")
	}
}

func TestACheckpointMayHaveAnyName(t *testing.T) {
	_, m := newToy(t)
	train(t, m, 1)
	for _, name := range []string{"m.json", "M.JSON", "model.safetensors.index.json"} {
		path := filepath.Join(t.TempDir(), name)
		_, loaded := newToy(t)
		succeed(t, m.Save(path))
		if succeed(t, loaded.Load(path)); !bytes.Equal(checkpoint(t, loaded), checkpoint(t, m)) {
			t.Errorf("%s does not come back the same", name)
		}
	}
}
