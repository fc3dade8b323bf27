package importer

import (
	"context"
	"fmt"

	"github.com/gradc/gradc/internal/interp"
	"github.com/gradc/gradc/internal/passes/decompose"
	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/ir"
)

// known evaluates, with the interpreter, the tensors that depend only on constants.
type known struct {
	obstacles map[*ir.Value]error
	arrays    map[*ir.Value]*ir.Array
}

func newKnown() known { return known{map[*ir.Value]error{}, map[*ir.Value]*ir.Array{}} }

// An openError names the input or the variable on which a value depends. It is
// "" for what a loop carries, and for random draws.
type openError string

func (e openError) Error() string {
	if e == "" {
		return "it changes while the model runs"
	}
	return fmt.Sprintf("it depends on %[1]q; if that is an input, bind it with -bind %[1]s=VALUE or Model.Bind", string(e))
}

// maxEvaluated bounds the bytes of one array that is computed while the graph is built.
const maxEvaluated = 1 << 30

// obstacle says why t cannot be evaluated, without evaluating anything.
func (k known) obstacle(t tensor) error {
	v, operands, source := definition(t)
	err, ok := k.obstacles[v]
	switch {
	case ok:
		return err
	case v.Def == nil || v.Bound != nil:
		err = openError(source)
	case v.Op() != ir.Const && v.Bytes() > maxEvaluated:
		err = fmt.Errorf("it needs %v, which is past the limit of 1 GiB on what is computed at compile time", v.Type)
	}
	for i := 0; err == nil && i < len(operands); i++ {
		err = k.obstacle(operands[i])
	}
	k.obstacles[v] = err
	return err
}

func (k known) evaluate(t tensor) (*ir.Array, error) {
	if err := k.obstacle(t); err != nil {
		return nil, err
	}
	v, operands, _ := definition(t)
	if v.Op() == ir.Const {
		return v.Def.Attrs.Data, nil
	}
	if a, ok := k.arrays[v]; ok {
		return a, nil
	}
	args := make([]*ir.Array, len(operands))
	for i, operand := range operands {
		var err error
		if args[i], err = k.evaluate(operand); err != nil {
			return nil, err
		}
	}
	b := rewrite.New(rewrite.Types(v.Def.Args)...)
	b.Region.Results = b.Copy(v.Def, b.Region.Params...)
	results, err := interp.Run(context.Background(), decompose.Region(b.Region), args, nil)
	for i, a := range results {
		k.arrays[v.Def.Results[i]] = a
	}
	return k.arrays[v], err
}
