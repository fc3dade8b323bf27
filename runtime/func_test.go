package runtime

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/program"
)

func TestCallsAllocateNothing(t *testing.T) {
	_, m := newToy(t)
	fork, err := m.Fork("memo")
	succeed(t, err)
	bound, err := m.Func("Step").Bind("key", "x")
	succeed(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	xs, x3, a := make([]float32, 5), NewTensor([]float32{1, 2, 3}, 3), make([]float32, width)
	var (
		key, twice Tensor
		b          []float32
		fixed      = make([]int64, 2)
	)
	calls := func() {
		var memo float32
		err := errors.Join(
			m.Func("Step").Call(xs[:2], fixed),
			m.Func("Step").Call(x3, &key),
			bound.CallContext(ctx, nil, xs),
			m.Func("Read").Call(a, &b, &twice),
			fork.Func("Note").Call(a[0], nil),
		)
		if onOpaque {
			memo = a[0] // Get needs a copy there
		} else {
			err = errors.Join(err, fork.Get("memo", &memo))
		}
		if err != nil || memo != a[0] {
			t.Fatal(err, memo)
		}
		goruntime.GC()
	}
	calls()
	baseline := testing.AllocsPerRun(10, goruntime.GC)
	if n := testing.AllocsPerRun(10, calls) - baseline; n > 0 {
		t.Errorf("%v allocations in steady state", n)
	}
}

func TestFailedCallChangesNothing(t *testing.T) {
	y, m := newToy(t, Seed(3))
	step, key := m.Func("Step"), []int64{-1, -1}
	succeed(t, step.Call([]float32{1, 2}, nil))
	before := checkpoint(t, m)

	err := step.Call([]float32{1, -2}, key)
	if got, _ := errors.AsType[*Error](err); got == nil || *got != (Error{"Step", "check", "toy.go:7", "x is negative"}) {
		t.Errorf("got %#v", err)
	}
	wantError(t, err, "toy.go:7: Step: x is negative [check]")
	ctx, cancel := context.WithCancel(context.Background())
	y.during = cancel
	if err := step.CallContext(ctx, []float32{1, 2}, key); err != context.Canceled {
		t.Errorf("a cancelled call returned %v", err)
	}
	y.during = nil
	wantError(t, step.Call([]float32{1, 2}, key[:1]), "Step: output key: got room for 1 elements, want 2")

	if !bytes.Equal(before, checkpoint(t, m)) || key[0] != -1 {
		t.Error("a failed call changed the module or its destination")
	}
	succeed(t, step.Call([]float32{1, 2}, key))
	if !slices.Equal(key, []int64{3, 1}) || first(t, m, "net.b") != 6 {
		t.Errorf("the second successful call had key %v and left %v", key, first(t, m, "net.b"))
	}
}

func TestBadArguments(t *testing.T) {
	y, m := newToy(t)
	x := []float32{1, 2}
	for _, c := range []struct {
		name string
		args []any
		want string
	}{
		{"Stpe", nil, `no function is named "Stpe"; there are Step, Read`},
		{"Step", []any{x}, "got 1 arguments, want 2: input x, output key"},
		{"Step", []any{[]float64{1, 2}, nil}, "input x: got []float64, want []float32"},
		{"Step", []any{nil, nil}, "input x: got nil"},
		{"Step", []any{&x, nil}, "input x: got *[]float32"},
		{"Step", []any{(*Tensor)(nil), nil}, "holds nothing"},
		{"Step", []any{NewTensor([]bool{true}, 1), nil}, "declare the input as ir.Bool, and"},
		{"Step", []any{NewTensor([]int32{1}, 1), nil}, "a *Tensor of i32, want f32; declare the input as ir.I32, and call To(ir.F32) on it"},
		{"Step", []any{NewTensor(x, 3), nil}, "shape [3] with 2 elements"},
		{"Step", []any{NewTensor(x, 1, 2), nil}, "the shape [1 2] does not fit f32[batch]"},
		{"Step", []any{make([]float32, 1001), nil}, "batch is 1001, above its Max of 1000"},
		{"Step", []any{x, int64(0)}, "output key: got int64, want a []int64"},
		{"Step", []any{x, (*[]int64)(nil)}, "not nil"},
		{"Step", []any{x, (*Tensor)(nil)}, "not nil"},
		{"Step", []any{x, new(int64)}, "room for 1 elements"},
		{"Note", []any{x, nil}, "input v: got 2 elements, want 1 for f32[]"},
		{"Note", []any{NewTensor(x[:1], 1), nil}, "got f32[1], want f32[]"},
		{"Note", []any{1e39, nil}, "does not fit f32"},
		{"Draw", []any{1, nil}, "1 does not fit bool"},
	} {
		wantError(t, m.Func(c.name).Call(c.args...), c.want)
	}
	if len(y.compiled) > 0 {
		t.Errorf("bad arguments compiled sizes %v", y.compiled)
	}
}

func TestEveryElementType(t *testing.T) {
	roundTrip[float32](t, 1.5, 1.5)
	roundTrip[float64](t, 2, 2)
	roundTrip[int32](t, -7, -7)
	roundTrip[int64](t, 1<<30, 1<<30)
	roundTrip[uint8](t, 255, 255)
	roundTrip[int8](t, -128, -128)
	roundTrip(t, NewBFloat16(0.1), 0.1)
	roundTrip(t, NewFloat16(-3), -3)
	roundTrip(t, true, true)
}

func roundTrip[T Elem](t *testing.T, v T, constant any) {
	typ := sliceOf([]T{}).dtype
	f := only(t, &program.Func{
		Name: "Same", Arena: 8, Inputs: []program.Port{port("x", typ, 0)}, Outputs: []program.Port{port("y", typ, 0)},
		Compute: []program.Step{copyStep(inArena(0), inInput(0), typ.Size())},
	})
	for _, in := range []any{v, constant, []T{v}, NewTensor([]T{v})} {
		var (
			one     T
			resized []T
			tensor  Tensor
		)
		fixed := make([]T, 1)
		succeed(t, errors.Join(f.Call(in, &one), f.Call(in, fixed), f.Call(in, &resized), f.Call(in, &tensor)))
		if got := slices.Concat([]T{one}, fixed, resized, Values[T](&tensor)); !slices.Equal(got, []T{v, v, v, v}) {
			t.Errorf("%T %v came back as %v", in, in, got)
		}
		if got, want := tensor.String(), fmt.Sprintf("%v[] %v", typ, v); got != want {
			t.Errorf("the tensor prints as %q, want %q", got, want)
		}
	}
}

func TestBoundedOutput(t *testing.T) {
	out := port("y", I32, 4, 2, 3)
	out.Bound = &program.Bound{Axis: 1}
	f := only(t, &program.Func{
		Name: "Cut", Arena: 28, Inputs: []program.Port{port("x", I32, 0, 7)}, Outputs: []program.Port{out},
		Compute: []program.Step{copyStep(inArena(0), inInput(0), 28)},
	})
	var y Tensor
	for _, c := range []struct {
		n    int32
		want string
	}{{2, "i32[2,2] [[1 2] [4 5]]"}, {0, "i32[2,0] []"}, {3, "i32[2,3] [[1 2 3] [4 5 6]]"}} {
		succeed(t, f.Call([]int32{c.n, 1, 2, 3, 4, 5, 6}, &y))
		if y.String() != c.want {
			t.Errorf("got %v, want %s", &y, c.want)
		}
	}
	wantError(t, f.Call([]int32{1, 1, 2, 3, 4, 5, 6}, make([]int32, 6)), "want 2 for i32[2,1]; a *[]int32 is resized")
	for _, n := range []int32{-1, 4} {
		wantError(t, f.Call([]int32{n, 1, 2, 3, 4, 5, 6}, &y), fmt.Sprintf("output y: its length, %d, is outside 0 to 3", n))
	}
}

func TestBindAndSized(t *testing.T) {
	y, m := newToy(t)
	sized, err := m.Func("Step").Sized(map[string]int{"batch": 3})
	succeed(t, err)
	f, err := sized.Bind("key", "x")
	succeed(t, err)
	in, out := f.Signature()
	if want := []Spec{{"x", F32, []int{3}, []string{"batch"}}, {"key", I64, []int{2}, nil}}; !reflect.DeepEqual(append(in, out...), want) {
		t.Errorf("the signature is %v -> %v", in, out)
	}
	succeed(t, f.Call(nil, []float32{1, 2, 3}))
	wantError(t, f.Call(nil, []float32{1, 2, 3, 4}), "got 4 elements, want 3")
	if !slices.Equal(y.compiled, []int{3}) {
		t.Errorf("compiled %v", y.compiled)
	}

	twice, err := m.Func("Read").Bind("twice")
	succeed(t, err)
	var v []float32
	if succeed(t, twice.Call(&v)); v[0] != 12 {
		t.Errorf("twice is %v", v[0])
	}
	for want, names := range map[string][]string{"input x is not bound": {"key"}, "bound twice": {"x", "x"}, `named "z"`: {"z"}} {
		_, err := m.Func("Step").Bind(names...)
		wantError(t, err, want)
	}
	_, err = sized.Sized(map[string]int{"time": 3})
	wantError(t, err, `"time"; there are batch`)
}

func TestHooks(t *testing.T) {
	y := new(toy)
	p := y.program()
	p.Funcs[0].Explain = func(_ context.Context, f *device.Failure) error {
		x := f.Steps.Read(&program.Operand{Space: program.InInput}, nil, 8)
		a := f.Steps.Read(&program.Operand{Space: program.InVariable, Index: varA}, nil, 4)
		return fmt.Errorf("x=%v a=%v status=%d", view[float32](x), view[float32](a)[0], f.Status)
	}
	p.Funcs[3].Eval = func(_ context.Context, c executable.Call) error {
		if view[float32](c.Inputs[0])[0] < 0 {
			return errors.New("refused")
		}
		return c.Arena.CopyIn(0, sliceOf([]float32{42}).bytes())
	}
	m := moduleOf(t, p, Seed(5))
	succeed(t, m.Func("Step").Call([]float32{1, 2}, nil))
	wantError(t, m.Func("Step").Call([]float32{4, -1}, nil), "x=[4 -1] a=3 status=1")

	var out []float32
	succeed(t, m.Func("Note").Call(7, &out))
	wantError(t, m.Func("Note").Call(-1, &out), "refused")
	if out[0] != 42 || first(t, m, "memo") != 7 {
		t.Errorf("got output %v and memo %v", out[0], first(t, m, "memo"))
	}
}

func BenchmarkCallOf25Steps(b *testing.B) {
	f := &program.Func{Name: "Tiny", Arena: 64, Reads: []int{0}, Writes: []int{0},
		Inputs: []program.Port{port("x", F32, 0, 8)}, Outputs: []program.Port{port("y", F32, 0)}}
	for range 25 {
		f.Compute = append(f.Compute, run(f, 1, func(table, int) int { return 0 }, inArena(0), inArena(8), inInput(0), inVariable(0)))
	}
	tiny := moduleOf(b, &executable.Program{Variables: []program.Variable{{Name: "w", DType: F32}}, Funcs: []executable.Func{{Func: f}}}).Func("Tiny")
	x, y := make([]float32, 8), float32(0)
	for range b.N {
		if err := tiny.Call(x, &y); err != nil {
			b.Fatal(err)
		}
	}
}
