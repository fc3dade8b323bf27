package builder

import (
	"errors"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/backstage"
	"github.com/gradc/gradc/ir"
)

func init() { backstage.Import, backstage.Definition = importOp, definition }

func importOp(g *Graph, call, scope string, body func()) error {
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

func definition(t Tensor) (v *ir.Value, operands []Tensor, source string) {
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
