// A user's first program, for .ci/newmodule. It fails unless the loss falls.
package main

import (
	"fmt"
	"log"
	"math"

	"example.com/user/fit"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

//go:generate go tool gradc gen -o fit

const points = 64

func Model(g *builder.Graph) {
	fc1 := nn.NewLinear(g.Scope("fc1"), 1, 16)
	fc2 := nn.NewLinear(g.Scope("fc2"), 16, 1)
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.02))
	g.TrainFunc("Step", func(f *builder.Func) {
		x, y := f.Input("x", ir.F32, points, 1), f.Input("y", ir.F32, points, 1)
		l := loss.MSE(fc2.Apply(fc1.Apply(x).Tanh()), y)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

func main() {
	var x, y []float32
	for i := range points {
		at := 6*float64(i)/points - 3
		x, y = append(x, float32(at)), append(y, float32(math.Sin(at)))
	}
	m := fit.New()
	var losses []float32
	for step := range 301 {
		l, err := m.Step(x, y)
		if err != nil {
			log.Fatal(err)
		}
		if step%100 == 0 {
			losses = append(losses, l)
		}
	}
	fmt.Println(m.Backend(), "loss:", losses)
	if !(losses[3] < losses[0]/20) {
		log.Fatal("the loss did not fall")
	}
}
