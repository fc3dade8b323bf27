// Package machine is the half of a native back end that does not depend on the
// instruction set. It simplifies a kernel, turns its addresses into pointers
// that the loops advance, and allocates registers. What is left for an emitter
// is to encode one [Instr] at a time.
//
// [Compile] has four steps:
//
//  1. simplify.go flattens the loop IR. On the way it eliminates common subexpressions,
//     hoists loop invariants, and reduces address arithmetic to induction variables.
//  2. dead.go removes dead code, and folds loads into the instructions that use them.
//  3. live.go finds each value's uses and live range, and each body's register pressure.
//  4. allocate.go assigns registers and calls the emitter. body.go is what it does where
//     a loop or a branch begins and ends.
//
// Control flow is structured, so there is no graph of blocks and there are no φs: a value
// that a loop updates is simply written more than once. Loads are neither shared nor
// hoisted, since any two operands may overlap.
//
// This package is gradc's own, and may change in any release.
package machine

import (
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// A Class is a set of interchangeable registers.
type Class uint8

const (
	General Class = iota
	Vector
	Mask
	classes
)

// A Processor tells [Compile] what an emitter can encode.
type Processor struct {
	VectorBytes int
	// Registers has a bit for each register that may be allocated. If there is
	// no Mask register, masks are vectors whose lanes are all ones or all zeros.
	Registers [classes]uint32
	// Table, First and Last are the allocatable registers in which the kernel's
	// arguments arrive. Scratch is not allocatable: the emitter loads it on entry.
	Table, First, Last, Scratch uint8
	// MemoryArgs has bit i set if Args[i] of op, whose last argument has kind k,
	// may be in Memory or a Constant. No instruction is given two such arguments.
	MemoryArgs func(op loop.Op, k loop.Kind) uint8
	// Elements says that those arguments may also be an Element.
	Elements bool
}

// Class returns the class of the registers that hold kind k.
func (p *Processor) Class(k loop.Kind) Class {
	switch {
	case k == loop.Int:
		return General
	case k.IsMask() && p.Registers[Mask] != 0:
		return Mask
	}
	return Vector
}

// A Place says where an [Operand] is.
type Place uint8

const (
	Register Place = iota + 1 // in Reg
	Memory                    // at Value bytes from the address in Reg
	Element                   // like Memory, but one element that stands for every lane
	Constant                  // Value, read as the Imm of a [loop.Const]
)

// An Operand is an argument or a result.
type Operand struct {
	Place Place
	Reg   uint8
	Value int64
}

// InRegister returns the operand that is register r.
func InRegister(r uint8) Operand { return Operand{Place: Register, Reg: r} }

// End closes the latest open For or If. For a For, it subtracts one from the
// count in Args[0] and repeats the body unless that leaves zero.
const End loop.Op = 255

// An Instr is a [loop.Instr] whose registers are real. Its operands are
// registers, and Dst may be any of them, with these exceptions:
//
//   - [Processor.MemoryArgs] allows others.
//   - Move also loads Memory or a Constant, and stores to Memory. It stands in
//     for Const and Bitcast.
//   - Args[1] of an Int op with two arguments may be any Constant.
//   - Args[0] of For, If and End may be anywhere. A For always has its count
//     there, and skips its body if that is not positive, unless Imm says it is.
//   - A Gather's Dst is not its index.
type Instr struct {
	Op        loop.Op
	Kind      loop.Kind // of Dst
	ArgKind   loop.Kind // of the last argument
	Elem      dtype.DType
	Innermost bool // a For that holds no other
	Dst       Operand
	Args      [3]Operand
	Addr      Operand // in Memory
	Imm       int64
	Lanes     int
}

// Compile calls emit for each instruction of k, the loop over tiles included,
// and returns the bytes of scratch that they need. emit must not keep its argument.
func Compile(k *loop.Kernel, p *Processor, emit func(*Instr)) (scratch int) {
	s := simplifiers.Get().(*simplifier)
	defer simplifiers.Put(s)
	f := s.simplify(k, p)
	f.removeDead()
	f.foldLoads()
	f.findBodies()
	f.findLiveRanges()
	f.findPressure()
	return allocate(f, k.Scratch, emit)
}

// A function is a kernel as a flat list, in which an End closes each body.
type function struct {
	*Processor
	nodes  []node
	values []value
}

// An id is an index into a function's values.
type id int32

// The values that every function starts with.
const (
	none id = iota
	scratchPointer
	tablePointer
	firstTile
	lastTile
)

// A node is an instruction on values.
type node struct {
	op            loop.Op
	kind, argKind loop.Kind
	elem          dtype.DType
	dst           id
	args          [3]id
	base          id // with offset, the address
	lanes         int32
	offset, imm   int64

	// If inline is set, argument number inlineArg is no value: it is imm as a
	// Constant, or the address as Memory or an Element.
	inline    Place
	inlineArg uint8

	// For For and If.
	innermost bool
	end       int32          // the position of the End
	pressure  [classes]int32 // the most values made in the body that are live at once
}

// reads returns the values that n reads, padded with none.
func (n *node) reads() [4]id { return [4]id{n.args[0], n.args[1], n.args[2], n.base} }

// opensBody reports whether n is a For or an If.
func (n *node) opensBody() bool { return n.op == loop.For || n.op == loop.If }

// touches returns the values that n reads or writes, padded with none.
func (n *node) touches() [5]id { return [5]id{n.args[0], n.args[1], n.args[2], n.base, n.dst} }

// A value is a virtual register or a constant.
type value struct {
	kind     loop.Kind
	constant bool
	varies   bool // it may change between two instructions of one iteration of a body
	counter  bool // it counts the iterations of the body at its depth
	bits     int64
	depth    int32 // of the outermost body in which it has one meaning
	body     int32 // which body that is

	uses []int32 // the positions that touch it, ascending
	last int32   // the position after which it is dead
}
