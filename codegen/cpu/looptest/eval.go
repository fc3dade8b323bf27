// Package looptest holds what the tests of the emitters share: a plain
// evaluator of kernels, random kernels, and the comparison of the two.
//
// This package is gradc's own, and may change in any release.
package looptest

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// A vector holds the bits of each lane, extended with zeros. A true lane of a mask is 1.
type vector [16]uint64

type evaluator struct {
	target   loop.Target
	operands [][]byte
	regs     []vector
}

// Eval runs the tiles of k from first up to last, and returns the status.
// FMA is fused if t has vectors, and subnormal numbers are always kept.
func Eval(k *loop.Kernel, t loop.Target, operands [][]byte, first, last int) int {
	e := &evaluator{t, operands, make([]vector, k.Regs)}
	for tile := first; tile < last; tile++ {
		e.regs[k.Tile.ID][0] = uint64(tile)
		if status := e.run(k.Body); status != 0 {
			return status
		}
	}
	return 0
}

func (e *evaluator) run(body []loop.Instr) (status int) {
	for i := 0; i < len(body) && status == 0; i++ {
		in := &body[i]
		a := &e.regs[in.Args[0].ID]
		switch in.Op {
		case loop.For:
			trips := in.Imm
			if in.Args[0].ID != 0 {
				trips = int64(a[0])
			}
			for i := int64(0); i < trips && status == 0; i++ {
				e.regs[in.Dst.ID][0] = uint64(i)
				status = e.run(in.Body)
			}
		case loop.If:
			if a[0] != 0 {
				status = e.run(in.Body)
			}
		case loop.Fail:
			if *a != (vector{}) {
				status = int(in.Imm)
			}
		case loop.Store:
			for lane := range in.Lanes {
				var word [8]byte
				binary.LittleEndian.PutUint64(word[:], narrow(in.Args[0].Kind, in.Elem, a[lane]))
				copy(e.element(in, int64(lane)), word[:])
			}
		case loop.Prefetch, loop.Flush:
		default:
			var result vector
			for lane := range e.target.Lanes(in.Dst.Kind) {
				result[lane] = e.lane(in, lane) & (math.MaxUint64 >> (64 - 8*in.Dst.Kind.Size()))
			}
			e.regs[in.Dst.ID] = result
		}
	}
	return status
}

// element returns the bytes of the element at index from in's address.
func (e *evaluator) element(in *loop.Instr, index int64) []byte {
	at := int64(in.Addr.Offset) + index*int64(in.Elem.Size())
	for _, t := range in.Addr.Terms {
		at += int64(e.regs[t.Reg.ID][0]) * int64(t.Scale)
	}
	return e.operands[in.Addr.Operand][at:][:in.Elem.Size()]
}

func (e *evaluator) load(in *loop.Instr, index int64) uint64 {
	var word [8]byte
	copy(word[:], e.element(in, index))
	return widen(in.Dst.Kind, in.Elem, binary.LittleEndian.Uint64(word[:]))
}

// widen returns the bits of an element as a lane of kind k.
func widen(k loop.Kind, elem dtype.DType, bits uint64) uint64 {
	switch {
	case elem == dtype.I32:
		return uint64(int32(bits))
	case elem == dtype.I8:
		return uint64(int8(bits))
	case elem == dtype.BF16 && k == loop.F32:
		return bits << 16
	case elem == dtype.F16 && k == loop.F32:
		return uint64(math.Float32bits(dtype.Float16{Bits: uint16(bits)}.Float32()))
	}
	return bits
}

// narrow returns a lane of kind k with an element's bits lowest.
func narrow(k loop.Kind, elem dtype.DType, bits uint64) uint64 {
	switch {
	case elem == dtype.BF16 && k == loop.F32:
		return bits >> 16
	case elem == dtype.F16 && k == loop.F32:
		return uint64(dtype.NewFloat16(math.Float32frombits(uint32(bits))).Bits)
	}
	return bits
}

// lane returns lane i of in's result.
func (e *evaluator) lane(in *loop.Instr, i int) uint64 {
	x, y, z := &e.regs[in.Args[0].ID], &e.regs[in.Args[1].ID], &e.regs[in.Args[2].ID]
	k := in.Args[0].Kind
	switch in.Op {
	case loop.Const:
		if in.Dst.Kind.IsMask() {
			return truth(int64(i) < in.Imm)
		}
		return uint64(in.Imm)
	case loop.Iota:
		return uint64(i)
	case loop.Move, loop.Bitcast:
		return x[i]
	case loop.And:
		return x[i] & y[i]
	case loop.Or:
		return x[i] | y[i]
	case loop.Xor:
		return x[i] ^ y[i]
	case loop.AndNot:
		return x[i] &^ y[i]
	case loop.Shl:
		return x[i] << in.Imm
	case loop.Shr:
		return x[i] >> in.Imm
	case loop.Sar:
		return uint64(signed(k, x[i]) >> in.Imm)
	case loop.RoundF16:
		return widen(k, dtype.F16, narrow(k, dtype.F16, x[i]))
	case loop.Select:
		return choose(x[i] != 0, y[i], z[i])
	case loop.Convert:
		return convert(in.Dst.Kind, k, choose(k == loop.I32 || in.Dst.Kind == loop.I32, x[i], x[0]))
	case loop.Splat, loop.First:
		return uint64(signed(k, x[0]))
	case loop.Swap:
		return x[i^int(in.Imm)]
	case loop.ZipLo, loop.ZipHi:
		quad := loop.Quad / k.Size()
		from := i/quad*quad + i%quad/2 + choose(in.Op == loop.ZipHi, quad/2, 0)
		return choose(i%2 == 0, x[from], y[from])
	case loop.EvenQuads, loop.OddQuads:
		quad, lanes := loop.Quad/k.Size(), e.target.Lanes(k)
		from := (i/quad*2+choose(in.Op == loop.OddQuads, 1, 0))*quad + i%quad
		return choose(from < lanes, x[from%lanes], y[from%lanes])
	case loop.DotBF16:
		return dotBF16(x[i], y[i], z[i])
	case loop.DotI16:
		return dot[int16, int16](x[i], y[i], z[i], 16)
	case loop.DotI8:
		return dot[int8, int8](x[i], y[i], z[i], 8)
	case loop.DotU8:
		return dot[uint8, uint8](x[i], y[i], z[i], 8)
	case loop.DotU8I8, loop.DotU8I7:
		return dot[uint8, int8](x[i], y[i], z[i], 8)
	case loop.MaxI8, loop.MinI8:
		var word uint64
		for shift := 0; shift < 32; shift += 8 {
			a, b := int8(x[i]>>shift), int8(y[i]>>shift)
			word |= uint64(uint8(choose(in.Op == loop.MaxI8, max(a, b), min(a, b)))) << shift
		}
		return word
	case loop.LoadPairs:
		if i >= in.Lanes {
			return 0
		}
		return e.load(in, int64(2*i))&math.MaxUint16 | e.load(in, int64(2*i+1))<<16
	case loop.Broadcast:
		return e.load(in, 0)
	case loop.Load, loop.Gather:
		if i >= in.Lanes {
			return 0
		}
		return e.load(in, choose(in.Op == loop.Load, int64(i), signed(k, x[i])))
	}
	if k.IsFloat() {
		return e.floatOp(in.Op, k, x[i], y[i], z[i])
	}
	a, b := signed(k, x[i]), signed(k, y[i])
	switch {
	case in.Op != loop.Div && in.Op != loop.Rem:
		return numberOp(in.Op, a, b, x[i], y[i], func(v int64) uint64 { return uint64(v) })
	case b == 0:
		return 0
	}
	return uint64(choose(in.Op == loop.Div, a/b, a%b))
}

// dot adds to sum the products of the elements of two words, each of so many bits.
func dot[A, B int8 | uint8 | int16](a, b, sum uint64, bits int) uint64 {
	for shift := 0; shift < 32; shift += bits {
		sum += uint64(int64(A(a>>shift)) * int64(B(b>>shift)))
	}
	return sum
}

// dotBF16 rounds once. No processor does quite that, so only exact sums can be compared bit for bit.
func dotBF16(a, b, sum uint64) uint64 {
	element := func(word uint64, shift int) float64 { return Float(loop.F32, word>>shift<<16) }
	return Bits(loop.F32, Float(loop.F32, sum)+element(a, 0)*element(b, 0)+element(a, 16)*element(b, 16))
}

// numberOp evaluates what integers and floats have in common.
func numberOp[T int64 | float64](op loop.Op, a, b T, aBits, bBits uint64, bits func(T) uint64) uint64 {
	switch op {
	case loop.Add:
		return bits(a + b)
	case loop.Sub:
		return bits(a - b)
	case loop.Mul:
		return bits(a * b)
	case loop.Div:
		return bits(a / b)
	case loop.Max:
		return choose(a > b, aBits, bBits)
	case loop.Min:
		return choose(a < b, aBits, bBits)
	case loop.Eq:
		return truth(a == b)
	case loop.Ne:
		return truth(a != b)
	case loop.Lt:
		return truth(a < b)
	case loop.Le:
		return truth(a <= b)
	}
	panic("looptest: unknown op")
}

// floatOp works in float64, which rounds F32's arithmetic correctly but for FMA.
func (e *evaluator) floatOp(op loop.Op, k loop.Kind, x, y, z uint64) uint64 {
	a, b, c := Float(k, x), Float(k, y), Float(k, z)
	switch op {
	case loop.FMA:
		sum := math.FMA(a, b, c)
		if e.target.VectorBytes == 0 {
			sum = Float(k, Bits(k, a*b)) + c
		} else if k == loop.F32 && math.Float64bits(sum)<<35 == 1<<63 { // halfway, perhaps only by rounding
			rounded, _ := new(big.Float).SetPrec(24).Add(big.NewFloat(a*b), big.NewFloat(c)).Float64()
			sum = rounded
		}
		return Bits(k, sum)
	case loop.Sqrt:
		return Bits(k, math.Sqrt(a))
	case loop.Floor:
		return Bits(k, math.Floor(a))
	case loop.Trunc:
		return Bits(k, math.Trunc(a))
	case loop.Round:
		return Bits(k, math.RoundToEven(a))
	}
	return numberOp(op, a, b, x, y, func(v float64) uint64 { return Bits(k, v) })
}

func convert(to, from loop.Kind, x uint64) uint64 {
	switch {
	case !to.IsFloat():
		return uint64(int64(Float(from, x)))
	case from.IsFloat():
		return Bits(to, Float(from, x))
	case to == loop.F32:
		return uint64(math.Float32bits(float32(signed(from, x))))
	}
	return math.Float64bits(float64(signed(from, x)))
}

// Float returns the number that a lane of kind k holds.
func Float(k loop.Kind, bits uint64) float64 {
	if k == loop.F32 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// Bits rounds v to a lane of kind k.
func Bits(k loop.Kind, v float64) uint64 {
	return choose(k == loop.F32, uint64(math.Float32bits(float32(v))), math.Float64bits(v))
}

func signed(k loop.Kind, bits uint64) int64 {
	return choose(k.Size() == 4, int64(int32(bits)), int64(bits))
}

func truth(b bool) uint64 { return choose[uint64](b, 1, 0) }

func choose[T any](cond bool, a, b T) T {
	if cond {
		return a
	}
	return b
}
