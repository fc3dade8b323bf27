package autocast_test

import (
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/autocast"
	"github.com/gradc/gradc/passes/prune"
)

func run(f *ir.Func) {
	autocast.Run(f)
	prune.Run(f)
}

func TestRewrites(t *testing.T) {
	const untouched = `%x: f32[4] = input x
		%d: f64[4] = input d
		%y: f32[] = dot %x, %x formula="k,k->"
		%z: f64[] = dot %d, %d formula="k,k->" autocast=bf16
		output y = %y
		output z = %z`
	for _, c := range []struct{ name, before, after string }{
		{"only marked ops on f32", untouched, untouched},
		{
			"a matrix and its transpose share a rounding",
			`%x: f32[2,4] = input x
			%t: f32[4,2] = transpose %x axes=[1,0]
			%y: f32[2,2] = dot %x, %t formula="mk,kn->mn" autocast=bf16
			output y = %y`,
			`%x: f32[2,4] = input x
			%x16: bf16[2,4] = convert %x
			%a: f32[2,4] = convert %x16
			%t: bf16[4,2] = transpose %x16 axes=[1,0]
			%b: f32[4,2] = convert %t
			%y: f32[2,2] = dot %a, %b formula="mk,kn->mn" autocast=bf16
			output y = %y`,
		},
		{
			"a part is rounded alone, and a narrow weight not at all",
			`%x: f32[100] = input x
			%w: f16[4] = input w
			%part: f32[4] = slice %x start=[0] size=[4] step=[1]
			%wide: f32[4] = convert %w
			%y: f32[] = dot %part, %wide formula="k,k->" autocast=f16
			output y = %y`,
			`%x: f32[100] = input x
			%w: f16[4] = input w
			%part: f32[4] = slice %x start=[0] size=[4] step=[1]
			%part16: f16[4] = convert %part
			%a: f32[4] = convert %part16
			%b: f32[4] = convert %w
			%y: f32[] = dot %a, %b formula="k,k->" autocast=f16
			output y = %y`,
		},
	} {
		t.Run(c.name, func(t *testing.T) { irtest.Rewrites(t, run, c.before, c.after) })
	}
}
