package arm64

import (
	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
)

// lanewise emits an op on vectors, which masks also are.
func (e *emitter) lanewise(in *machine.Instr) {
	k, dst, a, b, c := in.ArgKind, in.Dst.Reg, in.Args[0].Reg, in.Args[1].Reg, in.Args[2].Reg
	ops := &integerLaneOps
	if k.IsFloat() {
		ops = &floatLaneOps
	}
	switch op := in.Op; {
	case op == loop.Iota:
		e.setHalves(dst, 1<<32, 3<<32|2)
	case op == loop.FMA || loop.DotBF16 <= op && op <= loop.DotU8:
		sum := dst
		if dst != c && (dst == a || dst == b) {
			sum = temp
		}
		e.copyVector(sum, c)
		e.put(accumulatingOps[op].of(k), sum, a, b)
		e.copyVector(dst, sum)
	case op == loop.RoundF16:
		e.put(fcvtn, dst, a, 0)
		e.put(fcvtl, dst, dst, 0)
	case op == loop.Select:
		e.choose(dst, a, b, c)
	case op == loop.Max && k.IsFloat(): // FMAX treats NaNs and zeros differently
		e.put(fcmgt.of(k), temp, a, b)
		e.choose(dst, temp, a, b)
	case op == loop.Min && k.IsFloat():
		e.put(fcmgt.of(k), temp, b, a)
		e.choose(dst, temp, a, b)
	case op == loop.Swap && int(in.Imm)*k.Size() == 4:
		e.put(rev64, dst, a, 0)
	case op == loop.Swap:
		e.put(ext8, dst, a, a)
	case loop.And <= op && op <= loop.AndNot:
		e.put(bitwiseOps[op], dst, a, b)
	case loop.Shl <= op && op <= loop.Sar:
		e.shift(op, k, dst, a, int(in.Imm))
	case op == loop.Lt || op == loop.Le:
		e.put(ops[op].of(k), dst, b, a)
	default:
		e.put(ops[op].of(k), dst, a, b)
		if op == loop.Ne {
			e.put(not, dst, dst, 0)
		}
	}
}

func (e *emitter) shift(op loop.Op, k loop.Kind, dst, src uint8, by int) {
	switch width := 8 * k.Size(); {
	case by == 0:
		e.copyVector(dst, src)
	case op == loop.Shl:
		e.put(shiftOps[op], dst, src, uint8(width+by))
	default:
		e.put(shiftOps[op], dst, src, uint8(2*width-by))
	}
}

// choose sets dst to a where mask is true, and to b elsewhere.
func (e *emitter) choose(dst, mask, a, b uint8) {
	switch dst {
	case b:
		e.put(bit, dst, a, mask)
	case a:
		e.put(bif, dst, b, mask)
	default:
		e.copyVector(dst, mask)
		e.put(bsl, dst, a, b)
	}
}

// convert emits the ops whose result has another kind than their argument.
func (e *emitter) convert(in *machine.Instr) {
	to, from, dst, src := in.Kind, in.ArgKind, in.Dst.Reg, in.Args[0].Reg
	switch {
	case in.Op == loop.First && from == loop.I32:
		e.put(smov, dst, src, lane(from, 0))
	case in.Op == loop.First:
		e.put(umov, dst, src, lane(from, 0))
	case in.Op == loop.Splat:
		e.put(dupInt, dst, src, lane(to, 0))
	case from == loop.I32:
		e.put(scvtf, dst, src, 0)
	case to == loop.I32:
		e.put(fcvtzs, dst, src, 0)
	case to == loop.Int:
		e.put(fcvtzsInt.of(from), dst, src, 0)
	case from == to:
		e.put(dupLane, dst, src, lane(to, 0))
	default:
		e.put([...]opcode{loop.Int: scvtfInt.of(to), loop.F32: fcvtWiden, loop.F64: fcvtNarrow}[from], dst, src, 0)
		e.put(dupLane, dst, dst, lane(to, 0))
	}
}

func (e *emitter) copyVector(dst, src uint8) {
	if dst != src {
		e.put(vorr, dst, src, src)
	}
}

// setVector builds a constant from integers: a pool could lie beyond a load's reach.
func (e *emitter) setVector(k loop.Kind, dst uint8, bits int64) {
	switch {
	case bits == 0:
		e.put(moviZero, dst, 0, 0)
	case k.IsMask():
		ones := 8 * int64(k.Size()) * max(0, min(bits, 4))
		e.setHalves(dst, 1<<ones-1, 1<<max(0, ones-64)-1)
	default:
		e.setInteger(integerTemp, bits)
		e.put(dupInt, dst, integerTemp, lane(k, 0))
	}
}

func (e *emitter) setHalves(dst uint8, low, high int64) {
	e.setVector(loop.I64, dst, low)
	e.setInteger(integerTemp, high)
	e.put(insInt, dst, integerTemp, lane(loop.I64, 1))
}
