package autodiff

import (
	"slices"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// A Vmap's region is written for one sample. Batching inlines it, and gives each
// value that differs between the samples a leading axis for them:
//
//	%y: f32[8,2] = vmap %xs, %w count=8 scanned=1 (%x: f32[3], %w: f32[2,3]) {
//	  return (dot %x, (exp %w) formula="k,nk->n")
//	}
//	→
//	%y: f32[8,2] = dot %xs, (exp %w) formula="ak,nk->an"
//
// Each node takes the first of these ways that is open to it:
//
//  1. If no operand varies, it is computed once, as the exp is above.
//  2. Its op is widened by the new axis, as the dot is.
//  3. If it is a composite, its definition is batched.
//  4. It alone runs in a Scan over the samples.

// A batcher rewrites the work for one sample into the work for all.
type batcher struct {
	b    *rewrite.Builder
	size int // the number of samples
}

// A batch stands for a value of every sample.
type batch struct {
	value  *ir.Value
	varies bool // if so, value's first axis is the samples'; if not, they all share value
}

// vmap emits what a Vmap with the attributes a computes.
func vmap(b *rewrite.Builder, a ir.Attrs, body *ir.Region, args []*ir.Value) []*ir.Value {
	if a.Count == 0 || !canBatch(body, a.Count) {
		return b.EmitNode(ir.Scan, a, []*ir.Region{body}, args...)
	}
	in := varying(args)
	for i := a.Scanned; i < len(in); i++ {
		in[i].varies = false // a capture
	}
	v := batcher{b, a.Count}
	return v.full(v.inline(body, in)...)
}

// canBatch reports whether r makes no host call, and its values have room for one more axis.
func canBatch(r *ir.Region, size int) bool {
	tooLarge := func(v *ir.Value) bool {
		return ir.Type{DType: v.DType, Shape: lead(size, v.Shape)}.Validate() != nil
	}
	for n := range r.All() {
		if n.Op == ir.HostStart || n.Op == ir.HostWait ||
			slices.ContainsFunc(n.Args, tooLarge) || slices.ContainsFunc(n.Results, tooLarge) {
			return false
		}
	}
	return true
}

func varying(values []*ir.Value) []batch {
	batches := make([]batch, len(values))
	for i, value := range values {
		batches[i] = batch{value, true}
	}
	return batches
}

func values(batches []batch) []*ir.Value {
	list := make([]*ir.Value, len(batches))
	for i, x := range batches {
		list[i] = x.value
	}
	return list
}

// full returns each of xs with an axis for the samples.
func (v batcher) full(xs ...batch) []*ir.Value {
	list := values(xs)
	for i, x := range xs {
		if !x.varies {
			list[i] = v.b.Unreduce(x.value, lead(v.size, x.value.Shape), 0)
		}
	}
	return list
}

// inline batches r's nodes, with args for its parameters, and returns its results.
func (v batcher) inline(r *ir.Region, args []batch) []batch {
	defer func(outer ir.Origin) { v.b.Origin = outer }(v.b.Origin)
	m := map[*ir.Value]batch{}
	set := func(old []*ir.Value, batches []batch) {
		for i, value := range old {
			m[value] = batches[i]
		}
	}
	get := func(old []*ir.Value) []batch {
		batches := make([]batch, len(old))
		for i, value := range old {
			batches[i] = m[value]
		}
		return batches
	}
	set(r.Params, args)
	for _, n := range r.Nodes {
		v.b.Origin = n.Origin
		set(n.Results, v.node(n, get(n.Args)))
	}
	return get(r.Results)
}

// node batches n, and returns its results.
func (v batcher) node(n *ir.Node, args []batch) []batch {
	varies := slices.ContainsFunc(args, func(x batch) bool { return x.varies })
	if !varies || n.Op == ir.Barrier { // which passes each operand on as it is
		results := varying(v.b.Copy(n, values(args)...))
		for i := range results {
			results[i].varies = n.Op == ir.Barrier && args[i].varies
		}
		return results
	}
	results := v.widen(n, args)
	if results != nil {
		return varying(results)
	}
	if n.Op.Is(ir.Composite) {
		return v.inline(v.wrap(n, decompose.Step), args)
	}
	return varying(v.loop(n, args))
}

// wrap returns a region that takes n's operands, and returns what emit makes of n.
func (v batcher) wrap(n *ir.Node, emit rewrite.Rule) *ir.Region {
	b := v.b.Nested(rewrite.Types(n.Args)...)
	inner := *n
	inner.Args = b.Region.Params
	return b.Return(emit(b, &inner)...)
}

// loop runs n for one sample after another, which suits any op.
func (v batcher) loop(n *ir.Node, args []batch) []*ir.Value {
	body := v.wrap(n, func(b *rewrite.Builder, n *ir.Node) []*ir.Value { return b.Copy(n, n.Args...) })
	var mapped, shared []int
	for i, x := range args {
		if x.varies {
			mapped = append(mapped, i)
		} else {
			shared = append(shared, i)
		}
	}
	order := slices.Concat(mapped, shared)
	body.Params = rewrite.Pick(body.Params, order)
	a := ir.Attrs{Count: v.size, Scanned: len(mapped)}
	return v.b.EmitNode(ir.Scan, a, []*ir.Region{body}, rewrite.Pick(values(args), order)...)
}

// widen emits n with one more axis, or returns nil if its op cannot have one.
func (v batcher) widen(n *ir.Node, args []batch) []*ir.Value {
	b, a := v.b, *n.Attrs
	if a.To.DType.IsValid() || a.To.Shape != nil || n.Op == ir.Reshape || n.Op == ir.Broadcast {
		a.To = ir.Type{DType: n.Results[0].DType, Shape: lead(v.size, n.Results[0].Shape)}
	}
	switch n.Op {
	case ir.Reshape:
		// Its only attribute is To.
	case ir.Broadcast, ir.Transpose:
		a.Axes = lead(0, shift(a.Axes))
	case ir.Window, ir.Unwindow, ir.Standardize:
		a.Axes = shift(a.Axes)
	case ir.Concat, ir.CumSum, ir.ArgSort, ir.Softmax, ir.LogSoftmax, ir.ArgMax, ir.ArgMin:
		a.Axis++
	case ir.Slice:
		a.Start = lead(0, a.Start)
		a.Size = lead(v.size, a.Size)
		a.Step = lead(1, a.Step)
	case ir.Pad:
		if args[1].varies {
			return nil // a Pad has one fill
		}
		a.Low = lead(0, a.Low)
		a.High = lead(0, a.High)
		a.Step = lead(1, a.Step)
		return b.EmitNode(n.Op, a, nil, values(args)...)
	case ir.Gather, ir.ScatterAdd, ir.ScatterSet, ir.ScatterMax, ir.ScatterMin, ir.ScatterDrop:
		if n.Op == ir.Gather && a.Batch == 0 && !args[0].varies {
			// A shared table is not repeated: the samples are just more indices.
			gathered := b.Emit(n.Op, a, values(args)...)
			return []*ir.Value{toFront(b, gathered, a.Axis)}
		}
		a.Axis++
		a.Batch++
	case ir.Dot:
		sample := rewrite.SpareLetter(a.Formula.X + a.Formula.Y)
		if args[0].varies {
			a.Formula.X = sample + a.Formula.X
		}
		if args[1].varies {
			a.Formula.Y = sample + a.Formula.Y
		}
		a.Formula.Out = sample + a.Formula.Out
		return b.EmitNode(n.Op, a, nil, values(args)...)
	case ir.Conv, ir.ConvInput:
		return v.conv(n, args)
	case ir.TriangularSolve, ir.Solve:
		return v.solve(n, args)
	case ir.Scan:
		return v.scan(n, args)
	case ir.Cond:
		if args[0].varies {
			return nil // each sample runs its own branch, and no other
		}
		return v.call(n, args, args[1:])
	case ir.Attention, ir.AttentionGrad: // whose regions are for one element
		return b.Copy(n, v.full(args...)...)
	case ir.Checkpoint:
		return v.call(n, args, args)
	case ir.Custom:
		// Each sample has its own gradients. The region takes a cotangent, like the result, before the operands.
		args = v.varied(args, 1+len(n.Regions[0].Results))
		return v.call(n, args, slices.Concat(args[:1], args))
	default:
		if n.Op.Is(ir.Reduction) {
			a.Axes = shift(a.Axes)
		} else if !n.Op.Is(ir.Elementwise) && !n.Op.IsMatrix() {
			return nil
		}
	}
	return b.EmitNode(n.Op, a, nil, v.full(args...)...)
}

// toFront moves an axis of x before the others.
func toFront(b *rewrite.Builder, x *ir.Value, axis int) *ir.Value {
	return b.Transpose(x, lead(axis, rewrite.OtherAxes(x.Rank(), []int{axis}))...)
}

// conv treats the samples as more images, if they share the weight.
func (v batcher) conv(n *ir.Node, args []batch) []*ir.Value {
	x, y, a := n.Args[0], n.Results[0], *n.Attrs
	images := v.size * x.Shape[0]
	if args[1].varies || images > limits.Size {
		return nil
	}
	if n.Op == ir.ConvInput {
		a.To.Shape = lead(images, y.Shape[1:])
	}
	merged := v.b.Reshape(args[0].value, lead(images, x.Shape[1:])...)
	all := v.b.Emit(n.Op, a, merged, args[1].value)
	return []*ir.Value{v.b.Reshape(all, lead(v.size, y.Shape)...)}
}

// solve treats the samples as more columns of the right-hand side, if they share the matrix.
func (v batcher) solve(n *ir.Node, args []batch) []*ir.Value {
	shape := n.Results[0].Shape
	last := len(shape) - 1
	columns := shape[last] * v.size
	if args[0].varies || slices.ContainsFunc(args[2:], func(x batch) bool { return x.varies }) || columns > limits.Size {
		return v.b.Copy(n, v.full(args...)...)
	}
	operands := values(args)
	samplesLast := v.b.Transpose(operands[1], append(rewrite.OtherAxes(1+len(shape), []int{0}), 0)...)
	operands[1] = v.b.Reshape(samplesLast, slices.Concat(shape[:last], []int{columns})...)
	x := v.b.Reshape(v.b.Copy(n, operands...)[0], samplesLast.Shape...)
	return []*ir.Value{toFront(v.b, x, len(shape))}
}

// varied returns args with an axis for the samples on each of the first count.
func (v batcher) varied(args []batch, count int) []batch {
	return slices.Concat(varying(v.full(args[:count]...)), args[count:])
}

// call emits n with regions that work on all samples. Each of a region's
// parameters varies if its counterpart in like does, and all its results vary.
func (v batcher) call(n *ir.Node, args, like []batch) []*ir.Value {
	var regions []*ir.Region
	for _, r := range n.Regions {
		inner := batcher{v.b.Nested(), v.size}
		params := make([]batch, len(r.Params))
		for i, p := range r.Params {
			t := p.Type
			if like[i].varies {
				t.Shape = lead(v.size, t.Shape)
			}
			params[i] = batch{inner.b.Param(t), like[i].varies}
		}
		results := inner.full(inner.inline(r, params)...)
		regions = append(regions, inner.b.Return(results...))
	}
	// The result is never nil, even for a node that has none.
	return append([]*ir.Value{}, v.b.EmitNode(n.Op, *n.Attrs, regions, values(args)...)...)
}

// scan keeps the iterations' axis first while the loop runs.
func (v batcher) scan(n *ir.Node, args []batch) []*ir.Value {
	a := *n.Attrs
	args = v.varied(args, a.Carries)
	for i := a.Carries; i < a.Carries+a.Scanned; i++ {
		if args[i].varies {
			args[i].value = toFront(v.b, args[i].value, 1)
		}
	}
	results := v.call(n, args, args)
	for i := a.Carries; i < len(results); i++ {
		results[i] = toFront(v.b, results[i], 1)
	}
	return results
}
