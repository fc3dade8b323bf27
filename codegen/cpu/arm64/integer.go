package arm64

import (
	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
)

// integer emits an op on general registers.
func (e *emitter) integer(in *machine.Instr) {
	dst, a, shift := in.Dst.Reg, in.Args[0].Reg, opcode(in.Imm)
	switch b := in.Args[1]; {
	case in.Op == loop.Shl:
		e.put(ubfm|-shift&63<<16|(63-shift)<<10, dst, a, 0)
	case in.Op == loop.Shr:
		e.put(ubfm|shift<<16|63<<10, dst, a, 0)
	case in.Op == loop.Sar:
		e.put(sbfm|shift<<16|63<<10, dst, a, 0)
	case in.Op == loop.Add && b.Place == machine.Constant:
		e.addConstant(dst, a, b.Value)
	default:
		e.binary(in, dst, a, e.inRegister(b))
	}
}

func (e *emitter) binary(in *machine.Instr, dst, a, b uint8) {
	switch in.Op {
	case loop.Eq, loop.Ne, loop.Lt, loop.Le:
		e.put(subs, zr, a, b)
		e.put(csinc|(conditions[in.Op]^1)<<12, dst, zr, zr)
	case loop.Max, loop.Min:
		e.put(subs, zr, a, b)
		e.put(csel|conditions[in.Op]<<12, dst, a, b)
	case loop.Select:
		e.compareZero(a)
		e.put(csel|notEqual<<12, dst, b, in.Args[2].Reg)
	case loop.Rem:
		e.compareZero(b)
		e.put(sdiv, addressTemp, a, b)
		e.put(msub|opcode(a)<<10, dst, addressTemp, b)
		e.put(csel|notEqual<<12, dst, dst, zr)
	default:
		e.put(integerOps[in.Op], dst, a, b)
	}
}

func (e *emitter) compareZero(r uint8) { e.put(subsImm, zr, r, 0) }

// inRegister returns a register that holds the Int x.
func (e *emitter) inRegister(x machine.Operand) uint8 {
	if x.Place == machine.Register {
		return x.Reg
	}
	e.move(loop.Int, machine.InRegister(integerTemp), x)
	return integerTemp
}

func (e *emitter) addConstant(dst, src uint8, v int64) {
	op, size := addImm, uint64(v)
	if v < 0 {
		op, size = subImm, -size
	}
	switch {
	case size < 1<<12:
		e.put(op|opcode(size)<<10, dst, src, 0)
	case size < 1<<24 && size%(1<<12) == 0:
		e.put(op|1<<22|opcode(size>>12)<<10, dst, src, 0)
	default:
		e.setInteger(addressTemp, v)
		e.put(add, dst, src, addressTemp)
	}
}

// setInteger writes the low 16 bits, and then each 16 that are not copies of the sign.
func (e *emitter) setInteger(dst uint8, v int64) {
	sign := uint16(v >> 63)
	op := movz
	if v < 0 {
		op = movn
	}
	e.put(op|opcode(uint16(v)^sign)<<5, dst, 0, 0)
	for i := opcode(1); i < 4; i++ {
		if part := uint16(v >> (16 * i)); part != sign {
			e.put(movk|i<<21|opcode(part)<<5, dst, 0, 0)
		}
	}
}
