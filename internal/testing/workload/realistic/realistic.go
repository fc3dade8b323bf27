// Package realistic holds the seven benchmark workloads of bench/real, which are models at the
// sizes that people run on a CPU. bench/real/torch_models.py declares the same models, with the
// same names for their weights, and makes the files of weights and batches.
package realistic

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/testing/workload"
	"github.com/gradc/gradc/ir"
)

// A model declares a function "Step", whose inputs have these names in the batch's file.
type model struct {
	declare func(*builder.Graph)
	inputs  []string
}

var models = map[string]model{
	"resnet":  {resnet, []string{"x", "y"}},
	"mobile":  {mobile, []string{"x", "y"}},
	"bert":    {bert, []string{"x", "segment", "padding", "y"}},
	"longctx": {longctx, []string{"x", "y"}},
	"lora":    {lora, []string{"x", "y"}},
	"gnn":     {gnn, []string{"x", "src", "dst", "weight", "y"}},
	"decode":  {decode, []string{"tokens", "positions"}},
}

// Names returns the names of the workloads.
func Names() []string { return slices.Sorted(maps.Keys(models)) }

// New reads the workload that has one of the [Names], from the folder of its weights and its batch.
func New(name, dir string) (workload.Workload, error) {
	m := models[name]
	w := workload.Workload{Model: m.declare, Checkpoint: filepath.Join(dir, name+".safetensors")}
	batch, err := readArrays(filepath.Join(dir, name+".batch.safetensors"), m.inputs)
	if err != nil {
		return w, fmt.Errorf("%w; bench/setup.sh writes the workloads' files", err)
	}
	if name == "decode" {
		takeTurns(&w, ir.Elems[int64](batch[0]), ir.Elems[int64](batch[1]))
		return w, nil
	}
	var args []any
	for _, a := range batch {
		args = append(args, arrays.Tensor(a))
	}
	w.Batch = args
	return w, nil
}

// takeTurns has each step read the next of the positions, and starts again after the last.
// A step's score is the cross-entropy of the token that follows.
func takeTurns(w *workload.Workload, tokens, positions []int64) {
	for i, position := range positions {
		w.Turns = append(w.Turns, []any{tokens[i], position})
	}
	w.Score = func(turn int, logits []float32) float64 {
		sum := 0.0
		for _, v := range logits {
			sum += math.Exp(float64(v))
		}
		return math.Log(sum) - float64(logits[tokens[turn+1]])
	}
}

// readArrays reads the named tensors of a safetensors file.
func readArrays(path string, names []string) ([]*ir.Array, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, err := safetensors.NewReader(file)
	if err != nil {
		return nil, err
	}
	var list []*ir.Array
	var requests []safetensors.Request
	for _, name := range names {
		i := slices.IndexFunc(r.Entries, func(e *safetensors.Entry) bool { return e.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("%s has no tensor %q", path, name)
		}
		t, _ := dtype.Parse(strings.ToLower(r.Entries[i].Type))
		a := ir.NewArray(ir.Type{DType: t, Shape: r.Entries[i].Shape})
		list = append(list, a)
		requests = append(requests, safetensors.Request{Entry: r.Entries[i], DType: t, Accept: func(offset int, block []byte) error {
			copy(a.Data[offset:], block)
			return nil
		}})
	}
	return list, r.Read(requests)
}
