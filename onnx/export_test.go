package onnx_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/format/npy"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/onnx/onnxout"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes"
)

// An exported is a file, with inputs and the outputs that gradc gives for them.
type exported struct {
	name            string
	file            []byte
	inputs, outputs []*ir.Array
}

type arrayWeights map[string]*ir.Array

func (w arrayWeights) Get(name string, dst any) error {
	*dst.(*gradc.Tensor) = *arrays.Tensor(w[name])
	return nil
}

// randomExport is a random function, its gradients included.
func randomExport(t *testing.T, seed uint64) exported {
	c, e, weights := randgraph.WithoutRoutines(seed, ir.F32), exported{name: fmt.Sprint("random", seed)}, arrayWeights{}
	f := c.Module.Funcs[0]
	for i, port := range f.Params {
		if weights[port.Name] = c.Args[i]; port.Role == ir.RoleArgument {
			e.inputs = append(e.inputs, c.Args[i])
		}
	}
	e.file = must(onnxout.Marshal(f, weights, onnxout.Options{}))(t)
	f = must(passes.Lower(passes.Checked{Module: c.Module}))(t).Funcs[0]
	var args []*ir.Array
	for _, port := range f.Params {
		args = append(args, weights[port.Name])
	}
	e.outputs = must(interp.Run(context.Background(), f.Body, args, nil))(t)
	return e
}

// layered has the ops that users' models have, and that random functions lack.
func layered(g *builder.Graph) {
	conv, norm := nn.NewConv2d(g.Scope("conv"), 2, 4, 3, nn.Padding(1)), nn.NewBatchNorm(g.Scope("norm"), 4)
	block, head := nn.NewTransformerEncoderLayer(g.Scope("block"), 4, 2, 8, nn.BatchFirst()), nn.NewLinear(g.Scope("head"), 4, 3)
	dropout := nn.NewDropout(g.Scope("dropout"), 0.25)
	logits := func(f *builder.Func) builder.Tensor {
		x := f.Input("x", ir.F32, 2, 2, 6, 6).Vary(0, "batch")
		x = nn.AvgPool2d(nn.MaxPool2d(norm.Apply(conv.Apply(x)).ReLU(), 2), 2, nn.Stride(1))
		return head.Apply(dropout.Apply(block.Apply(x.Flatten(2).T()).GELU().Mean(1)))
	}
	opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
	g.Func("Predict", func(f *builder.Func) {
		y := logits(f)
		top, _ := y.TopK(2, -1)
		f.Output("classes", y.ArgMax(-1))
		f.Output("top", top.Softplus())
		f.Output("positive", y.Select(y.Gt(0)))
	})
	g.TrainFunc("Step", func(f *builder.Func) {
		y := logits(f)
		l := loss.CrossEntropy(y, g.Arange(ir.I64, y.Dim(0)).Remainder(3))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

func layeredExport(t *testing.T, name string) exported {
	prog := must(gradc.Compile(layered, gradc.Backend("interpreter")))(t)
	x := ir.NewArray(ir.Type{DType: ir.F32, Shape: []int{3, 2, 6, 6}})
	for i := range x.Elements() {
		ir.Elems[float32](x)[i] = float32(math.Sin(float64(i * i)))
	}
	e := exported{name: name, file: must(onnx.Export(prog, name, map[string]int{"batch": 3}, onnx.Metadata("classes", "a,b,c")))(t), inputs: []*ir.Array{x}}
	e.outputs = callArrays(t, prog.Func(name), x)
	for _, output := range must(onnx.Parse(e.file))(t).Outputs()[len(e.outputs):] {
		var v gradc.Tensor
		if err := prog.Get(output[len("new."):], &v); err != nil {
			t.Fatal(err)
		}
		e.outputs = append(e.outputs, arrays.FromTensor(&v))
	}
	return e
}

func callArrays(t *testing.T, f *gradc.Func, inputs ...*ir.Array) (outputs []*ir.Array) {
	t.Helper()
	_, specs := f.Signature()
	var args []any
	for _, a := range inputs {
		args = append(args, arrays.Tensor(a))
	}
	for range specs {
		args = append(args, new(gradc.Tensor))
	}
	if err := f.Call(args...); err != nil {
		t.Fatal(err)
	}
	for _, dst := range args[len(inputs):] {
		outputs = append(outputs, arrays.FromTensor(dst.(*gradc.Tensor)))
	}
	return outputs
}

// divisionsExport divides integers at their limits.
func divisionsExport(t *testing.T) exported {
	x := ir.ArrayOf([]int64{math.MinInt64, math.MaxInt64, math.MinInt64, 1<<53 + 1, -7}, 5)
	y := ir.ArrayOf([]int64{3, -3, -1, 2, math.MaxInt64}, 5)
	prog := must(gradc.Compile(func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x, y := f.Input("x", ir.I64, 5), f.Input("y", ir.I64, 5)
			f.Output("all", builder.Stack(0, x.FloorDiv(y), x.Remainder(y), x.TruncDiv(y), x.Fmod(y), x.FloorDiv(-1), x.Remainder(7)))
		})
	}))(t)
	file := must(onnx.Export(prog, "F", nil, onnx.Metadata("classes", "a,b,c")))(t)
	return exported{name: "divisions", file: file, inputs: []*ir.Array{x, y}, outputs: callArrays(t, prog.Func("F"), x, y)}
}

func exports(t *testing.T) []exported {
	all := []exported{layeredExport(t, "Step"), layeredExport(t, "Predict"), divisionsExport(t)}
	for seed := range uint64(150) {
		all = append(all, randomExport(t, seed))
	}
	return all
}

func TestExportComesBack(t *testing.T) {
	for _, e := range exports(t) {
		t.Run(e.name, func(t *testing.T) {
			m := must(onnx.LoadOptions{KeepHalf: true}.Parse(e.file))(t)
			if i := slices.Index(m.Outputs(), "positive"); i >= 0 { // its size depends on the data
				m = must(m.Tap(m.Outputs()[:i]...))(t)
			}
			prog := must(gradc.Compile(m.Build, gradc.Backend("interpreter")))(t)
			for k, got := range callArrays(t, prog.Func("Run"), e.inputs...) {
				want, scale := e.outputs[k], 1.0
				if !got.Equal(want.Type) {
					t.Fatalf("output %d is %v, want %v", k, got.Type, want.Type)
				}
				for i := range want.Elements() {
					scale = max(scale, math.Abs(want.At(i)))
				}
				for i := range want.Elements() {
					if g, w := got.At(i), want.At(i); g != w && !(want.DType.IsFloat() && math.Abs(g-w) <= 1e-4*scale) {
						t.Fatalf("element %d of output %d is %v, want %v", i, k, g, w)
					}
				}
			}
		})
	}
}

func TestExportRunsInONNXRuntime(t *testing.T) {
	python := os.Getenv("GRADC_ONNX_PYTHON")
	if python == "" {
		t.Skip("GRADC_ONNX_PYTHON does not name a Python that has onnx and onnxruntime")
	}
	dir := t.TempDir()
	for _, e := range exports(t) {
		files := map[string][]byte{".onnx": e.file}
		for kind, list := range map[string][]*ir.Array{"in": e.inputs, "out": e.outputs} {
			for i, a := range list {
				files[fmt.Sprintf(".%s%d.npy", kind, i)] = npy.Encode(a)
			}
		}
		for suffix, data := range files {
			if err := os.WriteFile(filepath.Join(dir, e.name+suffix), data, 0o666); err != nil {
				t.Fatal(err)
			}
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // a faulty Loop may never end
	defer cancel()
	out, err := exec.CommandContext(ctx, python, "testdata/check.py", dir).CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
}
