package onnx_test

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
)

// gradient compiles the function Run, which gives the gradient of the sum of m's output for its input.
func gradient(t *testing.T, m *onnx.Model) *gradc.Program {
	t.Helper()
	return compile(t, func(g *builder.Graph) {
		layer, in := onnx.NewLayer(g, m), m.Inputs()[0]
		g.Func("Run", func(f *builder.Func) {
			x := f.Input("x", in.DType, in.Shape...)
			f.Output("dx", builder.Grad(layer.Apply(x).Sum(), x)[0])
		})
	})
}

// Each model is x times the matrix {{1, 2}, {3, -1}, {0, 5}} · 0.5, whose rows sum to the gradient.
func TestGradientsPassStraightThroughRounding(t *testing.T) {
	shared := []any{
		input("x", ir.F32, 1, 3), data("w", []int8{1, 2, 3, -1, 0, 5}, 3, 2), data("half", floats{0.5}),
		data("step", floats{0.1}), data("zero", []uint8{100}), data("none", []int8{0}), data("shape", []int64{1, 3}, 2),
	}
	for name, c := range map[string]struct {
		nodes []any
		want  floats
	}{
		"weights alone": {[]any{node("m = DequantizeLinear w half"), node("y = MatMul x m")}, floats{1.5, 1, 2.5}},
		"dynamic": {[]any{
			node("q s z = DynamicQuantizeLinear x"), node("sums = MatMulInteger q w z"), node("f = Cast sums", "to", 1),
			node("both = Mul s half"), node("y = Mul f both"),
		}, floats{1.5, 1, 2.5}},
		"QDQ, whose last input saturates": {[]any{
			node("q = QuantizeLinear x step zero"), node("d = DequantizeLinear q step zero"),
			node("m = DequantizeLinear w half"), node("y = MatMul d m"),
		}, floats{1.5, 1, 0}},
		"operators": {[]any{
			node("q = QuantizeLinear x step zero"), node("r = Reshape q shape"),
			node("p = QLinearMatMul r step zero w half none half zero"), node("y = DequantizeLinear p half zero"),
		}, floats{1.5, 1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			gives(t, gradient(t, parse(t, graph("y", append(c.nodes, shared...)...))), c.want, floats{0.33, -1.27, 20})
		})
	}
}

func TestQDQMultipliesIntegers(t *testing.T) {
	m, _ := recorded(t, "testdata/recorded/qdq.onnx")
	built, _ := builder.Build(m.Build)
	integers := regexp.MustCompile(`: i32\[[\d,]+\] = (dot|conv) `)
	if got := len(integers.FindAllString(built.Module.String(), -1)); got != 4 {
		t.Errorf("%d of its 4 products are of integers", got)
	}
}

// Integers cannot sum over scales that differ, nor hold every sum of very many terms.
func TestQDQFallsBackOnFloats(t *testing.T) {
	m := parse(t, graph("y", input("a", ir.U8, 1, 2), data("b", []int8{1, 2, 3, 4}, 2, 2), data("one", floats{1}), data("rows", floats{1, 10}, 2),
		node("x = DequantizeLinear a one"), node("w = DequantizeLinear b rows", "axis", 0), node("y = MatMul x w")))
	gives(t, compile(t, m.Build), floats{61, 82}, []uint8{1, 2})

	const n = 1 << 16
	full := []byte(strings.Repeat("\xff", n))
	m = parse(t, graph("y", input("a", ir.U8, 1, n), data("b", full, n, 1), data("s", floats{1.0 / 255}),
		node("x = DequantizeLinear a s"), node("w = DequantizeLinear b s"), node("y = MatMul x w")))
	var y floats
	if err := compile(t, m.Build).Func("Run").Call(full, &y); err != nil || math.Abs(float64(y[0]-n)) > 1 {
		t.Errorf("got %v and %v, want %d", y, err, n)
	}
}

func TestZeroPointsOfRows(t *testing.T) {
	m := parse(t, graph("y", input("a", ir.U8, 2, 2), data("b", []uint8{1, 2, 3, 4}, 2, 2), data("za", []uint8{1, 10}, 2), data("zb", []uint8{0, 1}, 2),
		node("sums = MatMulInteger a b za zb"), node("y = Cast sums", "to", 1)))
	gives(t, compile(t, m.Build), floats{7, 7, -10, -10}, []uint8{2, 3, 0, 10})
}
