package amd64

import (
	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// This file moves and multiplies elements that are narrower than the lanes that hold them.

// bf16Shift is how far up an F32 the bits of its BF16 lie.
const bf16Shift = 16

func (e *emitter) loadNarrow(in *machine.Instr, m rm) {
	k, dst, size := in.Kind, in.Dst.Reg, in.Elem.Size()
	op := vpmovzxwd
	switch {
	case in.Elem == dtype.U8:
		op = vpmovzxb[k]
	case in.Elem == dtype.I8:
		op = vpmovsxbd
	case in.Elem == dtype.F16 && k == loop.F32:
		op = vcvtph2ps
	}
	e.vector(op, e.full, dst, 0, e.elements(k, dst, m, size, in.Lanes))
	if in.Elem == dtype.BF16 && k == loop.F32 {
		e.shift(loop.Shl, k, dst, dst, bf16Shift)
	}
}

func (e *emitter) loadPairs(in *machine.Instr) {
	op := vpmovzxbw
	if in.Elem == dtype.I8 {
		op = vpmovsxbw
	}
	e.vector(op, e.full, in.Dst.Reg, 0, e.elements(in.Kind, in.Dst.Reg, e.address(in.Addr), 2, in.Lanes))
}

// elements returns an operand with an element of the given size for each lane of kind k: the
// first n from m, and then zeros. If m does not have them all, they pass through the register r.
func (e *emitter) elements(k loop.Kind, r uint8, m rm, size, n int) rm {
	lanes := e.full.bytes / k.Size()
	switch {
	case n == lanes:
		return m.part(0, lanes*size)
	case e.avx512:
		first := e.tail(n, true)
		first.bytes = 16 * size
		e.vector(vmovdqu[size], first, r, 0, m)
	default:
		e.loadPieces(r, m, n*size)
	}
	return reg(r)
}

// loadPieces loads n bytes, which are fewer than 16, and clears the rest of dst.
func (e *emitter) loadPieces(dst uint8, m rm, n int) {
	if n < 4 {
		e.zero(dst)
	}
	for at, size := 0, 8; size > 0; size /= 2 {
		if n&size == 0 {
			continue
		}
		if at == 0 && size >= 4 {
			e.vector(vmovIn[wordKinds[size]], xmm, dst, 0, m.part(0, size))
		} else {
			e.vector(vpinsr[size], xmm, dst, dst, m.part(at, size), byte(at/size))
		}
		at += size
	}
}

func (e *emitter) broadcastHalf(in *machine.Instr) {
	dst := in.Dst.Reg
	e.vector(vpbroadcastw, e.full, dst, 0, e.address(in.Addr).part(0, in.Elem.Size()))
	if in.Elem == dtype.F16 {
		e.vector(vcvtph2ps, e.full, dst, 0, reg(dst))
	} else {
		e.shift(loop.Shl, in.Kind, dst, dst, bf16Shift)
	}
}

func (e *emitter) storeNarrow(in *machine.Instr, m rm) {
	k, src, size := in.ArgKind, in.Args[0].Reg, in.Elem.Size()
	rounds := k == loop.F32 && in.Elem == dtype.F16
	takesHighBits := k == loop.F32 && in.Elem == dtype.BF16
	if e.avx512 {
		f, lanes := e.full, e.full.bytes/k.Size()
		if in.Lanes < lanes {
			f = e.tail(in.Lanes, false)
		}
		m = m.part(0, lanes*size)
		switch {
		case rounds:
			e.vector(vcvtps2ph, f, src, 0, m, toNearestEven)
		case takesHighBits:
			e.shift(loop.Shr, k, temp, src, bf16Shift)
			e.vector(vpmovdw, f, temp, 0, m)
		case size == 2:
			e.vector(vpmovdw, f, src, 0, m)
		default:
			e.vector(vpmovToByte[k], f, src, 0, m)
		}
		return
	}
	switch {
	case rounds:
		e.vector(vcvtps2ph, ymm, src, 0, reg(temp), toNearestEven)
	case takesHighBits:
		e.compress(k, src, bf16Shift/8, size)
	default:
		e.compress(k, src, 0, size)
	}
	if n := in.Lanes * size; n == 16 {
		e.vector(vmovupsStore, xmm, temp, 0, m)
	} else {
		e.storePieces(temp, m, n)
	}
}

// compress puts side by side in temp the size bytes that start at first in each lane of src.
// VPSHUFB stays within a half, so it packs each, brings them together, and closes any gap.
func (e *emitter) compress(k loop.Kind, src uint8, first, size int) {
	perHalf := loop.Quad / k.Size() * size // the bytes that are kept
	var pack, join [32]byte
	for i := range 2 * perHalf {
		half, j := i/perHalf, i%perHalf
		pack[16*half+j] = byte(j/size*k.Size() + first + j%size)
		join[i] = byte(8*half + j)
	}
	e.vector(vpshufb, ymm, temp, src, e.constant(pack[:]))
	e.vector(vpermpd, ymm, temp, 0, reg(temp), 0b10_00)
	if perHalf < 8 {
		e.vector(vpshufb, xmm, temp, temp, e.constant(join[:16]))
	}
}

func (e *emitter) dot(in *machine.Instr) {
	k, dst, a, b, c := in.Kind, in.Dst, in.Args[0], in.Args[1], in.Args[2]
	if a.Place != machine.Register { // as only that of an op which commutes may be
		a, b = b, a
	}
	if in.Op == loop.DotI16 || in.Op == loop.DotU8I7 {
		if in.Op == loop.DotI16 {
			e.vector(vpmaddwd, e.full, temp, a.Reg, e.operand(k, b))
		} else {
			const ones = 1<<16 | 1
			e.vector(vpmaddubsw, e.full, temp, a.Reg, e.operand(k, b))
			e.vector(vpmaddwd, e.full, temp, temp, e.table(k, func(int) int64 { return ones }))
		}
		e.vector(lanewise[loop.Add][k], e.full, dst.Reg, c.Reg, reg(temp))
		return
	}
	op := vpdpbusd
	if in.Op == loop.DotBF16 {
		op = vdpbf16ps
	}
	sum := dst // which the instruction both reads and writes
	if dst != c && (dst == a || dst == b) {
		sum = machine.InRegister(temp)
	}
	e.move(k, sum, c)
	e.vector(op, e.full, sum.Reg, a.Reg, e.operand(k, b))
	e.move(k, dst, sum)
}
