package arm64

import (
	"math/bits"

	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

func (e *emitter) move(k loop.Kind, dst, src machine.Operand) {
	load, size := vectorLoads[16], 16
	if k == loop.Int {
		load, size = ldrx, 8
	}
	switch {
	case dst == src:
	case dst.Place == machine.Memory:
		e.access(load&^loads, size, src.Reg, dst)
	case src.Place == machine.Memory:
		e.access(load, size, dst.Reg, src)
	case src.Place == machine.Constant && k == loop.Int:
		e.setInteger(dst.Reg, src.Value)
	case src.Place == machine.Constant:
		e.setVector(k, dst.Reg, src.Value)
	case k == loop.Int:
		e.put(orr, dst.Reg, zr, src.Reg)
	default:
		e.copyVector(dst.Reg, src.Reg)
	}
}

// access emits a load or store of size bytes, in the addressing mode that reaches at.
func (e *emitter) access(op opcode, size int, r uint8, at machine.Operand) {
	const scaled, indexed = 1 << 24, 0x206800
	switch units := at.Value / int64(size); {
	case at.Value%int64(size) == 0 && 0 <= units && units < 1<<12:
		e.put(op|scaled|opcode(units)<<10, r, at.Reg, 0)
	case -256 <= at.Value && at.Value < 256:
		e.put(op|opcode(at.Value)&511<<12, r, at.Reg, 0)
	default:
		e.setInteger(addressTemp, at.Value)
		e.put(op|indexed, r, at.Reg, addressTemp)
	}
}

// pointer returns a register that holds the address offset bytes after at.
func (e *emitter) pointer(at machine.Operand, offset int) uint8 {
	if at.Value+int64(offset) == 0 {
		return at.Reg
	}
	e.addConstant(addressTemp, at.Reg, at.Value+int64(offset))
	return addressTemp
}

var (
	integerLoads  = [...]opcode{dtype.U8: ldrb, dtype.I8: ldrsb, dtype.BF16: ldrh, dtype.F16: ldrh, dtype.I32: ldrsw, dtype.I64: ldrx}
	integerStores = [...]opcode{1: ldrb &^ loads, 2: ldrh &^ loads, 4: ldrw &^ loads, 8: ldrx &^ loads}
)

func (e *emitter) memory(in *machine.Instr) {
	dst, src, size := in.Dst.Reg, in.Args[0].Reg, in.Elem.Size()
	switch {
	case in.Op == loop.Prefetch:
		e.access(prfm, 8, 0, in.Addr)
	case in.Op == loop.Broadcast:
		e.put(ld1r|log2(size)<<10, dst, e.pointer(in.Addr, 0), 0)
		e.widen(in.Kind, in.Elem, dst)
	case in.Op == loop.Gather:
		base := e.pointer(in.Addr, 0)
		e.put(moviZero, dst, 0, 0)
		for i := range in.Lanes {
			e.put(smov, integerTemp, src, lane(loop.I32, i))
			e.put(add|2<<10, integerTemp, base, integerTemp)
			e.put(ld1Word|laneAt(4*i), dst, integerTemp, 0)
		}
	case in.Kind == loop.Int:
		e.access(integerLoads[in.Elem], size, dst, in.Addr)
	case in.ArgKind == loop.Int:
		e.access(integerStores[size], size, src, in.Addr)
	case in.Op == loop.Load:
		e.transfer(0, dst, in.Addr, in.Lanes*size)
		e.widen(in.Kind, in.Elem, dst)
	default:
		e.transfer(loads, e.narrow(in.ArgKind, in.Elem, src), in.Addr, in.Lanes*size)
	}
}

// widen spreads the elements at the start of r over lanes of kind k.
func (e *emitter) widen(k loop.Kind, elem dtype.DType, r uint8) {
	for size := elem.Size(); size < k.Size(); size *= 2 {
		switch {
		case k == loop.F32 && elem == dtype.BF16:
			e.put(shll16, r, r, 0)
		case k == loop.F32:
			e.put(fcvtl, r, r, 0)
		case elem == dtype.I8:
			e.put(sxtl, r, r, uint8(8*size))
		default:
			e.put(uxtl, r, r, uint8(8*size))
		}
	}
}

// narrow returns a register that starts with the lanes of r, side by side as elements.
func (e *emitter) narrow(k loop.Kind, elem dtype.DType, r uint8) uint8 {
	for size := k.Size() / 2; size >= elem.Size(); size /= 2 {
		switch {
		case k == loop.F32 && elem == dtype.BF16:
			e.put(shrn16, temp, r, 0)
		case k == loop.F32:
			e.put(fcvtn, temp, r, 0)
		default:
			e.put(xtn|log2(size)<<22, temp, r, 0)
		}
		r = temp
	}
	return r
}

func log2(size int) opcode { return opcode(bits.TrailingZeros(uint(size))) }

// transfer loads the first n bytes of r and clears the rest. If without is the
// loads bit, it stores them.
func (e *emitter) transfer(without opcode, r uint8, at machine.Operand, n int) {
	if n%3 != 0 {
		e.access(vectorLoads[n]&^without, n, r, at)
		return
	}
	two, third := n/3*2, ld1Word
	switch n {
	case 3:
		third = ld1Byte
	case 6:
		third = ld1Half
	}
	e.access(vectorLoads[two]&^without, two, r, at)
	e.put(third&^without|laneAt(two), r, e.pointer(at, two), 0)
}

// laneAt encodes, for LD1 and ST1, the lane that starts at the given byte.
func laneAt(offset int) opcode { return opcode(offset/8<<30 | offset%8<<10) }
