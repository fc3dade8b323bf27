package decompose

import (
	"math"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/rewrite"
)

// solve substitutes through the two triangles of P·A = L·U.
func solve(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	x, factors, order := n.Args[1], n.Args[2], n.Args[3]
	if n.Attrs.Name != attr.Transposed {
		x = b.SolveTriangle(b.UnitDiagonal(factors), b.PickRows(x, order), false)
		return []*ir.Value{b.SolveTriangle(factors, x, true)}
	}
	factors = b.T(factors) // Aᵀ = Uᵀ·Lᵀ·P
	x = b.SolveTriangle(factors, x, false)
	x = b.SolveTriangle(b.UnitDiagonal(factors), x, true)
	inverse := b.Emit(ir.ArgSort, ir.Attrs{Axis: order.Rank() - 1}, order)
	return []*ir.Value{b.PickRows(x, inverse)}
}

// matrixExp scales and squares: exp(A) = exp(A/d)ᵈ, where the power of two d brings the
// norm down to 1, so that a Taylor series converges quickly. Each matrix has its own d.
//
// Only the first diagonal block counts toward the norm. The result is linear in each block
// above the diagonal, so a large one needs no more terms, and more squarings would lose digits.
func matrixExp(b *rewrite.Builder, a *ir.Value, attrs *ir.Attrs) *ir.Value {
	if a.Elements() == 0 {
		return a
	}
	rows, columns := a.Rank()-2, a.Rank()-1
	sizes := b.Op(ir.Abs, b.Rows(b.Columns(a, 0, attrs.Count), 0, attrs.Count))
	norm := b.Reduce(ir.Amax, b.Op(ir.Max, b.Sum(sizes, rows), b.Sum(sizes, columns)), rows)

	// The series is cut off where its terms fall below the rounding error.
	terms, largest := 20, 0x1p1023
	if a.DType == ir.F32 {
		terms, largest = 12, 0x1p127
	}
	norm = b.Op(ir.Min, norm, b.Like(norm, largest)) // which keeps d finite

	d := repeatWhile(b, []*ir.Value{b.Like(norm, 1), norm},
		func(b *rewrite.Builder, state []*ir.Value) *ir.Value { return b.Op(ir.Lt, state[0], state[1]) },
		func(b *rewrite.Builder, state []*ir.Value) []*ir.Value {
			return []*ir.Value{b.Scale(state[0], 2), state[1]}
		})[0]
	small := b.Div(a, b.Unreduce(d, a.Shape, rows, columns))
	return repeatWhile(b, []*ir.Value{expSeries(b, small, terms), d},
		func(b *rewrite.Builder, state []*ir.Value) *ir.Value {
			return b.Op(ir.Lt, b.Like(state[1], 1), state[1])
		},
		func(b *rewrite.Builder, state []*ir.Value) []*ir.Value {
			return []*ir.Value{b.MatMul(state[0], state[0]), b.Scale(state[1], 0.5)}
		})[0]
}

// expSeries sums the first terms of the series of exp(a), of which there are a multiple of
// four. It follows Paterson and Stockmeyer: Horner's rule in a⁴, whose coefficients are cubics in a.
func expSeries(b *rewrite.Builder, a *ir.Value, terms int) *ir.Value {
	square := b.MatMul(a, a)
	powers := []*ir.Value{b.UnitDiagonal(b.Like(a, 0)), a, square, b.MatMul(square, a)}
	fourth := b.MatMul(square, square)
	var sum *ir.Value
	for k := terms - 1; k >= 0; k-- {
		term := b.Scale(powers[k%4], 1/math.Gamma(float64(k+1)))
		switch {
		case sum == nil:
			sum = term
		case k%4 == 3:
			sum = b.Add(b.MatMul(sum, fourth), term)
		default:
			sum = b.Add(sum, term)
		}
	}
	return sum
}

// repeatWhile applies step to each sample of a batch for as long as its own flag, which
// unfinished gives, is true. The flags' axes come first in each value of the state.
func repeatWhile(
	b *rewrite.Builder, state []*ir.Value,
	unfinished func(*rewrite.Builder, []*ir.Value) *ir.Value, step func(*rewrite.Builder, []*ir.Value) []*ir.Value,
) []*ir.Value {
	carries := func(b *rewrite.Builder, state []*ir.Value) []*ir.Value {
		flags := b.Convert(unfinished(b, state), ir.I32)
		count := b.Sum(flags, rewrite.OtherAxes(flags.Rank(), nil)...)
		return append([]*ir.Value{b.Convert(count, ir.Bool)}, state...)
	}
	first := carries(b, state)
	body := b.Nested(rewrite.Types(first)...)
	old := body.Region.Params[1:]
	flags := unfinished(body, old)
	next := step(body, old)
	for i, x := range next {
		next[i] = body.Select(body.Broadcast(flags, x.Shape, rewrite.OtherAxes(flags.Rank(), nil)), x, old[i])
	}
	regions := []*ir.Region{body.Return(carries(body, next)...)}
	return b.EmitNode(ir.While, ir.Attrs{Carries: len(first)}, regions, first...)[1:]
}
