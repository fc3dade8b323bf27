// Package decompose replaces each composite op by the primitives that define
// it, and removes the markers:
//
//	%a = detach %x              %zero = broadcast (const 0)
//	%y = relu %a           →    %y = max %x, %zero
//
// A definition may use other composites, which are replaced in turn. It must be
// accurate over the whole range of floats, since no later pass knows what it stood for.
//
// This package is gradc's own, and may change in any release.
package decompose

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/promote"
)

// Run decomposes f.
func Run(f *ir.Func) { f.Body = Region(f.Body) }

// Region returns a copy of r that has no composite, no marker and no arithmetic on 16-bit floats.
func Region(r *ir.Region) *ir.Region {
	return rewrite.Apply(r, func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		switch {
		case n.Op.Is(ir.Marker):
			return n.Args[:1]
		case promote.Applies(n):
			return promote.Rule(b, n)
		case n.Op.Is(ir.Composite):
			return Step(b, n)
		case n.Op == ir.Once || n.Op == ir.Kernel: // from the text of a later stage; hoist and fuse make their own
			return b.Inline(Region(n.Regions[0]), n.Args...)
		}
		return nil
	})
}

// Step emits the definition of the composite n, which may use other composites,
// and returns the values that stand for n's results. Differentiating a
// definition gives the composite's derivative.
func Step(b *rewrite.Builder, n *ir.Node) []*ir.Value { return rules[n.Op](b, n) }

var rules = map[ir.Op]rewrite.Rule{
	ir.ReLU:        single(relu),
	ir.Sigmoid:     single(sigmoid),
	ir.Sign:        single(sign),
	ir.GELU:        single(gelu),
	ir.GELUTanh:    single(geluTanh),
	ir.XLogY:       xLogY,
	ir.Softmax:     single(softmax),
	ir.LogSoftmax:  single(logSoftmax),
	ir.LogSigmoid:  single(logSigmoid),
	ir.Sinh:        single(sinh),
	ir.Cosh:        single(cosh),
	ir.Mean:        single(mean),
	ir.LogSumExp:   single(logSumExp),
	ir.ArgMax:      single(argExtreme(ir.Amax)),
	ir.ArgMin:      single(argExtreme(ir.Amin)),
	ir.Standardize: standardize,
	ir.Random:      random,

	ir.Asinh:     single(asinh),
	ir.Acosh:     single(acosh),
	ir.Atanh:     single(atanh),
	ir.Erfc:      single(erfc),
	ir.ErfInv:    single(erfInv),
	ir.LogNdtr:   single(logNdtr),
	ir.Lgamma:    single(lgamma),
	ir.Polygamma: single(polygamma),

	ir.Solve:     solve,
	ir.MatrixExp: single(matrixExp),

	ir.Attention:     attention,
	ir.AttentionGrad: attentionGrad,

	ir.Checkpoint: func(b *rewrite.Builder, n *ir.Node) []*ir.Value { return b.Inline(n.Regions[0], n.Args...) },
	ir.Custom:     func(_ *rewrite.Builder, n *ir.Node) []*ir.Value { return n.Args[:1] },
}

// A unary defines an op that has one operand and one result.
type unary func(b *rewrite.Builder, x *ir.Value, a *ir.Attrs) *ir.Value

func single(define unary) rewrite.Rule {
	return func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		return []*ir.Value{define(b, n.Args[0], n.Attrs)}
	}
}
