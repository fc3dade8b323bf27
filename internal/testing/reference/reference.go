// Package reference compares what a back end computes with what the interpreter does.
package reference

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/passes"
)

// A result may differ from the interpreter's by a tolerance times its scale, which is
// its largest element. That is too strict where terms cancel: the gradient of the sum of
// a softmax is zero, and what any back end computes for it is rounding noise. The scale
// is then that of the terms. It is measured, by running the function again with each term
// of each sum slightly off, and seeing how far the result moves. That may overestimate,
// if a ReLU flips, so it never raises the scale above 1.

// A precision says how a type's results are compared.
type precision struct {
	tolerance float64 // some hundreds of roundings for f32, and more for f64
	nudge     float64 // 16 roundings: enough to survive being stored, and rarely enough to cross a jump
	underflow float64 // the scale below which products may have been flushed to zero
}

var precisions = map[ir.DType]precision{
	ir.F32: {tolerance: 1e-4, nudge: 0x1p-19, underflow: 0x1p-103},
	ir.F64: {tolerance: 1e-11, nudge: 0x1p-48, underflow: 0x1p-970},
}

// summing lists the primitives in which terms can cancel.
var summing = []ir.Op{
	ir.Add, ir.Sub, ir.Sum, ir.CumSum, ir.ScatterAdd, ir.Unwindow, ir.Dot, ir.Conv, ir.ConvInput, ir.ConvWeight,
}

// A Reference is a function of primitives, its arguments, and what the interpreter makes of them.
type Reference struct {
	Module  *ir.Module
	Args    map[string]*ir.Array
	Results []*ir.Array
	nudged  [][]*ir.Array // the results of some runs with nudged terms, made when they are first needed
}

// New interprets the one function of m.
func New(t *testing.T, m *ir.Module, args map[string]*ir.Array) *Reference {
	t.Helper()
	return &Reference{Module: m, Args: args, Results: Interpret(t, m, args)}
}

// argList puts arguments in the order of the parameters of m's function.
func argList(m *ir.Module, args map[string]*ir.Array) []*ir.Array {
	var list []*ir.Array
	for _, port := range m.Funcs[0].Params {
		list = append(list, args[port.Name])
	}
	return list
}

// Interpret returns the results of the one function of m.
func Interpret(t *testing.T, m *ir.Module, args map[string]*ir.Array) []*ir.Array {
	t.Helper()
	results, err := interp.Run(context.Background(), m.Funcs[0].Body, argList(m, args), nil)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

// Check says where got first differs from the reference by more than rounding.
func (r *Reference) Check(got []*ir.Array) error {
	for i, want := range r.Results {
		if want.DType.IsHalf() { // they come only from ops that every back end rounds alike
			if j := FirstBeyond(got[i], want, 0); j >= 0 {
				return fmt.Errorf("element %d of result %d, %v, is %v, want %v", j, i, want.Type, got[i].At(j), want.At(j))
			}
			continue
		}
		if !want.DType.IsFloat() {
			if !slices.Equal(got[i].Data, want.Data) {
				return fmt.Errorf("result %d, %v, differs", i, want.Type)
			}
			continue
		}
		p := precisions[want.DType]
		scale := max(largest(want), p.underflow)
		j := FirstBeyond(got[i], want, p.tolerance*scale)
		if j >= 0 && scale < 1 {
			terms, err := r.scaleOfTerms(i)
			if err != nil {
				return err
			}
			scale = max(scale, min(terms, 1))
			j = FirstBeyond(got[i], want, p.tolerance*scale)
		}
		if j >= 0 {
			return fmt.Errorf("element %d of result %d, %v, is %v, want %v at the scale %.3g", j, i, want.Type, got[i].At(j), want.At(j), scale)
		}
	}
	return nil
}

// largest returns the greatest finite magnitude in a.
func largest(a *ir.Array) (most float64) {
	for j := range a.Elements() {
		if v := math.Abs(a.At(j)); v > most && !math.IsInf(v, 0) {
			most = v
		}
	}
	return most
}

// FirstBeyond returns the first place at which two arrays are further apart than limit, or -1.
func FirstBeyond(got, want *ir.Array, limit float64) int {
	for j := range want.Elements() {
		a, b := got.At(j), want.At(j)
		agree := a == b || math.IsNaN(a) && math.IsNaN(b) || math.Abs(a-b) <= limit
		if !agree {
			return j
		}
	}
	return -1
}

// scaleOfTerms estimates how large the terms are of which a result is the sum.
func (r *Reference) scaleOfTerms(result int) (scale float64, err error) {
	const runs = 3 // the nudges of one may cancel by chance
	for len(r.nudged) < runs {
		results, err := interp.Walk(r.Module.Funcs[0].Body, argList(r.Module, r.Args), nudging(uint64(len(r.nudged))))
		if err != nil {
			return 0, err
		}
		r.nudged = append(r.nudged, results)
	}
	want := r.Results[result]
	for _, results := range r.nudged {
		for j := range want.Elements() {
			if moved := math.Abs(results[result].At(j)-want.At(j)) / precisions[want.DType].nudge; moved > scale {
				scale = moved
			}
		}
	}
	return scale, nil
}

// nudging returns a step that evaluates a node with its terms slightly off.
func nudging(seed uint64) interp.Step {
	return func(n *ir.Node, args ...*ir.Array) ([]*ir.Array, error) {
		args = slices.Clone(args)
		for i, arg := range args {
			if arg.DType.IsFloat() && slices.Contains(summing, n.Op) {
				args[i] = nudged(arg, seed<<8|uint64(i))
			}
		}
		return interp.Eval(n, args...)
	}
}

// nudged changes each element by a small random part of it. Equal elements change alike, so ties stay ties.
func nudged(a *ir.Array, seed uint64) *ir.Array {
	moved := ir.NewArray(a.Type)
	for j := range a.Elements() {
		v := a.At(j)
		random := rand.New(rand.NewPCG(math.Float64bits(v), seed))
		v *= 1 + precisions[a.DType].nudge*(2*random.Float64()-1)
		copy(moved.Data[j*a.DType.Size():], ir.Scalar(a.DType, v).Data)
	}
	return moved
}

// Primitives returns c's module without its gradient ops, and its arguments by name.
func Primitives(t *testing.T, c randgraph.Case) (*ir.Module, map[string]*ir.Array) {
	args := map[string]*ir.Array{}
	for i, port := range c.Module.Funcs[0].Params {
		args[port.Name] = c.Args[i]
	}
	m, err := passes.Lower(passes.Checked{Module: c.Module}, passes.Verify())
	if err != nil {
		t.Fatalf("%v\n%v", err, c.Module)
	}
	return m.Module, args
}
