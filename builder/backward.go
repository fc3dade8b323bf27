package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
	"github.com/gradc/gradc/ir/flow"
)

// Detach returns t's value, and lets no gradient pass.
func (t Tensor) Detach() Tensor { return elementwise("Detach", ir.Detach, t) }

// A BackwardOption adjusts [Tensor.Backward].
type BackwardOption interface{ apply(*backwardOptions) }

type backwardOptions struct {
	retain    bool
	cotangent *Tensor
}

type retain bool

func (r retain) apply(o *backwardOptions) { o.retain = bool(r) }

// Retain keeps the forward values that a Backward would free, so that a later
// one can cross the same ops.
const Retain retain = true

type cotangent Tensor

func (c cotangent) apply(o *backwardOptions) { o.cotangent = (*Tensor)(&c) }

// Cotangent starts the backward pass from dy in place of 1, which gives a
// vector-Jacobian product. The tensor may then have any shape, and dy has the same.
func Cotangent(dy Value) BackwardOption { return cotangent(TensorOf(dy)) }

// Grads are the gradients of one loss. Only those that are asked for are computed.
type Grads struct {
	pass    Tensor // the Backward's result, or for NewGrads any tensor of its graph
	reaches flow.Set
	given   map[*Variable]Tensor // for NewGrads
	rest    *Grads               // for With: has the gradients that are not given
}

// Backward returns the gradients of t, which has one element. It uses up the
// forward values that it needs, unless it is given [Retain].
func (t Tensor) Backward(opts ...BackwardOption) *Grads {
	var o backwardOptions
	for _, opt := range opts {
		if opt != nil {
			opt.apply(&o)
		}
	}
	g := new(Grads)
	g.pass = op("Backward", func(b *build) Tensor {
		if b.fn == nil {
			b.misusef("gradients can be taken only inside a function")
		}
		b.fn.backwards++
		var attrs ir.Attrs
		if o.retain {
			attrs.Name = attr.Retained
		}
		pass := b.emit(ir.Backward, attrs, t, b.seed(t, o.cotangent))
		g.reaches = new(flow.Graph).Reaches(pass.val.Def.Args[0])
		return pass
	}, t)
	trainsWith(g.pass)
	return g
}

// seed returns the cotangent from which a backward pass from loss starts.
func (b *build) seed(loss Tensor, given *Tensor) Tensor {
	switch {
	case !loss.DType().IsFloat():
		b.fail(diag.Diagnostic{
			Code:    diag.NoGradient,
			Message: fmt.Sprintf("no gradient: the loss is %v, and only floats have gradients", loss),
			Related: []diag.Related{b.origin(loss, "the loss")},
			Fixes:   []string{"take the loss of the scores themselves, and output the count as a metric"},
		})
	case given != nil:
		return *given
	case loss.val.Elements() != 1 || loss.val.Bound != nil:
		b.fail(diag.Diagnostic{
			Code:    diag.NonScalarLoss,
			Message: fmt.Sprintf("non-scalar loss: Backward needs one number, but the loss is %v", loss),
			Related: []diag.Related{b.origin(loss, "the loss")},
			Fixes:   []string{"call Mean() or Sum() on it first", "for a vector-Jacobian product, pass builder.Cotangent(dy)"},
		})
	}
	return b.expand(b.scalar(loss.DType(), 1), loss.val.Shape)
}

// NewGrads returns gradients that the model has computed itself, as in clipping
// and accumulation: ts[i] is that of vs[i].
func NewGrads(vs []*Variable, ts []Tensor) *Grads {
	g := &Grads{given: map[*Variable]Tensor{}}
	if len(vs) == 0 && len(ts) == 0 {
		return g
	}
	var operands []Operand
	for _, v := range vs {
		operands = append(operands, v)
	}
	for _, t := range ts {
		operands = append(operands, t)
	}
	g.pass = op("NewGrads", func(b *build) Tensor {
		if len(vs) != len(ts) {
			b.misusef("there are %d variables, but %d gradients", len(vs), len(ts))
		}
		for i, v := range vs {
			if b.admitVariable(v); !v.decl.Type.Equal(ts[i].val.Type) {
				b.failf("%s is %v, but its gradient is %v", v.Name(), v.decl.Type, ts[i])
			}
			if earlier, ok := g.given[v]; ok && earlier != ts[i] {
				b.misusef("%s is given two gradients; add them", v.Name())
			}
			g.given[v] = ts[i]
		}
		return ts[0]
	}, operands...)
	if !g.pass.Valid() {
		g.given = nil
	}
	return g
}

// With is like [NewGrads], and keeps g's gradients for everything but vs.
func (g *Grads) With(vs []*Variable, ts []Tensor) *Grads {
	changed := NewGrads(vs, ts)
	if changed.given != nil {
		changed.rest = g
	}
	return changed
}

// Of returns the gradient of x; for a variable, of the version that the loss
// read. It is an error if no gradient arrives.
func (g *Grads) Of(x Value) Tensor {
	t, _ := g.ask("Of", attr.AskOf, x)
	return t
}

// OrZero is like [Grads.Of], but gives zeros if no gradient arrives.
func (g *Grads) OrZero(x Value) Tensor {
	t, _ := g.ask("OrZero", attr.AskOrZero, x)
	return t
}

// Lookup is for optimizers. It returns v's gradient, and whether v is to be
// updated: it is not if it is frozen, or if no gradient arrives.
func (g *Grads) Lookup(v *Variable) (Tensor, bool) { return g.ask("Lookup", attr.AskLookup, v) }

func (g *Grads) ask(call, how string, x Value) (grad Tensor, arrives bool) {
	if g == nil {
		g = new(Grads)
	}
	v, _ := x.(*Variable)
	if _, ok := g.given[v]; !ok && g.rest != nil {
		return g.rest.ask(call, how, x)
	}
	operands := []Operand{TensorOf(x)}
	if g.given == nil || len(g.given) > 0 {
		operands = append(operands, g.pass)
	}
	grad = op(call, func(b *build) Tensor {
		if v != nil {
			b.admitVariable(v)
		}
		frozen := how == attr.AskLookup && (v.decl.Kind == ir.FrozenParam || b.fn != nil && b.fn.freezes(v.Name()))
		if v != nil && v.narrow != nil {
			if !frozen {
				b.refuseNarrow(v)
			}
			return b.expand(b.scalar(v.DType(), 0), v.val.Shape)
		}
		if g.given != nil {
			t, ok := g.given[v]
			if arrives = ok && !frozen; ok {
				return t
			}
			if how == attr.AskOf {
				b.fail(diag.Diagnostic{Code: diag.NoGradient, Message: "no gradient: NewGrads was given none for this value"})
			}
			return b.expand(b.scalar(TensorOf(x).DType(), 0), TensorOf(x).val.Shape)
		}

		// The gradient belongs where its Backward is, even if a region inside asks for it.
		defer func(fr *frame) { b.frame = fr }(b.frame)
		b.frame = g.pass.in
		t := TensorOf(x)
		if v != nil {
			t = g.version(b, v)
		}
		if !t.DType().IsFloat() && how == attr.AskLookup {
			return b.expand(b.scalar(t.DType(), 0), t.val.Shape)
		}
		grad := b.emit(ir.Grad, ir.Attrs{Name: v.Name(), Message: how}, g.pass, t)
		arrives = g.reaches.Any(b.frame.standIns(t)) && !frozen
		return grad
	}, operands...)
	return trainsWith(grad), arrives && grad.Valid()
}

// version returns the value of v that the loss read, or the latest if it read none.
func (g *Grads) version(b *build, v *Variable) Tensor {
	fr := g.pass.in
	versions := fr.history(v)
	if len(versions) == 1 {
		return versions[0]
	}
	loss := g.pass.val.Def.Args[0]
	read := func(set flow.Set) []Tensor {
		return slices.DeleteFunc(slices.Clone(versions), func(t Tensor) bool { return !set.Any(fr.standIns(t)) })
	}
	// One version is computed from another, which is not a read of the loss's.
	isVersion := flow.Set{}
	for _, t := range versions {
		isVersion[fr.find(t)] = true
	}
	found := read(g.reaches)
	if len(found) > 1 {
		found = read(new(flow.Graph).Walk(func(e flow.Edge) bool { return e.Gradient && !isVersion[e.To] }, loss))
	}
	if len(found) > 1 {
		b.fail(diag.Diagnostic{
			Code:    diag.TwoVersions,
			Message: "two versions: the loss read a variable both before and after an assignment, so it has two gradients for it",
			Related: []diag.Related{{Pos: found[1].val.Def.Pos, Message: v.Name() + " is assigned here"}},
			Fixes: []string{"compute all of the loss on one side of the assignment",
				"keep a snapshot, v.Tensor, of the version that you mean, and ask for the gradient of that"},
		})
	}
	if len(found) == 0 {
		return versions[len(versions)-1]
	}
	return found[0]
}

// Grad returns the gradient of y for each of xs, and leaves the forward values
// for a later Backward. The results can be differentiated again.
func Grad[V Value](y Tensor, xs ...V) []Tensor {
	grads := y.Backward(Retain)
	ts := make([]Tensor, len(xs))
	for i, x := range xs {
		ts[i] = grads.Of(x)
	}
	return ts
}
