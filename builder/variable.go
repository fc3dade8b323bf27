package builder

import (
	"fmt"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// A Variable is a tensor that outlives calls. It reads as its latest assignment
// in the function that is being built; its Tensor field is a snapshot.
type Variable struct {
	Tensor
	decl    *ir.Variable // nil if the declaration failed
	initial Tensor       // its value when a call starts
	index   int          // among the model's variables
	carried bool         // whether Carry has assigned it

	narrow *Narrow   // for a weight of less precision
	whole  *Variable // for a part of such a weight

	substituted bool // whether a FunctionalCall has given it another value for now
}

func (v *Variable) tensor() Tensor {
	if v == nil {
		return Tensor{}
	}
	return v.Tensor
}

// Name returns the variable's full name, such as "fc1.weight".
func (v *Variable) Name() string {
	if v == nil || v.decl == nil {
		return ""
	}
	return v.decl.Name
}

// Param declares a variable that is trained.
func (g *Graph) Param(name string, init Init, dims ...int) *Variable {
	return g.declare("Param", ir.Param, name, init, dims)
}

// State declares a variable that is not trained.
func (g *Graph) State(name string, init Init, dims ...int) *Variable {
	if g.self().optimizer {
		return g.declare("State", ir.OptimizerState, name, init, dims)
	}
	return g.declare("State", ir.State, name, init, dims)
}

func (g *Graph) declare(call string, kind ir.VariableKind, name string, init Init, dims []int) *Variable {
	var v *Variable
	poison := g.op(call, func(b *build) Tensor {
		if name == "" {
			b.misusef("a variable needs a name")
		}
		decl := &ir.Variable{Name: g.qualify(name), Type: b.validType(g.dtype, dims), Kind: kind, Pos: b.tracker.Here()}
		if b.fn != nil && b.fn.again {
			v = b.redeclare(decl)
			return Tensor{}
		}
		if earlier, ok := b.byName[decl.Name]; ok {
			b.fail(diag.Diagnostic{
				Code:    diag.Misuse,
				Message: "the variable " + decl.Name + " is declared twice",
				Related: []diag.Related{{Pos: earlier.decl.Pos, Message: "the first declaration"}},
				Fixes:   []string{"give each layer a scope of its own, with g.Scope", "to share a weight, use one variable in both places"},
			})
		}
		if kind == ir.Param && !g.dtype.IsFloat() {
			b.failf("%s is %v, but only floats can be trained; declare it with State", decl.Name, decl.Type)
		}
		decl.Init = b.initFor(decl, init)
		if pos, ok := b.frozenAt(decl.Name); ok && kind == ir.Param {
			decl.Kind, decl.FrozenAt = ir.FrozenParam, pos
		}
		t := b.outside.param(decl.Type)
		b.outside.ports[t.val] = &ir.Port{Role: ir.RoleVariable, Name: decl.Name, Var: decl, Pos: decl.Pos}
		v = &Variable{Tensor: t, decl: decl, initial: t, index: len(b.variables)}
		b.variables, b.byName[decl.Name] = append(b.variables, v), v
		return t
	})
	if v == nil {
		return &Variable{Tensor: poison}
	}
	return v
}

// redeclare returns the variable that a body declared in its first run.
func (b *build) redeclare(decl *ir.Variable) *Variable {
	v, ok := b.byName[decl.Name]
	if !ok {
		b.failf("%s was not declared in the function's first run", decl.Name)
	}
	if !v.decl.Type.Equal(decl.Type) {
		b.failf("%s is %v and cannot become %v: variables never vary", decl.Name, v.decl.Type, decl.Type)
	}
	b.fn.visible = max(b.fn.visible, v.index+1)
	return v
}

// declared reports whether v had been declared when the running code first ran.
func (b *build) declared(v *Variable) bool {
	return b.fn == nil || !b.fn.again || v.index < b.fn.visible
}

// admitVariable ends the running op unless v is a variable of this model.
func (b *build) admitVariable(v *Variable) {
	if v != nil && v.decl != nil {
		b.admit(v.initial)
		return
	}
	b.admit(v.tensor())
	b.misusef("the Variable was not declared with Param or State")
}

// Freeze keeps a parameter from being trained.
func (v *Variable) Freeze() {
	op("Freeze", func(b *build) Tensor {
		if b.admitVariable(v); v.decl.Kind == ir.Param {
			v.decl.Kind, v.decl.FrozenAt = ir.FrozenParam, diag.Here()
			b.outdate()
		}
		return Tensor{}
	}, v)
}

// Assign makes t the variable's value, for the rest of the function and, if the
// call succeeds, after it. No gradient flows through an assignment to a
// parameter. One to a state lets the gradient pass until the call ends.
func (v *Variable) Assign(t Value) { v.assign("Assign", t) }

// Carry is like [Variable.Assign], for a state that a loss reads, such as a
// recurrent layer's. It accepts that the gradient stops where the call starts.
func (v *Variable) Carry(t Value) { v.assign("Carry", t, diag.StateCarriesGraph) }

func (v *Variable) assign(call string, value Value, allowed ...diag.Code) {
	t := TensorOf(value)
	trainsWith(op(call, func(b *build) Tensor {
		if b.admitVariable(v); b.fn == nil {
			b.misusef("%s can be assigned only inside a function; give it its first value with an Init", v.Name())
		}
		b.refuseNarrow(v)
		if t.val.Bound != nil {
			b.refusePadding(fmt.Errorf("%v is a selection, and a variable has %w", t, ir.ErrPadding))
		}
		if !t.val.Equal(v.decl.Type) {
			b.failf("%s is %v, but the new value is %v", v.Name(), v.decl.Type, t)
		}
		marker := ir.Assign
		if v.decl.Kind == ir.Param || v.decl.Kind == ir.FrozenParam {
			marker = ir.Update
		}
		if v.substituted { // nothing is stored, so the checks must see no assignment
			standIn := ir.Alias
			if marker == ir.Update {
				standIn = ir.Detach
			}
			b.rebind(v, b.emit(standIn, ir.Attrs{}, t))
			return Tensor{}
		}
		v.carried = v.carried || call == "Carry"
		b.rebind(v, b.emit(marker, ir.Attrs{Name: v.Name()}, t).Allow(allowed...))
		return Tensor{}
	}, v, t))
}
