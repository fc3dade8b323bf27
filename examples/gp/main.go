// Gp fits a Gaussian process to noisy samples of a curve. Adam finds the kernel's length
// and height, and the size of the noise, by gradients that pass through a Cholesky factor.
//
//	go run ./examples/gp
//
// It then predicts the curve, with an uncertainty that grows where there are no samples.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"gonum.org/v1/gonum/floats"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/train"
)

const (
	trueNoise = 0.1
	jitter    = 1e-6 // keeps the covariance positive definite, however small the learned noise gets
)

func curve(x float64) float64 { return math.Sin(3*x) + x/2 }

// Model declares the three hyperparameters, a step that improves them, and the prediction.
func Model(g *builder.Graph) {
	g = g.WithType(ir.F64)
	// Their logarithms may take any value.
	logLength := g.Param("log_length", builder.Fill(0))
	logHeight := g.Param("log_height", builder.Fill(0))
	logNoise := g.Param("log_noise", builder.Fill(-1))
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.1))

	kernel := func(a, b builder.Tensor) builder.Tensor {
		distance := a.Unsqueeze(1).Sub(b.Unsqueeze(0)).Div(logLength.Exp())
		return logHeight.Mul(2).Sub(distance.Square().Div(2)).Exp()
	}
	// condition takes the samples, and returns their places, the Cholesky factor L of their covariance, and L⁻¹·y.
	condition := func(f *builder.Func) (x, l, whitened builder.Tensor) {
		x = f.Input("x", ir.F64, *points).Vary(0, "points")
		y := f.Input("y", ir.F64, *points).Vary(0, "points")
		noise := g.Eye(x.Dim(0)).Mul(logNoise.Mul(2).Exp().Add(jitter))
		l = linalg.Cholesky(kernel(x, x).Add(noise))
		return x, l, linalg.SolveTriangular(l, y, linalg.Lower)
	}

	g.TrainFunc("Step", func(f *builder.Func) {
		_, l, whitened := condition(f)
		// The negative log-likelihood, for each sample.
		nll := whitened.Square().Div(2).Add(l.Diagonal(0, 0, 1).Log()).Mean().Add(math.Log(2*math.Pi) / 2)
		opt.Step(nll.Backward())
		f.Output("loss", nll)
	})
	g.Func("Predict", func(f *builder.Func) {
		x, l, whitened := condition(f)
		at := f.Input("at", ir.F64, queries).Vary(0, "queries")
		weights := linalg.SolveTriangular(l, kernel(x, at), linalg.Lower)
		variance := logHeight.Mul(2).Exp().Sub(weights.Square().Sum(0))
		f.Output("mean", whitened.MatMul(weights))
		f.Output("std", variance.ClampMin(0).Sqrt())
		f.Output("noise", logNoise.Exp())
	})
}

const queries = 13 // from -3 to 3, while the samples lie from -2 to 2

var (
	points = flag.Int("points", 1000, "how many samples to fit")
	steps  = flag.Int("steps", 60, "of Adam")
	seed   = flag.Uint64("seed", 1, "of the samples")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *points < 1 || *steps < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if _, err := run(os.Stdout); err != nil {
		log.Fatal("gp: ", err)
	}
}

// A prediction is what the fitted process says of the curve at some places.
type prediction struct {
	at, mean, std []float64
	noise         float64
}

func run(out io.Writer) (prediction, error) {
	p := prediction{at: floats.Span(make([]float64, queries), -3, 3)}
	prog, err := gradc.Compile(Model)
	if err != nil {
		return p, err
	}
	x, y := samples()
	start := time.Now()
	err = train.Run(prog.Module, "gp.safetensors", func(ctx context.Context) error { return fit(ctx, out, prog, x, y) })
	if err != nil {
		return p, err
	}
	fmt.Fprintf(out, "%.1f ms for each step\n", time.Since(start).Seconds()*1000/float64(*steps))

	if err := prog.Func("Predict").Call(x, y, p.at, &p.mean, &p.std, &p.noise); err != nil {
		return p, err
	}
	fmt.Fprintf(out, "%5s %7s %7s %7s\n", "x", "curve", "mean", "std")
	for i, at := range p.at {
		fmt.Fprintf(out, "%5.1f %7.3f %7.3f %7.3f\n", at, curve(at), p.mean[i], p.std[i])
	}
	fmt.Fprintf(out, "noise: %.3f, which is truly %v\n", p.noise, trueNoise)
	return p, nil
}

func samples() (x, y []float64) {
	rng := rand.New(rand.NewPCG(*seed, 0))
	for range *points {
		at := 4*rng.Float64() - 2
		x = append(x, at)
		y = append(y, curve(at)+trueNoise*rng.NormFloat64())
	}
	return x, y
}

func fit(ctx context.Context, out io.Writer, prog *gradc.Program, x, y []float64) error {
	progress := train.NewProgress(out, "Adam", *steps)
	defer progress.Done()
	for range *steps {
		var loss float64
		if err := prog.Func("Step").CallContext(ctx, x, y, &loss); err != nil {
			return err
		}
		progress.Step(loss)
	}
	return nil
}
