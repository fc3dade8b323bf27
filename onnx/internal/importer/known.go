package importer

import (
	"context"
	"fmt"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
)

// known evaluates, with the interpreter, the tensors that depend only on constants.
type known struct {
	outlooks map[*ir.Value]outlook
	arrays   map[*ir.Value]*ir.Array
	computed int // bytes, here and in tables
}

func newKnown() known {
	return known{outlooks: map[*ir.Value]outlook{}, arrays: map[*ir.Value]*ir.Array{}}
}

// An outlook is what evaluating a value would meet.
type outlook struct {
	obstacle error
	heaviest float64 // the most work in one node on the way
}

// An openError names the input or the variable on which a value depends. It is
// "" for what a loop carries, and for random draws.
type openError string

func (e openError) Error() string {
	if e == "" {
		return "it changes while the model runs"
	}
	return fmt.Sprintf("it depends on %[1]q; if that is an input, bind it with -bind %[1]s=VALUE or Model.Bind", string(e))
}

// spend counts bytes that are about to be computed, or says why they cannot be.
func (k *known) spend(bytes float64) error {
	if float64(k.computed)+bytes > limits.ONNXComputed {
		return fmt.Errorf("it is past the limit of %v on what is computed at compile time", memory.Bytes(limits.ONNXComputed))
	}
	k.computed += int(bytes)
	return memory.Check(int(bytes))
}

// work returns how many bytes n computes, in all the iterations of its loops.
func work(n *ir.Node) (bytes float64) {
	for _, r := range n.Regions {
		for _, inner := range r.Nodes {
			bytes += work(inner)
		}
	}
	switch n.Op {
	case ir.Const:
		return 0
	case ir.Scan:
		const iteration = 64 // even an empty one takes time
		bytes = (bytes + iteration) * float64(n.Attrs.Count)
	}
	for _, v := range n.Results {
		bytes += float64(v.Bytes())
	}
	return bytes
}

// mayNeverEnd reports whether n is, or holds, a loop without a count.
func mayNeverEnd(n *ir.Node) bool {
	for inner := range (&ir.Region{Nodes: []*ir.Node{n}}).All() {
		if inner.Op == ir.While {
			return true
		}
	}
	return false
}

// obstacle says why t cannot be evaluated, without evaluating anything.
func (k *known) obstacle(t tensor) error { return k.outlook(t).obstacle }

func (k *known) outlook(t tensor) outlook {
	v, operands, source := builder.Definition(t)
	o, ok := k.outlooks[v]
	switch {
	case ok:
		return o
	case v.Def == nil || v.Bound != nil || mayNeverEnd(v.Def):
		o.obstacle = openError(source)
	default:
		o.heaviest = work(v.Def)
	}
	for i := 0; o.obstacle == nil && i < len(operands); i++ {
		operand := k.outlook(operands[i])
		o = outlook{operand.obstacle, max(o.heaviest, operand.heaviest)}
	}
	k.outlooks[v] = o
	return o
}

func (k *known) evaluate(t tensor) (*ir.Array, error) {
	if err := k.obstacle(t); err != nil {
		return nil, err
	}
	v, operands, _ := builder.Definition(t)
	if v.Op() == ir.Const {
		return v.Def.Attrs.Data, nil
	}
	if a, ok := k.arrays[v]; ok {
		return a, nil
	}
	if err := k.spend(work(v.Def)); err != nil {
		return nil, fmt.Errorf("it needs %v, and %w", v.Type, err)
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
