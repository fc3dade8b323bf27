package spirv

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// An access finds an element of an array from a point of a domain.
type access struct {
	array
	offset  int
	strides []int
}

func (a array) strided(strides ...int) *access { return &access{array: a, strides: strides} }

// over returns the access to the elements that a layout finds from the points of d.
func (a array) over(d kernel.Domain, l view.Layout) *access {
	return &access{a, l.Offset, d.Strides(l)}
}

// A point is where a thread is in a domain, with what it has computed there.
type point struct {
	at          []index // along each axis
	axis, lanes int     // it stands for so many points, which follow each other along that axis

	row    *point // within a reduced row, the point that holds the values of the whole row
	reads  map[*access]vector
	values map[*member]vector
}

func newPoint(at []index, axis, lanes int) *point {
	return &point{at: at, axis: axis, lanes: lanes, reads: map[*access]vector{}, values: map[*member]vector{}}
}

// with returns the point that is like p, but at i along one axis.
func (p *point) with(axis int, i index) *point {
	at := slices.Clone(p.at)
	at[axis] = i
	return newPoint(at, p.axis, p.lanes)
}

// place returns the element that a finds from p, and the stride from lane to lane.
func (w *writer) place(p *point, a *access) (at index, stride int) {
	at = fixed(a.offset)
	for axis, s := range a.strides {
		at = w.add(at, w.scale(p.at[axis], s))
	}
	if p.lanes > 1 {
		stride = a.strides[p.axis]
	}
	return at, stride
}

func (w *writer) read(p *point, a *access) vector {
	if p.reads[a] == nil {
		at, stride := w.place(p, a)
		p.reads[a] = w.load(a.array, at, stride, p.lanes)
	}
	return p.reads[a]
}

func (w *writer) write(p *point, a *access, v vector) {
	at, stride := w.place(p, a)
	w.store(a.array, at, stride, p.lanes, v)
}

// A fused is a kernel's members, linked to their operands.
type fused struct {
	domain   kernel.Domain
	members  []*member
	made     map[*ir.Value]*member
	dot      *member
	accesses []*access // the distinct ones through which members read

	perPoint, perRow outputs // with no reduced axes, each point is a row
}

// A member is a node that is computed at each point, or once for each row.
type member struct {
	*kernel.Member
	inputs  []input
	perRow  bool
	reduces bool // it combines its first input along the row
	phase   int  // how many passes over the row must end before it is known
}

// An input is another member's value at the same point, or else memory.
type input struct {
	member *member
	access *access
}

// outputs are what a kernel is run for.
type outputs struct {
	stores []store
	checks []*member
}

type store struct {
	to    *access
	value *member
}

func (o outputs) isEmpty() bool { return len(o.stores)+len(o.checks) == 0 }

// fuse links the kernel's members, over its domain or one that has more reduced axes.
func (l *lowering) fuse(d kernel.Domain) *fused {
	f := &fused{domain: d, made: map[*ir.Value]*member{}}
	for _, km := range l.kernel.Members {
		m := &member{Member: km, reduces: km.Op.Is(ir.Reduction) && d.Rows() < d.Points()}
		m.perRow = m.reduces || km.Points == d.Rows()
		reads := km.Reads
		if km.Op == ir.Dot {
			f.dot = m
			reads = nil // they are the matmul's business
		}
		for _, r := range reads {
			m.inputs = append(m.inputs, l.link(f, r.Base, r.Layout))
		}
		if km.Op.Is(ir.Effect) {
			o := f.outputsOf(m)
			o.checks = append(o.checks, m)
		}
		f.members = append(f.members, m)
		f.made[km.Results[0]] = m
	}
	for i, v := range l.kernel.Results {
		if m := f.made[v]; m != nil { // a scatter's is no member
			o := f.outputsOf(m)
			o.stores = append(o.stores, store{l.result(i).over(d, view.Dense(v.Elements())), m})
		}
	}
	return f
}

// link returns the input that reads base through a layout.
func (l *lowering) link(f *fused, base *ir.Value, layout view.Layout) input {
	if m := f.made[base]; m != nil {
		return input{member: m}
	}
	return input{access: f.intern(l.source(base).over(f.domain, layout))}
}

func (f *fused) outputsOf(m *member) *outputs {
	if m.perRow {
		return &f.perRow
	}
	return &f.perPoint
}

// intern returns the one access that finds the same elements as a, so that they are loaded once.
func (f *fused) intern(a *access) *access {
	for _, b := range f.accesses {
		if a.array == b.array && a.offset == b.offset && slices.Equal(a.strides, b.strides) {
			return b
		}
	}
	f.accesses = append(f.accesses, a)
	return a
}

// traffic returns the accesses to memory, the stores first.
func (f *fused) traffic() (all []*access) {
	for _, s := range slices.Concat(f.perPoint.stores, f.perRow.stores) {
		all = append(all, s.to)
	}
	return append(all, f.accesses...)
}

// flops counts one for each op on floats at each point where it is computed, apart from a matmul's sum.
func (f *fused) flops() (total int) {
	for _, m := range f.members {
		if m.Results[0].DType.IsFloat() && m.Op != ir.Copy && m.Op != ir.Gather && m.Op != ir.Dot {
			total += m.Points
		}
	}
	return total
}

// cycles estimates the work at one point, apart from a matmul's sum.
func (f *fused) cycles() (total int) {
	for _, m := range f.members {
		if m.Points == f.domain.Points() {
			total += kernel.Cycles(m.Op)
		}
	}
	return total
}

// evaluate returns m's value at p. Those of the reductions and the matmul that it needs must be there.
func (w *writer) evaluate(p *point, m *member) vector {
	if m.perRow && p.row != nil {
		p = p.row
	}
	switch {
	case p.values[m] != nil:
	case m.Op == ir.Gather:
		p.values[m] = w.gather(p, m)
	case m.Op.Is(ir.Reduction): // of one element
		p.values[m] = w.input(p, m.inputs[0])
	default:
		args := make([]vector, len(m.inputs))
		for i := range args {
			args[i] = w.input(p, m.inputs[i])
		}
		p.values[m] = w.compute(m.Node, args...)
	}
	return p.values[m]
}

func (w *writer) input(p *point, in input) vector {
	if in.member != nil {
		return w.evaluate(p, in.member)
	}
	return w.read(p, in.access)
}

// gather reads the table with one wide load, if all lanes have the same index.
func (w *writer) gather(p *point, m *member) (v vector) {
	table := m.inputs[0].access
	indexing, _ := kernel.IndexingOf(m.Node, layoutOf(m.Args[0]))
	size := m.Args[0].Shape[m.Attrs.Axis]
	first, stride := w.place(p, table)
	indices := w.input(p, m.inputs[1])
	for lane, asked := range indices {
		at := w.add(first, w.scale(w.bounded(w.clamp(asked, size), size), indexing.Stride))
		v = append(v, w.load(table.array, at.plus(lane*stride), stride, p.lanes/len(indices))...)
	}
	return v
}

// clamp returns the nearest to the I32 i that lies from 0 up to size.
func (w *writer) clamp(i asm.Value, size int) asm.Value {
	return w.Do(asm.SClamp, i, w.word(0), w.word(uint32(size-1)))
}

// finish makes the checks and the stores of a point. All its loads
// come before its stores, since a result may lie over an operand.
func (w *writer) finish(p *point, o outputs) {
	for _, m := range o.checks {
		for _, x := range w.input(p, m.inputs[len(m.inputs)-1]) {
			if m.Op == ir.CheckFinite {
				x = w.isFinite(w.widen(x, m.Args[0].DType))
			}
			w.failUnless(m.Node, x)
		}
	}
	for _, s := range o.stores {
		w.evaluate(p, s.value)
	}
	for _, s := range o.stores {
		w.write(p, s.to, w.evaluate(p, s.value))
	}
}
