package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

// This file finds the weights that are a linear layer's or an embedding's, which may be stored in less precision.

// A Use says whether a weight is such a matrix, and which way its outputs lie.
type Use uint8

// The uses.
const (
	Other     Use = iota
	Table         // an embedding's
	ByRows        // [outputs, inputs]
	ByColumns     // [inputs, outputs]
)

// matrixUses returns the first such use of each weight that has one.
func (l *linker) matrixUses() map[*value]Use {
	uses := map[*value]Use{}
	for _, n := range l.nodes {
		if v, use := n.matrix(); use != Other && uses[v] == Other {
			uses[v] = use
		}
	}
	return uses
}

// matrix returns the data that n multiplies by or looks rows up in, if that is an F32 matrix.
func (n *node) matrix() (*value, Use) {
	isSet := func(name string) bool { return n.attrs[name] != nil && n.attrs[name] != 0 }
	var v *value
	byRows := true
	switch {
	case n.kind == "Gather" && !isSet("axis"):
		v = at(n.in, 0)
	case n.kind == "MatMul" || n.kind == "Gemm":
		v, byRows = at(n.in, 1), isSet("transB")
		if v != nil && v.def != nil && v.def.kind == "Transpose" { // as a tied head is
			if order, _ := v.def.attrs["perm"].([]int); order == nil || slices.Equal(order, []int{1, 0}) {
				v, byRows = at(v.def.in, 0), !byRows
			}
		}
	}
	switch {
	case v == nil || v.data == nil || v.data.Rank() != 2 || v.data.DType != ir.F32:
		return nil, Other
	case n.kind == "Gather":
		return v, Table
	case byRows:
		return v, ByRows
	}
	return v, ByColumns
}

// timesNarrow returns the product of x and the node's matrix, if that is stored in less precision.
func (c *call) timesNarrow(x tensor) (tensor, bool) {
	v, use := c.node.matrix()
	if builder.NarrowOf(c.values[v]) == nil {
		return tensor{}, false
	}
	return functional.Linear(x, c.values[v], use == ByColumns), true
}
