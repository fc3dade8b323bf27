package onnx_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
)

// Large weights stay in the memory of the file, and programs read them there.
func TestProgramsOfOneModelKeepTheirOwnWeights(t *testing.T) {
	const n = 5001
	rng, weights := rand.New(rand.NewPCG(1, 2)), map[string][]float32{"a": nil, "bb": nil, "ccc": nil}
	want := make([]float32, n)
	for name := range weights {
		for i := range want {
			weights[name] = append(weights[name], float32(rng.IntN(100)))
			want[i] += weights[name][i]
		}
	}
	file, err := onnx.Export(compile(t, func(g *builder.Graph) {
		g.Func("Run", func(f *builder.Func) {
			sum := f.Input("x", ir.F32, n)
			for name, data := range weights {
				sum = sum.Add(g.Param(name, builder.Data(data), n))
			}
			f.Output("sum", sum)
		})
	}), "Run", nil)
	if err != nil {
		t.Fatal(err)
	}
	saved := bytes.Clone(file)
	m, err := onnx.Parse(file)
	if err != nil || !bytes.Equal(saved, file) {
		t.Fatalf("Parse changed its argument, or failed: %v", err)
	}

	kept, changed := compile(t, m.Build), compile(t, m.Build)
	fork, err := changed.Fork()
	if err != nil {
		t.Fatal(err)
	}
	zeros := make([]float32, n)
	if err := changed.Set(map[string]any{"a": zeros, "ccc": zeros}); err != nil {
		t.Fatal(err)
	}
	for module, want := range map[*gradc.Module][]float32{kept.Module: want, changed.Module: weights["bb"], fork: weights["bb"]} {
		var got []float32
		if err := module.Func("Run").Call(zeros, &got); err != nil || !slices.Equal(got, want) {
			t.Errorf("got other weights than were given; %v", err)
		}
	}
}
