package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/flow"
)

// This file finds broadcasts such as [N,1] with [N], which pair each element with
// every other where the two were meant to line up.
//
// The shapes alone cannot tell that from an outer product whose two sizes happen
// to be equal. So the broadcast is only noted when it is built, and is judged when
// the function is complete, by what its operands are computed from, and by whether
// the sizes stay equal when the varying axes change.

// isOuter reports whether shapes of different rank both grow by one size when
// they are broadcast.
func isOuter(x, y []int) bool {
	if len(x) < len(y) {
		x, y = y, x
	}
	shape, ok := broadcastShape(x, y)
	if !ok || len(x) == len(y) {
		return false
	}
	for axis, size := range shape {
		if size != x[axis] && slices.Contains(x[:len(x)-len(y)], size) {
			return true
		}
	}
	return false
}

// byRank returns the operand with more axes first.
func byRank(x, y Tensor) (long, short Tensor) {
	if x.Rank() < y.Rank() {
		return y, x
	}
	return x, y
}

// suspectOuter notes an outer broadcast of x and y to shape, unless the code says that pairs are meant.
func (b *build) suspectOuter(x, y Tensor, shape []int) {
	// A tensor that meets its own column can only be meant to make pairs.
	if !isOuter(x.val.Shape, y.val.Shape) || unshaped(x) == unshaped(y) {
		return
	}
	d := b.outerBroadcast(x, y, shape)
	if x.val.Bound != nil && y.val.Bound != nil { // there are no pairs of two selections
		b.fail(d)
	}
	long, short := byRank(x, y)
	if unsqueezed(long.val, unsqueezeReach) {
		return
	}
	d.Severity = diag.Warning
	d.Fixes = append(d.Fixes, fmt.Sprintf("if all pairs are meant, call Unsqueeze(0) on the %v", short))
	b.suspect(suspect{Diagnostic: d, operands: []Tensor{x, y}, call: b.call})
}

// unshaped returns the value that t is a reshaping of.
func unshaped(t Tensor) *ir.Value {
	v := t.val
	for v.Op() == ir.Reshape {
		v = v.Def.Args[0]
	}
	return v
}

// unsqueezeReach is how many elementwise ops may lie between an Unsqueeze and its broadcast.
const unsqueezeReach = 8

// unsqueezed reports whether v has its axes of size 1 from an Unsqueeze. A Reshape
// does not count: users write Reshape(-1, 1) to make two shapes agree.
func unsqueezed(v *ir.Value, reach int) bool {
	n := v.Def
	switch {
	case n == nil || reach == 0:
		return false
	case n.Op == ir.Reshape && n.Args[0].Op() == ir.Slice && n.Args[0].Rank() > v.Rank():
		// Index, which leaves the other axes as they are.
		return unsqueezed(n.Args[0].Def.Args[0], reach-1)
	case n.Op == ir.Reshape:
		// In a layer of the user's, Call is the layer's name.
		return n.Call != "Reshape" && n.Args[0].Rank() < v.Rank()
	case !n.Op.Is(ir.Elementwise):
		return false
	}
	found := false
	for _, x := range n.Args {
		if x.Op() == ir.Broadcast && x.Def.Args[0].Rank() == 0 {
			continue // a number
		}
		if !unsqueezed(x, reach-1) {
			return false
		}
		found = true
	}
	return found
}

func (b *build) outerBroadcast(x, y Tensor, shape []int) diag.Diagnostic {
	long, short := byRank(x, y)
	fix := fmt.Sprintf("give %v and %v one shape, so that their elements line up", x, y)
	for axis, size := range long.val.Shape {
		if size == 1 && slices.Equal(slices.Delete(long.Shape(), axis, axis+1), short.val.Shape) {
			fix = fmt.Sprintf("call Squeeze(%d) on the %v, so that the elements line up", axis, long)
		}
	}
	return diag.Diagnostic{
		Code: diag.OuterBroadcast,
		Pos:  diag.Here(),
		Message: fmt.Sprintf("%s: %v and %v broadcast to %v, which pairs each element with every other",
			b.call, x, y, ir.Type{DType: long.DType(), Shape: shape}),
		Related: b.origins(x, y),
		Fixes:   []string{fix},
	}
}

// ingredients says what a value is computed from.
type ingredients struct{ inputs, params, positions bool }

func (f *Func) ingredients(graph *flow.Graph, t Tensor) ingredients {
	var in ingredients
	for v := range graph.Depends(t.val) {
		port := f.body.ports[v]
		if port == nil {
			port = f.b.outside.ports[v]
		}
		switch {
		case v.Op() == ir.Iota:
			in.positions = true
		case port == nil:
		case port.Role == ir.RoleArgument:
			in.inputs = true
		case port.Var != nil && port.Var.Kind != ir.State:
			in.params = true
		}
	}
	return in
}

// isTableFor reports whether in has no element for each of other's samples, as
// centres, frequencies and positions have not. Where both read no input, the data
// may be constants, and a side with parameters is then a prediction.
func (in ingredients) isTableFor(other ingredients) bool {
	if in.inputs {
		return false
	}
	if other.inputs {
		return in.params || in.positions
	}
	return in.positions && !in.params && !other.params
}

// judgeOuter returns the finding for the outer broadcast s, and whether it stands.
// second is f's run at other sizes, or nil if that failed.
func (f *Func) judgeOuter(s suspect, second *Func) (diag.Diagnostic, bool) {
	graph := flow.Of(f.body.region)
	x := f.ingredients(graph, s.operands[0])
	y := f.ingredients(graph, s.operands[1])

	resized := second != nil && !second.ir.Incomplete && len(second.sizes) > 0
	recurs := resized && slices.ContainsFunc(second.suspects, func(t suspect) bool {
		return t.Code == s.Code && t.Pos.SameLine(s.Pos)
	})
	switch {
	case x.inputs && y.inputs:
		// Two inputs of one size are not equal by chance, even if only one is said to
		// vary. Each prediction less each label is nothing that a model can want.
		if s.call == "Sub" && x.params != y.params {
			s.Severity = diag.Error
		}
		return s.Diagnostic, true
	case resized:
		return s.Diagnostic, recurs
	}
	return s.Diagnostic, !x.isTableFor(y) && !y.isTableFor(x)
}
