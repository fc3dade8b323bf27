// Package probe evaluates a model's functions in float64, at random arguments
// that pass their checks. The numeric findings and gradtest's gradient checks
// are built on it.
//
// [Shrink] makes a model's varying axes small, [Widen] turns a function to float64, and [Compile]
// derives its gradients. A [Sampler] then finds arguments and makes a [Run], near which
// [Run.Nearby] evaluates the function again, as finite differences need.
//
// This package is gradc's own, and may change in any release.
package probe

import (
	"errors"
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/decompose"
	"github.com/gradc/gradc/passes/pad"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/target"
)

// Widen returns f, as it was built, with F64 for each float and with no bounded
// axis. Callers add what they want to see to its body, and [Compile] that.
func Widen(f *ir.Func) *ir.Func {
	wide := *f
	pad.Run(&wide)
	wide.Body = rewrite.Retype(wide.Body, widest)
	return &wide
}

func widest(t ir.DType) ir.DType {
	if t.IsFloat() {
		return ir.F64
	}
	return t
}

// A Func is a function that is ready to be evaluated.
type Func struct {
	ports []ir.Port
	body  *ir.Region
	limit int // of the nodes that one run evaluates
}

// detached is the Name of a Copy that stands where no gradient passes.
const detached = "detached"

// Compile derives the gradients in body, which takes the parameters of the widened
// function f, and keeps what its results and its checks need.
func Compile(f *ir.Func, body *ir.Region) (*Func, error) {
	// With no result that is a variable, autodiff adds no checks of its own.
	bare := &ir.Func{Name: f.Name, Params: f.Params, Results: make([]ir.Port, len(body.Results)), Body: body}
	m, err := passes.After("autodiff", passes.Checked{Module: &ir.Module{Funcs: []*ir.Func{bare}}}, target.CPU(), passes.Without("attention"))
	if err != nil {
		return nil, err
	}
	body = rewrite.Apply(m.Funcs[0].Body, func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		switch {
		case n.Op.Is(ir.Marker) && n.Op.Is(ir.Flat):
			return b.EmitNode(ir.Copy, ir.Attrs{Name: detached}, nil, n.Args...)
		case n.Op == ir.ReLU: // by a comparison, which Nearby can hold
			x := n.Args[0]
			return []*ir.Value{b.Select(b.Op(ir.Le, x, b.Like(x, 0)), b.Like(x, 0), x)}
		case n.Op == ir.HostStart, n.Op == ir.HostWait:
			return n.Args
		}
		return nil
	})
	body = prune.Region(decompose.Region(prune.Region(body)))
	nodes := total(body, func(*ir.Node) float64 { return 1 })
	return &Func{f.Params, body, int(min(nodes, 1<<30))}, nil
}

// maxIterations is how long a While may run. At random arguments it may never end.
const maxIterations = 2000

var errEndless = errors.New("a While does not end")

// total returns the most that the costs of the nodes add up to in one run of r.
func total(r *ir.Region, cost func(*ir.Node) float64) (sum float64) {
	for _, n := range r.Nodes {
		iterations := 1
		switch n.Op {
		case ir.Scan:
			iterations = n.Attrs.Count
		case ir.While:
			iterations = maxIterations
		}
		sum += cost(n)
		for _, inner := range n.Regions {
			sum += float64(iterations) * total(inner, cost)
		}
	}
	return sum
}

// Work estimates what one run of f takes: the elements that it computes, and the multiplications in its matmuls and convolutions.
func (f *Func) Work() float64 {
	return total(f.body, func(n *ir.Node) float64 {
		if len(n.Results) == 0 {
			return 0
		}
		out := float64(n.Results[0].Elements())
		if n.Op.Is(ir.Routine) {
			rows, columns := rewrite.Sides(n.Args[0])
			return max(out, float64(n.Args[0].Elements())) * float64(min(rows, columns))
		}
		switch n.Op {
		case ir.Dot, ir.Conv, ir.ConvInput, ir.ConvWeight:
			// Operands of m*k and k*n elements, and a result of m*n, take m*k*n.
			return max(out, math.Sqrt(out*float64(n.Args[0].Elements())*float64(n.Args[1].Elements())))
		}
		return out
	})
}

// Body returns the primitives that f evaluates.
func (f *Func) Body() *ir.Region { return f.body }

// A Watcher is shown each node that a run evaluates, with its results.
type Watcher func(n *ir.Node, results []*ir.Array)

// A Run is one evaluation of a function.
type Run struct {
	Args, Results []*ir.Array

	f         *Func
	evaluated int           // how many nodes
	held      [][]*ir.Array // the results of those that pass no gradient
}

// Run evaluates f. watch may be nil. If a check fails, the error is an
// [*interp.CheckError], and the run says how far it got.
func (f *Func) Run(args []*ir.Array, watch Watcher) (r *Run, err error) {
	r = &Run{Args: args, f: f}
	r.Results, err = interp.Walk(f.body, args, func(n *ir.Node, args ...*ir.Array) ([]*ir.Array, error) {
		r.evaluated++
		if r.evaluated > f.limit {
			return nil, errEndless
		}
		results, err := interp.Eval(n, args...)
		if err != nil {
			return nil, err
		}
		if StopsGradient(n) {
			r.held = append(r.held, results)
		}
		if watch != nil {
			watch(n, results)
		}
		return results, nil
	})
	return r, err
}

// Nearby evaluates the function at other arguments, as its gradient sees it: what
// is detached, rounded or compared stays as it was in r. So the same nodes run in
// the same order, and no branch or mask changes. Checks are not made.
func (r *Run) Nearby(args []*ir.Array, watch Watcher) ([]*ir.Array, error) {
	held := r.held
	return interp.Walk(r.f.body, args, func(n *ir.Node, args ...*ir.Array) (results []*ir.Array, err error) {
		switch {
		case n.Op == ir.Check, n.Op == ir.CheckFinite:
			results = args[:1]
		case StopsGradient(n):
			results = held[0]
			held = held[1:]
		default:
			results, err = interp.Eval(n, args...)
		}
		if watch != nil && err == nil {
			watch(n, results)
		}
		return results, err
	})
}

// StopsGradient reports whether [Run.Nearby] holds the results of n still.
func StopsGradient(n *ir.Node) bool {
	if n.Op == ir.LU {
		return false // the ops that read its results send their gradients around it
	}
	isFloat := func(v *ir.Value) bool { return v.DType.IsFloat() }
	return n.Op.Is(ir.Flat) || n.Op == ir.Copy && n.Attrs.Name == detached ||
		slices.ContainsFunc(n.Args, isFloat) && !slices.ContainsFunc(n.Results, isFloat)
}

// Shifted returns the arguments of r, with scale times direction added to the i'th.
func (r *Run) Shifted(i int, direction *ir.Array, scale float64) []*ir.Array {
	args := slices.Clone(r.Args)
	args[i] = Shift(args[i], direction, scale)
	return args
}

// Shift returns x plus scale times direction.
func Shift(x, direction *ir.Array, scale float64) *ir.Array {
	return generate(x.Type, func(i int) float64 { return x.At(i) + scale*direction.At(i) })
}

// generate returns an array with the given elements.
func generate(t ir.Type, element func(i int) float64) *ir.Array {
	a := ir.NewArray(t)
	if t.DType == ir.F64 {
		elems := ir.Elems[float64](a)
		for i := range elems {
			elems[i] = element(i)
		}
		return a
	}
	for i := range t.Elements() {
		copy(a.Data[i*t.DType.Size():], ir.Scalar(t.DType, element(i)).Data)
	}
	return a
}
