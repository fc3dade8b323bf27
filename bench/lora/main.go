// Lora is gradc's side of compare.py, which runs it. It fine-tunes the adapter in a folder on
// that folder's batches, and prints its figures as JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/pretrained/hub"
	"github.com/gradc/gradc/pretrained/lm"
	"github.com/gradc/gradc/pretrained/peft"
)

var (
	name    = flag.String("model", "", "the model's name or folder")
	folder  = flag.String("folder", "", "has the first adapter and batches.json, and gets the trained adapter")
	profile = flag.Bool("profile", false, "print each kernel's time")
)

type figures struct {
	Losses  []float32 `json:"losses"`
	Seconds []float64 `json:"seconds"` // of each step
	Ready   float64   `json:"ready"`   // seconds before the first
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	begin := time.Now()
	data, err := os.ReadFile(filepath.Join(*folder, "batches.json"))
	if err != nil {
		return err
	}
	var batches [][][]int32
	if err := json.Unmarshal(data, &batches); err != nil {
		return err
	}
	adapter, err := peft.Load(os.DirFS(filepath.Join(*folder, "first")))
	if err != nil {
		return err
	}
	files, err := hub.Open(context.Background(), *name)
	if err != nil {
		return err
	}
	model, err := lm.Load(files)
	if err != nil {
		return err
	}
	weights, err := model.Weights()
	if err != nil {
		return err
	}
	opts := []gradc.Option{weights, adapter.Weights()}
	var kernels gradc.Profile
	if *profile {
		opts = append(opts, gradc.Profiling(&kernels))
		defer fmt.Fprintln(os.Stderr, &kernels)
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		var body lm.Decoder
		var head nn.Layer
		adapter.Attach(g, func(g *builder.Graph) { body, head = model.Declare(g) })
		opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(5e-4))
		g.TrainFunc("Step", func(f *builder.Func) {
			f.SetMode(builder.Eval) // the two sides could not draw the same dropout
			text := f.Input("text", ir.I32, len(batches[0]), len(batches[0][0]))
			logits := head.Apply(body.Apply(text.Slice(1, 0, -1)))
			l := loss.CrossEntropy(logits, text.Slice(1, 1, builder.End), loss.ClassAxis(-1))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}, opts...)
	if err != nil {
		return err
	}

	result := figures{Losses: make([]float32, len(batches)), Ready: time.Since(begin).Seconds()}
	for i, batch := range batches {
		begin = time.Now()
		if err := prog.Func("Step").Call(slices.Concat(batch...), &result.Losses[i]); err != nil {
			return err
		}
		result.Seconds = append(result.Seconds, time.Since(begin).Seconds())
		if i == 0 {
			kernels.Reset()
		}
	}
	if err := adapter.Save(prog.Module, filepath.Join(*folder, "gradc")); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
