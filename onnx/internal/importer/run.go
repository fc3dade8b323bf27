package importer

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
)

// A refusal is the panic that ends an import. It never leaves the package.
type refusal struct {
	error
	placed bool // whether it names its node
}

func refusalf(format string, args ...any) refusal { return refusal{error: fmt.Errorf(format, args...)} }

func refuse(format string, args ...any) { panic(refusalf(format, args...)) }

// A bug is the error for a panic that is no refusal. The ops check what they rely on,
// so that whatever a file holds, such a panic is gradc's own fault.
type bug struct {
	cause any
	stack []byte
}

func (b bug) Error() string {
	return fmt.Sprintf("this is a bug in gradc, not in the file; please report it with what follows.\npanic: %v\n%s", b.cause, b.stack)
}

// refusalFor returns the refusal for what was just recovered.
func refusalFor(cause any) refusal {
	if refused, ok := cause.(refusal); ok {
		return refused
	}
	return refusal{error: bug{cause, debug.Stack()}}
}

func isBug(err error) bool {
	_, ok := errors.AsType[bug](err)
	return ok
}

// catch, when deferred, turns a panic into *err.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = refusalFor(cause).error
	}
}

// A run is one application of a program.
type run struct {
	g      *builder.Graph
	values map[*value]builder.Value
	known

	// What quantization knows of values, beyond their tensors.
	reals       map[*value]tensor
	dequantized map[*value]quantized
	padded      map[*value]tensor // a dequantized matrix, as [timesPadded] takes it

	copies   int // of the node that is being built, because loops around it are unrolled
	producer string
}

// Run adds the program's nodes to the function that is being built, with a value
// for each of its weights and inputs, and returns its outputs.
func (p *Program) Run(g *builder.Graph, weights []*builder.Variable, inputs []tensor) (outputs []tensor, err error) {
	defer catch(&err)
	r := &run{
		g: g, values: map[*value]builder.Value{}, known: newKnown(),
		reals: map[*value]tensor{}, dequantized: map[*value]quantized{}, padded: map[*value]tensor{},
		copies: 1, producer: p.producer,
	}
	for i, w := range p.Weights {
		r.values[w.value] = weights[i]
	}
	err = builder.Import(g, "Constant", g.Name(), func() { outputs = r.graph(p.main, inputs) })
	return outputs, err
}

func (r *run) graph(g *graph, args []tensor) []tensor {
	if len(args) != len(g.params) {
		refuse("its graph takes %d inputs, but is given %d", len(g.params), len(args))
	}
	for i, v := range g.params {
		r.values[v] = args[i]
	}
	for _, n := range g.nodes {
		r.node(n)
	}
	results := make([]tensor, len(g.results))
	for i, v := range g.results {
		results[i] = r.tensor(v)
	}
	return results
}

// tensor returns v for a node to read. Nodes compute in F32, and only a Cast rounds to 16 bits.
func (r *run) tensor(v *value) tensor {
	var t tensor
	if given, ok := r.values[v]; ok {
		t = builder.TensorOf(given)
	} else {
		t = r.constant(v.data)
	}
	switch {
	case v.packed != nil:
		return unpackAs(t, v.packed).To(byteType(v.packed.Signed))
	case v.transposed:
		return t.T()
	case t.DType().IsHalf():
		return t.To(ir.F32)
	}
	return t // with no op, so that a loop which takes only its shape does not capture it
}

func (r *run) constant(a *ir.Array) tensor { return r.g.Const(builder.Shared{Array: a}) }

func (r *run) node(n *node) {
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			refused := refusalFor(cause)
			if refused.placed {
				panic(refused)
			}
			err = fmt.Errorf("%s: %w", n.kind, refused.error)
		}
		if isBug(err) {
			panic(refusal{fmt.Errorf("%v: %w", n, err), true})
		}
		if err != nil { // which may quote a long list from the file
			panic(refusal{fmt.Errorf("%v: %.2000v", n, err), true})
		}
	}()
	err = builder.Import(r.g, n.kind, r.g.Scope(n.name).Name(), func() {
		c := &call{run: r, node: n, unread: maps.Clone(n.attrs), read: map[int]bool{}}
		results := n.build(c)
		c.requireAllRead()
		c.moveReals()
		for i, v := range n.out {
			switch {
			case v == nil:
			case i >= len(results) || !results[i].Valid():
				refuse("its output number %d is not supported", i+1)
			case int64(count(results[i].Shape())) > limits.ONNXResult:
				refuse("its result, %v, is past the limit of 2^31 elements", results[i])
			default:
				r.values[v] = r.fold(results[i])
			}
		}
	})
}

// fold returns t as a constant, if it is small, is quickly computed, and needs nothing from a call.
// So shape arithmetic leaves no trace, and its indices no checks.
func (r *run) fold(t tensor) tensor {
	const small, quick = 64, 1 << 20
	if v, _, _ := builder.Definition(t); v.Op() != ir.Const && v.Elements() <= small && r.outlook(t).heaviest <= quick {
		if a, err := r.evaluate(t); err == nil {
			return r.constant(a)
		}
	}
	return t
}

// need returns the value of t, which is called what, or refuses the node.
func (r *run) need(t tensor, what string) *ir.Array {
	a, err := r.evaluate(t)
	if open, ok := errors.AsType[openError](err); ok {
		refuse("%s decides a shape, so it must be known before the model runs, but %v", what, open)
	} else if err != nil {
		refuse("%s: %w", what, err)
	}
	return a
}
