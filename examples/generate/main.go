// Generate trains on MNIST with code that was compiled ahead of time.
//
//	go run ./examples/generate
//
// The package digits is written from model.go by go generate, and is committed.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/gradc/gradc/examples/generate/digits"
	mnist "github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/runtime"
)

func main() {
	epochs := flag.Int("epochs", 3, "passes over the training set")
	save := flag.String("save", "", "write a checkpoint to this `file` at the end")
	flag.Parse()
	log.SetFlags(0)

	m := digits.New(runtime.Seed(1))
	_, err := run(os.Stdout, m, *epochs)
	if err == nil && *save != "" {
		err = m.Save(*save)
	}
	if err != nil {
		log.Fatal("generate: ", err)
	}
}

// run trains m, and returns its accuracy on the test set.
func run(out io.Writer, m *digits.Model, epochs int) (accuracy float64, err error) {
	training, test, err := mnist.Load("", batch)
	if err != nil {
		return 0, err
	}
	fmt.Fprintln(out, "back end:", m.Backend())
	for epoch := range epochs {
		var sum float32
		for images, labels := range training.Shuffled(1, epoch) {
			l, err := m.Step(images, labels)
			if err != nil {
				return 0, err
			}
			sum += l
		}
		if accuracy, err = evaluate(m, test); err != nil {
			return 0, err
		}
		fmt.Fprintf(out, "epoch %d: loss %.4f, test accuracy %.2f%%\n", epoch+1, sum/float32(training.Len()), 100*accuracy)
	}
	return accuracy, nil
}

func evaluate(m *digits.Model, set *mnist.Set) (accuracy float64, err error) {
	var classes []int64 // each call reuses the last one's result
	right, total := 0, 0
	for images, labels := range set.InOrder() {
		if classes, err = m.Predict(images, classes); err != nil {
			return 0, err
		}
		for i, class := range classes {
			if total++; class == labels[i] {
				right++
			}
		}
	}
	return float64(right) / float64(total), nil
}
