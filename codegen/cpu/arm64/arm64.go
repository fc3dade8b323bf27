// Package arm64 turns kernels into NEON code.
//
// The code is a position-independent leaf. It takes the operand table in R0, the
// first tile in R1 and the last in R2, and returns the status in R0. It uses no
// stack, and may change any register but R18 and those from R27 on.
//
// This package is gradc's own, and may change in any release.
package arm64

import (
	"encoding/binary"

	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
)

// Registers that the emitter keeps for itself.
const (
	addressTemp = 16
	integerTemp = 17
	scratchBase = 26
	zr          = 31
	temp        = 31 // a vector
)

// Emit returns the code of k for t, which is [loop.NEON] or an extension of it, and
// the bytes of scratch that it needs.
func Emit(k *loop.Kernel, t loop.Target) (code []byte, scratch int) {
	p := &machine.Processor{
		VectorBytes: t.VectorBytes,
		Table:       0, First: 1, Last: 2, Scratch: scratchBase,
		MemoryArgs: func(loop.Op, loop.Kind) uint8 { return 0 },
	}
	p.Registers[machine.General] = (1<<scratchBase - 1) &^ (1<<addressTemp | 1<<integerTemp | 1<<18)
	p.Registers[machine.Vector] = 1<<temp - 1

	e := &emitter{}
	e.put(ldrx, scratchBase, p.Table, 0)
	scratch = machine.Compile(k, p, e.instr)
	e.exit(0)
	code = make([]byte, 0, 4*len(e.code))
	for _, word := range e.code {
		code = binary.LittleEndian.AppendUint32(code, uint32(word))
	}
	return code, scratch
}

type emitter struct {
	code []opcode
	open []block
}

// A block is an open For or If.
type block struct {
	top  int // where a loop's body starts, or 0
	skip int // the jump around it, or 0
}

func (e *emitter) instr(in *machine.Instr) {
	switch in.Op {
	case loop.For, loop.If:
		e.begin(in)
	case machine.End:
		e.end(in.Args[0])
	case loop.Fail:
		e.fail(in)
	case loop.Flush: // these processors take subnormal numbers at full speed
	case loop.Move:
		e.move(in.Kind, in.Dst, in.Args[0])
	case loop.Load, loop.Broadcast, loop.Gather, loop.Store, loop.Prefetch:
		e.memory(in)
	case loop.Convert, loop.Splat, loop.First:
		e.convert(in)
	default:
		if in.Kind == loop.Int {
			e.integer(in)
		} else {
			e.lanewise(in)
		}
	}
}

func (e *emitter) begin(in *machine.Instr) {
	var b block
	if in.Op == loop.If {
		e.compareZero(e.inRegister(in.Args[0]))
		b.skip = e.jump(equal)
	} else {
		if in.Imm == 0 {
			e.compareZero(e.inRegister(in.Args[0]))
			b.skip = e.jump(lessOrEqual)
		}
		b.top = len(e.code)
	}
	e.open = append(e.open, b)
}

func (e *emitter) end(count machine.Operand) {
	b := e.open[len(e.open)-1]
	e.open = e.open[:len(e.open)-1]
	if b.top != 0 {
		r := e.inRegister(count)
		e.put(subsImm|1<<10, r, r, 0)
		e.move(loop.Int, count, machine.InRegister(r))
		e.jumpBack(notEqual, b.top)
	}
	if b.skip != 0 {
		e.land(b.skip)
	}
}

func (e *emitter) fail(in *machine.Instr) {
	bad := in.Args[0].Reg
	if in.ArgKind != loop.Int {
		e.put(umaxv, temp, bad, 0)
		e.put(smov, integerTemp, temp, lane(loop.I32, 0))
		bad = integerTemp
	}
	e.compareZero(bad)
	passed := e.jump(equal)
	e.exit(in.Imm)
	e.land(passed)
}

func (e *emitter) exit(status int64) {
	e.setInteger(0, status)
	e.code = append(e.code, ret)
}
