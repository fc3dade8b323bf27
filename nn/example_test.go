package nn_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
)

// Layers declare their variables under PyTorch's names.
func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		net := nn.Sequential{
			nn.NewConv2d(g.Scope("conv"), 1, 8, 3, nn.Padding(1)),
			nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x.ReLU(), 2).Flatten(1) }),
			nn.NewLinear(g.Scope("fc"), 8*14*14, 10),
		}
		g.Func("Predict", func(f *builder.Func) {
			f.Output("class", net.Apply(f.Input("image", g.DType(), 1, 1, 28, 28)).ArgMax(-1))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range prog.Variables() {
		fmt.Println(v)
	}
	// Output:
	// conv.weight f32[8,1,3,3]
	// conv.bias f32[8]
	// fc.weight f32[10,1568]
	// fc.bias f32[10]
}
