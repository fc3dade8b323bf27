package importer

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
)

var productOps = map[string]op{
	"MatMul": one(matMulOp),
	"Gemm":   one(gemm),
	"Einsum": one(einsum),
	"Det":    one(det),
}

func matMulOp(c *call) tensor {
	if y, ok := c.timesNarrow(c.in(0)); ok {
		return y
	}
	if w, ok := c.padded[at(c.node.in, 1)]; ok && c.in(0).Dim(-1) == c.in(1).Dim(0) {
		return timesPadded(c.in(0), w)
	}
	if a, b, ok := c.dequantizedPair(); ok && multipliesExactly(a, b) {
		return c.scaledMatMul(a, b)
	}
	return matMul(c.in(0), c.in(1))
}

// matMul also multiplies integers, and does so exactly.
func matMul(x, y tensor) tensor {
	switch {
	case x.DType().IsFloat(), x.DType() == ir.I32:
		return x.MatMul(y)
	case x.Dim(-1) != y.Dim(max(y.Rank()-2, 0)):
		refuse("%v and %v do not fit", x, y)
	case y.Rank() == 1:
		return x.Mul(y).Sum(-1)
	case x.Rank() == 1:
		return x.Unsqueeze(-1).Mul(y).Sum(-2)
	}
	return x.Unsqueeze(-1).Mul(y.Unsqueeze(-3)).Sum(-2)
}

func scaled(x tensor, factor float64) tensor {
	if factor == 1 {
		return x
	}
	return x.Mul(factor)
}

func transposeMatrices(x tensor) tensor { return x.Transpose(-2, -1) }

func gemm(c *call) tensor {
	y := scaled(gemmProduct(c), attr(c, "alpha", 1.0))
	beta := attr(c, "beta", 1.0)
	if !c.has(2) {
		return y
	}
	if addend := c.in(2); beta != 0 {
		return y.Add(scaled(addend, beta).Expand(y.Shape()...))
	}
	return y
}

func gemmProduct(c *call) tensor {
	a, b, transposed := c.in(0), ranked(c.in(1), 2), c.flag("transB")
	if !c.since(29) {
		ranked(a, 2)
	}
	if qa, qb, ok := c.dequantizedPair(); ok {
		if qa, qb = c.transposedOperands(qa, qb); multipliesExactly(qa, qb) {
			return c.scaledMatMul(qa, qb)
		}
	}
	if c.flag("transA") && a.Rank() > 1 {
		a = transposeMatrices(a)
	}
	if y, ok := c.timesNarrow(a); ok {
		return y
	}
	if w, ok := c.padded[c.node.in[1]]; ok && !transposed && a.Dim(-1) == b.Dim(0) {
		return timesPadded(a, w)
	}
	switch {
	case transposed && a.DType().IsFloat():
		return a.Linear(b)
	case transposed:
		return matMul(a, b.T())
	}
	return matMul(a, b)
}

func einsum(c *call) tensor {
	t := c.in(0).DType()
	var operands []tensor
	for _, x := range c.from(0) {
		if !t.IsFloat() && len(c.node.in) > 1 {
			x = x.To(ir.F64)
		}
		operands = append(operands, x)
	}
	return builder.Einsum(strings.ReplaceAll(required[string](c, "equation"), " ", ""), operands...).To(t)
}

// det eliminates one column at a time, with the row that is greatest in it.
func det(c *call) tensor {
	x := c.in(0)
	if x.Dim(-1) != x.Dim(-2) || x.Dim(-1) > limits.ONNXDet {
		refuse("it takes square matrices of up to %d rows, not %v", limits.ONNXDet, x)
	}
	batch := x.Shape()[:x.Rank()-2]
	y := c.full(x.DType(), 1, batch...)
	for n := x.Dim(-1); n > 0; n-- {
		best := x.Index(-1, 0).Abs().ArgMax(-1)
		pivotRow := x.Gather(-2, best.Unsqueeze(-1, -2).Expand(slices.Concat(batch, []int{1, n})...))
		pivot := pivotRow.Narrow(-1, 0, 1)
		y = y.Mul(pivot.Reshape(batch...)).Mul(builder.Where(best.Eq(0), c.full(x.DType(), 1), -1))
		// The first row takes the place of the pivot's.
		swapped := c.places(ir.I64, n, 0, 2).Eq(best.Unsqueeze(-1, -2))
		rest := builder.Where(swapped, x.Narrow(-2, 0, 1), x).Narrow(-2, 1, n-1)
		factors := rest.Narrow(-1, 0, 1).Div(builder.Where(pivot.Eq(0), 1, pivot))
		x = rest.Sub(factors.Mul(pivotRow)).Narrow(-1, 1, n-1)
	}
	return y
}
