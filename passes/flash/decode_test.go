package flash_test

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

func TestAStepOfDecodingCopiesNoBlockOfTheCache(t *testing.T) {
	const heads, width = 3, 64
	for _, group := range []int{1, 3} {
		planned := irtest.Planned(t, func(g *builder.Graph) {
			cache := nn.NewKVCache(g, 1, heads, 1024, width)
			g.Func("F", func(f *builder.Func) {
				input := func(name string, heads int) tensor { return f.Input(name, ir.F32, 1, heads, 1, width) }
				f.Output("y", nn.Attention(input("q", group*heads), input("k", heads), input("v", heads), nn.Cached(cache, f.Input("start", ir.I32))))
			})
		})
		if arena, block := planned.Plans[0].Arena, heads*128*width*4; arena > block/2 {
			t.Errorf("in groups of %d the arena has %d bytes, and a block %d", group, arena, block)
		}
	}
}
