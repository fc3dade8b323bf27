package spirv_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// A draft is a function that is being written, or drawn at random.
type draft struct {
	*rewrite.Builder
	*rand.Rand
	ports []ir.Port
	args  map[string]*ir.Array
}

func newDraft(seed uint64) *draft {
	return &draft{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(seed, 1)), args: map[string]*ir.Array{}}
}

func oneOf[T any](d *draft, from ...T) T { return from[d.IntN(len(from))] }

// param returns an input that has no value, for a function that is only lowered.
func (d *draft) param(t ir.DType, shape ...int) *ir.Value {
	d.ports = append(d.ports, ir.Port{Name: fmt.Sprint("x", len(d.ports))})
	return d.Param(ir.Type{DType: t, Shape: shape})
}

func (d *draft) given(a *ir.Array) *ir.Value {
	v := d.param(a.DType, a.Shape...)
	d.args[d.ports[len(d.ports)-1].Name] = a
	return v
}

func (d *draft) filled(t ir.DType, shape []int, element func() float64) *ir.Value {
	a := ir.NewArray(ir.Type{DType: t, Shape: shape})
	for i := range a.Elements() {
		copy(a.Data[i*t.Size():], ir.Scalar(t, element()).Data)
	}
	return d.given(a)
}

// small returns an input of small integers, whose sums and products are exact in any order.
func (d *draft) small(t ir.DType, shape ...int) *ir.Value {
	return d.filled(t, shape, func() float64 {
		if t == ir.U8 || t == ir.Bool {
			return float64(d.IntN(4))
		}
		return float64(d.IntN(7) - 3)
	})
}

// viewed is small, but may lie in memory in another order, backwards, or at an odd place among other elements.
func (d *draft) viewed(t ir.DType, shape ...int) *ir.Value {
	axis := d.IntN(len(shape))
	size := shape[axis]
	switch d.IntN(6) {
	case 0:
		order := d.Perm(len(shape))
		stored := make([]int, len(shape))
		for i, from := range order {
			stored[from] = shape[i]
		}
		return d.Transpose(d.small(t, stored...), order...)
	case 1:
		return d.SliceAxis(d.small(t, shape...), axis, size-1, size, -1)
	case 2:
		more := oneOf(d, 1, 2, 4)
		return d.SliceAxis(d.small(t, slices.Replace(slices.Clone(shape), axis, axis+1, size+more)...), axis, d.IntN(more+1), size, 1)
	}
	return d.small(t, shape...)
}

// shape returns sizes at and around those of vectors, subgroups and workgroups, with at most so many elements.
func (d *draft) shape(rank, most int) []int {
	for {
		shape := make([]int, rank)
		for i := range shape {
			shape[i] = oneOf(d, 1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 31, 32, 33, 64, 100, 129, 256, 257, 1000, 1028, 4099, 20_000)
		}
		if (ir.Type{Shape: shape}).Elements() <= most {
			return shape
		}
	}
}

func (d *draft) module(results ...*ir.Value) *ir.Module {
	f := &ir.Func{Name: "F", Params: d.ports, Body: d.Return(results...)}
	for i := range results {
		f.Results = append(f.Results, ir.Port{Name: fmt.Sprint("y", i)})
	}
	return &ir.Module{Funcs: []*ir.Func{f}}
}

// exact checks that the results equal the interpreter's.
func (d *draft) exact(t *testing.T, how mode, results ...*ir.Value) {
	t.Helper()
	m := d.module(results...)
	want := reference.Interpret(t, m, d.args)
	agree(t, planOf(t, m), d.args, how, func(got []*ir.Array) error {
		for i := range want {
			if j := reference.FirstBeyond(got[i], want[i], 0); j >= 0 {
				return fmt.Errorf("element %d of result %d is %v, want %v", j, i, got[i].At(j), want[i].At(j))
			}
		}
		return nil
	})
}

// close checks that the results differ from the interpreter's only by rounding.
func (d *draft) close(t *testing.T, how mode, results ...*ir.Value) {
	t.Helper()
	m := d.module(results...)
	r := reference.New(t, m, d.args)
	agree(t, planOf(t, m), d.args, how, r.Check)
}
