package importer

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
)

// The processor's dot instructions take bare bytes, so the zero points stay outside the sums. Over n terms,
//
//	Σ (a - za)(b - zb)  =  Σ a·b  -  za·Σ b  -  zb·(Σ a - n·za)
//
// That is exact in I32, even where a part wraps. A weight's Σ b is computed once, and its zb is usually 0.

var integerOps = map[string]op{
	"MatMulInteger": one(func(c *call) tensor {
		return c.result(c.integerMatMul(c.quantized(0, absent, 2, perRow), c.quantized(1, absent, 3, perColumn)))
	}),
	"ConvInteger": one(func(c *call) tensor {
		return c.result(c.integerConv(c.quantized(0, absent, 2, perTensor), c.quantized(1, absent, 3, perFilter)))
	}),
	"QLinearMatMul": one(qlinearMatMul).keeping(1, 4, 6),
	"QLinearConv":   one(qlinearConv).keeping(1, 4, 6),
}

var perRow, perColumn, perFilter = perAxis(-2), perAxis(-1), perAxis(0)

// maxExactTerms is the most products of two centred bytes whose sum is sure to fit an I32.
const maxExactTerms = math.MaxInt32 / (math.MaxUint8 * math.MaxUint8)

// sevenBitLimit bounds the weights with which AVX2 can add pairs of products in 16 bits, and be a
// third faster. onnxruntime's quantizer keeps within it when it is told to reduce_range.
const sevenBitLimit = 64

func hasSevenBits(a *ir.Array) bool {
	return a.DType == ir.I8 && !slices.ContainsFunc(ir.Elems[int8](a), func(code int8) bool { return code < -sevenBitLimit || code > sevenBitLimit })
}

// operand returns the codes as a dot takes them. The clamp changes nothing, but tells the compiler their range.
func (q quantized) operand() tensor {
	if q.sevenBits {
		return q.codes.Clamp(-sevenBitLimit, sevenBitLimit).To(ir.I32)
	}
	return q.codes.To(ir.I32)
}

// isUniform reports whether the scale and the zero point are the same all along the axes.
func (q quantized) isUniform(axes ...int) bool {
	rank := q.codes.Rank()
	for _, axis := range axes {
		fromEnd := axisOf(axis, rank) - rank
		for _, param := range []tensor{q.scale, q.zero} {
			if param.Valid() && param.Rank() >= -fromEnd && param.Dim(fromEnd) != 1 {
				return false
			}
		}
	}
	return true
}

// dequantizedPair returns the node's first two inputs, if both were dequantized from bytes.
func (c *call) dequantizedPair() (a, b quantized, ok bool) {
	a, hasA := c.dequantized[at(c.node.in, 0)]
	b, hasB := c.dequantized[at(c.node.in, 1)]
	return a, b, hasA && hasB
}

// multipliesExactly reports whether integers can give the product of two dequantized tensors.
func multipliesExactly(a, b quantized) bool {
	return min(a.codes.Rank(), b.codes.Rank()) >= 2 && a.isUniform(-1) && b.isUniform(-2) && a.codes.Dim(-1) <= maxExactTerms
}

// integerMatMul returns the product of the centred codes, and its reals.
func (c *call) integerMatMul(a, b quantized) (sums, reals tensor) {
	switch {
	case a.codes.Rank() == 1:
		sums, reals = c.integerMatMul(a.viewed(func(t tensor) tensor { return t.Unsqueeze(0) }), b)
		axis := -min(b.codes.Rank(), 2)
		return sums.Squeeze(axis), reals.Squeeze(axis)
	case b.codes.Rank() == 1:
		sums, reals = c.integerMatMul(a, b.viewed(func(t tensor) tensor { return t.Unsqueeze(1) }))
		return sums.Squeeze(-1), reals.Squeeze(-1)
	case !a.isUniform(-1) || !b.isUniform(-2):
		refuse("scales and zero points that vary along the summed axis are not supported")
	}
	terms := a.codes.Dim(-1)
	if count(a.codes.Shape()) == terms { // one row takes no dot instruction
		b.sevenBits = false
	}
	sums = a.codes.To(ir.I32).MatMul(b.operand())
	rows := a.codes.To(ir.I32).Sum(-1).To(ir.I32).Unsqueeze(-1)
	if a.zero.Valid() {
		sums = sums.Sub(a.zero.Mul(b.codes.To(ir.I32).Sum(-2).To(ir.I32).Unsqueeze(-2)))
		rows = rows.Sub(a.zero.Mul(terms))
	}
	if b.zero.Valid() {
		sums = sums.Sub(b.zero.Mul(rows))
	}
	return sums, c.straightThrough(sums.To(ir.F32), a.centred().MatMul(b.centred()))
}

// scaledMatMul returns the product of the floats that a and b stand for.
func (c *call) scaledMatMul(a, b quantized) tensor {
	_, reals := c.integerMatMul(a, b)
	return reals.Mul(a.scale.Mul(b.scale))
}

// requantize rounds reals · scale to the codes whose scale is the i-th input, and whose zero
// point is the next. If that is omitted, their type is t.
func (c *call) requantize(reals, scale tensor, i int, t ir.DType) tensor {
	steps := reals.Mul(scale.Div(perRow(c.in(i), reals)))
	return c.result(c.round(steps, c.zeroPoint(i+1, reals, perRow), c.codeType(i+1, t)))
}

func qlinearMatMul(c *call) tensor {
	a, b := c.quantized(0, 1, 2, perRow), c.quantized(3, 4, 5, perColumn)
	_, reals := c.integerMatMul(a, b)
	return c.requantize(reals, a.scale.Mul(b.scale), 6, a.codes.DType())
}

// convolvesExactly is like [multipliesExactly].
func convolvesExactly(x, weight quantized) bool {
	rank := weight.codes.Rank()
	return rank > 2 && x.isUniform(span(0, x.codes.Rank())...) && weight.isUniform(span(1, rank)...) && count(weight.codes.Shape()[1:]) <= maxExactTerms
}

// integerConv returns the convolution of the centred codes, and its reals.
func (c *call) integerConv(x, weight quantized) (sums, reals tensor) {
	w, rank := c.filter(weight.codes).over(x.codes), x.codes.Rank()
	if !weight.isUniform(span(1, rank)...) {
		refuse("scales and zero points that vary within a filter are not supported")
	}
	smooth := x.centred().Conv(weight.centred(), w.ConvGeometry)

	codes, geometry := x.codes, w.ConvGeometry
	if x.zero.Valid() { // it is the zero point that stands for the padding's 0
		codes = c.padWith(codes, x.zero.Reshape().To(codes.DType()), padCounts(w.Before, w.After))
		geometry.Before, geometry.After = make([]int, rank-2), make([]int, rank-2)
	}
	sums = codes.To(ir.I32).Conv(weight.operand(), geometry)
	if x.zero.Valid() {
		sums = sums.Sub(x.zero.Mul(along(weight.codes.To(ir.I32).Sum(span(1, rank)...).To(ir.I32), 1, rank)))
	}
	if weight.zero.Valid() {
		filter := weight.codes.Shape()[1:]
		windows := codes.To(ir.I32).Conv(c.full(ir.I32, 1, append([]int{w.Groups}, filter...)...), geometry)
		if x.zero.Valid() {
			windows = windows.Sub(x.zero.Mul(count(filter)))
		}
		sums = sums.Sub(along(weight.zero, 1, rank).Mul(windows.RepeatInterleave(sums.Dim(1)/w.Groups, 1)))
	}
	return sums, c.straightThrough(sums.To(ir.F32), smooth)
}

// convScale returns what one unit of a convolution's sums stands for.
func convScale(x, weight quantized) tensor {
	return x.scale.Mul(along(weight.scale, 1, x.codes.Rank()))
}

// scaledConv is like [call.scaledMatMul].
func (c *call) scaledConv(x, weight quantized) tensor {
	_, reals := c.integerConv(x, weight)
	return reals.Mul(convScale(x, weight))
}

func qlinearConv(c *call) tensor {
	const bias = 8
	x, weight := c.quantized(0, 1, 2, perTensor), c.quantized(3, 4, 5, perFilter)
	last := c.flag("channels_last") // which only onnxruntime's has
	if last {
		x = x.viewed(channelsFirst)
	}
	sums, reals := c.integerConv(x, weight)
	reals = c.straightThrough(c.biased(sums, bias).To(ir.F32), reals)
	scale := convScale(x, weight)
	if last {
		reals, scale = channelsLast(reals), channelsLast(scale)
	}
	return c.requantize(reals, scale, 6, x.codes.DType())
}

func channelsFirst(x tensor) tensor { return x.MoveAxis(-1, 1) }
func channelsLast(x tensor) tensor  { return x.MoveAxis(1, -1) }
