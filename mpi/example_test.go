package mpi_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/mpi"
	"github.com/gradc/gradc/optim"
)

// This fits a slope to four points, on however many ranks a launcher has started.
func Example() {
	job, err := mpi.Init()
	if err != nil {
		log.Fatal(err)
	}
	defer job.Close()
	prog, err := gradc.Compile(func(g *builder.Graph) {
		slope := g.Param("slope", builder.Fill(0))
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.05))
		g.TrainFunc("Step", func(f *builder.Func) {
			x, y := f.Input("x", ir.F32, 4).Vary(0, "batch"), f.Input("y", ir.F32, 4).Vary(0, "batch")
			opt.Step(loss.MSE(x.Mul(slope), y).Backward().MeanOverRanks(g.Params(), x.Dim(0)))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := job.Join(prog.Module); err != nil {
		log.Fatal(err)
	}

	xs, ys := []float32{1, 2, 3, 4}, []float32{3, 6, 9, 12}
	lo, hi := job.Shard(len(xs))
	for range 20 {
		if err := prog.Func("Step").Call(xs[lo:hi], ys[lo:hi]); err != nil {
			log.Fatal(err)
		}
	}
	if job.Rank() == 0 {
		var slope float32
		err := prog.Get("slope", &slope)
		fmt.Printf("%.2f %v\n", slope, err)
	}
	// Output: 3.00 <nil>
}
