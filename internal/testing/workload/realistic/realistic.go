// Package realistic holds the seven benchmark workloads of bench/real, which are models at the
// sizes that people run on a CPU. bench/real/torch_models.py declares the same models, with the
// same names for their weights, and makes the files of weights and batches.
package realistic

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/workload"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/train/tensorfile"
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
	batch, err := tensorfile.Read(filepath.Join(dir, name+".batch.safetensors"), m.inputs...)
	if err != nil {
		return w, fmt.Errorf("%w; bench/setup.sh writes the workloads' files", err)
	}
	if name == "decode" {
		takeTurns(&w, runtime.Values[int64](batch["tokens"]), runtime.Values[int64](batch["positions"]))
		return w, nil
	}
	var args []any
	for _, input := range m.inputs {
		args = append(args, batch[input])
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
