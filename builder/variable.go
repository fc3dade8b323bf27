package builder

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/backstage"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/program"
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

// An Init says what a variable holds at first. The zero Init fills it with 0.
type Init struct {
	init ir.Init
	data any
}

// Fill starts every element at v.
func Fill(v float64) Init { return Init{init: ir.Init{Kind: program.Fill, A: v}} }

// Normal draws the elements from a normal distribution around 0.
func Normal(std float64) Init { return Init{init: ir.Init{Kind: program.Normal, B: std}} }

// Uniform draws the elements evenly from between lo and hi.
func Uniform(lo, hi float64) Init { return Init{init: ir.Init{Kind: program.Uniform, A: lo, B: hi}} }

// ZeroRow makes one row of a random Init, along the first axis, start as zeros.
// It leaves [Fill] and [Data], which say what each element is, as they are.
func (in Init) ZeroRow(row int) Init {
	if in.init.Kind == program.Normal || in.init.Kind == program.Uniform {
		in.init.ZeroRows = append(slices.Clip(in.init.ZeroRows), row)
	}
	return in
}

// Data gives the elements as a slice, in row-major order. It has the variable's
// element type, or holds numbers that this type can hold.
func Data(slice any) Init { return Init{ir.Init{Kind: program.Data}, slice} }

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
		decl := &ir.Variable{Name: g.qualify(name), Type: b.validType(g.dtype, dims), Kind: kind, Pos: diag.Here()}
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

func (b *build) initFor(v *ir.Variable, init Init) ir.Init {
	in, t := init.init, v.Type.DType
	for _, row := range in.ZeroRows {
		if v.Type.Rank() == 0 || row < 0 || row >= v.Type.Shape[0] {
			b.failf("%s is %v, which has no row %d", v.Name, v.Type, row)
		}
	}
	switch finite := !math.IsNaN(in.B-in.A) && !math.IsInf(in.B-in.A, 0); {
	case in.Kind == program.Data:
		in.Data = b.dataFor(v, init.data)
	case in.Kind == program.Fill:
		if !holds(t, in.A) {
			b.failf("%s is %v, which cannot hold %v", v.Name, t, in.A)
		}
	case !t.IsFloat():
		b.failf("%s is %v, but only floats can start at random", v.Name, t)
	case in.Kind == program.Normal && (!finite || in.B < 0):
		b.failf("%s cannot have a standard deviation of %v", v.Name, in.B)
	case !finite || in.B < in.A:
		b.failf("%s cannot be drawn from between %v and %v", v.Name, in.A, in.B)
	}
	return in
}

func (b *build) dataFor(v *ir.Variable, slice any) []byte {
	a, t := arrayOf(slice), v.Type.DType
	if a == nil {
		b.failf("the data of %s must be a slice of numbers or bools, not %T", v.Name, slice)
	}
	if b.fit(a, v.Type.Shape); a.DType == t {
		return a.Data
	}
	converted := ir.NewArray(v.Type)
	for i := range a.Elements() {
		if !holds(t, a.At(i)) {
			b.failf("%s is %v, which cannot hold %v", v.Name, t, a.At(i))
		}
		copy(converted.Data[i*t.Size():], ir.Scalar(t, a.At(i)).Data)
	}
	return converted.Data
}

// arrayOf copies a number into a scalar, or a slice into a vector. It returns nil for anything else.
func arrayOf(data any) *ir.Array {
	if shared, ok := data.(backstage.Shared); ok {
		a := *shared.Array
		return &a
	}
	v := reflect.ValueOf(data)
	if !v.IsValid() {
		return nil
	}
	var shape []int
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Array {
		shape = []int{v.Len()}
	} else {
		v = reflect.Append(reflect.Zero(reflect.SliceOf(v.Type())), v)
	}
	switch v.Type().Elem().Kind() {
	case reflect.Float32:
		return collect(v, shape, func(e reflect.Value) float32 { return float32(e.Float()) })
	case reflect.Float64:
		return collect(v, shape, reflect.Value.Float)
	case reflect.Int32:
		return collect(v, shape, func(e reflect.Value) int32 { return int32(e.Int()) })
	case reflect.Int, reflect.Int64:
		return collect(v, shape, reflect.Value.Int)
	case reflect.Uint8:
		return collect(v, shape, func(e reflect.Value) uint8 { return uint8(e.Uint()) })
	case reflect.Bool:
		return collect(v, shape, reflect.Value.Bool)
	}
	return nil
}

func collect[T dtype.Elem](list reflect.Value, shape []int, get func(reflect.Value) T) *ir.Array {
	a := ir.NewArray(ir.Type{DType: dtype.Of[T](), Shape: shape})
	elems := ir.Elems[T](a)
	if same, ok := list.Interface().([]T); ok {
		copy(elems, same)
		return a
	}
	for i := range elems {
		elems[i] = get(list.Index(i))
	}
	return a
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
	t := tensorOf(value)
	trainsWith(op(call, func(b *build) Tensor {
		if b.admitVariable(v); b.fn == nil {
			b.misusef("%s can be assigned only inside a function; give it its first value with an Init", v.Name())
		}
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
		v.carried = v.carried || call == "Carry"
		b.rebind(v, b.emit(marker, ir.Attrs{Name: v.Name()}, t).Allow(allowed...))
		return Tensor{}
	}, v, t))
}
