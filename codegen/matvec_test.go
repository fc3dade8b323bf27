package codegen

import (
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// These have rows that are left over from the bands, matrices that repeat or are
// gathered, two sums at once, and an epilogue that gets a stage of its own.
func TestRandomMatvecs(t *testing.T) {
	for seed := range *graphs / 5 {
		c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(seed, 2))}
		vectors, rows, columns := oneOf(c.Rand, 1, 1, 3, 11), oneOf(c.Rand, 2, 7, 64, 67), oneOf(c.Rand, 5, 32, 75)
		shape, summed := []int{vectors, rows, columns}, oneOf(c.Rand, 1, 2)
		x := c.Broadcast(c.input(ir.F32, vectors, shape[summed]), shape, []int{0, summed})
		product := func() *ir.Value {
			w := c.Broadcast(c.input(oneOf(c.Rand, ir.F32, ir.BF16, ir.I8), rows, columns), shape, []int{1, 2})
			if c.IntN(3) == 0 {
				w = c.Emit(ir.Gather, ir.Attrs{Axis: 1}, w, c.input(ir.I32, rows))
			}
			return c.Sum(c.Mul(x, c.Convert(w, ir.F32)), summed)
		}
		y := product()
		if c.IntN(2) == 0 {
			y = c.Add(y, product())
		}
		if c.IntN(2) == 0 {
			y = c.Op(ir.Sqrt, c.Op(ir.Abs, y))
		}
		m, args := c.module(c.Add(y, c.input(ir.F32, y.Shape...)))
		sameBits(t, m, args, targetsOf(seed)...)
	}
}
