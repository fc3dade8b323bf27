package builder

import "github.com/gradc/gradc/ir"

// Emit appends a node that no method of Tensor makes, and returns its results. It is told
// how many there are, so that it can return as many poisoned tensors if it fails.
//
// It is for gradc's own packages, and may change in any release.
func Emit(code ir.Op, attrs ir.Attrs, results int, args ...Tensor) []Tensor {
	_, operands := unpack(args)
	return several(string(code), results, func(b *build) []Tensor { return b.emitNode(code, attrs, nil, args...) }, operands...)
}
