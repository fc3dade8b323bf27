package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/modtest"
	"github.com/gradc/gradc/ir"
)

// runsModel takes a file for each parameter of Run, which holds a tensor's bare elements.
// It reads the inputs and writes the outputs.
const runsModel = `package main

import (
	"encoding/binary"
	"os"
	"reflect"

	"example.com/user/model"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func main() {
	run, files := reflect.ValueOf(model.New().Run), os.Args[1:]
	outputs := run.Type().NumOut() - 1
	inputs := len(files) - outputs
	var args []reflect.Value
	for i, file := range files {
		slice := run.Type().In(i)
		arg := reflect.Zero(slice)
		if i < inputs {
			data := must(os.ReadFile(file))
			n := len(data) / int(slice.Elem().Size())
			arg = reflect.MakeSlice(slice, n, n)
			must(binary.Decode(data, binary.LittleEndian, arg.Interface()))
		}
		args = append(args, arg)
	}
	results := run.Call(args)
	if err := results[outputs].Interface(); err != nil {
		panic(err)
	}
	for i, file := range files[inputs:] {
		must(0, binary.Write(must(os.Create(file)), binary.LittleEndian, results[i].Interface()))
	}
}
`

func TestTrainedModelsThroughGen(t *testing.T) {
	for _, c := range []struct {
		name, flags     string
		inputs, outputs []string
	}{
		{"onnx/trained/mnist", "", []string{"Input3"}, []string{"Plus214_Output_0"}},
		{"onnx/trained/ultraface", "", []string{"input"}, []string{"scores", "boxes"}},
		{"onnx/trained/magika", "-shape bytes=3,2048", []string{"bytes"}, []string{"target_label"}},
		{"onnx/trained/silero_vad", "-bind sr=MODEL/inputs/sr.npy -size input.0=3 -size input.1=576 -size state.1=3", []string{"input", "state"}, []string{"output", "stateN"}},
		{"faults/onnx/quantized/quant_dynamic", "", []string{"x"}, []string{"y"}},
		{"faults/onnx/quantized/quant_qdq", "", []string{"x"}, []string{"y"}},
		{"faults/onnx/refused/keras_loop_bounded", "", []string{"x"}, []string{"y"}},
		{"faults/onnx/refused/skl_logistic", "-shape X=5,4", []string{"X"}, []string{"output_label", "output_probability"}},
		{"faults/onnx/refused/bert_ort_optimized", "-size b=2 -size t=5", []string{"input_ids", "attention_mask"}, []string{"y"}},
	} {
		t.Run(filepath.Base(c.name), func(t *testing.T) {
			model, dir := shared(t, c.name), t.TempDir()
			files := modtest.Files(t)
			files["main.go"] = []byte(runsModel)
			for _, name := range c.inputs {
				files[name] = mustRead(t, tensorsIn(t, model, "inputs")[name]).Data
			}
			if err := modtest.Write(dir, files); err != nil {
				t.Fatal(err)
			}
			gen := []string{"gen", "-o", filepath.Join(dir, "model"), filepath.Join(model, "model.onnx")}
			for flag := range strings.FieldsSeq(c.flags) {
				gen = append(gen, strings.ReplaceAll(flag, "MODEL", model))
			}
			if err := gradcDoes(gen...); err != nil {
				t.Fatal(err)
			}
			run := exec.Command("go", slices.Concat([]string{"run", "."}, c.inputs, c.outputs)...)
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
		})
	}
}
