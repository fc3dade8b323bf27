// Package flush keeps subnormal numbers out of an optimizer's moments.
//
// The moments of a weight whose gradient has become zero, as a dead unit's or a rare
// token's does, shrink by a constant factor in every step. After some hundreds of
// steps they are subnormal, and rounding then keeps them from ever reaching zero.
// On Intel's processors each operation on such a number takes over a hundred cycles,
// so a long run would grow several times slower.
//
//	before:  store m = %next
//	after:   store m = select(abs(%next) < 2⁻¹²⁶, 0, %next)
//
// Nothing else changes: the parameters keep their subnormal values, as all other results do.
//
// This package is gradc's own, and may change in any release.
package flush

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/target"
)

var leastNormal = map[ir.DType]float64{ir.F32: 0x1p-126, ir.F64: 0x1p-1022}

// Run rewrites the new value of each moment that f assigns.
func Run(f *ir.Func, t target.Target) {
	if !t.SlowSubnormals {
		return
	}
	moments := momentsOf(f)
	if len(moments) == 0 {
		return
	}
	b := rewrite.Extend(f.Body)
	f.Body = b.Region
	for i, port := range f.Results {
		next := f.Body.Results[i]
		if !moments[port.Var] || next.Def == nil {
			continue
		}
		b.Origin = next.Def.Origin
		subnormal := b.Op(ir.Lt, b.Op(ir.Abs, next), b.Like(next, leastNormal[next.DType]))
		f.Body.Results[i] = b.Select(subnormal, b.Like(next, 0), next)
	}
}

// momentsOf returns the optimizers' tensors that f multiplies, and so may shrink.
func momentsOf(f *ir.Func) map[*ir.Variable]bool {
	states := map[*ir.Value]*ir.Variable{}
	for i, port := range f.Params {
		if v := port.Var; v != nil && v.Kind == ir.OptimizerState && leastNormal[v.Type.DType] != 0 && v.Type.Rank() > 0 {
			states[f.Body.Params[i]] = v
		}
	}
	moments := map[*ir.Variable]bool{}
	for _, n := range f.Body.Nodes {
		for _, arg := range n.Args {
			if n.Op == ir.Mul && states[arg] != nil {
				moments[states[arg]] = true
			}
		}
	}
	return moments
}
