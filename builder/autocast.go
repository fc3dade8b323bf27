package builder

import (
	"strings"

	"github.com/gradc/gradc/ir"
)

// Autocast turns on mixed precision for the scope's layers, in every function. Their F32
// matmuls, convolutions and attention round both factors to t, which is BF16 or F16, and
// so do those of the backward pass. Sums and results stay F32, and so does all else: no
// tensor changes its type. With F32 it turns mixed precision off for an inner scope.
//
// On the model's own graph it covers every op. On an inner scope it covers the layers declared
// there, and what runs in that scope's [Graph.Op].
func (g *Graph) Autocast(t ir.DType) {
	g.op("Autocast", func(b *build) Tensor {
		earlier := b.autocast[g.name]
		b.autocast.set(b, g.name, t)
		if t != earlier {
			b.outdate()
		}
		return Tensor{}
	})
}

// Autocast is like [Graph.Autocast] for the rest of this function only. With no
// scopes it covers the whole model.
func (f *Func) Autocast(t ir.DType, scopes ...*Graph) {
	f.op("Autocast", func(b *build) Tensor {
		for _, scope := range b.scopeNames(scopes) {
			f.autocast.set(b, scope, t)
		}
		return Tensor{}
	})
}

// WithoutAutocast runs body with mixed precision off, whatever the scopes say. It is for
// matmuls that need all their digits, such as those of coordinates or of a solver.
func (g *Graph) WithoutAutocast(body func()) {
	b := g.self().b
	if body == nil {
		g.op("WithoutAutocast", func(*build) Tensor {
			b.misusef("the body is nil")
			return Tensor{}
		})
		return
	}
	defer func(outer bool) { b.exact = outer }(b.exact)
	b.exact = true
	body()
}

// autocasts holds the type that Autocast was given for each scope.
type autocasts map[string]ir.DType

func (a *autocasts) set(b *build, scope string, t ir.DType) {
	if t.Widened() != ir.F32 {
		b.misusef("takes ir.BF16 or ir.F16, or ir.F32 to turn it off, not %v", t)
	}
	if *a == nil {
		*a = autocasts{}
	}
	(*a)[scope] = t
}

// factorType returns the type to which a matmul that is emitted now rounds its factors, or 0.
// The innermost scope that has a choice decides, and for one scope the function's goes first.
func (b *build) factorType() ir.DType {
	if b.exact {
		return 0
	}
	for scope := b.scope; ; scope = scope[:max(strings.LastIndex(scope, "."), 0)] {
		t := b.autocast[scope]
		if b.fn != nil && b.fn.autocast[scope] != 0 {
			t = b.fn.autocast[scope]
		}
		if t.IsHalf() {
			return t
		}
		if t == ir.F32 || scope == "" {
			return 0
		}
	}
}
