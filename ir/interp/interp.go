// Package interp evaluates the IR's primitives and control ops one at a time.
// It is the reference that generated code is tested against, the constant
// folder, the fallback where no machine code may run, and the NaN tracer of that fallback.
//
// Arrays are never changed once made, so results may share memory with
// arguments and constants.
//
// This package is gradc's own, and may change in any release.
package interp

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradc/gradc/ir"
)

// A Host carries out a whole host call, from its start to its wait. It may
// change xs, which are copies. A nil Host leaves them as they are.
type Host func(name, label string, xs []*ir.Array) error

// Run evaluates a region. It fails with a [*CheckError], with the context's
// error or with the host's.
func Run(ctx context.Context, r *ir.Region, args []*ir.Array, host Host) ([]*ir.Array, error) {
	m := machine{ctx: ctx, host: host}
	results, err := m.start(r, plain(args))
	return arrays(results), err
}

// Eval evaluates one node on the given operands.
func Eval(n *ir.Node, args ...*ir.Array) ([]*ir.Array, error) {
	m := machine{ctx: context.Background()}
	results, err := m.node(n, plain(args))
	return arrays(results), err
}

// Apply evaluates a primitive that computes a new value, of the type t, which is not empty.
func Apply(op ir.Op, attrs *ir.Attrs, t ir.Type, args ...*ir.Array) *ir.Array {
	return kernels[op](t, task{attrs, context.Background()}, args)
}

// A Step evaluates a node that holds no region, as [Eval] does.
type Step func(n *ir.Node, args ...*ir.Array) ([]*ir.Array, error)

// Walk follows the control flow of a region, and leaves every other node to step.
func Walk(r *ir.Region, args []*ir.Array, step Step) ([]*ir.Array, error) {
	m := machine{ctx: context.Background(), step: step}
	results, err := m.start(r, plain(args))
	return arrays(results), err
}

// A value is an array and, in a trace, what is to blame for its elements.
type value struct {
	*ir.Array
	blame *ir.Array // see [tracer]; nil if every element is finite
}

func plain(arrays []*ir.Array) []value {
	values := make([]value, len(arrays))
	for i, a := range arrays {
		values[i].Array = a
	}
	return values
}

func arrays(values []value) []*ir.Array {
	var arrays []*ir.Array
	for _, v := range values {
		arrays = append(arrays, v.Array)
	}
	return arrays
}

// A machine is the state of one run.
type machine struct {
	ctx    context.Context
	host   Host
	tracer *tracer // nil unless tracing
	step   Step    // nil unless walking
	loops  Loops   // around the current node
	lives  map[*ir.Region]map[*ir.Value]int
}

// start runs a region on arguments that come from outside.
func (m *machine) start(r *ir.Region, args []value) ([]value, error) {
	if len(args) != len(r.Params) {
		return nil, fmt.Errorf("the region takes %d arguments, not %d", len(r.Params), len(args))
	}
	for i, p := range r.Params {
		if !p.Equal(args[i].Type) {
			return nil, fmt.Errorf("argument %d must be %v, not %v", i, p.Type, args[i].Type)
		}
	}
	return m.region(r, args)
}

func (m *machine) region(r *ir.Region, args []value) ([]value, error) {
	if err := m.ctx.Err(); err != nil {
		return nil, err
	}
	lastUse := m.lastUses(r)
	live := map[*ir.Value]value{}
	define := func(names []*ir.Value, values []value) {
		for i, v := range names {
			if _, used := lastUse[v]; used {
				live[v] = values[i]
			}
		}
	}
	read := func(names []*ir.Value) []value {
		values := make([]value, len(names))
		for i, v := range names {
			values[i] = live[v]
		}
		return values
	}

	define(r.Params, args)
	for at, n := range r.Nodes {
		results, err := m.node(n, read(n.Args))
		if err == nil {
			err = m.ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		define(n.Results, results)
		for _, v := range n.Args {
			if lastUse[v] == at {
				delete(live, v)
			}
		}
	}
	return read(r.Results), nil
}

// lastUses returns the index of the last node that needs each value of r.
func (m *machine) lastUses(r *ir.Region) map[*ir.Value]int {
	if last, ok := m.lives[r]; ok {
		return last
	}
	last := map[*ir.Value]int{}
	for at, n := range r.Nodes {
		for _, v := range n.Args {
			last[v] = at
		}
	}
	for _, v := range r.Results {
		last[v] = len(r.Nodes)
	}
	if m.lives == nil {
		m.lives = map[*ir.Region]map[*ir.Value]int{}
	}
	m.lives[r] = last
	return last
}

func (m *machine) node(n *ir.Node, args []value) ([]value, error) {
	if m.step != nil && len(n.Regions) == 0 {
		results, err := m.step(n, arrays(args)...)
		return plain(results), err
	}
	switch n.Op {
	case ir.Once, ir.Kernel:
		return m.region(n.Regions[0], args)
	case ir.Cond:
		if isTrue(args[0]) {
			return m.region(n.Regions[0], args[1:])
		}
		return m.region(n.Regions[1], args[1:])
	case ir.While:
		return m.while(n, args)
	case ir.Scan:
		return m.scan(n, args)
	case ir.Check, ir.CheckFinite:
		return args[:1], m.check(n, args)
	case ir.Barrier, ir.HostWait:
		return args, nil
	case ir.HostStart:
		return m.call(n, args)
	}
	if n.Op.Is(ir.Routine) {
		return m.routine(n, args)
	}

	k, ok := kernels[n.Op]
	if !ok {
		return nil, fmt.Errorf("the interpreter cannot run %s, which is not a primitive", n.Op)
	}
	apply := func(args []*ir.Array) *ir.Array {
		t := ir.Type{DType: n.Results[0].DType, Shape: n.Results[0].Shape}
		if t.Elements() == 0 {
			return ir.NewArray(t)
		}
		return k(t, task{n.Attrs, m.ctx}, args)
	}
	result := value{Array: apply(arrays(args))}
	if m.tracer != nil {
		result.blame = m.tracer.explain(n, m.loops, args, result.Array, apply)
	}
	return []value{result}, nil
}

func isTrue(flag value) bool { return flag.Data[0] != 0 }

// iterate runs a loop's body once.
func (m *machine) iterate(loop *ir.Node, i int, args []value) ([]value, error) {
	m.loops = append(m.loops, Iteration{loop.Pos, i})
	results, err := m.region(loop.Regions[0], args)
	m.loops = m.loops[:len(m.loops)-1]
	return results, err
}

func (m *machine) while(n *ir.Node, args []value) ([]value, error) {
	for i := 0; isTrue(args[0]); i++ {
		next, err := m.iterate(n, i, args)
		if err != nil {
			return nil, err
		}
		copy(args, next)
	}
	return args[:n.Attrs.Carries], nil
}

func (m *machine) scan(n *ir.Node, args []value) ([]value, error) {
	a := n.Attrs
	var stacks []value
	for _, r := range n.Results[a.Carries:] {
		stacks = append(stacks, value{Array: ir.NewArray(r.Type)})
	}
	params := slices.Clone(args)
	for iteration := range a.Count {
		if a.Reverse {
			iteration = a.Count - 1 - iteration
		}
		for i := a.Carries; i < a.Carries+a.Scanned; i++ {
			params[i] = value{row(args[i].Array, iteration), row(args[i].blame, iteration)}
		}
		results, err := m.iterate(n, iteration, params)
		if err != nil {
			return nil, err
		}
		copy(params, results[:a.Carries])
		for i, r := range results[a.Carries:] {
			stacks[i].setRow(iteration, r)
		}
	}
	return append(params[:a.Carries], stacks...), nil
}

// row returns x[i], which shares x's memory, or nil if x is nil.
func row(x *ir.Array, i int) *ir.Array {
	if x == nil {
		return nil
	}
	t := ir.Type{DType: x.DType, Shape: x.Shape[1:]}
	return &ir.Array{Type: t, Data: x.Data[i*t.Bytes():][:t.Bytes()]}
}

func (v *value) setRow(i int, r value) {
	copy(row(v.Array, i).Data, r.Data)
	if r.blame != nil {
		if v.blame == nil {
			v.blame = ir.NewArray(ir.Type{DType: ir.I32, Shape: v.Shape})
		}
		copy(row(v.blame, i).Data, r.blame.Data)
	}
}

// call makes a host call. Finishing it at its start keeps the calls in order.
func (m *machine) call(n *ir.Node, args []value) ([]value, error) {
	if m.host == nil {
		return args, nil
	}
	for i, x := range args {
		args[i].Array = clone(x.Array)
	}
	return args, m.host(n.Attrs.Name, n.Attrs.Message, arrays(args[1:]))
}

func clone(x *ir.Array) *ir.Array {
	y := ir.NewArray(x.Type)
	copy(y.Data, x.Data)
	return y
}
