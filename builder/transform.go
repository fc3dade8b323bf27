package builder

import (
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// lift returns f as a function of lists.
func lift[X, Y Tensors](f func(X) Y, count int) func([]Tensor) []Tensor {
	return func(xs []Tensor) []Tensor { return listOf(f(fromList[X](xs[:count]))) }
}

// Vmap applies f to each row of xs, along their first axis, and stacks the
// results. The rows are computed side by side, as one batch. Tensors that f uses
// from outside are shared by all rows; random draws differ for each. f may take
// gradients, which gives one for each sample. It may not assign a variable.
func Vmap[X, Y Tensors](f func(row X) Y, xs X) Y {
	mapped := listOf(xs)
	c, user := control{name: "Vmap", ok: f != nil}, lift(f, len(mapped))
	return fromList[Y](c.run(mapped, func(b *build) []Tensor {
		count := b.countRows(mapped, nil)
		n := b.region(append(rowTypes(mapped), counter), func(params []Tensor) []Tensor {
			b.frame.loops = append(b.frame.loops, params[len(mapped)])
			return c.call(b, user, params)
		})
		return b.vmap(n, append(mapped, b.counters(count)))
	}))
}

func (b *build) vmap(n nested, mapped []Tensor) []Tensor {
	b.requireNoAssignment(n)
	a := ir.Attrs{Count: mapped[0].val.Shape[0], Scanned: len(mapped)}
	return b.emitNode(ir.Vmap, a, []*ir.Region{n.region}, append(mapped, n.captures...)...)
}

func (b *build) requireNoAssignment(n nested) {
	if len(n.assigned) > 0 {
		b.misusef("its function assigns %s, which has no one value there; return the value and assign it outside, "+
			"run the layer in evaluation mode, or give it its states with FunctionalCall", n.assigned[0].Name())
	}
}

// Checkpoint returns f(x), and saves nothing from inside f for a backward pass,
// which computes it again when it gets there. That trades time for memory. The
// second run sees the same random draws, and assigns, checks and prints nothing.
func Checkpoint[X, Y Tensors](f func(X) Y, x X) Y {
	xs := listOf(x)
	c, user := control{name: "Checkpoint", ok: f != nil}, lift(f, len(xs))
	return fromList[Y](c.run(xs, func(b *build) []Tensor {
		return b.checkpoint(xs, func(params []Tensor) []Tensor { return c.call(b, user, params) })
	}))
}

func (b *build) checkpoint(xs []Tensor, body func(params []Tensor) []Tensor) []Tensor {
	n := b.region(typesOf(xs), body)
	results := b.emitNode(ir.Checkpoint, ir.Attrs{}, []*ir.Region{n.region}, slices.Concat(xs, current(n.assigned), n.captures)...)
	return b.takeAssigned(n.assigned, results, len(results)-len(n.assigned))
}

// CustomGradient returns y, with a gradient of the caller's choice: grad takes
// the gradient for the result and the result itself, and returns that for x.
// No gradient passes through the ops that made y. grad may use any tensor from
// outside, x included, and is itself differentiated for higher orders.
func CustomGradient[X Tensors](y Tensor, x X, grad func(dy, y Tensor) X) Tensor {
	xs := listOf(x)
	args := append([]Tensor{y}, xs...)
	c := control{name: "CustomGradient", ok: grad != nil}
	return c.run(args, func(b *build) []Tensor {
		b.requireFloats(args)
		n := b.region(append([]ir.Type{y.typ()}, typesOf(args)...), func(params []Tensor) []Tensor {
			dxs := c.call(b, func(params []Tensor) []Tensor { return listOf(grad(params[0], params[1])) }, params)
			b.requireAlike(xs, dxs, "gradients")
			return dxs
		})
		b.requireNoAssignment(n)
		return b.emitNode(ir.Custom, ir.Attrs{}, []*ir.Region{n.region}, append(args, n.captures...)...)
	})[0]
}

// VJP returns y = f(x), and the product of dy with f's Jacobian at x: the
// gradient for x, if that for y is dy.
func VJP[X, Y Tensors](f func(X) Y, x X, dy Y) (y Y, dx X) {
	xs, dys := listOf(x), listOf(dy)
	c, user := control{name: "VJP", ok: f != nil}, lift(f, len(xs))
	results := c.run(slices.Concat(xs, dys), func(b *build) []Tensor {
		at := b.leaves(xs)
		ys := c.call(b, user, at)
		b.requireAlike(ys, dys, "cotangents")
		return slices.Concat(ys, b.pullBack(ys, dys, at))
	})
	if c.failed {
		return fromList[Y](results), fromList[X](c.poisoned(len(xs)))
	}
	return fromList[Y](results[:len(dys)]), fromList[X](results[len(dys):])
}

// JVP returns y = f(x), and the product of f's Jacobian at x with dx: the
// derivative of y as x moves in the direction dx. This is forward mode.
func JVP[X, Y Tensors](f func(X) Y, x, dx X) (y, dy Y) {
	xs, dxs := listOf(x), listOf(dx)
	c, user := control{name: "JVP", ok: f != nil}, lift(f, len(xs))
	results := c.run(slices.Concat(xs, dxs), func(b *build) []Tensor {
		b.requireAlike(xs, dxs, "directions")
		at := b.leaves(xs)
		ys := c.call(b, user, at)
		// A backward pass is linear in its cotangents, so its own backward pass is
		// the forward derivative. Nothing of the first is left once it is pruned.
		dys := make([]Tensor, len(ys))
		for i, y := range ys {
			dys[i] = b.expand(b.scalar(y.DType(), 0), y.val.Shape)
		}
		dys = b.leaves(dys)
		back := b.pullBack(ys, dys, at)
		return slices.Concat(ys, b.pullBack(back, dxs, dys, diag.NonFinite))
	})
	if c.failed {
		return fromList[Y](results), fromList[Y](results)
	}
	return fromList[Y](results[:len(results)/2]), fromList[Y](results[len(results)/2:])
}

// HVP returns the product of v with the Hessian at x of f, whose result has one
// element. It costs a few gradients, and never forms the Hessian.
func HVP[X Tensors](f func(X) Tensor, x, v X) X {
	xs, vs := listOf(x), listOf(v)
	c := control{name: "HVP", ok: f != nil}
	results := c.run(slices.Concat(xs, vs), func(b *build) []Tensor {
		b.requireAlike(xs, vs, "vectors")
		at := b.leaves(xs)
		return b.pullBack(b.gradient(c.call(b, lift(f, len(xs)), at)[0], at), vs, at)
	})
	if c.failed {
		results = c.poisoned(len(xs))
	}
	return fromList[X](results)
}

// Jacobian returns the derivative of each element of f(x) by each element of x.
// Its axes are those of f(x), and then those of x.
func Jacobian(f func(x Tensor) Tensor, x Tensor) Tensor {
	return jacobian("Jacobian", f, x, func(_ *build, y, _ Tensor) Tensor { return y })
}

// Hessian returns the second derivatives at x of f, whose result has one
// element. It has the axes of x twice.
func Hessian(f func(x Tensor) Tensor, x Tensor) Tensor {
	return jacobian("Hessian", f, x, func(b *build, y, x Tensor) Tensor { return b.gradient(y, []Tensor{x})[0] })
}

// jacobian maps a backward pass over the elements of what derive makes of f(x).
// The forward pass does not depend on the element, so it is computed once.
func jacobian(name string, f func(Tensor) Tensor, x Tensor, derive func(b *build, y, x Tensor) Tensor) Tensor {
	c, user := control{name: name, ok: f != nil}, lift(f, 1)
	return c.run([]Tensor{x}, func(b *build) []Tensor {
		var y Tensor
		n := b.region([]ir.Type{counter}, func(element []Tensor) []Tensor {
			at := b.leaves([]Tensor{x})
			y = derive(b, c.call(b, user, at)[0], at[0])
			places := b.reshape(b.counters(y.val.Elements()), y.val.Shape)
			chosen := b.emit(ir.Eq, ir.Attrs{}, places, b.expand(element[0], y.val.Shape))
			// A Select keeps one element's infinite slope out of the others' rows.
			only := b.emit(ir.Select, ir.Attrs{}, chosen, y, b.expand(b.scalar(y.DType(), 0), y.val.Shape))
			return b.gradient(b.total(only), at)
		})
		rows := b.vmap(n, []Tensor{b.counters(y.val.Elements())})[0]
		return []Tensor{b.reshape(rows, slices.Concat(y.val.Shape, x.val.Shape))}
	})[0]
}

// leaves returns tensors equal to xs, whose gradients count only what is computed from them.
func (b *build) leaves(xs []Tensor) []Tensor {
	b.requireFloats(xs)
	copies := make([]Tensor, len(xs))
	for i, x := range xs {
		copies[i] = b.emit(ir.Alias, ir.Attrs{}, x)
	}
	return copies
}

// pullBack returns the gradients for xs, given those for ys.
func (b *build) pullBack(ys, dys, xs []Tensor, allowed ...diag.Code) []Tensor {
	if b.requireFloats(ys); len(ys) == 0 {
		b.misusef("its function returns no tensor")
	}
	if len(ys) == 1 {
		return b.gradient(ys[0].Allow(allowed...), xs, Cotangent(dys[0]))
	}
	var sum Tensor
	for i, y := range ys {
		term := b.total(b.emit(ir.Mul, ir.Attrs{}, y, dys[i]))
		if term.DType() != ys[0].DType() {
			term = b.emit(ir.Convert, ir.Attrs{To: ir.Type{DType: ys[0].DType()}}, term)
		}
		if i > 0 {
			term = b.emit(ir.Add, ir.Attrs{}, sum, term)
		}
		sum = term
	}
	return b.gradient(sum.Allow(allowed...), xs)
}

// gradient is like [Grad], with zeros where no gradient arrives.
func (b *build) gradient(y Tensor, xs []Tensor, opts ...BackwardOption) []Tensor {
	grads := y.Backward(append(opts, Retain)...)
	dxs := make([]Tensor, len(xs))
	for i, x := range xs {
		dxs[i] = grads.OrZero(x)
	}
	return dxs
}

func (b *build) total(t Tensor) Tensor { return b.emit(ir.Sum, ir.Attrs{Axes: b.axes(t, nil)}, t) }

func (b *build) requireFloats(ts []Tensor) {
	for _, t := range ts {
		if !t.DType().IsFloat() {
			b.failf("only floats have derivatives, not %v", t)
		}
	}
}

// requireAlike checks that each of want has a counterpart of its type in got.
func (b *build) requireAlike(want, got []Tensor, what string) {
	if !slices.EqualFunc(typesOf(want), typesOf(got), ir.Type.Equal) {
		b.failf("the %s should be %v, not %v", what, want, got)
	}
}
