package builder_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

func ExampleTensor_Select() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Roots", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 4)
			roots := x.Select(x.Gt(0)).Sqrt()
			f.Output("roots", roots)
			f.Output("dx", roots.Mean().Backward().Of(x))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var roots, dx []float32
	if err := prog.Func("Roots").Call([]float32{4, -1, 0, 16}, &roots, &dx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(roots, dx)
	// Output: [2 4] [0.125 0 0 0.0625]
}
