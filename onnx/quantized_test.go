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
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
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

// The rows end within a block. Floats of the weight would take 4 MB.
func TestWeightsAreNotExpanded(t *testing.T) {
	const n, blocks = 1000, 32
	for name, parts := range map[string][]any{
		"by axis":   {data("w", make([]int8, n*n), n, n), data("s", make(floats, n), n), node("m = DequantizeLinear w s"), node("y = MatMul x m")},
		"in blocks": {data("w", make([]int8, n*n), n, n), data("s", make(floats, blocks*n), blocks, n), node("m = DequantizeLinear w s", "axis", 0, "block_size", 32), node("y = MatMul x m")},
		"MatMulNBits": {data("w", make([]uint8, n*blocks*16), n, blocks, 16), data("s", make(floats, n*blocks), n, blocks),
			node("y = com.microsoft/MatMulNBits x w s", "K", n, "N", n, "block_size", 32)},
	} {
		for _, rows := range []int{1, 9} {
			built, findings := builder.Build(parse(t, graph("y", append(parts, input("x", ir.F32, rows, n))...)).Build)
			if findings.Err() != nil {
				t.Fatal(findings)
			}
			checked, _ := passes.Check(built.Module)
			for _, kernel := range must(passes.Compile(checked, target.CPU()))(t).Funcs[0].Body.Nodes {
				for _, stored := range kernel.Results {
					if stored.Bytes() > 2*n*n {
						t.Errorf("%s, %d rows: %v is stored", name, rows, stored.Type)
					}
				}
			}
		}
	}
}
