// Package simplify folds constants, eliminates common subexpressions, and applies identities
// that hold for every float, NaN and infinity included; only the sign of a zero
// may change. It leaves no op that computes on an empty tensor.
//
// It is one walk over the graph. Each node is shown to the rules in turn, with operands
// that are already simple, and whatever a rule emits is shown to them too. So the rules
// combine without being run to a fixed point:
//
//	mul (broadcast %a), (broadcast 1)   →   broadcast (mul %a, 1)   →   broadcast %a
//
// This package is gradc's own, and may change in any release.
package simplify

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/prune"
)

// Run simplifies f.
func Run(f *ir.Func) {
	f.Body = With(f.Body)
	if merged := absorb(f.Body); merged != nil {
		f.Body = With(merged)
	}
}

// With returns r simplified, the extra rules being tried on each node that
// none of this package's changes.
func With(r *ir.Region, extra ...func(*rewrite.Builder, *ir.Node) *ir.Value) *ir.Region {
	rules := append(slices.Clip(rules), extra...)
	b := rewrite.New().Share()
	b.Rule = func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		if len(n.Regions) > 0 {
			return inlineKnownBranch(b, n)
		}
		if n.Op.Is(ir.Routine) {
			return dropEmptyRoutine(b, n)
		}
		if n.Op == ir.Const || n.Op == ir.Barrier || n.Op == ir.HostStart || n.Op == ir.HostWait {
			return nil
		}
		for _, rule := range rules {
			if v := rule(b, n); v != nil {
				return []*ir.Value{v}
			}
		}
		return nil
	}
	return prune.Region(b.Rebuild(r))
}

// Each rule returns a simpler value for a node's one result, or nil.
var rules = []func(*rewrite.Builder, *ir.Node) *ir.Value{
	dropEmpty, fold, mergeViews, identity, shrinkBroadcast, shrinkReduction, joinParts, tileWindows,
}

func isEmpty(v *ir.Value) bool { return v.Elements() == 0 }

func dropEmpty(b *rewrite.Builder, n *ir.Node) *ir.Value {
	result := n.Results[0]
	switch {
	case isEmpty(result):
		return b.Const(ir.NewArray(result.Type))
	case !slices.ContainsFunc(n.Args, isEmpty):
		return nil
	case n.Op == ir.Concat:
		return b.Emit(ir.Concat, *n.Attrs, slices.DeleteFunc(slices.Clone(n.Args), isEmpty)...)
	case n.Op == ir.Pad:
		return b.Broadcast(n.Args[1], result.Shape, nil)
	case n.Op.IsScatter():
		return n.Args[0]
	case n.Op.Is(ir.Reduction):
		nothing := b.Const(ir.NewArray(ir.Type{DType: result.DType, Shape: []int{0}}))
		return b.Broadcast(evaluate(b, n.Op, ir.Attrs{Axes: []int{0}}, nothing), result.Shape, nil)
	}
	return b.Like(result, 0) // a sum of no products
}

// dropEmptyRoutine replaces a routine whose results are all empty.
func dropEmptyRoutine(b *rewrite.Builder, n *ir.Node) (results []*ir.Value) {
	for _, v := range n.Results {
		if !isEmpty(v) {
			return nil
		}
		results = append(results, b.Const(ir.NewArray(v.Type)))
	}
	return results
}

// foldLimit is the most elements that folding makes. Larger constant work is
// left to hoist, and so to machine code.
const foldLimit = 64

func fold(b *rewrite.Builder, n *ir.Node) *ir.Value {
	size := n.Results[0].Elements()
	if size > foldLimit || size > 1 && (n.Op == ir.Broadcast || n.Op == ir.Iota) {
		return nil // these two are free as they are
	}
	if slices.ContainsFunc(n.Args, func(v *ir.Value) bool { return v.Op() != ir.Const }) {
		return nil
	}
	return evaluate(b, n.Op, *n.Attrs, n.Args...)
}

// evaluate returns the constant that op makes of constants, or nil if it is a
// check that fails, which must then do so at run time.
func evaluate(b *rewrite.Builder, op ir.Op, attrs ir.Attrs, args ...*ir.Value) *ir.Value {
	n := &ir.Node{Op: op, Attrs: &attrs, Args: args}
	if rewrite.Define(n) != nil {
		return nil
	}
	arrays := make([]*ir.Array, len(args))
	for i, arg := range args {
		arrays[i] = arg.Def.Attrs.Data
	}
	results, err := interp.Eval(n, arrays...)
	if err != nil {
		return nil
	}
	return b.Const(results[0])
}

func inlineKnownBranch(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if n.Op != ir.Cond {
		return nil
	}
	switch pred := n.Args[0]; {
	case is(pred, 1):
		return b.Inline(n.Regions[0], n.Args[1:]...)
	case is(pred, 0):
		return b.Inline(n.Regions[1], n.Args[1:]...)
	}
	return nil
}

// is reports whether every element of v is known to be c.
func is(v *ir.Value, c float64) bool {
	got, ok := rewrite.Uniform(v)
	return ok && got == c
}
