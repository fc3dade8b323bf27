package amd64

import (
	"encoding/binary"

	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// address returns the memory that x names, by way of rax if it is out of a
// displacement's reach.
func (e *emitter) address(x machine.Operand) rm {
	if fits32(x.Value) && fits32(x.Value+64) {
		return rm{mode: based, reg: x.Reg, disp: int32(x.Value)}
	}
	e.setInteger(rax, x.Value)
	e.scalar(add, rax, reg(x.Reg))
	return rm{mode: based, reg: rax}
}

// operand returns x, a vector or a mask of kind k, as an rm.
func (e *emitter) operand(k loop.Kind, x machine.Operand) rm {
	var m rm
	switch {
	case x.Place == machine.Register:
		return reg(x.Reg)
	case x.Place == machine.Memory:
		return e.address(x)
	case x.Place == machine.Element:
		m = e.address(x)
	case k.IsMask():
		return e.firstLanes(k, int(x.Value))
	case !e.avx512:
		return e.table(k, func(int) int64 { return x.Value })
	default:
		m = e.constant(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(x.Value))[:k.Size()])
	}
	m.broadcast = true
	m.size = int32(k.Size())
	return m
}

// table returns a constant vector with the given lanes.
func (e *emitter) table(k loop.Kind, lane func(i int) int64) rm {
	var data [64 + 4]byte
	for i := range e.full.bytes / k.Size() {
		binary.LittleEndian.PutUint64(data[i*k.Size():], uint64(lane(i)))
	}
	return e.constant(data[:e.full.bytes])
}

// firstLanes returns a constant mask of kind k whose first n lanes are true.
func (e *emitter) firstLanes(k loop.Kind, n int) rm {
	if e.avx512 {
		bits := 1<<max(0, min(n, 64/k.Size())) - 1
		return e.constant([]byte{byte(bits), byte(bits >> 8)})
	}
	return e.table(k, func(i int) int64 { return -int64(bit(i < n)) })
}

// tail returns the AVX-512 form that works on the first lanes alone.
func (e *emitter) tail(lanes int, zero bool) form {
	if e.tailLanes != lanes || lanes == 0 {
		e.vector(kmovw, xmm, tailMask, 0, e.firstLanes(loop.Mask32, lanes))
		e.tailLanes = lanes
	}
	return form{bytes: 64, mask: tailMask, zero: zero}
}

func (e *emitter) move(k loop.Kind, dst, src machine.Operand) {
	maskRegister := k.IsMask() && e.avx512
	switch {
	case dst == src:
	case dst.Place == machine.Memory && k == loop.Int:
		e.scalar(movStore, src.Reg, e.address(dst))
	case dst.Place == machine.Memory && maskRegister:
		e.vector(kmovwStore, xmm, src.Reg, 0, e.address(dst))
	case dst.Place == machine.Memory:
		e.vector(vmovupsStore, e.full, src.Reg, 0, e.address(dst))
	case k == loop.Int && src.Place == machine.Constant:
		e.setInteger(dst.Reg, src.Value)
	case k == loop.Int:
		e.scalar(movLoad, dst.Reg, e.integerOperand(src))
	case maskRegister:
		e.vector(kmovw, xmm, dst.Reg, 0, e.operand(k, src))
	case src.Place == machine.Constant && src.Value == 0:
		e.zero(dst.Reg)
	default:
		if m := e.operand(k, src); m.broadcast {
			e.broadcast(k, dst.Reg, m)
		} else {
			e.vector(vmovups, e.full, dst.Reg, 0, m)
		}
	}
}

var (
	integerLoads = [...]scalarOp{
		dtype.U8: movzx8, dtype.I8: movsx8, dtype.BF16: movzx16, dtype.F16: movzx16, dtype.I32: movsxd, dtype.I64: movLoad,
	}
	integerStores = [...]scalarOp{1: movStore8, 2: movStore16, 4: movStore32, 8: movStore}
	wordKinds     = [...]loop.Kind{4: loop.I32, 8: loop.I64}
)

func (e *emitter) load(in *machine.Instr) {
	k, dst := in.Kind, in.Dst.Reg
	m := e.address(in.Addr)
	switch n := in.Lanes * in.Elem.Size(); {
	case k == loop.Int:
		e.scalar(integerLoads[in.Elem], dst, m)
	case in.Elem.Size() < k.Size():
		e.loadNarrow(in, m)
	case n == 4 || n == 8:
		e.vector(vmovIn[wordKinds[n]], xmm, dst, 0, m.part(0, n))
	case n == 16 || n == 32 || n == 64:
		e.vector(vmovups, form{bytes: n}, dst, 0, m)
	case e.avx512:
		e.vector(vmovups, e.tail(n/4, true), dst, 0, m)
	default:
		e.vector(vmovups, ymm, temp, 0, e.firstLanes(loop.Mask32, n/4))
		e.vector(vmaskmovps, ymm, dst, temp, m)
	}
}

func (e *emitter) store(in *machine.Instr) {
	k, src := in.ArgKind, in.Args[0].Reg
	m := e.address(in.Addr)
	switch n := in.Lanes * in.Elem.Size(); {
	case k == loop.Int:
		e.scalar(integerStores[in.Elem.Size()], src, m)
	case in.Elem.Size() < k.Size():
		e.storeNarrow(in, m)
	case n == 16 || n == 32 || n == 64:
		e.vector(vmovupsStore, form{bytes: n}, src, 0, m)
	case e.avx512 && n > 8:
		e.vector(vmovupsStore, e.tail(n/4, false), src, 0, m)
	case n > 16: // in pieces, because masked stores are microcoded on Zen 1 to 3
		e.vector(vmovupsStore, xmm, src, 0, m)
		e.vector(vextractf128, ymm, src, 0, reg(temp), 1)
		e.storePieces(temp, m.part(16, 0), n-16)
	default:
		e.storePieces(src, m, n)
	}
}

// storePieces stores the first n bytes of src, which are fewer than 16.
func (e *emitter) storePieces(src uint8, m rm, n int) {
	for at, size := 0, 8; size > 0; size /= 2 {
		if n&size == 0 {
			continue
		}
		if at == 0 && size >= 4 {
			e.vector(vmovOut[wordKinds[size]], xmm, src, 0, m.part(0, size))
		} else {
			e.vector(vpextr[size], xmm, src, 0, m.part(at, size), byte(at/size))
		}
		at += size
	}
}

func (e *emitter) gather(in *machine.Instr) {
	dst := in.Dst.Reg
	m := e.address(in.Addr)
	m.mode = gathered
	m.index = in.Args[0].Reg
	m.size = 4
	if m.index >= 16 { // Bochs, which tests AVX-512 on other processors, rejects such an index
		e.vector(vmovups, e.full, temp, 0, reg(m.index))
		m.index = temp
	}
	e.zero(dst)
	if e.avx512 {
		e.vector(vgatherdps, e.tail(in.Lanes, false), dst, 0, m)
		e.tailLanes = 0 // a gather clears its mask
		return
	}
	e.vector(vmovups, ymm, temp, 0, e.firstLanes(loop.Mask32, in.Lanes))
	e.vector(vgatherdps, ymm, dst, temp, m)
}
