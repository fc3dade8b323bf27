package functional

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/ir"
)

// This file has what layers do with a matrix that may be stored in less precision. Such a
// weight reads as an F32, so any op could take it. These functions compute the same from its
// parts, in forms from which the compiler never has to make that F32.

// Weight declares a layer's matrix, in the scope's precision. It is [outputs, inputs], unless it is transposed.
func Weight(g *builder.Graph, name string, init builder.Init, outputs, inputs int, transposed bool) *builder.Variable {
	return builder.Weight(g, name, init, outputs, inputs, transposed, func(n *builder.Narrow) tensor {
		switch {
		case n.Matrix.Bits == 0:
			return n.Parts[0].To(ir.F32)
		case transposed:
			return quantized(n).Floats().T()
		}
		return quantized(n).Floats()
	})
}

// Table is [Weight] for an embedding. A lookup multiplies no integers, so its codes keep all 8 bits.
func Table(g *builder.Graph, name string, init builder.Init, rows, width int) *builder.Variable {
	g = g.WithPrecisionFunc(func(_ string, p builder.Precision) builder.Precision {
		if p == builder.Int8Dynamic {
			return builder.Int8
		}
		return p
	})
	return Weight(g, name, init, rows, width, false)
}

func quantized(n *builder.Narrow) Quantized {
	q := Quantized{
		Codes: n.Parts[quant.Codes].Tensor, Scale: n.Parts[quant.Scale].Tensor,
		Outputs: n.Matrix.Outputs, Inputs: n.Matrix.Inputs, Dynamic: n.Precision == builder.Int8Dynamic,
		SevenBits: n.Matrix.Bits == 7,
	}
	if len(n.Parts) > quant.Offset {
		q.Offset = n.Parts[quant.Offset].Tensor
	}
	return q
}

// asQuantized returns w's parts, if it is quantized and has its channels the given way round.
func asQuantized(w builder.Value, transposed bool) (Quantized, bool) {
	n := builder.NarrowOf(w)
	if n == nil || n.Matrix.Bits == 0 || n.Matrix.Transposed != transposed {
		return Quantized{}, false
	}
	return quantized(n), true
}

// floats returns what w reads as. A 16-bit weight is widened where it is used, which may be inside a loop.
func floats(w builder.Value) tensor {
	if n := builder.NarrowOf(w); n != nil && n.Matrix.Bits == 0 {
		return n.Parts[0].To(ir.F32)
	}
	return builder.TensorOf(w)
}

// Linear multiplies x [..., inputs] by the matrix w, which is [outputs, inputs] unless it is transposed.
func Linear(x tensor, w builder.Value, transposed bool) tensor {
	// An x that does not fit gets the message that it would in full precision.
	if q, ok := asQuantized(w, transposed); ok && q.takes(x) {
		return q.Linear(x)
	}
	if transposed {
		return x.Linear(floats(w).T())
	}
	return x.Linear(floats(w))
}

// LinearPart is [Linear] for count of the outputs, from first on.
func LinearPart(x tensor, w builder.Value, first, count int) tensor {
	if q, ok := asQuantized(w, false); ok && q.takes(x) {
		part, skipped := q.channels(first, count)
		return part.Linear(x).Narrow(-1, skipped, count)
	}
	return x.Linear(floats(w).Narrow(0, first, count))
}

// Rows returns the rows of w at the indices.
func Rows(w builder.Value, indices tensor) tensor {
	if q, ok := asQuantized(w, false); ok {
		return q.Rows(indices)
	}
	if n := builder.NarrowOf(w); n != nil && n.Matrix.Bits == 0 {
		return n.Parts[0].IndexSelect(0, indices).To(ir.F32)
	}
	return builder.TensorOf(w).IndexSelect(0, indices)
}
