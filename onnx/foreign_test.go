package onnx_test

import (
	"slices"
	"testing"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/onnx/onnxpb"
)

func TestClassesWithNames(t *testing.T) {
	for _, path := range []string{"sklearn_named_logistic", "sklearn_named_perceptron"} {
		m, _ := recorded(t, "testdata/recorded/"+path+".onnx")
		if got := m.Classes("output_label"); !slices.Equal(got, []string{"cat", "dog", "émeu"}) || m.Classes("output_probability") != nil {
			t.Errorf("%s: the classes of %v are %q", path, m.Outputs(), got)
		}
	}

	// The index must not pass for the number that a name spells.
	m := parse(t, graph("y", input("x", ir.F32, 1, 1),
		node("label = ai.onnx.ml/LinearClassifier x", "coefficients", []float64{1, -1}, "classlabels_strings", []string{"7", "9"}),
		node("y = Cast label", "to", 7)))
	wantError(t, m.Supported(), `strings, other than the names of classes: node "y"`)
}

func TestForeignOpsRefuseByName(t *testing.T) {
	x := input("x", ir.F32, 1, 2, 4)
	for want, n := range map[string]*onnxpb.Node{
		"ai.onnx.ml.TreeEnsembleRegressor":          node("y = ai.onnx.ml/TreeEnsembleRegressor x"),
		`input number 3, "x", is not supported`:     node("y = com.microsoft/BiasGelu x x x"),
		"input cache_indirection is not":            node("y = com.microsoft/MultiHeadAttention x x x _ _ _ _ _ _ x", "num_heads", 1),
		"input g_idx is not":                        node("y = com.microsoft/MatMulNBits x x x _ x"),
		"attribute is_packed_batching is":           node("y = com.microsoft/RotaryEmbedding x x x x", "is_packed_batching", 1),
		`activation "Mish" is not`:                  node("y = com.microsoft/FusedConv x x", "activation", "Mish"),
		`post_transform "PROBIT" is not`:            node("y = ai.onnx.ml/LinearRegressor x", "post_transform", "PROBIT"),
		"attribute scale has 3 entries":             node("y = ai.onnx.ml/Scaler x", "offset", []float64{0}, "scale", []float64{1, 2, 3}),
		"output number 2 is not":                    node("_ y = com.microsoft/SkipLayerNormalization x x x"),
		"needs scales and zero points of the shape": node("y = QuantizeLinear x x", "block_size", 2),
	} {
		wantError(t, compileError(parse(t, graph("y", x, n))), want)
	}
	cross := node("y = com.microsoft/MultiHeadAttention x k k", "num_heads", 1, "unidirectional", 1)
	wantError(t, compileError(parse(t, graph("y", x, input("k", ir.F32, 1, 3, 4), cross))), "a new key for each query")
	svm := node("y = ai.onnx.ml/SVMClassifier x", "classlabels_ints", []int{0, 1, 2}, "vectors_per_class", []int{1, 1, 1}, "rho", []float64{0})
	wantError(t, compileError(parse(t, graph("y", x, svm))), "its classes make 3 pairs")
	later := onnxpb.Encode(&onnxpb.Model{Graph: graph("y", x, node("y = com.microsoft/Gelu x")), Opsets: onnxpb.Opsets{"com.microsoft": 2}})
	wantError(t, must(onnx.Parse(later))(t).Supported(), "version 2 of com.microsoft")
}

func TestGradientOfAPipeline(t *testing.T) {
	m := parse(t, graph("y", input("x", ir.F32, 1, 2),
		node("s = ai.onnx.ml/Scaler x", "offset", []float64{1, 2}, "scale", []float64{2, 3}),
		node("y = ai.onnx.ml/LinearRegressor s", "coefficients", []float64{5, -1}, "intercepts", []float64{4})))
	gives(t, gradient(t, m), floats{10, -3}, floats{7, 8})
}

// The loop sums x's rows as Keras would, with a counter of its own, and its stacked outputs are used further.
func TestLoopWhoseCountFollowsFromConstants(t *testing.T) {
	running := func(limit string) *onnx.Model {
		body := graph("more after next next", "i going t sum",
			node("row = Gather x t"), node("next = Add sum row"), node("after = Add t one"),
			node("shape = Shape x"), node("steps = Gather shape zero"), node("more = Less after steps"))
		return parse(t, graph("y", input("x", ir.F32, "time"), data("zero", []int64{0}), data("one", []int64{1}), data("first", floats{0}),
			data("two", []int64{2}), data("most", []int64{1<<63 - 1}), node("go = Less zero one"),
			node("_ _ sums = Loop "+limit+" go zero first", "body", body), node("y = Neg sums")))
	}
	for _, limit := range []string{"_", "most"} {
		prog := compile(t, running(limit).Build)
		for _, n := range []int{1, 16, 200} {
			want := make(floats, n)
			for i := range want {
				want[i] = float32(-1 - i)
			}
			gives(t, prog, want, slices.Repeat(floats{1}, n))
		}
	}
	gives(t, compile(t, running("two").Build), floats{-1, -3}, floats{1, 2, 3})
	gives(t, gradient(t, must(running("_").WithShape("x", 3))(t)), floats{-3, -2, -1}, floats{1, 2, 3})
}
