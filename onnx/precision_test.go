package onnx_test

import (
	"math"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

func TestMatricesFollowThePrecision(t *testing.T) {
	wave := func(n int) (elems floats) {
		for i := range n {
			elems = append(elems, float32(math.Sin(float64(i*i))))
		}
		return elems
	}
	m := parse(t, graph("y", input("ids", ir.I64, 3),
		data("table", wave(9*40), 9, 40), data("up", wave(40*35), 40, 35), data("down", wave(40*35), 40, 35), data("shift", wave(3*40), 3, 40),
		node("a = Gather table ids"), node("b = MatMul a up"), node("c = Gemm b down shift", "transB", 1),
		node("head = Transpose table"), node("y = MatMul c head")))
	run := func(prog *gradc.Program) (y floats) {
		if err := prog.Func("Run").Call([]int64{8, -9, 4}, &y); err != nil {
			t.Fatal(err)
		}
		return y
	}
	want := run(compile(t, m.Build))
	for p, limit := range map[builder.Precision]float64{builder.Float16: 0.001, builder.Int8Dynamic: 0.02, builder.Int4: 0.2} {
		prog := must(gradc.Compile(m.Build, gradc.Precision(p)))(t)
		for _, v := range prog.Variables() {
			if v.DType == ir.F32 && len(v.Shape) == 2 != (v.Name == "shift") {
				t.Errorf("in %v, %s is %v", p, v.Name, v.DType)
			}
		}
		var differences, squares float64
		for i, y := range run(prog) {
			differences += math.Pow(float64(y-want[i]), 2)
			squares += math.Pow(float64(want[i]), 2)
		}
		if d := math.Sqrt(differences / squares); !(0 < d && d < limit) {
			t.Errorf("%v is off by %.2g", p, d)
		}
	}
}
