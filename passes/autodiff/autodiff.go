// Package autodiff replaces each Backward and its Grads by the ops that compute
// those gradients, and each Vmap by ops with one more axis.
//
//	%y  = sin %x                        %y  = sin %x
//	%b  = backward %y, %dy         →    %c  = cos %x
//	%dx = grad %b, %x                   %dx = mul %dy, %c
//
// This is reverse mode, from IR to IR. A value's cotangent is the gradient of the
// loss with respect to it. A rule emits the cotangents of a node's operands from
// those of its results. A residual is a value of the forward pass that a rule
// reads, as %x is above. There is no tape: in straight-line code a residual is just
// a value with one more user, and only regions have to save theirs.
//
// The pass works in program order and innermost first, so a backward pass only
// ever meets ordinary ops, those of earlier backward passes among them: one set of
// rules gives every order. Nothing is derived that no Grad asks for.
//
// The files, in an order for reading:
//
//   - backward.go walks the nodes in reverse, and cotangent.go has what it carries.
//   - rules.go lists the rules, which are in elementwise.go, move.go and reduce.go.
//   - region.go has residuals and the gradient of a Cond; scan.go and scansum.go, that of a Scan.
//   - attention.go has the gradient of an Attention, and matrix.go those of linear algebra.
//   - norm.go recognises a norm, whose gradient at 0 is special.
//   - vmap.go batches a region.
//
// This package is gradc's own, and may change in any release.
package autodiff

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
	"github.com/gradc/gradc/ir/rewrite"
)

// Run differentiates f. It fails if a gradient would have to pass through a While.
func Run(f *ir.Func) diag.List {
	if !f.Body.Has(ir.Backward, ir.Grad, ir.Vmap) {
		return nil
	}
	d := &deriver{guarded: flow.Guarded(f)}
	f.Body = d.region(f.Body)
	return d.findings
}

// A deriver holds what all the backward passes of one function share.
type deriver struct {
	guarded  flow.Set // the Grads that must be finite
	backward *ir.Node // that is being expanded
	findings diag.List
}

// region returns a copy of r that has no Backward, Grad or Vmap.
func (d *deriver) region(r *ir.Region) *ir.Region {
	grads := map[*ir.Node][]*ir.Node{} // by Backward
	asked := flow.Set{}                // the values that a Grad names
	for _, n := range r.Nodes {
		if n.Op == ir.Grad {
			grads[n.Args[0].Def] = append(grads[n.Args[0].Def], n)
			asked[n.Args[1]] = true
		}
	}
	b, m := rewrite.Begin(r)
	for _, n := range r.Nodes {
		b.Origin = n.Origin
		var regions []*ir.Region
		for _, inner := range n.Regions {
			regions = append(regions, d.region(inner))
		}
		switch n.Op {
		case ir.Backward:
			d.expand(b, m, n, grads[n])
		case ir.Grad:
			// Expanding its Backward has mapped its result.
		case ir.Vmap:
			m.Set(n.Results, vmap(b, *n.Attrs, regions[0], m.Get(n.Args)))
		default:
			m.Set(n.Results, b.CopyWith(n, regions, m.Get(n.Args)...))
		}
		// What has a gradient of its own must not share a value with another, as the
		// result of an expansion may, nor look like a constant to the rules.
		for _, v := range n.Results {
			if asked[v] && (n.Op == ir.Grad || n.Op == ir.Vmap || isConstant(v)) {
				m[v] = b.Op(ir.Alias, m[v])
			}
		}
	}
	return b.Return(m.Get(r.Results)...)
}

// expand emits a backward pass, and maps the results of its Grads.
func (d *deriver) expand(b *rewrite.Builder, m rewrite.Mapping, backward *ir.Node, grads []*ir.Node) {
	d.backward = backward
	y, dy := m[backward.Args[0]], m[backward.Args[1]]
	xs := make([]*ir.Value, len(grads))
	guarded := slices.ContainsFunc(grads, func(g *ir.Node) bool { return d.guarded[g.Results[0]] })
	if guarded {
		checkFinite(b, y, "the loss") // still part of the forward pass
	}
	b.Origin.Gradient = true
	for i, g := range grads {
		xs[i] = m[g.Args[1]]
		if xs[i] == nil {
			xs[i] = b.Like(g.Args[1], 0) // it is made after the Backward, so it gets no gradient
		}
	}
	dxs := d.pullback(b, b.Region.Nodes, []*ir.Value{y}, []cotangent{{value: dy}}, xs, nil)
	for i, g := range grads {
		dx := dxs[i].orZeros(b, xs[i])
		if d.guarded[g.Results[0]] && !dxs[i].isZero() {
			dx = checkFinite(b, dx, gradientName(g))
		}
		m[g.Results[0]] = dx
	}
	m[backward.Results[0]] = b.Const(ir.Scalar(ir.Bool, 1)) // a placeholder, which nothing reads
}

func gradientName(grad *ir.Node) string {
	if grad.Attrs.Name == "" {
		return fmt.Sprintf("the gradient of a tensor %v", grad.Args[1].Type)
	}
	return "the gradient of " + grad.Attrs.Name
}

func checkFinite(b *rewrite.Builder, x *ir.Value, what string) *ir.Value {
	return b.Emit(ir.CheckFinite, ir.Attrs{Code: diag.NonFinite, Message: what + " is not finite"}, x)
}

// refuse reports a gradient that would pass through a While.
func (d *deriver) refuse(loop *ir.Node) {
	d.findings.Add(diag.Diagnostic{
		Code:    diag.NoGradient,
		Pos:     d.backward.Pos,
		Message: "no gradient: it would pass through a While, which cannot save the values of an unknown number of iterations",
		Related: []diag.Related{{Pos: loop.Pos, Message: "the While"}},
		Fixes: []string{
			"state the most iterations that can be needed: builder.WhileAtMost(most, first, cond, body)",
			"call Detach on the loop's results, if they are not to be trained through",
		},
	})
}
