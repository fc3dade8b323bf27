package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// A Program is what some values of a model need of it.
type Program struct {
	Inputs  []Input
	Weights []Weight

	// Unsupported lists all that keeps the program from running, or is nil.
	Unsupported error

	main     *graph
	producer string
}

// An Input is an input of the graph that has no value yet.
type Input struct {
	onnxpb.Port
	Decides bool // whether a shape or a choice of branch depends on its value
}

// A graph lists each node after those that it needs.
type graph struct {
	params, results []*value
	nodes           []*node
}

type node struct {
	op
	kind, name string
	domain     string
	opset      int            // the standard's, whatever the domain
	attrs      map[string]any // as in [onnxpb.Attribute], but a graph is a *graph
	graphs     []*graph
	in, out    []*value // nil if omitted, or not used
	named      int      // how many outputs the file names: those that it calls "" are absent
	unroll     bool     // whether a shape in its body changes between iterations
}

func (n *node) String() string { return fmt.Sprintf("node %q", n.name) }

// A value is data, a node's result, or a graph's parameter.
type value struct {
	name  string
	data  *ir.Array
	block *memory.Block // holds the data, or is nil
	def   *node
	loop  *node // whose body has the value as a parameter
	index int   // among the results, or the parameters

	packed     *onnxpb.Packing // how the data's bytes hold narrower integers, or nil
	transposed bool            // whether the value is the transpose of the data
	sevenBits  bool            // whether the data is I8, and lies from -64 to 64
	classes    []string        // the strings that its integers stand for, or nil

	literal bool // whether the data is a Constant node's
	bound   bool // whether it is the caller's
}

// A scope is the names of one graph, or of one call of a function.
type scope struct {
	outer  *scope
	into   *graph
	prefix string // of the names of nodes and values
	depth  int
	opsets onnxpb.Opsets
	attrs  map[string]any // of the function's caller

	values    map[string]*value
	data      map[string]*onnxpb.Tensor
	producers map[string]*onnxpb.Node
	linked    map[*onnxpb.Node]*node // nil while it is being linked
}

// A linker follows names back from the outputs, so the order of a file's nodes
// does not matter, and neither do those that nothing needs.
type linker struct {
	functions   map[[3]string]*onnxpb.Function
	nodes       []*node
	count       int // of nodes and calls
	data        []*value
	unsupported map[string][]string // the places of each thing
}

// Link returns the program that computes the named values of m, with the inputs
// among bound as constants.
func Link(m *onnxpb.Model, outputs []string, bound map[string]*ir.Array) (p *Program, err error) {
	defer catch(&err)
	l := &linker{functions: map[[3]string]*onnxpb.Function{}, unsupported: map[string][]string{}}
	for _, f := range m.Functions {
		l.functions[[3]string{f.Domain, f.Name, f.Overload}] = f
	}
	p = &Program{main: new(graph), producer: m.Producer}
	s := (&scope{into: p.main, opsets: m.Opsets}).holding(m.Graph.Nodes, m.Graph.Initializers)
	for _, port := range m.Graph.Inputs {
		switch v := (&value{name: port.Name, data: bound[port.Name], bound: true, index: len(p.Inputs)}); {
		case v.data != nil:
			s.values[port.Name] = v
		case s.data[port.Name] == nil && s.values[port.Name] == nil: // old files list their weights too
			s.values[port.Name], p.main.params, p.Inputs = v, append(p.main.params, v), append(p.Inputs, Input{Port: port})
			if _, err := port.Elem.DType(); port.Elem == 0 {
				l.note("an input that is not a tensor", fmt.Sprintf("%q", port.Name))
			} else if err != nil {
				l.note(describeType(err), fmt.Sprintf("input %q", port.Name))
			}
		}
	}
	for _, name := range outputs {
		p.main.results = append(p.main.results, l.resolve(s, name))
	}
	if p.Unsupported = l.report(); p.Unsupported == nil {
		l.classify(p)
	}
	return p, nil
}

// holding returns s with the names of these nodes and tensors.
func (s *scope) holding(nodes []*onnxpb.Node, data []*onnxpb.Tensor) *scope {
	if s.depth > limits.ONNXDepth {
		refuse("its graphs and functions nest past the limit of %d", limits.ONNXDepth)
	}
	s.values, s.data = map[string]*value{}, map[string]*onnxpb.Tensor{}
	s.producers, s.linked = map[string]*onnxpb.Node{}, map[*onnxpb.Node]*node{}
	for _, t := range data {
		s.data[t.Name] = t
	}
	for _, n := range nodes {
		for _, name := range n.Outputs {
			if name != "" && s.producers[name] != nil {
				refuse("two nodes compute the value %q", name)
			}
			s.producers[name] = n
		}
	}
	return s
}

func (l *linker) resolve(s *scope, name string) *value {
	for ; s != nil && name != ""; s = s.outer {
		if _, ok := s.values[name]; ok {
			return s.values[name]
		}
		if n, ok := s.producers[name]; ok {
			s.values[name] = l.result(s, n, slices.Index(n.Outputs, name))
			return s.values[name]
		}
		if t, ok := s.data[name]; ok {
			s.values[name] = l.constant(s.prefix+name, t)
			return s.values[name]
		}
	}
	panic(refusalf("the model has no value %q", name))
}

func (l *linker) constant(name string, t *onnxpb.Tensor) *value {
	v := &value{name: name, data: t.Array, block: t.Block, transposed: t.Transposed}
	switch {
	case t.Packing != nil:
		v.data, v.packed = t.Packing.Bytes, t.Packing
	case t.Strings != nil:
		v.data, v.classes = indicesOf(t.Strings), t.Strings
	case t.Err != nil:
		l.note(describeType(t.Err), fmt.Sprintf("tensor %q", name))
	default:
		v.sevenBits = hasSevenBits(t.Array)
	}
	l.data = append(l.data, v)
	return v
}

// result returns the i-th result of a node, which it links the first time.
func (l *linker) result(s *scope, src *onnxpb.Node, i int) *value {
	n, begun := s.linked[src]
	if begun && n == nil {
		refuse("the value %q depends on itself", src.Outputs[i])
	}
	if !begun {
		s.linked[src] = nil
		n = l.node(s, src)
		s.linked[src] = n
	}
	if n.out[i] == nil {
		n.out[i] = &value{name: s.prefix + src.Outputs[i], def: n, index: i, classes: n.classesOf(i)}
	}
	return n.out[i]
}

func (l *linker) node(s *scope, src *onnxpb.Node) *node {
	if l.count++; l.count > limits.ONNXNodes {
		refuse("with its functions expanded, it is past the limit of %d nodes", limits.ONNXNodes)
	}
	n := &node{kind: src.Op, name: s.prefix + src.Name, domain: src.Domain, opset: s.opsets[""], attrs: map[string]any{}, out: make([]*value, len(src.Outputs))}
	for _, name := range src.Outputs {
		if name != "" {
			n.named++
		}
	}
	if src.Name == "" {
		n.name += src.Outputs[slices.IndexFunc(src.Outputs, func(name string) bool { return name != "" })]
	}
	for _, name := range src.Inputs {
		var v *value
		if name != "" {
			v = l.resolve(s, name)
		}
		n.in = append(n.in, v)
	}
	for _, a := range src.Attributes {
		if a.Ref == "" {
			n.attrs[a.Name] = a.Value
		} else if v, ok := s.attrs[a.Ref]; ok {
			n.attrs[a.Name] = v
		}
	}

	known, ok := lookup(src.Domain, src.Op)
	switch f := l.functions[[3]string{src.Domain, src.Op, src.Overload}]; {
	case f != nil:
		l.inline(s, f, n, src.Outputs)
		return n
	case src.Domain != "" && !ok:
		l.note(src.Domain+"."+src.Op, n.String())
	case src.Domain != "":
		if version := s.opsets[src.Domain]; version > newestVersions[src.Domain] {
			l.note(fmt.Sprintf("version %d of %s", version, src.Domain), n.String())
		}
	case !ok:
		l.note(src.Op, n.String())
	case n.opset < OldestOpset || n.opset > NewestOpset:
		l.note(fmt.Sprintf("opset %d, which is not among %d to %d", n.opset, OldestOpset, NewestOpset), n.String())
	case src.Op == "Constant" && len(n.attrs) == 1:
		if t, ok := n.attrs["value"].(*onnxpb.Tensor); ok && len(n.out) == 1 {
			n.out[0] = l.constant(s.prefix+src.Outputs[0], t)
			n.out[0].literal = true
			return n
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.attrs)) {
		if g, ok := n.attrs[name].(*onnxpb.Graph); ok {
			inner := l.subgraph(s, g, n)
			n.attrs[name], n.graphs = inner, append(n.graphs, inner)
		}
	}
	if n.readsStrings() {
		l.note("strings, other than the names of classes", n.String())
	}
	n.op, s.into.nodes, l.nodes = known, append(s.into.nodes, n), append(l.nodes, n)
	return n
}

func (l *linker) subgraph(outer *scope, src *onnxpb.Graph, n *node) *graph {
	g := new(graph)
	s := &scope{outer: outer, into: g, prefix: outer.prefix, depth: outer.depth + 1, opsets: outer.opsets, attrs: outer.attrs}
	s.holding(src.Nodes, src.Initializers)
	for _, port := range src.Inputs {
		if s.data[port.Name] == nil {
			s.values[port.Name] = &value{name: port.Name, loop: n, index: len(g.params)}
			g.params = append(g.params, s.values[port.Name])
		}
	}
	for _, port := range src.Outputs {
		g.results = append(g.results, l.resolve(s, port.Name))
	}
	return g
}

// inline makes the nodes of f's body take the place of the call n, which has these outputs.
func (l *linker) inline(caller *scope, f *onnxpb.Function, n *node, outputs []string) {
	if len(n.in) > len(f.Inputs) || len(n.out) > len(f.Outputs) {
		refuse("%v has more inputs or outputs than the function %s", n, f.Name)
	}
	s := &scope{into: caller.into, prefix: n.name + "/", depth: caller.depth + 1, opsets: maps.Clone(caller.opsets), attrs: map[string]any{}}
	s.holding(f.Nodes, nil)
	maps.Copy(s.opsets, f.Opsets)
	for _, a := range f.Defaults {
		s.attrs[a.Name] = a.Value
	}
	maps.Copy(s.attrs, n.attrs)
	for i, name := range f.Inputs {
		if s.values[name] = nil; i < len(n.in) {
			s.values[name] = n.in[i]
		}
	}
	for i, name := range outputs {
		if name == "" {
			continue
		}
		if n.out[i] = l.resolve(s, f.Outputs[i]); n.out[i] == nil {
			refuse("%v returns an input that it was not given", n)
		}
	}
}

// note records something that is not supported, and where it is.
func (l *linker) note(what, where string) { l.unsupported[what] = append(l.unsupported[what], where) }

func describeType(err error) string { return strings.TrimSuffix(err.Error(), " is not supported") }

func (l *linker) report() error {
	if len(l.unsupported) == 0 {
		return nil
	}
	const shown = 5
	lines := []string{"the model uses what is not supported:"}
	for _, what := range slices.Sorted(maps.Keys(l.unsupported)) {
		places := l.unsupported[what]
		if more := len(places) - shown; more > 1 {
			places = append(places[:shown], fmt.Sprintf("and %d more", more))
		}
		lines = append(lines, "  "+what+": "+strings.Join(places, ", "))
	}
	return errors.New(strings.Join(lines, "\n"))
}
