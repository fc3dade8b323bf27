package lower

import (
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestOnlyLargeMatricesOfSeveralStripsAreSummedInBands(t *testing.T) {
	for name, c := range map[string]struct {
		operand ir.Type
		axis    int
		want    int
	}{
		"columns":           {f32(4096, 512), 0, 4096 * 512 * 4 / loop.AVX2.L1},
		"that stay in L2":   {f32(100, 512), 0, 1},
		"that are a strip":  {f32(4096, 32), 0, 1},
		"rows need no band": {f32(512, 4096), 1, 1},
	} {
		if got := newMapReducer(fusedGraph(sum(c.axis).on(c.operand)), loop.AVX2).bandsWanted(); got != c.want {
			t.Errorf("%s: %d bands, want %d", name, got, c.want)
		}
	}
}

func TestWhatIsMadeOfAColumnsSumIsComputedOnce(t *testing.T) {
	unitColumns := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		x := xs[0]
		return b.Mul(x, b.Unreduce(b.Op(ir.Sqrt, b.Sum(b.Mul(x, x), 0)), x.Shape, 0))
	})
	stages := stagesOf(unitColumns.on(f32(4096, 512)))
	if len(stages) != 3 || count(stages[1].Body, loop.Sqrt) == 0 || count(stages[2].Body, loop.Sqrt) > 0 {
		t.Errorf("the root is not taken in the second of three stages alone; there are %d", len(stages))
	}
}
