package amd64

import (
	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
)

// lanewise emits an op on vectors or masks.
func (e *emitter) lanewise(in *machine.Instr) {
	k, dst, a, b := in.ArgKind, in.Dst.Reg, in.Args[0], in.Args[1]
	switch in.Op {
	case loop.Iota:
		e.vector(vmovups, e.full, dst, 0, e.table(loop.I32, func(i int) int64 { return int64(i) }))
	case loop.FMA:
		e.fma(in)
	case loop.DotBF16, loop.DotI16, loop.DotU8I8, loop.DotU8I7:
		e.dot(in)
	case loop.Sqrt:
		e.vector(vsqrt[k], e.full, dst, 0, e.operand(k, a))
	case loop.Floor, loop.Trunc, loop.Round:
		e.vector(vround[k], e.full, dst, 0, e.operand(k, a), roundings[in.Op])
	case loop.RoundF16:
		e.vector(vcvtps2ph, e.full, a.Reg, 0, reg(dst), toNearestEven)
		e.vector(vcvtph2ps, e.full, dst, 0, reg(dst))
	case loop.Shl, loop.Shr, loop.Sar:
		e.shift(in.Op, k, dst, a.Reg, int(in.Imm))
	case loop.Eq, loop.Ne, loop.Lt, loop.Le:
		e.compare(in)
	case loop.Select:
		if otherwise := in.Args[2].Reg; e.avx512 {
			e.vector(vblendm[k], form{bytes: 64, mask: a.Reg}, dst, otherwise, e.operand(k, b))
		} else {
			e.vector(vblendvps, ymm, dst, otherwise, e.operand(k, b), a.Reg<<4)
		}
	case loop.Swap:
		e.swap(dst, a.Reg, int(in.Imm)*k.Size())
	case loop.ZipLo:
		e.vector(vunpckl[k], e.full, dst, a.Reg, reg(b.Reg))
	case loop.ZipHi:
		e.vector(vunpckh[k], e.full, dst, a.Reg, reg(b.Reg))
	case loop.EvenQuads, loop.OddQuads:
		e.pickQuads(dst, a.Reg, b.Reg, in.Op == loop.OddQuads)
	default:
		// Apart from AndNot, only ops that commute have a first argument in memory.
		if in.Op == loop.AndNot || a.Place != machine.Register {
			a, b = b, a
		}
		if k.IsMask() && e.avx512 {
			e.vector(maskOps[in.Op], ymm, dst, a.Reg, reg(b.Reg))
		} else {
			e.vector(lanewise[in.Op][k], e.full, dst, a.Reg, e.operand(k, b))
		}
	}
}

func (e *emitter) shift(op loop.Op, k loop.Kind, dst, src uint8, by int) {
	e.vector(vpshift[k], e.full, vectorShifts[op], dst, reg(src), byte(by))
}

// fma picks the form that overwrites the argument which is in Dst.
func (e *emitter) fma(in *machine.Instr) {
	k, dst, a, b, c := in.Kind, in.Dst, in.Args[0], in.Args[1], in.Args[2]
	if a.Place != machine.Register || b == dst {
		a, b = b, a
	}
	switch {
	case a != dst || c == dst:
		e.move(k, dst, c)
		e.vector(vfmadd231[k], e.full, dst.Reg, a.Reg, e.operand(k, b))
	case b.Place == machine.Register:
		e.vector(vfmadd213[k], e.full, dst.Reg, b.Reg, e.operand(k, c))
	default:
		e.vector(vfmadd132[k], e.full, dst.Reg, c.Reg, e.operand(k, b))
	}
}

func (e *emitter) compare(in *machine.Instr) {
	k, dst, a := in.ArgKind, in.Dst.Reg, in.Args[0].Reg
	b := e.operand(k, in.Args[1])
	switch {
	case k.IsFloat():
		e.vector(vcmp[k], e.full, dst, a, b, floatPredicates[in.Op])
	case e.avx512:
		e.vector(vpcmp[k], e.full, dst, a, b, intPredicates[in.Op])
	case in.Op == loop.Eq:
		e.vector(vpcmpeq[k], ymm, dst, a, b)
	case in.Op == loop.Lt:
		e.vector(vpcmpgt[k], ymm, dst, b.reg, reg(a))
	default:
		opposite := vpcmpgt
		if in.Op == loop.Ne {
			opposite = vpcmpeq
		}
		e.vector(opposite[k], ymm, dst, a, b)
		e.vector(lanewise[loop.Xor][k], ymm, dst, dst, e.firstLanes(loop.Mask32, 8))
	}
}

// swap exchanges neighbouring groups of the given number of bytes.
func (e *emitter) swap(dst, src uint8, bytes int) {
	const neighbours, halves = 0b10_11_00_01, 0b01_00_11_10
	switch bytes {
	case 4:
		e.vector(vpermilps, e.full, dst, 0, reg(src), neighbours)
	case 8:
		e.vector(vpermilps, e.full, dst, 0, reg(src), halves)
	case 16:
		e.vector(vpermpd, e.full, dst, 0, reg(src), halves)
	default:
		e.vector(vshuff32x4, e.full, dst, src, reg(src), halves)
	}
}

func (e *emitter) pickQuads(dst, a, b uint8, odd bool) {
	if e.avx512 {
		e.vector(vshuff32x4, e.full, dst, a, reg(b), 0b10_00_10_00+0b01_01_01_01*byte(bit(odd)))
	} else {
		e.vector(vperm2f128, ymm, dst, a, reg(b), 0x20+0x11*byte(bit(odd)))
	}
}

// convert emits the ops whose result has another kind than their argument.
func (e *emitter) convert(in *machine.Instr) {
	to, from, dst, src := in.Kind, in.ArgKind, in.Dst.Reg, in.Args[0].Reg
	switch {
	case in.Op == loop.First:
		e.vector(vmovOut[from], xmm, src, 0, reg(dst))
		if from == loop.I32 {
			e.scalar(movsxd, dst, reg(dst))
		}
	case in.Op == loop.Splat:
		e.vector(vmovIn[to], xmm, dst, 0, reg(src))
		e.broadcast(to, dst, reg(dst))
	case from == to:
		e.broadcast(to, dst, reg(src))
	case from == loop.I32:
		e.vector(vcvtdq2ps, e.full, dst, 0, reg(src))
	case to == loop.I32:
		e.vector(vcvttps2dq, e.full, dst, 0, reg(src))
	case to == loop.Int:
		e.vector(vcvtToInt[from], xmm, dst, 0, reg(src))
	case from == loop.Int:
		e.zero(dst) // or the conversion would wait for its old value
		e.vector(vcvtFromInt[to], xmm, dst, dst, reg(src))
		e.broadcast(to, dst, reg(dst))
	default:
		e.vector(vcvtFloat[from], xmm, dst, src, reg(src))
		e.broadcast(to, dst, reg(dst))
	}
}

func (e *emitter) zero(dst uint8) { e.vector(lanewise[loop.Xor][loop.F32], xmm, dst, dst, reg(dst)) }

func (e *emitter) broadcast(k loop.Kind, dst uint8, src rm) {
	src.broadcast = false // the instruction does that itself
	src.size = int32(k.Size())
	e.vector(vbroadcast[k], e.full, dst, 0, src)
}
