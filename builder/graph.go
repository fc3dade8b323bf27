package builder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// A Graph is a model under construction, seen from one scope. The names of the
// variables that it declares start with the scope's.
type Graph struct {
	b         *build
	name      string
	dtype     ir.DType
	optimizer bool
	settings  *setting
}

func (b *build) root() *Graph { return &Graph{b: b, dtype: ir.F32} }

// orphan returns the graph of a value that has none. Its ops give the zero
// Tensor, which is reported when it meets a real graph.
func orphan() *Graph { return (&build{orphan: true}).root() }

// self returns a copy of g, which may be nil or zero.
func (g *Graph) self() Graph {
	if g == nil || g.b == nil {
		return *orphan()
	}
	return *g
}

// op is like the function op, for an op of g's.
func (g *Graph) op(name string, body func(b *build) Tensor, operands ...Operand) Tensor {
	return g.self().b.op(name, body, operands...)
}

// Scope returns the scope called name inside g. Its variables are named "name.weight" and so on.
func (g *Graph) Scope(name string) *Graph {
	inner := g.self()
	inner.name = inner.qualify(name)
	return &inner
}

func (g *Graph) qualify(name string) string {
	if g.name == "" || name == "" {
		return g.name + name
	}
	return g.name + "." + name
}

// Name returns the scope's full name, such as "encoder.fc1".
func (g *Graph) Name() string { return g.self().name }

// within reports whether the variable or scope called name is in scope.
func within(name, scope string) bool {
	rest, ok := strings.CutPrefix(name, scope)
	return ok && (scope == "" || rest == "" || rest[0] == '.')
}

// WithType returns the same scope, with t as the element type of new variables.
func (g *Graph) WithType(t ir.DType) *Graph {
	typed := g.self()
	typed.dtype = t
	return &typed
}

// DType returns the element type of new variables: F32 unless [Graph.WithType] chose another.
func (g *Graph) DType() ir.DType { return g.self().dtype }

// Const returns a constant. data is a number, or a slice of numbers or bools in
// row-major order. Go's type gives the element type, except that int becomes
// I64, and a lone float64 takes the scope's type if that is a float. With no dims,
// a slice makes a vector; with dims, a number fills them.
func (g *Graph) Const(data any, dims ...int) Tensor {
	return g.op("Const", func(b *build) Tensor {
		if f, ok := data.(float64); ok && g.dtype.IsFloat() {
			return b.expand(b.scalar(g.dtype, f), dims)
		}
		a := arrayOf(data)
		switch {
		case a == nil:
			b.failf("takes a number, or a slice of float32, float64, int, int32, int64, uint8, int8, bool, gradc.BFloat16 or gradc.Float16, not %T", data)
		case a.Rank() == 0:
			return b.expand(b.constant(a), dims)
		case len(dims) > 0:
			b.fit(a, dims)
		}
		return b.constant(b.intern(a))
	})
}

// fit gives the vector a the shape dims.
func (b *build) fit(a *ir.Array, dims []int) {
	t := b.validType(a.DType, dims)
	if t.Elements() != a.Elements() {
		b.failf("%v has %d elements, but the data has %d", t, t.Elements(), a.Elements())
	}
	a.Type = t
}

func (b *build) validType(t ir.DType, dims []int) ir.Type {
	typ := ir.Type{DType: t, Shape: slices.Clone(dims)}
	if err := typ.Validate(); err != nil {
		b.failf("%v", err)
	}
	return typ
}

// Variables returns all the variables in the scope, in the order of their declarations.
func (g *Graph) Variables() []*Variable {
	scope := g.self()
	var list []*Variable
	for _, v := range scope.b.variables {
		switch {
		case !within(v.decl.Name, scope.name) || !scope.b.declared(v):
		case v.whole == nil:
			list = append(list, v)
		case v.whole.Name() == v.Name(): // a narrow weight stands for all of its parts
			list = append(list, v.whole)
		}
	}
	return list
}

// Params returns the parameters in the scope that are not frozen.
func (g *Graph) Params() []*Variable {
	return slices.DeleteFunc(g.Variables(), func(v *Variable) bool { return v.decl.Kind != ir.Param })
}

// Freeze keeps the scope's parameters from being trained, those declared later
// included, and puts its layers in evaluation mode.
func (g *Graph) Freeze() {
	g.op("Freeze", func(b *build) Tensor {
		if _, ok := b.frozen[g.name]; !ok {
			b.frozen[g.name] = diag.Here()
			b.outdate()
		}
		for _, v := range g.Params() {
			v.Freeze()
		}
		return Tensor{}
	})
}

// frozenAt returns where the variable or scope called name was frozen, if it was.
func (b *build) frozenAt(name string) (diag.Pos, bool) {
	for {
		if pos, ok := b.frozen[name]; ok || name == "" {
			return pos, ok
		}
		name = name[:max(strings.LastIndex(name, "."), 0)]
	}
}

// A Mode says whether layers such as dropout and batch norm train or evaluate.
type Mode uint8

// The modes.
const (
	Eval Mode = iota
	Train
)

func (m Mode) String() string {
	if m == Train {
		return "train"
	}
	return "eval"
}

// Mode returns the mode of the scope's layers: what [Func.SetMode] chose, or
// else Train in a [Graph.TrainFunc] unless the scope is frozen. Asking tells the
// checks that the layer depends on the mode.
func (g *Graph) Mode() Mode {
	scope := g.self()
	f := scope.b.fn
	if f == nil {
		return Eval
	}
	for _, set := range slices.Backward(f.modes) {
		if within(scope.name, set.scope) {
			return set.mode
		}
	}
	if _, frozen := scope.b.frozenAt(scope.name); frozen || f.freezes(scope.name) || !f.ir.Train {
		return Eval
	}
	if f.inherited == nil {
		f.inherited = &ir.Origin{Pos: diag.Here(), Scope: scope.name, Call: scope.b.call}
	}
	return Train
}

// Errorf reports a shape error at the user's line, and returns a poisoned
// tensor. It is for layers of one's own. It is silent if an argument is a
// poisoned tensor, whose cause has been reported.
func (g *Graph) Errorf(format string, args ...any) Tensor {
	return g.op("Errorf", func(b *build) Tensor {
		b.fail(diag.Diagnostic{Code: diag.Shape, Message: fmt.Sprintf(format, args...)})
		return Tensor{}
	}, args...)
}

// Op runs body as one op called name, such as a layer or a loss: messages about
// the ops inside use that name, and their nodes lie in g's scope. If one of the
// operands is not valid, Op returns a poisoned tensor and body does not run.
func (g *Graph) Op(name string, body func() Tensor, operands ...Value) Tensor {
	all := make([]Operand, len(operands))
	for i, v := range operands {
		all[i] = TensorOf(v)
	}
	run := func(b *build) Tensor {
		if body == nil {
			b.misusef("the body is nil")
		}
		if g.Name() != "" {
			b.scope = g.name
		}
		b.inOp = false // so that no failure unwinds through the user's code
		defer func() { b.inOp = true }()
		return body()
	}
	if !g.self().b.active() {
		return op(name, run, all...)
	}
	return g.op(name, run, all...)
}

// Optimizer tells the checks that the scope is an optimizer's, which trains
// params. The states declared through the scope that it returns are not among
// the model's weights.
func (g *Graph) Optimizer(params []*Variable) *Graph {
	scope := g.self()
	scope.optimizer = true
	g.op("Optimizer", func(b *build) Tensor {
		opt := ir.Optimizer{Scope: g.name, Pos: diag.Here()}
		for _, v := range params {
			b.admitVariable(v)
			if v.narrow != nil {
				defer func() { b.optimizesNarrow = true }()
				b.refuseNarrow(v)
			}
			opt.Params = append(opt.Params, v.decl)
		}
		if b.fn == nil || !b.fn.again {
			b.optimizers = append(b.optimizers, opt)
		}
		return Tensor{}
	})
	return &scope
}
