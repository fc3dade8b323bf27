// Fit solves a differential equation with a physics-informed network: one whose
// loss is how far its own derivatives are from obeying the equation. It works in
// F64, and gonum's L-BFGS trains it on compiled gradients.
//
//	go run ./examples/fit
//
// The equation is that of a damped spring, u” + 2δu' + ω²u = 0, let go from u = 1.
// The network never sees the exact solution, which only scores it at the end.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gonum"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/train"
)

const (
	delta, omega = 1.0, 8.0
	points       = 48 // times from 0 to 1 at which the equation is to hold
	hidden       = 16
)

// Model declares the network, its loss with the gradients that L-BFGS needs, and its solution.
func Model(g *builder.Graph) {
	g = g.WithType(ir.F64)
	tanh := nn.Func(builder.Tensor.Tanh)
	net := nn.Sequential{
		nn.NewLinear(g.Scope("fc1"), 1, hidden, nn.WeightInit(builder.Uniform(-3, 3))), tanh,
		nn.NewLinear(g.Scope("fc2"), hidden, hidden), tanh,
		nn.NewLinear(g.Scope("fc3"), hidden, 1),
	}
	solution := func(t builder.Tensor) builder.Tensor { return net.Apply(t.Sub(0.5).Unsqueeze(1)).Squeeze(1) }

	g.Func("Loss", func(f *builder.Func) {
		t := f.Input("t", ir.F64, points)
		// Each u depends on its own t alone, so the gradient of their sum holds each one's
		// derivative. A gradient is a tensor like any other, and has a gradient in turn.
		u := solution(t)
		speed := builder.Grad(u.Sum(), t)[0]
		acceleration := builder.Grad(speed.Sum(), t)[0]

		residual := acceleration.Add(speed.Mul(2 * delta)).Div(omega * omega).Add(u)
		start := u.Index(0, 0).Sub(1).Square().Add(speed.Index(0, 0).Div(omega).Square())
		gonum.Output(f, residual.Square().Mean().Add(start.Mul(0.1)), g.Params()...)
	})
	g.Func("Solve", func(f *builder.Func) {
		f.Output("u", solution(f.Input("t", ir.F64, points).Vary(0, "times")))
	})
}

func exact(t float64) float64 {
	w := math.Sqrt(omega*omega - delta*delta)
	return math.Exp(-delta*t) * (math.Cos(w*t) + delta/w*math.Sin(w*t))
}

var (
	steps = flag.Int("steps", 1000, "of L-BFGS, at most")
	seed  = flag.Int64("seed", 1, "of the first weights")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *steps < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if _, err := run(os.Stdout); err != nil {
		log.Fatal("fit: ", err)
	}
}

// run returns the greatest error of the solution that it finds.
func run(out io.Writer) (float64, error) {
	prog, err := gradc.Compile(Model, gradc.Seed(*seed))
	if err != nil {
		return 0, err
	}
	err = train.Run(prog.Module, "fit.safetensors", func(ctx context.Context) error { return fit(ctx, out, prog) })
	if err != nil {
		return 0, err
	}

	times, worst := floats.Span(make([]float64, 201), 0, 1), 0.0
	var u []float64
	if err := prog.Func("Solve").Call(times, &u); err != nil {
		return 0, err
	}
	fmt.Fprintf(out, "%4s %10s %10s\n", "t", "network", "exact")
	for i, t := range times {
		if worst = max(worst, math.Abs(u[i]-exact(t))); i%20 == 0 {
			fmt.Fprintf(out, "%4.1f %10.6f %10.6f\n", t, u[i], exact(t))
		}
	}
	fmt.Fprintf(out, "greatest error: %.1e\n", worst)
	return worst, nil
}

func fit(ctx context.Context, out io.Writer, prog *gradc.Program) error {
	objective, err := gonum.NewObjective(prog.Module, "Loss", floats.Span(make([]float64, points), 0, 1))
	if err != nil {
		return err
	}
	start, err := objective.Get()
	if err != nil {
		return err
	}
	progress := train.NewProgress(out, "L-BFGS", *steps)
	defer progress.Done()
	settings := &optimize.Settings{MajorIterations: *steps, Converger: watcher{ctx, progress}}
	result, err := optimize.Minimize(objective.Problem(), start, settings, &optimize.LBFGS{Store: 50})
	if err != nil {
		return err
	}
	if err := objective.Set(result.X); err != nil {
		return err
	}
	return ctx.Err()
}

// A watcher shows each step of a minimisation, and ends it on Ctrl-C or when no more is to be gained.
type watcher struct {
	ctx      context.Context
	progress *train.Progress
}

func (watcher) Init(int) {}

func (w watcher) Converged(at *optimize.Location) optimize.Status {
	if w.progress.Step(at.F); w.ctx.Err() != nil || at.F < 1e-10 {
		return optimize.FunctionConvergence
	}
	return optimize.NotTerminated
}
