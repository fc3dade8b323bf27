package reference

import (
	"math"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
)

func TestComparisonIsRelativeToEachResult(t *testing.T) {
	m := irtest.Parse(t, `func F {
		%x: f32[2] = input x
		%square: f32[2] = mul %x, %x
		%zero: f32[2] = sub %x, %x
		output square = %square
		output zero = %zero
	}`)
	r := New(t, m, map[string]*ir.Array{"x": ir.ArrayOf([]float32{1e-3, 0}, 2)})
	for _, c := range []struct {
		name         string
		square, zero float32
		ok           bool
	}{
		{"exact", 1e-6, 0, true},
		{"a small result that is a thousandth off", 1.001e-6, 0, false},
		{"the rounding of terms that cancel", 1e-6, 1e-9, true},
		{"a thousandth of those terms", 1e-6, 1e-6, false},
		{"a NaN", float32(math.NaN()), 0, false},
	} {
		err := r.Check([]*ir.Array{ir.ArrayOf([]float32{c.square, 0}, 2), ir.ArrayOf([]float32{c.zero, 0}, 2)})
		if (err == nil) != c.ok {
			t.Errorf("%s: the comparison gives %v", c.name, err)
		}
	}
}
