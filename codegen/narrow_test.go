package codegen

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// functionOf returns a module whose one function is body, and its arguments by name.
func functionOf(body func(b *rewrite.Builder, xs []*ir.Value) []*ir.Value, arrays ...*ir.Array) (*ir.Module, map[string]*ir.Array) {
	f := &ir.Func{Name: "F"}
	b := rewrite.New()
	args := map[string]*ir.Array{}
	for i, a := range arrays {
		name := fmt.Sprint("x", i)
		f.Params = append(f.Params, ir.Port{Name: name})
		args[name] = a
		b.Param(a.Type)
	}
	f.Body = b.Return(body(b, b.Region.Params)...)
	for i := range f.Body.Results {
		f.Results = append(f.Results, ir.Port{Name: fmt.Sprint("y", i)})
	}
	return &ir.Module{Funcs: []*ir.Func{f}}, args
}

// sameBits checks that the code for each target gives exactly the interpreter's results. It
// returns the module that the passes have made.
func sameBits(t *testing.T, m *ir.Module, args map[string]*ir.Array, targets ...loop.Target) *ir.Module {
	t.Helper()
	want := reference.Interpret(t, m, args)
	fused := planned(t, m).Module
	for _, target := range targets {
		got, err := execute(fused, target, args, true)
		if err != nil {
			t.Fatalf("%+v: %v\n%v", target, err, fused)
		}
		for i := range want {
			if j := reference.FirstBeyond(got[i], want[i], 0); j >= 0 {
				t.Fatalf("%+v: element %d of result %d is %v, want %v\n%v", target, j, i, got[i].At(j), want[i].At(j), fused)
			}
		}
	}
	return fused
}

// smallNumbers returns an array of integers, all of a byte's values if it holds bytes. Sums
// of their products are exact in any order.
func smallNumbers(random *rand.Rand, t ir.DType, shape ...int) *ir.Array {
	var numbers [7][]byte
	for i := range numbers {
		numbers[i] = ir.Scalar(t, float64(i-3)).Data
	}
	a := ir.NewArray(ir.Type{DType: t, Shape: shape})
	for j := range a.Elements() {
		element := []byte{byte(random.Uint32())}
		if t.Size() > 1 {
			element = numbers[random.IntN(len(numbers))]
		}
		copy(a.Data[j*t.Size():], element)
	}
	return a
}

var everyTarget = []loop.Target{loop.AVX512, loop.AVX2, loop.NEON, loop.Go}

func TestRoundingToHalves(t *testing.T) {
	// Each high half comes with low halves at and around the ties of both types.
	var data []byte
	for high := range 1 << 16 {
		for _, low := range []int{0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff} {
			data = binary.LittleEndian.AppendUint32(data, uint32(high<<16|low))
		}
	}
	x := &ir.Array{Type: ir.Type{DType: ir.F32, Shape: []int{len(data) / 4}}, Data: data}
	for _, half := range []ir.DType{ir.BF16, ir.F16} {
		m, args := functionOf(func(b *rewrite.Builder, xs []*ir.Value) []*ir.Value {
			rounded := b.Convert(xs[0], half)
			return []*ir.Value{rounded, b.Convert(rounded, ir.F32)}
		}, x)
		want := reference.Interpret(t, m, args)
		for _, target := range runnable() {
			got, err := execute(planned(t, m).Module, target, args, true)
			if err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(got[0].Data, want[0].Data) || !bytes.Equal(got[1].Data, want[1].Data) {
				t.Errorf("%s rounds to other bits of %v than the interpreter does", target.Name, half)
			}
		}
	}
}

func TestMovingNarrowElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, narrow := range []ir.DType{ir.BF16, ir.F16, ir.I8} {
		for _, columns := range []int{1, 3, 21} {
			m, args := functionOf(func(b *rewrite.Builder, xs []*ir.Value) []*ir.Value {
				x, index := xs[0], xs[1]
				pad := ir.Attrs{Low: []int{1, 2}, High: []int{0, 1}, Step: []int{1, 2}}
				return []*ir.Value{
					b.Transpose(x, 1, 0),
					b.Emit(ir.Pad, pad, x, b.Const(ir.Scalar(narrow, -2))),
					b.Emit(ir.Concat, ir.Attrs{Axis: 1}, x, x),
					b.Emit(ir.Gather, ir.Attrs{}, x, index),
					b.Emit(ir.ScatterSet, ir.Attrs{}, x, index, b.SliceAxis(x, 0, 1, 2, 1)),
					b.Sum(b.Convert(x, ir.F32), 0),
				}
			}, smallNumbers(random, narrow, 7, columns), ir.ArrayOf([]int32{5, 0}, 2))
			sameBits(t, m, args, everyTarget...)
		}
	}
}

func TestArithmeticOnSignedBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 1001} {
		m, args := functionOf(func(b *rewrite.Builder, xs []*ir.Value) (ys []*ir.Value) {
			for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Rem, ir.Max, ir.Min, ir.And, ir.Xor, ir.Lt} {
				ys = append(ys, b.Op(op, xs...))
			}
			for _, op := range []ir.Op{ir.Sum, ir.Amax, ir.Amin} {
				ys = append(ys, b.Reduce(op, xs[0], 0))
			}
			ys = append(ys, b.Op(ir.Neg, xs[0]), b.Op(ir.Abs, xs[0]))
			for i, y := range ys {
				ys[i] = b.Convert(y, ir.I32) // which shows the bits that a store would drop
			}
			return append(ys, b.Convert(xs[0], ir.U8), b.Convert(xs[0], ir.F64), b.Convert(b.Convert(xs[1], ir.F32), ir.I8))
		}, smallNumbers(random, ir.I8, size), smallNumbers(random, ir.I8, size))
		sameBits(t, m, args, everyTarget...)
	}
}
