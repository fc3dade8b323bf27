package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gradc/gradc/internal/modtest"
	"github.com/gradc/gradc/ir"
)

// runsVAD reads and writes the bare elements of tensors, in files of their names.
const runsVAD = `package main

import (
	"encoding/binary"
	"os"

	"example.com/user/vad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func read(name string) []float32 {
	data := must(os.ReadFile(name))
	elems := make([]float32, len(data)/4)
	must(binary.Decode(data, binary.LittleEndian, elems))
	return elems
}

func main() {
	output, state, err := vad.New().Run(read("input"), read("state"), nil, nil)
	for name, elems := range map[string][]float32{"output": must(output, err), "stateN": state} {
		must(0, binary.Write(must(os.Create(name)), binary.LittleEndian, elems))
	}
}
`

// The model has an If on a bound input, varying axes, convolutions and an LSTM.
func TestTrainedModelThroughGen(t *testing.T) {
	model, dir := shared(t, "onnx/trained/silero_vad"), t.TempDir()
	inputs, files := tensorsIn(t, model, "inputs"), modtest.Files(t)
	files["main.go"], files["input"], files["state"] = []byte(runsVAD), mustRead(t, inputs["input"]).Data, mustRead(t, inputs["state"]).Data
	if err := modtest.Write(dir, files); err != nil {
		t.Fatal(err)
	}
	if err := gradcDoes("gen", "-o", filepath.Join(dir, "vad"), "-bind", "sr="+inputs["sr"],
		"-size", "input.0=3", "-size", "input.1=576", "-size", "state.1=3", filepath.Join(model, "model.onnx")); err != nil {
		t.Fatal(err)
	}
	run := exec.Command("go", "run", ".")
	run.Dir = dir
	if out, err := run.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, file := range tensorsIn(t, model, "outputs") {
		want := mustRead(t, file)
		got := ir.NewArray(want.Type)
		data, err := os.ReadFile(filepath.Join(dir, name))
		if copy(got.Data, data); err != nil || len(data) != want.Bytes() {
			t.Fatalf("%s has %d bytes, want %v; %v", name, len(data), want.Type, err)
		}
		if err := asONNXRuntime(got, want); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
