package gonum_test

import (
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gonum"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
)

func rosenbrock(x builder.Tensor) builder.Tensor {
	head, tail := x.Slice(0, 0, -1), x.Slice(0, 1, builder.End)
	return tail.Sub(head.Square()).Square().Mul(100).Add(head.Sub(1).Square()).Sum()
}

func ExampleProblem() {
	problem, err := gonum.Problem(3, rosenbrock)
	if err != nil {
		log.Fatal(err)
	}
	result, err := optimize.Minimize(problem, []float64{-1, 2, 0}, nil, &optimize.LBFGS{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f\n", result.X)
	// Output: [1.0000 1.0000 1.0000]
}

// L-BFGS fits a model's parameters to the data in a matrix.
func ExampleObjective() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		w := g.WithType(ir.F64).Param("w", builder.Fill(0), 2)
		g.Func("Loss", func(f *builder.Func) {
			x, y := f.Input("x", ir.F64, 3, 2), f.Input("y", ir.F64, 3)
			gonum.Output(f, loss.MSE(x.MatMul(w), y), g.Params()...)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	x := mat.NewDense(3, 2, []float64{1, 0, 1, 1, 1, 2})
	objective, err := gonum.NewObjective(prog.Module, "Loss", gonum.Tensor[float64](x), []float64{3, 5, 7})
	if err != nil {
		log.Fatal(err)
	}
	start, _ := objective.Get()
	result, err := optimize.Minimize(objective.Problem(), start, nil, &optimize.LBFGS{})
	if err == nil {
		err = objective.Set(result.X)
	}
	if err != nil {
		log.Fatal(err)
	}

	var w gradc.Tensor
	prog.Get("w", &w)
	column, _ := gonum.Dense(&w)
	fmt.Printf("%.3f\n", mat.Formatted(column.T()))
	// Output: [3.000  2.000]
}
