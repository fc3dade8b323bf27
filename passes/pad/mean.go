package pad

import (
	"math"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
)

// mean divides the sum of masked by the number of elements that were selected.
// With none, that is NaN, as in PyTorch.
func (p *padder) mean(n *ir.Node, masked *ir.Value) *ir.Value {
	b, x := p.b, n.Args[0]
	others := 1 // how many elements the unbounded axes contribute
	for _, axis := range n.Attrs.Axes {
		if axis != x.Bound.Axis {
			others *= x.Shape[axis]
		}
	}
	wide := x.DType.Widened() // 16 bits hold neither the count nor the sum
	count := b.Convert(p.m[x.Bound.Len], wide)
	total := b.Sum(b.Convert(masked, wide), n.Attrs.Axes...)
	count = b.Scale(count, float64(others))
	return b.Convert(b.Div(total, b.Broadcast(count, total.Shape, nil)), x.DType)
}

// explainEmptyMeans returns the loss of a Backward behind checks which, if it is
// not finite and one of its selections is empty, say so. The call would fail in
// any case; one that guards its mean, and so has a finite loss, does not.
func (p *padder) explainEmptyMeans(backward *ir.Node, loss *ir.Value) *ir.Value {
	b := p.b
	seen := flow.Set{} // the lengths that have a check
	depends := new(flow.Graph).Depends(backward.Args[0])
	defer func() { b.Origin = backward.Origin }()
	for _, n := range p.reductions {
		bound := n.Args[0].Bound
		if !depends[n.Results[0]] || seen[bound.Len] || backward.Args[0].Bound != nil {
			continue
		}
		seen[bound.Len] = true
		b.Origin = n.Origin // the error points at the reduction
		some := b.Broadcast(p.hasElements(*bound), loss.Shape, nil)
		finite := b.Op(ir.Lt, b.Op(ir.Abs, loss), b.Like(loss, math.Inf(1)))
		loss = p.check(loss, b.Op(ir.Or, some, finite), diag.EmptyMask, "nothing was selected for this %s, so the loss is not finite", called(n))
	}
	return loss
}

// guardedBackwards returns the Backwards whose gradients feed an assignment, less
// those of a loss that is allowed to be non-finite.
func guardedBackwards(f *ir.Func) map[*ir.Node]bool {
	guarded := map[*ir.Node]bool{}
	for grad := range flow.Guarded(f) {
		guarded[grad.Def.Args[0].Def] = true
	}
	return guarded
}
