package lower

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A graph says what a stage does at one point of its domain.
type graph struct {
	kernel *kernel.Kernel
	domain kernel.Domain
	exprs  []*expr // each after its operands
	stores []store
	checks []*expr
	guard  *expr   // if set, the points where it is false are skipped; it is the same in all lanes
	matmul *matmul // if there is one, the other exprs are its epilogue

	workspace    int // the bytes of the workspace that are spoken for
	resultOffset int // the bytes into the first result at which its accesses count from
}

// An expr is one element's worth of an op.
type expr struct {
	op    ir.Op
	dtype ir.DType
	args  []*expr
	node  *ir.Node // if it comes from one
	mem   access   // for a load or an iota
	bits  int64    // of a constant

	axes  axisSet // those along which it changes
	phase int     // how many passes over the row must end before it can be computed
	uses  int     // by other exprs and by stores
}

// The exprs that are not IR ops.
const (
	opLoad ir.Op = "load"   // the element at mem
	opIota ir.Op = "offset" // mem's offset itself, as an i32: an iota
)

// An access finds an element of an operand from a point. It counts in elements.
type access struct {
	operand int
	offset  int
	strides []int

	partStride int // for a partial result: the distance from one part's to the next's

	index       *expr // if set, an i32 that is known to be in range
	indexStride int
	indexLimit  int
}

// isSameAs reports whether a and b are known to find the same element at every point.
func (a access) isSameAs(b access) bool {
	return a.index == nil && b.index == nil && a.operand == b.operand && a.offset == b.offset && slices.Equal(a.strides, b.strides)
}

// A store writes a value at each point, or once for each row.
type store struct {
	access
	value   *expr
	perRow  bool
	combine ir.Op // with what is there: Add, Max or Min, or none to replace it
}

// An axisSet has a bit for each axis of a domain.
type axisSet uint64

func (s axisSet) has(axis int) bool { return axis >= 0 && s&(1<<axis) != 0 }

func newGraph(k *kernel.Kernel, d kernel.Domain) *graph { return &graph{kernel: k, domain: d} }

// keptAxes returns the axes that are not reduced.
func (g *graph) keptAxes() (kept axisSet) {
	for i, axis := range g.domain {
		if !axis.Reduced {
			kept |= 1 << i
		}
	}
	return kept
}

func (g *graph) allAxes() axisSet { return 1<<len(g.domain) - 1 }

// isPerRow reports whether x is the same all along each row.
func (g *graph) isPerRow(x *expr) bool { return x.axes&^g.keptAxes() == 0 }

// add appends x, and works out its axes and its phase.
func (g *graph) add(x *expr) *expr {
	for _, arg := range x.args {
		x.axes |= arg.axes
		x.phase = max(x.phase, arg.phase)
		arg.uses++
	}
	for axis, stride := range x.mem.strides {
		if stride != 0 {
			x.axes |= 1 << axis
		}
	}
	g.exprs = append(g.exprs, x)
	return x
}

func (g *graph) store(s store) {
	s.value.uses++
	g.stores = append(g.stores, s)
}

// param returns the access to a parameter. The operands of the loops are the scratch,
// the parameters, the results and the workspace, in that order.
func (g *graph) param(base *ir.Value, l view.Layout) access {
	return access{operand: 1 + g.kernel.ParamIndex(base), offset: l.Offset, strides: g.domain.Strides(l)}
}

func (g *graph) result(i int, l view.Layout) access {
	return access{operand: 1 + len(g.kernel.Params) + i, offset: l.Offset, strides: g.domain.Strides(l)}
}

// inWorkspace sets aside room for elements of the type t, and returns where they start.
func (g *graph) inWorkspace(t ir.DType, elements int) access {
	at := access{operand: 1 + len(g.kernel.Params) + len(g.kernel.Results), offset: g.workspace / t.Size()}
	g.workspace += roundUp(elements*t.Size(), widestElement)
	return at
}

// widestElement is the alignment, in bytes, of each array in the workspace.
const widestElement = 8

// perRow sets aside room for one element for each row.
func (g *graph) perRow(t ir.DType) access {
	at := g.inWorkspace(t, g.domain.Rows())
	at.strides = g.domain.Strides(view.Dense(g.domain.Rows()))
	return at
}

// indexed adds a gather's or scatter's index to an access, clamped to its axis.
func (g *graph) indexed(a access, n *ir.Node, at kernel.Indexing, index *expr) access {
	return g.clamped(a, index, at.Stride, n.Args[0].Shape[n.Attrs.Axis])
}

// clamped moves an access by index times stride, with the index kept below limit.
func (g *graph) clamped(a access, index *expr, stride, limit int) access {
	a.indexStride, a.indexLimit = stride, limit
	a.index = g.add(&expr{op: ir.Max, dtype: ir.I32, args: []*expr{index, g.integer(ir.I32, 0)}})
	a.index = g.add(&expr{op: ir.Min, dtype: ir.I32, args: []*expr{a.index, g.integer(ir.I32, a.indexLimit-1)}})
	return a
}

func (g *graph) integer(t ir.DType, bits int) *expr {
	return g.add(&expr{op: ir.Const, dtype: t, bits: int64(bits)})
}

// read returns the element of a parameter, a constant or an iota that l finds.
func (g *graph) read(base *ir.Value, l view.Layout) *expr { return g.readAt(base, g.param(base, l)) }

func (g *graph) readAt(base *ir.Value, a access) *expr {
	switch base.Op() {
	case ir.Const:
		return g.add(&expr{op: ir.Const, dtype: base.DType, bits: bitsOf(base.Def.Attrs.Data)})
	case ir.Iota:
		return g.add(&expr{op: opIota, dtype: ir.I32, mem: a})
	}
	for _, x := range g.exprs {
		if x.op == opLoad && x.mem.isSameAs(a) {
			return x
		}
	}
	return g.load(base.DType, a)
}

func (g *graph) load(t ir.DType, a access) *expr {
	x := &expr{op: opLoad, dtype: t, mem: a}
	if a.index != nil {
		x.args = []*expr{a.index}
	}
	return g.add(x)
}

// bitsOf returns the first element of a as a register holds it.
func bitsOf(a *ir.Array) int64 {
	switch a.DType {
	case ir.F32:
		return int64(math.Float32bits(ir.Elems[float32](a)[0]))
	case ir.BF16, ir.F16:
		return int64(math.Float32bits(float32(a.At(0))))
	case ir.F64:
		return int64(math.Float64bits(a.At(0)))
	case ir.I64:
		return ir.Elems[int64](a)[0]
	case ir.I32, ir.U8, ir.I8, ir.Bool:
		return int64(a.At(0))
	}
	panic("lower: no register holds " + a.DType.String())
}

// compute returns an elementwise op, a reduction or a running sum.
func (g *graph) compute(n *ir.Node, args ...*expr) *expr {
	return g.apply(n.Op, n, args...)
}

// apply is compute for an op that need not be the node's own.
func (g *graph) apply(op ir.Op, n *ir.Node, args ...*expr) *expr {
	x := g.add(&expr{op: op, dtype: n.Results[0].DType, args: args, node: n})
	switch {
	case op.Is(ir.Reduction):
		x.axes = g.keptAxes()
		x.phase++
	case op == ir.CumSum:
		x.axes = g.allAxes()
	case op.Is(ir.Effect):
		g.checks = append(g.checks, x)
	}
	return x
}

// cycles estimates the cost of one point, or one vector of points.
func (g *graph) cycles() int {
	total := storeCycles * len(g.stores)
	for _, x := range g.exprs {
		total += kernel.Cycles(x.op)
	}
	return total
}

// flops counts one for each op on floats at each point where it is computed.
func (g *graph) flops() (total int) {
	for _, x := range g.exprs {
		switch {
		case x.node == nil || !x.dtype.IsFloat() || x.op == ir.Copy:
		case x.op.Is(ir.Elementwise) && g.isPerRow(x):
			total += g.domain.Rows()
		default:
			total += g.domain.Points()
		}
	}
	return total
}

func (g *graph) checkNodes() []int {
	nodes := make([]int, len(g.checks))
	for i, x := range g.checks {
		nodes[i] = slices.Index(g.kernel.Nodes, x.node)
	}
	return nodes
}
