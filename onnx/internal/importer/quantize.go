package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// A quantized tensor is integers, its codes, that stand for (code - zero point) · scale.
//
// Dequantizing is written as ordinary elementwise ops, which the passes run inside whatever
// reads the floats, so that a weight stays narrow in memory.
//
// Integers carry no gradient. So a value that was quantized in the graph also has its
// "reals": the same numbers as floats, whose gradient takes the rounding for the identity.
// That is the straight-through estimator. The float work behind it is pruned unless a gradient needs it.

var quantizeOps = map[string]op{
	"QuantizeLinear":        one(quantizeLinear).keeping(1),
	"DequantizeLinear":      one(dequantizeLinear).keeping(1),
	"DynamicQuantizeLinear": many(dynamicQuantizeLinear),
}

// A quantized is codes, with a scale and a zero point that broadcast to their shape.
type quantized struct {
	codes, reals tensor
	scale        tensor // invalid if the op has none
	zero         tensor // I32; invalid if it is known to be 0
	sevenBits    bool   // as a value's
}

// centred returns the reals, less the zero point.
func (q quantized) centred() tensor {
	if !q.zero.Valid() {
		return q.reals
	}
	return q.reals.Sub(q.zero.To(ir.F32))
}

func (q quantized) floats() tensor { return q.centred().Mul(q.scale) }

// viewed applies to each of q's tensors a view that moves axes.
func (q quantized) viewed(view func(tensor) tensor) quantized {
	rank := q.codes.Rank()
	for _, t := range []*tensor{&q.codes, &q.reals, &q.scale, &q.zero} {
		if t.Valid() {
			*t = view(t.Unsqueeze(span(0, rank-t.Rank())...))
		}
	}
	return q
}

// absent is the number of an input that an op does not have.
const absent = -1

// A placer shapes a scale or a zero point, so that it broadcasts to the codes.
type placer func(param, codes tensor) tensor

func perTensor(param, _ tensor) tensor {
	if count(param.Shape()) != 1 {
		refuse("%v must be one scale or zero point for the whole tensor", param)
	}
	return param.Reshape()
}

// perAxis takes one number, a vector that lies along the axis, or a tensor that needs no shaping.
func perAxis(axis int) placer {
	return func(param, codes tensor) tensor {
		switch {
		case count(param.Shape()) == 1:
			return param.Reshape()
		case param.Rank() == 1:
			param = along(param, axisOf(axis, codes.Rank()), codes.Rank())
		}
		param.Expand(codes.Shape()...) // which fails unless it fits
		return param
	}
}

// perBlock takes one number for each block of so many elements along the axis. The last block may be short.
func perBlock(axis, size int) placer {
	return func(param, codes tensor) tensor {
		axis, blocks := axisOf(axis, codes.Rank()), codes.Shape()
		if size < 1 {
			refuse("the block_size must be positive, not %d", size)
		}
		if blocks[axis] > 0 {
			blocks[axis] = (blocks[axis]-1)/size + 1
		}
		if !slices.Equal(param.Shape(), blocks) {
			refuse("%v in blocks of %d needs scales and zero points of the shape %v, not %v", codes, size, blocks, param)
		}
		return param.RepeatInterleave(max(min(size, codes.Dim(axis)), 1), axis).Narrow(axis, 0, codes.Dim(axis))
	}
}

// placer reads the attributes that QuantizeLinear and DequantizeLinear share.
func (c *call) placer() placer {
	axis := attr(c, "axis", 1)
	if size := attr(c, "block_size", 0); size != 0 {
		return perBlock(axis, size)
	}
	return perAxis(axis)
}

// quantized gathers the inputs that have these numbers. The zero point may be omitted.
func (c *call) quantized(codes, scale, zero int, place placer) quantized {
	q := quantized{codes: c.in(codes), reals: c.real(codes)}
	if !q.codes.DType().IsInt() {
		refuse("it takes integers, not %v", q.codes)
	}
	if v := at(c.node.in, codes); v != nil {
		q.sevenBits = v.sevenBits
	}
	if scale != absent {
		q.scale = place(c.in(scale), q.codes)
	}
	q.zero = c.zeroPoint(zero, q.codes, place)
	return q
}

// zeroPoint returns the i-th input as [quantized] holds it.
func (c *call) zeroPoint(i int, codes tensor, place placer) tensor {
	if !c.has(i) {
		return tensor{}
	}
	zero := place(c.in(i).To(ir.I32), codes)
	if a := c.node.in[i].data; a != nil && a.DType.IsInt() && !slices.ContainsFunc(a.Data, func(b byte) bool { return b != 0 }) {
		return tensor{}
	}
	return zero
}

// real returns the i-th input as F32, with the gradient of its reals if it has any.
func (c *call) real(i int) tensor {
	t := c.in(i)
	v := at(c.node.in, i)
	if _, replaced := c.standIns[i]; replaced {
		return t.To(ir.F32)
	}
	if reals, ok := c.reals[v]; ok {
		return reals
	}
	if v.packed != nil { // without a detour through bytes
		return unpackAs(c.constant(v.data), v.packed).To(ir.F32)
	}
	return t.To(ir.F32)
}

// result returns the codes as the node's first output, and records their reals.
func (c *call) result(codes, reals tensor) tensor {
	if c.wants(0) {
		c.reals[c.node.out[0]] = reals
	}
	return codes
}

// moversOfCodes are the ops that quantizers apply to codes as they are.
var moversOfCodes = []string{"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "MaxPool", "NhwcMaxPool"}

// moveReals repeats such an op on the reals of its input.
func (c *call) moveReals() {
	reals, ok := c.reals[at(c.node.in, 0)]
	if !ok || !slices.Contains(moversOfCodes, c.node.kind) {
		return
	}
	for i, moved := range c.node.build(c.with(0, reals)) {
		if c.wants(i) && moved.DType() == ir.F32 {
			c.reals[c.node.out[i]] = moved
		}
	}
}

// straightThrough returns y, with the gradient of smooth.
func (c *call) straightThrough(y, smooth tensor) tensor {
	if !smooth.Valid() || c.obstacle(smooth) == nil { // an op has failed, or it is a constant
		return y
	}
	return builder.CustomGradient(y, smooth, func(dy, _ tensor) tensor { return dy })
}

// A codeType is the integers to which an op quantizes. Those of under 8 bits are held in bytes.
type codeType onnxpb.Field

func byteType(signed bool) ir.DType {
	if signed {
		return ir.I8
	}
	return ir.U8
}

func (t codeType) bounds() (lowest, highest int) {
	if t.Signed {
		lowest = -1 << (t.Bits - 1)
	}
	return lowest, lowest + 1<<t.Bits - 1
}

func codeTypeOf(t ir.DType) codeType {
	if t != ir.I8 && t != ir.U8 {
		refuse("quantizing to %v is not supported", t)
	}
	return codeType{Bits: 8, Signed: t == ir.I8}
}

// codeType returns the type of the zero point that is the i-th input, or t if that is omitted.
func (c *call) codeType(i int, t ir.DType) codeType {
	switch {
	case !c.has(i):
		return codeTypeOf(t)
	case c.node.in[i].packed != nil:
		return codeType(c.node.in[i].packed.Field)
	}
	return codeTypeOf(c.in(i).DType())
}

// round returns the codes nearest to steps + zero, and their reals. No gradient passes where they saturate.
func (c *call) round(steps, zero tensor, t codeType) (codes, reals tensor) {
	whole := steps.Round()
	if zero.Valid() {
		whole = whole.Add(zero.To(whole.DType()))
	}
	lowest, highest := t.bounds()
	clamped := whole.Clamp(lowest, highest)
	codes = clamped.To(ir.I32).To(byteType(t.Signed))
	return codes, c.straightThrough(codes.To(ir.F32), builder.Where(clamped.Eq(whole), steps.To(ir.F32), 0))
}

func quantizeLinear(c *call) tensor {
	c.ignore("saturate") // it is about floats of 8 bits
	x, place := c.in(0), c.placer()
	t := c.codeType(2, ir.U8)
	if elem := onnxpb.ElemType(attr(c, "output_dtype", 0)); elem != 0 {
		field, ok := elem.Field()
		if t = codeType(field); !ok {
			t = codeTypeOf(c.storedType("output_dtype", 0))
		}
	}
	precision := ir.F32
	if c.flag("precision") {
		precision = c.storedType("precision", 0)
	}
	steps := x.To(precision).Div(place(c.in(1), x).To(precision)).To(precision.Widened())
	return c.result(c.round(steps, c.zeroPoint(2, x, place), t))
}

func dequantizeLinear(c *call) tensor {
	q := c.quantized(0, 1, 2, c.placer())
	if c.flag("output_dtype") && c.dtype("output_dtype", 0) != ir.F32 {
		refuse("the output_dtype %v is not supported", c.dtype("output_dtype", 0))
	}
	switch p := c.node.in[0].packed; {
	case p == nil && q.codes.DType().Size() == 1:
		c.dequantized[c.node.out[0]] = q
	case p != nil && p.ColumnBlock > 0 && attr(c, "block_size", 0) == p.ColumnBlock && c.axis(q.codes, 1) == 0:
		return dequantizeColumns(c, p.ColumnBlock)
	}
	return q.floats()
}

// quantizeDynamically spreads the U8 codes over the range of x, which it extends to 0.
func (c *call) quantizeDynamically(x tensor) quantized {
	const highest = 255
	low, high := c.full(x.DType(), 0), c.full(x.DType(), 0)
	if count(x.Shape()) > 0 {
		low, high = x.Detach().Amin().ClampMax(0), x.Detach().Amax().ClampMin(0)
	}
	scale := builder.Where(high.Eq(low), 1, high.Sub(low).Div(highest))
	q := quantized{scale: scale, zero: low.Neg().Div(scale).Clamp(0, highest).Round().To(ir.I32)}
	q.codes, q.reals = c.round(x.Div(scale), q.zero, codeTypeOf(ir.U8))
	return q
}

func dynamicQuantizeLinear(c *call) []tensor {
	q := c.quantizeDynamically(c.in(0))
	return []tensor{c.result(q.codes, q.reals), q.scale, q.zero.To(ir.U8)}
}
