package loop

import (
	"math"

	"github.com/gradc/gradc/internal/dtype"
)

// A Builder writes a kernel, one instruction after another.
type Builder struct {
	Target Target
	kernel Kernel
	body   []Instr
}

// NewBuilder starts a kernel whose table has the given number of operands
// after the scratch.
func NewBuilder(t Target, operands int) *Builder {
	b := &Builder{Target: t, kernel: Kernel{Operands: 1 + operands, Regs: 1}}
	b.kernel.Tile = b.newReg(Int)
	return b
}

// Kernel returns what has been written.
func (b *Builder) Kernel() *Kernel {
	k := b.kernel
	k.Body = b.body
	return &k
}

// Tile returns the index of the current tile.
func (b *Builder) Tile() Reg { return b.kernel.Tile }

// Reserve sets aside bytes of scratch, aligned to a cache line.
func (b *Builder) Reserve(bytes int) Addr {
	at := Addr{Operand: Scratch, Offset: b.kernel.Scratch}
	b.kernel.Scratch += (bytes + CacheLine - 1) &^ (CacheLine - 1)
	return at
}

func (b *Builder) newReg(k Kind) Reg {
	b.kernel.Regs++
	return Reg{int32(b.kernel.Regs - 1), k}
}

// define appends in, with a new register of kind k as its result.
func (b *Builder) define(k Kind, in Instr, args ...Reg) Reg {
	in.Dst = b.newReg(k)
	b.add(in, args...)
	return in.Dst
}

func (b *Builder) add(in Instr, args ...Reg) {
	copy(in.Args[:], args)
	b.body = append(b.body, in)
}

// Const returns a register with the given bits in every lane. Constants are
// cheap: emitters share equal ones and keep them in memory when short of registers.
func (b *Builder) Const(k Kind, bits int64) Reg { return b.define(k, Instr{Op: Const, Imm: bits}) }

// Int returns an Int constant.
func (b *Builder) Int(v int) Reg { return b.Const(Int, int64(v)) }

// Float returns an F32 or F64 constant.
func (b *Builder) Float(k Kind, v float64) Reg {
	if k == F32 {
		return b.Const(k, int64(math.Float32bits(float32(v))))
	}
	return b.Const(k, int64(math.Float64bits(v)))
}

// Iota returns the index of each lane.
func (b *Builder) Iota() Reg { return b.define(I32, Instr{Op: Iota}) }

// Do returns op applied to args, for an op whose result kind follows from them.
func (b *Builder) Do(op Op, args ...Reg) Reg {
	k := args[len(args)-1].Kind
	switch op {
	case Eq, Ne, Lt, Le:
		k = k.Mask()
	case First:
		k = Int
	}
	return b.define(k, Instr{Op: op}, args...)
}

// DoImm returns a shift or a Swap of x.
func (b *Builder) DoImm(op Op, x Reg, imm int) Reg {
	return b.define(x.Kind, Instr{Op: op, Imm: int64(imm)}, x)
}

// To returns a Convert, Bitcast or Splat of x.
func (b *Builder) To(op Op, k Kind, x Reg) Reg { return b.define(k, Instr{Op: op}, x) }

// Var returns a new register that starts as x and that Update may write.
func (b *Builder) Var(x Reg) Reg { return b.Do(Move, x) }

// Update overwrites dst with op applied to args.
func (b *Builder) Update(dst Reg, op Op, args ...Reg) { b.add(Instr{Op: op, Dst: dst}, args...) }

// Load reads lanes elements into a register of kind k.
func (b *Builder) Load(k Kind, elem dtype.DType, at Addr, lanes int) Reg {
	return b.define(k, Instr{Op: Load, Addr: at, Elem: elem, Lanes: lanes})
}

// Broadcast reads one element into every lane.
func (b *Builder) Broadcast(k Kind, elem dtype.DType, at Addr) Reg {
	return b.define(k, Instr{Op: Broadcast, Addr: at, Elem: elem, Lanes: 1})
}

// Gather reads lanes elements, each at its own index from at.
func (b *Builder) Gather(k Kind, elem dtype.DType, at Addr, index Reg, lanes int) Reg {
	return b.define(k, Instr{Op: Gather, Addr: at, Elem: elem, Lanes: lanes}, index)
}

// LoadPairs reads two bytes into each of some lanes.
func (b *Builder) LoadPairs(elem dtype.DType, at Addr, lanes int) Reg {
	return b.define(I32, Instr{Op: LoadPairs, Addr: at, Elem: elem, Lanes: lanes})
}

// Store writes the first lanes of x.
func (b *Builder) Store(elem dtype.DType, at Addr, x Reg, lanes int) {
	b.add(Instr{Op: Store, Addr: at, Elem: elem, Lanes: lanes}, x)
}

// Prefetch hints that at will be read.
func (b *Builder) Prefetch(at Addr) { b.add(Instr{Op: Prefetch, Addr: at}) }

// Flushing lets the arithmetic in body take subnormal numbers for zero.
func (b *Builder) Flushing(body func()) {
	b.add(Instr{Op: Flush, Imm: 1})
	body()
	b.add(Instr{Op: Flush})
}

// Fail ends the kernel with status if any lane of bad is true.
func (b *Builder) Fail(bad Reg, status int) { b.add(Instr{Op: Fail, Imm: int64(status)}, bad) }

// For runs body n times. A single iteration needs no loop, and gets no register for
// its counter, which [Addr.Indexed] reads as zero.
func (b *Builder) For(n int, body func(i Reg)) {
	switch {
	case n == 1:
		body(Reg{})
	case n > 1:
		i := b.newReg(Int)
		b.add(Instr{Op: For, Dst: i, Imm: int64(n), Body: b.nested(func() { body(i) })})
	}
}

// ForReg runs body as many times as n says at run time, which may be none.
func (b *Builder) ForReg(n Reg, body func(i Reg)) {
	i := b.newReg(Int)
	b.add(Instr{Op: For, Dst: i, Body: b.nested(func() { body(i) })}, n)
}

// If runs body if cond is not 0.
func (b *Builder) If(cond Reg, body func()) { b.add(Instr{Op: If, Body: b.nested(body)}, cond) }

func (b *Builder) nested(write func()) []Instr {
	// All open bodies share one slice, so that each is allocated once, at its final length.
	start := len(b.body)
	write()
	inner := append([]Instr(nil), b.body[start:]...)
	b.body = b.body[:start]
	return inner
}
