package pretrained_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/pretrained"
)

func TestActivations(t *testing.T) {
	// transformers.activations.ACT2FN at -1.5 and 6.5.
	want := map[pretrained.Activation][2]float64{
		"gelu":              {-0.1002108019, 6.5},
		"gelu_python":       {-0.1002108019, 6.5},
		"gelu_new":          {-0.100428423, 6.5},
		"gelu_fast":         {-0.100428423, 6.5},
		"gelu_accurate":     {-0.100428423, 6.5},
		"gelu_pytorch_tanh": {-0.100428423, 6.5},
		"quick_gelu":        {-0.1083378016, 6.499898069},
		"hardswish":         {-0.375, 6.5},
		"leaky_relu":        {-0.015, 6.5},
		"linear":            {-1.5, 6.5},
		"mish":              {-0.2980997422, 6.499970704},
		"relu":              {0, 6.5},
		"relu2":             {0, 42.25},
		"relu6":             {0, 6},
		"sigmoid":           {0.1824255238, 0.9984988177},
		"silu":              {-0.2736382857, 6.490242315},
		"swish":             {-0.2736382857, 6.490242315},
		"tanh":              {-0.9051482536, 0.9999954794},
	}
	for name, want := range want {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("F", func(f *builder.Func) { f.Output("y", name.Apply(f.Input("x", ir.F64, 2))) })
		}, gradc.Backend("interpreter"))
		if err != nil {
			t.Fatal(err)
		}
		var got [2]float64
		if err := prog.Func("F").Call([]float64{-1.5, 6.5}, got[:]); err != nil {
			t.Fatal(err)
		}
		if !(math.Abs(got[0]-want[0])+math.Abs(got[1]-want[1]) < 1e-8) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestBucket(t *testing.T) {
	var buckets []int
	for n := range 10000 {
		b := pretrained.Bucket(n)
		if b < n || n >= 64 && 4*b >= 5*n || pretrained.Bucket(b) != b {
			t.Fatalf("Bucket(%d) = %d", n, b)
		}
		buckets = append(buckets, b)
	}
	want := []int{8, 16, 24, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}
	if got := slices.Compact(buckets)[:len(want)]; !slices.Equal(got, want) {
		t.Errorf("the buckets are %v", got)
	}
}
