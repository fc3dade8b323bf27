package main

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
)

func TestModelHasNoFindings(t *testing.T) { gradtest.Diagnostics(t, Model) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testdata/reference.py records the values.
func TestSecondOrderGradientsArePyTorchs(t *testing.T) {
	var want struct {
		Support, Query []float64
		Loss           float64
		Weights, Grads map[string][]float64
	}
	data, err := os.ReadFile("testdata/reference.json")
	must(t, err)
	must(t, json.Unmarshal(data, &want))

	var params []*builder.Variable
	prog, err := gradc.Compile(func(g *builder.Graph) {
		l := newLearner(g.WithType(ir.F64))
		params = g.Params()
		g.TrainFunc("Gradients", func(f *builder.Func) {
			outer := l.eachTask(f, l.loss)
			f.Output("loss", outer)
			for i, slope := range builder.Grad(outer, params...) {
				f.Output(params[i].Name(), slope)
			}
		})
	})
	must(t, err)
	weights := map[string]any{}
	for name, w := range want.Weights {
		weights[name] = w
	}
	must(t, prog.Set(weights))

	var loss float64
	grads := make([][]float64, len(params))
	args := []any{want.Support, want.Query, &loss}
	for i := range grads {
		args = append(args, &grads[i])
	}
	must(t, prog.Func("Gradients").Call(args...))
	if !(math.Abs(loss-want.Loss) < 1e-10) {
		t.Errorf("the loss is %v, want %v", loss, want.Loss)
	}
	for i, p := range params {
		if !floats.EqualApprox(grads[i], want.Grads[p.Name()], 1e-10) {
			t.Errorf("the gradient of %s is %v, want %v", p.Name(), grads[i], want.Grads[p.Name()])
		}
	}
}

func TestLearnsToAdapt(t *testing.T) {
	*steps = 100
	before, after, err := run(io.Discard)
	must(t, err)
	if !(1-after < (1-before)/2) {
		t.Errorf("the accuracy goes from %v to %v, which does not halve the errors", before, after)
	}
}
