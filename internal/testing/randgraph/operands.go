package randgraph

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func pick[T any](g *generator, list ...T) T { return list[g.rng.IntN(len(list))] }

func (g *generator) chance(oneIn int) bool { return g.rng.IntN(oneIn) == 0 }

func (g *generator) between(low, high int) int { return low + g.rng.IntN(high-low+1) }

// list returns n numbers from low to high.
func (g *generator) list(n, low, high int) []int {
	var list []int
	for range n {
		list = append(list, g.between(low, high))
	}
	return list
}

func (g *generator) size() int {
	if g.emptyOneIn > 0 && g.chance(g.emptyOneIn) {
		return 0
	}
	return pick(g, g.sizes...)
}

// shape leaves room for an op to make a result a few times as large.
func (g *generator) shape(rank int) []int {
	for {
		var shape []int
		for range rank {
			shape = append(shape, g.size())
		}
		if elements(shape) <= g.maxElements/4 {
			return shape
		}
	}
}

func elements(shape []int) int { return ir.Type{Shape: shape}.Elements() }

func allAxes(v *ir.Value) []int { return rewrite.OtherAxes(v.Rank(), nil) }

func (g *generator) someAxes(rank int) []int {
	var axes []int
	for axis := range rank {
		if g.chance(2) {
			axes = append(axes, axis)
		}
	}
	return axes
}

func (g *generator) floatType(shape ...int) ir.Type { return ir.Type{DType: g.floats, Shape: shape} }

// number returns a type for arithmetic.
func (g *generator) number() ir.DType {
	if !g.smooth && g.chance(4) {
		return pick(g, ir.I32, ir.I64, ir.U8, ir.I8)
	}
	return g.floats
}

// storable returns a type for an op whose result is the same on every back end, bit for bit.
// Only those make 16-bit floats, in which the least difference could change a rounding.
func (g *generator) storable() ir.DType {
	if !g.smooth && g.chance(6) {
		return pick(g, ir.BF16, ir.F16)
	}
	return g.number()
}

// factorType returns a type for a matmul or a convolution.
func (g *generator) factorType() ir.DType {
	if !g.smooth && g.chance(5) {
		return ir.I32
	}
	return g.floats
}

// factor returns an operand of the type t for a matmul or a convolution, whose other operand
// is x or nil. It may be widened from narrow memory, which the matmul does as it reads.
func (g *generator) factor(t ir.DType, x *ir.Value, shape ...int) *ir.Value {
	switch {
	case t == ir.I32 && !g.chance(4):
		return g.Convert(g.of(pick(g, ir.I8, ir.I8, ir.U8), shape...), t)
	case t == ir.I32:
		return g.of(t, shape...)
	case x != nil && x.Op() == ir.Convert && x.Def.Args[0].DType.IsHalf():
		return g.Convert(g.of(x.Def.Args[0].DType, shape...), t)
	case g.smooth || !g.chance(3):
		return g.weight(shape...)
	case g.chance(3): // a quantized weight, with its scales
		bytes := g.Convert(g.of(ir.I8, shape...), t)
		return g.Mul(bytes, g.Scale(g.of(t, shape...), 1.0/128))
	}
	return g.Convert(g.of(pick(g, ir.BF16, ir.BF16, ir.F16), shape...), t)
}

// firstFactor returns the first operand of a matmul or a convolution.
func (g *generator) firstFactor(minRank int) *ir.Value {
	x := g.some(g.factorType(), minRank)
	if !g.smooth && g.chance(2) {
		return g.factor(x.DType, nil, x.Shape...)
	}
	return x
}

// anyType returns a type for an op that only moves elements.
func (g *generator) anyType() ir.DType {
	if !g.smooth && g.chance(8) {
		return ir.Bool
	}
	return g.storable()
}

func (g *generator) array(t ir.Type) *ir.Array {
	a := ir.NewArray(t)
	for i := range t.Elements() {
		v := 2*g.rng.Float64() - 1
		switch t.DType {
		case ir.Bool:
			v = float64(g.between(0, 1))
		case ir.U8:
			v = float64(g.between(0, math.MaxUint8))
		case ir.I8:
			v = float64(g.between(math.MinInt8, math.MaxInt8))
		case ir.I32, ir.I64:
			v = float64(g.between(-4, 14)) // as an index, often out of range on either side
		}
		copy(a.Data[i*t.DType.Size():], ir.Scalar(t.DType, v).Data)
	}
	return a
}

// noise returns constant floats between -1 and 1.
func (g *generator) noise(shape ...int) *ir.Value { return g.Const(g.array(g.floatType(shape...))) }

// some returns a value of the type t and of at least a given rank, most often a recent one.
func (g *generator) some(t ir.DType, minRank int) *ir.Value {
	if g.smooth {
		minRank = max(minRank, 1)
	}
	for _, v := range slices.Backward(g.pool) {
		tooLarge := g.smooth && (v.Elements() > g.maxElements/2 || v.Rank() > 4)
		if v.DType == t && v.Rank() >= minRank && !tooLarge && !g.chance(4) {
			return v
		}
	}
	return g.of(t, g.shape(minRank+g.between(0, 2))...)
}

// of returns a value of the type t and of a given shape. In a smooth graph it is new,
// so that it ties with nothing. In others it is old, new, or a view of either.
func (g *generator) of(t ir.DType, shape ...int) *ir.Value {
	if g.smooth {
		return g.fresh(t, shape)
	}
	for _, v := range slices.Backward(g.pool) {
		if v.DType == t && v.Elements() == elements(shape) && !g.chance(3) {
			return g.viewOf(v, g.Reshape(v, shape...))
		}
	}
	switch rank := len(shape); {
	case rank > 0 && g.chance(4):
		kept := g.someAxes(rank)
		x := g.of(t, rewrite.Pick(shape, kept)...)
		return g.viewOf(x, g.Broadcast(x, shape, kept))
	case rank > 1 && g.chance(5):
		order := g.rng.Perm(rank)
		x := g.of(t, rewrite.Pick(shape, rewrite.Inverse(order))...)
		return g.viewOf(x, g.Transpose(x, order...))
	case rank > 0 && t == ir.I32 && g.chance(4):
		return g.Iota(shape, g.rng.IntN(rank))
	}
	source := g.input
	if g.chance(6) {
		source = g.Const
	}
	v := source(g.array(ir.Type{DType: t, Shape: shape}))
	g.exact[v] = true
	return v
}

// fresh returns bounded floats without ties, or bools, that depend on an earlier value.
func (g *generator) fresh(t ir.DType, shape []int) *ir.Value {
	x := g.sample(pick(g, g.pool...), shape)
	x = g.Add(g.Op(ir.Sin, x), g.noise(shape...))
	if t == ir.Bool {
		return g.Op(ir.Lt, x, g.Like(x, 0))
	}
	return x
}

// sample returns random elements of x.
func (g *generator) sample(x *ir.Value, shape []int) *ir.Value {
	return g.Op(ir.Gather, g.Reshape(x, x.Elements()), g.indices(shape, x.Elements()))
}

// indices returns indices into an axis of the given size. Only a smooth graph keeps them in range.
func (g *generator) indices(shape []int, size int) *ir.Value {
	if !g.smooth {
		return g.of(ir.I32, shape...)
	}
	index := ir.NewArray(ir.Type{DType: ir.I32, Shape: shape})
	for i := range index.Elements() {
		ir.Elems[int32](index)[i] = int32(g.rng.IntN(size))
	}
	return g.Const(index)
}

// weight returns floats that are sometimes constant, so that only the other operand has a gradient.
func (g *generator) weight(shape ...int) *ir.Value {
	if g.chance(4) {
		return g.noise(shape...)
	}
	return g.of(g.floats, shape...)
}

// viewOf returns v, which only moves the elements of x.
func (g *generator) viewOf(x, v *ir.Value) *ir.Value {
	g.exact[v] = g.exact[x]
	return v
}

// exactly returns a value for an op with a jump: one on which every back end agrees.
// A smooth graph is only interpreted, so any value will do there.
func (g *generator) exactly(t ir.DType, shape ...int) *ir.Value {
	for {
		v := g.of(t, shape...)
		if g.smooth || g.exact[v] || !t.IsFloat() || t.IsHalf() {
			return v
		}
	}
}

// scaled divides a sum of n floats by its likely size.
func (g *generator) scaled(x *ir.Value, n int) *ir.Value {
	if !x.DType.IsFloat() {
		return x
	}
	return g.Scale(x, 1/math.Sqrt(float64(n+1)))
}

// positive returns a smooth function of x that lies between 0.5 and 2.5.
func (g *generator) positive(x *ir.Value) *ir.Value { return g.Shift(g.Op(ir.Tanh, x), 1.5) }

// within returns a smooth function of x that is near x, but never further from zero than bound.
func (g *generator) within(x *ir.Value, bound float64) *ir.Value {
	return g.Scale(g.Op(ir.Tanh, g.Scale(x, 1/bound)), bound)
}

// mix returns floats of a smooth graph that depend on every element of every value so far.
func (g *generator) mix(shape []int) *ir.Value {
	total := g.noise(shape...)
	for _, v := range g.pool {
		mean := g.Reduce(ir.Mean, g.Mul(v, g.noise(v.Shape...)), allAxes(v)...)
		some := g.Mul(g.sample(v, shape), g.noise(shape...))
		total = g.Add(total, g.Add(g.Broadcast(mean, shape, nil), some))
	}
	return g.Op(ir.Sin, g.Scale(total, 0.5))
}
