package unpack_test

import (
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/unpack"
)

const inputs = `func F {
	%x: f32[8,64] = input x
	%q: i8[8,64] = input q
	%words: i32[8,8] = input words
	%scale: f32[8] = input scale
	%scales: f32[8,64] = broadcast %scale axes=[0]
	%wide: f32[8,64] = convert %q
`

func TestWhatIsUnpacked(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		want bool
	}{
		"a conversion, through a view": {"%y: f32[64,8] = transpose %wide axes=[1,0]", true},
		"with a scale":                 {"%y: f32[8,64] = mul %wide, %scales", true},
		"a small part of it": {`%part: i8[1,64] = slice %q start=[2,0] size=[1,64] step=[1,1]
			%y: f32[1,64] = convert %part`, true},
		"fields of words": {`%all: i32[8,8,8] = broadcast %words axes=[0,1]
			%top: i32[8,8,8] = shr %all count=28
			%y: f32[8,8,8] = convert %top`, true},
		"no mere broadcast of words": {`%all: i32[8,8,8] = broadcast %words axes=[0,1]
			%y: f32[8,8,8] = convert %all`, false},
		"nothing that reads a wide tensor too": {"%y: f32[8,64] = mul %wide, %x", false},
		"nothing costly":                       {"%y: f32[8,64] = exp %wide", false},
		"nothing without a narrow leaf":        {"%y: f32[8,64] = mul %scales, %scales", false},
		"no long tree that is read many times": {`%scaled: f32[8,64] = mul %wide, %scales
			%y: f32[100,8,64] = broadcast %scaled axes=[1,2]`, false},
	} {
		y := irtest.Parse(t, inputs+c.body+"\noutput y = %y\n}").Funcs[0].Body.Results[0]
		if got := (unpack.Trees{}).Unpacks(y); got != c.want {
			t.Errorf("%s: Unpacks is %v", name, got)
		}
	}
}

func TestNestedLoopsCaptureTheLeaves(t *testing.T) {
	f := irtest.After(t, "hoist", irtest.Parse(t, inputs+`%w: f32[8,64] = mul %wide, %scales
		%y: f32[8,64] = scan %x, %w count=3 carries=1 (%a: f32[8,64], %v: f32[8,64]) {
			%b: f32[8,64] = scan %a, %v count=3 carries=1 (%c: f32[8,64], %u: f32[8,64]) {
				%d: f32[8,64] = mul %c, %u
				return %d
			}
			return %b
		}
		output y = %y
	}`))
	var innermost *ir.Region
	for n := range f.Body.All() {
		if n.Op == ir.Scan && irtest.Count(n.Regions[0], ir.Scan) == 0 {
			innermost = n.Regions[0]
		}
	}
	if irtest.Count(innermost, ir.Convert) != 1 || irtest.Count(f.Body, ir.Convert) != 1 {
		t.Errorf("the weight is not widened in the inner loop alone:\n%v", f)
	}
}

// The nibbles of each half are no larger than the weight, but the two would take twice its memory.
func TestNoPartOfATreeIsCached(t *testing.T) {
	f := irtest.After(t, "hoist", irtest.Parse(t, `param q: u8[64,64] = fill(7)
	func F {
		%x: f32[8,64] = input x
		%q: u8[64,64] = load q
		%fifteen: u8[] = const 15
		%mask: u8[64,64] = broadcast %fifteen
		%low: u8[64,64] = and %q, %mask
		%w: f32[64,64] = convert %low
		%y: f32[8,64] = dot %x, %w formula="mk,nk->mn"
		output y = %y
	}`))
	if irtest.Count(f.Body, ir.Once)+irtest.Count(f.Body, ir.Copy) > 0 {
		t.Errorf("there is a second copy:\n%v", f)
	}
}
