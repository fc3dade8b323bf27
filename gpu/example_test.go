package gpu_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gpu"
	"github.com/gradc/gradc/ir"
)

// This runs a model on each GPU that the system has.
func ExampleDevices() {
	model := func(g *builder.Graph) {
		g.Func("Norm", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 2).Square().Sum().Sqrt()) })
	}
	devices, err := gpu.Devices()
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range devices {
		prog, err := gradc.Compile(model, gradc.Backend(d.Backend))
		if err != nil {
			log.Fatal(err)
		}
		var y float32
		err = prog.Func("Norm").Call([]float32{3, 4}, &y)
		fmt.Println(d.Name, y, err)
	}
}
