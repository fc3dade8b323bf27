// Gpt trains a small transformer to predict the next byte of a text, and then
// samples from it with a key-value cache.
//
//	go run ./examples/gpt
//	go run ./examples/gpt -text book.txt -prompt 'Chapter 1'
//
// The default text is Go's own net/http: its files but the tests, joined in the
// order of their names. The last tenth of the text is held out, and scored.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/examples/internal/autocast"
	"github.com/gradc/gradc/examples/internal/gosource"
	"github.com/gradc/gradc/train"
)

var (
	file        = flag.String("text", "", "train on this `file` (default the source of net/http)")
	steps       = flag.Int("steps", standard.Steps, "of training")
	seed        = flag.Int64("seed", 1, "of the first weights, of the batches and of the sample")
	prompt      = flag.String("prompt", "func ", "the `text` that the sample continues")
	length      = flag.Int("sample", 400, "`bytes` to sample")
	temperature = flag.Float64("temperature", 0.7, "of the sample; 0 always takes the likeliest byte")
	precision   = autocast.Flag()
	load        = flag.String("load", "", "start from the weights in this checkpoint `file`")
	save        = flag.String("save", "", "write a checkpoint to this `file` at the end, or on Ctrl-C (default gpt.safetensors, on Ctrl-C only)")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *steps < 0 || *length < 0 || !(*temperature >= 0) {
		flag.Usage()
		os.Exit(2)
	}
	c := standard
	c.Steps = *steps
	c.Precision = *precision
	text, err := readText(*file)
	if err == nil {
		err = run(os.Stdout, c, text)
	}
	if err != nil {
		log.Fatal("gpt: ", err)
	}
}

func run(out io.Writer, c Config, text []byte) error {
	cut := len(text) * 9 / 10
	if cut <= c.Window {
		return fmt.Errorf("the text has %d bytes, but training needs at least %d", len(text), (10*(c.Window+1)+8)/9)
	}
	prog, err := gradc.Compile(c.Model, gradc.Seed(*seed))
	if err == nil && *load != "" {
		err = prog.Load(*load, gradc.WeightsOnly()) // the schedule starts afresh
	}
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "back end:", prog.Backend())
	start := time.Now()
	random := rand.New(rand.NewPCG(uint64(*seed), 0))
	err = train.Run(prog.Module, cmp.Or(*save, "gpt.safetensors"), func(ctx context.Context) error {
		return c.fit(ctx, out, prog.Func("Step"), text[:cut], random)
	})
	if err == nil && *save != "" {
		err = prog.Save(*save)
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "trained in %.1f s\n", time.Since(start).Seconds())

	bits, err := c.score(prog.Func("Score"), text[cut-1:])
	if err != nil {
		return err
	}
	written, err := sample(prog, cmp.Or(*prompt, "\n"), *length, random)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s\n\nheld-out loss: %.3f bits a byte\n", strings.ToValidUTF8(written, "\uFFFD"), bits)
	return nil
}

// fit trains on windows from random places in text.
func (c Config) fit(ctx context.Context, out io.Writer, step *gradc.Func, text []byte, random *rand.Rand) error {
	if c.Steps == 0 {
		return nil
	}
	progress := train.NewProgress(out, "training", c.Steps)
	defer progress.Done()
	batch := make([]byte, c.Batch*(c.Window+1))
	for range c.Steps {
		for row := range slices.Chunk(batch, c.Window+1) {
			copy(row, text[random.IntN(len(text)-c.Window):])
		}
		var nats float32
		if err := step.CallContext(ctx, batch, &nats); err != nil {
			return err
		}
		progress.Step(float64(nats) / math.Ln2)
	}
	return nil
}

// score returns the mean loss, in bits, of every byte of text but the first.
func (c Config) score(score *gradc.Func, text []byte) (float64, error) {
	total := 0.0
	for at := 0; at < len(text)-1; at += c.Window {
		window := text[at:min(at+c.Window+1, len(text))]
		var nats float32
		if err := score.Call(window, &nats); err != nil {
			return 0, err
		}
		total += float64(nats) * float64(len(window)-1)
	}
	return total / float64(len(text)-1) / math.Ln2, nil
}

// sample returns the prompt and n more bytes, at the cost of one position each.
func sample(prog *gradc.Program, prompt string, n int, random *rand.Rand) (string, error) {
	// A fork shares the weights and has its own cache, so samples can run side by side.
	session, err := prog.Fork("cache")
	if err != nil {
		return "", err
	}
	text, logits := []byte(prompt), make([]float32, vocabulary)
	for i := 0; len(text) < len(prompt)+n; i++ {
		if err := session.Func("Next").Call(text[i:i+1], logits); err != nil {
			return "", err
		}
		if i == len(text)-1 {
			text = append(text, draw(logits, random))
		}
	}
	return string(text), nil
}

// draw samples from softmax(logits / temperature), by adding Gumbel noise. It changes logits.
func draw(logits []float32, random *rand.Rand) byte {
	for i := range logits {
		logits[i] -= float32(*temperature * math.Log(random.ExpFloat64()))
	}
	return byte(max(slices.Index(logits, slices.Max(logits)), 0))
}

// readText reads the file at path, or the source of net/http if path is "".
func readText(path string) ([]byte, error) {
	if path != "" {
		return os.ReadFile(path)
	}
	text, err := gosource.Read()
	if err != nil {
		return nil, fmt.Errorf("%w; give a file with -text", err)
	}
	return text, nil
}
