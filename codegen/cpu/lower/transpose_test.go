package lower

import (
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func TestOnlyMapsOfEnoughRowsTransposeInRegisters(t *testing.T) {
	transposed := body(func(b *rewrite.Builder, xs []*ir.Value) *ir.Value { return b.Neg(b.Transpose(xs[0], 1, 0)) })
	for name, c := range map[string]struct {
		operand ir.Type
		want    bool
	}{
		"a matrix":    {f32(300, 500), true},
		"of integers": {i32(300, 500), true},
		"three rows":  {f32(300, 3), true},
		"two rows":    {f32(300, 2), false},
		"two columns": {f32(2, 300), false},
		"of bytes":    {ir.Type{DType: ir.U8, Shape: []int{300, 500}}, true},
	} {
		body := only(t, transposed.on(c.operand))
		if got := count(body, loop.ZipLo) > 0; got != c.want {
			t.Errorf("%s: shuffled is %v", name, got)
		}
		if c.want && count(body, loop.Gather) > 0 {
			t.Errorf("%s: it gathers too", name)
		}
	}
}
