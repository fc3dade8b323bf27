package crop_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/crop"
)

const layer = `%x: f32[2,8,4] = input x
	%w: f32[6,4] = input w
	%h: f32[2,8,6] = dot %x, %w formula="btk,nk->btn"
	%p: f32[2,8,6] = softmax %h axis=2
`

func TestOneTokenOfALayer(t *testing.T) {
	irtest.Rewrites(t, crop.Run, layer+`%y: f32[2,1,2] = slice %p start=[0,7,1] size=[2,1,2] step=[1,1,1]
		output y = %y`,
		`%x: f32[2,8,4] = input x
		%w: f32[6,4] = input w
		%row: f32[2,1,4] = slice %x start=[0,7,0] size=[2,1,4] step=[1,1,1]
		%h: f32[2,1,6] = dot %row, %w formula="btk,nk->btn"
		%p: f32[2,1,6] = softmax %h axis=2
		%y: f32[2,1,2] = slice %p start=[0,0,1] size=[2,1,2] step=[1,1,1]
		output y = %y`)
}

func TestWhatStaysWhole(t *testing.T) {
	const first = "%y: f32[2,1,6] = slice %p start=[0,0,0] size=[2,1,6] step=[1,1,1]\noutput y = %y\n"
	for name, rest := range map[string]string{
		"most of it is used":  "%y: f32[2,7,6] = slice %p start=[0,1,0] size=[2,7,6] step=[1,1,1]\noutput y = %y",
		"it is returned too":  first + "output p = %p",
		"both ends are used":  first + "%z: f32[2,1,6] = slice %p start=[0,7,0] size=[2,1,6] step=[1,1,1]\noutput z = %z",
		"a check looks at it": `%c: f32[2,8,6] = check_finite %p code="non-finite" message="p"` + "\n" + first,
	} {
		t.Run(name, func(t *testing.T) { irtest.Rewrites(t, crop.Run, layer+rest, layer+rest) })
	}
}

func TestNoSliceOfTheWholeSizeIsLeft(t *testing.T) {
	irtest.Rewrites(t, crop.Run, `%x: f32[8,6] = input x
		%bias: f32[6] = const [1, 2, 3, 4, 5, 6]
		%biases: f32[8,6] = broadcast %bias axes=[1]
		%h: f32[8,6] = add %x, %biases
		%unused: f64[8,6] = convert %h
		%y: f32[1,6] = slice %h start=[7,0] size=[1,6] step=[1,1]
		output y = %y`,
		`%x: f32[8,6] = input x
		%bias: f32[6] = const [1, 2, 3, 4, 5, 6]
		%biases: f32[1,6] = broadcast %bias axes=[1]
		%row: f32[1,6] = slice %x start=[7,0] size=[1,6] step=[1,1]
		%h: f32[1,6] = add %row, %biases
		%y: f32[1,6] = alias %h
		output y = %y`)
}

func TestAPartOfADrawHasTheNumbersOfTheWhole(t *testing.T) {
	b := rewrite.New(ir.Type{DType: ir.I64, Shape: []int{2}})
	draw := b.Emit(ir.Random, ir.Attrs{To: ir.Type{DType: ir.F64, Shape: []int{3, 7, 5}}}, b.Region.Params[0])
	r := b.Return(b.Emit(ir.Slice, ir.Attrs{Start: []int{1, 4, 0}, Size: []int{2, 2, 3}, Step: rewrite.Ones(3)}, draw))
	key := []*ir.Array{ir.ArrayOf([]int64{3, 4}, 2)}
	want, got := results(t, r, key, passes.Without("crop"))[0], results(t, r, key)[0]
	if !slices.Equal(got.Data, want.Data) {
		t.Errorf("got %v, want %v", ir.Elems[float64](got), ir.Elems[float64](want))
	}
	f := irtest.Module(r).Funcs[0]
	crop.Run(f)
	if f.Body.Has(ir.Slice) {
		t.Error("the whole is still drawn")
	}
}

func TestRandomGraphsKeepTheirValuesAndGradients(t *testing.T) {
	ops := []ir.Op{ir.Dot, ir.Softmax, ir.Standardize, ir.Sum, ir.Mean, ir.Broadcast, ir.Transpose, ir.Reshape, ir.Slice, ir.Mul, ir.Tanh}
	cropped := 0
	for seed := range uint64(120) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var drawn []ir.Op
		for range 5 {
			drawn = append(drawn, ops[rng.IntN(len(ops))])
		}
		r := withACorner(rng, randgraph.Smooth(rng, drawn...))
		var args []*ir.Array
		for _, p := range r.Params {
			args = append(args, irtest.Floats(rng, p.Shape...))
		}
		want, got := results(t, r, args, passes.Without("crop")), results(t, r, args)
		for i := range want {
			for j := range want[i].Elements() {
				if a, b := got[i].At(j), want[i].At(j); !(math.Abs(a-b) <= 1e-12*(1+math.Abs(b))) {
					t.Fatalf("seed %d: element %d of result %d is %v, not %v\n%v", seed, j, i, a, b, irtest.Module(r))
				}
			}
		}
		m := irtest.Module(r)
		before := fmt.Sprint(m)
		if crop.Run(m.Funcs[0]); fmt.Sprint(m) != before {
			cropped++
		}
	}
	if cropped < 30 {
		t.Errorf("only %d graphs were cropped", cropped)
	}
}

// withACorner returns a small part of r's first result, and the gradients of its sum.
func withACorner(rng *rand.Rand, r *ir.Region) *ir.Region {
	b := rewrite.Extend(r)
	y := r.Results[0]
	for axis, size := range y.Shape {
		if size > 1 && rng.IntN(3) > 0 {
			length := 1 + rng.IntN(size/2)
			y = b.SliceAxis(y, axis, rng.IntN(size-length+1), length, 1)
		}
	}
	outputs := []*ir.Value{y}
	backward := b.Op(ir.Backward, y, b.Like(y, 1))
	for _, p := range r.Params {
		outputs = append(outputs, b.Emit(ir.Grad, ir.Attrs{Message: "or_zero"}, backward, p))
	}
	return b.Return(outputs...)
}

func results(t *testing.T, r *ir.Region, args []*ir.Array, opts ...passes.Option) []*ir.Array {
	m, err := passes.Lower(passes.Checked{Module: irtest.Module(r)}, append(opts, passes.Verify())...)
	if err != nil {
		t.Fatal(err)
	}
	values, err := interp.Run(t.Context(), m.Funcs[0].Body, args, nil)
	if err != nil {
		t.Fatal(err)
	}
	return values
}
