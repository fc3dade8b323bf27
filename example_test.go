package gradc_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// This fits a line to four points.
func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		line := nn.NewLinear(g.Scope("line"), 1, 1)
		opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
		g.TrainFunc("Step", func(f *builder.Func) {
			x, y := f.Input("x", ir.F32, 4, 1), f.Input("y", ir.F32, 4, 1)
			opt.Step(loss.MSE(line.Apply(x), y).Backward())
		})
		g.Func("Predict", func(f *builder.Func) {
			f.Output("y", line.Apply(f.Input("x", ir.F32, 1, 1).Vary(0, "batch")))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 200 {
		if err := prog.Func("Step").Call([]float32{0, 1, 2, 3}, []float32{1, 3, 5, 7}); err != nil {
			log.Fatal(err)
		}
	}
	var y []float32
	if err := prog.Func("Predict").Call([]float32{10, 20}, &y); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.1f\n", y)
	// Output: [21.0 41.0]
}

// A fork has its own copy of some variables, such as the state of one request.
func ExampleModule_fork() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		total := g.Scope("session").State("total", builder.Fill(0))
		g.Func("Add", func(f *builder.Func) {
			total.Assign(total.Add(f.Input("x", ir.F32)))
			total.Print("total")
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	session, err := prog.Fork("session")
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range []*gradc.Module{session, session, prog.Module} {
		if err := m.Func("Add").Call(2); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// total: f32[] 2
	// total: f32[] 4
	// total: f32[] 2
}
