// Cnn trains a convolutional network, with batch norm and dropout, to classify images.
//
//	go run ./examples/cnn
//	go run ./examples/cnn -precision bf16
//	go run ./examples/cnn -data /usr/share/datasets/fashion-mnist -curve loss.png
//
// It reads MNIST unless -data names another folder of the four IDX files. The one
// above is from Debian's package dataset-fashion-mnist.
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
	"github.com/gradc/gradc/examples/internal/autocast"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/train"
	"github.com/gradc/gradc/train/curve"
)

var (
	data      = flag.String("data", "", "a `folder` of the four IDX files, gzipped or not (default MNIST)")
	epochs    = flag.Int("epochs", defaultEpochs, "passes over the training set")
	seed      = flag.Int64("seed", 1, "of the first weights, of dropout and of the order of examples")
	load      = flag.String("load", "", "start from the weights in this checkpoint `file`")
	save      = flag.String("save", "", "write a checkpoint to this `file` at the end, or on Ctrl-C (default cnn.safetensors, on Ctrl-C only)")
	precision = autocast.Flag()
	chart     = flag.String("curve", "", "draw the loss in this .png or .svg `file`")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *epochs < 0 {
		flag.Usage()
		os.Exit(2)
	}
	training, test, err := digits.Load(*data, batch)
	if err == nil {
		err = run(os.Stdout, training, test)
	}
	if err != nil {
		log.Fatal("cnn: ", err)
	}
}

func run(out io.Writer, training, test *digits.Set) error {
	prog, err := gradc.Compile(Config{Steps: *epochs * training.Len(), Precision: *precision}.Model, gradc.Seed(*seed))
	if err == nil && *load != "" {
		err = prog.Load(*load, gradc.WeightsOnly()) // the schedule starts afresh
	}
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "back end:", prog.Backend())
	start := time.Now()
	losses := curve.Chart{Title: "cnn"}
	err = train.Run(prog.Module, cmp.Or(*save, "cnn.safetensors"), func(ctx context.Context) error {
		return fit(ctx, out, prog.Func("Step"), training, &losses)
	})
	if err == nil && *save != "" {
		err = prog.Save(*save)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "trained in %.1f s\n", time.Since(start).Seconds())
	if err := digits.Evaluate(out, prog.Func("Predict"), test); err != nil || *chart == "" {
		return err
	}
	return losses.Save(*chart)
}

func fit(ctx context.Context, out io.Writer, step *gradc.Func, set *digits.Set, losses *curve.Chart) error {
	steps := 0
	for epoch := range *epochs {
		progress := train.NewProgress(out, fmt.Sprintf("epoch %d/%d", epoch+1, *epochs), set.Len())
		for images, labels := range set.Shuffled(*seed, epoch) {
			var l float32
			if err := step.CallContext(ctx, images, labels, &l); err != nil {
				progress.Done()
				return err
			}
			steps++
			progress.Step(float64(l))
			losses.Add("training", steps, float64(l))
		}
		progress.Done()
	}
	return nil
}
