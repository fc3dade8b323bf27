package onnx_test

import (
	"flag"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/onnx/onnxpb"
)

var recordings = flag.String("recorded", "testdata/recorded", "a `folder` of models such as testdata/recorded.py writes")

// recorded returns a model, with the inputs and outputs that its file holds as initializers.
func recorded(t *testing.T, path string) (*onnx.Model, map[string]*ir.Array) {
	t.Helper()
	file := must(onnxpb.Decode(&memory.Block{Bytes: must(os.ReadFile(path))(t)}, "", false))(t)
	held := map[string]*ir.Array{}
	for _, tensor := range file.Graph.Initializers {
		if tensor.Array != nil {
			held[tensor.Name] = arrays.FromTensor(arrays.Tensor(tensor.Array))
		}
	}
	m := must(onnx.Load(path))(t)
	if err := m.Supported(); err != nil {
		t.Fatal(err)
	}
	for _, in := range m.Inputs() {
		if a := held["in:"+in.Name]; in.Decides {
			m = must(m.Bind(in.Name, arrays.Tensor(a)))(t)
		} else {
			m = must(m.WithShape(in.Name, a.Shape...))(t)
		}
	}
	return m, held
}

func TestModelsGiveWhatONNXRuntimeGave(t *testing.T) {
	paths := must(filepath.Glob(filepath.Join(*recordings, "*.onnx")))(t)
	if len(paths) == 0 {
		t.Fatal("no models in", *recordings)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".onnx"), func(t *testing.T) {
			t.Parallel()
			m, held := recorded(t, path)
			var args []any
			for _, in := range m.Inputs() {
				args = append(args, arrays.Tensor(held["in:"+in.Name]))
			}
			results := make([]gradc.Tensor, len(m.Outputs()))
			for i := range results {
				args = append(args, &results[i])
			}
			if err := compile(t, m.Build).Func("Run").Call(args...); err != nil {
				t.Fatal(err)
			}
			for i, name := range m.Outputs() {
				requireClose(t, name, arrays.FromTensor(&results[i]), held["out:"+name])
			}
		})
	}
}

// requireClose compares integers exactly.
func requireClose(t *testing.T, name string, got, want *ir.Array) {
	t.Helper()
	if !got.Equal(want.Type) {
		t.Errorf("%s is %v, want %v", name, got.Type, want.Type)
		return
	}
	for i := range want.Elements() {
		g, w, tolerance := got.At(i), want.At(i), 0.0
		if want.DType.IsFloat() {
			tolerance = 1e-5 + 1e-4*math.Abs(w)
		}
		if g != w && !(math.Abs(g-w) <= tolerance) && !(math.IsNaN(g) && math.IsNaN(w)) {
			t.Errorf("element %d of %s is %v, want %v", i, name, g, w)
			return
		}
	}
}

// It compares the slope along one direction with a central difference.
func TestGradientsOfFusedOps(t *testing.T) {
	for _, name := range []string{"fused", "grouped_attention", "blocks"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, held := recorded(t, "testdata/recorded/"+name+".onnx")
			prog := must(gradc.Compile(func(g *builder.Graph) {
				layer := onnx.NewLayer(g, m)
				g.Func("Run", func(f *builder.Func) {
					step, sum := f.Input("step", ir.F32), g.Const(0.0).To(ir.F32)
					var xs []builder.Value
					for _, in := range m.Inputs() {
						x := g.Const(builder.Shared{Array: held["in:"+in.Name]})
						if in.DType == ir.F32 {
							x = x.Add(x.Cos().Mul(step))
						}
						xs = append(xs, x)
					}
					for _, y := range layer.ApplyAll(xs...) {
						sum = sum.Add(y.To(ir.F32).Sin().Sum())
					}
					f.Output("sum", sum)
					f.Output("slope", builder.Grad(sum, step)[0])
				})
			}))(t)
			const h = 1.0 / 1024
			var sums, slopes [3]float32
			for i := range sums {
				if err := prog.Func("Run").Call(float32(i-1)*h, &sums[i], &slopes[i]); err != nil {
					t.Fatal(err)
				}
			}
			if want := float64(sums[2]-sums[0]) / (2 * h); !(math.Abs(float64(slopes[1])-want) < 0.01*math.Abs(want)) {
				t.Errorf("the slope is %v, want %v", slopes[1], want)
			}
		})
	}
}

// The fuzzer's edits decode and encode, so what that lost would never be fuzzed.
func TestEncodeKeepsPackedIntegersAndStrings(t *testing.T) {
	for _, name := range []string{"blocks", "sklearn_named_perceptron"} {
		file := must(os.ReadFile("testdata/recorded/" + name + ".onnx"))(t)
		want := must(onnxpb.Decode(&memory.Block{Bytes: file}, "", false))(t)
		got := must(onnxpb.Decode(&memory.Block{Bytes: onnxpb.Encode(want)}, "", false))(t)
		if !reflect.DeepEqual(got.Graph.Initializers, want.Graph.Initializers) {
			t.Errorf("the initializers of %s have changed", name)
		}
	}
}
