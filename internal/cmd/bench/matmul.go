package main

import (
	"fmt"
	"math"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
)

// timeMatmul prints the best rate of a matmul's own kernels. Its operands are variables and its
// result is dropped, so nothing is copied to a GPU or from it.
func timeMatmul(side int, opts ...gradc.Option) error {
	profile := new(gradc.Profile)
	prog, err := gradc.Compile(func(g *builder.Graph) {
		a, b := g.State("a", builder.Normal(1), side, side), g.State("b", builder.Normal(1), side, side)
		g.Func("Multiply", func(f *builder.Func) {
			f.Output("c", a.MatMul(b))
			a.Assign(b) // or the result would be cached
			b.Assign(b.Neg())
		})
	}, append(opts, gradc.Profiling(profile))...)
	if err != nil {
		return err
	}
	best := time.Duration(math.MaxInt64)
	for start, runs := time.Now(), 0; runs < 3 || time.Since(start).Seconds() < *seconds; runs++ {
		profile.Reset()
		if err := prog.Func("Multiply").Call(nil); err != nil {
			return err
		}
		best = min(best, profile.Kernels()[0].Time)
	}
	_, err = fmt.Println(2 * math.Pow(float64(side), 3) / float64(best))
	return err
}
