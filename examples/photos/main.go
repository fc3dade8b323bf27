// Photos trains a small network on a folder of pictures, which has a folder for each class.
//
//	go run ./examples/photos -data flowers -o run
//	tensorboard --logdir run
//
// A fifth of the pictures are held out, and training stops when their loss no longer falls. The
// folder run then has the best epoch's checkpoint, and the metrics as CSV and for TensorBoard.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/train"
	"github.com/gradc/gradc/train/imagefolder"
)

type options struct {
	data, output     string
	epochs, patience int
	seed             int64
}

func main() {
	var o options
	flag.StringVar(&o.data, "data", "", "the `folder` of pictures")
	flag.StringVar(&o.output, "o", "run", "the `folder` for the checkpoint and the metrics")
	flag.IntVar(&o.epochs, "epochs", 50, "the most passes over the pictures")
	flag.IntVar(&o.patience, "patience", 3, "how many `epochs` after the best one to stop")
	flag.Int64Var(&o.seed, "seed", 1, "of the first weights, and of the choice and the order of the pictures")
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || o.data == "" || min(o.epochs, o.patience) < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(o, os.Stdout); err != nil {
		log.Fatal("photos: ", err)
	}
}

type trainer struct {
	options
	prog              *gradc.Program
	training, heldOut *train.Loader
	metrics           *train.Metrics
	steps             int
}

func run(o options, out io.Writer) error {
	folder, err := imagefolder.Open(o.data)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d pictures of %q; other files: %d\n", len(folder.Paths), folder.Classes, len(folder.Skipped))
	t := trainer{options: o}
	t.training, t.heldOut, err = load(folder, o.seed)
	if err != nil {
		return err
	}
	t.prog, err = gradc.Compile(Config{Classes: len(folder.Classes)}.Model, gradc.Seed(o.seed))
	if err != nil {
		return err
	}
	t.metrics, err = train.OpenMetrics(o.output)
	if err != nil {
		return err
	}
	return errors.Join(t.fit(out), t.metrics.Close())
}

// load reads the pictures once, since they are small. imagefolder.Lazy would read them in each epoch.
func load(folder *imagefolder.Folder, seed int64) (training, heldOut *train.Loader, err error) {
	pictures, err := imagefolder.Read(folder.Paths, side, side)
	if err != nil {
		return nil, nil, err
	}
	labels := gradc.NewTensor(folder.Labels, len(folder.Labels))
	all, err := train.NewLoader(batch, train.Rows(pictures), train.Rows(labels))
	if err != nil {
		return nil, nil, err
	}
	return all.Split(0.2, seed)
}

func (t *trainer) fit(out io.Writer) error {
	stopping, err := train.NewEarlyStopping(t.prog.Module, filepath.Join(t.output, "best.safetensors"), train.StopRule{Patience: t.patience})
	if err != nil {
		return err
	}
	for epoch, stop := 1, false; epoch <= t.epochs && !stop; epoch++ {
		if err := t.epoch(out, epoch); err != nil {
			return err
		}
		l, err := t.score()
		if err != nil {
			return err
		}
		stop, err = stopping.Observe(epoch, l)
		if err != nil {
			return err
		}
	}
	epoch, l, err := stopping.Restore()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "the best held-out loss was %.4f, in epoch %d\n", l, epoch)
	return nil
}

func (t *trainer) epoch(out io.Writer, epoch int) error {
	progress := train.NewProgress(out, fmt.Sprint("epoch ", epoch), t.training.Len())
	defer progress.Done()
	for b, err := range t.training.Shuffled(t.seed, epoch) {
		if err != nil {
			return err
		}
		var l float32
		if err := t.prog.Func("Step").Call(b[0], b[1], &l); err != nil {
			return err
		}
		t.steps++
		progress.Step(float64(l))
		if err := t.metrics.Add(t.steps, "loss/training", float64(l)); err != nil {
			return err
		}
	}
	return t.metrics.AddLayers(t.steps, t.prog.Module)
}

// score returns the mean loss of the held-out pictures, and records it.
func (t *trainer) score() (float64, error) {
	var sum, count float64
	for b, err := range t.heldOut.InOrder() {
		if err != nil {
			return 0, err
		}
		var l float32
		if err := t.prog.Func("Score").Call(b[0], b[1], &l); err != nil {
			return 0, err
		}
		sum += float64(l) * float64(b[1].Len())
		count += float64(b[1].Len())
	}
	return sum / count, t.metrics.Add(t.steps, "loss/held out", sum/count)
}
