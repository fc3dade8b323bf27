// Mnist trains a small network to read handwritten digits.
//
//	go run ./examples/mnist
//
// It needs no set-up: MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges,
// comes with a Go module. -data takes any other folder of the four IDX files.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/train"
)

const (
	batch = 128
	rate  = 3e-3 // at first; it falls with each epoch
)

// Model declares the variables, and two functions that share them. It computes
// nothing: it builds the graph that gradc compiles.
func Model(g *builder.Graph) {
	fc1 := nn.NewLinear(g.Scope("fc1"), digits.Pixels, 256)
	fc2 := nn.NewLinear(g.Scope("fc2"), 256, digits.Classes)
	logits := func(images builder.Tensor) builder.Tensor {
		return fc2.Apply(fc1.Apply(images.To(ir.F32).Div(255)).ReLU())
	}
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(rate))

	g.TrainFunc("Step", func(f *builder.Func) {
		// Vary lets the last batch of an epoch be short.
		images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "batch")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "batch")
		l := loss.CrossEntropy(logits(images), labels)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Predict", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "batch")
		f.Output("classes", logits(images).ArgMax(-1))
	})
}

var (
	data   = flag.String("data", "", "a `folder` of the four IDX files, gzipped or not (default MNIST)")
	epochs = flag.Int("epochs", 8, "passes over the training set")
	seed   = flag.Int64("seed", 1, "of the first weights and of the order of examples")
	load   = flag.String("load", "", "start from this checkpoint `file`")
	save   = flag.String("save", "", "write a checkpoint to this `file` at the end, or on Ctrl-C (default mnist.safetensors, on Ctrl-C only)")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *epochs < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout); err != nil {
		log.Fatal("mnist: ", err)
	}
}

func run(out io.Writer) error {
	training, test, err := digits.Load(*data, batch)
	if err != nil {
		return err
	}
	prog, err := gradc.Compile(Model, gradc.Seed(*seed))
	if err == nil && *load != "" {
		err = prog.Load(*load)
	}
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "back end:", prog.Backend())
	start := time.Now()
	err = train.Run(prog.Module, cmp.Or(*save, "mnist.safetensors"), func(ctx context.Context) error {
		return fit(ctx, out, prog, training)
	})
	if err == nil && *save != "" {
		err = prog.Save(*save)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "trained in %.1f s\n", time.Since(start).Seconds())
	return digits.Evaluate(out, prog.Func("Predict"), test)
}

func fit(ctx context.Context, out io.Writer, prog *gradc.Program, set *digits.Set) error {
	step := prog.Func("Step")
	for epoch := range *epochs {
		// The optimizer's rate is a variable like any other.
		if err := prog.Set(map[string]any{"adam.lr": rate * (1 - float64(epoch)/float64(*epochs))}); err != nil {
			return err
		}
		progress := train.NewProgress(out, fmt.Sprintf("epoch %d/%d", epoch+1, *epochs), set.Len())
		for images, labels := range set.Shuffled(*seed, epoch) {
			var l float32 // a call takes the inputs, and then a destination for each output
			if err := step.CallContext(ctx, images, labels, &l); err != nil {
				progress.Done()
				return err
			}
			progress.Step(float64(l))
		}
		progress.Done()
	}
	return nil
}
