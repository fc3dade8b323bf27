package builder

import (
	"errors"
	"fmt"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/sys/weakmap"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file is what every op is written on: [op] runs its body, which emits
// nodes, calls other ops, and gives up at the first thing that is wrong.

// A build is the state of one model while its Go code runs.
type build struct {
	variables  []*Variable
	byName     map[string]*Variable
	entries    []*entry
	optimizers []ir.Optimizer
	frozen     map[string]diag.Pos // by scope
	autocast   autocasts
	findings   diag.List
	loose      []suspect                     // those outside any function
	constants  weakmap.Map[uint64, ir.Array] // the large ones, by the hash of their data

	tracker diag.Tracker
	attrs   rewrite.Interner // of the current run

	outside *frame // holds the expressions outside any function
	frame   *frame // where nodes go now
	fn      *Func  // the body that is running, or nil
	draws   int    // how many were made outside any function

	call  string   // the op that the user called
	pos   diag.Pos // where, once one of its nodes has asked
	scope string
	inOp  bool // whether a failure unwinds to an op that is running

	importing bool // whether the ops come from a model's file
	exact     bool // whether they are inside WithoutAutocast

	optimizesNarrow bool // whether an optimizer has been refused a narrow weight

	closed   bool // whether the model's own function has returned
	built    bool // whether its graphs are finished, and so must not change
	cutShort bool // whether it ended early, because of an error
	orphan   bool // whether this stands in for the graph of a nil or zero value
}

// bailout is the panic that ends the op that the user called. It never leaves the package.
type bailout struct{}

// op runs body as the op called name, in the graph of its operands. body runs
// only if every Value among these is usable, and any failure in it, or in an op
// that it calls, ends it: it never sees a poisoned tensor. Only the outermost
// op's name appears in messages.
func op(name string, body func(b *build) Tensor, operands ...Operand) Tensor {
	var home *build
	for _, x := range operands {
		if v, ok := x.(Value); ok {
			// Of several graphs, the one in use is the one to hear of it.
			if in := TensorOf(v).in; in != nil && (home == nil || !home.active()) {
				home = in.b
			}
		}
	}
	if home == nil {
		return Tensor{} // reported when it meets a graph
	}
	return home.op(name, body, operands...)
}

// op is like the function op, for an op that may have no tensor among its operands.
func (b *build) op(name string, body func(b *build) Tensor, operands ...Operand) (result Tensor) {
	if !b.active() {
		return Tensor{}
	}
	if !b.inOp {
		call, pos, scope, frame := b.call, b.pos, b.scope, b.frame
		known := len(b.findings)
		defer func() {
			b.call, b.pos, b.scope, b.frame, b.inOp = call, pos, scope, frame, false
			if r := recover(); r == (bailout{}) {
				// The op's own error is the last. Earlier ones are those of a body that it ran.
				if len(b.findings) > known {
					b.nameAxes(&b.findings[len(b.findings)-1], operands)
				}
				result = b.poison()
			} else if r != nil {
				panic(r)
			}
		}()
		if b.inOp, b.pos = true, (diag.Pos{}); call == "" {
			b.call = name
		}
	}
	for _, x := range operands {
		if v, ok := x.(Value); ok {
			b.admit(TensorOf(v))
		}
	}
	return body(b)
}

// active reports whether the model, or the body of one of its functions, is running.
func (b *build) active() bool { return !b.orphan && (!b.closed || b.fn != nil) }

// callback runs the user's code from inside an op. The ops that it calls fail
// on their own, under their own names, and may hand back poisoned tensors.
func (b *build) callback(user func()) {
	defer func(call string, inOp bool) { b.call, b.inOp = call, inOp }(b.call, b.inOp)
	b.call, b.inOp = "", false
	user()
}

func (b *build) poison() Tensor {
	if b.fn != nil {
		b.fn.ir.Incomplete = true
	}
	return Tensor{in: b.outside}
}

// trainsWith returns t, the result of an op that takes or applies gradients. If
// that has failed, the checks cannot tell what the function would have trained.
func trainsWith(t Tensor) Tensor {
	if t.in != nil && t.val == nil && t.in.b.fn != nil {
		t.in.b.fn.ir.LostGradients = true
	}
	return t
}

// failf ends the running op with a shape error.
func (b *build) failf(format string, args ...any) {
	b.fail(diag.Diagnostic{Code: diag.Shape, Message: b.call + ": " + fmt.Sprintf(format, args...)})
}

// misusef ends the running op with an error that is not about shapes.
func (b *build) misusef(format string, args ...any) {
	b.fail(diag.Diagnostic{Code: diag.Misuse, Message: b.call + ": " + fmt.Sprintf(format, args...)})
}

// fail ends the running op with the error d.
func (b *build) fail(d diag.Diagnostic) {
	b.report(d)
	panic(bailout{})
}

// report records d, at the user's current line unless it has a position.
func (b *build) report(d diag.Diagnostic) {
	if d.Pos == (diag.Pos{}) {
		d.Pos = diag.Here()
	}
	b.findings.Add(d)
}

// here returns the user's position, which the nodes of one op share.
func (b *build) here() diag.Pos {
	if !b.inOp {
		return b.tracker.Here()
	}
	if b.pos == (diag.Pos{}) {
		b.pos = b.tracker.Here()
	}
	return b.pos
}

// emit appends a node with one result, and returns that.
func (b *build) emit(op ir.Op, attrs ir.Attrs, args ...Tensor) Tensor {
	return b.emitNode(op, attrs, nil, args...)[0]
}

// emitNode appends a node, and returns its results.
func (b *build) emitNode(op ir.Op, attrs ir.Attrs, regions []*ir.Region, args ...Tensor) []Tensor {
	n := &ir.Node{Op: op, Attrs: b.attrs.Ref(attrs), Regions: regions, Args: make([]*ir.Value, len(args))}
	n.Origin = ir.Origin{Pos: b.here(), Scope: b.scope, Call: b.call, Imported: b.importing}
	if op.Autocasts() {
		n.Autocast = b.factorType()
	}
	for i, t := range args {
		n.Args[i] = b.use(t)
	}
	if err := rewrite.Define(n); errors.Is(err, ir.ErrPadding) {
		b.refusePadding(err)
	} else if err != nil {
		b.failf("%v", err)
	}
	b.frame.region.Nodes = append(b.frame.region.Nodes, n)
	results := make([]Tensor, len(n.Results))
	for i, v := range n.Results {
		results[i] = Tensor{v, b.frame}
	}
	return results
}

// uniform draws floats in [0, 1): afresh in each call, and once outside any function.
func (b *build) uniform(t ir.DType, shape []int) Tensor {
	var args []Tensor
	draws := &b.draws
	attrs := ir.Attrs{To: ir.Type{DType: t, Shape: shape}}
	if b.fn == nil {
		args = append(args, b.constant(ir.ArrayOf([]int64{0, -1}, 2))) // no call has this count
	} else {
		args, draws = append(args, b.fn.randomKey()), &b.fn.draws
		attrs.Name = b.fn.entry.name // two functions can have the same key
	}
	args = append(args, b.frame.loops...)
	attrs.Count = *draws
	*draws++
	return b.emit(ir.Random, attrs, args...)
}

// origin returns a note that says where t, described as what, was made.
func (b *build) origin(t Tensor, what string) diag.Related {
	v := t.val
	for v.Op().Is(ir.Marker) && v.Op() != ir.Detach {
		v = v.Def.Args[0]
	}
	if v.Def != nil {
		return diag.Related{Pos: v.Def.Pos, Message: fmt.Sprintf("%s, %v, comes from this %s", what, t, v.Def.Call)}
	}
	if outer, ok := t.in.source[v]; ok {
		return b.origin(outer, what)
	}
	if port, ok := t.in.ports[v]; ok {
		return diag.Related{Pos: port.Pos, Message: fmt.Sprintf("%s, %v, is %s", what, t, port.Name)}
	}
	return diag.Related{Pos: t.in.pos, Message: fmt.Sprintf("%s, %v, is an argument of this body", what, t)}
}
