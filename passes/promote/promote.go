// Package promote makes every op on 16-bit floats compute in F32, and round its result once:
//
//	                                     %wide: f32[8] = convert %x
//	%y: bf16[8] = softmax %x        →    %p: f32[8] = softmax %wide
//	                                     %y: bf16[8] = convert %p
//
// That leaves BF16 and F16 to the ops that only move data, and to conversions from and to F32.
//
// The pass runs before autodiff, so that a composite and its derivative, whose constants may
// not fit in 16 bits, are each rounded only at their ends. Autodiff then adds up cotangents
// in their own type, so the decompose pass applies [Rule] once more.
//
// This package is gradc's own, and may change in any release.
package promote

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// Run rewrites f.
func Run(f *ir.Func) {
	for n := range f.Body.All() {
		if Applies(n) {
			f.Body = rewrite.Apply(f.Body, Rule)
			return
		}
	}
}

// Rule replaces n, if it computes on 16-bit floats.
func Rule(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if !Applies(n) {
		return nil
	}
	if n.Op == ir.Convert {
		return []*ir.Value{b.Convert(b.Convert(n.Args[0], ir.F32), n.Results[0].DType)}
	}
	args := make([]*ir.Value, len(n.Args))
	for i, x := range n.Args {
		args[i] = b.Convert(x, x.DType.Widened())
	}
	attrs := *n.Attrs
	attrs.To.DType = attrs.To.DType.Widened()
	results := slices.Clone(b.EmitNode(n.Op, attrs, nil, args...))
	if n.Op == ir.Random {
		// Rounding to nearest would sometimes give 1, so a draw keeps only the bits that fit.
		steps := stepsBelowOne[n.Results[0].DType]
		results[0] = b.Scale(b.Op(ir.Floor, b.Scale(results[0], steps)), 1/steps)
	}
	for i, v := range n.Results {
		results[i] = b.Convert(results[i], v.DType)
	}
	return results
}

// stepsBelowOne is how many evenly spaced numbers each type has in [0, 1).
var stepsBelowOne = map[ir.DType]float64{ir.BF16: 1 << 8, ir.F16: 1 << 11}

// Applies reports whether n computes on 16-bit floats.
func Applies(n *ir.Node) bool {
	if !slices.ContainsFunc(n.Args, isHalf) && !slices.ContainsFunc(n.Results, isHalf) {
		return false
	}
	switch n.Op {
	case ir.Convert:
		return n.Args[0].DType != ir.F32 && n.Results[0].DType != ir.F32
	case ir.Const, ir.Copy, ir.Pad, ir.Concat, ir.Gather, ir.ScatterSet:
		return false // they move data
	case ir.Barrier, ir.HostStart, ir.HostWait, ir.Backward, ir.Grad:
		return false // they hand on values, or name them
	}
	return len(n.Regions) == 0 && !n.Op.Is(ir.View|ir.Marker)
}

func isHalf(v *ir.Value) bool { return v.DType.IsHalf() }
