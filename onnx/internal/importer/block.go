package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// These ops take weights of 2, 4 or 8 bits, with a scale and a zero point for each block of them.
var blockOps = map[string]op{
	"MatMulNBits":          one(matMulNBits).keeping(2, 3),
	"GatherBlockQuantized": one(gatherBlocks).keeping(2),
}

// unpack returns as I32 the fields of bytes [..., n], which have an axis of their own: [..., n, 8/bits].
func unpack(bytes tensor, f onnxpb.Field) tensor {
	if bytes.DType() != ir.U8 {
		refuse("packed integers must be U8, not %v", bytes)
	}
	words := bytes.Unsqueeze(-1).To(ir.I32)
	if f.Bits == 8 && !f.Signed {
		return words
	}
	// A shift has one distance for a whole tensor, so a multiplication first moves each field to the top.
	toTop := bytes.Graph().Const(generate(8/f.Bits, func(j int) int32 { return 1 << (32 - f.Bits*(j+1)) }))
	fields := builder.ShiftRight(words.Mul(toTop), 32-f.Bits)
	if f.Signed {
		sign := 1 << (f.Bits - 1)
		return fields.Xor(sign).Sub(sign)
	}
	return fields
}

// unpackRows returns the first n fields in each row of bytes.
func unpackRows(bytes tensor, f onnxpb.Field, n int) tensor {
	return unpack(bytes, f).Flatten(-2).Narrow(-1, 0, n)
}

// unpackAs returns the tensor that the bytes of p hold.
func unpackAs(bytes tensor, p *onnxpb.Packing) tensor {
	if p.ColumnBlock > 0 {
		return unpackRows(bytes.Reshape(p.Shape[1], -1), p.Field, p.Shape[0]).T()
	}
	return unpackRows(bytes, p.Field, count(p.Shape)).Reshape(p.Shape...)
}

// field returns the unsigned type that the attribute bits names.
func (c *call) field() onnxpb.Field {
	bits := attr(c, "bits", 4)
	if bits != 2 && bits != 4 && bits != 8 {
		refuse("weights of %d bits are not supported", bits)
	}
	return onnxpb.Field{Bits: bits}
}

func matMulNBits(c *call) tensor {
	const codes, scales, zeros, groups, bias = 1, 2, 3, 4, 5
	c.ignore("accuracy_level") // it allows less precision, and asks for none
	c.without(groups, "g_idx")
	requireDefault(c, "weight_prepacked", 0)
	x, f := c.in(0), c.field()
	outputs, inputs, size := required[int](c, "N"), required[int](c, "K"), required[int](c, "block_size")
	if min(outputs, inputs, size) < 1 || size%8 != 0 || x.Dim(-1) != inputs {
		refuse("N=%d, K=%d and block_size=%d do not fit %v", outputs, inputs, size, x)
	}
	blocks := (inputs-1)/size + 1

	zero := c.full(ir.F32, midpoint(f), outputs, blocks)
	if c.has(zeros) {
		if zero = c.in(zeros).Reshape(outputs, -1); !zero.DType().IsFloat() {
			zero = unpackRows(zero, f, blocks).To(ir.F32)
		}
	}
	bytes := c.in(codes).Reshape(outputs, blocks, size/8*f.Bits)
	return c.plus(timesPadded(x, dequantizeRows(bytes, f, c.in(scales), zero)), bias)
}

// dequantizeRows returns the matrix whose rows are the bytes [rows, blocks, bytes].
func dequantizeRows(bytes tensor, f onnxpb.Field, scale, zero tensor) tensor {
	each := []int{bytes.Dim(0), bytes.Dim(1), 1, 1}
	return unpack(bytes, f).To(ir.F32).Sub(zero.Reshape(each...)).Mul(scale.Reshape(each...)).Flatten(1)
}

// timesPadded multiplies x by a weight [outputs, inputs] that is padded to whole blocks. To cut
// the weight instead would leave its scales without strides, and so have it stored as floats.
func timesPadded(x, weight tensor) tensor {
	if padding := weight.Dim(1) - x.Dim(-1); padding > 0 {
		x = x.Pad(0, 0, padding)
	}
	return x.Linear(weight)
}

// dequantizeColumns is DequantizeLinear of a matrix that [Arrange] has packed by columns, in blocks of size.
func dequantizeColumns(c *call, size int) tensor {
	v, scale := c.node.in[0], c.in(1)
	rows, columns := v.packed.Shape[0], v.packed.Shape[1]
	zero := c.full(ir.F32, 0, scale.Shape()...)
	if c.has(2) {
		zero = c.real(2).Expand(scale.Shape()...)
	}
	bytes := c.constant(v.data).Reshape(columns, scale.Dim(0), size/8*v.packed.Bits)
	padded := dequantizeRows(bytes, v.packed.Field, scale.T(), zero.T())
	c.padded[c.node.out[0]] = padded
	return padded.Narrow(1, 0, rows).T()
}

// midpoint returns the zero point of unsigned fields that are given none.
func midpoint(f onnxpb.Field) float64 { return float64(int(1) << (f.Bits - 1)) }

// gatherBlocks takes a tensor of 4-bit integers, or bytes that hold fields along their last axis.
// An index that is out of range gives zeros.
func gatherBlocks(c *call) tensor {
	const data, indices, scales, zeros = 0, 1, 2, 3
	codes, scale, f := c.real(data), c.in(scales), c.field()
	inBytes := c.node.in[data].packed == nil || c.node.in[data].packed.Bits == 8
	if inBytes {
		codes = unpack(c.in(data), f).Flatten(-2).To(ir.F32)
	}
	axis := axisOf(attr(c, "gather_axis", 0), codes.Rank())
	blocked, size := axisOf(attr(c, "quantize_axis", 1), codes.Rank()), attr(c, "block_size", 128)
	place := perBlock(blocked, size)
	place(scale, codes) // which refuses any other shape

	// The rows are picked first, and only they are dequantized.
	rows := codes.Dim(axis)
	given := c.wrapped(c.in(indices).To(ir.I64).Flatten(), rows)
	index := given.Clamp(0, rows-1)
	codes = codes.IndexSelect(axis, index)
	pick := func(param tensor) tensor {
		if axis == blocked {
			return param.IndexSelect(axis, index.FloorDiv(size))
		}
		return place(param.IndexSelect(axis, index), codes)
	}
	centred := codes
	switch {
	case inBytes && c.has(zeros):
		centred = codes.Sub(pick(unpackRows(c.in(zeros), f, scale.Dim(-1)).To(ir.F32).Reshape(scale.Shape()...)))
	case inBytes:
		centred = codes.Sub(midpoint(f))
	case c.has(zeros):
		centred = codes.Sub(pick(c.real(zeros).Reshape(scale.Shape()...)))
	}
	y := builder.Where(along(given.Eq(index), axis, codes.Rank()), centred.Mul(pick(scale)), 0)
	return y.Reshape(slices.Concat(y.Shape()[:axis], c.in(indices).Shape(), y.Shape()[axis+1:])...)
}
