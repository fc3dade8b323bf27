package diag_test

import (
	"errors"
	"fmt"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// The error of Compile holds every finding as data.
func Example() {
	_, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Slope", func(f *builder.Func) {
			x := f.Input("x", ir.F32)
			f.Output("dx", x.Detach().Square().Backward().Of(x))
		})
	})
	findings, _ := errors.AsType[diag.List](err)
	for _, d := range findings {
		fmt.Println(d.Pos, d.Severity, d.Code)
	}
	// Output: example_test.go:18 error no-gradient
}
