package builder

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// An entry is a function as the model declared it.
type entry struct {
	name     string
	train    bool
	body     func(*Func)
	pos      diag.Pos
	visible  int   // how many variables had been declared before it
	run      *Func // at the declared sizes
	outdated bool  // whether something was frozen or autocast after that run
}

// A Func is one run of a function's body.
type Func struct {
	b     *build
	entry *entry
	ir    *ir.Func
	body  *frame

	again   bool           // whether the body has run before
	sizes   map[string]int // of the varying axes that differ from their declarations
	visible int            // for [build.declared]

	inputs  []Tensor
	outputs []Tensor
	key     Tensor
	draws   int

	frozen    []string
	modes     []modeChoice
	autocast  autocasts
	inherited *ir.Origin // the first layer that trains only because the function does
	backwards int

	suspects []suspect
	hoisted  []hoisted
}

type modeChoice struct {
	scope string
	mode  Mode
}

// Func declares a function of the model, in evaluation mode. body runs at once,
// and again for other sizes of the varying axes, so it should have no effect but
// on the graph.
func (g *Graph) Func(name string, body func(f *Func)) { g.declareFunc("Func", name, false, body) }

// TrainFunc is like [Graph.Func], with layers in training mode.
func (g *Graph) TrainFunc(name string, body func(f *Func)) {
	g.declareFunc("TrainFunc", name, true, body)
}

func (g *Graph) declareFunc(call, name string, train bool, body func(*Func)) {
	g.op(call, func(b *build) Tensor {
		switch {
		case b.frame != b.outside:
			b.misusef("%s is declared inside %s; functions do not nest", name, b.frame.what)
		case name == "" || body == nil:
			b.misusef("a function needs a name and a body")
		case b.entry(name) != nil:
			b.misusef("the function %s is declared twice; the first is at %v", name, b.entry(name).pos)
		}
		e := &entry{name: name, train: train, body: body, pos: diag.Here(), visible: len(b.variables)}
		e.run = b.run(e, nil)
		b.entries = append(b.entries, e)
		return Tensor{}
	})
}

func (b *build) entry(name string) *entry {
	if i := slices.IndexFunc(b.entries, func(e *entry) bool { return e.name == name }); i >= 0 {
		return b.entries[i]
	}
	return nil
}

// run runs a function's body with its varying axes at the given sizes.
func (b *build) run(e *entry, sizes map[string]int) *Func {
	f := &Func{b: b, entry: e, again: e.run != nil, sizes: sizes, visible: e.visible}
	b.fn = f
	f.body = b.newFrame("the function " + e.name)
	f.ir = &ir.Func{Name: e.name, Train: e.train, Body: f.body.region, Pos: e.pos}
	b.frame = f.body
	defer func() {
		f.body.close()
		b.fn = nil
		b.attrs = rewrite.Interner{}
	}()
	b.callback(func() { callUser(b, e.body, f) })
	f.finish()
	return f
}

// finish puts the function's parameters in order, and gives it its results.
func (f *Func) finish() {
	fr, fn := f.body, f.ir
	for _, n := range f.b.outside.region.Nodes {
		if n.Op == ir.Allow && fr.local[n.Args[0]] != nil {
			fr.inline(n.Results[0]) // it holds even though its result is not used
		}
	}
	for _, t := range f.outputs {
		fr.region.Results = append(fr.region.Results, t.val)
	}
	slices.SortFunc(fr.assigned, func(v, w *Variable) int { return v.index - w.index })
	for _, v := range fr.assigned {
		port := ir.Port{Role: ir.RoleVariable, Name: v.Name(), Var: v.decl, Pos: v.val.Def.Pos}
		fn.Results, fr.region.Results = append(fn.Results, port), append(fr.region.Results, v.val)
	}
	place := func(p *ir.Value) int {
		if port := fr.ports[p]; port.Role == ir.RoleVariable {
			return f.b.byName[port.Name].index
		}
		return 0
	}
	slices.SortStableFunc(fr.region.Params, func(p, q *ir.Value) int {
		return cmp.Or(cmp.Compare(fr.ports[p].Role, fr.ports[q].Role), place(p)-place(q))
	})
	for _, p := range fr.region.Params {
		fn.Params = append(fn.Params, *fr.ports[p])
	}
	for _, v := range f.b.variables {
		if v.decl.Kind == ir.Param && f.freezes(v.Name()) {
			fn.Frozen = append(fn.Frozen, v.decl)
		}
	}
	f.suspectMode()
}

// op is like the function op, for an op of f's.
func (f *Func) op(name string, body func(b *build) Tensor, operands ...Operand) Tensor {
	if f == nil || f.b == nil {
		return Tensor{}
	}
	return f.b.op(name, func(b *build) Tensor {
		if b.fn != f {
			b.misusef("the body of %s has returned", f.ir.Name)
		}
		return body(b)
	}, operands...)
}

// Input declares the function's next input.
func (f *Func) Input(name string, t ir.DType, dims ...int) Tensor {
	return f.op("Input", func(b *build) Tensor {
		if name == "" || f.input(name) != nil {
			b.misusef("each input needs a name of its own, but this one is called %q", name)
		}
		dims = slices.Clone(dims)
		if f.again && f.entry.run.input(name) != nil {
			for _, axis := range f.entry.run.input(name).Varying {
				if size, ok := f.sizes[axis.Name]; ok && axis.Index < len(dims) {
					dims[axis.Index] = size
				}
			}
		}
		x := f.body.param(b.validType(t, dims))
		f.body.ports[x.val] = &ir.Port{Role: ir.RoleArgument, Name: name, Pos: diag.Here()}
		f.inputs = append(f.inputs, x)
		return x
	})
}

func (f *Func) input(name string) *ir.Port {
	for _, x := range f.inputs {
		if port := f.body.ports[x.val]; port.Name == name {
			return port
		}
	}
	return nil
}

// A VaryOption adjusts [Tensor.Vary].
type VaryOption struct{ set func(*ir.Axis) }

// Max is the greatest size that a varying axis may take.
func Max(size int) VaryOption {
	return VaryOption{func(a *ir.Axis) {
		if a.Max = size; size == 0 {
			a.Max = -1 // refused, rather than taken for no limit
		}
	}}
}

// Vary lets an axis of an input take other sizes when the function is called.
// Axes of one name have one size.
func (t Tensor) Vary(axis int, name string, opts ...VaryOption) Tensor {
	return op("Vary", func(b *build) Tensor {
		port := t.in.ports[t.val]
		if port == nil || port.Role != ir.RoleArgument {
			b.misusef("only an input can vary; call Vary on the result of Input")
		}
		a := ir.Axis{Index: b.axis(t, axis), Name: name}
		for _, opt := range opts {
			if opt.set != nil {
				opt.set(&a)
			}
		}
		size := t.val.Shape[a.Index]
		switch {
		case name == "":
			b.misusef("a varying axis needs a name")
		case slices.ContainsFunc(port.Varying, func(other ir.Axis) bool { return other.Index == a.Index }):
			b.misusef("axis %d of %s varies already", a.Index, port.Name)
		case a.Max != 0 && size > a.Max:
			b.failf("axis %d of %s has size %d, which is above its Max", a.Index, port.Name, size)
		}
		for _, other := range b.fn.varying() {
			if other.Name == name && other.size != size {
				b.failf("%q is %d in an earlier input, but axis %d of %s has size %d", name, other.size, a.Index, port.Name, size)
			}
		}
		port.Varying = append(port.Varying, a)
		slices.SortFunc(port.Varying, func(a, b ir.Axis) int { return a.Index - b.Index })
		return t
	}, t)
}

// Size declares the function's next input to be a size that varies, and that no tensor need have, such as
// the number of graphs in a batch. A call passes it as an int. Size returns the one that the body is
// running for, which at first is declared. Axes that vary under the same name must have that size.
func (f *Func) Size(name string, declared int, opts ...VaryOption) int {
	size := max(declared, 1)
	f.op("Size", func(*build) Tensor {
		// As an input of no elements, it needs nothing new of the IR, the passes or the devices.
		size = f.Input(name, ir.Bool, declared, 0).Vary(0, name, opts...).Dim(0)
		return Tensor{}
	})
	return size
}

type sizedAxis struct {
	ir.Axis
	size int
}

// varying returns one axis of each name, with the tightest bound that the name has.
func (f *Func) varying() []sizedAxis {
	var axes []sizedAxis
	for _, x := range f.inputs {
		for _, a := range f.body.ports[x.val].Varying {
			switch i := slices.IndexFunc(axes, func(s sizedAxis) bool { return s.Name == a.Name }); {
			case i < 0:
				axes = append(axes, sizedAxis{a, x.val.Shape[a.Index]})
			case a.Max != 0 && (axes[i].Max == 0 || a.Max < axes[i].Max):
				axes[i].Max = a.Max
			}
		}
	}
	return axes
}

// Output declares the function's next output.
func (f *Func) Output(name string, value Value) {
	t := TensorOf(value)
	f.op("Output", func(b *build) Tensor {
		if b.frame != f.body {
			b.misusef("%s is declared in %s; return it from there, and output the result", name, b.frame.what)
		}
		if name == "" || slices.ContainsFunc(f.ir.Results, func(p ir.Port) bool { return p.Name == name }) {
			b.misusef("each output needs a name of its own, but this one is called %q", name)
		}
		f.outputs = append(f.outputs, Tensor{b.use(t), f.body})
		f.ir.Results = append(f.ir.Results, ir.Port{Role: ir.RoleArgument, Name: name, Pos: diag.Here()})
		return t
	}, t)
}

// Freeze is like [Graph.Freeze] for the rest of this function only. With no
// scopes it freezes the whole model.
func (f *Func) Freeze(scopes ...*Graph) {
	f.op("Freeze", func(b *build) Tensor {
		f.frozen = append(f.frozen, b.scopeNames(scopes)...)
		return Tensor{}
	})
}

func (f *Func) freezes(name string) bool {
	return slices.ContainsFunc(f.frozen, func(scope string) bool { return within(name, scope) })
}

// SetMode sets the mode of the scopes' layers for the rest of this function.
// With no scopes it sets that of all layers.
func (f *Func) SetMode(m Mode, scopes ...*Graph) {
	f.op("SetMode", func(b *build) Tensor {
		if m != Train && m != Eval {
			b.misusef("the mode must be Train or Eval")
		}
		for _, scope := range b.scopeNames(scopes) {
			f.modes = append(f.modes, modeChoice{scope, m})
		}
		return Tensor{}
	})
}

func (b *build) scopeNames(scopes []*Graph) []string {
	if len(scopes) == 0 {
		return []string{""}
	}
	names := make([]string, len(scopes))
	for i, g := range scopes {
		if g.self().b != b {
			b.misusef("a scope is nil, or belongs to another graph")
		}
		names[i] = g.name
	}
	return names
}

// Check fails the call with msg, naming this line, unless every element of ok is true.
func (f *Func) Check(ok Tensor, msg string) {
	f.op("Check", func(b *build) Tensor { return b.check(ok, ok, diag.CheckFailed, "%s", msg) }, ok)
}

// check returns x, and fails the call unless ok, which has x's shape, is true throughout.
func (b *build) check(x, ok Tensor, code diag.Code, format string, args ...any) Tensor {
	return b.emit(ir.Check, ir.Attrs{Code: code, Message: fmt.Sprintf(format, args...)}, x, ok)
}

func (f *Func) randomKey() Tensor {
	if !f.key.Valid() {
		f.key = f.body.param(ir.Type{DType: ir.I64, Shape: []int{2}})
		f.body.ports[f.key.val] = &ir.Port{Role: ir.RoleKey, Name: "key"}
	}
	return f.key
}

// Print shows t's value, after label, each time that the function runs. It returns t.
func (t Tensor) Print(label string) Tensor {
	return op("Print", func(b *build) Tensor {
		if b.fn == nil {
			b.misusef("a value can be printed only inside a function")
		}
		if t.val.Bound != nil {
			t.Len().Print(label + ", the length")
		}
		b.waitForHost(b.startHost(ir.Attrs{Name: "print", Message: label}, t.Padded(0)))
		return t
	}, t)
}
