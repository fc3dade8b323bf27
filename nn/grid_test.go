package nn_test

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

func TestMistakesWithGrids(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x, theta := f.Input("x", ir.F32, 2, 3, 4, 5), f.Input("theta", ir.F32, 2, 2, 3)
			grid := nn.AffineGrid(theta, x.Shape())
			f.Output("a", nn.GridSample(x, grid.Permute(0, 3, 1, 2), nn.Bilinear)) // ERROR shape "must be [2, out..., 2]"
			f.Output("b", nn.GridSample(x, grid, nn.NearestExact))                 // ERROR shape "mode"
			f.Output("c", nn.GridSample(x, grid.To(ir.F64), nn.Bilinear))          // ERROR shape "floats of one type"
			f.Output("d", nn.GridSample(x.Narrow(2, 0, 0), grid, nn.Bilinear))     // ERROR shape "none empty"
			f.Output("e", nn.AffineGrid(theta.T(), x.Shape()))                     // ERROR shape "[2 2 3]"
			f.Output("f", nn.AffineGrid(theta, []int{4, 5}))                       // ERROR shape "[batch, channels, spatial...]"
		})
	})
}
