package machine

import (
	"math"
	"math/bits"

	"github.com/gradc/gradc/codegen/loop"
)

// The register allocator is greedy, and makes one pass, much as Go's own does. For each
// instruction it brings the arguments to registers, finds one for the result, emits the
// instruction, and frees what has died. When no register is free it evicts the value whose
// next use is furthest away, which is Belady's rule.
//
// A value is spilled only when it is evicted, and only if it is dirty: written since it was
// last stored. Spill slots lie in the thread's scratch, after the kernel's own bytes, so the
// code needs no stack. A constant is never spilled, but read again from the emitter's pool.
// An argument that is in memory stays there if the instruction can take a memory operand.

// An allocator is the state of that pass.
type allocator struct {
	*function
	emit func(*Instr)
	out  Instr // what emit is shown, so that no instruction is allocated

	at     int32                     // the current position
	homes  []home                    // by value
	held   [classes][maxRegisters]id // what each register holds
	free   [classes]uint32           // a bit for each register
	locked [classes]uint32           // read by the current instruction
	frames []frame                   // of the open bodies

	dying      []id  // by position, the head of a list through home.nextDying
	scratch    int   // the bytes in use, spill slots included
	freeSlots  []int // the offsets of those whose values have died
	candidates []id  // memory for chooseResidents
}

// maxRegisters is the most that a class may have: one for each bit of [Processor.Registers].
const maxRegisters = 32

// A home says where a value is.
type home struct {
	class      Class
	inRegister bool
	reg        uint8 // its register, or the last that it had
	dirty      bool  // only the register has it
	spilled    bool  // it owns slot
	slot       int
	nextDying  id
	weight     int // how much the loop being entered uses it
}

// A frame is the state of the registers at the head of an open body.
type frame struct {
	end   int32
	held  [classes][maxRegisters]id
	dirty [classes]uint32
}

func allocate(f *function, scratch int, emit func(*Instr)) int {
	a := &allocator{
		function: f, emit: emit, scratch: scratch, free: f.Registers,
		homes: make([]home, len(f.values)), dying: make([]id, len(f.nodes)),
	}
	for x := scratchPointer + 1; int(x) < len(f.values); x++ {
		v, h := &f.values[x], &a.homes[x]
		h.class = f.Class(v.kind)
		h.nextDying = a.dying[v.last]
		a.dying[v.last] = x
	}
	a.homes[scratchPointer] = home{inRegister: true, reg: f.Scratch}
	for i, r := range []uint8{f.Table, f.First, f.Last} {
		a.assign(tablePointer+id(i), r)
		a.homes[tablePointer+id(i)].dirty = true
	}

	for i := range f.nodes {
		a.at = int32(i)
		a.locked = [classes]uint32{}
		switch n := &f.nodes[i]; n.op {
		case loop.For, loop.If:
			a.enter(n)
		case End:
			a.leave(n)
		default:
			a.instr(n)
		}
		for x := a.dying[i]; x != none; x = a.homes[x].nextDying {
			a.release(x)
			if h := &a.homes[x]; h.spilled {
				a.freeSlots = append(a.freeSlots, h.slot)
			}
		}
	}
	return a.scratch
}

// instr allocates and emits an instruction that has no body.
func (a *allocator) instr(n *node) {
	for _, x := range n.reads() {
		if h := &a.homes[x]; h.inRegister {
			a.locked[h.class] |= 1 << h.reg
		}
	}
	in := Instr{Op: n.op, Kind: n.kind, ArgKind: n.argKind, Elem: n.elem, Imm: n.imm, Lanes: int(n.lanes)}
	if n.base != none {
		in.Addr = Operand{Memory, a.load(n.base), n.offset}
	}
	var memoryArgs uint8 // a bit for each argument that may still come from memory
	switch {
	case n.inline == Constant:
		in.Args[n.inlineArg] = Operand{Place: Constant, Value: n.imm}
	case n.inline != 0:
		in.Args[n.inlineArg] = Operand{n.inline, in.Addr.Reg, n.offset}
	case n.op == loop.Move:
		memoryArgs = 1
	default:
		memoryArgs = a.MemoryArgs(n.op, n.argKind)
	}
	for i, x := range n.args {
		switch {
		case x == none:
		case !a.homes[x].inRegister && memoryArgs>>i&1 != 0 && x != n.dst:
			in.Args[i] = a.locate(x)
			memoryArgs = 0
		default:
			in.Args[i] = InRegister(a.load(x))
		}
	}
	if n.dst != none {
		in.Dst = InRegister(a.define(n))
	}
	if n.op != loop.Move || in.Dst != in.Args[0] {
		a.put(in)
	}
}

func (a *allocator) put(in Instr) {
	a.out = in
	a.emit(&a.out)
}

// define returns the register for n's result: if it can, that of an argument
// which dies here, since that saves a move where the result overwrites one.
func (a *allocator) define(n *node) uint8 {
	h := &a.homes[n.dst]
	// The third argument comes first, as an FMA overwrites its accumulator.
	for _, x := range [...]id{n.args[2], n.args[0], n.args[1]} {
		arg := &a.homes[x]
		if !h.inRegister && arg.inRegister && arg.class == h.class && a.values[x].last == a.at && n.op != loop.Gather {
			a.release(x)
			a.assign(n.dst, arg.reg)
		}
	}
	if !h.inRegister {
		a.assign(n.dst, a.vacate(h))
	}
	h.dirty = true
	return h.reg
}

// locate returns where x is now.
func (a *allocator) locate(x id) Operand {
	switch h := &a.homes[x]; {
	case h.inRegister:
		return InRegister(h.reg)
	case a.values[x].constant:
		return Operand{Place: Constant, Value: a.values[x].bits}
	default:
		return Operand{Memory, a.Scratch, int64(h.slot)}
	}
}

// load returns a register that holds x until the current instruction is done.
func (a *allocator) load(x id) uint8 {
	h := &a.homes[x]
	if !h.inRegister {
		a.moveTo(x, a.vacate(h))
	}
	a.locked[h.class] |= 1 << h.reg
	return h.reg
}

// moveTo brings x to the free register r.
func (a *allocator) moveTo(x id, r uint8) {
	a.move(x, InRegister(r), a.locate(x))
	a.release(x)
	a.assign(x, r)
}

func (a *allocator) move(x id, dst, src Operand) {
	k := a.values[x].kind
	a.put(Instr{Op: loop.Move, Kind: k, ArgKind: k, Dst: dst, Args: [3]Operand{src}})
}

func (a *allocator) assign(x id, r uint8) {
	h := &a.homes[x]
	h.inRegister = true
	h.reg = r
	a.held[h.class][r] = x
	a.free[h.class] &^= 1 << r
}

func (a *allocator) release(x id) {
	if h := &a.homes[x]; h.inRegister {
		h.inRegister = false
		a.held[h.class][h.reg] = none
		a.free[h.class] |= 1 << h.reg
	}
}

// evict takes x out of its register without losing it.
func (a *allocator) evict(x id) {
	a.release(x)
	h := &a.homes[x]
	if !h.dirty {
		return
	}
	if !h.spilled {
		h.slot = a.newSlot()
		h.spilled = true
	}
	h.dirty = false
	a.move(x, a.locate(x), InRegister(h.reg))
}

// newSlot returns the offset in the scratch of room for one vector.
func (a *allocator) newSlot() int {
	if len(a.freeSlots) > 0 {
		return pop(&a.freeSlots)
	}
	slot := (a.scratch + a.VectorBytes - 1) &^ (a.VectorBytes - 1)
	a.scratch = slot + a.VectorBytes
	return slot
}

// vacate returns a free register for h, by preference the one it had before.
func (a *allocator) vacate(h *home) uint8 {
	c := h.class
	if a.free[c] == 0 {
		a.evict(a.victim(c))
	}
	if a.free[c]>>h.reg&1 != 0 {
		return h.reg
	}
	return uint8(bits.TrailingZeros32(a.free[c]))
}

// victim returns the value in a register of the class c whose next use is furthest away.
func (a *allocator) victim(c Class) id {
	victim := none
	furthest := int32(-1)
	for r, x := range a.held[c] {
		if x == none || a.locked[c]>>r&1 != 0 {
			continue
		}
		next := a.nextUse(x)
		if top := len(a.frames) - 1; top >= 0 && a.frames[top].held[c][r] == x {
			next = min(next, a.frames[top].end) // where it must be back in this register
		}
		if next > furthest {
			victim, furthest = x, next
		}
	}
	return victim
}

// nextUse returns the first position from the current one on that touches x.
func (a *allocator) nextUse(x id) int32 {
	v := &a.values[x]
	for len(v.uses) > 0 && v.uses[0] < a.at {
		v.uses = v.uses[1:]
	}
	if len(v.uses) == 0 {
		return math.MaxInt32
	}
	return v.uses[0]
}
