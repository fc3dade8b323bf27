package linalg_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
)

func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Solve", func(f *builder.Func) {
			a, b := f.Input("a", ir.F64, 2, 2), f.Input("b", ir.F64, 2)
			f.Output("x", linalg.Solve(a, b))
			f.Output("cofactors", builder.Grad(linalg.Det(a), a)[0])
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var x, cofactors []float64
	if err := prog.Func("Solve").Call([]float64{2, 1, 1, 3}, []float64{4, 7}, &x, &cofactors); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3g %.3g\n", x, cofactors)
	// Output: [1 2] [3 -1 -1 2]
}
