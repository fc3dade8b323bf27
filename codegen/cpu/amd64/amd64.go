// Package amd64 turns kernels into AVX-512 (F, DQ, BW, VL) or AVX2, FMA and F16C code.
//
// The code is a position-independent leaf, fastest at a multiple of 64 bytes.
// It takes the operand table in DI, the first tile in SI and the last in DX,
// and returns the status in AX. It uses no stack, and may change any register
// but SP and BP. Afterwards its caller restores MXCSR and runs VZEROUPPER.
//
// This package is gradc's own, and may change in any release.
package amd64

import (
	"encoding/binary"

	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
)

// Emit returns the code of k for t, which is [loop.AVX512], [loop.AVX2] or an
// extension of one, and the bytes of scratch that it needs.
func Emit(k *loop.Kernel, t loop.Target) (code []byte, scratch int) {
	e := &emitter{
		assembler: assembler{code: make([]byte, 0, 8*k.Regs+128), poolAt: map[string]int32{}},
		full:      form{bytes: t.VectorBytes},
		avx512:    t.VectorBytes == 64,
	}
	e.scalar(movLoad, r15, rm{mode: based, reg: rdi})
	scratch = machine.Compile(k, processor(t), e.instr)
	e.exit(0)
	for _, f := range e.failures {
		e.land(f.jump)
		e.exit(f.status)
	}
	return e.finish(), scratch
}

// Registers that the emitter keeps for itself, besides rax.
const (
	temp     = 15 // a vector
	tailMask = 7  // a mask
)

func processor(t loop.Target) *machine.Processor {
	p := &machine.Processor{
		VectorBytes: t.VectorBytes,
		Table:       rdi, First: rsi, Last: rdx, Scratch: r15,
		Elements: t.VectorBytes == 64,
	}
	p.Registers[machine.General] = 0xFFFF &^ (1<<rax | 1<<rsp | 1<<rbp | 1<<r15)
	p.Registers[machine.Vector] = (1<<t.Registers - 1) &^ (1 << temp)
	if p.Elements {
		p.Registers[machine.Mask] = 0xFE &^ (1 << tailMask)
	}
	p.MemoryArgs = func(op loop.Op, k loop.Kind) uint8 {
		if p.Class(k) != machine.Vector {
			return 0
		}
		switch op {
		case loop.FMA:
			return 0b111
		case loop.Add, loop.Mul, loop.And, loop.Or, loop.Xor:
			return 0b11
		case loop.DotBF16:
			return 0b11
		case loop.DotI16, loop.DotU8I7, loop.MaxI8, loop.MinI8:
			if !p.Elements { // these cannot broadcast
				return 0b10
			}
		case loop.DotU8I8, loop.Sub, loop.Div, loop.Max, loop.Min, loop.Select:
			return 0b10
		case loop.AndNot, loop.Sqrt, loop.Floor, loop.Trunc, loop.Round:
			return 0b1
		case loop.Eq, loop.Ne, loop.Lt, loop.Le:
			if k.IsFloat() || p.Elements {
				return 0b10
			}
		}
		return 0
	}
	return p
}

type emitter struct {
	assembler
	full      form // a whole vector
	avx512    bool
	tailLanes int // how many lanes tailMask is known to select, or 0
	open      []block
	failures  []failure
}

// A block is an open For or If.
type block struct {
	top  int // where a loop's body starts, or 0
	skip int // the jump around it, or 0
}

type failure struct {
	jump   int
	status int64
}

func (e *emitter) instr(in *machine.Instr) {
	switch in.Op {
	case loop.For, loop.If:
		e.begin(in)
	case machine.End:
		e.end(in)
	case loop.Fail:
		e.fail(in)
	case loop.Move:
		e.move(in.Kind, in.Dst, in.Args[0])
	case loop.Load:
		e.load(in)
	case loop.LoadPairs:
		e.loadPairs(in)
	case loop.Store:
		e.store(in)
	case loop.Gather:
		e.gather(in)
	case loop.Broadcast:
		if in.Elem.IsHalf() {
			e.broadcastHalf(in)
		} else {
			e.broadcast(in.Kind, in.Dst.Reg, e.address(in.Addr))
		}
	case loop.Prefetch:
		e.scalar(prefetch, 1, e.address(in.Addr))
	case loop.Flush:
		e.flush(in.Imm != 0)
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
		e.withImmediate(cmp, e.integerOperand(in.Args[0]), 0)
		b.skip = e.jump(equal)
	} else {
		if in.Imm == 0 {
			e.withImmediate(cmp, e.integerOperand(in.Args[0]), 0)
			b.skip = e.jump(lessOrEqual)
		}
		if in.Innermost && len(e.open) > 0 {
			e.align(32)
		}
		b.top = len(e.code)
		e.tailLanes = 0 // the iteration before may have changed the mask
	}
	e.open = append(e.open, b)
}

func (e *emitter) end(in *machine.Instr) {
	b := e.open[len(e.open)-1]
	e.open = e.open[:len(e.open)-1]
	if b.top != 0 {
		e.withImmediate(sub, e.integerOperand(in.Args[0]), 1)
		e.jumpBack(notEqual, b.top)
	}
	if b.skip != 0 {
		e.land(b.skip)
		e.tailLanes = 0
	}
}

func (e *emitter) fail(in *machine.Instr) {
	switch bad := in.Args[0].Reg; {
	case in.ArgKind == loop.Int:
		e.withImmediate(cmp, reg(bad), 0)
	case e.avx512:
		e.vector(kortestw, xmm, bad, 0, reg(bad))
	default:
		e.vector(vptest, ymm, bad, 0, reg(bad))
	}
	e.failures = append(e.failures, failure{e.jump(notEqual), in.Imm})
}

// The bits of MXCSR.
const (
	allExceptionsMasked = 0x1F80
	allFlagsRaised      = 0x003F // so that no instruction has to raise one, which can stall
	flushToZero         = 0x8000
	denormalsAreZero    = 0x0040
)

func (e *emitter) flush(on bool) {
	mxcsr := uint32(allExceptionsMasked | allFlagsRaised)
	if on {
		mxcsr |= flushToZero | denormalsAreZero
	}
	e.vector(vldmxcsr, xmm, 2, 0, e.constant(binary.LittleEndian.AppendUint32(nil, mxcsr)))
}

func (e *emitter) exit(status int64) {
	e.setInteger(rax, status)
	e.bytes(ret)
}
