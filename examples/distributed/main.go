// Distributed trains a network on MNIST with each batch divided among the ranks of an MPI job.
//
//	go build ./examples/distributed
//	mpirun --bind-to none -n 2 ./distributed -checkpoint digits.safetensors
//
// Without mpirun it is one rank. With -checkpoint it saves after each epoch, and a
// job of any size goes on from there.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/mpi"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	batch = 128 // of all ranks together
	rate  = 3e-3
	seed  = 1
)

// Model differs from that of examples/mnist in MeanOverRanks, and in
// keeping its count of epochs where a checkpoint covers it.
func Model(g *builder.Graph) {
	g.WithType(ir.I64).State("epochs", builder.Fill(0))
	fc1 := nn.NewLinear(g.Scope("fc1"), digits.Pixels, 256)
	fc2 := nn.NewLinear(g.Scope("fc2"), 256, digits.Classes)
	logits := func(images builder.Tensor) builder.Tensor {
		return fc2.Apply(fc1.Apply(images.To(ir.F32).Div(255)).ReLU())
	}
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(rate))

	g.TrainFunc("Step", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "shard")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "shard")
		l := loss.CrossEntropy(logits(images), labels)
		opt.Step(l.Backward().MeanOverRanks(g.Params(), labels.Dim(0)))
		f.Output("loss", l.MeanOverRanks(labels.Dim(0)))
	})
	g.Func("Score", func(f *builder.Func) {
		images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "batch")
		labels := f.Input("labels", ir.I64, batch).Vary(0, "batch")
		f.Output("right", logits(images).ArgMax(-1).Eq(labels).To(ir.I64).Sum())
	})
}

var (
	data       = flag.String("data", "", "a `folder` of the four IDX files, gzipped or not (default MNIST)")
	epochs     = flag.Int("epochs", 8, "passes over the training set, those in the checkpoint included")
	threads    = flag.Int("threads", 1, "for each rank")
	checkpoint = flag.String("checkpoint", "", "resume from this `file` if it exists, and write it after each epoch")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *epochs < 0 {
		flag.Usage()
		os.Exit(2)
	}
	job, err := mpi.Init()
	if err != nil {
		log.Fatal("distributed: ", err)
	}
	out := io.Discard
	if job.Rank() == 0 {
		out = os.Stdout
	}
	if err = run(out, job); err != nil {
		log.Print("distributed: ", err)
	}
	if job.Close(); err != nil {
		os.Exit(1)
	}
}

func run(out io.Writer, job *mpi.Job) error {
	training, test, err := digits.Load(*data, batch)
	if err != nil {
		return err
	}
	prog, err := gradc.Compile(Model, gradc.Seed(seed), gradc.Threads(*threads))
	if err != nil {
		return err
	}
	if err := job.Join(prog.Module); err != nil {
		return err
	}
	if *checkpoint != "" {
		if err = job.Load(prog.Module, *checkpoint); errors.Is(err, fs.ErrNotExist) {
			err = job.Save(prog.Module, *checkpoint) // a bad path is better known before training
		}
	}
	var done int64
	if err := errors.Join(err, prog.Get("epochs", &done)); err != nil {
		return err
	}
	fmt.Fprintf(out, "ranks: %d, back end: %s\n", job.Size(), prog.Backend())
	for epoch := int(done); epoch < *epochs; epoch++ {
		mean, err := fit(job, prog, training, epoch)
		if err == nil && *checkpoint != "" {
			err = job.Save(prog.Module, *checkpoint)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "epoch %d/%d: loss %.4f\n", epoch+1, *epochs, mean)
	}
	if job.Rank() != 0 {
		return nil
	}
	return evaluate(out, prog, test)
}

// fit trains for one epoch, and returns its mean loss.
func fit(job *mpi.Job, prog *gradc.Program, set *digits.Set, epoch int) (mean float32, err error) {
	if err := prog.Set(map[string]any{"adam.lr": rate * (1 - float64(epoch)/float64(*epochs))}); err != nil {
		return 0, err
	}
	for images, labels := range set.Shuffled(seed, epoch) { // in the same order on all ranks
		var l float32
		lo, hi := job.Shard(len(labels))
		if err := prog.Func("Step").Call(images[lo*digits.Pixels:hi*digits.Pixels], labels[lo:hi], &l); err != nil {
			return 0, err
		}
		mean += l / float32(set.Len())
	}
	return mean, prog.Set(map[string]any{"epochs": epoch + 1})
}

func evaluate(out io.Writer, prog *gradc.Program, set *digits.Set) error {
	var right, total int64
	for images, labels := range set.InOrder() {
		var n int64
		if err := prog.Func("Score").Call(images, labels, &n); err != nil {
			return err
		}
		right, total = right+n, total+int64(len(labels))
	}
	fmt.Fprintf(out, "test accuracy: %.2f%%\n", 100*float64(right)/float64(total))
	return nil
}
