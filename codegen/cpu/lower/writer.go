package lower

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A writer writes the loops of one graph.
//
// Vectors run along at most one axis. An expr that changes along it is varying,
// and lives in a vector or a mask. The others are uniform: integers and bools
// live in an Int, and a float fills a vector. What cannot be done in vectors is
// therefore done by the same code with no vector axis.
type writer struct {
	*loop.Builder
	graph *graph
	vec   vectorization

	at    []index // the current point
	part  index   // which part of the reduced axes this tile has, where tiles share them
	bound axisSet // the axes whose loops are open

	// The values that have been computed in the loops that are open.
	known map[key]loop.Reg
	order []key // the keys of known, oldest first
}

// A slot is one vector of a step along the vector axis.
type slot struct{ offset, lanes int }

// A key names the value of an expr in one slot.
type key struct {
	expr   *expr
	offset int
}

// splatOffset is the key's offset for a uniform integer or bool in every lane.
const splatOffset = -1

func newWriter(g *graph, t loop.Target, v vectorization, axes int) *writer {
	operands := len(g.kernel.Params) + len(g.kernel.Results)
	return &writer{
		Builder: loop.NewBuilder(t, operands), graph: g, vec: v,
		at: make([]index, axes), known: map[key]loop.Reg{},
	}
}

// cyclesPerNano is the clock that the estimates of time assume: 3 GHz.
const cyclesPerNano = 3

// stage returns what has been written, as one wave.
func (w *writer) stage(tiles int, cycles float64, flops int) Stage {
	k := w.Kernel()
	var args []Arg
	for _, operand := range k.DropUnusedOperands() {
		arg := Arg{Index: operand - 1} // the scratch is not counted
		if arg.Index == len(w.graph.kernel.Params) {
			arg.Offset = w.graph.resultOffset
		}
		args = append(args, arg)
	}
	return Stage{
		Kernel: k, Args: args, Tiles: tiles, Waves: 1, Workspace: w.graph.workspace,
		Nanos: int(cycles / cyclesPerNano), FLOPs: flops, Checks: w.graph.checkNodes(),
	}
}

// slotsOf cuts width elements into vectors, the last of which may be short.
func slotsOf(width, lanes int) []slot {
	var slots []slot
	for offset := 0; offset < width; offset += lanes {
		slots = append(slots, slot{offset, min(lanes, width-offset)})
	}
	return slots
}

// alongRows reports whether vectors run along a reduced axis.
func (w *writer) alongRows() bool { return w.vec.isVector() && w.graph.domain[w.vec.axis].Reduced }

func (w *writer) varies(x *expr) bool { return x.axes.has(w.vec.axis) }

// kind returns the register that holds an element type.
func (w *writer) kind(t ir.DType, varying bool) loop.Kind {
	var vector loop.Kind
	switch t {
	case ir.F32, ir.BF16, ir.F16:
		return loop.F32
	case ir.F64:
		return loop.F64
	case ir.I32, ir.U8, ir.I8:
		vector = loop.I32
	case ir.I64:
		vector = loop.I64
	case ir.Bool:
		vector = w.vec.integers.Mask()
	default:
		panic("lower: no register holds " + t.String())
	}
	if varying {
		return vector
	}
	return loop.Int
}

func (w *writer) keyOf(x *expr, s slot) key {
	if w.varies(x) {
		return key{x, s.offset}
	}
	return key{x, 0}
}

// remember makes r the value of k until the innermost open loop ends, and returns r.
func (w *writer) remember(k key, r loop.Reg) loop.Reg {
	w.known[k] = r
	w.order = append(w.order, k)
	return r
}

// value returns x at the current point, computing it if need be.
func (w *writer) value(x *expr, s slot) loop.Reg {
	k := w.keyOf(x, s)
	if r, ok := w.known[k]; ok {
		return r
	}
	return w.remember(k, w.evaluate(x, s))
}

// operand returns x in the kind of register that a varying or a uniform op takes.
func (w *writer) operand(x *expr, s slot, varying bool) loop.Reg {
	if !varying || w.varies(x) || x.dtype.IsFloat() {
		return w.value(x, s)
	}
	k := key{x, splatOffset}
	if r, ok := w.known[k]; ok {
		return r
	}
	switch {
	case x.op == ir.Const:
		return w.constant(w.kind(x.dtype, true), x.bits)
	case x.op == opLoad && x.dtype == ir.I32:
		return w.remember(k, w.Broadcast(loop.I32, ir.I32, w.locate(x.mem, ir.I32, s)))
	case x.dtype == ir.Bool:
		return w.remember(k, w.mask(w.value(x, s), w.vec.integers))
	}
	return w.remember(k, w.To(loop.Splat, loop.I32, w.value(x, s)))
}

// hoist computes now the parts of roots that the loops still to be opened do not
// change. Those that need a pass which has not ended are left. Package machine hoists
// too, but it cannot move a load, or what depends on one.
func (w *writer) hoist(roots []*expr, phase int, slots []slot) {
	var first slot
	if len(slots) > 0 {
		first = slots[0]
	}
	seen := map[*expr]bool{}
	// splat says that x's user is varying, and so needs it in every lane.
	var visit func(x *expr, splat bool)
	visit = func(x *expr, splat bool) {
		invariant := x.axes&^w.bound == 0 && x.phase <= phase
		switch {
		case x.op == ir.Const:
		case invariant && (len(slots) > 0 || !w.varies(x)):
			w.operand(x, first, splat)
			for _, s := range slots {
				w.value(x, s)
			}
		case !seen[x]:
			seen[x] = true
			for _, arg := range x.args {
				visit(arg, w.varies(x) && x.op != opLoad)
			}
		}
	}
	for _, x := range roots {
		visit(x, false)
	}
}

// locate returns the address of a slot's first element, with the index if that is uniform.
func (w *writer) locate(a access, t ir.DType, s slot) loop.Addr {
	at := w.address(a, t.Size())
	if w.vec.isVector() {
		at = at.Plus(s.offset * a.strides[w.vec.axis] * t.Size())
	}
	if a.index != nil && !w.varies(a.index) {
		at = at.Indexed(w.value(a.index, s), a.indexStride*t.Size())
	}
	return at
}

// ramp returns each lane's index times step.
func (w *writer) ramp(step int) loop.Reg {
	if step == 1 {
		return w.Iota()
	}
	return w.Do(loop.Mul, w.Iota(), w.Const(loop.I32, int64(step)))
}

// read loads one slot of what a finds.
func (w *writer) read(a access, t ir.DType, s slot, varying bool) loop.Reg {
	at := w.locate(a, t, s)
	k := w.kind(t, varying)
	switch {
	case !varying:
		return w.uniform(t, at)
	case a.index != nil && w.varies(a.index):
		places := w.Do(loop.Mul, w.value(a.index, s), w.Const(loop.I32, int64(a.indexStride)))
		return w.Gather(k, t, at, w.Do(loop.Add, places, w.ramp(a.strides[w.vec.axis])), s.lanes)
	case t == ir.Bool:
		return w.Do(loop.Ne, w.strided(w.vec.integers, ir.U8, at, a.strides[w.vec.axis], s.lanes), w.Const(w.vec.integers, 0))
	}
	return w.strided(k, t, at, a.strides[w.vec.axis], s.lanes)
}

// uniform loads one element as a value that does not vary.
func (w *writer) uniform(t ir.DType, at loop.Addr) loop.Reg {
	if t.IsFloat() {
		return w.Broadcast(w.kind(t, false), t, at)
	}
	return w.Load(loop.Int, stored(t), at, 1)
}

// bitsOfSize holds, for each size, a type that an Int loads and stores unchanged.
var bitsOfSize = map[int]ir.DType{1: ir.U8, 2: ir.BF16, 4: ir.I32, 8: ir.I64}

// strided loads elements that lie stride apart into the first lanes of a vector.
func (w *writer) strided(k loop.Kind, t ir.DType, at loop.Addr, stride, lanes int) loop.Reg {
	switch {
	case stride == 1 || lanes == 1:
		return w.Load(k, t, at, lanes)
	case t.Size() == loop.I32.Size() && lanes*abs(stride) <= math.MaxInt32:
		return w.Gather(k, t, at, w.ramp(stride), lanes)
	}
	// No instruction gathers these, so they are first put side by side.
	row := w.Reserve(lanes * t.Size())
	bits := bitsOfSize[t.Size()]
	for lane := range lanes {
		element := w.Load(loop.Int, bits, at.Plus(lane*stride*t.Size()), 1)
		w.Store(bits, row.Plus(lane*t.Size()), element, 1)
	}
	return w.Load(k, t, row, lanes)
}

// iota returns the value of an iota, which is the address that it would have as an array of bytes.
func (w *writer) iota(x *expr, s slot) loop.Reg {
	at := w.locate(x.mem, ir.U8, s)
	sum := w.number(index{at.Terms, at.Offset})
	if !w.varies(x) {
		return sum
	}
	return w.Do(loop.Add, w.To(loop.Splat, loop.I32, sum), w.ramp(x.mem.strides[w.vec.axis]))
}

// finish runs checks and stores for some slots. A slot's values are all computed
// before any is stored, since a result may lie where an operand does.
func (w *writer) finish(checks []*expr, stores []store, slots []slot) {
	for _, s := range slots {
		for _, check := range checks {
			w.value(check, s)
		}
		values := make([]loop.Reg, len(stores))
		for i, st := range stores {
			values[i] = w.operand(st.value, s, w.storesVector(st))
		}
		for i, st := range stores {
			w.write(st, values[i], s)
		}
	}
}

// storesVector reports whether st writes a vector at a time.
func (w *writer) storesVector(st store) bool {
	return w.vec.isVector() && !(st.perRow && w.alongRows())
}

func (w *writer) write(st store, r loop.Reg, s slot) {
	t := st.value.dtype
	switch st.combine {
	case ir.Add:
		r = w.Do(loop.Add, w.read(st.access, t, s, w.storesVector(st)), r)
	case ir.Max, ir.Min:
		r = w.extreme(st.combine, w.read(st.access, t, s, w.storesVector(st)), r, t.IsFloat())
	}
	if r.Kind.IsMask() {
		r = w.Do(loop.Select, r, w.Const(w.vec.integers, 1), w.Const(w.vec.integers, 0))
	}
	w.Store(stored(t), w.locate(st.access, t, s), r, s.lanes)
}

// roots returns all that checks and stores need.
func roots(checks []*expr, stores []store) []*expr {
	all := slices.Clone(checks)
	for _, st := range stores {
		all = append(all, st.value)
		if st.index != nil {
			all = append(all, st.index)
		}
	}
	return all
}
