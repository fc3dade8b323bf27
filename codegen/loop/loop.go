// Package loop defines the form that every kernel takes before it becomes
// code: nested loops over virtual registers, with sizes and strides as
// constants. It knows nothing of tensors, and nothing of any instruction set
// beyond the numbers in a [Target].
//
// This package is gradc's own, and may change in any release.
package loop

import (
	"slices"

	"github.com/gradc/gradc/internal/dtype"
)

// A Kind is what a register holds.
type Kind uint8

const (
	Int    Kind = iota + 1 // one signed 64-bit integer; as a truth value, 0 or 1
	F32                    // a vector
	F64                    // a vector
	I32                    // a vector
	I64                    // a vector, for work on the bits of an F64; it has few ops
	Mask32                 // a truth value for each lane of an F32 or I32
	Mask64                 // a truth value for each lane of an F64 or I64
)

// Size returns the bytes in one lane.
func (k Kind) Size() int {
	if k == F32 || k == I32 || k == Mask32 {
		return 4
	}
	return 8
}

// IsFloat reports whether k is F32 or F64.
func (k Kind) IsFloat() bool { return k == F32 || k == F64 }

// IsMask reports whether k is Mask32 or Mask64.
func (k Kind) IsMask() bool { return k == Mask32 || k == Mask64 }

// Mask returns the kind of a comparison between values of kind k.
func (k Kind) Mask() Kind {
	switch {
	case k == Int:
		return Int
	case k.Size() == 4:
		return Mask32
	}
	return Mask64
}

// Bits returns the integer vector kind whose lanes are as wide as k's.
func (k Kind) Bits() Kind {
	if k.Size() == 4 {
		return I32
	}
	return I64
}

// A Reg is a virtual register. The zero Reg is none.
//
// A register is visible from its first write to the end of the body that holds
// that write. Most are written once. Accumulators are written again, as the Dst
// of any instruction but For; a Const's or a For's register never is.
type Reg struct {
	ID   int32
	Kind Kind
}

// An Addr is the address of an operand, plus Offset, plus each of the Terms.
// All are in bytes, and the sum need not be aligned to a vector.
type Addr struct {
	Operand int // an index into the kernel's table; see [Scratch]
	Offset  int
	Terms   []Term
}

// Scratch is the operand that points at the thread's own memory, which is
// aligned to 64 bytes and holds nothing useful when a tile starts.
const Scratch = 0

// A Term is an Int register times a constant. The register is written once.
type Term struct {
	Reg   Reg
	Scale int
}

// Plus returns the address that lies bytes after a.
func (a Addr) Plus(bytes int) Addr {
	a.Offset += bytes
	return a
}

// Indexed returns the address that lies r times scale bytes after a.
// No register stands for zero.
func (a Addr) Indexed(r Reg, scale int) Addr {
	if r != (Reg{}) && scale != 0 {
		a.Terms = append(a.Terms[:len(a.Terms):len(a.Terms)], Term{r, scale})
	}
	return a
}

// An Instr is one instruction. [Op] says which fields it uses.
type Instr struct {
	Op    Op
	Dst   Reg
	Args  [3]Reg
	Imm   int64
	Addr  Addr
	Elem  dtype.DType // the type in memory
	Lanes int         // how many lanes, from the first, touch memory
	Body  []Instr
}

// A Kernel runs Body once for each tile of a range.
type Kernel struct {
	Operands int // entries of the table, Scratch included
	Scratch  int // bytes of scratch that Body addresses; an emitter may use more after them
	Regs     int // one more than the highest register ID
	Tile     Reg // an Int: the index of the current tile
	Body     []Instr
}

// DropUnusedOperands numbers the operands after the scratch again, in the order of
// their first use, and returns their old numbers.
func (k *Kernel) DropUnusedOperands() (old []int) {
	var walk func(body []Instr)
	walk = func(body []Instr) {
		for i := range body {
			walk(body[i].Body)
			at := &body[i].Addr
			if at.Operand == Scratch {
				continue
			}
			if !slices.Contains(old, at.Operand) {
				old = append(old, at.Operand)
			}
			at.Operand = 1 + slices.Index(old, at.Operand)
		}
	}
	walk(k.Body)
	k.Operands = 1 + len(old)
	return old
}
