package functional

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/ir"
)

// unpack returns the floats of words, which have an axis of size 1 for their nibbles. Each nibble is
// moved to the top by a multiplication, since a shift has one distance for all of a tensor.
func unpack(words, scale, offset tensor, axis int) tensor {
	factors := make([]int32, quant.Nibbles)
	for j := range factors {
		factors[j] = 1 << (28 - 4*j)
	}
	toTop := words.Graph().Const(factors)
	for range -axis - 1 {
		toTop = toTop.Unsqueeze(-1)
	}
	codes := builder.ShiftRight(words.Mul(toTop), 28)
	return codes.To(ir.F32).Mul(scale.To(ir.F32)).Add(offset.To(ir.F32))
}

// unpacked returns the floats in the order of the codes: [blocks, groups, words, nibbles, channels].
func (q Quantized) unpacked() tensor {
	return unpack(q.Codes.Unsqueeze(3), q.Scale.Unsqueeze(2, 3), q.Offset.Unsqueeze(2, 3), -2)
}

func (q Quantized) int4Floats() tensor {
	padded := q.unpacked().MoveAxis(-1, 1).Flatten(2).Flatten(0, 1)
	return padded.Narrow(0, 0, q.Outputs).Narrow(1, 0, q.Inputs)
}

func (q Quantized) int4Linear(x tensor) tensor {
	groups, words := q.Codes.Dim(1), q.Codes.Dim(2)
	if padding := groups*words*quant.Nibbles - q.Inputs; padding > 0 {
		x = x.Pad(0, 0, padding)
	}

	var y tensor
	if isOneRow(x) {
		row := x.Reshape(groups, words, quant.Nibbles)
		y = builder.CustomGradient(q.timesRow(row), row, func(dy, _ tensor) tensor {
			return builder.Einsum("bn,bgijn->gij", dy, q.unpacked())
		})
		y = y.Reshape(append(x.Shape()[:x.Rank()-1], y.Shape()...)...)
	} else {
		y = builder.Einsum("...gij,bgijn->...bn", x.Unflatten(-1, groups, words, quant.Nibbles), q.unpacked())
	}
	return y.Flatten(-2).Narrow(-1, 0, q.Outputs)
}

// rowLimit bounds the integers of a row, so that a word's eight products with them sum to less than 2¹⁵.
const rowLimit = 255

// timesRow multiplies one row [groups, words, nibbles] by the matrix, which gives [blocks, channels].
//
// No other row shares the work of making floats of the codes, which takes longer than reading
// int8 would. So each group of the row is rounded to integers, whose error is a twentieth of the
// codes' own. One multiplication then serves two nibbles, a and b, that lie 16 bits apart:
//
//	(a + b·2¹⁶) · (y + x·2¹⁶)  =  a·y + (a·x + b·y)·2¹⁶     modulo 2³²
//
// The four such products of a word are added as integers, and only then converted and scaled. The
// terms a·y stay in the sum, where they come to less than a quarter of its unit.
func (q Quantized) timesRow(x tensor) tensor {
	const (
		pairs    = quant.Nibbles / 2
		upper    = 1 << 16
		bothLows = 0xf + 0xf*upper
	)
	x = x.Detach()
	step := x.Abs().Amax(1, 2).ClampMin(tiny).Div(rowLimit).Unsqueeze(1, 2)
	whole := x.Mul(step.Reciprocal()).Round()
	halves := whole.To(ir.I32).Chunk(2, -1)
	packed := halves[0].Mul(upper).Add(halves[1])

	sums := q.Codes.And(bothLows).Mul(packed.Narrow(-1, 0, 1))
	for j := 1; j < pairs; j++ {
		sums = sums.Add(builder.ShiftRight(q.Codes, 4*j).And(bothLows).Mul(packed.Narrow(-1, j, 1)))
	}
	each := func(part tensor) tensor { return part.Unsqueeze(2).Expand(sums.Shape()...).To(ir.F32) }
	offsets := each(q.Offset).Mul(whole.Sum(-1).Mul(upper).Unsqueeze(-1))
	return sums.To(ir.F32).Mul(each(q.Scale)).Add(offsets).Mul(step.Div(upper)).Sum(1, 2)
}

func (q Quantized) int4Rows(indices tensor) tensor {
	g, width := q.Codes.Graph(), q.Codes.Dim(-1)
	row := builder.CheckedIndex(indices, q.Outputs).Unsqueeze(-1) // the last block may have more
	channel := row.Remainder(width)
	// A row's elements are a block's width apart in each part.
	pick := func(part tensor) tensor {
		count := part.Flatten(1, -2).Dim(1)
		places := row.Sub(channel).Mul(count).Add(channel).Add(g.Arange(ir.I32, count).Mul(width))
		return part.Flatten().IndexSelect(0, places)
	}
	words := pick(q.Codes).Unflatten(-1, q.Codes.Dim(1), q.Codes.Dim(2), 1)
	padded := unpack(words, pick(q.Scale).Unsqueeze(-2, -1), pick(q.Offset).Unsqueeze(-2, -1), -1)
	return padded.Flatten(-3).Narrow(-1, 0, q.Inputs)
}
