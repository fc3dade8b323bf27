package dist_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/dist"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/optim"
)

// This fits a gamma distribution to the posterior of a rate, by variational inference.
// The true posterior, for these counts and this prior, has the mean 26/5.2 = 5.
func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		logShape, logMean := g.Param("log_shape", builder.Fill(0)), g.Param("log_mean", builder.Fill(0))
		opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.02))
		prior := dist.NewGamma(g.Const(1.0), 0.2)
		g.TrainFunc("Step", func(f *builder.Func) {
			counts := f.Input("counts", ir.I64, 5)
			q := dist.NewGamma(logShape.Exp(), logShape.Sub(logMean).Exp())
			fit := dist.NewPoisson(q.RSample(64, 1)).LogProb(counts).Sum(1).Mean()
			opt.Step(q.KL(prior).Sub(fit).Backward())
			f.Output("mean", q.Mean())
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var mean float32
	for range 500 {
		if err := prog.Func("Step").Call([]int64{4, 7, 5, 3, 6}, &mean); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%.0f\n", mean)
	fmt.Println(len(prog.Warnings()), "warnings")
	// Output:
	// 5
	// 0 warnings
}
