package builder

import (
	"errors"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
)

// This file has what an importer of model files needs, beyond what users do.

// Shared is an array that the builder takes in place of a slice, and does not copy.
//
// It is for gradc's own packages, and may change in any release.
type Shared struct {
	Array *ir.Array
	Block *memory.Block // holds its data, or is nil. Only [Data] takes an array that has one.
}

// Import runs body as one op called call, whose nodes are marked as imported. The
// first op in body that fails ends it, and the failure is returned, not reported.
//
// It is for gradc's own packages, and may change in any release.
func Import(g *Graph, call, scope string, body func()) error {
	b := g.self().b
	defer func(kept diag.List, importing bool) { b.findings, b.importing = kept, importing }(b.findings, b.importing)
	b.findings, b.importing = nil, true
	finished := false
	b.callback(func() {
		b.op(call, func(b *build) Tensor {
			b.scope = scope
			body()
			finished = true
			return Tensor{}
		})
	})
	switch {
	case len(b.findings) > 0:
		return errors.New(b.findings[0].Message)
	case !finished:
		return errors.New(call + ": an operand is not valid")
	}
	return nil
}

// CheckedIndex returns an index as an I32, and fails the call as [Tensor.IndexSelect] does unless it lies below n.
//
// It is for gradc's own packages, and may change in any release.
func CheckedIndex(index Tensor, n int) Tensor {
	return op("IndexSelect", func(b *build) Tensor { return b.index(index, n, "index") }, index)
}

// ShiftRight shifts the bits of an I32 or an I64, and fills with zeros.
//
// It is for gradc's own packages, and may change in any release.
func ShiftRight(t Tensor, bits int) Tensor {
	return op("ShiftRight", func(b *build) Tensor { return b.emit(ir.Shr, ir.Attrs{Count: bits}, t) }, t)
}

// Definition returns t's value in the region that made it, and the operands of its
// node. If t is an input or a variable, source names that.
//
// It is for gradc's own packages, and may change in any release.
func Definition(t Tensor) (v *ir.Value, operands []Tensor, source string) {
	for t.in.source[t.val].Valid() {
		t = t.in.source[t.val]
	}
	if port, ok := t.in.ports[t.val]; ok {
		return t.val, nil, port.Name
	}
	if t.val.Def != nil {
		for _, arg := range t.val.Def.Args {
			operands = append(operands, Tensor{arg, t.in})
		}
	}
	return t.val, operands, ""
}
