package promote_test

import (
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/promote"
)

func TestRewrites(t *testing.T) {
	const moves = `%x: f16[4] = input x
		%i: i32[2] = input i
		%g: f16[2] = gather %x, %i
		%c: f16[6] = concat %x, %g
		%r: f16[2,3] = reshape %c
		%y: f32[2,3] = convert %r
		output y = %y`
	for _, c := range []struct{ name, before, after string }{
		{"data moves as it is", moves, moves},
		{
			"a composite is rounded once",
			`%x: bf16[8] = input x
			%y: bf16[8] = softmax %x
			output y = %y`,
			`%x: bf16[8] = input x
			%wide: f32[8] = convert %x
			%p: f32[8] = softmax %wide
			%y: bf16[8] = convert %p
			output y = %y`,
		},
		{
			"a comparison has nothing to round",
			`%x: f16[] = input x
			%z: f16[] = input z
			%y: bool[] = lt %x, %z
			output y = %y`,
			`%x: f16[] = input x
			%z: f16[] = input z
			%a: f32[] = convert %x
			%b: f32[] = convert %z
			%y: bool[] = lt %a, %b
			output y = %y`,
		},
		{
			"a conversion goes by way of f32",
			`%x: i64[] = input x
			%y: f16[] = convert %x
			output y = %y`,
			`%x: i64[] = input x
			%wide: f32[] = convert %x
			%y: f16[] = convert %wide
			output y = %y`,
		},
	} {
		t.Run(c.name, func(t *testing.T) { irtest.Rewrites(t, promote.Run, c.before, c.after) })
	}
}

func TestDrawsStayBelowOne(t *testing.T) {
	for _, half := range []string{"bf16", "f16"} {
		draws := irtest.Compile(t, irtest.Parse(t, `func F {
			%key: i64[2] = input k
			%y: `+half+`[20000] = random %key
			output y = %y
		}`))(ir.ArrayOf([]int64{1, 2}, 2))[0]
		least, greatest := 1.0, 0.0
		for i := range draws.Elements() {
			least = min(least, draws.At(i))
			greatest = max(greatest, draws.At(i))
		}
		if least != 0 || greatest < 0.99 || greatest >= 1 {
			t.Errorf("%s draws run from %v to %v", half, least, greatest)
		}
	}
}

// The count is beyond an f16, so the derivative is 0 unless it is computed in f32.
func TestDerivativesAreRoundedOnce(t *testing.T) {
	grad := irtest.Compile(t, irtest.Parse(t, `func F {
		%x: f16[131072] = input x
		%mean: f16[] = mean %x axes=[0]
		%one: f16[] = const 1
		%pass: bool[] = backward %mean, %one
		%dx: f16[131072] = grad %pass, %x
		output dx = %dx
	}`))(ir.NewArray(ir.Type{DType: ir.F16, Shape: []int{1 << 17}}))[0]
	if got := grad.At(0); got != 0x1p-17 {
		t.Errorf("got %v, want 2^-17", got)
	}
}
