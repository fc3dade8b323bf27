package amd64

import (
	"encoding/binary"

	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
)

// integer emits an op on general registers.
func (e *emitter) integer(in *machine.Instr) {
	dst, a, b := in.Dst.Reg, in.Args[0].Reg, in.Args[1]
	switch in.Op {
	case loop.Shl, loop.Shr, loop.Sar:
		e.copyInteger(dst, a)
		e.scalar(shiftImm, scalarShifts[in.Op], reg(dst), byte(in.Imm))
	case loop.Eq, loop.Ne, loop.Lt, loop.Le:
		e.combine(cmp, a, b)
		e.scalar(set|scalarOp(conditions[in.Op]), 0, reg(rax))
		e.scalar(movzx8, dst, reg(rax))
	case loop.Max, loop.Min:
		e.move(loop.Int, machine.InRegister(rax), b)
		e.scalar(cmp, a, reg(rax))
		e.scalar(cmov|scalarOp(conditions[in.Op]), rax, reg(a))
		e.copyInteger(dst, rax)
	case loop.Select:
		e.copyInteger(rax, in.Args[2].Reg)
		e.withImmediate(cmp, reg(a), 0)
		e.scalar(cmov|scalarOp(notEqual), rax, reg(b.Reg))
		e.copyInteger(dst, rax)
	case loop.AndNot:
		e.move(loop.Int, machine.InRegister(rax), b)
		e.scalar(unary, not, reg(rax))
		e.scalar(and, rax, reg(a))
		e.copyInteger(dst, rax)
	case loop.Div, loop.Rem:
		e.divide(in)
	default:
		if b == in.Dst && dst != a {
			e.copyInteger(rax, b.Reg)
			b.Reg = rax
		}
		e.copyInteger(dst, a)
		e.combine(scalarOps[in.Op], dst, b)
	}
}

// combine emits op with the operands r and b.
func (e *emitter) combine(op scalarOp, r uint8, b machine.Operand) {
	switch {
	case b.Place != machine.Constant || !fits32(b.Value):
		e.scalar(op, r, e.integerOperand(b))
	case op == imul:
		e.scalar(imulImm, r, reg(r))
		e.int32(int32(b.Value))
	default:
		e.withImmediate(op, reg(r), b.Value)
	}
}

// withImmediate emits add, sub, cmp or a bitwise op on m and the 32-bit v.
func (e *emitter) withImmediate(op scalarOp, m rm, v int64) {
	if fits8(v) {
		e.scalar(aluImm8, uint8(op>>3), m, byte(v))
		return
	}
	e.scalar(aluImm32, uint8(op>>3), m)
	e.int32(int32(v))
}

// divide borrows rcx and rdx, and steers the divisors that can trap around IDIV.
func (e *emitter) divide(in *machine.Instr) {
	e.vector(vmovIn[loop.I64], xmm, temp, 0, reg(rcx))
	e.vector(vpinsr[8], xmm, temp, temp, reg(rdx), 1)
	e.copyInteger(rax, in.Args[0].Reg)
	b := in.Args[1]
	e.move(loop.Int, machine.InRegister(rcx), b)
	done := 0
	if b.Place != machine.Constant || b.Value == 0 || b.Value == -1 {
		e.scalar(lea, rdx, rm{mode: based, reg: rcx, disp: 1})
		e.withImmediate(cmp, reg(rdx), 1)
		safe := e.jump(above)
		e.scalar(imul, rax, reg(rcx)) // over 0 or -1, the quotient is the product
		e.setInteger(rdx, 0)
		done = e.jump(always)
		e.land(safe)
	}
	e.bytes(0x48, 0x99) // CQO
	e.scalar(unary, idiv, reg(rcx))
	if done != 0 {
		e.land(done)
	}
	if in.Op == loop.Rem {
		e.copyInteger(rax, rdx)
	}
	e.vector(vmovOut[loop.I64], xmm, temp, 0, reg(rcx))
	e.vector(vpextr[8], xmm, temp, 0, reg(rdx), 1)
	e.copyInteger(in.Dst.Reg, rax)
}

// integerOperand returns x as an rm, by way of rax if need be.
func (e *emitter) integerOperand(x machine.Operand) rm {
	switch x.Place {
	case machine.Register:
		return reg(x.Reg)
	case machine.Constant:
		e.setInteger(rax, x.Value)
		return reg(rax)
	}
	return e.address(x)
}

func (e *emitter) copyInteger(dst, src uint8) {
	if dst != src {
		e.scalar(movLoad, dst, reg(src))
	}
}

func (e *emitter) setInteger(dst uint8, v int64) {
	if fits32(v) {
		e.scalar(movImm, 0, reg(dst))
		e.int32(int32(v))
		return
	}
	e.bytes(0x48|dst>>3, 0xB8|dst&7)
	e.code = binary.LittleEndian.AppendUint64(e.code, uint64(v))
}
