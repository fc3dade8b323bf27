package onnxpb

import (
	"maps"
	"slices"
)

// irVersion is the oldest version of the format that has opset 18.
const irVersion = 8

// Encode returns the file of a model.
func Encode(m *Model) []byte {
	out := message{}.int(1, irVersion).strings(2, m.Producer).bytes(7, m.Graph.encode())
	for _, opset := range m.Opsets.encode() {
		out = out.bytes(8, opset)
	}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		out = out.bytes(14, message{}.strings(1, key).strings(2, m.Metadata[key]))
	}
	for _, fn := range m.Functions {
		out = out.bytes(25, fn.encode())
	}
	return out
}

func (o Opsets) encode() []message {
	var list []message
	for _, name := range slices.Sorted(maps.Keys(o)) {
		list = append(list, message{}.strings(1, name).int(2, o[name]))
	}
	return list
}

func (fn *Function) encode() message {
	out := message{}.strings(1, fn.Name).strings(4, fn.Inputs...).strings(5, fn.Outputs...).strings(10, fn.Domain)
	for _, n := range fn.Nodes {
		out = out.bytes(7, n.encode())
	}
	for _, opset := range fn.Opsets.encode() {
		out = out.bytes(9, opset)
	}
	for _, a := range fn.Defaults {
		out = out.bytes(11, a.encode())
	}
	return out
}

func (g *Graph) encode() (out message) {
	for _, n := range g.Nodes {
		out = out.bytes(1, n.encode())
	}
	out = out.strings(2, g.Name)
	for _, t := range g.Initializers {
		out = out.bytes(5, EncodeTensor(t))
	}
	for _, p := range g.Inputs {
		out = out.bytes(11, p.encode())
	}
	for _, p := range g.Outputs {
		out = out.bytes(12, p.encode())
	}
	return out
}

func (n *Node) encode() message {
	out := message{}.strings(1, n.Inputs...).strings(2, n.Outputs...).strings(3, n.Name).strings(4, n.Op)
	for _, a := range n.Attributes {
		out = out.bytes(5, a.encode())
	}
	return out.strings(7, n.Domain)
}

func (a *Attribute) encode() message {
	out, kind := message{}.strings(1, a.Name), 0
	switch v := a.Value.(type) {
	case float64:
		out, kind = out.float(floatKind+1, v), floatKind
	case int:
		out, kind = out.int(intKind+1, v), intKind
	case string:
		out, kind = out.strings(stringKind+1, v), stringKind
	case *Tensor:
		out, kind = out.bytes(tensorKind+1, EncodeTensor(v)), tensorKind
	case *Graph:
		out, kind = out.bytes(graphKind+1, v.encode()), graphKind
	case []float64:
		kind = floatsKind
		for _, f := range v {
			out = out.float(floatsKind+1, f)
		}
	case []int:
		kind = intsKind
		for _, i := range v {
			out = out.int(intsKind+1, i)
		}
	case []string:
		out, kind = out.strings(stringsKind+1, v...), stringsKind
	}
	if a.Ref != "" {
		out = out.strings(21, a.Ref)
	}
	return out.int(20, kind)
}

// EncodeTensor returns the file that holds one tensor, which the importer must not have rearranged.
func EncodeTensor(t *Tensor) []byte {
	start := func(elem ElemType, shape ...int) (out message) {
		for _, size := range shape {
			out = out.int(1, size)
		}
		return out.int(2, int(elem)).strings(8, t.Name)
	}
	switch {
	case t.Array != nil:
		return start(ElemTypeOf(t.Array.DType), t.Array.Shape...).bytes(9, t.Array.Data)
	case t.Strings != nil:
		return start(stringElem, len(t.Strings)).strings(6, t.Strings...)
	}
	for elem, field := range fieldElems {
		if t.Packing != nil && t.Packing.Field == field {
			return start(elem, t.Packing.Shape...).bytes(9, t.Packing.Bytes.Data)
		}
	}
	return message{}.strings(8, t.Name) // it was read, and its type is not supported
}

func (p Port) encode() message {
	var shape message
	for _, dim := range p.Dims {
		switch {
		case dim.Size >= 0:
			shape = shape.bytes(1, message{}.int(1, dim.Size))
		case dim.Name != "":
			shape = shape.bytes(1, message{}.strings(2, dim.Name))
		default:
			shape = shape.bytes(1, nil)
		}
	}
	tensor := message{}.int(1, int(p.Elem))
	if p.Ranked {
		tensor = tensor.bytes(2, shape)
	}
	return message{}.strings(1, p.Name).bytes(2, message{}.bytes(1, tensor))
}
