// Gpu trains a convolutional network on MNIST, and then a GPT on Go's source, on a GPU.
//
//	go run ./examples/gpu -list
//	go run ./examples/gpu
//	go run ./examples/gpu -backend vulkan:1 -profile
//
// Nothing in the models or the loops knows of the GPU: the import and one option do it all.
// The GPT's weights then move to the CPU, which writes a sample.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/examples/internal/gosource"
	"github.com/gradc/gradc/gpu"
	"github.com/gradc/gradc/train"
)

var (
	list    = flag.Bool("list", false, "list the devices, and train nothing")
	backend = flag.String("backend", "vulkan", "the `name` of a device, as -list shows it")
	steps   = flag.Int("steps", defaultSteps, "of training, for each model")
	profile = flag.Bool("profile", false, "print the time that the device spends in each kernel")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *steps < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout); err != nil {
		log.Fatal("gpu: ", err)
	}
}

func run(out io.Writer) error {
	devices, err := gpu.Devices()
	for _, d := range devices {
		fmt.Fprintln(out, d)
	}
	if err != nil || *list {
		return err
	}
	training, test, err := digits.Load("", images)
	if err != nil {
		return err
	}
	if err := classify(out, training, test); err != nil {
		return err
	}
	text, err := gosource.Read()
	if err != nil {
		return err
	}
	return write(out, text)
}

func classify(out io.Writer, training, test *digits.Set) error {
	prog, err := fit(out, "cnn", cnn(*steps), func(yield func([]any) bool) {
		for epoch := 0; ; epoch++ {
			for images, labels := range training.Shuffled(1, epoch) {
				if !yield([]any{images, labels}) {
					return
				}
			}
		}
	})
	if err != nil {
		return err
	}
	return digits.Evaluate(out, prog.Func("Predict"), test)
}

func write(out io.Writer, text []byte) error {
	trained, err := fit(out, "gpt", gpt(*steps), windowsOf(text))
	if err != nil {
		return err
	}
	var checkpoint bytes.Buffer
	if err := trained.SaveTo(&checkpoint); err != nil {
		return err
	}
	onCPU, err := gradc.Compile(gpt(*steps), gradc.Backend(""))
	if err != nil {
		return err
	}
	if err := onCPU.LoadFrom(&checkpoint); err != nil {
		return err
	}
	sample, err := continueText(onCPU, text[len(text)-window:], 200)
	fmt.Fprintf(out, "sampled on %s: %q\n", onCPU.Backend(), sample)
	return err
}

// fit compiles a model for the GPU, and calls its Step with one batch after another.
func fit(out io.Writer, name string, model func(*builder.Graph), batches iter.Seq[[]any]) (*gradc.Program, error) {
	opts := []gradc.Option{gradc.Backend(*backend), gradc.Seed(1)}
	if *profile {
		times := new(gradc.Profile)
		opts = append(opts, gradc.Profiling(times))
		defer fmt.Fprint(out, times)
	}
	prog, err := gradc.Compile(model, opts...)
	if err != nil {
		return nil, err
	}

	start, done := time.Now(), 0
	progress := train.NewProgress(out, name, *steps)
	for batch := range batches {
		var l float32
		if err := prog.Func("Step").Call(append(batch, &l)...); err != nil {
			progress.Done()
			return nil, err
		}
		progress.Step(float64(l))
		done++
		if done == *steps {
			break
		}
	}
	progress.Done()
	fmt.Fprintf(out, "trained in %.1f s on %s\n", time.Since(start).Seconds(), prog.Backend())
	return prog, nil
}
