package interp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

var inf, nan = math.Inf(1), math.NaN()

func vector[T ir.Elem](elems ...T) *ir.Array {
	return ir.ArrayOf(elems, len(elems))
}

func show(x *ir.Array) string {
	var elems []string
	for i := range x.Elements() {
		elems = append(elems, Element(x, i))
	}
	return fmt.Sprint(x.Type, " ", strings.Join(elems, " "))
}

func eval(t *testing.T, op ir.Op, a ir.Attrs, args ...*ir.Array) *ir.Array {
	t.Helper()
	n := &ir.Node{Op: op, Attrs: &a}
	for _, x := range args {
		n.Args = append(n.Args, &ir.Value{Type: x.Type})
	}
	if err := rewrite.Define(n); err != nil {
		t.Fatal(op, err)
	}
	results, err := Eval(n, args...)
	if err != nil {
		t.Fatal(op, err)
	}
	return results[0]
}

func TestEdges(t *testing.T) {
	type args = []*ir.Array
	grid := ir.ArrayOf([]int32{1, 2, 3, 4, 5, 6}, 2, 3)
	as := func(to ir.DType, elems ...float32) *ir.Array {
		return eval(t, ir.Convert, ir.Attrs{To: ir.Type{DType: to}}, vector(elems...))
	}
	tests := []struct {
		op   ir.Op
		a    ir.Attrs
		args args
		want string
	}{
		{ir.Div, ir.Attrs{}, args{vector[int32](-7, 1, math.MinInt32), vector[int32](2, 0, -1)}, "i32[3] -3 0 -2147483648"},
		{ir.Rem, ir.Attrs{}, args{vector[int64](-7, 1), vector[int64](2, 0)}, "i64[2] -1 0"},
		{ir.Add, ir.Attrs{}, args{as(ir.BF16, 256, 258), as(ir.BF16, 1, 1)}, "bf16[2] 256 260"},
		{ir.Mul, ir.Attrs{}, args{as(ir.F16, 256, 0.1), as(ir.F16, 256, 1)}, "f16[2] +Inf 0.099975586"},
		{ir.Sum, ir.Attrs{Axes: []int{0}}, args{as(ir.BF16, 256, 1, 1)}, "bf16[] 258"},
		{ir.Lt, ir.Attrs{}, args{as(ir.F16, -2, 1), as(ir.F16, -1, 1)}, "bool[2] true false"},
		{ir.Convert, ir.Attrs{To: ir.Type{DType: ir.BF16}}, args{as(ir.F16, 257)}, "bf16[1] 256"},
		{ir.Convert, ir.Attrs{To: ir.Type{DType: ir.I8}}, args{vector[int32](200, -3)}, "i8[2] -56 -3"},
		{ir.Amax, ir.Attrs{Axes: []int{0}}, args{vector[int8]()}, "i8[] -128"},
		{ir.Dot, ir.Attrs{Formula: ir.Formula{X: "mk", Y: "nk", Out: "mn"}}, args{grid, grid}, "i32[2,2] 14 32 32 77"},
		{ir.Dot, ir.Attrs{Formula: ir.Formula{X: "k", Y: "k"}}, args{vector[int32](1<<30, 1), vector[int32](2, 1)}, "i32[] -2147483647"},
		{
			ir.Conv, ir.Attrs{Step: []int{1}, Dilate: []int{1}, Low: []int{1}, High: []int{0}, Groups: 1},
			args{ir.ArrayOf([]int32{1<<24 + 1, 2}, 1, 1, 2), ir.ArrayOf([]int32{-1, 3}, 1, 1, 2)}, "i32[1,1,2] 50331651 -16777211",
		},
		{ir.Shr, ir.Attrs{Count: 28}, args{vector[int32](-1)}, "i32[1] 15"},
		{ir.Shr, ir.Attrs{Count: 60}, args{vector[int64](-1)}, "i64[1] 15"},
		{ir.Not, ir.Attrs{}, args{vector(true, false)}, "bool[2] false true"},
		{ir.Not, ir.Attrs{}, args{vector[uint8](1)}, "u8[1] 254"},
		{ir.Abs, ir.Attrs{}, args{vector(math.Copysign(0, -1), -2, nan)}, "f64[3] 0 2 NaN"},
		{ir.Max, ir.Attrs{}, args{vector(nan, 1), vector(1, nan)}, "f64[2] NaN NaN"},
		{ir.Floor, ir.Attrs{}, args{eval(t, ir.Log, ir.Attrs{}, vector(5e-324, 0, -1))}, "f64[3] -745 -Inf NaN"},
		{ir.Lt, ir.Attrs{}, args{eval(t, ir.Exp, ir.Attrs{}, vector(709.7, 710)), vector(inf, inf)}, "bool[2] true false"},
		{ir.Convert, ir.Attrs{To: ir.Type{DType: ir.Bool}}, args{vector(0, nan, 0.5)}, "bool[3] false true true"},
		{ir.Convert, ir.Attrs{To: ir.Type{DType: ir.I32}}, args{vector[int64](1<<32 + 5)}, "i32[1] 5"},
		{ir.Amax, ir.Attrs{Axes: []int{0}}, args{vector[int32]()}, "i32[] -2147483648"},
		{ir.Amin, ir.Attrs{Axes: []int{0}}, args{vector[uint8]()}, "u8[] 255"},
		{ir.Sum, ir.Attrs{Axes: []int{0}}, args{grid}, "i32[3] 5 7 9"},
		{ir.CumSum, ir.Attrs{Axis: 1, Reverse: true}, args{grid}, "i32[2,3] 6 5 3 15 11 6"},
		{ir.ArgSort, ir.Attrs{Reverse: true}, args{vector(1, nan, 2, 1)}, "i32[4] 1 2 0 3"},
		{ir.Slice, ir.Attrs{Start: []int{1, 2}, Size: []int{2, 2}, Step: []int{-1, -2}}, args{grid}, "i32[2,2] 6 4 3 1"},
		{
			ir.Window, ir.Attrs{Axes: []int{0}, Size: []int{2}, Step: []int{2}, Dilate: []int{2}},
			args{vector[uint8](0, 1, 2, 3, 4)}, "u8[2,2] 0 2 2 4",
		},
		{
			ir.Pad, ir.Attrs{Low: []int{1}, High: []int{2}, Step: []int{2}},
			args{vector[int32](1, 2), ir.Scalar(ir.I32, 9)}, "i32[6] 9 1 9 2 9 9",
		},
		{ir.Gather, ir.Attrs{Axis: 1, Batch: 1}, args{grid, vector[int32](-4, 7)}, "i32[2] 1 6"},
		{ir.ScatterSet, ir.Attrs{}, args{vector(0., 0), vector[int32](1, 1), vector(3., 4)}, "f64[2] 0 4"},
		{
			ir.Dot, ir.Attrs{Formula: ir.Formula{X: "k", Y: "kn", Out: "n"}},
			args{vector(0., 1), ir.ArrayOf([]float64{inf, 1, 2, 3}, 2, 2)}, "f64[2] NaN 3",
		},
	}
	for _, tt := range tests {
		if got := show(eval(t, tt.op, tt.a, tt.args...)); got != tt.want {
			t.Errorf("%s = %s, want %s", tt.op, got, tt.want)
		}
	}
}

// The three convolution ops are the derivatives of one trilinear form.
func TestConvolutionsAreAdjoint(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(shape ...int) *ir.Array {
		elems := make([]float64, product(shape))
		for i := range elems {
			elems[i] = float64(rng.IntN(9) - 4)
		}
		return ir.ArrayOf(elems, shape...)
	}
	inner := func(x, y *ir.Array) float64 {
		return eval(t, ir.Dot, ir.Attrs{Formula: ir.Formula{X: "nchw", Y: "nchw"}}, x, y).At(0)
	}
	a := ir.Attrs{Step: []int{2, 1}, Dilate: []int{1, 2}, Low: []int{1, 0}, High: []int{0, 3}, Groups: 2}
	x, w := random(2, 4, 7, 5), random(6, 2, 3, 2)
	y := eval(t, ir.Conv, a, x, w)
	dy := random(y.Shape...)
	a.To = x.Type
	dx := eval(t, ir.ConvInput, a, dy, w)
	a.To = w.Type
	dw := eval(t, ir.ConvWeight, a, x, dy)
	if p, q, r := inner(y, dy), inner(x, dx), inner(w, dw); p == 0 || p != q || p != r {
		t.Errorf("the forms are %v, %v and %v", p, q, r)
	}
}

// runningSum emits a scan that adds f of each row of xs to a total, and returns the totals.
func runningSum(b *rewrite.Builder, xs *ir.Value, reverse bool, f ir.Op) *ir.Value {
	scalar := ir.Type{DType: xs.DType}
	body := b.Nested(scalar, scalar)
	total := body.Add(body.Region.Params[0], body.Op(f, body.Region.Params[1]))
	a := ir.Attrs{Count: xs.Shape[0], Carries: 1, Scanned: 1, Reverse: reverse}
	return b.EmitNode(ir.Scan, a, []*ir.Region{body.Return(total, total)}, b.Full(scalar, 0), xs)[1]
}

func TestControl(t *testing.T) {
	xs, flag, scalar := vector(1., -2, 3), ir.Type{DType: ir.Bool}, ir.Type{DType: ir.F64}
	b := rewrite.New(xs.Type)
	sums := runningSum(b, b.Region.Params[0], true, ir.Abs)

	body := b.Nested(flag, scalar)
	doubled := body.Add(body.Region.Params[1], body.Region.Params[1])
	body.Return(body.Op(ir.Lt, doubled, body.Like(doubled, 100)), doubled)
	last := b.EmitNode(ir.While, ir.Attrs{Carries: 2}, []*ir.Region{body.Region}, b.Full(flag, 1), b.Full(scalar, 3))

	failing, passing := b.Nested(scalar), b.Nested(scalar)
	failing.Return(failing.Op(ir.Check, failing.Region.Params[0], failing.Full(flag, 0)))
	passing.Return(passing.Neg(passing.Region.Params[0]))
	chosen := b.EmitNode(ir.Cond, ir.Attrs{}, []*ir.Region{failing.Region, passing.Region}, last...)

	started := b.EmitNode(ir.HostStart, ir.Attrs{Name: "zero"}, nil, last[0], b.Region.Params[0])
	hosted := b.EmitNode(ir.HostWait, ir.Attrs{}, nil, started...)

	results, err := Run(t.Context(), b.Return(sums, chosen[0], hosted[1], b.Region.Params[0]), []*ir.Array{xs},
		func(_, _ string, xs []*ir.Array) error {
			clear(xs[0].Data)
			return nil
		})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"f64[3] 6 5 3", "f64[] -192", "f64[3] 0 0 0", "f64[3] 1 -2 3"} {
		if got := show(results[i]); got != want {
			t.Errorf("result %d = %s, want %s", i, got, want)
		}
	}
}

func TestCancelStopsAnEndlessLoop(t *testing.T) {
	flag := ir.Type{DType: ir.Bool}
	b, body := rewrite.New(), rewrite.New(flag)
	body.Return(body.Emit(ir.HostStart, ir.Attrs{}, body.Region.Params[0], body.Region.Params[0]))
	b.EmitNode(ir.While, ir.Attrs{Carries: 1}, []*ir.Region{body.Region}, b.Full(flag, 1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, b.Region, nil, func(string, string, []*ir.Array) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("err = %v", err)
	}
}

func TestCheckNamesTheElement(t *testing.T) {
	labels := ir.ArrayOf([]int64{0, 1, 1<<62 + 1, 11}, 2, 2)
	b := rewrite.New(labels.Type)
	y := b.Region.Params[0]
	b.Emit(ir.Check, ir.Attrs{Message: "a label is too large"}, y, b.Op(ir.Lt, y, b.Like(y, 10)))
	_, err := Run(t.Context(), b.Region, []*ir.Array{labels}, nil)
	if want := "a label is too large: found 4611686018427387905 at [1 0]"; fmt.Sprint(err) != want {
		t.Errorf("err = %v, want %s", err, want)
	}
}

func TestTrace(t *testing.T) {
	type (
		builder = *rewrite.Builder
		value   = *ir.Value
	)
	positive := func(b builder, x value) value { return b.Op(ir.Lt, b.Like(x, 0), x) }
	tests := []struct {
		x     *ir.Array
		build func(b builder, x value) value
		want  string
	}{
		{vector(1, nan), func(b builder, x value) value { return b.Sum(x, 0) }, "the input x holds NaN at [1]"},
		{vector(-1., 0), func(b builder, x value) value {
			harmless := b.Select(positive(b, x), b.Op(ir.Sqrt, x), x)
			b.Origin = ir.Origin{Call: "Log", Gradient: true}
			return b.Sum(b.Div(b.Like(x, 1), harmless), 0)
		}, "the derivative of Log made +Inf in the backward pass, by div(1, 0)"},
		{vector(-1., 1000), func(b builder, x value) value {
			e := b.Op(ir.Exp, b.Select(positive(b, x), x, b.Like(x, -inf)))
			return b.Div(e, e)
		}, "exp made +Inf in the forward pass, by exp(1000)"},
		{vector(-1., 1), func(b builder, x value) value {
			masked := b.Select(positive(b, x), x, b.Like(x, -inf))
			return b.Op(ir.Exp, b.Sub(masked, masked))
		}, "sub made NaN in the forward pass, by sub(-Inf, -Inf)"},
		{vector(-1., 0), func(b builder, x value) value {
			both := b.Add(b.Op(ir.Sqrt, x), b.Op(ir.Log, x))
			outer := b.Dot(ir.Formula{X: "m", Y: "n", Out: "mn"}, both, b.Like(x, 2))
			return b.SliceAxis(outer, 0, 1, 1, 1)
		}, "log made -Inf in the forward pass, by log(0)"},
		{vector(1., 0, 2), func(b builder, x value) value {
			return b.Sum(runningSum(b, x, false, ir.Log), 0)
		}, "log made -Inf in the forward pass, by log(0), in iteration 1"},
	}
	for _, tt := range tests {
		b := rewrite.New(tt.x.Type)
		body := b.Return(b.Op(ir.CheckFinite, tt.build(b, b.Region.Params[0])))
		err := Trace(t.Context(), &ir.Func{Params: []ir.Port{{Name: "x"}}, Body: body}, []*ir.Array{tt.x}, nil)
		if fmt.Sprint(err) != tt.want {
			t.Errorf("err = %v, want %s", err, tt.want)
		}
	}
}

// A fuse is a context that ends after it has been asked some number of times.
type fuse struct {
	context.Context
	left int
}

func (f *fuse) Err() error {
	if f.left--; f.left < 0 {
		return context.Canceled
	}
	return nil
}

// Between nodes a run asks its context twice here, so only a kernel can burn the fuse down.
func TestLongKernelsStopHalfway(t *testing.T) {
	product := ir.Formula{X: "bmk", Y: "bkn", Out: "bmn"}
	window := ir.Attrs{Step: []int{1}, Dilate: []int{1}, Low: []int{0}, High: []int{0}, Groups: 1}
	for name, c := range map[string]struct {
		shape []int
		op    func(b *rewrite.Builder, x *ir.Value) *ir.Value
	}{
		"one matmul":    {[]int{1, 1024, 1024}, func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Dot(product, x, x) }},
		"many matmuls":  {[]int{8, 2, 2}, func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Dot(product, x, x) }},
		"a convolution": {[]int{8, 2, 2}, func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Emit(ir.Conv, window, x, x) }},
		"a sort":        {[]int{64}, func(b *rewrite.Builder, x *ir.Value) *ir.Value { return b.Emit(ir.ArgSort, ir.Attrs{}, x) }},
	} {
		x := ir.NewArray(ir.Type{DType: ir.F32, Shape: c.shape})
		b := rewrite.New(x.Type)
		r := b.Return(c.op(b, b.Region.Params[0]))
		if _, err := Run(&fuse{t.Context(), 5}, r, []*ir.Array{x}, nil); err != context.Canceled {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestProductInSlabs(t *testing.T) {
	const cols, inner = bandElements / kBlock, kBlock + 9
	const rows = bandElements/cols + 3
	b := nth(make([]float32, inner*cols), 0, inner, cols)
	for i := range b.elems {
		b.elems[i] = float32(i)
	}
	for _, a := range []matrix[float32]{
		nth(make([]float32, rows*inner), 0, rows, inner), nth(make([]float32, rows*inner), 0, inner, rows).transpose(),
	} {
		for i := range rows {
			a.elems[a.index(i, i+1)] = 1
		}
		c := nth(make([]float32, rows*cols), 0, rows, cols)
		if c.addMatmul(t.Context(), a, b); !slices.Equal(c.elems, b.elems[cols:][:rows*cols]) {
			t.Errorf("with transposed = %v, the rows of b are not moved up by one", a.transposed)
		}
	}
}

func TestALongProductDoesNotDrift(t *testing.T) {
	const n = 100_000
	x := vector(slices.Repeat([]float32{0.3}, n)...)
	got := eval(t, ir.Dot, ir.Attrs{Formula: ir.Formula{X: "k", Y: "k"}}, x, x).At(0)
	if want := n * 0.09; math.Abs(got/want-1) > 1e-5 {
		t.Errorf("got %v, want %v", got, want)
	}
}
