package gradtest_test

import (
	"fmt"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
)

// A printer stands in for a test's *testing.T, and prints its failures.
type printer struct{ testing.TB }

func (printer) Helper()                           {}
func (printer) Error(args ...any)                 { fmt.Println(args...) }
func (printer) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

// This custom derivative of exp(2x) lacks its factor of 2.
func ExampleGradients() {
	var t printer
	gradtest.Gradients(t, func(g *builder.Graph) {
		g.Func("Grow", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 3)
			f.Output("y", builder.CustomGradient(x.Mul(2).Exp(), x, func(dy, y builder.Tensor) builder.Tensor { return dy.Mul(y) }))
		})
	}, gradtest.Order(1))
	// Output:
	// in Grow: the derivative of order 1 of the output y by x is wrong: along a random direction it is -4.5520241, but finite differences give -9.1040482
}

// The first finding is expected, by the comment on its line. The second is not.
func ExampleDiagnostics() {
	var t printer
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Func("Sum", func(f *builder.Func) {
			x, y := f.Input("x", ir.F32, 2), f.Input("y", ir.F32, 3)
			f.Output("sum", x.Add(y)) // ERROR shape "do not broadcast"
			f.Output("row", x.Reshape(1, 3))
		})
	})
	// Output:
	// unexpected finding:
	// example_test.go:39: error: Reshape: f32[2] has 2 elements, but f32[1,3] has 3 [shape]
	//    39 |  f.Output("row", x.Reshape(1, 3))
}
