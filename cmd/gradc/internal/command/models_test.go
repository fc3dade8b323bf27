package command

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/format/npy"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
)

// tensorsIn returns the .npy files of a folder, by name.
func tensorsIn(t *testing.T, dir ...string) named {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(append(dir, "*.npy")...))
	if len(files) == 0 {
		t.Fatal("no tensors in", dir)
	}
	all := named{}
	for _, file := range files {
		all[strings.TrimSuffix(filepath.Base(file), ".npy")] = file
	}
	return all
}

func (n named) flags(name string) (args []string) {
	for _, key := range n.names() {
		args = append(args, name, key+"="+n[key])
	}
	return args
}

// writes runs a command, and compares the files that it writes with want.
func writes(t *testing.T, want named, compare func(got, want *ir.Array) error, args ...string) {
	t.Helper()
	out := t.TempDir()
	if err := gradcDoes(append(args, "-out", out)...); err != nil {
		t.Fatal(err)
	}
	for name, file := range want {
		if err := compare(mustRead(t, filepath.Join(out, name+".npy")), mustRead(t, file)); err != nil {
			t.Errorf("gradc %s: %s: %v", args[0], name, err)
		}
	}
}

func asONNXRuntime(got, want *ir.Array) error { return differs(got, want, 1e-3, 1e-5) }

func asPyTorch(got, want *ir.Array) error {
	largest := 0.0
	for i := range want.Elements() {
		largest = max(largest, math.Abs(want.At(i)))
	}
	return differs(got, want, 0, 1e-4*largest)
}

// $GRADC_EXPORTS may name more of them, from testdata/exports.py.
func TestPyTorchExports(t *testing.T) {
	models, _ := filepath.Glob("testdata/onnx/*/model.onnx")
	if dir := os.Getenv("GRADC_EXPORTS"); dir != "" {
		more, _ := filepath.Glob(filepath.Join(dir, "*", "model.onnx"))
		models = append(models, more...)
	}
	for _, model := range models {
		dir := filepath.Dir(model)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			args, grads := append(tensorsIn(t, dir, "inputs").flags("-in"), model), tensorsIn(t, dir, "grads")
			writes(t, tensorsIn(t, dir, "outputs"), asPyTorch, append([]string{"run"}, args...)...)
			args = append(args, tensorsIn(t, dir, "cotangents").flags("-cotangent")...)
			writes(t, grads, asPyTorch, append([]string{"grad", "-wrt", strings.Join(grads.names(), ",")}, args...)...)
		})
	}
}

func TestTrainedModels(t *testing.T) {
	for _, name := range []string{"mnist", "ultraface", "magika", "silero_vad"} {
		t.Run(name, func(t *testing.T) {
			dir := shared(t, "onnx/trained/"+name)
			args := append([]string{"run", filepath.Join(dir, "model.onnx")}, tensorsIn(t, dir, "inputs").flags("-in")...)
			writes(t, tensorsIn(t, dir, "outputs"), asONNXRuntime, args...)
		})
	}
}

// These come from scikit-learn, Keras, and onnxruntime's optimizer and quantizer.
func TestModelsOfOtherTools(t *testing.T) {
	for _, kind := range []string{"refused", "quantized"} {
		folder := shared(t, "faults/onnx/"+kind)
		entries, err := os.ReadDir(folder)
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			t.Run(entry.Name(), func(t *testing.T) {
				dir := filepath.Join(folder, entry.Name())
				args := append([]string{"run", filepath.Join(dir, "model.onnx")}, tensorsIn(t, dir, "inputs").flags("-in")...)
				writes(t, tensorsIn(t, dir, "outputs"), asONNXRuntime, args...)
			})
		}
	}
}

func save(t *testing.T, a *ir.Array) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.npy")
	if err := os.WriteFile(path, npy.Encode(a), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestArchitectures(t *testing.T) {
	for _, name := range []string{"densenet121", "inception_v2", "resnet50", "shufflenet", "squeezenet"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stem := shared(t, "onnx/models/light_"+name)
			m, err := onnx.Load(stem + ".onnx")
			if err != nil {
				t.Fatal(err)
			}
			in := m.Inputs()[0]
			x := ir.NewArray(ir.Type{DType: in.DType, Shape: in.Shape})
			for i := range x.Elements() {
				ir.Elems[float32](x)[i] = float32(float64(i) / float64(x.Elements()))
			}
			writes(t, named{safeName(m.Outputs()[0]): stem + "_output_0.pb"}, asONNXRuntime, "run", "-in", in.Name+"="+save(t, x), stem+".onnx")
		})
	}
}

func TestBadInputs(t *testing.T) {
	const dir = "testdata/onnx/resnet/"
	image, out := "image="+dir+"inputs/image.npy", t.TempDir()
	for want, args := range map[string][]string{
		"an input is missing":   {"run"},
		`no input "picture"`:    {"run", "-in", "picture=" + dir + "inputs/image.npy"},
		"cannot have the shape": {"run", "-in", "image=" + dir + "grads/fc.weight.npy"},
		"ONNX's format":         {"run", "-in", "image=" + dir + "model.onnx"},
		"give -cotangent":       {"grad", "-in", image, "-wrt", "image"},
		`"fc" is no input`:      append([]string{"grad", "-in", image, "-wrt", "fc"}, tensorsIn(t, dir, "cotangents").flags("-cotangent")...),
	} {
		if err := gradcDoes(append(args, "-out", out, dir+"model.onnx")...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if files, _ := os.ReadDir(out); len(files) > 0 {
		t.Error("failed commands wrote", files)
	}
}

func TestExportedModelRunsAlike(t *testing.T) {
	dir, path := "testdata/onnx/transformer", filepath.Join(t.TempDir(), "again.onnx")
	if err := gradcDoes("export", "-o", path, "-size", "batch=3", dir+"/model.onnx"); err != nil {
		t.Fatal(err)
	}
	writes(t, tensorsIn(t, dir, "outputs"), asPyTorch, append([]string{"run", path}, tensorsIn(t, dir, "inputs").flags("-in")...)...)
}

func TestGradOfAnOutputThatFollowsAStore(t *testing.T) {
	model := filepath.Join(t.TempDir(), "m.ir")
	text := "gradc ir 1\nstate s: f32[] = fill(0)\nfunc F {\n%x: f32[] = input x\n%y: f32[] = mul %x, %x\nstore s = %x\noutput y = %y\n}"
	if err := os.WriteFile(model, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	scalar := func(v float64) string { return save(t, ir.Scalar(ir.F32, v)) }
	args := []string{"grad", model, "-in", "x=" + scalar(3), "-wrt", "x"}
	writes(t, named{"x": scalar(6)}, asPyTorch, args...)
	writes(t, named{"x": scalar(12)}, asPyTorch, append(args, "-cotangent", "y="+scalar(2))...)
}

func TestFileNames(t *testing.T) {
	got := strings.Join(fileNames([]string{"a/b", "a_b", "../up", "53", "a\nb"}), " ")
	if want := "a_b_2.npy a_b.npy .._up.npy 53.npy a_b_3.npy"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
