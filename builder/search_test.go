package builder_test

import (
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

func TestSearchingIntegersGetsNoWarning(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			sorted, values := f.Input("sorted", ir.I64, 9), f.Input("values", ir.I64, 4)
			f.Output("left", sorted.SearchSorted(values))
			f.Output("right", sorted.SearchSortedRight(values))
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	if warnings := prog.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
}
