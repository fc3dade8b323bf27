// Precision is gradc's side of compare.py, which runs it. It loads a model in one precision, and
// then takes a turn at a task for each line of its input. It answers each with a line of JSON.
//
//	go run ./bench/precision -task decode -precision int8 -profile <<< ""
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"slices"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/pretrained/hub"
)

var (
	task    = flag.String("task", "decode", "decode, size, read, perplexity or embed")
	name    = flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "the model's name or folder")
	input   = flag.String("input", "", "a text for perplexity, or a JSON batch of tokens for embed")
	size    = flag.Int("bytes", 1<<28, "how much to read")
	threads = flag.Int("threads", 1, "threads")
	steps   = flag.Int("steps", 32, "timed in each turn")
	prompt  = flag.Int("prompt", 16, "tokens before those that decode times")
	profile = flag.Bool("profile", false, "print each kernel's time")

	precision builder.Precision
	kernels   gradc.Profile
)

type figures struct {
	Seconds    float64   `json:"seconds,omitempty"` // of the median step
	Bytes      int       `json:"bytes,omitempty"`   // of the weights
	Perplexity float64   `json:"perplexity,omitempty"`
	Tokens     int       `json:"tokens,omitempty"`
	Embeddings []float32 `json:"embeddings,omitempty"`
}

// A turn does a task once.
type turn func() (figures, error)

func main() {
	flag.TextVar(&precision, "precision", builder.Float32, "of the weights")
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	take, err := prepare()
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		result, err := take()
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
			return err
		}
	}
	if *profile {
		fmt.Fprintln(os.Stderr, &kernels)
	}
	return nil
}

func prepare() (turn, error) {
	if *task == "read" {
		return reading(*size, *threads), nil
	}
	tasks := map[string]func(fs.FS, []gradc.Option) (turn, error){"decode": decoding, "size": weighing, "perplexity": scoring, "embed": embedding}
	if tasks[*task] == nil {
		return nil, fmt.Errorf("there is no task %q", *task)
	}
	files, err := hub.Open(context.Background(), *name)
	if err != nil {
		return nil, err
	}
	opts := []gradc.Option{gradc.Precision(precision), gradc.Threads(*threads)}
	if *profile {
		opts = append(opts, gradc.Profiling(&kernels))
	}
	return tasks[*task](files, opts)
}

// median times the steps of one turn.
func median(step func() error) (seconds float64, err error) {
	kernels.Reset()
	times := make([]float64, *steps)
	for i := range times {
		begin := time.Now()
		if err := step(); err != nil {
			return 0, err
		}
		times[i] = time.Since(begin).Seconds()
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
