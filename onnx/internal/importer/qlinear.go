package importer

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// These are the ops that onnxruntime's quantizer writes, and its optimizer for a quantized model.
// Most are a float op between dequantizing and quantizing, whose inputs come in threes: codes,
// scale and zero point.
var qlinearOps = map[string]op{
	"QuantizeLinear":   quantizeOps["QuantizeLinear"],
	"DequantizeLinear": quantizeOps["DequantizeLinear"],
	"QLinearConv":      integerOps["QLinearConv"],

	"DynamicQuantizeMatMul": one(func(c *call) tensor {
		return c.plus(c.scaledMatMul(c.quantizeDynamically(c.in(0)), c.quantized(1, 2, 3, perColumn)), 4)
	}).keeping(2),
	"MatMulIntegerToFloat": one(func(c *call) tensor {
		return c.plus(c.scaledMatMul(c.quantized(0, 2, 4, perRow), c.quantized(1, 3, 5, perColumn)), 6)
	}).keeping(2, 3),
	"QGemm":               one(qgemm).keeping(1, 4, 7),
	"DynamicQuantizeLSTM": many(dynamicLSTM).keeping(8, 10),

	"QLinearAdd":               qlinearBinary(tensor.Add),
	"QLinearMul":               qlinearBinary(tensor.Mul),
	"QLinearSigmoid":           qlinearUnary(activationOps["Sigmoid"]),
	"QLinearLeakyRelu":         qlinearUnary(activationOps["LeakyRelu"]),
	"QLinearSoftmax":           qlinearUnary(one(softmaxOfOpset)),
	"QLinearAveragePool":       qlinearUnary(inEitherLayout(windowOps["AveragePool"])),
	"QLinearGlobalAveragePool": qlinearUnary(inEitherLayout(windowOps["GlobalAveragePool"])),
	"QLinearConcat":            one(qlinearConcat).keeping(0),
	"QLinearWhere": one(func(c *call) tensor {
		return c.quantizeLike(builder.Where(c.in(0), c.dequantize(1), c.dequantize(4)), 7, 1)
	}).keeping(2, 5, 7),
	"NhwcMaxPool": one(func(c *call) tensor { return channelsLast(maxPool(c.with(0, channelsFirst(c.in(0))))[0]) }),

	"QEmbedLayerNormalization": many(quantizedEmbedLayerNorm).keeping(8, 9, 10, 11, 12),
}

// dequantize returns the floats of the three inputs from the i-th.
func (c *call) dequantize(i int) tensor { return c.quantized(i, i+1, i+2, perTensor).floats() }

// quantizeLike quantizes y by the i-th input and the next, to the type of the input like.
func (c *call) quantizeLike(y tensor, i, like int) tensor {
	steps := y.Div(perTensor(c.in(i), y))
	return c.result(c.round(steps, c.zeroPoint(i+1, y, perTensor), codeTypeOf(c.in(like).DType())))
}

func qlinearUnary(inFloats op) op {
	return one(func(c *call) tensor {
		return c.quantizeLike(inFloats.build(c.with(0, c.dequantize(0)))[0], 3, 0)
	}).keeping(1, 3)
}

func qlinearBinary(f func(x tensor, y builder.Operand) tensor) op {
	return one(func(c *call) tensor { return c.quantizeLike(f(c.dequantize(0), c.dequantize(3)), 6, 0) }).keeping(1, 4, 6)
}

// inEitherLayout gives an op the attribute channels_last.
func inEitherLayout(o op) op {
	return one(func(c *call) tensor {
		if c.flag("channels_last") {
			return channelsLast(o.build(c.with(0, channelsFirst(c.in(0))))[0])
		}
		return o.build(c)[0]
	})
}

func softmaxOfOpset(c *call) tensor {
	x := c.in(0)
	axis := c.axis(x, -1)
	if required[int](c, "opset") >= 13 {
		return x.Softmax(axis)
	}
	return x.Flatten(axis).Softmax(axis).Reshape(x.Shape()...)
}

func qlinearConcat(c *call) tensor {
	const first = 2
	parts := []tensor{c.dequantize(first)}
	for i := first + 3; i < len(c.node.in); i += 3 {
		parts = append(parts, c.dequantize(i))
	}
	return c.quantizeLike(builder.Cat(required[int](c, "axis"), parts...), 0, first)
}

// qgemm gives floats if it has no scale for its result.
func qgemm(c *call) tensor {
	const bias, resultScale = 6, 7
	a, perOutput := c.quantized(0, 1, 2, perTensor), perColumn
	if c.flag("transB") {
		perOutput = perRow
	}
	b := c.quantized(3, 4, 5, perOutput)
	a, b = c.transposedOperands(a, b)
	sums, reals := c.integerMatMul(a, b)
	reals = c.straightThrough(c.plus(sums, bias).To(ir.F32), reals)
	scale := scaled(a.scale, attr(c, "alpha", 1.0)).Mul(b.scale)
	if !c.has(resultScale) {
		return reals.Mul(scale)
	}
	return c.requantize(reals, scale, resultScale, a.codes.DType())
}

// transposedOperands applies Gemm's transA and transB.
func (c *call) transposedOperands(a, b quantized) (_, _ quantized) {
	if c.flag("transA") && a.codes.Rank() > 1 {
		a = a.viewed(transposeMatrices)
	}
	if ranked(b.codes, 2); c.flag("transB") {
		b = b.viewed(transposeMatrices)
	}
	return a, b
}

// dynamicLSTM has its weights as [directions, inputs, gates], and quantizes the state at each step.
func dynamicLSTM(c *call) []tensor {
	weights := map[int]quantized{}
	for input, scale := range []int{weightInput: 8, recurrentInput: 10} {
		if input != sequenceInput {
			weights[input] = c.quantized(input, scale, scale+1, func(param, codes tensor) tensor {
				return param.Reshape(ranked(codes, 3).Dim(0), 1, -1)
			})
		}
	}
	r := lstm
	r.project = func(c *call, x tensor, input, direction int) tensor {
		w := weights[input].viewed(func(t tensor) tensor { return t.Index(0, direction) })
		return c.scaledMatMul(c.quantizeDynamically(x), w)
	}
	return r.build(c.with(recurrentInput, transposeMatrices(weights[recurrentInput].codes)))
}

func quantizedEmbedLayerNorm(c *call) []tensor {
	const firstTensor, firstScale, firstZero, tensors = 2, 8, 13, 5
	for i := range tensors {
		if c.has(firstTensor + i) {
			c = c.with(firstTensor+i, c.quantized(firstTensor+i, firstScale+i, firstZero+i, perTensor).floats())
		}
	}
	return embedLayerNormAt(c, absent)
}
