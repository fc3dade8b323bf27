package main

import (
	"io"
	"math"
	"testing"

	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/internal/testing/diagtest"
)

func TestModelHasNoFindings(t *testing.T) {
	if err := diagtest.Check(Model); err != nil {
		t.Error(err)
	}
}

func TestGradients(t *testing.T) { gradtest.Gradients(t, Model, gradtest.Funcs("Step")) }

func TestFindsTheCurveAndTheNoise(t *testing.T) {
	*points = 150
	p, err := run(io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if !(math.Abs(p.noise/trueNoise-1) < 0.2) {
		t.Errorf("the noise is %v, want about %v", p.noise, trueNoise)
	}
	for i, at := range p.at {
		if !(math.Abs(p.mean[i]-curve(at)) < 4*p.std[i]) {
			t.Errorf("at %v the prediction is %v ± %v, but the curve is %v", at, p.mean[i], p.std[i], curve(at))
		}
	}
	if inside, outside := p.std[queries/2], p.std[0]; inside > trueNoise/2 || outside < 2*trueNoise {
		t.Errorf("the uncertainty is %v among the samples, and %v far from them", inside, outside)
	}
}
