package release

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/arrays"
	v1 "github.com/gradc/gradc/internal/release/v1"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
)

// The files of a release.
const (
	checkpointFile = "checkpoint.safetensors"
	textFile       = "model.ir"
	valuesFile     = "values.json"
	narrowFolder   = "narrow" // has the same three, of Narrow
)

// values holds what a release computed.
type values struct {
	Fresh   []call // by the model, from its first values with the seed 7
	Resumed []call // by the model, from the checkpoint
	Ops     []call // by the other functions of the IR text
}

// A call is a function's inputs and outputs.
type call struct {
	Func    string
	In, Out [][]float64
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// outputs calls a function at its declared sizes.
func outputs(m *gradc.Module, name string, inputs [][]float64) (out [][]float64, err error) {
	in, specs := m.Func(name).Signature()
	var args []any
	for i, spec := range in {
		a, err := arrays.Convert(ir.ArrayOf(inputs[i], spec.Shape...), spec.DType)
		if err != nil {
			return nil, err
		}
		args = append(args, arrays.Tensor(a))
	}
	results := make([]gradc.Tensor, len(specs))
	for i := range results {
		args = append(args, &results[i])
	}
	if err := m.Func(name).Call(args...); err != nil {
		return nil, err
	}
	for i := range results {
		a, elements := arrays.FromTensor(&results[i]), []float64{}
		for k := range a.Elements() {
			elements = append(elements, a.At(k))
		}
		out = append(out, elements)
	}
	return out, nil
}

// differences makes the calls again, in order. Only rounding may change between releases and processors.
func differences(t *testing.T, m *gradc.Module, calls []call) (diff string) {
	t.Helper()
	if len(calls) == 0 {
		t.Fatal("no call was recorded")
	}
	for _, c := range calls {
		if d := cmp.Diff(c.Out, must(outputs(m, c.Func, c.In))(t), cmpopts.EquateApprox(1e-5, 1e-5)); d != "" {
			diff += c.Func + " (-recorded +now):\n" + d
		}
	}
	return diff
}

func repeats(t *testing.T, m *gradc.Module, calls []call) {
	t.Helper()
	if diff := differences(t, m, calls); diff != "" {
		t.Error(diff)
	}
}

func eachRelease(t *testing.T, test func(t *testing.T, model func(*builder.Graph), dir string, want values)) {
	for folder, model := range map[string]func(*builder.Graph){".": Model, narrowFolder: Narrow} {
		paths := must(filepath.Glob(filepath.Join("v*", folder, valuesFile)))(t)
		if len(paths) == 0 {
			t.Fatalf("no release has values in the folder %s", folder)
		}
		for _, path := range paths {
			dir := filepath.Dir(path)
			var want values
			must(0, json.Unmarshal(must(os.ReadFile(path))(t), &want))(t)
			t.Run(dir, func(t *testing.T) { test(t, model, dir, want) })
		}
	}
}

func TestTrainingResumesFromTheCheckpoint(t *testing.T) {
	eachRelease(t, func(t *testing.T, model func(*builder.Graph), dir string, want values) {
		prog, path := must(gradc.Compile(model))(t), filepath.Join(dir, checkpointFile)
		must(0, prog.Load(path, gradc.WeightsOnly()))(t)
		if differences(t, prog.Module, want.Resumed) == "" {
			t.Error("the values do not depend on the optimizer's state and the random draws")
		}
		must(0, prog.Load(path))(t)
		repeats(t, prog.Module, want.Resumed)
	})
}

func TestIRTextRuns(t *testing.T) {
	eachRelease(t, func(t *testing.T, _ func(*builder.Graph), dir string, want values) {
		m := must(ir.Parse(string(must(os.ReadFile(filepath.Join(dir, textFile)))(t))))(t)
		repeats(t, must(jit.CompileIR(m, gradc.Seed(7)))(t), slices.Concat(want.Fresh, want.Ops))
	})
}

func TestOldGeneratedPackageSaysWhatToDo(t *testing.T) {
	var logits []float32
	err := v1.New().Func("Predict").Call(make([]float32, 8), []int64{0, 2}, &logits)
	if err == nil || !strings.Contains(err.Error(), "run go generate") {
		t.Errorf("a call gives %v", err)
	}
}
