package runtime

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/runtime/device/cpu"
	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/program"
)

// scalars declares an F32 for each name, whose first value is v.
func scalars(v float64, names ...string) (vars []program.Variable) {
	for _, name := range names {
		vars = append(vars, program.Variable{Name: name, DType: F32, Init: program.Init{A: v}})
	}
	return vars
}

func starting(vars []program.Variable, opts ...Option) (*Module, error) {
	return New(func(string, int, io.Writer) (*executable.Program, error) {
		return &executable.Program{Device: cpu.New(1), Variables: vars}, nil
	}, opts...)
}

func TestFrom(t *testing.T) {
	files := fstest.MapFS{
		"hub/base":   {Data: checkpoint(t, holding(t, scalars(1, "bert.q.weight", "bert.norm.gamma", "cls.bias")...))},
		"adapter":    {Data: checkpoint(t, holding(t, scalars(2, "q.lora_A", "norm.weight")...))},
		"hub/i.json": {Data: []byte(`{"weight_map": {"cls.bias": "./base"}}`)},
	}
	model := scalars(9, "q.weight", "q.lora_A", "norm.weight", "head")
	modern := RenameFunc(func(name string) string { return strings.Replace(name, ".gamma", ".weight", 1) })
	base := func(opts ...Option) Option {
		return FromFS(files, "hub/i.json", append(opts, Rename("bert", ""), modern)...)
	}
	noCLS := AllowUnexpected("cls", "pooler")
	adapter := FromFS(files, "adapter", Except("head"))
	dropCLS := RenameFunc(func(name string) string { return strings.TrimPrefix(name, "cls.bias") })
	for i, c := range []struct {
		opts []Option
		want []float32
	}{
		{[]Option{base(noCLS, AllowMissing("*.lora_*", "head", "norm"))}, []float32{1, 9, 1, 9}},
		{[]Option{base(dropCLS, Only("*.weight"))}, []float32{1, 9, 1, 9}},
		{[]Option{base(noCLS, Except("head")), adapter}, []float32{1, 2, 2, 9}},
		{[]Option{adapter, base(noCLS, Except("head"))}, []float32{1, 2, 1, 9}},
	} {
		m, err := starting(model, c.opts...)
		succeed(t, err)
		var got []float32
		for _, v := range model {
			var value float32
			succeed(t, m.Get(v.Name, &value))
			got = append(got, value)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("case %d starts as %v, want %v", i, got, c.want)
		}
	}
	for want, opts := range map[string][]Option{
		"load hub/i.json: the checkpoint does not match the model:\n\tmissing head": {base(noCLS), adapter},

		"missing q.lora_A":       {base(noCLS, Except("head")), FromFS(files, "adapter", Only("norm"))},
		"unexpected cls.bias":    {base(AllowMissing(""))},
		"load gone: ":            {From("gone")},
		"the file system is nil": {FromFS(nil, "base")},
		"RenameFunc is nil":      {base(RenameFunc(nil))},
		"Seed is an option":      {base(Seed(1))},
	} {
		_, err := starting(model, opts...)
		wantError(t, err, want)
	}
}

func TestFromResumesBitForBit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "toy.safetensors")
	_, m := newToy(t, Seed(-1))
	train(t, m, 3)
	succeed(t, m.Save(path))
	train(t, m, 3)
	_, resumed := newToy(t, From(path))
	succeed(t, os.Truncate(path, 0))
	train(t, resumed, 3)
	if !bytes.Equal(checkpoint(t, m), checkpoint(t, resumed)) {
		t.Error("the resumed run differs")
	}
}

func TestVariablesFromOneTensorChangeApart(t *testing.T) {
	m, err := starting([]program.Variable{vector("embed.weight", F32, 2, 3), vector("decoder.weight", F32, 2, 3)},
		From("testdata/tied-aliases.safetensors"))
	succeed(t, err)
	succeed(t, m.Set(map[string]any{"embed.weight": make([]float32, 6)}))
	var got []float32
	if succeed(t, m.Get("decoder.weight", &got)); got[5] != 0.5 {
		t.Errorf("decoder.weight is %v", got)
	}
}

// streaming hides the ReadAt of its files, as an archive does.
type streaming struct{ fs.FS }

func (s streaming) Open(name string) (fs.File, error) {
	f, err := s.FS.Open(name)
	return struct{ fs.File }{f}, err
}

func TestFromReadsEveryHalfInManyBlocks(t *testing.T) {
	const n = 1<<16 + 3
	halves := make([]byte, 0, 2*n)
	for i := range n {
		halves = binary.LittleEndian.AppendUint16(halves, uint16(i))
	}
	whole := fileOf(fmt.Sprintf(`{"half":{"dtype":"F16","shape":[%d],"data_offsets":[0,%d]},
		"brain":{"dtype":"BF16","shape":[%[1]d],"data_offsets":[%[2]d,%[3]d]}}`, n, 2*n, 4*n), string(halves)+string(halves))
	files := fstest.MapFS{"whole": {Data: []byte(whole)}, "cut": {Data: []byte(whole[:len(whole)-1])}, "long": {Data: []byte(whole + "x")}}
	vars := []program.Variable{vector("half", F32, n), vector("brain", F32, n)}
	for _, files := range []fs.FS{files, streaming{files}} {
		m, err := starting(vars, FromFS(files, "whole"))
		succeed(t, err)
		var half, brain []float32
		succeed(t, errors.Join(m.Get("half", &half), m.Get("brain", &brain)))
		for i := range n {
			if math.Float32bits(half[i]) != math.Float32bits(dtype.Float16{Bits: uint16(i)}.Float32()) || math.Float32bits(brain[i]) != uint32(i)<<16 {
				t.Fatalf("the elements %d are %v and %v", i, half[i], brain[i])
			}
		}
		_, err = starting(vars, FromFS(files, "cut"))
		wantError(t, err, "it ends within brain")
		_, err = starting(vars, FromFS(files, "long"))
		wantError(t, err, "after its last tensor")
	}
}

func TestACopyOfASparseStateIsWhole(t *testing.T) {
	const n = 100_003
	m, want := holding(t, vector("cache", F32, n)), make([]float32, n)
	for _, i := range []int{0, 8191, 40_000, n - 1, 1} {
		fork, err := m.Fork("cache")
		succeed(t, err)
		loaded := holding(t, vector("cache", F32, n))
		succeed(t, loaded.LoadFrom(bytes.NewReader(checkpoint(t, fork))))
		var got []float32
		if succeed(t, loaded.Get("cache", &got)); !slices.Equal(got, want) {
			t.Fatalf("a fork's checkpoint differs before the element %d is set", i)
		}
		want[i] = 1
		succeed(t, fork.Set(map[string]any{"cache": want}))
		m = fork
	}
}

func TestScopesWithStars(t *testing.T) {
	for scope, want := range map[string]bool{
		"*": true, "*.lora_A": true, "*.lora_*": true, "layers.*.q": true, "layers.1*": true, "*weight": true, "*.q.": true,
		"*.lora": false, "q*": false, "*.q.weight": false, "layers.*.1": false, "*.weight.*.": false,
	} {
		if within("layers.10.q.lora_A.weight", scope) != want {
			t.Errorf("for %q, want %v", scope, want)
		}
	}
}

func TestSaveWithRenameFunc(t *testing.T) {
	m := holding(t, scalars(3, "q.weight", "q.lora_A")...)
	adapters := RenameFunc(func(name string) string { return strings.TrimPrefix(name, "q.weight") })
	file := checkpoint(t, m, adapters, Rename("", "peft"))
	succeed(t, holding(t, scalars(0, "peft.q.lora_A")...).LoadFrom(bytes.NewReader(file)))
}
