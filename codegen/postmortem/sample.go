package postmortem

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/view"
)

// A sampler interprets a region for chosen elements of its values, and computes
// only the elements that those depend on.
type sampler struct {
	ctx     context.Context
	host    Host
	region  *ir.Region
	args    []ir.Array
	singles map[int]*block           // the blocks of one element, by its index
	wholes  map[*ir.Node][]*ir.Array // the results of nodes that cannot be sampled, and of long reductions
}

func newSampler(ctx context.Context, host Host, r *ir.Region, args []ir.Array) *sampler {
	return &sampler{ctx: ctx, host: host, region: r, args: args, singles: map[int]*block{}, wholes: map[*ir.Node][]*ir.Array{}}
}

// A block is the elements of a region's values at some flat indices.
type block struct {
	*sampler
	index  []int
	values map[*ir.Value]*ir.Array
}

// newBlock returns the block at index. Those of one element are kept, and so a row's
// reduction is computed once for all the elements of the row.
func (s *sampler) newBlock(index []int) *block {
	if len(index) == 1 && s.singles[index[0]] != nil {
		return s.singles[index[0]]
	}
	b := &block{sampler: s, index: index, values: map[*ir.Value]*ir.Array{}}
	if len(index) == 1 {
		s.singles[index[0]] = b
	}
	return b
}

// sample returns the element of v at the flat index i.
func (s *sampler) sample(v *ir.Value, i int) *ir.Array { return s.newBlock([]int{i}).of(v) }

func (s *sampler) operand(param *ir.Value) *ir.Array {
	return &s.args[slices.Index(s.region.Params, param)]
}

// of returns the block's elements of v, as a vector.
func (b *block) of(v *ir.Value) *ir.Array {
	if b.values[v] == nil {
		b.values[v] = b.compute(v)
	}
	return b.values[v]
}

func (b *block) compute(v *ir.Value) *ir.Array {
	n, t := v.Def, ir.Type{DType: v.DType, Shape: []int{len(b.index)}}
	switch {
	case n == nil:
		return pick(b.operand(v), b.index)
	case n.Op == ir.Const:
		return pick(n.Attrs.Data, b.index)
	case n.Op == ir.Check || n.Op == ir.CheckFinite:
		return b.of(n.Args[0])
	case n.Op.Is(ir.View) || n.Op == ir.Iota:
		return b.viewed(v)
	case n.Op.Is(ir.Elementwise):
		args := make([]*ir.Array, len(n.Args))
		for i, arg := range n.Args {
			args[i] = b.of(arg)
		}
		return interp.Apply(n.Op, n.Attrs, t, args...)
	case n.Op == ir.Gather:
		return b.newBlock(b.gathered(n, b.index)).of(n.Args[0])
	case isOpaque(n):
		return pick(b.whole(n)[v.Index], b.index)
	case len(b.index) == 1:
		return b.fold(n, b.index[0])
	}
	result := ir.NewArray(t)
	for j, i := range b.index {
		copy(result.Data[j*t.DType.Size():], b.sample(v, i).Data)
	}
	return result
}

func (b *block) viewed(v *ir.Value) *ir.Array {
	base := view.Base(v)
	if view.IsAlias(v) {
		return b.of(base)
	}
	layout, _ := view.Of(v)
	if base.Elements() == 1 && base.Op() != ir.Iota {
		return repeat(b.sample(base, 0), len(b.index))
	}
	places := make([]int, len(b.index))
	for j, i := range b.index {
		places[j] = place(layout, i)
	}
	if base.Op() == ir.Iota {
		result := ir.NewArray(ir.Type{DType: ir.I32, Shape: []int{len(places)}})
		for j, at := range places {
			ir.Elems[int32](result)[j] = int32(at)
		}
		return result
	}
	if slices.Min(places) == slices.Max(places) {
		return repeat(b.sample(base, places[0]), len(places))
	}
	return b.newBlock(places).of(base)
}

// fold returns the i'th element of a node that combines terms, or moves one.
func (s *sampler) fold(n *ir.Node, i int) *ir.Array {
	reduction := ir.Sum
	if n.Op.Is(ir.Reduction) {
		reduction = n.Op
	}
	combine := map[ir.Op]ir.Op{ir.Sum: ir.Add, ir.Prod: ir.Mul, ir.Amax: ir.Max, ir.Amin: ir.Min}[reduction]
	t := ir.Type{DType: n.Results[0].DType, Shape: []int{1}}
	var total *ir.Array
	for factors := range s.terms(n, i) {
		part := multiply(factors)
		if part.Elements() > 1 {
			part = interp.Apply(reduction, &ir.Attrs{Axes: []int{0}}, t, part)
		}
		if total != nil {
			part = interp.Apply(combine, &ir.Attrs{}, t, total, part)
		}
		total = part
		if math.IsNaN(total.At(0)) {
			break // no later term can change it
		}
		if s.isLong(n) && s.reduced(n) != nil {
			return pick(s.reduced(n), []int{i})
		}
	}
	return cmp.Or(total, ir.NewArray(t))
}

func multiply(factors []factor) *ir.Array {
	x := factors[0].elements()
	if len(factors) == 1 {
		return x
	}
	return interp.Apply(ir.Mul, &ir.Attrs{}, x.Type, x, factors[1].elements())
}

// isOpaque reports whether n can only be interpreted whole. Such a node is never part of
// a kernel with floats, but a cached value may be made with one, and a routine is one.
func isOpaque(n *ir.Node) bool {
	return len(n.Regions) > 0 || n.Op == ir.ArgSort || n.Op.Is(ir.Routine)
}

func (s *sampler) whole(n *ir.Node) []*ir.Array {
	if s.wholes[n] != nil {
		return s.wholes[n]
	}
	args := make([]*ir.Array, len(n.Args))
	call := &ir.Region{Nodes: []*ir.Node{n}, Params: n.Args, Results: n.Results}
	for i, arg := range n.Args {
		args[i] = s.all(arg)
	}
	results, err := interp.Run(s.ctx, call, args, nil)
	if err != nil { // the context has ended, and the results will be dropped
		for _, v := range n.Results {
			results = append(results, ir.NewArray(v.Type))
		}
	}
	s.wholes[n] = results
	return results
}

// all returns every element of v.
func (s *sampler) all(v *ir.Value) *ir.Array {
	result := ir.NewArray(v.Type)
	for index := range blocks(view.Dense(v.Elements()), v.Elements()) {
		copy(result.Data[index[0]*v.DType.Size():], s.newBlock(index).of(v).Data)
	}
	return result
}

// pick returns the elements of x at some flat indices.
func pick(x *ir.Array, index []int) *ir.Array {
	result := ir.NewArray(ir.Type{DType: x.DType, Shape: []int{len(index)}})
	switch x.DType.Size() {
	case 8:
		pickInto(ir.Elems[int64](result), ir.Elems[int64](x), index)
	case 4:
		pickInto(ir.Elems[int32](result), ir.Elems[int32](x), index)
	case 2:
		pickInto(ir.Elems[dtype.Float16](result), ir.Elems[dtype.Float16](x), index)
	case 1:
		pickInto(result.Data, x.Data, index)
	}
	return result
}

func pickInto[T any](dst, src []T, index []int) {
	for j, i := range index {
		dst[j] = src[i]
	}
}

// repeat returns a vector of count copies of x's one element.
func repeat(x *ir.Array, count int) *ir.Array {
	if count == 1 {
		return x
	}
	result := ir.NewArray(ir.Type{DType: x.DType, Shape: []int{count}})
	for filled := copy(result.Data, x.Data); filled < len(result.Data); filled *= 2 {
		copy(result.Data[filled:], result.Data[:filled])
	}
	return result
}
