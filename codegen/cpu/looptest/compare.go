package looptest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/runtime/program"
)

// A Case is a random kernel, and what to run it on. Its accesses stay far
// inside the operands, so the bytes around them act as guards.
type Case struct {
	Kernel      *loop.Kernel
	Operands    [][]byte // the first is the scratch
	First, Last int
	target      loop.Target
}

// NewCase returns the case for t that seed stands for.
func NewCase(t loop.Target, seed int) *Case {
	r := rand.New(rand.NewPCG(uint64(seed), 1))
	k, results := randomKernel(t, r)
	c := &Case{Kernel: k, First: r.IntN(2), Last: pick(r, 1, tiles, tiles, tiles), target: t}
	for i := range k.Operands {
		var data []byte
		for len(data) < choose(i == k.Operands-1, results+64, bufferBytes) {
			// Both halves of an F64 like this are ordinary F32s, too.
			data = binary.LittleEndian.AppendUint32(data, uint32(Bits(loop.F32, (0.5+r.Float64()*4)*pick(r, 1.0, -1))))
		}
		c.Operands = append(c.Operands, data)
	}
	return c
}

// Check reports how a run's status and operands differ from the evaluator's.
func (c *Case) Check(status int, got [][]byte) error {
	want := clone(c.Operands)
	if wantStatus := Eval(c.Kernel, c.target, want, c.First, c.Last); status != wantStatus {
		return fmt.Errorf("status %d, want %d", status, wantStatus)
	}
	for i := range want {
		for at := 0; at < len(want[i]); at += 16 {
			if g, w := got[i][at:at+16], want[i][at:at+16]; !bytes.Equal(g, w) {
				return fmt.Errorf("operand %d of %d at %d: % x, want % x", i, len(want), at, g, w)
			}
		}
	}
	return nil
}

func clone(operands [][]byte) [][]byte {
	c := make([][]byte, len(operands))
	for i := range c {
		c[i] = slices.Clone(operands[i])
	}
	return c
}

// An Emitter is the Emit of a native back end.
type Emitter func(*loop.Kernel, loop.Target) (code []byte, scratch int)

// Native returns k as a function that brings its own spill space, and checks
// that it keeps to it. It skips the test if this processor cannot run target.
func Native(t *testing.T, emit Emitter, k *loop.Kernel, target loop.Target) func(operands [][]byte, first, last int) int {
	t.Helper()
	if !exec.Runs(target) {
		t.Skipf("this processor does not run %s", target.FullName())
	}
	code, size := emit(k, target)
	kernels, err := exec.Map([][]byte{code})
	if err != nil {
		t.Fatal(err)
	}
	return func(operands [][]byte, first, last int) int {
		const guard = 0xA5
		memory := bytes.Repeat([]byte{guard}, size+256)
		scratch := memory[-uintptr(unsafe.Pointer(&memory[0]))%program.Align:]
		copy(scratch, operands[0])
		table := []unsafe.Pointer{unsafe.Pointer(&scratch[0])}
		for _, data := range operands[1:] {
			table = append(table, unsafe.Pointer(&data[0]))
		}
		status := kernels[0](&table[0], first, last)
		if bytes.Count(scratch[size:], []byte{guard}) != len(scratch)-size {
			t.Errorf("the kernel wrote beyond its %d bytes of scratch", size)
		}
		copy(operands[0], scratch)
		return status
	}
}

// Differential compares native code with the evaluator on many random kernels.
func Differential(t *testing.T, emit Emitter, target loop.Target, cases int) {
	for seed := range cases {
		c := NewCase(target, seed)
		got := clone(c.Operands)
		if err := c.Check(Native(t, emit, c.Kernel, target)(got, c.First, c.Last), got); err != nil {
			t.Fatalf("seed %d: %v\n%v", seed, err, c.Kernel)
		}
	}
}
