package main

import (
	"testing"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/examples/internal/tutorial/tutorialtest"
)

func TestMain(m *testing.M) { tutorialtest.Main(m, main) }

func TestLearns(t *testing.T) { tutorialtest.Learns(t, 0.95) }

func TestOracle(t *testing.T) {
	tutorialtest.Oracle(t, Model, func(r *tutorialtest.Run) {
		r.Steps(func(param string) []float32 {
			// Plain SGD has moved the noise by its rate times the gradient.
			gradient, rate := r.Floats(param), r.Variable("sgd.lr")[0]
			for i, now := range r.Variable(param) {
				gradient[i] = (gradient[i] - now) / rate
			}
			return gradient
		}, []string{"noise"}, "offsets")
	})
}

func TestBroken(t *testing.T) {
	tutorialtest.Broken(t, tutorialtest.Mistake{
		Code: diag.ForeignValue, Line: "edges(depth.Apply(images))",
		Fix: "call Freeze on enc and dec,", Old: "cleanAcross, cleanDown :=", New: "enc.Freeze(); dec.Freeze(); cleanAcross, cleanDown :=",
	})
}
