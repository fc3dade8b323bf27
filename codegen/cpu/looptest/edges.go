package looptest

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// Tails copies every number of lanes of every type, between buffers that end
// where memory does, so that reading a lane too many is a fault.
func Tails(t *testing.T, emit Emitter, target loop.Target) {
	source, dest := fenced(t), fenced(t)
	for i := range source {
		source[i] = byte(1 + i%120) // which makes no NaN
	}
	for k := loop.Int; k <= loop.I64; k++ {
		for _, elem := range elems[k] {
			for lanes := 1; lanes <= target.Lanes(k); lanes++ {
				start := len(source) - lanes*elem.Size()
				b := loop.NewBuilder(target, 2)
				from, to := loop.Addr{Operand: 1, Offset: start}, loop.Addr{Operand: 2, Offset: start}
				b.Store(elem, to, b.Load(k, elem, from, lanes), lanes)
				if elem == dtype.F32 {
					b.Store(elem, to, b.Gather(k, elem, from, b.Iota(), lanes), lanes)
				}
				if k == loop.I32 && elem.Size() == 2 && target.Dots.Has(loop.DotI16) {
					b.Store(dtype.I32, b.Reserve(64), b.LoadPairs(dtype.I8, from, lanes), lanes)
				}
				clear(dest)
				Native(t, emit, b.Kernel(), target)([][]byte{nil, source, dest}, 0, 1)
				if want := slices.Concat(make([]byte, start), source[start:]); !bytes.Equal(dest, want) {
					t.Errorf("%d lanes of %v as %v: the buffer ends with % x", lanes, elem, k, dest[len(dest)-80:])
				}
			}
		}
	}
}

// LongBody runs a loop of over a megabyte, which short branches cannot span.
func LongBody(t *testing.T, emit Emitter, target loop.Target) {
	const steps, step = 60_000, 0x0123_4567_89AB_CDEF
	b := loop.NewBuilder(target, 1)
	sum := b.Var(b.Int(0))
	b.ForReg(b.Tile(), func(loop.Reg) {
		for range steps {
			b.Update(sum, loop.Add, sum, b.Const(loop.Int, step))
		}
	})
	b.Store(dtype.I64, loop.Addr{Operand: 1}.Indexed(b.Tile(), 8), sum, 1)
	sums := bytes.Repeat([]byte{1}, 24)
	Native(t, emit, b.Kernel(), target)([][]byte{nil, sums}, 0, 3)
	for tile := range uint64(3) {
		if got, want := binary.LittleEndian.Uint64(sums[8*tile:]), tile*steps*step; got != want {
			t.Errorf("after %d iterations: %#x, want %#x", tile, got, want)
		}
	}
}

// F16Case returns a kernel that loads every F16, and stores it again times factors that
// lead to ties, to subnormal numbers and to overflow.
func F16Case(target loop.Target) *Case {
	const count = 1 << 16
	var halves []byte
	for bits := range count {
		halves = binary.LittleEndian.AppendUint16(halves, uint16(bits))
	}
	c := &Case{Operands: [][]byte{nil, halves}, Last: 1, target: target}
	factors := []float64{1.5, 1 + 0x1p-11, 0x1p-3}
	b := loop.NewBuilder(target, 1+len(factors))
	lanes := target.Lanes(loop.F32)
	b.For(count/lanes, func(i loop.Reg) {
		place := func(operand int) loop.Addr { return loop.Addr{Operand: operand}.Indexed(i, 2*lanes) }
		x := b.Load(loop.F32, dtype.F16, place(1), lanes)
		for j, factor := range factors {
			b.Store(dtype.F16, place(2+j), b.Do(loop.Mul, x, b.Float(loop.F32, factor)), lanes)
			c.Operands = append(c.Operands, make([]byte, len(halves)))
		}
	})
	c.Kernel = b.Kernel()
	return c
}

// F16 compares native code with the evaluator on [F16Case].
func F16(t *testing.T, emit Emitter, target loop.Target) {
	c := F16Case(target)
	got := clone(c.Operands)
	if err := c.Check(Native(t, emit, c.Kernel, target)(got, c.First, c.Last), got); err != nil {
		t.Error(err)
	}
}
