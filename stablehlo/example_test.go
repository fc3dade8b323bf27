package stablehlo_test

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/stablehlo"
)

func Example() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		w := g.Param("w", builder.Data([]float32{2, 3}), 2)
		g.Func("Scale", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 2).Mul(w)) })
	})
	if err != nil {
		log.Fatal(err)
	}
	text, err := stablehlo.Export(prog, "Scale", nil, stablehlo.ConstantWeights())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// // gradc: {"func":"Scale","params":[{"role":"input","name":"x","dtype":"f32","shape":[2]}],"results":[{"role":"output","name":"y","dtype":"f32","shape":[2]}]}
	// module {
	//   func.func @main(%0: tensor<2xf32>) -> (tensor<2xf32>) {
	//     %1 = "stablehlo.constant"() {value = dense<"0x0000004000004040"> : tensor<2xf32>} : () -> (tensor<2xf32>)
	//     %2 = "stablehlo.multiply"(%0, %1) : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>)
	//     "func.return"(%2) : (tensor<2xf32>) -> ()
	//   }
	// }
}
