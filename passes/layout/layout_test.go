package layout_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/layout"
	"github.com/gradc/gradc/passes/target"
)

func TestRewrites(t *testing.T) {
	for _, c := range []struct{ name, before, after string }{
		{
			"a matrix times a vector is a sum",
			`%x: f32[2,3] = input x
			%v: f32[3] = input v
			%y: f32[2] = dot %x, %v formula="mk,k->m"
			output y = %y`,
			`%x: f32[2,3] = input x
			%v: f32[3] = input v
			%b: f32[2,3] = broadcast %v axes=[1]
			%m: f32[2,3] = mul %x, %b
			%y: f32[2] = sum %m axes=[1]
			output y = %y`,
		},
		{
			"a matmul loses its axes of size 1",
			`%x: f32[1,2,3] = input x
			%w: f32[3,4] = input w
			%y: f32[1,2,4] = dot %x, %w formula="bmk,kn->bmn"
			output y = %y`,
			`%x: f32[1,2,3] = input x
			%w: f32[3,4] = input w
			%r: f32[2,3] = reshape %x
			%d: f32[2,4] = dot %r, %w formula="mk,kn->mn"
			%y: f32[1,2,4] = reshape %d
			output y = %y`,
		},
		{
			"the result's last axis is the second operand's",
			`%x: f32[2,3] = input x
			%w: f32[3,4] = input w
			%y: f32[4,2] = dot %x, %w formula="mk,kn->nm"
			output y = %y`,
			`%x: f32[2,3] = input x
			%w: f32[3,4] = input w
			%y: f32[4,2] = dot %w, %x formula="kn,mk->nm"
			output y = %y`,
		},
		{
			"and not a batch axis",
			`%x: f32[5,2,3] = input x
			%w: f32[5,3,4] = input w
			%y: f32[2,4,5] = dot %x, %w formula="bmk,bkn->mnb"
			output y = %y`,
			`%x: f32[5,2,3] = input x
			%w: f32[5,3,4] = input w
			%d: f32[2,5,4] = dot %x, %w formula="bmk,bkn->mbn"
			%y: f32[2,4,5] = transpose %d axes=[0,2,1]
			output y = %y`,
		},
		{
			"an elementwise op keeps its operand's order",
			`%x: f32[2,3] = input x
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[3,2] = exp %t
			output y = %y`,
			`%x: f32[2,3] = input x
			%e: f32[2,3] = exp %x
			%y: f32[3,2] = transpose %e axes=[1,0]
			output y = %y`,
		},
		{
			"so does a reduction",
			`%x: f32[2,3] = input x
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[3] = sum %t axes=[1]
			output y = %y`,
			`%x: f32[2,3] = input x
			%y: f32[3] = sum %x axes=[0]
			output y = %y`,
		},
		{
			"and a concatenation",
			`%x: f32[2,3] = input x
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[6,2] = concat %t, %t
			output y = %y`,
			`%x: f32[2,3] = input x
			%c: f32[2,6] = concat %x, %x axis=1
			%y: f32[6,2] = transpose %c axes=[1,0]
			output y = %y`,
		},
		{
			"and a pad",
			`%x: f32[2,3] = input x
			%v: f32[] = input v
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[4,2] = pad %t, %v step=[1,1] low=[1,0] high=[0,0]
			output y = %y`,
			`%x: f32[2,3] = input x
			%v: f32[] = input v
			%p: f32[2,4] = pad %x, %v step=[1,1] low=[0,1] high=[0,0]
			%y: f32[4,2] = transpose %p axes=[1,0]
			output y = %y`,
		},
		{
			"two pads are one",
			`%x: f32[2,3] = input x
			%v: f32[] = input v
			%p: f32[3,3] = pad %x, %v step=[1,1] low=[1,0] high=[0,0]
			%y: f32[3,5] = pad %p, %v step=[1,1] low=[0,1] high=[0,1]
			output y = %y`,
			`%x: f32[2,3] = input x
			%v: f32[] = input v
			%y: f32[3,5] = pad %x, %v step=[1,1] low=[1,1] high=[0,1]
			output y = %y`,
		},
		{
			"a pool's gradient keeps the channels last",
			`%dy: f32[4,8] = input dy
			%k: f32[3] = input k
			%t: f32[8,4] = transpose %dy axes=[1,0]
			%p: f32[8,4,3] = broadcast %t axes=[0,1]
			%q: f32[8,4,3] = broadcast %k axes=[2]
			%m: f32[8,4,3] = mul %p, %q
			%y: f32[8,9] = unwindow %m axes=[1] size=[3] step=[2] dilate=[1]
			output y = %y`,
			`%dy: f32[4,8] = input dy
			%k: f32[3] = input k
			%p: f32[4,8,3] = broadcast %dy axes=[0,1]
			%q: f32[4,8,3] = broadcast %k axes=[2]
			%m: f32[4,8,3] = mul %p, %q
			%u: f32[9,8] = unwindow %m axes=[0] size=[3] step=[2] dilate=[1]
			%y: f32[8,9] = transpose %u axes=[1,0]
			output y = %y`,
		},
		{
			"a gather takes whole rows of memory",
			`%x: f32[5,8] = input x
			%i: i32[9] = input i
			%t: f32[8,5] = transpose %x axes=[1,0]
			%y: f32[8,9] = gather %t, %i axis=1
			output y = %y`,
			`%x: f32[5,8] = input x
			%i: i32[9] = input i
			%g: f32[9,8] = gather %x, %i
			%y: f32[8,9] = transpose %g axes=[1,0]
			output y = %y`,
		},
		{
			"groups of a few channels are summed and spread by whole rows",
			`%x: f32[16,8,4] = input x
			%s: f32[8] = sum %x axes=[0,2]
			%b: f32[16,8,4] = broadcast %s axes=[1]
			%y: f32[16,8,4] = sub %x, %b
			output y = %y`,
			`%x: f32[16,8,4] = input x
			%c: f32[8,4] = sum %x axes=[0]
			%s: f32[8] = sum %c axes=[1]
			%r: f32[8,4] = broadcast %s axes=[0]
			%m: f32[8,4] = copy %r
			%b: f32[16,8,4] = broadcast %m axes=[1,2]
			%y: f32[16,8,4] = sub %x, %b
			output y = %y`,
		},
		{
			"a tie between images goes to the channels last",
			`%x: f32[2,4,5,3] = input x
			%z: f32[2,3,4,5] = input z
			%t: f32[2,3,4,5] = transpose %x axes=[0,3,1,2]
			%y: f32[2,3,4,5] = add %t, %z
			output y = %y`,
			`%x: f32[2,4,5,3] = input x
			%z: f32[2,3,4,5] = input z
			%t: f32[2,4,5,3] = transpose %z axes=[0,2,3,1]
			%a: f32[2,4,5,3] = add %x, %t
			%y: f32[2,3,4,5] = transpose %a axes=[0,3,1,2]
			output y = %y`,
		},
		{
			"but not if the orders would go round",
			`%x: f32[2,3,3,3] = input x
			%s: f32[2,3,3,3] = transpose %x axes=[0,3,1,2]
			%t: f32[2,3,3,3] = transpose %x axes=[0,2,3,1]
			%y: f32[6,3,3,3] = concat %x, %s, %t
			output y = %y`,
			`%x: f32[2,3,3,3] = input x
			%s: f32[2,3,3,3] = transpose %x axes=[0,3,1,2]
			%t: f32[2,3,3,3] = transpose %x axes=[0,2,3,1]
			%y: f32[6,3,3,3] = concat %x, %s, %t
			output y = %y`,
		},
		{
			"any other tie goes to the order as written",
			`%x: f32[2,3] = input x
			%z: f32[3,2] = input z
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[3,2] = add %t, %z
			output y = %y`,
			`%x: f32[2,3] = input x
			%z: f32[3,2] = input z
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[3,2] = add %t, %z
			output y = %y`,
		},
		{
			"a copy is there to change the order",
			`%x: f32[2,3] = input x
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[3,2] = copy %t
			output y = %y`,
			`%x: f32[2,3] = input x
			%t: f32[3,2] = transpose %x axes=[1,0]
			%y: f32[3,2] = copy %t
			output y = %y`,
		},
		{
			"a reshape moves inside an op on broadcasts",
			`%a: f32[2] = input a
			%b: f32[3] = input b
			%p: f32[2,3] = broadcast %a axes=[0]
			%q: f32[2,3] = broadcast %b axes=[1]
			%m: f32[2,3] = mul %p, %q
			%t: f32[3,2] = transpose %m axes=[1,0]
			%y: f32[6] = reshape %t
			output y = %y`,
			`%a: f32[2] = input a
			%b: f32[3] = input b
			%p: f32[3,2] = broadcast %a axes=[1]
			%r: f32[6] = reshape %p
			%q: f32[3,2] = broadcast %b axes=[0]
			%s: f32[6] = reshape %q
			%y: f32[6] = mul %r, %s
			output y = %y`,
		},
	} {
		t.Run(c.name, func(t *testing.T) { irtest.Rewrites(t, onCPU, c.before, c.after) })
	}
}

func onCPU(f *ir.Func) { layout.Run(f, target.CPU()) }

func count(t *testing.T, on target.Target, body string, ops ...ir.Op) (counts []int) {
	f := irtest.Parse(t, "func F {\n"+body+"\n}").Funcs[0]
	layout.Run(f, on)
	for _, op := range ops {
		counts = append(counts, irtest.Count(f.Body, op))
	}
	return counts
}

func TestConvolutions(t *testing.T) {
	const operands = "%x: f32[2,4,6] = input x\n%w: f32[4,4,3] = input w\n%dy: f32[2,4,3] = input dy\n"
	const wide = "%u: f32[2,16,6] = input u\n%v: f32[16,16,3] = input v\n%few: f32[3,16,3] = input few\n"
	const padded, strided = " step=[1] dilate=[1] low=[1] high=[1] groups=1\n", " step=[2] dilate=[1] low=[1] high=[1] groups=1\n"
	for _, c := range []struct {
		name, body string
		want       []int // dots, windows, unwindows, copies
	}{
		{"the channels stay last between two", "%h: f32[2,4,6] = conv %x, %w" + padded + "%t: f32[2,4,6] = tanh %h\n%y: f32[2,4,6] = conv %t, %w" + padded, []int{2, 2, 0, 2}},
		{"an input's gradient is a convolution too", "%y: f32[2,4,6] = conv_input %x, %w" + padded, []int{1, 1, 0, 2}},
		{"and with many channels shares the filters' copy", wide + "%h: f32[2,16,6] = conv %u, %v" + padded + "%y: f32[2,16,6] = conv_input %h, %v" + padded, []int{2, 2, 0, 2}},
		{"few filters are applied to each pixel, and added up after", wide + "%y: f32[2,3,6] = conv %u, %few" + padded, []int{1, 0, 1, 2}},
		{"but with a stride it multiplies no zeros", "%y: f32[2,4,6] = conv_input %dy, %w" + strided, []int{1, 0, 1, 2}},
	} {
		if got := count(t, target.CPU(), operands+c.body+"output y = %y", ir.Dot, ir.Window, ir.Unwindow, ir.Copy); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v dots, windows, unwindows and copies, want %v", c.name, got, c.want)
		}
	}
}

func TestTheTargetSaysHowThinAMatmulMayBe(t *testing.T) {
	const body = "%x: f32[2,3] = input x\n%w: f32[3,4] = input w\n%y: f32[2,4] = dot %x, %w formula=\"mk,kn->mn\"\noutput y = %y"
	wide := target.CPU()
	wide.MinMatmulSide = 4
	if tiled, summed := count(t, target.CPU(), body, ir.Dot)[0], count(t, wide, body, ir.Dot)[0]; tiled != 1 || summed != 0 {
		t.Errorf("got %d and %d dots, want 1 and 0", tiled, summed)
	}
}

func TestAnUpsampledImageIsConvolvedSmall(t *testing.T) {
	const (
		attrs     = " step=[1] dilate=[1] low=[1] high=[1] groups=1\n"
		operands  = "%x: f32[2,4,32] = input x\n%w: f32[4,4,3] = input w\n%dy: f32[2,4,64] = input dy\n"
		upsampled = "%b: f32[2,4,32,2] = broadcast %x axes=[0,1,2]\n%u: f32[2,4,64] = reshape %b\n"
		summed    = "%d: f32[2,4,64] = conv_input %dy, %w" + attrs + "%r: f32[2,4,32,2] = reshape %d\n%y: f32[2,4,32] = sum %r axes=[3]\n"
		small     = 2 * 32 * 4 * 4 * 4 // multiplications, with four taps
		large     = 2 * 64 * 4 * 4 * 3
	)
	for name, c := range map[string]struct {
		body string
		want int
	}{
		"forward":               {upsampled + "%y: f32[2,4,64] = conv %u, %w" + attrs, small},
		"the weight's gradient": {upsampled + "%y: f32[4,4,3] = conv_weight %u, %dy" + attrs, small},
		"the image's gradient":  {summed, small},
		"unless that is wanted": {summed + "output d = %d\n", large},
	} {
		f := irtest.Parse(t, "func F {\n"+operands+c.body+"output y = %y\n}").Funcs[0]
		onCPU(f)
		got := 0
		for _, n := range f.Body.Nodes {
			if n.Op == ir.Dot { // each axis belongs to two of its three tensors
				got += int(math.Sqrt(float64(n.Args[0].Elements() * n.Args[1].Elements() * n.Results[0].Elements())))
			}
		}
		if got != c.want {
			t.Errorf("%s: %d multiplications, want %d", name, got, c.want)
		}
	}
}
