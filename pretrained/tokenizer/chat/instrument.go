package chat

// gonja has no hook by which to watch a template run. So its syntax tree is rewritten, until
// each statement and each compound expression is a detour through the meter:
//
//	{{ a + b.c }}    →    meteredStatement{ Output{ detour{ a + detour{ b.c } } } }
//
// gonja evaluates only its own types of expression. A detour is therefore made of two of
// those: an error node, which evaluates to the Go value that it holds, and a filter.

import (
	"errors"
	"reflect"

	statement "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/nodes"
)

// meterName names the meter's filter and its variable. No template can spell it as a name.
const meterName = "#meter"

// A detour is an expression for [meter.evaluate].
type detour struct {
	nodes.Expression
	printed, iterated bool
}

func (d *detour) Error() string { return d.String() }

func (d *detour) node() nodes.Expression {
	return &nodes.FilteredExpression{
		Expression: &nodes.Error{Location: d.Position(), Error: d},
		Filters:    []*nodes.FilterCall{{Name: meterName}},
	}
}

// instrument rewrites what is below a node, and returns what takes its place.
func instrument(node nodes.Node) nodes.Node {
	switch n := node.(type) {
	case *nodes.Name, *nodes.String, *nodes.Integer, *nodes.Float, *nodes.Bool, *nodes.None, *nodes.Comment:
		return n
	case *nodes.Data:
		return meterStatement(n, len(n.Data.Val))
	case *nodes.Call:
		// A method's receiver is in the tree twice. Only the copy in Parent is kept.
		method, isMethod := n.Func.(*nodes.GetAttribute)
		n.Parent = nil
		if isMethod {
			n.Parent = method.Node
			method.Node = receiver
			n.Func = nil
			defer func() { n.Func = method }()
		}
	}

	instrumentBelow(reflect.ValueOf(node))
	switch n := node.(type) {
	case *nodes.Output:
		n.Expression = (&detour{Expression: n.Expression, printed: true}).node()
		if n.Alternative != nil {
			n.Alternative = (&detour{Expression: n.Alternative, printed: true}).node()
		}
		return meterStatement(n, 0)
	case *nodes.ControlStructureBlock:
		if n.Name == "raw" {
			return meterStatement(n, len(n.ControlStructure.Position().Val))
		}
		return meterStatement(n, 0)
	case *statement.ForControlStructure:
		return meterLoop(n)
	case *nodes.Template, exec.ControlStructure:
		return n
	}
	return (&detour{Expression: node}).node()
}

// instrumentBelow finds the nodes in a part of the tree. It goes by reflection
// since some of gonja's statements do not export their fields.
func instrumentBelow(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		instrumentBelow(v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			instrumentBelow(reflect.NewAt(v.Field(i).Type(), v.Field(i).Addr().UnsafePointer()))
		}
	case reflect.Slice:
		for i := range v.Len() {
			instrumentBelow(v.Index(i))
		}
	case reflect.Map:
		// A template's other maps only repeat its macros.
		if named, ok := v.Interface().(map[string]nodes.Expression); ok {
			for name, expression := range named {
				named[name] = instrument(expression)
			}
		}
	case reflect.Interface:
		if node, ok := v.Interface().(nodes.Node); ok {
			v.Set(reflect.ValueOf(instrument(node)))
		}
	}
}

func meterLoop(loop *statement.ForControlStructure) nodes.Node {
	if loop.Recursive { // its calls would not pay for their items
		panic(stop{errors.New("a recursive loop is not implemented")})
	}
	loop.ObjectEvaluator = (&detour{Expression: loop.ObjectEvaluator, iterated: true}).node()
	return loop
}

// A meteredStatement is a statement, or the text between two, for [meter.execute].
type meteredStatement struct {
	nodes.Node
	text int // how many bytes of the template it prints
}

func meterStatement(node nodes.Node, text int) nodes.Node {
	return &nodes.ControlStructureBlock{Location: node.Position(), ControlStructure: meteredStatement{node, text}}
}

func (s meteredStatement) Execute(r *exec.Renderer, _ *nodes.ControlStructureBlock) error {
	m, _ := r.Environment.Context.Get(meterName)
	return m.(*meter).execute(r, s)
}
