package onnxpb

import (
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gradc/gradc/internal/format/datafile"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
)

// ReadFile returns the contents of a model's or a tensor's file, unless it is too large to be one.
func ReadFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > limits.ONNXFile {
		return nil, fmt.Errorf("%s: its %d bytes are past the limit of 2 GiB on an ONNX file", path, info.Size())
	}
	return datafile.Read(path)
}

// ReadModel is like [ReadFile], but it keeps a model's weights out of the heap, whose
// headroom would double them.
func ReadModel(path string) (*memory.Block, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > limits.ONNXFile {
		data, err := ReadFile(path) // which reads a pipe, and knows the errors
		return &memory.Block{Bytes: data}, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	block, err := memory.NewBlock(int(info.Size()))
	if err == nil {
		_, err = io.ReadFull(f, block.Bytes)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return block, nil
}

// Decode reads a model. path names its file; if that is "", it may have no
// external data. The result takes over the block, and overwrites or frees it.
// With keepHalf, initializers of 16-bit floats are not widened.
func Decode(file *memory.Block, path string, keepHalf bool) (m *Model, err error) {
	data := file.Bytes
	if err := datafile.Placeholder(data); err != nil {
		return nil, err
	}
	defer catch(&err)
	d := decoder{path: path, keepHalf: keepHalf, external: map[region]*Tensor{}, taken: map[string]int64{}}
	m = &Model{Opsets: Opsets{}}
	for number, f := range fields(data) {
		switch number {
		case 2:
			m.Producer = f.string()
		case 7:
			m.Graph = d.graph(f.bytes())
		case 8:
			m.Opsets.decode(f.bytes())
		case 25:
			m.Functions = add(m.Functions, d.function(f.bytes()))
		}
	}
	if m.Graph == nil || len(m.Opsets) == 0 {
		return nil, fmt.Errorf("it lacks a graph or an opset: it is cut short, or %w", errForeign)
	}
	d.settle(file)
	return m, nil
}

type decoder struct {
	path         string
	keepHalf     bool
	external     map[region]*Tensor // what has been read of other files
	taken        map[string]int64   // and how many bytes that is, by file
	depth, nodes int
	inFile       []*Tensor // large weights, whose data is still where the file has it
}

// add is append, within the limit on a list.
func add[T any](list []T, entry T) []T {
	if len(list) >= limits.ONNXNodes {
		failf("one of its lists is past the limit of %d entries", limits.ONNXNodes)
	}
	return append(list, entry)
}

// domain returns the one name of a domain that has two.
func domain(f field) string {
	if name := f.string(); name != "ai.onnx" {
		return name
	}
	return ""
}

func (o Opsets) decode(data []byte) {
	name, version := "", 0
	for number, f := range fields(data) {
		switch number {
		case 1:
			name = domain(f)
		case 2:
			version = f.int()
		}
	}
	o[name] = max(o[name], version)
}

func (d *decoder) graph(data []byte) *Graph {
	if d.depth++; d.depth > limits.ONNXDepth {
		failf("its graphs nest past the limit of %d", limits.ONNXDepth)
	}
	g := new(Graph)
	for number, f := range fields(data) {
		switch number {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f.bytes()))
		case 2:
			g.Name = f.string()
		case 5:
			g.Initializers = add(g.Initializers, d.tensor(f.bytes(), true))
		case 11:
			g.Inputs = add(g.Inputs, decodePort(f.bytes()))
		case 12:
			g.Outputs = add(g.Outputs, decodePort(f.bytes()))
		case 15:
			failf("it has a sparse initializer, which is not supported")
		}
	}
	d.depth--
	return g
}

func (d *decoder) function(data []byte) *Function {
	fn := &Function{Opsets: Opsets{}}
	for number, f := range fields(data) {
		switch number {
		case 1:
			fn.Name = f.string()
		case 4:
			fn.Inputs = add(fn.Inputs, f.string())
		case 5:
			fn.Outputs = add(fn.Outputs, f.string())
		case 7:
			fn.Nodes = append(fn.Nodes, d.node(f.bytes()))
		case 9:
			fn.Opsets.decode(f.bytes())
		case 10:
			fn.Domain = domain(f)
		case 11:
			fn.Defaults = add(fn.Defaults, d.attribute(f.bytes()))
		case 13:
			fn.Overload = f.string()
		}
	}
	return fn
}

func (d *decoder) node(data []byte) *Node {
	if d.nodes++; d.nodes > limits.ONNXNodes {
		failf("it is past the limit of %d nodes", limits.ONNXNodes)
	}
	n := new(Node)
	for number, f := range fields(data) {
		switch number {
		case 1:
			n.Inputs = add(n.Inputs, f.string())
		case 2:
			n.Outputs = add(n.Outputs, f.string())
		case 3:
			n.Name = f.string()
		case 4:
			n.Op = f.string()
		case 5:
			n.Attributes = add(n.Attributes, d.attribute(f.bytes()))
		case 7:
			n.Domain = domain(f)
		case 8:
			n.Overload = f.string()
		}
	}
	return n
}

// The kinds of attribute. The value of each lies in the field whose number is one greater.
const (
	floatKind = iota + 1
	intKind
	stringKind
	tensorKind
	graphKind
	floatsKind
	intsKind
	stringsKind
)

// A writer may leave out a value that is zero.
var zeroValues = map[int]any{
	floatKind: 0.0, intKind: 0, stringKind: "", floatsKind: []float64{}, intsKind: []int{}, stringsKind: []string{},
}

func (d *decoder) attribute(data []byte) *Attribute {
	a, kind := new(Attribute), 0
	values := map[int]any{}
	for number, f := range fields(data) {
		switch k := int(number) - 1; k {
		case floatKind:
			values[k] = field{protowire.Fixed32Type, f.as(protowire.Fixed32Type)}.floats()[0]
		case intKind:
			values[k] = f.int()
		case stringKind:
			values[k] = f.string()
		case tensorKind:
			values[k] = d.tensor(f.bytes(), false)
		case graphKind:
			values[k] = d.graph(f.bytes())
		case floatsKind:
			list, _ := values[k].([]float64)
			values[k] = append(list, f.floats()...)
		case intsKind:
			list, _ := values[k].([]int)
			for v := range varints(f.packed(protowire.VarintType)) {
				list = append(list, Int(v))
			}
			values[k] = list
		case stringsKind:
			list, _ := values[k].([]string)
			values[k] = add(list, f.string())
		}
		switch number {
		case 1:
			a.Name = f.string()
		case 20:
			kind = f.int()
		case 21:
			a.Ref = f.string()
		}
	}
	if a.Value = values[kind]; a.Value == nil {
		a.Value = zeroValues[kind]
	}
	return a
}

// member returns the last field of a message that has the given number.
func member(data []byte, number protowire.Number) (last field, ok bool) {
	for n, f := range fields(data) {
		if n == number {
			last, ok = f, true
		}
	}
	return last, ok
}

func decodePort(data []byte) (p Port) {
	if name, ok := member(data, 1); ok {
		p.Name = name.string()
	}
	typ, ok := member(data, 2)
	if !ok {
		return p
	}
	tensor, ok := member(typ.bytes(), 1)
	if !ok {
		return p
	}
	if elem, ok := member(tensor.bytes(), 1); ok {
		p.Elem = ElemType(elem.int())
	}
	shape, ok := member(tensor.bytes(), 2)
	if p.Ranked = ok; !ok {
		return p
	}
	for number, f := range fields(shape.bytes()) {
		if number != 1 {
			continue
		}
		dim := Dim{Size: -1}
		if size, ok := member(f.bytes(), 1); ok {
			dim.Size = max(size.int(), -1)
		} else if name, ok := member(f.bytes(), 2); ok {
			dim.Name = name.string()
		}
		p.Dims = add(p.Dims, dim)
	}
	return p
}
