package interp

import (
	"slices"
	"unsafe"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// RoutineOf describes a node whose op is an [ir.Routine] to the runtime.
func RoutineOf(n *ir.Node) *program.Host {
	h := &program.Host{Name: string(n.Op)}
	if n.Attrs.Reverse {
		h.Label = host.Reverse
	}
	for _, v := range slices.Concat(n.Args, n.Results) {
		h.Types = append(h.Types, program.Port{DType: v.DType, Shape: v.Shape})
	}
	return h
}

// routine runs the same Go code that a compiled function would, but on the whole op.
func (m *machine) routine(n *ir.Node, args []value) ([]value, error) {
	r, err := host.ResolveRoutine(RoutineOf(n))
	if err != nil {
		return nil, err
	}
	apply := func(args []*ir.Array) (results []*ir.Array) {
		for _, v := range n.Results {
			results = append(results, ir.NewArray(v.Type))
		}
		var operands []unsafe.Pointer
		for _, x := range slices.Concat(args, results) {
			operands = append(operands, unsafe.Pointer(unsafe.SliceData(x.Data)))
		}
		r.Run(operands, 0, r.Tiles, m.ctx.Done())
		return results
	}
	results := plain(apply(arrays(args)))
	if m.tracer != nil {
		for i := range results {
			only := func(args []*ir.Array) *ir.Array { return apply(args)[i] }
			results[i].blame = m.tracer.explain(n, m.loops, args, results[i].Array, only)
		}
	}
	return results, nil
}
