package onnx_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
)

// A function goes out as ONNX, and comes back as a layer to take gradients through.
func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		w := g.Param("w", builder.Data([]float32{2, 3}), 2)
		g.Func("Score", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 2).Square().MatMul(w)) })
	})
	if err != nil {
		log.Fatal(err)
	}
	file, err := onnx.Export(prog, "Score", nil)
	if err != nil {
		log.Fatal(err)
	}

	m, err := onnx.Parse(file) // or onnx.Load(path)
	if err != nil {
		log.Fatal(err)
	}
	prog, err = gradc.Compile(func(g *builder.Graph) {
		score := onnx.NewLayer(g.Scope("score"), m)
		g.Func("Slope", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 2)
			f.Output("dx", score.Apply(x).Backward().Of(x))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var dx []float32
	err = prog.Func("Slope").Call([]float32{1, 10}, &dx)
	fmt.Println(m.Inputs(), prog.Variables()[0].Name, dx, err)
	// Output: [x f32[2]] score.w [4 60] <nil>
}
