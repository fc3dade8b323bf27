// Maml learns weights from which two steps of gradient descent suffice to tell new
// shapes apart, given one picture of each. This is model-agnostic meta-learning: the
// gradient of the outer loss passes through the inner steps, and so is of second order.
//
//	go run ./examples/maml
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/train"
)

var (
	steps = flag.Int("steps", 300, "of the outer loop")
	seed  = flag.Int64("seed", 1, "of the weights and the tasks")
)

const testTasks = 200

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *steps < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if _, _, err := run(os.Stdout); err != nil {
		log.Fatal("maml: ", err)
	}
}

// run returns the accuracy on new tasks, before and after meta-training.
func run(out io.Writer) (before, after float32, err error) {
	prog, err := gradc.Compile(Model, gradc.Seed(*seed))
	if err != nil {
		return 0, 0, err
	}
	rng := rand.New(rand.NewPCG(uint64(*seed), 0))
	support, query := drawTasks(rng, testTasks)
	if err := prog.Func("Evaluate").Call(support, query, &before); err != nil {
		return 0, 0, err
	}
	err = train.Run(prog.Module, "maml.safetensors", func(ctx context.Context) error { return fit(ctx, out, prog, rng) })
	if err != nil {
		return 0, 0, err
	}
	if err := prog.Func("Evaluate").Call(support, query, &after); err != nil {
		return 0, 0, err
	}
	fmt.Fprintf(out, "%d-way one-shot accuracy: %.1f%% from random weights, %.1f%% from learned ones\n", ways, 100*before, 100*after)
	return before, after, nil
}

func fit(ctx context.Context, out io.Writer, prog *gradc.Program, rng *rand.Rand) error {
	progress := train.NewProgress(out, "MAML", *steps)
	defer progress.Done()
	for range *steps {
		support, query := drawTasks(rng, tasks)
		var loss float32
		if err := prog.Func("Step").CallContext(ctx, support, query, &loss); err != nil {
			return err
		}
		progress.Step(float64(loss))
	}
	return nil
}

// drawTasks returns two noisy pictures of each class of each task. A class is a shape of three random strokes.
func drawTasks(rng *rand.Rand, n int) (support, query []float32) {
	const strokes, length, noise = 3, 4, 0.25
	for range n * ways {
		var shape [side][side]float32
		for range strokes {
			line, start, upright := rng.IntN(side), rng.IntN(side-length+1), rng.IntN(2) == 0
			for i := start; i < start+length; i++ {
				if upright {
					shape[i][line] = 1
				} else {
					shape[line][i] = 1
				}
			}
		}
		for _, row := range shape {
			for _, ink := range row {
				support = append(support, ink+noise*float32(rng.NormFloat64()))
				query = append(query, ink+noise*float32(rng.NormFloat64()))
			}
		}
	}
	return support, query
}
