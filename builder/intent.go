package builder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/flow"
	"github.com/gradc/gradc/ir"
)

// This file is how a model tells the checks what it means, and has the checks
// that need more than the finished graph shows.

// Allow accepts findings of the given codes at this value, and returns it.
// Allow(diag.NonFinite) on a loss removes the run-time check of it and its gradients.
func (t Tensor) Allow(codes ...diag.Code) Tensor {
	return op("Allow", func(b *build) Tensor {
		allowed := t
		for _, code := range codes {
			allowed = b.emit(ir.Allow, ir.Attrs{Code: code}, allowed)
		}
		return allowed
	}, t)
}

// An Expectation is something that a loss takes for granted about an operand.
type Expectation func(b *build, t Tensor, loss string) Tensor

// Expect tells the checks what the loss called loss takes t to be, and returns t.
// The loss must compute with the result.
func (t Tensor) Expect(loss string, expectations ...Expectation) Tensor {
	return op(loss, func(b *build) Tensor {
		marked := t
		for _, expect := range expectations {
			if expect != nil {
				marked = expect(b, marked, loss)
			}
		}
		return marked
	}, t)
}

// Logits expects scores to which the loss itself applies a softmax or a sigmoid.
func Logits() Expectation { return meaning(ir.Logits) }

// Target expects what the prediction should become, which is not itself to be trained.
func Target() Expectation { return meaning(ir.Target) }

func meaning(name string) Expectation {
	return func(b *build, t Tensor, loss string) Tensor {
		return b.emit(ir.Expect, ir.Attrs{Name: name, Message: loss}, t)
	}
}

// LogProbs expects the log-probabilities of classes that lie along axis.
func LogProbs(axis int) Expectation {
	return func(b *build, t Tensor, loss string) Tensor {
		return b.emit(ir.Expect, ir.Attrs{Name: ir.LogProbs, Message: loss, Axis: b.axis(t, axis)}, t)
	}
}

// Signs expects labels that are -1 or +1. A call with any other fails.
func Signs() Expectation {
	return func(b *build, t Tensor, loss string) Tensor {
		t = meaning(ir.Signs)(b, t, loss)
		ok := elementwise(loss, ir.Eq, elementwise(loss, ir.Abs, t), 1)
		return b.check(t, ok, diag.LabelDomain, "%s: %s must be -1 or +1", loss, labelName(t))
	}
}

// Classes expects integer labels from 0 to n-1, or among ignored. A call with any other fails.
func Classes(n int, ignored ...int) Expectation {
	return func(b *build, t Tensor, loss string) Tensor {
		if !t.DType().IsInt() {
			b.failf("class labels must be integers, not %v", t)
		}
		t = b.emit(ir.Expect, ir.Attrs{Name: ir.Classes, Message: loss, Count: n, Start: slices.Clone(ignored)}, t)
		wide := t
		if t.DType() != ir.I64 {
			wide = b.emit(ir.Convert, ir.Attrs{To: ir.Type{DType: ir.I64, Shape: t.val.Shape}}, t)
		}
		ok := elementwise(loss, ir.And, elementwise(loss, ir.Le, 0, wide), elementwise(loss, ir.Lt, wide, n))
		for _, label := range ignored {
			ok = elementwise(loss, ir.Or, ok, elementwise(loss, ir.Eq, wide, label))
		}
		return b.check(t, ok, diag.LabelDomain, "%s: %s must be a class from 0 to %d", loss, labelName(t), n-1)
	}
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
	return func(b *build, t Tensor, loss string) Tensor {
		p := tensorOf(prediction)
		b.admit(p)
		if isOuter(p.val.Shape, t.val.Shape) {
			shape, _ := broadcastShape(p.val.Shape, t.val.Shape)
			d := b.outerBroadcast(p, t, shape)
			d.Fixes = d.Fixes[:1]
			b.fail(d)
		}
		if !slices.Equal(p.val.Shape, t.val.Shape) {
			b.fail(diag.Diagnostic{
				Code:    diag.Shape,
				Message: fmt.Sprintf("%s compares element with element, so %v and %v need one shape", loss, p, t),
				Related: b.origins(p, t),
			})
		}
		return t
	}
}

// A suspect is a finding that an Allow, later in the function, may yet accept.
type suspect struct {
	diag.Diagnostic
	operands []Tensor // of the op at fault; none if the finding is about the whole function
}

func (b *build) suspect(d diag.Diagnostic, operands ...Tensor) {
	if b.importing {
		return
	}
	if b.fn == nil {
		b.loose = append(b.loose, suspect{d, operands})
	} else {
		b.fn.suspects = append(b.fn.suspects, suspect{d, operands})
	}
}

func (f *Func) allows(s suspect) bool { return allows(f.body.region, s) }

// allows reports whether r has an Allow for s: on its line, or on a result of that line.
func allows(r *ir.Region, s suspect) bool {
	for n := range r.All() {
		if n.Op != ir.Allow || n.Attrs.Code != s.Code {
			continue
		}
		v := n.Args[0]
		for v.Op() == ir.Allow {
			v = v.Def.Args[0]
		}
		if len(s.operands) == 0 || n.Pos.SameLine(s.Pos) || v.Def != nil && v.Def.Pos.SameLine(s.Pos) {
			return true
		}
	}
	return false
}

// suspectMode notes a layer that is in training mode in a function that trains nothing.
func (f *Func) suspectMode() {
	if f.inherited == nil || f.backwards > 0 || f.ir.Incomplete {
		return
	}
	layer := "this layer"
	if f.inherited.Call != "" {
		layer = "this " + f.inherited.Call
	}
	if f.inherited.Scope != "" {
		layer += ", " + f.inherited.Scope + ","
	}
	f.b.suspect(diag.Diagnostic{
		Code:     diag.ModeMismatch,
		Severity: diag.Warning,
		Pos:      f.inherited.Pos,
		Message:  fmt.Sprintf("mode mismatch: %s runs in training mode, but %s has no Backward", layer, f.ir.Name),
		Related:  []diag.Related{{Pos: f.ir.Pos, Message: f.ir.Name + " is declared with TrainFunc"}},
		Fixes: []string{"declare " + f.ir.Name + " with Func, whose layers evaluate",
			"if the layer is meant to train here, say so with f.SetMode(builder.Train, scope)"},
	})
}

// A hoisted is a use, in a function, of a value that was computed outside any.
type hoisted struct {
	value Tensor
	use   diag.Pos
}

func (f *Func) noteHoisted(t Tensor) {
	if t.val.Def != nil && !slices.ContainsFunc(f.hoisted, func(h hoisted) bool { return h.value == t }) {
		f.hoisted = append(f.hoisted, hoisted{t, diag.Here()})
	}
}

// reportHoisted reports the values outside any function that are computed from
// a trained parameter. It waits for the end of the model, when all that will be
// frozen is.
func (b *build) reportHoisted() {
	for _, s := range b.loose {
		if !allows(b.outside.region, s) {
			b.findings.Add(s.Diagnostic)
		}
	}
	reported := flow.Set{}
	for _, e := range b.entries {
		for _, h := range e.run.hoisted {
			depends := new(flow.Graph).Depends(h.value.val)
			params := slices.DeleteFunc(slices.Clone(b.variables), func(v *Variable) bool {
				return v.decl.Kind != ir.Param || !depends[v.initial.val]
			})
			if len(params) == 0 {
				continue
			}
			for _, v := range params {
				e.run.body.excuse(e.run.body.find(v.initial), diag.NotUpdated)
			}
			if !reported[h.value.val] {
				reported[h.value.val] = true
				b.findings.Add(b.hoistedValue(e, h, depends, params))
			}
		}
	}
}

func (b *build) hoistedValue(e *entry, h hoisted, depends flow.Set, params []*Variable) diag.Diagnostic {
	w, made := params[0], h.value.val.Def
	for made.Op == ir.Allow && made.Args[0].Def != nil {
		made = made.Args[0].Def
	}
	// The line to move is the one beside the function's declaration, not one in a helper that it calls.
	inner, beside := made.Pos.Frames(), e.pos.Frames()
	for len(inner) > 1 && len(beside) > 1 && inner[len(inner)-1] == beside[len(beside)-1] {
		inner, beside = inner[:len(inner)-1], beside[:len(beside)-1]
	}
	what, notes := made.Call, []diag.Related{
		{Pos: h.use, Message: e.name + " uses it here"},
		{Pos: w.decl.Pos, Message: w.Name() + " is declared here, and is not frozen"},
	}
	if len(inner) > 1 {
		what, notes = "value", slices.Insert(notes, 0, diag.Related{Pos: made.Pos, Message: "it comes from this " + made.Call})
	}
	d := diag.Diagnostic{
		Code: diag.ForeignValue,
		Pos:  made.Pos.Caller(len(inner) - 1),
		Message: fmt.Sprintf("foreign value: this %s is computed once, outside any function, from the trained parameter %s",
			what, w.Name()),
		Related: notes,
	}
	move := "move the computation into " + e.name + ", so that it follows " + w.Name()
	if slices.ContainsFunc(b.variables, func(v *Variable) bool { return depends[v.initial.val] && b.trains(v) }) {
		d.Fixes = []string{move, "keep it in a State, and assign that when it should change"}
	} else {
		d.Fixes = []string{"call Freeze on " + b.untrainedScopes(params) + ", which nothing trains; the value is then computed once", move}
	}
	return d
}

// untrainedScopes names, for each of vs, the widest scope around it in which nothing is trained.
func (b *build) untrainedScopes(vs []*Variable) string {
	var names []string
	for _, v := range vs {
		name := v.Name()
		for i, c := range name {
			if c == '.' && !slices.ContainsFunc(b.variables, func(u *Variable) bool {
				return strings.HasPrefix(u.Name(), name[:i+1]) && b.trains(u)
			}) {
				name = name[:i]
				break
			}
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return names[0]
}

// trains reports whether an optimizer holds the parameter v, or a function assigns it.
func (b *build) trains(v *Variable) bool {
	return v.decl.Kind == ir.Param &&
		(slices.ContainsFunc(b.optimizers, func(o ir.Optimizer) bool { return slices.Contains(o.Params, v.decl) }) ||
			slices.ContainsFunc(b.entries, func(e *entry) bool { return slices.Contains(e.run.body.assigned, v) }))
}
