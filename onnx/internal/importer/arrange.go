package importer

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// rightOperands has, for each op that multiplies matrices, the number of the input that is the right one.
var rightOperands = map[string]int{
	"MatMul": 1, "Gemm": 1, "MatMulInteger": 1, "QLinearMatMul": 3,
	"QGemm": 3, "DynamicQuantizeMatMul": 1, "MatMulIntegerToFloat": 1, "QAttention": 1,
}

// Arrange transposes the matrices of bytes that a model multiplies by. It is for a model that
// has just been read, so that the file's copy can be dropped.
//
// Files have such a weight as [inputs, outputs], but a dot instruction takes neighbouring inputs.
// With those side by side, MiniLM takes a quarter less time for one token, and 8% less for 16.
func Arrange(m *onnxpb.Model) {
	sources := map[string]string{} // of what is dequantized
	for _, n := range m.Graph.Nodes {
		if n.Op == "DequantizeLinear" && len(n.Inputs) > 0 && len(n.Outputs) > 0 && !isSet(n, "block_size") {
			sources[n.Outputs[0]] = n.Inputs[0]
		}
	}
	onTheRight := map[string]bool{}
	for _, n := range m.Graph.Nodes {
		if i, ok := rightOperands[n.Op]; ok && i < len(n.Inputs) && !isSet(n, "transB") {
			onTheRight[n.Inputs[i]] = true
			onTheRight[sources[n.Inputs[i]]] = true
		}
	}
	for _, t := range m.Graph.Initializers {
		if a := t.Array; onTheRight[t.Name] && a != nil && a.Rank() == 2 && (a.DType == ir.I8 || a.DType == ir.U8) {
			t.Array, t.Transposed = transposeBytes(a), true
		}
	}
}

func isSet(n *onnxpb.Node, name string) bool {
	return slices.ContainsFunc(n.Attributes, func(a *onnxpb.Attribute) bool {
		value, _ := a.Value.(int)
		return a.Name == name && value != 0
	})
}

func transposeBytes(a *ir.Array) *ir.Array {
	const band = 64 // rows at a time, which fill a cache line of each column
	rows, columns := a.Shape[0], a.Shape[1]
	t := ir.NewArray(ir.Type{DType: a.DType, Shape: []int{columns, rows}})
	for first := 0; first < rows && columns > 0; first += band {
		for j := range columns {
			for i := first; i < min(first+band, rows); i++ {
				t.Data[j*rows+i] = a.Data[i*columns+j]
			}
		}
	}
	return t
}
