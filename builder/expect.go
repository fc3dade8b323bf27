package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// An Expectation is something that a loss takes for granted about an operand. It is for
// losses of one's own: see [Tensor.Expect].
type Expectation struct {
	mark func(b *build, t Tensor, loss string) Tensor
}

// Expect tells the checks what the loss called loss takes t to be, and returns t.
// The loss must compute with the result.
func (t Tensor) Expect(loss string, expectations ...Expectation) Tensor {
	return op(loss, func(b *build) Tensor {
		marked := t
		for _, expect := range expectations {
			if expect.mark != nil {
				marked = expect.mark(b, marked, loss)
			}
		}
		return marked
	}, t)
}

// Logits expects scores to which the loss itself applies a softmax or a sigmoid.
func Logits() Expectation { return meaning(attr.Logits) }

// Target expects what the prediction should become, which is not itself to be trained.
func Target() Expectation { return meaning(attr.Target) }

func meaning(name string) Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		return b.emit(ir.Expect, ir.Attrs{Name: name, Message: loss}, t)
	}}
}

// LogProbs expects the log-probabilities of classes that lie along axis.
func LogProbs(axis int) Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		return b.emit(ir.Expect, ir.Attrs{Name: attr.LogProbs, Message: loss, Axis: b.axis(t, axis)}, t)
	}}
}

// Signs expects labels that are -1 or +1. A call with any other fails.
func Signs() Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		t = meaning(attr.Signs).mark(b, t, loss)
		ok := elementwise(loss, ir.Eq, elementwise(loss, ir.Abs, t), 1)
		return b.check(t, ok, diag.LabelDomain, "%s: %s must be -1 or +1", loss, labelName(t))
	}}
}

// Classes expects integer labels from 0 to n-1, or among ignored. A call with any other fails.
func Classes(n int, ignored ...int) Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		if !t.DType().IsInt() {
			b.failf("class labels must be integers, not %v", t)
		}
		t = b.emit(ir.Expect, ir.Attrs{Name: attr.Classes, Message: loss, Count: n, Start: slices.Clone(ignored)}, t)
		wide := t
		if t.DType() != ir.I64 {
			wide = b.emit(ir.Convert, ir.Attrs{To: ir.Type{DType: ir.I64, Shape: t.val.Shape}}, t)
		}
		ok := elementwise(loss, ir.And, elementwise(loss, ir.Le, 0, wide), elementwise(loss, ir.Lt, wide, n))
		for _, label := range ignored {
			ok = elementwise(loss, ir.Or, ok, elementwise(loss, ir.Eq, wide, label))
		}
		return b.check(t, ok, diag.LabelDomain, "%s: %s must be a class from 0 to %d", loss, labelName(t), n-1)
	}}
}

// labelName describes the labels t, by their input if they come straight from one.
func labelName(t Tensor) string {
	v := t.val
	for v.Op().Is(ir.Marker|ir.View) || v.Op() == ir.Convert || v.Op() == ir.Gather || v.Op() == ir.Limit {
		v = v.Def.Args[0]
	}
	if port := t.in.ports[v]; port != nil && port.Role == ir.RoleArgument {
		return "each label in the input " + port.Name
	}
	return "each label"
}

// Like expects the shape of the prediction: losses do not broadcast.
func Like(prediction Value) Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		p := TensorOf(prediction)
		b.admit(p)
		if isOuter(p.val.Shape, t.val.Shape) {
			shape, _ := broadcastShape(p.val.Shape, t.val.Shape)
			b.fail(b.outerBroadcast(p, t, shape))
		}
		if !slices.Equal(p.val.Shape, t.val.Shape) {
			b.fail(diag.Diagnostic{
				Code:    diag.Shape,
				Message: fmt.Sprintf("%s compares element with element, so %v and %v need one shape", loss, p, t),
				Related: b.origins(p, t),
			})
		}
		return t
	}}
}

// Within expects values from lo to hi. A call with any other fails, unless it is
// NaN, whose cause the check for non-finite losses names. what names the operand.
func Within(what string, lo, hi float64) Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		return b.require(t, func(v float64) bool { return !(v < lo || v > hi) },
			func() Tensor { return t.Lt(lo).Or(t.Gt(hi)).Not() },
			diag.LabelDomain, fmt.Sprintf("%s: each %s must be from %v to %v", loss, what, lo, hi))
	}}
}

// Satisfies expects ok to be true of each element. A call in which it is not fails, with the
// requirement as its message. ok takes the operand, and returns bools of its shape.
func Satisfies(requirement string, ok func(Tensor) Tensor) Expectation {
	return Expectation{func(b *build, t Tensor, loss string) Tensor {
		if ok == nil {
			b.misusef("the condition is nil")
		}
		holds := ok(t)
		b.admit(holds)
		return b.check(t, holds, diag.CheckFailed, "%s: %s", loss, requirement)
	}}
}
