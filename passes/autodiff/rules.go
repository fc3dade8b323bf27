package autodiff

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// A rule emits the cotangent of operand i of n, given dy, the cotangent of n's
// one result. It may return nil for zero. At ties, kinks and singular points
// the rules give what PyTorch gives.
type rule func(b *rewrite.Builder, n *ir.Node, dy *ir.Value, i int) *ir.Value

// A composite that has no rule here is differentiated through its definition.
var rules = map[ir.Op]rule{
	ir.Add:         unchanged,
	ir.Check:       unchanged,
	ir.CheckFinite: unchanged,
	ir.Copy:        unchanged,
	ir.Convert:     convertGrad,
	ir.Neg:         negGrad,
	ir.Sub:         subGrad,
	ir.Mul:         mulGrad,
	ir.Div:         divGrad,
	ir.Rem:         remGrad,
	ir.Max:         extremeGrad,
	ir.Min:         extremeGrad,
	ir.Pow:         powGrad,
	ir.Atan2:       atan2Grad,
	ir.Sqrt:        sqrtGrad,
	ir.Log:         logGrad,
	ir.Log1p:       log1pGrad,
	ir.XLogY:       xLogYGrad,
	ir.ReLU:        reluGrad,

	ir.Abs:        times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Sign, x) }),
	ir.Exp:        times(func(_ *rewrite.Builder, _, y *ir.Value) *ir.Value { return y }),
	ir.Expm1:      times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Exp, x) }), // y + 1 would cancel
	ir.Sin:        times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Cos, x) }),
	ir.Cos:        times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Neg(b.Op(ir.Sin, x)) }),
	ir.Sinh:       times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Cosh, x) }),
	ir.Cosh:       times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Sinh, x) }),
	ir.Tanh:       times(func(b *rewrite.Builder, _, y *ir.Value) *ir.Value { return oneMinus(b, b.Mul(y, y)) }),
	ir.Sigmoid:    times(func(b *rewrite.Builder, _, y *ir.Value) *ir.Value { return b.Mul(y, oneMinus(b, y)) }),
	ir.LogSigmoid: times(func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value { return b.Op(ir.Sigmoid, b.Neg(x)) }),
	ir.Erf:        times(erfSlope),
	ir.GELU:       times(geluSlope),
	ir.GELUTanh:   times(geluTanhSlope),

	ir.Asinh:     times(asinhSlope),
	ir.Acosh:     times(acoshSlope),
	ir.Atanh:     times(atanhSlope),
	ir.Erfc:      times(erfcSlope),
	ir.ErfInv:    times(erfInvSlope),
	ir.LogNdtr:   times(logNdtrSlope),
	ir.Lgamma:    times(lgammaSlope),
	ir.Polygamma: polygammaGrad,

	ir.Reshape:     reshapeGrad,
	ir.Broadcast:   broadcastGrad,
	ir.Transpose:   transposeGrad,
	ir.Slice:       sliceGrad,
	ir.Window:      windowGrad,
	ir.Unwindow:    unwindowGrad,
	ir.Pad:         padGrad,
	ir.Concat:      concatGrad,
	ir.Gather:      gatherGrad,
	ir.ScatterAdd:  scatterAddGrad,
	ir.ScatterSet:  scatterSetGrad,
	ir.ScatterMax:  scatterMaxGrad,
	ir.ScatterMin:  scatterMaxGrad,
	ir.ScatterDrop: scatterDropGrad,

	ir.Sum:        sumGrad,
	ir.Mean:       meanGrad,
	ir.Amax:       amaxGrad,
	ir.Amin:       amaxGrad,
	ir.CumSum:     cumSumGrad,
	ir.Softmax:    softmaxGrad,
	ir.LogSoftmax: logSoftmaxGrad,
	ir.LogSumExp:  logSumExpGrad,

	ir.Dot:        dotGrad,
	ir.Conv:       convGrad,
	ir.ConvInput:  convGrad,
	ir.ConvWeight: convGrad,
}
