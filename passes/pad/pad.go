// Package pad removes bounded axes: those whose length is known only at run
// time, as after a selection by a mask. Such an axis has a fixed size, and the
// elements beyond its length are padding. The pass computes at the full size, and
// masks the padding wherever it could reach a result, a check or a gradient:
//
//	%a: f32[%n≤4] = limit %x, %n        %inside = lt (iota), %n
//	                                    %a = select %inside, %x, 0
//	%e: f32[%n≤4] = exp %a          →   %e = exp %a
//	%y: f32[]     = prod %e             %m = select %inside, %e, 1
//	                                    %y = prod %m
//
// Padding may hold anything, NaN included, and so may its gradient. Every way
// into and out of the bounded values is therefore an [ir.Select], whose
// derivative is again a Select. That is why the pass runs before autodiff, which
// then needs to know nothing of bounds. Between those ways in and out, as at the
// exp above, nothing is masked.
//
// This package is gradc's own, and may change in any release.
package pad

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// Run removes f's bounds. A bounded output gains a result that gives its length.
func Run(f *ir.Func) {
	if !hasBounds(f.Body) {
		return
	}
	p := pad(f.Body, guardedBackwards(f))
	f.Results = slices.Clone(f.Results)
	for i, v := range f.Body.Results {
		if v.Bound != nil {
			output := f.Results[i]
			f.Results = append(f.Results, ir.Port{Role: ir.RoleLength, Name: output.Name, Axis: v.Bound.Axis, Pos: output.Pos})
			p.b.Region.Results = append(p.b.Region.Results, p.m[v.Bound.Len])
		}
	}
	f.Body = p.b.Region
}

func hasBounds(r *ir.Region) bool { return r.Has(ir.Limit) }

// A padder copies one region.
type padder struct {
	b          *rewrite.Builder
	m          rewrite.Mapping
	guarded    map[*ir.Node]bool // the Backwards whose loss must be finite
	reductions []*ir.Node        // over a bounded axis, so far
	anyLength  map[axisOf]bool   // the answers of fitsAnyLength
}

type axisOf struct {
	v    *ir.Value
	axis int
}

// pad copies r without its bounds. A bounded result gets zeros for its padding.
func pad(r *ir.Region, guarded map[*ir.Node]bool) *padder {
	b, m := rewrite.Begin(r)
	p := &padder{b: b, m: m, guarded: guarded, anyLength: map[axisOf]bool{}}
	for _, n := range r.Nodes {
		p.b.Origin = n.Origin
		p.m.Set(n.Results, p.node(n))
	}
	for _, v := range r.Results {
		result := p.m[v]
		if v.Bound != nil {
			p.b.Origin = v.Def.Origin
			result = p.fill(result, *v.Bound, 0)
		}
		p.b.Region.Results = append(p.b.Region.Results, result)
	}
	return p
}

// inside returns whether each element of a tensor of the given shape is within the bound.
func (p *padder) inside(shape []int, bound ir.Bound) *ir.Value {
	return p.b.Op(ir.Lt, p.b.Iota(shape, bound.Axis), p.b.Broadcast(p.m[bound.Len], shape, nil))
}

func (p *padder) hasElements(bound ir.Bound) *ir.Value {
	length := p.m[bound.Len]
	return p.b.Op(ir.Lt, p.b.Like(length, 0), length)
}

// fill returns x, a new value, with c beyond the bound.
func (p *padder) fill(x *ir.Value, bound ir.Bound, c float64) *ir.Value {
	return p.b.Select(p.inside(x.Shape, bound), x, p.b.Broadcast(p.b.Const(extreme(x.DType, c)), x.Shape, nil))
}

// extreme returns c as a scalar of the type t, in which an infinity is its lowest or highest value.
func extreme(t ir.DType, c float64) *ir.Array {
	if !math.IsInf(c, 0) || t.IsFloat() {
		return ir.Scalar(t, c)
	}
	lowest, highest := ir.Scalar(t, 0), ir.Scalar(t, math.MaxUint8)
	switch t {
	case ir.I64:
		lowest, highest = ir.ArrayOf([]int64{math.MinInt64}), ir.ArrayOf([]int64{math.MaxInt64})
	case ir.I32:
		lowest, highest = ir.Scalar(t, math.MinInt32), ir.Scalar(t, math.MaxInt32)
	case ir.I8:
		lowest, highest = ir.Scalar(t, math.MinInt8), ir.Scalar(t, math.MaxInt8)
	}
	if c < 0 {
		return lowest
	}
	return highest
}

// identity holds the element that each op which combines elements ignores, if that is not 0.
var identity = map[ir.Op]float64{
	ir.Prod: 1,
	ir.Amax: math.Inf(-1), ir.ArgMax: math.Inf(-1), ir.LogSumExp: math.Inf(-1), ir.Softmax: math.Inf(-1), ir.LogSoftmax: math.Inf(-1),
	ir.Amin: math.Inf(1), ir.ArgMin: math.Inf(1),
}

// node emits what stands for n, and returns its results.
func (p *padder) node(n *ir.Node) []*ir.Value {
	b, args := p.b, p.m.Get(n.Args)
	first := slices.IndexFunc(n.Args, func(x *ir.Value) bool { return x.Bound != nil })
	switch {
	case n.Op == ir.Limit:
		return []*ir.Value{p.fill(args[0], *n.Results[0].Bound, 0)}
	case n.Op == ir.Padded && first < 0:
		return args[:1]
	case n.Op == ir.Padded:
		x := n.Args[0]
		return []*ir.Value{b.Select(p.inside(x.Shape, *x.Bound), args[0], b.Broadcast(args[1], x.Shape, nil))}
	case n.Op == ir.Backward && p.guarded[n]:
		args[0] = p.explainEmptyMeans(n, args[0])
	}
	if first < 0 || n.Op == ir.Grad {
		var regions []*ir.Region
		for _, r := range n.Regions {
			regions = append(regions, pad(r, p.guarded).b.Region)
		}
		return b.EmitNode(n.Op, *n.Attrs, regions, args...)
	}
	return p.bounded(n, args, first)
}

// bounded is [padder.node] for a node whose first bounded operand is at the place first.
func (p *padder) bounded(n *ir.Node, args []*ir.Value, first int) []*ir.Value {
	x := n.Args[first]
	bound := *x.Bound
	// An op combines the elements of the bounded axis if it runs along that axis, or reduces it away.
	along := (n.Op == ir.Softmax || n.Op == ir.LogSoftmax || n.Op == ir.CumSum) && n.Attrs.Axis == bound.Axis
	combines := along || n.Results[0].Bound == nil
	// The gradient of a weight sums the other operand's rows, and 0 * NaN is NaN.
	bilinear := n.Op == ir.Dot || n.Op == ir.Conv || n.Op == ir.ConvInput

	shared := false // whether an operand's gradient is a sum over the bounded axis
	for i, arg := range n.Args {
		axis := partner(n, first, i)
		if axis < 0 {
			shared = shared || arg.DType.IsFloat()
			continue
		}
		p.requireOneLength(n, x, arg, axis)
		// An unbounded operand enters the bounded values here, and must get no gradient from the padding.
		_, constant := rewrite.Uniform(arg)
		entering := arg.Bound == nil && arg.DType.IsFloat() && !constant
		own := ir.Bound{Axis: axis, Len: bound.Len}
		switch {
		case combines:
			args[i] = p.fill(args[i], own, identity[n.Op])
		case entering, bilinear:
			args[i] = p.fill(args[i], own, 0)
		}
	}
	if combines && n.Op.Is(ir.Reduction) {
		p.reductions = append(p.reductions, n)
	}
	switch {
	case n.Op == ir.Check:
		args[1] = p.fill(args[1], bound, 1)
	case n.Op == ir.CheckFinite:
		args[0] = p.fill(args[0], bound, 0)
	case combines && n.Op == ir.Mean:
		return []*ir.Value{p.mean(n, args[0])}
	case combines && slices.Contains([]ir.Op{ir.Amax, ir.Amin, ir.ArgMax, ir.ArgMin}, n.Op):
		ok := p.hasElements(bound)
		p.check(ok, ok, diag.EmptyMask, "%s needs an element, but nothing was selected", called(n))
	}
	results := p.b.EmitNode(n.Op, *n.Attrs, nil, args...)
	// Masking the result masks its cotangent, whose padding the derivative would otherwise add up.
	if bound := n.Results[0].Bound; bound != nil && (along || shared) {
		return []*ir.Value{p.fill(results[0], *bound, 0)}
	}
	return results
}

// partner returns the axis of n's operand i that runs with the bounded axis of
// the operand first, or -1.
func partner(n *ir.Node, first, i int) int {
	axis := n.Args[first].Bound.Axis
	to := n.ResultAxis(first, axis)
	switch {
	case i == first, n.Op == ir.Backward:
		return axis
	case to < 0 && n.Op == ir.Dot:
		letters := []string{n.Attrs.Formula.X, n.Attrs.Formula.Y}
		return slices.Index([]byte(letters[i]), letters[first][axis])
	case to < 0 && n.Op == ir.ScatterAdd && i > 0: // the index and the update
		return axis + (i-first)*(n.Attrs.Axis-n.Attrs.Batch)
	}
	for other := range n.Args[i].Rank() {
		if to >= 0 && n.ResultAxis(i, other) == to {
			return other
		}
	}
	return -1
}

// requireOneLength makes the call fail unless an axis of y is as long as the selection x.
func (p *padder) requireOneLength(n *ir.Node, x, y *ir.Value, axis int) {
	length := p.m[x.Bound.Len]
	switch {
	case y.Bound != nil && y.Bound.Len != x.Bound.Len:
		ok := p.b.Op(ir.Eq, length, p.m[y.Bound.Len])
		p.check(ok, ok, diag.LengthMismatch, "%s: the two selections have different lengths", called(n))
	case y.Bound == nil && !p.fitsAnyLength(y, axis):
		ok := p.b.Op(ir.Eq, length, p.b.Like(length, float64(y.Shape[axis])))
		p.check(ok, ok, diag.LengthMismatch, "%s: the selection is shorter than the whole %v that it meets, which needs the same mask", called(n), y.Type)
	}
}

// fitsAnyLength reports whether v holds no data of its own along axis, as
// something broadcast, counted or drawn does.
func (p *padder) fitsAnyLength(v *ir.Value, axis int) bool {
	n := v.Def
	fits, known := p.anyLength[axisOf{v, axis}]
	if known || n == nil {
		return fits
	}
	fits = n.Op == ir.Iota || n.Op == ir.Random || n.Op.Is(ir.Elementwise) || n.Op == ir.Broadcast || n.Op == ir.Transpose
	// If the axis comes from operands, they decide, whatever the op.
	for i, arg := range n.Args {
		for from := range arg.Rank() {
			if n.ResultAxis(i, from) != axis {
				continue
			}
			fits = p.fitsAnyLength(arg, from)
			if !fits {
				p.anyLength[axisOf{v, axis}] = false
				return false
			}
		}
	}
	p.anyLength[axisOf{v, axis}] = fits
	return fits
}

func (p *padder) check(x, ok *ir.Value, code diag.Code, format string, args ...any) *ir.Value {
	return p.b.Emit(ir.Check, ir.Attrs{Code: code, Message: fmt.Sprintf(format, args...)}, x, ok)
}

// called returns the name by which the user knows n.
func called(n *ir.Node) string {
	if n.Call == "" {
		return string(n.Op)
	}
	return n.Call
}
